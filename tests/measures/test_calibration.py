"""The calibration summary, its limits, and the groups and curve beside it."""

import numpy as np
import pytest

import survroc as sr
from survroc._base.messages import by_code
from tests.reference import brute, calibration, models
from tests.reference.samples import assert_close, draw

NAMES = ["observed_expected", "intercept", "slope", "ici", "e50", "e90"]
HORIZON = 3.0


def cohort(n, seed):
    """An outcome and its true risks by time 1."""
    rng = np.random.default_rng(seed)
    rate = np.exp(0.8 * rng.normal(size=n) - 1)
    event, censoring = rng.exponential(1 / rate), rng.exponential(2, n)
    return sr.Surv.right(np.minimum(event, censoring), event <= censoring), -np.expm1(-rate)


def check_against_brute_force(s, result, w, fit, cluster=None):
    knots, grid = calibration.knots(s.a, w), result.smooth.predicted[::10]

    def literal(w):
        return calibration.summary(s.time, s.status, s.a, w, fit(w), HORIZON, knots, grid)

    summary = result.summary()
    assert_close(np.r_[summary.estimate, result.smooth.estimate[::10]], literal(w), 1e-9)
    # A quantile moves in steps, so E50 and E90 have no derivative to compare with.
    se = np.delete(brute.standard_error(brute.influence(literal, w), cluster), [4, 5])
    assert_close(np.r_[summary.se[:4], result.smooth.se[::10]], se, 1e-7)


@pytest.mark.parametrize("model", models.OF_THE_SCORE + models.FITTED + models.HELD_FIXED)
@pytest.mark.usefixtures("uncorrected")
def test_the_summary_and_curve_against_brute_force(model):
    s = draw(60, 2, competing=True)
    censoring, fit = model(s, s.weight, [HORIZON])
    result = sr.calibration(s.surv, s.a, HORIZON, censoring=censoring, weights=s.weight)
    check_against_brute_force(s, result, s.weight, fit)


@pytest.mark.usefixtures("uncorrected")
def test_with_delayed_entry():
    s, w = draw(45, 2), np.ones(45)
    entry = s.time * np.random.default_rng(0).uniform(-1, 0.6, 45).clip(0)
    y = sr.Surv.right(s.time, s.status, entry)
    result = sr.calibration(y, s.a, HORIZON, censoring=sr.KaplanMeier())
    check_against_brute_force(
        s, result, w, lambda w: brute.delayed_entry(s.time, s.status, entry, w)
    )


@pytest.mark.usefixtures("uncorrected")
def test_with_ties_and_clusters():
    s, w, cluster = draw(70, 2, tied=True), np.ones(70), np.arange(70) // 2
    result = sr.calibration(s.surv, s.a, HORIZON, censoring=sr.KaplanMeier(), cluster=cluster)
    check_against_brute_force(
        s, result, w, lambda w: brute.kaplan_meier(s.time, s.status, w), cluster
    )


def test_errors_agree_with_the_bootstrap_for_quantiles_too():
    y, risk = cohort(1500, 0)
    exact, resampled = (
        sr.calibration(y, risk**2, 1, inference=each).summary()
        for each in ("influence", sr.Bootstrap(300))
    )
    assert exact.measure.tolist() == NAMES
    np.testing.assert_allclose(exact.se, resampled.se, rtol=0.15)
    assert (np.abs(exact.upper - resampled.upper) < 0.4 * exact.se).all()


def test_a_known_distortion_is_found():
    y, risk = cohort(30_000, 0)
    z = calibration.link(risk)
    result = sr.calibration(y, {"low": 1 - (1 - risk) ** 0.5, "wide": -np.expm1(-np.exp(2 * z))}, 1)
    assert abs(result.intercept.estimate[0] - np.log(2)) < 3 * result.intercept.se[0]
    assert (np.abs(result.slope.estimate[:, 0] - [1, 0.5]) < 3 * result.slope.se[:, 0]).all()
    gap = risk - 1 + (1 - risk) ** 0.5
    for found, true in zip(NAMES[3:], [gap.mean(), *np.quantile(gap, [0.5, 0.9])], strict=True):
        assert getattr(result, found).lower[0] < true < getattr(result, found).upper[0]


def test_perfect_risks_get_a_lower_limit_of_zero_although_their_distances_are_positive():
    found = [sr.calibration(*cohort(400, seed), 1, groups=1).summary() for seed in range(100)]
    estimate, lower, upper = (
        np.array([t[n][3:] for t in found]) for n in ("estimate", "lower", "upper")
    )
    assert ((lower >= 0) & (lower < estimate) & (estimate < upper)).all()
    assert ((lower == 0).mean(axis=0) >= 0.9).all()


def test_each_group_and_landmark_is_analysed_on_its_own():
    s = draw(400)
    result = sr.calibration(s.surv, {"b": s.b}, 2, by=s.site, landmarks=sr.Landmarks([0, 1]))
    kept = s[(s.site == "south") & (s.time > 1)]
    alone = sr.calibration(sr.Surv.right(kept.time - 1, kept.status), kept.b, 2)
    for whole, part in (
        (result.summary(), alone.summary()),
        (result, alone),
        (result.smooth, alone.smooth),
    ):
        own = (whole.group == "south") & (whole.landmark == 1) & (whole.score == "b")
        for name in set(part.columns) - {"score", "measure", "note"}:
            assert_close(whole[name][own], part[name], 1e-8, name)


def test_contrasts_are_paired_and_their_tests_agree_with_their_limits():
    y, risk = cohort(500, 1)
    risks = {"true": risk, "same": risk, "low": 0.85 * risk, "lower": 0.5 * risk}
    gaps = sr.calibration(y, risks, 1).summary().contrasts("true")
    assert_close([gaps.estimate[:6], gaps.se[:6]], np.zeros((2, 6)))
    assert ((gaps.p_value < 0.05) == ((gaps.lower > 0) | (gaps.upper < 0))).all()
    assert gaps.p_value[-3] < 0.05


def test_a_meta_analysis_leaves_out_the_distances():
    result = sr.calibration(*cohort(1000, 0), 1, by=np.arange(1000) % 5)
    pooled = result.summary().meta_analysis()
    assert pooled.measure.tolist() == NAMES[:3]
    assert_close(pooled.lower[2], result.slope.meta_analysis().lower.item())
    with pytest.raises(ValueError, match="Noise adds to each group"):
        result.ici.meta_analysis()


def test_imputations_are_pooled_by_rubins_rules():
    y, risk = cohort(400, 0)
    each = [sr.calibration(y, risk**power, 1) for power in (0.9, 1, 1.2)]
    pooled = sr.pool_imputations(each)
    slopes, errors = np.array([[c.slope.estimate.item(), c.slope.se.item()] for c in each]).T
    assert_close(pooled.slope.estimate, slopes.mean())
    assert_close(pooled.slope.se**2, np.mean(errors**2) + 4 / 3 * slopes.var(ddof=1))
    assert_close(pooled.predicted, np.mean([c.predicted for c in each], axis=0))
    assert_close(pooled.summary().upper, sr.pool_imputations([c.summary() for c in each]).upper)
    assert_close(sr.pool_imputations(each[:1] * 2).summary().upper, each[0].summary().upper)


def test_counts_as_weights_give_the_estimates_of_repeated_rows():
    s = draw(80)
    counts, options = 1 + np.arange(80) % 3, {"censoring": sr.KaplanMeier()}
    rows = s[np.arange(80).repeat(counts)]
    weighted = sr.calibration(s.surv, s.a, 3, weights=counts, **options).summary()
    assert_close(
        weighted.estimate, sr.calibration(rows.surv, rows.a, 3, **options).summary().estimate
    )


def test_the_curve_spans_the_risks_and_counts_every_subject():
    y, risk = cohort(300, 0)
    smooth = sr.calibration(y, risk, 1).smooth
    assert_close(smooth.predicted[[0, -1]], [risk.min(), risk.max()])
    assert smooth.n.sum() == 300
    assert ((smooth.lower > 0) & (smooth.lower < smooth.estimate) & (smooth.upper <= 1)).all()


def test_risks_of_exactly_zero_or_one_are_moved_in_with_a_note():
    y, risk = cohort(300, 0)
    rounded = risk.round(1)
    assert {0, 1} <= set(rounded)
    exact, inside = (sr.calibration(y, each, 1) for each in (rounded, rounded.clip(1e-4, 1 - 1e-4)))
    assert_close(exact.summary().estimate[1:3], inside.summary().estimate[1:3])
    assert "certain_risks" in by_code(exact.slope.note.item())


@pytest.mark.parametrize("value", [0, 0.2, 1])
def test_a_constant_risk_has_no_slope_and_one_distance(value):
    y, _ = cohort(300, 0)
    summary = sr.calibration(y, np.full(300, value), 1).summary()
    observed = sr.net_benefit(y, np.zeros(300), 1, thresholds=0).treat_all[0]
    assert np.isnan(summary.estimate[2])
    assert "constant_risk" in by_code(summary.note[2])
    assert_close(summary.estimate[3:], abs(observed - value))


def test_separation_leaves_the_slope_undefined_and_a_spline_falls_back_to_a_line():
    time = np.arange(1, 61)
    y, risk = sr.Surv.right(time, time > 0), np.linspace(0.9, 0.1, 60)
    summary = sr.calibration(y, risk, 30).summary()
    assert np.isfinite(summary.estimate).tolist() == [True, True, False, False, False, False]
    assert "separated" in by_code(summary.note[2])
    three = np.select([time > 50, time % 2 == 0], [0.1, 0.5], 0.6)
    result = sr.calibration(y, three, 30)
    assert "straight_curve" in by_code(result.ici.note.item())
    assert result.ici.lower < result.ici.estimate < result.ici.upper


@pytest.mark.parametrize("groups", [3, 6, 7, 10, 14, 20, 22])
def test_groups_hold_every_subject_once_even_on_their_edges(groups):
    for n in [*range(5, 36), 45, 55, 105]:
        s = draw(n)
        table = sr.calibration(s.surv, s.a, 2, groups=groups, inference=None)
        assert table.n.sum() == n
        assert table.n.min() > 0
        assert_close(table.n @ table.predicted, s.a.sum())


def test_tied_risks_stay_in_one_group():
    s = draw(200)
    table = sr.calibration(s.surv, np.where(s.a > 0.4, 0.6, 0.2), 3)
    assert_close(table.predicted, [0.2, 0.6])


@pytest.mark.parametrize("factor", [1, 0.5])
def test_true_risks_lie_on_the_diagonal_and_halved_ones_on_twice_it(factor):
    rng = np.random.default_rng(0)
    rate = np.exp(0.8 * rng.normal(size=30_000) - 1)
    event, censoring = rng.exponential(1 / rate), rng.exponential(2, len(rate))
    y = sr.Surv.right(np.minimum(event, censoring), event <= censoring)
    result = sr.calibration(y, factor * -np.expm1(-rate), 1)
    for table in (result, sr.calibration(y, factor * -np.expm1(-rate), 1, span=0.4).smooth):
        assert (np.abs(table.estimate - table.predicted / factor) < 3.5 * table.se).all()
    ratio = result.observed_expected
    assert abs(ratio.estimate - 1 / factor) < 3 * ratio.se < 0.07
