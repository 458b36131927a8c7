"""Predicted probabilities: how right they are, whether acting on them pays, and updating them."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare_risks
from survroc._base import limits
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.surv import EVENT
from survroc._inference.analysis import Analysis
from survroc._measures.calibration import CalibrationTable, Equation
from survroc._measures.probabilities import Brier
from survroc._measures.reclassification import Indices
from survroc._measures.thresholds import NetBenefit
from survroc._results.calibration import Calibration
from survroc._results.estimates import BrierEstimates
from survroc._results.thresholds import DecisionCurve, read_thresholds
from survroc._results.updating import Recalibration, Reclassification

# With a smaller share of cases than this, the default thresholds gain a finer grid near 0.
_RARE, _FINEST = 0.05, 5
CUTS = limits.Limit(20, "{@cuts} of a reclassification", "Use the few at which treatment changes.")


def brier(surv: Any, risks: Any, times: Any, **options: Unpack[Options]) -> BrierEstimates:
    """The weighted mean of (outcome − risk)², with `null()`, `ipa()` and `integrated()`.

    With risks p, case weights a, non-case weights b and subject weights w, it is
    (Σ aᵢ (1 − pᵢ)² + Σ bⱼ pⱼ²) / Σ w.

    Parameters
    ----------
    risks : column, matrix, Curves, or a dict or frame of those
        The probability of the event by the horizon, not of survival. A matrix has one column for
        each horizon.
    **options
        Those of `auc`.

    Returns
    -------
    BrierEstimates

    References
    ----------
    Gerds and Schumacher (2006). Consistent estimation of the expected Brier score in general
    survival models with right-censored event times. *Biometrical Journal* 48, 1029–1040.

    Examples
    --------
    >>> from survroc import Surv
    >>> brier(Surv.right([1, 2, 3, 4], [1, 1, 0, 1]), [0.9, 0.5, 0.5, 0.1], times=2).estimate
    array([[0.13]])
    """
    analysis = prepare_risks("The Brier score", surv, risks, times, "risks", options)
    return BrierEstimates._of(analysis, Brier())


def calibration(
    surv: Any,
    risk: Any,
    times: Any,
    *,
    groups: int | None = None,
    span: float | None = None,
    **options: Unpack[Options],
) -> Calibration:
    """Observed against predicted risk at each horizon: in figures, in groups and as a curve.

    The curve regresses being a case on a restricted cubic spline of z = log(−log(1 − risk)), with
    that link and the censoring weights. `summary()` gives observed / expected, the intercept, the
    slope, and the curve's distance from the diagonal (ICI, E50 and E90). `over_follow_up()` gives
    the first and the slope over all the times up to the horizon.

    Parameters
    ----------
    risk : column, matrix, Curves, or a dict or frame of those
        The probability of the event by the horizon. A matrix has one column for each horizon.
    groups : int, optional
        The number of quantile groups: by default one for every ten cases, from 3 to 10. Tied risks
        stay together, so there may be fewer.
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
    if groups is not None:
        groups = columns.whole_number(groups, "groups", 1)
        limits.THRESHOLDS.check(groups)
    span = None if span is None else columns.share(span, "span")
    analysis = prepare_risks("Calibration", surv, risk, times, "risk", options)
    table = CalibrationTable(groups, span)
    return Calibration._of(analysis, table, _measure=table)


def net_benefit(
    surv: Any,
    risk: Any,
    times: Any,
    *,
    thresholds: Any = None,
    standardised: bool = False,
    **options: Unpack[Options],
) -> DecisionCurve:
    """The decision curve: the net benefit of treating those whose risk is above each threshold.

    With risks p, case weights a and non-case weights b, a threshold c has the net benefit
    (Σ aᵢ 1{pᵢ > c} − Σ bⱼ 1{pⱼ > c} c / (1 − c)) / (Σ a + Σ b).

    Parameters
    ----------
    risk : column, matrix, Curves, or a dict or frame of those
        The probability of the event by the horizon. A matrix has one column for each horizon.
    thresholds : sequence, optional
        From 0 up to, but not including, 1. By default 0.01 to 0.99, with finer steps near 0 if
        under 5% of subjects are cases.
    standardised : bool
        Divide by the observed risk, so that a perfect model has 1.
    **options
        Those of `auc`.

    Returns
    -------
    DecisionCurve

    References
    ----------
    Vickers, Cronin, Elkin and Gonen (2008). Extensions to decision curve analysis, a novel method
    for evaluating diagnostic tests, prediction models and molecular markers. *BMC Medical
    Informatics and Decision Making* 8, 53.
    """
    standardised = columns.flag(standardised, "standardised")
    grid = None if thresholds is None else read_thresholds(thresholds)
    if grid is not None:
        fix = "Give probabilities from 0 up to, but not including, 1."
        columns.refuse((grid < 0) | (grid >= 1), "out-of-range", "thresholds", fix)
    analysis = prepare_risks("Net benefit", surv, risk, times, "risk", options)
    measure = NetBenefit(_default_thresholds(analysis) if grid is None else grid, standardised)
    return DecisionCurve._of(analysis, measure, _zoomed=grid is None)


def _default_thresholds(analysis: Analysis) -> Floats:
    """They follow the outcomes and not the risks, so that imputed data sets share them."""
    cases = everyone = 0.0
    for cohort in (study.cohort for study in analysis.studies):
        early = slice(cohort.split(analysis.times.min()))
        cases += cohort.weight[early] @ (cohort.status[early] == EVENT)
        everyone += cohort.weight.sum()
    powers = [p for p in range(3, _FINEST + 1) if 0 < cases < everyone * _RARE / 10 ** (p - 3)]
    return np.unique([np.arange(1, 100) / 10**power for power in (2, *powers)])


def recalibrate(
    surv: Any, risks: Any, times: Any, *, slope: bool = True, **options: Unpack[Options]
) -> Recalibration:
    """Update predicted risks to this cohort, with a new intercept and slope at each horizon.

    The new risk q has log(−log(1 − q)) = intercept + slope × log(−log(1 − p)), which is the
    regression of `calibration`. The new risks fit this cohort by construction, so judge them on
    other subjects.

    Parameters
    ----------
    risks : column, matrix, Curves, or a dict or frame of those
        The probability of the event by each horizon.
    slope : bool
        False holds the slope at 1, which for a Cox model changes the baseline alone.
    **options
        Those of `auc`.

    Returns
    -------
    Recalibration

    Examples
    --------
    >>> import survroc as sr
    >>> y = sr.Surv.right([1, 2, 6, 7], [1, 1, 0, 0])
    >>> recalibrate(y, [0.2] * 4, 5, slope=False).predict([0.2]).round(2)
    array([0.5])
    """
    slope = columns.flag(slope, "slope")
    analysis = prepare_risks("Recalibration", surv, risks, times, "risks", options)
    result = Recalibration._of(analysis, Equation(slope))
    return result if slope else replace(result, title="Recalibration (intercept only)")


def reclassification(
    surv: Any, risks: Any, times: Any, *, cuts: Any = None, **options: Unpack[Options]
) -> Reclassification:
    """The IDI and the NRI of each later risk against the first.

    The IDI is the gain in the cases' mean risk minus that in the non-cases'. The NRI is the net
    share of the cases that moves up plus that of the non-cases that moves down.

    Both can reward a model that is miscalibrated, so `net_benefit` is the better guide. Their tests
    do not hold on the data that fitted the models.

    Parameters
    ----------
    risks : dict or frame
        Two or more probabilities of the event by each horizon, with the reference first.
    cuts : sequence, optional
        The risks that bound the categories. Without them, a move of any size counts.
    **options
        Those of `auc`.

    Returns
    -------
    Reclassification

    References
    ----------
    Pencina, D'Agostino and Steyerberg (2011). Extensions of net reclassification improvement
    calculations to measure usefulness of new biomarkers. *Statistics in Medicine* 30, 11–21.

    Examples
    --------
    >>> import survroc as sr
    >>> y = sr.Surv.right([1, 2, 6, 7], [1, 1, 0, 0])
    >>> risks = {"old": [0.4, 0.6, 0.4, 0.6], "new": [0.7, 0.6, 0.4, 0.3]}
    >>> reclassification(y, risks, 5, cuts=0.5).estimate
    array([0.3, 1. , 0.5, 0.5])
    """
    if cuts is not None:
        cuts = np.unique(columns.numbers(columns.listed(cuts), "cuts"))
        CUTS.check(len(cuts))
        if not 0 < cuts[0] <= cuts[-1] < 1:
            raise ValueError("`cuts` must be risks between 0 and 1, such as [0.05, 0.2].")
    analysis = prepare_risks("Reclassification", surv, risks, times, "risks", options)
    if len(analysis.names) < 2:
        raise ValueError(
            '`risks` must hold two or more risks to compare, such as `{"old": ..., "new": ...}`.'
        )
    result = Reclassification._of(analysis, Indices(cuts), cuts=cuts)._tested()
    kind = "by any amount" if cuts is None else "cut at " + ", ".join(f"{cut:g}" for cut in cuts)
    return replace(result, title=f"Reclassification ({kind})")
