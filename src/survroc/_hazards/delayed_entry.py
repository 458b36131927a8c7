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
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import Fitted, Spans, Steps, within_strata
from survroc._hazards.passing_on import LEAST_AT_RISK
from survroc._hazards.score_groups import Groups

# What happens at a step. A return starts a subject's next start–stop row, and undoes a censoring.
_NOTHING, _ENTRY, _RETURN, _EVENT, _CENSORING = range(5)
# A result has a note if more than this share of the population had events too early to be seen.
_MOST_MISSED = 0.01
# It also has one from this many heavy entrants on, as wider limits then fail to cover the bias.
_MOST_HEAVY = 20

# For each step of the timeline: what happens, when, and the subject's row and weight. Then the
# subjects' weights at time 0.
_Walk = tuple[Array, Floats, Array, Floats, Floats]
# For each score: each subject's group, each group's entry stratum, and each group's last m. Then
# by step: the jump in m and the groups that share it, and the growth and the entry strata that
# share that. Those who share are given as the first and the one past the last.
_Path = tuple[Rows, Array, Floats, Floats, Array, Floats, Array]
# Derivatives in the logs of the weights at exit, of those at risk at the horizon, of the jumps and
# of the growth. Last is the number of steps up to the horizon.
_Derivatives = tuple[Floats, Floats, Floats, Floats, int]


def by_stratum(cohort: Cohort, scores: Scores, weight: Floats) -> Fitted:
    """The fit with one group in each censoring stratum."""
    strata = cohort.strata or Factor(np.zeros(cohort.size, np.intp), [0])
    each, one = np.arange(strata.count)[None], np.ones((1, 1), np.intp)
    groups = Groups(strata.codes.astype(np.uint32)[None], each, each, one, edges=each)
    fit = DelayedEntryFit(cohort, groups, weight)
    fit.description = f"Kaplan–Meier{within_strata(strata.count)}, with delayed entry"
    return fit


class DelayedEntryFit(Fitted):
    fixed = False
    refitted = True

    def __init__(self, cohort: Cohort, groups: Groups, weight: Floats) -> None:
        self.cohort, self.weight, self._entry = cohort, weight, np.asarray(cohort.entry)
        self._group, self._stratum, self._entry_stratum, self._per_range, _ = groups
        scores, count = self._stratum.shape
        self.marginal = count == 1
        row, sign, time, exits = cohort.timeline
        kind = (sign < 0) * (np.int8(_ENTRY) + cohort.continues.take(row))
        kind[exits] = np.where(cohort.status == CENSORED, _CENSORING, _EVENT)
        from_start = weight * (self._entry == 0)
        self._walk = kind * (weight > 0).take(row), time, row, weight.take(row), from_start
        self._jump, self._growth = np.ones((2, scores, len(row)))
        self._heirs, self._pool = np.zeros((2, scores, len(row), 2), np.int32)
        self.at_exit, self._unseen = np.zeros((2, *self._group.shape))
        self._last, self._population = np.ones((scores, count)), np.zeros((scores, count))
        gaps = np.full((scores, count), np.inf)
        scratch = np.empty((6, count + 1), np.intp), np.empty((5, count))
        out = self.at_exit, self._unseen, self._population, gaps
        _walk_forward(self._walk, self._path, self._stratum, scratch, out)
        self._gap = float(gaps.min())
        self.at_exit[:, cohort.split(self._gap) :] = 0

    @property
    def follows_entry(self) -> bool:
        return bool(self._apart) and not any(map(self.misses_early_events, self._apart))

    @property
    def _apart(self) -> list[int]:
        """The scores in whose ranges entry is estimated."""
        return np.flatnonzero((self._entry_stratum != self._stratum).any(axis=1)).tolist()

    def misses_early_events(self, k: int) -> bool:
        """Whether, at some values of score k, too few entrants stand for those who never enter."""
        too_early = self._before_first_entry(k) > _MOST_MISSED * self._population[k].sum()
        return bool(too_early or self._heavy_entrants(k)[0] >= _MOST_HEAVY)

    def positivity(self, horizons: Floats) -> Floats:
        """Errors allow for one very heavy entrant, whom the cohort may lack.

        Where high risks enter late, the number of entrants with over x unseen falls about as 1 / x.
        So K heavy entrants imply one with about K x, and a cohort that lacks it has both too few
        cases and too small an error. Events before a range's first entry are lacking too.
        Simulation chose the two multiples.
        """
        shares = super().positivity(horizons)
        for k in self._apart:
            count, bound = self._heavy_entrants(k)
            lacking = 2.5 * count * bound + 5 * self._before_first_entry(k)
            squares = np.square(self.weight + self._unseen[k]).sum()
            shares[3, k] = lacking**2 / (lacking**2 + squares)
        return shares

    def _heavy_entrants(self, k: int) -> tuple[int, float]:
        """Their number K under score k, and the bound x that makes an entrant *heavy*.

        An entrant at t also stands for 1 / S(t) − 1 *unseen* people, whose events came before they
        could enter. It is heavy if they are over √n / 10 times what the mean subject stands for.
        """
        weight, unseen = self.weight, self._unseen[k]
        bound = np.sqrt(np.square(weight).sum()) / 10 * (1 + unseen.sum() / weight.sum())
        return int(np.count_nonzero(unseen > bound)), bound

    def _before_first_entry(self, k: int) -> float:
        """How many would have had events before the first entry into their range of score k.

        Nothing in the data stands for them. Each range's mean event rate gives a rough count.
        """
        cohort, entry, population = self.cohort, self._entry, self._population[k]
        own, weight = self._entry_stratum[k].take(self._group[k]), self.weight
        first, start = np.full((2, len(population)), cohort.time[-1])
        np.minimum.at(first, own[weight > 0], entry[weight > 0])
        np.minimum.at(start, self._stratum[k], first.take(self._entry_stratum[k]))
        wait = first.take(own) - start[self._stratum[k]].take(self._group[k])
        terms = wait * (cohort.status != CENSORED), cohort.time - entry
        waited, followed = (np.bincount(own, weight * x, len(first)) for x in terms)
        missed = -np.expm1(-waited / np.where(followed > 0, followed, np.inf))
        return float(population @ missed)

    def at_risk(self, horizon: float) -> Floats:
        present = (self._entry <= horizon) & (horizon < self.cohort.time)
        return np.asarray(present * self.weight * self._multiplier(horizon))

    def observed(self, horizon: float) -> Floats:
        """The chance of being at risk but for an event, over the chance of ever entering."""
        stratum = self._stratum[0].take(self._group[0])
        followed = np.bincount(stratum, self.weight * (horizon < self.cohort.time)) > 0
        scale = self._population.sum(axis=1, keepdims=True) / self.weight.sum()
        return np.asarray(followed[stratum] * scale / self._multiplier(horizon))

    def gap_before(self, horizon: float) -> Message | None:
        text = (
            "undefined: nobody is at risk just after {time:g}, so survival past it is unknown; "
            "use an earlier horizon, or start later with {@landmarks}"
        )
        return Message("gap", text, time=self._gap) if horizon >= self._gap else None

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        d_exit, d_later = spans.apart(d_case, d_non_case)
        none, time = np.zeros(self._jump.shape[1]), self.cohort.timeline.time
        split = int(time.searchsorted(spans.horizon, "right"))
        return self._carry_back((d_exit, d_later, none, none, split))

    def steps(self) -> Steps:
        """An entrant's step before time 0 applies its growth, and its step of sign 0 undoes it."""
        row, sign, time, _ = self.cohort.timeline
        group, jump, shared = self._group[0][row], self._jump[0].copy(), self._heirs[0].copy()
        entry_of = np.zeros(self.cohort.size, np.intp)
        entry_of[row[sign < 0]] = np.flatnonzero(sign < 0)
        grows = np.flatnonzero((time < 0) | (sign == 0))
        entry = entry_of[row[grows]]
        jump[grows] = self._growth[0][entry] ** (2 * sign[grows] - 1)
        shared[grows] = self._entry_stratum[0].searchsorted(self._pool[0].take(entry, axis=0))
        low, stop = shared.T
        below, above = (np.array([group - low, stop - 1 - group]) * (low < stop)).astype(np.uint16)
        strata = self.cohort.strata.count if self.cohort.strata else 1
        first = self._stratum[0].searchsorted(np.arange(strata + 1))
        return Steps(group, jump, below, above, first, int(self._per_range[0, 0]))

    def through_steps(self, d_jump: Floats) -> Floats:
        row, sign, time, exits = self.cohort.timeline
        d_growth: Array = np.bincount(row, d_jump * (1.0 * (time < 0) - (sign == 0)))[row]
        none, by_step = np.zeros((1, self.cohort.size)), np.zeros(len(row))
        by_step[exits] = self._carry_back((none, none, d_jump, d_growth, 0))[0]
        return by_step

    @property
    def _path(self) -> _Path:
        factors = self._jump, self._heirs, self._growth, self._pool
        return self._group, self._entry_stratum, self._last, *factors

    def _multiplier(self, horizon: float) -> Floats:
        """Each subject's m / E: the jumps up to the horizon, times the growth after it."""
        past = self.cohort.timeline.time <= horizon
        multiplier, to_come = np.ones((2, *self._last.shape))
        _multiply(self._jump, self._heirs, past, multiplier)
        _multiply(self._growth, self._pool, ~past, to_come)
        multiplier *= np.take_along_axis(to_come, self._entry_stratum, axis=1)
        return np.take_along_axis(multiplier, self._group, axis=1)

    def _carry_back(self, given: _Derivatives) -> Floats:
        out = given[0] + given[1]
        _walk_back(self._walk, self._path, given, np.empty((6, self._last.shape[1])), out)
        return out


@kernel
def _walk_forward(
    walk: _Walk, path: _Path, strata: Array, scratch: tuple[Array, Floats], out: tuple[Floats, ...]
) -> None:
    """Fill in the path, the weights at exit, the unseen, each entry stratum's N, and first gaps.

    By group, `left` is Σ w at risk. By entry stratum, `uncensored` is Σ left × m, `grown` the
    growth so far, `outer` its censoring stratum, `size` its number of subjects, and `since` when it
    last had nobody at risk. `strata` are the groups' censoring strata, which `gaps` and
    `last_exit` go by.
    """
    (kind, time, row, weight, from_start), (counts, reals) = walk, scratch
    groups, entry_strata, multipliers, jumps, heirs, growths, pools = path
    at_exit, unseen, populations, all_gaps = out
    at_risk, leaving, open_at, in_stratum, outer, size = counts
    left, uncensored, grown, since, last_exit = reals
    for k in range(len(groups)):
        group, stratum, jump, growth = groups[k], entry_strata[k], jumps[k], growths[k]
        multiplier, population, gaps = multipliers[k], populations[k], all_gaps[k]
        counts[:] = reals[:] = 0
        grown[:] = 1
        last_exit[:] = since[:] = np.inf
        outer[:] = -1
        for g in range(len(stratum)):
            outer[stratum[g]] = strata[k, g]
        for j in range(len(group)):
            if from_start[j] > 0:
                own, s, w = group[j], stratum[group[j]], from_start[j]
                left[own], uncensored[s] = left[own] + w, uncensored[s] + w
                at_risk[own], in_stratum[s] = at_risk[own] + 1, in_stratum[s] + 1
                since[s] = 0
        for i in range(len(kind)):
            size[stratum[group[row[i]]]] += kind[i] >= _EVENT

        tie_stop = 0
        for i in range(len(kind)):
            if kind[i] == _NOTHING:
                continue
            j, w = row[i], weight[i]
            own, s = np.intp(group[j]), stratum[group[j]]
            if kind[i] <= _RETURN:
                added = w if kind[i] == _ENTRY or in_stratum[s] == 0 else 0.0
                since[s] = min(since[s], time[i])
                low, high = s, s + 1
                while outer[low - 1] == outer[s] and _pooled(low, outer, size, since, time[i]):
                    low -= 1
                while outer[high] == outer[s] and _pooled(high, outer, size, since, time[i]):
                    high += 1
                mass = 0.0
                for t in range(low, high):
                    mass += uncensored[t]
                if mass == 0:
                    gaps[outer[s]] = min(gaps[outer[s]], last_exit[outer[s]])
                elif gaps[outer[s]] > time[i]:
                    growth[i] = 1 + added / mass
                    pools[k, i, 0], pools[k, i, 1] = low, high
                    for t in range(low, high):
                        unseen[k, j] += population[t] * (growth[i] - 1)
                        population[t] *= growth[i]
                        grown[t] *= growth[i]
                jump[i] = (left[own] + added / multiplier[own]) / (left[own] + w)
                heirs[k, i, 0], heirs[k, i, 1] = own, own + 1
                multiplier[own] *= jump[i]
                left[own], uncensored[s] = left[own] + w, uncensored[s] + added
                at_risk[own], in_stratum[s] = at_risk[own] + 1, in_stratum[s] + 1
                continue

            if kind[i] == _CENSORING and i >= tie_stop:
                tie_stop = i
                while tie_stop < len(kind) and time[tie_stop] == time[i]:
                    leaving[group[row[tie_stop]]] += kind[tie_stop] == _CENSORING
                    tie_stop += 1
                for tied in range(i, tie_stop):
                    if kind[tied] == _CENSORING:
                        _widen(group[row[tied]], (stratum, strata[k]), counts, tie_stop)
            at_risk[own], in_stratum[s] = at_risk[own] - 1, in_stratum[s] - 1
            left[own], lost = left[own] - w if at_risk[own] else 0.0, w * multiplier[own]
            if kind[i] == _EVENT:
                at_exit[k, j], uncensored[s] = lost / grown[s], uncensored[s] - lost
            else:
                leaving[own] -= 1
                low, high, mass = own, own + 1, 0.0
                while open_at[low] == tie_stop:
                    low -= 1
                while open_at[high] == tie_stop:
                    high += 1
                for g in range(low, high):
                    mass += left[g] * multiplier[g]
                jump[i] = 1 + lost / mass if mass > 0 else 1.0
                heirs[k, i, 0], heirs[k, i, 1] = low, high
                for g in range(low, high):
                    if stratum[g] != s:
                        moved = left[g] * multiplier[g] * (jump[i] - 1)
                        uncensored[stratum[g]] += moved
                        uncensored[s] -= moved
                    multiplier[g] *= jump[i]
            if jump[i] == 1 and gaps[outer[s]] == np.inf:  # Nobody takes on this weight.
                population[s] += lost
            if in_stratum[s] == 0:
                uncensored[s], since[s] = 0.0, np.inf
            last_exit[outer[s]] = time[i]
        for j in range(len(group)):  # Each event keeps only the growth that came after it.
            at_exit[k, j] *= grown[stratum[group[j]]]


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
def _widen(own: int, strata: tuple[Array, Array], counts: Array, now: int) -> None:
    """Before tied censorings, a thin group takes in neighbours on both sides until it has enough.

    It looks in its entry stratum and, only if nobody stays there, in its censoring stratum. The
    boundaries are open for `now` alone, since later entrants may fill the group again.
    """
    at_risk, leaving, open_at = counts[0], counts[1], counts[2]
    low, high = np.intp(own), np.intp(own) + 1
    present, going = at_risk[own], leaving[own]
    for stratum in strata:
        while present < LEAST_AT_RISK or going == present:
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
def _multiply(factor: Floats, shared_by: Array, applies: Flags, product: Floats) -> None:
    for k in range(len(factor)):
        for i in range(len(applies)):
            if applies[i]:
                for g in range(shared_by[k, i, 0], shared_by[k, i, 1]):
                    product[k, g] *= factor[k, i]


@kernel
def _walk_back(walk: _Walk, path: _Path, given: _Derivatives, scratch: Floats, out: Floats) -> None:
    """Add the derivative through `_walk_forward`, by undoing its steps from the last to the first.

    `d_multiplier` is the derivative in log m, `d_left` and `d_uncensored` those in the running
    sums, and `d_earlier` that in the log of all the weights that an entry stratum gave out before
    this step. Censorings work as in `passing_on`.
    """
    kind, _, row, weight, from_start = walk
    groups, entry_strata, last_multiplier, jumps, heirs, growths, pools = path
    d_exits, d_laters, d_jump, d_growth, split = given
    d_multiplier, d_left, left, multiplier, d_uncensored, d_earlier = scratch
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
                result[j] -= lost
            elif kind[i] == _CENSORING and jump[i] > 1:
                shared, gain = range(heirs[k, i, 0], heirs[k, i, 1]), d_jump[i]
                for g in shared:
                    across = d_uncensored[stratum[g]] - d_uncensored[s]
                    gain += d_multiplier[g] + across * multiplier[g] * left[g]
                    multiplier[g] /= jump[i]
                gain *= 1 - 1 / jump[i]
                loss = gain * (jump[i] - 1) / (w * multiplier[own])
                for g in shared:
                    across = d_uncensored[stratum[g]] - d_uncensored[s]
                    change = (across * (jump[i] - 1) - loss) * multiplier[g]
                    d_multiplier[g] += change * left[g]
                    d_left[g] += change
                d_multiplier[own] += gain
                result[j] += gain
            if kind[i] >= _EVENT:
                result[j] -= d_left[own] * w
                left[own] += w
            elif kind[i] != _NOTHING:
                total, mass = left[own], left[own] * multiplier[own]
                left[own] -= w
                multiplier[own] /= jump[i]
                added, moved = mass - left[own] * multiplier[own], d_jump[i] + d_multiplier[own]
                pool, grown = range(pools[k, i, 0], pools[k, i, 1]), d_growth[i]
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
