"""Dates, timedeltas, entry times, event codes, pandas labels and tensors on their way in."""

import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import survroc as sr
from survroc._base.messages import Message
from survroc._data import columns
from survroc._data.surv import coded_outcome
from survroc._io.text import text_table, to_frame

DAYS, EVENT = np.array([40, 75, 365, 1461]), [1, 0, 1, 0]
START = np.array(["2020-02-28", "2019-12-31", "2001-01-01", "1999-03-01"], "M8[D]")
KINDS = {
    "numpy": np.asarray,
    "objects": lambda x: x.tolist(),
    "pandas": pd.Series,
    "polars": pl.Series,
    "arrow": pa.array,
}


@pytest.mark.parametrize("kind", KINDS)
def test_timedeltas_and_dates_become_days(kind):
    convert, spans = KINDS[kind], DAYS.astype("m8[D]").astype("m8[us]")
    dated = sr.Surv.right(convert(START + spans), EVENT, start=convert(START.astype("M8[us]")))
    for y in (sr.Surv.right(convert(spans), EVENT), dated):
        assert (y.time.tolist(), y.unit) == (DAYS.tolist(), "days")
        assert y.in_own_unit(convert(spans)).tolist() == DAYS.tolist()
        assert y[:2].in_own_unit(timedelta(hours=36)) == 1.5
        with pytest.raises(TypeError, match="plain numbers"):
            pickle.loads(pickle.dumps(y)).in_own_unit(5)


def test_a_named_unit_lets_numbers_and_timedeltas_mix():
    y = sr.Surv.right(DAYS.astype("m8[D]"), EVENT, unit="years")
    assert (y.time[-1], y.in_own_unit(5), y.in_own_unit(timedelta(1461))) == (4, 5, 4)
    assert sr.Surv.right(DAYS, EVENT, unit="days").in_own_unit(timedelta(weeks=2)) == 14


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sr.Surv.right(DAYS, EVENT).in_own_unit(timedelta(3)), "unknown unit"),
        (lambda: sr.Surv.right(START, EVENT), "start date as `start`"),
        (lambda: sr.Surv.right(DAYS, EVENT, start=START), "must hold dates"),
        (lambda: sr.Surv.right(START - np.timedelta64(1, "D"), EVENT, start=START), "4 negative"),
        (lambda: sr.Surv.right([timedelta(1), None], [1, 0]), "1 missing"),
        (lambda: sr.Surv.right(np.array([1, "NaT"], "m8[D]"), [1, 0]), "1 missing"),
        (lambda: sr.Surv.right([timedelta(2)], [1], entry=[1]), "`entry` holds plain numbers"),
        (lambda: sr.Surv.right([timedelta(2)], [1], unit="cycles"), "one of 'hours'"),
        (lambda: sr.Surv.right(DAYS, EVENT, entry=[0, 75, 1, 1]), "1 late value"),
        (lambda: sr.Surv.right(DAYS, EVENT, entry=DAYS / 2).to_sksurv(), "entry times"),
        (lambda: coded_outcome(DAYS, [1, 2, 1, 2]), "Name the code of the event"),
        (lambda: coded_outcome(DAYS, [0, 1, 2, 2], 2), "Name each that means censored"),
        (lambda: coded_outcome(DAYS, [0, 1, 2, 2], 2, [0, 2]), "both name 2"),
        (lambda: coded_outcome(DAYS, [0, 1, 2, 2], "2", 0), "'2', which does not occur"),
        (lambda: sr.Surv.competing(DAYS, EVENT, pd.NA), "`cause` must hold codes"),
        (lambda: columns.share(list(range(9999)), "level"), "one number"),
        (lambda: columns.one_of(np.eye(30), "kind", ["a"]), "one of 'a'"),
    ],
)
def test_refusals_are_short_messages(call, words):
    with pytest.raises((TypeError, ValueError), match=words) as refusal:
        call()
    assert isinstance(refusal.value.args[0], Message)
    assert len(str(refusal.value)) < 250


@pytest.mark.parametrize(
    ("event", "censored", "status"),
    [("a", "c", [1, 2, 0]), (["a", "b"], None, [1, 1, 0]), (None, ["b", "c"], [1, 0, 0])],
)
def test_event_codes(event, censored, status):
    assert coded_outcome([1, 2, 3], list("abc"), event, censored).status.tolist() == status


def test_a_subset_keeps_entry_and_unit():
    y = sr.Surv.competing(DAYS, [0, 1, 2, 1], 1, entry=[0, 5, 6, 7], unit="days")[1:3]
    assert (y.entry.tolist(), y.unit, y.competing_causes) == ([5, 6], "days", (2,))


IDS = pd.Index(["P1", "P2", "P3", "P4"])


def labelled(index):
    return pd.Series([4.0, 3, 2, 1], index)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (IDS, IDS[::-1] + "-01A"),
        (IDS, IDS + "-01A"),
        (IDS, ["P1", "P2", "P3", "P5"]),
        ([11, 12, 13, 14], ["14", "13", "12", "11"]),
        ([0, 2, 3, 7], [0, 2, 4, 7]),
        (pd.Index([11, 12, 13, 14], name="id"), IDS),
    ],
)
def test_pandas_labels_that_disagree_are_refused(ours, theirs):
    y = sr.Surv.right(pd.Series(DAYS, ours), EVENT)
    plain = sr.Surv.right(DAYS, EVENT)
    for call in (
        lambda: sr.auc(y, labelled(theirs), 100),
        lambda: sr.auc(y[:], labelled(theirs), 100),
        lambda: sr.auc(sr.Surv.right(DAYS, pd.Series(EVENT, ours)), labelled(theirs), 100),
        lambda: sr.auc(plain, {"a": labelled(ours), "b": labelled(theirs)}, 100),
    ):
        with pytest.raises(ValueError, match="pandas"):
            call()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (IDS, None),
        (None, IDS),
        ([0, 2, 3, 7], None),
        ([0, 2, 3, 7], IDS),
        ([5, 6, 7, 8], [*"5678"]),
    ],
)
def test_row_numbers_disagree_with_nothing(ours, theirs):
    assert sr.auc(sr.Surv.right(pd.Series(DAYS, ours), EVENT), labelled(theirs), 100).estimate == 1


class Tensor:
    """Refuses NumPy while it needs a gradient, as PyTorch's does."""

    dtype = "torch.float32"

    def __init__(self, values, requires_grad):
        self.values, self.requires_grad = values, requires_grad

    def detach(self):
        return Tensor(self.values, False)

    def cpu(self):
        return self

    def __array__(self, *_, **__):
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        return self.values


def test_what_models_emit():
    emitted = Tensor(np.array([[1], [np.inf]], np.float32), requires_grad=True)
    assert columns.numbers(emitted, "x", infinite=True).tolist() == [1, np.inf]
    with pytest.raises(ValueError, match="1 infinite"):
        columns.numbers(emitted, "x")
    with pytest.raises(ValueError, match="1 missing"):
        columns.numbers([np.nan, np.inf], "x", infinite=True)


def test_small_values_keep_three_significant_digits():
    rare = {"estimate": [0.003981, 0.2], "lower": [0.0031, 0.1], "upper": [0.0049, 0.3]}
    assert text_table(rare).split()[3:6] == ["0.00398", "0.00310", "0.00490"]
    near_zero = {"estimate": [0.003981], "lower": [-0.05], "upper": [0.06]}
    assert text_table(near_zero).split()[3:] == ["0.004", "-0.050", "0.060"]


@pytest.mark.parametrize("backend", ["polars", "pandas"])
def test_frames_hold_plain_text(backend):
    notes = [Message("few", "Lower {@times}."), ""]
    frame = to_frame({"note": notes, "group": np.array([1, "all"], object)}, backend)
    assert list(map(type, frame["note"])) == [str, str]
    assert list(frame["group"]) == ["1", "all"]


@pytest.mark.parametrize(("name", "shape"), [("pbcseq", (1945, 19)), ("myeloma", (3882, 5))])
def test_the_cohorts_with_visits_and_entry(name, shape):
    assert sr.load_dataset(name).shape == shape
