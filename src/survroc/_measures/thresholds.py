"""Accuracy of the rule "positive if the score is above the threshold"."""

from dataclasses import dataclass

from survroc._base.types import Floats
from survroc._data.scores import Scores
from survroc._measures.probabilities import OfProbabilities
from survroc._measures.statistic import Scale, Statistic, Value, stack
from survroc._measures.sums import Role, Sum, either_side, total
from survroc._weights.groups import Groups

MEASURES: dict[str, Scale] = {
    "sensitivity": "logit",
    "specificity": "logit",
    "ppv": "logit",
    "npv": "logit",
    "lr_positive": "log",
    "lr_negative": "log",
}


@dataclass(frozen=True)
class Accuracy(Statistic):
    """Each of `MEASURES` in turn, at every threshold, for one score."""

    thresholds: Floats
    label = "Accuracy"
    undefined = ""

    def at(self, scores: Scores, groups: Groups) -> Value:
        true_positive, false_negative = either_side(groups, "case", scores, 0, self.thresholds)
        false_positive, true_negative = either_side(groups, "control", scores, 0, self.thresholds)
        positive, negative = either_side(groups, "non_case", scores, 0, self.thresholds)
        cases, controls = true_positive + false_negative, false_positive + true_negative
        measures = [
            true_positive / cases,
            true_negative / controls,
            true_positive / (true_positive + positive),
            negative / (false_negative + negative),
            (true_positive / cases) / (false_positive / controls),
            (false_negative / cases) / (true_negative / controls),
        ]
        return stack([measure.at(groups) for measure in measures])


@dataclass(frozen=True)
class NetBenefit(OfProbabilities):
    """(true positives − false positives × p / (1 − p)) / everyone, at each risk threshold p.

    The rows are each score's thresholds in turn, then those of treating everyone.
    """

    thresholds: Floats
    label = "Net benefit"
    scale = "plain"

    def at(self, scores: Scores, groups: Groups) -> Value:
        odds = self.thresholds / (1 - self.thresholds)

        cases, non_cases = total(groups, "case"), total(groups, "non_case")

        def benefit(true_positive: Sum, false_positive: Sum) -> Value:
            return ((true_positive - false_positive * odds) / (cases + non_cases)).at(groups)

        def treated(role: Role, k: int) -> Sum:
            return either_side(groups, role, scores, k, self.thresholds)[0]

        each = range(len(scores.names))
        models = [benefit(treated("case", k), treated("non_case", k)) for k in each]
        return stack([*models, benefit(cases, non_cases)])
