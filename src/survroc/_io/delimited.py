"""CSV and its relatives: find the separator and the header, then read the records under it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._io import header
from survroc._io.grid import FILE_ROWS, Cells, Grid, NumericCells, Places, located
from survroc._io.records import Records, WideText, reader

_SEPARATORS = "\t;,|"
_FEW_ROWS, _TOP_BYTES = 10, 1 << 18
# From this many columns, a matrix is parsed straight into numbers.
_WIDE = 32
_TEXT_CELLS = Limit(60_000_000, "cells read as text", "Convert the file to Parquet.")


class Delimited(Grid):
    """`data` is UTF-8 with plain line ends, from whose top `lines_cut` lines were taken."""

    def __init__(self, data: bytes, file: str, names: Collection[str], lines_cut: int = 0) -> None:
        lines = _top_lines(data)
        if not "".join(lines).strip():
            raise ValueError(f"{file} is empty. It needs a header and a row for each subject.")
        # The default, 128 kB, would let a long note in an unused column stop the run.
        csv.field_size_limit(2**31 - 1)
        top = _best_reading(lines, names)
        self.file, self.semicolons = file, top.separator == ";"
        self._row_names = top.has_row_names()
        self.header = [""] * self._row_names + top.header
        start = len("".join(lines[: top.body_at]).encode())
        FILE_ROWS.check(height := data.count(b"\n", start))
        places = Places(file, "line", np.arange(height) + lines_cut + top.body_at + 1)
        self._records = Records(data, start, top.separator, len(self.header), places)
        self._wide: WideText | None = None

    def read(self, positions: Sequence[int]) -> Cells:
        _TEXT_CELLS.check(len(self._records.places.numbers) * len(positions))
        cells = self._records.read(positions)
        return replace(cells, notes=self._comment_notes(cells.places) + self._row_name_notes())

    def column(self, position: int) -> pl.Series:
        if self._wide:
            return self._wide.column(position)
        return self._records.read([position]).columns[0]

    def as_numbers(self) -> NumericCells:
        if len(self.header) >= _WIDE and self._records.separator != " ":
            wide = WideText(self._records)
            if cells := wide.parse():
                self._wide = wide
                return replace(cells, notes=self._row_name_notes())
        return super().as_numbers()

    def _comment_notes(self, rows: Places) -> tuple[str, ...]:
        marked = self._records.starting("#") if b"#" in self._records.text else []
        kept = np.flatnonzero(np.isin(rows.numbers, self._records.places.numbers[marked]))
        what = "A line starts with # but is a whole row, so it is read"
        return (located(what, rows.of(kept[0])),) if 0 < len(kept) < len(rows.numbers) else ()

    def _row_name_notes(self) -> tuple[str, ...]:
        if not self._row_names:
            return ()
        short = "has one name fewer than its rows have fields"
        if self.column(0).is_duplicated().any():
            raise ValueError(f"The header of {self.file} {short}. Give every column a name.")
        return (located(f"The header {short}, so the first is read as a row name", self.file),)


class _Reading:
    """The top of the file, split at one separator."""

    def __init__(self, lines: list[str], separator: str, names: Collection[str]) -> None:
        self.separator, self._lines, self._names = separator, lines, names
        # Each line starts afresh, so that a stray quote in a title cannot swallow the header.
        self._rows = rows = [next(reader(lines[at:], separator)) for at in range(len(lines))]
        self.header_at = at = header.find_header(rows, names)
        self.body_at = at + 1 + "".join(rows[at]).count("\n")
        self.header = [name.strip() for name in rows[at]]
        if separator == " " and self.header[:1] == ["#"]:
            del self.header[0]
        widths = Counter(len(row) for row in rows[at:] if len(row) > 1)
        # How many names the header has, then how many rows agree on a width.
        self.rank = header.count_named(rows[at], names), max(widths.values(), default=0)

    def has_row_names(self) -> bool:
        """Whether the header is one name short, as R's write.table leaves it."""
        below = [at for at in range(self.body_at, len(self._rows)) if header.extent(self._rows[at])]
        longer = [at for at in below if len(self._rows[at]) == len(self.header) + 1]
        rows = [self._rows[at] for at in longer]
        mostly = 2 * len(longer) > len(below) and longer[0] == below[0]
        if not mostly or not any(row[-1].strip() for row in rows):
            return False
        if self.separator != "," or all(self._lines[at].startswith('"') for at in longer):
            return True
        # Among commas and without quotes, the extra field may instead be half of a 0,5.
        if any(re.fullmatch(r"-?[0-9]+\.[0-9]+", cell) for row in rows for cell in row):
            return True
        first, second = (pl.Series([row[at].strip() for row in rows]) for at in (0, 1))
        numbers, next_numbers = (each.cast(pl.Int64, strict=False) for each in (first, second))
        counts_rows = not numbers.has_nulls() and 2 * (numbers.diff() == 1).sum() > len(rows) - 1
        if header.is_like_an_id(self.header[0]):
            own_ids = first.equals(second) or not next_numbers.count()
            return own_ids or (counts_rows and second.n_unique() == len(rows) > _FEW_ROWS)
        used = header.count_named(self.header[:1], self._names) > 0
        return counts_rows or (used and not numbers.count())


def _top_lines(data: bytes) -> list[str]:
    lines, counted, size = [], 0, 0
    for line in io.BytesIO(data):
        lines.append(line.decode())
        counted += line[0] not in b"#\n"
        # Lines this long are no titles, and splitting them is slow.
        size += len(line) * (line[0] not in b"#")
        if counted == header.SEARCHED_ROWS or (size > _TOP_BYTES and counted > _FEW_ROWS):
            break
    return lines


def _best_reading(lines: list[str], names: Collection[str]) -> _Reading:
    separators = [each for each in _SEPARATORS if each in "".join(lines)] or [","]
    best = max((_Reading(lines, each, names) for each in separators), key=lambda each: each.rank)
    named, agreeing = best.rank
    if named or 2 * agreeing > len(lines) - best.header_at:
        return best
    # Spaces are write.table's default, but they also split titles and names, so they come last.
    return max(best, _Reading(lines, " ", names), key=lambda each: each.rank)
