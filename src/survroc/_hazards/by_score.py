"""The default censoring model: Kaplan–Meier within groups of the score.

Those groups are *tiers*, and tiers that have joined are a *pool*. A subject's current weight is its
own weight times its tier's multiplier.
"""

from bisect import bisect_left
from functools import partial
from typing import Any, Self

import numpy as np

from survroc._base.compiled import kernel, signed, unsigned
from survroc._base.types import Array, Floats, Rows, lazy
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import (
    NEAR_ZERO,
    Censoring,
    Fitted,
    Fitter,
    Spans,
    Steps,
    Tiers,
    Traits,
)
from survroc._hazards.delayed_entry import DelayedEntryFit, EntryPlan
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._hazards.score_tiers import LEAST_AT_RISK, TierPlan

_NO_JUMPS = np.empty(0)
# For each score: `tier` and `jump`, as in `Steps`, and the pools of `TierPlan.pools`.
Path = tuple[Rows, Floats, Rows]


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

    def __init__(self, strata: Any = None) -> None:
        self._strata = strata

    @property
    def _traits(self) -> Traits:
        columns = self._strata is not None
        return Traits(
            "each", "product limit", columns, landmarks=True, delayed_entry=True, any_time=True
        )

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        if cohort.is_start_stop:
            # A subject whose score changes leaves its group without being censored.
            return KaplanMeier()._bind(cohort, times)
        plan = TierPlan(cohort, times)
        if cohort.entry is None:
            return partial(ByScoreFit, plan)
        return partial(_with_entry, plan, EntryPlan(cohort, plan.first, plan.description))


def _with_entry(plan: TierPlan, entries: EntryPlan, scores: Scores, weight: Floats) -> Fitted:
    tier, _ = plan.tiers(scores)
    return DelayedEntryFit(entries, tier, weight, LEAST_AT_RISK)


class ByScoreFit(Fitted):
    fixed = False
    refitted = True

    def __init__(self, plan: TierPlan, scores: Scores, weight: Floats) -> None:
        self.cohort, self.weight, self._plan = plan.cohort, weight, plan
        tiers, self.description = plan.total, plan.description
        self._tier, self._edges = plan.tiers(scores)
        shape = count, n = self._tier.shape
        self._pools, self._size = plan.pools(self._tier, weight)
        self.at_exit, self._jump, self._rest = np.empty(shape), np.empty(shape), np.empty(shape)
        self._crossed = np.zeros(self._pools.shape[:2])
        out = self.at_exit, self._rest, self._crossed
        _pass_weight_on(self._path, self.cohort.status, weight, np.empty((3, tiers)), out)
        self._at_horizons: tuple[list[int], Floats] = [], np.empty((0, count, tiers + 1))
        if 0 < len(plan.splits) * tiers <= n:  # One pass then serves every horizon.
            self._states(plan.splits)

    def of(self, scores: slice) -> Self:
        part = super().of(scores)
        if part is not self:
            part._at_horizons = self._at_horizons[0], self._at_horizons[1][:, scores]
        return part

    def at_risk(self, horizon: float) -> Floats:
        split, out = self.cohort.split(horizon), np.empty(self._tier.shape)
        _weigh_later(self._tier, self.weight, self._state(split), split, out)
        return out

    def observed(self, horizon: float) -> Floats:
        by_tier = (horizon < self._closes) / self._state(self.cohort.split(horizon))[:, :-1]
        return np.take_along_axis(by_tier, self._tier, axis=1)

    def positivity(self, horizons: Floats) -> Floats:
        states = self._states(self.cohort.time.searchsorted(horizons, "right").tolist())
        shares = np.empty((3, len(self._tier), len(horizons)))
        _positivity(np.ascontiguousarray(states), self._size, horizons, self._closes, shares)
        return shares

    def unseen_variance(self, horizons: Floats) -> Floats:
        cohort, out = self.cohort, np.empty((len(self._tier), len(horizons)))
        splits, strata = cohort.time.searchsorted(horizons, "right"), len(self._plan.first) - 1
        _unseen_variance(cohort.status, cohort.weight, splits, self._size, strata, out)
        return out

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        return self._carry_back(d_case, d_non_case, _NO_JUMPS, spans)

    def steps(self) -> Steps:
        tier, pools = self._tier[0], self._pools[0]
        step, low, high = pools[pools[:, 0] < len(tier)].T
        reach = np.zeros((len(tier), 2), np.uint16)
        reach[step, 0], reach[step, 1] = tier[step] - low, high - tier[step] - 1
        return Steps(tier, self._jump[0], reach, self._plan.first)

    def through_steps(self, d_jump: Floats) -> Floats:
        n, none = len(d_jump), np.zeros((1, len(d_jump)))
        return np.asarray(self._carry_back(none, none, d_jump, Spans(n, n, n, np.inf))[0])

    def tiers(self, horizons: Floats, splits: Array) -> Tiers | None:
        if self._plan.blocks:
            return None
        multipliers = self._states(splits.tolist())[..., :-1].swapaxes(0, 1)
        return Tiers(self._edges, np.divide(1, multipliers, order="C"), self._tier)

    @property
    def _path(self) -> Path:
        return self._tier, self._jump, self._pools

    @lazy
    def _closes(self) -> Floats:
        """The time from which each tier is observed no longer, as its stratum has closed."""
        cohort = self.cohort
        ends = np.array([self.censored_from])
        if cohort.strata:
            ends = np.full(cohort.strata.count, np.inf)
            ends[cohort.strata.codes[cohort.closing]] = cohort.time[cohort.closing]
        return ends.repeat(self._plan.counts)

    def _carry_back(
        self, d_case: Floats, d_non_case: Floats, d_jump: Floats, spans: Spans
    ) -> Floats:
        out = np.empty(d_case.shape)
        _carry_back(
            self._path,
            (self.weight, self._rest, self._state(spans.stop)),
            (d_case, d_non_case, d_jump),
            spans[:3],
            np.empty((4, self._size.shape[1])),
            out,
        )
        return out

    def _state(self, split: int) -> Floats:
        return np.asarray(self._states([split])[0])

    def _states(self, splits: list[int]) -> Floats:
        """Once each of these ascending numbers of subjects has left, a row for each score: its
        tiers' multipliers, and then the share of all weight that is outside its first tier."""
        known, table = self._at_horizons
        first = bisect_left(known, splits[0])
        if known[first : first + len(splits)] == splits:
            return table[first : first + len(splits)]
        table = np.empty((len(splits), *table.shape[1:]))
        _replay(self._path, self._crossed, np.array(splits), table)
        if not known:
            self._at_horizons = splits, table
        return table


@kernel
def _pass_weight_on(
    path: Path, status: Array, weight: Floats, scratch: Floats, out: tuple[Floats, Floats, Floats]
) -> None:
    """Walk forward in time, and pass each censored subject's weight to the rest of its pool.

    `rest` gets the weight that receives it: subject weights in a lone tier, and current weights in
    a pool. For each entry of the pools, `crossed` gets the share of all weight that is by then
    outside its first tier.
    """
    tiers, jumps, pools = path
    at_exits, rests, crossed = out
    n, multiplier, left, gained = len(weight), scratch[0], scratch[1], scratch[2]
    for k in range(len(tiers)):
        tier, jump, at_exit, rest = tiers[k], jumps[k], at_exits[k], rests[k]
        for t in range(len(left)):
            multiplier[t], left[t], gained[t] = 1.0, 0.0, 0.0
        for back in range(n):
            i = unsigned(n - 1 - back)
            later = rest[i] = left[tier[i]]
            left[tier[i]] = later + weight[i]
        total = moved = 0.0
        for t in range(len(left)):
            total += left[t]

        done = 0
        for p in range(pools.shape[1]):
            step, low, high = pools[k, p, 0], pools[k, p, 1], pools[k, p, 2]
            for i in range(unsigned(done), step):
                own, later = tier[i], rest[i]
                lost = weight[i] * (status[i] == CENSORED)  # A branch would often be mispredicted.
                rise = jump[i] = 1 + (lost / later if later > 0 else 0.0)
                at_exit[i] = (weight[i] - lost) * multiplier[own]
                multiplier[own], left[own] = multiplier[own] * rise, later
            if step == n:
                break
            own, done, pool = tier[step], step + 1, 0.0
            left[own], lost = rest[step], weight[step] * multiplier[own]
            for t in range(low, high):
                pool += left[t] * multiplier[t]
            growth = lost / pool if pool > 0 else 0.0
            for t in range(low, high):
                before = abs(gained[t])
                gained[t] += growth * (left[t] * multiplier[t] - pool * (t == own))
                moved += abs(gained[t]) - before
                multiplier[t] *= 1 + growth
            at_exit[step], jump[step], rest[step] = 0.0, 1 + growth, pool
            crossed[k, p] = moved / (2 * total)


@kernel
def _replay(path: Path, crossed: Floats, splits: Array, out: Floats) -> None:
    """`ByScoreFit._states` at each of the ascending `splits`."""
    tiers, jumps, pools = path
    for k in range(len(tiers)):
        tier, jump, done, p = tiers[k], jumps[k], 0, 0
        for h in range(len(splits)):
            multiplier = out[h, k]
            for t in range(len(multiplier)):
                multiplier[t] = out[h - 1, k, t] if h else 1.0
            while True:
                step = signed(pools[k, p, 0])
                for i in range(unsigned(done), unsigned(step if step < splits[h] else splits[h])):
                    multiplier[tier[i]] *= jump[i]
                if step >= splits[h]:
                    break
                for t in range(pools[k, p, 1], pools[k, p, 2]):
                    multiplier[t] *= jump[step]
                done, p = step + 1, p + 1
            done, multiplier[-1] = splits[h], crossed[k, p - 1] if p else 0.0


@kernel
def _positivity(
    states: Floats, size: Floats, horizons: Floats, closes: Floats, out: Floats
) -> None:
    for k in range(len(size)):
        for h in range(len(horizons)):
            everyone = near_zero = zero = 0.0
            for t in range(len(closes)):
                observed = 1 / states[h, k, t] if horizons[h] < closes[t] else 0.0
                everyone += size[k, t]
                near_zero += size[k, t] * (observed < NEAR_ZERO)
                zero += size[k, t] * (observed == 0)
            everyone += everyone == 0
            out[0, k, h], out[1, k, h] = near_zero / everyone, zero / everyone
            out[2, k, h] = states[h, k, -1]


@kernel
def _unseen_variance(
    status: Array, weight: Floats, splits: Array, size: Floats, strata: int, out: Floats
) -> None:
    """Each further pool uses up one subject at risk, to the extent that it is censored."""
    later = censored = done = 0
    for i in range(len(weight)):
        later += weight[i] > 0
    for h in range(len(splits)):
        for j in range(unsigned(done), unsigned(splits[h])):
            later -= weight[j] > 0
            censored += (weight[j] > 0) & (status[j] == CENSORED)
        done, at_risk = splits[h], later if later else 1
        for k in range(len(size)):
            pools = 0.0
            for t in range(size.shape[1]):
                pools += size[k, t] > 0
            further = max(min(pools, at_risk / LEAST_AT_RISK) - strata, 0.0)
            out[k, h] = further * censored / (censored + at_risk) / at_risk


@kernel
def _weigh_later(tier: Rows, weight: Floats, multiplier: Floats, split: int, out: Floats) -> None:
    for k in range(len(out)):
        for i in range(split):
            out[k, i] = 0.0
        for j in range(unsigned(split), unsigned(len(weight))):
            out[k, j] = weight[j] * multiplier[k, tier[k, j]]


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
    `d_jump`, unless it is empty, adds to the stake at each step. Both ways, a plain loop takes the
    steps in lone tiers, up to the next censoring in a pool.
    """
    tiers, jumps, pools = path
    weight, rests, at_stop = weights
    d_cases, d_non_cases, d_jump = derivatives
    start, split, stop = spans
    stake, event_free, left, multiplier = scratch[0], scratch[1], scratch[2], scratch[3]
    n = unsigned(len(weight))
    for row in range(len(out)):
        k = row if len(tiers) > 1 else 0
        tier, jump, pool, rest = tiers[k], jumps[k], pools[k], rests[k]
        d_case, d_non_case, result = d_cases[row], d_non_cases[row], out[row]
        for t in range(len(stake)):
            stake[t] = event_free[t] = left[t] = 0.0
            multiplier[t] = at_stop[k, t]
        p = 0
        while pool[p, 0] < stop:
            p += 1
        for i in range(unsigned(split), n):
            event_free[tier[i]] += d_non_case[i]
        for i in range(unsigned(stop), n if p else unsigned(0)):
            left[tier[i]] += weight[i]

        done = stop
        for floor in (split, 0):  # Only censorings before the split raise the event-free.
            competing = start <= floor < split
            while done > floor:
                step = signed(pool[p - 1, 0]) if p else -1
                for back in range(done - (step + 1 if step >= floor else floor)):
                    i = unsigned(done - 1 - back)
                    own = tier[i]
                    held = stake[own]
                    result[i] = (held + d_jump[i] if len(d_jump) else held) * (1 - 1 / jump[i])
                    stake[own] = held + (d_case[i] + d_non_case[i] if competing else d_case[i])
                    if p:  # Only pools need `left` and `multiplier`.
                        left[own] += weight[i]
                if step < floor:
                    break
                done, p = step, p - 1
                passed, shrink = d_jump[step] if len(d_jump) else 0.0, 1 / jump[step]
                for t in range(pool[p, 1], pool[p, 2]):
                    passed += stake[t]
                passed = result[step] = passed * (1 - shrink)
                per_weight = passed / rest[step] if rest[step] > 0 else 0.0
                for t in range(pool[p, 1], pool[p, 2]):
                    multiplier[t] *= shrink
                    stake[t] -= per_weight * left[t] * multiplier[t]
                stake[tier[step]] += passed
                left[tier[step]] += weight[step]
            done = floor
            for t in range(len(stake)):
                stake[t] += event_free[t]

        given_up = stake
        for t in range(len(stake)):
            given_up[t], multiplier[t] = 0.0, 1.0
        for p in range(len(pool)):
            step = signed(pool[p, 0])
            for i in range(unsigned(done), unsigned(step if step < stop else stop)):
                own, passed = tier[i], result[i]
                earlier = given_up[own]
                result[i] = d_case[i] + passed - weight[i] * earlier
                given_up[own] = earlier + (passed / rest[i] if rest[i] > 0 else 0.0)
                if step < stop:
                    multiplier[own] *= jump[i]
            if step >= stop:
                break
            done, per_weight = step + 1, result[step] / rest[step] if rest[step] > 0 else 0.0
            result[step] -= weight[step] * given_up[tier[step]]
            for t in range(pool[p, 1], pool[p, 2]):
                given_up[t] += per_weight * multiplier[t]
                multiplier[t] *= jump[step]
        for i in range(unsigned(start), unsigned(stop)):
            result[i] += d_non_case[i]
        for i in range(unsigned(stop), n):
            result[i] = d_non_case[i] - weight[i] * given_up[tier[i]]
