"""What every measure's limits have in common, whatever corrections they need."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logit

import survroc as sr
from tests.reference.samples import assert_close, assert_same, draw
from validity import folds
from validity.simulation import simulate

TIMES, CUTS, PLAIN = [2, 4], [0.2, 0.4, 0.8], {"censoring": sr.KaplanMeier()}
MEASURES = {
    "auc": lambda s, **k: sr.auc(s.surv, s.scores, TIMES, **k),
    "incident": lambda s, **k: sr.auc(s.surv, s.scores, TIMES, cases=sr.Incident(), **k),
    "partial_auc": lambda s, **k: sr.partial_auc(s.surv, s.scores, TIMES, **k),
    "average_precision": lambda s, **k: sr.average_precision(s.surv, s.scores, TIMES, **k),
    "concordance": lambda s, **k: sr.concordance(s.surv, s.scores, tau=TIMES, **k),
    "accuracy": lambda s, **k: sr.roc(s.surv, s.scores, TIMES, **k).at(CUTS).contrasts(),
    "brier": lambda s, **k: sr.brier(s.surv, s.scores, TIMES, **k),
    "ipa": lambda s, **k: sr.brier(s.surv, s.scores, TIMES, **k).ipa(),
    "calibration": lambda s, **k: sr.calibration(s.surv, s.scores, TIMES, **k).summary(),
    "over_follow_up": lambda s, **k: sr.calibration(s.surv, s.scores, TIMES, **k).over_follow_up(),
    "net_benefit": lambda s, **k: sr.net_benefit(s.surv, s.scores, TIMES, thresholds=CUTS, **k),
    "avoided": lambda s, **k: MEASURES["net_benefit"](s, **k).interventions_avoided(),
    "recalibrate": lambda s, **k: sr.recalibrate(s.surv, s.scores, TIMES, **k),
    "reclassification": lambda s, **k: sr.reclassification(s.surv, s.scores, TIMES, cuts=CUTS, **k),
}


def assert_same_columns(first, second):
    for name in ("estimate", "se", "lower", "upper"):
        assert_close(first._data[name], second._data[name], 1e-7, name)


@pytest.mark.parametrize("name", MEASURES)
def test_the_order_of_rows_moves_nothing(name):
    s = draw(150, tied=True)
    one, other = (
        MEASURES[name](own, weights=own.weight)
        for own in (s, s[np.random.default_rng(0).permutation(150)])
    )
    assert_same_columns(one, other)
    assert_same_columns(one.integrated(), other.integrated())
    if name in ("auc", "net_benefit"):
        assert_same_columns(one.band(), other.band())


def test_the_order_of_rows_moves_no_band_of_a_large_cohort():
    s = draw(5000, tied=True)
    assert_same_columns(*(MEASURES["auc"](own).band() for own in (s, s[::-1])))


@pytest.mark.parametrize("scale", [2, 3, 10])
def test_the_scale_of_a_score_moves_no_band(scale):
    s = draw(150, tied=True)
    one, other = (sr.auc(s.surv, score, [1, 2, 3, 4]).band() for score in (s.a, scale * s.a))
    assert_same_columns(one, other)


def test_the_order_of_rows_moves_no_curve():
    s = draw(150, tied=True)
    for curve in (
        lambda s: sr.calibration(s.surv, s.a, 4),
        lambda s: sr.calibration(s.surv, s.a, 4).smooth,
        lambda s: sr.roc(s.surv, s.a, 4).at(CUTS),
        lambda s: sr.roc(s.surv, s.a, 4).band(),
    ):
        assert_same_columns(curve(s), curve(s[::-1]))


@pytest.mark.parametrize("name", ["calibration", "net_benefit", "avoided", "recalibrate", "ipa"])
def test_the_error_holds_the_corrections_that_the_limits_do(name):
    result = MEASURES[name](draw(104))
    for found in (result, result.contrasts(), result.integrated()):
        plain = np.isin(found._ledger.scale, ["plain", "gain"])
        lower, upper = found._ledger.limits()
        assert plain.any()
        assert_close((upper - lower)[plain] / 2, stats.norm.ppf(0.975) * found._ledger.se[plain])


@pytest.mark.parametrize("name", ["calibration", "net_benefit", "avoided", "reclassification"])
def test_each_horizon_is_as_if_alone(name, monkeypatch):
    s = draw(200)
    together = MEASURES[name](s, by=s.site, **PLAIN)
    monkeypatch.setitem(globals(), "TIMES", [4])
    alone = MEASURES[name](s, by=s.site, **PLAIN)
    assert_same_columns(together._where(time=4), alone)
    assert_same_columns(together.contrasts()._where(time=4), alone.contrasts())
    assert_same_columns(together.meta_analysis()._where(time=4), alone.meta_analysis())
    assert_same_columns(alone.integrated(), alone)


@pytest.mark.parametrize("name", ["brier", "ipa", "recalibrate", "reclassification"])
def test_folds_double_the_variance_of_measures_of_risks(name):
    s = draw(200)
    plain, folded = (MEASURES[name](s, folds=f, **PLAIN) for f in (None, np.arange(200) % 5))
    assert_close(folded.estimate, plain.estimate)
    assert_close(folded.se**2, 2 * plain.se**2)
    assert_close(folded.integrated().se ** 2, 2 * plain.integrated().se ** 2)


def test_folds_leave_the_null_model_as_it_is():
    s = draw(200)
    assert_same(
        *(MEASURES["brier"](s, folds=f, **PLAIN).null() for f in (None, np.arange(200) % 5))
    )


def test_out_of_fold_noise_is_seldom_significant():
    def trial(subjects, rng):
        yield next(folds.trial(50, 50, 10, subjects, rng))

    (row,) = simulate(trial, "Noise", 100, 150)
    assert row.value <= 0.07


def test_a_result_names_only_the_corrections_that_it_used():
    def used(result):
        return " ".join(result._ledger.corrections())

    s = draw(300)
    assert used(sr.auc(s.surv, s.a, 3, **PLAIN)) == ""
    assert used(sr.auc(s.surv, s.a, 3, inference=None)) == ""
    assert "the weights in groups" in used(sr.auc(s.surv, s.a, 3))
    folded = sr.auc(s.surv, s.scores, 3, folds=np.arange(300) % 5, **PLAIN).contrasts()
    assert all(word in used(folded) for word in ("Student", "between folds", "own mean"))
    calibration = sr.calibration(s.surv, s.a, 3, **PLAIN)
    assert used(calibration.observed_expected) == ""
    assert "leverage" in used(calibration.slope)
    assert "ICI" in used(calibration.ici)
    assert "ICI" not in used(calibration.slope)
    assert "binomial" in used(sr.auc(s.surv, -s.time, 3, **PLAIN))


def test_a_difference_of_shares_stays_within_one():
    y = sr.Surv.right(np.arange(1, 13), np.ones(12))
    scores = {"good": -np.r_[1, 2, 5, 3, 4, 6:13], "bad": np.r_[5, 1:5, 6:13]}
    gap = sr.auc(y, scores, 3.5).contrasts()
    assert gap.estimate + 4.3 * gap.se > 1
    assert -1 <= gap.lower < gap.estimate < gap.upper == 1


def test_a_meta_analysis_is_never_surer_than_a_fixed_effect():
    s, rng, floored = draw(400), np.random.default_rng(0), 0
    for groups in [2, 3, 4, 5] * 5:
        result = sr.auc(s.surv, s.a, 3, by=rng.permutation(400) % groups)
        fixed = np.sum((result.estimate * (1 - result.estimate) / result.se) ** 2) ** -0.5
        pooled = result.meta_analysis()
        error = pooled.se / (pooled.estimate * (1 - pooled.estimate))
        assert error >= fixed * (1 - 1e-12)
        assert logit(pooled.upper) - logit(pooled.lower) > 2 * 1.96 * fixed
        floored += error < fixed * (1 + 1e-12)
    assert 0 < floored < 20


def test_rounding_does_not_make_ten_controls_fewer():
    time = np.arange(1.0, 41)
    for censored in range(1, 8):
        y = sr.Surv.right(time, time > censored)
        result = sr.auc(y, np.sin(time) - time / 20, 30.5, **PLAIN)
        assert result._ledger.corrections() == []


def test_a_pooled_note_counts_the_data_sets_that_have_its_like():
    s = draw(60)
    pooled = sr.pool_imputations([sr.auc(s.surv, x, 9) for x in (s.a, s.b, s.age)])
    assert pooled.note.item().endswith("(in 3 of 3 imputations)")
