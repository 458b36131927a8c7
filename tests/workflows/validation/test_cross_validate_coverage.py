"""Short runs of the simulations in validity/cross_validation.py, where the truth is known."""

from functools import partial

import numpy as np
import pytest
from scipy.special import logit

import survroc as sr
from validity.cross_validation import HORIZON, SETTINGS, ten_best, trial, true_auc
from validity.simulation import simulate


def test_the_true_auc_against_a_large_sample():
    rng, effects, used = np.random.default_rng(0), np.array([0.8, 0.5]), np.array([1.0, -0.3])
    X = rng.standard_normal((200_000, 2))
    y = sr.Surv.right(rng.exponential(np.exp(-X @ effects)), np.ones(len(X), bool))
    expected = sr.time_dependent_auc(y, X @ used, HORIZON)[0]
    assert true_auc(used, effects) == pytest.approx(expected, abs=0.003)


def test_default_limits_and_contrasts_hold_under_selection():
    name = "The 10 best of 500 markers, 5 real"
    rows = simulate(partial(trial, SETTINGS[name], methods=["Default"]), name, 200, 100)
    found = {row[2:5]: row.value for row in rows}
    assert found["Default", "Apparent AUC", "bias"] > 0.1
    assert found["Default", "Out-of-fold AUC", "coverage"] >= 0.92
    assert found["Default", "Equally good models", "rejected"] <= 0.07


def test_the_upper_limit_allows_for_a_model_that_more_rows_would_improve():
    effects, covered, symmetric = np.repeat([1.0, 0], [10, 490]), [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, censoring = rng.standard_normal((400, 500)), rng.exponential(2, 400)
        time = rng.exponential(np.exp(-X @ effects))
        y = sr.Surv.right(np.minimum(time, censoring), time <= censoring)
        true = true_auc(ten_best(X, y, np.eye(500)), effects)
        found = sr.cross_validate(ten_best, X, y, HORIZON, seed=seed).out_of_fold
        covered.append(found.lower < true < found.upper)
        symmetric.append(logit(true) < 2 * logit(found.estimate) - logit(found.lower))
    assert np.mean(covered) >= 0.9 > 0.8 > np.mean(symmetric)


def test_bootstrap_removes_the_optimism_of_selection():
    found = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        y = sr.Surv.right(rng.exponential(2 / 3, 200), rng.random(200) < 2 / 3)
        options = {"repeats": 1, "bootstrap": sr.Bootstrap(30, seed)}
        found.append(
            sr.cross_validate(ten_best, rng.normal(size=(200, 500)), y, HORIZON, **options)
        )
    assert np.mean([float(each.apparent) for each in found]) > 0.7
    assert np.mean([float(each.corrected) for each in found]) == pytest.approx(0.5, abs=0.025)
    assert np.mean([each.corrected.lower < 0.5 < each.corrected.upper for each in found]) >= 0.9
