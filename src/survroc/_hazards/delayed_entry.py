"""Weights under delayed entry, overall, within strata, or within groups of the score.

A subject at risk at t has the weight w × m(t) × N(∞) / N(t):

    m   its group's multiplier, which makes up for censoring: the weight that the group would have
        at risk if nobody had been censored, over the weight that it has
    N   the population that the entrants so far stand for, which is Σ w / S(entry)

With one group that is w N(∞) S / Y, where S is the all-cause product-limit estimate and Y the
weight at risk. The groups that share one N make up an *entry stratum*, in which entry is taken to
be unrelated to the score. That is the whole censoring stratum, unless entry follows the score.
"""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, Rows, lazy
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import Fitted, Spans, Steps, within_strata
from survroc._hazards.dependence import LEVEL, DependenceTest
from survroc._hazards.score_groups import Groups, rank_of

# What happens at a step. A return starts a subject's next start–stop row, and undoes a censoring.
_NOTHING, _ENTRY, _RETURN, _EVENT, _CENSORING = range(5)
# A range of the score cannot be an entry stratum if more than this share of all events come before
# its first entry, or this share of its own subjects enter after a time when nobody is at risk.
_NEGLIGIBLE = 0.05

# For each step of the timeline: what happens, and the subject's row and weight.
_Walk = tuple[Array, Array, Floats]
# For each score: each subject's group and each group's entry stratum. Then by step: `jump`, `below`
# and `above` as in `Steps`, and the factor by which N grows.
_Path = tuple[Rows, Array, Floats, Array, Array, Floats]


class Entries:
    """All that neither the scores nor the weights decide."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort, self.entry, strata = cohort, np.asarray(cohort.entry), cohort.strata
        self.stratum = strata.codes if strata else np.zeros(cohort.size, np.intp)
        self.strata = strata.count if strata else 1
        row, sign, _, exits = cohort.timeline
        self.kind = np.where(sign < 0, _ENTRY + cohort.continues[row], _NOTHING).astype(np.int8)
        self.kind[exits] = np.where(cohort.status == CENSORED, _CENSORING, _EVENT)

    def by_stratum(self, scores: Scores | None, weight: Floats) -> "DelayedEntryFit":
        each, one = np.arange(self.strata)[None], np.ones((1, 1), np.intp)
        groups = Groups(self.stratum.astype(np.uint32)[None], each, one, edges=each)
        description = f"Kaplan–Meier{within_strata(self.strata)}, with delayed entry"
        return DelayedEntryFit(self, groups, each, description, weight, least_at_risk=1)

    @lazy
    def gap(self) -> float:
        """The first time at which a censoring stratum has nobody at risk, but more to come."""
        return self.by_stratum(None, self.cohort.weight).gap

    def strata_of(self, groups: Groups) -> tuple[Array, Array]:
        """For each score: its groups' entry strata, and whether entry was found to follow it."""
        test, strata = DependenceTest.of_entering(self.cohort), groups.stratum.copy()
        p = np.array([test.p_value(rank_of(groups, k), self.stratum) for k in range(len(strata))])
        for k in np.flatnonzero(p < LEVEL).tolist():
            strata[k] = self._ranges_as_strata(groups.of([k]))
        return strata, p < LEVEL

    def _ranges_as_strata(self, groups: Groups) -> Array:
        """A range that was not under observation throughout joins its neighbours."""
        cohort, present = self.cohort, self.cohort.weight > 0
        events = np.append(cohort.time[present & (cohort.status != CENSORED)], np.inf)
        in_time = present & (self.entry < events[int(_NEGLIGIBLE * len(events))]) | (
            self.entry == 0
        )
        fixed = np.diff(groups.stratum[0]) > 0
        boundary = np.arange(1, len(fixed) + 1) % groups.per_range[0] == 0
        while True:
            strata = np.append(0, (fixed | boundary).cumsum())
            fit = DelayedEntryFit(self, groups, strata[None], "", cohort.weight, least_at_risk=1)
            own = strata.take(groups.of_subject[0])
            size, early = (np.bincount(own, x, len(strata)) for x in (present, present & in_time))
            weak = ((size > 0) & (early == 0) | np.isfinite(fit.early_gaps(0))).take(strata)
            dropped = boundary & (weak[:-1] | weak[1:])
            if not dropped.any():
                return strata
            boundary &= ~dropped


class DelayedEntryFit(Fitted):
    fixed = False
    refitted = True

    def __init__(
        self,
        entries: Entries,
        groups: Groups,
        entry_strata: Array,
        description: str,
        weight: Floats,
        least_at_risk: int,
    ) -> None:
        self.cohort, self.weight, self.description = entries.cohort, weight, description
        self._entries, (self._group, self._stratum, self._per_range, _) = entries, groups
        self._entry_stratum, (scores, count) = entry_strata, entry_strata.shape
        self.marginal = count == 1
        row, _, time, _ = self.cohort.timeline
        self._walk = entries.kind * (weight[row] > 0), row, weight[row]
        self._from_start = weight * (entries.entry == 0)
        self._jump, self._growth = np.ones((2, scores, len(row)))
        self._below, self._above = np.zeros((2, scores, len(row)), np.uint16)
        self.at_exit, self._population = np.zeros(self._group.shape), np.zeros((scores, count))
        self._gaps = np.full((scores, count), np.inf)
        design = time, self._from_start, self._stratum, least_at_risk
        scratch = np.empty((4, count + 1), np.intp), np.empty((4, count))
        out = self.at_exit, self._population, self._gaps
        _walk_forward(self._walk, self._path, design, scratch, out)
        self.gap = float(self._gaps.min())
        if self.gap < np.inf:
            if self.follows_entry:
                self.gap = min(entries.gap, *(self.early_gaps(k).min() for k in range(scores)))
            self.at_exit[:, self.cohort.split(self.gap) :] = 0

    @property
    def split(self) -> bool:
        return bool((self._per_range > 1).any())

    @property
    def follows_entry(self) -> bool:
        return not np.array_equal(self._entry_stratum, self._stratum)

    def early_gaps(self, k: int) -> Floats:
        """When each entry stratum of score k first has nobody at risk, if many enter afterwards.

        Its last stragglers often do. They then stand for themselves alone, which changes little.
        """
        own, gaps, present = (
            self._entry_stratum[k].take(self._group[k]),
            self._gaps[k],
            self.weight > 0,
        )
        later = np.bincount(own, present & (self._entries.entry >= gaps.take(own)), len(gaps))
        return np.where(later > _NEGLIGIBLE * np.bincount(own, present, len(gaps)), gaps, np.inf)

    def at_risk(self, horizon: float) -> Floats:
        present = (self._entries.entry <= horizon) & (horizon < self.cohort.time)
        return np.asarray(present * self.weight * self._multiplier(horizon))

    def observed(self, horizon: float) -> Floats:
        """The chance of being at risk but for an event, over the chance of ever entering."""
        stratum = self._entries.stratum
        followed = np.bincount(stratum, self.weight * (horizon < self.cohort.time)) > 0
        scale = self._population.sum(axis=1, keepdims=True) / self.weight.sum()
        return np.asarray(followed[stratum] * scale / self._multiplier(horizon))

    def gap_before(self, horizon: float) -> Message | None:
        if horizon < self.gap:
            return None
        return Message(
            "gap",
            "undefined: nobody is at risk just after {time:g}, so survival past it is unknown; "
            "use an earlier horizon, or start later with {@landmarks}",
            time=self.gap,
        )

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        d_exit, d_later = np.zeros((2, *d_case.shape))
        d_exit[:, : spans.stop] = d_case[:, : spans.stop]
        d_exit[:, spans.start : spans.split] += d_non_case[:, spans.start : spans.split]
        d_later[:, spans.split :] = d_non_case[:, spans.split :]
        none = np.zeros(len(self._entries.kind))
        return self._carry_back((d_exit, d_later, none, none), self._split(spans.horizon))

    def steps(self) -> Steps:
        """An entrant's first step grows its entry stratum by N's factor. Its entry undoes that."""
        row, sign, time, _ = self.cohort.timeline
        group, strata = self._group[0][row], self._entry_stratum[0]
        jump, below, above = self._jump[0].copy(), self._below[0].copy(), self._above[0].copy()
        growth = np.ones(self.cohort.size)
        growth[row[sign < 0]] = self._growth[0][sign < 0]
        whole = np.flatnonzero((time < 0) | (sign == 0))
        jump[whole] = growth[row[whole]] ** (2 * sign[whole] - 1)
        each = np.arange(len(strata))
        below[whole] = (each - strata.searchsorted(strata))[group[whole]]
        above[whole] = (strata.searchsorted(strata, "right") - 1 - each)[group[whole]]
        first = self._stratum[0].searchsorted(np.arange(self._entries.strata + 1))
        return Steps(group, jump, below, above, first, int(self._per_range[0, 0]))

    def through_steps(self, d_jump: Floats) -> Floats:
        row, sign, time, exits = self.cohort.timeline
        d_growth: Array = np.bincount(row, d_jump * (1.0 * (time < 0) - (sign == 0)))[row]
        none, by_step = np.zeros((1, self.cohort.size)), np.zeros(len(row))
        by_step[exits] = self._carry_back((none, none, d_jump, d_growth), 0)[0]
        return by_step

    @property
    def _path(self) -> _Path:
        return self._group, self._entry_stratum, self._jump, self._below, self._above, self._growth

    def _split(self, horizon: float) -> int:
        return int(self.cohort.timeline.time.searchsorted(horizon, "right"))

    def _by_group(self, split: int) -> Floats:
        """m × N(∞) / N, once this many steps are taken."""
        multiplier, to_come = np.ones((2, *self._population.shape))
        _replay(self._walk, self._path, split, multiplier, to_come)
        return np.asarray(multiplier * np.take_along_axis(to_come, self._entry_stratum, axis=1))

    def _multiplier(self, horizon: float) -> Floats:
        return np.take_along_axis(self._by_group(self._split(horizon)), self._group, axis=1)

    def _carry_back(self, derivatives: tuple[Floats, Floats, Floats, Floats], split: int) -> Floats:
        out, scratch = derivatives[0] + derivatives[1], np.empty((6, self._population.shape[1]))
        design = self._from_start, self._by_group(len(self._entries.kind))
        _walk_back(self._walk, self._path, design, derivatives, split, scratch, out)
        return out


@kernel
def _walk_forward(
    walk: _Walk,
    path: _Path,
    design: tuple[Floats, Floats, Array, int],
    scratch: tuple[Array, Floats],
    out: tuple[Floats, Floats, Floats],
) -> None:
    """Fill in the path, the weights at exit, and each entry stratum's N(∞) and first gap.

    By group, `left` is Σ w at risk. By entry stratum, `uncensored` is Σ left × m.
    """
    (kind, row, weight), (counts, reals) = walk, scratch
    time, from_start, censoring_strata, least = design
    groups, entry_strata, jumps, belows, aboves, growths = path
    at_exits, populations, all_gaps = out
    at_risk, leaving, open_at, in_stratum = counts[0], counts[1], counts[2], counts[3]
    left, multiplier, uncensored, emptied = reals[0], reals[1], reals[2], reals[3]
    for k in range(len(groups)):
        group, stratum, jump, growth = groups[k], entry_strata[k], jumps[k], growths[k]
        at_exit, population, gaps = at_exits[k], populations[k], all_gaps[k]
        counts[:] = 0
        reals[:] = 0
        multiplier[:] = 1
        emptied[:] = np.inf
        for j in range(len(group)):
            own, s = group[j], stratum[group[j]]
            left[own] += from_start[j]
            population[s] = uncensored[s] = uncensored[s] + from_start[j]
            at_risk[own] += from_start[j] > 0
            in_stratum[s] += from_start[j] > 0

        tie_stop = 0
        for i in range(len(kind)):
            if kind[i] == _NOTHING:
                continue
            own, s, w = group[row[i]], stratum[group[row[i]]], weight[i]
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
                    leaving[group[row[tie_stop]]] += kind[tie_stop] == _CENSORING
                    tie_stop += 1
                for j in range(i, tie_stop):
                    if kind[j] == _CENSORING:
                        _widen(
                            group[row[j]], (stratum, censoring_strata[k]), counts, least, tie_stop
                        )
            at_risk[own], in_stratum[s] = at_risk[own] - 1, in_stratum[s] - 1
            left[own], lost = left[own] - w if at_risk[own] else 0.0, w * multiplier[own]
            if kind[i] == _EVENT:
                at_exit[row[i]], uncensored[s] = lost, uncensored[s] - lost
            else:
                leaving[own] -= 1
                low, high, heirs = np.intp(own), np.intp(own) + 1, 0.0
                while open_at[low] == tie_stop:
                    low -= 1
                while open_at[high] == tie_stop:
                    high += 1
                for g in range(low, high):
                    heirs += left[g] * multiplier[g]
                belows[k, i], aboves[k, i] = own - low, high - own - 1
                jump[i] = 1 + lost / heirs if heirs > 0 else 1.0
                for g in range(low, high):
                    if stratum[g] != s:
                        moved = left[g] * multiplier[g] * (jump[i] - 1)
                        uncensored[stratum[g]] += moved
                        uncensored[s] -= moved
                    multiplier[g] *= jump[i]
            if in_stratum[s] == 0:
                uncensored[s], emptied[s] = 0.0, time[i]

        to_come = uncensored
        to_come[:] = 1
        for i in range(len(kind) - 1, -1, -1):
            s = stratum[group[row[i]]]
            to_come[s] *= growth[i]
            population[s] *= growth[i]
            if kind[i] == _EVENT:
                at_exit[row[i]] *= to_come[s]


@kernel
def _widen(own: int, strata: tuple[Array, Array], counts: Array, least: int, now: int) -> None:
    """Before tied censorings, a thin group takes in neighbours on both sides until it has enough.

    It looks in its entry stratum and, only if nobody stays there, in its censoring stratum. The
    boundaries are open for `now` alone, since later entrants may fill the group again.
    """
    at_risk, leaving, open_at = counts[0], counts[1], counts[2]
    low, high = np.intp(own), np.intp(own) + 1
    present, going = at_risk[own], leaving[own]
    for stratum in strata:
        while present < least or going == present:
            lower = low > 0 and stratum[low - 1] == stratum[own]
            higher = high < len(stratum) and stratum[high] == stratum[own]
            if not (lower or higher):
                break
            if lower:
                open_at[low] = now
                low -= 1
                present, going = present + at_risk[low], going + leaving[low]
            if higher:
                open_at[high] = now
                present, going = present + at_risk[high], going + leaving[high]
                high += 1
        if going < present:
            return


@kernel
def _replay(walk: _Walk, path: _Path, split: int, multiplier: Floats, to_come: Floats) -> None:
    """Each group's m after `split` steps, and the factor by which each N then grows."""
    (_, row, _), (group, stratum, jump, below, above, growth) = walk, path
    for k in range(len(multiplier)):
        for i in range(split):
            own = np.intp(group[k, row[i]])
            for g in range(own - below[k, i], own + above[k, i] + 1):
                multiplier[k, g] *= jump[k, i]
        for i in range(split, len(row)):
            to_come[k, stratum[k, group[k, row[i]]]] *= growth[k, i]


@kernel
def _walk_back(
    walk: _Walk,
    path: _Path,
    design: tuple[Floats, Floats],
    derivatives: tuple[Floats, Floats, Floats, Floats],
    split: int,
    scratch: Floats,
    out: Floats,
) -> None:
    """Add the derivative through `_walk_forward`, by undoing its steps from the last to the first.

    The derivatives given are in the logs of the weights at exit, of those at risk at `split`, of
    the jumps and of N's growth. `d_multiplier` is the derivative in log m, `d_left` and
    `d_uncensored` those in the running sums, and `d_earlier` that in the log of all the weights
    that an entry stratum gave out before this step. Censorings work as in `passing_on`.
    """
    (kind, row, weight), (from_start, last_multiplier) = walk, design
    groups, entry_strata, jumps, belows, aboves, growths = path
    d_exits, d_laters, d_jump, d_growth = derivatives
    d_multiplier, d_left, left, multiplier = scratch[0], scratch[1], scratch[2], scratch[3]
    d_uncensored, d_earlier = scratch[4], scratch[5]
    for estimate in range(len(out)):
        k = estimate if len(groups) > 1 else 0
        group, stratum, jump, growth = groups[k], entry_strata[k], jumps[k], growths[k]
        d_exit, d_later, result = d_exits[estimate], d_laters[estimate], out[estimate]
        scratch[:] = 0
        for g in range(len(multiplier)):
            multiplier[g] = last_multiplier[k, g]
        for j in range(len(group)):
            d_earlier[stratum[group[j]]] += result[j]

        for i in range(len(kind) - 1, -1, -1):
            if i + 1 == split:
                for j in range(len(group)):
                    d_multiplier[group[j]] += d_later[j]
                    d_earlier[stratum[group[j]]] -= d_later[j]
            j, w = row[i], weight[i]
            own, s = np.intp(group[j]), stratum[group[j]]
            if kind[i] == _EVENT:
                lost = d_uncensored[s] * w * multiplier[own]
                d_multiplier[own] += d_exit[j] - lost
                d_earlier[s] -= d_exit[j]
                result[j] -= lost + d_left[own] * w
                left[own] += w
            elif kind[i] == _CENSORING:
                if jump[i] > 1:
                    low, high, gain = own - belows[k, i], own + aboves[k, i] + 1, d_jump[i]
                    for g in range(low, high):
                        across = d_uncensored[stratum[g]] - d_uncensored[s]
                        gain += d_multiplier[g] + across * multiplier[g] * left[g]
                        multiplier[g] /= jump[i]
                    gain *= 1 - 1 / jump[i]
                    loss = gain * (jump[i] - 1) / (w * multiplier[own])
                    for g in range(low, high):
                        across = d_uncensored[stratum[g]] - d_uncensored[s]
                        change = (across * (jump[i] - 1) - loss) * multiplier[g]
                        d_multiplier[g] += change * left[g]
                        d_left[g] += change
                    d_multiplier[own] += gain
                    result[j] += gain
                result[j] -= d_left[own] * w
                left[own] += w
            elif kind[i] != _NOTHING:
                total, mass = left[own], left[own] * multiplier[own]
                left[own] -= w
                multiplier[own] /= jump[i]
                added, moved = mass - left[own] * multiplier[own], d_jump[i] + d_multiplier[own]
                grown = (d_growth[i] + d_earlier[s]) * (1 - 1 / growth[i])
                result[j] += moved * (added / mass - w / total) + grown
                result[j] += d_left[own] * w + d_uncensored[s] * added
                d_multiplier[own] -= moved * added / mass
                d_left[own] += moved * (multiplier[own] / mass - 1 / total)
                d_uncensored[s] -= grown * (growth[i] - 1) / w
        for j in range(len(group)):
            result[j] += from_start[j] * (d_left[group[j]] + d_uncensored[stratum[group[j]]])
