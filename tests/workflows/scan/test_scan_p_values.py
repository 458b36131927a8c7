"""The scan's p-values against exact tests, against shuffling, and under the null."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from survroc._workflows.scan.permutation import PermutationTest

import survroc as sr
from survroc._api.prepare import prepare
from validity.scan_null import DESIGNS, KINDS, SUBJECTS, cohort, null_p_values


def uncensored_p(X, cases):
    y = sr.Surv.right(np.arange(len(X)), np.ones(len(X), bool))
    return sr.scan(y, X, cases - 0.5).p_value[:, 0]


@pytest.mark.parametrize("cases", [5, 10, 20])
def test_without_censoring_or_ties_it_is_the_exact_mann_whitney_test(cases):
    X = np.random.default_rng(cases).normal(size=(200, 40))
    X[:cases] += np.linspace(-2.5, 2.5, 40)
    exact = stats.mannwhitneyu(X[:cases], X[cases:], method="exact").pvalue
    ratio = uncensored_p(X, cases) / exact
    assert exact.min() < 1e-5
    assert_allclose(ratio[exact > 1e-5], 1, atol=0.1)
    assert ratio.min() > 0.9


@pytest.mark.parametrize("ones", [3, 10, 100])
@pytest.mark.parametrize("cases", [5, 20])
def test_a_binary_marker_gets_fishers_exact_tail(cases, ones):
    hits = np.arange(min(cases, ones) + 1)
    X = np.vstack([np.arange(cases)[:, None] < hits, np.arange(200 - cases)[:, None] < ones - hits])
    null = stats.hypergeom(200, ones, cases)
    exact = 2 * np.minimum(null.cdf(hits), null.sf(hits - 1))
    assert_allclose(uncensored_p(X, cases)[exact < 0.1], exact[exact < 0.1], rtol=0.3)


def test_perfect_separation_of_large_groups_has_a_tiny_p_value():
    p = uncensored_p(np.column_stack([np.arange(6000), np.arange(6000) < 2000]), 2000)
    assert ((p >= 0) & (p < 1e-300)).all()


@pytest.mark.parametrize("cases", [None, sr.Incident(3.5)])
def test_the_variance_is_that_of_all_permutations(cases):
    y, marker = sr.Surv.right(np.arange(7), [1, 0, 1, 1, 1, 0, 1]), [0, 0, 0, 1, 2, 2, 3]
    options = {"cases": cases, "weights": [1, 2, 3, 1, 5, 2, 1]}
    shuffles = np.array(list(permutations(marker))).T
    # The censored subject takes no part, so it keeps its value.
    aucs = sr.scan(y, shuffles[:, shuffles[1] == 0], 3, **options).estimate
    study = prepare(y, marker, 3, **options).study
    test = PermutationTest(study.groups(0))
    variance, _ = test._variance_and_span(test._tally(study.scores.at(0))[0])
    assert_allclose([aucs.mean(), aucs.var()], [0.5, variance[0]])


@pytest.mark.parametrize("name", ["10 cases, heavy censoring", "20 cases, 4 folds"])
def test_with_censoring_it_matches_the_share_of_shuffles_as_far_out(name):
    rng = np.random.default_rng(1)
    y, horizon, options = cohort(DESIGNS[name], rng)
    found = sr.scan(y, rng.normal(size=(SUBJECTS, 30_000)), horizon, **options)
    order = found.estimate[:, 0].argsort()
    for count in (150, 1500):
        p = found.p_value[order[[count, -count]], 0]
        assert_allclose(p, 2 * count / len(order), rtol=3 / np.sqrt(count))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["5 cases", "20 cases, weights", "20 cases, clusters of 2"])
def test_null_p_values_hold(name, kind):
    p, _ = null_p_values(DESIGNS[name], kind, np.random.default_rng(2), 10_000)
    for level in (1e-2, 1e-3, 1e-4):
        assert np.count_nonzero(p <= level) <= stats.binom.isf(1e-3, len(p), level)


def test_only_ranks_within_folds_matter_and_not_their_direction():
    rng = np.random.default_rng(3)
    y, horizon, options = cohort(DESIGNS["20 cases, 4 folds"], rng)
    X = rng.poisson(2, (SUBJECTS, 200))
    options["cluster"] = np.arange(SUBJECTS) // 8
    p = sr.scan(y, X, horizon, **options).p_value
    assert_array_equal(sr.scan(y, X + 3 * options["folds"][:, None], horizon, **options).p_value, p)
    assert_allclose(sr.scan(y, -X, horizon, **options).p_value, p, rtol=1e-3)


def test_a_fold_whose_one_subject_is_both_case_and_control_leaves_a_test():
    y, folds = sr.Surv.right(np.arange(30), np.ones(30, bool)), np.arange(30) == 11
    found = sr.scan(y, -np.arange(30), 10, cases=sr.Incident(4), folds=folds)
    assert 0 < found.p_value[0, 0] < 0.05


def test_weights_that_round_the_error_to_zero_leave_a_test():
    y, marker = sr.Surv.right(np.arange(30), np.ones(30, bool)), np.r_[-99, -np.arange(29)]
    found = sr.scan(y, marker, 10, weights=np.r_[1e-14, np.ones(29)])
    assert found.estimate[0, 0] < 1
    assert found.se[0, 0] == 0
    assert 0 < found.p_value[0, 0] < 0.01
