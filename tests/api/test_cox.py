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


@pytest.mark.parametrize("weights", [None, S.weight, S.weight.round()], ids=["1", "w", "zeros"])
def test_against_brute_force(weights):
    w = np.ones(150) if weights is None else weights
    model, literal = fit(weights=weights), brute.cox(S.time, S.status == 1, predictors(S), w)
    assert model.names == ("age", "stage[II]", "stage[III]", "a", "b")
    assert_close(model.coefficients, literal.coef)
    if weights is None:
        assert_close(model.se, np.sqrt(np.diag(literal.covariance)))
    centred = predictors(S) - np.average(predictors(S), 0, w)
    assert_close(model.predict(), centred @ literal.coef)
    times = [4, 0, 1, 2.5, 8]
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
        ({"X": np.ones((3, 2))}, "fitted on 'age', 'stage', 'a', 'b', but `X` has 2 columns"),
        ({"type": "risk"}, "`times`"),
        ({"type": "risk", "times": [4, 8.5]}, "has 8.5, but the model's follow-up ends at 8"),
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
    with pytest.raises(ValueError, match="not fitted"):
        sr.CoxPH().predict()


@pytest.mark.parametrize("late", [False, True])
def test_robust_errors_against_finite_differences(late):
    surv = sr.Surv.right(S.time, S.status, entry=late * np.floor(S.time * S.b))
    cluster = np.arange(150) % 12

    def moved(c, by):
        return sr.CoxPH().fit(surv, X, weights=S.weight * (1 + by * (cluster == c))).coefficients

    slopes = [(moved(c, 1e-5) - moved(c, -1e-5)) / 2e-5 for c in range(12)]
    model = sr.CoxPH().fit(surv, X, weights=S.weight, cluster=cluster)
    assert_close(model.se, np.linalg.norm(slopes, axis=0), 1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_cutting_follow_up_into_rows_changes_nothing(seed):
    s = draw(120, seed, tied=seed % 2, competing=seed > 1)
    cut = np.floor(s.time * s.b)
    early = np.flatnonzero(cut > 0)
    time, entry = np.r_[s.time, cut[early]], np.r_[cut, 0 * early]
    rows = sr.Surv.competing(time, np.r_[s.status, 0 * early], cause=1, entry=entry)
    whole, split = sr.CoxPH().fit(s.surv, s.a), sr.CoxPH().fit(rows, np.r_[s.a, s.a[early]])
    assert_close(*(m.to_frame().drop("score", "covariate", "note") for m in (split, whole)), 1e-8)
    assert_close(split.predict_curves(s.a).risk, whole.predict_curves().risk, 1e-8)


@pytest.mark.parametrize("n", [80, 6_000], ids=["large steps", "small steps"])
def test_cumulative_incidence_against_a_plain_sum(n):
    s = draw(n, competing=True)
    curves, rows = sr.CoxPH().fit(s.surv, s.a).predict_curves(), [0, n // 2, n - 1]
    times = curves.times[curves.times < 10]
    hazards = [
        -np.log1p(
            -sr.CoxPH().fit(sr.Surv.right(s.time, fails), s.a).predict(s.a[rows], "risk", times)
        )
        for fails in (s.status == 1, s.status == 2)
    ]
    own, both = np.diff(hazards[0], prepend=0), np.diff(sum(hazards), prepend=0)
    expected = np.cumsum(own / both * -np.diff(np.exp(-sum(hazards)), prepend=1), axis=1)
    assert_close(curves[rows].risk_at(times), expected)
    assert_close(curves.risk_at(times[[-1, 0]])[rows], expected[:, [-1, 0]])


def test_equal_subjects_have_equal_incidence_wherever_they_stand():
    s = draw(5_000, competing=True)
    x = np.sort(s.a).round(2)
    risk = sr.CoxPH().fit(s.surv, s.a).predict(x, "risk", 8)
    assert len(np.unique(risk)) == len(np.unique(x))


def test_nesting_goes_by_what_the_columns_span():
    larger, combined = fit(), {"sum": S.a + 0.1 * S.age}
    gain = larger.log_likelihood - fit(combined).log_likelihood
    assert (larger.compare(fit(combined)).statistic, larger.compare(fit(combined)).df) == (
        2 * gain,
        4,
    )
    weighted = fit(S.scores, weights=S.weight)
    test = weighted.compare(fit({"a": S.a}, weights=S.weight))
    assert test.p_value == pytest.approx(weighted.p_values[1])
    for other, message in [
        (fit({"site": S.site}), "not nested: site"),
        (fit(), "same columns"),
        (sr.CoxPH().fit(S[1:].surv, S.a[1:]), "different subjects"),
        (weighted, "different subjects, outcomes or weights"),
    ]:
        with pytest.raises(ValueError, match=message):
            larger.compare(other)
