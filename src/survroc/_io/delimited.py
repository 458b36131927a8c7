"""CSV and its relatives: find the separator and the header, then let Polars read the cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survroc._io import header, records
from survroc._io.grid import Cells, Places

_SEPARATORS = "\t;,|"
_LINE = re.compile(r".*\n")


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


class Delimited:
    def __init__(self, text: str, file: str, names: Collection[str]) -> None:
        text = _with_plain_line_ends(text)
        lines = _top_lines(text)
        if not "".join(lines).strip():
            raise ValueError(f"{file} is empty. It needs a header and a row for each subject.")
        # The default, 128 kB, would let a long note in an unused column stop the run.
        csv.field_size_limit(2**31 - 1)
        reading = _best_reading(lines, names)
        self.file = file
        self.semicolons = reading.separator == ";"
        self._separator = reading.separator
        self._first_line = reading.body_at + 1
        self._body = text[sum(map(len, lines[: reading.body_at])) :].encode()
        self.header = [name.strip() for name in reading.rows[reading.header_at]]
        if reading.separator == " " and self.header[0] == "#":
            del self.header[0]
        self._row_names = self._has_row_names(reading, lines)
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

    def _frame(self, selected: list[int]) -> tuple[pl.DataFrame, records.Lines]:
        width = len(self.header)
        # Polars checks no field counts in columns that it skips, so it sees only regular text.
        if records.are_regular(self._body, self._separator, width):
            try:
                frame = self._parse(self._body, selected)
            except pl.exceptions.PolarsError:
                pass
            else:
                filled = records.are_filled(frame, self._body, self._separator)
                lines = np.flatnonzero(filled) + self._first_line
                return (frame if filled.all() else frame.filter(filled)), lines
        body, lines = records.tidy(self._body, self._separator, width, self.file, self._first_line)
        return self._parse(body, selected), lines

    def _parse(self, body: bytes, selected: list[int]) -> pl.DataFrame:
        if not body:
            return pl.DataFrame(schema={str(at): pl.String for at in selected})
        return pl.read_csv(
            body, has_header=False, separator=self._separator, columns=selected, infer_schema=False
        )

    def _has_row_names(self, reading: _Reading, lines: list[str]) -> bool:
        """Whether the header is one name short, as R's write.table leaves it."""
        below = [at for at in range(reading.body_at, len(lines)) if header.extent(reading.rows[at])]
        if not below or len(reading.rows[below[0]]) != len(self.header) + 1:
            return False
        longer = [at for at in below if len(reading.rows[at]) == len(self.header) + 1]
        if 2 * len(longer) <= len(below) or not any(reading.rows[at][-1].strip() for at in longer):
            return False
        # Among commas, the extra field may be half of an unquoted 0,5.
        return reading.separator != "," or all(lines[at].startswith('"') for at in longer)

    def _row_name_notes(self, row_names: pl.Series) -> tuple[str, ...]:
        short = f"The header of {self.file} has one name fewer than its rows have fields"
        if row_names.n_unique() < len(row_names):
            raise ValueError(f"{short}. Give every column a name.")
        return (f"{short}, so the first field is read as a row name.",)

    def _comment_notes(self, lines: records.Lines) -> tuple[str, ...]:
        if b"#" not in self._body:
            return ()
        marked = [at for at, line in enumerate(self._body.split(b"\n")) if line.startswith(b"#")]
        kept = np.intersect1d(lines, np.array(marked, int) + self._first_line)
        if len(kept) in (0, len(lines)):
            return ()
        return (f"Line {kept[0]} of {self.file} starts with # but is a whole row, so it is read.",)


def _with_plain_line_ends(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") and not text.endswith("\n\n") else text.rstrip("\n") + "\n"


def _top_lines(text: str) -> list[str]:
    lines, counted = [], 0
    for match in _LINE.finditer(text):
        lines.append(match[0])
        counted += match[0][0] not in "#\n"
        if counted == header.SEARCHED_ROWS:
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
