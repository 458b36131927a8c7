"""Whether groups differ in the event: the log-rank test, Gray's test, and hazard ratios.

Both tests compare each group's events with its share of all events. To first order that difference
is a sum of slopes times martingales, which gives the classical variance and the robust one alike.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from survroc._base.types import Array, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Strata
from survroc._data.surv import COMPETING, EVENT
from survroc._hazards.cox_fit import ConvergenceError, CoxFit
from survroc._hazards.risk_sets import LateEntryRiskSets, RiskSets

# Stands for a survival of 0 where its logarithm is needed.
_VANISHED = 1e-30
# A direction with less than this share of the largest variance carries no degree of freedom.
_SINGULAR = 1e-10


class ChiSquared(NamedTuple):
    statistic: float
    df: int

    @classmethod
    def of(cls, difference: Floats, covariance: Floats) -> "ChiSquared":
        """The quadratic form, over the directions in which `difference` varies."""
        if not np.isfinite(covariance).all():
            return cls(np.nan, 0)
        variances, directions = np.linalg.eigh(covariance)
        varies = variances > _SINGULAR * variances.max(initial=0)
        statistic = np.sum((difference @ directions[:, varies]) ** 2 / variances[varies])
        return cls(float(statistic) if varies.any() else np.nan, int(varies.sum()))


class _Martingale(NamedTuple):
    """One group's events of one kind. `slope` is shaped (groups, times), and the rest (times,)."""

    group: int
    status: int
    slope: Floats
    hazard: Floats
    ties: Floats


class GroupComparison:
    """The subjects of a cohort, each in one of `count` groups, compared within its strata.

    The strata's clocks are laid end to end, so that no risk set spans two of them. A subject is at
    risk at the numbered times from its `first` up to, but not including, its `stop`.
    """

    def __init__(self, cohort: Cohort, group: Array, count: int) -> None:
        self._cohort, self._group, self._count = cohort, group, count
        self.robust = cohort.weighted or cohort.cluster is not None
        ends = np.unique(cohort.time[cohort.status != 0])
        stop = ends.searchsorted(cohort.time, "right")
        entry = np.zeros(cohort.size) if cohort.entry is None else cohort.entry
        first = ends.searchsorted(entry, "right") * (entry > 0)
        offset = cohort.within.codes * len(ends) if cohort.within else 0
        times = np.unique((offset + stop - 1)[cohort.status != 0])
        self._first, self._stop = (times.searchsorted(offset + each) for each in (first, stop))
        stratum = times // max(len(ends), 1)
        self._opens, self._closes = (stratum.searchsorted(stratum, s) for s in ("left", "right"))

    @np.errstate(all="ignore")
    def test(self) -> ChiSquared:
        """Gray's test where there are competing events, and otherwise the log-rank test."""
        cohort, at_risk = self._cohort, self._at_risk
        difference, martingales = self._gray() if cohort.has_competing else self._log_rank()
        if not self.robust:
            covariance = np.zeros((self._count, self._count))
            for group, _, slope, hazard, ties in martingales:
                covariance += (slope * (at_risk[group] * hazard * ties)) @ slope.T
            return ChiSquared.of(difference, covariance)
        residuals = np.zeros((self._count, cohort.size))
        for group, status, slope, hazard, _ in martingales:
            rows = np.flatnonzero(self._group == group)
            expected = np.insert((slope * hazard).cumsum(axis=1), 0, 0, axis=1)
            residuals[:, rows] -= expected[:, self._stop[rows]] - expected[:, self._first[rows]]
            rows = rows[cohort.status[rows] == status]
            residuals[:, rows] += slope[:, self._stop[rows] - 1]
        residuals *= cohort.weight
        if cohort.cluster:
            residuals = np.array([np.bincount(cohort.cluster.codes, row) for row in residuals])
        return ChiSquared.of(difference, residuals @ residuals.T)

    @np.errstate(all="ignore")
    def log_hazard_ratios(self) -> tuple[Floats, Floats]:
        """Of each group but the first against the first, with errors. NaN where infinite."""
        cohort, (value, se) = self._cohort, np.full((2, self._count - 1), np.nan)
        has_events: Array = self._events(EVENT).sum(axis=1) > 0
        if not has_events[0]:
            return value, se
        # A group without events has a hazard of 0 at the optimum, which is the same as leaving.
        fitted, weight = np.flatnonzero(has_events[1:]), cohort.weight * has_events[self._group]
        rows = np.lexsort((cohort.status != EVENT, self._stop))
        follow_up = self._stop[rows].astype(float), cohort.status[rows] == EVENT, weight[rows]
        if self._first.any():
            sets: RiskSets = LateEntryRiskSets(*follow_up, self._first[rows].astype(float))
        else:
            sets = RiskSets(*follow_up, Strata(cohort.size))
        try:
            fit = CoxFit(
                sets, 1.0 * (self._group[rows, None] == fitted + 1), list(map(str, fitted))
            )
            clusters = cohort.cluster.codes[rows] if cohort.cluster else None
            covariance = fit.robust_covariance(clusters) if self.robust else fit.covariance
        except ConvergenceError:
            return value, se
        finite = ~np.isin(fit.names, fit.separated) & (not fit.aliased)
        own = fitted[fit.kept][finite]
        value[own] = (fit.optimum.beta / fit.scale)[finite]
        se[own] = (np.sqrt(np.diag(covariance)) / fit.scale)[finite]
        return value, se

    def _log_rank(self) -> tuple[Floats, Iterator[_Martingale]]:
        events, everyone = self._events(EVENT), self._at_risk.sum(axis=0)
        total, share = events.sum(axis=0), _ratio(self._at_risk, everyone)
        hazard, ties = _ratio(total, everyone), _tie_correction(total, everyone)
        martingales = (
            _Martingale(group, EVENT, own[:, None] - share, hazard, ties)
            for group, own in enumerate(np.eye(self._count))
        )
        return (events - share * total).sum(axis=1), martingales

    def _gray(self) -> tuple[Floats, Iterator[_Martingale]]:
        """The log-rank test of the subdistribution hazard, with Gray's (1988) variance."""
        at_risk, events, competing = self._at_risk, self._events(EVENT), self._events(COMPETING)
        staying = np.maximum(1 - _ratio(events + competing, at_risk), 0)
        before = np.exp(self._sum_before(np.log(np.maximum(staying, _VANISHED))))
        # Once a group's survival is 0, its later entrants stand for nobody.
        counted = before > np.sqrt(_VANISHED)
        events, size = events * counted, at_risk / before * counted
        total, everyone = events.sum(axis=0), size.sum(axis=0)
        spared = size * (1 - self._sum_before(_ratio(events, size)))
        difference = (events - _ratio(spared, spared.sum(axis=0)) * total).sum(axis=1)
        rise = _ratio(total, everyone)
        common = 1 - self._sum_before(rise)

        def martingales() -> Iterator[_Martingale]:
            for group, own in enumerate(np.eye(self._count)):
                direct = size * (own[:, None] - _ratio(size[group], everyone))
                later = self._sum_after(direct * _ratio(rise, common))
                after = before[group] * staying[group]
                through_survival = later * _ratio(common - rise, after)
                slope = _ratio(direct + later - through_survival, size[group])
                ties = _tie_correction(total, everyone * before[group])
                yield _Martingale(group, EVENT, slope, rise / before[group], ties)
                slope = _ratio(-through_survival, size[group])
                hazard = _ratio(competing[group], at_risk[group])
                ties = _tie_correction(competing[group], at_risk[group])
                yield _Martingale(group, COMPETING, slope, hazard, ties)

        return difference, martingales()

    @lazy
    def _at_risk(self) -> Floats:
        def present(weight: Floats) -> Floats:
            change = self._table(self._stop, weight) - self._table(self._first, weight)
            return np.asarray(change[:, :0:-1].cumsum(axis=1)[:, ::-1])

        weight = self._cohort.weight
        # Weights that come and go need not cancel exactly, but counts do.
        return present(weight) * (present(np.sign(weight)) > 0 if self._cohort.weighted else 1)

    def _events(self, status: int) -> Floats:
        cohort = self._cohort
        return self._table(self._stop, cohort.weight * (cohort.status == status))[:, 1:]

    def _table(self, place: Array, weight: Floats) -> Floats:
        width = len(self._opens) + 1
        sums = np.bincount(self._group * width + place, weight, self._count * width)
        return np.asarray(sums.reshape(self._count, width), float)

    def _sum_before(self, values: Floats) -> Floats:
        """At each time, the sum over the earlier times of its stratum."""
        sums = values.cumsum(axis=-1) - values
        return np.asarray(sums - sums[..., self._opens])

    def _sum_after(self, values: Floats) -> Floats:
        sums = values.cumsum(axis=-1)
        return np.asarray(sums[..., self._closes - 1] - sums)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.where(bottom > 0, top / bottom, 0)


def _tie_correction(events: Floats, at_risk: Floats) -> Floats:
    """Tied events are drawn from the risk set without replacement."""
    return np.where(events > 1, 1 - _ratio(events - 1, at_risk - 1), 1).clip(0)
