"""The page of a cross-validation."""

import re

import numpy as np
import pytest

import survroc as sr
from tests.workflows.report.test_designs import CENTRE, cell
from tests.workflows.report.test_report import DATA, Page, Y, evaluate

pytest.importorskip("sklearn")

X = np.c_[DATA["x"], DATA["albumin"]]


def test_the_page_has_every_measure_out_of_fold(tmp_path):
    measures = ["auc", "concordance", "brier", "calibration"]
    result = sr.cross_validate(
        {"cox": sr.CoxPH()}, X, Y, [1, 0.5, 99], measures=measures, repeats=2
    )
    report = result.report(title="Two markers", unit="years", causes="relapse")
    page = Page(report)
    for name in measures:
        assert cell(result[name].out_of_fold) in page["summary"]
    assert cell(result["brier"].out_of_fold.integrated()) in page["summary"]
    assert (
        f"Out of fold at 0.5 years, cox has an AUC of {result.out_of_fold.estimate[0, 1]:.3f}"
        in page["answer"]
    )
    assert all(cell(result[name].apparent) in page["optimism"] for name in measures)
    assert page["optimism"].index("At 0.5 years") < page["optimism"].index("At 1 year")
    (ici,) = re.findall(r"ICI at 1 year (0\.\d{4} )", page["summary"])
    assert f"ICI (cox) {ici}" in page["optimism"]
    assert "ROC curve and AUC of cox at 1 year" in page["roc"]
    assert cell(result.per_fold(), 4, 1) in page["folds"]
    for phrase in (
        "5-fold cross-validation, repeated 2 times",
        "with relapse",
        "at 0.5 and 1 year",
    ):
        assert phrase in report.methods()
    assert not re.search(r"\b(nan|NaN|None)\b", page.html)
    exported = {path.name for path in report.export(tmp_path)}
    assert {"summary.csv", "roc-1.svg", "calibration-0.5.png"} <= exported


def test_centres_are_named_and_the_methods_follow_what_was_run():
    result = sr.cross_validate(sr.CoxPH(), X, Y, 1, groups=CENTRE, cv=4, permutations=3)
    page = Page(result.report())
    assert f"centre-1 {cell(result.per_fold(), 1)}" in page["folds"]
    assert "Permutation p-value" in page["optimism"]
    assert re.search("each left out in turn.* 3 shuffles", page["methods"])
    assert not re.search("repeats|Brier|calibration", page["methods"])


def test_measures_over_follow_up_are_told_from_those_at_the_horizon():
    measures = ["calibration", "over_follow_up"]
    result = sr.cross_validate(sr.CoxPH(), X, Y, 1, measures=measures, repeats=1)
    text, slope = Page(result.report())["optimism"], result["over_follow_up"].estimate.flat[1]
    assert text.count("Calibration slope (model)") == 1
    assert f"Calibration slope over follow-up (model) {slope:.3f}" in text


def test_a_result_by_group_has_no_page():
    result = sr.cross_validate(sr.CoxPH(), X, Y, 1, repeats=1, by=DATA["weight"] > 1)
    with pytest.raises(ValueError, match="Leave out `by`"):
        result.report()


@pytest.mark.parametrize("measure", ["auc", "brier"])
def test_out_of_fold_predictions_keep_their_folds_in_a_report(measure):
    predicted = sr.cross_validate(sr.CoxPH(), X, Y, 1, measures=[measure], repeats=2).predicted()
    report = evaluate(DATA | predicted, scores="model", omit=["over-time", "roc"])
    assert report.auc.se == sr.auc(Y, predicted, 1).se
    assert report.concordance[0].se == sr.concordance(Y, predicted, tau=1).se
    assert "model was predicted out of fold (repeat 0 of 2)." in Page(report)["answer"]
