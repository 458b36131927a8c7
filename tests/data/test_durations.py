"""Every public entry takes timedeltas wherever it takes a time, and gives what days give."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import survroc as sr

GBSG = sr.load_dataset("gbsg")[:300]
X, NODES = GBSG["nodes", "size"], GBSG["nodes"]
RISK = (NODES / 60).to_numpy()
COLUMNS = {"event": "status", "scores": "nodes"}

CALLS = {
    "auc": lambda y, t: sr.auc(y, NODES, [t(365), t(730)]),
    "roc": lambda y, t: sr.roc(y, NODES, t(730)),
    "landmarks": lambda y, t: sr.auc(y, NODES, t(365), landmarks=sr.Landmarks([t(0), t(365)])),
    "concordance": lambda y, t: sr.concordance(y, NODES, tau=t(730)),
    "whole concordance": lambda y, t: sr.concordance(y, NODES),
    "brier": lambda y, t: sr.brier(y, RISK, t(730)),
    "calibration": lambda y, t: sr.calibration(y, RISK, t(730)).summary(),
    "net_benefit": lambda y, t: sr.net_benefit(y, RISK, t(730)),
    "risk_groups": lambda y, t: sr.risk_groups(y, NODES, t(730)),
    "curves": lambda y, t: sr.brier(y, sr.predict(sr.CoxPH().fit(y, X), X), t(730)),
    "diagnose": lambda y, t: sr.diagnose(y, NODES, t(730)),
    "scan": lambda y, t: sr.scan(y, X, t(730)),
    "cross_validate": lambda y, t: sr.cross_validate(sr.CoxPH(), X, y, t(730)).out_of_fold,
}


@pytest.mark.parametrize("name", CALLS)
def test_timedeltas_give_what_days_give(name):
    days = GBSG["rfstime"].to_numpy()
    plain = CALLS[name](sr.Surv.right(days, GBSG["status"]), float)
    timed = CALLS[name](sr.Surv.right(days.astype("m8[D]"), GBSG["status"]), timedelta)
    assert_frame_equal(timed.to_frame(), plain.to_frame())


def test_the_bare_estimators_and_the_report():
    days = GBSG["rfstime"].to_numpy()
    timed, plain = (sr.Surv.right(each, GBSG["status"]) for each in (days.astype("m8[D]"), days))
    expected = sr.time_dependent_auc(plain, NODES, 730)
    np.testing.assert_array_equal(sr.time_dependent_auc(timed, NODES, timedelta(730)), expected)
    frame = GBSG.with_columns(span=days.astype("m8[D]").astype("m8[ms]"))
    report = sr.evaluate(frame, time="span", times=timedelta(730), **COLUMNS)
    assert report.auc.estimate == sr.auc(plain, NODES, 730).estimate
    assert "730 days" in report.to_html()


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_summer_time_moves_nobody_across_a_horizon(library):
    def zoned(*days):
        column = pd.Series(pd.to_datetime(days).tz_localize("Europe/Berlin"))
        convert = {"pandas": pd.Series, "polars": pl.Series, "arrow": pa.array}[library]
        return convert(column)

    start, end = zoned("2021-03-27", "2021-10-30"), zoned("2021-03-29", "2021-11-01")
    assert sr.Surv.right(end, [1, 0], start=start).time.tolist() == [2, 2]


@pytest.mark.parametrize("placeholder", ["9999-12-31", "2099-12-31", "1900-01-01"])
def test_a_placeholder_is_no_date(placeholder):
    start = np.array(["2010-01-01", "2010-02-01", "2010-03-01"], "M8[D]")
    end = np.array(["2011-01-01", placeholder, "2012-01-01"], "M8[D]")
    with pytest.raises(ValueError, match=f"row 1.*{placeholder}"):
        sr.Surv.right(end, [1, 0, 1], start=start)


def test_dates_shifted_by_a_century_are_dates():
    start = np.array(["2110-01-01", "2150-01-01", "2190-01-01"], "M8[D]")
    end = start + np.timedelta64(30, "D")
    assert sr.Surv.right(end, [1, 0, 1], start=start).time.tolist() == [30] * 3
