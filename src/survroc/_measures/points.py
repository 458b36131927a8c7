"""The points of one score's ROC curve."""

from typing import NamedTuple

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


def above(mass: Floats) -> Floats:
    """The weight above each threshold: −inf, then each distinct score."""
    return at_or_below(mass[::-1])[::-1]


def at_or_below(mass: Floats) -> Floats:
    total = np.zeros(len(mass) + 1)
    np.cumsum(mass, out=total[1:])
    return total


class Tails:
    """The weight on either side of each threshold: −inf, then every score of the cohort."""

    def __init__(self, score: Scores, weights: Weights) -> None:
        self._score, self._weights = score, weights
        case, control = weight_by_rank(score, weights, weights.control)[0].T
        self._masses = case, control, control
        if weights.non_case is not weights.control:
            self._masses = case, control, weight_by_rank(score, weights, weights.non_case)[0, :, 1]
        true_positive, true_negative = above(case), at_or_below(control)
        self.sensitivity = true_positive / true_positive[0]
        self.specificity = true_negative / true_negative[-1]
        self.defined = not np.isnan(self.sensitivity[0] + self.specificity[-1])

    def points(self) -> Points:
        """At the scores of subjects who have any weight."""
        score, weight = self._score, self._weights.fit.weight
        table = Classified(*((above(mass), at_or_below(mass)) for mass in self._masses))
        every = Points(score.thresholds, self.sensitivity, self.specificity, table.ppv, table.npv)
        if weight.all():
            return every
        present = np.append(True, np.bincount(score.ranks().rank[0], weight) > 0)
        return Points(*(column[present] for column in every))

    def point(self, place: int) -> Points:
        """At one threshold, for the price of sums rather than cumulative sums."""
        table = Classified(*((mass[place:].sum(), mass[:place].sum()) for mass in self._masses))
        return Points.of(self._score.thresholds[place], table)


def vertical_average(score: Scores, weights: Weights) -> Points:
    """The mean sensitivity of the folds or strata at each specificity. It has no thresholds.

    Each rank lowers its part's curve, at one specificity if it holds no controls and otherwise
    evenly along a stretch. So the mean curve is a running sum of those drops and slopes.
    """
    pairs, bounds = Pairs(score, weights), score.ranks(weights.cohort.parts).bounds
    share = Combined(pairs.auc, pairs.cases, weights).d_value[0]
    table = weight_by_rank(score, weights, weights.control)[0]
    pieces = []
    for p in np.flatnonzero(share):
        case, control = table[bounds[p] : bounds[p + 1]].T
        passed = at_or_below(control)
        passed /= passed[-1]
        pieces.append(np.array([passed[:-1], passed[1:], case * (share[p] / case.sum())]))
    start, stop, drop = np.concatenate(pieces, axis=1)
    corners, place = np.unique(np.append(start, stop), return_inverse=True)
    first, last = place.reshape(2, -1)

    def by_corner(places: Floats, values: Floats) -> Floats:
        return np.bincount(places, values, len(corners)).astype(float)

    slope = np.where(stop > start, drop / (stop - start), 0)
    falls = np.zeros((len(corners), 2))  # On the way to each corner, and then at it.
    falls[1:, 0] = (by_corner(first, slope) - by_corner(last, slope)).cumsum()[:-1] * np.diff(
        corners
    )
    falls[:, 1] = by_corner(first, drop * (stop == start))
    fallen = falls.clip(0).cumsum()
    blank = np.full(len(fallen), np.nan)
    return Points(blank, 1 - fallen / fallen[-1], corners.repeat(2), blank, blank)
