"""AUC(t) = Σᵢ Σⱼ caseᵢ controlⱼ (1{Rᵢ > Rⱼ} + ½ 1{Rᵢ = Rⱼ}) / (Σᵢ caseᵢ Σⱼ controlⱼ)."""

import numpy as np

from survroc._base.types import Floats
from survroc._data.scores import Scores
from survroc._kernels import sweep
from survroc._statistics.ranks import Pairs
from survroc._statistics.statistic import Statistic, Value
from survroc._weights.groups import Groups
from survroc._weights.study import Study


class Auc(Statistic):
    label = "AUC"
    chance = 0.5

    def at(self, scores: Scores, groups: Groups) -> Value:
        pairs = Pairs(scores, groups)
        return Value(pairs.auc, pairs.influence)

    def at_every_horizon(self, study: Study) -> Floats | None:
        if not study.controls_share_one_weight:
            return None
        # The controls' common factor 1 / G(t) cancels, which leaves their subject weights.
        weighting, n = study.weighting(0), study.cohort.size
        ascending = study.times.argsort()
        stops = study.cohort.time.searchsorted(study.times[ascending], "right")
        levels = len(stops).bit_length()
        size = 1 << levels
        order, last_of_tie = study.scores.at(0).ordering
        bins, roles = np.empty((2, n), np.uint32), np.empty((n, 2))
        auc, areas = np.empty((len(order), len(stops))), np.empty(len(stops))
        for k in range(len(order)):
            sweep.arrange(order[k], stops, weighting.event, study.weight, bins, roles)
            met = np.zeros((2, size, levels))
            sweep.meet(bins[0], roles, last_of_tie[k], np.zeros((2, 2 * size)), met)
            sweep.areas(met, np.zeros((size, 2)), areas)
            auc[k, ascending] = areas
        if weighting.censoring.fixed:  # Only a G from elsewhere can be 0 while controls remain.
            auc[:, weighting.censoring.at_each(study.times) == 0] = np.nan
        return auc
