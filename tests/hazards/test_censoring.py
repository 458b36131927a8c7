"""What censoring models correct, and what they say about themselves."""

from functools import cache

import numpy as np
import pytest
from sksurv.ensemble import RandomSurvivalForest

import survroc as sr
from tests.reference import brute, models
from tests.reference.samples import assert_close, assert_same, draw

S = draw(200, tied=True)


@cache
def dependent_censoring(n, yearly=False):
    """The outcome, a score on which censoring depends, and the AUC at 3 years without censoring."""
    rng = np.random.default_rng(0)
    score = rng.normal(size=n)
    event, censoring = (
        rng.exponential(5 * np.exp(-score)),
        rng.exponential(6 * np.exp(-0.7 * score)),
    )
    if yearly:
        event, censoring = np.ceil(event), np.ceil(censoring)
    truth = sr.time_dependent_auc(sr.Surv.right(event, event > 0), score, 3).item()
    return sr.Surv.right(np.minimum(event, censoring), event <= censoring), score, truth


@pytest.mark.parametrize("yearly", [False, True])
def test_marginal_weights_are_biased_and_the_default_and_cox_weights_are_not(yearly):
    y, score, truth = dependent_censoring(200_000, yearly)
    marginal = sr.auc(y, score, 3, censoring=sr.KaplanMeier())
    assert abs(marginal.estimate - truth) > 5 * marginal.se
    for censoring in (None, sr.CoxCensoring()):
        result = sr.auc(y, score, 3, censoring=censoring)
        assert abs(result.estimate - truth) < 2 * result.se < 0.003


@pytest.mark.parametrize("censoring", [None, sr.CoxCensoring()], ids=["by_score", "cox"])
def test_a_hazard_ratio_or_an_outlier_gets_the_weights_of_its_ranks(censoring):
    y, score, _ = dependent_censoring(500)
    expected = sr.auc(y, score, 3, censoring=censoring)
    for top in (999, np.inf):
        assert_same(
            sr.auc(y, np.where(score == score.max(), top, score), 3, censoring=censoring), expected
        )
    assert_same(sr.auc(y, np.exp(1.5 * score), 3, censoring=censoring), expected)


@pytest.mark.parametrize("inference", [None, "influence"])
def test_weight_that_crosses_between_groups_is_noted(inference):
    """The score is the date of enrolment, so its highest values are never followed for long."""
    rng = np.random.default_rng(0)
    enrolled, event = rng.uniform(0, 10, 1000), rng.exponential(12, 1000)
    y = sr.Surv.right(np.minimum(event, 11 - enrolled), event <= 11 - enrolled)
    early, late = sr.auc(y, enrolled, [1, 6], inference=inference).note[0]
    assert "positivity" not in early
    assert "passed to subjects with other scores" in late


def forest():
    return RandomSurvivalForest(5, min_samples_leaf=300)


def test_a_forest_removes_most_of_that_bias():
    y, score, truth = dependent_censoring(8000, yearly=True)
    estimator = forest()
    result = sr.auc(y, score, 3, censoring=sr.CrossFitted(estimator, folds=3))
    assert abs(result.estimate - truth) < abs(sr.time_dependent_auc(y, score, 3) - truth) / 2
    assert "RandomSurvivalForest, cross-fitted in 3 folds" in result.definitions.censoring
    assert "G held fixed" in result.definitions.inference
    assert estimator.random_state is None
    assert not hasattr(estimator, "estimators_")


@pytest.mark.parametrize("weights", [None, S.weight], ids=["unweighted", "weighted"])
def test_cross_fitting_predicts_each_cluster_from_the_others(weights):
    """A tree that cannot split is Kaplan–Meier, and two clusters make the two folds."""
    stump = RandomSurvivalForest(1, min_samples_leaf=1000, bootstrap=False)
    w, north = np.ones(200) if weights is None else weights, S.site == "north"
    on_south, on_north = (brute.kaplan_meier(S.time, S.status, w * m) for m in (~north, north))
    steps = [np.where(north, on_south.at(t), on_north.at(t)) for t in range(9)]
    G = brute.Curves(np.arange(1, 9), np.column_stack(steps))
    options = {"censoring": sr.CrossFitted(stump, folds=2), "cluster": S.site, "weights": weights}
    literal = (S.time, S.status, S.a, w, G, 4)
    assert_close(sr.brier(S.surv, S.a, 4, **options).estimate, brute.brier(*literal))
    assert_close(
        sr.concordance(S.surv, S.a, tau=4, **options).estimate, brute.concordance(*literal)
    )


def test_a_forest_is_seeded_and_the_bootstrap_refits_it():
    def run(seed):
        model = sr.CrossFitted(
            RandomSurvivalForest(2, max_depth=2), S.covariates, folds=2, seed=seed
        )
        return sr.auc(S.surv, S.a, 3, censoring=model, inference=sr.Bootstrap(3))

    first = run(0)
    assert_same(first, run(0), 0)
    assert first.estimate != run(1).estimate
    assert "fixed" not in first.definitions.inference


def test_scores_join_the_cox_model_unless_left_out():
    def run(*arguments):
        return sr.auc(S.surv, S.scores, 3, censoring=sr.CoxCensoring(*arguments))

    ranked = {name: brute.normal_scores(x, np.ones(200)) for name, x in S.scores.items()}
    assert_close(run(S.covariates).estimate, run(S.covariates | ranked, False).estimate)
    assert "on age, stage, a, b, with" in run(S.covariates).definitions.censoring
    assert "on age, stage, with" in run(S.covariates, False).definitions.censoring


def test_a_score_with_the_ranks_of_another_is_dropped_and_listed():
    result = sr.auc(S.surv, {"a": S.a, "log": np.log(S.a)}, 3, censoring=sr.CoxCensoring())
    assert "dropped as aliased: log" in result.definitions.censoring
    alone = sr.auc(S.surv, S.a, 3, censoring=sr.CoxCensoring())
    assert_close([result.estimate[1], result.se[1]], [alone.estimate[0], alone.se[0]])


@pytest.mark.parametrize("model", [sr.CoxCensoring(S.covariates), sr.CrossFitted(forest())])
def test_without_censoring_g_is_1(model):
    y = sr.Surv.right(S.time, np.ones(200, bool))
    assert_same(sr.auc(y, S.a, [2, 4], censoring=model), sr.auc(y, S.a, [2, 4]))


def test_a_level_without_censoring_has_g_1_and_a_note():
    safe = (S.status == 1) & (S.site == "north")
    result = sr.auc(S.surv, S.a, 3, censoring=sr.CoxCensoring({"safe": safe}))
    assert "separation in the censoring model on safe" in result.note.item()
    assert_same(result, sr.auc(S.surv, S.a, 3, censoring=sr.CoxCensoring(strata=safe)), 1e-7)


def test_too_few_censorings_are_noted():
    s = draw(40)
    result = sr.auc(s.surv, s.scores, 3, censoring=sr.CoxCensoring(s.covariates))
    assert (
        f"too few censorings for the censoring model: {(s.status == 0).sum()} for 5"
        in result.note[0, 0]
    )


@pytest.mark.parametrize("model", models.FITTED)
def test_zero_weights_and_row_order_under_each_model(model):
    def run(s, weights):
        return sr.auc(s.surv, s.scores, [2, 4], censoring=model(s, None, None)[0], weights=weights)

    kept = np.random.default_rng(0).permutation(200)[:150]
    weights = S.weight * np.isin(np.arange(200), kept)
    assert_same(run(S, weights), run(S[kept], 1e6 * S.weight[kept]))


def test_cox_fitted_on_the_same_subjects_matches_scores_by_name():
    model = sr.CoxCensoring(S.covariates)
    trained = model.fitted_on(S.surv, S.covariates, scores={"b": S.b, "a": S.a})
    own, other = (sr.auc(S.surv, S.scores, [2, 4], censoring=c) for c in (model, trained))
    assert_close(other.estimate, own.estimate)
    with pytest.raises(ValueError, match="fitted on the scores b, a"):
        sr.auc(S.surv, {"c": S.a, "b": S.b}, 3, censoring=trained)


@pytest.mark.parametrize("model", models.FITTED + models.HELD_FIXED)
@pytest.mark.parametrize("inference", ["influence", sr.Bootstrap(3)], ids=str)
def test_results_say_when_errors_hold_g_fixed(model, inference):
    censoring = model(S, np.ones(200), [3]).censoring
    result = sr.auc(S.surv, S.a, 3, censoring=censoring, inference=inference)
    refitted = model in models.FITTED or (model is models.users and inference != "influence")
    assert ("errors hold G fixed" in result.note.item()) != refitted
    assert ("G held fixed" in result.definitions.inference) != refitted


def test_a_healthy_cohort_has_no_notes():
    s = draw(800)
    for options in ({}, {"censoring": sr.CoxCensoring(s.covariates)}, {"cases": sr.Incident()}):
        assert sr.auc(s.surv, s.a, [3, 5], **options).note.tolist() == [["", ""]]


@pytest.mark.parametrize("inference", [None, "influence"])
@pytest.mark.parametrize(
    ("time", "options", "phrase"),
    [
        (0.05, {}, "few cases"),
        (26, {}, "few controls"),
        (3, {"weights": np.r_[500, np.ones(799)]}, "large weights"),
        (20, {"censoring": sr.CoxCensoring()}, "positivity"),
        (1, {"cases": sr.Incident(2)}, "one-sided window: it reaches past time 0"),
    ],
)
def test_ordinary_results_note_what_is_plain_to_see(time, options, phrase, inference):
    s = draw(800)
    assert phrase in sr.auc(s.surv, s.a, time, inference=inference, **options).note.item()
    assert phrase in sr.roc(s.surv, s.a, time, inference=inference, **options).at(0.5).note


@pytest.mark.parametrize("kernel", brute.KERNELS)
def test_the_default_bandwidth_is_reported_and_follows_the_unit_of_time(kernel):
    s, cases = draw(300), sr.Incident(kernel=kernel)
    years = sr.auc(s.surv, s.a, 3, cases=cases)
    days = sr.auc(sr.Surv.right(365 * s.time, s.status), s.a, 365 * 3, cases=cases)
    assert_close(days.bandwidth, 365 * years.bandwidth)
    assert_same(days, years)
    assert_same(years, sr.auc(s.surv, s.a, 3, cases=sr.Incident(years.bandwidth, kernel)), 0)
    assert f"{kernel} kernel, bandwidth {years.bandwidth:.6g}" in repr(years)


def test_a_window_past_the_end_of_follow_up_is_noted():
    note = sr.auc(S.surv, S.a, 7, cases=sr.Incident(2)).note.item()
    assert "one-sided window: it reaches past the end of follow-up" in note


def test_the_default_bandwidth_serves_events_at_one_time_or_none():
    for event, expected in ([1, 1, 0], 1), ([0, 0, 0], np.nan):
        result = sr.auc(sr.Surv.right([1, 1, 2], event), [3, 2, 1], 1, cases=sr.Incident())
        assert_close(result.estimate, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"scores": S.a}, "`covariates` both"), ({"covariates": S.age}, "`scores` exactly when")],
)
def test_fitted_on_needs_what_the_model_uses(arguments, message):
    with pytest.raises(ValueError, match=message):
        sr.CoxCensoring(S.age).fitted_on(S.surv, **arguments)
