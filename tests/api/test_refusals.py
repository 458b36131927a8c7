"""Bad input gets an error that names the argument, the rows at fault and the fix."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import survroc as sr
from tests.reference.samples import draw

S = draw(30)
Y = S.surv

NUMERIC = {
    "time": lambda x: sr.Surv.right(x, S.status),
    "scores": lambda x: sr.auc(Y, x, 3),
    "scores['b']": lambda x: sr.auc(Y, {"a": S.a, "b": x}, 3),
    "marker": lambda x: sr.time_dependent_auc(Y, x, 3),
    "score": lambda x: sr.roc(Y, x, 3),
    "risks": lambda x: sr.brier(Y, x, 3),
    "risk": lambda x: sr.calibration(Y, x, 3),
    "weights": lambda x: sr.auc(Y, S.a, 3, weights=x),
    "covariates['x']": lambda x: sr.auc(Y, S.a, 3, censoring=sr.CoxCensoring({"x": x})),
    "X['x']": lambda x: sr.CoxPH().fit(Y, {"x": x}),
    "at_exit": lambda x: sr.auc(Y, S.a, 3, censoring=sr.CensoringProbabilities(x, S.a)),
    "event": lambda x: sr.Surv.right(S.time, x),
}
LABELS = {
    "status": lambda x: sr.Surv.competing(S.time, x, "north", censored="south"),
    "cluster": lambda x: sr.auc(Y, S.a, 3, cluster=x),
    "folds": lambda x: sr.auc(Y, S.a, 3, folds=x),
    "strata": lambda x: sr.auc(Y, S.a, 3, censoring=sr.KaplanMeier(x)),
    "X['x']": NUMERIC["X['x']"],
}
WITH_NULLS = {
    "None": list,
    "NaN in a list": lambda x: [np.nan if value is None else value for value in x],
    "masked": lambda x: np.ma.masked_array([value or x[0] for value in x], [v is None for v in x]),
    "pandas": pd.Series,
    "pandas nullable": pd.array,
    "pandas categorical": pd.Categorical,
    "polars": pl.Series,
    "arrow": pa.array,
}


def spoiled(values, bad):
    return [bad if row in (4, 17) else value for row, value in enumerate(values.tolist())]


def refusal(call, *arguments):
    with pytest.raises((ValueError, TypeError)) as caught:
        call(*arguments)
    return str(caught.value)


@pytest.mark.parametrize("form", WITH_NULLS)
@pytest.mark.parametrize(
    ("calls", "values"), [(NUMERIC, S.a), (LABELS, S.site)], ids=["numbers", "text"]
)
def test_missing_values(calls, values, form):
    for name, call in calls.items():
        message = refusal(call, WITH_NULLS[form](spoiled(values, None)))
        assert message.startswith(f"`{name}` has 2 missing values (rows 4, 17, counting from 0)")
        assert "Fill them in" in message


@pytest.mark.parametrize("form", WITH_NULLS)
@pytest.mark.parametrize("bad", [None, np.inf])
def test_missing_and_infinite_horizons(form, bad):
    message = refusal(sr.auc, Y, S.a, WITH_NULLS[form](spoiled(S.a, bad)))
    assert message.startswith("`times` has 2 missing or infinite values (rows 4, 17, counting")
    assert "Give finite times" in message
    assert refusal(sr.auc, Y, S.a, []).startswith("`times` is empty")


CURVES = sr.Curves([1, 9], risk=np.outer(S.a, [0.5, 1]))
IN_DAYS = sr.Surv.right(S.time, S.status, unit="days")


@pytest.mark.parametrize(
    "call",
    [
        lambda times: sr.concordance(Y, S.a, tau=times),
        lambda times: sr.auc(Y, S.a, 1, landmarks=sr.Landmarks(times)),
        lambda times: sr.predict(sr.CoxPH().fit(Y, S.a), S.a, times=times),
        CURVES.risk_at,
    ],
)
@pytest.mark.parametrize("times", [[1, np.nan], np.ma.masked_array([1, 2], [False, True])])
def test_no_missing_horizon_is_blamed_on_subjects(call, times):
    assert "1 missing or infinite value (row 1, counting from 0). Give" in refusal(call, times)


@pytest.mark.parametrize(
    "times",
    [
        [pd.Timedelta(days=1), pd.NaT],
        np.array([1, "NaT"], "m8[D]"),
        np.ma.masked_array(np.array([1, 2], "m8[ns]"), [False, True]),
    ],
)
def test_missing_horizons_among_timedeltas(times):
    assert "(row 1, counting from 0). Give finite times" in refusal(sr.auc, IN_DAYS, S.a, times)


@pytest.mark.parametrize("level", [np.nan, None, np.ma.masked])
def test_one_missing_number(level):
    assert refusal(lambda: auc(level=level)) == "`level` must be a finite number, got nan."


@pytest.mark.parametrize("form", WITH_NULLS)
def test_missing_event_flags(form):
    message = refusal(NUMERIC["event"], WITH_NULLS[form](spoiled(S.status == 1, None)))
    assert message.startswith("`event` has 2 missing values (rows 4, 17")


@pytest.mark.parametrize("name", NUMERIC)
def test_infinite_and_empty_columns(name):
    if not name.startswith(("score", "marker")):  # Only the ranks of those matter.
        message = refusal(NUMERIC[name], spoiled(S.a, np.inf))
        assert message.startswith(f"`{name}` has 2 infinite values (rows 4, 17")
    assert refusal(NUMERIC[name], []).startswith(f"`{name}` is empty")


@pytest.mark.parametrize("name", [name for name in NUMERIC | LABELS if not name.startswith("time")])
def test_unequal_lengths(name):
    message = refusal((NUMERIC | LABELS)[name], S.a[:29])
    assert message.startswith(f"`{name}` has 29 rows, but there are 30 subjects")


@pytest.mark.parametrize("name", ["time", "times", "weights"])
def test_negative_values(name):
    call = (NUMERIC | {"times": lambda x: sr.auc(Y, S.a, x)})[name]
    assert f"`{name}` has 2 negative values (rows 4, 17" in refusal(call, spoiled(S.a, -1))


@pytest.mark.parametrize("name", ["risks", "risk", "at_exit"])
@pytest.mark.parametrize("bad", [-1e-4, 1.01])
def test_probabilities_out_of_range(name, bad):
    message = refusal(NUMERIC[name], spoiled(S.a, bad))
    assert message.startswith(f"`{name}` has 2 out-of-range values (rows 4, 17")
    assert "[0, 1]" in message


@pytest.mark.parametrize("form", [list, pd.Series])
@pytest.mark.parametrize("name", ["time", "scores", "X['x']"])
def test_stray_text_among_numbers(name, form):
    message = refusal(NUMERIC[name], form(spoiled(S.a, "n/a")))
    assert message.startswith(f"`{name}` has 2 non-numeric values (rows 4, 17")
    assert "'n/a'" in message


@pytest.mark.parametrize(
    ("codes", "fix"),
    [
        ([1, 2], "2"),
        ([1.0, 2.0], "2"),
        ([0, 1, 2], "code_of_the_event"),
        ([-1, 1], "code_of_the_event"),
        (["alive", "dead"], "code_of_the_event"),
    ],
)
def test_other_event_codes(codes, fix):
    message = refusal(NUMERIC["event"], np.resize(codes, 30))
    assert "must be boolean or 0/1" in message
    assert f"`event=(status == {fix})`" in message


def auc(**options):
    return sr.auc(**{"surv": Y, "scores": S.a, "times": [2, 3]} | options)


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda: auc(surv=S.time), "`Surv.right(time, event)`"),
        (lambda: auc(surv=Y[:0]), "`surv` is empty"),
        (lambda: auc(scores=np.ones((30, 3))), "one column for each horizon: (30, 2)"),
        (lambda: auc(scores=np.ones((2, 30))), "`scores` has 2 rows"),
        (lambda: auc(scores="age"), "Pass the column itself"),
        (lambda: auc(scores={}), "`scores` needs at least one column"),
        (lambda: auc(scores=pl.LazyFrame(S.scores)), "Collect it"),
        (lambda: auc(scores=pd.DataFrame(np.c_[S.a, S.b], columns=["a", "a"])), "`scores`"),
        (lambda: auc(scores=2**60 + np.arange(30)), "beyond 2**53"),
        (lambda: auc(scores=S.a + 1j), "`scores` has 30 non-numeric"),
        (lambda: auc(times=None), "`times`"),
        (lambda: auc(times="365"), "`times`"),
        (lambda: auc(times=np.datetime64("2020-01-01")), "`times` holds dates"),
        (lambda: auc(times=range(10**12)), "past the limit"),
        (lambda: auc(weights=np.zeros(30)), "`weights` are all 0"),
        (lambda: auc(cluster=np.ones(30)), "at least two clusters"),
        (lambda: auc(landmarks=sr.Landmarks(1, S.site, np.zeros(30))), "same time in `measured`"),
        (lambda: auc(landmarks=sr.Landmarks(1, S.site, np.arange(30))), "differ in their outcome"),
        (lambda: auc(level=95), "`level` must lie between 0 and 1"),
        (lambda: auc(cases="incident"), "`Incident()`"),
        (lambda: auc(cases=sr.Incident), "`Incident()`"),
        (lambda: auc(controls="all"), "'non_cases', 'event_free'"),
        (lambda: auc(censoring="cox"), "`CoxCensoring(covariates)`"),
        (lambda: auc(censoring=sr.KaplanMeier), "`KaplanMeier()`"),
        (lambda: auc(censoring=sr.CoxCensoring(include_scores=False)), "no `covariates`"),
        (lambda: auc(censoring=sr.CensoringProbabilities(S.a, S.a)), "1 columns for 2 horizons"),
        (lambda: auc(censoring=sr.KaplanMeier(S.site).fitted_on(Y)), "`strata` both"),
        (lambda: auc(censoring=sr.KaplanMeier(S.site).fitted_on(Y, strata=S.stage)), "unseen"),
        (lambda: auc(inference="bootstrap"), "`Bootstrap()`"),
        (lambda: auc(n_jobs=0), "`n_jobs`"),
        (lambda: auc().contrasts(), "two or more scores"),
        (lambda: auc(scores=S.scores).contrasts("c"), "`reference` must be one of 'a', 'b'"),
        (lambda: auc().integrated("uniform"), "`weighting` must be one of"),
        (lambda: auc().to_frame("arrow"), "`backend`"),
        (lambda: sr.concordance(Y, S.a, times=5), "`tau`"),
        (lambda: sr.time_dependent_auc(Y, S.scores, 3), "`marker` has several columns"),
        (lambda: sr.roc(Y, S.a, 3, weight=S.weight), "no argument `weight`"),
        (lambda: sr.roc(Y, S.a, 3).at(np.nan), "`threshold`"),
        (lambda: sr.partial_auc(Y, S.a, 3, specificity=(1, 0.8)), "`specificity` must be a range"),
        (lambda: sr.net_benefit(Y, S.a, 3, thresholds=[0.5, 1]), "`thresholds` has 1 out-of-range"),
        (lambda: sr.concordance(Y, S.a, tau=-1), "`tau`"),
        (lambda: sr.concordance(Y, S.a, method="somers"), "'uno', 'harrell'"),
        (lambda: sr.time_dependent_auc(Y, S.a, 3, case_weight_power=3), "must be 1 or 2"),
        (lambda: sr.Incident(0), "`bandwidth` must be positive"),
        (lambda: sr.Incident(pd.Timedelta(days=30)), "`bandwidth` holds timedeltas"),
        (lambda: sr.Incident(kernel="cosine"), "'epanechnikov'"),
        (lambda: sr.Bootstrap(1), "`replicates`"),
        (lambda: sr.Bootstrap(10**9), "past the limit"),
        (lambda: sr.CrossFitted("forest"), "`estimator` is a str. Pass an estimator"),
        (lambda: sr.Surv.competing(S.time, S.stage, "IV"), "codes 'I', 'II', 'III'"),
        (lambda: sr.Surv.competing(S.time, S.stage, "II"), "Name the censoring code"),
        (lambda: sr.Surv.competing(S.time, S.status, 0), "both name 0"),
        (lambda: sr.load_dataset("colon"), "'lung', 'pbc'"),
    ],
)
def test_other_arguments(call, phrase):
    assert phrase in refusal(call)
