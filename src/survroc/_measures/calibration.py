"""Observed against predicted risk: as a ratio, by regression, and in groups along the risks.

The regressions are of being a case on z = log(−log(1 − risk)), with the same link. The intercept
has z as an offset, the slope is z's coefficient, and the curve has a restricted cubic spline of z.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.types import Array, Flags, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.predictions import CellCurves
from survroc._data.scores import Scores
from survroc._data.surv import EVENT
from survroc._hazards.cox_fit import ConvergenceError, CoxFit
from survroc._hazards.risk_sets import RiskSets
from survroc._measures.cloglog import Fit, Outcomes, cloglog, risk_slope, to_risk
from survroc._measures.distances import Coefficients, distances, weighted_quantiles
from survroc._measures.measure import Measure, Scale, Value, stack
from survroc._measures.probabilities import OfProbabilities, event_share
from survroc._measures.sums import Role, Sum, total, typical_weight
from survroc._weights.weights import Weights

SUMMARY: dict[str, Scale] = {
    "observed_expected": "log",
    "intercept": "plain",
    "slope": "plain",
    "ici": "distance",
    "e50": "distance",
    "e90": "distance",
}
_EQUATION: dict[str, Scale] = {"intercept": "plain", "slope": "plain"}
CURVE_POINTS = 41
# By default there is a group for every so many cases, within these bounds.
_CASES_PER_GROUP, _FEWEST_GROUPS, _MOST_GROUPS = 10, 3, 10
_ROLES: tuple[Role, Role] = ("case", "non_case")
_KNOTS = np.array([0.1, 0.5, 0.9])
# A risk of exactly 0 or 1 has no z, so it is moved this far in, or to the nearest other risk.
_MARGIN = 1e-4
# With this many cases and non-cases, influences show all of the variance.
_NOTHING_HIDDEN_FROM = 5_000

_NO_RISK = Message("no_risk", "undefined: the mean predicted risk is 0")
_CONSTANT = Message("constant_risk", "undefined: all the risks are equal, so they have no slope")
_SEPARATED = Message(
    "separated", "undefined: one threshold of risk separates the cases from the non-cases"
)
_NO_FIT = Message("no_fit", "undefined: the regression on these risks does not converge")
_EMPTY = Message(
    "empty_window", "undefined: nobody with this predicted risk was observed to the horizon"
)
_CERTAIN = Message(
    "certain_risks", f"risks of exactly 0 or 1 are taken as at most {_MARGIN:g} from them"
)
_STRAIGHT = Message(
    "straight_curve", "the data cannot support a spline, so the curve is the slope's line"
)
_MEASURES: dict[str, Scale] = {"observed_expected": "log", "slope": "plain"}
_COMPETING = Message(
    "risk_without_hazard", "undefined: with competing events, one cause's risks give no hazard"
)
_NO_CURVES = Message(
    "no_curves", "undefined: it needs `Curves`, for the risk at each subject's exit"
)
_NO_HAZARD = Message("no_hazard", "undefined: the predicted hazards sum to 0, or to infinity")
_NO_SLOPE = Message(
    "no_cox_slope", "undefined: the risks between 0 and 1 are equal, or order the events perfectly"
)


class Spline:
    """What the regressions need of one risk. The knots stay put in a bootstrap replicate.

    Attributes
    ----------
    terms, grid_terms : ndarray
        Shaped (terms, subjects) and (terms, `grid`): 1, z and the spline's bend, as far as the
        risks have distinct values for them. z is centred and divided by `spread`.
    grid : ndarray
        Risks from the lowest to the highest, closer together where there are more subjects.
    """

    def __init__(self, risk: Scores, weight: Floats) -> None:
        values, order = risk.values[0], risk.ordering.order[0]
        weight = weight.take(order)
        present = slice(None) if weight.all() else weight > 0
        ascending, passed = values.take(order)[present], weight[present].cumsum()
        self.note = _CERTAIN if ascending[0] == 0 or ascending[-1] == 1 else ""
        inner = ascending[ascending.searchsorted(0, "right") : ascending.searchsorted(1)]
        self._range = min([_MARGIN, *inner[:1]]), max([1 - _MARGIN, *inner[-1:]])
        shares = np.linspace(0, 1, CURVE_POINTS)
        quantiles = weighted_quantiles(ascending, passed, shares)
        quantiles, first = np.unique(quantiles, return_index=True)
        along = shares[first] + (quantiles - quantiles[0]) / (np.ptp(quantiles) or 1)
        self.z, self.grid = self._z(values), np.interp(shares * along[-1], along, quantiles)

        knots = np.unique(self._z(weighted_quantiles(ascending, passed, _KNOTS)))
        if len(knots) < len(_KNOTS):  # Many risks are tied, so count each value once.
            distinct = np.unique(self._z(ascending))
            knots = np.quantile(distinct, _KNOTS) if len(distinct) >= len(_KNOTS) else distinct
        self.centre, self.spread = knots.mean(), np.ptp(knots) or 1.0
        self._knots = (knots - self.centre) / self.spread
        self.terms, self.grid_terms = self._terms(self.z), self._terms(self._z(self.grid))

    def _z(self, risk: Floats) -> Floats:
        return cloglog(risk.clip(*self._range))

    def _terms(self, z: Floats) -> Floats:
        terms = np.ones((len(self._knots), len(z)))
        terms[1:] = x = (z - self.centre) / self.spread
        if len(terms) == len(_KNOTS):
            first, middle, last = self._knots
            # Up to the last knot this is the usual sum of cubes. Past it, their tangent.
            early, late = (x.clip(knot, last) - knot for knot in (first, middle))
            share = (last - first) / (last - middle)
            tangent = 3 * (last - first) * (middle - first) * np.maximum(x - last, 0)
            terms[2] = early * early * early - share * late * late * late + tangent
        return terms


class RiskWindows:
    """Quantile groups of one risk, then, with a `span`, overlapping Epanechnikov windows.

    Windows are set in quantiles, so each holds a like number of subjects. Each is compared with
    its own mean risk, so a calibrated model lies on the diagonal however wide they are. Only the
    first `used` of the `groups` hold anyone.
    """

    def __init__(
        self, risk: Scores, weight: Floats, groups: int, used: int, span: float | None
    ) -> None:
        self._quantile = risk.quantile(0, weight)
        self._order = risk.ordering.order[0]
        self._ascending = self._quantile.take(self._order)
        self.groups = groups
        edges, centres = np.arange(groups + 1) / used, np.linspace(0, 1, CURVE_POINTS)
        self._low = np.append(edges[:-1], centres - span / 2 if span else [])
        self._high = np.append(edges[1:], centres + span / 2 if span else [])
        middles = self._ascending.searchsorted((self._low + self._high) / 2)
        self.middles = risk.values[0, self._order.take(middles, mode="clip")]
        self._low[0], self._low[used:groups], self._high[used - 1 : groups] = -1, 2, 2
        self._starts, self._stops = self._ascending.searchsorted([self._low, self._high])
        self._group = np.empty(len(self._order), np.intp)
        self._group[self._order] = np.arange(groups).repeat((self._stops - self._starts)[:groups])

    def sums(self, values: Floats) -> Floats:
        found = np.bincount(self._group, values, len(self._low))
        if len(self._low) > self.groups:
            ordered = values.take(self._order)
            for j in range(self.groups, len(self._low)):
                own = slice(self._starts[j], self._stops[j])
                found[j] = self._kernel(j, self._ascending[own]) @ ordered[own]
        return np.asarray(found)

    def sizes(self, weight: Floats) -> Array:
        absent = np.flatnonzero((weight == 0).take(self._order))
        starts, stops = (each - absent.searchsorted(each) for each in (self._starts, self._stops))
        return np.asarray(stops - starts)

    def membership(self, rows: slice, subjects: slice) -> Array:
        group, quantile = self._group[subjects], self._quantile[subjects]
        own = range(rows.start, rows.stop)
        return np.array([group == j if j < self.groups else self._kernel(j, quantile) for j in own])

    def _kernel(self, j: int, quantile: Floats) -> Floats:
        return np.asarray(np.maximum((quantile - self._low[j]) * (self._high[j] - quantile), 0))


class Regressions:
    """Those of one risk at one horizon. Each is fitted when it is first needed."""

    def __init__(self, risk: Scores, weights: Weights) -> None:
        self._risk, self._weights = risk, weights
        self._spline, self._outcomes = spline_of(risk, weights), Outcomes(weights)
        self._terms = self._spline.terms.take(self._outcomes.rows, axis=1)
        # The fits start from giving everyone the observed risk.
        self._flat = cloglog(event_share(weights).value)
        self._obstacle = ""
        if not np.isfinite(self._flat).all():
            self._obstacle = _NO_FIT
        elif len(self._terms) == 1:
            self._obstacle = _CONSTANT
        elif not self._outcomes.overlap(self._spline.z):
            self._obstacle = _SEPARATED

    def shift(self) -> Value:
        """The intercept, with z as an offset."""
        outcomes, z = self._outcomes, self._spline.z.take(self._outcomes.rows)
        start = self._flat - cloglog(to_risk(z).mean(keepdims=True)) if len(z) else self._flat
        fit = None if self._obstacle == _NO_FIT else outcomes.fit(self._terms[:1], start, z)
        if fit is None:
            return Value.undefined(1, self._weights.cohort.size, _NO_FIT)
        shift = Value(fit.coefficients, lambda rows: outcomes.influence(fit))
        return _noted(shift, self._spline.note)

    def line(self, with_intercept: bool) -> Value:
        """The coefficients of 1 and z, fitted together."""
        spline, wanted = self._spline, slice(1 - with_intercept, 2)
        if self._line is None:
            return self._undefined(1 + with_intercept)
        by = np.array([[1, -spline.centre / spline.spread], [0, 1 / spline.spread]])[wanted, wanted]
        estimate = by @ self._line.coefficients[wanted]
        return _noted(self._coefficients(self._line, wanted).combined(estimate, by), spline.note)

    def curve(self) -> tuple[Value, Value]:
        """Its three distances from the risks, and its points at the grid, on the link's scale."""
        risk, spline, fit = self._risk, self._spline, self._curve
        if fit is None:
            return self._undefined(3), self._undefined(CURVE_POINTS)
        used = slice(len(fit.coefficients))
        terms, at_grid = spline.terms[used], spline.grid_terms[used]
        linear, coefficients = fit.coefficients @ terms, self._coefficients(fit, slice(None))
        gap, slopes = to_risk(linear) - risk.values[0], terms * risk_slope(linear)
        far = distances(gap, slopes, coefficients, self._weights, risk.ordering.order[0])
        points = coefficients.combined(fit.coefficients @ at_grid, at_grid.T)
        note = joined([spline.note, _STRAIGHT if len(terms) < len(spline.terms) else ""])
        return _noted(far, note), _noted(points, note)

    @lazy
    def _line(self) -> Fit | None:
        start = np.append(self._flat, 0)
        return None if self._obstacle else self._outcomes.fit(self._terms[:2], start)

    @lazy
    def _curve(self) -> Fit | None:
        """The spline or, failing that, the line. A constant risk has a constant curve."""
        if self._obstacle == _CONSTANT:
            return self._outcomes.fit(self._terms, self._flat)
        if self._line is None or len(self._terms) == len(self._line.coefficients):
            return self._line
        return self._outcomes.fit(self._terms, np.append(self._line.coefficients, 0)) or self._line

    def _undefined(self, count: int) -> Value:
        return Value.undefined(count, self._weights.cohort.size, self._obstacle or _NO_FIT)

    def _coefficients(self, fit: Fit, rows: slice) -> Coefficients:
        outcomes, terms = self._outcomes, self._spline.terms[: len(fit.coefficients)]

        def hidden() -> Floats:
            if min(len(outcomes.cases), len(outcomes.non_cases)) >= _NOTHING_HIDDEN_FROM:
                return 0 * fit.information[rows, rows]
            return outcomes.hidden_covariance(fit, terms, *self._squared_weights)[rows, rows]

        return Coefficients(cache(partial(outcomes.influence, fit, rows)), hidden)

    @lazy
    def _squared_weights(self) -> list[Floats]:
        """What each subject is expected to bring as a case, and as a non-case."""
        risk, weights, spline, curve = self._risk, self._weights, self._spline, self._curve
        assert curve
        fitted = to_risk(curve.coefficients @ spline.terms[: len(curve.coefficients)])
        typical = (typical_weight(weights, role, risk, spline.grid) for role in _ROLES)
        case, non_case = (np.interp(risk.values[0], spline.grid, each) for each in typical)
        return [weights.subject[0] * each for each in (fitted * case, (1 - fitted) * non_case)]


class CalibrationSummary(OfProbabilities):
    """Each of `SUMMARY`, for each risk."""

    label = "Calibration"
    undefined = _NO_FIT
    measures = SUMMARY

    def of_one(self, score: Scores, weights: Weights) -> Value:
        return stack(_summary_and_curve(score, weights)[:-1])


@dataclass(frozen=True)
class CalibrationTable(OfProbabilities):
    """For each risk: the summary, the observed risk in each group, and the points of the curve.

    The spline's points are on the scale of the link. With a `span`, they are windows' risks.
    """

    chosen_groups: int | None
    span: float | None
    label, undefined = CalibrationSummary.label, _NO_FIT

    @property
    def groups(self) -> int:
        return self.chosen_groups or _MOST_GROUPS

    @property
    def measures(self) -> Mapping[Any, Scale]:
        """The groups and points go by number."""
        scales: list[Scale] = ["logit"] * self.groups
        scales += ["logit" if self.span else "plain"] * CURVE_POINTS
        return {**SUMMARY, **dict(enumerate(scales))}

    def of_one(self, score: Scores, weights: Weights) -> Value:
        *summary, curve = _summary_and_curve(score, weights)
        windows = self._windows(score, weights)

        def within(role: Role) -> Sum:
            return Sum.of(role, windows.sums(getattr(weights, role)[0]), windows.membership)

        cases = within("case")
        share = cases / (cases + within("non_case"))
        typical = cache(partial(typical_weight, weights, score=score, thresholds=windows.middles))
        observed = _explained(share.share_at(weights, _ROLES, typical), _EMPTY)
        return stack([*summary, observed] if self.span else [*summary, observed, curve])

    def positions(self, risk: Scores, weights: Weights) -> tuple[Array, Floats]:
        """The number of subjects and the predicted risk of each group, and then of each point."""
        windows, weight = self._windows(risk, weights), weights.subject[0]
        n, values = windows.sizes(weights.cohort.weight), risk.values[0]
        predicted = windows.sums(weight * values) / windows.sums(weight)
        if self.span:
            return n, predicted
        grid = spline_of(risk, weights).grid
        ascending = np.sort(values[weights.cohort.weight > 0])
        passed = ascending.searchsorted((grid[1:] + grid[:-1]) / 2, "right")
        nearest = np.diff(passed, prepend=0, append=len(ascending))
        grid = np.where(np.diff(grid, prepend=-1) > 0, grid, np.nan)
        return np.append(n, nearest), np.append(predicted, grid)

    def _windows(self, risk: Scores, weights: Weights) -> RiskWindows:
        """They are set by the sample's own weights, so a bootstrap replicate keeps them."""
        cohort, early = weights.cohort, slice(weights.spans.split)
        cases = int(np.count_nonzero((cohort.status[early] == EVENT) & (cohort.weight[early] > 0)))
        by_default = min(max(cases // _CASES_PER_GROUP, _FEWEST_GROUPS), _MOST_GROUPS)
        layout = self.groups, self.chosen_groups or by_default, self.span
        return risk.kept((*layout, cohort), partial(RiskWindows, risk, cohort.weight, *layout))


@dataclass(frozen=True)
class Equation(OfProbabilities):
    """The intercept and slope that recalibrate each risk. Without `slope`, that is held at 1."""

    slope: bool
    label = "Recalibration"
    measures = _EQUATION

    def of_one(self, score: Scores, weights: Weights) -> Value:
        regressions = Regressions(score, weights)
        if self.slope:
            return regressions.line(with_intercept=True)
        one = Value(np.ones(1), lambda rows: np.zeros((1, weights.cohort.size)))
        return stack([regressions.shift(), _noted(one, Message("held_slope", "held at 1"))])


def spline_of(risk: Scores, weights: Weights) -> Spline:
    return risk.kept((Spline, weights.cohort), partial(Spline, risk, weights.cohort.weight))


def _summary_and_curve(risk: Scores, weights: Weights) -> list[Value]:
    expected = total(weights, "subject", risk.values) / total(weights, "subject")
    ratio = event_share(weights) / expected
    ratio.value[np.isinf(ratio.value)] = np.nan
    regressions = Regressions(risk, weights)
    line = regressions.shift(), regressions.line(with_intercept=False)
    return [_explained(ratio.at(weights), _NO_RISK), *line, *regressions.curve()]


def _explained(value: Value, why: str) -> Value:
    return replace(value, row_notes=[why if np.isnan(x) else "" for x in value.estimate])


def _noted(value: Value, note: str) -> Value:
    return replace(value, row_notes=[note] * len(value.estimate))


@dataclass(frozen=True, eq=False)
class OverFollowUp(Measure):
    """O/E and the slope. Everyone counts while followed, so neither uses censoring weights.

    O/E is the events over the cumulative hazard that the subjects are predicted to have met. The
    slope is that of a Cox model of log(−log(1 − risk)), which is a Cox model's own predictor.
    """

    curves: Mapping[str, Curves]
    label = "Calibration over follow-up"
    compares_scores = needs_controls = False
    measures = _MEASURES

    def of_one(self, score: Scores, weights: Weights) -> Value:
        cohort, weight, horizon = weights.cohort, weights.fit.weight, weights.horizon
        if cohort.surv.competing_causes:
            return Value.undefined(2, cohort.size, _COMPETING)
        event = (cohort.status == EVENT) & (cohort.time <= horizon)
        ratio = Value.undefined(1, cohort.size, _NO_CURVES)
        if (curves := self.curves.get(score.names[0])) is not None:
            hazard = score.kept((self, cohort, horizon), lambda: _met(curves, cohort, horizon))
            ratio = _ratio(event * weight, np.where(weight > 0, hazard * weight, 0))
        risk = score.values[0]
        has_z = (risk > 0) & (risk < 1)
        if curves is not None and curves._proportional and has_z.any():
            # The predictor is z but for a constant, even where a risk has been rounded to 1.
            return stack(
                [ratio, _slope(cohort, event, weight, CellCurves(curves, cohort).predictor)]
            )
        # Any z that stood in for the rest would bias the slope. Choosing by risk alone does not.
        slope = _slope(cohort, event, weight * has_z, np.where(has_z, cloglog(risk), 0))
        if (lost := np.count_nonzero(weight[~has_z])) and not slope.row_notes:
            text = "without the {count:,} row{count:s} whose risk is exactly 0 or 1"
            slope = _noted(slope, Message("certain_risks_left_out", text, count=lost))
        return stack([ratio, slope])


def _met(given: Curves, cohort: Cohort, horizon: float) -> Floats:
    """Each subject's predicted cumulative hazard from its entry to its exit or the horizon."""
    curves = CellCurves(given, cohort)
    entry = np.zeros(cohort.size) if cohort.entry is None else cohort.entry
    start, stop = (
        -np.log1p(-curves.between_grid_times(np.minimum(time, horizon))[1])
        for time in (entry, cohort.time)
    )
    return np.asarray(stop - start * ((entry > 0) | curves.conditioned))


def _ratio(observed: Floats, expected: Floats) -> Value:
    if not 0 < expected.sum() < np.inf:
        return Value.undefined(1, len(expected), _NO_HAZARD)
    ratio = observed.sum(keepdims=True) / expected.sum()
    return Value(ratio, lambda rows: (observed - ratio * expected)[None] / expected.sum())


def _slope(cohort: Cohort, event: Flags, weight: Floats, z: Floats) -> Value:
    try:
        fit = CoxFit(RiskSets.of(cohort, event, weight=weight), z[:, None], ["the risks"])
    except ConvergenceError:
        fit = None
    if fit is None or fit.separated or fit.aliased:
        return Value.undefined(1, cohort.size, _NO_SLOPE)
    per_score = fit.covariance / fit.scale
    return Value(fit.optimum.beta / fit.scale, lambda rows: per_score @ fit.optimum.residuals.T)
