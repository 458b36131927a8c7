"""What the caller's own time column says that its numbers do not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base.types import Floats


@dataclass(frozen=True)
class Origin:
    """`index` is that of a pandas column, and `single` whether times had single precision."""

    index: Any = None
    single: bool = False

    def check_order(self, values: Any, name: str) -> None:
        """Refuse pandas input with the same row labels in another order, as after a sort."""
        if self.index is None:
            return
        if isinstance(values, Mapping):
            for key, column in values.items():
                self.check_order(column, f"{name}[{key!r}]")
        index = pandas_index(values)
        if index is None or len(index) != len(self.index) or index.equals(self.index):
            return
        if set(index) == set(self.index):
            raise ValueError(
                f"`{name}` has the pandas index of the follow-up times, but in another order. "
                "Align it with `.reindex(time.index)` or, if its rows already match by position, "
                "pass `.to_numpy()`."
            )


def pandas_index(values: Any) -> Any:
    return values.index if hasattr(values, "iloc") else None


def in_single_precision(values: Floats) -> Floats:
    """The nearest float32 values. A float32 0.3 is above 0.3, but was meant to equal it."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)
