"""What every check starts from: one cell's AUCs, and each subject's influence on them.

Throughout the checks, k and j are the places of scores, and h is that of a horizon.
"""

from dataclasses import dataclass

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Flags, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, crossed
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED, EVENT
from survroc._hazards.cox_fit import Likelihood
from survroc._hazards.risk_sets import RiskSets
from survroc._inference.ledger import ROUNDING
from survroc._inference.sampling import deviations, lengths
from survroc._measures.auc import Auc
from survroc._weights.cases import Windows
from survroc._weights.study import Study
from survroc._weights.weights import Weights

# For each table, over all its cells, scores, horizons and groups together.
SIGNIFICANCE = 0.01
FIFTHS = 5


@dataclass(frozen=True, eq=False)
class Inquiry:
    """One cell. `estimate` and `note` are those of `auc`, shaped (scores, horizons).

    `significance` is this cell's share of `SIGNIFICANCE`, and `level` is that of plain limits.
    """

    study: Study
    estimate: Floats
    note: Array
    significance: float
    level: float

    @lazy
    def defined(self) -> Flags:
        return np.asarray(~np.isnan(self.estimate))

    @property
    def late_entry(self) -> bool:
        return self.study.cohort.entry is not None

    @property
    def follows_scores(self) -> bool:
        """Whether the weights allow for censoring that depends on the score."""
        return self.study.censoring._traits.uses_scores and not self.study.cohort.is_start_stop

    @property
    def how_to_follow_scores(self) -> Message:
        if self.study.cohort.is_start_stop:
            text = "Give the visits to {@landmarks}, which allow for that."
            return Message("use_landmarks", text)
        return Message("use_by_score", "Use the default, `ByScore()`, which allows for that.")

    def last_time_used(self, h: int) -> float:
        """Nothing later than this enters a weight, so nothing later can bias the AUC."""
        cohort, horizon = self.study.cohort, float(self.study.times[h])
        if not isinstance(self.study.cases, Windows):
            return horizon
        stop = cohort.split(horizon + self.study.cases.half_width(horizon))
        return float(cohort.time[:stop].max(where=cohort.status[:stop] == EVENT, initial=horizon))

    def censoring_with_entry(self, k: int, h: int) -> tuple[Floats, Floats]:
        """Each subject's weight as a censoring, and what score k's weights lead one to expect.

        That is its weight times the cumulative hazard of censoring that it went through.
        """
        cohort = self.study.cohort
        censored = censored_by(cohort, self.study.times[h])
        strata = crossed(cohort.strata, self.ranges(k, h, FIFTHS) if self.follows_scores else None)
        sets = RiskSets.of(cohort, censored, strata)
        expected = Likelihood(sets, np.empty((cohort.size, 0)), np.empty(0)).expected
        return cohort.weight * censored, expected.clip(0)

    @lazy
    def at_risk_of_events(self) -> tuple[Array, Floats]:
        """The rows that have an event of any cause, and the number at risk for each."""
        cohort = self.study.cohort
        sets = RiskSets.of(cohort, cohort.status != CENSORED, cohort.strata)
        return sets.failures, sets.at_risk((cohort.weight > 0).astype(float), efron=False)

    def quantiles(self, k: int, h: int) -> Floats:
        """Each subject's mid-rank in score k, from 0 to 1. Kept only if horizons share it."""
        score, weight = self.study.scores.at(h).each[k], self.study.weight
        if len(self.study.scores.layers) > 1:
            return score.quantile(0, weight)
        return score.kept((self, "quantiles"), lambda: score.quantile(0, weight))

    def ranges(self, k: int, h: int, count: int) -> Factor:
        """Score k cut into this many ranges of about equal weight. Ties stay together."""
        codes = np.minimum((count * self.quantiles(k, h)).astype(np.intp), count - 1)
        return Factor(codes, [f"{j + 1} of {count}" for j in range(count)])


class WeightedAuc:
    """One score's AUC at one horizon, under one set of weights."""

    def __init__(self, score: Scores, weights: Weights) -> None:
        self.score, self.weights = score, weights
        self.name, self.time = score.names[0], weights.horizon
        self._value = Auc().at(score, weights)
        self.estimate = np.nan if weights.fit.gap_before(self.time) else self._value.estimate[0]

    @lazy
    def influence(self) -> Floats:
        return np.asarray(self._value.influence(slice(0, 1))[0])

    @lazy
    def se(self) -> float:
        return standard_error(self.weights.cohort, self.influence)

    def minus(self, other: "WeightedAuc") -> tuple[float, float]:
        """The difference from another analysis of the same subjects, and its paired error."""
        difference = self.estimate - other.estimate
        if np.isnan(difference):
            return np.nan, np.nan
        se = standard_error(self.weights.cohort, self.influence - other.influence)
        return (0.0 if abs(difference) < ROUNDING else difference), se


def standard_error(cohort: Cohort, influence: Floats) -> np.float64:
    return np.float64(lengths(deviations(cohort, influence[None]))[0])


def censored_by(cohort: Cohort, time: float) -> Flags:
    return np.asarray((cohort.status == CENSORED) & (cohort.time <= time) & ~cohort.continued)


def restoring_weights(weights: Weights) -> Floats:
    """The weights of all whose outcome at the horizon is known, whoever counts as a case."""
    split, restoring = weights.spans.split, weights.non_case.copy()
    restoring[:, :split] += weights.fit.events[:, :split]
    return restoring
