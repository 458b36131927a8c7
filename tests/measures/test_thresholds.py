"""Decision curves, and limits where few subjects lie beyond a threshold."""

import numpy as np
import pytest

import survroc as sr
from tests.reference import brute, models
from tests.reference.samples import assert_close, draw

# Nobody is censored. The five highest risks are cases, and the ten lowest are not.
TIME = np.where(
    (np.arange(200) >= 195) | ((np.arange(200) % 2 == 0) & (np.arange(200) >= 10)), 1, 9
)
Y, RISK = sr.Surv.right(TIME, TIME > 0), np.r_[[0.1] * 10, [0.5] * 185, [0.9] * 5]


def test_no_limit_of_a_gain_passes_a_perfect_model():
    y, risk = sr.Surv.right(np.arange(1, 41), np.ones(40, bool)), np.repeat([0.99, 0.01], 20)
    risk[19] = 0.01
    curve = sr.net_benefit(y, risk, 20, thresholds=[0, 0.5], standardised=True)
    for result in curve, sr.brier(y, risk, 20).ipa():
        assert np.ravel(result.lower < result.estimate)[-1]
        assert (result.upper == 1).all()


@pytest.mark.parametrize("model", [models.by_score, models.cox])
@pytest.mark.usefixtures("uncorrected")
def test_standardised_net_benefit_against_brute_force(model):
    s = draw(50, 1, competing=True)
    censoring, fit = model(s, s.weight, [3])
    options = {"censoring": censoring, "weights": s.weight, "standardised": True}
    result = sr.net_benefit(s.surv, s.a, 3, thresholds=[0.2, 0.5], **options)

    def literal(w):
        G = fit(w)
        benefit = [brute.net_benefit(s.time, s.status, s.a, w, G, 3, p) for p in (0.2, 0.5)]
        return np.divide(benefit, brute.event_share(s.time, s.status, w, G, 3))

    assert_close(result.estimate, literal(s.weight))
    assert_close(result.se, brute.standard_error(brute.influence(literal, s.weight)), 1e-8)


def test_net_benefit_allows_for_false_positives_that_were_not_seen():
    result = sr.net_benefit(Y, RISK, 5, thresholds=[0.8, 0.95])
    assert_close(result.estimate, [5 / 200, 0])
    # Two false positives are missed by chance in one cohort of seven.
    assert (result.lower < result.estimate - 2 * np.array([4, 19]) / 200).all()
    assert (result.lower > result.estimate - 4 * np.array([4, 19]) / 200).all()
    assert 0 < result.upper[1] < 3 / 200


def test_the_gain_over_treating_all_allows_for_cases_that_were_not_seen():
    curve = sr.net_benefit(Y, RISK, 5, thresholds=0.2)
    gain, loss = curve.contrasts(), curve.contrasts("score")
    assert_close(gain.estimate, 10 / 4 / 200)
    assert gain.lower < 0
    assert gain.p_value > 0.05
    assert_close([loss.lower, loss.upper], [-gain.upper, -gain.lower])


def test_with_many_subjects_the_limits_are_walds():
    s = draw(20_000)
    result = sr.net_benefit(s.surv, s.a, 3, thresholds=[0.2, 0.4])
    for reach in (result.upper - result.estimate, result.estimate - result.lower):
        np.testing.assert_allclose(reach, 1.96 * result.se, rtol=2e-3)


def test_a_predictive_value_of_one_counts_the_weight_that_a_missing_subject_would_have():
    plain = sr.roc(Y, RISK, 5).at([0.7, 0.2])
    assert_close([plain.ppv_lower[0], plain.npv_lower[1]], 0.025 ** (1 / np.array([5, 10])))
    # Censoring half the non-cases doubles the weight of each that remains.
    late = np.flatnonzero(TIME == 9)
    time = TIME.copy()
    time[late[::2]] = 2
    table = sr.roc(sr.Surv.right(time, time != 2), RISK, 5, censoring=sr.KaplanMeier()).at(0.7)
    assert_close(table.ppv_lower, 0.025 ** (len(late) / len(late[1::2]) / 5))


def test_a_difference_from_a_share_of_one_keeps_its_binomial_doubt():
    gaps = sr.roc(Y, {"few": RISK, "many": RISK + 0.3}, 5).at(0.7).contrasts()
    ppv = gaps.measure == "ppv"
    assert gaps.estimate[ppv] > 0.45
    assert gaps.lower[ppv] < 0


@pytest.mark.usefixtures("uncorrected")
def test_groups_are_compared_and_pooled():
    s = draw(600)
    result = sr.net_benefit(s.surv, s.scores, 3, thresholds=[0.3, 0.5], by=s.stage)
    benefit, se = (result[name].reshape(3, 4) for name in ("estimate", "se"))
    gaps = result.contrasts("I")
    assert_close(gaps.estimate, (benefit[1:] - benefit[0]).ravel())
    assert_close(gaps.se, np.hypot(se[1:], se[0]).ravel())
    pooled = result.meta_analysis()
    assert ((benefit.min(axis=0) < pooled.estimate) & (pooled.estimate < benefit.max(axis=0))).all()
    gains = result.contrasts("treat all").meta_analysis()
    assert gains.score.tolist() == ["a - treat all"] * 2 + ["b - treat all"] * 2


def test_groups_that_agree_for_lack_of_false_positives_do_not_make_the_pool_sure():
    y, site = Y[np.tile(np.arange(200), 3)], np.arange(600) // 200
    pooled = sr.net_benefit(y, np.tile(RISK, 3), 5, thresholds=0.8, by=site).meta_analysis()
    assert pooled.lower < pooled.estimate - 2 * 4 / 600


def test_a_rare_event_gets_thresholds_near_its_risks():
    s = draw(5000)
    usual, rare = (sr.net_benefit(s.surv, s.a * k, 3 * k, inference=None) for k in (1, 0.01))
    assert_close(usual.threshold, np.arange(1, 100) / 100)
    assert set(usual.threshold) < set(rare.threshold)
    assert (rare.threshold < 0.01).sum() >= 9
    assert rare.plot().get_xlim()[1] < 0.05
