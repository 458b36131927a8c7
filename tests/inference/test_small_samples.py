"""Limits where the error is itself noisy: folds with few cases, and few clusters."""

import numpy as np
import pytest

import survroc as sr
from survroc._inference import corrections
from survroc._inference.distributions import Student
from survroc._inference.pooling import over_repeats


def cohort(rng, size, effect=0.7):
    score = rng.normal(size=size)
    event, censoring = rng.exponential(np.exp(-effect * score)), rng.exponential(2, size)
    return sr.Surv.right(np.minimum(event, censoring), event <= censoring), score, event


@pytest.mark.parametrize(("freedom", "quantile"), [(1, 12.706), (5, 2.571), (np.inf, 1.960)])
def test_the_quantile_is_students(freedom, quantile):
    student = Student(np.array([freedom]))
    assert student.quantile(0.025).item() == pytest.approx(quantile, abs=5e-4)
    assert student.two_sided(student.quantile(0.025)).item() == pytest.approx(0.05)


@pytest.mark.parametrize(("horizon", "folds"), [(0.08, 5), (0.08, 10), (0.7, 5), (0.7, 10)])
def test_limits_cover_with_few_cases_in_a_fold(horizon, folds, monkeypatch):
    # This score was fitted on nobody, so its folds are not correlated.
    monkeypatch.setattr(corrections, "FOLD_VARIANCE", 1.0)
    rng = np.random.default_rng(0)
    _, score, event = cohort(rng, 1_000_000)
    truth = sr.time_dependent_auc(sr.Surv.right(event, event > 0), score, horizon).item()
    results = [
        sr.auc(*cohort(rng, 200)[:2], horizon, folds=np.arange(200) % folds) for _ in range(400)
    ]
    coverage = np.mean([each.lower < truth < each.upper for each in results])
    assert 0.925 <= coverage <= 0.985


def test_limits_cover_with_six_clusters():
    rng = np.random.default_rng(0)
    cluster = np.arange(300) % 6
    results = [sr.auc(*cohort(rng, 300, 0)[:2], 0.5, cluster=cluster) for _ in range(600)]
    assert 0.925 <= np.mean([each.lower < 0.5 < each.upper for each in results]) <= 0.975


def test_a_mean_of_shares_that_are_mostly_zero_keeps_within_their_limits():
    """One repeat has a case above the threshold, and the other four have none."""
    y = sr.Surv.right(np.arange(1, 81), np.ones(80, bool))
    scores = [np.r_[first, np.zeros(39), np.ones(40)] for first in (1, 0, 0, 0, 0)]
    each = [sr.roc(y, score, 40).at(0.5) for score in scores]
    pooled = each[0]._with(over_repeats([one._ledger for one in each]), "repeats")
    assert pooled.sensitivity == pytest.approx(1 / 200)
    assert pooled.sensitivity_lower == 0
    assert pooled.sensitivity_upper == max(one.sensitivity_upper for one in each) < 0.2
