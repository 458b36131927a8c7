"""Run every check, one horizon at a time, so that no subjects × horizons array is needed."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._data.factor import Factor
from survroc._inference.analysis import Analysis
from survroc._measures.auc import Auc
from survroc._weights.support import Support
from survroc._workflows.diagnostics.censoring_fit import GroupFit, censoring_fit, trend
from survroc._workflows.diagnostics.dependence import dependence
from survroc._workflows.diagnostics.horizon import Horizon
from survroc._workflows.diagnostics.leave_one_out import LeftOut, leave_one_out
from survroc._workflows.diagnostics.sensitivity import (
    Reweighted,
    Reweighting,
    Rewindowed,
    bandwidths,
)
from survroc._workflows.diagnostics.sizes import Sizes, sizes


class _Checked(NamedTuple):
    support: Support
    sizes: Sizes
    left_out: list[LeftOut]
    fits: list[GroupFit]
    trends: Floats
    reweighted: list[Reweighted]
    rewindowed: list[Rewindowed]


class Evidence:
    """The rows of every table. Rows that need an AUC exist only where it is defined."""

    def __init__(self, analysis: Analysis, groupings: dict[str, Factor]) -> None:
        self.study, self._groupings = analysis.study, groupings
        self.auc = analysis.run(Auc())
        self.reweighting = Reweighting(self.study)
        checked: list[_Checked] = analysis.each(self._check, len(self.study.times))
        self.support = Support.over([each.support for each in checked])
        self.sizes = [each.sizes for each in checked]
        self.left_out = list(chain.from_iterable(each.left_out for each in checked))
        self.fits = list(chain.from_iterable(each.fits for each in checked))
        self.reweighted = list(chain.from_iterable(each.reweighted for each in checked))
        self.rewindowed = list(chain.from_iterable(each.rewindowed for each in checked))
        trends = np.column_stack([each.trends for each in checked])
        self.dependence = list(dependence(self.study, ~self.support.undefined[0], trends))

    def _check(self, h: int) -> _Checked:
        at = Horizon(self.study, h)
        support = Support.at(at.groups)
        defined = not support.undefined[0, 0]
        conditional = defined and not (
            at.groups.fit.marginal or self.study.censoring._weighs_each_score
        )
        return _Checked(
            support,
            sizes(at.groups, support, self.auc.note[0, h]),
            list(leave_one_out(at)),
            list(censoring_fit(at, self._groupings)) if defined else [],
            trend(at) if conditional else at.auc * np.nan,
            list(self.reweighting.compare(at)),
            list(bandwidths(at)),
        )
