"""Every kind of column gives the same answer, and is left as it was."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import survroc as sr
from tests.reference.samples import assert_same, draw

S = draw(90, tied=True)
NUMBERS = {"time": S.time, "event": S.status, "score": 8 * S.a, "weights": np.ceil(S.weight)}
TIMES = np.array([4.0, 2.0])


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


ANY_COLUMN = {
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "objects": lambda x: x.astype(object),
    "read-only": read_only,
    "strided": lambda x: x.repeat(2)[::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "masked": np.ma.masked_array,
    "pandas": lambda x: pd.Series(x, index=np.arange(len(x))[::-1]),
    "pandas index": pd.Index,
    "pandas nullable": lambda x: pd.Series(x).convert_dtypes(),
    "pandas arrow": lambda x: pd.Series(x).convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda x: pa.chunked_array([x[:1], x[1:]]),
}
NUMERIC_COLUMN = {
    **{kind: lambda x, kind=kind: x.astype(kind) for kind in ("u1", "i8", "f2", "f4", ">f8")},
    "decimals": lambda x: [Decimal(float(value)) for value in x],
    "polars decimal": lambda x: pl.Series(x).cast(pl.Decimal(10, 2)),
}
TEXT_COLUMN = {
    "numpy strings": lambda x: x.astype(np.dtypes.StringDType()),
    "pandas categorical": lambda x: pd.Series(x, dtype="category"),
    "polars categorical": lambda x: pl.Series(x, dtype=pl.Categorical),
    "arrow dictionary": lambda x: pa.array(x).dictionary_encode(),
}


def run(numbers=np.asarray, text=np.asarray):
    time, event, score, weights = map(numbers, NUMBERS.values())
    covariates = {"stage": text(S.stage), "weight": weights}
    options = {"weights": weights, "folds": text(S.site), "cluster": numbers(np.arange(90) // 2)}
    censoring = sr.CoxCensoring(covariates, strata=text(S.site))
    return sr.auc(sr.Surv.right(time, event), score, numbers(TIMES), censoring=censoring, **options)


@pytest.mark.parametrize("kind", ANY_COLUMN | NUMERIC_COLUMN)
def test_numeric_columns(kind):
    assert_same(run(numbers=(ANY_COLUMN | NUMERIC_COLUMN)[kind]), run())


@pytest.mark.parametrize("kind", ANY_COLUMN | TEXT_COLUMN)
def test_text_columns(kind):
    convert = (ANY_COLUMN | TEXT_COLUMN)[kind]
    assert_same(run(text=convert), run())
    y = sr.Surv.competing(S.time, convert(S.stage), "II", censored="I")
    assert y.status.tolist() == [{"I": 0, "II": 1, "III": 2}[stage] for stage in S.stage]


@pytest.mark.parametrize("kind", ANY_COLUMN)
def test_boolean_columns(kind):
    flags = ANY_COLUMN[kind](S.status == 1)
    assert sr.Surv.right(S.time, flags).status.tolist() == S.status.tolist()
    assert sr.auc(S.surv, flags, 3).estimate == sr.auc(S.surv, S.status, 3).estimate


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(frame):
    result = sr.auc(S.surv, frame(S.scores), TIMES, censoring=sr.CoxCensoring(frame(S.covariates)))
    assert result.names == ("a", "b")
    assert_same(result, sr.auc(S.surv, S.scores, TIMES, censoring=sr.CoxCensoring(S.covariates)))


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.ndarray.tolist])
def test_a_matrix_has_a_column_for_each_horizon(layout):
    result = sr.auc(S.surv, {"moving": layout(np.c_[S.a, S.b]), "fixed": S.b}, TIMES)
    a, b = sr.auc(S.surv, S.scores, TIMES).estimate.tolist()
    assert result.estimate.tolist() == [[a[0], b[1]], b]


@pytest.mark.parametrize("time", [3, 3.0, np.float32(3), np.array(3), range(3, 4), (3,)])
def test_one_horizon(time):
    assert_same(sr.auc(S.surv, S.a, time), sr.auc(S.surv, S.a, [3]))
    assert sr.roc(S.surv, S.a, time).time == 3


@pytest.mark.parametrize("order", [1, -1])
def test_scikit_survival_arrays(order):
    y = np.empty(90, [("died", bool), ("days", "f4")][::order])
    y["died"], y["days"] = S.status, S.time
    assert_same(sr.auc(y, S.a, TIMES), sr.auc(S.surv, S.a, TIMES))


def test_inputs_are_not_changed_and_changing_them_later_changes_no_result():
    s, times, cuts = S[np.arange(90)], TIMES.copy(), np.array([0.5, 0.25])
    options = {"weights": s.weight, "censoring": sr.CoxCensoring(s.covariates, strata=s.site)}
    y, inputs = s.surv, [s.time, s.status, s.a, s.b, s.age, s.weight, times, cuts]
    before = [each.copy() for each in inputs]
    areas, curve = sr.auc(y, s.scores, times, **options), sr.roc(y, s.a, 3, **options)
    tables = [curve.at(cuts), curve.band(cuts), sr.net_benefit(y, s.a, 3, thresholds=cuts)]
    model = sr.CoxPH().fit(y, s.age, weights=s.weight)

    def printed():
        later = [areas.contrasts(), areas.integrated("events"), curve.at(0.3), model.predict()]
        return repr([y, areas, *tables, *later])

    first = printed()
    for now, then in zip(inputs, before, strict=True):
        assert now.tolist() == then.tolist()
        now[:] = 0
    assert printed() == first


def test_an_outcome_can_be_subset():
    y = draw(90, competing=True).surv
    for rows in (
        slice(10, 20),
        [3, 1, 1],
        S.age > 60,
        pl.Series(S.age > 60),
        pd.Series(S.age > 60),
    ):
        assert y[rows].time.tolist() == y.time[rows].tolist()
        assert y[rows].competing_causes == (2,)
