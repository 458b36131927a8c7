"""CSV and its relatives: find the separator and the header, then let Polars read the cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._io import header, records
from survroc._io.grid import FILE_ROWS, Cells, Grid, NumericCells, Places, located
from survroc._io.wide_text import WideText

_SEPARATORS = "\t;,|"
_POINTED, _WHOLE = re.compile(r"-?[0-9]+\.[0-9]+"), re.compile(r"[0-9]{1,9} [0-9]{1,9}")
_FEW_ROWS, _TOP_BYTES = 10, 1 << 18
# From this many columns, a matrix is parsed straight into numbers.
_WIDE = 32
_CUT_FROM_BYTES = 1 << 24
_TEXT_CELLS = Limit(60_000_000, "cells read as text", "Convert the file to Parquet.")


@dataclass(frozen=True)
class _Reading:
    """The top of the file, split at one separator."""

    separator: str
    rows: list[list[str]]
    header_at: int
    body_at: int

    @classmethod
    def of(cls, lines: list[str], separator: str, names: Collection[str]) -> "_Reading":
        # Each line starts afresh, so that a stray quote in a title cannot swallow the header.
        rows = [next(records.reader(lines[at:], separator)) for at in range(len(lines))]
        header_at = header.find_header(rows, names)
        reader = records.reader(lines[header_at:], separator)
        next(reader)
        return cls(separator, rows, header_at, header_at + reader.line_num)

    def rank(self, names: Collection[str]) -> tuple[int, int]:
        """How many names the header has, then how many rows agree on a width."""
        widths = Counter(len(row) for row in self.rows[self.header_at :] if len(row) > 1)
        return header.count_named(self.rows[self.header_at], names), max(widths.values(), default=0)


class Delimited(Grid):
    """`data` is UTF-8 with plain line ends, from whose top `lines_cut` lines were taken."""

    def __init__(self, data: bytes, file: str, names: Collection[str], lines_cut: int = 0) -> None:
        lines = _top_lines(data)
        if not "".join(lines).strip():
            raise ValueError(f"{file} is empty. It needs a header and a row for each subject.")
        # The default, 128 kB, would let a long note in an unused column stop the run.
        csv.field_size_limit(2**31 - 1)
        reading = _best_reading(lines, names)
        self.file = file
        self.semicolons = reading.separator == ";"
        self._separator = reading.separator
        self._first_line = lines_cut + reading.body_at + 1
        self._data, self._body_at = data, len("".join(lines[: reading.body_at]).encode())
        self._wide: WideText | None = None
        self.header = [name.strip() for name in reading.rows[reading.header_at]]
        if reading.separator == " " and self.header[0] == "#":
            del self.header[0]
        self._row_names = self._has_row_names(reading, lines, names)
        if self._row_names:
            self.header.insert(0, "")

    def read(self, positions: Sequence[int]) -> Cells:
        selected = sorted({0, *positions} if self._row_names else positions)
        frame, lines = self._frame(selected)
        notes = self._comment_notes(lines)
        if self._row_names:
            notes += self._row_name_notes(frame.to_series())
        columns = dict(zip(selected, frame.get_columns(), strict=True))
        return Cells([columns[at] for at in positions], Places(self.file, "line", lines), notes)

    def top(self, position: int, last: int) -> Cells:
        # A quoted cell may hold a line break, so only text without quotes can be cut anywhere.
        if len(self._data) < _CUT_FROM_BYTES or b'"' in self._data:
            return self.read([position])
        part, stream = copy(self), io.BytesIO(self._data)
        stream.seek(self._body_at)
        part._data, part._body_at = b"".join(islice(stream, last + 1 - self._first_line)), 0
        return part.read([position])

    def column(self, position: int) -> pl.Series:
        return self._wide.column(position) if self._wide else super().column(position)

    def as_numbers(self) -> NumericCells:
        if len(self.header) >= _WIDE and self._separator != " ":
            wide = WideText(self._data, self._body_at, self._separator, len(self.header))
            if parsed := wide.parse():
                self._wide = wide
                places = Places(self.file, "line", np.arange(len(parsed[0])) + self._first_line)
                notes = self._row_name_notes(wide.column(0)) if self._row_names else ()
                return NumericCells(*parsed, places, notes)
        _TEXT_CELLS.check(self._data.count(b"\n", self._body_at) * len(self.header))
        return super().as_numbers()

    def _frame(self, selected: list[int]) -> tuple[pl.DataFrame, records.Lines]:
        width, height = len(self.header), self._data.count(b"\n", self._body_at)
        FILE_ROWS.check(height)
        _TEXT_CELLS.check(height * len(selected))
        body = self._data[self._body_at :]
        # Polars checks no field counts in columns that it skips, so it sees only regular text.
        if records.are_regular(body, self._separator, width):
            try:
                frame = self._parse(body, selected)
            except pl.exceptions.PolarsError:
                pass
            else:
                filled = records.are_filled(frame, body, self._separator)
                lines = np.flatnonzero(filled) + self._first_line
                return (frame if filled.all() else frame.filter(filled)), lines
        body, lines = records.tidy(body, self._separator, width, self.file, self._first_line)
        return self._parse(body, selected), lines

    def _parse(self, body: bytes, selected: list[int]) -> pl.DataFrame:
        if not body:
            return pl.DataFrame(schema={str(at): pl.String for at in selected})
        return pl.read_csv(
            body, has_header=False, separator=self._separator, columns=selected, infer_schema=False
        )

    def _has_row_names(self, reading: _Reading, lines: list[str], names: Collection[str]) -> bool:
        """Whether the header is one name short, as R's write.table leaves it."""
        below = [at for at in range(reading.body_at, len(lines)) if header.extent(reading.rows[at])]
        if not below or len(reading.rows[below[0]]) != len(self.header) + 1:
            return False
        longer = [at for at in below if len(reading.rows[at]) == len(self.header) + 1]
        rows = [reading.rows[at] for at in longer]
        if 2 * len(longer) <= len(below) or not any(row[-1].strip() for row in rows):
            return False
        if reading.separator != "," or all(lines[at].startswith('"') for at in longer):
            return True
        return _are_row_names(rows, self.header[0], names)

    def _row_name_notes(self, row_names: pl.Series) -> tuple[str, ...]:
        short = "has one name fewer than its rows have fields"
        if row_names.n_unique() < len(row_names):
            raise ValueError(f"The header of {self.file} {short}. Give every column a name.")
        return (located(f"The header {short}, so the first is read as a row name", self.file),)

    def _comment_notes(self, lines: records.Lines) -> tuple[str, ...]:
        if self._data.find(b"\n#", self._body_at - 1 if self._body_at else 0) < 0:
            return ()
        body = self._data[self._body_at :].split(b"\n")
        marked = [at for at, line in enumerate(body) if line.startswith(b"#")]
        kept = np.intersect1d(lines, np.array(marked, int) + self._first_line)
        if len(kept) in (0, len(lines)):
            return ()
        where = f"line {kept[0]} of {self.file}"
        return (located("A line starts with # but is a whole row, so it is read", where),)


def _are_row_names(rows: list[list[str]], first_name: str, names: Collection[str]) -> bool:
    """Among commas and without quotes, an extra field may instead be half of a 0,5."""
    if any(_POINTED.fullmatch(cell) for row in rows for cell in row):
        return True
    first, second = ([row[at].strip() for row in rows] for at in (0, 1))
    steps = [int(b) - int(a) for a, b in pairwise(first) if _WHOLE.fullmatch(f"{a} {b}")]
    counts_rows = len(steps) == len(rows) - 1 and 2 * steps.count(1) > len(steps)
    if header.is_like_an_id(first_name):
        own_ids = first == second or not any(map(str.isdecimal, second))
        return own_ids or (counts_rows and len(set(second)) == len(rows) > _FEW_ROWS)
    used = header.count_named([first_name], names) > 0
    return counts_rows or (used and not any(cell.lstrip("-").isdecimal() for cell in first))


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
    top = "".join(lines)
    separators = [each for each in _SEPARATORS if each in top] or [","]
    readings = [_Reading.of(lines, each, names) for each in separators]
    best = max(readings, key=lambda reading: reading.rank(names))
    named, agreeing = best.rank(names)
    if named or 2 * agreeing > len(lines) - best.header_at:
        return best
    # Spaces are write.table's default, but they also split titles and names, so they come last.
    return max(best, _Reading.of(lines, " ", names), key=lambda reading: reading.rank(names))
