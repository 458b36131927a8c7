"""Calibration over all of follow-up up to a horizon, rather than at the horizon alone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Flags, Floats
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.predictions import CellCurves
from survroc._data.scores import Scores
from survroc._data.surv import EVENT
from survroc._hazards.cox_fit import ConvergenceError, CoxFit
from survroc._hazards.risk_sets import RiskSets
from survroc._measures.calibration import spline_of
from survroc._measures.measure import OneScoreAtATime, Scale, Value, stack
from survroc._weights.weights import Weights

_MEASURES: dict[str, Scale] = {"observed_expected": "log", "slope": "plain"}
_COMPETING = Message(
    "risk_without_hazard", "undefined: with competing events, one cause's risks give no hazard"
)
_NO_CURVES = Message(
    "no_curves", "undefined: it needs `Curves`, for the risk at each subject's exit"
)
_NO_HAZARD = Message("no_hazard", "undefined: the predicted hazards sum to 0, or to infinity")
_NO_SLOPE = Message("no_cox_slope", "undefined: the risks are equal, or order the events perfectly")


@dataclass(frozen=True, eq=False)
class OverFollowUp(OneScoreAtATime):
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
        return stack([ratio, _slope(cohort, event, weight, spline_of(score, weights).z)])


def _met(given: Curves, cohort: Cohort, horizon: float) -> Floats:
    """Each subject's predicted cumulative hazard from its entry to its exit or the horizon."""
    curves, entry = (
        CellCurves(given, cohort),
        0 * cohort.time if cohort.entry is None else cohort.entry,
    )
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
