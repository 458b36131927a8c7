"""Slips that would give a plausible wrong number if nothing caught them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import survroc as sr

LUNG = sr.load_dataset("lung", "pandas")
Y = sr.Surv.right(LUNG["time"], LUNG["status"] == 2)
COX = sr.CoxPH().fit(Y, LUNG[["age", "sex"]])
SHUFFLED = LUNG.sample(frac=1, random_state=0)


def test_nulls_in_an_arrow_dictionary_are_missing():
    column = pa.chunked_array([pa.array([0, 1, None]).dictionary_encode()])
    with pytest.raises(ValueError, match="1 missing value"):
        sr.Surv.right([1, 2, 3], column)
    found = sr.scan(sr.Surv.right([1, 2, 3], [1, 1, 0]), pa.table({"x": column}), 1)
    assert found.note.item().startswith("incomplete")


def test_the_constructor_checks_as_right_does():
    np.testing.assert_array_equal(sr.Surv(LUNG["time"], LUNG["status"] == 2).status, Y.status)
    with pytest.raises(ValueError, match=r"status == 2"):
        sr.Surv(LUNG["time"], LUNG["status"])


def test_the_error_guesses_no_event_among_words():
    with pytest.raises(ValueError, match="status == code_of_the_event"):
        sr.Surv.right([1, 2], ["Deceased", "Living"])


def test_competing_codes_without_censoring():
    with pytest.raises(ValueError, match="Name the censoring code"):
        sr.Surv.competing(LUNG["time"], LUNG["status"], cause=2)
    with pytest.raises(ValueError, match="'3', which does not occur"):
        sr.Surv.competing([1, 2, 3], [0, 1, 3], cause=1, censored=[0, "3"])
    uncensored = sr.Surv.competing(LUNG["time"], LUNG["status"], cause=1)
    assert "nobody is censored" in sr.auc(uncensored, LUNG["age"], 365).note.item()


@pytest.mark.parametrize(
    "call",
    [
        lambda: sr.Surv.right(LUNG["time"], SHUFFLED["status"] == 2),
        lambda: sr.auc(Y, SHUFFLED["age"], 365),
        lambda: sr.auc(Y, SHUFFLED[["age", "sex"]], 365),
        lambda: sr.auc(Y, {"a": LUNG["age"], "b": SHUFFLED["sex"]}, 365),
        lambda: sr.auc(Y, LUNG["age"], 365, weights=SHUFFLED["sex"]),
        lambda: sr.auc(Y, LUNG["age"], 365, censoring=sr.KaplanMeier(SHUFFLED["sex"])),
        lambda: sr.auc(Y, LUNG["age"], 365, censoring=sr.CoxCensoring(SHUFFLED[["sex"]])),
        lambda: sr.CoxPH().fit(Y, SHUFFLED[["age"]]),
        lambda: sr.scan(Y, SHUFFLED[["age"]], 365),
    ],
)
def test_the_same_pandas_labels_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="in another order"):
        call()


def test_other_pandas_labels_go_by_position():
    relabelled = pd.Series(LUNG["age"].to_numpy(), np.arange(228)[::-1] + 1000)
    assert sr.auc(Y, relabelled, 365).estimate == sr.auc(Y, LUNG["age"], 365).estimate


def test_single_precision_meets_horizons_and_thresholds_as_typed():
    years, risk = (LUNG["time"] / 365).round(1), COX.predict(type="risk", times=365).round(1)
    times, thresholds = [0.3, 0.7, 0.3, 1.1], [0.4, 0.6, 0.7]

    def results(dtype):
        y, score = sr.Surv.right(years.astype(dtype), Y.event), risk.astype(dtype)
        accuracy = sr.roc(y, score, 0.3).at(thresholds)
        return [*sr.time_dependent_auc(y, score, times), *accuracy.sensitivity]

    assert results("f4") == pytest.approx(results("f8"), abs=1e-12)


def test_one_risk_for_several_horizons_is_noted():
    risks = COX.predict(type="risk", times=[180, 365])
    assert sr.brier(Y, risks, [180, 365]).note.tolist() == [["", ""]]
    assert "one risk serves every horizon" in sr.brier(Y, risks[:, 0], [180, 365]).note[0, 0]


@pytest.mark.parametrize("measure", [sr.brier, sr.calibration, sr.net_benefit])
def test_survival_passed_as_risk_is_noted(measure):
    risk = COX.predict(type="risk", times=180)
    assert "not of survival" in measure(Y, 1 - risk, 180).note.flat[0]
    assert "not of survival" not in measure(Y, risk, 180).note.flat[0]


@pytest.mark.parametrize("cases", [1, 2, 3, 5])
def test_a_handful_of_cases_gives_no_false_confidence(cases):
    rng, y = np.random.default_rng(0), sr.Surv.right(np.arange(200), np.ones(200))
    noise = ({"a": rng.random(200), "b": rng.random(200)} for _ in range(300))
    p = np.array([sr.auc(y, scores, cases - 1).contrasts().p_value.item() for scores in noise])
    assert (p < 0.05).mean() < 0.1


def test_folds_too_small_to_compare_say_so():
    alone = sr.auc(Y, LUNG["age"], 365, folds=range(228))
    assert "no fold or stratum has both a case and a control" in alone.note.item()
    y = sr.Surv.right([1, 9] * 4, [1] * 8)
    pairs = sr.auc(y, [1, 0, 1, 0, 1, 0, 0, 1], 5, folds=np.arange(8) // 2)
    assert pairs.estimate == 0.75
    assert np.isnan(pairs.lower)
