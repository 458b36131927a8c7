"""Sorting and ranking. Each function works on the rows of a matrix.

NumPy sorts numbers much faster than it finds their order. So each value becomes an integer
key, with the value's leading bits and then its position. Sorting the keys gives the order, but for
values that differ only in the bits that were dropped, which an insertion sort then mends.
"""

from typing import NamedTuple

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows, read_only

_MAGNITUDE = (1 << 63) - 1
# Keys lie within 2⁶¹ of this, where their bits are those of positive, finite floats.
_MIDDLE = 1 << 62
_MOVES_PER_VALUE = 8
_NO_TIEBREAK = np.empty(0, np.int8)


class Ordering(NamedTuple):
    """For each score: the subjects in ascending order, and which of them ends a run of ties."""

    order: Rows
    last_of_tie: Flags

    @classmethod
    def of(cls, values: Floats) -> "Ordering":
        order, ranked = sort_rows(values)
        last_of_tie, flat = np.empty(order.shape, bool), ranked.ravel()
        np.not_equal(flat[:-1], flat[1:], out=last_of_tie.ravel()[:-1])
        last_of_tie[:, -1:] = True
        return cls(order, last_of_tie)

    def within(self, codes: Array, starts: Array) -> "Ordering":
        """The order by code and then by score. The subjects with code c start at `starts[c]`."""
        nested = Ordering(np.empty_like(self.order), np.empty_like(self.last_of_tie))
        _nest(*self, codes, starts, np.empty((2, len(starts)), np.intp), *nested)
        return nested

    def moved(self, rows: Array) -> "Ordering":
        """The same order, once subject `rows[i]` has become subject i."""
        order = np.empty_like(self.order)
        _renumber(self.order, rows, np.empty(len(rows), np.uint32), order)
        return Ordering(order, self.last_of_tie)

    def ranks(self, starts: Array) -> tuple[Rows, int]:
        """Number the distinct values, afresh from each of `starts`. Also the highest, plus 1."""
        rank = np.empty(self.order.shape, np.uint32)
        return rank, _number(*self, starts, rank)


def sort_rows(values: Floats, tiebreak: Array = _NO_TIEBREAK) -> tuple[Rows, Floats]:
    """The stable order of each row of `values`, and the values in that order.

    Equal values are ordered by `tiebreak`, an int8 from 0 to 3 for each column.
    """
    # One compiled version then serves the caller's read-only arrays and our own.
    values, n = read_only(values) if values.flags.writeable else values, values.shape[1]
    index_bits, order = n.bit_length(), np.empty(values.shape, np.uint32)
    keys = np.empty(values.shape, np.int64)
    _pack_keys(values.view(np.int64), tiebreak, index_bits, keys)
    keys.view(np.float64).sort()  # The same order, which the CPU finds faster for floats.
    # Each key is read before its place is written, so the sorted values can reuse the memory.
    if _unpack_keys(keys, values, index_bits, order, ranked := keys.view(np.float64)):
        return order, ranked
    ties = [np.broadcast_to(tiebreak, values.shape)] if len(tiebreak) else []
    order = np.lexsort((*ties, values)).astype(np.uint32)
    return order, np.take_along_axis(values, order, axis=1)


@kernel
def _pack_keys(bits: Array, tiebreak: Array, index_bits: int, keys: Array) -> None:
    """Build integers that sort by a float's leading bits, then `tiebreak` (0–3), then position."""
    leading = -1 << (index_bits + 2)
    for k in range(bits.shape[0]):
        for i in range(bits.shape[1]):
            value = bits[k, i]
            signed = -(value & _MAGNITUDE) if value < 0 else value
            place = np.int64(tiebreak[i]) << index_bits if len(tiebreak) else 0
            keys[k, i] = ((_MIDDLE + (signed >> 2)) & leading) | place | i


@kernel
def _unpack_keys(keys: Array, values: Floats, index_bits: int, order: Rows, ranked: Floats) -> bool:
    """Read the order off sorted keys, and mend it where different values share a key.

    Gives up, returning False, when so many do that an insertion sort would be slow.
    """
    n = keys.shape[1]
    position = (1 << index_bits) - 1
    for k in range(keys.shape[0]):
        for i in range(n):
            order[k, i] = keys[k, i] & position
            ranked[k, i] = values[k, order[k, i]]
        moves = _MOVES_PER_VALUE * n
        for i in range(1, n):
            j = i
            while j > 0 and ranked[k, j - 1] > ranked[k, j]:
                ranked[k, j - 1], ranked[k, j] = ranked[k, j], ranked[k, j - 1]
                order[k, j - 1], order[k, j] = order[k, j], order[k, j - 1]
                j -= 1
            moves -= i - j
            if moves < 0:
                return False
    return True


@kernel
def _renumber(order: Rows, rows: Array, place: Rows, out: Rows) -> None:
    for i in range(len(rows)):
        place[np.uint64(rows[i])] = i
    for k in range(len(order)):
        for i in range(len(rows)):
            out[k, i] = place[order[k, i]]


@kernel
def _nest(
    order: Rows,
    last_of_tie: Flags,
    codes: Array,
    starts: Array,
    scratch: Array,
    nested: Rows,
    nested_last: Flags,
) -> None:
    next_place, latest_value = scratch[0], scratch[1]
    for k in range(order.shape[0]):
        for code in range(len(starts)):
            next_place[code], latest_value[code] = starts[code], -1
        value = 0
        for i in range(order.shape[1]):
            code = codes[order[k, i]]
            place = next_place[code]
            nested[k, place], nested_last[k, place] = order[k, i], True
            if latest_value[code] == value:
                nested_last[k, place - 1] = False
            next_place[code], latest_value[code] = place + 1, value
            value += last_of_tie[k, i]


@kernel
def _number(order: Rows, last_of_tie: Flags, starts: Array, rank: Rows) -> int:
    widest = 0
    for k in range(order.shape[0]):
        for s in range(len(starts) - 1):
            current = starts[s]
            subjects = order[k, starts[s] : starts[s + 1]]
            last = last_of_tie[k, starts[s] : starts[s + 1]]
            for i in range(len(subjects)):
                rank[k, subjects[i]] = current
                current += last[i]
            widest = max(widest, current)
    return widest
