"""Which test a design gets, and the false-discovery rate."""

from dataclasses import replace

import numpy as np

from survroc._base.types import Floats
from survroc._inference.estimation import Estimation
from survroc._weights.study import Study


def exchangeable(study: Study) -> bool:
    """Whether an unrelated marker is as likely in any order of the subjects, folds apart."""
    cohort = study.cohort
    equal_weights = bool(np.isin(cohort.weight, (0, 1)).all())
    return equal_weights and cohort.cluster is None and study.weighting(0).censoring.marginal


def describe(study: Study) -> str:
    within = " within folds" if study.cohort.folds else ""
    widened = ", widened for clusters" if study.cohort.cluster else ""
    test = f"a permutation test{within} (saddlepoint tail{widened})"
    if not exchangeable(study):
        test = f"{test} or a Wald test of logit AUC, whichever is larger"
    return (
        f"two-sided p-values against 0.5 from {test}, under the null that the marker is unrelated "
        "to the outcome; Benjamini–Hochberg q-values within each horizon"
    )


def wald(estimation: Estimation) -> Floats:
    """The test of logit AUC = 0. Where the error is 0, one pair is taken as discordant."""
    auc = estimation.estimate
    flat = (auc == 0) | (auc == 1) | (estimation.se == 0)
    # That pair's case and control each have an influence of 1 / pairs.
    pairs = 1.0 * estimation.n_cases * estimation.n_controls
    logit = np.where(flat, np.log(pairs), np.log(auc / (1 - auc)))
    se = np.where(flat, np.sqrt(2), estimation.se / (auc * (1 - auc)))
    return replace(estimation, estimate=logit, se=se).p_value()


def benjamini_hochberg(p: Floats) -> Floats:
    """q-values down each column, over the rows that have a p-value."""
    order = p.argsort(axis=0)
    tests = np.count_nonzero(~np.isnan(p), axis=0)
    rate = np.take_along_axis(p, order, axis=0) * tests / np.arange(1, len(p) + 1)[:, None]
    q = np.empty(p.shape)
    np.put_along_axis(q, order, np.fmin.accumulate(rate[::-1])[::-1], axis=0)
    return q
