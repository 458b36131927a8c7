"""Cumulative AUC at every horizon in O(n log m), for controls whose weights come in tiers.

A subject's *bin* is the first horizon at or after its exit. A case in bin a and a subject in bin
b > a form a pair at horizons a to b − 1. In a binary tree over the bins, a and b part at one
level, where a lies in a left node and b in its right sibling. So at each level a subject acts as a
case if its node is a left one and as a control otherwise, and meets only its sibling node.

Each tier of the score is swept on its own, since its controls share one G at each horizon.
Pairs between two tiers need only the tiers' totals.

Nothing is ever subtracted, so a late horizon with few pairs keeps its full precision.
"""

import numpy as np

from survroc._base.compiled import kernel, unsigned
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._weights.study import Study

# The score order, which of its places end a tie, and the weights as a case and as a control.
_Subjects = tuple[Rows, Flags, Floats, Floats]
# Stands for control weights that are all 1, which saves a miss of the cache for each subject.
ALL_ONE = np.empty(0)
# For each entry, its bin and its (case, control) weight.
_Entries = tuple[Rows, Floats]


def auc_at_every_horizon(study: Study) -> Floats:
    tiers, events, stops = study.tiers, study.fit(0).events, study.splits
    assert tiers
    unweighted = study.weight is study.cohort.weight and not study.cohort.weighted
    control = ALL_ONE if unweighted else study.weight
    order, last_of_tie = study.scores.at(0).ordering
    auc = np.empty((len(order), len(stops)))
    for k in range(len(order)):
        own = min(k, len(events) - 1)
        subjects = order[k], last_of_tie[k], events[own], control
        auc[k, study.ascending] = sweep(subjects, stops, tiers.edges[own], tiers.observed[own])
    return auc


def sweep(subjects: _Subjects, stops: Array, edges: Array, observed: Floats) -> Floats:
    """One score's AUC at ascending horizons, each given as the number of exits up to it."""
    n, levels = len(subjects[0]), len(stops).bit_length()
    entries = np.empty(2 * n, np.uint32), np.empty((2 * n, 2))
    bins, sums = np.empty(n + (1 << levels), np.uint32), np.zeros((3, 1 << levels, 2))
    trees = np.empty((2, 2 << levels)), np.empty((2 << levels, levels))
    _sweep(subjects, stops, edges, observed, bins, entries, trees, sums)
    return sums[0, : len(stops), 0]


@kernel
def _sweep(
    subjects: _Subjects,
    stops: Array,
    edges: Array,
    observed: Floats,
    scratch: Rows,
    entries: _Entries,
    trees: tuple[Floats, Floats],
    sums: Floats,
) -> None:
    """Leaves the AUC at each horizon in `sums[0, :, 0]`, which starts at 0."""
    order, last_of_tie, case, control = subjects
    (bins, roles), (seen, met) = entries, trees
    n, horizons = len(order), len(stops)
    bin_of, latest = scratch[:n], scratch[n:]
    # By horizon: (concordant, discordant) pairs, and the (case, control) weight of lower tiers.
    pairs, own_pairs, lower = sums[0], sums[1], sums[2]
    for h in range(horizons + 1):
        for i in range(stops[h - 1] if h else 0, stops[h] if h < horizons else n):
            bin_of[unsigned(i)] = h
    for t in range(len(edges) - 1):
        start, stop = edges[t], edges[t + 1]
        if start == stop:
            continue
        tier = order[start:stop], last_of_tie[start:stop], case, control
        used = _arrange(tier, bin_of, latest, entries)
        if len(control):
            used = _drop_weightless(bins[:used], roles)
        _meet(bins[:used], roles, seen, met)
        _spread(met, own_pairs)
        for h in range(horizons):
            # The left nodes before bin h + 1 hold the cases, and the right ones after h the rest.
            cases = controls = 0.0
            node = len(pairs) + h
            for level in range(met.shape[1]):
                before, after = (node + 1) >> level, node >> level
                cases += seen[0, before ^ 1] * (before & 1)
                controls += seen[0, after ^ 1] * (~after & 1)
            controls /= observed[h, t]
            pairs[h, 0] += own_pairs[h, 0] / observed[h, t] + cases * lower[h, 1]
            pairs[h, 1] += own_pairs[h, 1] / observed[h, t] + controls * lower[h, 0]
            lower[h, 0] += cases
            lower[h, 1] += controls
    for h in range(horizons):
        pairs[h, 0] /= pairs[h, 0] + pairs[h, 1]


@kernel
def _arrange(subjects: _Subjects, bin_of: Rows, latest: Rows, entries: _Entries) -> int:
    """List bins and (case, control) weights in score order, and return the list's length.

    Tied scores that share a bin become one entry. A run of ties is listed forwards and then
    backwards at half its weight, so that each of its pairs counts half in either order.
    """
    order, last_of_tie, case, control = subjects
    bins, roles = entries
    for b in range(len(latest)):
        latest[b] = 0
    one, n = unsigned(1), unsigned(len(order))
    i = count = unsigned(0)
    while i < n:
        while i < n and last_of_tie[i]:
            j = order[i]
            bins[count], roles[count, 0] = bin_of[j], case[j]
            roles[count, 1] = control[j] if len(control) else 1.0
            i, count = i + one, count + one
        first, tied = count, i < n
        while tied:
            j, tied = order[i], not last_of_tie[i]
            i, own = i + one, bin_of[j]
            if latest[own] <= first:
                bins[count], roles[count, 0], roles[count, 1] = own, 0.0, 0.0
                latest[own] = count = count + one
            at = latest[own] - one
            roles[at, 0] += case[j] / 2
            roles[at, 1] += control[j] / 2 if len(control) else 0.5
        twin = count
        while twin > first:
            twin -= one
            bins[count], roles[count, 0] = bins[twin], roles[twin, 0]
            roles[count, 1], count = roles[twin, 1], count + one
    return int(count)


@kernel
def _drop_weightless(bins: Rows, roles: Floats) -> int:
    """A third of a bootstrap replicate has no weight."""
    count = 0
    for i in range(len(bins)):
        at, control = unsigned(count), roles[i, 1]
        bins[at], roles[at, 0], roles[at, 1] = bins[i], roles[i, 0], control
        count += control > 0
    return count


@kernel
def _meet(bins: Rows, roles: Floats, seen: Floats, met: Floats) -> None:
    """Sum, by bin and level, the pairs that entries form with lower and with higher scores.

    They fill the first and the second half of `met`. `seen` is the weight in each node, on the way
    up the scores and on the way down.
    """
    seen_below, seen_above, one, size = seen[0], seen[1], unsigned(1), unsigned(len(met) // 2)
    for node in range(len(met)):
        seen_below[node] = seen_above[node] = 0.0
        for level in range(met.shape[1]):
            met[node, level] = 0.0
    for up in range(len(bins)):  # Both ways share a loop, so that the CPU overlaps them.
        down = unsigned(len(bins) - 1 - up)
        low, high = bins[up], size + bins[down]
        rising, falling = size + low, high
        for level in range(met.shape[1]):
            weight, other = roles[up, rising & one], roles[down, falling & one]
            met[low, level] += weight * seen_below[rising ^ one]
            met[high, level] += other * seen_above[falling ^ one]
            seen_below[rising] += weight
            seen_above[falling] += other
            rising, falling = rising >> one, falling >> one


@kernel
def _spread(met: Floats, pairs: Floats) -> None:
    """Spread each bin's pairs over the horizons of its node that they count for."""
    size = len(pairs)
    for b in range(size):
        pairs[b, 0] = pairs[b, 1] = 0.0
    for level in range(met.shape[1]):
        half, with_lower, with_higher = 1 << level, met[:size, level], met[size:, level]
        for middle in range(half, size, 2 * half):
            concordant = discordant = 0.0
            for b in range(middle - half, middle):  # Cases count from their bin onward.
                concordant += with_lower[b]
                discordant += with_higher[b]
                pairs[b, 0] += concordant
                pairs[b, 1] += discordant
            concordant = discordant = 0.0
            for b in range(middle + half - 1, middle - 1, -1):  # Controls count before theirs.
                pairs[b, 0] += concordant
                pairs[b, 1] += discordant
                concordant += with_higher[b]
                discordant += with_lower[b]
