"""Subjects × markers, handed out in blocks of columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survroc._base.messages import quoted
from survroc._base.types import Array, Flags, Floats, read_only
from survroc._io import numerals
from survroc._io.cells import Values, as_text
from survroc._io.grid import Cells
from survroc._io.parquet import Parquet

# Polars loads whole row groups of the columns it reads, so fewer columns bound the memory.
_COLUMNS_AT_ONCE = 256


@dataclass(frozen=True)
class Markers:
    """`markers[:, start:stop]` is a float64 array of subjects × markers, with NaN for missing."""

    names: tuple[str, ...]
    subjects: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.subjects, len(self.names)

    def __getitem__(self, key: tuple[slice, slice]) -> Floats:
        match key:
            case (slice(start=None, stop=None, step=None), slice(step=None | 1) as block):
                start, stop, _ = block.indices(len(self.names))
                return self._block(start, stop) if stop > start else np.empty((self.subjects, 0))
        raise TypeError("Markers are read in blocks of columns, as markers[:, start:stop].")

    def _block(self, start: int, stop: int) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True)
class InMemory(Markers):
    values: Floats

    def _block(self, start: int, stop: int) -> Floats:
        return read_only(self.values[:, start:stop])


@dataclass(frozen=True)
class OnDisk(Markers):
    grid: Parquet
    marks: numerals.Marks
    columns: list[int]
    # The subjects' rows, or None if the subjects are the columns.
    rows: Array | None

    def _block(self, start: int, stop: int) -> Floats:
        if self.rows is None:
            return np.concatenate([self._read(part, start, stop - start) for part in self._parts()])
        return self._read(self.columns[start:stop], 0, None)[:, self.rows].T

    def _parts(self) -> Iterable[list[int]]:
        for at in range(0, len(self.columns), _COLUMNS_AT_ONCE):
            yield self.columns[at : at + _COLUMNS_AT_ONCE]

    def _read(self, columns: list[int], start: int, length: int | None) -> Floats:
        names = [self.grid.header[at] for at in columns]
        return as_numbers(self.grid.read(columns, start, length), names, self.marks)


@dataclass(frozen=True)
class Reversed(Markers):
    """Other markers, of which those named in `negated` change sign."""

    others: Markers
    negated: frozenset[str]

    def _block(self, start: int, stop: int) -> Floats:
        signs = [-1.0 if name in self.negated else 1.0 for name in self.names[start:stop]]
        return np.asarray(self.others[:, start:stop] * signs)


def as_numbers(cells: Cells, names: Sequence[str], marks: numerals.Marks) -> Floats:
    """An array with a row for each of the file's columns. They share one decimal mark."""
    height = len(cells.places.numbers)
    numbers = np.empty((len(names), height))
    text = []
    for at, column in enumerate(cells.columns):
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            numbers[at] = column.cast(pl.Float64).to_numpy()
        else:
            text.append(at)
    if text:
        values = _end_to_end([as_text(cells.columns[at], names[at]) for at in text])

        def point(cell: int) -> str:
            name, place = names[text[cell // height]], cells.places.of(cell % height)
            return f"Column {quoted(name)} has {quoted(values.cells[cell])} on {place}"

        numbers[text] = numerals.numbers(values, marks, point).to_numpy().reshape(-1, height)
    return numbers


def are_words(columns: Sequence[pl.Series]) -> Flags:
    """Which columns annotate: at least half of what they hold is not numbers."""
    words = np.array([not (c.dtype.is_numeric() or c.dtype == pl.Boolean) for c in columns], bool)
    text = [at for at, column in enumerate(columns) if column.dtype == pl.String]
    if text:
        values = _end_to_end([columns[at] for at in text])
        numeric = numerals.look_numeric(values).to_numpy().reshape(len(text), -1).sum(axis=1)
        present = values.cells.is_not_null().to_numpy().reshape(len(text), -1).sum(axis=1)
        words[text] = (2 * numeric <= present) & (present > 0)
    return words


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """A repeated name gets a number: TP53, TP53 (2)."""
    taken, seen, distinct = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(distinct)


def _end_to_end(columns: list[pl.Series]) -> Values:
    """Thousands of short columns cost far less as one long one."""
    return Values.of(pl.concat(columns, rechunk=True), "")
