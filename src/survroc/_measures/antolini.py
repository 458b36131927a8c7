"""Antolini's C: Harrell's, with each pair compared by its risks at the time of its event."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.predictions import CellCurves
from survroc._data.scores import Scores
from survroc._data.surv import EVENT
from survroc._measures.concordance import Concordance
from survroc._measures.measure import OneScoreAtATime, Value
from survroc._measures.parts import Combined
from survroc._measures.period_pairs import PeriodPairs, Ranking
from survroc._weights.weights import Weights

_MANY_AT_ZERO = 0.05


@dataclass(frozen=True, eq=False)
class Antolini(OneScoreAtATime):
    """`curves` are by name, in the caller's order. Other scores are the same at all times."""

    curves: Mapping[str, Curves]
    label = "Antolini's C"
    chance = Concordance.chance
    undefined = Concordance.undefined

    def of_one(self, score: Scores, weights: Weights) -> Value:
        cohort = weights.cohort
        ranking = ranking_of(score, self.curves, cohort)
        pairs = PeriodPairs(cohort, ranking, weights.horizon, weights.fit.weight)
        concordant, comparable = pairs.sums
        mean = Combined((concordant / comparable).clip(0, 1)[None], comparable[None], weights)

        def influence(rows: slice) -> Floats:
            per_pair = np.nan_to_num(mean.d_value[0] / comparable)
            return mean.with_fold_shares(pairs.derivatives(mean.of_fold[0], per_pair)[None], rows)

        early = ""
        if pairs.at_zero > _MANY_AT_ZERO and score.names[0] in self.curves:
            text = (
                "{share:.0%} of the events come while their predicted risk is 0, so their pairs "
                "tie or are discordant; give the curves at earlier times too"
            )
            early = Message("events_before_curves", text, share=pairs.at_zero)
        return Value(mean.estimate, influence, note=mean.note, row_notes=[early])


def ranking_of(score: Scores, curves: Mapping[str, Curves], cohort: Cohort) -> Ranking:
    if (name := score.names[0]) not in curves:
        return Ranking.fixed(score.values[0])
    own = CellCurves(curves[name], cohort)
    if not own.never_cross:
        return Ranking(own.periods, own.of_each, own.at)
    times = cohort.time[cohort.status == EVENT]
    risen = times[own.periods(times) > 0] if len(times) else times
    return Ranking.fixed(own.predictor, risen.min(initial=np.inf))
