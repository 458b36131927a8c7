"""The weight of cases and controls at each distinct score, which is all that a curve needs."""

import numpy as np

from survroc._base.types import Floats
from survroc._data.scores import Scores
from survroc._kernels.pairs import add_by_rank, read_by_rank
from survroc._weights.groups import Groups


class ByRank:
    """`mass[k, r]` is the (case, control) weight at the r-th lowest value of score k."""

    def __init__(self, scores: Scores, groups: Groups, control: Floats | None = None) -> None:
        self._groups, self._control = groups, groups.control if control is None else control
        self._rank, width = scores.ranks
        self.mass = np.zeros((len(self._rank), width, 2))
        add_by_rank(self._rank, groups.case, self._control, self.mass)

    def influence(self, slope: Floats, scores: slice) -> Floats:
        """Influences, from a table of derivatives in `mass` for each of these scores."""
        rank = self._rank[scores]
        d_case, d_control = np.empty(rank.shape), np.empty(rank.shape)
        read_by_rank(rank, self._groups.case, self._control, slope, d_case, d_control)
        return self._groups.influence(d_case, d_control)


def above(mass: Floats) -> Floats:
    """The weight above each threshold: −inf, then each distinct score."""
    return at_or_below(mass[::-1])[::-1]


def at_or_below(mass: Floats) -> Floats:
    total = np.zeros(len(mass) + 1)
    np.cumsum(mass, out=total[1:])
    return total
