"""Accuracy of the rule "positive if the score is above the threshold"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from types import MappingProxyType
from typing import Any

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.measure import OneScoreAtATime, Scale, Value, rows_for_each, stack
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
    measures = MEASURES
    rests_on = MappingProxyType({"sensitivity": (True, False), "specificity": (False, True)})
    undefined = ""

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return rows_for_each(names, measure=list(MEASURES), threshold=self.thresholds.tolist())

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

        found = stack(list(map(value, MEASURES)))
        unknown = inside_tails(score, weights.cohort, weights.horizon, self.thresholds)
        estimate = np.where(np.tile(unknown, len(MEASURES)), np.nan, found.estimate)
        return replace(found, estimate=estimate)


@dataclass(frozen=True)
class NetBenefit(OfProbabilities, OneScoreAtATime):
    """(true positives − false positives × p / (1 − p)) / everyone, at each risk threshold p.

    `standardised` divides by the cases, in place of everyone. The rows of treating everyone come
    last, as if that were one more score.
    """

    thresholds: Floats
    standardised: bool = False
    scale = "plain"

    def __post_init__(self) -> None:
        label = "Standardised net benefit" if self.standardised else "Net benefit"
        object.__setattr__(self, "label", label)

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        if TREAT_ALL in names:
            text = "A risk is named {name!r}, as the rule that it is compared with is. Rename it."
            raise ValueError(Message("reserved_name", text, name=TREAT_ALL))
        return rows_for_each([*names, TREAT_ALL], threshold=self.thresholds.tolist())

    def at(self, scores: Scores, weights: Weights) -> Value:
        first, odds = weights.of(0), _odds(self.thresholds)
        cases, non_cases, whole = total(first, "case"), total(first, "non_case"), self._whole(first)
        # Treating everyone is linear in the non-cases' share, so one influence serves all its rows.
        share = cache(partial((non_cases / whole).at(first).influence, slice(0, 1)))
        slope = -(odds + (not self.standardised))[:, None]
        estimate = ((cases - non_cases * odds) / whole).value
        everyone = Value(estimate, lambda rows: slope[rows] * share())
        return stack([super().at(scores, weights), everyone])

    def of_one(self, score: Scores, weights: Weights) -> Value:
        treated = (either_side(weights, role, score, self.thresholds)[0] for role in _KINDS["ppv"])
        gain, loss = zip(_KINDS["ppv"], treated, (1.0, _odds(self.thresholds)), strict=True)
        return _net(gain, loss, self._whole(weights), score, weights, self.thresholds)

    def _whole(self, weights: Weights) -> Sum:
        cases = total(weights, "case")
        return cases if self.standardised else cases + total(weights, "non_case")


@dataclass(frozen=True)
class InterventionsAvoided(OfProbabilities, OneScoreAtATime):
    """(true negatives − false negatives × (1 − p) / p) / everyone, at each risk threshold p.

    It is the gain in net benefit over treating everyone, counted in false positives.
    """

    thresholds: Floats
    label = "Net interventions avoided"
    scale = "plain"
    undefined = Message("no_trade_off", "undefined: at a threshold of 0, treatment costs nothing")

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return rows_for_each(names, threshold=self.thresholds.tolist())

    def of_one(self, score: Scores, weights: Weights) -> Value:
        spared = (either_side(weights, role, score, self.thresholds)[1] for role in _KINDS["npv"])
        cost = 1 / np.where(self.thresholds > 0, _odds(self.thresholds), np.nan)
        gain, loss = zip(_KINDS["npv"], spared, (1.0, cost), strict=True)
        whole = total(weights, "case") + total(weights, "non_case")
        return _net(gain, loss, whole, score, weights, self.thresholds)


# A role, its weight on one side of each threshold, and what each unit of that weight counts for.
_Counted = tuple[Role, Sum, Any]


def _net(
    gain: _Counted, loss: _Counted, whole: Sum, score: Scores, weights: Weights, thresholds: Floats
) -> Value:
    """The right decisions less the wrong ones, as a share of the whole."""
    (_, right, value), (_, wrong, cost) = gain, loss
    net: Value = ((right * value - wrong * cost) / whole).at(weights)
    anyone = (right + wrong).value > 0

    def influence(rows: slice) -> Floats:
        """Most thresholds treat nobody when the event is rare, and then there is none."""
        shape = rows.stop - rows.start, weights.cohort.size
        return net.influence(rows) if anyone[rows].any() else np.zeros(shape)

    def unseen() -> Floats:
        steps = [
            typical_weight(weights, role, score, thresholds) * by for role, _, by in (loss, gain)
        ]
        return np.asarray(np.column_stack(steps) / whole.value)

    return replace(net, influence=influence, unseen=unseen)


def _odds(thresholds: Floats) -> Floats:
    return thresholds / (1 - thresholds)
