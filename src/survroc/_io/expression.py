"""GEO series matrices and GCT files: markers in rows, under rows that describe the samples."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice

import polars as pl

from survroc._io.delimited import Delimited
from survroc._io.grid import Grid, LoadedGrid

_GEO = re.compile(rb'"?!S(eries|ample)_')
_BEGIN, _END = (
    re.compile(rb'\n"?!series_matrix_table_%s.*\n' % word) for word in (b"begin", b"end")
)
_GCT = re.compile(rb"#1\.[23]\t*\n\d+\t\d+(?:\t(\d{1,9})\t(\d{1,9}))?\s*?\n")


def open_annotated(data: bytes, file: str) -> Sequence[Grid]:
    """The markers and, if there are any, the samples' descriptions. Nothing for other text."""
    if gct := _GCT.match(data):
        return _open_gct(data[gct.end() :], file, int(gct[1] or 1), int(gct[2] or 0))
    if _GEO.match(data) and (begin := _BEGIN.search(data)):
        end = _END.search(data, begin.end() - 1)
        if not end:
            raise ValueError(f"{file} is a truncated GEO series matrix. Copy it again.")
        top = data[: begin.end()]
        table = Delimited(data[begin.end() : end.start() + 1], file, ["ID_REF"], top.count(b"\n"))
        return [table, *_described(file, _geo_samples(_rows(io.BytesIO(top))))]
    return []


def _open_gct(data: bytes, file: str, row_fields: int, sample_fields: int) -> Sequence[Grid]:
    stream = io.BytesIO(data)
    lines = list(islice(stream, 1 + sample_fields))
    table = Delimited(b"".join([*lines[:1], stream.read()]), file, [], 2 + sample_fields)
    table.annotations = range(1 + row_fields)
    samples = {row[0]: row[1 + row_fields :] for row in _rows(lines)}
    return [table, *_described(file, samples if sample_fields else {})]


def _rows(lines: Iterable[bytes]) -> list[list[str]]:
    return [row for line in lines if (row := next(csv.reader([line.decode()], delimiter="\t")))]


def _geo_samples(rows: list[list[str]]) -> dict[str, list[str]]:
    """A characteristic is `name: value`, and not every sample has it on the same line."""
    fields = [(row[0].removeprefix("!Sample_"), row[1:]) for row in rows if "!Sample_" in row[0]]
    samples = {name: cells for name, cells in fields if name == "geo_accession"}
    for name, cells in fields:
        if not name.startswith("characteristics"):
            samples.setdefault(name, cells)
            continue
        for at, cell in enumerate(cells):
            # A name may hold a colon too, as in "status (0: alive, 1: dead): 1".
            if found := re.fullmatch(r"((?:\([^()]*\)|[^:])+):\s*(.*)", cell):
                column = samples.setdefault(found[1].strip(), [])
                column += [""] * (len(cells) - len(column))
                column[at] = found[2]
    return samples


def _described(file: str, samples: dict[str, list[str]]) -> list[Grid]:
    size = len(next(iter(samples.values()), ()))
    columns = [
        (name, pl.Series((cells + [""] * size)[:size], dtype=pl.String))
        for name, cells in samples.items()
    ]
    return [LoadedGrid(file, columns, range(len(columns)), "sample")] if size else []
