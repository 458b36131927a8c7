"""Errors from each subject's influence: sd(n × ∂estimate / ∂log weight, ddof=1) / √n."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from survroc._base.types import Floats
from survroc._inference.sampling import Sampling, length
from survroc._measures.statistic import Statistic, Value, batches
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
        return self._by_unit(draws) * self._correction

    def errors(self, draws: Iterable[Floats]) -> Floats:
        return np.concatenate([length(self._by_unit(each)) for each in draws]) * self._correction

    def _by_unit(self, draws: Floats) -> Floats:
        cluster = self.study.cohort.cluster
        return np.array([np.bincount(cluster.codes, row) for row in draws]) if cluster else draws

    @property
    def _correction(self) -> float:
        # Scaling all weights changes nothing, so the derivatives already have mean 0.
        units = self.study.cohort.units
        return math.sqrt(units / (units - 1)) if units > 1 else math.nan
