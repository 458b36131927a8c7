"""Whether groups differ: the log-rank test, Gray's test, hazard ratios, and the best of many cuts.

Both tests compare each group's events with its share of all events. To first order that difference
is a sum of slopes times martingales, which gives the classical variance and the robust one alike.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, Strata
from survroc._data.surv import COMPETING, EVENT
from survroc._hazards.cox_fit import ConvergenceError, CoxFit
from survroc._hazards.kaplan_meier import product_limit
from survroc._hazards.risk_sets import RiskSets

# A survival below this is 0 but for rounding.
_VANISHED = 1e-14
# A direction with less than this share of the largest variance carries no degree of freedom.
_SINGULAR = 1e-10


class Surplus(NamedTuple):
    """Each group's events less those expected, and their covariance if the groups do not differ."""

    difference: Floats
    covariance: Floats

    def directions(self) -> Floats:
        """A column for each degree of freedom. Along them, `difference` has unit covariance."""
        if not np.isfinite(self.covariance).all():
            return np.empty((len(self.difference), 0))
        variances, directions = np.linalg.eigh(self.covariance)
        varies = variances > _SINGULAR * variances.max(initial=0)
        return np.asarray(directions[:, varies] / np.sqrt(variances[varies]))


class _Martingale(NamedTuple):
    """One group's events of one kind. `slope` is shaped (groups, times), and the rest (times,)."""

    group: int
    status: int
    slope: Floats
    hazard: Floats
    ties: Floats


class GroupComparison:
    """The subjects of a cohort, each in one of `count` groups, compared within its strata.

    Tables have a row for each group, and a column for each time of an event in each stratum.
    """

    def __init__(self, cohort: Cohort, group: Array, count: int) -> None:
        self._cohort, self._group, self._count = cohort, group, count
        self.robust = cohort.weighted or cohort.cluster is not None
        self._sets = sets = RiskSets.of(cohort, cohort.status != 0, cohort.within)
        stratum = sets.starts.searchsorted(sets.first_of_tie, "right") - 1
        self._strata = Strata(len(stratum), Factor.of_codes(stratum, len(sets.starts)))
        self._opens, self._closes = (stratum.searchsorted(stratum, s) for s in ("left", "right"))
        self._column = np.arange(len(stratum)).repeat(sets.tie_size)  # That of each event.

    @np.errstate(all="ignore")
    def surplus(self) -> Surplus:
        """That of Gray's test where there are competing events, or else of the log-rank test."""
        cohort, at_risk = self._cohort, self._at_risk
        difference, martingales = self._gray() if cohort.has_competing else self._log_rank()
        if not self.robust:
            covariance = np.zeros((self._count, self._count))
            for group, _, slope, hazard, ties in martingales:
                covariance += (slope * (at_risk[group] * hazard * ties)) @ slope.T
            return Surplus(difference, covariance)
        sets, residuals = self._sets, np.zeros((self._count, cohort.size))
        for group, status, slope, hazard, _ in martingales:
            member = self._group == group
            shared_out = (slope * hazard / sets.tie_size)[:, self._column]
            residuals -= sets.exposure(shared_out, efron=False) * member
            own = (member & (cohort.status == status))[sets.failures]
            residuals[:, sets.failures[own]] += slope[:, self._column[own]]
        residuals *= cohort.weight
        if cohort.cluster:
            residuals = np.array([np.bincount(cohort.cluster.codes, row) for row in residuals])
        return Surplus(difference, residuals @ residuals.T)

    @np.errstate(all="ignore")
    def log_hazard_ratios(self, reference: int) -> tuple[Floats, Floats]:
        """Of each group against the reference, with errors. NaN where infinite, and for its own."""
        cohort, (value, se) = self._cohort, np.full((2, self._count), np.nan)
        has_events: Array = self._events(EVENT).sum(axis=1) > 0
        fitted = np.flatnonzero(has_events & (np.arange(self._count) != reference))
        if not (has_events[reference] and len(fitted)):
            return value, se
        # A group without events has a hazard of 0 at the optimum, which is the same as leaving.
        weight = cohort.weight * has_events[self._group]
        sets = RiskSets.of(cohort, cohort.status == EVENT, cohort.within, weight)
        try:
            fit = CoxFit(sets, 1.0 * (self._group[:, None] == fitted), list(map(str, fitted)))
            clusters = cohort.cluster.codes if cohort.cluster else None
            covariance = fit.optimum.robust_covariance(clusters) if self.robust else fit.covariance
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
        leaving = events + competing
        staying = np.maximum(at_risk - leaving, 0)
        after = np.array(
            [product_limit(*own, self._strata) for own in zip(leaving, staying, strict=True)]
        )
        before = np.where(self._opens == np.arange(len(self._opens)), 1, np.roll(after, 1, axis=1))
        # Once a group's survival is 0, its later entrants stand for nobody.
        before, after = before * (before > _VANISHED), after * (after > _VANISHED)
        events, size = events * (before > 0), _ratio(at_risk, before)
        total, everyone = events.sum(axis=0), size.sum(axis=0)
        spared = size * (1 - self._sum_before(_ratio(events, size)))
        difference = (events - _ratio(spared, spared.sum(axis=0)) * total).sum(axis=1)
        rise = _ratio(total, everyone)
        common = 1 - self._sum_before(rise)

        def martingales() -> Iterator[_Martingale]:
            for group, own in enumerate(np.eye(self._count)):
                direct = size * (own[:, None] - _ratio(size[group], everyone))
                later = self._sum_after(direct * _ratio(rise, common))
                through_survival = later * _ratio(common - rise, after[group])
                slope = _ratio(direct + later - through_survival, size[group])
                ties = _tie_correction(total, everyone * before[group])
                yield _Martingale(group, EVENT, slope, _ratio(rise, before[group]), ties)
                slope = _ratio(-through_survival, size[group])
                hazard = _ratio(competing[group], at_risk[group])
                ties = _tie_correction(competing[group], at_risk[group])
                yield _Martingale(group, COMPETING, slope, hazard, ties)

        return difference, martingales()

    @lazy
    def _at_risk(self) -> Floats:
        def present(weight: Floats) -> Floats:
            members = (weight * (self._group == group) for group in range(self._count))
            first = self._sets.first_of_tie
            return np.array([self._sets.at_risk(own, efron=False)[first] for own in members])

        weight = self._cohort.weight
        # Weights that come and go need not cancel exactly, but counts do.
        return present(weight) * (present(np.sign(weight)) > 0 if self._cohort.weighted else 1)

    def _events(self, status: int) -> Floats:
        rows, width = self._sets.failures, len(self._opens)
        weight = self._sets.own_weight * (self._cohort.status[rows] == status)
        sums = np.bincount(self._group[rows] * width + self._column, weight, self._count * width)
        return np.asarray(sums.reshape(self._count, width), float)

    def _sum_before(self, values: Floats) -> Floats:
        """At each time, the sum over the earlier times of its stratum."""
        sums = values.cumsum(axis=-1) - values
        return np.asarray(sums - sums[..., self._opens])

    def _sum_after(self, values: Floats) -> Floats:
        sums = values.cumsum(axis=-1)
        return np.asarray(sums[..., self._closes - 1] - sums)


@np.errstate(all="ignore")
def log_rank_at_each_cut(cohort: Cohort, rank: Array) -> Floats:
    """For each r, the statistic that compares the ranks up to r with the rest.

    Say that an event has Y at risk, of whom Y₁ are in the low group. It adds Y₁ / Y to that group's
    expected events, and q (Y Y₁ − Y₁²) to their variance, where q is 1 / Y² but for ties. Sums of
    Y₁ are sums over the group's subjects, and Σ q Y₁² is one over its pairs.
    """
    sets = RiskSets.of(cohort, cohort.status == EVENT, cohort.within)
    at_risk = sets.at_risk(cohort.weight, efron=False)
    hazard = sets.own_weight / at_risk
    q = hazard * _tie_correction(sets.sum_of_tied(sets.own_weight), at_risk) / at_risk
    expected, linear, exposed = sets.exposure(np.array([hazard, q * at_risk, q]), efron=False)
    # On a clock that runs by q, through one stratum after another, each subject has an interval.
    stop = np.append(0, q.cumsum())[sets.starts][sets.strata.codes] + sets.cumulative(q)
    order = rank.argsort()
    ends = np.column_stack([stop, stop - exposed])[order].ravel()
    signed = np.outer(cohort.weight[order], [1, -1]).ravel()
    places, added = np.unique(ends, return_inverse=True)[1] + 1, np.empty(len(ends))
    _add_pairs(ends, places, signed, np.zeros((len(ends) + 1, 2)), added)
    surplus = np.bincount(rank, sets.observed - cohort.weight * expected).cumsum()
    whole = np.bincount(rank, cohort.weight * linear).cumsum()
    variance = whole - np.bincount(rank[order].repeat(2), added).cumsum()
    return np.where(variance > 1e-9 * whole, surplus**2 / variance, 0)


@kernel
def _add_pairs(ends: Floats, places: Array, weight: Floats, tree: Floats, added: Floats) -> None:
    """What each end in turn adds to the sum, over all pairs so far, of w₁ w₂ min(end₁, end₂).

    With the weight +w at an interval's stop and −w at its start, that sum counts the time that each
    pair of intervals shares: [1, 4] and [2, 6] give 4 − 2 − 1 + 1 = 2. `tree` is a Fenwick tree
    over the ends' `places`, of the sums of w and of w × end.
    """
    total = 0.0
    for i in range(len(ends)):
        earlier = earlier_ends = 0.0
        node = places[i]
        while node > 0:
            earlier += tree[node, 0]
            earlier_ends += tree[node, 1]
            node -= node & -node
        shared = earlier_ends + (total - earlier) * ends[i]
        added[i] = weight[i] * (2 * shared + weight[i] * ends[i])
        total += weight[i]
        node = places[i]
        while node < len(tree):
            tree[node, 0] += weight[i]
            tree[node, 1] += weight[i] * ends[i]
            node += node & -node


def p_of_maximum(p: float, shares: Floats) -> float:
    """The chance that any cut does as well as a p-value of `p`. The cuts lie at these shares.

    This is the smaller of two bounds. That of Lausen and Schumacher (1992) lets the cut move
    continuously. That of Lausen, Sauerbrei and Schumacher (1994) adds, for each next cut, the
    chance that it passes while its neighbour does not, and is closer where the cuts are few.
    """
    if not 0 < p < 1:
        return p
    z, steps = -scipy.special.ndtri(p / 2), np.diff(scipy.special.logit(shares))
    # Neighbours have the correlation r = exp(−step / 2), and tanh(step / 4) is (1 − r) / (1 + r).
    stepwise = p + 4 * scipy.special.owens_t(z, np.sqrt(np.tanh(steps / 4))).sum()
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    continuous = density * ((z - 1 / z) * steps.sum() + 4 / z) if z > 1 else 1
    return float(min(stepwise, continuous, 1))


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.where(bottom > 0, top / bottom, 0)


def _tie_correction(events: Floats, at_risk: Floats) -> Floats:
    """Tied events are drawn from the risk set without replacement."""
    return np.where(events > 1, 1 - _ratio(events - 1, at_risk - 1), 1).clip(0)
