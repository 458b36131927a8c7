"""The law of (estimate − truth) / error: normal, unless the error is itself noisy."""

from dataclasses import dataclass

import numpy as np

from survroc._base.types import Floats
from survroc._weights.cases import Incident
from survroc._weights.study import Study
from survroc._weights.support import Support

FEW_CLUSTERS = 30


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
        freedom = 1 / (share**2 / self.freedom).sum(axis=1, keepdims=True)
        return Student(freedom, (share * self.stretch).sum(axis=1, keepdims=True))


def few_clusters(study: Study) -> bool:
    return study.cohort.cluster is not None and study.cohort.units < FEW_CLUSTERS


def uses_student(study: Study, within_folds: bool) -> bool:
    in_folds = within_folds and study.cohort.folds is not None
    return isinstance(study.cases, Incident) or in_folds or few_clusters(study)


def reference_for(study: Study, support: Support, within_folds: bool) -> Reference:
    """A kernel window holds few cases even in a large cohort, and so does a fold.

    Each fold's influences are centred on its own estimate, which costs one case and one control.
    """
    if not uses_student(study, within_folds):
        return Reference()
    cohort = study.cohort
    folds = len(cohort.folds.levels) if within_folds and cohort.folds else 1
    size = np.maximum(support.trials, 1)
    freedom = np.maximum(size - folds, 1)
    stretch = np.sqrt(size / freedom) if folds > 1 else np.ones(len(size))
    if few_clusters(study):
        freedom = np.minimum(freedom, cohort.units - 1)
    return Student(freedom, stretch)
