"""The sweep: the cumulative AUC at m horizons in O(n log m), where one at a time takes O(n m).

Number the horizons from 0. A subject's *bin* is the first horizon at or after its exit, or m if it
outlasts them all. So at horizon h the events in bins up to h are the cases, and everyone in a later
bin is a control. With score R, the AUC there is concordant / (concordant + discordant), where

    concordant(h) = Σᵢ Σⱼ caseᵢ controlⱼ 1{Rᵢ > Rⱼ} 1{binᵢ ≤ h < binⱼ},

and discordant(h) has Rᵢ < Rⱼ. A tie adds half to each. Here caseᵢ is i's inverse probability weight
as a case, or 0 if it has no event, and controlⱼ is j's weight as a control.

Halve the bins again and again, to make a binary tree. Any two bins a < b are parted at just one
node, with a in its left half and b in its right half, which starts at bin s. The pair counts at
horizons a to s − 1, a range that depends only on the case, and at s to b − 1, which depends only on
the control. So pairs never need to be listed. At each level of the tree, a subject needs only its
total weight of pairs with the other half of its node. One pass up the scores and one down find
those totals (`_meet`), and running sums add them to their horizons (`_spread`).

For example, take three horizons, no censoring, and five subjects in rising order of score:

    subject   A  B  C  D  E
    bin       3  1  2  0  1

    node        concordant pairs                                horizon 0   1   2
    0 1 | 2 3   case D has 2 (A, C), at horizons 0 to s − 1 = 1         2   2
                cases B (A) and E (A, C) have 3, from 1 on                  3
                control A has 3 (B, D, E), from s = 2 to its bin − 1            3
                control C has 2 (D, E), but is no control at s = 2
    0 | 1       case D has 1 (B)                                        1
    2 | 3       case C has 1 (A)                                                1
                concordant                                              3   5   4
                of all pairs                                            4   6   4

>>> from survroc import Surv, time_dependent_auc
>>> time_dependent_auc(Surv.right([4, 2, 3, 1, 2], [1] * 5), [1, 2, 3, 4, 5], times=[1, 2, 3])
array([0.75      , 0.83333333, 1.        ])

A control's weight has the factor 1 / G(h), which changes with the horizon. That factor is the same
throughout a *tier*, a range of the score with one censoring curve. So each tier is swept without
it, and its totals are then divided by its G(h). In a pair from two tiers, the higher tier has the
higher score, so those pairs need only each tier's total weight of cases and of controls.

Nothing is ever subtracted, so a late horizon with few pairs keeps its full precision.
"""

import numpy as np

from survroc._base.compiled import kernel, unsigned
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._weights.study import Study

# The score order, which of its places end a tie, and the weights as a case and as a control.
_Subjects = tuple[Rows, Flags, Floats, Floats]
# Stands for control weights that are all 1, which saves a miss of the cache for each subject.
_ALL_ONE = np.empty(0)
# An entry is a subject, or tied subjects in one bin. Each has a bin and a (case, control) weight.
_Entries = tuple[Rows, Floats]


def auc_at_every_horizon(study: Study) -> Floats:
    tiers, events, stops = study.tiers, study.nested_cases, study.splits
    assert tiers
    unweighted = study.weight is study.cohort.weight and not study.cohort.weighted
    control = _ALL_ONE if unweighted else study.weight
    order, last_of_tie = study.scores.at(0).ordering
    auc = np.empty((len(order), len(stops)))
    n, levels = study.cohort.size, len(stops).bit_length()
    entries = np.empty(2 * n, np.uint32), np.empty((2 * n, 2))
    scratch = np.empty(n + (1 << levels), np.uint32)
    trees = np.empty((2, 2 << levels)), np.empty((2 << levels, levels))
    for k in range(len(order)):
        own, sums = min(k, len(events) - 1), np.zeros((3, 1 << levels, 2))
        subjects = order[k], last_of_tie[k], events[own], control
        edges, observed = tiers.edges[own], tiers.observed[own]
        _sweep(subjects, stops, edges, observed, scratch, entries, trees, sums)
        auc[k, study.ascending] = sums[0, : len(stops), 0]
    return auc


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
    """Leaves one score's AUCs in `sums[0, :, 0]`. `stops` counts the exits up to each horizon."""
    order, last_of_tie, case, control = subjects
    (bins, roles), (seen, met) = entries, trees
    n, horizons = len(order), len(stops)
    bin_of, latest = scratch[:n], scratch[n:]
    # By horizon: the (concordant, discordant) pairs so far and within this tier, and the
    # (case, control) weight of the lower tiers.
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
        _meet(bins[:used], roles, seen, met)
        _spread(met, own_pairs)
        for h in range(horizons):
            # The tier's cases are in the left siblings on the way from bin h + 1 to the root, and
            # its controls in the right siblings on the way from bin h.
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
    `latest` holds, for each bin, the place just past its last tied entry.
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
def _meet(bins: Rows, roles: Floats, seen: Floats, met: Floats) -> None:
    """Sum, by bin and level, the pairs that entries form with lower and with higher scores.

    They fill the first and the second half of `met`. `seen` is the weight met so far in each node,
    on the way up the scores and on the way down. Node v has the children 2v and 2v + 1, so its
    sibling is `v ^ 1`, and `v & 1` picks the case's weight on the left and the control's on the
    right.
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
    """Add each bin's pairs to the horizons between that bin and the middle of its node."""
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
