"""What each file format offers: a header, then cells with their places in the file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import polars as pl

from survroc._base.limits import Limit
from survroc._base.types import Array

BYTES = Limit(4_000_000_000, "bytes of input", "Convert it to Parquet, which is read in parts.")


@dataclass(frozen=True)
class Places:
    """Where each row of data sits in its file, counting from 1."""

    file: str
    unit: str
    numbers: Array

    def __getitem__(self, rows: Array) -> "Places":
        return replace(self, numbers=self.numbers[rows])

    def of(self, *rows: int) -> str:
        numbers = ", ".join(str(self.numbers[row]) for row in rows)
        return f"{self.unit}{'s' * (len(rows) > 1)} {numbers} of {self.file}"


@dataclass(frozen=True)
class Cells:
    columns: list[pl.Series]
    places: Places
    notes: tuple[str, ...] = ()


class Grid(Protocol):
    """A table whose header is known and whose cells are not yet read."""

    file: str
    header: list[str]
    # Semicolons come from countries that write a thousand as 1.000.
    semicolons: bool

    def read(self, positions: Sequence[int]) -> Cells:
        """The columns at these distinct positions, in this order, without empty rows."""
