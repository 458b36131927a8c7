"""The weighted chance that a subject with an event outranks one who outlasts that event.

An event at U pairs with each subject j who outlasts it, at weight 1 / (G(U− | Z) G(U− | Zⱼ)).
After Wolbers, it also pairs with each earlier competing event, at 1 / (G(U− | Z) G(Uⱼ− | Zⱼ)).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from survroc._base import limits
from survroc._base.types import Flags, Floats, Rows
from survroc._data.scores import Scores
from survroc._data.surv import EVENT
from survroc._hazards.censoring import Spans
from survroc._measures.concordance_kernels import empty_tree, outranked
from survroc._measures.ranks import Pairs
from survroc._measures.statistic import Statistic, Value, stack
from survroc._weights.cases import Cumulative
from survroc._weights.groups import Groups


@dataclass(frozen=True)
class Concordance(Statistic):
    label: str
    chance = 0.5
    undefined = "undefined: no comparable pairs, as nobody outlasts an event"

    def at(self, scores: Scores, groups: Groups) -> Value:
        if not groups.weighting.censoring.marginal:
            return _one_event_time_at_a_time(scores, groups)
        cohort = groups.weighting.cohort
        event = cohort.status == EVENT
        tied = np.append(False, event[1:] & event[:-1] & (cohort.time[1:] == cohort.time[:-1]))
        ranks, width = scores.ranks
        return stack([_marginal(_Counter(rank, width, tied), groups) for rank in ranks])


@dataclass(frozen=True)
class _Counter:
    rank: Rows
    width: int
    tied_with_previous_event: Flags

    def __call__(self, asks: Flags, weight: Floats, *, later: bool) -> tuple[Floats, Floats]:
        """The weight of later (or earlier) rows with a lower score, and of all such rows."""
        lower, total = np.zeros(len(weight)), np.zeros(len(weight))
        tied, (tree, starts) = self.tied_with_previous_event, empty_tree(self.width)
        outranked(self.rank, tied, asks, weight, later, tree, starts, lower, total)
        return lower, total


def _marginal(count: _Counter, groups: Groups) -> Value:
    weighting, case = groups.weighting, groups.case
    squared = weighting.over_chance_observed(case, EVENT)
    # Each kind of pair: the event's weight, the other's, whether the other is later, and how
    # many factors 1 / G each of them carries at its own exit.
    kinds = [(squared, groups.weight, True, 2, 0)]
    if weighting.cohort.has_competing:
        kinds.append((case, weighting.competing, False, 1, 1))
    counts = [count(case > 0, other, later=later) for _, other, later, _, _ in kinds]
    concordant, comparable = (
        sum(np.einsum("i,i", kind[0], both[side]) for kind, both in zip(kinds, counts, strict=True))
        for side in (0, 1)
    )
    estimate = np.minimum(np.array([concordant]) / comparable, 1)

    def influence(rows: slice) -> Floats:
        direct, through_g = np.zeros((2, 1, len(case)))
        for kind, (lower, total) in zip(kinds, counts, strict=True):
            own, other, later, own_power, other_power = kind
            as_event = own * (lower - estimate * total)
            lower, total = count(other > 0, own, later=not later)
            as_other = other * ((1 - estimate) * total - lower)
            direct += as_event + as_other
            through_g += own_power * as_event + other_power * as_other
        all_at_exit = Spans(*[len(case)] * 3)
        # That counts a subject's own weight once for each factor 1 / G, but it enters only once.
        total = weighting.censoring.influence(through_g, np.empty(direct.shape), all_at_exit)
        return np.asarray((total - through_g + direct) / comparable)

    return Value(estimate, influence)


def _one_event_time_at_a_time(scores: Scores, groups: Groups) -> Value:
    cohort = groups.weighting.cohort
    times = np.unique(cohort.time[groups.case > 0])
    limits.CONDITIONAL_PAIRS.check(len(times) * cohort.size)
    count = len(scores.names)

    def risk_sets() -> Iterator[Pairs]:
        for time in times:
            before = Groups(
                groups.weighting, np.nextafter(time, -np.inf), Cumulative(), "non_cases"
            )
            fails = (cohort.time == time) & (cohort.status == EVENT)
            before.case = np.where(fails, groups.case, 0)
            before.non_case[fails] = 0
            if before.non_case.any():
                yield Pairs(scores, before)

    concordant, comparable = np.zeros((2, count))
    for pairs in risk_sets():
        comparable += pairs.totals.prod(axis=1)
        concordant += pairs.auc * pairs.totals.prod(axis=1)
    estimate = concordant / comparable

    @cache
    def influence() -> Floats:
        total = np.zeros((count, cohort.size))
        for pairs in risk_sets():
            share = pairs.totals.prod(axis=1) / comparable
            total += share[:, None] * pairs.influence(slice(count), estimate)
        return total

    return Value(estimate, lambda rows: influence()[rows])
