"""How each later risk moves the cases and the non-cases, against the first risk."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.measure import Scale, Value, rows_for_each, stack
from survroc._measures.probabilities import OfProbabilities
from survroc._measures.sums import Role, Sum, total
from survroc._weights.weights import Weights

_ROLES: tuple[Role, Role] = ("case", "non_case")
_MEASURES: dict[str, Scale] = {
    "idi": "plain",
    "nri": "plain",
    "nri_cases": "difference",
    "nri_non_cases": "difference",
}


@dataclass(frozen=True, eq=False)
class _AgainstFirst(OfProbabilities):
    """Where each risk has its own censoring weights, a pair takes the mean of what the two give.
    Swapping the risks then changes only the signs."""

    cuts: Floats | None
    against_first = True

    @abstractmethod
    def of_pair(self, old: Floats, new: Floats, weights: Weights) -> Value: ...

    def weigh(self, weights: Weights) -> Weights:
        """Shares of the cases, or of the non-cases, do not depend on the observed risk."""
        return weights

    def at(self, scores: Scores, weights: Weights) -> Value:
        def with_later(k: int) -> Value:
            old, new = scores.values[[0, k]]
            one = self.of_pair(old, new, weights.of(0))
            if len(weights.early_case) == 1:
                return one
            other = self.of_pair(old, new, weights.of(k))
            return Value(
                (one.estimate + other.estimate) / 2,
                lambda rows: (one.influence(rows) + other.influence(rows)) / 2,
                one.denominator,
            )

        return stack([with_later(k) for k in range(1, len(scores.names))])

    def _graded(self, risk: Floats) -> Array:
        """Each risk's category, or the risk itself. A risk at a cut lies below it."""
        return risk if self.cuts is None else self.cuts.searchsorted(risk)


class Indices(_AgainstFirst):
    """The integrated discrimination improvement, and the net reclassification improvement."""

    label = "Reclassification"
    chance = 0.0
    measures = _MEASURES

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return super().rows(_pairs(names))

    def of_pair(self, old: Floats, new: Floats, weights: Weights) -> Value:
        def mean(role: Role, values: Floats) -> Sum:
            return total(weights, role, values[None]) / total(weights, role)

        rise, up = new - old, np.sign(self._graded(new) - self._graded(old)).astype(float)
        idi = mean("case", rise) - mean("non_case", rise)
        cases, non_cases = mean("case", up), mean("non_case", -up)
        return stack([each.at(weights) for each in (idi, cases + non_cases, cases, non_cases)])


class CrossTables(_AgainstFirst):
    """The shares of the cases, and of the non-cases, in each pair of categories."""

    label = "Shares by category of risk"

    @property
    def categories(self) -> list[str]:
        assert self.cuts is not None
        return [f"{low:g} to {high:g}" for low, high in pairwise([0, *self.cuts, 1])]

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        kinds, levels = ["cases", "non-cases"], self.categories
        return rows_for_each(_pairs(names), among=kinds, before=levels, after=levels)

    def of_pair(self, old: Floats, new: Floats, weights: Weights) -> Value:
        count = len(self.categories)
        cell, cells = self._graded(old) * count + self._graded(new), np.arange(count**2)

        def shares(role: Role) -> Value:
            sums = np.bincount(cell, getattr(weights, role)[0], len(cells)).astype(float)
            part = Sum.of(role, sums, lambda rows, span: cell[span] == cells[rows, None])
            # Dividing by its own sum makes a cell that holds everyone exactly 1.
            return (part / Sum.of(role, sums.sum(keepdims=True), None)).at(weights)

        return stack(list(map(shares, _ROLES)))


def _pairs(names: Sequence[str]) -> list[str]:
    return [f"{name} - {names[0]}" for name in names[1:]]
