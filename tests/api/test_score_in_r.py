"""Frozen values from R's riskRegression::Score, with a test for the cause of each difference."""

from functools import cache

import numpy as np
import pytest

import survroc as sr
from tests.reference import brute, cohorts, martingale
from tests.reference.samples import assert_close, outcome

FROZEN = cohorts.frozen()
UNTIED, TIED = ["untied", "untied_competing"], ["lung", "gbsg", "mgus2"]
# No event shares a time with a censoring in these, but censorings still do with each other.
SHIFTED = [f"{name}_shifted" for name in TIED]
# R stops its Cox iterations about this far from the optimum.
COX = 1e-7
METRICS = pytest.mark.parametrize("metric", ["auc", "brier"])


class Case:
    """One frozen entry, with its cohort."""

    def __init__(self, metric, cohort, model):
        self.metric, self.entry = metric, FROZEN[metric][f"{cohort}/{model}"]
        self.data = cohorts.load(cohort)
        self.time, self.status = self.data["time"], self.data["status"]
        self.surv, self.w = outcome(self.time, self.status), np.ones(len(self.time))
        covariates = {name: self.data[name] for name in self.entry["covariates"]}
        self.censoring = sr.CoxCensoring(covariates, False) if covariates else sr.KaplanMeier()

    def ours(self, censoring=None):
        scores = {name: self.data[name] for name in self.entry["scores"]}
        run = getattr(sr, self.metric)
        return run(self.surv, scores, self.entry["times"], censoring=censoring or self.censoring)

    def theirs(self, field, scores=None):
        """Shaped (scores, times)."""
        rows, scores = self.entry["estimates"], scores or self.entry["scores"]
        return np.array([[row[field] for row in rows if row["score"] == s] for s in scores])

    def contrast(self, field):
        """R subtracts the first score from the second."""
        return np.array(
            [[row[field] for row in self.entry["contrasts"] if row["second"] != "null"]]
        )

    def errors(self, form, G):
        """The errors of each score, then of their difference, in a martingale form."""
        slope = getattr(martingale, f"{self.metric}_slope")
        columns = []
        for t in self.entry["times"]:
            weights = brute.ipcw(self.time, self.status, self.w, G, t)
            first, second = (slope(*weights, self.data[name]) for name in self.entry["scores"])
            columns.append([form.error(each, t) for each in (first, second, first - second)])
        return np.transpose(columns)

    def rows(self, field):
        return np.array([row[field] for row in self.entry["rows"]])

    def accuracy(self):
        score, time = self.data[self.entry["score"]], self.entry["time"]
        return sr.roc(self.surv, score, time, censoring=self.censoring).at(self.rows("threshold"))


@cache
def cox_form(cohort, ties_once):
    case = Case("auc", cohort, "cox")
    X = cohorts.design_matrix(case.data, case.entry["covariates"])
    return martingale.Cox(case.time, case.status, X, ties_once=ties_once)


def our_errors(case):
    result = case.ours()
    return np.vstack([result.se, result.contrasts().se])


def their_errors(case):
    return np.vstack([case.theirs("se"), case.contrast("se")])


@METRICS
@pytest.mark.parametrize(
    ("cohort", "model", "tolerance"),
    [(name, "km", 1e-12) for name in UNTIED + TIED + SHIFTED]
    + [(name, "cox", COX) for name in UNTIED + SHIFTED],
)
def test_estimates_and_contrasts(metric, cohort, model, tolerance):
    case = Case(metric, cohort, model)
    result = case.ours()
    assert_close(result.estimate, case.theirs("estimate"), tolerance)
    assert_close(result.contrasts().estimate, -case.contrast("delta"), tolerance)


@pytest.mark.parametrize("cohort", UNTIED)
@pytest.mark.parametrize(("metric", "model"), [("auc", "km"), ("auc", "cox"), ("brier", "cox")])
def test_errors_and_p_values_on_untied_times(metric, model, cohort):
    case = Case(metric, cohort, model)
    assert_close(our_errors(case), their_errors(case), 1e-8)
    contrast = case.ours().contrasts()  # A p-value magnifies an estimate's error by 1 / se.
    assert_close(contrast.p_value * contrast.se, case.contrast("p") * contrast.se, COX)


@METRICS
@pytest.mark.parametrize("cohort", UNTIED + TIED)
def test_score_linearises_kaplan_meier_as_a_hazard(metric, cohort):
    case = Case(metric, cohort, "km")
    G = brute.kaplan_meier(case.time, case.status, case.w)
    for nelson_aalen, errors in [(True, their_errors(case)), (False, our_errors(case))]:
        form = martingale.KaplanMeier(case.time, case.status, nelson_aalen=nelson_aalen)
        assert_close(errors, case.errors(form, G), 1e-12)


@METRICS
@pytest.mark.parametrize("cohort", TIED)
def test_score_keeps_tied_events_at_risk_in_its_cox_model(metric, cohort):
    case, G = Case(metric, cohort, "cox"), cox_form(cohort, True).G
    table = np.column_stack([G.at(t) for t in case.entry["times"]])
    kept = sr.CensoringProbabilities(G.before(case.time), table)
    assert_close(case.ours(kept).estimate, case.theirs("estimate"), COX)
    assert np.abs(case.ours().estimate - case.theirs("estimate")).max() > 100 * COX


@METRICS
@pytest.mark.parametrize("cohort", TIED + SHIFTED)
def test_score_counts_tied_censorings_once_in_its_cox_errors(metric, cohort):
    case, form = Case(metric, cohort, "cox"), cox_form(cohort, True)
    assert_close(case.errors(form, form.G), their_errors(case), 1e-8)


def test_counting_every_tied_censoring_closes_the_gap():
    """What is left is Breslow's form of the influence, for a fit by Efron's rule."""
    case, form = Case("auc", "gbsg_shifted", "cox"), cox_form("gbsg_shifted", False)
    gap = np.abs(our_errors(case) - their_errors(case)).max()
    assert gap > 5e-4
    assert np.abs(our_errors(case) - case.errors(form, form.G)).max() < gap / 100
    assert case.theirs("se")[0].round(6).tolist() == [0.025092, 0.028900]


@pytest.mark.parametrize("cohort", UNTIED + TIED)
def test_null_model_and_ipa(cohort):
    case = Case("brier", cohort, "km")
    result = case.ours()
    assert_close(result.null().estimate, case.theirs("estimate", ["null"]), 1e-12)
    assert_close(result.ipa().estimate, case.theirs("ipa"), 1e-12)


@pytest.mark.parametrize("cohort", UNTIED)
def test_scores_null_model_ignores_the_censoring_model(cohort):
    """Its null risk is always Kaplan–Meier's, and its error holds that risk fixed."""
    case = Case("brier", cohort, "cox")
    G, times = brute.kaplan_meier(case.time, case.status, case.w), case.entry["times"]
    risk = np.outer(
        case.w, [brute.event_share(case.time, case.status, case.w, G, t) for t in times]
    )
    null = sr.brier(case.surv, risk, times, censoring=case.censoring)
    assert_close(null.estimate, case.theirs("estimate", ["null"]), COX)
    assert_close(null.se, case.theirs("se", ["null"]), COX)
    assert_close(1 - case.ours().estimate / null.estimate, case.theirs("ipa"), COX)
    assert (null.null().estimate < null.estimate).all()


@pytest.mark.parametrize("cohort", UNTIED + TIED)
def test_cutpoints(cohort):
    case = Case("cutpoints", cohort, "km")
    table = case.accuracy()
    ours = {"tpr": table.sensitivity, "fpr": 1 - table.specificity, "ppv": table.ppv}
    for name, values in (ours | {"npv": table.npv}).items():
        assert_close(values, case.rows(name), 1e-12)


@pytest.mark.parametrize("cohort", UNTIED)
def test_cutpoint_errors(cohort):
    case = Case("cutpoints", cohort, "km")
    table = case.accuracy()
    for ours, theirs in {
        "sensitivity": "tpr",
        "specificity": "fpr",
        "ppv": "ppv",
        "npv": "npv",
    }.items():
        assert_close(table[f"{ours}_se"], case.rows(f"{theirs}_se"), 1e-7)


@pytest.mark.parametrize("cohort", UNTIED)
def test_scores_cutpoints_take_cox_weights_to_sum_to_n(cohort):
    """That holds for Kaplan–Meier alone. It enters its NPV and the error of its specificity."""
    case = Case("cutpoints", cohort, "cox")
    table, G = case.accuracy(), cox_form(cohort, False).G
    for ours, theirs in {"sensitivity": "tpr", "ppv": "ppv"}.items():
        assert_close(table[ours], case.rows(theirs), COX)
        assert_close(table[f"{ours}_se"], case.rows(f"{theirs}_se"), COX)
    assert_close(1 - table.specificity, case.rows("fpr"), COX)

    cases, controls = brute.ipcw(case.time, case.status, case.w, G, case.entry["time"])
    positive, n = case.data[case.entry["score"]] > table.threshold[:, None], len(cases)
    negatives = ~positive @ (cases + controls) / (n - positive @ (cases + controls))
    assert_close(table.npv * negatives, case.rows("npv"), COX)
    assert_close(
        table.specificity_se * controls.sum() / (n - cases.sum()), case.rows("fpr_se"), COX
    )


def test_scores_error_depends_on_the_codes_of_the_causes():
    case, swapped = Case("auc", "untied_competing", "km"), FROZEN["variants"]["swapped_causes"]
    surv = sr.Surv.competing(case.time, np.array([0, 2, 1])[case.status], cause=2)
    result = sr.auc(surv, case.data["score_a"], 7, censoring=case.censoring)
    assert_close(result.estimate, swapped["estimate"], 1e-12)
    assert_close(result.se, case.theirs("se")[0, -1], 1e-8)
    assert swapped["se"] > 2 * result.se.item()


def test_scores_kaplan_meier_ignores_covariates():
    case = Case("auc", "untied_competing", "km")
    theirs = FROZEN["variants"]["km_with_covariates"]["estimate"]
    assert_close(case.ours().estimate[0, -1], theirs, 1e-12)
    assert abs(case.ours(sr.KaplanMeier(case.data["group"])).estimate[0, -1] - theirs) > 1e-4
