"""A block of columns, as it came, becomes rows of floats in time order and a note for each."""

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._workflows.scan.sources import Block, unmasked

_NON_NUMERIC = "non-numeric: convert the column to numbers, or leave it out"


def read_block(block: Block, order: Array) -> tuple[Floats, Array]:
    """A row for each marker, and why it cannot be used, or "" if it can."""
    values = np.empty((len(block) if isinstance(block, list) else block.shape[1], len(order)))
    faults = np.full(len(values), "", object)
    if not isinstance(block, list):
        block = np.asarray(unmasked(block.toarray() if hasattr(block, "toarray") else block))
    if isinstance(block, np.ndarray) and _all_numbers(block):
        values[:] = block[order].T
    else:
        for k, column in enumerate(block if isinstance(block, list) else block.T):
            values[k], faults[k] = _read_column(column, order)
    for k in np.flatnonzero(~np.isfinite(values).all(axis=1) & (faults == "")).tolist():
        missing, infinite = np.isnan(values[k]).sum(), np.isinf(values[k]).sum()
        count, kind = (missing, "missing") if missing else (infinite, "infinite")
        faults[k] = f"incomplete: {count:,} {kind} value{'s' * int(count > 1)}"
    return values, faults


def _all_numbers(matrix: Array) -> bool:
    if matrix.dtype.kind in "iu" and matrix.itemsize == 8:
        return max(int(matrix.max()), -int(matrix.min())) <= columns.LARGEST_EXACT_INTEGER
    return matrix.dtype.kind in "biuf"


def _read_column(column: Array, order: Array) -> tuple[Floats | float, str]:
    if column.ndim > 1:  # A column of structs or arrays.
        return np.nan, _NON_NUMERIC
    try:
        return columns.as_floats(column, "X").take(order), ""
    except TypeError:
        return np.nan, _NON_NUMERIC
    except ValueError:
        return np.nan, "too large: floats cannot tell integers beyond 2**53 apart; rescale them"
