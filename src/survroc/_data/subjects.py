"""The caller's columns, checked and in the caller's order, and the cells that they fall into."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from survroc._base import limits
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, lazy
from survroc._data import columns
from survroc._data.factor import Factor
from survroc._data.surv import Surv, as_surv

_SMALLEST_WEIGHT = 1e-30


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Times at which to start afresh, with those still at risk and what was known of them then.

    A landmark s takes the subjects at risk just after s, each with the last score measured at or
    before s. Horizons count from s, so a risk is that of the event between s and s + horizon.

    Parameters
    ----------
    at : number or sequence
        The landmark times.
    id, measured : column, optional
        For repeated measurements: whose visit each row is, and the time of that visit. Every
        other column, the outcome included, then has one row for each visit.

    References
    ----------
    Blanche, Proust-Lima, Loubère, Berr, Dartigues and Jacqmin-Gadda (2015). Quantifying and
    comparing dynamic predictive accuracy of joint models for longitudinal marker and
    time-to-event in presence of censoring and competing risks. *Biometrics* 71, 102–113.
    """

    at: Any
    id: Any = None
    measured: Any = None

    def __post_init__(self) -> None:
        if (self.id is None) != (self.measured is None):
            text = "{@id} and {@measured} go together. Give both for visits, or neither."
            raise ValueError(Message("visits_incomplete", text))


class Cell(NamedTuple):
    """The rows that one analysis takes (None for all), and the time at which its clock starts."""

    rows: Array | None = None
    landmark: float = 0.0


class Subjects:
    """Follow-up, and the columns that describe the design of the study."""

    def __init__(
        self,
        surv: Any,
        weights: Any = None,
        cluster: Any = None,
        folds: Any = None,
        within: Any = None,
        by: Any = None,
        landmarks: Any = None,
    ) -> None:
        self.surv: Surv = as_surv(surv)
        self.size, self.time_column = len(self.surv), self.surv._time_column
        self.weight = None if weights is None else self._weights(weights)
        self.cluster, self.folds = self.factor(cluster, "cluster"), self.factor(folds, "folds")
        self.within, self.by = self.factor(within, "within"), self.factor(by, "by")
        if self.by and (declared := columns.declared_levels(by)):
            self.by = self.by.in_order_of(declared)
        if self.cluster and np.count_nonzero(np.bincount(self.cluster.codes, self.weight)) < 2:
            text = "{@cluster} has one value. Errors need at least two clusters."
            raise ValueError(Message("one_cluster", text))
        self.landmarks: Floats | None = None
        self.visits: _Visits | None = None
        if landmarks is not None:
            self._read_landmarks(landmarks)

    def factor(self, values: Any, name: str) -> Factor | None:
        if values is None:
            return None
        self.time_column = self.time_column.check_order(values, name)
        return Factor(*columns.labels(values, name, self.size))

    def times(self, values: Any, name: str) -> Floats:
        """One time or several, in the unit of follow-up."""
        return read_horizons(self.surv.in_own_unit(values, name), name)

    @lazy
    def unit(self) -> Factor:
        """The independent unit that each row belongs to: its cluster, its subject or itself."""
        if self.cluster:
            return self.cluster
        return self.visits.subject if self.visits else Factor.distinct(range(self.size))

    def cells(self) -> tuple[list[Cell], dict[str, Factor]]:
        """A cell for each group and landmark, and the labels of those cells."""
        if not self.by and self.landmarks is None:
            return [Cell()], {}
        landmarks = np.zeros(1) if self.landmarks is None else self.landmarks
        groups = self.by.count if self.by else 1
        limits.ANALYSES.check(groups * len(landmarks))
        found = [list(self._by_group(rows)) for rows in self._at_each_landmark()]
        group, place = np.indices((groups, len(landmarks))).reshape(2, -1)
        cells = [Cell(found[s][g], float(landmarks[s])) for g, s in zip(group, place, strict=True)]
        labels = {"group": Factor(group, self.by.levels)} if self.by else {}
        if self.landmarks is not None:
            labels["landmark"] = Factor(place, landmarks.tolist())
        return cells, labels

    def _at_each_landmark(self) -> Iterator[Array]:
        surv = self.surv
        present = np.ones(self.size, bool) if self.weight is None else self.weight > 0
        if self.landmarks is None:
            yield np.flatnonzero(present)
            return
        held = 0
        for landmark in self.landmarks:
            chosen = present & (surv.time > self.time_column.comparable(landmark))
            if surv.entry is not None:
                chosen &= surv.entry <= landmark
            if self.visits:
                chosen &= self.visits.latest_at(landmark)
            held += int(np.count_nonzero(chosen))
            limits.LANDMARK_ROWS.check(held)
            yield np.flatnonzero(chosen)

    def _by_group(self, rows: Array) -> list[Array]:
        if not self.by:
            return [rows]
        group = Factor(self.by.codes.take(rows), self.by.levels)
        return np.split(rows.take(group.rows), group.starts[1:-1])

    def _read_landmarks(self, landmarks: Any) -> None:
        if not isinstance(landmarks, Landmarks):
            raise TypeError(
                f"`landmarks` must be `Landmarks(at)`, got {landmarks!r:.80}. "
                "Wrap the times, as in `Landmarks([365, 730])`."
            )
        self.landmarks = self.times(landmarks.at, "landmarks")
        if len(np.unique(self.landmarks)) < len(self.landmarks):
            text = "{@landmarks} repeats a time. Give each landmark once."
            raise ValueError(Message("repeated_landmark", text))
        if subject := self.factor(landmarks.id, "id"):
            self.visits = _Visits(self, subject, landmarks.measured)

    def _weights(self, weights: Any) -> Floats:
        self.time_column = self.time_column.check_order(weights, "weights")
        weight = columns.non_negative(weights, "weights", self.size)
        largest = weight.max()
        if largest == 0:
            text = "{@weights} are all 0. Give at least one subject a positive weight."
            raise ValueError(Message("no_weight", text))
        # Only ratios matter, and with bounded ratios no product of weights overflows or vanishes.
        tiny = (weight > 0) & (weight / largest < _SMALLEST_WEIGHT)
        if tiny.any():
            text = "{name:column} has {fault}, under {least:g} of the largest. Set them to 0."
            fault = columns.at_fault(tiny, "vanishing")
            raise ValueError(
                Message("tiny_weights", text, name="weights", fault=fault, least=_SMALLEST_WEIGHT)
            )
        scaled: Floats = weight / largest
        return scaled


class _Visits:
    """Each row's measurement stands from its own visit until its subject's next one."""

    def __init__(self, subjects: Subjects, subject: Factor, measured: Any) -> None:
        surv, self.subject = subjects.surv, subject
        subjects.time_column.check_order(measured, "measured")
        given = columns.as_array(surv.in_own_unit(measured, "measured"), "measured", subjects.size)
        self._precision = np.float32 if given.dtype == np.float32 else np.float64
        self._from = columns.numbers(given, "measured").copy()
        order = np.lexsort((self._from, subject.codes))
        same_subject = np.diff(subject.codes[order]) == 0
        earlier, later = order[:-1][same_subject], order[1:][same_subject]
        self._until = np.full(subjects.size, np.inf)
        self._until[earlier] = self._from[later]

        def refuse(bad: Array, code: str, text: str) -> None:
            if bad.any():
                raise ValueError(Message(code, text, rows=np.sort(later[bad])[:9].tolist()))

        refuse(
            self._from[earlier] == self._from[later],
            "repeated_visit",
            "A subject has two visits at the same time in {@measured} ({rows:rows}), so neither "
            "is the last. Keep one row for each visit.",
        )
        refuse(
            (surv.time[earlier] != surv.time[later]) | (surv.status[earlier] != surv.status[later]),
            "outcome_varies",
            "The outcome differs between the visits of one {@id} ({rows:rows}). Give every visit "
            "its subject's whole follow-up and final status, counted from the origin of "
            "{@measured}.",
        )

    def latest_at(self, landmark: float) -> Array:
        landmark = float(self._precision(landmark))
        return np.asarray((self._from <= landmark) & (landmark < self._until))


def read_horizons(times: Any, name: str = "times") -> Floats:
    if columns.is_single(times):
        times = [times]
    limits.HORIZONS.check(len(times))
    return columns.non_negative(times, name).copy()
