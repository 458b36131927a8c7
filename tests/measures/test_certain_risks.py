"""The slope over follow-up, where a strong model's risks round to 0 or 1."""

import numpy as np
import pytest

import survroc as sr

RNG, HORIZON = np.random.default_rng(0), 3
PREDICTOR = 3 * RNG.normal(size=600)
TIME = RNG.exponential(np.exp(-PREDICTOR))
Y = sr.Surv.right(np.minimum(TIME, HORIZON + 1), TIME <= HORIZON)
RISK = -np.expm1(-HORIZON * np.exp(PREDICTOR))


def slope(risks):
    return sr.calibration(Y, risks, HORIZON).over_follow_up().to_frame().row(1, named=True)


def refit(x, rows=slice(None)):
    model = sr.CoxPH().fit(sr.Surv.right(Y.time[rows], Y.event[rows]), x[:, None])
    return np.log(model.hazard_ratios.item())


def test_the_curves_of_a_cox_model_give_the_slope_of_its_predictor():
    assert (RISK == 1).mean() > 0.1
    found = slope(sr.Curves.from_baseline(PREDICTOR, [HORIZON], [np.exp(-HORIZON)]))
    assert found["estimate"] == pytest.approx(refit(PREDICTOR))
    assert not found["note"]


@pytest.mark.parametrize("risk", [RISK, RISK.round(3)])
def test_other_risks_of_0_or_1_are_left_out_with_a_note(risk):
    found, kept = slope(risk), (risk > 0) & (risk < 1)
    assert found["estimate"] == pytest.approx(refit(np.log(-np.log1p(-risk[kept])), kept))
    assert abs(found["estimate"] - 1) < 2 * found["se"]
    assert f"without the {(~kept).sum()} rows" in found["note"]


def test_risks_that_are_all_0_or_1_have_no_slope():
    found = slope(RISK.round())
    assert np.isnan(found["estimate"])
    assert "undefined" in found["note"]
