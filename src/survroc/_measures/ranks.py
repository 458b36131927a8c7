"""The weight of cases and controls at each distinct score, which is all that a curve needs."""

import numpy as np

from survroc._base.types import Floats
from survroc._data.scores import Scores
from survroc._measures.pair_kernels import add_by_rank, area, area_influence, read_by_rank
from survroc._weights.groups import Groups


class ByRank:
    """`mass[k, r]` is the (case, control) weight at the r-th lowest value of score k."""

    def __init__(self, scores: Scores, groups: Groups, control: Floats | None = None) -> None:
        self._groups, self._control = groups, groups.control if control is None else control
        self._rank, width = scores.ranks
        self.mass = np.empty((len(self._rank), width, 2))
        start, _, stop = groups.spans
        add_by_rank(self._rank, groups.case, self._control, stop, start, self.mass)

    def influence(self, slope: Floats, scores: slice) -> Floats:
        """Influences, from a table of derivatives in `mass` for each of these scores."""
        rank = self._rank[scores]
        d_case, d_control = np.empty(rank.shape), np.empty(rank.shape)
        read_by_rank(rank, self._groups.case, self._control, slope, d_case, d_control)
        return self._groups.influence(d_case, d_control)


class Pairs:
    """The AUC of each score, and the total (case, control) weight, from one pass up the scores."""

    def __init__(self, scores: Scores, groups: Groups) -> None:
        self._rank, self._groups = scores.ranks[0], groups
        self._below = ByRank(scores, groups).mass
        self.auc, self.totals = np.empty(len(self._rank)), np.empty((len(self._rank), 2))
        area(self._below, self.auc, self.totals)

    def influence(self, rows: slice, centre: Floats | None = None) -> Floats:
        """Influences on the AUC or, given `centre`, on the pairs' departure from it."""
        groups, rank, auc = self._groups, self._rank[rows], self.auc if centre is None else centre
        out = np.empty((2, *rank.shape))
        tables = self._below[rows], auc[rows], self.totals[rows]
        start, _, stop = groups.spans
        area_influence(rank, groups.case, groups.control, stop, start, *tables, out)
        return groups.influence(*out)


def above(mass: Floats) -> Floats:
    """The weight above each threshold: −inf, then each distinct score."""
    return at_or_below(mass[::-1])[::-1]


def at_or_below(mass: Floats) -> Floats:
    total = np.zeros(len(mass) + 1)
    np.cumsum(mass, out=total[1:])
    return total
