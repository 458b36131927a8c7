"""The columns of `X`, and its rows. Rows keep the caller's type, which is what models expect."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from survroc._base.types import Array
from survroc._data import columns
from survroc._data.surv import Surv


def read_features(X: Any, size: int | None = None, name: str = "X") -> Any:
    """`X` in a form that `take` can index, once it is known to have `size` rows."""
    if isinstance(X, Mapping):
        return {key: read_features(X[key], size, f"{name}[{key!r}]") for key in X}
    X = _indexable(X, name)
    columns.check_length(count_rows(X), size, name)
    return X


def count_rows(X: Any) -> int:
    if isinstance(X, Mapping):
        return count_rows(next(iter(X.values()), ()))
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take(X: Any, rows: Array) -> Any:
    """A copy of the rows at these positions, with any index and categories as they were."""
    if isinstance(X, Mapping):
        return {key: take(column, rows) for key, column in X.items()}
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if _is_pandas(X):
        return X.take(rows)
    import narwhals as nw

    frame = nw.from_native(X, pass_through=True, allow_series=True)
    return nw.to_native(frame[rows], pass_through=True)


def columns_of(X: Any, name: str) -> dict[str, Any]:
    """Each column by its name. Those of a matrix are x0, x1 and so on."""
    if named := columns.named_columns(_indexable(X, name) if is_anndata(X) else X, name):
        return named
    array = columns.as_array(X, name, matrix=True)
    if array.ndim == 1:
        return {str(getattr(X, "name", None) or "x0"): X}
    return {f"x{j}": column for j, column in enumerate(array.T)}


def with_distinct_names(X: Any) -> Any:
    """Most models refuse a pandas frame that repeats a name, so number the later columns."""
    if not hasattr(X, "iloc") or X.ndim < 2 or X.columns.is_unique:
        return X
    names = X.columns.astype(str).to_series()
    repeat = names.groupby(level=0).cumcount()
    return X.set_axis(names.where(repeat == 0, names + " #" + (repeat + 1).astype(str)), axis=1)


def is_anndata(X: Any) -> bool:
    return hasattr(type(X), "obs_names") and hasattr(type(X), "var_names")


def matrix_of(data: Any, name: str) -> Any:
    """An AnnData's `X`, which may be on disk."""
    if (matrix := data.X) is None:
        raise ValueError(
            f"`{name}` is an AnnData with no `X`. Pass a layer: `{name}.to_df(layer)`."
        )
    return matrix


def _indexable(X: Any, name: str) -> Any:
    if isinstance(X, list | tuple) or _is_pandas(X):
        return X
    if is_anndata(X):  # It becomes a dense frame, since few survival models take a sparse one.
        import pandas as pd

        matrix = matrix_of(X, name)
        matrix = matrix.to_memory() if hasattr(matrix, "to_memory") else matrix
        dense = matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
        return pd.DataFrame(dense, index=X.obs_names, columns=X.var_names, copy=False)
    if columns.in_narwhals(X, name, series=True) is not None:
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
    return hasattr(X, "iloc") or type(X).__name__ == "Categorical"
