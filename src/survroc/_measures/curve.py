"""Statistics of the ROC curve's shape."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.scores import Scores
from survroc._measures.ranks import ByRank, above, at_or_below
from survroc._measures.statistic import OneScoreAtATime, Statistic, Value
from survroc._measures.sums import Role, Sum
from survroc._weights.groups import Groups


class _Segments:
    """The curve as one straight segment for each rank, from the highest score down."""

    def __init__(self, scores: Scores, groups: Groups) -> None:
        self.table = ByRank(scores, groups)
        case, control = self.table.mass[0, ::-1].T
        tpr, fpr = at_or_below(case), at_or_below(control)
        self.cases, self.controls = tpr[-1], fpr[-1]
        self.tpr, self.fpr = tpr / self.cases, fpr / self.controls

    def influence(self, in_case: Floats, in_control: Floats) -> Floats:
        return self.table.influence(
            np.column_stack([in_case, in_control])[None, ::-1].copy(), slice(1)
        )


@dataclass(frozen=True)
class PartialAuc(OneScoreAtATime):
    """The mean sensitivity over a range of false-positive rates: the area over its width."""

    low: float
    high: float

    @classmethod
    def over(cls, specificity: Any) -> "PartialAuc":
        ends = columns.numbers(specificity, "specificity")
        if len(ends) != 2 or not 0 <= 1 - ends[1] < 1 - ends[0] <= 1:
            raise ValueError(
                f"`specificity` must be a range in [0, 1], such as (0.8, 1), got {specificity!r}."
            )
        return cls(1 - ends[1], 1 - ends[0])

    def __post_init__(self) -> None:
        span = f"{1 - self.high:g} to {1 - self.low:g}"
        object.__setattr__(self, "label", f"Partial AUC (mean sensitivity at specificity {span})")

    def of_one(self, score: Scores, groups: Groups) -> Value:
        curve, span = _Segments(score, groups), self.high - self.low
        case, start, width = np.diff(curve.tpr), curve.fpr[:-1], np.diff(curve.fpr)
        # A case sits evenly along its segment. These fractions of the way bound the range.
        enters, leaves = (
            np.where(width > 0, np.clip((edge - start) / width, 0, 1), start <= edge)
            for edge in (self.low, self.high)
        )
        inside, moment = leaves - enters, (leaves**2 - enters**2) / 2
        position = inside * start + moment * width
        credit = enters + (inside * self.high - position) / span
        mean = np.clip(case @ credit, 0, 1) if curve.controls else np.nan

        def influence(rows: slice) -> Floats:
            pushed = above(case * inside)[1:] + case * moment - case @ position
            return curve.influence((credit - mean) / curve.cases, -pushed / span / curve.controls)

        return Value(np.array([mean]), influence)


class AveragePrecision(OneScoreAtATime):
    """The area under the precision–recall steps: the mean PPV at each case's own score."""

    label = "Average precision"

    def of_one(self, score: Scores, groups: Groups) -> Value:
        table = ByRank(score, groups, groups.non_case)
        case, non_case = table.mass[0].T
        true_positive = above(case)[:-1]
        positive = true_positive + above(non_case)[:-1]
        positive[positive == 0] = np.inf
        cases, precision = case.sum(), true_positive / positive
        mean = np.minimum(case @ precision / cases, 1) if non_case.any() else np.nan

        def influence(rows: slice) -> Floats:
            in_case = precision - mean + np.cumsum(case * (1 - precision) / positive)
            in_non_case = -np.cumsum(case * precision / positive)
            return table.influence(np.column_stack([in_case, in_non_case])[None] / cases, rows)

        return Value(np.array([mean]), influence)


@dataclass(frozen=True)
class Height(Statistic):
    """The curve's sensitivity at fixed false-positive rates.

    The threshold that gives each rate is itself estimated, which matters in proportion to the
    curve's slope. A step curve has no useful slope, so a secant stands in for it.
    """

    rates: Floats
    label = "Sensitivity"

    def at(self, scores: Scores, groups: Groups) -> Value:
        curve, rates = _Segments(scores, groups), self.rates
        if not (curve.cases and curve.controls):
            return Value(rates * np.nan, lambda rows: np.outer(rates[rows], groups.case))
        height = np.interp(rates, curve.fpr, curve.tpr)
        reach = np.count_nonzero(groups.control) ** (-1 / 3) * np.sqrt(rates * (1 - rates))
        reach = np.minimum(reach, np.minimum(rates, 1 - rates))
        rise = np.interp(rates + reach, curve.fpr, curve.tpr) - np.interp(
            rates - reach, curve.fpr, curve.tpr
        )
        segment = curve.fpr.searchsorted(rates, "right") - 1
        along = (rates - curve.fpr[segment]) / (curve.fpr[segment + 1] - curve.fpr[segment])
        rank, cut = scores.ranks[0][0], len(curve.fpr) - 2 - segment + (1 - along)

        def positive(rows: slice) -> Floats:
            return np.asarray(np.clip(rank + 1 - cut[rows, None], 0, 1))

        def share(role: Role, value: Floats, whole: float) -> Sum:
            part = Sum.of(role, value * whole, positive)
            return part / Sum.of(role, np.array([whole]), lambda rows: 1.0)

        sensitivity = share("case", height, curve.cases)
        moved = sensitivity - share("control", rates, curve.controls) * (rise / (2 * reach))
        return Value(height, moved.at(groups).influence, sensitivity.at(groups).trials)
