"""`CoxPH` beside R's coxph. cox_in_r/freeze.R made the values."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import survroc as sr
from tests.reference.samples import assert_close

HERE = Path(__file__).with_name("cox_in_r")
R = json.loads((HERE / "frozen.json").read_text())
HEART = pl.read_csv(HERE / "heart.csv", infer_schema_length=None)
ROWS = sr.Surv.right(HEART["stop"], HEART["event"], entry=HEART["start"])
X = HEART["age", "surgery", "transplant"]


def assert_agrees(model, frozen):
    frame = model.to_frame()
    assert_close(frame["coefficient"], frozen["coef"], 1e-8)
    assert_close(frame["estimate"], np.exp(frozen["coef"]), 1e-8)
    assert_close([frame["coefficient_se"], model.se], [frozen["se"]] * 2, 1e-8)
    assert_close(frame["se"], np.exp(frozen["coef"]) * frozen["se"], 1e-8)
    assert_close(frame["lower", "upper"], frozen["limits"], 1e-8)
    assert frame["p_value"].to_list() == pytest.approx(frozen["p"], rel=1e-6, abs=0)
    assert_close(model.predict(type="risk", times=frozen["times"])[:3], frozen["risk"], 1e-8)


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_case_cohort_sample_has_robust_errors_at_any_scale_of_weight(scale):
    sample = pl.read_csv(HERE / "nwtco.csv", infer_schema_length=None)
    surv = sr.Surv.right(sample["edrel"], sample["rel"])
    model = sr.CoxPH().fit(surv, sample["histol", "stage", "age"], weights=sample["weight"] * scale)
    assert_agrees(model, R["weighted"])
    assert model.compare().statistic == pytest.approx(R["weighted"]["wald"])
    assert "Robust Wald" in repr(model)


def test_start_stop_rows():
    model = sr.CoxPH().fit(ROWS, X)
    assert_agrees(model, R["start_stop"])
    assert model.compare().statistic == pytest.approx(2 * np.diff(R["start_stop"]["loglik"])[0])
    assert_agrees(sr.CoxPH().fit(ROWS, X, cluster=HEART["id"]), R["clustered"])


def test_nested_fits():
    smaller, larger = sr.CoxPH().fit(ROWS, X["age"]), sr.CoxPH().fit(ROWS, X)
    for test in (smaller.compare(larger), larger.compare(smaller)):
        assert [test.statistic, test.df, test.p_value] == pytest.approx([*R["nested"].values()])


def test_cumulative_incidence():
    mgus = sr.load_dataset("mgus2")
    progressed = mgus["pstat"].to_numpy() == 1
    time = np.where(progressed, mgus["ptime"], mgus["futime"])
    surv = sr.Surv.competing(time, np.where(progressed, 1, 2 * mgus["death"]), cause=1)
    model, frozen = sr.CoxPH().fit(surv, mgus["age", "sex"]), R["competing"]
    assert_close(np.r_[model.coefficients, model.competing.coefficients], frozen["coef"], 1e-8)
    assert_close(model.predict(type="risk", times=frozen["times"])[:3], frozen["risk"], 1e-8)
    # riskRegression multiplies 1 − dH where we take exp(−dH).
    assert_close(model.predict(type="risk", times=frozen["times"])[:3], frozen["csc"], 5e-4)
    assert "Competing events: 860 events" in repr(model)
