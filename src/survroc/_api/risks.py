"""How close predicted probabilities are to what happened, and whether acting on them pays."""

from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare_risks
from survroc._base import limits
from survroc._base.messages import Message
from survroc._data import columns
from survroc._measures.brier import Brier
from survroc._results.accuracy import read_thresholds
from survroc._results.calibration import Calibration
from survroc._results.decision_curve import DecisionCurve
from survroc._results.estimates import BrierEstimates

_THRESHOLDS = np.arange(1, 100) / 100


def brier(surv: Any, risks: Any, times: Any, **options: Unpack[Options]) -> BrierEstimates:
    """The weighted mean of (outcome − risk)², with `null()`, `ipa()` and `integrated()`.

    Parameters
    ----------
    risks : column, matrix, or a dict or frame of those
        The probability of the event by the horizon, not of survival. A matrix has one column for
        each horizon.
    **options
        Those of `auc`.

    Examples
    --------
    >>> from survroc import Surv
    >>> brier(Surv.right([1, 2, 3, 4], [1, 1, 0, 1]), [0.9, 0.5, 0.5, 0.1], times=2).estimate
    array([[0.13]])
    """
    analysis = prepare_risks("The Brier score", surv, risks, times, "risks", "times", options)
    return BrierEstimates._of(analysis, Brier())


def calibration(
    surv: Any,
    risk: Any,
    time: Any,
    *,
    groups: int = 10,
    span: float | None = None,
    **options: Unpack[Options],
) -> Calibration:
    """Observed against predicted risk at one horizon: in figures, in groups and as a curve.

    The curve regresses being a case on a restricted cubic spline of z = log(−log(1 − risk)), with
    that link and the censoring weights. `summary()` gives observed / expected, the intercept, the
    slope, and the curve's distance from the diagonal (ICI, E50 and E90).

    Parameters
    ----------
    risk : column, Curves, or a dict or frame of those
        The probability of the event by `time`.
    groups : int
        The number of quantile groups. Tied risks stay together, so there may be fewer.
    span : float, optional
        Draw the curve from moving windows that each hold this share of the subjects, which can
        follow bends that the spline cannot. The summary stays the same.
    **options
        Those of `auc`.

    Returns
    -------
    Calibration

    References
    ----------
    Austin, Harrell and van Klaveren (2020). Graphical calibration curves and the integrated
    calibration index (ICI) for survival models. *Statistics in Medicine* 39, 2714–2742.

    McLernon and others (2023). Assessing performance and clinical usefulness in prediction models
    with survival outcomes: practical guidance for Cox proportional hazards models. *Annals of
    Internal Medicine* 176, 105–114.
    """
    limits.THRESHOLDS.check(columns.whole_number(groups, "groups", 1))
    analysis = prepare_risks("Calibration", surv, risk, time, "risk", "time", options)
    return Calibration._of(
        analysis, int(groups), None if span is None else columns.share(span, "span")
    )


def net_benefit(
    surv: Any, risk: Any, time: Any, *, thresholds: Any = None, **options: Unpack[Options]
) -> DecisionCurve:
    """The decision curve: the net benefit of treating those whose risk is above each threshold.

    Parameters
    ----------
    risk : column, or a dict or frame of columns
        The probability of the event by `time`.
    thresholds : sequence, optional
        From 0 up to, but not including, 1. By default 0.01 to 0.99.
    **options
        Those of `auc`.
    """
    grid = _THRESHOLDS if thresholds is None else read_thresholds(thresholds)
    outside = (grid < 0) | (grid >= 1)
    if outside.any():
        text = "{@thresholds} has {fault}. Give probabilities from 0 up to, but not including, 1."
        fault = columns.at_fault(outside, "out-of-range")
        raise ValueError(Message("bad_thresholds", text, fault=fault))
    analysis = prepare_risks("Net benefit", surv, risk, time, "risk", "time", options)
    return DecisionCurve._of(analysis, grid)
