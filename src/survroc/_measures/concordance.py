"""The weighted chance that a subject with an event outranks one who outlasts that event.

An event at U pairs with each subject who outlasts it, at the product of their weights just before
U. After Wolbers, it also pairs with each earlier competing event, which keeps its weight at exit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from survroc._base import limits
from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores
from survroc._data.surv import EVENT
from survroc._hazards.censoring import Steps
from survroc._measures.auc import Pairs
from survroc._measures.measure import Combined, Measure, Value, stack
from survroc._measures.risk_set_pairs import Ranked, RiskSetPairs
from survroc._weights.cases import Cumulative
from survroc._weights.weights import Weights


@dataclass(frozen=True)
class Concordance(Measure):
    label: str
    threads: int = 1
    chance = 0.5
    undefined = Message("no_pairs", "undefined: no comparable pairs, as nobody outlasts an event")

    def at(self, scores: Scores, weights: Weights) -> Value:
        values = []
        for k, score in enumerate(scores.each):
            own = weights.of(k)
            if (steps := own.fit.steps()) is None:
                return _one_event_time_at_a_time(scores, weights)
            values.append(_in_one_pass(score, own, steps, self.threads))
        return stack(values)


def _in_one_pass(score: Scores, weights: Weights, steps: Steps, threads: int) -> Value:
    cohort, fit, ranks = weights.cohort, weights.fit, score.ranks(weights.cohort.parts)
    part = cohort.parts.codes if cohort.parts else np.zeros(cohort.size, np.uint32)
    ranked = Ranked(ranks.rank[0], part.astype(np.uint32, copy=False), ranks.bounds)
    case, at_risk, event = weights.case[0], fit.weight, cohort.status == EVENT
    tied = np.append(False, event[1:] & event[:-1] & (cohort.time[1:] == cohort.time[:-1]))
    earlier = None
    if cohort.has_competing:
        # Run backwards, the later partners of an event are the earlier competing events.
        backwards, untied = np.arange(cohort.size)[::-1], np.zeros(cohort.size, bool)
        roles = case[backwards], fit.competing[0, backwards]
        earlier = RiskSetPairs(ranked.take(backwards), *roles, untied, threads=threads)
    if cohort.entry is not None:
        row, sign, _, _ = cohort.timeline
        ranked, at_risk = ranked.take(row), sign * at_risk[row]
        case, tied = _at_steps(case, cohort), _at_steps(tied, cohort)
    later = RiskSetPairs(ranked, case, at_risk, tied, steps, threads)
    concordant, comparable = later.sums + (earlier.sums if earlier else 0)
    mean = Combined(np.minimum(concordant / comparable, 1)[None], comparable[None], weights)

    def influence(rows: slice) -> Floats:
        centre, per_pair = mean.of_fold[0], np.nan_to_num(mean.d_value[0] / comparable)
        at_exit, direct = later.derivatives(centre, per_pair)
        if earlier:
            at_exit += _at_steps(np.add(*earlier.derivatives(centre, per_pair))[::-1], cohort)
        direct += at_exit
        if fit.moves_with_weights:
            direct += fit.through_steps(later.in_jumps(centre, per_pair, at_exit))
        if cohort.entry is not None:
            direct = np.asarray(np.bincount(cohort.timeline.row, direct), float)
        return direct[None]

    return mean.value(influence)


def _at_steps(values: Array, cohort: Cohort) -> Array:
    """Each subject's value at the step of its exit, and 0 at the timeline's other steps."""
    if cohort.entry is None:
        return values
    spread = np.zeros(len(cohort.timeline.row), values.dtype)
    spread[cohort.timeline.exits] = values
    return spread


def _one_event_time_at_a_time(scores: Scores, weights: Weights) -> Value:
    """For weights that change in their own way for each subject."""
    cohort = weights.cohort
    times = np.unique(cohort.time[weights.case[0] > 0])
    limits.CONDITIONAL_PAIRS.check(len(times) * cohort.size)
    count, parts = len(scores.names), cohort.parts.count if cohort.parts else 1

    def risk_sets() -> Iterator[Pairs]:
        for time in times:
            before = Weights(weights.fit, np.nextafter(time, -np.inf), Cumulative(), "non_cases")
            fails = (cohort.time == time) & (cohort.status == EVENT)
            before.early_case = np.where(fails, weights.case, 0)
            before.spans = before.spans._replace(stop=cohort.split(time))
            before.non_case[:, fails] = 0
            yield Pairs(scores, before)

    concordant, comparable = np.zeros((2, count, parts))
    for pairs in risk_sets():
        comparable += pairs.cases * pairs.controls
        concordant += np.nan_to_num(pairs.auc) * pairs.cases * pairs.controls
    mean = Combined(concordant / comparable, comparable, weights)

    @cache
    def influence() -> Floats:
        every, total = slice(0, count), np.zeros((count, cohort.size))
        for pairs in risk_sets():
            total += pairs.influence(every, mean.of_fold, mean.d_value / comparable, 0 * comparable)
        return total

    return mean.value(lambda rows: influence()[rows].copy())
