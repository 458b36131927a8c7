"""Rows of `X`, in the type that the caller passed, so that models see what they expect."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from survroc._base.types import Array
from survroc._data.surv import Surv


def read_features(X: Any, size: int, name: str = "X") -> Any:
    """`X` in a form that `take` can index, once it is known to have `size` rows."""
    if isinstance(X, Mapping):
        return {key: read_features(X[key], size, f"{name}[{key!r}]") for key in X}
    X = _indexable(X, name)
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if rows != size:
        raise ValueError(
            f"`{name}` has {rows:,} rows, but there are {size:,} subjects. "
            "Pass one row for each subject, in the same order."
        )
    return X


def take(X: Any, rows: Array) -> Any:
    """A copy of the rows at these positions, with any index and categories as they were."""
    if isinstance(X, np.ndarray):
        return X[rows]
    if isinstance(X, Mapping):
        return {key: take(column, rows) for key, column in X.items()}
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if _is_pandas(X):
        return X.take(rows)
    frame = nw.from_native(X, pass_through=True, allow_series=True)
    return nw.to_native(frame[rows], pass_through=True)


def _indexable(X: Any, name: str) -> Any:
    if isinstance(X, list | tuple) or _is_pandas(X):
        return X
    frame = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"`{name}` is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame | nw.Series):
        return X
    if hasattr(X, "tocsr"):
        return X.tocsr()
    if isinstance(X, Surv) or np.ndim(X) == 0:
        raise TypeError(
            f"`{name}` must hold a row of features for each subject, got {X!r:.80}. "
            "Pass a frame, a matrix or a dict of columns."
        )
    return np.asanyarray(X)


def _is_pandas(X: Any) -> bool:
    """These bypass narwhals, which refuses repeated column names, as gene symbols often are."""
    return nw.dependencies.is_pandas_dataframe(X) or type(X).__name__ == "Categorical"
