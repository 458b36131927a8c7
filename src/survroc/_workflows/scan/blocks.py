"""A block of columns, as it came, becomes rows of floats and the reasons why some are unusable."""

from functools import lru_cache

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, boxed
from survroc._data import columns
from survroc._data.factor import Factor
from survroc._workflows.scan.readers import Block, unmasked

_NON_NUMERIC = Message(
    "non_numeric_marker", "non-numeric: convert the column to numbers, or leave it out"
)
_TOO_LARGE = Message(
    "marker_too_large", "too large: floats cannot tell integers beyond 2**53 apart; rescale them"
)


def read_block(block: Block, groups: Factor | None) -> tuple[Floats, Array]:
    """A row of floats for each marker, and the faults by group and marker.

    A fault is a note, or "" if there is none. A marker is 0 throughout a group where it has one.
    """
    if not isinstance(block, list):
        block = np.asarray(unmasked(block.toarray() if hasattr(block, "toarray") else block))
    count = len(block) if isinstance(block, list) else block.shape[1]
    faults = np.full((groups.count if groups else 1, count), "", object)
    if isinstance(block, np.ndarray) and _all_numbers(block):
        values = np.array(block.T, float, order="C")
    else:
        given = block if isinstance(block, list) else block.T
        values = np.empty((count, len(given[0])))
        for k, column in enumerate(given):
            values[k], faults[:, k] = _read_column(column)
    if not np.isnan(values.min()):
        return values, faults
    missing = np.isnan(values)
    codes = groups.codes if groups else np.zeros(values.shape[1], np.intp)
    for k in np.flatnonzero(missing.any(axis=1)).tolist():
        gaps = np.bincount(codes[missing[k]], minlength=len(faults))
        values[k, gaps[codes] > 0] = 0
        for group in np.flatnonzero(gaps):
            faults[group, k] = _incomplete(int(gaps[group]))
    return values, faults


@lru_cache(maxsize=1024)
def _incomplete(count: int) -> Message:
    return Message("incomplete_marker", "incomplete: {count:,} missing value{count:s}", count=count)


def _all_numbers(matrix: Array) -> bool:
    if matrix.dtype.kind in "iu" and matrix.itemsize == 8:
        return max(int(matrix.max()), -int(matrix.min())) <= columns.LARGEST_EXACT_INTEGER
    return matrix.dtype.kind in "biuf"


def _read_column(column: Array) -> tuple[Floats | float, Array | str]:
    if column.ndim > 1:  # A column of structs or arrays.
        return 0.0, boxed(_NON_NUMERIC)
    try:
        return columns.as_floats(column, "X"), ""
    except TypeError:
        return 0.0, boxed(_NON_NUMERIC)
    except ValueError:
        return 0.0, boxed(_TOO_LARGE)
