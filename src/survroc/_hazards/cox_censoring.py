"""Censoring weights from a Cox model: G(t | Z) = exp(−H(t) · risk(Z))."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, lazy
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding
from survroc._data.factor import Strata
from survroc._data.predictions import Predictions
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import (
    Censoring,
    Fitted,
    Fitter,
    InverseChance,
    Spans,
    within_strata,
)
from survroc._hazards.cox_fit import ConvergenceError, CoxFit, across_columns, down_rows, each_once
from survroc._hazards.elsewhere import FittedElsewhere, Pretrained, training_cohort
from survroc._hazards.hazard_influence import hazard_gradient
from survroc._hazards.predictors import (
    OnPredictors,
    Predictors,
    normal_scores_among,
    through_normal_scores,
)
from survroc._hazards.risk_sets import RiskSets

CENSORINGS_PER_COEFFICIENT = 5
_CLOSING_COUNT, _CLOSING_SHARE = 10, 0.1


class CoxCensoring(OnPredictors):
    """Censoring that depends on covariates and the scores through proportional hazards.

    Covariates enter as given, and each score through the normal scores of its ranks. Columns that
    are linear in the columns before them are dropped, and the result lists them.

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
        Whether to leave the censorings at the last time of follow-up out of the model. False is
        R's rule, which takes a closing date for evidence that censoring ignores the covariates.

    References
    ----------
    Gerds and Schumacher (2006). Consistent estimation of the expected Brier score in general
    survival models with right-censored event times. *Biometrical Journal* 48, 1029–1040.
    """

    def __init__(
        self,
        covariates: Any = None,
        include_scores: bool = True,
        *,
        strata: Any = None,
        common_end: bool = True,
    ) -> None:
        self._covariates, self._strata = covariates, strata
        self._include_scores = columns.flag(include_scores, "include_scores")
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
        if (scores is None) == self._include_scores:
            raise ValueError(
                "`fitted_on` needs the other subjects' `scores` exactly when the model includes "
                "scores. Pass them, or set `include_scores=False`."
            )
        training = training_cohort(surv, weights, strata)
        own = Scores((), np.empty((0, training.size)))
        if self._include_scores:
            own = Predictions(scores, "scores", training.subjects, np.zeros(1)).of(training).at(0)
        predictors = Predictors(training.subjects, covariates, self._include_scores).of(training)
        fit = self._fitter(training, predictors)(own, training.weight)
        return _Pretrained(self, fit, predictors.encoding)

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        return self._fitter(cohort, self._predictors.of(cohort))

    def _fitter(self, cohort: Cohort, predictors: Predictors) -> "partial[CoxCensoringFit]":
        strata = Strata(cohort.size, cohort.strata)
        return partial(CoxCensoringFit, cohort, strata, predictors, self._common_end)


class CoxCensoringFit(InverseChance):
    marginal = fixed = False
    refitted = True

    def __init__(
        self,
        cohort: Cohort,
        strata: Strata,
        predictors: Predictors,
        common_end: bool,
        scores: Scores,
        weight: Floats,
    ) -> None:
        x, names = predictors.beside(scores, weight)
        self.cohort, self.strata, self.weight, self.scores = cohort, strata, weight, scores
        self._first_score = predictors.covariates.shape[1]
        censored = cohort.status == CENSORED
        closing = int(np.count_nonzero(weight[cohort.closing]))
        censored[cohort.closing] = not common_end
        sets = RiskSets(cohort.time, censored, weight, strata)
        try:
            self.fit = CoxFit(sets, x, names)
        except ConvergenceError as error:
            text = (
                "The censoring model failed, with {events} censorings as its events for "
                "{coefficients} coefficients. {cause}"
            )
            counts = {"events": len(sets.failures), "coefficients": len(names)}
            failure = Message("censoring_model_failed", text, cause=error.args[0], **counts)
            raise type(error)(failure) from None
        self.observed_at_exit = np.exp(-self.fit.risk * self.fit.hazard)
        closed = common_end and closing > strata.count
        self.description = _describe(self.fit) + ", with a common end of follow-up" * closed
        self.notes = _cautions(self.fit, 0 if common_end else closing)

    def observed(self, horizon: float) -> Floats:
        return np.exp(-self.fit.risk * self._hazard_at(self.cohort.split(horizon)))[None]

    def predict(self, stratum: Array, predictor: Floats, times: Floats) -> Floats:
        split = self.cohort.time.searchsorted(times, "right")
        hazard = self.strata.latest(self.fit.hazard, stratum, split, 0.0)
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(np.exp(-np.exp(predictor + np.log(hazard))))

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        fit, at, sets = self.fit, self.fit.optimum, self.fit.sets
        start, split, stop = spans[:3]
        d_risk = np.zeros(d_case.shape)
        layout = *self.strata.cut_at(stop), start, split
        hazard_gradient(*layout, fit.risk, d_case, d_non_case, d_risk)
        d_jump = d_risk.take(sets.failures, axis=1)

        # The coefficients move each subject's own risk, and the baseline through the risk sets.
        hazards = fit.hazard, self._hazard_at(split)
        _own_risks(spans[:3], fit.risk, hazards, d_case, d_non_case, d_risk)
        d_beta = down_rows(d_risk, at.x) - down_rows(d_jump * at.jump, at.means)
        d_gradient = d_beta @ fit.covariance
        if not self._ranked:  # Only scores need it again.
            d_risk = np.empty((0, 0))

        # The baseline and the likelihood's gradient are both sums over the censorings, so one pass
        # through the risk sets serves both, and no residuals of subjects × covariates are needed.
        d_jump /= at.denominator
        d_jump -= across_columns(at.means, d_gradient)
        exposed = sets.exposure(d_jump * at.jump)
        out = np.ascontiguousarray(across_columns(at.x, d_gradient))
        subjects = sets.observed, at.expected, at.at_risk
        _through_risk_sets(spans[:3], subjects, (d_case, d_non_case, exposed), d_risk, out)
        for row, own in zip(out, sets.mean_of_tied(d_jump), strict=True):
            row[sets.failures] += sets.own_weight * own
        del exposed
        for column, carry_back in self._ranked:
            for row, risk, gradient in zip(out, d_risk, d_gradient[:, column], strict=True):
                d_column = sets.observed - at.expected
                d_column *= gradient / fit.scale[column]
                d_column += risk * (at.beta[column] / fit.scale[column])
                row += carry_back(d_column)
        return out

    def _hazard_at(self, split: int) -> Floats:
        return self.strata.each_row(self.fit.hazard, split, 0.0)

    @lazy
    def _ranked(self) -> list[tuple[int, Callable[[Floats], Floats]]]:
        """The fitted columns that are normal scores, which the subject weights move too."""
        ranked = []
        for column, given in enumerate(self.fit.kept.tolist()):
            if given >= self._first_score:
                rank = self.scores.ranks().rank[given - self._first_score]
                normal = self.fit.as_given(column)
                ranked.append((column, through_normal_scores(normal, rank, self.weight)))
        return ranked

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_ranked"}


@kernel
def _own_risks(
    spans: tuple[int, int, int],
    risk: Floats,
    hazards: tuple[Floats, Floats],
    d_case: Floats,
    d_non_case: Floats,
    d_risk: Floats,
) -> None:
    """The derivative in each subject's log risk, through its own weight.

    `hazards` are the baseline at each exit and at the horizon, where one value may stand for all.
    """
    start, split, stop = spans
    at_exit, at_horizon = hazards
    step = 1 if len(at_horizon) > 1 else 0
    for k in range(len(d_risk)):
        for i in range(len(risk)):
            own = d_case[k, i] * at_exit[i] if i < stop else 0.0
            if i >= start:
                own += d_non_case[k, i] * (at_exit[i] if i < split else at_horizon[i * step])
            d_risk[k, i] = own * risk[i]


@kernel
def _through_risk_sets(
    spans: tuple[int, int, int],
    subjects: tuple[Floats, Floats, Floats],
    derivatives: tuple[Floats, Floats, Floats],
    d_risk: Floats,
    out: Floats,
) -> None:
    """`out` comes as each subject's x · d_gradient, and becomes the derivative in its log weight.

    In a risk set, a subject's risk acts as its weight does, so any `d_risk` gets that part too.
    """
    start, _, stop = spans
    observed, expected, at_risk = subjects
    d_case, d_non_case, exposed = derivatives
    for k in range(len(out)):
        for i in range(len(at_risk)):
            own = out[k, i]
            in_sets = -expected[i] * own - at_risk[i] * exposed[k, i]
            direct = (d_case[k, i] if i < stop else 0.0) + (d_non_case[k, i] if i >= start else 0.0)
            if len(d_risk):
                d_risk[k, i] += in_sets
            out[k, i] = direct + in_sets + observed[i] * own


def _describe(fit: CoxFit) -> str:
    if not len(fit.sets.failures):
        return "Cox model (nobody is censored before the end, so G is 1)"
    aliased = [f"part of {name}" if name in fit.names else name for name in fit.aliased]
    dropped = f" (dropped as aliased: {each_once(aliased)})" if aliased else ""
    strata = within_strata(fit.sets.strata.count)
    return f"Cox model on {each_once(fit.names) or 'no covariates'}{strata}{dropped}"


def _cautions(fit: CoxFit, closing: int) -> tuple[Message, ...]:
    notes = []
    censorings = len(fit.sets.failures)
    if censorings < CENSORINGS_PER_COEFFICIENT * len(fit.names):
        text = "too few censorings for the censoring model: {count} for {coefficients} coefficients"
        notes.append(Message("few_censorings", text, count=censorings, coefficients=len(fit.names)))
    if fit.names and closing >= max(_CLOSING_COUNT, _CLOSING_SHARE * censorings):
        text = (
            "{count:,} subjects are censored together at the last time, which biases the "
            "censoring model; leave {@common_end} at its default"
        )
        notes.append(Message("closing_date", text, count=closing))
    # A level in which nobody is censored has an infinite coefficient, but a sound limit: G = 1.
    if fit.separated:
        text = "separation in the censoring model on {columns}"
        notes.append(Message("censoring_separation", text, columns=each_once(fit.separated)))
    return tuple(notes)


class _Pretrained(Pretrained, OnPredictors):
    def __init__(
        self, model: CoxCensoring, fit: CoxCensoringFit, encoding: Encoding | None
    ) -> None:
        super().__init__(model, fit.cohort)
        self._covariates, self._fit, self._encoding = model._covariates, fit, encoding

    def _fitter(self, cohort: Cohort, stratum: Array) -> Fitter:
        return partial(self._predict, cohort, self._predictors.of(cohort).covariates, stratum)

    def _predict(
        self, cohort: Cohort, covariates: Floats, stratum: Array, scores: Scores, weight: Floats
    ) -> Fitted:
        fit = self._fit
        ranked = [
            normal_scores_among(values, fit.scores, k, fit.weight)
            for k, values in enumerate(self._as_in_training(scores))
        ]
        predictor = fit.fit.linear_predictor(np.column_stack([covariates, *ranked]))
        predict = partial(fit.predict, stratum, predictor)
        return FittedElsewhere(cohort, predict, fit, scores, weight)

    def _as_in_training(self, scores: Scores) -> list[Floats]:
        names = self._fit.scores.names
        if len(scores.names) == len(names) == 1:
            return [scores.values[0]]
        if names and set(scores.names) != set(names):
            raise ValueError(
                f"The censoring model was fitted on the scores {', '.join(names)}, "
                f"but got {', '.join(scores.names)}. Use the same scores in both."
            )
        return [scores.values[scores.names.index(name)] for name in names]
