"""The Brier score: the weighted mean of (outcome − risk)² over all subjects."""

from collections.abc import Sequence

from survroc._base.messages import Message
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.measure import Value
from survroc._measures.probabilities import OfProbabilities, event_share
from survroc._measures.sums import Role, Sum, members, total
from survroc._weights.study import Study
from survroc._weights.weights import Weights


def _brier(risks: Scores, weights: Weights) -> Sum:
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
    scale = "plain"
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

    def formula(self, weights: Weights) -> Sum:
        return event_share(weights)

    def at(self, scores: Scores, weights: Weights) -> Value:
        return self.formula(weights.of(0)).at(weights.of(0))

    def caution(self, study: Study, h: int, weights: Weights) -> str:
        return ""


class NullBrier(EventShare):
    label = Brier.label
    name = "null model"
    judges_scores = False

    def formula(self, weights: Weights) -> Sum:
        return _null_brier(weights)
