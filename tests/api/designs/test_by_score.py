"""`ByScore` against its step-by-step twin, and what must leave its results unchanged."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.special import logit

import survroc as sr
from tests.api.designs.twins import TWINS, assert_all_match, each_twin
from tests.reference import brute
from tests.reference.samples import assert_close, assert_same, draw, outcome
from tests.reference.score_groups import by_score, group_count, groups_of

TIMES = [1.0, 3.0, 5.0, 7.0]
SEEDS = pytest.mark.parametrize("seed", range(12))


def awkward(seed):
    """Sizes on both sides of a change in the group count, tied in time, score or both."""
    n = (63, 64, 125, 215, 216, 350)[seed % 6]
    s, tied = (draw(n, seed, tied=each, competing=seed % 2) for each in (False, True))
    sparse = np.maximum(s.a, np.quantile(s.a, 0.6))
    return replace(
        tied if seed % 4 < 2 else s, a=(s.a, tied.a, sparse, s.a.round(2))[seed // 3 % 4]
    )


def test_the_twin_cuts_groups_as_defined():
    assert [group_count(n) for n in (1, 7, 8, 63, 64, 215, 216, 2000)] == [1, 1, 3, 3, 5, 5, 7, 13]
    # The shares of the two tied pairs are exactly 1/3 and 2/3.
    assert groups_of(np.array([0, 1, 1, 2, 2, 3]), 3) == [0, 1, 1, 1, 1, 2]


@SEEDS
def test_the_twin_loses_no_weight(seed):
    s = awkward(seed)
    G = by_score(s.time, s.status, s.a, s.weight)
    assert_close(sum(brute.ipcw(s.time, s.status, s.weight, G, 5.0)).sum(), s.weight.sum())


@SEEDS
def test_estimates(seed):
    s = awkward(seed)
    strata = s.site if seed % 5 == 0 else None
    G = by_score(s.time, s.status, s.a, s.weight, strata)
    options = {"weights": s.weight, "censoring": sr.ByScore(strata)}
    for name, (library, literal) in TWINS.items():
        for time in TIMES:
            expected = literal(s.time, s.status, s.a, s.weight, G, time)
            assert_close(library(s.surv, s.a, time, **options).estimate, expected, message=name)
    expected = [[brute.auc(s.time, s.status, s.a, s.weight, G, time) for time in TIMES]]
    assert_close(sr.auc(s.surv, s.a, TIMES, inference=None, **options).estimate, expected)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.usefixtures("uncorrected")
def test_errors_of_scores_and_of_their_contrast(tied):
    s = draw(90, 5, tied=tied, competing=True)

    def literal(w):
        fits = [(x, by_score(s.time, s.status, x, w)) for x in (s.a, s.b)]
        return np.array([[brute.auc(s.time, s.status, x, w, G, t) for t in TIMES] for x, G in fits])

    influence = brute.influence(literal, s.weight)
    result = sr.auc(s.surv, s.scores, TIMES, weights=s.weight)
    assert_close(result.estimate, literal(s.weight))
    assert_close(result.se, brute.standard_error(influence), 1e-7)
    assert_close(
        result.contrasts().se[0], brute.standard_error(np.diff(influence, axis=1))[0], 1e-7
    )


@pytest.mark.usefixtures("uncorrected")
def test_errors_of_every_measure_with_clusters():
    s = draw(70, 6, competing=True)
    fit = partial(by_score, s.time, s.status, s.a)
    assert_all_match(TWINS, s, fit, 5.0, cluster=np.arange(70) // 2)


@SEEDS
def test_folds_rank_on_their_own(seed):
    s = awkward(seed)
    folds = np.arange(len(s)) % 3
    score = s.a + folds
    G = by_score(s.time, s.status, score, s.weight, folds=folds)
    each = [brute.auc(s.time, s.status, score, s.weight * (folds == k), G, 4.0) for k in range(3)]
    assert_close(sr.auc(s.surv, score, 4, weights=s.weight, folds=folds).estimate, np.mean(each))


@SEEDS
@each_twin("auc", "uno")
def test_what_leaves_the_result_unchanged(seed, twin):
    s = awkward(seed)
    result = twin.library(s.surv, s.a, 5, weights=s.weight)
    shuffled = s[np.random.default_rng(seed).permutation(len(s))]
    assert_same(result, twin.library(shuffled.surv, shuffled.a, 5, weights=shuffled.weight))
    assert_same(result, twin.library(outcome(365 * s.time, s.status), s.a, 1825, weights=s.weight))
    assert_same(result, twin.library(s.surv, np.exp(20 * s.a), 5, weights=7 * s.weight))
    reverse = twin.library(s.surv, -s.a, 5, weights=s.weight)
    assert_close([1 - reverse.estimate, reverse.se], [result.estimate, result.se])
    beside = twin.library(s.surv, {"b": s.b, "a": s.a}, 5, weights=s.weight)
    for name in "estimate", "se", "lower", "upper":
        assert_close(getattr(beside, name)[1:], getattr(result, name))


@SEEDS
def test_a_row_of_no_weight_is_absent(seed):
    s = awkward(seed)
    kept = np.random.default_rng(seed).random(len(s)) < 0.7
    expected = sr.auc(s[kept].surv, s.a[kept], TIMES, weights=s.weight[kept])
    assert_same(sr.auc(s.surv, s.a, TIMES, weights=s.weight * kept), expected)


@SEEDS
def test_one_group_is_kaplan_meier(seed):
    s = awkward(seed)
    risk = np.full(len(s), 0.3)
    assert_same(sr.brier(s.surv, risk, 5), sr.brier(s.surv, risk, 5, censoring=sr.KaplanMeier()))


def test_limits_widen_by_the_freedom_that_the_groups_use_up(request):
    s = draw(300)
    result, reach = sr.auc(s.surv, s.a, 5), stats.norm.ppf(0.975)
    at_risk, censored = np.sum(s.time > 5), np.sum((s.time <= 5) & (s.status == 0))
    used = (min(group_count(300), at_risk / 10) - 1) * censored / (censored + at_risk)
    error = result.se / (result.estimate * (1 - result.estimate))
    assert_close(logit(result.upper), logit(result.estimate) + reach * error)
    request.getfixturevalue("uncorrected")
    assert_close(result.se, sr.auc(s.surv, s.a, 5).se * np.sqrt(at_risk / (at_risk - used)))


def test_without_censoring_the_groups_change_nothing():
    s = draw(300)
    surv = sr.Surv.right(s.time, np.ones(300))
    assert_same(*(sr.auc(surv, s.a, TIMES, censoring=x()) for x in (sr.ByScore, sr.KaplanMeier)))


def test_a_matrix_gives_each_horizon_the_groups_of_its_own_column():
    s = draw(200, 1)
    expected = [[sr.auc(s.surv, x, t).estimate.item() for x, t in [(s.a, 2), (s.b, 5)]]]
    assert_close(sr.auc(s.surv, {"x": np.c_[s.a, s.b]}, [2, 5]).estimate, expected)
