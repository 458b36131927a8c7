"""Weights under delayed entry, overall, within strata, or within groups of the score.

A subject at risk at t has the weight w × m(t) / E(t):

    m   its group's multiplier, which makes up for censoring: the weight that the group would have
        at risk if nobody had been censored, over the weight that it has
    E   the chance of having entered by t. Each later entrant multiplies 1 / E by its *growth*,
        which is 1 + its own w / the Σ w m that it finds at risk

With one group that is w N S / Y, where N is the population that the entrants stand for, S the
all-cause product-limit estimate and Y the weight at risk. The groups that share one E make up an
*entry stratum*. That is the whole censoring stratum or, if entry follows the score, one range of
the score. While a range has nobody at risk, it pools its entrants with a neighbour's.
"""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, Rows
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import Fitted, Spans, Steps, within_strata
from survroc._hazards.score_groups import Groups

# What happens at a step. A return starts a subject's next start–stop row, and undoes a censoring.
_NOTHING, _ENTRY, _RETURN, _EVENT, _CENSORING = range(5)
# A result has a note if more than this share of the population had events too early to be seen.
_MOST_MISSED = 0.01

# For each step of the timeline: what happens, and the subject's row and weight.
_Walk = tuple[Array, Array, Floats]
# For each score: each subject's group and each group's entry stratum. Then by step: `jump`, `below`
# and `above` as in `Steps`, and the growth. At an entry, `below` and `above` count the entry strata
# that share its growth.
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
        gaps = np.full((scores, count), np.inf)
        design = time, self._from_start, self._stratum, least_at_risk
        scratch = np.empty((6, count + 1), np.intp), np.empty((5, count))
        out = self.at_exit, self._population, gaps
        _walk_forward(self._walk, self._path, design, scratch, out)
        self.gap = float(gaps.min())
        self.at_exit[:, self.cohort.split(self.gap) :] = 0

    @property
    def split(self) -> bool:
        return bool((self._per_range > 1).any())

    @property
    def follows_entry(self) -> bool:
        apart = np.flatnonzero((self._entry_stratum != self._stratum).any(axis=1)).tolist()
        return len(apart) > 0 and not any(map(self.misses_early_events, apart))

    def misses_early_events(self, k: int) -> bool:
        """Whether many would have had events before the first entry into their range of score k.

        Nothing in the data stands for them. Each range's mean event rate gives a rough count.
        """
        cohort, entry, population = self.cohort, self._entries.entry, self._population[k]
        own, weight = self._entry_stratum[k].take(self._group[k]), self.weight
        first, start = np.full((2, len(population)), cohort.time[-1])
        np.minimum.at(first, own[weight > 0], entry[weight > 0])
        np.minimum.at(start, self._stratum[k], first.take(self._entry_stratum[k]))
        wait = first.take(own) - start.take(self._entries.stratum)
        terms = wait * (cohort.status != CENSORED), cohort.time - entry
        waited, followed = (np.bincount(own, weight * x, len(first)) for x in terms)
        missed = -np.expm1(-waited / np.where(followed > 0, followed, np.inf))
        return bool(population @ missed > _MOST_MISSED * population.sum())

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
        """An entrant's first step applies its growth, and its entry undoes that."""
        row, sign, time, _ = self.cohort.timeline
        group, strata = self._group[0][row], self._entry_stratum[0]
        jump, below, above = self._jump[0].copy(), self._below[0].copy(), self._above[0].copy()
        entries, entry_of = np.flatnonzero(sign < 0), np.zeros(self.cohort.size, np.intp)
        entry_of[row[entries]] = entries
        whole = np.flatnonzero((time < 0) | (sign == 0))
        entry, own = entry_of[row[whole]], group[whole]
        jump[whole] = self._growth[0][entry] ** (2 * sign[whole] - 1)
        below[whole] = own - strata.searchsorted(strata[own] - below[entry])
        above[whole] = strata.searchsorted(strata[own] + above[entry], "right") - 1 - own
        below[entries] = above[entries] = 0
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
        """m / E, once this many steps are taken."""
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
    """Fill in the path, the weights at exit, and each entry stratum's N, and the first gaps.

    By group, `left` is Σ w at risk. By entry stratum, `uncensored` is Σ left × m, `outer` its
    censoring stratum, `size` its number of subjects, and `since` when it last had nobody at risk.
    `gaps` and `last_exit` are by censoring stratum.
    """
    (kind, row, weight), (counts, reals) = walk, scratch
    time, from_start, censoring_strata, least = design
    groups, entry_strata, jumps, belows, aboves, growths = path
    at_exits, populations, all_gaps = out
    at_risk, leaving, open_at, in_stratum = counts[0], counts[1], counts[2], counts[3]
    left, multiplier, uncensored, last_exit = reals[0], reals[1], reals[2], reals[3]
    outer, size, since = counts[4], counts[5], reals[4]
    for k in range(len(groups)):
        group, stratum, jump, growth = groups[k], entry_strata[k], jumps[k], growths[k]
        at_exit, population, gaps = at_exits[k], populations[k], all_gaps[k]
        counts[:] = 0
        reals[:] = 0
        multiplier[:] = 1
        last_exit[:] = since[:] = np.inf
        outer[:] = -1
        for g in range(len(stratum)):
            outer[stratum[g]] = censoring_strata[k, g]
        for j in range(len(group)):
            own, s = group[j], stratum[group[j]]
            left[own] += from_start[j]
            uncensored[s] += from_start[j]
            at_risk[own] += from_start[j] > 0
            in_stratum[s] += from_start[j] > 0
            since[s] = 0 if in_stratum[s] else np.inf
        for i in range(len(kind)):
            size[stratum[group[row[i]]]] += kind[i] >= _EVENT

        tie_stop = 0
        for i in range(len(kind)):
            if kind[i] == _NOTHING:
                continue
            own, s, w = group[row[i]], stratum[group[row[i]]], weight[i]
            if kind[i] <= _RETURN:
                added = w if kind[i] == _ENTRY or in_stratum[s] == 0 else 0.0
                since[s] = min(since[s], time[i])
                low, high, mass = s, s + 1, 0.0
                while outer[low - 1] == outer[s] and _pooled(low, outer, size, since, time[i]):
                    low -= 1
                while outer[high] == outer[s] and _pooled(high, outer, size, since, time[i]):
                    high += 1
                for t in range(low, high):
                    mass += uncensored[t]
                if mass == 0:
                    gaps[outer[s]] = min(gaps[outer[s]], last_exit[outer[s]])
                elif gaps[outer[s]] > time[i]:
                    growth[i], belows[k, i], aboves[k, i] = 1 + added / mass, s - low, high - s - 1
                    for t in range(low, high):
                        population[t] *= growth[i]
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
            if jump[i] == 1 and gaps[outer[s]] == np.inf:
                population[s] += lost
            if in_stratum[s] == 0:
                uncensored[s], since[s] = 0.0, np.inf
            last_exit[outer[s]] = time[i]

        to_come = uncensored
        to_come[:] = 1
        for i in range(len(kind) - 1, -1, -1):
            s = stratum[group[row[i]]]
            if kind[i] == _EVENT:
                at_exit[row[i]] *= to_come[s]
            elif kind[i] == _ENTRY:
                for t in range(s - belows[k, i], s + aboves[k, i] + 1):
                    to_come[t] *= growth[i]


@kernel
def _pooled(s: int, outer: Array, size: Array, since: Floats, now: float) -> bool:
    """Whether entry strata s − 1 and s, of one censoring stratum, share their entrants `now`.

    A run of strata with nobody at risk joins its smaller neighbour, or both if they are equal.
    """
    empty = since[s] >= now
    if empty == (since[s - 1] >= now):
        return bool(empty)
    near, far, step, subjects = (s - 1, s, 1, 0) if empty else (s, s - 1, -1, 0)
    while outer[far] == outer[near] and since[far] >= now:
        far, subjects = far + step, subjects + size[far]
    return bool(subjects > 0 and (outer[far] != outer[near] or size[near] <= size[far]))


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
    """Each group's m after `split` steps, and each entry stratum's 1 / E."""
    (kind, row, _), (group, stratum, jump, below, above, growth) = walk, path
    for k in range(len(multiplier)):
        for i in range(split):
            own = np.intp(group[k, row[i]])
            shared = kind[i] == _CENSORING
            for g in range(own - shared * below[k, i], own + shared * above[k, i] + 1):
                multiplier[k, g] *= jump[k, i]
        for i in range(split, len(row)):
            if kind[i] == _ENTRY:
                s = stratum[k, group[k, row[i]]]
                for t in range(s - below[k, i], s + above[k, i] + 1):
                    to_come[k, t] *= growth[k, i]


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
    the jumps and of the growth. `d_multiplier` is the derivative in log m, `d_left` and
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
                pool, grown = range(s - belows[k, i], s + aboves[k, i] + 1), d_growth[i]
                for t in pool:
                    grown += d_earlier[t]
                grown *= 1 - 1 / growth[i]
                result[j] += moved * (added / mass - w / total) + grown
                result[j] += d_left[own] * w + d_uncensored[s] * added
                d_multiplier[own] -= moved * added / mass
                d_left[own] += moved * (multiplier[own] / mass - 1 / total)
                for t in pool:
                    d_uncensored[t] -= grown * (growth[i] - 1) / w
        for j in range(len(group)):
            result[j] += from_start[j] * (d_left[group[j]] + d_uncensored[stratum[group[j]]])
