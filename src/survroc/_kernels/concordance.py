"""Weighted counts of lower scores among the rows that came before, in O(n log n)."""

from survroc._base.types import Flags, Floats, Rows
from survroc._kernels import kernel


@kernel
def outranked(
    rank: Rows,
    joins_previous: Flags,
    asks: Flags,
    weight: Floats,
    backward: bool,
    tree: Floats,
    lower: Floats,
    total: Floats,
) -> None:
    """For each row that asks, the weight of earlier (or, `backward`, later) rows with a lower
    score, ties counting ½, and the weight of all of them.

    Rows joined into a block do not count each other. `tree` is a zeroed Fenwick tree over ranks
    in its first column, and holds the weight at each single rank in its second.
    """
    n = len(rank)
    added, first = 0.0, 0
    for p in range(n):
        i = n - 1 - p if backward else p
        if asks[i]:
            node = rank[i] + 0
            below = tree[node + 1, 1] / 2
            while node > 0:
                below += tree[node, 0]
                node &= node - 1
            lower[i], total[i] = below, added
        if p < n - 1 and joins_previous[i if backward else i + 1]:
            continue
        for q in range(first, p + 1):
            j = n - 1 - q if backward else q
            if weight[j] > 0:
                added += weight[j]
                node = rank[j] + 1
                tree[node, 1] += weight[j]
                while node < len(tree):
                    tree[node, 0] += weight[j]
                    node += node & -node
        first = p + 1
