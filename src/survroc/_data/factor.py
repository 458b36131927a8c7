"""A label for each row, such as its site or fold, and the rows that share each label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base.types import Array, Floats, Rows, lazy


@dataclass(frozen=True, eq=False)
class Factor:
    """Row i has the label `levels[codes[i]]`."""

    codes: Array
    levels: Sequence[Any]

    @classmethod
    def of_codes(cls, codes: Array, count: int) -> "Factor":
        """From integers below `count`. The levels are those of them that occur."""
        if count > 4 * len(codes):
            levels, codes = np.unique(codes, return_inverse=True)
            return cls(codes, levels.tolist())
        occurs = np.bincount(codes, minlength=count) > 0
        if not occurs.all():
            codes = (occurs.cumsum() - 1).take(codes)
        return cls(codes, np.flatnonzero(occurs).tolist())

    @classmethod
    def distinct(cls, levels: Sequence[Any]) -> "Factor":
        """A row for each level."""
        return cls(np.arange(len(levels)), levels)

    @property
    def count(self) -> int:
        return len(self.levels)

    @property
    def values(self) -> Array:
        """Each row's label. Text stays in objects, and numbers become a numeric array."""
        numeric = all(isinstance(level, int | float) for level in self.levels)
        levels = np.array(self.levels) if numeric else np.fromiter(self.levels, object)
        return np.asarray(levels.take(self.codes))

    @lazy
    def starts(self) -> Array:
        """Where each level starts, and the last one ends, once the rows are sorted by level."""
        return np.append(0, np.bincount(self.codes, minlength=self.count).cumsum())

    @lazy
    def rows(self) -> Rows:
        """The rows sorted by level. Within a level they keep their order."""
        # NumPy sorts small integer types in linear time.
        narrow = self.codes.astype(np.min_scalar_type(self.count))
        return narrow.argsort(kind="stable").astype(np.uint32)

    def in_order_of(self, declared: Sequence[Any]) -> "Factor":
        """The same labels, with the levels in the order that they have among `declared`."""
        place = {level: at for at, level in enumerate(declared)}
        order = np.argsort([place.get(level, len(place)) for level in self.levels], stable=True)
        return Factor(order.argsort().take(self.codes), [self.levels[at] for at in order])

    def take(self, rows: Array) -> "Factor":
        """Some of the rows, with only the levels that they have."""
        kept = Factor.of_codes(self.codes.take(rows), self.count)
        return Factor(kept.codes, [self.levels[level] for level in kept.levels])


def crossed(*factors: Factor | None) -> Factor | None:
    """A level for each combination that occurs, in order of the first factor and then the next."""
    result = None
    for factor in filter(None, factors):
        if result is None:
            result = factor
        else:
            codes = result.codes * factor.count + factor.codes
            result = Factor.of_codes(codes, result.count * factor.count)
    return result


class Strata:
    """`rows[starts[s]:starts[s + 1]]` are the rows of stratum s, in time order."""

    def __init__(self, size: int, factor: Factor | None = None) -> None:
        self.factor = factor
        self.count = factor.count if factor else 1
        self.rows: Rows
        if factor:
            self.codes, self.rows, self.starts = factor.codes, factor.rows, factor.starts
        else:
            self.codes = np.zeros(1, np.intp)  # Broadcasts to every row.
            self.rows = np.arange(size, dtype=np.uint32)
            self.starts = np.array([0, size])

    def latest(self, values: Floats, stratum: Array, split: Array | int, initial: float) -> Floats:
        """The value at the stratum's last row before `split`, or `initial` if it has none."""
        stop = self._place(stratum, split)
        return np.where(stop > self.starts[stratum], values[self.rows[stop - 1]], initial)

    def each_row(self, values: Floats, split: int, initial: float) -> Floats:
        """`latest` in each row's own stratum. Without strata, one value stands for all rows."""
        return self.latest(values, np.arange(self.count), split, initial).take(self.codes)

    def cut_at(self, row: int) -> tuple[Rows, Array, Array]:
        """`rows`, `starts`, and the place in `rows` at which each stratum reaches this row."""
        return self.rows, self.starts, self._place(np.arange(self.count), row)

    def _place(self, stratum: Array, row: Array | int) -> Array:
        if self.factor:
            return np.asarray(self._keys.searchsorted(stratum * len(self.rows) + row))
        return np.asarray(stratum + row)

    @lazy
    def _keys(self) -> Array:
        return np.asarray(self.codes[self.rows] * len(self.rows) + self.rows)
