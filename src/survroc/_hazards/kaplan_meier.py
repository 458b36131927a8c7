"""Kaplan–Meier censoring weights, overall or within strata, with or without delayed entry."""

from functools import partial
from typing import Any

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats, Rows, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Strata
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import (
    Censoring,
    Fitted,
    Fitter,
    InverseChance,
    Spans,
    Steps,
    Tiers,
    Traits,
    within_strata,
)
from survroc._hazards.delayed_entry import Entries
from survroc._hazards.elsewhere import FittedElsewhere, Pretrained, training_cohort
from survroc._hazards.hazard_influence import hazard_gradient, hazard_influence


class KaplanMeier(Censoring):
    """Censoring that is independent of the outcome and the score, overall or within strata.

    This is the model of R's riskRegression and timeROC, and of scikit-survival, so it reproduces
    their figures. It is biased when censoring depends on the score, which `ByScore` allows.

    Parameters
    ----------
    strata : column, optional
        A label for each subject, such as the study site. Each stratum gets its own curve. This
        changes the weights alone: to compare subjects within a site, use `within=`.

    References
    ----------
    Kaplan and Meier (1958). Nonparametric estimation from incomplete observations. *Journal of the
    American Statistical Association* 53, 457–481.
    """

    def __init__(self, strata: Any = None) -> None:
        self._strata = strata

    @property
    def _traits(self) -> Traits:
        columns = self._strata is not None
        return Traits(
            "ignored", "product limit", columns, landmarks=True, delayed_entry=True, any_time=True
        )

    def fitted_on(self, surv: Any, *, strata: Any = None, weights: Any = None) -> Censoring:
        """Estimate G on other subjects, such as a training set. Errors then hold G fixed.

        Pass those subjects' `strata` if this model has strata. After their last follow-up, G keeps
        its last value.
        """
        training = training_cohort(surv, weights, strata)
        fit = KaplanMeierFit(training, Strata(training.size, training.strata), training.weight)
        return _Pretrained(self, fit)

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        if cohort.entry is not None:
            return Entries(cohort).by_stratum
        return partial(_fit, cohort, Strata(cohort.size, cohort.strata))


def _fit(cohort: Cohort, strata: Strata, scores: Scores, weight: Floats) -> Fitted:
    return KaplanMeierFit(cohort, strata, weight)


def product_limit(leaving: Floats, staying: Floats, strata: Strata | None = None) -> Floats:
    """The Kaplan–Meier curve just after each time: Π staying / (leaving + staying).

    Each argument has a value for each time, in order. The curve starts afresh in each stratum, and
    stands still while nobody is at risk.
    """
    strata, curve = strata or Strata(len(leaving)), np.empty(len(leaving))
    _multiply_out(strata.rows, strata.starts, leaving, staying, curve)
    return curve


class KaplanMeierFit(InverseChance):
    fixed = False
    refitted = True

    def __init__(self, cohort: Cohort, strata: Strata, weight: Floats) -> None:
        self.cohort, self.strata, self.weight = cohort, strata, weight
        self.marginal = strata.count == 1
        self.description = f"Kaplan–Meier{within_strata(strata.count)}"
        # Events precede censorings at a tied time, so a censoring's risk set is the rest of its
        # stratum. Tied censorings are taken one by one, which gives the same product.
        self._later = np.empty(cohort.size)
        _sum_later(strata.rows, strata.starts, weight, self._later)
        self._after = product_limit(weight * (cohort.status == CENSORED), self._later, strata)
        self.observed_at_exit = self._after

    def observed(self, horizon: float) -> Floats:
        split = self.cohort.split(horizon)
        if self.marginal:
            return self._after[None, split - 1 : split] if split else np.ones((1, 1))
        return self.strata.each_row(self._after, split, 1.0)[None]

    def predict(self, stratum: Array, times: Floats) -> Floats:
        split = self.cohort.time.searchsorted(times, "right")
        return self.strata.latest(self._after, stratum, split, 1.0)

    def tiers(self, horizons: Floats, splits: Array) -> Tiers | None:
        if not self.marginal:
            return None
        return Tiers.single(self.cohort.size, np.where(splits, self._after[splits - 1], 1.0))

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        layout, out = (*self.strata.cut_at(spans.stop), spans.start), np.empty(d_case.shape)
        hazard_gradient(*layout, spans.split, self._equal_risks, d_case, d_non_case, out)
        hazard_influence(*layout, *self._jumps, self.weight, d_case, d_non_case, out)
        return out

    def steps(self) -> Steps:
        return Steps.of_strata(1 + self._jumps[0], self.strata.factor)

    def through_steps(self, d_jump: Floats) -> Floats:
        count = len(d_jump)
        out, none = d_jump[None].copy(), np.zeros((1, count))
        layout = *self.strata.cut_at(count), count
        hazard_influence(*layout, *self._jumps, self.weight, none, none, out)
        return np.asarray(out[0])

    @lazy
    def _equal_risks(self) -> Floats:
        return np.ones(self.cohort.size)

    @lazy
    def _jumps(self) -> tuple[Floats, Floats]:
        own, exposure = np.empty((2, self.cohort.size))
        _product_limit_jumps(self.cohort.status, self.weight, self._later, own, exposure)
        return own, exposure


@kernel
def _sum_later(rows: Rows, starts: Array, weight: Floats, later: Floats) -> None:
    for s in range(len(starts) - 1):
        total = 0.0
        for j in rows[starts[s] : starts[s + 1]][::-1]:
            later[j] = total
            total += weight[j]


@kernel
def _multiply_out(
    rows: Rows, starts: Array, leaving: Floats, staying: Floats, curve: Floats
) -> None:
    for s in range(len(starts) - 1):
        product = 1.0
        for j in rows[starts[s] : starts[s + 1]]:
            at_risk = leaving[j] + staying[j]
            if at_risk > 0:
                product *= staying[j] / at_risk
            curve[j] = product


@kernel
def _product_limit_jumps(
    status: Array, weight: Floats, later: Floats, own: Floats, exposure: Floats
) -> None:
    """Inputs for `hazard_influence`: a censoring adds log(1 + its weight / later) to −log G."""
    for j in range(len(status)):
        ratio = weight[j] * (status[j] == CENSORED) / later[j]
        own[j] = ratio if later[j] > 0 else 0.0
        exposure[j] = ratio / (later[j] + weight[j]) if later[j] > 0 else 0.0


class _Pretrained(Pretrained):
    def __init__(self, model: KaplanMeier, fit: KaplanMeierFit) -> None:
        super().__init__(model, fit.cohort)
        self._fit = fit

    def _fitter(self, cohort: Cohort, stratum: Array) -> Fitter:
        return partial(FittedElsewhere, cohort, partial(self._fit.predict, stratum), self._fit)
