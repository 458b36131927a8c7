"""The Brier score: the weighted mean of (outcome − risk)² over all subjects."""

from collections.abc import Sequence

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.measure import Measure, Value
from survroc._measures.probabilities import OfProbabilities
from survroc._measures.sums import Role, Sum, members, total
from survroc._weights.weights import Weights


def event_share(weights: Weights) -> Sum:
    """The observed risk. With Kaplan–Meier weights it is the Aalen–Johansen estimate."""
    cases = total(weights, "case")
    return cases / (cases + total(weights, "non_case"))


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


class EventShare(Measure):
    """One value for the cohort. Where each score has its own weights, it is their mean value."""

    label = "Observed risk"
    compares_scores = needs_cases = False
    name = "everyone"
    undefined = Message("no_weight_left", "undefined: nobody was observed to the horizon")

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return super().rows([self.name])

    def formula(self, weights: Weights) -> Sum:
        return event_share(weights)

    def at(self, scores: Scores, weights: Weights) -> Value:
        value = self.formula(weights).at(weights)
        count = len(value.estimate)

        def influence(rows: slice) -> Floats:
            each = (value.influence(slice(k, k + 1)) for k in range(count))
            return np.asarray(sum(each) / count)

        return Value(value.estimate.mean(keepdims=True), influence, value.denominator)


class NullBrier(EventShare):
    label = Brier.label
    name = "null model"

    def formula(self, weights: Weights) -> Sum:
        return _null_brier(weights)
