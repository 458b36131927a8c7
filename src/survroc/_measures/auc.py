"""AUC(t) = Σᵢ Σⱼ caseᵢ controlⱼ (1{Rᵢ > Rⱼ} + ½ 1{Rᵢ = Rⱼ}) / (Σᵢ caseᵢ Σⱼ controlⱼ)."""

import numpy as np

from survroc._base.types import Array, Flags, Floats, Rows
from survroc._data.scores import Scores
from survroc._measures import sweep
from survroc._measures.ranks import Pairs
from survroc._measures.statistic import Statistic, Value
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
        weighting, ascending = study.weighting(0), study.times.argsort()
        stops = study.cohort.time.searchsorted(study.times[ascending], "right")
        auc = np.empty((len(study.scores.names), len(stops)))
        for k, ordering in enumerate(zip(*study.scores.at(0).ordering, strict=True)):
            auc[k, ascending] = _sweep(*ordering, stops, weighting.event, study.weight)
        if weighting.censoring.fixed:  # Only a G from elsewhere can be 0 while controls remain.
            auc[:, weighting.censoring.at_each(study.times) == 0] = np.nan
        return auc


def _sweep(order: Rows, last_of_tie: Flags, stops: Array, case: Floats, control: Floats) -> Floats:
    """One score's AUC at ascending horizons, each given as the number of exits up to it."""
    n, levels = len(order), len(stops).bit_length()
    size = 1 << levels
    bin_of, bins = np.empty((2, n), np.uint32)
    roles, ends_tie = np.empty((n, 2)), np.empty(n, bool)
    sweep.number_bins(stops, bin_of)
    used = sweep.arrange(order, last_of_tie, bin_of, case, control, bins, roles, ends_tie)
    met, auc = np.zeros((2, size, levels)), np.empty(len(stops))
    sweep.meet(bins[:used], roles, ends_tie, np.zeros((2, 2 * size)), met)
    sweep.areas(met, np.zeros((size, 2)), auc)
    return auc
