"""Subjects × markers, handed out in blocks of columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from survroc._base.types import Array, Floats
from survroc._io import numerals
from survroc._io.cells import Column
from survroc._io.grid import Grid, ReadOptions, stacked

# Polars loads whole row groups of the columns it reads, so fewer columns bound the memory.
_COLUMNS_AT_ONCE = 256


@dataclass(frozen=True)
class Markers:
    """`markers[:, start:stop]` is a float64 array of subjects × markers, with NaN for missing.

    `values` has a row for each marker of the file. If it is sparse, so are the blocks. `subjects`
    and `chosen` are the positions in it of the subjects and of the markers.
    """

    names: tuple[str, ...]
    subjects: Array
    chosen: Array
    values: Any
    options: ReadOptions
    negated: frozenset[str] = frozenset()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.subjects), len(self.names)

    def __getitem__(self, key: tuple[slice, slice]) -> Any:
        block = self._block(self.chosen[key[1]])
        dense = isinstance(block, np.ndarray)
        stored = block if dense else block.data
        if self.options.missing:
            codes = pl.Series(self.options.missing).cast(pl.Float64, strict=False).to_numpy()
            stored[np.isin(stored, codes)] = np.nan
        if self.negated:
            reverse = np.array([name in self.negated for name in self.names[key[1]]], bool)
            stored[reverse if dense else reverse.repeat(np.diff(block.indptr))] *= -1
        return block.T

    def _block(self, chosen: Array) -> Any:
        """A new array with a row for each of these markers."""
        return self.values[np.ix_(chosen, self.subjects)]


class InColumnsOnDisk(Markers):
    """`values` is the grid itself, which has a column for each marker."""

    def _block(self, chosen: Array) -> Floats:
        return read_numbers(self.values, self.subjects, chosen, self.options)


class InRowsOnDisk(Markers):
    """`values` is the grid itself, which has a row for each marker."""

    def _block(self, chosen: Array) -> Floats:
        parts = np.split(self.subjects, range(0, len(self.subjects), _COLUMNS_AT_ONCE)[1:])
        return np.vstack([read_numbers(self.values, chosen, at, self.options) for at in parts]).T


def read_numbers(grid: Grid, rows: Array, columns: Array, options: ReadOptions) -> Floats:
    """An array with a row for each of these columns of the grid. They share one decimal mark."""
    values, others, text = stacked(grid.read_rows(columns.tolist(), rows), len(rows))
    if not len(others):
        return values
    cells = Column("", text, grid.places).with_gaps()
    for code in options.missing:
        cells = cells.emptied(cells.equal_to(code))

    def point(cell: int) -> str:
        at, row = divmod(cell, len(rows))
        own = text.slice(at * len(rows), len(rows))
        return Column(grid.header[columns[others[at]]], own, grid.places[rows]).point(row)

    numbers = numerals.numbers(cells, numerals.Marks.of(options.decimal, grid.semicolons), point)
    values[others] = numbers.to_numpy().reshape(-1, len(rows))
    return values


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """A repeated name gets a number: TP53, TP53 (2)."""
    taken, seen, distinct = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(distinct)
