"""Every rule that makes limits differ from Wald's, with its source and the evidence for it.

Percentages are the coverage of 95% limits in validity/corrections.py. A *side* is the error that
one limit uses, so arrays of sides have a last axis for below and above the estimate. The standard
error of a result is the mean of its two sides.
"""

import math
from enum import IntFlag, auto
from typing import Any, NamedTuple

import numpy as np

from survroc._base.types import Array, Floats
from survroc._weights.cases import Windows
from survroc._weights.study import Study
from survroc._weights.support import effective_size
from survroc._weights.weights import Weights


class Correction(IntFlag):
    """An entry of a ledger holds the union of those that acted on it."""

    STUDENT = auto()
    FOLDS = auto()
    CENTRED_FOLDS = auto()
    CENSORING_GROUPS = auto()
    LEVERAGE = auto()
    DISTANCES = auto()
    UNSEEN_SUBJECTS = auto()
    BINOMIAL = auto()
    UNEVEN_TERMS = auto()
    SPLIT_NOISE = auto()


# Each completes the sentence "Intervals used ...".
PHRASES = {
    Correction.STUDENT: "Student's t where the error rests on few subjects or clusters",
    Correction.FOLDS: "twice the variance for the correlation between folds",
    Correction.CENTRED_FOLDS: "a variance that allows for each fold's own mean",
    Correction.CENSORING_GROUPS: "a variance that allows for estimating the weights in groups",
    Correction.LEVERAGE: "a variance corrected for leverage in the calibration regression",
    Correction.DISTANCES: "simulated limits for the ICI, E50 and E90",
    Correction.UNSEEN_SUBJECTS: "an allowance for thresholds with few subjects beyond them",
    Correction.BINOMIAL: "binomial limits for estimates of exactly 0 or 1",
    Correction.UNEVEN_TERMS: "Zou and Donner's limits for differences",
    Correction.SPLIT_NOISE: "a higher upper limit for the noise of splitting into folds",
}

# FOLDS (our own). Two subjects in different folds meet twice, as each helps to fit the other's
# model. Errors see each meeting alone, and the covariance of the two is at most the variance of
# one. With this, at most 5% of the cohorts of noise in validity/folds.py are significant.
FOLD_VARIANCE = 2.0

# LEVERAGE is computed by `Outcomes.hidden_covariance`, beside the regression that it corrects. The
# leverages are MacKinnon and White's (1985), and the floor at the expected variance is our own.
# Without it, the slope of 100 subjects covers 92%.

FEW_CLUSTERS = 30
_TINY_GROUP, _LEAST_FREEDOM = 10, 0.25
# An incident case's rank is skewed, so its squares say as little as a third as many would.
_INCIDENT_KURTOSIS = 3
# Where no subject of a kind is seen, limits allow for this many times z² of them. At 95% that is
# 2.7, which a count of 0 hides 7% of the time.
_UNSEEN = 0.7
# That allowance is halved once the error is as large as this many subjects would make it.
_FADES_AT = 4


def few_clusters(study: Study) -> bool:
    return study.cohort.cluster is not None and study.cohort.units < FEW_CLUSTERS


def uses_student(study: Study, compares_scores: bool) -> bool:
    """Whether the design calls for Student's t at every horizon."""
    in_folds = compares_scores and study.cohort.folds is not None
    return isinstance(study.cases, Windows) or in_folds or few_clusters(study)


class Design(NamedTuple):
    """What the rules ask of a cell. For several cells at once, each field is an array."""

    student: Any = False
    incident: Any = False
    folds: Any = 1
    most_freedom: Any = np.inf

    @classmethod
    def of(cls, study: Study, compares_scores: bool) -> "Design":
        cohort, student = study.cohort, uses_student(study, compares_scores)
        folds = cohort.folds.count if cohort.folds else 1
        most_freedom = max(cohort.units - 1, 1) if few_clusters(study) else np.inf
        return cls(student, isinstance(study.cases, Windows), folds, most_freedom)


@np.errstate(all="ignore")
def effective_units(weights: Weights) -> Floats:
    """Kish's effective number of independent (cases, controls), for each row of weights."""
    cohort, both = weights.cohort, np.array([weights.case, weights.control])
    # Centring within a fold uses up one degree of freedom, counted in rows and not in clusters.
    if cohort.cluster and not cohort.folds:
        both = np.array([[np.bincount(cohort.cluster.codes, row) for row in role] for role in both])
    return effective_size(both.sum(axis=2), np.square(both).sum(axis=2))


def degrees_of_freedom(design: Design, size: Floats, compares_scores: bool) -> Floats:
    """STUDENT: an error that rests on few units is itself noisy. `size` is their effective number.

    The rule for clusters is published (Cameron and Miller 2015), and the others are our own.
    Without it, an AUC covers 80% with about 5 cases, and 88% with 6 clusters.
    """
    noisy = design.student | (compares_scores & (size.round(6) < _TINY_GROUP))
    means = design.folds if compares_scores else 1
    freedom = np.where(noisy, np.maximum(size - means, 1), np.inf)
    freedom = np.where(design.incident, 1 + (freedom - 1) / _INCIDENT_KURTOSIS, freedom)
    return np.asarray(np.minimum(freedom, design.most_freedom))


def variance_factors(
    design: Design, size: Floats, compares_scores: bool, used_up: Floats, correlated: bool
) -> tuple[Floats, Array]:
    """What each variance is multiplied by, and the corrections that make up that factor.

    CENSORING_GROUPS (our own). Estimating censoring in several groups costs degrees of freedom, as
    estimating several means does, and `used_up` is their share. Without it, a late AUC of 300
    subjects covers 92.3% for 93.1% when high scores leave. Where entry is estimated in groups, the
    share is that of a heavy entrant whom the cohort may lack: see `DelayedEntryFit`.

    CENTRED_FOLDS (our own). Each fold's influences are centred on its own estimate, which costs
    one case and one control. Without it, 10 folds that share 18 cases cover 86%.

    STUDENT has at least one degree of freedom. With fewer, most of the variance is out of sight,
    so it is scaled up. Without that, two scores of noise differ in 23% of cohorts with one case.
    """
    in_folds, centred = design.folds > 1, np.maximum(size / np.maximum(size - design.folds, 1), 1)
    seen = np.clip(size - design.folds, _LEAST_FREEDOM, 1)
    factors = {
        Correction.STUDENT: 1 / seen if compares_scores else np.ones(size.shape),
        Correction.CENSORING_GROUPS: 1 / (1 - used_up),
        Correction.CENTRED_FOLDS: np.where(in_folds & compares_scores, centred, 1),
        Correction.FOLDS: np.where(in_folds & correlated, FOLD_VARIANCE, 1),
    }
    applied = sum((factor > 1) * int(name) for name, factor in factors.items())
    return np.asarray(math.prod(factors.values())), np.asarray(applied)


def binomial_reach(denominator: Floats, level: float) -> Floats:
    """BINOMIAL (Clopper and Pearson 1934): how far the truth may lie from a share of 0 or 1.

    Such a share has an error of 0, so Wald's limits would never cover.
    """
    return np.asarray(1 - ((1 - level) / 2) ** (1 / denominator))


@np.errstate(all="ignore")
def sides_with_unseen(se: Floats, unseen: Floats, quantile: Floats) -> Floats:
    """UNSEEN_SUBJECTS (our own). `unseen` is what one more subject would take away, or add.

    A count's variance grows with the count, so that of a rare kind of subject is too small whenever
    chance has left some out. As in Wilson's interval, each limit lies at the distance d that solves
    d² = quantile² (se² + growth × d). With many subjects the growth fades, and Wald's limits
    remain. Without it, the net benefit at a high threshold covers 72%.
    """
    se, few = se[..., None], _FADES_AT * unseen**2
    growth = np.nan_to_num(_UNSEEN * unseen * few / (few + se**2))
    half = growth * quantile[..., None] / 2
    return np.asarray(half + np.hypot(half, se))


def unseen_in_difference(first: Floats, second: Floats) -> Floats:
    """Only subjects whom one rule treats and the other does not can move a difference.

    Beside treating everyone, which has no allowance of its own, those are the untreated. One more
    of them has the opposite effect to one more who is treated.
    """
    unseen = np.maximum(first, second[..., ::-1])
    beside_all = ~(first.any(axis=-1, keepdims=True) & second.any(axis=-1, keepdims=True))
    return np.where(beside_all, unseen[..., ::-1], unseen)


def sides_of_difference(first: Floats, second: Floats, correlation: Floats, se: Floats) -> Floats:
    """UNEVEN_TERMS (Zou and Donner 2008): a difference is low if `first` is, or `second` is high.

    Without it, a difference from a share of 0 or 1 would take that share as certain, and one
    between predictive values covers 76%.
    """
    second, correlation = second[..., ::-1], correlation[..., None]
    variance = first**2 + second**2 - 2 * correlation * first * second
    return np.asarray(np.sqrt(np.maximum(variance, se[..., None] ** 2)))


@np.errstate(all="ignore")
def clear_of_zero(distance: Floats, lower: Floats) -> Floats:
    """DISTANCES (our own), whose limits are simulated in _measures/distances.py.

    With Wald's limits instead, the ICI of perfect risks covers 74%.

    A distance is the size of a gap, and near 0 the sign of that gap is down to noise. So two
    distances may move together in this cohort and apart in the next. Their correlation counts by
    this factor, which falls from 1 to 0 as the lower limit falls from half the distance to 0.
    """
    return np.asarray(np.nan_to_num(2 * lower / distance).clip(0, 1))


@np.errstate(all="ignore")
def lost_to_splits(estimate: Floats, between: Floats, within: Floats) -> Floats:
    """SPLIT_NOISE (our own): the lead over ½ that a cross-validated measure of ranks may have lost.

    The model of all rows wins back what the noise of the splits costs. If a share s of a fold's
    score is such noise, the loss is about s / 2 of the lead, and the variance between repeats is
    2 s times that within. That is too rough to move the estimate by, so it raises the upper limit
    alone. See validity/cross_validation.py.
    """
    lead = np.maximum(estimate - 0.5, 0)
    return np.asarray(np.nan_to_num(lead * np.minimum(between / within, 1) / 4))
