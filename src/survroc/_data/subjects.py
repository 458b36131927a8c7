"""The caller's columns, checked and in the caller's order, and the cells that they fall into."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from survroc._base import limits
from survroc._base.messages import bad_value
from survroc._base.types import Array, Flags, Floats, lazy
from survroc._data import columns
from survroc._data.factor import Factor
from survroc._data.start_stop import Links, guess_later_rows
from survroc._data.surv import CENSORED, Surv, as_surv

_IMPUTATIONS = limits.Limit(1_000, "imputations", "{@imputation} must number whole data sets.")
_SMALLEST_WEIGHT = 1e-30
# A stratum or a cohort with fewer subjects is too small to estimate censoring in.
OWN_CENSORING_FROM = 30
# So is a cohort with fewer still followed at the horizon, as they stand for all its survivors.
_FOLLOWED_TO_HORIZON = 5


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
            raise bad_value("{@id} and {@measured} go together. Give both for visits, or neither.")


class Cell(NamedTuple):
    """The rows that one analysis takes (None for all), and the time at which its clock starts."""

    rows: Array | None = None
    landmark: float = 0.0


class Subjects:
    """Follow-up, and the columns that describe the design of the study.

    Attributes
    ----------
    person : Factor, optional
        Whose visit or start–stop row each is, if that is known and some subject has several.
    cluster : Factor, optional
        The caller's clusters or, without any, the subjects of start–stop rows.
    continues, continued : ndarray, optional
        For start–stop rows: whether each follows another of its subject, and is followed by one.
    """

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
        self.person: Factor | None = None
        self.continues: Flags | None = None
        self.continued: Flags | None = None
        if self.surv.entry is not None and getattr(landmarks, "id", None) is None:
            self._find_start_stop_rows(self.surv.entry)
        if self.cluster and np.count_nonzero(np.bincount(self.cluster.codes, self.weight)) < 2:
            raise bad_value("{@cluster} has one value. Errors need at least two clusters.")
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
        return self.cluster or self.person or Factor.distinct(range(self.size))

    def cells(self) -> tuple[list[Callable[[], Cell]], dict[str, Factor]]:
        """For each group and landmark, a function that finds its rows. And those cells' labels."""
        if not self.by and self.landmarks is None:
            return [Cell], {}
        landmarks = [0.0] if self.landmarks is None else self.landmarks.tolist()
        groups = self.by.count if self.by else 1
        limits.ANALYSES.check(groups * len(landmarks))
        group, place = np.indices((groups, len(landmarks))).reshape(2, -1)
        labels = {"group": Factor(group, self.by.levels)} if self.by else {}
        if self.landmarks is not None:
            labels["landmark"] = Factor(place, landmarks)
        return [partial(self._cell, g, at) for g in range(groups) for at in landmarks], labels

    def _cell(self, group: int, landmark: float) -> Cell:
        surv, by = self.surv, self.by
        start = self.time_column.comparable(landmark)
        if by:
            rows = by.rows[by.starts[group] : by.starts[group + 1]].astype(np.intp)
            if self.landmarks is not None:
                rows = rows.compress(surv.time.take(rows) > start)
        else:
            rows = np.flatnonzero(surv.time > start)
        if self.weight is not None:
            rows = rows.compress(self.weight.take(rows) > 0)
        if self.landmarks is not None and surv.entry is not None:
            rows = rows.compress(surv.entry.take(rows) <= landmark)
        return Cell(self.visits.latest_at(landmark, rows) if self.visits else rows, landmark)

    def _find_start_stop_rows(self, entry: Floats) -> None:
        """By the outcome's ids, or else by clusters that are subjects, or else by the times."""
        time, censored, ids = self.surv.time, self.surv.status == CENSORED, self.surv._subject
        person = self.cluster if ids is None else Factor.of_codes(ids, int(ids.max()) + 1)
        links = person and Links.of(person.codes, time)
        continues, continued = np.zeros((2, self.size), bool)
        if not links or (ids is None and not links.look_like_subjects(entry, time, censored)):
            rows = slice(None) if self.weight is None else self.weight > 0
            continues[rows] = guess_later_rows(entry[rows], time[rows], censored[rows])
        elif len(links.later):
            if ids is None:
                links.refuse_overlaps(entry, time, "cluster")
            fault = "The rows of one subject differ in {name:argument}"
            fix = "They are not independent, so give all of a subject's rows one value."
            for name, factor in {"cluster": self.cluster, "folds": self.folds}.items():
                if factor:
                    links.refuse(links.differ(factor.codes), fault, fix, name=name)
            continues[links.later] = continued[links.earlier] = True
            self.person, self.cluster = person, self.cluster or person
        if continues.any():
            self.continues, self.continued = continues, continued

    def _read_landmarks(self, landmarks: Any) -> None:
        if not isinstance(landmarks, Landmarks):
            raise TypeError(
                f"`landmarks` must be `Landmarks(at)`, got {landmarks!r:.80}. "
                "Wrap the times, as in `Landmarks([365, 730])`."
            )
        self.landmarks = self.times(landmarks.at, "landmarks")
        if len(np.unique(self.landmarks)) < len(self.landmarks):
            raise bad_value("{@landmarks} repeats a time. Give each landmark once.")
        if subject := self.factor(landmarks.id, "id"):
            self.person, self.visits = subject, _Visits(self, subject, landmarks.measured)

    def _weights(self, weights: Any) -> Floats:
        self.time_column = self.time_column.check_order(weights, "weights")
        weight = columns.non_negative(weights, "weights", self.size)
        if (largest := weight.max()) == 0:
            raise bad_value("{@weights} are all 0. Give at least one subject a positive weight.")
        # Only ratios matter, and with bounded ratios no product of weights overflows or vanishes.
        scaled: Floats = weight / largest
        fix = f"They are under {_SMALLEST_WEIGHT:g} of the largest. Set them to 0."
        columns.refuse((weight > 0) & (scaled < _SMALLEST_WEIGHT), "vanishing", "weights", fix)
        return scaled


class _Visits:
    """Each row's measurement stands from its own visit until its subject's next one."""

    def __init__(self, subjects: Subjects, subject: Factor, measured: Any) -> None:
        surv, self.subject = subjects.surv, subject
        subjects.time_column.check_order(measured, "measured")
        given = columns.as_array(surv.in_own_unit(measured, "measured"), "measured", subjects.size)
        self._precision = np.float32 if given.dtype == np.float32 else np.float64
        self._from = columns.numbers(given, "measured").copy()
        links = Links.of(subject.codes, self._from)
        self._until = np.full(subjects.size, np.inf)
        self._until[links.earlier] = self._from[links.later]
        fault = "Two visits of one subject have the same time in {@measured}"
        links.refuse(~links.differ(self._from), fault, "Keep one row for each visit.")
        fix = (
            "Give every visit its subject's whole follow-up and final status, counted from the "
            "origin of {@measured}."
        )
        varies = links.differ(surv.time) | links.differ(surv.status)
        links.refuse(varies, "Two visits of one {@id} differ in their outcome", fix)

    def latest_at(self, landmark: float, rows: Array) -> Array:
        landmark = float(self._precision(landmark))  # So that a visit can equal it.
        return np.asarray(rows[(self._from[rows] <= landmark) & (landmark < self._until[rows])])


def in_cohorts(surv: Surv, labels: Any, until: float) -> Surv:
    """The same outcome, with censoring to be estimated within each centre or study.

    Those that are small, or hardly followed to the time `until`, share one estimate. If together
    they still are, they share that of the best followed cohort.
    """
    surv._time_column.check_order(labels, "groups")
    codes, _ = columns.labels(labels, "groups", len(surv))
    size, followed = np.bincount(codes), np.bincount(codes, surv.time >= until)
    shares = (size < OWN_CENSORING_FROM) | (followed < _FOLLOWED_TO_HORIZON)
    if size[shares].sum() < OWN_CENSORING_FROM or followed[shares].sum() < _FOLLOWED_TO_HORIZON:
        shares[np.where(shares, -1, followed).argmax()] = True
    return surv._with(_cohort=None if shares.all() else np.where(shares[codes], 0, codes + 1))


def imputed_sets(labels: Any, ids: Array | None = None) -> list[Array]:
    """The rows of each imputed data set, in a table that stacks them."""
    sets = Factor(*columns.labels(labels, "imputation"))
    _IMPUTATIONS.check(sets.count)
    rows = np.split(sets.rows.astype(np.intp), sets.starts[1:-1])
    subjects = {len(each) if ids is None else frozenset(ids[each]) for each in rows}
    if len(rows) < 2 or len(subjects) > 1:
        found = "one data set" if len(rows) < 2 else "data sets of different subjects"
        text = (
            "{@imputation} must number two or more copies of one cohort, but gives {found}, on "
            "{sizes:list} rows."
        )
        raise bad_value(text, found=found, sizes=list(map(len, rows)))
    return rows


def read_horizons(times: Any, name: str = "times") -> Floats:
    limits.HORIZONS.check(len(columns.listed(times)))
    return columns.time_points(times, name).copy()
