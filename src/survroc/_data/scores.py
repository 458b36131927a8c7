"""Named scores in time order, with their ranks."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import numpy as np

from survroc._base.types import Array, Flags, Floats, Rows, lazy, shallow_copy
from survroc._data.columns import in_single_precision
from survroc._data.factor import Factor
from survroc._data.ordering import Ordering

T = TypeVar("T")


class Ranks(NamedTuple):
    """Each subject's place among the distinct values of each score, part by part.

    The ranks of part p lie from `bounds[p]` up to `bounds[p + 1]`.
    """

    rank: Rows
    bounds: Array


class Scores:
    """The scores that one horizon uses: a row of `values` for each, sorted only on demand.

    `single` names those that came in single precision. Scores that `pick` gave have `picked_from`:
    all the scores of the call, and their own places among those.
    """

    picked_from: "tuple[Scores, list[int]] | None" = None

    def __init__(
        self, names: tuple[str, ...], values: Floats, single: Collection[str] = ()
    ) -> None:
        self.names, self.values, self.single = names, values, single
        self._kept: dict[object, object] = {}

    def comparable(self, k: int, thresholds: Floats) -> Floats:
        """Thresholds in the precision of score k, so that a score can equal one."""
        return in_single_precision(thresholds) if self.names[k] in self.single else thresholds

    @lazy
    def ordering(self) -> Ordering:
        return Ordering.of(self.values)

    def kept(self, key: object, compute: Callable[[], T]) -> T:
        """Whatever follows from the scores and `key` alone, computed once for all replicates."""
        if key not in self._kept:
            self._kept[key] = compute()
        return cast(T, self._kept[key])

    def ranks(self, parts: Factor | None = None) -> Ranks:
        def compute() -> Ranks:
            ordering = self.ordering.within(parts.codes, parts.starts) if parts else self.ordering
            starts = parts.starts if parts else np.array([0, ordering.order.shape[1]])
            rank, width = ordering.ranks(starts)
            return Ranks(rank, np.append(starts[:-1], width))

        return self.kept(parts, compute)

    @property
    def each(self) -> list["Scores"]:
        return [self] if len(self.names) == 1 else self._singles

    @lazy
    def _singles(self) -> list["Scores"]:
        singles = []
        for k, name in enumerate(self.names):
            singles.append(Scores((name,), self.values[k : k + 1], self.single))
            if "ordering" in vars(self):
                order, last_of_tie = self.ordering
                singles[k].ordering = Ordering(order[k : k + 1], last_of_tie[k : k + 1])
        return singles

    def pick(self, places: Sequence[int]) -> "Scores":
        picked = self.each[places[0]] if len(places) == 1 else None
        if picked is self:
            return self
        names = tuple(self.names[k] for k in places)
        picked = picked or Scores(names, self.values[list(places)], self.single)
        whole, among = self.picked_from or (self, range(len(self.names)))
        return shallow_copy(picked, picked_from=(whole, [among[k] for k in places]))

    def quantile(self, k: int, weight: Floats, parts: Factor | None = None) -> Floats:
        """Each subject's mid-rank in score k, as a share of its part's weight. Ties share one."""
        rank = self.ranks(parts).rank[k]
        if parts:
            weight = weight / np.bincount(parts.codes, weight).clip(1e-300).take(parts.codes)
        share = np.bincount(rank, weight) / (1 if parts else weight.sum())
        middle = (share.cumsum() - share / 2)[rank]
        return np.asarray(middle % 1 if parts else middle)  # Each earlier part has added 1.

    @lazy
    def thresholds(self) -> Floats:
        """−inf, then the first score's distinct values, ascending.

        At −inf everyone is positive, so a score of −inf has the lowest finite threshold.
        """
        order, last_of_tie = self.ordering
        thresholds = np.append(-np.inf, self.values[0].take(order[0][last_of_tie[0]]))
        thresholds[1] = max(thresholds[1], np.finfo(float).min)
        return thresholds


class MovedScores(Scores):
    """Scores that were sorted in the caller's order, and whose row i is `rows[i]` of those."""

    def __init__(self, given: Scores, rows: Array) -> None:
        self.names, self.single, self._kept = given.names, given.single, {}
        self._values, self._ordering, self._rows = given.values, given.ordering, rows

    @lazy
    def values(self) -> Floats:
        return self._values.take(self._rows, axis=1)

    @lazy
    def ordering(self) -> Ordering:
        return self._ordering.moved(self._rows)


@dataclass(frozen=True)
class ScoreSet:
    """One `Scores` for all horizons, or one for each.

    `absent` marks, by score and horizon, where a predicted curve has ended.
    """

    layers: tuple[Scores, ...]
    absent: Flags | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.layers[0].names

    def at(self, h: int) -> Scores:
        return self.layers[h if len(self.layers) > 1 else 0]

    def pick(self, places: Sequence[int] | None, horizons: Sequence[int]) -> "ScoreSet":
        """Some of the scores (None for all) at some of the horizons."""
        layers = [self.at(h) for h in horizons] if len(self.layers) > 1 else self.layers
        absent = None if self.absent is None else self.absent[:, horizons]
        if places is not None:
            layers = [layer.pick(places) for layer in layers]
            absent = None if absent is None else absent[list(places)]
        return ScoreSet(tuple(layers), absent)
