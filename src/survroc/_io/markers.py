"""Subjects × markers, handed out in blocks of columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import polars as pl

from survroc._base.messages import quoted
from survroc._base.types import Array, Floats
from survroc._io import numerals
from survroc._io.cells import Values, as_text
from survroc._io.grid import Cells, holds_numbers
from survroc._io.parquet import Parquet

# Polars loads whole row groups of the columns it reads, so fewer columns bound the memory.
_COLUMNS_AT_ONCE = 256


@dataclass(frozen=True)
class Markers:
    """`markers[:, start:stop]` is a float64 array of subjects × markers, with NaN for missing.

    It is sparse if the file's matrix is. `subjects` and `chosen` are the positions of the subjects
    and of the markers in the file.
    """

    names: tuple[str, ...]
    subjects: Array
    chosen: Array
    _: KW_ONLY
    negated: frozenset[str] = frozenset()
    # The codes that stand for a missing value.
    missing: Sequence[str] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.subjects), len(self.names)

    def __getitem__(self, key: tuple[slice, slice]) -> Any:
        if key[0] != slice(None) or key[1].step not in (None, 1):
            raise TypeError("Markers are read in blocks of columns, as markers[:, start:stop].")
        names = self.names[key[1]]
        block: Any = (
            self._block(self.chosen[key[1]]) if names else np.empty((0, len(self.subjects)))
        )
        dense = isinstance(block, np.ndarray)
        stored = block if dense else block.data
        if self.missing:
            codes = pl.Series(self.missing).cast(pl.Float64, strict=False).to_numpy()
            stored[np.isin(stored, codes)] = np.nan
        if self.negated:
            reverse = np.array([name in self.negated for name in names], bool)
            stored[reverse if dense else reverse.repeat(np.diff(block.indptr))] *= -1
        return block.T

    def _block(self, chosen: Array) -> Any:
        """A new array with a row for each of these markers."""
        raise NotImplementedError


@dataclass(frozen=True)
class InMemory(Markers):
    """`values` has a row for each marker of the file, and is an array or sparse by rows."""

    values: Any

    def _block(self, chosen: Array) -> Any:
        if not isinstance(self.values, np.ndarray):
            return self.values[chosen][:, self.subjects]
        # Slicing first keeps the gathering within the processor's cache.
        span = self.values[chosen[0] : chosen[-1] + 1]
        span = span if len(span) == len(chosen) else span[chosen - chosen[0]]
        return span.take(self.subjects, axis=1) if span.strides[1] == 8 else span[:, self.subjects]


@dataclass(frozen=True)
class OnDisk(Markers):
    grid: Parquet
    marks: numerals.Marks
    subjects_in_rows: bool

    def _block(self, chosen: Array) -> Floats:
        if self.subjects_in_rows:
            return self._read(chosen, self.subjects)
        parts = np.split(self.subjects, range(0, len(self.subjects), _COLUMNS_AT_ONCE)[1:])
        return np.concatenate([self._read(part, chosen) for part in parts]).T

    def _read(self, columns: Array, rows: Array) -> Floats:
        first = int(rows.min())
        cells = self.grid.read(columns.tolist(), first, int(rows.max()) + 1 - first)
        wanted = pl.DataFrame(cells.columns)[rows - first].get_columns()
        names = [self.grid.header[at] for at in columns]
        return as_numbers(
            Cells(wanted, cells.places[rows - first]), names, self.marks, self.missing
        )


def as_numbers(
    cells: Cells, names: Sequence[str], marks: numerals.Marks, missing: Sequence[str]
) -> Floats:
    """An array with a row for each of the file's columns. They share one decimal mark."""
    height = len(cells.places.numbers)
    numbers = np.empty((len(names), height))
    text = []
    for at, column in enumerate(cells.columns):
        if holds_numbers(column.dtype):
            numbers[at] = column.cast(pl.Float64).to_numpy()
        else:
            text.append(at)
    if text:
        # Thousands of short columns cost far less as one long one.
        parts = [as_text(cells.columns[at], names[at]) for at in text]
        values = Values.of(pl.concat(parts, rechunk=True), "")
        for code in missing:
            values = values.without(values.equal_to(code))

        def point(cell: int) -> str:
            name, place = names[text[cell // height]], cells.places.of(cell % height)
            return f"Column {quoted(name)} has {quoted(values.cells[cell])} on {place}"

        numbers[text] = numerals.numbers(values, marks, point).to_numpy().reshape(-1, height)
    return numbers


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """A repeated name gets a number: TP53, TP53 (2)."""
    taken, seen, distinct = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(distinct)
