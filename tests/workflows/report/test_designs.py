"""The report with subgroups, strata, landmarks, imputations, delayed entry and predicted curves."""

import re

import numpy as np
import polars as pl
import pytest

import survroc as sr
from tests.workflows.report.test_report import DATA, Page, Y, cohort, evaluate

CENTRE = np.char.replace(DATA["site"], "SECRET-site", "centre")


def cell(result, row=0, h=0):
    numbers = result.estimate[row, h], result.lower[row, h], result.upper[row, h]
    return "{:.3f} ({:.3f} to {:.3f})".format(*numbers).replace("-", "−")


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
        f"I² {pooled.i_squared.item():.0%}",
        f"centre-2 {cell(apart.contrasts('centre-0'), 1)}",
        cell(sr.brier(Y, DATA["risk"], 1, by=CENTRE), 3),
    ):
        assert text in page["subgroups"]
    assert ("data-name", "forest-auc-1-1") in page.attributes
    assert re.search("4 subgroups of centre.*Hartung", page["methods"])


def test_two_subgroups_are_not_pooled():
    page = Page(evaluate(by=DATA["weight"] > 1))
    assert "difference from False" in page["subgroups"]
    assert not re.search("Pooled|meta-analysis", page.html)


def test_subgroups_too_small_to_hide_a_subject_are_not_named():
    assert "SECRET" not in evaluate(by="patient").to_html()
    mixed = np.where(np.arange(300) < 8, DATA["patient"], CENTRE)
    page = Page(evaluate(by=mixed))
    assert "SECRET" not in page.html
    assert "leaves out 4 subgroups" in page["subgroups"]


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
    assert "of 365 and 730 days, each taking" in page["methods"]
    at_risk = visits.filter(pl.col("futime") > 365)["id"].n_unique()
    assert page["over-time"].split("Censored")[1].split()[0] == str(at_risk)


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
    assert page["over-time"].split("Censored")[1].split()[0] == str((frame["entry"] == 0).sum())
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
    split = Page(evaluate(rows, entry="entry", cluster="id", cases=sr.Incident(0.3)))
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
