"""The rows of a cohort, stratum by stratum."""

import numpy as np

from survroc._base.types import Array, Floats, Rows, lazy
from survroc._data.cohort import Grouping


class Strata:
    """`rows[starts[s]:starts[s + 1]]` are the rows of stratum s, in time order."""

    def __init__(self, size: int, grouping: Grouping | None = None) -> None:
        self.grouping = grouping
        self.count = len(grouping.levels) if grouping else 1
        self.rows: Rows
        if grouping:
            self.codes = grouping.codes
            # NumPy sorts small integer types in linear time.
            narrow = self.codes.astype(np.min_scalar_type(self.count))
            self.rows = narrow.argsort(kind="stable").astype(np.uint32)
            self.starts = np.append(0, np.bincount(self.codes, minlength=self.count).cumsum())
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
        return self.latest(values, np.arange(self.count), split, initial)[self.codes]

    def cut_at(self, row: int) -> tuple[Rows, Array, Array]:
        """`rows`, `starts`, and the place in `rows` at which each stratum reaches this row."""
        return self.rows, self.starts, self._place(np.arange(self.count), row)

    def _place(self, stratum: Array, row: Array | int) -> Array:
        if self.grouping:
            return np.asarray(self._keys.searchsorted(stratum * len(self.rows) + row))
        return np.asarray(stratum + row)

    @lazy
    def _keys(self) -> Array:
        return np.asarray(self.codes[self.rows] * len(self.rows) + self.rows)
