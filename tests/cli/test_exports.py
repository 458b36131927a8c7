"""One cohort, as registries, TCGA and statistics packages export it, gives one AUC."""

import io
import re
import sys
import zipfile
from datetime import date, timedelta
from importlib.resources import files

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from tests.cli.test_cli import invoke, refusal, rows, succeed
from tests.io.test_tables import parquet, workbook

TIME = [40, 75, 110, 150, 190, 230, 270, 330, 400, 460, 520, 600, 700, 820, 900, 1000]
EVENT = [1, 1, 0, 1, 1, 0, 1, 0, 1, 0, 1, 0, 0, 1, 0, 0]
SCORE = [78, 61, 55, 70, 49, 66, 73, 52, 68, 44, 58, 63, 41, 57, 47, 50]
OTHER = [3, 9, 4, 1, 8, 7, 2, 6, 5, 12, 10, 11, 16, 13, 15, 14]
STAGES = ["I", "II", "III", "IV"]
STAGE = [STAGES[k] for k in (3, 2, 1, 3, 0, 2, 3, 1, 2, 0, 1, 2, 0, 1, 0, 1)]
IDS = [f"S{k:02}" for k in range(1, 17)]
COHORT = pl.DataFrame({"id": IDS, "time": TIME, "event": EVENT, "score": SCORE})
AUC, WITHOUT_THE_SIXTH = 0.8270893371757925, 0.8234126984126985
OTHER_AUC, STAGE_AUC = 0.04863112391930836, 0.8126801152737751
OUTCOME = "--time time --event event --censoring km"
LINE = f"auc - {OUTCOME} --score score --at 365"
DIED = pl.col("event") == 1


def as_input(content):
    return content.write_csv() if isinstance(content, pl.DataFrame) else content


def auc(content, options="", line=LINE):
    (found,) = rows(f"{line} {options}", as_input(content))
    return pytest.approx(found["estimate"], abs=1e-12)


def refused(content, options="", line=LINE):
    return refusal(f"{line} {options}", as_input(content))


def sixth(name, cell, frame=COHORT):
    return frame.with_columns(frame[name].cast(str).scatter(5, cell))


def test_death_and_last_contact_in_two_columns():
    frame = COHORT.with_columns(
        time=pl.when(DIED).then(pl.col("time").cast(str)).otherwise(pl.lit("'--")),
        contact=pl.when(~DIED).then("time").when(pl.col("time") > 200).then(20),
    )
    assert auc(frame, "--censored-time contact") == AUC
    for options in ("", "--drop-missing"):
        assert "--censored-time" in refused(frame, options)
        assert "--censored-time" in refused(frame, options, LINE.replace("e time", "e contact"))
    twice = invoke(f"{LINE} --time contact", frame.write_csv())
    assert (twice.exit_code, "--time is given 2 times" in twice.stderr) == (2, True)
    gap = sixth("contact", None, frame)
    assert auc(gap, "--censored-time contact --drop-missing") == WITHOUT_THE_SIXTH


@pytest.mark.parametrize("mark", ["--", "'--", "Not Reported", "Unknown", ".a"])
def test_a_missing_mark_is_no_competing_event(mark):
    codes = "--event-value 1 --censored-value 0"
    assert "missing" in refused(sixth("event", mark), codes)
    assert auc(sixth("event", mark), f"{codes} --drop-missing") == WITHOUT_THE_SIXTH
    assert auc(sixth("score", mark), "--drop-missing") == WITHOUT_THE_SIXTH
    assert auc(sixth("event", mark), f"{codes} --censored-value={mark!r}") == AUC


def test_unknown_may_be_a_group_or_a_named_cause():
    assert auc(COHORT.with_columns(race=pl.lit("Unknown")), "--strata race") == AUC
    competing = auc(sixth("event", "2"), "--event-value 1 --censored-value 0").expected
    assert auc(sixth("event", "Unknown"), "--event-value 1 --competing-value unknown") == competing


def test_a_negative_time_goes_only_if_asked():
    assert re.search("line 7.*--drop-negative", refused(sixth("time", "-7"), "--drop-missing"))
    assert auc(sixth("time", "-7"), "--drop-negative") == WITHOUT_THE_SIXTH


def test_a_row_for_each_treatment():
    long = pl.concat([COHORT, COHORT[:9], COHORT[2:5]]).with_row_index("treatment")
    assert "--id" in refused(long)
    assert "--id" in refused(long.rename({"id": "cases.submitter_id"}))
    assert "--id" in refused(long.drop("treatment").rename({"id": "name"}))
    assert rows(f"{LINE} --id id", long.write_csv()) == rows(LINE, COHORT.write_csv())
    assert re.search("'S06'.*'score'.*lines 7, 23", refused(sixth("score", "1", long), "--id id"))
    for option in ("--cluster id", "--rows-are-subjects"):
        succeed(f"{LINE} {option}", long.write_csv())


@pytest.mark.parametrize("score", ["bili", "age"])
@pytest.mark.parametrize("ids", [["id"], []])
def test_visits_are_not_subjects(score, ids):
    visits = pl.read_csv((files("survroc._data.datasets") / "pbcseq.csv").read_bytes())
    frame = visits.select(*ids, time="futime", event=pl.col("status") == 2, score=score)
    assert "--id" in refused(frame)


@pytest.mark.parametrize("order", [None, ["time"], ["score", "time"], ["site_id"]])
@pytest.mark.parametrize(("times", "scores"), [(3, 2), (60, 4), (60, 60), (400, 3)])
def test_coarse_data_merely_tie(order, times, scores):
    random = np.random.default_rng(0)
    time = random.integers(1, times + 1, 3000)
    columns = {
        "site_id": random.integers(30, size=3000),
        "time": time,
        "event": time < 0.8 * times,
        "score": (time + random.integers(2, size=3000)) * scores // times,
    }
    frame = pl.DataFrame(columns)
    succeed(LINE, (frame.sort(order) if order else frame).write_csv())


STARTS = [date(2001, 1, 13) + timedelta(17 * k) for k in range(16)]
ENDS = [start + timedelta(days) for start, days in zip(STARTS, TIME, strict=True)]
DATED = COHORT.with_columns(start=pl.Series(STARTS), time=pl.Series(ENDS))


def spelt(form, frame=DATED):
    return frame.with_columns(pl.col(pl.Date).cast(pl.Datetime).dt.strftime(form))


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%d%b%Y"),
        *("%d-%b-%y", "%B %-d, %Y", "%-d %B %Y", "%Y-%m-%dT%H:%M:%SZ", "%d%b%Y:%H:%M:%S"),
        *("%m/%d/%Y %I:%M %p", "%-m/%-d/%y"),
    ],
)
def test_dates_as_they_are_spelt(form):
    assert auc(spelt(form), "--start start") == AUC


def test_date_cells():
    for content in (parquet(DATED), workbook(a=[DATED.columns, *DATED.rows()])):
        assert auc(content, "--start start") == AUC
        assert auc(content, "--start start", LINE.replace("365", "1y")) == AUC
        assert "--start" in refused(content)
    assert "not a date" in refused(COHORT.with_columns(start=0), "--start start")


def test_day_and_month_are_never_guessed():
    text = "start,time,event,score\n01.02.2020,01.03.2020,1,2\n01.02.2020,01.12.2020,0,1\n"
    line = f"auc - {OUTCOME} --score score --at 5 --start start"
    assert "--date-format %d/%m/%Y or --date-format %m/%d/%Y" in refusal(line, text)
    for form, cases in (("%d.%m.%Y", 0), ("%m.%d.%Y", 1), ("%d/%m/%Y", 0), ("%m/%d/%Y", 1)):
        assert rows(f"{line} --date-format {form}", text)[0]["n_cases"] == cases
    assert rows(f"{line} --date-format %m/%d/%Y", text.replace("2020", "20"))[0]["n_cases"] == 1
    assert "not a date in --date-format" in refusal(f"{line} --date-format %Y/%d", text)


def test_horizons_with_a_unit():
    line, text = LINE.replace("365", "6m:1y:6m,2y"), COHORT.write_csv()
    assert "--unit" in refusal(line, text)
    assert [row["time"] for row in rows(f"{line} --unit days", text)] == [182.625, 365.25, 730.5]
    named = rows(line.replace("e time", "e OS_MONTHS"), text.replace("time", "OS_MONTHS"))
    assert [row["time"] for row in named] == [6, 12, 24]


@pytest.mark.parametrize("typed", ["1,825", "365,1,825", "10,950"])
def test_a_separator_of_thousands_is_queried(typed):
    assert "one time or two" in refused(COHORT, line=LINE.replace("365", typed))


def test_ordered_labels():
    frame = COHORT.with_columns(score=pl.Series(STAGE))
    assert "--order" in refused(frame)
    assert auc(frame, "--order score=0,i,II,III,IV") == STAGE_AUC
    assert "Add 'IV'" in refused(frame, "--order score=I,II,III")
    backwards = pytest.approx(1 - STAGE_AUC)
    assert auc(parquet(frame.cast({"score": pl.Enum(STAGES[::-1])}))).expected == backwards
    ordered = frame.to_pandas().astype({"score": pd.CategoricalDtype(STAGES[::-1], ordered=True)})
    assert auc(ordered.to_parquet()).expected == backwards


@pytest.mark.parametrize("writer", ["write_dta", "write_sav", "write_xport", "write_por"])
def test_statistics_packages(exported, writer):
    content = exported(writer, COHORT)
    assert auc(content) == AUC
    assert re.search("damaged|no rows", refused(content[:300]))
    if writer != "write_por":
        assert auc(exported(writer, DATED), "--start start") == AUC


def test_value_labels_and_missing_codes(exported):
    frame = COHORT.with_columns((COHORT["event"] + 1).scatter(5, 9))
    labels = {"variable_value_labels": {"event": {1: "Alive", 2: "Dead"}}}
    content = exported("write_sav", frame, missing_ranges={"event": [9]}, **labels)
    assert "'1:Alive', '2:Dead'" in refused(content)
    for code in ("2", "dead"):
        assert auc(content, f"--event-value {code} --drop-missing") == WITHOUT_THE_SIXTH


def test_r_files(monkeypatch, tmp_path):
    rdata = pytest.importorskip("rdata")
    frame = COHORT["time", "event", "score"].cast(float).to_pandas()
    rdata.write_rds(tmp_path / "a", frame)
    rdata.write_rda(tmp_path / "b", {"cohort": frame, "seed": 1.0})
    for name in "ab":
        assert auc((tmp_path / name).read_bytes()) == AUC
    monkeypatch.setitem(sys.modules, "rdata", None)
    assert "pip install rdata" in refused((tmp_path / "a").read_bytes())


def rewritten(content, old, new):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(packed, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, re.sub(old, new, source.read(name)))
    return packed.getvalue()


def book(stray_on=None):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as sheets:
        data, notes = sheets.add_worksheet("data"), sheets.add_worksheet("notes")
        for at, row in enumerate([COHORT.columns, *COHORT.rows()]):
            data.write_row(at, 0, row)
        notes.write_formula("A1", "=1/0", None, "#REF!")
        if stray_on:
            sheets.get_worksheet_by_name(stray_on).write("Z1048576", "x")
    return file.getvalue()


def test_odd_workbooks():
    tag = rb'dimension ref="[^"]*"'
    assert auc(rewritten(book(), tag, b'dimension ref="A1:XFD1048576"')) == AUC
    assert auc(rewritten(book(), b"#REF!", b"#SPILL!")) == AUC
    assert auc(book(stray_on="notes")) == AUC
    assert "column Z and row 1048576" in refused(
        rewritten(book("data"), tag, b'dimension ref="A1"')
    )


SCAN = f"{OUTCOME} --at 365"
GENES = COHORT.rename({"score": "A"}).with_columns(B=pl.Series(OTHER))


def scanned(line, content):
    found = rows(f"scan {line} {SCAN}", as_input(content))
    return pytest.approx({row["score"]: row["estimate"] for row in found}, abs=1e-12)


def test_the_outcome_is_no_marker(tmp_path):
    GENES.write_csv(file := tmp_path / "genes.csv")
    numbered = GENES.with_columns(id=pl.int_range(16))
    for line, content in [
        ("- --id id", GENES),
        ("-", numbered),
        (f"{file.as_posix()} - --id id", GENES),
    ]:
        assert scanned(line, content) == {"A": AUC, "B": OTHER_AUC}
    assert scanned("- --exclude a", GENES) == {"B": OTHER_AUC}


def test_repeated_rows_of_markers_must_agree():
    long = pl.concat([GENES, GENES[:9]])
    assert scanned("- --id id", long) == {"A": AUC, "B": OTHER_AUC}
    assert "differ in 'A'" in refusal(f"scan - --id id {SCAN}", sixth("A", "1", long).write_csv())


def test_normal_tissue_is_no_second_subject():
    tumours = COHORT.with_columns(id="TCGA-AA-0" + pl.col("id") + "-01")
    normal = tumours[:5].with_columns(pl.col("id").str.replace("01$", "11"), -pl.col("score"))
    assert "--id" in refused(pl.concat([normal, tumours]))
    assert auc(pl.concat([normal, tumours]), "--id id") == AUC


def test_a_marker_with_a_gap():
    frame = sixth("A", None, GENES)
    assert scanned("- --drop-missing", frame) == {"A": WITHOUT_THE_SIXTH, "B": OTHER_AUC}
    found = rows(f"scan - {SCAN} --drop-missing", frame.write_csv())
    small, large = sorted(row["p_value"] for row in found)
    assert sorted(row["q_value"] for row in found) == pytest.approx([min(2 * small, large), large])
    assert "--drop-missing" in succeed(f"scan - {SCAN}", frame.write_csv()).stderr


def test_a_geo_series_matrix_holds_both(tmp_path):
    def line(name, cells):
        return "\t".join([name, *map(str, cells)]) + "\n"

    quoted = [f'"{each}"' for each in IDS]
    text = '!Series_title\t"A study"\n\n' + line("!Sample_geo_accession", quoted)
    for name, cells in (("time", TIME), ("event", EVENT)):
        text += line("!Sample_characteristics_ch1", [f'"{name}: {cell}"' for cell in cells])
    table = line('"ID_REF"', quoted) + line('"A"', SCORE) + line('"B"', OTHER)
    text += f"!series_matrix_table_begin\n{table}!series_matrix_table_end\n"
    COHORT.write_csv(file := tmp_path / "outcomes.csv")
    for files_given in ("-", f"{file.as_posix()} - --id id"):
        assert scanned(files_given, text) == {"A": AUC, "B": OTHER_AUC}
    assert "truncated" in refusal(f"scan - {SCAN}", text[:-30])


def test_anndata(tmp_path):
    anndata, sparse = pytest.importorskip("anndata"), pytest.importorskip("scipy.sparse")
    obs = pd.DataFrame({"time": TIME, "event": EVENT, "age": TIME}, IDS)
    values = sparse.csr_matrix(np.c_[SCORE, OTHER].astype("f4"))
    anndata.AnnData(values, obs, pd.DataFrame(index=["A", "B"])).write_h5ad(file := tmp_path / "a")
    assert scanned(file.as_posix(), None) == {"A": AUC, "B": OTHER_AUC}
    assert scanned(f"- {file.as_posix()} --id id", COHORT) == {"A": AUC, "B": OTHER_AUC}
    assert auc(file.read_bytes(), line=LINE.replace("e score", "e A")) == AUC


def test_a_study_that_closes_at_the_horizon():
    closed = COHORT.with_columns(pl.col("time").clip(0, 365), event=DIED & (pl.col("time") < 365))
    assert auc(closed) == AUC
