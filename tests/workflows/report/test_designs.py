"""The report with subgroups, strata, landmarks, imputations, delayed entry and predicted curves."""

import re

import numpy as np
import polars as pl
import pytest

import survroc as sr
from tests.workflows.report.test_report import DATA, Page, Y, cohort, evaluate

CENTRE = np.char.replace(DATA["site"], "SECRET-site", "centre")
LEAN = ["cutoffs", "risk-groups", "roc", "over-time", "checks"]


def cell(result, row=0, h=0):
    numbers = result.estimate[row, h], result.lower[row, h], result.upper[row, h]
    return "{:z.3f} ({:z.3f} to {:z.3f})".format(*numbers).replace("-", "−")


def test_subgroups_come_with_a_forest_plot_and_a_meta_analysis():
    report = evaluate(DATA | {"centre": CENTRE}, by="centre", risks="risk")
    page, apart = Page(report), sr.auc(Y, DATA["x"], 1, by=CENTRE)
    pooled = apart.meta_analysis()
    assert cell(sr.auc(Y, DATA["x"], 1)) in page["summary"]
    for row, label in enumerate(apart.labels["group"]):
        assert f"{label} ({apart.n_cases[row, 0]} cases) {cell(apart, row)}" in page["subgroups"]
    for text in (
        f"Pooled {cell(pooled)}",
        f"{pooled.prediction_lower.item():.3f} to {pooled.prediction_upper.item():.3f}",
        "Subgroups pooled 4",
        f"I² {pooled.i_squared.item():.0%}",
        f"centre-2 {cell(apart.contrasts('centre-0'), 1)}",
        cell(sr.brier(Y, DATA["risk"], 1, by=CENTRE), 3),
    ):
        assert text in page["subgroups"]
    assert ("data-name", "forest-auc-1-1") in page.attributes
    assert re.search("4 subgroups of centre.*Hartung", page["methods"])


def test_two_subgroups_are_not_pooled():
    page = Page(evaluate(by=DATA["weight"] > 1))
    assert "Difference in AUC from False" in page["subgroups"]
    assert not re.search("Pooled|meta-analysis", page.html)


def test_subgroups_too_small_to_hide_a_subject_are_not_named():
    assert "SECRET" not in Page(evaluate(by="patient")).html
    mixed = np.where(np.arange(300) < 8, DATA["patient"], CENTRE)
    page = Page(evaluate(by=mixed))
    assert "SECRET" not in page.html
    assert "does not list 4 subgroups" in page["subgroups"]


def test_within_adjusts_discrimination_alone():
    page = Page(evaluate(within="site", risks="risk"))
    assert cell(sr.auc(Y, DATA["x"], 1, within=DATA["site"])) in page["summary"]
    assert cell(sr.brier(Y, DATA["risk"], 1)) in page["summary"]
    assert "only within each level of site (4 in all)" in page["methods"]
    assert "share no thresholds" in page["cutoffs"]
    assert "SECRET" not in page.html


def test_landmarks_on_visits():
    visits = sr.load_dataset("pbcseq")
    codes = {"event": "status", "event_value": 2, "censored_value": 0, "unit": "days"}
    at = [730, 365, 9999]
    landmarks = sr.Landmarks(at, "id", "day")
    report = evaluate(
        visits, time="futime", scores="bili", times=1826, landmarks=landmarks, **codes
    )
    page, y = Page(report), sr.Surv.competing(visits["futime"], visits["status"], 2)
    own = sr.Landmarks(sorted(at), visits["id"], visits["day"])
    direct = sr.auc(y, visits["bili"], 1826, landmarks=own)
    np.testing.assert_array_equal(report.landmarks[0].estimate, direct.estimate)
    assert "312 subjects (140 events" in page["answer"]
    assert f"landmark at 365 days, bili has an AUC of {direct.estimate[0, 0]:.3f}" in page["answer"]
    assert cell(direct, 1) in page["landmarks"]
    assert cell(direct.contrasts(365)) in page["landmarks"]
    assert "at landmarks of 365 and 730 days" in page["methods"]
    at_risk = visits.filter(pl.col("futime") > 365)["id"].n_unique()
    assert f"0 days {at_risk} 0 0 0" in page["over-time"]


def test_imputations_are_pooled():
    rng = np.random.default_rng(0)
    sets = [
        DATA | {"x": DATA["x"] + rng.normal(size=300), "risk": DATA["risk"] ** power, "m": m}
        for m, power in enumerate([0.8, 1, 1.2])
    ]
    stacked = pl.concat(map(pl.DataFrame, sets)).sample(fraction=1, shuffle=True, seed=0)
    report = evaluate(stacked, imputation="m", risks="risk", weights="weight")
    page, options = Page(report), {"weights": DATA["weight"]}
    auc = sr.pool_imputations(
        [sr.auc(Y, {name: each[name] for name in ("x", "risk")}, 1, **options) for each in sets]
    )
    ratios = [sr.calibration(Y, each["risk"], 1, **options).observed_expected for each in sets]
    brier = sr.pool_imputations([sr.brier(Y, each["risk"], 1, **options) for each in sets])
    for result in (auc, auc.contrasts("x"), brier, sr.pool_imputations(ratios)):
        assert cell(result) in page["summary"]
    assert "300 subjects" in page["answer"]
    assert "Each of 3 imputed data sets" in page["methods"]
    with pytest.raises(ValueError, match="copies of one cohort"):
        evaluate(stacked[1:], imputation="m")


def test_delayed_entry():
    frame = cohort(900)
    frame["entry"] = np.random.default_rng(1).uniform(-0.3, 0.6, 900).clip(0)
    frame = {name: values[frame["entry"] < frame["time"]] for name, values in frame.items()}
    page = Page(evaluate(frame, entry="entry"))
    y = sr.Surv.right(frame["time"], frame["event"], frame["entry"])
    assert cell(sr.auc(y, frame["x"], 1)) in page["summary"]
    assert f"Entered after time 0 {np.count_nonzero(frame['entry'])} (" in page["cohort"]
    assert f"Censored 0 {(frame['entry'] == 0).sum()} 0 0" in page["over-time"]
    assert "Entry was delayed" in page["methods"]


def test_start_stop_rows_count_as_their_subjects():
    half, person = DATA["time"] / 2, np.arange(300)
    rows = {
        "entry": np.r_[0 * half, half],
        "time": np.r_[half, DATA["time"]],
        "event": np.r_[0 * person, DATA["event"]],
        "x": np.tile(DATA["x"], 2),
        "id": np.tile(person, 2),
    }
    split = Page(evaluate(rows, entry="entry", id="id", cases=sr.Incident(0.3)))
    assert split["cohort"].replace("Rows of those subjects 600 ", "") == Page(evaluate())["cohort"]
    assert "summed within subjects" in split["methods"]


def test_predicted_curves_are_judged_at_every_horizon():
    grid = np.linspace(0.1, 2, 20)
    curves = sr.Curves(grid, survival=np.exp(-np.outer(np.exp(DATA["x"]), grid)))
    report = evaluate(scores=[], risks={"model": curves}, times=[0.5, 1, 3])
    direct = sr.brier(Y, curves, [0.5, 1, 3])
    found = [each.brier.estimate.item() for each in report.risks]
    np.testing.assert_allclose(found, direct.estimate[0])
    assert "curves end before this horizon" in Page(report)["summary"]
    assert "(model at times 0.5 and 1)" in report.methods()


def test_every_landmark_and_listed_subgroup_is_checked():
    landmarks = sr.Landmarks([0, 2.5])
    report = evaluate(landmarks=landmarks, risks="risk", omit="over-time")
    page, checked = Page(report), sr.diagnose(Y, DATA["x"], 1, landmarks=landmarks)
    assert {each.landmark for each in checked.findings} == {2.5}
    assert {each.code for each in checked.findings} <= {each.code for each in report.findings}
    assert re.search("See Landmarks for .* at other landmarks", page["findings"])
    assert "From the landmark at time 2.5: " in page["landmarks"]
    assert "No findings" not in page.html
    assert "There are enough cases" not in page.html
    assert f"2.5 {(DATA['time'] > 2.5).sum()} " in page["landmarks"]
    assert ("data-name", "calibration-1-landmark-2.5") in page.attributes
    captions = re.findall("<(?:fig)?caption>(.*?)<", page.html)
    assert all("landmark" in each for each in captions[1:])

    reversed_in_one = DATA | {"x": np.where(CENTRE == "centre-0", -DATA["x"], DATA["x"])}
    page = Page(evaluate(reversed_in_one, by=CENTRE, omit=LEAN))
    assert "in subgroups" in page["findings"]
    assert "In subgroup centre-0: 'x' ranks controls above cases" in page["subgroups"]


def test_subjects_with_no_measurement_yet_are_counted():
    measured = np.where(np.arange(300) % 5, 0, 0.3)
    landmarks = sr.Landmarks([0.1, 0.4], np.arange(300), measured)
    text = Page(evaluate(landmarks=landmarks, omit=LEAN))["landmarks"]
    at_risk = DATA["time"] > 0.1
    waiting = (at_risk & (measured > 0.1)).sum()
    assert f"0.1 {at_risk.sum()} {waiting} {at_risk.sum() - waiting} 0.4" in text


def test_no_figure_is_dropped():
    scores = {f"s{k}": DATA["risk"] ** (1 + k / 9) for k in range(3)}
    page = Page(evaluate(DATA | scores, scores=[], risks=list(scores), by=CENTRE, omit=LEAN))
    assert page.html.count('<figure data-name="forest-') == 9


def test_the_numbering_of_imputations_changes_nothing():
    rng = np.random.default_rng(0)
    sets = [
        DATA | {"x": sign * DATA["x"] + rng.normal(size=300), "risk": DATA["risk"] ** power}
        for sign, power in [(1, 0.8), (1, 1), (-1, 1.2)]
    ]

    def numbered(order):
        stacked = pl.concat(pl.DataFrame(sets[k] | {"m": m}) for m, k in enumerate(order))
        return Page(evaluate(stacked, imputation="m", risks="risk"))

    page, other = numbered([0, 1, 2]), numbered([2, 0, 1])
    assert {key: page[key] for key in page._parts} == {key: other[key] for key in other._parts}
    assert "It shows in 1 of 3 imputations" in page["answer"]
    assert "Not shown" in page["cutoffs"]
    assert "Youden" not in page["methods"]


def test_follow_up_counts_from_entry():
    age = np.random.default_rng(1).uniform(50, 70, 300)
    report = evaluate(
        DATA | {"entry": age, "time": age + DATA["time"]}, entry="entry", times=60, omit=LEAN
    )
    median = re.search(r"Median follow-up: (\S+)\. ", Page(evaluate(omit=LEAN))["answer"])[1]
    assert f"Median follow-up: {median} from entry." in Page(report)["answer"]


def test_the_whole_cohort_allows_for_each_subgroups_own_follow_up():
    """The cohort that is followed less is also the one whose risks are too low."""
    rng = np.random.default_rng(0)
    cohort, x = np.arange(20_000) % 2, rng.normal(size=20_000)
    event = rng.exponential(np.exp(-x - cohort))
    leaves = rng.exponential(np.where(cohort, 0.7, 10))
    risk = 1 - np.exp(-0.5 * np.exp(x))
    frame = {"time": np.minimum(event, leaves), "event": event <= leaves, "risk": risk}
    report = evaluate(
        frame, scores=[], risks="risk", times=0.5, by=cohort, omit=[*LEAN, "subgroups"]
    )
    truth = (event <= 0.5).mean() / risk.mean()
    ignoring = sr.calibration(sr.Surv.right(frame["time"], frame["event"]), risk, 0.5)
    assert float(report.risks[0].calibration.observed_expected) == pytest.approx(truth, abs=0.012)
    assert float(ignoring.observed_expected) < truth - 0.03
    assert "Subgroups were strata of the censoring model" in report.methods()
