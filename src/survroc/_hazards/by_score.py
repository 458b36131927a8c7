"""The default censoring model: Kaplan–Meier within groups of the score.

The code calls those groups *tiers*. A tier that runs low joins a neighbour, and tiers that have
joined form a *pool*. A subject's current weight is its own weight times its tier's multiplier.
"""

from functools import partial
from typing import Any, Self

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows, lazy, shallow_copy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, crossed
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import NEAR_ZERO, Censoring, Fitted, Fitter, Spans, Steps, Tiers
from survroc._hazards.delayed_entry import DelayedEntryFit, EntryPlan, continues
from survroc._hazards.kaplan_meier import KaplanMeier, within_strata

LEAST_AT_RISK = 10
_NO_NEIGHBOUR = 1 << 62


class ByScore(Censoring):
    """Censoring that may depend on the score in any way. This is the default.

    The n subjects are cut into about n^(1/3) groups by the rank of the score. When a subject is
    censored, its weight passes to those still at risk in its own group. A group with fewer than
    10 at risk first joins its smaller neighbour. Each score has its own groups, so its estimate is
    the same alone as beside other scores. Start–stop rows have one group in each stratum.

    Parameters
    ----------
    strata : column, optional
        A label for each subject, such as the study site. Groups are formed within each stratum.
        This changes the weights alone: to compare subjects within a site, use `within=`.

    References
    ----------
    Blanche, Dartigues and Jacqmin-Gadda (2013). Review and comparison of ROC curve estimators for
    a time-dependent outcome with marker-dependent censoring. *Biometrical Journal* 55, 687–704.
    """

    _uses_scores = _weighs_each_score = True
    _whole_follow_up = False

    def __init__(self, strata: Any = None) -> None:
        self._strata = strata

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        if cohort.entry is not None and continues(cohort).any():
            # A subject whose score changes leaves its group without being censored.
            return KaplanMeier()._bind(cohort, times)
        plan = _Plan(cohort, times)
        if cohort.entry is None:
            return partial(ByScoreFit, plan)
        return partial(_with_entry, plan, EntryPlan(cohort, plan.first, plan.description))


def _with_entry(plan: "_Plan", entries: EntryPlan, scores: Scores, weight: Floats) -> Fitted:
    tier, _ = scores.kept(plan, partial(_tiers_of, plan, scores))
    return DelayedEntryFit(entries, tier, weight, LEAST_AT_RISK)


class _Plan:
    """All that the scores do not decide: who is ranked with whom, and into how many tiers."""

    def __init__(self, cohort: Cohort, times: Floats) -> None:
        self.cohort, strata, n = cohort, cohort.strata, cohort.size
        self.splits = cohort.time.searchsorted(np.sort(times), "right")
        present = cohort.weight > 0
        sizes = np.bincount(strata.codes, present) if strata else np.count_nonzero(present)
        # An odd count puts no boundary at the median, so reversing a score mirrors its tiers.
        counts = 2 * (np.cbrt(np.atleast_1d(sizes)) // 2).astype(np.intp) + 1
        self.first = np.append(0, counts.cumsum())
        self.stratum_of_tier = np.arange(len(counts)).repeat(counts)
        groups = "groups" if len(counts) > 1 else f"up to {counts[0]} groups"
        self.description = f"Kaplan–Meier in {groups} of the score{within_strata(len(counts))}"

        # Subjects without weight are ranked apart, so that they move nobody's tier.
        absent = None if present.all() else Factor((~present).astype(np.intp), (0, 1))
        self.blocks = crossed(strata, cohort.folds, absent)
        self.starts = self.blocks.starts if self.blocks else np.array([0, n])
        self.stratum_of_block = np.zeros(len(self.starts) - 1, np.intp)
        if strata and self.blocks:
            self.stratum_of_block[self.blocks.codes] = strata.codes

        self.tied = np.empty(n, np.uint32)
        _count_tied_censorings(cohort.time, cohort.status, self.tied)

    def exits(self, horizons: Floats) -> tuple[Array, Array]:
        """How many subjects with weight are censored by each horizon, and how many outlast it."""
        splits = self.cohort.time.searchsorted(horizons, "right")
        censored, absent = self._censored_and_absent
        later = self.cohort.size - splits - (len(absent) - absent.searchsorted(splits))
        return censored.searchsorted(splits), later

    @lazy
    def _censored_and_absent(self) -> tuple[Array, Array]:
        present = self.cohort.weight > 0
        return np.flatnonzero((self.cohort.status == CENSORED) & present), np.flatnonzero(~present)


class ByScoreFit(Fitted):
    fixed = False
    refitted = True

    def __init__(self, plan: _Plan, scores: Scores, weight: Floats) -> None:
        self.cohort, self.weight, self._plan = plan.cohort, weight, plan
        tiers, self.description = int(plan.first[-1]), plan.description
        self._tier, self._edges = scores.kept(plan, partial(_tiers_of, plan, scores))

        shape = self._tier.shape
        self.at_exit, self._jump, self._rest = (np.empty(shape) for _ in range(3))
        self._reach, self._crossed = np.empty((*shape, 2), np.uint16), np.empty(shape, np.float32)
        self._size = np.empty((shape[0], tiers), np.intp)
        _pass_weight_on(
            (self._tier, self._jump, self._reach),
            (self.cohort.status, plan.tied, weight),
            (plan.first[plan.stratum_of_tier], plan.first[plan.stratum_of_tier + 1]),
            (np.empty((6, tiers + 1), np.intp), np.empty((3, tiers))),
            (self.at_exit, self._rest, self._crossed, self._size),
        )
        self._at_horizons = np.empty(0, np.intp), np.empty((shape[0], 0, tiers))
        if 0 < len(plan.splits) * tiers <= plan.cohort.size:  # One pass then serves every horizon.
            self._multipliers(plan.splits)

    def of(self, scores: slice) -> Self:
        if scores.stop - scores.start >= len(self._tier) or len(self._tier) == 1:
            return self
        part = shallow_copy(self)
        vars(part).update(
            (name, value[scores])
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray) and value.ndim > 1
        )
        part._at_horizons = self._at_horizons[0], self._at_horizons[1][scores]
        return part

    def at_risk(self, horizon: float) -> Floats:
        split, out = self.cohort.split(horizon), np.empty(self._tier.shape)
        _weigh_later(self._tier, self.weight, self._multiplier(split), split, out)
        return out

    def observed(self, horizon: float) -> Floats:
        return np.take_along_axis(
            self._observed_by_tier(np.array([horizon]))[:, 0], self._tier, axis=1
        )

    def positivity(self, horizons: Floats) -> Floats:
        observed, splits = self._observed_by_tier(horizons), self._splits(horizons)
        shares = np.zeros((3, *observed.shape[:2]))
        if observed.min() < NEAR_ZERO:
            share = self._size[:, None] / max(1, self._size[0].sum())
            shares[:2] = (np.array([observed < NEAR_ZERO, observed == 0]) * share).sum(axis=3)
        shares[2] = self._crossed[:, splits - 1] * (splits > 0)
        return shares

    def unseen_variance(self, horizons: Floats) -> Floats:
        """Each further pool uses up one subject at risk, to the extent that it is censored."""
        censored, at_risk = self._plan.exits(horizons)
        at_risk = np.maximum(at_risk, 1)
        pools = np.minimum((self._size > 0).sum(axis=1, keepdims=True), at_risk / LEAST_AT_RISK)
        further = np.maximum(pools - (len(self._plan.first) - 1), 0)
        return np.asarray(further * censored / (censored + at_risk) / at_risk)

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        return self._carry_back(d_case, d_non_case, np.empty(0), spans)

    def steps(self) -> Steps:
        return Steps(self._tier[0], self._jump[0], self._reach[0], self._plan.first)

    def through_steps(self, d_jump: Floats) -> Floats:
        n, none = len(d_jump), np.zeros((1, len(d_jump)))
        return np.asarray(self._carry_back(none, none, d_jump, Spans(n, n, n, np.inf))[0])

    def tiers(self, horizons: Floats) -> Tiers | None:
        if self._plan.blocks:
            return None
        return Tiers(self._edges, 1 / self._multipliers(self._splits(horizons)), self._tier)

    def _carry_back(
        self, d_case: Floats, d_non_case: Floats, d_jump: Floats, spans: Spans
    ) -> Floats:
        out = np.empty(d_case.shape)
        _carry_back(
            (self._tier, self._jump, self._reach),
            (self.weight, self._rest, self._multiplier(spans.stop)),
            (d_case, d_non_case, d_jump),
            spans[:3],
            np.empty((4, self._size.shape[1])),
            out,
        )
        return out

    def _splits(self, horizons: Floats) -> Array:
        return self.cohort.time.searchsorted(horizons, "right")

    def _observed_by_tier(self, horizons: Floats) -> Floats:
        """Shaped (scores, horizons, tiers). A stratum that has closed is observed no longer."""
        cohort, closes = self.cohort, np.array([self.censored_from])
        if cohort.strata:
            ends = np.full(cohort.strata.count, np.inf)
            ends[cohort.strata.codes[cohort.closing]] = cohort.time[cohort.closing]
            closes = ends[self._plan.stratum_of_tier]
        return np.asarray((horizons[:, None] < closes) / self._multipliers(self._splits(horizons)))

    def _multiplier(self, split: int) -> Floats:
        return self._multipliers(np.array([split])).reshape(len(self._tier), -1)

    def _multipliers(self, splits: Array) -> Floats:
        """Each tier's multiplier once each of these ascending numbers of subjects has left."""
        known, table = self._at_horizons
        place = known.searchsorted(splits)
        if place[-1] < len(known) and (known[place] == splits).all():
            return table.take(place, axis=1)
        table = np.empty((len(self._tier), len(splits), self._size.shape[1]))
        _replay((self._tier, self._jump, self._reach), splits, table)
        if not len(known):
            self._at_horizons = splits, table
        return table


def _tiers_of(plan: _Plan, scores: Scores) -> tuple[Rows, Array]:
    """Each subject's tier and, for a single block, where each tier starts in the score order."""
    ordering = scores.ordering
    if plan.blocks:
        ordering = ordering.within(plan.blocks.codes, plan.starts)
    tier = np.empty(ordering.order.shape, np.uint32)
    edges = np.zeros((len(tier), plan.first[-1] + 1), np.intp)
    _cut(*ordering, plan.starts, plan.stratum_of_block, plan.first, tier, edges)
    return tier, edges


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
    run = 0
    for i in range(len(time) - 1, -1, -1):
        run = (run + 1) * (status[i] == CENSORED)
        continues = (i > 0) & (time[i - 1] == time[i]) & (status[i - 1] == CENSORED)
        tied[i] = 0 if continues else run
        run *= continues


Path = tuple[Rows, Floats, Array]  # `tier`, `jump` and `reach`, as in `Steps`, for each score.


@kernel
def _pass_weight_on(
    path: Path,
    subjects: tuple[Array, Rows, Floats],
    stratum_bounds: tuple[Array, Array],
    scratch: tuple[Array, Floats],
    out: tuple[Floats, Floats, Array, Array],
) -> None:
    """Walk forward in time, and pass each censored subject's weight to the rest of its pool.

    `rest` gets the weight that receives it: subject weights in a lone tier, and current weights in
    a pool. `crossed` gets the share of all weight that is, by then, outside its first tier.
    """
    status, tied, weight = subjects
    counts, reals = scratch
    at_risk, low, high = counts[0], counts[1], counts[2]
    multiplier, left, gained = reals[0], reals[1], reals[2]
    n, tiers = len(weight), len(left)
    for k in range(len(path[0])):
        tier, jump, reach = path[0][k], path[1][k], path[2][k]
        at_exit, rest, crossed, size = out[0][k], out[1][k], out[2][k], out[3][k]
        counts[:] = 0
        reals[:] = 0
        for i in range(n - 1, -1, -1):
            rest[i] = left[tier[i]]
            left[tier[i]] += weight[i]
            at_risk[tier[i]] += weight[i] > 0
        total = moved = 0.0
        for t in range(tiers):
            low[t], high[t], multiplier[t], size[t] = t, t + 1, 1.0, at_risk[t]
            total += left[t]

        for i in range(n):
            own = tier[i]
            if (tied[i] > 1) | ((tied[i] == 1) & (at_risk[own] < LEAST_AT_RISK)):
                _join(tier[i : i + tied[i]], weight[i : i + tied[i]], stratum_bounds, counts)
            at_risk[own] -= weight[i] > 0
            left[own] = rest[i]
            lost = weight[i] * (status[i] == CENSORED)  # A branch here would often be mispredicted.
            at_exit[i] = (weight[i] - lost) * multiplier[own]
            reach[i, 0], reach[i, 1] = own - low[own], high[own] - own - 1
            if high[own] - low[own] == 1:
                jump[i] = 1 + (lost / rest[i] if rest[i] > 0 else 0.0)
                multiplier[own] *= jump[i]
            else:
                jump[i] = 1.0
                if lost > 0:
                    lost *= multiplier[own]
                    pool = 0.0
                    for t in range(low[own], high[own]):
                        pool += left[t] * multiplier[t]
                    rest[i] = pool
                    if pool > 0:
                        jump[i] = 1 + lost / pool
                        for t in range(low[own], high[own]):
                            before = abs(gained[t])
                            gained[t] += lost * (left[t] * multiplier[t] / pool - (t == own))
                            moved += (abs(gained[t]) - before) / (2 * total)
                            multiplier[t] *= jump[i]
            crossed[i] = moved


@kernel
def _join(tier: Rows, weight: Floats, stratum_bounds: tuple[Array, Array], counts: Array) -> None:
    """Before these tied censorings, join each pool that is too small to its smaller neighbour.

    Joins are decided together and equal neighbours are both joined, so that neither the order of
    the rows nor the direction of the score matters.
    """
    at_risk, low, high = counts[0], counts[1], counts[2]
    leaving, touched, open_below = counts[3], counts[4], counts[5]
    found = 0
    for i in range(len(tier)):
        if weight[i] > 0:
            touched[found] = tier[i]
            found += leaving[tier[i]] == 0
            leaving[tier[i]] += 1
    joined = True
    while joined:
        joined = False
        for t in touched[:found]:
            start, stop = low[t], high[t]
            present = _total(at_risk, start, stop)
            if present >= LEAST_AT_RISK and _total(leaving, start, stop) < present:
                continue
            below = above = _NO_NEIGHBOUR
            if start > stratum_bounds[0][t]:
                below = _total(at_risk, low[start - 1], start)
            if stop < stratum_bounds[1][t]:
                above = _total(at_risk, stop, high[stop])
            if min(below, above) < _NO_NEIGHBOUR:
                joined = True
                open_below[start] |= below <= above
                open_below[stop] |= above <= below
        for t in touched[: found if joined else 0]:
            start, stop = t, t + 1
            while open_below[start]:
                start -= 1
            while open_below[stop]:
                stop += 1
            for member in range(start, stop):
                low[member], high[member] = start, stop
    for t in touched[:found]:
        leaving[t] = 0


@kernel
def _total(counts: Array, start: int, stop: int) -> int:
    total = 0
    for count in counts[start:stop]:
        total += count
    return total


@kernel
def _replay(path: Path, splits: Array, out: Floats) -> None:
    """Each tier's multiplier at each of the ascending `splits`."""
    for k in range(len(out)):
        tier, jump, reach = path[0][k], path[1][k], path[2][k]
        for h in range(len(splits)):
            multiplier = out[k, h]
            for t in range(len(multiplier)):
                multiplier[t] = out[k, h - 1, t] if h else 1.0
            for i in range(np.uint64(splits[h - 1] if h else 0), np.uint64(splits[h])):
                if reach[i, 0] + reach[i, 1] == 0:
                    multiplier[tier[i]] *= jump[i]
                elif jump[i] > 1:
                    for t in range(tier[i] - reach[i, 0], tier[i] + reach[i, 1] + 1):
                        multiplier[t] *= jump[i]


@kernel
def _weigh_later(tier: Rows, weight: Floats, multiplier: Floats, split: int, out: Floats) -> None:
    for k in range(len(out)):
        out[k, :split] = 0
        tiers, weights, later = tier[k, split:], weight[split:], out[k, split:]
        for i in range(len(later)):
            later[i] = weights[i] * multiplier[k, tiers[i]]


@kernel
def _carry_back(
    path: Path,
    weights: tuple[Floats, Floats, Floats],
    derivatives: tuple[Floats, Floats, Floats],
    spans: tuple[int, int, int],
    scratch: Floats,
    out: Floats,
) -> None:
    """The derivative through `_pass_weight_on`, with the tiers and joins held fixed.

    Backwards in time, `stake` is the derivative in the log weight of all who remain in each tier.
    A censored subject's derivative is its share of its pool's stake. Then, forwards, those who
    received its weight give up as much, since their own weight diluted what it passed on.
    `d_jump`, unless it is empty, adds to the stake at each step.
    """
    weight = weights[0]
    start, split, stop = np.uint64(spans[0]), np.uint64(spans[1]), np.uint64(spans[2])
    stake, event_free, left, multiplier = scratch[0], scratch[1], scratch[2], scratch[3]
    n, tiers, d_jump, one = np.uint64(len(weight)), len(stake), derivatives[2], np.uint64(1)
    for row in range(len(out)):
        k = row if len(path[0]) > 1 else 0
        tier, jump, reach, rest = path[0][k], path[1][k], path[2][k], weights[1][k]
        d_case, d_non_case, result = derivatives[0][row], derivatives[1][row], out[row]
        for t in range(tiers):
            stake[t] = event_free[t] = left[t] = 0.0
            multiplier[t] = weights[2][k, t]
        for i in range(stop, n):
            event_free[tier[i]] += d_non_case[i]
            left[tier[i]] += weight[i]

        for back in range(stop):
            i = stop - one - np.uint64(back)  # type: ignore[assignment]
            own = tier[i]
            if i + one == split:  # Only earlier censorings raise the weights of the event-free.
                for t in range(tiers):
                    stake[t] += event_free[t]
            passed = d_jump[i] if len(d_jump) else 0.0
            if reach[i, 0] + reach[i, 1] == 0:
                passed = (passed + stake[own]) * (1 - 1 / jump[i])
            elif jump[i] > 1:
                low, high = own - reach[i, 0], own + reach[i, 1] + 1
                for t in range(low, high):
                    passed += stake[t]
                passed *= 1 - 1 / jump[i]
                shrink, per_weight = 1 / jump[i], passed / rest[i]
                for t in range(low, high):
                    multiplier[t] *= shrink
                    stake[t] -= per_weight * left[t] * multiplier[t]
                stake[own] += passed
            else:
                passed = 0.0
            result[i] = passed
            left[own] += weight[i]
            if i >= split:
                stake[own] += d_case[i]
                event_free[own] += d_non_case[i]
            else:
                stake[own] += d_case[i] + (d_non_case[i] if i >= start else 0.0)

        given_up = stake
        for t in range(tiers):
            given_up[t], multiplier[t] = 0.0, 1.0
        for i in range(stop):
            own, passed = tier[i], result[i]
            direct = d_case[i] + (d_non_case[i] if i >= start else 0.0)
            result[i] = direct + passed - weight[i] * given_up[own]
            if reach[i, 0] + reach[i, 1] == 0:
                given_up[own] += passed / rest[i] if rest[i] > 0 else 0.0
                multiplier[own] *= jump[i]
            elif jump[i] > 1:
                per_weight = passed / rest[i]
                for t in range(own - reach[i, 0], own + reach[i, 1] + 1):
                    given_up[t] += per_weight * multiplier[t]
                    multiplier[t] *= jump[i]
        for i in range(stop, n):
            result[i] = d_non_case[i] - weight[i] * given_up[tier[i]]
