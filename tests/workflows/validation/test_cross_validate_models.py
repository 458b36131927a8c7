"""What `cross_validate` gives to models, and what it makes of their answers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn import model_selection as selection
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.metrics import as_concordance_index_ipcw_scorer
from sksurv.preprocessing import OneHotEncoder
from sksurv.svm import FastSurvivalSVM
from sksurv.util import Surv

import survroc as sr

N, HORIZON = 120, 0.7
RNG = np.random.default_rng(2)
X = RNG.standard_normal((N, 3))
_EVENT, _CENSORING = RNG.exponential(np.exp(-1.5 * X[:, 0])), RNG.exponential(4, N)
Y = sr.Surv.right(np.minimum(_EVENT, _CENSORING), _EVENT <= _CENSORING)
ROWS = np.arange(N)
WEIGHTS = ROWS % 4


def validate(model, X=X, surv=Y, **arguments):
    return sr.cross_validate(model, X, surv, HORIZON, **{"cv": 3, "repeats": 1} | arguments)


def residual_strength(X, y):
    return np.abs((y["event"] - y["time"] * y["event"].sum() / y["time"].sum()) @ X)


def test_selection_in_a_pipeline_finds_nothing_in_noise():
    pipeline = make_pipeline(SelectKBest(residual_strength, k=40), CoxPHSurvivalAnalysis(1))
    runs = [
        validate(pipeline, noise) for noise in np.random.default_rng(0).normal(size=(5, N, 2000))
    ]
    assert np.mean([run.apparent.estimate for run in runs]) > 0.85
    error = np.mean([run.out_of_fold.se for run in runs])
    assert np.mean([run.out_of_fold.estimate for run in runs]) == pytest.approx(0.5, abs=error)


def test_predictions_match_scikit_learn_and_nothing_is_changed():
    y = Surv.from_arrays(Y.event, Y.time, "dead", "days")
    pipeline, data = make_pipeline(StandardScaler(copy=False), CoxPHSurvivalAnalysis()), X.copy()
    before, splitter = pickle.dumps(pipeline), selection.KFold(3, shuffle=True, random_state=1)
    found = validate(pipeline, data, y, cv=splitter)
    assert pickle.dumps(pipeline) == before
    assert np.array_equal(data, X)
    expected = selection.cross_val_predict(pipeline, X, y, cv=splitter)
    assert found.predictions[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        IPCRidge(),
        FastSurvivalSVM(rank_ratio=0, fit_intercept=True),
        GradientBoostingSurvivalAnalysis(loss="squared", n_estimators=10),
        make_pipeline(StandardScaler(), IPCRidge()),
        make_pipeline(selection.GridSearchCV(make_pipeline(IPCRidge()), {}, cv=2)),
        as_concordance_index_ipcw_scorer(IPCRidge()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_predicted_times_become_risks(model):
    found = validate({"time": model, "risk": FastSurvivalSVM()})
    assert (found.out_of_fold.estimate > 0.7).all()
    assert "for 'time', predicted survival times are negated" in repr(found)


def test_unseeded_estimators_and_splitters_follow_the_seed():
    def predictions(seed):
        forest = RandomSurvivalForest(2, max_depth=2)
        grid = {"randomsurvivalforest": [forest, RandomSurvivalForest(3, max_depth=2)]}
        shuffled = selection.KFold(2, shuffle=True)
        search = selection.GridSearchCV(make_pipeline(forest), grid, cv=shuffled)
        found = validate(search, cv=shuffled, seed=seed)
        assert forest.random_state is shuffled.random_state is None
        return found.predictions

    assert np.array_equal(predictions(0), predictions(0))
    assert not np.array_equal(predictions(0), predictions(1))


def test_an_estimators_own_seed_is_kept():
    forest, cv = RandomSurvivalForest(2, random_state=5), selection.KFold(2)
    first, second = (validate(forest, cv=cv, seed=seed).predictions for seed in (0, 1))
    assert np.array_equal(first, second)


def test_splitters_get_the_event_status_and_the_groups():
    repeated = validate(sr.CoxPH(), cv=selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2))
    assert [np.ptp(np.bincount(folds, Y.event)) <= 1 for folds in repeated.folds] == [True, True]
    grouped = validate(sr.CoxPH(), cv=selection.GroupKFold(3), groups=ROWS // 2)
    assert np.array_equal(grouped.folds[0, ::2], grouped.folds[0, 1::2])
    for splitter in (selection.ShuffleSplit(), selection.TimeSeriesSplit()):
        with pytest.raises(ValueError, match="exactly once in each repeat"):
            validate(sr.CoxPH(), cv=splitter)


@pytest.mark.parametrize(
    ("data", "read"),
    [
        (pd.DataFrame({0: ROWS}, index=ROWS[::-1]), lambda X: X[0]),
        (pd.DataFrame(np.c_[ROWS, ROWS], columns=["TP53"] * 2), lambda X: X.iloc[:, 0]),
        (pd.Categorical(ROWS), lambda X: X),
        (pd.Series(ROWS, index=ROWS[::-1]), lambda X: X),
        (pl.DataFrame({"a": ROWS}), lambda X: X["a"]),
        (pl.Series(ROWS), lambda X: X),
        (pa.table({"a": ROWS}), lambda X: X["a"]),
        ({"a": ROWS.tolist(), "b": pl.Series(ROWS)}, lambda X: X["a"]),
        (ROWS[:, None].tolist(), np.ravel),
        (sparse.csr_array(ROWS[:, None]), lambda X: X.toarray()),
        (np.tile(ROWS[:, None, None], (2, 2)), lambda X: X[:, 0, 0]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_rows_arrive_in_the_callers_type(data, read):
    def model(train, surv, test):
        assert type(train) is type(test) is type(data)
        assert np.array_equal(Y.time[np.ravel(read(train))], surv.time)
        return read(test)

    assert np.array_equal(validate(model, data, bootstrap=sr.Bootstrap(2)).predictions[0, 0], ROWS)


def test_index_and_categories_survive():
    stage = pd.Categorical(np.array(["III", "I", "II"])[ROWS % 3], ["III", "II", "I"])
    frame = pd.DataFrame({"x": X[:, 0], "stage": stage}, index=[f"p{row}" for row in ROWS])

    def labelled(train, surv, test):
        assert train["stage"].cat.categories.tolist() == ["III", "II", "I"]
        return frame.loc[test.index, "x"]

    encoded = make_pipeline(OneHotEncoder(), CoxPHSurvivalAnalysis())
    found = validate({"ours": sr.CoxPH(), "theirs": encoded, "labelled": labelled}, frame)
    assert found.out_of_fold.estimate[0] == pytest.approx(found.out_of_fold.estimate[1])
    assert np.array_equal(found.predictions[2, 0], X[:, 0])


def test_an_unseen_level_is_refused_with_its_model_and_fold():
    frame = {"x": X[:, 0], "site": np.array(["a", "b", "c"])[ROWS % 3]}
    with pytest.raises(
        ValueError, match=r"(?s)unseen.*fitted without.*'cox' .* in the fold of 'a'"
    ):
        validate({"cox": sr.CoxPH()}, frame, groups=frame["site"])


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda new: new[:, 0] * np.nan, "missing"),
        (lambda new: X[:, 0], "120 rows"),
        (lambda new: new, "one score for each row"),
    ],
)
def test_bad_predictions_are_refused(answer, message):
    with pytest.raises(ValueError, match=f"(?s)`predictions` .*{message}.*The model 'model'"):
        validate(lambda X, y, new: answer(new))


def test_competing_events_are_censored_only_when_asked():
    surv = sr.Surv.competing(Y.time, Y.event * (1 + (ROWS % 3 == 0)), cause=1)
    for model in (CoxPHSurvivalAnalysis(), make_pipeline(IPCRidge())):
        with pytest.raises(ValueError, match="cause_specific=True"):
            validate(model, surv=surv)

    def by_hand(X, surv, new):
        assert (surv.status == 2).any()
        return sr.CoxPH().fit(sr.Surv.right(surv.time, surv.event), X).predict(new)

    found = validate(CoxPHSurvivalAnalysis(), surv=surv, cause_specific=True)
    expected = validate(by_hand, surv=surv)
    assert found.out_of_fold.estimate == pytest.approx(expected.out_of_fold.estimate)
    assert "competing events are censored in training" in repr(found)


class Recorder(sklearn.base.BaseEstimator):
    """Predicts the weighted mean of the training rows, for every row."""

    def fit(self, X, y, sample_weight=None):
        self.mean_ = np.mean(np.asarray(X)[:, 0] * (1 if sample_weight is None else sample_weight))
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def test_weights_reach_the_models_that_take_them():
    models = {
        "cox": sr.CoxPH(),
        "pipeline": make_pipeline(FunctionTransformer(), Recorder()),
        "function": lambda X, y, new, weights: Recorder().fit(X, y, weights).predict(new),
        "unable": lambda X, y, new: Recorder().fit(X, y).predict(new),
    }
    found = validate(models, weights=1000 * WEIGHTS)
    test = found.folds[0] == 0
    cox = sr.CoxPH().fit(Y[~test], X[~test], weights=WEIGHTS[~test])
    mean = np.average(X[~test, 0], weights=WEIGHTS[~test])
    assert np.diff(found.predictions[0, 0, test]) == pytest.approx(np.diff(cox.predict(X[test])))
    assert found.predictions[1:3, 0, test] == pytest.approx(mean)
    assert found.predictions[3, 0, test] == pytest.approx(X[~test & (WEIGHTS > 0), 0].mean())
    assert "for 'unable', sampling weights are used in the measures but not in training" in repr(
        found
    )


def test_weights_follow_metadata_routing():
    expected = validate(Recorder(), weights=WEIGHTS).predictions
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(Recorder().set_fit_request(sample_weight=True))
        assert np.array_equal(validate(routed, weights=WEIGHTS).predictions, expected)
