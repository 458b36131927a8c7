"""A study that closes for everyone at one time."""

import numpy as np

import survroc as sr
from tests.reference import brute

END, HORIZON = 1.5, 1.2


def study(size):
    rng = np.random.default_rng(1)
    score = rng.normal(size=size)
    event = rng.exponential(3 * np.exp(-score))
    censoring = np.minimum(rng.exponential(2 * np.exp(-0.6 * score)), END)
    return sr.Surv.right(np.minimum(event, censoring), event <= censoring), score, event


def test_leaving_the_closing_out_removes_the_bias_that_the_note_warns_of():
    y, score, event = study(400_000)
    truth = sr.time_dependent_auc(sr.Surv.right(event, event > 0), score, HORIZON).item()
    as_ties = sr.auc(y, score, HORIZON, censoring=sr.CoxCensoring(common_end=False))
    left_out = sr.auc(y, score, HORIZON, censoring=sr.CoxCensoring())
    assert as_ties.lower.item() > truth
    assert "common_end" in as_ties.note.item()
    assert left_out.lower.item() < truth < left_out.upper.item()
    assert "common_end" not in left_out.note.item()


def test_it_matches_brute_force_and_is_defined_at_the_end():
    y, score, _ = study(60)
    result = sr.auc(y, score, [HORIZON, END], censoring=sr.CoxCensoring())

    def estimate(w):
        observed = brute.cox_censoring(y.time, y.status, brute.normal_scores(score, w), w)
        return [brute.auc(y.time, y.status, score, w, observed, t) for t in (HORIZON, END)]

    ones = np.ones(60)
    np.testing.assert_allclose(result.estimate[0], estimate(ones), atol=1e-10)
    error = brute.standard_error(brute.influence(estimate, ones))
    np.testing.assert_allclose(result.se[0], error, rtol=1e-6)


def test_the_closing_horizon_is_unbiased():
    y, score, event = study(200_000)
    truth = sr.time_dependent_auc(sr.Surv.right(event, event > 0), score, END).item()
    result = sr.auc(y, score, END)
    assert abs(result.estimate - truth) < 2 * result.se < 0.003
