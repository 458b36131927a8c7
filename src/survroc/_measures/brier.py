"""The Brier score: the weighted mean of (outcome − risk)² over all subjects."""

from survroc._data.scores import Scores
from survroc._measures.probabilities import OfProbabilities
from survroc._measures.statistic import Statistic, Value
from survroc._measures.sums import Sum, total
from survroc._weights.groups import Groups


def event_share(groups: Groups) -> Sum:
    """The observed risk. With Kaplan–Meier weights it is the Aalen–Johansen estimate."""
    cases = total(groups, "case")
    return cases / (cases + total(groups, "non_case"))


def _brier(risks: Scores, groups: Groups) -> Sum:
    missed = total(groups, "case", (1 - risks.values) ** 2)
    return (missed + total(groups, "non_case", risks.values**2)) / total(groups, "weight")


def _null_brier(groups: Groups) -> Sum:
    # With the observed risk p for all: cases × (1 − p)² + non-cases × p² = cases × (1 − p).
    return total(groups, "case") * (1 - event_share(groups)) / total(groups, "weight")


class EventShare(Statistic):
    label = "Observed risk"
    compares_scores = False

    def at(self, scores: Scores, groups: Groups) -> Value:
        return event_share(groups).at(groups)


class Brier(OfProbabilities):
    label = "Brier score"

    def at(self, scores: Scores, groups: Groups) -> Value:
        return _brier(scores, groups).at(groups)


class NullBrier(EventShare):
    label = Brier.label

    def at(self, scores: Scores, groups: Groups) -> Value:
        return _null_brier(groups).at(groups)


class Ipa(Brier):
    label = "Index of prediction accuracy"
    scale = "plain"
    chance = 0.0

    def at(self, scores: Scores, groups: Groups) -> Value:
        return (1 - _brier(scores, groups) / _null_brier(groups)).at(groups)
