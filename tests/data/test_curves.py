import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import survroc as sr
from survroc import Curves
from survroc._data.curves import as_curves
from tests.reference.samples import assert_same, draw

GRID = np.array([1.0, 2.0, 4.0])
RISK = np.array([[0.1, 0.3, 0.7], [0.0, 0.2, 0.2]])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 6))
def test_risks_between_grid_points_match_a_plain_lookup(seed, width):
    rng = np.random.default_rng(seed)
    grid, risk = rng.random(width).cumsum(), np.sort(rng.random((3, width)))
    at = np.append(grid, rng.uniform(0, 1.3 * grid[-1], 9))
    steps = [
        [max(row[grid <= t], default=0) if t <= grid[-1] else np.nan for t in at] for row in risk
    ]
    lines = [np.interp(at, np.r_[0, grid], np.r_[0, row], right=np.nan) for row in risk]
    np.testing.assert_array_equal(Curves(grid, risk=risk).risk_at(at), steps)
    linear = Curves(grid, survival=1 - risk, interpolate="linear")
    np.testing.assert_allclose(linear.risk_at(at), lines, atol=1e-14)


@pytest.mark.parametrize("grid", [np.arange(1, 8) * 0.1, (np.arange(1, 8) / 10).astype("f4")])
def test_a_horizon_within_rounding_of_the_grid_is_on_it(grid):
    risk = np.arange(1, 8)[None] / 8
    np.testing.assert_array_equal(Curves(grid, risk=risk).risk_at(np.arange(1, 8) / 10), risk)


def test_frames_are_read_by_their_labels():
    frame = pd.DataFrame(1 - RISK, index=["a", "b"], columns=GRID)
    for curves in (
        Curves(survival=frame.T),
        Curves(GRID, survival=frame.T),
        Curves(GRID, survival=frame),
    ):
        np.testing.assert_allclose(curves.risk_at(GRID), RISK)
        assert list(curves.index) == ["a", "b"]
        assert list(curves[[False, True]].index) == ["b"]
    assert Curves(survival=frame.reset_index(drop=True).T).index is None
    with pytest.raises(ValueError, match="other times"):
        Curves(GRID * 365, survival=frame)


def test_step_functions_on_different_grids_end_with_the_shortest():
    step = pytest.importorskip("sksurv.functions").StepFunction
    functions = np.array([step(GRID, 1 - RISK[0]), step(GRID + 0.5, RISK[1], a=-1, b=1)])
    expected = [[0.1, 0.3, 0.3, 0.7, np.nan], [0, 0, 0.2, 0.2, np.nan]]
    np.testing.assert_allclose(as_curves(functions).risk_at([1, 2, 3, 4, 4.5]), expected)
    with pytest.raises(ValueError, match="cumulative hazard"):
        as_curves([step(GRID, RISK[0])])


@pytest.mark.parametrize(
    "other", [RISK, [1, 2], [], pd.Series(["a"], dtype="category"), np.array(None), {"a": 1}]
)
def test_other_values_are_not_curves(other):
    assert as_curves(other) is None


def test_rounding_is_tolerated_and_the_input_is_left_alone():
    risk = np.array([[-1e-7, 0.5, 0.5 - 1e-7, 1 + 1e-7]])
    curves = pickle.loads(pickle.dumps(Curves([1, 2, 3, 4], risk=risk)))
    assert curves.risk_at([1, 4]).tolist() == [[0, 1]]
    assert risk[0, 0] < 0
    assert not curves.risk.flags.writeable
    assert len(curves[0]) == 1


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"risk": 1 - RISK}, "pass them as `survival=`"),
        ({"survival": RISK}, "Pass risks as `risk=`"),
        ({"risk": RISK[:, [0, 2, 1]]}, "run one way"),
        ({"risk": RISK * 3}, "cumulative hazard"),
        ({"risk": RISK.T}, "Transpose"),
        ({"risk": RISK * np.nan}, "missing"),
        ({"risk": RISK, "survival": 1 - RISK}, "either"),
        ({"risk": RISK, "times": [1, 1, 2]}, "must rise"),
        ({"risk": RISK, "times": None}, "Give `times`"),
        ({"risk": RISK, "interpolate": "cubic"}, "interpolate"),
    ],
)
def test_refusals(arguments, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        Curves(**{"times": GRID} | arguments)


def test_a_published_equation_has_a_hazard_that_is_linear_between_its_times():
    predictor, at = pd.Series([-1.0, 0.0, 6.0], ["a", "b", "c"]), np.array([0, 0.01, 1, 3, 5, 6])
    curves = Curves.from_baseline(predictor, [2, 5], [0.9, 0.6])
    hazard = np.interp(at, [0, 2, 5], -np.log([1, 0.9, 0.6]), right=np.nan)
    expected = 1 - np.exp(-np.outer(np.exp(predictor), hazard))
    np.testing.assert_allclose(curves.risk_at(at), expected, atol=1e-14)
    np.testing.assert_allclose(curves[1:].risk_at(at), expected[1:], atol=1e-14)
    assert list(curves.index) == ["a", "b", "c"]
    for survival, reason in [([0.6, 0.9], "rises"), ([0.9, 0], "reaches 0"), ([90, 60], "range")]:
        with pytest.raises(ValueError, match=reason):
            Curves.from_baseline(predictor, [2, 5], survival)


S = draw(150, 2)
YEARLY = 365.25 * np.arange(1, 6)
IN_DAYS = sr.Surv.right(S.time * 200, S.status)
YEARLY_RISK = -np.expm1(-np.outer(np.exp(S.a), YEARLY / 2000))


@pytest.mark.parametrize("horizon", [365, 730])
def test_a_coarse_grid_is_not_read_a_step_early(horizon):
    with pytest.raises(ValueError, match=f"horizon {horizon} falls between.*interpolate"):
        sr.brier(IN_DAYS, Curves(YEARLY, risk=YEARLY_RISK), horizon)
    with pytest.raises(ValueError, match="falls between"):
        sr.cross_validate(
            lambda X, y, new: Curves(YEARLY, risk=new),
            YEARLY_RISK,
            IN_DAYS,
            horizon,
            measures="brier",
        )
    lines = sr.brier(IN_DAYS, Curves(YEARLY, risk=YEARLY_RISK, interpolate="linear"), horizon)
    exact = sr.brier(IN_DAYS, -np.expm1(-np.exp(S.a) * horizon / 2000), horizon)
    assert float(lines) == pytest.approx(float(exact), abs=1e-4)


def test_nothing_is_asked_where_the_reading_does_not_matter():
    yearly, steps = (Curves(YEARLY, risk=YEARLY_RISK, interpolate=how) for how in (None, "step"))
    assert sr.auc(IN_DAYS, yearly, 730).estimate == sr.auc(IN_DAYS, S.a, 730).estimate
    assert sr.brier(IN_DAYS, yearly, 731).estimate == sr.brier(IN_DAYS, steps, 731).estimate
    own = sr.CoxPH().fit(IN_DAYS, S.a).predict_curves()
    at = own.times[:3].mean()
    fine = sr.brier(IN_DAYS, Curves(own.times, risk=own.risk), at)
    assert fine.estimate == pytest.approx(sr.brier(IN_DAYS, own, at).estimate)


def test_curves_are_converted_to_the_unit_of_the_outcome():
    in_years = sr.Surv.right(IN_DAYS.time / 365.25, S.status, unit="years")
    plain, days = (Curves(YEARLY, risk=YEARLY_RISK, unit=unit) for unit in (None, "days"))
    assert_same(sr.brier(in_years, days, [1, 3, 5]), sr.brier(IN_DAYS, plain, YEARLY[::2]))
    assert_same(
        *(sr.concordance(*e, method="antolini") for e in [(in_years, days), (IN_DAYS, plain)])
    )
    with pytest.raises(ValueError, match="counts time in 'cycles'"):
        sr.auc(in_years, Curves(YEARLY, risk=YEARLY_RISK, unit="cycles"), 1)
