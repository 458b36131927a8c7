"""`scorer`, alone and inside scikit-learn's model selection."""

import pickle
from datetime import timedelta

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis, IPCRidge
from sksurv.util import Surv

import survroc as sr
from tests.reference import brute

N, TIMES = 120, [0.9, 0.3, 0.4]
RNG = np.random.default_rng(3)
X = RNG.standard_normal((N, 3))
_EVENT, _CENSORING = RNG.exponential(np.exp(-1.5 * X[:, 0])), RNG.exponential(4, N)
SURV = sr.Surv.right(np.minimum(_EVENT, _CENSORING), _EVENT <= _CENSORING)
Y = Surv.from_arrays(SURV.event, SURV.time)
MARGINAL = {"censoring": sr.KaplanMeier()}
PIPELINE = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis())


def direct(metric, model, rows, w=None):
    time, status = SURV.time[rows], SURV.status[rows]
    w = np.ones(len(rows)) if w is None else w[rows]
    G = brute.kaplan_meier(time, status, w)
    risks = 1 - np.array([curve(TIMES) for curve in model.predict_survival_function(X[rows])])
    if metric != "brier" and not isinstance(model, RandomSurvivalForest):
        risks[:] = model.predict(X[rows])[:, None]  # Risks that round to 1 would tie.
    pairs = zip(risks.T, TIMES, strict=True)
    mean = np.mean([getattr(brute, metric)(time, status, risk, w, G, t) for risk, t in pairs])
    return -mean if metric == "brier" else mean


class TakesSurv(BaseEstimator):
    def fit(self, X, y):
        self.cox_ = sr.CoxPH().fit(y, X)
        return self

    def predict(self, X):
        return self.cox_.predict(X)


@pytest.mark.parametrize("metric", ["auc", "concordance", "brier"])
def test_fold_scores_match_the_direct_sums(metric):
    scoring = pickle.loads(pickle.dumps(sr.scorer(TIMES, metric=metric, **MARGINAL)))
    found = cross_val_score(PIPELINE, X, Y, cv=3, scoring=scoring)
    model = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis())
    expected = [direct(metric, model.fit(X[a], Y[a]), b) for a, b in KFold(3).split(X)]
    assert found == pytest.approx(expected)


def test_a_parallel_search_prefers_the_better_model():
    scoring = {
        metric: sr.scorer(TIMES, metric=metric) for metric in ("auc", "concordance", "brier")
    }
    model = make_pipeline(StandardScaler(), CoxnetSurvivalAnalysis(fit_baseline_model=True))
    blind = make_pipeline(StandardScaler(), RandomSurvivalForest(1, min_samples_split=N))
    grid = {"steps": [blind.steps, model.steps]}
    search = GridSearchCV(model, grid, scoring=scoring, refit="auc", cv=3, n_jobs=2).fit(X, Y)
    for metric in scoring:
        assert search.cv_results_[f"rank_test_{metric}"].tolist() == [2, 1]
    assert pickle.loads(pickle.dumps(search)).score(X, Y) > 0.75


def test_outcome_may_be_a_surv():
    found = cross_val_score(TakesSurv(), X, SURV, cv=3, scoring=sr.scorer(TIMES))
    assert found == pytest.approx(cross_val_score(PIPELINE, X, Y, cv=3, scoring=sr.scorer(TIMES)))


def test_predicted_times_become_risks():
    model = make_pipeline(StandardScaler(), IPCRidge())
    assert (cross_val_score(model, X, Y, cv=3, scoring=sr.scorer(TIMES)) > 0.7).all()


@pytest.mark.parametrize("routing", [False, True])
def test_a_searchs_weights_reach_the_scorer(routing):
    w, forest = 1.0 + np.arange(N) % 3, RandomSurvivalForest(3, random_state=0)
    train, test = np.arange(60), np.arange(60, N)
    for scoring in (sr.scorer(TIMES, **MARGINAL), {"score": sr.scorer(TIMES, **MARGINAL)}):
        with config_context(enable_metadata_routing=routing):
            forest = forest.set_fit_request(sample_weight=True) if routing else forest
            search = GridSearchCV(forest, {}, scoring=scoring, refit=False, cv=[(train, test)])
            found = search.fit(X, Y, sample_weight=w).cv_results_["mean_test_score"]
        forest.fit(X[train], Y[train], sample_weight=w[train])
        assert found == pytest.approx(direct("auc", forest, test, w))


def test_a_scorer_can_decline_a_searchs_weights():
    w, forest = 1.0 + np.arange(N) % 3, RandomSurvivalForest(3, random_state=0)
    train, test = np.arange(60), np.arange(60, N)
    with config_context(enable_metadata_routing=True):
        scoring = sr.scorer(TIMES, **MARGINAL).set_score_request(sample_weight=False)
        forest = forest.set_fit_request(sample_weight=True)
        search = GridSearchCV(forest, {}, scoring=scoring, refit=False, cv=[(train, test)])
        found = search.fit(X, Y, sample_weight=w).cv_results_["mean_test_score"]
    forest.fit(X[train], Y[train], sample_weight=w[train])
    assert found == pytest.approx(direct("auc", forest, test))


@pytest.mark.parametrize("unit", [None, "years"])
@pytest.mark.parametrize("metric", ["auc", "concordance", "brier"])
def test_an_outcome_of_timedeltas_takes_them_as_horizons(metric, unit):
    days = np.ceil(100 * SURV.time)
    plain = sr.Surv.right(days, SURV.event)
    timed = sr.Surv.right(days.astype("m8[D]"), SURV.event, unit=unit)
    expected = sr.scorer([30, 90], metric=metric)(sr.CoxPH().fit(plain, X), X, plain)
    scoring = sr.scorer([timedelta(30), timedelta(90)], metric=metric)
    assert scoring(sr.CoxPH().fit(timed, X), X, timed) == pytest.approx(expected)


def test_options_reach_the_measure():
    cox = sr.CoxPH().fit(SURV, X)
    options = {"cases": sr.Incident(0.3), "censoring": sr.CoxCensoring()}
    assert sr.scorer(0.5, **options)(cox, X, Y) == sr.auc(Y, cox.predict(), 0.5, **options).estimate
    harrell = sr.scorer(None, metric="concordance", method="harrell")
    model = CoxPHSurvivalAnalysis().fit(X, Y)
    assert harrell(model, X, Y) == pytest.approx(model.score(X, Y))
    assert sr.scorer(TIMES, metric="brier")(cox, X, Y) == pytest.approx(
        sr.scorer(TIMES, metric="brier")(model, X, Y)
    )
    assert repr(harrell) == "scorer(None, metric='concordance', method='harrell')"


def test_brier_is_defined_before_the_first_event_but_not_past_the_training_times():
    model = CoxPHSurvivalAnalysis(1).fit(X[SURV.time < 0.8], Y[SURV.time < 0.8])
    late = SURV.time > 0.35
    risk = sr.predict(model, X[late]).risk_at(0.3)
    assert sr.scorer(0.3, metric="brier")(model, X[late], Y[late]) == pytest.approx(
        -np.mean(risk**2)
    )
    with pytest.raises(ValueError, match="curves end before this horizon"):
        sr.scorer(0.9, metric="brier")(model, X, Y)


def test_an_undefined_horizon_is_never_averaged_away():
    scoring = sr.scorer([0.5, SURV.time[SURV.event].min()])
    with pytest.warns(UserWarning, match="undefined: no cases"):
        assert np.isnan(cross_val_score(PIPELINE, X, Y, cv=3, scoring=scoring)).sum() == 2
    with pytest.raises(ValueError, match=r"In this fold, the AUC at .* is undefined"):
        cross_val_score(PIPELINE, X, Y, cv=3, scoring=scoring, error_score="raise")


def test_brier_needs_probabilities():
    with pytest.raises(TypeError, match="predicts no survival curves"):
        sr.scorer(TIMES, metric="brier")(IPCRidge().fit(X, Y), X, Y)


class OwnCensoring:
    def fit(self, surv, weights): ...

    def survival(self, times): ...


@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.ones(N)},
        {"cluster": np.arange(N)},
        {"folds": np.arange(N) % 2},
        {"within": np.arange(N) % 2},
        {"censoring": sr.ByScore(strata=np.arange(N) % 2)},
        {"censoring": sr.KaplanMeier(strata=np.arange(N) % 2)},
        {"censoring": sr.CoxCensoring(X)},
        {"censoring": sr.CoxCensoring(strata=np.arange(N) % 2)},
        {"censoring": sr.CrossFitted(RandomSurvivalForest(), X)},
        {"censoring": sr.CensoringProbabilities(np.ones(N), np.ones(N))},
        {"censoring": OwnCensoring()},
    ],
)
def test_options_with_rows_are_refused(options):
    with pytest.raises(ValueError, match="not told which rows"):
        sr.scorer(0.5, **options)


def test_censoring_may_be_fitted_beforehand():
    cox, censoring = sr.CoxPH().fit(SURV, X), sr.KaplanMeier().fitted_on(SURV)
    expected = sr.auc(Y[:50], cox.predict(X[:50]), 0.5, censoring=censoring).estimate
    assert sr.scorer(0.5, censoring=censoring)(cox, X[:50], Y[:50]) == pytest.approx(
        expected.item()
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"metric": "c"}, ValueError, "`metric` must be"),
        ({"method": "harrell"}, ValueError, "`method` must be"),
        ({"times": None}, ValueError, "`times`"),
        ({"controls": "all"}, ValueError, "`controls` must be"),
        ({"metric": "brier", "cases": sr.Incident()}, ValueError, "incident cases"),
        ({"censoring": "km"}, TypeError, "`censoring` must be"),
        ({"tau": 3}, TypeError, "no argument `tau`"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, error, message):
    with pytest.raises(error, match=message):
        sr.scorer(**{"times": 0.5} | arguments)


def test_every_route_ranks_a_forest_by_its_risk_at_the_horizon():
    rng = np.random.default_rng(0)
    early = rng.random(300) < 0.5  # These have the event soon or never, and the rest later.
    time = np.where(early, np.where(rng.random(300) < 0.6, 0.5, 9), 3) + rng.random(300)
    X, y = early[:, None] * 1.0, Surv.from_arrays(time < 9, time)
    forest = RandomSurvivalForest(3, random_state=0).fit(X, y)
    expected = float(sr.auc(y, sr.predict(forest, X), 2))
    assert expected > 0.8
    assert sr.scorer(2)(forest, X, y) == pytest.approx(expected)
    found = sr.cross_validate(forest, X, y, 2, cv=2, repeats=1)
    assert float(found.apparent) == pytest.approx(expected)
    assert float(found) == pytest.approx(expected, abs=0.02)


def test_xgboost_stops_early_at_the_best_score():
    xgboost, scoring = pytest.importorskip("xgboost"), sr.scorer(TIMES)
    signed = np.where(SURV.event, SURV.time, -SURV.time)
    settings = {"objective": "survival:cox", "max_depth": 1, "learning_rate": 0.1, "n_jobs": 1}
    model = xgboost.XGBRegressor(eval_metric=scoring, early_stopping_rounds=8, **settings)
    model.fit(X[:60], signed[:60], eval_set=[(X[60:], signed[60:])], verbose=False)
    loss = model.evals_result()["validation_0"]["one_minus_auc"]
    assert 0 < model.best_iteration == np.argmin(loss)
    assert 1 - min(loss) == pytest.approx(scoring(model, X[60:], Y[60:]), abs=1e-5)
    with pytest.raises(TypeError, match="needs probabilities"):
        sr.scorer(TIMES, metric="brier")(signed, X[:, 0])
