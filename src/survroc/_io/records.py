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

from survroc._base.types import lazy
from survroc._io.grid import Cells, Places
from survroc._io.header import extent, is_comment

if TYPE_CHECKING:
    from _csv import Reader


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
