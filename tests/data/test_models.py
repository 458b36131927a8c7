"""`predict` beside each library's own predictions, and the same models refitted."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import VotingRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import survroc as sr
from survroc._data import adapters
from tests.reference.samples import assert_close

N, TIMES = 150, [0.3, 0.8]
RNG = np.random.default_rng(5)
X = pd.DataFrame(RNG.standard_normal((N, 2)), columns=["a", "b"])
_EVENT, _CENSORING = RNG.exponential(np.exp(-1.5 * X["a"])), RNG.exponential(4, N)
SURV = sr.Surv.right(np.minimum(_EVENT, _CENSORING), _EVENT <= _CENSORING)
Y, SIGNED = SURV.to_sksurv(), np.where(SURV.event, SURV.time, -SURV.time)
FRAME = X.assign(time=SURV.time, event=SURV.event)


def library(name):
    return pytest.importorskip(name)


def assert_right_way(prediction):
    scores = prediction.risk_at(0.8)[:, 0] if isinstance(prediction, sr.Curves) else prediction
    assert np.corrcoef(scores.argsort().argsort(), X["a"])[0, 1] > 0.7


def booster(objective, **parameters):
    settings = {"n_estimators": 15, "max_depth": 2, "n_jobs": 1} | parameters
    return library("xgboost").XGBRegressor(objective=f"survival:{objective}", **settings)


@pytest.mark.parametrize("kind", ["cox", "tree"])
def test_scikit_survival_in_a_search_in_blocks(monkeypatch, kind):
    model = {
        "cox": library("sksurv.linear_model").CoxPHSurvivalAnalysis(),
        "tree": library("sksurv.tree").SurvivalTree(max_depth=2),
    }[kind]
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2).fit(X, Y)
    expected = [1 - each(TIMES) for each in search.best_estimator_.predict_survival_function(X)]
    monkeypatch.setattr(adapters, "_ROWS_PER_BLOCK", 40)
    assert_close(sr.predict(FrozenEstimator(search), X).risk_at(TIMES), expected)
    thin = sr.predict(search, X, times=[*TIMES, 1e6])
    assert_close(thin.risk_at(TIMES), expected)
    assert thin.times.tolist() == [*TIMES, SURV.time.max()]


def test_scikit_survivals_other_models():
    linear, trees = library("sksurv.linear_model"), library("sksurv.ensemble")
    meta, wrap = library("sksurv.meta"), library("sksurv.metrics").as_concordance_index_ipcw_scorer
    times = [("one", linear.IPCRidge()), ("two", linear.IPCRidge(alpha=5))]
    risks = [(f"cox{alpha}", linear.CoxPHSurvivalAnalysis(alpha)) for alpha in (1, 5)]
    selecting = {"scorer": lambda model, X, y: model.score(X, y), "cv": KFold(2), "n_estimators": 2}
    for model, has_curves in [
        (linear.CoxnetSurvivalAnalysis(), False),
        (wrap(linear.CoxnetSurvivalAnalysis()), False),
        (linear.CoxnetSurvivalAnalysis(fit_baseline_model=True), True),
        (trees.RandomSurvivalForest(5, min_samples_leaf=15, max_features=2, random_state=0), True),
        (trees.RandomSurvivalForest(9, max_depth=3, low_memory=True, random_state=0), False),
        (trees.GradientBoostingSurvivalAnalysis(n_estimators=10), True),
        (trees.GradientBoostingSurvivalAnalysis(n_estimators=10, loss="squared"), False),
        (meta.Stacking(meta.MeanEstimator(), times), False),
        (meta.Stacking(meta.MeanEstimator(), risks), False),
        (meta.Stacking(linear.IPCRidge(), risks), False),
        (meta.Stacking(linear.CoxPHSurvivalAnalysis(1), times), True),
        (meta.EnsembleSelection(times, **selecting), False),
        (meta.EnsembleSelection(risks, **selecting), False),
        (meta.EnsembleSelectionRegressor(times, **selecting), False),
    ]:
        prediction = sr.predict(model.fit(X.to_numpy(), Y), X.to_numpy())
        assert isinstance(prediction, sr.Curves) == has_curves, model
        assert_right_way(prediction)
    with pytest.raises(ValueError, match="opposite directions"):
        sr.predict(meta.Stacking(meta.MeanEstimator(), times + risks).fit(X, Y), X)


@pytest.mark.parametrize("name", ["CoxPHFitter", "WeibullAFTFitter", "LogNormalAFTFitter"])
def test_lifelines(name):
    model = getattr(library("lifelines"), name)().fit(FRAME, "time", "event")
    at = np.sort(SURV.time)[[20, 90]] if name == "CoxPHFitter" else TIMES
    expected = 1 - model.predict_survival_function(X, times=at).T
    assert_close(sr.predict(model, pl.DataFrame(dict(X))).risk_at(at), expected, 1e-4)
    refitted = sr.fit(getattr(library("lifelines"), name)(), X.to_numpy(), SURV)
    assert_close(sr.predict(refitted, X.to_numpy()).risk_at(at), expected, 1e-4)
    with pytest.raises(ValueError, match="holds the follow-up time, as 'time'"):
        sr.fit(model, FRAME, SURV)


@pytest.mark.parametrize("kind", ["steps", "spline", "additive"])
def test_lifelines_at_chosen_times(kind):
    lifelines = library("lifelines")
    model = {
        "steps": lifelines.CoxPHFitter(),
        "spline": lifelines.CoxPHFitter(baseline_estimation_method="spline", n_baseline_knots=2),
        "additive": lifelines.AalenAdditiveFitter(coef_penalizer=1),
    }[kind].fit(FRAME, "time", "event")
    whole, thin = sr.predict(model, X), sr.predict(model, X, times=[0, *TIMES, 99])
    assert_close(thin.risk_at([0, *TIMES, 99]), whole.risk_at([0, *TIMES, 99]), 1e-4)
    assert_right_way(thin)


def test_stratified_lifelines_keeps_the_order_of_the_rows():
    frame = FRAME.assign(site=np.arange(N) % 3).set_axis(np.arange(N) // 2)
    cox = library("lifelines").CoxPHFitter(strata="site")
    cox.fit(frame.reset_index(drop=True), "time", "event")
    curves = sr.predict(cox, frame)
    for row in (1, 2, 3):
        assert_close(
            curves.risk[row], 1 - cox.predict_survival_function(frame[row:][:1]).iloc[:, 0]
        )
    assert curves.index.equals(frame.index)


def test_lifelines_takes_weights_and_late_entry():
    late, weights = sr.Surv.right(SURV.time, SURV.event, SURV.time / 3), RNG.uniform(1, 2, N)
    fitted = sr.fit(library("lifelines").CoxPHFitter(), X, late, weights=weights)
    assert_close(fitted.model.params_, sr.CoxPH().fit(late, X, weights=weights).coefficients, 1e-4)


def test_other_libraries_models_that_cannot_predict():
    lifelines, xgboost = library("lifelines"), library("xgboost")
    for model, message in [
        (lifelines.CoxPHFitter(), "not fitted"),
        (lifelines.WeibullAFTFitter(), "not fitted"),
        (lifelines.KaplanMeierFitter().fit(SURV.time), "predicts nothing from features"),
        (GridSearchCV(booster("cox"), {}), "no fitted model"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            sr.predict(model, X)
    with pytest.raises(ValueError, match="ignores censoring"):
        sr.fit(xgboost.XGBRegressor(), X, SURV)


def test_xgboost():
    xgboost, cox = library("xgboost"), booster("cox").fit(X, SIGNED)
    data = xgboost.DMatrix(X, label_lower_bound=SURV.time, nthread=1)
    data.set_info(label_upper_bound=np.where(SURV.event, SURV.time, np.inf))
    aft = xgboost.train({"objective": "survival:aft", "max_depth": 2, "nthread": 1}, data, 15)
    assert_close(sr.predict(cox, X), np.log(cox.predict(X)), 1e-5)
    assert_close(sr.predict(aft, data), -np.log(aft.predict(data)), 1e-5)
    for model in (cox, cox.get_booster(), aft):
        assert_right_way(sr.predict(model, X))
    assert_right_way(sr.predict(VotingRegressor([("a", booster("cox"))]).fit(X, SIGNED), X))
    for objective, model in (("cox", cox), ("aft", aft)):
        refitted = sr.fit(booster(objective), X, SURV)
        assert_close(refitted._fitted.predict(X), sr.predict(model, X), 1e-5)


@pytest.mark.parametrize("distribution", ["normal", "logistic", "extreme", None])
def test_refitted_xgboost_has_curves_that_match_the_observed_risk(distribution):
    aft = booster("aft", aft_loss_distribution=distribution, aft_loss_distribution_scale=0.9)
    fitted = sr.fit(aft if distribution else booster("cox"), X, SURV)
    risk = pickle.loads(pickle.dumps(sr.predict(fitted, X))).risk_at(TIMES)
    assert_close(risk.mean(axis=0), [(t >= _EVENT).mean() for t in TIMES], 0.04)


def test_a_search_over_xgboost_takes_the_scorer():
    scoring, grid = sr.scorer(TIMES), {"learning_rate": [0.0, 0.3]}
    search = GridSearchCV(booster("cox"), grid, scoring=scoring, cv=2, error_score="raise")
    assert search.fit(X, SIGNED).best_params_ == {"learning_rate": 0.3}
    assert_right_way(sr.predict(search, X))


@pytest.mark.parametrize("kind", ["cox", "aft", "lifelines", "CoxPH"])
def test_any_model_is_refitted_inside_a_pipeline_and_a_search(kind):
    if kind == "lifelines":
        model, grid = library("lifelines").CoxPHFitter(), {"coxphfitter__penalizer": [0.1, 1]}
    elif kind == "CoxPH":
        model, grid = sr.CoxPH(), {"selectkbest__k": [1, 2]}
    else:
        model, grid = booster(kind), {"xgbregressor__learning_rate": [0.0, 0.3]}
    selection = SelectKBest(lambda X, y: np.abs(np.log(y["time"]) @ X), k=1)
    search = GridSearchCV(make_pipeline(selection, model), grid, scoring=sr.scorer(TIMES), cv=2)
    assert_right_way(sr.predict(sr.fit(search, X, SURV), X))
    assert search.estimator[-1] is model


def test_our_cox_model_ends_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), sr.CoxPH())
    search = GridSearchCV(pipeline, {}, scoring=sr.scorer(TIMES, metric="brier"), cv=2).fit(X, Y)
    direct = sr.CoxPH().fit(SURV, X)
    assert_close(sr.predict(search, X).risk_at(TIMES), direct.predict(X, "risk", TIMES))
    assert_close(search.predict(X), direct.predict())


def test_a_search_that_scored_nothing_is_refused():
    search = GridSearchCV(make_pipeline(sr.CoxPH()), {}, scoring=lambda *_: np.nan, cv=2)
    with pytest.warns(UserWarning, match="non-finite"):
        search.fit(X, Y)
    with pytest.raises(ValueError, match="Every candidate of the GridSearchCV scored NaN"):
        sr.predict(search, X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sr.CoxPH, "is a class"),
        (sr.CoxPH(), "not fitted"),
        ("cox", "predicts nothing"),
        (LinearRegression().fit(X, SURV.time), "direction is unknown"),
    ],
)
def test_refusals(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sr.predict(model, X)


@pytest.mark.parametrize("strata", [None, "site"])
def test_lifelines_baseline_allows_for_entry(strata):
    lifelines, frame = library("lifelines"), X.assign(site=np.arange(N) % 2)
    entry = SURV.time * np.random.default_rng(0).random(N) * (np.arange(N) % 3 > 0)
    fitted = sr.fit(
        lifelines.CoxPHFitter(strata=strata), frame, sr.Surv.right(SURV.time, SURV.event, entry)
    )
    ratio = np.exp(frame[fitted.params_.index] @ fitted.params_).to_numpy()
    for row in (0, 1):
        own = (frame["site"] == row) | (strata is None)
        events = SURV.time[SURV.event & own & (SURV.time <= 0.8)]
        hazard = sum(1 / ratio[own & (entry < t) & (t <= SURV.time)].sum() for t in events)
        assert_close(sr.predict(fitted, frame).risk_at(0.8)[row], -np.expm1(-hazard * ratio[row]))
    with pytest.raises(ValueError, match="`entry_col`, which lifelines' baseline hazard ignores"):
        sr.predict(fitted.model, frame)


@pytest.mark.parametrize("crossing", [True, False])
def test_a_stratified_frame_is_not_matched_by_position(crossing):
    frame = FRAME.assign(site=np.arange(N) % 3 if crossing else 1 * (X["a"] > 0))
    cox = library("lifelines").CoxPHFitter(strata="site", penalizer=0 if crossing else 100)
    cox.fit(frame, "time", "event")
    survival = cox.predict_survival_function(frame)
    plain = sr.Surv.right(SURV.time, SURV.event)
    with pytest.raises(ValueError, match="sorts them by stratum"):
        sr.auc(plain, sr.Curves(survival=survival), 0.8)
    expected = sr.auc(plain, sr.predict(cox, frame), 0.8).estimate
    assert sr.auc(plain, sr.Curves(survival=survival[frame.index]), 0.8).estimate == expected
    # Without strata, a frame's columns are in the order of the rows, whatever their labels.
    cox = library("lifelines").CoxPHFitter().fit(FRAME, "time", "event")
    found = sr.auc(plain[::-1], sr.Curves(survival=cox.predict_survival_function(X[::-1])), 0.8)
    assert_close(found.estimate, sr.auc(plain, sr.predict(cox, X), 0.8).estimate)


@pytest.mark.filterwarnings("ignore:Approximating using")
@pytest.mark.parametrize("kind", ["aft", "columns", "piecewise", "piecewise cox", "additive"])
def test_a_fitted_lifelines_model_keeps_its_terms(kind):
    lifelines, frame = library("lifelines"), FRAME.rename(columns={"b": "b 2"})
    formula = {"formula": "`b 2` + I(`b 2` ** 2)"}
    model, arguments = {
        "aft": (lifelines.WeibullAFTFitter(), formula | {"ancillary": "`b 2`"}),
        "columns": (lifelines.CoxPHFitter(), {}),
        "piecewise": (
            lifelines.PiecewiseExponentialRegressionFitter([0.5]),
            {"regressors": {"lambda_0_": "`b 2`", "lambda_1_": "`b 2`"}},
        ),
        "piecewise cox": (
            lifelines.CoxPHFitter("piecewise", breakpoints=[0.5]),
            formula,
        ),
        "additive": (lifelines.AalenAdditiveFitter(coef_penalizer=1), formula),
    }[kind]
    model.fit(frame.drop(columns="a"), "time", "event", **arguments)
    features = frame[["a", "b 2"]]
    refitted = sr.predict(sr.fit(model, features, SURV), features)
    assert_close(refitted.risk_at(TIMES), sr.predict(model, features).risk_at(TIMES), 1e-4)


def test_lifelines_fitters_with_late_entry():
    lifelines, late = library("lifelines"), sr.Surv.right(SURV.time, SURV.event, SURV.time / 3)
    scores = sr.predict(sr.fit(lifelines.CoxTimeVaryingFitter(), X, late), X)
    assert_close(scores, sr.CoxPH().fit(late, X).predict(), 1e-4)
    with pytest.raises(ValueError, match="which AalenAdditiveFitter would ignore"):
        sr.fit(lifelines.AalenAdditiveFitter(), X, late)


def test_a_spline_whose_survival_rises_is_refused_by_name():
    cox = library("lifelines").CoxPHFitter(baseline_estimation_method="spline", n_baseline_knots=2)
    survival = cox.fit(FRAME, "time", "event").predict_survival_function
    cox.predict_survival_function = lambda *given: 1 - survival(*given)
    with pytest.raises(ValueError, match="CoxPHFitter predicts survival that rises"):
        sr.predict(cox, X)


@pytest.mark.parametrize("kind", ["CoxPH", "fit", "coxnet", "xgboost", "function"])
def test_predictions_keep_the_unit_of_their_training_data(kind):
    days = sr.Surv.right(SURV.time * 365.25, SURV.event, unit="days")
    years = sr.Surv.right(SURV.time, SURV.event, unit="years")

    def bare_curves(X, surv, new):
        curves = sr.CoxPH().fit(surv, X).predict_curves(new)
        return sr.Curves(curves.times, risk=curves.risk)

    model = {
        "function": bare_curves,
        "coxnet": library("sksurv.linear_model").CoxnetSurvivalAnalysis(),
        "xgboost": booster("cox"),
    }
    model = model.get(kind, sr.CoxPH())
    fitted = model.fit(days, X) if kind == "CoxPH" else sr.fit(model, X, days)
    expected = sr.brier(years, sr.predict(sr.fit(model, X, years), X), TIMES).estimate
    assert_close(sr.brier(years, sr.predict(fitted, X), TIMES).estimate, expected)
    assert_close(sr.scorer(TIMES, metric="brier")(fitted, X, years), -expected.mean())


def test_curves_for_one_cause_are_refused_for_another():
    status = SURV.event * (1 + np.arange(N) % 2)
    first, second = (sr.Surv.competing(SURV.time, status, cause) for cause in (1, 2))
    for fitted in (sr.CoxPH().fit(first, X), sr.fit(sr.CoxPH(), X, first)):
        assert sr.predict(fitted, X).cause == 1
        with pytest.raises(ValueError, match="predicts the cause 1, but the outcome's cause is 2"):
            sr.auc(second, sr.predict(fitted, X, times=TIMES), TIMES)


def test_fit_copies_any_model_and_shows_its_attributes():
    cox = library("sksurv.linear_model").CoxPHSurvivalAnalysis()
    fitted = pickle.loads(pickle.dumps(sr.fit(cox, X, SURV)))
    assert not hasattr(cox, "coef_")
    assert_close(fitted.coef_, cox.fit(X, Y).coef_)
    assert_close(sr.fit(fitted, X[:90], SURV[:90]).model.coef_, cox.fit(X[:90], Y[:90]).coef_)
    by_function = sr.fit(lambda X, y, new: new["a"] * y.event.sum(), X, SURV)
    assert_close(sr.predict(by_function, X[:5]), X["a"][:5] * SURV.event.sum())
    with pytest.raises(TypeError, match="CoxPHSurvivalAnalysis takes no weights"):
        sr.fit(cox, X, SURV, weights=np.ones(N))
