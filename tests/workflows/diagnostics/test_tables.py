"""The tables of `diagnose`, against direct sums and against `auc` on the same subjects."""

import dataclasses
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats
from sksurv.linear_model import CoxPHSurvivalAnalysis

import survroc as sr
from tests.reference import brute
from tests.reference.score_groups import by_score

TIMES = [1.0, 0.4]
N = 120
TABLES = ("horizons", "influence", "censoring_fit", "dependence", "weighting")


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(1)
    score = rng.normal(size=N)
    event, other = rng.exponential(np.exp(-score)), rng.exponential(4, N)
    censoring = rng.exponential(1.5 * np.exp(-0.5 * score))
    ends = np.array([censoring, event, other])
    return {
        "time": ends.min(axis=0),
        "status": ends.argmin(axis=0),
        "score": score,
        "weight": rng.uniform(0.5, 2, N),
        "site": rng.choice(["north", "south", "west"], N),
    }


def outcome(cohort, rows=slice(None)):
    return sr.Surv.competing(cohort["time"][rows], cohort["status"][rows], cause=1)


def diagnose(cohort, times=TIMES, **options):
    return sr.diagnose(outcome(cohort), cohort["score"], times, **options)


def direct_weights(cohort, horizon, model, **options):
    data = cohort["time"], cohort["status"], cohort["weight"]
    if model is sr.ByScore:
        curves = by_score(*data[:2], cohort["score"], data[2])
    else:
        curves = brute.kaplan_meier(*data)
    return brute.ipcw(*data, curves, horizon, **options)[:2]


@pytest.mark.parametrize("bandwidth", [None, 0.3])
@pytest.mark.parametrize("model", [sr.ByScore, sr.KaplanMeier])
def test_horizons_match_direct_sums(cohort, bandwidth, model):
    weight, cases = cohort["weight"], sr.Incident(bandwidth) if bandwidth else None
    table = diagnose(cohort, weights=weight, cases=cases, censoring=model()).horizons
    assert table.time.tolist() == TIMES
    for h, time in enumerate(TIMES):
        case, control = direct_weights(cohort, time, model, bandwidth=bandwidth)
        assert table.n_cases[h] == np.count_nonzero(case)
        assert table.n_controls[h] == np.count_nonzero(control)
        assert table.n_censored[h] == np.sum((cohort["status"] == 0) & (cohort["time"] <= time))
        assert table.effective_cases[h] == pytest.approx(case.sum() ** 2 / (case @ case))
        assert table.effective_controls[h] == pytest.approx(
            control.sum() ** 2 / (control @ control)
        )
        assert table.largest_case_share[h] == pytest.approx(case.max() / case.sum())
        assert table.largest_control_share[h] == pytest.approx(control.max() / control.sum())
        ipcw = np.maximum(direct_weights(cohort, np.inf, model)[0] * (case > 0), control)
        assert table.smallest_g[h] == pytest.approx(1 / (ipcw / weight).max())
        assert table.largest_weight[h] == pytest.approx(ipcw.max() / weight.mean())


def test_positivity_counts_subjects_who_were_not_observed():
    y = sr.Surv.right([1, 1, 2, 2, 5, 5, 5, 5], [0, 0, 1, 1, 0, 0, 1, 1])
    model = sr.CensoringProbabilities(np.ones(8), [0.01, 0.01, 1, 1, 1, 1, 1, 1])
    table = sr.diagnose(y, np.arange(8), 3, censoring=model).horizons
    assert (table.near_zero_share[0], table.smallest_g[0]) == (0.25, 1)


@pytest.mark.parametrize("censoring", [sr.KaplanMeier(), sr.CoxCensoring()])
@pytest.mark.parametrize("cases", [None, sr.Incident(0.4)])
def test_leaving_a_row_out_equals_deleting_it(cohort, censoring, cases):
    options, score = {"censoring": censoring, "cases": cases}, cohort["score"]
    table = diagnose(cohort, 1.0, **options).influence
    whole = sr.roc(outcome(cohort), score, 1.0, **options)
    shifts = np.empty((N, 2))
    for row in range(N):
        rest = np.arange(N) != row
        curve = sr.roc(outcome(cohort, rest), score[rest], 1.0, inference=None, **options)
        step = curve.thresholds.searchsorted(whole.thresholds, "right") - 1
        moves = (
            curve.sensitivity[step] - whole.sensitivity,
            curve.specificity[step] - whole.specificity,
        )
        shifts[row] = curve.auc - whole.auc, np.abs(moves).max()
    assert table.auc_shift == pytest.approx(shifts[table.row, 0], abs=1e-8)
    assert table.curve_shift == pytest.approx(shifts[table.row, 1], abs=1e-8)
    assert table.row[:3].tolist() == np.argsort(-np.abs(shifts[:, 0]))[:3].tolist()


@pytest.mark.parametrize("design", ["folds", "within"])
def test_leaving_a_row_out_keeps_the_design_and_the_weights(cohort, design):
    weight = cohort["weight"]
    options = {design: np.arange(N) % 3, "inference": None, "censoring": sr.KaplanMeier()}
    table = diagnose(cohort, 1.0, weights=weight, **options).influence
    for row, without in zip(table.row, table.auc_without, strict=True):
        rest = weight * (np.arange(N) != row)
        expected = sr.auc(outcome(cohort), cohort["score"], 1.0, weights=rest, **options)
        assert without == pytest.approx(expected.estimate.item())


def test_leaving_a_row_out_passes_on_the_weights_again_within_the_groups_of_the_score(cohort):
    score = np.digitize(cohort["score"], [-0.5, 0.5])  # So that no row can move a boundary.
    table = sr.diagnose(outcome(cohort), score, 1.0).influence
    for row, without in zip(table.row, table.auc_without, strict=True):
        data = cohort["time"], cohort["status"], score, 1.0 * (np.arange(N) != row)
        assert without == pytest.approx(brute.auc(*data, by_score(*data), 1.0))


@pytest.mark.parametrize("design", [{}, {"folds": np.arange(N) % 4}, {"within": np.arange(N) % 25}])
@pytest.mark.parametrize("cases", [None, sr.Incident(0.4)])
def test_without_censoring_holding_g_fixed_equals_a_refit(cohort, design, cases):
    y, score = sr.Surv.right(cohort["time"], np.ones(N)), cohort["score"].round(1)
    options = {"weights": cohort["weight"], "cases": cases, **design}
    held, refitted = (
        sr.diagnose(y, score, 0.5, censoring=model, **options).influence
        for model in (sr.CensoringProbabilities(np.ones(N), np.ones(N)), sr.KaplanMeier())
    )
    assert (set(held.note), set(refitted.note)) == ({"G held fixed"}, {""})
    first, second = held.row.argsort(), refitted.row.argsort()
    for column in ("row", "auc_without", "curve_shift"):
        assert held[column][first] == pytest.approx(refitted[column][second])


def test_censoring_fit_worked_example():
    # G is 1 until 2, then 5/6. In "a" the two known subjects stand for 1 + 6/5, in "b" 4 for 24/5.
    y = sr.Surv.right([1, 2, 3, 3, 5, 5, 5], [1, 0, 1, 1, 0, 0, 0])
    table = sr.diagnose(y, np.arange(7), 4, groups=list("aaabbbb")).censoring_fit
    own = table.kind == "groups"
    assert table.group[own].tolist() == ["a", "b"]
    assert table.n[own].tolist() == [3, 4]
    assert table.observed[own] == pytest.approx([1 / 3, 0])
    assert table.predicted[own] == pytest.approx([1 - 2 / 2.2, 1 / 6])


def test_a_stratified_model_fits_its_strata_exactly_with_tied_times(cohort):
    tied, site = cohort | {"time": np.ceil(4 * cohort["time"]) / 4}, cohort["site"]
    options = {"censoring": sr.KaplanMeier(site), "weights": cohort["weight"]}
    table = diagnose(tied, 0.5, groups=pd.DataFrame({"site": site}), **options).censoring_fit
    own = table.by == "site"
    assert own.sum() == 3
    assert table.predicted[own] == pytest.approx(table.observed[own])
    assert table.n[table.kind == "score"].sum() == N


def test_hazard_ratio_is_that_of_censoring_up_to_the_last_horizon(cohort):
    time, score = cohort["time"], cohort["score"]
    censored = (cohort["status"] == 0) & (time <= 1)
    standard = stats.zscore(stats.rankdata(score))[:, None]
    expected = brute.cox(time, censored, standard, np.ones(N))
    table = diagnose(cohort).dependence
    assert (table.time.item(), table.n_censored.item()) == (1, censored.sum())
    assert table.log_hazard_ratio == pytest.approx(expected.coef)


def test_dependence_is_at_least_as_cautious_as_the_log_rank_test(cohort):
    time, high = cohort["time"], cohort["score"] > 0
    left = (cohort["status"] == 0) & (time <= 1)
    samples = [stats.CensoredData.right_censored(time[g], ~left[g]) for g in (high, ~high)]
    expected = abs(stats.logrank(*samples).statistic)
    # The trend has half of the level.
    z = stats.norm.isf(sr.diagnose(outcome(cohort), high, 1).dependence.p_value.item() / 4)
    assert 0.9 * expected < z < expected + 1e-9


def test_the_test_of_dependence_ignores_the_scale_of_the_score(cohort):
    skewed = cohort | {"score": np.exp(5 * cohort["score"])}
    assert repr(diagnose(skewed).dependence) == repr(diagnose(cohort).dependence)


def test_copies_in_one_cluster_add_no_evidence(cohort):
    copies = {name: np.tile(column, 10) for name, column in cohort.items()}
    once, clustered = diagnose(cohort), diagnose(copies, cluster=np.tile(np.arange(N), 10))
    assert clustered.dependence.se == pytest.approx(once.dependence.se, rel=0.15)
    assert clustered.censoring_fit.p_value.min() > once.censoring_fit.p_value.min() / 100
    assert diagnose(copies).dependence.se < once.dependence.se / 2.5


def test_weighting_matches_auc_under_each_model(cohort):
    y, scores = outcome(cohort), {"a": cohort["score"], "b": cohort["weight"]}
    own = sr.KaplanMeier(cohort["site"])
    table = sr.diagnose(y, scores, TIMES, censoring=own).weighting
    models = {"auc": own, "marginal": sr.KaplanMeier(), "conditional": sr.ByScore(cohort["site"])}
    for column, model in models.items():
        expected = sr.auc(y, scores, TIMES, censoring=model).estimate
        assert table[column] == pytest.approx(expected.T.ravel())


def test_a_common_end_of_follow_up_does_not_dilute_the_checks(cohort):
    time, status = cohort["time"], cohort["status"]
    closed = cohort | {"time": time.clip(max=0.5), "status": np.where(time < 0.5, status, 0)}
    result, still_open = diagnose(closed, 0.5), diagnose(cohort, 0.5)
    assert result.findings == ()
    assert result.dependence.p_value == pytest.approx(still_open.dependence.p_value)
    assert result.censoring_fit.observed == pytest.approx(still_open.censoring_fit.observed)


def test_the_difference_between_weightings_has_a_paired_error(cohort):
    y, score = outcome(cohort), cohort["score"]

    def difference(weights):
        models = (sr.ByScore(), sr.KaplanMeier())
        both = [sr.auc(y, score, 1, censoring=m, weights=weights, inference=None) for m in models]
        return both[0].estimate.item() - both[1].estimate.item()

    table = diagnose(cohort, 1).weighting
    assert table.difference.item() == pytest.approx(difference(None))
    expected = brute.standard_error(brute.influence(difference, np.ones(N)))
    assert table.se.item() == pytest.approx(expected, rel=1e-4)


def test_bandwidths_match_auc_at_each(cohort):
    assert diagnose(cohort).bandwidths is None
    table = diagnose(cohort, 0.5, cases=sr.Incident(0.4, "triangular")).bandwidths
    assert table.bandwidth == pytest.approx(0.4 * table.multiple)
    for j, bandwidth in enumerate(table.bandwidth):
        cases = sr.Incident(bandwidth, "triangular")
        expected = sr.auc(outcome(cohort), cohort["score"], 0.5, cases=cases)
        assert (table.auc[j], table.se[j]) == pytest.approx(
            (expected.estimate[0, 0], expected.se[0, 0])
        )
        assert table.n_cases[j] == expected.n_cases[0]
    assert table.difference == pytest.approx(table.auc - table.auc[table.multiple == 1])


def test_each_horizon_of_a_matrix_uses_its_own_scores(cohort):
    y, matrix = outcome(cohort), np.column_stack([cohort["score"], cohort["weight"]])
    both = sr.diagnose(y, matrix, TIMES, censoring=sr.CoxCensoring())
    for h, time in enumerate(TIMES):
        alone = sr.diagnose(y, matrix[:, h], time, censoring=sr.CoxCensoring())
        for name in TABLES:
            frame = getattr(both, name).to_frame("pandas").query(f"time == {time}")
            expected = getattr(alone, name).to_frame("pandas")
            # Limits and verdicts allow for the number of tests.
            same = expected.columns.difference(["lower", "upper", "verdict"])
            pd.testing.assert_frame_equal(frame.reset_index(drop=True)[same], expected[same])


class Exponential:
    def fit(self, surv, weights):
        self.rate = weights @ (surv.status == 0) / (weights @ surv.time)

    def survival(self, times):
        return np.exp(-self.rate * times)


MODELS = {
    "strata": lambda c: sr.KaplanMeier(c["site"]),
    "cox": lambda c: sr.CoxCensoring({"site": c["site"]}, include_scores=False),
    "other data": lambda c: sr.KaplanMeier().fitted_on(outcome(c, slice(80))),
    "cross-fitted": lambda c: sr.CrossFitted(CoxPHSurvivalAnalysis(), folds=2),
    "own": lambda c: Exponential(),
    "precomputed": lambda c: sr.CensoringProbabilities(np.full(N, 0.8), np.full((N, 2), 0.6)),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("cases", [None, sr.Incident(0.4)])
def test_every_censoring_model(cohort, model, cases):
    options = {"censoring": MODELS[model](cohort), "cases": cases, "cluster": np.arange(N) // 2}
    result = diagnose(cohort, groups=cohort["site"], **options)
    expected = sr.auc(outcome(cohort), cohort["score"], TIMES, **options)
    assert result.definitions == expected.definitions
    assert result.weighting.auc == pytest.approx(expected.estimate[0])
    assert np.isfinite([*result.influence.curve_shift, *result.censoring_fit.p_value]).all()
    assert set(result.influence.note) == {"" if model in ("strata", "cox") else "G held fixed"}


def test_row_order_threads_and_the_scale_of_weights_change_nothing():
    rng, n = np.random.default_rng(2), 21_000
    score, weight, order = rng.normal(size=n), rng.uniform(1, 2, n), rng.permutation(n)
    time, event = rng.exponential(np.exp(-score)), rng.random(n) < 0.7
    first = sr.diagnose(sr.Surv.right(time, event), score, TIMES, weights=weight, n_jobs=1)
    y = sr.Surv.right(time[order], event[order])
    second = sr.diagnose(y, score[order], TIMES, weights=7 * weight[order], n_jobs=2)
    assert order[second.influence.row].tolist() == first.influence.row.tolist()
    for name in TABLES:
        frames = (getattr(each, name).to_frame("pandas") for each in (first, second))
        pd.testing.assert_frame_equal(*(f.drop(columns="row", errors="ignore") for f in frames))


def test_without_censoring_there_is_nothing_to_test(cohort):
    result = sr.diagnose(sr.Surv.right(cohort["time"], np.ones(N)), cohort["score"], 0.4)
    assert result.findings == ()
    assert "nobody is censored" in result.dependence.note[0]
    assert result.weighting.difference.item() == 0
    assert not result.censoring_fit.predicted.any()


def test_a_failed_cox_fit_becomes_a_note():
    time = np.arange(1.0, 201)
    y = sr.Surv.right(time, time % 2)
    with pytest.raises(sr.ConvergenceError):
        sr.auc(y, -time, 100, censoring=sr.CoxCensoring())
    assert "no hazard ratio" in sr.diagnose(y, -time, 100).dependence.note[0]


def test_a_large_cohort_gets_the_hazard_ratio_of_the_full_fit():
    rng, n = np.random.default_rng(3), 40_000
    score, time, censored = rng.normal(size=n), rng.exponential(size=n), rng.random(n) < 0.6
    table = sr.diagnose(sr.Surv.right(time, ~censored), score, 3).dependence
    fit = sr.CoxPH().fit(
        sr.Surv.right(time, censored & (time <= 3)), stats.zscore(stats.rankdata(score))
    )
    assert table.log_hazard_ratio == pytest.approx(fit.coefficients, abs=table.se.item() / 100)


def test_the_imbalance_of_another_score_and_its_test_match_direct_sums(cohort):
    time, status, driver = (
        cohort["time"],
        cohort["status"],
        -cohort["time"] * (cohort["status"] == 0),
    )
    driver = driver - 3 * (status != 0)
    scores, unsplit = {"a": cohort["score"], "b": driver}, sr.ByScore()._alone()
    table = sr.diagnose(outcome(cohort), scores, 1, censoring=unsplit).other_scores
    own, other = ((stats.rankdata(each) - 0.5) / N - 0.5 for each in (cohort["score"], driver))
    other -= own * (own @ other) / (own @ own)

    def total(w):
        case, control = brute.ipcw(time, status, w, by_score(time, status, cohort["score"], w), 1)[
            :2
        ]
        return other @ (case + control - w)

    steps = np.exp(1e-6 * np.eye(N))
    influence = np.array([total(up) - total(1 / up) for up in steps]) / 2e-6
    z = total(np.ones(N)) / np.sqrt(influence @ influence * N / (N - 1))
    row = table.score == "a"
    assert table.imbalance[row].item() == pytest.approx(total(np.ones(N)) / N)
    assert stats.norm.isf(table.p_value[row].item() / 2) == pytest.approx(abs(z), rel=1e-4)


def test_several_scores_keep_one_row_for_each_horizon_and_named_group(cohort):
    y, scores = outcome(cohort), {"a": cohort["score"], "b": cohort["weight"]}
    both = sr.diagnose(y, scores, TIMES, groups=cohort["site"])
    alone = [sr.diagnose(y, {name: scores[name]}, TIMES, groups=cohort["site"]) for name in scores]
    assert both.horizons.effective_cases == pytest.approx(
        np.minimum(*(each.horizons.effective_cases for each in alone))
    )
    assert np.count_nonzero(both.censoring_fit.kind == "groups") == 6
    for each, name in zip(alone, scores, strict=True):
        own = both.influence.score == name
        assert both.influence.auc_without[own] == pytest.approx(each.influence.auc_without)


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("cases", [None, sr.Incident(1)])
def test_tiny_cohorts_print_and_plot(n, cases):
    result = sr.diagnose(sr.Surv.right([1, 3, 2][:n], [1, 0, 0][:n]), [0] * n, 1.5, cases=cases)
    assert "few_controls" in repr(result)
    assert len(result.plot(Figure()).axes) == 6 + bool(cases)


def test_the_result_is_immutable_and_picklable(cohort):
    result = pickle.loads(pickle.dumps(diagnose(cohort, [0.02, 1])))
    assert repr(result) == repr(diagnose(cohort, [0.02, 1]))
    assert result.to_frame().columns == list(result.horizons.columns)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.findings[0].code = "other"
    with pytest.raises(ValueError, match="read-only"):
        result.influence.row[0] = 0


def test_printing_states_the_limits_of_diagnosis_and_keeps_names_as_text(cohort):
    name = "<b>$x^$\x1b[2J"
    result = sr.diagnose(
        outcome(cohort), {name: -cohort["score"]}, TIMES, groups={name: cohort["site"]}
    )
    text, html = repr(result), result._repr_html_()
    for shown in (text, html):
        assert "No diagnostic can prove" in shown
        assert "reversed_score" in shown
        assert "Censoring model: Kaplan" in shown
        assert "\x1b" not in shown
    assert "<b>$" not in html
    result.plot(Figure()).savefig(io.BytesIO(), dpi=30)


def test_plot_makes_a_figure_or_uses_the_one_given(cohort):
    result, given = diagnose(cohort, cases=sr.Incident(0.4)), Figure()
    assert result.plot(figure=given) is given
    drawn = given.axes[-1].lines[0].get_ydata()
    assert drawn == pytest.approx(result.bandwidths.auc[result.bandwidths.time == TIMES[0]])
    made = result.plot()
    pyplot.close(made)
    assert len(made.axes) == 7
    with pytest.raises(TypeError, match="`figure` must be"):
        result.plot(given.axes[0])


def test_errors_come_from_influence_whatever_the_inference(cohort):
    for inference in (None, sr.Bootstrap()):
        assert repr(diagnose(cohort, inference=inference)) == repr(diagnose(cohort))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groups": [1, 2]}, ValueError, "`groups` has 2 rows"),
        ({"groups": {"site": [None] * N}}, ValueError, r"`groups\['site'\]` has 120 missing"),
        ({"groups": "site"}, TypeError, "`groups` must hold one value for each subject"),
        ({"groups": {j: np.arange(N) for j in range(9)}}, ValueError, "past the limit of 1,000"),
        ({"inference": "exact"}, ValueError, "`inference` must be"),
        ({"group": [1]}, TypeError, "no argument `group`"),
    ],
)
def test_bad_arguments_are_named(cohort, options, error, message):
    with pytest.raises(error, match=message):
        diagnose(cohort, **options)


def test_too_many_scores_are_refused(cohort):
    with pytest.raises(ValueError, match=r"past the limit of 500.*`scan`"):
        sr.diagnose(outcome(cohort), dict.fromkeys(range(501), cohort["score"]), 1)
