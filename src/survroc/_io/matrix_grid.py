"""A grid that holds markers: which of its cells are words, and where its ids may be."""

import shlex

import numpy as np
import polars as pl

from survroc._base.messages import quoted
from survroc._base.types import Array, Flags
from survroc._io import header, markers, numerals
from survroc._io.cells import UNDECODED, Values, as_labels, as_text, typed_label
from survroc._io.grid import Cells, Grid, ReadOptions
from survroc._io.named_columns import refuse_undecoded
from survroc._io.parquet import Parquet

# A marker with this share of words, or with words such as B12X, is a label or a code.
_SHARE_OF_WORDS = 0.1
_CODE = r"[A-Za-z].*\d|\d.*[A-Za-z]"
_MIXED_SHOWN = 50


class MatrixGrid:
    def __init__(self, grid: Grid, id_column: str | None, options: ReadOptions) -> None:
        self.grid, self._options = grid, options
        self.cells = grid.as_numbers()
        self.height, self.width = len(self.cells.places.numbers), len(grid.header)
        self._row, self._column = np.divmod(self.cells.odd, self.width)
        # Millions of cells may hold a handful of marks.
        text = self.cells.odd_text.fill_null("")
        distinct = text.unique()
        values = Values.of(distinct, "")
        codes = list(map(typed_label, options.missing))
        place = text.replace_strict(distinct, range(len(distinct)), return_dtype=pl.Int64)
        self._missing, numeric, readable, self._code = (
            flags.fill_null(False).to_numpy()[place.to_numpy().astype(np.intp)]
            for flags in (
                values.cells.is_null() | values.labels().str.to_lowercase().is_in(codes),
                numerals.look_numeric(values),
                numerals.are_numbers(values.cells),
                distinct.str.contains(_CODE),
            )
        )
        self._word, self._no_number = ~self._missing & ~numeric, ~self._missing & ~readable
        self.empty = np.bincount(self._column[self._missing], minlength=self.width) == self.height
        self.mostly_words = self._mostly_words(self._column, self.width, self.height, True)
        named = None if id_column is None else header.position(grid, id_column)
        likely = [*sorted(grid.annotations), int(self.mostly_words.argmax())]
        self.id_at = likely[0] if named is None else named
        self.across = as_labels(pl.Series(grid.header))
        self.down = self.labels(self.id_at)

    def labels(self, at: int) -> pl.Series:
        """A column as names. NA and nan are kept, since genes and subjects can be called so."""
        column, name = self.grid.column(at), self.grid.header[at]
        if column.dtype.is_numeric():
            return Values.of(column, name).labels().fill_null("")
        text = as_labels(as_text(column, name)).fill_null("")
        refuse_undecoded(text, self.cells.places, name)
        return text

    def are_labels(self, subjects: Array, *, in_rows: bool) -> Flags:
        """Which markers hold labels or codes. A single stray word is a slip, and refused later."""
        marker, subject = (self._column, self._row) if in_rows else (self._row, self._column)
        size = self.width if in_rows else self.height
        among = np.isin(subject, subjects)
        words = np.bincount(marker[self._word & among], minlength=size)
        codes = np.bincount(marker[self._word & self._code & among], minlength=size)
        several = (words > 1) & ((codes > 1) | (words >= _SHARE_OF_WORDS * len(subjects)))
        mostly = self._mostly_words(marker, size, len(subjects), among)
        # A batch such as 10.40.0 looks like a number, but no cell of its column is one.
        odd = np.bincount(marker[(self._no_number | self._missing) & among], minlength=size)
        batches = (odd == len(subjects)) & (
            np.bincount(marker[self._no_number], minlength=size) > 1
        )
        return np.asarray(batches | (several | mostly if in_rows else mostly & (words > 1)))

    def markers(
        self, names: list[str], rows: Array, columns: Array, in_rows: bool
    ) -> markers.Markers:
        """These cells, with the subjects in their rows or else in their columns."""
        grid, decimal, missing = self.grid, self._options.decimal, self._options.missing
        marks = numerals.Marks(decimal, grid.semicolons)
        if not names:
            raise ValueError(f"{grid.file} has ids but no numbers. Give a matrix of markers.")
        if UNDECODED in "".join(names):
            raise ValueError(f"The header of {grid.file} is not text. {header.ENCODING_FIX}")
        subjects, chosen = (rows, columns) if in_rows else (columns, rows)
        about = markers.distinct_names(names), subjects, chosen
        odd = np.isin(self._row, rows) & np.isin(self._column, columns)
        if (odd & self._no_number).any():
            raise self._mixed(np.flatnonzero(odd & self._no_number), names, chosen, in_rows)
        if isinstance(grid, Parquet):
            return markers.OnDisk(*about, grid, marks, in_rows, missing=missing)
        values = self.cells.values
        if not isinstance(values, np.ndarray):
            return markers.InMemory(
                *about, (values.T if in_rows else values).tocsr(), missing=missing
            )
        if (odd & ~self._missing).any() or decimal == "," or (grid.semicolons and not decimal):
            read = grid.read(columns.tolist())
            cells = Cells([each.gather(rows) for each in read.columns], read.places[rows])
            exact = markers.as_numbers(cells, [grid.header[at] for at in columns], marks, missing)
            values[np.ix_(rows, columns)] = exact.T
        return markers.InMemory(*about, values.T if in_rows else values, missing=missing)

    def _mixed(self, stray: Array, names: list[str], chosen: Array, in_rows: bool) -> ValueError:
        """Name every marker that has one of the `stray` cells, so that one more run is enough."""
        positions = np.unique((self._column if in_rows else self._row)[stray])
        mixed = [shlex.quote(names[at]) for at in chosen.searchsorted(positions)]
        more = f" and {len(mixed) - _MIXED_SHOWN:,} more" * (len(mixed) > _MIXED_SHOWN)
        name, cell = self.grid.header[self._column[stray[0]]], self.cells.odd_text.gather(stray[:1])
        refuse_undecoded(cell, place := self.cells.places[self._row[stray[:1]]], name)
        return ValueError(
            f"Column {quoted(name)} has {quoted(cell[0])} on {place.of(0)}, "
            "which is not a number. Correct it, name it with --missing, or leave out the markers "
            f"that have such cells with --exclude {' --exclude '.join(mixed[:_MIXED_SHOWN])}{more}."
        )

    def id_column(self) -> str:
        return f"column {self.id_at + 1} ({quoted(self.grid.header[self.id_at])})"

    def _mostly_words(self, line: Array, lines: int, length: int, among: Flags | bool) -> Flags:
        words, missing = (
            np.bincount(line[flags & among], minlength=lines)
            for flags in (self._word, self._missing)
        )
        return np.asarray((words > 0) & (2 * words >= length - missing))
