"""Accuracy of the rule "positive if the score is above the threshold"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from types import MappingProxyType

import numpy as np

from survroc._base.messages import Message, bad_value
from survroc._base.types import Floats
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.measure import Measure, Scale, Value, rows_for_each, stack
from survroc._measures.probabilities import OfProbabilities
from survroc._measures.sums import Role, Sum, either_side, total, typical_weight
from survroc._weights.tails import inside_tails
from survroc._weights.weights import Weights

MEASURES: dict[str, Scale] = {
    "sensitivity": "logit",
    "specificity": "logit",
    "ppv": "logit",
    "npv": "logit",
    "lr_positive": "log",
    "lr_negative": "log",
}
# The roles of those whom each share counts, and of the rest of its denominator.
_KINDS: dict[str, tuple[Role, Role]] = {
    "sensitivity": ("case", "case"),
    "specificity": ("control", "control"),
    "ppv": ("case", "non_case"),
    "npv": ("non_case", "case"),
}
TREAT_ALL = "treat all"


@dataclass(frozen=True)
class Accuracy(Measure):
    """Each of `MEASURES` in turn, at every threshold."""

    thresholds: Floats
    label = "Accuracy"
    measures = MEASURES
    rests_on = MappingProxyType({"sensitivity": (True, False), "specificity": (False, True)})
    undefined = ""

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return rows_for_each(names, measure=list(MEASURES), threshold=self.thresholds.tolist())

    def of_one(self, score: Scores, weights: Weights) -> Value:
        sides = partial(either_side, weights, score=score, thresholds=self.thresholds)
        true_positive, false_negative = sides("case")
        false_positive, true_negative = sides("control")
        positive_non_cases, negative_non_cases = sides("non_case")
        cases, controls = true_positive + false_negative, false_positive + true_negative
        sensitivity, specificity = true_positive / cases, true_negative / controls
        ppv = true_positive / (true_positive + positive_non_cases)
        npv = negative_non_cases / (negative_non_cases + false_negative)
        ratios = sensitivity / (false_positive / controls), false_negative / cases / specificity
        typical = cache(partial(typical_weight, weights, score=score, thresholds=self.thresholds))
        kinds = zip((sensitivity, specificity, ppv, npv), _KINDS.values(), strict=True)
        values = [share.share_at(weights, roles, typical) for share, roles in kinds]
        found = stack(values + [ratio.at(weights) for ratio in ratios])
        unknown = inside_tails(score, weights.cohort, weights.horizon, self.thresholds)
        estimate = np.where(np.tile(unknown, len(MEASURES)), np.nan, found.estimate)
        return replace(found, estimate=estimate)


@dataclass(frozen=True)
class NetBenefit(OfProbabilities):
    """(true positives − false positives × p / (1 − p)) / everyone, at each risk threshold p.

    `standardised` divides by the cases, in place of everyone. The rows of treating everyone come
    last, as if that were one more score.
    """

    thresholds: Floats
    standardised: bool = False
    scale = "gain"

    def __post_init__(self) -> None:
        label = "Standardised net benefit" if self.standardised else "Net benefit"
        object.__setattr__(self, "label", label)

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        if TREAT_ALL in names:
            text = "A risk is named {name!r}, as the rule that it is compared with is. Rename it."
            raise bad_value(text, name=TREAT_ALL)
        return rows_for_each([*names, TREAT_ALL], threshold=self.thresholds.tolist())

    def at(self, scores: Scores, weights: Weights) -> Value:
        first, odds = weights.of(0), self.thresholds / (1 - self.thresholds)
        cases, non_cases, whole = total(first, "case"), total(first, "non_case"), self._whole(first)
        # Treating everyone is linear in the non-cases' share, so one influence serves all its rows.
        share = cache(partial((non_cases / whole).at(first).influence, slice(0, 1)))
        slope = -(odds + (not self.standardised))[:, None]
        estimate = ((cases - non_cases * odds) / whole).value
        everyone = Value(estimate, lambda rows: slope[rows] * share())
        return stack([super().at(scores, weights), everyone])

    def of_one(self, score: Scores, weights: Weights) -> Value:
        return _net(score, weights, self.thresholds, self._whole(weights), treated=True)

    def _whole(self, weights: Weights) -> Sum:
        cases = total(weights, "case")
        return cases if self.standardised else cases + total(weights, "non_case")


@dataclass(frozen=True)
class InterventionsAvoided(OfProbabilities):
    """(true negatives − false negatives × (1 − p) / p) / everyone, at each risk threshold p.

    It is the gain in net benefit over treating everyone, counted in false positives.
    """

    thresholds: Floats
    label = "Net interventions avoided"
    scale = "gain"
    undefined = Message("no_trade_off", "undefined: at a threshold of 0, treatment costs nothing")

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return rows_for_each(names, threshold=self.thresholds.tolist())

    def of_one(self, score: Scores, weights: Weights) -> Value:
        whole = total(weights, "case") + total(weights, "non_case")
        return _net(score, weights, self.thresholds, whole, treated=False)


def _net(score: Scores, weights: Weights, thresholds: Floats, whole: Sum, treated: bool) -> Value:
    """Among the treated, or among the rest: right decisions less the cost of the wrong ones."""
    roles, side = (_KINDS["ppv"], 0) if treated else (_KINDS["npv"], 1)
    odds = thresholds / (1 - thresholds)
    cost = odds if treated else 1 / np.where(thresholds > 0, odds, np.nan)
    right, wrong = (either_side(weights, role, score, thresholds)[side] for role in roles)
    net = ((right - wrong * cost) / whole).at(weights)
    anyone = (right + wrong).value > 0

    def influence(rows: slice) -> Floats:
        """Most thresholds treat nobody when the event is rare, and then there is none."""
        shape = rows.stop - rows.start, weights.cohort.size
        return net.influence(rows) if anyone[rows].any() else np.zeros(shape)

    def unseen() -> Floats:
        gain, loss = (typical_weight(weights, role, score, thresholds) for role in roles)
        return np.asarray(np.column_stack([loss * cost, gain]) / whole.value)

    return replace(net, influence=influence, unseen=unseen)
