"""The ROC curve: its points, the rules that choose one of them, and measures of its shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.messages import bad_value
from survroc._base.types import Floats, Rows
from survroc._data import columns
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.auc import Pairs, weight_by_rank
from survroc._measures.measure import Combined, Measure, Value, rows_for_each
from survroc._measures.sums import Role
from survroc._weights.support import effective_size
from survroc._weights.weights import Weights

# Cumulative sums of weights are off by rounding, which must not decide between thresholds.
_ROUNDING = 1e-12
# Estimates, and for a slice of them the derivatives in each rank's (case, control) weight.
Shape = tuple[Floats, Callable[[slice], tuple[Floats, Floats]]]


class Points(NamedTuple):
    """A value for each threshold, ascending. Predictive values are NaN with nobody to judge."""

    thresholds: Floats
    sensitivity: Floats
    specificity: Floats
    ppv: Floats
    npv: Floats


def above(mass: Floats) -> Floats:
    """The weight above each threshold: −inf, then each distinct score."""
    return at_or_below(mass[::-1])[::-1]


def at_or_below(mass: Floats) -> Floats:
    total = np.zeros(len(mass) + 1)
    np.cumsum(mass, out=total[1:])
    return total


class Tails:
    """The weight on either side of each threshold, from each role's weight between them."""

    def __init__(
        self, thresholds: Floats, case: Floats, control: Floats, non_case: Floats | None = None
    ) -> None:
        self.thresholds = thresholds
        self._true_positive, true_negative = above(case), at_or_below(control)
        self._negative_non_cases = true_negative if non_case is None else at_or_below(non_case)
        self.odds = self._true_positive[0] / true_negative[-1]
        self.sensitivity = self._true_positive / self._true_positive[0]
        self.specificity = true_negative / true_negative[-1]
        self.defined = not np.isnan(self.sensitivity[0] + self.specificity[-1])

    @classmethod
    def of(cls, score: Scores, weights: Weights) -> "Tails":
        """At −inf, and then at every score of the cohort."""
        case, control = weight_by_rank(score, weights, weights.control).T
        non_case = None
        if weights.non_case is not weights.control:
            non_case = weight_by_rank(score, weights, weights.non_case)[:, 1]
        return cls(score.thresholds, case, control, non_case)

    def points(self, places: Any) -> Points:
        """At one threshold, or at several."""
        cases, non_cases = self._true_positive[0], self._negative_non_cases[-1]
        true_positive, true_negative = self._true_positive[places], self._negative_non_cases[places]
        ppv = true_positive / (true_positive + (non_cases - true_negative))
        npv = true_negative / (true_negative + (cases - true_positive))
        rates = self.sensitivity[places], self.specificity[places]
        return Points(self.thresholds[places], *rates, ppv, npv)


def curve_points(score: Scores, weights: Weights) -> Points:
    """At the scores of subjects who have any weight."""
    tails, weight = Tails.of(score, weights), weights.fit.weight
    if weight.all():
        return tails.points(slice(None))
    return tails.points(np.append(True, np.bincount(score.ranks().rank[0], weight) > 0))


def vertical_average(score: Scores, weights: Weights) -> Points:
    """The mean curve of the folds or strata, which count as they do in the AUC."""
    pairs, bounds = Pairs(score, weights), score.ranks(weights.cohort.parts).bounds
    share = Combined(pairs.auc, pairs.cases, weights).d_value[0]
    table = weight_by_rank(score, weights, weights.control)
    steps = []
    for p in np.flatnonzero(share):
        case, control = table[bounds[p] : bounds[p + 1]].T
        passed = at_or_below(control)
        passed /= passed[-1]
        steps.append(np.array([passed[:-1], passed[1:], case * (share[p] / case.sum())]))
    return _summed_steps(*np.concatenate(steps, axis=1))


def mean_curve(curves: Sequence[Points]) -> Points:
    """The mean of the curves of imputations or repeats."""
    steps = [[c.specificity[:-1], c.specificity[1:], -np.diff(c.sensitivity)] for c in curves]
    return _summed_steps(*np.concatenate(steps, axis=1))


def _summed_steps(start: Floats, stop: Floats, drop: Floats) -> Points:
    """The mean sensitivity at each specificity, from several curves' steps. It has no thresholds.

    Each step lowers its curve by `drop`, evenly from the specificity `start` to `stop`, or at once
    if those are equal. So the mean curve is a running sum of those drops and slopes.
    """
    corners, place = np.unique(np.append(start, stop), return_inverse=True)
    first, last = place.reshape(2, -1)

    def by_corner(places: Any, values: Floats) -> Floats:
        return np.bincount(places, values, len(corners)).astype(float)

    slope = np.where(stop > start, drop / (stop - start), 0)
    falls = np.zeros((len(corners), 2))  # On the way to each corner, and then at it.
    steepness = np.subtract(by_corner(first, slope), by_corner(last, slope)).cumsum()
    falls[1:, 0] = steepness[:-1] * np.diff(corners)
    falls[:, 1] = by_corner(first, drop * (stop == start))
    fallen = falls.clip(0).cumsum()
    blank = np.full(len(fallen), np.nan)
    return Points(blank, 1 - fallen / fallen[-1], corners.repeat(2), blank, blank)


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
            text = "Choose a cutoff by one criterion, not by {one:argument} and {other:argument}."
            one, other, *_ = given
            raise bad_value(text, one=one, other=other)
        for name, value in given.items():
            most = np.inf if name == "cost_ratio" else 1
            if not 0 < columns.number(value, name) <= most:
                bound = "" if name == "cost_ratio" else " and at most 1"
                text = "{name:argument} must be above 0{bound}, got {value!r}."
                raise bad_value(text, name=name, bound=bound, value=value)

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
        return Value(self.of(Tails.of(scores, weights)))

    def of(self, tails: Tails) -> Floats:
        if not tails.defined:
            return np.full(len(self.original), np.nan)
        chosen = tails.points(self.rule.choose(tails))
        place = self.original.thresholds.searchsorted(chosen.thresholds, "right") - 1
        gains = [own - true[place] for own, true in zip(chosen[1:], self.original[1:], strict=True)]
        # The place stands for the threshold, which may be infinite.
        return np.array([place, *gains])


class OfCurve(Measure):
    """A function of the case and control weight at each rank, from the highest score down."""

    others: Role = "control"

    def shape(self, case: Floats, control: Floats) -> Shape:
        """For one part, which has both cases and controls."""
        raise NotImplementedError

    def of_one(self, score: Scores, weights: Weights) -> Value:
        ranks = score.ranks(weights.cohort.parts)
        others = getattr(weights, self.others)
        table = weight_by_rank(score, weights, others)
        cases, controls = np.add.reduceat(table, ranks.bounds[:-1]).T
        shapes = {
            p: self.shape(*table[ranks.bounds[p] : ranks.bounds[p + 1]][::-1].T)
            for p in np.flatnonzero(cases * controls > 0).tolist()
        }
        values = np.full((len(self.rows(score.names)["score"].codes), len(cases)), np.nan)
        for p, (estimate, _) in shapes.items():
            values[:, p] = estimate
        mean = Combined(values, cases[None], weights)

        def influence(rows: slice) -> Floats:
            slope = np.zeros((rows.stop - rows.start, *table.shape))
            for p, (_, slopes) in shapes.items():
                own = slope[:, ranks.bounds[p] : ranks.bounds[p + 1]][:, ::-1]
                own[..., 0], own[..., 1] = slopes(rows)
                if weights.cohort.parts:
                    own *= mean.d_value[rows, p, None, None]
                    own[..., 0] += mean.d_size[rows, p, None]
            d_case, d_control = np.empty((2, len(slope), weights.cohort.size))
            _read_by_rank(ranks.rank[0], weights.case[0], others[0], slope, d_case, d_control)
            return weights.influence(d_case, d_control)

        return mean.value(influence)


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
            raise bad_value(text, given=specificity)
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

        return np.array([mean]), slopes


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

        return np.array([mean]), slopes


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

    def of_one(self, score: Scores, weights: Weights) -> Value:
        cases = float(effective_size(weights.case.sum(), np.square(weights.case).sum()))
        return replace(super().of_one(score, weights), denominator=lambda row: cases)

    def shape(self, case: Floats, control: Floats) -> Shape:
        (tpr, cases), (fpr, controls), rates = _rate(case), _rate(control), self.rates
        height = np.interp(rates, fpr, tpr)
        reach = np.count_nonzero(control) ** (-1 / 3) * np.sqrt(rates * (1 - rates))
        reach = np.minimum(reach, np.minimum(rates, 1 - rates))
        low, high = np.interp([rates - reach, rates + reach], fpr, tpr)
        secant = (high - low) / (2 * reach)
        segment = fpr.searchsorted(rates, "right") - 1
        cut = segment + (rates - fpr[segment]) / (fpr[segment + 1] - fpr[segment])

        def slopes(rows: slice) -> tuple[Floats, Floats]:
            positive = np.clip(cut[rows, None] - np.arange(len(case)), 0, 1)
            in_control = (rates[rows, None] - positive) * (secant[rows, None] / controls)
            return (positive - height[rows, None]) / cases, in_control

        return height, slopes
