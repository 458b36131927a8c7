"""The public Cox model."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import survroc as sr
from tests.reference import brute
from tests.reference.models import predictors
from tests.reference.samples import assert_close, draw

S = draw(150, tied=True)
X = S.covariates | S.scores


def fit(covariates=X, **options):
    return sr.CoxPH().fit(S.surv, covariates, **options)


@pytest.mark.parametrize("w", [np.ones(150), S.weight, S.weight.round()], ids=["1", "w", "zeros"])
def test_against_brute_force(w):
    model, literal = fit(weights=w), brute.cox(S.time, S.status == 1, predictors(S), w)
    assert model.names == ("age", "stage[II]", "stage[III]", "a", "b")
    assert_close(model.coefficients, literal.coef)
    assert_close(model.se, np.sqrt(np.diag(literal.covariance)))
    centred = predictors(S) - np.average(predictors(S), 0, w)
    assert_close(model.predict(), centred @ literal.coef)
    times = [4, 0, 1, 2.5, 100]
    risk = np.column_stack([1 - literal.survival.at(t) for t in times])
    assert_close(model.predict(type="risk", times=times), risk)
    assert_close(model.predict(type="risk", times=4), risk[:, 0])


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(S.stage, ["III", "unused", "I", "II"]),
        pl.Series(S.stage, dtype=pl.Enum(["III", "unused", "I", "II"])),
    ],
    ids=["pandas", "polars"],
)
def test_declared_levels_set_the_reference(column):
    model = fit({"stage": column})
    assert model.names == ("stage[I]", "stage[II]")
    assert_close(model.predict(), fit({"stage": S.stage}).predict())


def test_numbers_declared_categorical_get_indicators():
    codes = np.unique(S.stage, return_inverse=True)[1]
    model = fit(pd.DataFrame({"stage": pd.Categorical(codes)}))
    assert model.names == ("stage[1]", "stage[2]")
    assert_close(model.predict({"stage": [2]}), model.predict()[codes == 2][:1])


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_new_data_are_matched_by_name(frame):
    model, rows = fit(), np.flatnonzero(S.stage == "III")[:4]
    new = {"extra": rows} | {name: X[name][rows] for name in reversed(X)}
    assert model.predict(frame(new)).tolist() == model.predict()[rows].tolist()
    assert pickle.loads(pickle.dumps(model)).predict(new).tolist() == model.predict(new).tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X | {"stage": np.full(150, "IV")}}, "150 unseen values.*without 'IV'"),
        ({"X": S.scores}, "lacks 'age', 'stage'"),
        ({"X": np.ones((3, 2))}, "2 columns, but the model has 4"),
        ({"type": "risk"}, "`times`"),
        ({"type": "survival"}, "`type` must be one of"),
    ],
)
def test_refused_predictions(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit().predict(**arguments)


@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e6)])
def test_the_unit_and_origin_of_a_covariate(factor, offset):
    assert_close(fit(X | {"age": factor * S.age + offset}).predict(), fit().predict(), 1e-9)


def test_aliased_columns_are_dropped_and_listed():
    model = fit(X | {"sum": S.a + 0.1 * S.age, "constant": np.full(150, 0.1)})
    assert model.aliased == ("sum", "constant")
    assert "Dropped as aliased: sum, constant" in repr(model)
    assert_close(model.coefficients, fit().coefficients)


@pytest.mark.parametrize(
    "column",
    [-S.time, (S.status == 0) & (S.age > 60), np.where(S.status == 0, S.site, "south")],
    ids=["orders the times", "flag without events", "level without events"],
)
def test_separation_names_the_column(column):
    with pytest.raises(sr.SeparationError, match="coefficient of culprit"):
        fit({"age": S.age, "culprit": column})


def test_an_outlier_is_not_separation():
    first = np.flatnonzero((S.time == 8) & (S.status == 0))[0]
    x = np.where(np.arange(150) == first, -9999, S.a)
    others = np.arange(150) != first
    assert_close(fit(x).coefficients, sr.CoxPH().fit(S.surv[others], x[others]).coefficients, 1e-8)


def test_a_row_of_zero_weight_is_absent_whatever_its_covariates():
    weights = np.r_[0, np.ones(149)]
    alone = sr.CoxPH().fit(S[1:].surv, S.a[1:])
    assert_close(fit(np.r_[9999, S.a[1:]], weights=weights).coefficients, alone.coefficients)


def test_outcomes_that_it_cannot_fit():
    with pytest.raises(ValueError, match="no events"):
        sr.CoxPH().fit(sr.Surv.right(S.time, 0 * S.status), X)
    with pytest.raises(ValueError, match="competing events"):
        sr.CoxPH().fit(draw(150, competing=True).surv, X)
    with pytest.raises(ValueError, match="not fitted"):
        sr.CoxPH().predict()
