"""What each file format offers: a header, the places of its rows, and columns on request."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, lazy

_IN_PARTS = "Convert it to Parquet, which is read in parts."
BYTES = Limit(2_000_000_000, "bytes of input", _IN_PARTS)
MATRIX_CELLS = Limit(250_000_000, "cells in a matrix", _IN_PARTS)
FILE_ROWS = Limit(10_000_000, "rows in a file", "Use a random sample of the subjects.")


class ReadOptions(NamedTuple):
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

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Array) -> "Places":
        return replace(self, numbers=self.numbers[rows])

    def of(self, *rows: int) -> str:
        numbers = ", ".join(str(self.numbers[row]) for row in rows)
        return f"{self.unit}{'s' * (len(rows) > 1)} {numbers} of {self.file}"


def located(what: str, where: str) -> Message:
    """A note with a place in the file. A report, which people pass on, shows only `what`."""
    return Message("located", "{what} ({where}).", what=what, where=where)


class Numbers(NamedTuple):
    """A grid as numbers, then the row, column and text of each cell that is not a number.

    `values` is sparse if the file's matrix is, and None for a file that stays on disk.
    """

    values: Any
    row: Array
    column: Array
    text: pl.Series

    @classmethod
    def of(cls, columns: Sequence[pl.Series], height: int) -> "Numbers":
        values, others, text = stacked(columns, height)
        values[others] = text.cast(pl.Float64, strict=False).to_numpy().reshape(len(others), height)
        odd = np.isnan(values[others])
        column, row = odd.nonzero()
        return cls(values.T, row, others[column], text.filter(odd.ravel()))


class Grid:
    """A table of named columns. A subclass gives only the header, and reads columns on request."""

    # The name of a sheet, or of an R object.
    name = ""
    # Semicolons come from countries that write a thousand as 1.000.
    semicolons = False
    # The columns that the format itself sets apart from the markers.
    annotations: Collection[int] = ()
    notes: Sequence[str] = ()

    def __init__(self, file: str, header: Iterable[str], columns: Sequence[pl.Series] = ()) -> None:
        self.file, self._columns = file, columns
        self.height = len(columns[0]) if columns else 0
        self.header = [name.strip() for name in header]
        # The words that a statistics package attaches to numbers, by the column's name.
        self.value_labels: dict[str, Mapping[float, str]] = {}

    @lazy
    def places(self) -> Places:
        FILE_ROWS.check(self.height)
        return Places(self.file, "row", np.arange(self.height) + 1)

    def read(self, positions: Sequence[int]) -> list[pl.Series]:
        """The columns at these distinct positions, in this order, without empty rows."""
        return [self._columns[at] for at in positions]

    def read_rows(self, positions: Sequence[int], rows: Array) -> list[pl.Series]:
        return [column.gather(rows) for column in self.read(positions)]

    def as_numbers(self) -> Numbers:
        MATRIX_CELLS.check(len(self.places) * len(self.header))
        return Numbers.of(self.read(range(len(self.header))), len(self.places))


def holds_numbers(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def has_no_text(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or dtype == pl.Binary


def as_text(column: pl.Series) -> pl.Series:
    if has_no_text(column.dtype):
        return pl.repeat("(no number)", len(column), eager=True)
    return column.dt.to_string() if column.dtype.is_temporal() else column.cast(pl.String)


def stacked(columns: Sequence[pl.Series], height: int) -> tuple[Floats, Array, pl.Series]:
    """An array with a row for each column, the rows that are still to be filled, and their text.

    The text is one long column, which costs Polars far less than thousands of short ones.
    """
    values, others = np.empty((len(columns), height)), []
    for at, column in enumerate(columns):
        if holds_numbers(column.dtype):
            values[at] = column.cast(pl.Float64).to_numpy()
        else:
            others.append(at)
    text = [pl.Series(dtype=pl.String), *(as_text(columns[at]) for at in others)]
    return values, np.array(others, np.intp), pl.concat(text, rechunk=True)


@contextmanager
def damage_reported(file: str, kind: str) -> Iterator[None]:
    """Readers of binary formats have no one kind of error for a damaged file."""
    try:
        yield
    except MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        raise ValueError(
            f"{file} is a damaged or truncated {kind} file, or is locked by a password or of a "
            "kind that cannot be read. Copy it again, or export it as CSV."
        ) from error
