"""Every line under the header is a whole record, an empty row or a comment. Else it is an error.

Polars fills up short lines and checks no column that it skips, so it is given only regular text.
The csv module makes other text regular, or finds the line at fault.
"""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from survroc._base.types import Array, Floats, lazy
from survroc._io.grid import MATRIX_CELLS, Cells, NumericCells, Places
from survroc._io.header import extent, is_comment

if TYPE_CHECKING:
    from _csv import Reader

_BYTES_AT_ONCE = 1 << 23
# Put after each line, this number shows whether every line had the same number of fields.
_END_OF_LINE = b"-7e307"


def reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> "Reader":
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
        rows, tidied = reader(lines, self.separator), io.StringIO()
        writer = csv.writer(tidied, delimiter=self.separator, lineterminator="\n")
        kept, end, usual = list[int](), 0, None
        for row in rows:
            at, end = end, rows.line_num
            if (end - at > 1 or end == len(lines)) and not self._closes(lines[at:end], row):
                raise ValueError(
                    f"A quote opens on {self.places.of(at)} and does not close there. "
                    "Remove the quote or, if the file is truncated, copy it again."
                )
            filled = extent(row)
            if not filled or (len(row) != self.width and is_comment(row)):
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
            next(reader(lines, self.separator, strict=True))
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
