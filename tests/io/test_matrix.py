"""A marker matrix joins to the same subjects in every format and either orientation."""

import io
import pickle
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest

from survroc._io import delimited
from survroc._io.grid import ReadOptions
from survroc._io.markers import Matrix, join_matrix
from survroc._io.source import open_grids
from tests.io.test_tables import parquet, save, workbook

IDS = ["C", "X", "A", "B"]
IN_ROWS = [["id", "g1", "g2"], ["A", 1.5, 4.0], ["B", 2.5, None], ["Z", 9.0, 9.0], ["C", 3.5, 6.0]]
IN_HEADER = [["gene", "A", "B", "Z", "C"], ["g1", 1.5, 2.5, 9.0, 3.5], ["g2", 4.0, None, 9.0, 6.0]]
EXPECTED = [[3.5, 6], [1.5, 4], [2.5, np.nan]]


def text(rows, separator=","):
    return "".join(
        separator.join("NA" if cell is None else str(cell) for cell in row) + "\n" for row in rows
    )


def as_parquet(rows):
    return parquet({name: list(cells) for name, *cells in zip(*rows, strict=True)})


FORMATS = {
    "csv": text,
    "titled": lambda rows: "Expression, batch 2\n# log2\n\n" + text(rows, "\t"),
    "semicolons": lambda rows: text(rows, ";").replace(".", ","),
    "write.csv": lambda rows: text([['""', *rows[0][1:]], *rows[1:]]),
    "row numbers": lambda rows: text([[at or '""', *row] for at, row in enumerate(rows)]),
    "write.table": lambda rows: text([rows[0][1:], *rows[1:]], "\t"),
    "spaces": lambda rows: text([rows[0][1:], *rows[1:]], " "),
    "trailing separators": lambda rows: text(rows).replace("\n", ",\n"),
    "quoted": lambda rows: text([[f'"{cell or ""}"' for cell in row] for row in rows]),
    "empty cells and rows": lambda rows: text([*rows, [""] * len(rows[0])]).replace("NA", ""),
    "xlsx": lambda rows: workbook(notes=[["About"], ["this"]], data=[["Title"], *rows]),
    "parquet": as_parquet,
    "parquet with names last": lambda rows: as_parquet([[*row[1:], row[0]] for row in rows]),
    "parquet of text": lambda rows: as_parquet([[str(c or "NA") for c in row] for row in rows]),
}


class Joined(NamedTuple):
    rows: np.ndarray
    markers: object
    notes: list

    def left_out(self, *kinds):
        """The names that the notes of these kinds list."""
        notes = ([note for note in self.notes if kind in note] for kind in kinds)
        return [re.findall("'([^']*)'", "".join(each)) for each in notes]


OUTCOMES, MATRIX, SKIPPED = "ids in the outcome file", "ids in the matrix", "Not markers"


@pytest.fixture(params=["general", "wide"])
def read(tmp_path, monkeypatch, request):
    """Both readers of delimited text must give the same."""
    if request.param == "wide":
        monkeypatch.setattr(delimited, "_WIDE", 2)
        monkeypatch.setattr(delimited, "_CELLS_AT_ONCE", 7)

    def read(content, ids=IDS, excluded=(), sample_types=()):
        grids = open_grids(save(tmp_path, content), ["ID"], ReadOptions())
        grids = [each for each in grids if len(each.annotations) < len(each.header)]
        matrices = [Matrix(each, ReadOptions(), excluded, "ID") for each in grids]
        ids = pl.Series(list(ids))
        return Joined(*join_matrix(matrices, ids, ids, sample_types))

    return read


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("rows", [IN_ROWS, IN_HEADER], ids=["in rows", "in header"])
def test_join(read, form, rows):
    joined = read(FORMATS[form](rows))
    markers = pickle.loads(pickle.dumps(joined.markers))
    assert joined.rows.tolist() == [0, 2, 3]
    assert joined.left_out(OUTCOMES, MATRIX, SKIPPED) == [["X"], ["Z"], []]
    assert ("matrix's rows" in str(joined.notes)) == (rows is IN_ROWS)
    assert (markers.names, markers.shape) == (("g1", "g2"), (3, 2))
    for block in (slice(None), slice(0, 1), slice(1, 9)):
        np.testing.assert_array_equal(markers[:, block], np.array(EXPECTED)[:, block], strict=True)


@pytest.mark.parametrize("write", [text, as_parquet])
def test_cbioportal_annotations_and_repeated_genes(read, write):
    rows = [["Hugo_Symbol", "Entrez_Gene_Id", "A", "B"], ["TP53", 7157, 1, 2], ["", 99, 3, 4]]
    joined = read(write([*rows, ["TP53", 7157, 5, 6], ["nan", 1, 7, 8]]))
    assert joined.markers.names == ("TP53", "99", "TP53 (2)", "nan")
    assert joined.left_out(MATRIX, SKIPPED) == [[], ["Entrez_Gene_Id"]]
    assert joined.markers[:, :].tolist() == [[1, 3, 5, 7], [2, 4, 6, 8]]


def test_text_columns_are_skipped_and_repeated_names_numbered(read):
    joined = read("site,id,g,g,g (2)\nOslo,A,1,2,3\nRome,B,4,5,6\n")
    assert (joined.markers.names, *joined.left_out(SKIPPED)) == (("g", "g (3)", "g (2)"), ["site"])


def test_ids_are_text(read):
    joined = read("id,g\n007,1\n7,2\n", ["7", "07", "007"])
    assert (joined.markers[:, :].tolist(), *joined.left_out(OUTCOMES)) == ([[2], [1]], ["07"])
    for content in (
        parquet({"id": [7.0], "g": [2]}),
        workbook(a=[["id", "g"], [7.0, 2]]),
        workbook(a=[["gene", 7.0], ["g", 2]]),
    ):
        assert read(content, ["007", "7"]).rows.tolist() == [1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,g\nA,1\nA,2\n", "repeats the subject id 'A'"),
        ("gene,A,B,A\ng,1,2,3\n", "repeats the subject id 'A'"),
        ("id,A,B\nA,1,2\nB,3,4\n", "both in its header and in column 1"),
        ("id,g\nP,1\nQ,2\n", "No id .*'C'.*'P', 'Q'"),
        ("id,g\n", "no rows"),
        ("id,site\nA,Oslo\n", "no numbers"),
        ("id,g\nA,1\nB,low\nC,3\n", "'g' has 'low' on line 3"),
        ("gene,A,B\ng,1,2\nh,3,low\n", "'B' has 'low' on line 3"),
        ("id,g,h\nA,1\nB,2,3,4\n", "Line 2 .* 2 fields"),
        ("id,g\nA,<0.1\nB,<0.1\nC,3\n", "'<0.1' on line 2"),
        ("gene,A\né,1\n".encode("cp1252"), "--encoding"),
        ("id;g\nA;1,234\n", "--decimal"),
        pytest.param(workbook(a=IN_ROWS, b=IN_HEADER), "--sheet", id="two sheets"),
    ],
)
def test_refused_matrix(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_subject_may_be_in_several_groups(read):
    joined = read(text(IN_ROWS), ["A", "B", "X", "A", "X"])
    assert (joined.rows.tolist(), *joined.left_out(OUTCOMES)) == ([0, 1, 3], ["X"])
    assert joined.markers[:, :1].ravel().tolist() == [1.5, 2.5, 1.5]


@pytest.mark.parametrize("in_rows", [True, False])
def test_parquet_stays_on_disk(read, in_rows):
    values = np.random.default_rng(0).normal(size=(300, 400)).astype(np.float32)
    ids, genes = [f"s{at}" for at in range(300)], [f"^g{at}$" for at in range(400)]
    down, across, cells = (ids, genes, values.T) if in_rows else (genes, ids, values)
    frame = pl.DataFrame({"id": down, **dict(zip(across, cells, strict=True))})
    markers = read(parquet(frame, row_group_size=64), ids[::-1]).markers
    assert len(pickle.dumps(markers)) < values.nbytes / 10
    np.testing.assert_array_equal(markers[:, 60:333], values[::-1, 60:333])


def values(joined):
    return dict(zip(joined.markers.names, joined.markers[:, :].T.tolist(), strict=True))


@pytest.mark.parametrize("write", [text, as_parquet])
def test_codes_labels_and_the_outcome_are_no_markers(read, write):
    rows = [["id", "code", "time", "g"], ["A", "B0X", 5, 1], ["B", "B4X", 6, 2], ["C", "7", 7, 3]]
    joined = read(write(rows), "ABC", excluded=["Time"])
    assert (values(joined), *joined.left_out(SKIPPED)) == ({"g": [1, 2, 3]}, ["code", "time"])
    across = [[str(cell) for cell in row] for row in zip(*rows, strict=True)]
    assert values(read(write(across), "ABC", excluded=["time"])) == {"g": [1, 2, 3]}


def test_gct_metadata_are_no_markers(read):
    rows = [["id", "rank", "A", "B"], ["age", "na", 61, 70], ["g", 1, 5, 6], ["h", 2, 7, 8]]
    joined = read("#1.3\n2\t2\t1\t1\n" + text(rows, "\t"))
    assert (values(joined), *joined.left_out(MATRIX)) == ({"g": [5, 6], "h": [7, 8]}, [])
    older = "#1.2\n1\t2\n" + text([["Name", "Description", "A", "B"], ["g", "na", 5, 6]], "\t")
    assert values(read(older)) == {"g": [5, 6]}


@pytest.mark.parametrize("name", [None, "row"])
def test_the_index_that_pandas_stores_is_no_marker(read, name):
    file = io.BytesIO()
    pd.DataFrame({"id": ["A", "B"], "g": [1, 2]}, pd.Index([7, 3], name=name)).to_parquet(file)
    assert values(read(file.getvalue())) == {"g": [1, 2]}


SAMPLES = ["1-11A", "1-01B", "1-01A", "2-06A", "3-03A", "4-11A"]


@pytest.mark.parametrize(
    ("ids", "types", "expected"),
    [
        (["1", "2", "3", "4"], [], [2, 4]),
        (["1", "2", "3", "4"], ["01", "06"], [2, 3]),
        (SAMPLES, [], [2, 3, 4]),
        (["1-01", "1-11"], [], [2]),
        (["1-11", "4-11"], [], [0, 5]),
    ],
)
def test_one_tumour_for_each_patient(read, ids, types, expected):
    header = [f"TCGA.AA.000{each}".replace("-", ".") for each in SAMPLES]
    content = text([["gene", *header], ["g", *range(6)]])
    joined = read(content, [f"TCGA-AA-000{each}" for each in ids], sample_types=types)
    assert values(joined) == {"g": expected}
    assert sum(map(len, joined.left_out("Replicates", MATRIX))) + len(expected) == 6
