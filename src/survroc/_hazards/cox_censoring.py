"""Censoring weights from a Cox model: G(t | Z) = exp(−H(t) · risk(Z))."""

from functools import partial
from typing import Any

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, Rows, lazy
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.factor import Strata
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.censoring import Censoring, Fitter, InverseChance, Spans, within_strata
from survroc._hazards.cox_fit import ConvergenceError, CoxFit, across_columns, down_rows, each_once
from survroc._hazards.elsewhere import Curve, Pretrained
from survroc._hazards.predictors import OnCovariates, normal_score, through_quantiles
from survroc._hazards.risk_sets import RiskSets

CENSORINGS_PER_COEFFICIENT = 5
_CLOSING_COUNT, _CLOSING_SHARE = 10, 0.1


class CoxCensoring(OnCovariates):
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
        return Pretrained(self, surv, weights, scores, _strata=strata, _covariates=covariates)

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        return partial(CoxCensoringFit, self, cohort)


class CoxCensoringFit(InverseChance):
    marginal = fixed = False
    refitted = True
    _latest: tuple[float, Floats] = np.nan, np.empty(0)

    def __init__(self, model: CoxCensoring, cohort: Cohort, scores: Scores, weight: Floats) -> None:
        (x, names), common_end = model._design(cohort, scores, weight), model._common_end
        self.cohort, self.weight, self.scores = cohort, weight, scores
        self.strata = strata = Strata(cohort.size, cohort.strata)
        self._first_score = len(names) - len(scores.names) * model._include_scores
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
        time, observed = self._latest  # The weights and their checks ask for it in turn.
        if time != horizon:
            observed = np.exp(self.fit.risk * -self._hazard_at(self.cohort.split(horizon)))[None]
            self._latest = horizon, observed
        return observed

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        """A subject's log weight is log w + its risk × the baseline hazard, at its exit or at the
        horizon. Each `d_` is a derivative: in the subjects' log risks, the baseline's jumps, the
        coefficients, and the likelihood's gradient, which the coefficients keep at 0."""
        fit, at, sets = self.fit, self.fit.optimum, self.fit.sets
        d_exit, d_later = both = spans.apart(d_case, d_non_case)
        out: Floats = d_exit + d_later
        both *= fit.risk
        of_exits, of_later = sets.at_risk(both, efron=False)
        d_jump = of_exits + of_later * (sets.failures < spans.split)

        # The coefficients move each subject's own risk, and the baseline through the risk sets.
        d_risk = d_exit * fit.hazard + d_later * self._hazard_at(spans.split)
        del d_exit, d_later, both  # In a large cohort, they would add to the peak of memory.
        d_beta = down_rows(d_risk, at.x) - down_rows(d_jump * at.jump, at.means)
        d_gradient = d_beta @ fit.covariance

        # The baseline and the likelihood's gradient are both sums over the censorings, so one pass
        # through the risk sets serves both, and no residuals of subjects × covariates are needed.
        d_jump = d_jump / at.denominator - across_columns(at.means, d_gradient)
        own = across_columns(at.x, d_gradient)
        in_sets = at.expected * own + at.at_risk * sets.exposure(d_jump * at.jump)
        out += sets.observed * own - in_sets
        for row, at_own_jump in zip(out, sets.mean_of_tied(d_jump), strict=True):
            row[sets.failures] += sets.own_weight * at_own_jump

        # The subject weights move the normal scores too. In a risk set, a risk acts as a weight.
        for column, rank, per_quantile in self._ranked:
            for k, row in enumerate(out):
                d_column = d_gradient[k, column] * (sets.observed - at.expected)
                d_column += at.beta[column] * (d_risk[k] - in_sets[k])
                d_column *= per_quantile
                through_quantiles(rank, self.weight, np.zeros(len(rank)), d_column)
                row += d_column
        return out

    def curves(self, model: CoxCensoring, others: Cohort, stratum: Array, scores: Scores) -> Curve:
        """Each of the others' scores has the normal score of the next lower one in the training."""
        x, names = [*model._covariates_of(others).values], self.scores.names
        given = names if len(scores.names) == len(names) == 1 else scores.names
        if names and set(given) != set(names):
            raise ValueError(
                f"The censoring model was fitted on the scores {', '.join(names)}, "
                f"but got {', '.join(given)}. Use the same scores in both."
            )
        for k, name in enumerate(names):
            order, values = self.scores.ordering.order[k], scores.values[given.index(name)]
            order = order[self.weight[order] > 0]
            place = self.scores.values[k, order].searchsorted(values, "right") - 1
            x.append(normal_score(self.scores.quantile(k, self.weight)[order[place.clip(0)]]))
        return partial(self._predict, stratum, self.fit.linear_predictor(np.column_stack(x)))

    @np.errstate(divide="ignore", over="ignore")
    def _predict(self, stratum: Array, predictor: Floats, times: Floats) -> Floats:
        split = self.cohort.time.searchsorted(times, "right")
        hazard = self.strata.latest(self.fit.hazard, stratum, split, 0.0)
        return np.asarray(np.exp(-np.exp(predictor + np.log(hazard))))

    def _hazard_at(self, split: int) -> Floats:
        return self.strata.each_row(self.fit.hazard, split, 0.0)

    @lazy
    def _ranked(self) -> list[tuple[int, Rows, Floats]]:
        """The fitted columns that are normal scores, with their ranks and slopes in quantiles."""
        fit, ranked = self.fit, []
        for column in np.flatnonzero(fit.kept >= self._first_score).tolist():
            normal = fit.optimum.x[:, column] * fit.scale[column] + fit.means[column]
            slope = np.exp(normal**2 / 2) * (np.sqrt(2 * np.pi) / fit.scale[column])
            rank = self.scores.ranks().rank[fit.kept[column] - self._first_score]
            ranked.append((column, rank, slope))
        return ranked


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
