"""Cumulative AUC at every horizon in O(n log m), for controls whose weights come in tiers.

A subject's *bin* is the first horizon at or after its exit. A case in bin a and a subject in bin
b > a form a pair at horizons a to b − 1. In a binary tree over the bins, a and b part at one
level, where a lies in a left node and b in its right sibling. So at each level a subject acts as a
case if its node is a left one and as a control otherwise, and meets only its sibling node.

Each tier of the score is swept on its own, since its controls share a multiplier at each horizon.
Pairs between two tiers need only the tiers' totals.

Nothing is ever subtracted, so a late horizon with few pairs keeps its full precision.
"""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._weights.study import Study


def auc_at_every_horizon(study: Study) -> Floats:
    tiers, events, ascending = study.tiers, study.fit(0).events, study.times.argsort()
    assert tiers
    n, horizons = study.cohort.size, len(ascending)
    levels = horizons.bit_length()
    bin_of, bins = np.empty((2, n), np.uint32)
    _number_bins(study.cohort.time.searchsorted(study.times[ascending], "right"), bin_of)
    entries = bins, np.empty((n, 2)), np.empty(n, bool)
    trees = np.empty((2, 2 << levels)), np.empty((2, 1 << levels, levels))
    sums = np.empty((4, 1 << levels, 2))
    order, last_of_tie = study.scores.at(0).ordering
    auc = np.empty((len(order), horizons))
    for k in range(len(order)):
        own = min(k, len(events) - 1)
        subjects = order[k], last_of_tie[k], bin_of, events[own], study.weight
        _sweep(subjects, tiers.edges[own], tiers.multiplier[own], entries, trees, sums)
        auc[k, ascending] = sums[0, :horizons, 0]
    return auc


@kernel
def _sweep(
    subjects: tuple[Rows, Flags, Rows, Floats, Floats],
    edges: Array,
    multiplier: Floats,
    entries: tuple[Rows, Floats, Flags],
    trees: tuple[Floats, Floats],
    sums: Floats,
) -> None:
    """Leaves the AUC at each horizon in `sums[0, :, 0]`."""
    order, last_of_tie, bin_of, case, control = subjects
    bins, roles, ends_tie = entries
    # By horizon: (concordant, discordant) pairs, and the (case, control) weight of some tiers.
    pairs, own_pairs, own, lower = sums[0], sums[1], sums[2], sums[3]
    horizons = len(multiplier)
    sums[:] = 0
    for t in range(len(edges) - 1):
        start, stop = edges[t], edges[t + 1]
        if start == stop:
            continue
        used = _arrange(order[start:stop], last_of_tie[start:stop], bin_of, case, control, entries)
        sums[1:3] = 0
        trees[0][:] = 0
        trees[1][:] = 0
        _meet(bins[:used], roles, ends_tie, trees[0], trees[1])
        _spread(trees[1], own_pairs)
        for i in range(used if stop - start < len(order) else 0):
            own[bins[i], 0] += roles[i, 0]
            own[bins[i], 1] += roles[i, 1]
        later = own[horizons, 1]
        for h in range(horizons - 1, -1, -1):
            own[h, 1], later = later * multiplier[h, t], later + own[h, 1]
        cases = 0.0
        for h in range(horizons):
            cases += own[h, 0]
            pairs[h, 0] += own_pairs[h, 0] * multiplier[h, t] + cases * lower[h, 1]
            pairs[h, 1] += own_pairs[h, 1] * multiplier[h, t] + own[h, 1] * lower[h, 0]
            lower[h, 0] += cases
            lower[h, 1] += own[h, 1]
    for h in range(horizons):
        pairs[h, 0] /= pairs[h, 0] + pairs[h, 1]


@kernel
def _number_bins(stops: Array, bin_of: Rows) -> None:
    start = 0
    for h in range(len(stops)):
        bin_of[start : stops[h]] = h
        start = stops[h]
    bin_of[start:] = len(stops)


@kernel
def _arrange(
    order: Rows,
    last_of_tie: Flags,
    bin_of: Rows,
    case: Floats,
    control: Floats,
    entries: tuple[Rows, Floats, Flags],
) -> int:
    """List bins and (case, control) weights in score order, and return the list's length.

    Tied scores are in time order, so those that share a bin are neighbours, and become one entry.
    """
    bins, roles, ends_tie = entries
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
def _meet(bins: Rows, roles: Floats, last_of_tie: Flags, seen: Floats, met: Floats) -> None:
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
def _spread(met: Floats, pairs: Floats) -> None:
    """Spread each bin's pairs over the horizons of its node that they count for."""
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
