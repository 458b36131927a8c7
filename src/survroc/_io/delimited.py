"""CSV and its relatives: find the separator and the header, then read the records under it.

Every line under the header is a whole record, an empty row or a comment. Else it is an error.
Polars fills up short lines and checks no column that it skips, so it is given only regular text:
a line for each row, with a field for each name. The csv module makes other text regular, or finds
the line at fault.
"""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._base.types import lazy
from survroc._io import header
from survroc._io.grid import FILE_ROWS, MATRIX_CELLS, Grid, Numbers, Places, located
from survroc._io.header import key

_SEPARATORS = "\t;,|"
_FEW_ROWS, _TOP_BYTES = 10, 1 << 18
# From this many columns, a matrix is parsed straight into numbers.
_WIDE = 32
_CELLS_AT_ONCE = 1_000_000
_TEXT_CELLS = Limit(60_000_000, "cells read as text", "Convert the file to Parquet.")
_GEO = re.compile(rb'"?!S(eries|ample)_')
_BEGIN, _END = (
    re.compile(rb'\n"?!series_matrix_table_%s.*\n' % word) for word in (b"begin", b"end")
)
_GCT = re.compile(rb"#1\.[23]\t*\n\d+\t\d+(?:\t(\d{1,9})\t(\d{1,9}))?\s*?\n")


class Delimited(Grid):
    """`data` is UTF-8 with plain line ends, from whose top `lines_cut` lines were taken."""

    def __init__(self, data: bytes, file: str, names: Collection[str], lines_cut: int = 0) -> None:
        lines = _top_lines(data)
        if not "".join(lines).strip():
            raise ValueError(f"{file} is empty. It needs a header and a row for each subject.")
        # The default, 128 kB, would let a long note in an unused column stop the run.
        csv.field_size_limit(2**31 - 1)
        top = _best_reading(lines, names)
        self._row_names = top.has_row_names()
        super().__init__(file, [""] * self._row_names + top.header)
        self.semicolons = top.separator == ";"
        self._separator = top.separator
        # Polars gets a header of numbers. Without one, it would take x^ for a compressed file.
        numbered = top.separator.join(map(str, range(len(self.header)))).encode()
        start = len("".join(lines[: top.body_at]).encode())
        self._text = numbered + memoryview(data)[start - 1 :]
        FILE_ROWS.check(height := data.count(b"\n", start))
        self._lines = Places(file, "line", np.arange(height) + lines_cut + top.body_at + 1)

    @lazy
    def places(self) -> Places:
        return self._regular[1]

    @lazy
    def notes(self) -> Sequence[str]:
        notes, text = [], self._regular[0]
        if b"#" in text and 0 < len(marked := _rows_starting(text, b"\n#")) < len(self.places):
            what = "A line starts with # but is a whole row, so it is read"
            notes.append(located(what, self.places.of(marked[0])))
        if self._row_names:
            short = "has one name fewer than its rows have fields"
            if self.read([0])[0].is_duplicated().any():
                raise ValueError(f"The header of {self.file} {short}. Give every column a name.")
            what = f"The header {short}, so the first is read as a row name"
            notes.append(located(what, self.file))
        return notes

    def read(self, positions: Sequence[int]) -> list[pl.Series]:
        def parsed(text: bytes) -> list[pl.Series]:
            scan = pl.scan_csv(text, separator=self._separator, infer_schema=False)
            return scan.select(pl.nth(positions)).collect().get_columns()

        _TEXT_CELLS.check(len(self.places) * len(positions))
        try:
            return parsed(self._regular[0])
        except pl.exceptions.PolarsError:  # A cell goes on after its closing quote.
            return parsed(self._tidied[0])

    def as_numbers(self) -> Numbers:
        """Polars pays for each column, so it gets a wide matrix as one: a separator ends a line."""
        height, width, mark = len(self.places), len(self.header), self._separator.encode()
        if width < _WIDE or not height:
            return super().as_numbers()
        MATRIX_CELLS.check(height * width)
        values, odd_text = np.empty((height, width)), list[bytes]()
        lines = (line[:-1] for line in islice(io.BytesIO(self._regular[0]), 1, None))
        for block in np.array_split(values, min(height, 1 + values.size // _CELLS_AT_ONCE)):
            rows = list(islice(lines, len(block)))
            fields = pl.read_csv(
                mark.join([b"header", *rows, b""]),
                separator="\n",
                eol_char=self._separator,
                quote_char=None,
                schema={"header": pl.Float64},
                ignore_errors=True,
            )
            if len(fields) != block.size:  # A quoted cell holds the separator.
                return super().as_numbers()
            block[:] = fields.to_numpy().reshape(block.shape)
            for line, numbers in zip(rows, block, strict=True):
                if odd := np.flatnonzero(np.isnan(numbers)).tolist():
                    cells = line.split(mark, odd[-1] + 1)
                    odd_text += [cells[at].strip(b'"') for at in odd]
        row, column = np.divmod(np.flatnonzero(np.isnan(values)), width)
        return Numbers(values, row, column, pl.Series(odd_text, dtype=pl.Binary).cast(pl.String))

    @lazy
    def _regular(self) -> tuple[bytes, Places]:
        """Regular text, and the place of each of its rows. Most files need only lose empty ones."""
        mark = self._separator.encode()
        # Polars knows neither runs of spaces as one separator nor spaces before a quote.
        if mark == b" " or (b'"' in self._text and b' "' in self._text):
            return self._tidied
        empty_line = b'\n[%s \t"]*(?=\n)' % mark
        text, skipped = re.subn(empty_line, b"", self._text)
        skeleton = text.translate(None, bytes(set(range(256)) - set(mark + b'"\n')))
        skeleton = re.sub(rb'"[^"\n]*"', b"", skeleton.replace(b'""', b""))
        if skeleton != (mark * (len(self.header) - 1) + b"\n") * (1 + len(self._lines) - skipped):
            return self._tidied
        empty = _rows_starting(self._text, empty_line) if skipped else []
        return text, self._lines[np.delete(np.arange(len(self._lines)), empty)]

    @lazy
    def _tidied(self) -> tuple[bytes, Places]:
        numbered, *lines = io.StringIO(self._text.decode())
        rows, tidied = _reader(lines, self._separator), io.StringIO()
        tidied.write(numbered)
        writer = csv.writer(tidied, delimiter=self._separator, lineterminator="\n")
        width, kept, end, usual = len(self.header), list[int](), 0, None
        for row in rows:
            at, end = end, rows.line_num
            if end - at > 1 or end == len(lines):
                row = self._on_one_line(row, lines[at:end], at)
            filled = header.extent(row)
            if not filled or (len(row) != width and header.is_comment(row)):
                continue
            # Spare separators are harmless on every row, but on one row they show shifted cells.
            usual = usual or len(row)
            if len(row) < width or filled > width or len(row) != usual:
                raise self._ragged(at if len(row) != width else kept[0], len(row))
            writer.writerow(row[:width])
            kept.append(at)
        return tidied.getvalue().encode(), self._lines[np.array(kept, np.intp)]

    def _on_one_line(self, row: list[str], lines: list[str], at: int) -> list[str]:
        """Line breaks in a record become spaces, unless they are rows that a quote swallowed."""
        if not any("\n" in cell for cell in row):
            return row
        with suppress(csv.Error):
            next(_reader(lines, self._separator, strict=True))
            if len(row) == 1 or any(line.count(self._separator) != len(row) - 1 for line in lines):
                return [cell.replace("\n", " ") for cell in row]
        raise ValueError(
            f"A quote opens on {self._lines.of(at)} and does not close there. "
            "Remove the quote or, if the file is truncated, copy it again."
        )

    def _ragged(self, at: int, fields: int) -> ValueError:
        width = len(self.header)
        count = "more fields" if fields == width else f"{fields} field{'s' * (fields > 1)}"
        fix = f"Put quotes around any value with a {self._separator!r}, and name every column."
        if fields < width:
            fix = "Complete or delete the line or, if the file is truncated, copy it again."
        line = f"Line {self._lines.numbers[at]} of {self.file}"
        return ValueError(f"{line} has {count}, but the header has {width}. {fix}")


def _rows_starting(text: bytes, pattern: bytes) -> list[int]:
    """The positions of the rows that match `pattern` from the line end before them."""
    breaks = pairwise([0, *(each.start() for each in re.finditer(pattern, text))])
    return list(accumulate(text.count(b"\n", *span) for span in breaks))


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


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.rstrip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def open_text(data: bytes, file: str, names: Collection[str]) -> list[Grid]:
    """One table or, in a GCT file or a GEO series matrix, the markers and the samples' traits."""
    if gct := _GCT.match(data):
        annotations, traits = 1 + int(gct[1] or 1), int(gct[2] or 0)
        *top, markers = data[gct.end() :].split(b"\n", 1 + traits)
        table = Delimited(b"\n".join([*top[:1], markers]), file, [], 2 + traits)
        table.annotations = range(annotations)
        samples = [(row[0], row[annotations:]) for row in _rows(top)] if traits else []
    elif _GEO.match(data) and (begin := _BEGIN.search(data)):
        if not (end := _END.search(data, begin.end() - 1)):
            raise ValueError(f"{file} is a truncated GEO series matrix. Copy it again.")
        top = data[: begin.end()].splitlines()
        table = Delimited(data[begin.end() : end.start() + 1], file, ["ID_REF"], len(top))
        samples = _geo_samples(_rows(top))
    else:
        return [Delimited(data, file, names)]
    if not (size := len(samples[0][1]) if samples else 0):
        return [table]
    columns = [pl.Series((cells + [""] * size)[:size]) for _, cells in samples]
    described = Grid(file, [name for name, _ in samples], columns)
    described.places = Places(file, "sample", described.places.numbers)
    described.annotations = range(len(samples))
    return [table, described]


def _rows(lines: list[bytes]) -> list[list[str]]:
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
