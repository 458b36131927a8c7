"""Rules that choose a threshold from a curve, and how much a chosen threshold flatters itself."""

from dataclasses import dataclass

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.scores import Scores
from survroc._measures.measure import Measure, Value, no_influence
from survroc._measures.points import Points, Tails
from survroc._weights.weights import Weights

# Cumulative sums of weights are off by rounding, which must not decide between thresholds.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Rule:
    """Youden's index, unless one of the three is given.

    Among equals the most sensitive threshold wins or, for a target specificity, the most specific.
    """

    sensitivity: float | None = None
    specificity: float | None = None
    cost_ratio: float | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if len(given) > 1:
            text = (
                "Choose a cutoff by one criterion, not by {first:argument} and {second:argument}."
            )
            first, second = list(given)[:2]
            raise ValueError(Message("two_criteria", text, first=first, second=second))
        for name, value in given.items():
            most = np.inf if name == "cost_ratio" else 1
            if not 0 < columns.number(value, name) <= most:
                bound = "" if name == "cost_ratio" else " and at most 1"
                text = "{name:argument} must be above 0{bound}, got {value!r}."
                raise ValueError(
                    Message("bad_criterion", text, name=name, bound=bound, value=value)
                )

    def __str__(self) -> str:
        if self.sensitivity:
            return f"a sensitivity of at least {self.sensitivity:g}"
        if self.specificity:
            return f"a specificity of at least {self.specificity:g}"
        if self.cost_ratio:
            return f"least cost, a false negative costing {self.cost_ratio:g} false positives"
        return "Youden's index"

    @np.errstate(all="ignore")
    def choose(self, curve: Tails) -> int:
        sensitivity, specificity = curve.sensitivity, curve.specificity
        if self.sensitivity:
            merit = np.where(sensitivity >= self.sensitivity - _ROUNDING, specificity, -1)
        elif self.specificity:
            merit = np.where(specificity >= self.specificity - _ROUNDING, sensitivity, -1)
        else:
            odds = self.cost_ratio * curve.odds if self.cost_ratio else 1.0
            merit = specificity + (sensitivity - specificity) / (1 + 1 / odds)
        best = np.flatnonzero(merit >= merit.max() - _ROUNDING)
        return int(best[specificity[best].argmax() if self.specificity else 0])


@dataclass(frozen=True)
class Optimism(Measure):
    """In a bootstrap replicate: its own cutoff, then how much better each measure of `Points`
    looks there than it does in the original sample."""

    rule: Rule
    original: Points
    label = "Optimism"

    def at(self, scores: Scores, weights: Weights) -> Value:
        return Value(self.of(Tails.of(scores, weights)), no_influence)

    def of(self, tails: Tails) -> Floats:
        if not tails.defined:
            return np.full(len(self.original), np.nan)
        chosen = tails.point(self.rule.choose(tails))
        place = self.original.place(chosen.thresholds)
        gains = [own - true[place] for own, true in zip(chosen[1:], self.original[1:], strict=True)]
        # The place stands for the threshold, which may be infinite.
        return np.array([place, *gains])
