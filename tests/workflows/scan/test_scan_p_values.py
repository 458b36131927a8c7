"""The scan's p-values against exact tests, against sums over risk sets, and under the null."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import survroc as sr
from survroc._api.prepare import prepare
from survroc._workflows.scan import saddlepoint
from survroc._workflows.scan.rank_test import RankTest
from validity.scan_null import DESIGNS, KINDS, SUBJECTS, cohort, null_p_values


def uncensored_p(X, cases):
    y = sr.Surv.right(np.arange(len(X)), np.ones(len(X), bool))
    return sr.scan(y, X, cases - 0.5).p_value[:, 0]


def test_without_ties_it_is_the_tail_of_all_draws_from_the_risk_sets():
    X = np.random.default_rng(0).normal(size=(100, 40))
    X[:3] += np.linspace(-2.5, 2.5, 40)
    exact = []
    for rank in stats.rankdata(X, axis=0).T:
        sums = reduce(np.add.outer, [rank[i:] / (99 - i) for i in range(3)])
        exact.append(2 * min(np.mean(sums >= sums[0, 0, 0]), np.mean(sums <= sums[0, 0, 0])))
    exact = np.array(exact)
    ratio = uncensored_p(X, 3) / exact
    assert exact.min() < 1e-5
    assert ratio[exact < 0.1].min() > 0.95
    # Further out, only the last few ranks are left, and binning them errs on the safe side.
    assert ratio[exact > 1e-4].max() < 1.3


def test_the_saddlepoints_worked_example():
    rank = np.where(np.arange(100) < 90, -0.05, 0.45)
    five_draws = saddlepoint.Classes(np.array([5.0]), np.array([2.0]), np.full((1, 100), 0.01, "f"))
    observed = np.array([[2.5], [1], [0.45], [0]])
    tails = saddlepoint.Tails(np.arange(100, dtype=np.uint32)[None], rank[None])
    z = tails.deviates(five_draws, *observed)
    assert z[0] == pytest.approx(2.383, abs=2e-3)
    assert stats.norm.sf(z[0]) == pytest.approx(stats.binom.sf(2, 5, 0.1), rel=0.01)


@pytest.mark.parametrize("ones", [10, 100])
@pytest.mark.parametrize("cases", [5, 20])
def test_a_binary_marker_gets_the_exact_tail_of_its_count_of_events(cases, ones):
    hits = np.arange(min(cases, ones - 3) + 1)
    early = np.diff(np.outer(np.arange(cases + 1), hits / cases).round(), axis=0)
    X = np.vstack([early, np.arange(200 - cases)[:, None] < ones - hits])
    exact = np.empty(len(hits))
    for k, marker in enumerate(X.T):
        shares = [marker[i:].mean() for i in range(cases)]
        chance = reduce(np.convolve, [[1 - share, share] for share in shares])
        exact[k] = 2 * min(chance[: k + 1].sum(), chance[k:].sum())
    assert_allclose(uncensored_p(X, cases)[exact < 0.1], exact[exact < 0.1], rtol=0.3)


@pytest.mark.parametrize("name", ["10 cases, heavy censoring", "4 strata"])
def test_shuffled_continuous_markers_use_up_the_whole_level(name):
    rng = np.random.default_rng(1)
    y, options = cohort(DESIGNS[name], rng)
    p = sr.scan(y, rng.normal(size=(SUBJECTS, 30_000)), **options).p_value
    for count in (300, 3000):
        assert_allclose(np.sum(p <= count / len(p)), count, rtol=3 / np.sqrt(count))


def test_perfect_separation_of_large_groups_has_a_tiny_p_value():
    p = uncensored_p(np.column_stack([np.arange(6000), np.arange(6000) < 2000]), 2000)
    assert ((p >= 0) & (p < 1e-300)).all()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.sampled_from(["non_cases", "event_free"]))
def test_without_censoring_the_statistic_is_the_auc(seed, controls):
    rng = np.random.default_rng(seed)
    time, cause = np.r_[0, 9, rng.integers(8, size=28)], np.r_[1, 1, 2, rng.integers(1, 3, 27)]
    y, X = sr.Surv.competing(time, cause, cause=1), rng.poisson(2, (30, 6))
    study = prepare(y, X[:, 0], 4, controls=controls).study
    residual = RankTest(study)._at(4).residual
    statistic = residual @ stats.rankdata(X[study.cohort.order], axis=0)
    if controls == "non_cases":
        auc = sr.scan(y, X, 4).estimate[:, 0]
        assert_allclose(statistic / 30 / residual.clip(0).sum(), auc - 0.5, atol=1e-9)
    control = (time > 4) | ((cause == 2) & (controls == "non_cases"))
    case = (time <= 4) & (cause == 1)
    contrast = (case / case.sum() - control / control.sum())[study.cohort.order]
    assert_allclose(residual / residual.clip(0).sum(), contrast, atol=1e-9)


def draw_by_draw(y, marker, horizon, stratum, pairwise):
    """The saddlepoint of every event's own risk set, with no bins or classes. Times are untied."""
    entry = np.zeros(len(marker)) if y.entry is None else y.entry
    rank = np.empty(len(marker))
    for label in set(stratum):
        own = stratum == label
        rank[own] = (stats.rankdata(marker[own]) - 0.5) / own.sum()
    u, survival, draws = 0, 1, []
    for i in sorted(np.flatnonzero((y.status == 1) & (y.time <= horizon)), key=y.time.__getitem__):
        at_risk = (entry < y.time[i]) & (y.time >= y.time[i])
        survival *= 1 - 1 / at_risk.sum()
        weight = survival if pairwise else 1 / (at_risk.sum() - 1)
        others = rank[at_risk & (stratum == stratum[i])]
        u += weight * (rank[i] - others.mean())
        draws.append(weight * (others - others.mean()))

    def cumulants(theta):
        tilted = [(np.exp(theta * z), z) for z in draws]
        means = np.array([[e.mean(), e @ z / e.sum(), e @ z**2 / e.sum()] for e, z in tilted]).T
        return np.log(means[0]).sum(), means[1].sum(), (means[2] - means[1] ** 2).sum()

    theta = optimize.newton(lambda at: cumulants(at)[1] - u, 0, lambda at: cumulants(at)[2])
    value, _, curvature = cumulants(theta)
    w = np.sqrt(2 * (theta * u - value))
    return w + np.log(abs(theta) * np.sqrt(curvature) / w) / w


@pytest.mark.parametrize("measure", ["auc", "concordance"])
@pytest.mark.parametrize("name", ["10 cases, heavy censoring", "Delayed entry", "4 strata"])
def test_it_agrees_with_a_sum_over_risk_sets(name, measure):
    rng = np.random.default_rng(1)
    y, options = cohort(DESIGNS[name], rng)
    horizon, stratum = options["times"], options.get("within", np.zeros(SUBJECTS))
    case = (y.status == 1) & (y.time <= horizon)
    X = rng.normal(size=(SUBJECTS, 8)) + np.outer(case, [-1.2, 1.2] * 4)
    found = stats.norm.isf(sr.scan(y, X, measure=measure, **options).p_value[:, 0] / 2)
    expected = [draw_by_draw(y, x, horizon, stratum, measure != "auc") for x in X.T]
    assert max(expected) > 3.5
    # The continuity correction takes off a few hundredths.
    assert_allclose(found, expected, rtol=0.03, atol=0.03)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "name",
    [
        "5 cases",
        "60 cases, late batch",
        "Concordance, late batch",
        "Competing events, late batch",
        "5 cohorts pooled, late batch",
        "Yearly visits",
        "Sampling weights",
        "Clusters of 2",
    ],
)
def test_null_p_values_hold(name, kind):
    rng = np.random.default_rng(2)
    p = np.concatenate([null_p_values(DESIGNS[name], kind, rng, 500) for _ in range(4)])
    for level in (0.05, 1e-2, 1e-3, 1e-5):
        assert np.count_nonzero(p <= level) <= stats.binom.isf(1e-3, len(p), level)


def test_a_later_batch_with_shorter_follow_up_gives_no_hits():
    rng, late = np.random.default_rng(0), np.arange(600) % 2
    event, end = rng.exponential(5, 600), rng.uniform(0, np.where(late, 3, 12))
    y = sr.Surv.right(np.minimum(event, end), event <= end)
    X = rng.normal(size=(600, 400)) + 2 * late[:, None]
    marginal = sr.scan(y, X, 4, censoring=sr.KaplanMeier())
    assert np.mean(marginal.upper < 0.5) + np.mean(marginal.lower > 0.5) > 0.9
    assert sr.scan(y, X, 4).q_value.min() > 0.05


def test_a_sparse_marker_that_no_event_has_is_not_past_the_end_of_its_distribution():
    rng = np.random.default_rng(1)
    design = DESIGNS["Concordance, late batch"]
    smallest = min(np.nanmin(null_p_values(design, "80% zeros", rng, 1000)) for _ in range(10))
    assert smallest > 1e-7


def test_only_ranks_within_folds_matter_and_not_their_direction_or_the_order_of_rows():
    rng = np.random.default_rng(3)
    y, options = cohort(DESIGNS["Yearly visits"], rng)
    X, row = rng.poisson(2, (SUBJECTS, 200)), np.arange(SUBJECTS)

    def p(X, row=row):
        design = {"folds": row % 4, "cluster": row // 8}
        return sr.scan(y[row], X[row], **options, **design).p_value

    assert_array_equal(p(X + 3 * (row % 4)[:, None]), p(X))
    assert_allclose(p(-X), p(X), rtol=1e-3)
    assert_allclose(p(X, rng.permutation(row)), p(X), rtol=1e-6)


def test_subjects_without_weight_take_no_part():
    rng = np.random.default_rng(4)
    y, options = cohort(DESIGNS["20 cases"], rng)
    X, kept = rng.normal(size=(SUBJECTS, 100)), rng.random(SUBJECTS) < 0.7
    weighted, dropped = sr.scan(y, X, weights=kept, **options), sr.scan(y[kept], X[kept], **options)
    assert_allclose(weighted.p_value, dropped.p_value, rtol=1e-6)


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
