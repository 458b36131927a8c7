"""Whether censoring or late entry depends on a score: a test, and a hazard ratio.

Both use the score's ranks. Like the AUC, those ignore the score's scale, and they give no
outlier leverage.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from survroc._base.types import Array
from survroc._data.factor import Strata
from survroc._hazards.cox_fit import ConvergenceError, CoxFit, Likelihood
from survroc._hazards.dependence import DependenceTest
from survroc._hazards.risk_sets import RiskSets
from survroc._inference.distributions import normal_quantile
from survroc._workflows.diagnostics.findings import DEPENDS, NOT_TESTED, PASSED
from survroc._workflows.diagnostics.inquiry import Inquiry, censored_by, standard_error

_NO_VARIATION = 1e-12
_CLOSE_ENOUGH = 0.01
_NOBODY = "not tested: nobody is censored, or enters late, by this time"
_DIVERGES = "no hazard ratio: the Cox model does not converge"
_CONSTANT = "no hazard ratio: the score does not vary among those at risk"
_SEPARATES = "no hazard ratio: the score separates them from the rest"


class Trend(NamedTuple):
    score: str
    time: float
    process: str
    n_censored: int
    log_hazard_ratio: float
    se: float
    lower: float
    upper: float
    p_value: float
    p_after_weighting: float
    verdict: str
    note: str


def trends(inquiry: Inquiry, each: Callable[..., Any]) -> dict[int, list[Trend]]:
    """The tests up to the last defined horizon, or up to each that has scores of its own.

    Every significant one has the verdict `DEPENDS`, whatever the weights allow for.
    """
    study, scores = inquiry.study, len(inquiry.estimate)
    horizons = np.flatnonzero(inquiry.defined.any(axis=0)).tolist()
    if len(study.scores.layers) == 1 and horizons:
        horizons = [horizons[study.times[horizons].argmax()]]
    processes, entry = ["censoring"], study.cohort.entry
    if entry is not None and not study.cohort.is_start_stop:
        # Who enters late and how late they enter can pull in opposite directions.
        processes += ["entry"] if entry.all() else ["entry", "late_entry"]
    significance = inquiry.significance / max(len(horizons) * scores * len(processes), 1)
    rows: dict[int, list[Trend]] = {h: [] for h in horizons}
    for h in horizons:
        for name in processes:
            rows[h] += each(partial(_Process(inquiry, name, h).row, significance), scores)
    return rows


class _Process:
    """The censorings up to a horizon, or the entries. Row i of `_sets` is the cohort's `_order[i]`.

    Under the name "late_entry", those who were there from the start are left out.
    """

    def __init__(self, inquiry: Inquiry, name: str, h: int) -> None:
        self._inquiry, self._name, self._h = inquiry, name, h
        cohort, time = inquiry.study.cohort, inquiry.last_time_used(h)
        self._strata = cohort.strata if inquiry.late_entry else None
        self._order: Array | slice = slice(None)
        if name == "censoring":
            flagged, weight = censored_by(cohort, time), cohort.weight
            self._sets = RiskSets.of(cohort, flagged, self._strata)
        else:
            entry = np.asarray(cohort.entry)
            flagged = (entry > 0) & (entry <= time)
            weight = cohort.weight * (entry > 0 if name == "late_entry" else 1)
            # With time run backwards, an entry is an event among all who are then observed.
            ticks = np.unique(np.append(entry, cohort.time), return_inverse=True)[1]
            stop, start = (ticks.max() + 1.0 - ticks).reshape(2, -1)
            rows = self._order = stop.argsort()
            strata = Strata(cohort.size, self._strata and self._strata.take(rows))
            self._sets = RiskSets(stop[rows], flagged[rows], weight[rows], strata, start[rows])
        self._test = DependenceTest(cohort, flagged, weight, entering=name != "censoring")

    def row(self, significance: float, k: int) -> Trend:
        study, (effect, se, p_value, note) = self._inquiry.study, self._trend(k)
        # Wide enough that the limits exclude 0 only if the test does.
        error = np.fmax(se, np.divide(abs(effect), normal_quantile(1 - p_value)))
        margin = normal_quantile(1 - significance) * error
        verdict = NOT_TESTED if np.isnan(p_value) else DEPENDS if p_value < significance else PASSED
        what = study.scores.names[k], study.times[self._h], self._name, len(self._sets.failures)
        values = effect, se, effect - margin, effect + margin, p_value
        return Trend(*what, *values, np.nan, verdict, note)

    def _trend(self, k: int) -> tuple[float, float, float, str]:
        """The log hazard ratio for one standard deviation, its error, the p-value and a note."""
        sets, quantiles = self._sets, self._inquiry.quantiles(k, self._h)
        if not len(sets.failures):
            return np.nan, np.nan, np.nan, _NOBODY
        ranks = quantiles[self._order, None] - 0.5
        null = Likelihood(sets, ranks, np.zeros(1))
        if not null.information[0, 0] > _NO_VARIATION * sets.mean_weight.sum():
            return np.nan, np.nan, np.nan, _CONSTANT
        error, clustering = self._error(null)
        within = self._strata.codes if self._strata else None
        p_value = self._test.p_value(quantiles, within, clustering)
        # A first Newton step is wrong by about its square, so in a large cohort it is often enough.
        mean, square = (np.average(ranks[:, 0] ** power, weights=sets.weight) for power in (1, 2))
        spread = np.sqrt(square - mean**2)
        step, se = np.array([null.gradient[0], error]) * spread / null.information[0, 0]
        if step**2 < _CLOSE_ENOUGH * se and se < _CLOSE_ENOUGH:
            return step, se, p_value, ""
        try:
            fit = CoxFit(sets, ranks, ["the score"])
        except ConvergenceError:
            return np.nan, np.nan, p_value, _DIVERGES
        if fit.aliased or fit.separated:
            return np.nan, np.nan, p_value, _CONSTANT if fit.aliased else _SEPARATES
        se = self._error(fit.optimum)[0] / fit.optimum.information[0, 0]
        return fit.optimum.beta[0], se, p_value, ""

    def _error(self, at: Likelihood) -> tuple[float, float]:
        """The sandwich error of the likelihood's gradient, and the factor by which clusters raise
        its variance. It runs small with few censorings, so the model's own error is a floor."""
        cohort = self._inquiry.study.cohort
        residuals, weight = np.empty(cohort.size), at.sets.own_weight
        residuals[self._order] = at.residuals[:, 0]
        sandwich = standard_error(cohort, residuals)
        floor = np.sqrt(at.information[0, 0] * (weight @ weight) / weight.sum())
        clustering = np.fmax(sandwich**2 / (residuals @ residuals), 1) if cohort.cluster else 1
        return float(max(sandwich, floor)), float(clustering)
