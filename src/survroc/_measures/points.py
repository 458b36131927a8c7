"""The points of one score's ROC curve."""

from typing import NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._data.cohort import Grouping
from survroc._data.scores import Scores
from survroc._measures.ranks import ByRank, above, at_or_below
from survroc._weights.groups import Groups


class Points(NamedTuple):
    """A value for each threshold, ascending. Predictive values are NaN with nobody to judge."""

    thresholds: Floats
    sensitivity: Floats
    specificity: Floats
    ppv: Floats
    npv: Floats


class Tails:
    """The weight on either side of each threshold: −inf, then every score of the cohort."""

    def __init__(self, scores: Scores, groups: Groups) -> None:
        self._scores, self._groups = scores, groups
        self._case, self._control = ByRank(scores, groups).mass[0].T
        self._true_positive, true_negative = above(self._case), at_or_below(self._control)
        self.sensitivity = self._true_positive / self._true_positive[0]
        self.specificity = true_negative / true_negative[-1]
        self.defined = not np.isnan(self.sensitivity[0] + self.specificity[-1])

    def points(self) -> Points:
        """At the scores of subjects who have any weight."""
        scores, weight, non_case = self._scores, self._groups.weight, self._non_case()
        negative = at_or_below(non_case)
        every = Points(
            scores.thresholds,
            self.sensitivity,
            self.specificity,
            self._true_positive / (self._true_positive + above(non_case)),
            negative / (negative + at_or_below(self._case)),
        )
        if weight.all():
            return every
        present = np.append(True, np.bincount(scores.ranks[0][0], weight) > 0)
        return Points(*(column[present] for column in every))

    def point(self, place: int) -> Points:
        """At one threshold, for the price of sums rather than cumulative sums."""
        case, non_case = self._case, self._non_case()
        true_positive, negative = case[place:].sum(), non_case[:place].sum()
        return Points(
            self._scores.thresholds[place],
            self.sensitivity[place],
            self.specificity[place],
            true_positive / (true_positive + non_case[place:].sum()),
            negative / (negative + case[:place].sum()),
        )

    def _non_case(self) -> Floats:
        groups = self._groups
        if groups.non_case is groups.control:
            return np.asarray(self._control)
        return ByRank(self._scores, groups, groups.non_case).mass[0, :, 1]


def vertical_average(scores: Scores, groups: Groups, folds: Grouping) -> Points:
    """The folds' mean sensitivity at each specificity. It has no thresholds."""
    every = (Tails(scores, groups.within(folds.codes == f)) for f in range(len(folds.levels)))
    curves = [tails.points() for tails in every if tails.defined]
    corners = np.unique(np.concatenate([[0, 1], *(curve.specificity for curve in curves)]))
    # A curve can drop at one specificity, so each corner has a top and a bottom.
    heights = np.zeros((len(corners), 2))
    for curve in curves:
        heights[:, 0] += np.interp(-corners, -curve.specificity[::-1], curve.sensitivity[::-1])
        heights[:, 1] += np.interp(corners, curve.specificity, curve.sensitivity)
    blank = np.full(heights.size, np.nan)
    return Points(blank, heights.ravel() / len(curves), corners.repeat(2), blank, blank)
