"""Through the command, every file form gives the clean file's result or names its fault."""

import re

import polars as pl
import pytest

import survroc as sr
from tests.cli.test_cli import column, invoke, refusal, rows, succeed
from tests.io.test_tables import CLEAN, FORMS, REFUSALS, ROWS, parquet, save, workbook

OPTIONS = "--time time --event event --score score --at 6"


@pytest.fixture
def file(tmp_path):
    return lambda content: f"'{save(tmp_path, content)}'"


@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_clean_result(file, tmp_path, form):
    # The curve lists every score, and the later horizons depend on every time and event.
    options = f"{OPTIONS},12.4,12.5,1199,1200"
    clean = rows(f"roc - {options}", CLEAN)
    assert column(clean, "threshold")[:4] == [None, -1.5, 0.25, 3]
    assert rows(f"roc {file(FORMS[form])} {options}") == clean
    assert rows(f"roc - {options}", save(tmp_path, FORMS[form]).read_bytes()) == clean


@pytest.mark.parametrize("case", REFUSALS)
def test_refused_file(file, case):
    content, message = REFUSALS[case]
    assert re.search(message, refusal(f"auc {file(content)} {OPTIONS}"))


@pytest.mark.parametrize(
    ("content", "cause", "fix"),
    [
        (CLEAN.replace("1200", "1\xa0200").encode("cp1252"), "--encoding", "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "--encoding", "--encoding utf-16"),
        ('time,event,score\n5,1,1\n"1,234",0,0\n', "'1,234' on line 3", "--decimal ."),
        (workbook(a=ROWS[:2], b=ROWS), "--sheet", "--sheet b"),
        (CLEAN.replace(",1,", ",Dead,").replace(",0,", ",Alive,"), "'Alive'", "--event-value dead"),
    ],
    ids=["cp1252", "utf-16", "thousands", "sheets", "words"],
)
def test_ambiguity_stops_until_an_option_settles_it(file, content, cause, fix):
    line = f"auc {file(content)} {OPTIONS}"
    assert cause in refusal(line)
    (found,) = rows(f"{line} {fix}")
    assert found["n_cases"] == 1
    assert found["n_controls"] > 0


def test_dates_are_no_durations():
    assert "a date" in refusal(f"auc - {OPTIONS}", "time,event,score\n2020-01-31,1,2\n")


def test_a_code_with_a_comma_is_one_code():
    text = CLEAN.replace(",1,", ',"dead, cancer",')
    assert rows(f"auc - {OPTIONS} --event-value 'Dead, cancer'", text)[0]["n_cases"] == 1


def test_missing_values_stop_the_run_or_are_counted():
    text = CLEAN + ",7,,1\nE,8,1,NA\nF,9,0,[Not Available]\n"
    line = f"auc - {OPTIONS}"
    assert "1 in 'event', 2 in 'score'" in refusal(line, text)
    assert rows(f"{line} --drop-missing", text) == rows(line, CLEAN)
    table = succeed(f"{line} --drop-missing", text)
    data = succeed(f"{line} --drop-missing --format csv", text)
    for stream in (table.stdout, table.stderr, data.stderr):
        assert "Dropped 3 of 6 rows" in stream
    assert len(data.stdout.splitlines()) == 2


def test_absent_file(tmp_path):
    assert "Cannot read" in refusal(f"auc {tmp_path}/absent.csv {OPTIONS}")
    assert invoke(f"auc {tmp_path} {OPTIONS}").exit_code == 1


def test_single_precision_parquet_gives_what_the_csv_gives():
    frame = sr.load_dataset("lung").select((pl.col("time", "age") / 100).round(1), "status")
    line = "roc - --time time --event status --event-value 2 --score age --at 0.3 --threshold 0.6"
    single = parquet(frame.cast({"time": pl.Float32, "age": pl.Float32}))
    assert rows(line, single) == rows(line, frame.write_csv())
