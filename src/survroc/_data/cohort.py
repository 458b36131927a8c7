"""The subjects in time order, which is the order of every array past this point."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.types import Array, Floats, lazy
from survroc._data import columns
from survroc._data.ordering import sort_rows
from survroc._data.origin import in_single_precision
from survroc._data.surv import COMPETING, Surv, as_surv

# At a tied time: events of interest, then competing events, then censorings.
_PLACE_OF_STATUS = np.array([2, 0, 1], np.int8)
_SMALLEST_WEIGHT = 1e-30


@dataclass(frozen=True)
class Grouping:
    """A label for each subject, as an index into `levels`."""

    codes: Array
    levels: list[Any]


class Cohort:
    """Follow-up, subject weights, clusters and folds, sorted once by time."""

    def __init__(
        self, surv: Any, weights: Any = None, cluster: Any = None, folds: Any = None
    ) -> None:
        self.surv: Surv = as_surv(surv)
        self.size, self.origin = len(self.surv), self.surv._origin
        order, time = sort_rows(self.surv.time[None], _PLACE_OF_STATUS.take(self.surv.status))
        self.order = order[0].astype(np.intp)
        self.time = time[0]
        self.status = self.surv.status.take(self.order)
        self.entry = None if self.surv.entry is None else self.surv.entry.take(self.order)
        self.weighted = weights is not None
        self.weight = self._weights(weights) if self.weighted else np.ones(self.size)
        self.cluster = None if cluster is None else self.grouping(cluster, "cluster")
        self.folds = None if folds is None else self.grouping(folds, "folds")
        if self.folds:
            limits.FOLDS.check(len(self.folds.levels))
        if self.cluster and self.units < 2:
            raise ValueError("`cluster` has one value. Errors need at least two clusters.")

    @classmethod
    def of(cls, surv: Any, weights: Any = None, cluster: Any = None) -> "Cohort":
        return cls(surv, weights, cluster)

    def grouping(self, values: Any, name: str) -> Grouping:
        self.origin.check_order(values, name)
        codes, levels = columns.labels(values, name, self.size)
        return Grouping(codes.take(self.order), levels)

    def snap_to(self, horizons: Floats) -> None:
        """Make single-precision times that stand for a horizon equal to it."""
        if self.origin.single:
            horizons = np.unique(horizons)
            rounded, first = np.unique(in_single_precision(horizons), return_index=True)
            place = rounded.searchsorted(self.time).clip(max=len(rounded) - 1)
            self.time = np.where(rounded[place] == self.time, horizons[first][place], self.time)

    def split(self, horizon: float) -> int:
        """The number of subjects whose follow-up ended at or before the horizon."""
        return int(self.time.searchsorted(horizon, "right"))

    def in_callers_order(self, values: Array) -> Array:
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    @lazy
    def has_competing(self) -> bool:
        return bool(self.surv.competing_causes and (self.status == COMPETING).any())

    @lazy
    def units(self) -> int:
        """The number of independent units, subjects or clusters, that have any weight."""
        return (
            int(np.count_nonzero(self._unit_weight)) if self.weighted or self.cluster else self.size
        )

    @lazy
    def place_among_units(self) -> Array | None:
        """Each subject's unit, counting only units with weight. None if that is its own row."""
        if not self.cluster and self.units == self.size:
            return None
        place = np.cumsum(self._unit_weight > 0) - 1
        return place[self.cluster.codes] if self.cluster else place

    @property
    def _unit_weight(self) -> Array:
        return np.bincount(self.cluster.codes, self.weight) if self.cluster else self.weight

    def _weights(self, weights: Any) -> Floats:
        self.origin.check_order(weights, "weights")
        weight = columns.non_negative(weights, "weights", self.size)
        largest = weight.max()
        if largest == 0:
            raise ValueError("`weights` are all 0. Give at least one subject a positive weight.")
        # Only ratios matter, and with bounded ratios no product of weights overflows or vanishes.
        tiny = (weight > 0) & (weight / largest < _SMALLEST_WEIGHT)
        if tiny.any():
            raise ValueError(
                f"`weights` has {columns.at_fault(tiny, 'vanishing')}, under {_SMALLEST_WEIGHT:g} "
                "of the largest. Set them to 0."
            )
        scaled: Floats = weight.take(self.order) / largest
        return scaled
