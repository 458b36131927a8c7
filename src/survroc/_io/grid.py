"""What each file format offers: a header, then cells with their places in the file."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._base.messages import Message
from survroc._base.types import Array, Floats

BYTES = Limit(2_000_000_000, "bytes of input", "Convert it to Parquet, which is read in parts.")
FILE_ROWS = Limit(10_000_000, "rows in a file", "Use a random sample of the subjects.")
MATRIX_CELLS = Limit(
    250_000_000, "cells in a matrix", "Convert it to Parquet, which is read in parts."
)


@dataclass(frozen=True)
class ReadOptions:
    """`sheet_option` is the option through which the user names this file's sheet."""

    encoding: str = "utf-8"
    decimal: str | None = None
    sheet: str | None = None
    sheet_option: str = "--sheet"
    # The user's own codes for a missing value in a matrix.
    missing: Sequence[str] = ()


@dataclass(frozen=True)
class Places:
    """Where each row of data sits in its file, counting from 1."""

    file: str
    unit: str
    numbers: Array

    def __getitem__(self, rows: Array | list[int]) -> "Places":
        return replace(self, numbers=self.numbers[rows])

    def of(self, *rows: int) -> str:
        numbers = ", ".join(str(self.numbers[row]) for row in rows)
        return f"{self.unit}{'s' * (len(rows) > 1)} {numbers} of {self.file}"


def located(what: str, where: str) -> Message:
    """A note with a place in the file. A report, which people pass on, shows only `what`."""
    return Message("located", "{what} ({where}).", what=what, where=where)


@dataclass(frozen=True)
class Cells:
    columns: list[pl.Series]
    places: Places
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class NumericCells:
    """A whole grid as numbers, rows × columns, and the text of the cells that are not numbers.

    `odd` holds those cells' positions in the flattened grid. `values` is sparse if the file's
    matrix is, and None for a file that stays on disk.
    """

    values: Any
    odd: Array
    odd_text: pl.Series
    places: Places
    notes: tuple[str, ...] = ()


class Grid:
    """A table whose header is known and whose cells are not yet read."""

    file: str
    header: list[str]
    # The name of a sheet, or of an R object.
    name = ""
    # Semicolons come from countries that write a thousand as 1.000.
    semicolons = False
    # The columns that the format itself sets apart from the markers.
    annotations: Collection[int] = ()

    def read(self, positions: Sequence[int]) -> Cells:
        """The columns at these distinct positions, in this order, without empty rows."""
        raise NotImplementedError

    def column(self, position: int) -> pl.Series:
        return self.read([position]).columns[0]

    def value_labels(self, position: int) -> Mapping[float, str]:
        """The words that a statistics package attaches to a column's numbers."""
        return {}

    def as_numbers(self) -> NumericCells:
        cells = self.read(range(len(self.header)))
        height, width = len(cells.places.numbers), len(self.header)
        MATRIX_CELLS.check(height * width)
        values, text = np.empty((width, height)), {}
        for at, column in enumerate(cells.columns):
            if holds_numbers(column.dtype):
                values[at] = column.cast(pl.Float64).to_numpy()
            else:
                text[at] = column
        values[list(text)], odd, odd_text = split_text(text, height, width)
        return NumericCells(values.T, odd, odd_text, cells.places, cells.notes)


class Column(NamedTuple):
    name: str
    cells: pl.Series
    value_labels: Mapping[float, str] = {}


class LoadedGrid(Grid):
    """A table that has been read whole."""

    def __init__(self, file: str, columns: Sequence[Column], unit: str = "row") -> None:
        self.file, self._columns = file, columns
        self.header = [each.name.strip() for each in columns]
        self._places = Places(file, unit, np.arange(len(columns[0].cells)) + 1)

    def read(self, positions: Sequence[int]) -> Cells:
        return Cells(list(map(self.column, positions)), self._places)

    def column(self, position: int) -> pl.Series:
        return self._columns[position].cells

    def value_labels(self, position: int) -> Mapping[float, str]:
        return self._columns[position].value_labels if position < len(self._columns) else {}


def holds_numbers(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def split_text(
    columns: Mapping[int, pl.Series], height: int, width: int
) -> tuple[Floats, Array, pl.Series]:
    """Columns of text, by position, as rows of numbers and the `odd` cells of `NumericCells`."""
    opaque = pl.repeat("(no number)", height, eager=True)
    parts = [
        opaque if each.dtype.is_nested() or each.dtype == pl.Binary else each.cast(pl.String)
        for each in (c.dt.to_string() if c.dtype.is_temporal() else c for c in columns.values())
    ]
    # Thousands of short columns cost far less as one long one.
    text = pl.concat([pl.Series(dtype=pl.String), *parts], rechunk=True)
    numbers = text.cast(pl.Float64, strict=False)
    at = numbers.fill_nan(None).is_null().arg_true().to_numpy().astype(np.intp)
    odd = at % max(height, 1) * width + np.array(list(columns), np.intp)[at // max(height, 1)]
    return numbers.to_numpy().reshape(len(columns), height), odd, text.gather(at)


@contextmanager
def damage_reported(problem: str) -> Iterator[None]:
    """Readers of binary formats have no one kind of error for a damaged file."""
    try:
        yield
    except MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        raise ValueError(problem) from error
