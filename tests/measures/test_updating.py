"""Recalibration, reclassification, interventions avoided, and calibration over follow-up."""

import json
from pathlib import Path

import numpy as np
import pytest

import survroc as sr
from survroc._base.messages import by_code
from tests.reference import brute, calibration, models
from tests.reference.samples import assert_close, assert_same, draw
from tests.reference.score_groups import by_score

IN_R = json.loads((Path(__file__).parent / "updating_in_r" / "values.json").read_text("utf-8"))
PLAIN, CUTS = {"censoring": sr.KaplanMeier()}, [0.375, 0.625]


def check(result, literal, w, cluster=None):
    assert_close(result.estimate, literal(w), 1e-9)
    assert_close(result.se, brute.standard_error(brute.influence(literal, w), cluster), 1e-7)


def exponential(rate, times):
    return sr.Curves(times, survival=np.exp(-np.outer(rate, times)), interpolate="step")


@pytest.mark.usefixtures("uncorrected")
def test_against_r():
    g, horizon = sr.load_dataset("gbsg"), 1500.5
    y = sr.Surv.right(g["rfstime"], g["status"])
    rate = np.exp((0.05 * g["nodes"] + 0.3 * g["grade"] - 0.001 * g["pgr"]).to_numpy()) / 6000
    curves = exponential(rate, [500, 1000, horizon])
    found = sr.calibration(y, curves, horizon).over_follow_up()
    assert_close(found.estimate, IN_R["observed_expected"] + IN_R["slope"], 1e-7)
    assert_close(found.se[1:] * np.sqrt(685 / 686), IN_R["slope_se"], 1e-7)
    assert_close(sr.recalibrate(y, curves, horizon, **PLAIN).estimate, IN_R["line"], 1e-7)
    shifted = sr.recalibrate(y, curves, horizon, slope=False, **PLAIN)
    assert_close(shifted.estimate, [*IN_R["shift"], 1], 1e-7)


@pytest.mark.usefixtures("uncorrected")
@pytest.mark.parametrize("cuts", [None, CUTS])
def test_reclassification_against_brute_force(cuts):
    s = draw(64, 1, tied=True, competing=True)
    old, new = (x if cuts is None else (x[:, None] > cuts).sum(axis=1) for x in (s.a, s.b))

    def literal(w):
        found = []
        for x in (s.a, s.b):
            weights = brute.ipcw(s.time, s.status, w, by_score(s.time, s.status, x, w), 3)
            case, non_case = (each / each.sum() for each in weights)
            up = case @ (new > old) - case @ (new < old)
            down = non_case @ (new < old) - non_case @ (new > old)
            found.append([(case - non_case) @ (s.b - s.a), up + down, up, down])
        return np.mean(found, axis=0)

    cluster = np.arange(64) // 2
    result = sr.reclassification(s.surv, s.scores, 3, cuts=cuts, weights=s.weight, cluster=cluster)
    assert result.measure.tolist() == ["idi", "nri", "nri_cases", "nri_non_cases"]
    check(result, literal, s.weight, cluster)


def test_the_cross_tables_give_the_nri_and_swapping_the_risks_turns_its_sign():
    s = draw(300, competing=True)
    result = sr.reclassification(s.surv, s.scores, 3, cuts=CUTS)
    cases, non_cases = result.tables.estimate.reshape(2, 3, 3)
    assert_close([cases.sum(), non_cases.sum()], 1)
    assert_close(result.nri_cases.estimate, np.triu(cases).sum() - np.tril(cases).sum())
    assert_close(result.nri_non_cases.estimate, np.tril(non_cases).sum() - np.triu(non_cases).sum())
    swapped = sr.reclassification(s.surv, {"b": s.b, "a": s.a}, 3, cuts=CUTS)
    assert_close([swapped.estimate, swapped.upper], [-result.estimate, -result.lower])
    assert_close(result.idi.p_value, result.p_value[0])
    assert "now 0.625 to 1" in repr(result)
    assert sr.reclassification(s.surv, s.scores, 3).tables is None


@pytest.mark.usefixtures("uncorrected")
def test_the_cross_tables_and_the_equation_against_brute_force():
    s = draw(50, 1, competing=True)
    censoring, fit = models.cox(s, s.weight, [3])
    options = {"censoring": censoring, "weights": s.weight}
    cell = 2 * (s.a > 0.4) + (s.b > 0.4)

    def tables(w):
        weights = brute.ipcw(s.time, s.status, w, fit(w), 3)
        return [each @ (cell == k) / each.sum() for each in weights for k in range(4)]

    def line(w):
        z = calibration.link(s.a)
        return calibration.regression(
            *brute.ipcw(s.time, s.status, w, fit(w), 3), np.array([z**0, z])
        )

    check(sr.reclassification(s.surv, s.scores, 3, cuts=0.4, **options).tables, tables, s.weight)
    check(sr.recalibrate(s.surv, s.a, 3, **options), line, s.weight)


def test_recalibrated_risks_are_calibrated_and_follow_the_printed_equation():
    s = draw(500)
    risks = np.c_[s.a / 2, s.a]
    result = sr.recalibrate(s.surv, risks, [2, 5])
    new = result.predict(risks)
    again = sr.calibration(s.surv, new, [2, 5])
    assert_close([again.intercept.estimate, again.slope.estimate - 1], 0, 1e-7)
    assert_same(result.slope, sr.calibration(s.surv, risks, [2, 5]).slope)
    formula = result.equation.splitlines()[1].split(" = ")[1]
    assert_close(eval(formula, {"exp": np.exp, "log": np.log, "risk": s.a}), new[:, 1], 1e-4)
    assert result.equation in repr(result)
    assert_close(result.predict([[0, 1]]), [[0, 1]])


def test_each_risk_and_group_has_its_own_equation():
    s = draw(400)
    result, north = sr.recalibrate(s.surv, s.scores, 3, by=s.site, **PLAIN), s[s.site == "north"]
    alone = sr.recalibrate(north.surv, north.b, 3, **PLAIN)
    assert_close(result.predict({"b": s.b}, group="north")["b"], alone.predict(s.b))
    for arguments, message in [
        ({"risks": s.scores}, "`group` must be one of"),
        ({"risks": s.a, "group": "north"}, "each risk has its own equation"),
        ({"risks": s.scores, "group": "north", "landmark": 1}, "`landmark` must be None"),
        ({"risks": {"a": s.age}, "group": "north"}, "out-of-range"),
        ({"risks": {"a": np.c_[s.a, s.b]}, "group": "north"}, "a column for each"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.predict(**arguments)


def test_imputations_pool_the_equation_and_the_tables():
    s = draw(300)
    each = [sr.recalibrate(s.surv, s.a**power, 3) for power in (0.8, 1.2)]
    assert_close(sr.pool_imputations(each).estimate, np.mean([x.estimate for x in each], axis=0))
    same = sr.reclassification(s.surv, s.scores, 3, cuts=CUTS)
    assert_same(sr.pool_imputations([same, same]).tables, same.tables)
    with pytest.raises(ValueError, match="different"):
        sr.pool_imputations([same, sr.reclassification(s.surv, s.scores, 3, cuts=0.5)])
    with pytest.raises(ValueError, match="different"):
        sr.pool_imputations([each[0], sr.recalibrate(s.surv, s.a, 3, slope=False)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cuts": [5, 20]}, "between 0 and 1"),
        ({"cuts": []}, "`cuts`"),
        ({"cuts": np.linspace(0.01, 0.9, 30)}, "few at which"),
        ({"within": np.arange(50) % 2}, "no meaning"),
        ({"risks": np.full(50, 0.5)}, "two or more risks"),
    ],
)
def test_reclassification_refuses(options, message):
    s = draw(50)
    with pytest.raises(ValueError, match=message):
        sr.reclassification(s.surv, times=3, **{"risks": s.scores} | options)


def test_a_curve_that_ends_early_leaves_reclassification_undefined():
    s = draw(100)
    risks = {"old": exponential(s.a, [1, 2]), "new": exponential(s.b, [1, 2, 4])}
    result = sr.reclassification(s.surv, risks, [2, 4])
    assert np.isnan(result.idi.estimate).tolist() == [[False, True]]
    assert "past_curves" in by_code(result.idi.note[0, 1])


@pytest.mark.usefixtures("uncorrected")
def test_interventions_avoided_are_the_gain_over_treating_all_in_false_positives():
    s, thresholds = draw(200, competing=True), np.array([0.2, 0.5])
    curve = sr.net_benefit(s.surv, s.scores, 3, thresholds=thresholds, weights=s.weight)
    gain, avoided = curve.contrasts("treat all"), curve.interventions_avoided()
    odds = np.tile(thresholds / (1 - thresholds), 2)
    assert_close([avoided.estimate, avoided.se], [gain.estimate / odds, gain.se / odds])


@pytest.mark.usefixtures("uncorrected")
def test_the_ratio_over_follow_up_counts_from_entry():
    s = draw(60)
    entry = s.time * np.random.default_rng(0).uniform(-1, 0.6, 60).clip(0)
    y, followed = sr.Surv.right(s.time, s.status, entry), s.time.clip(max=4) - entry.clip(max=4)
    found = sr.calibration(y, exponential(s.a, [1, 2, 4]), 4, weights=s.weight).over_follow_up()

    def literal(w):
        return [w @ (s.status * (s.time <= 4)) / (w @ (s.a * followed))]

    check(found._where(measure="observed_expected"), literal, s.weight)


def test_follow_up_from_a_landmark_is_that_of_its_survivors():
    s, grid = draw(300), np.arange(1.0, 6)
    late = s[s.time > 1]
    at_landmark = sr.calibration(s.surv, exponential(s.a / 4, grid), 3, landmarks=sr.Landmarks([1]))
    alone = sr.calibration(
        sr.Surv.right(late.time - 1, late.status), exponential(late.a / 4, grid), 3
    )
    assert_same(at_landmark.over_follow_up(), alone.over_follow_up(), 1e-8)


def test_follow_up_says_why_it_is_undefined():
    def codes(s, risk):
        return [
            set(by_code(note)) for note in sr.calibration(s.surv, risk, 3).over_follow_up().note
        ]

    s = draw(200)
    assert codes(s, np.full(200, 0.3)) == [{"no_curves"}, {"no_cox_slope"}]
    assert codes(s, s.a) == [{"no_curves"}, set()]
    s = draw(200, competing=True)
    assert codes(s, exponential(s.a, [1, 3])) == [{"risk_without_hazard"}] * 2


def test_calibration_has_fewer_groups_where_cases_are_few():
    s, times = draw(600), [0.15, 0.7, 5]
    result = sr.calibration(s.surv, s.a, times)
    cases = [np.sum((s.status == 1) & (s.time <= time)) for time in times]
    assert cases[0] < 30 < cases[1] < 100 < cases[2]
    for time, groups in zip(times, [3, cases[1] // 10, 10], strict=True):
        chosen = sr.calibration(s.surv, s.a, time, groups=groups)
        assert_close(result.estimate[result.time == time], chosen.estimate)
