"""Whether censoring depends on a score: a Cox model of censoring on its ranks.

Like the AUC, ranks ignore the score's scale, and they give no outlier leverage.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from survroc._base.types import Flags, Floats
from survroc._data.factor import Strata
from survroc._data.surv import CENSORED, EVENT
from survroc._hazards.cox_fit import ConvergenceError, CoxFit, Likelihood
from survroc._hazards.risk_sets import RiskSets
from survroc._inference.freedom import two_sided
from survroc._inference.sampling import by_unit, correction, lengths
from survroc._weights.cases import Windows
from survroc._weights.study import Study

_NO_VARIATION = 1e-12


class Dependence(NamedTuple):
    score: str
    time: float
    n_censored: int
    log_hazard_ratio: float
    se: float
    p_value: float
    p_after_weighting: float
    note: str


def dependence(study: Study, defined: Flags, trends: Floats) -> Iterator[Dependence]:
    """A test for each score up to the last defined horizon, or at each that has its own scores.

    `trends`, shaped (scores, horizons), holds the p-values for what the weights leave unexplained.
    """
    horizons = np.flatnonzero(defined)
    if len(study.scores.layers) == 1 and len(horizons):
        trends = np.minimum(len(horizons) * np.fmin.reduce(trends, axis=1, keepdims=True), 1)
        trends = trends.repeat(len(defined), axis=1)
        horizons = horizons[[study.times[horizons].argmax()]]
    included = "the censoring model includes the score" if study.censoring._uses_scores else ""
    for h in horizons.tolist():
        scores, time = study.scores.at(h), float(study.times[h])
        sets = _risk_sets(study, time)
        for k, name in enumerate(scores.names):
            ranks = scores.quantile(k, study.weight)
            estimate, se, note = _effect(study, sets, ranks)
            p_value = _test(study, sets, ranks)
            count = len(sets.failures)
            yield Dependence(
                name, time, count, estimate, se, p_value, trends[k, h], note or included
            )


def _risk_sets(study: Study, horizon: float) -> RiskSets:
    """Only the censorings that enter a weight count.

    Later ones cannot bias the AUC, and a common end of follow-up would dilute the test.
    """
    cohort, stop = study.cohort, study.cohort.split(horizon)
    if isinstance(study.cases, Windows):
        window = cohort.status[: cohort.split(horizon + study.cases.half_width(horizon))]
        stop = int(np.flatnonzero(window == EVENT).max(initial=stop))
    counts = cohort.status == CENSORED
    counts[stop:] = False
    return RiskSets(cohort.time, counts, study.weight, Strata(cohort.size))


def _test(study: Study, sets: RiskSets, ranks: Floats) -> float:
    """The p-value of the score test (log-rank for trend). Unlike Wald's, it survives separation."""
    null = Likelihood(sets, ranks[:, None] - 0.5, np.zeros(1))
    information = null.information[0, 0]
    if not information > _NO_VARIATION * sets.mean_weight.sum():
        return np.nan
    se = _error(study, null)
    return float(two_sided(null.gradient / se)[0])


def _effect(study: Study, sets: RiskSets, ranks: Floats) -> tuple[float, float, str]:
    """The log hazard ratio for one standard deviation and its error, or why there is none."""
    if not len(sets.failures):
        return np.nan, np.nan, "not tested: nobody is censored by this time"
    try:
        fit = CoxFit(sets, ranks[:, None], ["the score"])
    except ConvergenceError:
        return np.nan, np.nan, "no hazard ratio: the Cox model of censoring does not converge"
    if fit.aliased:
        return np.nan, np.nan, "no hazard ratio: the score does not vary among those at risk"
    if fit.separated:
        return np.nan, np.nan, "no hazard ratio: the score separates the censored from the rest"
    information = fit.optimum.information[0, 0]
    se = _error(study, fit.optimum) / information
    return fit.optimum.beta[0], se, ""


def _error(study: Study, at: Likelihood) -> float:
    """Of the likelihood's gradient: the sandwich error, which respects weights and clusters.

    It runs small with few censorings, so the model's own error is a floor.
    """
    sandwich = lengths(by_unit(study.cohort, at.residuals.T))[0] * correction(study.cohort)
    weight = at.sets.weight[at.sets.failures]
    return float(max(sandwich, np.sqrt(at.information[0, 0] * (weight @ weight) / weight.sum())))
