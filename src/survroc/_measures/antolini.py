"""Antolini's C: Harrell's, with each pair compared by its risks at the time of its event.

A *period* is a stretch of time in which no scores cross. Pairs carry subject weights, but no
censoring weights. As in `risk_set_pairs`, an event's *partners* are those who outlast it.

Sorting everyone in every period would be slow. But a partner matters only by where it ranks among
the period's events. So only those m events are sorted, which makes 2m + 1 ranks: each event's
score, and the gaps around them. Everyone else is placed among these by bisection. Those who outlast
the period's last event are partners to all its events, so each rank needs only their total weight.
Those who leave between its first and last events stay separate partners.

For example, a period's events have the scores 3 and 7, and four subjects outlast it:

    rank           0         1        2         3        4
    holds scores   below 3   3        between   7        above 7
    their scores   1, 2               5                  9

The four become three partners, of weights 2, 1 and 1. `RiskSetPairs` then counts all periods in one
pass, over the cohort and at most 2m + 1 such merged partners for each *span*. A span is one period
of one fold or `within` stratum, and pairs are formed only within a span.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.limits import Limit
from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.predictions import CellCurves
from survroc._data.scores import Scores
from survroc._data.surv import COMPETING, EVENT
from survroc._measures.concordance import Concordance
from survroc._measures.measure import Combined, Measure, Value
from survroc._measures.risk_set_pairs import Ranked, RiskSetPairs
from survroc._weights.weights import Weights

_MANY_AT_ZERO = 0.05
CURVE_READINGS = Limit(
    5_000_000_000,
    "subjects × times at which curves can cross, for Antolini's C",
    "Give the curves as steps on a coarser grid, or lower {@tau}.",
)
_VALUES_AT_ONCE, _LEAST_STEPS = 400_000, 512


class FixedOrder(NamedTuple):
    """Stands in for curves that tie before `start`, and rank as the score does from then on."""

    score: Floats
    start: float = 0.0

    def periods(self, times: Floats) -> Array:
        return times >= self.start

    def of_each(self, times: Floats, rows: Array) -> Floats:
        return np.where(times >= self.start, self.score[rows], 0)

    def at(self, times: Floats, rows: Array) -> Floats:
        return np.where(times >= self.start, self.score[rows, None], 0)


Ranking = CellCurves | FixedOrder


@dataclass(frozen=True, eq=False)
class Antolini(Measure):
    """`curves` are by name, in the caller's order. Other scores are the same at all times."""

    curves: Mapping[str, Curves]
    label = "Antolini's C"
    chance = Concordance.chance
    undefined = Concordance.undefined

    def of_one(self, score: Scores, weights: Weights) -> Value:
        cohort = weights.cohort
        ranking = ranking_of(score, self.curves, cohort)
        pairs = PeriodPairs(cohort, ranking, weights.horizon, weights.fit.weight)
        concordant, comparable = pairs.sums
        mean = Combined((concordant / comparable).clip(0, 1)[None], comparable[None], weights)

        def influence(rows: slice) -> Floats:
            per_pair = np.nan_to_num(mean.d_value[0] / comparable)
            return pairs.derivatives(mean.of_fold[0], per_pair)[None]

        early = ""
        if pairs.at_zero > _MANY_AT_ZERO and score.names[0] in self.curves:
            text = (
                "{share:.0%} of the events come while their predicted risk is 0, so their pairs "
                "tie or are discordant; give the curves at earlier times too"
            )
            early = Message("events_before_curves", text, share=pairs.at_zero)
        return replace(mean.value(influence), row_notes=[early])


def ranking_of(score: Scores, curves: Mapping[str, Curves], cohort: Cohort) -> Ranking:
    if (name := score.names[0]) not in curves:
        return FixedOrder(score.values[0])
    own = CellCurves(curves[name], cohort)
    if not own.never_cross:
        return own
    times = cohort.time[cohort.status == EVENT]
    risen = times[own.periods(times) > 0] if len(times) else times
    return FixedOrder(own.predictor, risen.min(initial=np.inf))


class PeriodPairs:
    """Each event up to `tau` against its partners, at the product of their subject weights.

    `sums` is (concordant, all) by part, with ties counting ½. `at_zero` is the share of the events
    whose own score is 0.
    """

    def __init__(self, cohort: Cohort, ranking: Ranking, tau: float, weight: Floats) -> None:
        row, sign, exits = _steps(cohort)
        self._size, self._row = cohort.size, row
        self._part = cohort.parts.codes[row] if cohort.parts else np.zeros(len(row), np.intp)
        parts, self._partner = cohort.parts.count if cohort.parts else 1, sign * weight[row]
        events = np.flatnonzero(exits & (cohort.status[row] == EVENT) & (cohort.time[row] <= tau))
        self.sums, self.at_zero, self._pairs = np.zeros((2, parts)), 0.0, None
        if not len(events):
            return

        # Each span runs from the step of its first event to that of its last.
        time, part = cohort.time[row[events]], self._part[events]
        times = np.unique(time)
        _, first, period = np.unique(ranking.periods(times), return_index=True, return_inverse=True)
        times, period = times[first], period[times.searchsorted(time)]
        CURVE_READINGS.check(len(times) * cohort.size)
        opens = np.flatnonzero(np.diff(part * len(times) + period, prepend=-1))
        edges, self._span_part = np.append(opens, len(events)), part[opens]
        span = np.arange(len(opens)).repeat(np.diff(edges))
        start, stop = events[opens], events[edges[1:] - 1] + 1
        end = self._part.searchsorted(self._span_part, "right")

        # A span with m events has 2m + 1 ranks: each event's score, and the gaps around them.
        own = ranking.of_each(times[period], row[events])
        order, self.at_zero = own.argsort(), float(np.mean(own == 0))
        order = order[span[order].astype(np.min_scalar_type(len(opens))).argsort(kind="stable")]
        levels, bounds = own[order], 2 * edges + np.arange(len(edges))
        repeats = np.append(False, (levels[1:] == levels[:-1]) & (span[1:] == span[:-1]))
        place = np.maximum.accumulate(np.arange(len(levels)) * ~repeats)
        at_rank = np.bincount(2 * place + span + 1, weight[row[events[order]]], bounds[-1])
        below = np.append(0, at_rank.cumsum())
        above = below[bounds[1:]].repeat(np.diff(bounds)) - below[1:] + at_rank / 2

        # Rank everyone among those events, reading the curves for a run of steps at a time.
        rank, outlasting = np.zeros(len(row), np.uint32), np.zeros(bounds[-1])
        self._outranked = np.zeros(len(row))
        spans, column = (start, stop, end, edges, bounds), period[opens]
        size = max(_LEAST_STEPS, _VALUES_AT_ONCE // len(times))
        scratch = np.empty(min(size, len(row)), np.uint64)
        for low in range(0, len(row), size):
            rows = row[low : low + size]
            chosen = int(end.searchsorted(low, "right")), int(start.searchsorted(low + len(rows)))
            if chosen[0] < chosen[1]:
                scores = ranking.at(times[: column[slice(*chosen)].max() + 1], rows)
                given = np.ascontiguousarray(scores.T), column, levels, above, self._partner
                _place(low, *chosen, spans, given, scratch, (rank, outlasting, self._outranked))

        # The weight of the events whose spans each step outlasts.
        span_weight = np.diff(below[bounds])
        passed = np.bincount(stop, span_weight, len(row) + 1)
        self._outlasted = (passed - np.bincount(end, span_weight, len(row) + 1)).cumsum()[:-1]
        # Count the pairs among the steps inside the spans, and the merged partners after them.
        widths = stop - start
        self._inside = np.arange(widths.sum()) + (start - widths.cumsum() + widths).repeat(widths)
        stand_ins = np.flatnonzero(outlasting)
        of_step = np.arange(len(opens)).repeat(widths), bounds.searchsorted(stand_ins, "right") - 1
        ranks = np.append(rank[self._inside], stand_ins).astype(np.uint32)
        self._ranked = Ranked(ranks, np.concatenate(of_step).astype(np.uint32), bounds)
        event, tied = np.zeros(len(ranks)), np.zeros(len(ranks), bool)
        among = self._inside.searchsorted(events)
        event[among], tied[among[1:]] = weight[row[events]], time[1:] == time[:-1]
        tied[among[opens]] = False
        self._roles = event, np.append(self._partner[self._inside], outlasting[stand_ins]), tied
        self._pairs = RiskSetPairs(self._ranked, *self._roles)
        self.sums = np.array([np.bincount(self._span_part, s, parts) for s in self._pairs.sums])

    def derivatives(self, centre: Floats, per_pair: Floats) -> Floats:
        """Of Σ parts of per_pair × (concordant − centre × all), in the log subject weights."""
        if self._pairs is None:
            return np.zeros(self._size)
        part, inside = self._part, self._inside
        excess = self._outranked - centre[part] * self._outlasted
        by_step = self._partner * per_pair[part] * excess
        own = self._pairs.derivatives(centre[self._span_part], per_pair[self._span_part])
        by_step[inside] += (own[0] + own[1])[: len(inside)]
        return np.asarray(np.bincount(self._row, by_step, self._size), float)

    def counts(self) -> tuple[float, float, float]:
        """The concordant, discordant and tied pairs."""
        if self._pairs is None:
            return 0, 0, 0
        # Partners come at later steps, so breaking ties by step makes every tied pair discordant.
        rank, span, bounds = self._ranked
        order, untied = rank.argsort(kind="stable"), np.empty_like(rank)
        untied[order] = np.arange(len(rank))
        without_ties = Ranked(untied, span, rank[order].searchsorted(bounds))
        strictly = RiskSetPairs(without_ties, *self._roles).sums[0].sum()
        with_halves, every = self.sums.sum(axis=1)
        tied = 2 * (with_halves - strictly)
        return strictly, every - strictly - tied, tied


def _steps(cohort: Cohort) -> tuple[Array, Floats, Array]:
    """The row and sign of each change to the partners, part by part, and whether it is an exit.

    A subject with a competing event stays a partner to the end.
    """
    row, sign, exits = np.arange(cohort.size), np.ones(cohort.size), np.ones(cohort.size, bool)
    if cohort.entry is not None:
        row, sign, _, places = cohort.timeline
        exits = np.bincount(places, minlength=len(row)) > 0
    if not (cohort.parts or cohort.has_competing):
        return row, sign, exits
    key = exits & (cohort.status[row] == COMPETING)
    key = key + 2 * cohort.parts.codes[row] if cohort.parts else key
    order = key.astype(np.min_scalar_type(key.max())).argsort(kind="stable")
    return row[order], sign[order], exits[order]


@kernel
def _place(
    low: int,
    first_span: int,
    stop_span: int,
    spans: tuple[Array, Array, Array, Array, Array],
    given: tuple[Floats, Array, Floats, Floats, Floats],
    scratch: Array,
    out: tuple[Array, Floats, Floats],
) -> None:
    """Rank the steps from `low` on among the events of each span that they reach.

    The steps `start:stop` run from a span's first event to its last, and `stop:end` outlast it. Its
    events' sorted scores start at `edges`, and its ranks at `bounds`. `above` is the weight of the
    events that outrank each rank, which each outlasting step adds to its `outranked`.

    The bisections advance together, one halving at a time, so that the CPU can overlap them.
    """
    start, stop, end, edges, bounds = spans
    scores, column, all_levels, all_above, partner = given
    rank, all_outlasting, outranked = out
    for s in range(first_span, stop_span):
        first, last = max(start[s], low), min(end[s], low + scores.shape[1])
        score, place = scores[column[s], first - low : last - low], scratch[: last - first]
        levels, left = all_levels[edges[s] : edges[s + 1]], edges[s + 1] - edges[s]
        for i in range(len(score)):
            place[i] = 0
        while left > 1:
            half = np.uint64(left >> 1)
            later = levels[half - np.uint64(1) :]
            for i in range(len(score)):
                place[i] += half * np.uint64(later[place[i]] < score[i])
            left -= left >> 1
        for i in range(len(score)):
            level = levels[place[i]]
            place[i] += place[i] + np.uint64(level <= score[i]) + np.uint64(level < score[i])
        inside = min(max(stop[s] - first, 0), len(score))
        for i in range(inside):
            rank[first + i] = bounds[s] + np.int64(place[i])
        outlasting, above = all_outlasting[bounds[s] :], all_above[bounds[s] :]
        place = place[inside:]
        weight, total = partner[first + inside :], outranked[first + inside :]
        for i in range(len(place)):
            outlasting[place[i]] += weight[i]
            total[i] += above[place[i]]
