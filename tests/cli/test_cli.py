"""`auc` and `roc` give the library's numbers, whichever options lead to them."""

import csv
import io
import json
import shlex
from importlib.resources import files

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import survroc as sr
from survroc._cli.main import main


def dataset(name):
    return shlex.quote(str(files("survroc._data.datasets") / f"{name}.csv"))


GBSG = f"{dataset('gbsg')} --time rfstime --event status --score nodes"
PBC = f"{dataset('pbc')} --time time --event status"
TIMES = [730, 1826]


def invoke(line, stdin=None):
    return CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)


def succeed(line, stdin=None):
    result = invoke(line, stdin)
    assert result.exit_code == 0, result.stderr
    return result


def rows(line, stdin=None):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(succeed(f"{line} --format json", stdin).stdout, parse_constant=refuse)


def column(found, name):
    return [row[name] for row in found]


def refusal(line, stdin=None):
    """The message of a run that must fail, briefly, and with nothing on standard output."""
    result = invoke(line, stdin)
    assert result.exit_code in (1, 2)
    assert result.stdout == ""
    message = result.stderr.splitlines()[-1]
    assert message.startswith("Error: ")
    assert "counting from 0" not in message
    assert "`" not in message.replace("`survroc auc`", "").replace("`survroc scan`", "")
    return message


def assert_gives(line, result):
    """The CSV form equals the result's frame to the last bit."""
    expected = result.to_frame()
    text = succeed(f"{line} --format csv").stdout
    assert text.splitlines()[0] == ",".join(expected.columns)
    read = pl.read_csv(io.StringIO(text), schema=expected.schema)
    assert_frame_equal(read, expected, check_exact=True)


@pytest.fixture(scope="module")
def gbsg():
    return sr.load_dataset("gbsg")


@pytest.fixture(scope="module")
def surv(gbsg):
    return sr.Surv.right(gbsg["rfstime"], gbsg["status"])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--censoring km", [0.675948464, 0.657371564]),
        (
            "--covariate nodes --covariate age --covariate hormon --covariates-only",
            [0.6750123, 0.6492091],
        ),
        ("--censoring km --strata hormon", [0.676169420, 0.657561955]),
    ],
)
def test_values_from_r(options, expected):
    found = rows(f"auc {GBSG} --at 730,1826 {options}")
    np.testing.assert_allclose(column(found, "estimate"), expected, atol=1e-7, rtol=0)


OPTIONS = {
    "": lambda d: {},
    "--censoring km": lambda d: {"censoring": sr.KaplanMeier()},
    "--within meno": lambda d: {"within": d["meno"]},
    "--by meno": lambda d: {"by": d["meno"].cast(str)},
    "--landmark 0,365": lambda d: {"landmarks": sr.Landmarks([0, 365])},
    "--censoring cox": lambda d: {"censoring": sr.CoxCensoring()},
    "--covariate age --covariates-only --strata meno": lambda d: {
        "censoring": sr.CoxCensoring(d["age"], False, strata=d["meno"])
    },
    "--categorical grade": lambda d: {"censoring": sr.CoxCensoring(d["grade"].cast(str))},
    "--strata meno --strata hormon": lambda d: {
        "censoring": sr.ByScore(2 * d["meno"] + d["hormon"])
    },
    "--cases incident": lambda d: {"cases": sr.Incident()},
    "--bandwidth 200": lambda d: {"cases": sr.Incident(200)},
    "--kernel gaussian": lambda d: {"cases": sr.Incident(kernel="gaussian")},
    "--bootstrap 20 --seed 3 --jobs 1": lambda d: {"inference": sr.Bootstrap(20, 3)},
    "--no-intervals": lambda d: {"inference": None},
    "--level 0.8": lambda d: {"level": 0.8},
    "--weights size": lambda d: {"weights": d["size"]},
    "--cluster age": lambda d: {"cluster": d["age"]},
    "--folds meno": lambda d: {"folds": d["meno"]},
}


@pytest.mark.parametrize("options", OPTIONS)
def test_option_reaches_the_library(gbsg, surv, options):
    expected = sr.auc(surv, gbsg["nodes"], TIMES, **OPTIONS[options](gbsg))
    assert_gives(f"auc {GBSG} --at 730,1826 {options}", expected)


DERIVED = {
    "": lambda r: r,
    "--contrasts": lambda r: r.contrasts(),
    "--reference PGR": lambda r: r.contrasts("pgr"),
    "--band": lambda r: r.band(),
    "--contrasts --band": lambda r: r.contrasts().band(),
    "--integrated": lambda r: r.integrated(),
    "--contrasts --integrate-by events": lambda r: r.contrasts().integrated("events"),
}


@pytest.mark.parametrize("options", DERIVED)
def test_derived_results(gbsg, surv, options):
    scores = {"nodes": gbsg["nodes"], "pgr": -gbsg["pgr"], "size": gbsg["size"]}
    line = f"auc {GBSG} --score pgr --score size --lower-is-worse pgr --at 730 --at 1826 {options}"
    assert_gives(line, DERIVED[options](sr.auc(surv, scores, TIMES)))


def test_table_shows_every_result_and_the_definitions():
    line = f"auc {GBSG} --score pgr --lower-is-worse pgr --at 30:1500:30 --contrasts --integrated"
    text = succeed(line).stdout
    assert text.count("\nnodes - pgr ") == 51
    for part in (
        "Difference in AUC",
        "Integrated AUC",
        "Kaplan–Meier",
        "below the threshold for 'pgr'",
    ):
        assert part in text


def test_undefined_horizon_is_null_with_a_reason(gbsg, surv):
    defined, undefined = rows(f"auc {GBSG} --at 730,99999")
    assert defined == sr.auc(surv, gbsg["nodes"], [730, 99999]).to_frame().row(0, named=True)
    assert undefined["estimate"] is None
    assert "no controls" in undefined["note"]


def test_ranges_of_horizons_are_exact():
    found = rows(f"auc {GBSG} --at '0.1:0.3:0.1, 5,1e3'")
    assert column(found, "time") == [0.1, 0.2, 0.3, 5, 1000]


@pytest.mark.parametrize(
    ("options", "outcome", "controls"),
    [
        ("--event-value 2 --censored-value 0", lambda t, s: sr.Surv.competing(t, s, 2), None),
        (
            "--event-value 2 --censored-value 0 --controls event-free",
            lambda t, s: sr.Surv.competing(t, s, 2),
            "event_free",
        ),
        ("--event-value 2 --censored-value 0,1", lambda t, s: sr.Surv.right(t, s == 2), None),
        ("--censored-value 0 --censored-value 1", lambda t, s: sr.Surv.right(t, s == 2), None),
        ("--event-value 1 --event-value 2.0", lambda t, s: sr.Surv.right(t, s > 0), None),
    ],
)
def test_event_codes(options, outcome, controls):
    pbc = sr.load_dataset("pbc")
    expected = sr.auc(outcome(pbc["time"], pbc["status"]), pbc["bili"], TIMES, controls=controls)
    assert_gives(f"auc {PBC} --score bili --at 730,1826 {options}", expected)


def test_classes_that_look_like_bounds_are_a_covariate():
    line = f"auc {dataset('rotterdam')} --time dtime --event death --score nodes --at 1826"
    data = sr.load_dataset("rotterdam")
    surv, model = sr.Surv.right(data["dtime"], data["death"]), sr.CoxCensoring(data["size"])
    assert_gives(f"{line} --covariate size", sr.auc(surv, data["nodes"], 1826, censoring=model))


@pytest.mark.parametrize(("option", "common"), [("", True), ("--no-common-end", False)])
def test_common_end_reaches_the_library(gbsg, option, common):
    closed = gbsg.with_columns(
        pl.col("rfstime").clip(0, 1000), pl.col("status") * (pl.col("rfstime") < 1000)
    )
    line, text = "auc - --time rfstime --event status --score nodes --at 730", closed.write_csv()
    assert "--censoring cox" in refusal(f"{line} --common-end", text)
    surv = sr.Surv.right(closed["rfstime"], closed["status"])
    expected = sr.auc(surv, closed["nodes"], 730, censoring=sr.CoxCensoring(common_end=common))
    assert rows(f"{line} --censoring cox {option}", text)[0]["estimate"] == float(expected)


def test_roc_points(gbsg, surv):
    found = pl.read_csv(io.StringIO(succeed(f"roc {GBSG} --at 730 --format csv").stdout))
    assert found.select("score", "time", "positive_if").unique().rows() == [("nodes", 730, "above")]
    expected = sr.roc(surv, gbsg["nodes"], 730).to_frame()
    assert_frame_equal(found.drop("positive_if"), expected, check_exact=True)


def test_roc_areas_are_those_of_auc():
    options = f"{GBSG} --score size --score age --at 730,1826 --censoring cox"
    areas = succeed(f"auc {options}").stdout.partition("\n\n")[0]
    assert succeed(f"roc {options}").stdout.startswith(areas)


@pytest.mark.parametrize("choice", ["", "--threshold 3 --threshold -1", "--cutoff"])
@pytest.mark.parametrize("reverse", ["", "--lower-is-worse x"])
def test_stated_rule_holds_on_the_files_own_scale(choice, reverse):
    random = np.random.default_rng(0)
    x = random.integers(-2, 7, 200)
    time = random.exponential(np.exp((0.4 if reverse else -0.4) * (x - 2)))
    text = pl.DataFrame({"t": time, "e": 1, "x": x}).write_csv()
    line = f"roc - --time t --event e --score x --at 1 {reverse} {choice} --format csv"
    found = list(csv.DictReader(io.StringIO(succeed(line, text).stdout)))
    assert {"sensitivity", "specificity"} <= set(column(found, "measure") if choice else found[0])
    for row in found:
        assert row["positive_if"] == ("below" if reverse else "above")
        threshold = float(row["threshold"])
        positive = x < threshold if reverse else x > threshold
        shares = {"sensitivity": positive[time <= 1], "specificity": ~positive[time > 1]}
        stated = {row["measure"]: row["estimate"]} if choice else row
        for name in shares.keys() & stated.keys():
            assert float(stated[name]) == pytest.approx(shares[name].mean())
        if choice == "--cutoff":
            assert float(row["threshold_lower"]) <= threshold <= float(row["threshold_upper"])
    if "threshold" in choice:
        assert list(dict.fromkeys(column(found, "threshold"))) == ["3.0", "-1.0"]


@pytest.mark.parametrize("rule", [{"sensitivity": 0.7}, {"specificity": 0.8}, {"cost_ratio": 3}])
def test_cutoff_rules(gbsg, surv, rule):
    ((name, value),) = rule.items()
    found, *_ = rows(f"roc {GBSG} --at 730 --{name.replace('_', '-')} {value} --seed 5")
    cutoff = sr.roc(surv, gbsg["nodes"], 730).cutoff(**rule, bootstrap=sr.Bootstrap(200, 5))
    assert found["threshold"] == cutoff.threshold
    assert found["corrected"] == cutoff.sensitivity_corrected


REFUSALS = {
    "--at 1,095": "write --at 1095",
    "--at -5": "not a horizon",
    "--at nan": "not a horizon",
    "--at 9:1:1": "FIRST:LAST:STEP",
    "--at 0:1e30:1e-30": "horizons in --at is past the limit",
    "--at 9 --score nodez": "Did you mean 'nodes'",
    "--at 9 --lower-is-worse pgr": "--lower-is-worse 'pgr' must be one of the scores",
    "--at 9 --censoring km --covariate age": "--strata",
    "--at 9 --covariates-only": "needs at least one --covariate",
    "--at 9 --cases cumulative --bandwidth 3": "--cases incident",
    "--at 9 --bandwidth inf": "--bandwidth",
    "--at 9 --bootstrap 9 --no-intervals": "either",
    "--at 9 --bootstrap 999999999": "--bootstrap is past the limit",
    "--at 9 --level 95": "--level must lie between 0 and 1",
    "--at 9 --event-value dead": "no code 'dead'. Its codes are '0', '1'",
    "--at 9 --event-value 1 --censored-value 1": "both name '1'",
}


@pytest.mark.parametrize("command", ["auc", "roc", "diagnose"])
@pytest.mark.parametrize("options", REFUSALS)
def test_refused_options(command, options):
    assert REFUSALS[options] in refusal(f"{command} {GBSG} {options}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"auc {GBSG} --contrasts", "two or more scores"),
        (f"auc {GBSG} --score age --reference er", "--reference 'er'"),
        (f"auc {GBSG} --band --no-intervals", "either"),
        (f"roc {GBSG} --cutoff --threshold 3", "Give one of"),
        (f"roc {GBSG} --cutoff --folds meno", "--folds share no"),
        (f"roc {GBSG} --cost-ratio 2 --cases incident", "Leave out --cases"),
        (f"roc {GBSG} --threshold nan", "--threshold"),
        (f"auc {PBC} --score bili", "--event-value"),
        (f"auc {PBC} --score bili --event-value 2", "'0', '1'. Name each"),
        (f"auc {PBC} --score bili --censored-value 0", "--event-value"),
    ],
)
def test_refused_combination(line, message):
    assert message in refusal(f"{line} --at 730")


@pytest.mark.parametrize("options", ["--contrasts", "--reference nodes", "--risk er --survival er"])
def test_options_that_no_file_could_satisfy_exit_with_2(options):
    assert invoke(f"auc {GBSG} --at 730 {options}").exit_code == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--time bad", "Column 'bad' has '-1' on line 5 of standard input"),
        ("--time t --weights bad", "Column 'bad' has 2 negative values (lines 5, 7 of"),
        ("--time t --cluster one", "--cluster has one value"),
    ],
)
def test_library_errors_point_into_the_file(options, message):
    text = "Title\nt,e,x,bad,one\n1,1,NA,1,1\n2,1,3,1,1\n3,0,2,-1,1\n\n4,1,1,-2,1\n"
    assert message in refusal(f"auc - --event e --score x --at 2 --drop-missing {options}", text)
