"""What each file format offers, and the words that messages use to point into a file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

import polars as pl

from survroc._base.limits import Limit
from survroc._base.types import Array

BYTES = Limit(4_000_000_000, "bytes of input", "Convert it to Parquet, which is read in parts.")
_SHOWN = 8
_LONGEST = 60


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


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST else text[:_LONGEST] + "...")


def listing(texts: Collection[str]) -> str:
    more = f" and {len(texts) - _SHOWN:,} more" if len(texts) > _SHOWN else ""
    return ", ".join(map(quoted, islice(texts, _SHOWN))) + more
