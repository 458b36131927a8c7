"""Kaplan–Meier censoring weights, overall or within strata."""

from functools import partial
from typing import Any

import numpy as np

from survroc._base.types import Array, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores
from survroc._data.strata import Strata
from survroc._hazards.censoring import Censoring, Fitted, Fitter, Spans
from survroc._hazards.external import External, stratum_in_training
from survroc._hazards.hazard_kernels import (
    hazard_gradient,
    hazard_influence,
    product_limit,
    product_limit_jumps,
)


class KaplanMeier(Censoring):
    """Censoring that is independent of the outcome and the score, overall or within strata.

    Parameters
    ----------
    strata : column, optional
        A label for each subject, such as the study site. Each stratum gets its own curve.
    """

    def __init__(self, strata: Any = None) -> None:
        self._strata = strata

    def fitted_on(self, surv: Any, *, strata: Any = None, weights: Any = None) -> Censoring:
        """Estimate G on other subjects, such as a training set. Errors then hold G fixed.

        Pass those subjects' `strata` if this model has strata. After their last follow-up, G keeps
        its last value.
        """
        training = Cohort(surv, weights)
        fit = KaplanMeierFit(training, read_strata(strata, training), training.weight)
        return _Pretrained(fit, self._strata)

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        return partial(_fit, cohort, read_strata(self._strata, cohort))


def _fit(cohort: Cohort, strata: Strata, scores: Scores, weight: Floats) -> Fitted:
    return KaplanMeierFit(cohort, strata, weight)


def read_strata(strata: Any, cohort: Cohort) -> Strata:
    return Strata(cohort.size, None if strata is None else cohort.grouping(strata, "strata"))


class KaplanMeierFit(Fitted):
    fixed = False
    refitted = True

    def __init__(self, cohort: Cohort, strata: Strata, weight: Floats) -> None:
        self.cohort, self.strata, self._weight = cohort, strata, weight
        self.marginal = strata.count == 1
        within = "" if self.marginal else f" within {strata.count} strata"
        self.description = f"Kaplan–Meier{within}"
        self._later, self.at_exit = np.empty((2, cohort.size))
        product_limit(strata.rows, strata.starts, cohort.status, weight, self._later, self.at_exit)

    def at(self, horizon: float) -> Floats:
        return self.strata.each_row(self.at_exit, self.cohort.split(horizon), 1.0)

    def at_each(self, horizons: Floats) -> Floats:
        return self.predict(self.strata.codes[:1], horizons)

    def predict(self, stratum: Array, times: Floats) -> Floats:
        split = self.cohort.time.searchsorted(times, "right")
        return self.strata.latest(self.at_exit, stratum, split, 1.0)

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        risk, own, exposure = self._jumps
        layout, out = (*self.strata.cut_at(spans.stop), spans.start), np.empty(d_case.shape)
        hazard_gradient(*layout, spans.split, risk, d_case, d_non_case, out)
        hazard_influence(*layout, own, exposure, self._weight, d_case, d_non_case, out)
        return out

    @lazy
    def _jumps(self) -> tuple[Floats, Floats, Floats]:
        own, exposure = np.empty((2, self.cohort.size))
        product_limit_jumps(self.cohort.status, self._weight, self._later, own, exposure)
        return np.ones(len(own)), own, exposure


class _Pretrained(Censoring):
    def __init__(self, fit: KaplanMeierFit, strata: Any) -> None:
        self._fit, self._strata = fit, strata

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        stratum = stratum_in_training(read_strata(self._strata, cohort), self._fit.strata)
        return External(cohort, partial(self._fit.predict, stratum), self._fit).unchanged
