"""Errors from each subject's influence: sd(n × ∂estimate / ∂log weight, ddof=1) / √n."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from survroc._base.types import Floats
from survroc._inference.sampling import Sampling
from survroc._statistics.statistic import Statistic, Value, batches
from survroc._weights.study import Study


@dataclass(frozen=True)
class Influence(Sampling):
    """Influences are computed again on demand, so no subjects × horizons array is ever kept."""

    study: Study
    statistic: Statistic

    def draws(self, h: int) -> Iterator[Floats]:
        return self.of(self.statistic.evaluate(self.study.scores.at(h), self.study.groups(h)))

    def of(self, value: Value) -> Iterator[Floats]:
        return map(value.influence, batches(len(value.estimate), self.study.cohort.size))

    def deviations(self, draws: Floats) -> Floats:
        # Scaling all weights changes nothing, so the derivatives already have mean 0.
        cohort = self.study.cohort
        if cohort.cluster:
            draws = np.array([np.bincount(cohort.cluster.codes, row) for row in draws])
        return np.asarray(draws * np.sqrt(np.divide(cohort.units, cohort.units - 1)))
