"""Kaplan–Meier censoring weights, overall or within strata, with or without delayed entry."""

from functools import partial
from typing import Any

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._data.cohort import Cohort
from survroc._data.factor import Strata
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import (
    Censoring,
    Fitter,
    InverseChance,
    Spans,
    Steps,
    Tiers,
    Traits,
    within_strata,
)
from survroc._hazards.delayed_entry import by_stratum
from survroc._hazards.elsewhere import Curve, Pretrained
from survroc._hazards.passing_on import Derivatives, Limits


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
        return Pretrained(self, surv, weights, _strata=strata)

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        if cohort.entry is not None:
            return partial(by_stratum, cohort)
        return partial(KaplanMeierFit, cohort, Strata(cohort.size, cohort.strata))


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

    def __init__(self, cohort: Cohort, strata: Strata, scores: Scores, weight: Floats) -> None:
        self.cohort, self.strata, self.weight = cohort, strata, weight
        self.marginal = strata.count == 1
        self.description = f"Kaplan–Meier{within_strata(strata.count)}"
        # Events precede censorings at a tied time, so a censoring's risk set is the rest of its
        # stratum. Tied censorings are taken one by one, which gives the same product.
        self._heirs, self._censored = np.empty(cohort.size), cohort.status == CENSORED
        _sum_later(strata.rows, strata.starts, weight, self._heirs)
        self.observed_at_exit = product_limit(weight * self._censored, self._heirs, strata)

    def observed(self, horizon: float) -> Floats:
        split = self.cohort.split(horizon)
        if self.marginal:
            return self.observed_at_exit[None, split - 1 : split] if split else np.ones((1, 1))
        return self.strata.each_row(self.observed_at_exit, split, 1.0)[None]

    def curves(self, model: KaplanMeier, others: Cohort, stratum: Array, scores: Scores) -> Curve:
        return partial(self._predict, stratum)

    def tiers(self, horizons: Floats, splits: Array) -> Tiers | None:
        observed = np.where(splits, self.observed_at_exit[splits - 1], 1.0)
        return Tiers.single(self.cohort.size, observed) if self.marginal else None

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        return self._carry_back((d_case, d_non_case, np.empty(0)), spans[:3])

    def steps(self) -> Steps:
        jump = 1 + self.weight * self._censored / np.where(self._heirs > 0, self._heirs, np.inf)
        return Steps.of_strata(jump, self.strata.factor)

    def through_steps(self, d_jump: Floats) -> Floats:
        n, none = len(d_jump), np.zeros((1, len(d_jump)))
        return np.asarray(self._carry_back((none, none, d_jump), (n, n, n))[0])

    def _predict(self, stratum: Array, times: Floats) -> Floats:
        split = self.cohort.time.searchsorted(times, "right")
        return self.strata.latest(self.observed_at_exit, stratum, split, 1.0)

    def _carry_back(self, derivatives: Derivatives, spans: Limits) -> Floats:
        weights, out = (self.weight, self._heirs, self._censored), np.empty(derivatives[0].shape)
        _carry_back(self.strata.cut_at(spans[2]), weights, derivatives, spans, out)
        return out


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
def _carry_back(
    layout: tuple[Rows, Array, Array],
    weights: tuple[Floats, Floats, Flags],
    derivatives: Derivatives,
    spans: Limits,
    out: Floats,
) -> None:
    """The gains and losses that `passing_on` derives, for groups that are never joined.

    A stratum at a time, the running sums stay in the CPU's registers, so that calls take about a
    fifth less time. From `cuts[s]` on, stratum s has only controls.
    """
    (rows, starts, cuts), (weight, heirs, censored) = layout, weights
    (d_case, d_non_case, d_jump), (first_non_case, horizon, _) = derivatives, spans
    for k in range(len(out)):
        for s in range(len(cuts)):
            early, controls = rows[starts[s] : cuts[s]], rows[cuts[s] : starts[s + 1]]
            d_cases = d_non_cases = loss = 0.0
            for j in controls:
                d_non_cases += d_non_case[k, j]
            for j in early[::-1]:  # `out` gets each gain, for each unit of the heirs' weight.
                d_later = d_cases + d_non_cases if j < horizon else d_cases
                lost, later = weight[j] * censored[j], heirs[j]
                per_heir = lost / (lost + later) / later if later > 0 else 0.0
                out[k, j] = (d_later + d_jump[j] if len(d_jump) else d_later) * per_heir
                d_cases += d_case[k, j]
                d_non_cases += d_non_case[k, j] if j >= first_non_case else 0.0
            for j in early:
                own = d_case[k, j] + (d_non_case[k, j] if j >= first_non_case else 0.0)
                per_weight = out[k, j]
                out[k, j] = own + per_weight * heirs[j] - weight[j] * loss
                loss += per_weight
            for j in controls:
                out[k, j] = d_non_case[k, j] - weight[j] * loss
