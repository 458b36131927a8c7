"""What every check starts from: one cell's AUCs, and each subject's influence on them."""

from dataclasses import dataclass

import numpy as np

from survroc._base.types import Array, Flags, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, crossed
from survroc._data.scores import Scores
from survroc._inference.ledger import ROUNDING
from survroc._inference.sampling import by_unit, correction, lengths
from survroc._measures.auc import Auc
from survroc._weights.study import Study
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.follow_up import LateEntry, censored_by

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
    def follows_scores(self) -> bool:
        """Whether the weights allow for censoring that depends on the score."""
        return self.study.censoring._traits.uses_scores and not self.study.cohort.is_start_stop

    @lazy
    def late_entry(self) -> LateEntry | None:
        return None if self.study.cohort.entry is None else LateEntry(self.study.cohort)

    def censoring_with_entry(self, k: int, h: int) -> tuple[Floats, Floats]:
        """Each subject's weight as a censoring, and what score k's weights lead one to expect."""
        assert self.late_entry
        cohort, time = self.study.cohort, float(self.study.times[h])
        strata = crossed(cohort.strata, self.ranges(k, h, FIFTHS) if self.follows_scores else None)
        expected = self.late_entry.expected_censorings(time, strata)
        return cohort.weight * censored_by(cohort, time), expected

    def quantiles(self, k: int, h: int) -> Floats:
        """Each subject's mid-rank in score k, from 0 to 1."""
        scores, weight = self.study.scores, self.study.weight
        if len(scores.layers) > 1:
            return scores.at(h).each[k].quantile(0, weight)
        score = scores.at(h).each[k]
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
    return np.float64(lengths(by_unit(cohort, influence[None]))[0] * correction(cohort))


def restoring_weights(weights: Weights) -> Floats:
    """The weights of all whose outcome at the horizon is known, whoever counts as a case."""
    split, restoring = weights.spans.split, weights.non_case.copy()
    restoring[:, :split] += weights.fit.events[:, :split]
    return restoring
