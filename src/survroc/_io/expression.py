"""GEO series matrices and GCT files: markers in rows, under rows that describe the samples."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import polars as pl

from survroc._io.delimited import Delimited
from survroc._io.grid import Grid, LoadedGrid, Places
from survroc._io.header import key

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
    samples = [(row[0], row[1 + row_fields :]) for row in _rows(lines)]
    return [table, *_described(file, samples if sample_fields else [])]


def _rows(lines: Iterable[bytes]) -> list[list[str]]:
    return [row for line in lines if (row := next(csv.reader([line.decode()], delimiter="\t")))]


def _geo_samples(rows: list[list[str]]) -> list[tuple[str, list[str]]]:
    """A characteristic is `name: value`, and not every sample has it on the same line."""
    fields: dict[str, list[str]] = {"geo_accession": []}
    # For each name, its columns by their channel and by how often a sample has had that name.
    traits: dict[str, dict[tuple[str, int], list[str]]] = defaultdict(dict)
    seen = Counter[tuple[str, str, int]]()
    for title, *cells in (row for row in rows if row[0].startswith("!Sample_")):
        field = title.removeprefix("!Sample_")
        if not field.startswith("characteristics"):
            fields[field] = fields.get(field) or cells
            continue
        channel = field.rpartition("_")[2]
        for at, cell in enumerate(cells):
            # A name may hold a colon too, as in "status (0: alive, 1: dead): 1".
            if found := re.fullmatch(r"((?:\([^()]*\)|[^:])+):\s*(.*)", cell):
                name = found[1].strip()
                seen[name, channel, at] += 1
                column = traits[name].setdefault((channel, seen[name, channel, at]), [])
                column += [""] * (len(cells) - len(column))
                column[at] = found[2]
    taken = set(map(key, traits))
    samples = [("Sample_" * (key(name) in taken) + name, x) for name, x in fields.items() if x]
    for name, columns in traits.items():
        differ = len(set(map(tuple, columns.values()))) > 1
        named = [(f"{name}:{channel}", cells) for (channel, _), cells in columns.items()]
        samples += named if differ else [(name, named[0][1])]
    return samples


def _described(file: str, samples: list[tuple[str, list[str]]]) -> list[Grid]:
    if not (size := len(samples[0][1]) if samples else 0):
        return []
    grid = LoadedGrid(file, [pl.Series(name, (x + [""] * size)[:size]) for name, x in samples])
    grid.places = Places(file, "sample", grid.places.numbers)
    grid.annotations = range(len(samples))
    return [grid]
