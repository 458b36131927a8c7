"""The loops on either side of a sort. Each works on the rows of a matrix."""

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows

_MAGNITUDE = (1 << 63) - 1
_MOVES_PER_VALUE = 8


@kernel
def pack_keys(bits: Array, tiebreak: Array, index_bits: int, keys: Array) -> None:
    """Build integers that sort by a float's leading bits, then `tiebreak` (0–3), then position."""
    leading = -1 << (index_bits + 2)
    for k in range(bits.shape[0]):
        for i in range(bits.shape[1]):
            value = bits[k, i]
            signed = -(value & _MAGNITUDE) if value < 0 else value
            keys[k, i] = (signed & leading) | (tiebreak[i] << index_bits) | i


@kernel
def unpack_keys(keys: Array, values: Floats, index_bits: int, order: Rows, ranked: Floats) -> bool:
    """Read the order off sorted keys, and mend it where values differ only in the dropped bits.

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
def dense_ranks(order: Rows, last_of_tie: Flags, rank: Rows) -> int:
    """Number the distinct values from 0. Returns the most that any row has."""
    widest = 0
    for k in range(order.shape[0]):
        current = 0
        for i in range(order.shape[1]):
            rank[k, order[k, i]] = current
            current += last_of_tie[k, i]
        widest = max(widest, current)
    return widest
