"""Cumulative AUC at every horizon in O(n log m), when controls share one censoring weight.

A subject's *bin* is the first horizon at or after its exit. A case in bin a and a subject in bin
b > a form a pair at horizons a to b − 1. In a binary tree over the bins, a and b part at one
level, where a lies in a left node and b in its right sibling. So at each level a subject acts as a
case if its node is a left one and as a control otherwise, and meets only its sibling node.

Nothing is ever subtracted, so a late horizon with few pairs keeps its full precision.
"""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows


@kernel
def number_bins(stops: Array, bin_of: Rows) -> None:
    start = 0
    for h in range(len(stops)):
        bin_of[start : stops[h]] = h
        start = stops[h]
    bin_of[start:] = len(stops)


@kernel
def arrange(
    order: Rows,
    last_of_tie: Flags,
    bin_of: Rows,
    case: Floats,
    control: Floats,
    bins: Rows,
    roles: Floats,
    ends_tie: Flags,
) -> int:
    """List bins and (case, control) weights in score order, and return the list's length.

    Tied scores are in time order, so those that share a bin are neighbours, and become one entry.
    """
    count, previous, closed = 0, bin_of[0], True
    as_case = as_control = 0.0
    for i in range(len(order)):
        j = order[i]
        if closed or bin_of[j] != previous:
            count += 1
            as_case = as_control = 0.0
        as_case += case[j]
        as_control += control[j]
        previous, closed, at = bin_of[j], last_of_tie[i], np.uint64(count - 1)
        bins[at], roles[at, 0], roles[at, 1], ends_tie[at] = previous, as_case, as_control, closed
    return count


@kernel
def meet(bins: Rows, roles: Floats, last_of_tie: Flags, seen: Floats, met: Floats) -> None:
    """Sum, by bin and level, the pairs that subjects form with lower and with higher scores.

    `met[0]` gets the pairs with a lower score and `met[1]` those with a higher one. Ties go half
    to each, by asking both before and after a tied block is added.
    """
    n, size, levels = len(bins), met.shape[1], met.shape[2]
    for downward in range(2):
        tree, pairs = seen[downward], met[downward]
        first = 0
        for p in range(n):
            i = n - 1 - p if downward else p
            if p < n - 1 and not last_of_tie[i - downward]:
                continue
            if first == p:
                node = size + bins[i]
                for level in range(levels):
                    weight = roles[i, node & 1]
                    pairs[bins[i], level] += weight * tree[node ^ 1]
                    tree[node] += weight
                    node >>= 1
            else:
                low = i if downward else first
                for step in range(3):
                    for j in range(low, low + p + 1 - first):
                        node = size + bins[j]
                        for level in range(levels):
                            weight = roles[j, node & 1]
                            if step == 1:
                                tree[node] += weight
                            else:
                                pairs[bins[j], level] += weight * tree[node ^ 1] / 2
                            node >>= 1
            first = p + 1


@kernel
def areas(met: Floats, pairs: Floats, auc: Floats) -> None:
    """Spread each bin's pairs over the horizons of its node that they count for, and divide."""
    size, levels = met.shape[1], met.shape[2]
    for level in range(levels):
        half = 1 << level
        for middle in range(half, size, 2 * half):
            concordant = discordant = 0.0
            for b in range(middle - half, middle):  # Cases count from their bin onward.
                concordant += met[0, b, level]
                discordant += met[1, b, level]
                pairs[b, 0] += concordant
                pairs[b, 1] += discordant
            concordant = discordant = 0.0
            for b in range(middle + half - 1, middle - 1, -1):  # Controls count before theirs.
                pairs[b, 0] += concordant
                pairs[b, 1] += discordant
                concordant += met[1, b, level]
                discordant += met[0, b, level]
    for h in range(len(auc)):
        auc[h] = pairs[h, 0] / (pairs[h, 0] + pairs[h, 1])
