"""Every measure, under every design, gives through the command what the library gives."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import survroc as sr
from tests.cli.test_cli import assert_gives, column, dataset, refusal, rows, succeed

FILE = "cohort.csv --time days --event died"
TIMES = [1, 2]


@pytest.fixture(autouse=True)
def d(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, size = np.random.default_rng(0), 300
    x, noise = random.normal(size=(2, size))
    days = random.exponential(2 * np.exp(-x))
    risks = {
        f"{name}{t}": 1 - np.exp(-t * np.exp(score) / 2)
        for name, score in (("p", x), ("q", x + noise))
        for t in TIMES
    }
    frame = pl.DataFrame({"days": days, "x": x, "z": x + noise, **risks}).with_columns(
        died=pl.Series(random.binomial(1, 0.8, size)),
        site=pl.Series(random.choice(list("ABC"), size)),
        joined=pl.Series(days * random.random(size) * random.integers(2, size=size)),
    )
    frame.write_csv("cohort.csv")
    return frame


def y(d, **more):
    return sr.Surv.right(d["days"], d["died"], **more)


def model(d, name):
    return d.select(f"{name}1", f"{name}2").to_numpy()


LINES = {
    "auc --score x --at 1 --partial 0.7": lambda d: sr.partial_auc(
        y(d), d["x"], 1, specificity=(0.7, 1)
    ),
    "auc --score x --at 1 --average-precision": lambda d: sr.average_precision(y(d), d["x"], 1),
    "auc --risk m=p1,p2 --at 1,2": lambda d: sr.auc(y(d), {"m": model(d, "p")}, TIMES),
    "auc --score x --at 1 --entry joined": lambda d: sr.auc(y(d, entry=d["joined"]), d["x"], 1),
    "auc --score x --at 1,2 --by site --meta-analysis": lambda d: sr.auc(
        y(d), d["x"], TIMES, by=d["site"]
    ).meta_analysis(),
    "auc --score x --at 1 --by site --reference b": lambda d: sr.auc(
        y(d), d["x"], 1, by=d["site"]
    ).contrasts("B"),
    "auc --score x --score z --at 1 --by site --contrasts --differences group": lambda d: (
        sr.auc(y(d), d["x", "z"], 1, by=d["site"]).contrasts().contrasts(between="group")
    ),
    "auc --score x --at 1 --landmark 0,0.5 --differences landmark --reference 0": lambda d: sr.auc(
        y(d), d["x"], 1, landmarks=sr.Landmarks([0, 0.5])
    ).contrasts(0),
    "concordance --score x": lambda d: sr.concordance(y(d), d["x"]),
    "concordance --score x --score z --tau 2 --method harrell --within site --contrasts": (
        lambda d: sr.concordance(
            y(d), d["x", "z"], tau=2, method="harrell", within=d["site"]
        ).contrasts()
    ),
    "concordance --risk m=p1,p2 --at 1,2 --method antolini": lambda d: sr.concordance(
        y(d), {"m": sr.Curves(times=TIMES, risk=model(d, "p"))}, method="antolini"
    ),
    "concordance --score x --pairs": lambda d: sr.concordance(y(d), d["x"]).pairs(),
    "brier --risk p1 --at 1 --ipa": lambda d: sr.brier(y(d), d["p1"], 1).ipa(),
    "brier --risk p1,p2 --at 1,2 --integrated": lambda d: sr.brier(
        y(d), {"p1/p2": model(d, "p")}, TIMES
    ).integrated(),
    "brier --risk p2=2 --risk p1=1 --risk q1=1 --risk q2=2 --at 1,2 --contrasts": (
        lambda d: sr.brier(
            y(d), {"p1/p2": model(d, "p"), "q1/q2": model(d, "q")}, TIMES
        ).contrasts()
    ),
    "calibration --risk m=p1,p2 --at 1,2 --table d-calibration": lambda d: sr.d_calibration(
        y(d), {"m": sr.Curves(times=TIMES, risk=model(d, "p"))}
    ),
}


@pytest.mark.parametrize("line", LINES)
def test_the_command_gives_the_librarys_table(d, line):
    command, _, options = line.partition(" ")
    assert_gives(f"{command} {FILE} {options}", LINES[line](d))


PARTS = {
    "calibration --risk p1,p2": lambda d, t: sr.calibration(y(d), d[f"p{t}"], t).summary(),
    "calibration --risk p1,p2 --table groups --groups 4 --by site": lambda d, t: sr.calibration(
        y(d), d[f"p{t}"], t, groups=4, by=d["site"]
    ),
    "net-benefit --risk p1,p2 --threshold 0.1:0.3:0.1": lambda d, t: sr.net_benefit(
        y(d), d[f"p{t}"], t, thresholds=[0.1, 0.2, 0.3]
    ),
    "net-benefit --risk p1,p2 --threshold 0.2 --contrasts": lambda d, t: sr.net_benefit(
        y(d), d[f"p{t}"], t, thresholds=[0.2]
    ).contrasts(),
    "net-benefit --risk p1,p2 --threshold 0.2 --standardised --by site --meta-analysis": (
        lambda d, t: sr.net_benefit(
            y(d), d[f"p{t}"], t, thresholds=[0.2], standardised=True, by=d["site"]
        ).meta_analysis()
    ),
    "calibration --risk p1,p2 --risk q1,q2 --contrasts": lambda d, t: (
        sr.calibration(y(d), d[f"p{t}", f"q{t}"], t).summary().contrasts()
    ),
    "risk-groups --score x --cuts=-0.5,1": lambda d, t: sr.risk_groups(
        y(d), d["x"], t, cuts=[-0.5, 1]
    ),
}


@pytest.mark.parametrize("line", PARTS)
def test_each_horizon_has_the_librarys_limits(d, line):
    command, _, options = line.partition(" ")
    line_run = f"{command} {FILE} --at 1,2 {options}"
    found = pl.DataFrame(rows(line_run))
    for time in TIMES:
        expected = PARTS[line](d, time).to_frame()["lower"].fill_nan(None)
        assert found.filter(time=time)["lower"].to_list() == pytest.approx(expected.to_list())
    assert succeed(f"{line_run} --plot a.svg").stdout
    assert Path("a.svg").read_text("utf-8").count('id="axes_') >= 1


def test_risk_groups_say_which_score_has_left_kaplan_meier(d):
    leaves = np.random.default_rng(1).exponential(np.exp(-2.5 * d["x"].to_numpy()))
    d.with_columns(
        days=d["days"].clip(upper_bound=pl.Series(leaves)),
        died=d["days"] < pl.Series(leaves),
        z=d["x"].reverse(),
    ).write_csv("cohort.csv")
    line = f"risk-groups {FILE} --score z --score x --at 0.2"
    stated = succeed(line).stdout
    of_z, _, of_x = stated.partition("\nx: ")
    assert "Kaplan–Meier, for each group, since" in of_z
    assert "Kaplan–Meier in up to" in of_x
    notes = succeed(f"{line} --output groups.csv").stderr
    assert "of 'x' use --censoring by-score" in notes
    assert "'z'" not in notes
    assert "by-score" not in succeed(f"{line} --censoring km").output


def test_roc_curves_of_groups_have_the_areas_of_auc():
    options = f"{FILE} --score x --at 1 --by site --landmark 0,0.5"
    areas = column(rows(f"auc {options}"), "estimate")
    points = pl.DataFrame(rows(f"roc {options}")).partition_by("group", "landmark")
    found = [np.trapezoid(each["sensitivity"], each["specificity"]) for each in points]
    assert found == pytest.approx(areas)


@pytest.mark.parametrize("with_original", [False, True])
def test_imputations_are_pooled(d, with_original):
    sets = [d.with_columns(imp=k, x=pl.col("x") + k * pl.col("z") / 4) for k in (1, 2, 3)]
    original = [d.with_columns(d["x"].clone().scatter(0, None), imp=0)] * with_original
    pl.concat([*original, *sets]).write_csv("cohort.csv")
    pooled = sr.pool_imputations([sr.auc(y(d), each["x", "z"], 1) for each in sets])
    line = f"{FILE} --score x --score z --at 1"
    assert_gives(f"auc {line} --imputation imp --contrasts", pooled.contrasts())
    assert "--id" in refusal(f"auc {FILE} --score z --at 1")
    accuracy = sr.pool_imputations([sr.roc(y(d), each["x"], 1).at([0.5]) for each in sets])
    found, *_ = rows(f"roc {FILE} --score x --at 1 --imputation imp --threshold 0.5")
    assert found["lower"] == pytest.approx(accuracy.sensitivity_lower[0])
    stacked = pl.concat(sets).select("imp", "days", "died", "x", "z").write_csv()
    pooled = sr.pool_imputations([sr.scan(y(d), each["x", "z"], 1) for each in sets])
    found = rows("scan - --time days --event died --at 1 --imputation imp", stacked)
    assert column(found, "p_value") == pytest.approx(pooled.p_value.ravel())


def test_visits_reach_the_landmarks():
    visits = sr.load_dataset("pbcseq")
    surv = sr.Surv.competing(visits["futime"], visits["status"], 2)
    landmarks = sr.Landmarks([365.25, 730.5], visits["id"].cast(str), visits["day"])
    line = (
        f"auc {dataset('pbcseq')} --time futime --event status --event-value 2 --censored-value 0 "
        "--score bili --at 5y --unit days --id id --landmark 1y,2y"
    )
    assert_gives(
        f"{line} --measured day", sr.auc(surv, visits["bili"], 1826.25, landmarks=landmarks)
    )
    assert "--measured" in refusal(line)


def test_start_stop_rows_of_one_id_are_one_subject(d):
    whole = d.with_row_index("id")
    first = whole.with_columns(pl.col("days") / 2, died=0, joined=0.0)
    second = whole.with_columns(joined=pl.col("days") / 2)
    pl.concat([first, second], how="vertical_relaxed").write_csv("split.csv")
    options = "--time days --event died --score x --method harrell"
    (split,) = rows(f"concordance split.csv {options} --id id --entry joined")
    (unsplit,) = rows(f"concordance cohort.csv {options}")
    assert split["estimate"] == pytest.approx(unsplit["estimate"])
    assert split["se"] == pytest.approx(unsplit["se"], rel=0.01)


def test_a_scan_by_concordance_needs_no_horizon(d):
    d.select("days", "died", "x", "z", "site").write_csv("cohort.csv")
    expected = sr.scan(y(d), d["x", "z"], measure="concordance", within=d["site"])
    assert_gives(f"scan {FILE} --measure concordance --within site", expected)
    assert "--at" in refusal(f"scan {FILE}")
    pooled = sr.scan(y(d), d["x", "z"], 1, by=d["site"]).meta_analysis()
    assert_gives(f"scan {FILE} --at 1 --by site --meta-analysis", pooled)


def test_a_report_names_causes_and_exports(d):
    d.with_columns(pl.col("died") * (1 + (pl.col("z") > 1))).write_csv("cohort.csv")
    codes = "--event-value 1 --censored-value 0 --cause 1=relapse --cause 2=transplant"
    succeed(f"report {FILE} {codes} --risk p1 --at 1 --by site --export parts -o a.html")
    page = Path("a.html").read_text("utf-8")
    assert all(word in page for word in ("relapse", "transplant", "site"))
    assert {".svg", ".png", ".csv"} <= {each.suffix for each in Path("parts").iterdir()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("auc --at 1", "--score or --risk"),
        ("auc --score x --at 1 --meta-analysis", "--by"),
        ("auc --score x --at 1 --measured joined", "--id and --landmark"),
        ("auc --score x --at 1 --by site --landmark 999", "--landmark"),
        ("brier --risk p1 --at 1,2", "--risk 'p1=2'"),
        ("brier --risk p1=1 --at 1,2", "Each horizon"),
        ("brier --risk p1,p2 --at 1", "a column for each"),
        ("brier --risk x --at 1", "Column 'x' has"),
        ("brier --risk p1 --at 1 --within site", "--within has no meaning"),
        ("concordance --risk p1,p2 --at 1,2", "antolini"),
        ("net-benefit --risk p1 --at 1 --threshold 20", "--threshold"),
        ("risk-groups --score x --at 1 --cuts low", "must list numbers"),
    ],
)
def test_refusals(line, message):
    command, _, options = line.partition(" ")
    assert message in refusal(f"{command} {FILE} {options}")


def test_sample_size_is_the_librarys():
    risks = np.linspace(0.05, 0.6, 50)
    text = pl.DataFrame({"p": risks, "s": 1 - risks}).write_csv()
    plan = sr.sample_size(risks, censored=0.2, widths={"auc": 0.1, "observed_expected": 0.2})
    line = "sample-size - --censored 0.2 --width auc=0.1,observed-expected=0.2"
    for prediction in ("--risk p", "--survival s"):
        assert column(rows(f"{line} {prediction}", text), "n") == plan.n.tolist()
    assert "Column 'p'" in refusal(f"{line} --risk p", text + "7,0\n")
    assert "--width" in refusal(f"{line} --risk p --width auc", text)


def test_a_searched_cut(d):
    found = rows(f"risk-groups {FILE} --score x --at 1 --cuts best --table test")
    expected = sr.risk_groups(y(d), d["x"], 1, cuts="best").test.p_value
    assert column(found, "p_value") == pytest.approx([expected])
    assert "the word best" in refusal(f"risk-groups {FILE} --score x --at 1 --cuts best,1")


def test_censoring_by_score_takes_covariates(d):
    model = sr.ByScore(covariates={"z": d["z"]})
    line = f"auc {FILE} --score x --at 1 --censoring by-score --covariate z"
    assert_gives(line, sr.auc(y(d), d[["x"]], 1, censoring=model))


def test_a_scan_of_adjusted_hazard_ratios(d):
    frame = d.select("days", "died", "x", "z", "p1", stage=pl.int_range(pl.len()) % 3)
    frame.write_csv("cohort.csv")
    line = f"scan {FILE} --measure hazard-ratio --adjust z --adjust stage"
    for more, stage in (
        ("", frame["stage"]),
        ("--categorical stage", "s" + frame["stage"].cast(str)),
    ):
        adjust = {"z": d["z"], "stage": stage}
        expected = sr.scan(y(d), d["x", "p1"], measure="hazard_ratio", adjust=adjust)
        found = rows(f"{line} {more}")
        assert column(found, "estimate") == pytest.approx(expected.estimate.ravel())
        assert column(found, "q_value") == pytest.approx(expected.q_value.ravel())
    succeed(f"{line} --plot volcano.svg")
    assert ">x<" in Path("volcano.svg").read_text("utf-8")
    assert "--measure" in refusal(f"scan {FILE} --at 1 --adjust z")
