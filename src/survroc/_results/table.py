"""What all results share, and the plainest of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from survroc._base.types import Array, ReadOnlyArrays, read_only
from survroc._io.frames import to_frame
from survroc._io.text import Columns, html_lines, html_table, printable, text_table
from survroc._results.definitions import Definitions


class Result(ReadOnlyArrays, ABC):
    definitions: Definitions

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _columns(self) -> Columns: ...

    def _shown(self) -> list[Columns]:
        """The tables that printing shows."""
        return [self._columns()]

    def to_frame(self, backend: str = "polars") -> Any:
        """The result as a tidy "polars" or "pandas" frame."""
        return to_frame(self._columns(), backend)

    def __repr__(self) -> str:
        tables = "\n\n".join(map(text_table, self._shown()))
        stated = "\n".join(map(printable, self.definitions.lines()))
        return f"{printable(self._title())}\n{tables}\n\n{stated}"

    def _repr_html_(self) -> str:
        tables = "".join(map(html_table, self._shown()))
        return (
            f"<p><b>{escape(self._title())}</b></p>{tables}{html_lines(self.definitions.lines())}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Table(Result):
    """Named columns, read as `table.name` or `table["name"]`.

    Where the question had one answer, such as one threshold, each column reads as one value.
    """

    title: str
    _data: dict[str, Array]
    definitions: Definitions
    _one_value: bool

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._data)

    def __getitem__(self, name: str) -> Any:
        column = np.asarray(self._data[name])
        return column.item() if self._one_value else read_only(column)

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("_data", ()):
            raise AttributeError(f"{type(self).__name__} has no attribute or column {name!r}.")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._data]

    def _title(self) -> str:
        return self.title

    def _columns(self) -> Columns:
        return self._data
