"""Sorting. NumPy sorts integers much faster than it argsorts, so each key carries its position."""

import numpy as np

from survroc._base.types import Array, Floats, Rows
from survroc._data.ordering_kernels import pack_keys, unpack_keys


def sort_rows(values: Floats, tiebreak: Array | None = None) -> tuple[Rows, Floats]:
    """The stable order of each row of `values`, and the values in that order.

    Equal values are ordered by `tiebreak`, an int8 from 0 to 3 for each column.
    """
    n = values.shape[1]
    if tiebreak is None:
        tiebreak = np.zeros(n, np.int8)
    index_bits = n.bit_length()
    keys = np.empty(values.shape, np.int64)
    pack_keys(values.view(np.int64), tiebreak, index_bits, keys)
    keys.sort()
    # Each key is read before its place is written, so the sorted values can reuse the memory.
    order, ranked = np.empty(values.shape, np.uint32), keys.view(np.float64)
    if not unpack_keys(keys, values, index_bits, order, ranked):
        order = np.lexsort((np.broadcast_to(tiebreak, values.shape), values)).astype(np.uint32)
        ranked = np.take_along_axis(values, order, axis=1)
    return order, ranked
