"""Several risks in one call share one observed risk, one null model and one "treat all"."""

import numpy as np
import pytest

import survroc as sr
from tests.reference import brute
from tests.reference.samples import assert_close, draw
from tests.reference.score_groups import by_score


def test_one_cohort_has_one_observed_risk():
    s = draw(400, competing=True)
    observed = sr.calibration(s.surv, s.scores, 4).observed_expected.estimate[:, 0]
    observed = observed * [s.a.mean(), s.b.mean()]
    alone = [sr.calibration(s.surv, x, 4, groups=1).estimate.item() for x in (s.a, s.b)]
    assert abs(alone[0] - alone[1]) > 1e-3
    assert_close(observed, np.mean(alone))
    curve, brier = sr.net_benefit(s.surv, s.scores, 4, thresholds=0), sr.brier(s.surv, s.scores, 4)
    assert_close([curve.estimate, curve.treat_all], np.mean(alone))
    assert_close(brier.null().estimate, np.mean(alone) * (1 - np.mean(alone)))
    assert_close(brier.ipa().estimate, 1 - brier.estimate / brier.null().estimate)


def test_models_that_treat_everyone_have_the_same_benefit():
    s = draw(400)
    risks = {name: 0.3 + 0.7 * risk for name, risk in s.scores.items()}
    gaps = sr.net_benefit(s.surv, risks, [2, 4], thresholds=[0.1, 0.3]).contrasts()
    assert (gaps.estimate == 0).all()
    assert (gaps.p_value == 1).all()


@pytest.mark.usefixtures("uncorrected")
def test_estimates_and_errors_against_brute_force():
    s = draw(64, 2, competing=True)

    def literal(w):
        own = [
            brute.ipcw(s.time, s.status, w, by_score(s.time, s.status, x, w), 3) for x in (s.a, s.b)
        ]
        totals = np.sum(own, axis=2, keepdims=True)
        case, non_case = np.swapaxes(own / totals * totals.mean(axis=0), 0, 1) / w.sum()
        risk = np.array([s.a, s.b])
        brier = (case * (1 - risk) ** 2 + non_case * risk**2).sum(axis=1)
        benefit = ((case - non_case * 0.4 / 0.6) * (risk > 0.4)).sum(axis=1)
        return [*brier, brier[0] - brier[1], *benefit]

    brier = sr.brier(s.surv, s.scores, 3, weights=s.weight)
    found = (
        brier,
        brier.contrasts(),
        sr.net_benefit(s.surv, s.scores, 3, thresholds=0.4, weights=s.weight),
    )
    estimate, se = (np.concatenate([each[n].ravel() for each in found]) for n in ("estimate", "se"))
    assert_close(estimate, literal(s.weight))
    assert_close(se, brute.standard_error(brute.influence(literal, s.weight)), 1e-7)


@pytest.mark.usefixtures("uncorrected")
def test_errors_with_delayed_entry_are_the_derivatives():
    s = draw(70, 1)
    y = sr.Surv.right(
        s.time, s.status, s.time * np.random.default_rng(0).uniform(-2, 0.6, 70).clip(0)
    )
    brier = sr.brier(y, s.scores, 3)
    (study,) = brier._ledger.analysis.cells
    measure = brier._ledger.sampling.cells[0].measure

    def estimate(w):
        return measure.at(
            study.scores.at(0), measure.weigh(study.reweighted(w).weights(0))
        ).estimate

    assert_close(brier.se[:, 0], brute.standard_error(brute.influence(estimate, np.ones(70))), 1e-7)
