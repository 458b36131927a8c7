"""What all results share, and the table that most of them are."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from html import escape
from operator import attrgetter
from textwrap import fill
from typing import Any, Self

import numpy as np

from survroc._base.types import Array, Flags, ReadOnlyArrays, read_only
from survroc._inference.ledger import Ledger
from survroc._io.text import Columns, html_lines, html_table, printable, text_table, to_frame
from survroc._results.wording import Definitions, cell_name, heading, small_print, time_text


class Result(ReadOnlyArrays, ABC):
    """It prints, turns into a frame, and words its own caption."""

    definitions: Definitions

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _columns(self) -> Columns: ...

    @property
    def caption(self) -> str:
        """What the table or plot shows: the measure, when and in whom, and what its limits are."""
        return " ".join([f"{self._heading()}.", *small_print(self._shown()[0], self.definitions)])

    def to_frame(self, backend: str = "polars") -> Any:
        """The result as a tidy "polars" or "pandas" frame."""
        return to_frame(self._columns(), backend)

    def _heading(self) -> str:
        return heading(self._title(), self._shown()[0], self.definitions)

    def _shown(self) -> list[Columns]:
        """The tables that printing shows."""
        return [self._columns()]

    def _remarks(self) -> list[str]:
        """Paragraphs to be read ahead of those tables, such as findings."""
        return []

    def _data_for(self, method: str) -> Ledger:
        """The engine's estimates behind this result, for results that can be pooled."""
        raise ValueError(
            f"`{method}()` does not apply to a {type(self).__name__}, whose rows differ from one "
            "data set to the next. Pool a measure instead, such as that of `auc`."
        )

    def _with(self, ledger: Ledger, pooling: str) -> Self:
        """This result with pooled estimates in place of its own."""
        raise NotImplementedError

    def __repr__(self) -> str:
        remarks = (fill(printable(each), 100, subsequent_indent="  ") for each in self._remarks())
        tables = "\n\n".join(map(text_table, self._shown()))
        stated = "\n".join(map(printable, self.definitions.lines()))
        parts = "\n".join(remarks), f"{printable(self._title())}\n{tables}", stated
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(printable(each))}</p>" for each in self._remarks())
        tables = "".join(map(html_table, self._shown()))
        stated = html_lines(self.definitions.lines())
        return f"{remarks}<p><b>{escape(self._title())}</b></p>{tables}{stated}"


class Estimated(Result):
    """The `level` of its limits, and the `kernel` and `bandwidth` of incident cases, or None."""

    level = property(attrgetter("definitions.level"))
    kernel = property(attrgetter("definitions.kernel"))
    bandwidth = property(attrgetter("definitions.bandwidth"))


@dataclass(frozen=True, eq=False, repr=False)
class Table(Result):
    """Named columns, read as `table.name` or `table["name"]`.

    Where the question had one answer, such as one threshold, each column reads as one value.
    """

    title: str
    _data: dict[str, Array]
    definitions: Definitions
    _one_value: bool = False
    # The arguments of `_where`, if this is a part of a result.
    _only: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    # The value that means "no better than chance", which plots mark.
    _chance: float | None = field(default=None, kw_only=True)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._data)

    def __getitem__(self, name: str) -> Any:
        column = np.asarray(self._data[name])
        return column.item() if self._one_value else read_only(column)

    def __getattr__(self, name: str) -> Any:
        if "_data" not in vars(self) or name not in self._readable():
            raise AttributeError(f"{type(self).__name__} has no attribute or column {name!r}.")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._readable()]

    @property
    def _row_labels(self) -> tuple[str, ...]:
        """The columns that say what each line of a plot is, starting with the score."""
        return self.columns[: self.columns.index("time")]

    def _readable(self) -> Sequence[str]:
        return self.columns

    def _adding(self, **columns: Array) -> Self:
        """With further columns, or other values in some. Each has one value for each row."""
        return replace(self, _data=self._data | {n: c.ravel() for n, c in columns.items()})

    def _where(self, **wanted: Any) -> Self:
        """The rows with these labels, each one value or a list, to be shown or drawn alone."""
        if not wanted:
            return self
        kept = rows_where(self._data, wanted)
        inner = {each.name: getattr(self, each.name) for each in fields(self)}
        return replace(
            self,
            _data={name: np.asarray(column)[kept] for name, column in self._data.items()},
            _only={**self._only, **wanted},
            **{name: x._where(**wanted) for name, x in inner.items() if isinstance(x, Table)},  # type: ignore[arg-type]
        )

    def _split(self, *labels: str, along: str | None = None) -> list["Table"]:
        """A plain table for each combination of these labels, with them in words as its title.

        Each is one line or panel of a plot. Its rows can be sorted `along` another column.
        """
        found, unit = defaultdict(list), self.definitions.unit
        for row, key in enumerate(zip(*(self._data[n].tolist() for n in labels), strict=True)):
            found[key].append(row)
        parts = []
        for key, rows in found.items():
            if along:
                rows.sort(key=self._data[along].item)
            data = {name: column[rows] for name, column in self._data.items()}
            title = cell_name({name: data[name] for name in labels if name != "time"}, 0, unit)
            if "time" in labels:
                title = f"{title} at {time_text(data['time'][0], unit)}".lstrip()
            only = dict(zip(labels, key, strict=True))
            parts.append(Table(title, data, self.definitions, _only=only))
        return parts

    def _title(self) -> str:
        return self.title

    def _columns(self) -> Columns:
        return self._data


def rows_where(columns: Columns, wanted: Mapping[str, Any]) -> Flags:
    """Labels that the table does not have are ignored."""
    kept = np.ones(len(next(iter(columns.values()))), bool)
    for name in wanted.keys() & columns.keys():
        values = wanted[name] if np.ndim(wanted[name]) else [wanted[name]]
        kept &= np.isin(columns[name], np.fromiter(values, object))
    return kept


def stacked(tables: Sequence[Columns]) -> dict[str, Array]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
