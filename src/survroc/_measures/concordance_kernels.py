"""Weighted counts of lower scores among the rows that came before, in O(n log n).

The counts live in a tree over the ranks with eight children a node. Each child holds the weight
under its lower siblings, so a count reads one value a level, and a new row adds to one cache line a
level. Unlike a Fenwick tree's, these loops have fixed lengths, so the CPU overlaps their misses.
"""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows

_BITS = 3
_CHILDREN = 1 << _BITS
# What a row under child d adds to child c. Among the leaves, a tie counts ½.
_SHARE = np.array([np.tri(_CHILDREN, k=-1).T + tie * np.eye(_CHILDREN) for tie in (0.5, 0)])


def empty_tree(width: int) -> tuple[Floats, Array]:
    """A tree for this many ranks, and where each of its levels starts."""
    nodes = [(width >> shift) + 1 for shift in range(_BITS, width.bit_length() + _BITS, _BITS)]
    starts = _CHILDREN * np.cumsum([0, *nodes], dtype=np.uint64)
    return np.zeros(starts[-1]), starts[:-1]


@kernel
def outranked(
    rank: Rows,
    joins_previous: Flags,
    asks: Flags,
    weight: Floats,
    backward: bool,
    tree: Floats,
    starts: Array,
    lower: Floats,
    total: Floats,
) -> None:
    """For each row that asks, the weight of earlier (or, `backward`, later) rows with a lower
    score, ties counting ½, and the weight of all of them.

    Rows joined into a block do not count each other.
    """
    n, bits, last_child = len(rank), np.uint64(_BITS), np.uint64(_CHILDREN - 1)
    added, first = 0.0, 0
    for p in range(n):
        i = n - 1 - p if backward else p
        if asks[i]:
            below, place = 0.0, np.uint64(rank[i])
            for start in starts:
                below += tree[start + place]
                place >>= bits
            lower[i], total[i] = below, added
        if p < n - 1 and joins_previous[i if backward else i + 1]:
            continue
        for q in range(first, p + 1):
            j = n - 1 - q if backward else q
            own, place = weight[j], np.uint64(rank[j])
            if own > 0:
                added += own
                for level in range(len(starts)):
                    child, inner = place & last_child, min(level, 1)
                    node = starts[level] + place - child
                    for c in range(_CHILDREN):
                        tree[node + np.uint64(c)] += own * _SHARE[inner, child, c]
                    place >>= bits
        first = p + 1
