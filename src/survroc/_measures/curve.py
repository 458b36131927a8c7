"""Measures of the ROC curve's shape."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.messages import Message
from survroc._base.types import Floats, Rows
from survroc._data import columns
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.auc import weight_by_rank
from survroc._measures.measure import OneScoreAtATime, Value, rows_for_each
from survroc._measures.parts import Combined
from survroc._measures.points import above, at_or_below
from survroc._measures.sums import Role
from survroc._weights.support import effective_size
from survroc._weights.weights import Weights


class Shape(NamedTuple):
    """Estimates, and for a slice of them the derivatives in each rank's (case, control) weight."""

    estimate: Floats
    slopes: Callable[[slice], tuple[Floats, Floats]]


class OfCurve(OneScoreAtATime):
    """A function of the case and control weight at each rank, from the highest score down."""

    others: Role = "control"

    @abstractmethod
    def shape(self, case: Floats, control: Floats) -> Shape:
        """For one part, which has both cases and controls."""

    def denominator(self, weights: Weights) -> float | None:
        return None

    def of_one(self, score: Scores, weights: Weights) -> Value:
        ranks = score.ranks(weights.cohort.parts)
        others = getattr(weights, self.others)
        table = weight_by_rank(score, weights, others)[0]
        cases, controls = np.add.reduceat(table, ranks.bounds[:-1]).T
        shapes = {
            p: self.shape(*table[ranks.bounds[p] : ranks.bounds[p + 1]][::-1].T)
            for p in np.flatnonzero(cases * controls > 0).tolist()
        }
        values = np.full((len(self.rows(score.names)["score"].codes), len(cases)), np.nan)
        for p, shape in shapes.items():
            values[:, p] = shape.estimate
        mean = Combined(values, cases[None], weights)

        def influence(rows: slice) -> Floats:
            slope = np.zeros((rows.stop - rows.start, *table.shape))
            for p, shape in shapes.items():
                own = slope[:, ranks.bounds[p] : ranks.bounds[p + 1]][:, ::-1]
                own[..., 0], own[..., 1] = shape.slopes(rows)
                if weights.cohort.parts:
                    own *= mean.d_value[rows, p, None, None]
                    own[..., 0] += mean.d_size[rows, p, None]
            d_case, d_control = np.empty((2, len(slope), weights.cohort.size))
            _read_by_rank(ranks.rank[0], weights.case[0], others[0], slope, d_case, d_control)
            return mean.with_fold_shares(weights.influence(d_case, d_control), rows)

        return Value(mean.estimate, influence, lambda row: self.denominator(weights), mean.note)


@kernel
def _read_by_rank(
    rank: Rows, case: Floats, control: Floats, slope: Floats, d_case: Floats, d_control: Floats
) -> None:
    """Derivatives in log weights, from the derivatives in the weight at each rank."""
    for k in range(len(slope)):
        for i in range(len(rank)):
            d_case[k, i] = case[i] * slope[k, rank[i], 0]
            d_control[k, i] = control[i] * slope[k, rank[i], 1]


def _rate(mass: Floats) -> tuple[Floats, float]:
    """The share of the weight before each rank and after the last, and the whole weight."""
    passed = at_or_below(mass)
    return passed / passed[-1], passed[-1]


@dataclass(frozen=True)
class PartialAuc(OfCurve):
    """The mean sensitivity over a range of false-positive rates: the area over its width."""

    low: float
    high: float

    @classmethod
    def over(cls, specificity: Any) -> "PartialAuc":
        ends = columns.numbers(specificity, "specificity")
        if len(ends) != 2 or not 0 <= 1 - ends[1] < 1 - ends[0] <= 1:
            text = "{@specificity} must be a range in [0, 1], such as (0.8, 1), got {given!r:.80}."
            raise ValueError(Message("bad_range", text, given=specificity))
        return cls(1 - ends[1], 1 - ends[0])

    def __post_init__(self) -> None:
        span = f"{1 - self.high:g} to {1 - self.low:g}"
        object.__setattr__(self, "label", f"Partial AUC (mean sensitivity at specificity {span})")

    def shape(self, case: Floats, control: Floats) -> Shape:
        cases, (fpr, controls), span = case.sum(), _rate(control), self.high - self.low
        # Ranks past the range earn nothing, so most of the work skips them.
        count, fpr = len(case), fpr[: fpr.searchsorted(self.high, "right") + 1]
        past, case = case[len(fpr) - 1 :].sum() / cases, case[: len(fpr) - 1] / cases
        start, width = fpr[:-1], np.diff(fpr)
        # A case sits evenly along its segment. These fractions of the way bound the range.
        enters, leaves = (
            np.where(width > 0, np.clip((edge - start) / width, 0, 1), start <= edge)
            for edge in (self.low, self.high)
        )
        inside, moment = leaves - enters, (leaves**2 - enters**2) / 2
        position = inside * start + moment * width
        credit = enters + (inside * self.high - position) / span
        mean = np.clip((case * credit).sum() / (case.sum() + past), 0, 1)

        def slopes(rows: slice) -> tuple[Floats, Floats]:
            pushed, typical = above(case * inside)[1:] + case * moment, (case * position).sum()
            in_case = np.full(count, -mean / cases)
            in_control = np.full(count, typical / span / controls)
            in_case[: len(case)] += credit / cases
            in_control[: len(case)] -= pushed / span / controls
            return in_case, in_control

        return Shape(np.array([mean]), slopes)


class AveragePrecision(OfCurve):
    """The area under the precision–recall steps: the mean PPV at each case's own score."""

    label = "Average precision"
    others = "non_case"

    def shape(self, case: Floats, control: Floats) -> Shape:
        true_positive = case.cumsum()
        positive = true_positive + control.cumsum()
        positive[positive == 0] = np.inf
        cases, precision = case.sum(), true_positive / positive
        mean = np.minimum((case * precision).sum() / cases, 1)

        def slopes(rows: slice) -> tuple[Floats, Floats]:
            in_case = precision - mean + above(case * (1 - precision) / positive)[:-1]
            return in_case / cases, -above(case * precision / positive)[:-1] / cases

        return Shape(np.array([mean]), slopes)


@dataclass(frozen=True)
class SensitivityAt(OfCurve):
    """The curve's sensitivity at fixed false-positive rates.

    The threshold that gives each rate is itself estimated, which matters in proportion to the
    curve's slope. A step curve has no useful slope, so a secant stands in for it.
    """

    rates: Floats
    label = "Sensitivity"

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return rows_for_each(names, specificity=(1 - self.rates).tolist())

    def denominator(self, weights: Weights) -> float:
        return float(effective_size(weights.case.sum(), np.square(weights.case).sum()))

    def shape(self, case: Floats, control: Floats) -> Shape:
        (tpr, cases), (fpr, controls), rates = _rate(case), _rate(control), self.rates
        height = np.interp(rates, fpr, tpr)
        reach = np.count_nonzero(control) ** (-1 / 3) * np.sqrt(rates * (1 - rates))
        reach = np.minimum(reach, np.minimum(rates, 1 - rates))
        secant = (np.interp(rates + reach, fpr, tpr) - np.interp(rates - reach, fpr, tpr)) / (
            2 * reach
        )
        segment = fpr.searchsorted(rates, "right") - 1
        cut = segment + (rates - fpr[segment]) / (fpr[segment + 1] - fpr[segment])

        def slopes(rows: slice) -> tuple[Floats, Floats]:
            positive = np.clip(cut[rows, None] - np.arange(len(case)), 0, 1)
            in_control = (rates[rows, None] - positive) * (secant[rows, None] / controls)
            return (positive - height[rows, None]) / cases, in_control

        return Shape(height, slopes)
