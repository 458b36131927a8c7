"""Arithmetic on weighted sums that keeps track of derivatives, so a formula is written once."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import Literal, NamedTuple

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats
from survroc._data.scores import Scores
from survroc._measures.measure import Value
from survroc._weights.support import effective_size
from survroc._weights.weights import Weights

Role = Literal["case", "control", "non_case", "subject"]
# For a slice of the estimates and the role's span, what each weight is multiplied by. None is 1.
Summand = Callable[[slice, slice], Array] | None

_NEIGHBOURS = 10


class _Term(NamedTuple):
    role: Role
    summand: Summand
    slope: Floats


class Sum:
    """A smooth function of weighted sums, with its slope in each of them."""

    __array_ufunc__ = None  # Makes `array * Sum` come here.

    def __init__(self, value: Floats, terms: list[_Term], whole: "Sum | None" = None) -> None:
        self.value, self._terms, self._whole = value, terms, whole

    @classmethod
    def of(cls, role: Role, value: Floats, summand: Summand) -> "Sum":
        return cls(value, [_Term(role, summand, np.ones(1))])

    def __add__(self, other: "Sum") -> "Sum":
        return Sum(self.value + other.value, self._terms + other._terms)

    def __sub__(self, other: "Sum") -> "Sum":
        return self + other * -1.0

    def __rsub__(self, constant: float) -> "Sum":
        return Sum(constant - self.value, self._scaled(-1.0))

    def __mul__(self, other: "Sum | Floats | float") -> "Sum":
        if not isinstance(other, Sum):
            return Sum(self.value * other, self._scaled(other))
        return Sum(self.value * other.value, self._scaled(other.value) + other._scaled(self.value))

    def __truediv__(self, other: "Sum") -> "Sum":
        ratio = self.value / other.value
        terms = self._scaled(1 / other.value) + other._scaled(-ratio / other.value)
        return Sum(ratio, terms, whole=other)

    def at(self, weights: Weights) -> Value:
        """Weights that differ by score need one value for each score. Else use `weights.of(k)`."""

        def influence(rows: slice) -> Floats:
            own = weights.of(rows)
            d = self._gradient(own, rows, len(self.value))
            if "control" in d:  # Controls are non-cases, whose weights come back by one route.
                d["non_case"] = d["non_case"] + d["control"] if "non_case" in d else d["control"]
            shape = rows.stop - rows.start, weights.cohort.size
            d_case, d_non_case = (d[r] if r in d else np.zeros(shape) for r in ("case", "non_case"))
            return own.influence(d_case, d_non_case, d.get("subject"))

        def denominator(row: int) -> float | None:
            if self._whole is None:
                return None
            rows = slice(row, row + 1)
            by_role = self._whole._gradient(weights.of(rows), rows, len(self.value))
            weight = np.sum(list(by_role.values()), axis=0)
            return float(effective_size(weight.sum(), np.square(weight).sum()))

        return Value(self.value, influence, denominator)

    def share_at(
        self, weights: Weights, roles: tuple[Role, Role], typical: Callable[[Role], Floats]
    ) -> Value:
        """`at`, for the share of the first role among both. `typical` gives a subject's weight.

        A share of 0 or 1 lacks one role, whose members may weigh far more than those who are seen.
        Its limits then rest on how many such members the denominator would hold.
        """
        value, whole = self.at(weights), self._whole
        assert whole

        def denominator(row: int) -> float:
            unseen = typical(roles[int(self.value[row])])[row]
            return float(np.fmin(value.denominator(row) or np.nan, whole.value[row] / unseen))

        return replace(value, denominator=denominator)

    def _scaled(self, factor: Floats | float) -> list[_Term]:
        return [term._replace(slope=term.slope * factor) for term in self._terms]

    def _gradient(self, weights: Weights, rows: slice, count: int) -> dict[Role, Floats]:
        """The derivative in each subject's log weight in each role."""
        slopes: dict[Role, dict[Summand, Floats]] = {}
        for role, summand, slope in self._terms:
            own = slopes.setdefault(role, {})
            own[summand] = own.get(summand, 0) + (slope * np.ones(count))[rows]
        return {role: _in_log_weights(weights, role, own, rows) for role, own in slopes.items()}


def _in_log_weights(
    weights: Weights, role: Role, slopes: dict[Summand, Floats], rows: slice
) -> Floats:
    """Each subject's weight in the role, times the sum of slope × summand."""
    span, weight = members(weights, role)
    count, parts = rows.stop - rows.start, []
    constant = slopes.get(None, np.zeros(count))
    for summand, slope in slopes.items():
        if summand:
            values = np.ascontiguousarray(summand(rows, span))
            assert values.shape == (count, span.stop - span.start)
            parts.append(np.empty((count, weights.cohort.size)))
            _weigh(values, slope, constant, weight, span.start, parts[-1])
            constant = np.zeros(count)  # It is counted once, with the first summand.
    return reduce(iadd, parts) if parts else constant[:, None] * getattr(weights, role)


@kernel
def _weigh(
    summand: Array, slope: Floats, constant: Floats, weight: Floats, start: int, out: Floats
) -> None:
    """(slope × summand + constant) × weight over the span from `start`, and 0 elsewhere."""
    first, stop = np.uint64(start), np.uint64(start + summand.shape[1])
    for row in range(len(out)):
        k, own_slope, own_constant = min(row, len(weight) - 1), slope[row], constant[row]
        for i in range(first):
            out[row, i] = 0
        for i in range(np.uint64(summand.shape[1])):
            factor = own_slope * summand[row, i] + own_constant
            out[row, first + i] = factor * weight[k, first + i]
        for i in range(stop, np.uint64(out.shape[1])):
            out[row, i] = 0


def members(weights: Weights, role: Role) -> tuple[slice, Floats]:
    """The span of subjects outside which nobody has the role, and weights that hold within it."""
    if role == "case":
        return slice(0, weights.spans.stop), weights.early_case
    start = 0 if role == "subject" else weights.spans.start
    return slice(start, weights.cohort.size), getattr(weights, role)


def total(weights: Weights, role: Role, summands: Floats | Summand = None) -> Sum:
    """The sum of the role's weights, or of those times each row of `summands`."""
    span, weight = members(weights, role)
    if summands is None:
        return Sum.of(role, weight[:, span].sum(axis=1), None)
    summand = summands if callable(summands) else lambda rows, span: summands[rows, span]
    return Sum.of(role, np.einsum("kn,kn->k", summand(slice(None), span), weight[:, span]), summand)


def either_side(weights: Weights, role: Role, score: Scores, thresholds: Floats) -> tuple[Sum, Sum]:
    """The role's weight with one score above each threshold, and at or below it."""
    order, passed = score.ordering.order[0], count_negative(score, thresholds)
    cuts, place = np.unique(passed, return_inverse=True)
    # A zero at each end keeps the pieces before the first cut and after the last one non-empty.
    ordered = np.pad(getattr(weights, role)[0].take(order), 1)
    pieces = np.add.reduceat(ordered, np.append(0, cuts + 1))
    above, below = pieces[::-1].cumsum()[::-1][1:], pieces.cumsum()[:-1]
    values = score.values[0]
    # Nothing is at or below NaN, which is as wanted where nobody is negative.
    highest = np.where(passed > 0, values[order[passed - 1]], np.nan)[:, None]
    return (
        Sum.of(role, above[place], lambda rows, span: ~(values[span] <= highest[rows])),
        Sum.of(role, below[place], lambda rows, span: values[span] <= highest[rows]),
    )


def count_negative(score: Scores, thresholds: Floats) -> Array:
    """How many subjects are at or below each threshold. None is at −inf, whatever its score."""
    comparable, order = score.comparable(0, thresholds), score.ordering.order[0]
    passed = score.values[0].searchsorted(comparable, "right", order)
    return np.where(thresholds > -np.inf, passed, 0)


def typical_weight(weights: Weights, role: Role, score: Scores, thresholds: Floats) -> Floats:
    """The weight that one more subject in this role would have, with a score at each threshold.

    It is that of the role's nearest members, since censoring can weigh far more in a tail. Members
    with tied scores are equally near, so each stands for the mean of its tie.
    """
    ordered = getattr(weights, role)[0].take(score.ordering.order[0])
    present = np.flatnonzero(ordered > 0)
    if not len(present):
        return np.full(len(thresholds), np.nan)
    count = min(_NEIGHBOURS, len(present))
    first = present.searchsorted(count_negative(score, thresholds)) - count // 2
    nearest = first.clip(0, len(present) - count)[:, None] + np.arange(count)
    weight, last_of_tie = ordered[present], score.ordering.last_of_tie[0]
    if last_of_tie.all():
        return np.asarray(np.square(weight[nearest]).sum(axis=1) / weight[nearest].sum(axis=1))
    tie = (last_of_tie.cumsum() - last_of_tie)[present]
    sizes, sums, squares = (np.bincount(tie, of)[tie[nearest]] for of in (None, weight, weight**2))
    return np.asarray((squares / sizes).sum(axis=1) / (sums / sizes).sum(axis=1))
