"""Offsets, the baseline, pooling and large cohorts. cox_in_r/freeze_equation.R made R's values."""

import json
import pickle
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import survroc as sr
from survroc._hazards import incidence

R = json.loads((Path(__file__).with_name("cox_in_r") / "equation.json").read_text())
GBSG, TIMES = sr.load_dataset("gbsg"), R["times"]
Y, X = sr.Surv.right(GBSG["rfstime"], GBSG["status"], unit="days"), GBSG["age", "pgr"]
PUBLISHED, ROW = 0.5 * np.log(GBSG["nodes"].to_numpy()) + 1, np.arange(len(GBSG))
COMPETING = sr.Surv.competing(Y.time, Y.status * np.where(ROW % 3, 1, 2), cause=1)


def completed(k):
    source = np.where(ROW % 4 == 0, (ROW + k) % len(ROW), ROW)
    return GBSG.select("age").with_columns(GBSG["pgr", "er"][source])


def fits(columns=("age", "pgr", "er"), y=Y):
    return [sr.CoxPH().fit(y, completed(k).select(columns)) for k in range(1, 5)]


def test_an_offset_equals_coxphs():
    model, frozen = sr.CoxPH().fit(Y, X, offset=PUBLISHED), R["offset"]
    assert_allclose(model.coefficients, frozen["coef"], 1e-9)
    assert_allclose(model.covariance, frozen["covariance"], 1e-8)
    assert_allclose(model.baseline(TIMES), frozen["baseline"], 1e-9)
    assert_allclose(model.predict(type="risk", times=TIMES)[:3], frozen["risk"], 1e-9)
    assert_allclose(model.predict(X[:3], "risk", TIMES, offset=PUBLISHED[:3]), frozen["risk"], 1e-9)
    assert model.compare().statistic == pytest.approx(2 * np.diff(frozen["loglik"])[0])
    free = sr.CoxPH().fit(Y, X.with_columns(published=PUBLISHED))
    assert free.compare(model).statistic == pytest.approx(frozen["slope_is_one"])
    alone = sr.CoxPH().fit(Y, offset=PUBLISHED)
    assert alone.log_likelihood == pytest.approx(frozen["loglik_alone"])
    assert alone.compare(model).statistic == pytest.approx(model.compare().statistic)
    assert "with an offset" in repr(alone)


def test_a_robust_test_of_an_offset_is_that_its_coefficient_is_one():
    design = {"cluster": ROW // 2}
    free = sr.CoxPH().fit(Y, {"published": PUBLISHED}, **design)
    test = free.compare(sr.CoxPH().fit(Y, offset=PUBLISHED, **design))
    assert test.statistic == pytest.approx(((free.coefficients[0] - 1) / free.se[0]) ** 2)


@pytest.mark.parametrize("y", [Y, COMPETING])
@pytest.mark.parametrize("covariates", [X, None])
def test_a_constant_added_to_the_offset_changes_no_risk(y, covariates):
    risks = [
        sr.CoxPH().fit(y, covariates, offset=own).predict(covariates, "risk", TIMES, offset=own)
        for own in (PUBLISHED, PUBLISHED + 1000)
    ]
    assert_allclose(*risks, 1e-9)


def test_the_published_equation_gives_the_models_risks():
    for model, offset in (
        (sr.CoxPH().fit(Y, X, offset=PUBLISHED), PUBLISHED),
        (sr.pool_imputations(fits(X.columns)), None),
    ):
        predictor = (X.to_numpy() - model.means) @ model.coefficients + (
            0 if offset is None else offset
        )
        assert_allclose(model.predict(X, offset=offset), predictor, atol=1e-3)
        curves = sr.Curves.from_baseline(
            model.predict(X, offset=offset), TIMES, model.baseline(TIMES)
        )
        assert_allclose(curves.risk_at(TIMES), model.predict(X, "risk", TIMES, offset=offset))
        assert model.baseline(timedelta(days=730.5)) == model.baseline([730.5])[0]


def test_an_offset_is_never_lost_in_silence():
    model = sr.CoxPH().fit(Y, X, offset=PUBLISHED)
    refused = {
        "new subjects need theirs": lambda: sr.predict(model, X),
        "without an `offset`": lambda: sr.CoxPH().fit(Y, X).predict(X, offset=PUBLISHED),
        "need their covariates": lambda: model.predict(offset=PUBLISHED),
        "would lose its offset": lambda: sr.cross_validate(model, X, Y, 730),
        "the offset is not in": lambda: model.compare(sr.CoxPH().fit(Y, X["age"])),
        "needs covariates": lambda: sr.CoxPH().fit(Y),
        "offset.*685": lambda: sr.CoxPH().fit(Y, X, offset=PUBLISHED[1:]),
        "follow-up ends": lambda: model.baseline(9999),
        "no one baseline": lambda: sr.CoxPH().fit(COMPETING, X).baseline(365),
    }
    for message, call in refused.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_pooled_fits_equal_mitmls():
    pooled, frozen = pickle.loads(pickle.dumps(sr.pool_imputations(fits()))), R["pooled"]
    assert_allclose(pooled.coefficients, frozen["coef"], 1e-7)
    assert_allclose([pooled.se, np.sqrt(np.diag(pooled.covariance))], [frozen["se"]] * 2, 1e-8)
    assert_allclose(np.c_[pooled.lower, pooled.upper], frozen["limits"], 1e-9)
    assert_allclose(pooled.p_values, frozen["p"], 1e-7)
    assert_allclose(pooled.predict(GBSG[:3], "risk", TIMES), frozen["risk"], 1e-9)
    assert "pooled over 4 imputations" in repr(pooled)


def test_pooled_tests_equal_mitmls_by_either_route():
    larger, smaller = fits(), fits(["age"])
    for test in (
        sr.pool_imputations(map(sr.CoxPH.compare, larger, smaller)),
        sr.pool_imputations(smaller).compare(sr.pool_imputations(larger)),
    ):
        found = test.statistic, test.df, test.denominator_df, test.p_value
        assert_allclose(found, R["pooled"]["test"], 1e-8)
    assert repr(test) == "Pooled Wald test: F = 9.90 on 2 and 64.3 df, p < 0.001"


@pytest.mark.parametrize("y", [Y, COMPETING])
def test_imputations_that_agree_give_the_one_fit(y):
    one = sr.CoxPH().fit(y, X, weights=1 + ROW % 2)
    pooled = sr.pool_imputations([one] * 3)
    assert_allclose([pooled.lower, pooled.p_values], [one.lower, one.p_values])
    assert_allclose(pooled.predict(X, "risk", TIMES), one.predict(X, "risk", TIMES))
    assert pooled.compare().p_value == pytest.approx(one.compare().p_value, rel=1e-4)


def test_unlike_fits_and_tests_are_not_pooled():
    first, second, *_ = fits()
    refused = {
        "columns": [first, sr.CoxPH().fit(Y, X)],
        "subjects": [first, sr.CoxPH().fit(Y[1:], completed(1)[1:])],
        "kinds": [first, second.compare()],
        "pooled already": [first, sr.pool_imputations(fits())],
        "smaller models": [first.compare(fits(["age"])[0]), second.compare(fits(["er"])[1])],
    }
    for message, results in refused.items():
        with pytest.raises(ValueError, match=message):
            sr.pool_imputations(results)


def test_a_hazard_ratio_has_the_error_that_a_scan_gives_it():
    alone = sr.CoxPH().fit(Y, X[["age"]]).to_frame()
    scanned = sr.scan(Y, X[["age"]], measure="hazard_ratio").to_frame()
    shared = ["estimate", "se", "lower", "upper"]
    assert_allclose(alone[shared], scanned[shared], 1e-6)


def test_hazard_ratios_stack_with_other_estimates_and_plot():
    model = sr.CoxPH().fit(Y, X)
    assert {"score", "time", "estimate", "se", "lower", "upper", "note"} < {
        *model.to_frame().columns
    }
    assert [tick.get_text() for tick in model.plot().get_yticklabels()] == ["age", "pgr"]


@pytest.mark.parametrize("spread", [0.3, 3])
def test_interpolated_incidence_equals_the_sum_over_steps(spread):
    rng = np.random.default_rng(0)
    jumps = np.eye(2)[rng.integers(2, size=3000)] / np.arange(3000, 0, -1)[:, None]
    predictors = np.r_[rng.normal(0, spread, (500, 2)), rng.uniform([1, -3], [3, -1], (1100, 2))]
    predictors[-1] = predictors[-7]
    curves = incidence.incidence_curves(np.arange(3000.0), jumps.cumsum(axis=0), predictors)
    found = curves.risk_at([2999, 500])
    cause, both = np.outer(np.exp(predictors[:, 0]), jumps[:, 0]), np.exp(predictors) @ jumps.T
    rises = np.exp(both - both.cumsum(axis=1)) * -np.expm1(-both) * cause / both
    assert_allclose(found, rises.cumsum(axis=1)[:, [2999, 500]], rtol=0, atol=1e-11)
    assert_array_equal(found[-1], found[-7])


def test_a_fitted_model_keeps_its_columns_when_a_copy_is_refitted():
    wide, narrow = GBSG["nodes", "age", "pgr"], GBSG.select("age")
    expected = sr.cross_validate(sr.CoxPH(), narrow, Y, 730, repeats=1).estimate
    model = sr.CoxPH().fit(Y, narrow)
    for fitted in model, sr.CoxPH().fit(narrow, Y), sr.fit(sr.CoxPH(), narrow, Y):
        assert_allclose(sr.cross_validate(fitted, wide, Y, 730, repeats=1).estimate, expected)
    assert model.__sklearn_clone__().fit(wide, Y).names == ("age",)
    for other in GBSG["nodes", "pgr"], GBSG.select("pgr"), wide.to_numpy():
        with pytest.raises(ValueError, match=r"was fitted on .*age"):
            sr.fit(model, other, Y)
    assert sr.fit(model, narrow.to_numpy(), Y)
    assert model.fit(Y, wide).names == ("nodes", "age", "pgr")


def test_a_fitted_pipeline_chooses_its_columns_anew():
    sklearn = pytest.importorskip("sklearn")
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline

    wide, y = GBSG["nodes", "age", "pgr"].to_numpy(), Y.to_sksurv()
    fitted = make_pipeline(PCA(1), sr.CoxPH()).fit(wide, y)
    assert len(sklearn.clone(fitted).set_params(pca__n_components=2).fit(wide, y)[-1].names) == 2
    assert sr.fit(sr.fit(fitted, wide, Y), wide, Y)
