"""CSV and its relatives: find the separator and the header, then read the records under it.

Every line under the header is a whole record, an empty row or a comment. Else it is an error.
Polars fills up short lines and checks no column that it skips, so it is given only regular text.
The csv module makes other text regular, or finds the line at fault.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._base.types import Array, Floats, lazy
from survroc._io import header
from survroc._io.grid import FILE_ROWS, MATRIX_CELLS, Cells, Grid, NumericCells, Places, located

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = "\t;,|"
_FEW_ROWS, _TOP_BYTES = 10, 1 << 18
# From this many columns, a matrix is parsed straight into numbers.
_WIDE = 32
_TEXT_CELLS = Limit(60_000_000, "cells read as text", "Convert the file to Parquet.")
_BYTES_AT_ONCE = 1 << 23
# Put after each line, this number shows whether every line had the same number of fields.
_END_OF_LINE = b"-7e307"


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
        self._rows = rows = [next(_reader(lines[at:], separator)) for at in range(len(lines))]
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


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> "Reader":
    if separator == " ":
        lines = (line.rstrip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


@dataclass(frozen=True)
class Records:
    """The lines of `text` from byte `start` on, with their `places`, under `width` names."""

    text: bytes
    start: int
    separator: str
    width: int
    places: Places

    def read(self, positions: Sequence[int]) -> Cells:
        if self._are_regular:
            with suppress(pl.exceptions.PolarsError):  # A quote in the middle of a cell.
                return self._parse(positions, self._empty)
        return self._tidied._parse(positions, [])

    def starting(self, pattern: str) -> list[int]:
        """The positions of the lines that start with this regular expression."""
        found = re.compile(f"\n(?={pattern})".encode()).finditer(self.text, self.start - 1)
        breaks = pairwise([self.start - 1, *(each.start() for each in found)])
        return list(accumulate(self.text.count(b"\n", *span) for span in breaks))

    def _parse(self, positions: Sequence[int], skipped: list[int]) -> Cells:
        # Without a header, Polars would take text that starts with x^ for a compressed file.
        names = self.separator.join(map(str, range(self.width)))
        text = f"{names}\n".encode() + memoryview(self.text)[self.start :]
        scan = pl.scan_csv(text, separator=self.separator, infer_schema=False)
        frame = scan.select(pl.nth(positions)).collect()
        kept = np.isin(np.arange(len(frame)), skipped, invert=True)
        return Cells(list(frame.filter(kept)), self.places[np.flatnonzero(kept)])

    @lazy
    def _empty(self) -> list[int]:
        return self.starting(f'[{self.separator} \t"]*\n')

    @lazy
    def _are_regular(self) -> bool:
        """Whether each line has `width` fields and closes its quotes."""
        text, mark = self.text, self.separator.encode()
        # Polars knows neither runs of spaces as one separator nor spaces before a quote.
        if mark == b" " or (b'"' in text and text.find(b' "', self.start) >= 0):
            return False
        skeleton = text.translate(None, bytes(set(range(256)) - set(mark + b'"\n')))
        skeleton = re.sub(rb'"[^"\n]*"', b"", skeleton.replace(b'""', b""))
        line = mark * (self.width - 1) + b"\n"
        return skeleton.endswith(b"\n" + line * len(self.places.numbers))

    @lazy
    def _tidied(self) -> "Records":
        lines = io.StringIO(self.text[self.start :].decode()).readlines()
        rows, tidied = _reader(lines, self.separator), io.StringIO()
        writer = csv.writer(tidied, delimiter=self.separator, lineterminator="\n")
        kept, end, usual = list[int](), 0, None
        for row in rows:
            at, end = end, rows.line_num
            if (end - at > 1 or end == len(lines)) and not self._closes(lines[at:end], row):
                raise ValueError(
                    f"A quote opens on {self.places.of(at)} and does not close there. "
                    "Remove the quote or, if the file is truncated, copy it again."
                )
            filled = header.extent(row)
            if not filled or (len(row) != self.width and header.is_comment(row)):
                continue
            # Spare separators are harmless on every row, but on one row they show shifted cells.
            usual = usual or len(row)
            if len(row) < self.width or filled > self.width or len(row) != usual:
                raise self._ragged(at if len(row) != self.width else kept[0], len(row))
            writer.writerow(row[: self.width])
            kept.append(at)
        text = tidied.getvalue().encode()
        return Records(text, 0, self.separator, self.width, self.places[kept])

    def _closes(self, lines: list[str], row: list[str]) -> bool:
        """Whether line breaks in a record are a cell's text, and not rows swallowed by a quote."""
        if not any("\n" in cell for cell in row):
            return True
        try:
            next(_reader(lines, self.separator, strict=True))
        except csv.Error:
            return False
        return len(row) == 1 or any(line.count(self.separator) != len(row) - 1 for line in lines)

    def _ragged(self, at: int, fields: int) -> ValueError:
        count = "more fields" if fields == self.width else f"{fields} field{'s' * (fields > 1)}"
        fix = (
            f"Put quotes around any value that contains {self.separator!r}, and name every column."
        )
        if fields < self.width:
            fix = "Complete or delete the line or, if the file is truncated, copy it again."
        line = f"Line {self.places.numbers[at]} of {self.places.file}"
        return ValueError(f"{line} has {count}, but the header has {self.width}. {fix}")


class WideText:
    """A wide matrix, parsed straight into one array.

    Polars pays for each column, so thousands of them are given to it as one: the separator serves
    as the line end. Anything irregular is left to `Records`, which can name the fault.
    """

    def __init__(self, records: Records) -> None:
        self._data, self._separator = records.text, records.separator.encode()
        self._places, self._width, self._starts = records.places, records.width, [records.start]
        MATRIX_CELLS.check(len(self._places.numbers) * self._width)
        while end := self._data.find(b"\n", self._starts[-1]) + 1:
            self._starts.append(end)

    def parse(self) -> NumericCells | None:
        """None if the text is irregular."""
        height, width = len(self._starts) - 1, self._width
        if not height or any(self._data.startswith(b"#", start) for start in self._starts):
            return None
        values, odd, texts = np.empty((height, width)), [], []
        step = max(1, _BYTES_AT_ONCE * height // len(self._data))
        for first in range(0, height, step):
            last = min(first + step, height)
            numbers = self._numbers(first, last)
            if numbers is None:
                return None
            values[first:last] = numbers
            at = np.flatnonzero(np.isnan(values[first:last])) + first * width
            odd.append(at)
            texts.append(self._texts(at))
        cells, text = np.concatenate(odd), pl.concat(texts, rechunk=True)
        has_empty_row = np.bincount((cells // width)[(text == "").to_numpy()]) == width
        if has_empty_row.any() or text.str.contains('"', literal=True).any():
            return None
        return NumericCells(values, cells, text, self._places)

    def column(self, position: int) -> pl.Series:
        return self._texts(np.arange(len(self._starts) - 1) * self._width + position)

    def _numbers(self, first: int, last: int) -> Floats | None:
        view, mark = memoryview(self._data), self._separator
        lines = [view[self._starts[at] : self._starts[at + 1] - 1] for at in range(first, last)]
        # Polars would skip empty fields at the very start, so a number leads.
        text = (mark + _END_OF_LINE + mark).join([b"0", *lines, b""])
        try:
            fields = pl.read_csv(
                text,
                has_header=False,
                separator="\n",
                eol_char=mark.decode(),
                quote_char=None,
                schema={"field": pl.Float64},
                ignore_errors=True,
            ).to_series()[2:]
        except pl.exceptions.PolarsError:
            return None
        if len(fields) != len(lines) * (self._width + 1):
            return None
        numbers = fields.to_numpy().reshape(len(lines), -1)
        return numbers[:, :-1] if (numbers[:, -1] == float(_END_OF_LINE)).all() else None

    def _texts(self, cells: Array) -> pl.Series:
        """The text of these cells, which are in rising order, without enclosing quotes."""
        rows, columns = np.divmod(cells, self._width)
        bounds = np.flatnonzero(np.diff(rows, prepend=-1, append=-1)).tolist()
        wanted, found = columns.tolist(), list[bytes]()
        for start, stop, row in zip(bounds, bounds[1:], rows[bounds[:-1]].tolist(), strict=False):
            line = self._data[self._starts[row] : self._starts[row + 1] - 1]
            fields = line.split(self._separator, wanted[stop - 1] + 1)
            found += map(fields.__getitem__, wanted[start:stop])
        text = pl.Series(found, dtype=pl.Binary).cast(pl.String)
        return text.str.replace(r'^ *"(.*)"$', "${1}")
