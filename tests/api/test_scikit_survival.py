"""Agreement with scikit-survival, and the cause of each difference."""

import numpy as np
import pytest
from sksurv import metrics
from sksurv.util import Surv

import survroc as sr
from tests.reference import brute
from tests.reference.samples import assert_close, draw

TIMES = [2.0, 3.0, 5.0]
UNTIED, TIED = draw(200, 1), draw(200, 1, tied=True)


def structured(s):
    return Surv.from_arrays(s.status == 1, s.time)


def their_auc(s, score=None, times=TIMES):
    y = structured(s)
    return metrics.cumulative_dynamic_auc(y, y, s.a if score is None else score, times)


def test_auc_and_its_mean():
    auc, mean = their_auc(UNTIED)
    y = structured(UNTIED)
    assert_close(sr.time_dependent_auc(y, UNTIED.a, TIMES), auc)
    assert_close(sr.integrated_auc(y, UNTIED.a, TIMES, weighting="events"), mean)


def test_censoring_from_a_training_set():
    train, test = structured(UNTIED), draw(100, 2)
    test = test[test.time < UNTIED.time.max()]
    y, censoring = structured(test), sr.KaplanMeier().fitted_on(train)
    auc, mean = metrics.cumulative_dynamic_auc(train, y, test.a, TIMES)
    result = sr.auc(y, test.a, TIMES, censoring=censoring)
    assert_close(result.estimate[0], auc)
    assert_close(result.integrated("events").estimate, mean)
    uno = metrics.concordance_index_ipcw(train, y, test.a, tau=5)[0]
    assert_close(sr.concordance(y, test.a, tau=5, censoring=censoring).estimate, uno)


def test_brier_takes_the_risk_and_not_survival():
    y, risk = structured(UNTIED), 1 - (1 - UNTIED.a[:, None]) ** (np.array(TIMES) / 3)
    result = sr.brier(y, risk, TIMES, censoring=sr.KaplanMeier())
    assert_close(result.estimate[0], metrics.brier_score(y, y, 1 - risk, TIMES)[1])
    assert_close(
        result.integrated().estimate, metrics.integrated_brier_score(y, y, 1 - risk, TIMES)
    )


@pytest.mark.parametrize("s", [UNTIED, TIED], ids=["untied", "tied"])
def test_harrell(s):
    theirs = metrics.concordance_index_censored(s.status == 1, s.time, s.a)[0]
    assert_close(sr.concordance(s.surv, s.a, method="harrell").estimate, theirs)


def test_it_weights_cases_after_the_censorings_tied_with_them():
    s = TIED[(TIED.time < 8) | (TIED.status == 0)]  # It refuses a last event, whose G(U) is 0.
    G = brute.kaplan_meier(s.time, s.status, np.ones(len(s)))
    after = sr.CensoringProbabilities(G.at(s.time), np.column_stack([G.at(t) for t in TIMES]))
    theirs = their_auc(s)[0]
    assert_close(sr.time_dependent_auc(s.surv, s.a, TIMES, censoring=after), theirs)
    assert np.abs(sr.time_dependent_auc(s.surv, s.a, TIMES) - theirs).max() > 1e-5


def test_it_ties_scores_within_1e_8():
    tiny = 1e-9 * UNTIED.a
    assert_close(their_auc(UNTIED, tiny)[0], 0.5)
    assert_close(sr.time_dependent_auc(UNTIED.surv, tiny, TIMES), their_auc(UNTIED)[0])


def test_it_sorts_the_horizons():
    theirs = their_auc(UNTIED, times=TIMES[::-1])[0]
    assert_close(sr.time_dependent_auc(UNTIED.surv, UNTIED.a, TIMES[::-1]), theirs[::-1])


def test_its_uno_leaves_out_an_event_at_tau():
    s, y = UNTIED, structured(UNTIED)
    tau = np.sort(s.time[s.status == 1])[40]
    theirs = metrics.concordance_index_ipcw(y, y, s.a, tau=tau)[0]
    assert_close(
        sr.concordance(y, s.a, tau=np.nextafter(tau, 0), censoring=sr.KaplanMeier()).estimate,
        theirs,
    )
    assert (
        abs(sr.concordance(y, s.a, tau=tau, censoring=sr.KaplanMeier()).estimate.item() - theirs)
        > 1e-4
    )


def test_a_surv_converts_unless_it_has_competing_events():
    converted = sr.Surv.right([2, 1], [0, 1]).to_sksurv()
    np.testing.assert_array_equal(converted, Surv.from_arrays([False, True], [2, 1]))
    with pytest.raises(ValueError, match="cannot hold competing events"):
        sr.Surv.competing([1, 2], [1, 2], cause=1).to_sksurv()
