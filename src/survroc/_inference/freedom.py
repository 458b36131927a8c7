"""The law of (estimate − truth) / error: normal, unless the error is itself noisy."""

from typing import NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._weights.cases import Windows
from survroc._weights.study import Study
from survroc._weights.support import effective_size
from survroc._weights.weights import Weights

FEW_CLUSTERS = 30
_TINY_GROUP = 10
_LEAST_FREEDOM = 0.25
# An incident case's placement is skewed, so its squares say as little as a third as many would.
_INCIDENT_KURTOSIS = 3


class Student(NamedTuple):
    """`stretch` times Student's t. With infinite `freedom` that is the normal."""

    freedom: Floats
    stretch: Floats

    def quantile(self, tail: Floats | float) -> Floats:
        """The multiple of the error that is exceeded with this chance."""
        from scipy import special

        reach = np.array(np.broadcast_to(-special.ndtri(tail), self.freedom.shape))
        noisy = self.freedom < np.inf
        if noisy.any():
            tails = np.broadcast_to(tail, noisy.shape)[noisy]
            # Few values are distinct, and each quantile takes microseconds.
            pairs, place = np.unique(self.freedom[noisy] + 1j * tails, return_inverse=True)
            reach[noisy] = -special.stdtrit(pairs.real, pairs.imag)[place]
        return np.asarray(reach * self.stretch)

    def two_sided(self, ratio: Floats) -> Floats:
        from scipy import special

        t = np.abs(ratio) / self.stretch
        p, noisy = two_sided(t), self.freedom < np.inf
        p[noisy] = 2 * special.stdtr(self.freedom[noisy], -t[noisy])
        return p


def two_sided(z: Floats) -> Floats:
    """The chance of a normal value further from 0."""
    from scipy import special

    return np.asarray(2 * special.ndtr(-np.abs(z)))


def normal_quantile(level: float) -> float:
    """The multiple of the error that two-sided limits reach."""
    from scipy import special

    return -float(special.ndtri((1 - level) / 2))


def few_clusters(study: Study) -> bool:
    return study.cohort.cluster is not None and study.cohort.units < FEW_CLUSTERS


def uses_student(study: Study, compares_scores: bool) -> bool:
    """Whether the design calls for Student's t at every horizon."""
    in_folds = compares_scores and study.cohort.folds is not None
    return isinstance(study.cases, Windows) or in_folds or few_clusters(study)


@np.errstate(all="ignore")
def effective_units(weights: Weights) -> Floats:
    """Kish's effective number of independent (cases, controls), for each row of weights."""
    cohort, both = weights.cohort, np.array([weights.case, weights.control])
    # Centring within a fold uses up one degree of freedom, counted in rows and not in clusters.
    if cohort.cluster and not cohort.folds:
        both = np.array([[np.bincount(cohort.cluster.codes, row) for row in role] for role in both])
    return effective_size(both.sum(axis=2), np.square(both).sum(axis=2))


def student_for(study: Study, size: Floats, compares_scores: bool, unseen: Floats) -> Student:
    """`size` is that of the smaller group, which is small in a window or a fold of any cohort.

    Each fold's influences are centred on its own estimate, which costs one case and one control.
    `unseen` is the share of the variance that the censoring model hides from the errors.
    """
    cohort, inflation = study.cohort, 1 / (1 - unseen)
    noisy = size < (
        np.inf if uses_student(study, compares_scores) else _TINY_GROUP * compares_scores
    )
    if not np.count_nonzero(noisy):
        freedom, stretch = np.empty(size.shape), np.empty(size.shape)
        freedom[:], stretch[:] = np.inf, np.sqrt(inflation)
        return Student(freedom, stretch)
    size = np.maximum(size, 1)
    folds = cohort.folds.count if compares_scores and cohort.folds else 1
    freedom = np.where(noisy, np.maximum(size - folds, 1), np.inf)
    # With under one degree of freedom, most of the variance is out of sight.
    seen = np.clip(size - folds, _LEAST_FREEDOM, 1) * (freedom / size if folds > 1 else 1)
    stretch = np.sqrt(inflation / np.where(noisy, seen, 1))
    if isinstance(study.cases, Windows):
        freedom = 1 + (freedom - 1) / _INCIDENT_KURTOSIS
    if few_clusters(study):
        freedom = np.minimum(freedom, max(cohort.units - 1, 1))
    return Student(freedom, stretch)
