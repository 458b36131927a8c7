"""Accuracy of the rule "positive if the score is above the threshold"."""

from dataclasses import dataclass

import numpy as np

from survroc._base.types import Floats
from survroc._data.scores import Scores
from survroc._statistics.statistic import Scale, Statistic, Value, stack
from survroc._statistics.sums import Sum, either_side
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
class NetBenefit(Statistic):
    """(true positives − false positives × p / (1 − p)) / everyone, at each risk threshold p.

    The rows are each score's thresholds in turn, then those of treating everyone.
    """

    thresholds: Floats
    label = "Net benefit"
    scale = "plain"
    compares_scores = False

    def at(self, scores: Scores, groups: Groups) -> Value:
        odds = self.thresholds / (1 - self.thresholds)

        def benefit(k: int, treated_above: Floats) -> Sum:
            true_positive, false_negative = either_side(groups, "case", scores, k, treated_above)
            false_positive, true_negative = either_side(
                groups, "non_case", scores, k, treated_above
            )
            everyone = true_positive + false_negative + false_positive + true_negative
            return (true_positive - false_positive * odds) / everyone

        models = [benefit(k, self.thresholds) for k in range(len(scores.names))]
        treat_all = benefit(0, np.full(len(odds), -np.inf))
        return stack([each.at(groups) for each in (*models, treat_all)])
