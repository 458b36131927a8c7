"""The pandas index and the precision of the time column, kept to check other columns against."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from survroc._base.messages import Argument, Message
from survroc._base.types import Floats
from survroc._data.columns import brief

_BY_POSITION = "or, if its rows already match by position, pass `.to_numpy()`."


@dataclass(frozen=True)
class TimeColumn:
    """`index` is that of a pandas column, and `single` whether times had single precision."""

    index: Any = None
    single: bool = False

    def check_order(self, values: Any, name: str) -> "TimeColumn":
        """Refuse pandas input whose row labels disagree with ours.

        Returns a copy that has the labels of `values`, if we had none.
        """
        if values is None or type(values) is np.ndarray:
            return self
        if isinstance(values, Mapping):
            known = self
            for key, column in values.items():
                known = known.check_order(column, Argument(name, str(key)))
            return known
        index = pandas_index(values)
        if index is None:
            return self
        if self.index is None:
            return replace(self, index=index)
        if len(index) == len(self.index) and not index.equals(self.index):
            _refuse_disagreement(self.index, index, name)
            if _is_default(self.index):
                return replace(self, index=index)
        return self

    def comparable(self, times: Any) -> Any:
        """Times in the precision of follow-up, so that a follow-up time can equal one."""
        return in_single_precision(np.asarray(times)) if self.single else times

    def take(self, rows: Any) -> "TimeColumn":
        if self.index is None or _is_default(self.index):
            return replace(self, index=None)
        return replace(self, index=self.index[np.atleast_1d(np.arange(len(self.index))[rows])])


def pandas_index(values: Any) -> Any:
    """The row labels of a pandas object or an AnnData, or of curves that came from one."""
    if hasattr(type(values), "obs_names"):
        # An AnnData without labels has its row numbers as text.
        labels = values.obs_names
        return None if labels.tolist() == list(map(str, range(len(labels)))) else labels
    return values.index if hasattr(values, "iloc") or hasattr(values, "risk_at") else None


def in_single_precision(values: Floats) -> Floats:
    """The nearest float32 values. A float32 0.3 is above 0.3, but was meant to equal it."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def _refuse_disagreement(ours: Any, theirs: Any, name: str) -> None:
    # One file's reader may have given the id 7 as a number, and another's as text.
    alike = ours.dtype == theirs.dtype
    left, right = (each.tolist() if alike else list(map(str, each)) for each in (ours, theirs))
    if left == right:
        return
    if set(left) == set(right):
        raise ValueError(
            Message(
                "labels_in_another_order",
                "{name:argument} has the pandas index of the other columns, but in another order. "
                "Align it with `.reindex(time.index)` " + _BY_POSITION,
                name=name,
            )
        )
    # pandas' own row numbers, even those left over from a filter, say nothing about ids.
    unrelated = _are_row_numbers(ours) != _are_row_numbers(theirs) and set(left).isdisjoint(right)
    numbered = ours.dtype.kind in "iu" and theirs.dtype.kind in "iu"
    if _is_default(ours) or _is_default(theirs) or (unrelated and not numbered):
        return
    row = next(at for at, (a, b) in enumerate(zip(left, right, strict=True)) if a != b)
    raise ValueError(
        Message(
            "labels_disagree",
            "{name:argument} has other pandas labels than the other columns: {theirs} where they "
            "have {ours}. Spell the labels alike and align it with `.reindex(time.index)` "
            + _BY_POSITION,
            name=name,
            theirs=brief(right[row]),
            ours=brief(left[row]),
        )
    )


def _are_row_numbers(index: Any) -> bool:
    return index.dtype.kind in "iu" and index.name is None


def _is_default(index: Any) -> bool:
    return _are_row_numbers(index) and np.array_equal(index, np.arange(len(index)))
