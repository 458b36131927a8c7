"""Small inputs on which survival tools are known to fail, each tried on every path."""

import warnings

import numpy as np
import pytest

import survroc as sr
from tests.reference.samples import assert_close

TIME = [2, 3, 5, 6, 8, 9, 11, 13, 14, 16]
EVENT = [1, 0, 1, 0, 0, 1, 1, 0, 1, 0]
SCORE = np.array([0.9, 0.35, 0.3, 0.55, 0.2, 0.8, 0.45, 0.6, 0.15, 0.4])
Y, AT_10, NAN = sr.Surv.right(TIME, EVENT), 0.7719594594594595, np.nan
# The one control has 0.4, so the cases at 2, 9 and 11 outrank it and those at 5 and 14 do not.
AT_16 = (1 + 2 * 63 / 40) / (1 + 9 / 8 + 2 * 63 / 40 + 189 / 80)

ENDS_AT_12 = sr.Surv.right([*TIME[:6], 12, 12, 12, 12], [*EVENT[:6], 0, 0, 0, 0])
TIED_AT_5 = sr.Surv.right([2, 5, 5, 5, *TIME[4:]], EVENT)
LATE_FIRST_EVENT = sr.Surv.right(TIME, [0, *EVENT[1:]])
ONE_LAST_EVENT = sr.Surv.right(TIME, [0] * 9 + [1])


def case(expected, surv=Y, score=SCORE, times=(10,), trained_on=None):
    censoring = sr.KaplanMeier()
    if trained_on:
        censoring = censoring.fitted_on(sr.Surv.right(*trained_on))
    return surv, np.array(score), times, censoring, expected


CASES = {
    "no ties": case([AT_10]),
    "G reaches 0 later": case([AT_10], sr.Surv.right([*TIME[:8], 16, 16], EVENT)),
    "outlives the training set": case(
        [0.7321428571428571], trained_on=([1, 4, 7, 10.5, 12, 13.5], [1, 0, 1, 0, 0, 1])
    ),
    "event where training ends": case(
        [0.7272727272727273],
        sr.Surv.right([*TIME[:7], 11.5, 12, 11.75], EVENT),
        trained_on=([1, 4, 7, 10.5, 12], [1, 0, 1, 1, 0]),
    ),
    "horizon at the last time": case([0.6470588235294117, AT_10, AT_16], times=[6.5, 10, 16]),
    "horizon past the last time": case([AT_10, NAN], times=[10, 16.001]),
    "horizon before any case": case([NAN, 1 / 3, 0.6875], LATE_FIRST_EVENT, times=[4, 6.5, 10]),
    "follow-up ends at the horizon": case([AT_10, AT_10], ENDS_AT_12, times=[11.99, 12]),
    "event tied with censorings": case([0.7916666666666667], TIED_AT_5),
    "survival as the score": case([0.22804054054054054], score=1 - SCORE),
    "tied scores": case([0.6849662162162163], score=np.array([3, 1, 1, 2, 1, 3, 2, 3, 1, 1]) / 4),
    "unsorted horizons": case([0.7582938388625592, 1, AT_10], times=[12, 4, 10]),
    "repeated horizons": case([AT_10, 1, AT_10], times=[10, 4, 10]),
    "perfect ranking": case([1], score=np.linspace(0.95, 0.1, 10)),
    "constant score": case([0.5], score=np.zeros(10)),
    "no cases": case([NAN], ONE_LAST_EVENT),
    "no events": case([NAN], sr.Surv.right(TIME, [0] * 10)),
    "event at time 0": case([1, AT_10], sr.Surv.right([0, *TIME[1:]], EVENT), times=[0, 10]),
    "G from elsewhere is 0": case([1, NAN], times=[4, 10], trained_on=([1, 7], [1, 0])),
    "one subject": case([NAN, NAN], sr.Surv.right([3], [1]), [0.5], [1, 3]),
}

MEASURES = {
    "auc": sr.auc,
    "partial_auc": sr.partial_auc,
    "average_precision": sr.average_precision,
    "brier": sr.brier,
    "null": lambda *arguments, **options: sr.brier(*arguments, **options).null(),
    "ipa": lambda *arguments, **options: sr.brier(*arguments, **options).ipa(),
}
INFERENCE = {"none": None, "influence": "influence", "bootstrap": sr.Bootstrap(20)}


@pytest.mark.parametrize("name", CASES)
def test_auc_on_every_path(name):
    surv, score, times, censoring, expected = CASES[name]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_close(sr.time_dependent_auc(surv, score, times, censoring=censoring), expected)
    assert [w.category for w in caught] == [sr.UndefinedWarning] * bool(np.isnan(expected).any())
    for scores in (score, np.tile(score[:, None], len(times))):
        for inference in INFERENCE.values():
            result = sr.auc(surv, scores, times, censoring=censoring, inference=inference)
            assert_close(result.estimate[0], expected)
    curves = [sr.roc(surv, score, time, censoring=censoring) for time in times]
    assert_close([curve.auc for curve in curves], expected)
    assert_close([np.trapezoid(c.sensitivity, c.specificity) for c in curves], expected)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("inference", INFERENCE)
def test_every_measure_is_undefined_with_a_reason_where_the_auc_is(name, inference):
    surv, score, times, censoring, expected = CASES[name]
    # A Brier score needs no case, so it needs only someone who is followed past the horizon.
    before_any_case = np.array([not surv.event[surv.time <= t].any() for t in times])
    for measure, run in MEASURES.items():
        undefined = np.isnan(expected) & ~(before_any_case & (measure in ("brier", "null")))
        result = run(surv, score, times, censoring=censoring, inference=INFERENCE[inference])
        assert np.isnan(result.estimate[0]).tolist() == undefined.tolist(), measure
        assert all(note.startswith("undefined: ") for note in result.note[0, undefined]), measure
        for values in (result.se, result.lower, result.upper):
            without = (
                undefined | (inference == "none") | (len(surv) == 1 and inference == "influence")
            )
            assert np.isnan(values[0]).tolist() == without.tolist()
        assert np.isnan(result.integrated("time").estimate.item()) == undefined.all()
        assert np.isnan(result.integrated("events").estimate.item()) == np.isnan(expected).all()


@pytest.mark.parametrize("name", CASES)
def test_everything_at_one_horizon_answers_or_says_why_not(name):
    surv, score, times, censoring, expected = CASES[name]
    arguments, undefined = (surv, score, times[-1]), np.isnan(expected[-1])
    curve = sr.roc(*arguments, censoring=censoring)
    tables = [
        (curve.at(0.5), "sensitivity"),
        (curve.cutoff(bootstrap=sr.Bootstrap(10)), "sensitivity_corrected"),
        (curve.band(), "estimate"),
        (sr.calibration(*arguments, groups=1, censoring=censoring), "estimate"),
        (sr.net_benefit(*arguments, censoring=censoring), "estimate"),
    ]
    for table, column in tables:
        assert (np.isnan(table[column]) == undefined).all(), table.title
        assert not undefined or "undefined: " in repr(table)


@pytest.mark.parametrize(
    ("surv", "time", "expected"),
    [
        (Y, 10, 0.1797625),
        (ENDS_AT_12, 11.99, 0.1797625),
        (TIED_AT_5, 10, 0.1756),
        (ENDS_AT_12, 12, 0.1797625),
        (Y, 1, np.mean(SCORE**2)),
    ],
)
def test_brier(surv, time, expected):
    assert_close(sr.brier(surv, SCORE, time).estimate, expected)


@pytest.mark.parametrize("run", MEASURES.values(), ids=MEASURES)
@pytest.mark.parametrize("censoring", [None, sr.KaplanMeier([0, 1] * 5), sr.CoxCensoring()])
@pytest.mark.parametrize("competing", [False, True])
def test_a_horizon_past_the_end_of_follow_up_suggests_an_earlier_horizon(run, censoring, competing):
    surv = sr.Surv.competing(ENDS_AT_12.time, [1, 0, 1, 0, 2 * competing, 1, 0, 0, 0, 0], 1)
    result = run(surv, SCORE, [11.99, 12, 13], censoring=censoring)
    assert np.isnan(result.estimate[0]).tolist() == [False, False, True]
    assert_close(result.estimate[0, 1], result.estimate[0, 0])
    assert "earlier horizon" in result.note[0, 2]


def test_the_mean_skips_an_undefined_horizon():
    with pytest.warns(sr.UndefinedWarning, match="at 4 is undefined: no cases"):
        mean = sr.integrated_auc(LATE_FIRST_EVENT, SCORE, [4, 6.5, 10])
    assert_close(mean, (1 / 3 + 0.6875) / 2)
    result = sr.auc(LATE_FIRST_EVENT, SCORE, [4, 6.5, 10]).integrated()
    assert_close(result.se, sr.auc(LATE_FIRST_EVENT, SCORE, [6.5, 10]).integrated().se)
    assert "left out: 1" in result.note.item()


@pytest.mark.parametrize(("sign", "auc"), [(-1, 1), (1, 0)])
def test_a_zero_error_has_a_note_and_an_interval_of_some_width(sign, auc):
    result = sr.auc(Y, sign * np.arange(10), 10)
    assert (result.estimate.item(), result.se.item()) == (auc, 0)
    assert "standard error is 0" in result.note.item()
    assert 0 <= result.lower.item() <= auc <= result.upper.item() <= 1
    assert result.upper.item() - result.lower.item() > 0.3


def test_identical_scores_differ_by_nothing():
    difference = sr.auc(Y, {"raw": SCORE, "logged": np.log(SCORE)}, [6.5, 10]).contrasts()
    assert (difference.estimate == 0).all()
    assert (difference.p_value == 1).all()
    assert (difference.band().upper == 0).all()


@pytest.mark.parametrize("method", ["uno", "harrell"])
@pytest.mark.parametrize("surv", [ONE_LAST_EVENT, CASES["no events"][0]])
def test_no_comparable_pairs_is_never_one_half(surv, method):
    result = sr.concordance(surv, SCORE, method=method)
    assert np.isnan(result.estimate.item())
    assert result.note.item().startswith("undefined: ")


def test_a_score_equal_to_the_threshold_is_negative():
    curve = sr.roc(Y, SCORE, 10)
    assert_close([curve.at(0.6).sensitivity, curve.at(0.6).specificity], [0.6959459459459459, 1])
    assert curve.at(np.nextafter(0.6, 0)).specificity == 0.75
    for name in ("sensitivity", "specificity", "ppv", "npv"):
        assert_close(curve.at(curve.thresholds)[name], getattr(curve, name))


def test_a_predictive_value_with_nobody_to_judge_is_undefined():
    table = sr.roc(Y, SCORE, 10).at([0.05, 0.9])
    assert_close([table.sensitivity, table.specificity], [[1, 0], [0, 1]])
    assert_close([table.ppv, table.npv], [[0.37, NAN], [NAN, 0.63]])
    assert "nobody is negative" in table.note[0]
    assert "nobody is positive" in table.note[1]
