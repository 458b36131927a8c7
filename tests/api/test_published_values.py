"""Values on the shipped cohorts, to every digit that their sources give."""

import numpy as np
import polars as pl
import pytest

import survroc as sr
from tests.reference import brute, cohorts
from tests.reference.samples import assert_close

LUNG_TIMES, YEARS_2_AND_5 = [180, 365, 540], [730, 1826]
MARGINAL = {"censoring": sr.KaplanMeier()}


def assert_digits(actual, expected, digits):
    np.testing.assert_allclose(np.ravel(actual), expected, rtol=0, atol=0.5 * 10**-digits)


@pytest.fixture(scope="module", params=["polars", "pandas"])
def lung(request):
    frame = sr.load_dataset("lung", backend=request.param)
    y = sr.Surv.right(frame["time"], event=(frame["status"] == 2))
    cox = sr.CoxPH().fit(y, frame[["age", "sex"]])
    return y, cox, cox.predict(type="lp")


@pytest.fixture(scope="module")
def gbsg():
    frame = sr.load_dataset("gbsg")
    return sr.Surv.right(frame["rfstime"], frame["status"]), frame


def test_lung(lung):
    y, cox, lp = lung
    # R's default stops 3e-9 short. test_survival_in_r.py compares with a fit run to the end.
    assert_digits(cox.coefficients, [0.0170453318, -0.5132185171], 8)
    auc = [0.641489908, 0.599122772, 0.607371848]
    assert_digits(sr.time_dependent_auc(y, lp, times=LUNG_TIMES), auc, 9)
    result = sr.auc(y, lp, times=LUNG_TIMES, **MARGINAL)
    assert_digits(result.estimate, auc, 9)
    assert_digits(result.se, [0.040208, 0.042890, 0.053099], 6)
    assert_digits(sr.concordance(y, lp, method="harrell").estimate, 0.602853003, 9)
    assert_digits(sr.concordance(y, lp, tau=540, **MARGINAL).estimate, 0.597572624, 9)


def test_squared_case_weights_give_greenwoods_figures(lung):
    y, _, lp = lung
    squared = sr.time_dependent_auc(y, lp, LUNG_TIMES, case_weight_power=2)
    assert_digits(squared, [0.64152627, 0.5943264, 0.6023971], 7)
    assert_digits(sr.integrated_auc(y, lp, LUNG_TIMES, case_weight_power=2), 0.6084157733720682, 12)


def test_squared_case_weights_are_biased():
    rng = np.random.default_rng(0)
    score = rng.normal(size=400_000)
    event, censoring = rng.exponential(np.exp(-score)), rng.exponential(size=len(score))
    truth = sr.time_dependent_auc(sr.Surv.right(event, event > 0), score, 1)
    y = sr.Surv.right(np.minimum(event, censoring), event <= censoring)
    assert truth.item() == pytest.approx(0.824, abs=0.002)
    assert sr.time_dependent_auc(y, score, 1) == pytest.approx(truth, abs=0.002)
    squared = sr.time_dependent_auc(y, score, 1, case_weight_power=2)
    assert squared.item() == pytest.approx(0.807, abs=0.003)


def test_events_on_the_horizon_are_cases():
    """timeROC leaves them out of both groups, which here would give 1."""
    y, score = sr.Surv.right([1, 2, 3, 4], [1, 1, 1, 1]), np.array([4, 1, 3, 2])
    assert sr.time_dependent_auc(y, score, [2, 2.5]).tolist() == [0.5, 0.5]
    assert sr.time_dependent_auc(y[y.time != 2], score[y.time != 2], 2).tolist() == [1]


def test_gbsg(gbsg):
    y, frame = gbsg

    def auc(censoring):
        return sr.auc(y, frame["nodes"], YEARS_2_AND_5, censoring=censoring).estimate

    assert_digits(auc(sr.KaplanMeier()), [0.675948464, 0.657371564], 9)
    assert_digits(auc(sr.KaplanMeier(strata=frame["hormon"])), [0.676169420, 0.657561955], 9)
    cox = auc(sr.CoxCensoring(frame[["age", "hormon", "nodes"]], include_scores=False))
    assert cox[0] == pytest.approx([0.6750123, 0.6492091], abs=1e-7)  # R's convergence.


def test_gbsg_errors_with_cox_weights_are_the_exact_derivative(gbsg):
    """R gives 0.025092 and 0.028900, for a reason that test_score_in_r.py reproduces."""
    y, frame = gbsg
    nodes = frame["nodes"].to_numpy()
    censoring = sr.CoxCensoring(frame[["age", "hormon", "nodes"]].to_numpy(), include_scores=False)

    def run(weights, **options):
        return sr.auc(y, nodes, YEARS_2_AND_5, censoring=censoring, weights=weights, **options)

    influence = brute.influence(lambda w: run(w, inference=None).estimate, np.ones(len(y)), 1e-4)
    assert_close(run(None).se, brute.standard_error(influence), 1e-8)
    assert_digits(run(None).se, [0.025065, 0.028525], 6)


def test_mgus2():
    data = cohorts.load("mgus2")
    y = sr.Surv.competing(data["time"], data["status"], cause=1)
    assert len(y) == 1373
    result = sr.auc(y, data["mspike"], [60, 120], **MARGINAL)
    assert_digits(result.estimate, [0.672008583, 0.643482637], 9)
    assert_digits(result.se, [0.044142, 0.033507], 6)
    event_free = sr.auc(y, data["mspike"], [60, 120], controls="event_free", **MARGINAL)
    assert_digits(event_free.estimate, [0.670669436, 0.631865249], 9)


def test_pbc():
    frame = sr.load_dataset("pbc")
    y = sr.Surv.right(frame["time"], frame["status"] == 2)
    result = sr.auc(y, frame["bili"], YEARS_2_AND_5, cases=sr.Incident(365), **MARGINAL)
    assert_digits(result.estimate, [0.769402997, 0.703464918], 9)
    assert_digits(result.se, [0.032902, 0.056462], 6)


@pytest.mark.parametrize(
    ("name", "rows"),
    [("lung", 228), ("pbc", 418), ("mgus2", 1384), ("gbsg", 686), ("rotterdam", 2982)],
)
def test_both_backends_load_the_same_data(name, rows):
    polars, pandas = sr.load_dataset(name), sr.load_dataset(name, "pandas")
    assert (len(polars), polars.columns) == (rows, list(pandas.columns))
    numeric = polars.select(pl.selectors.numeric())
    assert_close(numeric.to_numpy(), pandas[numeric.columns])
