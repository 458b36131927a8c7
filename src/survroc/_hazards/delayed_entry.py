"""Weights under delayed entry, overall, within strata, or within tiers of the score.

A subject at risk at t has the weight w × m(t) × N(∞) / N(t):

    m   its tier's multiplier, which makes up for censoring: the weight that the tier would have at
        risk if nobody had been censored, over the weight that it has
    N   the population that its stratum's entrants so far stand for, which is Σ w / S(entry)

With one tier in a stratum that is w N(∞) S / Y, where S is the all-cause product-limit estimate and
Y the weight at risk. Tiers share N, so entry is taken to be unrelated to the score.
"""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, Rows
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import Fitted, Spans, Steps

# What happens at a step. A return starts a subject's next start–stop row, and undoes a censoring.
_NOTHING, _ENTRY, _RETURN, _EVENT, _CENSORING = range(5)

# For each step of the timeline: what happens, and the subject's row, stratum and weight.
_Walk = tuple[Array, Array, Array, Floats]
# For each score: `tier` by subject, `jump` and `reach` by step as in `Steps`, and the growth of N.
_Path = tuple[Rows, Floats, Array, Floats]


class EntryPlan:
    """All that neither the scores nor the weights decide. `first` is that of `Steps`."""

    def __init__(self, cohort: Cohort, first: Array, description: str) -> None:
        self.cohort, self.first = cohort, first
        self.description = f"{description}, with delayed entry"
        self.entry = np.asarray(cohort.entry)
        self.stratum = np.zeros(cohort.size, np.intp)
        if cohort.strata:
            self.stratum[:] = cohort.strata.codes
        self.stratum_of_tier = np.arange(len(first) - 1).repeat(np.diff(first))

        row, sign, _, exits = cohort.timeline
        self.kind = np.where(sign < 0, _ENTRY + cohort.continues[row], _NOTHING).astype(np.int8)
        self.kind[exits] = np.where(cohort.status == CENSORED, _CENSORING, _EVENT)

    def by_stratum(self, scores: Scores, weight: Floats) -> Fitted:
        return DelayedEntryFit(self, self.stratum.astype(np.uint32)[None], weight)


class DelayedEntryFit(Fitted):
    fixed = False
    refitted = True

    def __init__(self, plan: EntryPlan, tier: Rows, weight: Floats, least_at_risk: int = 1) -> None:
        """`tier` is shaped (1 or scores, subjects)."""
        self.cohort, self.weight, self._plan, self._tier = plan.cohort, weight, plan, tier
        self.description, self.marginal = plan.description, bool(plan.first[-1] == 1)
        row, _, time, _ = self.cohort.timeline
        self._walk = plan.kind * (weight[row] > 0), row, plan.stratum[row], weight[row]
        self._from_start = weight * (plan.entry == 0)
        self._jump, self._growth = np.ones((2, len(tier), len(row)))
        self._reach = np.zeros((len(tier), len(row), 2), np.uint16)

        tiers, strata = plan.first[-1], len(plan.first) - 1
        self.at_exit, self._population = np.zeros(tier.shape), np.empty((len(tier), strata))
        gaps = np.full(strata, np.inf)
        _walk_forward(
            self._walk,
            self._path,
            (time, self._from_start, plan.stratum, plan.first),
            least_at_risk,
            (np.empty((4, tiers + 1), np.intp), np.empty((4, tiers))),
            (self.at_exit, self._population, gaps),
        )
        self._gap = float(gaps.min())

    def at_risk(self, horizon: float) -> Floats:
        present = (self._plan.entry <= horizon) & (horizon < self.cohort.time)
        return np.asarray(present * self.weight * self._multiplier(horizon))

    def observed(self, horizon: float) -> Floats:
        """The chance of being at risk but for an event, over the chance of ever entering."""
        stratum = self._plan.stratum
        followed = np.bincount(stratum, self.weight * (horizon < self.cohort.time)) > 0
        scale = self._population.sum(axis=1, keepdims=True) / self.weight.sum()
        return np.asarray(followed[stratum] * scale / self._multiplier(horizon))

    def gap_before(self, horizon: float) -> Message | None:
        if horizon < self._gap:
            return None
        return Message(
            "gap",
            "undefined: nobody is at risk just after {time:g}, so survival past it is unknown; "
            "use an earlier horizon, or start later with {@landmarks}",
            time=self._gap,
        )

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        d_exit, d_later = np.zeros((2, *d_case.shape))
        d_exit[:, : spans.stop] = d_case[:, : spans.stop]
        d_exit[:, spans.start : spans.split] += d_non_case[:, spans.start : spans.split]
        d_later[:, spans.split :] = d_non_case[:, spans.split :]
        none = np.zeros(len(self._plan.kind))
        return self._carry_back(d_exit, d_later, none, none, self._split(spans.horizon))

    def steps(self) -> Steps:
        """An entrant's first step grows its stratum by N's factor, and its entry undoes that."""
        row, sign, time, _ = self.cohort.timeline
        tier, jump, reach = self._tier[0][row], self._jump[0].copy(), self._reach[0].copy()
        growth = np.ones(self.cohort.size)
        growth[row[sign < 0]] = self._growth[0][sign < 0]
        whole = np.flatnonzero((time < 0) | (sign == 0))
        jump[whole] = growth[row[whole]] ** (2 * sign[whole] - 1)
        stratum, first = self._walk[2][whole], self._plan.first
        reach[whole, 0] = tier[whole] - first[stratum]
        reach[whole, 1] = first[stratum + 1] - 1 - tier[whole]
        return Steps(tier, jump, reach, first)

    def through_steps(self, d_jump: Floats) -> Floats:
        row, sign, time, exits = self.cohort.timeline
        d_growth: Array = np.bincount(row, d_jump * (1.0 * (time < 0) - (sign == 0)))[row]
        none, by_step = np.zeros((1, self.cohort.size)), np.zeros(len(row))
        by_step[exits] = self._carry_back(none, none, d_jump, d_growth, 0)[0]
        return by_step

    @property
    def _path(self) -> _Path:
        return self._tier, self._jump, self._reach, self._growth

    def _split(self, horizon: float) -> int:
        return int(self.cohort.timeline.time.searchsorted(horizon, "right"))

    def _by_tier(self, split: int) -> Floats:
        """m × N(∞) / N, once this many steps are taken."""
        multiplier = np.ones((len(self._tier), self._plan.first[-1]))
        growth = np.ones(self._population.shape)
        _replay(self._walk, self._path, split, multiplier, growth)
        return np.asarray(multiplier * growth[:, self._plan.stratum_of_tier])

    def _multiplier(self, horizon: float) -> Floats:
        return np.take_along_axis(self._by_tier(self._split(horizon)), self._tier, axis=1)

    def _carry_back(
        self, d_exit: Floats, d_later: Floats, d_jump: Floats, d_growth: Floats, split: int
    ) -> Floats:
        out, plan = d_exit + d_later, self._plan
        _walk_back(
            self._walk,
            self._path,
            (self._from_start, plan.stratum, self._by_tier(len(plan.kind))),
            (d_exit, d_later, d_jump, d_growth),
            split,
            np.empty((6, plan.first[-1])),
            out,
        )
        return out


@kernel
def _walk_forward(
    walk: _Walk,
    path: _Path,
    design: tuple[Floats, Floats, Array, Array],
    least_at_risk: int,
    scratch: tuple[Array, Floats],
    out: tuple[Floats, Floats, Floats],
) -> None:
    """Fill in the path, the weights at exit, each stratum's N(∞), and the time of its first gap.

    By tier, `left` is the subject weight at risk. By stratum, `uncensored` is Σ left × m.
    """
    kind, row, stratum, weight = walk
    time, from_start, stratum_of_row, first = design
    counts, reals = scratch
    at_risk, leaving, open_at, in_stratum = counts[0], counts[1], counts[2], counts[3]
    left, multiplier, uncensored, emptied = reals[0], reals[1], reals[2], reals[3]
    gaps = out[2]
    for k in range(len(path[0])):
        tier, jump, reach, growth = path[0][k], path[1][k], path[2][k], path[3][k]
        at_exit, population = out[0][k], out[1][k]
        counts[:] = 0
        reals[:] = 0
        multiplier[:] = 1
        emptied[:] = np.inf
        for j in range(len(tier)):
            left[tier[j]] += from_start[j]
            uncensored[stratum_of_row[j]] += from_start[j]
            at_risk[tier[j]] += from_start[j] > 0
            in_stratum[stratum_of_row[j]] += from_start[j] > 0
        for s in range(len(population)):
            population[s] = uncensored[s]

        tie_stop = 0
        for i in range(len(kind)):
            if kind[i] == _NOTHING:
                continue
            own, s, w = tier[row[i]], stratum[i], weight[i]
            if kind[i] <= _RETURN:
                added = w if kind[i] == _ENTRY or in_stratum[s] == 0 else 0.0
                if in_stratum[s] > 0 and gaps[s] > time[i]:
                    growth[i] = 1 + added / uncensored[s]
                elif population[s] == 0:
                    population[s] = w
                else:
                    gaps[s] = min(gaps[s], emptied[s])
                jump[i] = (left[own] + added / multiplier[own]) / (left[own] + w)
                multiplier[own] *= jump[i]
                left[own], uncensored[s] = left[own] + w, uncensored[s] + added
                at_risk[own], in_stratum[s] = at_risk[own] + 1, in_stratum[s] + 1
                continue

            if kind[i] == _CENSORING and i >= tie_stop:
                tie_stop = i
                while tie_stop < len(kind) and time[tie_stop] == time[i]:
                    leaving[tier[row[tie_stop]]] += kind[tie_stop] == _CENSORING
                    tie_stop += 1
                for j in range(i, tie_stop):
                    if kind[j] == _CENSORING:
                        bounds = first[stratum[j]], first[stratum[j] + 1]
                        _widen(tier[row[j]], bounds, counts, least_at_risk, tie_stop)
            at_risk[own], in_stratum[s] = at_risk[own] - 1, in_stratum[s] - 1
            left[own] = left[own] - w if at_risk[own] else 0.0
            if kind[i] == _EVENT:
                at_exit[row[i]] = w * multiplier[own] * (gaps[s] > time[i])
                uncensored[s] -= w * multiplier[own]
            else:
                leaving[own] -= 1
                low, high, pool = np.intp(own), np.intp(own) + 1, 0.0
                while open_at[low] == tie_stop:
                    low -= 1
                while open_at[high] == tie_stop:
                    high += 1
                for t in range(low, high):
                    pool += left[t] * multiplier[t]
                reach[i, 0], reach[i, 1] = own - low, high - own - 1
                jump[i] = 1 + w * multiplier[own] / pool if pool > 0 else 1.0
                for t in range(low, high):
                    multiplier[t] *= jump[i]
            if in_stratum[s] == 0:
                uncensored[s], emptied[s] = 0.0, time[i]

        to_come = uncensored
        to_come[:] = 1
        for i in range(len(kind) - 1, -1, -1):
            to_come[stratum[i]] *= growth[i]
            population[stratum[i]] *= growth[i]
            if kind[i] == _EVENT:
                at_exit[row[i]] *= to_come[stratum[i]]


@kernel
def _widen(tier: int, bounds: tuple[int, int], counts: Array, least: int, now: int) -> None:
    """Before tied censorings, a thin tier takes in neighbours on both sides until it has enough.

    The walls between them are open for `now` alone, since later entrants may fill the tier again.
    """
    at_risk, leaving, open_at = counts[0], counts[1], counts[2]
    low, high = np.intp(tier), np.intp(tier) + 1
    present, going = at_risk[tier], leaving[tier]
    while (present < least or going == present) and high - low < bounds[1] - bounds[0]:
        if low > bounds[0]:
            open_at[low] = now
            low -= 1
            present, going = present + at_risk[low], going + leaving[low]
        if high < bounds[1]:
            open_at[high] = now
            present, going = present + at_risk[high], going + leaving[high]
            high += 1


@kernel
def _replay(walk: _Walk, path: _Path, split: int, multiplier: Floats, to_come: Floats) -> None:
    """Each tier's m after `split` steps, and the factor by which each stratum's N then grows."""
    _, row, stratum, _ = walk
    for k in range(len(multiplier)):
        tier, jump, reach, growth = path[0][k], path[1][k], path[2][k], path[3][k]
        for i in range(split):
            own = np.intp(tier[row[i]])
            for t in range(own - reach[i, 0], own + reach[i, 1] + 1):
                multiplier[k, t] *= jump[i]
        for i in range(split, len(row)):
            to_come[k, stratum[i]] *= growth[i]


@kernel
def _walk_back(
    walk: _Walk,
    path: _Path,
    design: tuple[Floats, Array, Floats],
    derivatives: tuple[Floats, Floats, Floats, Floats],
    split: int,
    scratch: Floats,
    out: Floats,
) -> None:
    """Add the derivative through `_walk_forward`, with the tiers and their pools held fixed.

    The derivatives given are in the logs of the weights at exit, of those at risk at `split`, of
    the jumps and of N's growth. By tier, `stake` is the derivative in log m, and `d_left` in
    `left`. By stratum, `earlier` is that in the log of the weights taken before this step.
    """
    kind, row, stratum, weight = walk
    from_start, stratum_of_row, last_multiplier = design
    d_jump, d_growth = derivatives[2], derivatives[3]
    stake, d_left, left, multiplier = scratch[0], scratch[1], scratch[2], scratch[3]
    d_uncensored, earlier = scratch[4], scratch[5]
    for estimate in range(len(out)):
        k = estimate if len(path[0]) > 1 else 0
        tier, jump, reach, growth = path[0][k], path[1][k], path[2][k], path[3][k]
        d_exit, d_later, result = derivatives[0][estimate], derivatives[1][estimate], out[estimate]
        scratch[:] = 0
        for t in range(len(multiplier)):
            multiplier[t] = last_multiplier[k, t]
        for j in range(len(tier)):
            earlier[stratum_of_row[j]] += result[j]

        for i in range(len(kind) - 1, -1, -1):
            if i + 1 == split:
                for j in range(len(tier)):
                    stake[tier[j]] += d_later[j]
                    earlier[stratum_of_row[j]] -= d_later[j]
            j, s, w = row[i], stratum[i], weight[i]
            own = np.intp(tier[j])
            if kind[i] == _EVENT:
                lost = d_uncensored[s] * w * multiplier[own]
                stake[own] += d_exit[j] - lost
                earlier[s] -= d_exit[j]
                result[j] -= lost + d_left[own] * w
                left[own] += w
            elif kind[i] == _CENSORING:
                if jump[i] > 1:
                    low, high, passed = own - reach[i, 0], own + reach[i, 1] + 1, d_jump[i]
                    for t in range(low, high):
                        passed += stake[t]
                        multiplier[t] /= jump[i]
                    passed *= 1 - 1 / jump[i]
                    per_weight = passed * (jump[i] - 1) / (w * multiplier[own])
                    for t in range(low, high):
                        stake[t] -= per_weight * multiplier[t] * left[t]
                        d_left[t] -= per_weight * multiplier[t]
                    stake[own] += passed
                    result[j] += passed
                result[j] -= d_left[own] * w
                left[own] += w
            elif kind[i] != _NOTHING:
                total, mass = left[own], left[own] * multiplier[own]
                left[own] -= w
                multiplier[own] /= jump[i]
                added, moved = mass - left[own] * multiplier[own], d_jump[i] + stake[own]
                grown = (d_growth[i] + earlier[s]) * (1 - 1 / growth[i])
                result[j] += moved * (added / mass - w / total) + grown
                result[j] += d_left[own] * w + d_uncensored[s] * added
                stake[own] -= moved * added / mass
                d_left[own] += moved * (multiplier[own] / mass - 1 / total)
                d_uncensored[s] -= grown * (growth[i] - 1) / w
        for j in range(len(tier)):
            result[j] += from_start[j] * (d_left[tier[j]] + d_uncensored[stratum_of_row[j]])
