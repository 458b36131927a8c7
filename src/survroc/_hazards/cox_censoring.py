"""Censoring weights from a Cox model: G(t | Z) = exp(−H(t) · risk(Z))."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from survroc._base.types import Array, Floats, lazy
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding
from survroc._data.scores import Scores, read_scores
from survroc._data.strata import Strata
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import Censoring, Fitted, Fitter, Spans
from survroc._hazards.cox_fit import ConvergenceError, CoxFit, each_once
from survroc._hazards.external import External, stratum_in_training
from survroc._hazards.hazard_kernels import hazard_gradient, hazard_influence
from survroc._hazards.kaplan_meier import read_strata
from survroc._hazards.predictors import Predictors
from survroc._hazards.products import across_columns, down_rows
from survroc._hazards.risk_sets import RiskSets

CENSORINGS_PER_COEFFICIENT = 5
_CLOSING_COUNT, _CLOSING_SHARE = 10, 0.1


class CoxCensoring(Censoring):
    """Censoring that depends on covariates and the scores through proportional hazards.

    Columns that are linear in the columns before them are dropped, and the result lists them.

    Parameters
    ----------
    covariates : frame, dict, matrix or column, optional
        Numeric or categorical, one row for each subject.
    include_scores : bool
        Whether the scores are covariates too. The weights are biased if censoring depends on a
        score that the model leaves out.
    strata : column, optional
        A label for each subject. Each stratum gets its own baseline hazard.
    common_end : bool
        Whether follow-up closed for everyone at its last time, as in a five-year study. Those
        censorings are then left out of the model. Otherwise Efron's rule takes their tie for
        evidence that censoring ignores the covariates, which biases the weights.
    """

    _regresses = True

    def __init__(
        self,
        covariates: Any = None,
        include_scores: bool = True,
        *,
        strata: Any = None,
        common_end: bool = False,
    ) -> None:
        self._covariates, self._strata = covariates, strata
        self._uses_scores = columns.flag(include_scores, "include_scores")
        self._common_end = columns.flag(common_end, "common_end")

    def fitted_on(
        self,
        surv: Any,
        covariates: Any = None,
        *,
        scores: Any = None,
        strata: Any = None,
        weights: Any = None,
    ) -> Censoring:
        """Estimate G on other subjects, such as a training set. Errors then hold G fixed.

        Pass those subjects' `covariates`, `scores` and `strata`, wherever this model uses them.
        After their last follow-up, G keeps its last value.
        """
        if (covariates is None) != (self._covariates is None):
            raise ValueError("Give `covariates` both to the model and to `fitted_on`, or neither.")
        if (scores is None) == self._uses_scores:
            raise ValueError(
                "`fitted_on` needs the other subjects' `scores` exactly when the model includes "
                "scores. Pass them, or set `include_scores=False`."
            )
        training = Cohort(surv, weights)
        own = read_scores(scores, "scores", training, 1).layers[0] if self._uses_scores else None
        predictors = Predictors(training, covariates, self._uses_scores)
        layers = read_strata(strata, training)
        fit = CoxCensoringFit(training, layers, predictors, self._common_end, own, training.weight)
        return _Pretrained(self, fit, predictors.encoding, own.names if own else ())

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        predictors = Predictors(cohort, self._covariates, self._uses_scores)
        strata = read_strata(self._strata, cohort)
        return partial(CoxCensoringFit, cohort, strata, predictors, self._common_end)


class CoxCensoringFit(Fitted):
    fixed = False
    refitted = True

    def __init__(
        self,
        cohort: Cohort,
        strata: Strata,
        predictors: Predictors,
        common_end: bool,
        scores: Scores | None,
        weight: Floats,
    ) -> None:
        x, names = predictors.beside(scores)
        self.cohort, self.strata = cohort, strata
        censored, last = cohort.status == CENSORED, cohort.time.searchsorted(cohort.time[-1])
        if common_end:
            censored[last:] = False
        sets = RiskSets(cohort.time, censored, weight, strata)
        try:
            self.fit = CoxFit(sets, x, names)
        except ConvergenceError as error:
            raise type(error)(
                f"The censoring model failed, with {len(sets.failures)} censorings as its events "
                f"for {len(names)} coefficients. {error}"
            ) from None
        self.at_exit = np.exp(-self.fit.risk * self.fit.hazard)
        self.description = _describe(self.fit) + ", with a common end of follow-up" * common_end
        self.notes = _cautions(self.fit, int((sets.failures >= last).sum()))

    def at(self, horizon: float) -> Floats:
        return np.exp(-self.fit.risk * self._hazard_at(self.cohort.split(horizon)))

    def predict(self, stratum: Array, predictor: Floats, times: Floats) -> Floats:
        split = self.cohort.time.searchsorted(times, "right")
        hazard = self.strata.latest(self.fit.hazard, stratum, split, 0.0)
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(np.exp(-np.exp(predictor + np.log(hazard))))

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        fit, at = self.fit, self.fit.optimum
        start, split, stop = spans
        layout, out = (*self.strata.cut_at(stop), start), np.zeros(d_case.shape)
        hazard_gradient(*layout, split, fit.risk, d_case, d_non_case, out)

        # The coefficients move each subject's own risk, and the baseline through the risk sets.
        d_risk = np.zeros(d_case.shape)
        d_risk[:, split:] = d_non_case[:, split:]
        d_risk *= self._hazard_at(split)
        d_risk[:, start:split] = d_non_case[:, start:split] * fit.hazard[start:split]
        d_risk[:, :stop] += d_case[:, :stop] * fit.hazard[:stop]
        d_risk *= fit.risk
        d_beta = down_rows(d_risk, at.x) - down_rows(out[:, fit.sets.failures] * at.jump, at.means)
        del d_risk

        hazard_influence(*layout, *self._jumps, at.at_risk, d_case, d_non_case, out)
        out += across_columns(at.residuals, d_beta @ fit.covariance)
        return out

    def _hazard_at(self, split: int) -> Floats:
        return self.strata.each_row(self.fit.hazard, split, 0.0)

    @lazy
    def _jumps(self) -> tuple[Floats, Floats]:
        # Tied censorings act as one jump at their first row. Efron's rule has each of them only
        # partly at risk for it, so `own` gives back the part that was removed.
        sets, at = self.fit.sets, self.fit.optimum
        slope = at.jump / at.denominator
        removed = sets.tie_mean(slope * sets.removed) * sets.tie_size
        own, exposure = np.zeros((2, self.cohort.size))
        own[sets.failures] = sets.weight[sets.failures] * sets.tie_mean(1 / at.denominator)
        own[sets.failures] += at.at_risk[sets.failures] * removed
        first = sets.first_of_tie
        exposure[sets.failures[first]] = (sets.tie_mean(slope) * sets.tie_size)[first]
        return own, exposure


def _describe(fit: CoxFit) -> str:
    if not len(fit.sets.failures):
        return "Cox model (nobody is censored, so G is 1)"
    strata = f" within {fit.sets.strata.count} strata" if fit.sets.strata.count > 1 else ""
    aliased = [f"part of {name}" if name in fit.names else name for name in fit.aliased]
    dropped = f" (dropped as aliased: {each_once(aliased)})" if aliased else ""
    return f"Cox model on {each_once(fit.names) or 'no covariates'}{strata}{dropped}"


def _cautions(fit: CoxFit, at_last_time: int) -> tuple[str, ...]:
    notes = []
    censorings = len(fit.sets.failures)
    if censorings < CENSORINGS_PER_COEFFICIENT * len(fit.names):
        notes.append(
            f"too few censorings for the censoring model: {censorings} for "
            f"{len(fit.names)} coefficients"
        )
    if fit.names and at_last_time >= max(_CLOSING_COUNT, _CLOSING_SHARE * censorings):
        notes.append(
            f"{at_last_time:,} subjects are censored together at the last time, which biases the "
            "censoring model; if the study closed then, set `common_end=True`"
        )
    # A level in which nobody is censored has an infinite coefficient, but a sound limit: G = 1.
    if fit.separated:
        notes.append(f"separation in the censoring model on {each_once(fit.separated)}")
    return tuple(notes)


@dataclass(frozen=True)
class _Pretrained(Censoring):
    model: CoxCensoring
    fit: CoxCensoringFit
    encoding: Encoding | None
    score_names: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "_uses_scores", bool(self.score_names))

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        predictors = Predictors(cohort, self.model._covariates, self._uses_scores, self.encoding)
        stratum = stratum_in_training(read_strata(self.model._strata, cohort), self.fit.strata)
        return partial(self._predict, cohort, predictors, stratum)

    def _predict(
        self, cohort: Cohort, predictors: Predictors, stratum: Array, scores: Scores, weight: Floats
    ) -> Fitted:
        x, _ = predictors.beside(self._as_in_training(scores) if self._uses_scores else None)
        predict = partial(self.fit.predict, stratum, self.fit.fit.linear_predictor(x))
        return External(cohort, predict, self.fit)

    def _as_in_training(self, scores: Scores) -> Scores:
        if len(scores.names) == len(self.score_names) == 1:
            return scores
        if set(scores.names) != set(self.score_names):
            raise ValueError(
                f"The censoring model was fitted on the scores {', '.join(self.score_names)}, "
                f"but got {', '.join(scores.names)}. Use the same scores in both."
            )
        places = [scores.names.index(name) for name in self.score_names]
        return Scores(self.score_names, scores.values[places])
