"""Accuracy of the rule "positive if the score is above the threshold"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from survroc._base.types import Floats
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.measure import ByUnit, OneScoreAtATime, Scale, Value, rows_for_each, stack
from survroc._measures.probabilities import OfProbabilities
from survroc._measures.sums import Role, Sum, either_side, total, typical_weight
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
RULES = ("model", "treat all")


@dataclass(frozen=True)
class Classified:
    """Each role's weight as a pair: (above the threshold, at or below it).

    They may be numbers, arrays along a curve, or `Sum`s that carry their derivatives.
    """

    case: tuple[Any, Any]
    control: tuple[Any, Any]
    non_case: tuple[Any, Any]

    @property
    def sensitivity(self) -> Any:
        return _share(*self.case)

    @property
    def specificity(self) -> Any:
        return _share(*self.control[::-1])

    @property
    def ppv(self) -> Any:
        return _share(self.case[0], self.non_case[0])

    @property
    def npv(self) -> Any:
        return _share(self.non_case[1], self.case[1])

    @property
    def lr_positive(self) -> Any:
        return self.sensitivity / _share(*self.control)

    @property
    def lr_negative(self) -> Any:
        return _share(*self.case[::-1]) / self.specificity


def _share(part: Any, rest: Any) -> Any:
    return part / (part + rest)


@dataclass(frozen=True)
class Accuracy(OneScoreAtATime):
    """Each of `MEASURES` in turn, at every threshold."""

    thresholds: Floats
    label = "Accuracy"
    undefined = ""

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return rows_for_each(names, measure=list(MEASURES), threshold=self.thresholds.tolist())

    def scales(self, names: Sequence[str]) -> list[Scale]:
        return [scale for scale in MEASURES.values() for _ in self.thresholds] * len(names)

    def of_one(self, score: Scores, weights: Weights) -> Value:
        roles: tuple[Role, ...] = ("case", "control", "non_case")
        table = Classified(*(either_side(weights, role, score, self.thresholds) for role in roles))
        typical = cache(partial(typical_weight, weights, score=score, thresholds=self.thresholds))

        def value(name: str) -> Value:
            ratio: Sum = getattr(table, name)
            return (
                ratio.share_at(weights, _KINDS[name], typical)
                if name in _KINDS
                else ratio.at(weights)
            )

        return stack(list(map(value, MEASURES)))


@dataclass(frozen=True)
class NetBenefit(OfProbabilities, OneScoreAtATime):
    """(true positives − false positives × p / (1 − p)) / everyone, at each risk threshold p.

    `standardised` divides by the cases, in place of everyone. Each score's rows are followed by
    those of treating everyone, under the same weights. A model's `skew` is what one more false
    positive would take away, and what one more true positive would add.
    """

    thresholds: Floats
    standardised: bool = False
    scale = "plain"

    def __post_init__(self) -> None:
        label = "Standardised net benefit" if self.standardised else "Net benefit"
        object.__setattr__(self, "label", label)

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return rows_for_each(names, rule=RULES, threshold=self.thresholds.tolist())

    def of_one(self, score: Scores, weights: Weights) -> Value:
        odds = self.thresholds / (1 - self.thresholds)
        cases, non_cases = total(weights, "case"), total(weights, "non_case")
        whole = cases if self.standardised else cases + non_cases

        def benefit(true_positive: Sum, false_positive: Sum) -> Value:
            return ((true_positive - false_positive * odds) / whole).at(weights)

        def treated(role: Role) -> Sum:
            return either_side(weights, role, score, self.thresholds)[0]

        def steps(by_unit: ByUnit, level: float) -> Floats:
            case, non_case = (
                typical_weight(weights, role, score, self.thresholds) for role in _KINDS["ppv"]
            )
            return np.column_stack([non_case * odds, case]) / whole.value

        positives = treated("case"), treated("non_case")
        model, anyone = benefit(*positives), (positives[0] + positives[1]).value > 0

        def influence(rows: slice) -> Floats:
            """Most thresholds treat nobody when the event is rare, and then there is none."""
            shape = rows.stop - rows.start, weights.cohort.size
            return model.influence(rows) if anyone[rows].any() else np.zeros(shape)

        # Treating everyone is linear in the non-cases' share, so one influence serves all its rows.
        share = cache(partial((non_cases / whole).at(weights).influence, slice(0, 1)))
        slope = -(odds + (not self.standardised))[:, None]
        everyone = Value(benefit(cases, non_cases).estimate, lambda rows: slope[rows] * share())
        return stack([replace(model, influence=influence, skew=steps), everyone])
