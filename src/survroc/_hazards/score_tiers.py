"""The groups of the score that `ByScore` works in, which the code calls *tiers*.

A tier that runs low joins a neighbour for good, and tiers that have joined form a *pool*. All of
this rests on counts alone, so derivatives in the weights hold it fixed.
"""

from itertools import accumulate

import numpy as np

from survroc._base.compiled import kernel, signed, unsigned
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, crossed
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.kaplan_meier import within_strata

LEAST_AT_RISK = 10
_NO_NEIGHBOUR = 1 << 62


def _tier_count(size: float) -> int:
    """An odd count puts no boundary at the median, so reversing a score mirrors its tiers."""
    return 2 * int((size + 0.5) ** (1 / 3) / 2) + 1


class TierPlan:
    """All that the scores do not decide: who is ranked with whom, and into how many tiers."""

    def __init__(self, cohort: Cohort, times: Floats) -> None:
        self.cohort, strata, n = cohort, cohort.strata, cohort.size
        self.splits = sorted(cohort.time.searchsorted(times, "right").tolist())
        present = cohort.weight > 0 if cohort.weighted else None
        if strata:
            sizes = np.bincount(strata.codes, present).tolist()
        else:
            sizes = [n if present is None else np.count_nonzero(present)]
        counts = self.counts = list(map(_tier_count, sizes))
        self.first, self.total = np.array([0, *accumulate(counts)]), sum(counts)
        groups = "groups" if len(counts) > 1 else f"up to {counts[0]} groups"
        self.description = f"Kaplan–Meier in {groups} of the score{within_strata(len(counts))}"

        # Subjects without weight are ranked apart, so that they move nobody's tier.
        absent = None
        if present is not None and not present.all():
            absent = Factor((~present).astype(np.intp), (0, 1))
        self.blocks = crossed(strata, cohort.folds, absent)
        self.starts = self.blocks.starts if self.blocks else np.array([0, n])
        self.stratum_of_block = np.zeros(len(self.starts) - 1, np.intp)
        if strata and self.blocks:
            self.stratum_of_block[self.blocks.codes] = strata.codes

        self.tied = np.empty(n, np.uint32)
        _count_tied_censorings(cohort.time, cohort.status, self.tied)

    def tiers(self, scores: Scores) -> tuple[Rows, Array]:
        """Each subject's tier and, for a single block, where each starts in the score order."""

        def cut() -> tuple[Rows, Array]:
            ordering = scores.ordering
            if self.blocks:
                ordering = ordering.within(self.blocks.codes, self.starts)
            tier = np.empty(ordering.order.shape, np.uint32)
            edges = np.zeros((len(tier), self.total + 1), np.intp)
            _cut(*ordering, self.starts, self.stratum_of_block, self.first, tier, edges)
            return tier, edges

        return scores.kept(self, cut)

    def pools(self, tier: Rows, weight: Floats) -> tuple[Rows, Floats]:
        """For each score: the censorings that happen in a pool, and the size of each tier.

        A censoring is listed as (its step, the pool's lowest tier, its highest + 1), and the list
        is filled out with the number of steps. It is short, so passes run plain loops between its
        entries.
        """
        count, n = tier.shape
        pools, size = np.empty((count, n + 1, 3), np.uint32), np.empty((count, self.total))
        counts = np.empty((8, self.total + 1), np.intp)
        subjects = self.cohort.status, self.tied, weight
        longest = _find_pools(tier, subjects, self.first, counts, pools, size)
        return pools[:, : longest + 1].copy(), size


@kernel
def _cut(
    order: Rows,
    last_of_tie: Flags,
    starts: Array,
    stratum: Array,
    first: Array,
    tier: Rows,
    edges: Array,
) -> None:
    """A run of ties goes whole to the tier of its middle or, from a boundary, to the inner one."""
    for k in range(len(order)):
        for block in range(len(stratum)):
            subjects = order[k, starts[block] : starts[block + 1]]
            last = last_of_tie[k, starts[block] : starts[block + 1]]
            lowest, n = first[stratum[block]], len(subjects)
            count = first[stratum[block] + 1] - lowest
            done = run_start = run_stop = 0
            for boundary in range(1, count + 1):
                place, edge = boundary * n // count, n
                if place < n:
                    if place >= run_stop:
                        run_start, run_stop = place, place + 1
                        while run_start > 0 and not last[run_start - 1]:
                            run_start -= 1
                        while not last[run_stop - 1]:
                            run_stop += 1
                    past = (run_start + run_stop) * count - 2 * boundary * n
                    above = past > 0 or (past == 0 and 2 * boundary < count)
                    edge = run_start if above else run_stop
                for j in subjects[done:edge]:
                    tier[k, j] = lowest + boundary - 1
                done = edges[k, lowest + boundary] = edge


@kernel
def _count_tied_censorings(time: Floats, status: Array, tied: Rows) -> None:
    """At the first censoring of each time, how many there are. Elsewhere 0."""
    run, one = 0, unsigned(1)
    for back in range(1, len(time)):
        i = unsigned(len(time) - back)
        goes_on = signed((time[i - one] == time[i]) & (status[i - one] == CENSORED))
        run = (run + 1) & -signed(status[i] == CENSORED)  # Branches would often be mispredicted.
        tied[i], run = run & (goes_on - 1), run & -goes_on
    tied[0] = (run + 1) * (status[0] == CENSORED)


@kernel
def _find_pools(
    tiers: Rows,
    subjects: tuple[Array, Rows, Floats],
    first: Array,
    counts: Array,
    pools: Rows,
    size: Floats,
) -> int:
    """Gives the length of the longest list."""
    (status, tied, weight), n, longest = subjects, tiers.shape[1], 0
    at_risk, low, high = counts[0], counts[1], counts[2]  # `_join` names the other rows.
    for k in range(len(tiers)):
        tier, found = tiers[k], 0
        counts[5, first[-1]] = 0
        for s in range(len(first) - 1):
            for t in range(first[s], first[s + 1]):
                at_risk[t] = counts[3, t] = counts[5, t] = 0
                low[t], high[t], counts[6, t], counts[7, t] = t, t + 1, first[s], first[s + 1]
        for i in range(n):
            at_risk[tier[i]] += weight[i] > 0
        for t in range(first[-1]):
            size[k, t] = at_risk[t]
        for i in range(n):
            own = tier[i]
            if (tied[i] > 1) | (at_risk[own] < LEAST_AT_RISK) | (high[own] - low[own] > 1):
                if (tied[i] > 1) | ((tied[i] == 1) & (at_risk[low[own]] < LEAST_AT_RISK)):
                    _join(tier[i : i + tied[i]], weight[i : i + tied[i]], counts)
                pools[k, found, 0], pools[k, found, 1], pools[k, found, 2] = i, low[own], high[own]
                found += (status[i] == CENSORED) & (weight[i] > 0) & (high[own] - low[own] > 1)
            at_risk[low[own]] -= weight[i] > 0
        pools[k, found, 0], longest = n, found if found > longest else longest
    for k in range(len(tiers)):
        ended = False
        for p in range(longest + 1):
            ended = ended or pools[k, p, 0] == n
            if ended:
                pools[k, p, 0] = pools[k, p, 1] = pools[k, p, 2] = n
    return longest


@kernel
def _join(tier: Rows, weight: Floats, counts: Array) -> None:
    """Before these tied censorings, join each pool that is too small to its smaller neighbour.

    Joins are decided together and equal neighbours are both joined, so that neither the order of
    the rows nor the direction of the score matters. A pool keeps its counts at its lowest tier.
    """
    at_risk, low, high = counts[0], counts[1], counts[2]
    leaving, touched, open_below = counts[3], counts[4], counts[5]
    stratum_start, stratum_stop = counts[6], counts[7]
    found = 0
    for i in range(len(tier)):
        if weight[i] > 0:
            pool = touched[found] = low[tier[i]]
            found += leaving[pool] == 0
            leaving[pool] += 1
    joined = True
    while joined:
        joined = False
        for t in touched[:found]:
            start, stop = low[t], high[t]
            if at_risk[start] >= LEAST_AT_RISK and leaving[start] < at_risk[start]:
                continue
            below = at_risk[low[start - 1]] if start > stratum_start[t] else _NO_NEIGHBOUR
            above = at_risk[stop] if stop < stratum_stop[t] else _NO_NEIGHBOUR
            if below < _NO_NEIGHBOUR or above < _NO_NEIGHBOUR:
                joined = True
                open_below[start] |= below <= above
                open_below[stop] |= above <= below
        for t in touched[: found if joined else 0]:
            start, stop = t, t + 1
            while open_below[start]:
                start -= 1
            while open_below[stop]:
                stop += 1
            low[start], high[start] = start, stop
            for member in range(start + 1, stop):
                at_risk[start] += at_risk[member]
                leaving[start] += leaving[member]
                low[member], high[member], at_risk[member], leaving[member] = start, stop, 0, 0
    for t in touched[:found]:
        leaving[low[t]] = 0
