"""What the measures of predicted probabilities share, and the Brier score."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.messages import Message, joined
from survroc._base.types import Array, Floats
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.measure import Measure, Value, batches
from survroc._measures.sums import Role, Sum, members, total
from survroc._weights.study import Study
from survroc._weights.weights import Weights

_ROWS_SAMPLED = 10_000
_ONE_PERCENT_TAIL = 2.33
_ONE_RISK = Message("one_risk", "one risk serves every horizon: give a column for each")


def event_share(weights: Weights) -> Sum:
    """The observed risk. With Kaplan–Meier weights it is the Aalen–Johansen estimate."""
    cases = total(weights, "case")
    return cases / (cases + total(weights, "non_case"))


class _OneObservedRisk(Weights):
    """Each score's own weights, scaled so that all of them give the same observed risk.

    If score k's weights give the risk pₖ, and p is the mean of those, its case weights are
    multiplied by p / pₖ and its non-case weights by (1 − p) / (1 − pₖ).
    """

    def __init__(self, own: Weights, observed: Sum) -> None:
        vars(self).update(vars(own))
        for stale in ("case", "subject"):
            vars(self).pop(stale, None)
        # `Weights.of` slices these along with the weights.
        self._own, self._place = observed.value, np.arange(len(observed.value))
        self._mean, risk = float(observed.value.mean()), observed.value[:, None]
        self.early_case = own.early_case * (self._mean / risk)
        self.non_case = self.control = own.non_case * ((1 - self._mean) / (1 - risk))

        @cache
        def influences() -> tuple[Floats, Floats]:
            """Those of each pₖ, and of p."""
            of_rows = observed.at(own).influence
            each = np.concatenate(list(map(of_rows, batches(len(risk), own.cohort.size))))
            return each, each.mean(axis=0)

        self._influences = influences

    def influence(
        self, d_case: Floats, d_non_case: Floats, d_subject: Floats | None = None
    ) -> Floats:
        """That through the score's own weights, plus that through p, less that through pₖ."""
        in_cases = d_case[:, : self.spans.stop].sum(axis=1)
        in_non_cases = d_non_case[:, self.spans.start :].sum(axis=1)
        if d_subject is not None and self.cohort.entry is not None:
            in_cases += (d_subject * (self.case > 0)).sum(axis=1)
            in_non_cases += (d_subject * (self.non_case > 0)).sum(axis=1)
        in_own, in_mean = (in_cases / p - in_non_cases / (1 - p) for p in (self._own, self._mean))
        influence = super().influence(d_case, d_non_case, d_subject)
        _add_through_risks(in_own, in_mean, self._place, *self._influences(), influence)
        return influence


@kernel
def _add_through_risks(
    in_own: Floats, in_mean: Floats, place: Array, of_each: Floats, of_mean: Floats, out: Floats
) -> None:
    for row in range(len(out)):
        of_own = of_each[place[min(row, len(place) - 1)]]
        for i in range(len(of_mean)):
            out[row, i] += in_mean[row] * of_mean[i] - in_own[row] * of_own[i]


class OfProbabilities(Measure):
    compares_scores = False

    def weigh(self, weights: Weights) -> Weights:
        """One cohort has one observed risk, even where each score has weights of its own."""
        if len(weights.early_case) == 1:
            return weights
        observed = event_share(weights)
        scalable = ((observed.value > 0) & (observed.value < 1)).all()
        return _OneObservedRisk(weights, observed) if scalable else weights

    def caution(self, study: Study, h: int, weights: Weights) -> str:
        risks, cautions = study.scores.at(h), []
        if len(study.scores.layers) == 1 and np.ptp(study.times) > 0:
            cautions.append(_ONE_RISK)
        sample = np.arange(0, study.cohort.size, 1 + study.cohort.size // _ROWS_SAMPLED)
        values, case, non_case = (
            each.take(sample, axis=1)
            for each in (risks.values, weights.early_case, weights.non_case)
        )
        case[:, sample.searchsorted(weights.spans.stop) :] = 0
        lower = _lower_in_cases(values, case, non_case)
        if lower:
            text = (
                "cases have lower risks than non-cases in {names:list}: "
                "give the probability of the event, not of survival"
            )
            cautions.append(
                Message("survival_as_risk", text, names=[risks.names[k] for k in lower])
            )
        return joined(cautions)


def _lower_in_cases(risks: Floats, case: Floats, non_case: Floats) -> list[int]:
    contrast = case / case.sum(axis=1)[:, None] - non_case / non_case.sum(axis=1)[:, None]
    error = risks.std(axis=1) * np.sqrt(np.square(contrast).sum(axis=1))
    gap = ((risks - risks[:, :1]) * contrast).sum(axis=1)
    return list(np.flatnonzero(gap < -_ONE_PERCENT_TAIL * error))


def _brier(risks: Scores, weights: Weights) -> Sum:
    """The weighted mean of (outcome − risk)² over all subjects."""

    def squared_error(role: Role, outcome: float) -> Sum:
        span, _ = members(weights, role)
        squares = risks.values[:, span] - outcome
        squares *= squares
        return total(weights, role, lambda rows, span: squares[rows])

    return (squared_error("case", 1) + squared_error("non_case", 0)) / total(weights, "subject")


def _null_brier(weights: Weights) -> Sum:
    # With the observed risk p for all: cases × (1 − p)² + non-cases × p² = cases × (1 − p).
    return total(weights, "case") * (1 - event_share(weights)) / total(weights, "subject")


class Brier(OfProbabilities):
    label = "Brier score"
    needs_cases = False

    def at(self, scores: Scores, weights: Weights) -> Value:
        return _brier(scores, weights).at(weights)


class Ipa(OfProbabilities):
    label = "Index of prediction accuracy"
    scale = "gain"
    chance = 0.0

    def at(self, scores: Scores, weights: Weights) -> Value:
        return (1 - _brier(scores, weights) / _null_brier(weights)).at(weights)


class EventShare(OfProbabilities):
    """One value for the cohort. Every score's weights give it, so the first score's serve."""

    label = "Observed risk"
    needs_cases = False
    name = "everyone"
    undefined = Message("no_weight_left", "undefined: nobody was observed to the horizon")

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return super().rows([self.name])

    def at(self, scores: Scores, weights: Weights) -> Value:
        return event_share(weights.of(0)).at(weights.of(0))

    def caution(self, study: Study, h: int, weights: Weights) -> str:
        return ""


class NullBrier(EventShare):
    label = Brier.label
    name = "null model"
    judges_scores = False

    def at(self, scores: Scores, weights: Weights) -> Value:
        return _null_brier(weights.of(0)).at(weights.of(0))
