"""The subjects of one cell in time order, which is the order of every array past this point."""

from typing import Any, NamedTuple

import numpy as np

from survroc._base.types import Array, Floats, lazy, shallow_copy
from survroc._data.factor import Factor, crossed
from survroc._data.ordering import sort_rows
from survroc._data.subjects import OWN_CENSORING_FROM, Cell, Subjects
from survroc._data.surv import CENSORED, COMPETING

_ALL = Cell()


class Timeline(NamedTuple):
    """Every change to the risk set, in order, as the weight `sign` × that of `row` leaving it.

    A late entrant leaves before time 0, comes back at its entry (sign −1), and leaves at its exit.
    So at any step, the signed weights of the later steps add up to the weight at risk.
    An entry has a second step, of sign 0, at which it dilutes the weights of all the others.
    """

    row: Array
    sign: Floats
    time: Floats
    exits: Array  # The step at which each row exits.


class Cohort:
    """Follow-up and design, sorted once by time.

    Attributes
    ----------
    order, place_in_cell : ndarray
        Each subject's row in the caller's columns, and its place among the cell's rows.
    strata : Factor, optional
        The strata within which censoring is estimated.
    parts : Factor, optional
        Subjects are compared only within a part, which is a fold, a `within` stratum or both.
    continues, continued : ndarray
        As in `Subjects`, and all False without start–stop rows.
    """

    def __init__(
        self,
        subjects: Subjects,
        cell: Cell = _ALL,
        horizons: Floats | None = None,
        strata: Factor | None = None,
    ) -> None:
        """With `horizons`, follow-up is made ready to be split at them."""
        self.subjects, self.surv, self.landmark = subjects, subjects.surv, cell.landmark
        time, status = self.surv.time, self.surv.status
        if cell.rows is not None:
            time, status = time.take(cell.rows), status.take(cell.rows)
        # At a tied time: events of interest (1 → 0), competing events (2 → 1), censorings (0 → 3).
        order, ascending = sort_rows(time[None], (status - 1) & 3)
        self.time: Floats = ascending[0]
        self.place_in_cell = order[0].astype(np.intp)
        self.order = self.place_in_cell if cell.rows is None else cell.rows.take(self.place_in_cell)
        self.size = len(self.order)
        self.status = self.surv.status.take(self.order)
        self.weighted = subjects.weight is not None
        self.weight = np.ones(self.size) if subjects.weight is None else self.take(subjects.weight)
        self.strata: Factor | None = None
        self.closing: slice | Array = slice(0, 0)
        if horizons is not None:
            self._count_from_landmark(horizons)
            self.strata = crossed(self.factor(strata), self._large_strata())
            self._keep_closing_subjects()
        self.cluster, self.folds = self.factor(subjects.cluster), self.factor(subjects.folds)
        if self.folds and self.folds.count == 1:  # No other subject here helped to fit its model.
            self.folds = None
        self.within = self.factor(subjects.within)
        self.parts = crossed(self.folds, self.within)
        # Everyone that a landmark takes has entered by then.
        late = self.surv.entry is not None and subjects.landmarks is None
        entry = self.take(np.asarray(self.surv.entry)) if late else None
        self.entry = entry if entry is not None and entry.any() else None
        self.continues, self.continued = (
            np.zeros(self.size, bool) if flags is None else self.take(flags)
            for flags in (subjects.continues, subjects.continued)
        )
        self.is_start_stop = self.entry is not None and bool(self.continues.any())

    @classmethod
    def of(cls, surv: Any, weights: Any = None, cluster: Any = None) -> "Cohort":
        return cls(Subjects(surv, weights, cluster))

    def unstratified(self) -> "Cohort":
        """The same subjects, for one censoring curve that all of them share."""
        return shallow_copy(self, strata=None)

    def take(self, column: Array) -> Array:
        """These subjects' rows of one of the caller's columns."""
        return np.asarray(column.take(self.order, axis=0))

    def factor(self, factor: Factor | None) -> Factor | None:
        return factor and factor.take(self.order)

    def in_callers_order(self, values: Array) -> Array:
        """A column of the caller's length, with 0 in the rows of other cells."""
        restored = np.zeros(self.subjects.size, values.dtype)
        restored[self.order] = values
        return restored

    def split(self, horizon: float) -> int:
        """The number of subjects whose follow-up ended at or before the horizon."""
        return int(self.time.searchsorted(horizon, "right"))

    def closing_at(self, horizon: float) -> slice:
        """The subjects who are controls at this horizon because follow-up closes there."""
        return slice(self.split(horizon), self.split(np.nextafter(horizon, np.inf)))

    @lazy
    def just_before(self) -> Floats:
        """A time just before each subject's recorded exit."""
        recorded = self.time.copy()
        recorded[self.closing] = np.nextafter(recorded[self.closing], -np.inf)
        return np.nextafter(recorded, -np.inf)

    @lazy
    def has_competing(self) -> bool:
        return bool(self.surv.competing_causes and (self.status == COMPETING).any())

    @lazy
    def fold_of_part(self) -> Array:
        assert self.parts
        fold = np.zeros(self.parts.count, np.intp)
        if self.folds:
            fold[self.parts.codes] = self.folds.codes
        return fold

    @lazy
    def units(self) -> int:
        """The number of independent units, subjects or clusters, that have any weight."""
        uneven = self.weighted or self.cluster
        return int(np.count_nonzero(self._unit_weight)) if uneven else self.size

    @lazy
    def place_among_units(self) -> Array | None:
        """Each subject's unit, counting only units with weight. None if that is its own row."""
        if not self.cluster and self.units == self.size:
            return None
        place = np.cumsum(self._unit_weight > 0) - 1
        return place[self.cluster.codes] if self.cluster else place

    @lazy
    def timeline(self) -> Timeline:
        assert self.entry is not None
        late = np.flatnonzero(self.entry > 0)
        row = np.concatenate([np.arange(self.size), late, late, late])
        time = np.concatenate([self.time, *[self.entry[late]] * 2, np.full(len(late), -1.0)])
        sign = np.repeat([1.0, -1.0, 0.0, 1.0], [self.size, *[len(late)] * 3])
        # Entrants come after a tied event, for which they are not at risk. They come before a tied
        # censoring, so that start–stop rows which all change at one time leave no gap.
        place = np.full(len(row), 1, np.int8)
        place[: self.size] = 2 * (self.status == CENSORED)
        order, time = (each[0] for each in sort_rows(time[None], place))
        return Timeline(row[order], sign[order], time, np.flatnonzero(order < self.size))

    @property
    def _unit_weight(self) -> Array:
        return np.bincount(self.cluster.codes, self.weight) if self.cluster else self.weight

    def _large_strata(self) -> Factor | None:
        """The `within` strata and the outcome's cohorts. Those with few subjects become one."""
        within, cohorts = self.factor(self.subjects.within), self.surv._cohort
        if cohorts is not None:
            cohort = Factor.of_codes(self.take(cohorts), int(cohorts.max()) + 1)
            within = crossed(within, cohort if cohort.count > 1 else None)
        if within is None:
            return None
        counted = self.weight > 0
        if self.subjects.continues is not None:  # A subject counts once, by its first row.
            counted &= ~self.take(self.subjects.continues)
        large = np.bincount(within.codes, counted) >= OWN_CENSORING_FROM
        return Factor.of_codes((large * large.cumsum()).take(within.codes), within.count + 1)

    def _count_from_landmark(self, horizons: Floats) -> None:
        """Start the clock. A time that stands for a horizon, but for rounding, is made equal."""
        time_column = self.subjects.time_column
        if not (self.landmark or time_column.single):
            return
        horizons = np.unique(horizons)
        ends = time_column.comparable(self.landmark + horizons)
        first = self.time.searchsorted(ends * (1 - 1e-15 * bool(self.landmark)))
        stop = self.time.searchsorted(ends * (1 + 1e-15 * bool(self.landmark)), "right")
        self.time = self.time - self.landmark
        for h in np.flatnonzero(stop > first)[::-1]:
            self.time[first[h] : stop[h]] = horizons[h]

    def _keep_closing_subjects(self) -> None:
        """Let those censored at their stratum's last time outlast that time by an instant.

        They are known to be event-free through it, and nobody later can stand in for them. This
        way every measure takes them as the controls of a horizon at which follow-up closes.
        """
        time = self.time
        if self.strata is None:
            last = time[self.weight > 0][-1] if self.weighted else time[-1]
            first, stop = int(time.searchsorted(last)), self.split(last)
            first += int(np.count_nonzero(self.status[first:stop]))
            self.closing = slice(first, stop)
            time[first:stop] = np.nextafter(last, np.inf)
            return
        last = np.zeros(self.strata.count)
        np.maximum.at(last, self.strata.codes, time * (self.weight > 0))
        closing = (time == last.take(self.strata.codes)) & (self.status == CENSORED)
        time[closing] = np.nextafter(time[closing], np.inf)
        again = time.argsort(kind="stable")
        for name in "order", "place_in_cell", "time", "status", "weight":
            setattr(self, name, getattr(self, name).take(again))
        self.strata = Factor(self.strata.codes.take(again), self.strata.levels)
        self.closing = np.flatnonzero(closing.take(again))
