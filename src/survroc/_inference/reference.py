"""The law of (estimate − truth) / error: normal, unless the error is itself noisy."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from survroc._base.types import Floats
from survroc._weights.cases import Incident
from survroc._weights.groups import Groups
from survroc._weights.study import Study
from survroc._weights.support import effective_size

FEW_CLUSTERS = 30
_TINY_GROUP = 10
_LEAST_FREEDOM, _AS_GOOD_AS_NORMAL = 0.25, 1e15


def normal_quantile(level: float) -> float:
    """The multiple of the error that two-sided limits reach."""
    return -NormalDist().inv_cdf((1 - level) / 2)


class Reference:
    """The standard normal."""

    def from_normal(self, z: Floats | float) -> Floats | float:
        return z

    def to_normal(self, t: Floats) -> Floats:
        return t

    def of_sum(self, slopes: Floats) -> "Reference":
        """That of a weighted sum over the horizons."""
        return self


@dataclass(frozen=True)
class Student(Reference):
    """`stretch` times Student's t, for each horizon, by Wallace's approximation.

    At 95% that is too wide by at most 4.1% from 2 degrees of freedom, and 0.3% from 5.
    """

    freedom: Floats
    stretch: Floats

    def from_normal(self, z: Floats | float) -> Floats:
        df = self.freedom
        squared = (z * (8 * df + 3) / (8 * df + 1)) ** 2
        return np.asarray(self.stretch * np.sqrt(df * np.expm1(squared / df)))

    def to_normal(self, t: Floats) -> Floats:
        df = self.freedom
        squared = df * np.log1p((t / self.stretch) ** 2 / df)
        return np.asarray(np.sqrt(squared) * (8 * df + 1) / (8 * df + 3))

    @np.errstate(all="ignore")
    def of_sum(self, slopes: Floats) -> "Student":
        # Satterthwaite's rule, for terms whose variances go as 1 / freedom.
        share = slopes**2 / self.freedom
        share /= share.sum(axis=1, keepdims=True)
        freedom, stretch = 1 / (share**2 / self.freedom).sum(axis=1), share @ self.stretch
        # The widest of the rows serves for all, and so for their differences too.
        return Student(
            np.fmin.reduce(freedom, keepdims=True), np.fmax.reduce(stretch, keepdims=True)
        )


def few_clusters(study: Study) -> bool:
    return study.cohort.cluster is not None and study.cohort.units < FEW_CLUSTERS


def uses_student(study: Study, compares_scores: bool) -> bool:
    """Whether the design calls for Student's t at every horizon."""
    in_folds = compares_scores and study.cohort.folds is not None
    return isinstance(study.cases, Incident) or in_folds or few_clusters(study)


@np.errstate(all="ignore")
def effective_units(groups: Groups) -> Floats:
    """Kish's effective number of independent units among the cases, and among the controls."""
    cohort, weights = groups.weighting.cohort, np.array([groups.case, groups.control])
    if cohort.cluster and not cohort.folds:  # With folds, it is rows that each fold costs.
        weights = np.array([np.bincount(cohort.cluster.codes, each) for each in weights])
    return effective_size(weights.sum(axis=1), np.square(weights).sum(axis=1))


def reference_for(study: Study, size: Floats, compares_scores: bool) -> Reference:
    """`size` is that of the smaller group, which is small in a window or a fold of any cohort.

    Each fold's influences are centred on its own estimate, which costs one case and one control.
    """
    cohort, size = study.cohort, np.maximum(size, 1)
    noisy = uses_student(study, compares_scores) | (compares_scores & (size < _TINY_GROUP))
    if not noisy.any():
        return Reference()
    folds = len(cohort.folds.levels) if compares_scores and cohort.folds else 1
    freedom = np.where(noisy, np.maximum(size - folds, 1), _AS_GOOD_AS_NORMAL)
    # With under one degree of freedom, most of the variance is out of sight.
    unseen = 1 / np.clip(size - folds, _LEAST_FREEDOM, 1)
    stretch = np.sqrt(np.where(noisy, unseen * (size / freedom if folds > 1 else 1), 1))
    if few_clusters(study):
        freedom = np.minimum(freedom, cohort.units - 1)
    return Student(freedom, stretch)
