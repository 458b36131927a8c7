"""The points of one score's ROC curve."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._data.scores import Scores
from survroc._measures.auc import Pairs, weight_by_rank
from survroc._measures.parts import Combined
from survroc._measures.thresholds import Classified
from survroc._weights.weights import Weights


class Points(NamedTuple):
    """A value for each threshold, ascending. Predictive values are NaN with nobody to judge."""

    thresholds: Floats
    sensitivity: Floats
    specificity: Floats
    ppv: Floats
    npv: Floats

    @classmethod
    def of(cls, thresholds: Floats, table: Classified) -> "Points":
        return cls(thresholds, table.sensitivity, table.specificity, table.ppv, table.npv)

    def place(self, threshold: Any) -> int:
        """That of the point which splits the subjects as this threshold does."""
        return int(self.thresholds.searchsorted(threshold, "right")) - 1


def above(mass: Floats) -> Floats:
    """The weight above each threshold: −inf, then each distinct score."""
    return at_or_below(mass[::-1])[::-1]


def at_or_below(mass: Floats) -> Floats:
    total = np.zeros(len(mass) + 1)
    np.cumsum(mass, out=total[1:])
    return total


class Tails:
    """The weight on either side of each threshold, from each role's weight between them."""

    def __init__(
        self, thresholds: Floats, case: Floats, control: Floats, non_case: Floats | None = None
    ) -> None:
        self.thresholds = thresholds
        self._masses = case, control, control if non_case is None else non_case
        true_positive, true_negative = above(case), at_or_below(control)
        self.odds = true_positive[0] / true_negative[-1]
        self.sensitivity = true_positive / true_positive[0]
        self.specificity = true_negative / true_negative[-1]
        self.defined = not np.isnan(self.sensitivity[0] + self.specificity[-1])

    @classmethod
    def of(cls, score: Scores, weights: Weights) -> "Tails":
        """At −inf, and then at every score of the cohort."""
        case, control = weight_by_rank(score, weights, weights.control)[0].T
        non_case = None
        if weights.non_case is not weights.control:
            non_case = weight_by_rank(score, weights, weights.non_case)[0, :, 1]
        return cls(score.thresholds, case, control, non_case)

    def point(self, place: int) -> Points:
        """At one threshold, for the price of sums rather than cumulative sums."""
        table = Classified(*((mass[place:].sum(), mass[:place].sum()) for mass in self._masses))
        return Points.of(self.thresholds[place], table)

    def points(self) -> Points:
        table = Classified(*((above(mass), at_or_below(mass)) for mass in self._masses))
        return Points(self.thresholds, self.sensitivity, self.specificity, table.ppv, table.npv)


def curve_points(score: Scores, weights: Weights) -> Points:
    """At the scores of subjects who have any weight."""
    every, weight = Tails.of(score, weights).points(), weights.fit.weight
    if weight.all():
        return every
    present = np.append(True, np.bincount(score.ranks().rank[0], weight) > 0)
    return Points(*(column[present] for column in every))


def vertical_average(score: Scores, weights: Weights) -> Points:
    """The mean curve of the folds or strata, which count as they do in the AUC."""
    pairs, bounds = Pairs(score, weights), score.ranks(weights.cohort.parts).bounds
    share = Combined(pairs.auc, pairs.cases, weights).d_value[0]
    table = weight_by_rank(score, weights, weights.control)[0]
    steps = []
    for p in np.flatnonzero(share):
        case, control = table[bounds[p] : bounds[p + 1]].T
        passed = at_or_below(control)
        passed /= passed[-1]
        steps.append(np.array([passed[:-1], passed[1:], case * (share[p] / case.sum())]))
    return _summed_steps(*np.concatenate(steps, axis=1))


def mean_curve(curves: Sequence[Points]) -> Points:
    """The mean of the curves of imputations or repeats."""
    steps = [[c.specificity[:-1], c.specificity[1:], -np.diff(c.sensitivity)] for c in curves]
    return _summed_steps(*np.concatenate(steps, axis=1))


def _summed_steps(start: Floats, stop: Floats, drop: Floats) -> Points:
    """The mean sensitivity at each specificity, from several curves' steps. It has no thresholds.

    Each step lowers its curve by `drop`, evenly from the specificity `start` to `stop`, or at once
    if those are equal. So the mean curve is a running sum of those drops and slopes.
    """
    corners, place = np.unique(np.append(start, stop), return_inverse=True)
    first, last = place.reshape(2, -1)

    def by_corner(places: Any, values: Floats) -> Floats:
        return np.bincount(places, values, len(corners)).astype(float)

    slope = np.where(stop > start, drop / (stop - start), 0)
    falls = np.zeros((len(corners), 2))  # On the way to each corner, and then at it.
    steepness = np.subtract(by_corner(first, slope), by_corner(last, slope)).cumsum()
    falls[1:, 0] = steepness[:-1] * np.diff(corners)
    falls[:, 1] = by_corner(first, drop * (stop == start))
    fallen = falls.clip(0).cumsum()
    blank = np.full(len(fallen), np.nan)
    return Points(blank, 1 - fallen / fallen[-1], corners.repeat(2), blank, blank)
