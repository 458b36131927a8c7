"""Named scores in time order, with their ranks."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.types import Flags, Floats, Rows, lazy
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.ordering import sort_rows
from survroc._data.ordering_kernels import dense_ranks
from survroc._data.origin import in_single_precision

_VALUES_IN_CACHE = 32_768


class Scores:
    """The scores that one horizon uses: a row of `values` for each, sorted only on demand.

    `single` names those that came in single precision.
    """

    def __init__(
        self, names: tuple[str, ...], values: Floats, single: Collection[str] = ()
    ) -> None:
        self.names, self.values, self.single = names, values, single

    def comparable(self, k: int, thresholds: Floats) -> Floats:
        """Thresholds in the precision of score k, so that a score can equal one."""
        return in_single_precision(thresholds) if self.names[k] in self.single else thresholds

    @lazy
    def ordering(self) -> tuple[Rows, Flags]:
        """The subjects by ascending score, and which of them ends a run of equal scores."""
        order, ranked = sort_rows(self.values)
        last_of_tie, flat = np.empty(order.shape, bool), ranked.ravel()
        np.not_equal(flat[:-1], flat[1:], out=last_of_tie.ravel()[:-1])
        last_of_tie[:, -1] = True
        return order, last_of_tie

    @lazy
    def ranks(self) -> tuple[Rows, int]:
        """Each subject's place among the distinct values, and the most that any score has."""
        rank = np.empty(self.values.shape, np.uint32)
        return rank, dense_ranks(*self.ordering, rank)

    @property
    def each(self) -> list["Scores"]:
        return [self] if len(self.names) == 1 else self._singles

    @lazy
    def _singles(self) -> list["Scores"]:
        rows = zip(self.names, self.values, strict=True)
        return [Scores((name,), row[None], self.single) for name, row in rows]

    def quantile(self, k: int, weight: Floats) -> Floats:
        """Each subject's mid-rank in score k, as a share of all weight. Ties stay together."""
        rank = self.ranks[0][k]
        share = np.bincount(rank, weight) / weight.sum()
        return np.asarray((share.cumsum() - share / 2)[rank])

    @lazy
    def thresholds(self) -> Floats:
        """−inf, then the first score's distinct values, ascending."""
        order, last_of_tie = self.ordering
        return np.append(-np.inf, self.values[0].take(order[0][last_of_tie[0]]))


@dataclass(frozen=True)
class ScoreSet:
    """One `Scores` for all horizons, or one for each."""

    layers: tuple[Scores, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.layers[0].names

    def at(self, h: int) -> Scores:
        return self.layers[h if len(self.layers) > 1 else 0]


def read_scores(
    scores: Any, name: str, cohort: Cohort, horizons: int, *, probabilities: bool = False
) -> ScoreSet:
    """Check one column, a matrix with a column for each horizon, or a dict or frame of those."""
    cohort.origin.check_order(scores, name)
    named = columns.named_columns(scores, name)
    arguments = [f"{name}[{key!r}]" for key in named] if named else [name]
    named = named or {_own_name(scores): scores}
    limits.CELLS.check(len(named) * horizons)
    arrays, single = [], []
    for argument, (key, column) in zip(arguments, named.items(), strict=True):
        array = columns.as_array(column, argument, cohort.size, matrix=True)
        single += [key] * (array.dtype == np.float32)
        arrays.append(_checked(array, argument, cohort.size, horizons, probabilities))
    depth = max(array.shape[1] for array in arrays)
    values = np.empty((depth, len(arrays), cohort.size))
    for k, array in enumerate(arrays):
        step = 1 + _VALUES_IN_CACHE // array.shape[1]
        # `take` would copy a whole array that is not contiguous, for each block.
        pick = partial(array.take, axis=0) if array.flags.c_contiguous else array.__getitem__
        for start in range(0, cohort.size, step):
            values[:, k, start : start + step] = pick(cohort.order[start : start + step]).T
    return ScoreSet(tuple(Scores(tuple(named), layer, single) for layer in values))


def _own_name(column: Any) -> str:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else "score"


def _checked(values: Any, name: str, size: int, horizons: int, probabilities: bool) -> Floats:
    array = columns.numbers(values, name, size, matrix=True)
    if array.ndim == 2 and array.shape[1] != horizons:
        raise ValueError(
            f"`{name}` has shape {array.shape}, but a matrix needs one column for each horizon: "
            f"({size}, {horizons}). Pass one score as a 1-D column, and several as a dict."
        )
    if probabilities:
        check_probabilities(array, name, "the probability of the event by the horizon")
    return array.reshape(size, -1)


def check_probabilities(array: Floats, name: str, meaning: str) -> None:
    if array.min() < 0 or array.max() > 1:
        outside = columns.at_fault((array < 0) | (array > 1), "out-of-range")
        raise ValueError(f"`{name}` has {outside}. Pass {meaning}, in [0, 1].")


def read_horizons(times: Any, name: str = "times") -> Floats:
    if columns.is_single(times):
        times = [times]
    limits.HORIZONS.check(len(times))
    return columns.non_negative(times, name).copy()
