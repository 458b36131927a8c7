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

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._weights.study import Study

# The score order, which of its places end a tie, and the weights as a case and as a control.
_Subjects = tuple[Rows, Flags, Floats, Floats]
# Stands for control weights that are all 1, which saves a miss of the cache for each subject.
ALL_ONE = np.empty(0)
# For each entry: its bin, its (case, control) weight and whether it ends a tie. Then each bin's
# latest entry.
_Entries = tuple[Rows, Floats, Flags, Array]


def auc_at_every_horizon(study: Study) -> Floats:
    tiers, events, ascending = study.tiers, study.fit(0).events, study.times.argsort()
    assert tiers
    stops = study.cohort.time.searchsorted(study.times[ascending], "right")
    unweighted = study.weight is study.cohort.weight and not study.cohort.weighted
    control = ALL_ONE if unweighted else study.weight
    order, last_of_tie = study.scores.at(0).ordering
    auc = np.empty((len(order), len(stops)))
    for k in range(len(order)):
        own = min(k, len(events) - 1)
        subjects = order[k], last_of_tie[k], events[own], control
        auc[k, ascending] = sweep(subjects, stops, tiers.edges[own], tiers.observed[own])
    return auc


def sweep(subjects: _Subjects, stops: Array, edges: Array, observed: Floats) -> Floats:
    """One score's AUC at ascending horizons, each given as the number of exits up to it."""
    n, levels = len(subjects[0]), len(stops).bit_length()
    entries = (
        np.empty(n, np.uint32),
        np.empty((n, 2)),
        np.empty(n, bool),
        np.empty(len(stops) + 1, np.intp),
    )
    trees = np.empty((2, 2 << levels)), np.empty((2, 1 << levels, levels))
    sums = np.empty((4, 1 << levels, 2))
    _sweep(subjects, stops, edges, observed, np.empty(n, np.uint32), entries, trees, sums)
    return sums[0, : len(stops), 0]


@kernel
def _sweep(
    subjects: _Subjects,
    stops: Array,
    edges: Array,
    observed: Floats,
    bin_of: Rows,
    entries: _Entries,
    trees: tuple[Floats, Floats],
    sums: Floats,
) -> None:
    """Leaves the AUC at each horizon in `sums[0, :, 0]`."""
    order, last_of_tie, case, control = subjects
    bins, roles, ends_tie = entries[0], entries[1], entries[2]
    # By horizon: (concordant, discordant) pairs, and the (case, control) weight of some tiers.
    pairs, own_pairs, own, lower = sums[0], sums[1], sums[2], sums[3]
    horizons = len(observed)
    for h in range(horizons + 1):
        bin_of[stops[h - 1] if h else 0 : stops[h] if h < horizons else len(order)] = h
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
            own[h, 1], later = later / observed[h, t], later + own[h, 1]
        cases = 0.0
        for h in range(horizons):
            cases += own[h, 0]
            pairs[h, 0] += own_pairs[h, 0] / observed[h, t] + cases * lower[h, 1]
            pairs[h, 1] += own_pairs[h, 1] / observed[h, t] + own[h, 1] * lower[h, 0]
            lower[h, 0] += cases
            lower[h, 1] += own[h, 1]
    for h in range(horizons):
        pairs[h, 0] /= pairs[h, 0] + pairs[h, 1]


@kernel
def _arrange(
    order: Rows,
    last_of_tie: Flags,
    bin_of: Rows,
    case: Floats,
    control: Floats,
    entries: _Entries,
) -> int:
    """List bins and (case, control) weights in score order, and return the list's length.

    Tied scores that share a bin become one entry.
    """
    bins, roles, ends_tie, latest = entries
    for b in range(len(latest)):
        latest[b] = -1
    count = first_of_tie = 0
    for i in range(len(order)):
        j, at = order[i], np.uint64(count)
        own, weight = bin_of[j], control[j] if len(control) else 1.0
        if last_of_tie[i] and first_of_tie == count:
            bins[at], roles[at, 0], roles[at, 1], ends_tie[at] = own, case[j], weight, True
            first_of_tie = count = count + (weight > 0)
            continue
        if latest[own] < first_of_tie:
            bins[at], roles[at, 0], roles[at, 1], ends_tie[at] = own, 0, 0, False
            latest[own] = count
            count += 1
        roles[np.uint64(latest[own]), 0] += case[j]
        roles[np.uint64(latest[own]), 1] += weight
        if last_of_tie[i]:
            ends_tie[count - 1], first_of_tie = True, count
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
