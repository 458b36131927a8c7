"""What all results share, and the plainest of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from html import escape
from typing import Any, Self

import numpy as np

from survroc._base.types import Array, ReadOnlyArrays, read_only
from survroc._inference.ledger import Ledger
from survroc._io.frames import to_frame
from survroc._io.text import Columns, html_lines, html_table, printable, text_table
from survroc._results.definitions import Definitions


class Result(ReadOnlyArrays, ABC):
    definitions: Definitions

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _columns(self) -> Columns: ...

    def _data_for(self, method: str) -> Ledger:
        """The engine's estimates behind this result, for results that can be pooled."""
        raise ValueError(
            f"`{method}()` does not apply to a {type(self).__name__}, whose rows differ from one "
            "data set to the next. Pool a measure instead, such as that of `auc`."
        )

    def _with(self, ledger: Ledger, pooling: str) -> Self:
        """This result with pooled estimates in place of its own."""
        raise NotImplementedError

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


def long_columns(ledger: Ledger, estimate: str, drop: tuple[str, ...] = ()) -> dict[str, Array]:
    """A ledger with one horizon as columns. `estimate` is the name that its estimates get."""
    labels = {"score": ledger.labels["score"]} | ledger.labels
    values = (ledger.estimate, ledger.se, *ledger.limits(), ledger.notes())
    names = (estimate, "se", "lower", "upper", "note")
    return {
        **{name: label.values for name, label in labels.items() if name not in drop},
        **{name: column[:, 0] for name, column in zip(names, values, strict=True)},
    }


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
