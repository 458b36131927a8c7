"""Every accepted file form gives the clean file's values, and every refusal names its fix."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from survroc._cli.dataset import _slips as slips
from survroc._cli.outcome import Codes
from survroc._cli.table import read_columns
from survroc._io import header, source
from survroc._io.grid import ReadOptions

WANTED = ["time", "event", "score"]
CLEAN = "id,time,event,score\nA,5,1,0.25\nB,12.5,0,-1.5\nC,1200,1,3\n"
TABS = CLEAN.replace(",", "\t")
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [WANTED, [5, 1, 0.25], [12.5, 0, -1.5], [1200, 1, 3]]


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return buffer.getvalue()


def with_wrong_checksum(content):
    """In a part that the reader needs none of, and that is too long to check in passing."""
    theme = zipfile.ZipFile(io.BytesIO(content)).getinfo("xl/theme/theme1.xml")
    return content.replace(theme.CRC.to_bytes(4, "little"), bytes(4))


def parquet(columns, **options):
    buffer = io.BytesIO()
    pl.DataFrame(columns, strict=False).write_parquet(buffer, **options)
    return buffer.getvalue()


def save(folder, content):
    path = folder / "cohort [1].dat"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_table(path, wanted, **options):
    options = ReadOptions(**options)
    grid = header.with_names(source.open_grids(path, wanted, options), wanted, options)
    return read_columns(grid, wanted, options.decimal, (), {})


def having(table, name, typed):
    codes = Codes.of(table[name])
    return [codes.labels[at] in codes.named(typed) for at in codes.index]


@pytest.fixture
def read(tmp_path):
    return lambda content, wanted=WANTED, **options: read_table(
        save(tmp_path, content), wanted, **options
    )


@pytest.fixture
def column(read):
    """A table whose column x holds these cells."""

    def build(cells, separator="\t", **options):
        return read("".join(f"a{separator}{c}\n" for c in ["x", *cells]), ["x"], **options)

    return build


def assert_clean(table):
    assert table.numbers("time").tolist() == [5, 12.5, 1200]
    assert having(table, "event", "1") == [True, False, True]
    assert table.numbers("score").tolist() == [0.25, -1.5, 3]


PARQUET = parquet({"time": [5, 12.5, 1200], "event": [True, False, True], "score": [0.25, -1.5, 3]})
FORMS = {
    "csv": CLEAN,
    "tsv": TABS,
    "pipes": CLEAN.replace(",", "|"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "parquet": PARQUET,
    "xlsx": workbook(data=ROWS),
    "xlsx title and gaps": workbook(data=[[], ["Trial"], [], *ROWS[:2], [], *ROWS[2:]]),
    "xlsx among other sheets": workbook(empty=[], notes=[["time", "unit"]], data=ROWS),
    "xlsx text cells": workbook(
        data=[WANTED, ["5", True, "0,25"], ["12.5", "no", "-1,5"], ROWS[3]]
    ),
    "semicolons": SEMICOLONS,
    "semicolons with points": CLEAN.replace(",", ";"),
    "separator line": "sep=;\n" + SEMICOLONS,
    "tabs with decimal commas": TABS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.25", '"0,25"').replace("-1.5", '"-1,5"'),
    "grouped thousands": CLEAN.replace("1200", '"1,200.0"'),
    "spaced thousands": SEMICOLONS.replace("1200", "1\u202f200"),
    "unicode minus": CLEAN.replace("-", "−"),
    "bom": "\ufefftime,event,score\n5,1,0.25\n12.5,0,-1.5\n1200,1,3\n",
    "bom under an added header": "time,event,score\n\ufeff5,1,0.25\n12.5,0,-1.5\n1200,1,3\n",
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "titles": 'time\n"Score, time and event\n,,,\n\n' + CLEAN,
    "many comments": "# a remark\n" * 500 + CLEAN,
    "cbioportal": "#id\ttime\tevent\tscore\n#STRING\tNUMBER\tSTRING\tNUMBER\n"
    + "#id\ttime\tevent\tscore\n"
    + TABS,
    "commented header": "# time event score\n5 1 0.25\n12.5 0 -1.5\n1200 1 3\n",
    "comment among rows": CLEAN.replace("B,", "# second site\nB,"),
    "empty lines": CLEAN.replace("\n", "\n\n") + " \n",
    "empty rows": CLEAN.replace("B,", ",,,\nB,") + '"", , ,\n',
    "write.csv": '"","time","event","score"\n"1",5,1,0.25\n"2",12.5,0,-1.5\n"3",1200,1,3\n',
    "write.table": '"time" "event" "score"\n"1" 5 1 0.25\n"2" 12.5 0 -1.5\n"3" 1200 1 3\n',
    "write.table commas": '"time","event","score"\n"1",5,1,0.25\n"2",12.5,0,-1.5\n"3",1200,1,3\n',
    "write.table tabs": TABS.removeprefix("id\t"),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("score,", "score"),
    "header case and spaces": CLEAN.replace("time,event,score", " Time,EVENT\xa0,score "),
    "padded cells": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",0.25", ', "0.25"'),
    "true and false": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "yes and no": CLEAN.replace(",1,", ",Yes,").replace(",0,", ",NO,"),
    "events as decimals": SEMICOLONS.replace(";1;", ";1,0;"),
    "write.table commas unquoted": "time,event,score\n1,5,1,0.25\n2,12.5,0,-1.5\n3,1200,1,3\n",
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "numbered labels": CLEAN.replace(",1,", ",1:DECEASED,").replace(",0,", ",0:LIVING,"),
    "unused stray bytes": CLEAN.replace("B", "é").replace("id", "N°").encode("cp1252"),
    "unused duplicates": CLEAN.replace("\n", ",x,x\n"),
    "unused separator": CLEAN.replace("A,", '"Smith, ""J""",'),
    "unused line breaks": CLEAN.replace("id,", '"the\nid",').replace("A,", '"a\nb",'),
    "unused inch marks": CLEAN.replace("A,", '5" x,').replace("C,", '8" y,'),
    "unused half-quoted": TABS.replace("A\t", '"big" one\t'),
    "unused cell like a zlib stream": CLEAN.replace("A,", "x^2,"),
    "unused long cell": CLEAN.replace("A,", "a" * 200_000 + ","),
}


@pytest.mark.parametrize("form", FORMS)
def test_form_reads_as_the_clean_file(read, form):
    assert_clean(read(FORMS[form]))


@pytest.mark.parametrize("form", ["csv", "gzip", "parquet", "xlsx"])
def test_standard_input(monkeypatch, tmp_path, form):
    data = save(tmp_path, FORMS[form]).read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert_clean(read_table("-", WANTED))


REFUSALS = {
    "empty": ("\n", "is empty"),
    "empty workbook": (workbook(a=[]), "is empty"),
    "header alone": ("time,event,score\n", "no rows"),
    "no header": ("5,1,0.25\n6,0,0.5\n", "no column 'time'. Its header has '5'"),
    "misspelt": (CLEAN.replace("score", "Scores"), "no column 'score'. Did you mean 'Scores'"),
    "duplicate": (CLEAN.replace("id", "time"), r"named 'time' \(columns 1 and 2\)"),
    "cp1252": (CLEAN.replace("12.5", "é").encode("cp1252"), "line 3 .*--encoding"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding"),
    "utf-16 without a mark": (CLEAN.encode("utf-16-le"), "--encoding"),
    "long row": (CLEAN.replace("B,", "B,7,"), "Line 3 .* 5 fields, but the header has 4"),
    "long first row": (CLEAN.replace("A,", "A,7,"), "Line 2 .* 5 fields"),
    "shifted into an empty cell": ("time,event,score,x\n5,1,0,25,\n6,0,1,\n", "Line 2 .* more"),
    "long and short": (CLEAN.replace("A,", "A,7,").replace("B,", ""), "Line 2 .* 5 fields"),
    "unquoted decimal commas": ("id,time,event,score\nA,5,1,0,25\nB,6,0,1,5\n", "Line 2 .*quotes"),
    "numbered and unquoted": ("id,score,time,event\n1,0,25,5,1\n2,1,5,6,0\n", "Line 2 .*quotes"),
    "unnamed column": ("time\tevent\tscore\n5\t1\t2\t3\n5\t0\t2\t4\n", "every column a name"),
    "truncated": (CLEAN[:-5], "Line 4 .* truncated"),
    "truncated in quotes": (CLEAN.replace(",3\n", ',"3'), "quote opens on line 4"),
    "open quote": ('time,event,score,x\n5,1,2,"a\n6,0,3,b\n', "quote opens on line 2"),
    "ditto marks": ('time,event,score,x\n5,1,2,"\n6,0,3,"\n', "quote opens on line 2"),
    "truncated gzip": (FORMS["gzip"][:-9], "truncated gzip"),
    "truncated parquet": (PARQUET[:-20], "truncated Parquet"),
    "truncated xlsx": (FORMS["xlsx"][:-200], "damaged"),
    "xlsx with a wrong checksum": (with_wrong_checksum(FORMS["xlsx"]), "damaged"),
    "two sheets": (workbook(a=ROWS, b=ROWS), "'a', 'b'.*--sheet"),
    "lists": (parquet({"time": [[1]], "event": [1], "score": [1]}), "one number or label"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refused_file(read, case):
    content, message = REFUSALS[case]
    with pytest.raises(ValueError, match=message):
        read(content)


def test_unreadable_path(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(ValueError, match="Cannot read"):
            read_table(path, WANTED)


@pytest.mark.parametrize("option", ["encoding", "sheet"])
def test_bad_option(read, option):
    with pytest.raises(ValueError, match=f"--{option}"):
        read(FORMS["xlsx"] if option == "sheet" else CLEAN, **{option: "other"})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_named_encoding(read, encoding):
    table = read(CLEAN.replace("B", "é").encode(encoding), ["id"], encoding=encoding)
    assert table.labels("id").tolist() == ["A", "é", "C"]


@pytest.mark.parametrize("sheet", ["b", " B", "2"])
def test_named_sheet(read, sheet):
    assert_clean(read(workbook(a=ROWS[:2], b=ROWS), sheet=sheet))


def test_exact_spelling_wins_and_the_files_is_kept(read):
    table = read("Age,age, SEX \n1,2,f\n", ["age", "Age", "sex", "Sex"])
    assert (table.numbers("Age")[0], table.numbers("age")[0]) == (1, 2)
    assert [each.name for each in table.named.values()] == ["age", "Age", "SEX", "SEX"]


@pytest.mark.parametrize("text", ["x\n\n\n1\n \n2\n", 'x,y\n,\n,\n1,\n"",\n2,\n,\n'])
def test_empty_rows_keep_the_line_numbers(read, text):
    table = read(text, ["x"])
    assert (table.numbers("x").tolist(), table.places.numbers.tolist()) == ([1, 2], [4, 6])


def test_interpretations_are_noted(read):
    assert read(CLEAN).notes == ()
    assert "row name" in read(FORMS["write.table"]).notes[0]
    assert "line 3" in read(CLEAN.replace("B,", "#B,")).notes[0]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("2020-03-01", "a date"),
        ("1/3/2020", "a date"),
        ("01.03.2020", "a date"),
        ("1-Mar", "a date"),
        ("12:30", "clock time"),
        ("5 days", "duration"),
        ("<0.1", "not a number"),
        ("12%", "not a number"),
        ("high", "not a number"),
        ("-Inf", "infinite"),
        ("0,5", "decimal mark"),
    ],
)
@pytest.mark.parametrize("method", ["numbers", "covariate"])
def test_stray_cell(column, method, cell, message):
    with pytest.raises(ValueError, match=f"'x' has '{cell}' on line 4 .*{message}"):
        getattr(column(["1.5", "2.5", cell]), method)("x")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (datetime.date(2020, 3, 1), "a date"),
        (datetime.datetime(2020, 3, 1, 12), "a date"),
        (datetime.time(12, 30), "clock time"),
        (datetime.timedelta(days=3), "duration"),
    ],
)
def test_stored_dates_and_durations(read, value, message):
    for content in (parquet({"x": [value]}), workbook(a=[["x"], [1], [value]])):
        with pytest.raises(ValueError, match=message):
            read(content, ["x"]).numbers("x")


@pytest.mark.parametrize(("cell", "separator"), [("1,234", "\t"), ("1,234", ";"), ("1.234", ";")])
def test_thousand_or_one(column, cell, separator):
    with pytest.raises(ValueError, match=f"'{cell}' on line 3 .*--decimal"):
        column(["7", cell], separator).numbers("x")
    for mark in ".,":
        read = column(["7", cell], separator, decimal=mark).numbers("x")
        assert read.tolist() == [7, 1.234 if mark in cell else 1234]


def test_other_cells_settle_the_decimal_mark(read, column):
    assert column(["1.234"]).numbers("x").tolist() == [1.234]
    assert column(["820", "1.234", "0.5"]).numbers("x").tolist() == [820, 1.234, 0.5]
    with pytest.raises(ValueError, match="--decimal"):
        column(["820", "1.234"]).numbers("x")
    assert column(["1,234", "0,5"]).numbers("x").tolist() == [1.234, 0.5]
    assert read("x;y\n1,234;0,5\n", ["x", "y"]).numbers("x").tolist() == [1.234]
    assert read("x;y\n1.234;0.5\n", ["x", "y"]).numbers("x").tolist() == [1.234]
    with pytest.raises(ValueError, match="--decimal"):
        read("x\ty\n1.234\t0,5\n", ["x", "y"]).numbers("x")
    with pytest.raises(ValueError, match="--decimal gives ','"):
        column(["0.5"], decimal=",").numbers("x")


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_keep_every_digit(read, decimal):
    values = [0.123456789012345, 1.25e-15, 1.234, 1e22]
    for content in (parquet({"x": values}), workbook(a=[["x"], *([each] for each in values)])):
        assert read(content, ["x"], decimal=decimal).numbers("x").tolist() == values


def test_decimal_option_applies_to_a_sheets_text_alone(read):
    table = read(workbook(a=[["x"], [1.234], ["1.234"], ["0,5"]]), ["x"], decimal=",")
    assert table.numbers("x").tolist() == [1.234, 1234, 0.5]


@pytest.mark.parametrize(
    "cell",
    [
        *("", " ", '""', "NA", "NaN", "n/a", "NULL", ".", "#N/A", "[Not Available]", "[Pending]"),
        *("--", "'--", "Not Reported", "unknown", "not allowed to collect", ".a", ".Z", "._"),
    ],
)
def test_missing_forms(column, cell):
    table = column(["1", cell, "2"])
    assert table["x"].gaps().tolist() == [False, True, False]
    np.testing.assert_array_equal(table.numbers("x"), [1, np.nan, 2])
    assert table.labels("x").tolist() == ["1", None, "2"]


def test_missing_values_stop_or_go(read):
    table = read(CLEAN.replace("B,", "X,,,\n\nY,4,1,NA\nB,"))
    with pytest.raises(ValueError, match=r"1 in 'event', 2 in 'score'.*line 3.*--drop-missing"):
        table.complete()
    complete = table.complete(drop=True)
    assert_clean(complete)
    assert (len(complete), len(table)) == (3, 5)
    assert complete.notes[0].startswith("Dropped 2 of 5 rows")
    assert complete.places.of(1).startswith("line 6 ")


def test_stored_nulls_and_nans_are_missing(read):
    assert read(parquet({"x": [1.0, None, np.nan]}), ["x"])["x"].gaps().sum() == 2
    assert read(workbook(a=[["id", "x"], ["a", 1], ["b"]]), ["x"])["x"].gaps().sum() == 1


def test_nothing_complete(column):
    with pytest.raises(ValueError, match="Every row"):
        column(["NA", ""]).complete(drop=True)


def test_labels_are_text(read, column):
    assert column(["007", "7.0", "1.10", " None"]).labels("x").tolist() == [
        *("007", "7", "1.10", "None")
    ]
    for content in (parquet({"x": [7.0, 2.5]}), workbook(a=[["x"], [7.0], [2.5]])):
        assert read(content, ["x"]).labels("x").tolist() == ["7", "2.5"]
    assert read(parquet({"x": [2**60 + 1]}), ["x"]).labels("x").tolist() == [str(2**60 + 1)]


def test_labels_that_look_the_same_are_the_same(column):
    cells = ["Malmö C", "Malmo\u0308 C", "Malmö\xa0C", "Malmö  C"]
    assert set(column(cells).labels("x")) == {"Malmö C"}
    assert all(having(column(cells), "x", cells[1]))
    assert slips(column(cells)["x"]) == []
    assert "lines 2, 4 of" in slips(column(["male", "female", "Male"])["x"])[0]


def test_input_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(source, "BYTES", replace(source.BYTES, most=1000))
    for content in (CLEAN * 100, gzip.compress(CLEAN.encode() * 100)):
        with pytest.raises(ValueError, match="past the limit of 1,000"):
            read(content)


def test_stray_cell_in_the_far_corner_of_a_sheet(read):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, WANTED)
        sheet.write("XFD100000", "x")
    with pytest.raises(ValueError, match="column XFD and row 100000"):
        read(buffer.getvalue())


def test_covariates(column):
    assert column(["1", "2,5"]).covariate("x").tolist() == [1, 2.5]
    assert column(["Yes", "no"]).covariate("x").tolist() == [1, 0]
    assert column(["II", "IV", "0"]).covariate("x").tolist() == ["II", "IV", "0"]
    with pytest.raises(ValueError, match="a date"):
        column(["2020-01-02", "2021-03-04"]).covariate("x")


@pytest.mark.parametrize("cells", [["1", "2"], ["Dead", "Alive"]])
def test_other_event_codes_are_listed(column, cells):
    with pytest.raises(ValueError, match=f"'{min(cells)}', '{max(cells)}'.*--event-value"):
        Codes.of(column(cells)["x"]).binary()


def test_typed_codes(read, column):
    table = column(["2", "2.0", '"2"', " Dead ", "DEAD", "0"])
    assert having(table, "x", "2") == [True] * 3 + [False] * 3
    assert having(table, "x", "dead") == [False] * 3 + [True] * 2 + [False]
    assert Codes.of(table["x"]).labels == ["0", "2", "Dead"]
    assert having(read(parquet({"x": [2.0, 1.0]}), ["x"]), "x", "2") == [True, False]
    for typed in ("2", "relapse", "2:Relapse"):
        assert having(column(["2:Relapse", "1:Death"]), "x", typed) == [True, False]
    with pytest.raises(ValueError, match="no code 'died'"):
        having(table, "x", "died")


@given(
    st.lists(st.tuples(st.text('ab ,;\t"#', max_size=6), st.floats(-1e9, 1e9)), min_size=1),
    st.sampled_from(",\t"),
)
def test_unused_text_never_matters(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("note", "x"), *rows])
    table = read_table(save(tmp_path_factory.getbasetemp(), text.getvalue()), ["x"])
    assert table.numbers("x").tolist() == [number for _, number in rows]


def test_needs_neither_pandas_nor_pyarrow(tmp_path):
    script = (
        "import sys; sys.modules.update(pandas=None, pyarrow=None, matplotlib=None)\n"
        "from survroc._cli import table\nfrom survroc._io import grid, source\n"
        "(sheet,) = source.open_grids(sys.argv[1], ['time'], grid.ReadOptions())\n"
        "print(table.read_columns(sheet, ['time'], None, (), {}).numbers('time').sum())"
    )
    command = [sys.executable, "-c", script, save(tmp_path, FORMS["xlsx"])]
    assert subprocess.check_output(command, text=True).strip() == "1217.5"
