"""`diagnose`, `scan`, `report` and `demo`."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import survroc as sr
from tests.cli.test_cli import GBSG, assert_gives, column, invoke, refusal, rows, succeed

OUTCOME = "--time days --event died"
SCAN = f"{OUTCOME} --id id --at 1,2"


@pytest.fixture(autouse=True)
def cohort(tmp_path, monkeypatch):
    """Outcomes in cohort.csv, and markers for all but the first subject and for one stranger."""
    monkeypatch.chdir(tmp_path)
    random, size = np.random.default_rng(0), 120
    markers = pl.DataFrame(random.normal(size=(size, 3)), ["g0", "g1", "g2"])
    frame = markers.with_columns(
        id=pl.Series([f"patient{k}" for k in range(size)]),
        days=pl.Series(random.exponential(2 * np.exp(-markers["g1"].to_numpy()))),
        died=pl.Series(random.binomial(1, 0.8, size)),
        p=1 - (-pl.col("g1").exp() / 2).exp(),
    )
    frame.write_csv("cohort.csv")
    stranger = pl.DataFrame({"id": ["stranger"], "g0": 0.0, "g1": 0.0, "g2": 0.0})
    matrix = pl.concat([frame[1:].select(stranger.columns), stranger]).reverse()
    matrix.write_csv("rows.csv")
    matrix.write_parquet("rows.parquet")
    genes = matrix.drop("id").transpose(include_header=True, column_names=matrix["id"])
    genes.write_csv("genes.tsv", separator="\t")
    return frame


def outcome(frame):
    return sr.Surv.right(frame["days"], frame["died"])


def test_strict_fails_on_a_serious_finding_only():
    line = f"diagnose {GBSG} --score pgr --at 730"
    assert "reversed_score (serious)" in succeed(line).stdout
    strict = invoke(f"{line} --strict --format csv")
    assert strict.exit_code == 3
    assert strict.stdout.startswith("code,serious,score,time,message\nreversed_score,true,pgr,730")
    assert rows(f"{line} --strict --lower-is-worse pgr") == []


def test_advice_on_a_reversed_score_names_the_option():
    (found,) = rows(f"diagnose {GBSG} --score pgr --at 730")
    assert "name it with --lower-is-worse" in found["message"]
    (found,) = rows(f"diagnose {GBSG} --at 730 --lower-is-worse nodes")
    assert found["message"].endswith("--lower-is-worse. If you did name it there, leave it out.")


def test_findings_never_speak_python():
    line = f"diagnose {GBSG} --score pgr --at 100,730,2500,9999 --bandwidth 100 --group grade"
    messages = column(rows(line), "message")
    assert len(messages) > 2
    assert not any(
        "`" in each.replace("`survroc diagnose --table influence`", "") for each in messages
    )


@pytest.mark.parametrize(
    "name", ["horizons", "censoring-fit", "dependence", "weighting", "bandwidths"]
)
def test_diagnostic_tables(name):
    gbsg = sr.load_dataset("gbsg")
    surv, groups = sr.Surv.right(gbsg["rfstime"], gbsg["status"]), gbsg["meno"].cast(str)
    found = sr.diagnose(surv, gbsg["nodes"], 730, groups=groups, cases=sr.Incident())
    line = f"diagnose {GBSG} --at 730 --group meno --cases incident --table {name}"
    assert_gives(line, getattr(found, name.replace("-", "_")))


def test_influential_subjects_are_given_by_file_line(cohort):
    header, *body = cohort.write_csv().splitlines()
    lines = ["Title", header, ",,,x,,,", "", *body]
    line = f"diagnose - {OUTCOME} --score g1 --at 2 --drop-missing"
    found = rows(f"{line} --table influence --plot a.svg", "\n".join(lines))
    expected = sr.diagnose(outcome(cohort), cohort["g1"], 2).influence.row
    assert [lines[row["line"] - 1] for row in found] == [body[row] for row in expected]
    assert Path("a.svg").exists()


@pytest.mark.parametrize("matrix", ["rows.csv", "rows.parquet", "genes.tsv"])
def test_scan_joins_by_id(cohort, matrix):
    matched = cohort[1:]
    markers = matched.select("g0", "g1", -pl.col("g2"))
    expected = sr.scan(outcome(matched), markers, [1, 2], weights=matched["p"])
    line = f"scan cohort.csv {matrix} {SCAN} --weights p --lower-is-worse g2"
    assert_gives(line, expected)
    result = succeed(line)
    for stream in (result.stdout, result.stderr):
        assert "Matched 119 subjects" in stream
        assert "outcome file, left out (1): 'patient0'" in stream
        assert "matrix, left out (1): 'stranger'" in stream


@pytest.mark.parametrize("options", ["", "--no-intervals"])
def test_scan_keeps_the_strongest(options):
    found = rows(f"scan cohort.csv genes.tsv {SCAN} --top 2 {options}")
    assert column(found, "score") == ["g1", "g1"]


def test_scan_does_not_call_a_dropped_subject_unmatched(cohort):
    text = cohort.with_columns(cohort["days"].clone().scatter(5, None)).write_csv()
    notes = succeed(f"scan - rows.csv {SCAN} --drop-missing", text).stderr
    assert "Dropped 1 of 120" in notes
    assert "patient5" not in notes


def test_scan_points_out_totals_and_ids_in_another_case(cohort):
    matrix = "gene,patient1,patient2,PATIENT3\ng,1,2,3\nTotal,1,2,3\n"
    notes = succeed(f"scan cohort.csv - {SCAN}", matrix).stderr
    assert "named like summaries: 'Total'" in notes
    assert "another letter case (1): 'patient3'" in notes
    assert "letter case" in refusal(f"scan cohort.csv - {SCAN}", matrix.upper())
    outcomes = cohort.write_csv().replace("patient5,", "Patient6,")
    assert "differ only in letter case" in succeed(f"scan - rows.csv {SCAN}", outcomes).stderr


def test_scan_refusals(cohort):
    twice = pl.concat([cohort, cohort[3]]).write_csv()
    assert rows(f"scan - rows.csv {SCAN}", twice) == rows(f"scan cohort.csv rows.csv {SCAN}")
    assert "repeats the subject id 'patient3'" in refusal(f"scan cohort.csv - {SCAN}", twice)
    assert "Only one" in refusal(f"scan - - {SCAN}")
    assert "is an input" in refusal(f"scan cohort.csv rows.csv {SCAN} -o rows.csv")


def test_report_holds_the_notes_but_no_ids_or_paths(cohort):
    Path("private.csv").write_text(cohort.write_csv() + "0,0,0,Patient1,1,1,0.5\n0,,0,x,1,1,0.5\n")
    options = (
        "--score g1 --risk p=1 --at 1,2 --cluster id --drop-missing --title 'A <b>' --unit eons"
    )
    shown = succeed(f"report private.csv {OUTCOME} {options} -o out.html").stdout
    page = Path("out.html").read_text("utf-8")
    assert "out.html" in shown
    for part in ("left out", "letter case", "A &lt;b&gt;", "eons", "Calibration"):
        assert part in page
    assert "patient1" not in page.lower()
    assert "private" not in page


def test_report_is_the_librarys(cohort):
    page = succeed(f"report cohort.csv {OUTCOME} --score g0 --lower-is-worse g0 --at 2 -o -").stdout
    columns = {"time": "days", "event": "died", "scores": "g0", "lower_is_worse": "g0"}
    assert page == sr.evaluate(cohort, times=2, **columns).to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--at 1", "--score or --risk"),
        ("--at 1,2 --risk p", "--risk 'p=2'"),
        ("--at 1 --risk p=3", "Add that to --at"),
        ("--at 1 --risk days", "of cohort.csv, and more"),
        ("--at 1 --risk p --lower-is-worse p", "--risk and --lower-is-worse"),
        ("--at 1:50:1 --score p", "past the limit"),
        ("--at 1 --score p -o a.pdf", "must end in .html"),
    ],
)
def test_report_refusals(options, message):
    assert message in refusal(
        f"report cohort.csv {OUTCOME} {'' if '-o' in options else '-o a.html'} {options}"
    )
    assert not Path("a.html").exists()


def test_demo():
    lines = [line.split() for line in succeed("demo --out new/folder").stdout.splitlines()]
    table = [line[3:] for line in lines if line[:3] == ["age", "and", "sex"]]
    lung = sr.load_dataset("lung")
    surv = sr.Surv.right(lung["time"], lung["status"] == 2)
    result = sr.auc(surv, sr.CoxPH().fit(surv, lung["age", "sex"]).predict(), [180, 365, 540])
    assert [row[1] for row in table] == [f"{each:.3f}" for each in result.estimate[0]]
    os.chdir("new/folder")
    assert table[0][1] in Path("survroc-demo-report.html").read_text("utf-8")

    Path("survroc-demo-report.html").write_text("mine")
    assert "survroc-demo-report-2.html" in succeed("demo").stdout
    assert Path("survroc-demo-report.html").read_text() == "mine"
    assert len(os.listdir()) == 3
