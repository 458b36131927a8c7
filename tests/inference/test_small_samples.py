"""Limits where the error is itself noisy: folds with few cases, and few clusters."""

import numpy as np
import pytest
from scipy import stats

import survroc as sr
from survroc._inference.reference import Student


def cohort(rng, size, effect=0.7):
    score = rng.normal(size=size)
    event, censoring = rng.exponential(np.exp(-effect * score)), rng.exponential(2, size)
    return sr.Surv.right(np.minimum(event, censoring), event <= censoring), score, event


@pytest.mark.parametrize(("freedom", "excess"), [(2, 0.041), (5, 0.003), (50, 1e-4)])
def test_the_quantile_is_students_or_a_little_wider(freedom, excess):
    reference, z = Student(np.array([freedom]), np.ones(1)), stats.norm.ppf(0.975)
    t = reference.from_normal(z)
    assert -1e-4 < t.item() / stats.t.ppf(0.975, freedom) - 1 < excess
    assert reference.to_normal(t).item() == pytest.approx(z)


@pytest.mark.parametrize(("horizon", "folds"), [(0.08, 5), (0.08, 10), (0.7, 5), (0.7, 10)])
def test_limits_cover_with_few_cases_in_a_fold(horizon, folds):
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
