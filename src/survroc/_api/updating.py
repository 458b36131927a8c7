"""Updating a model: a new equation for its risks, and what a further marker changes."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare_risks
from survroc._base.limits import Limit
from survroc._data import columns
from survroc._measures.calibration import Equation
from survroc._measures.reclassification import Indices
from survroc._results.updating import Recalibration, Reclassification

CUTS = Limit(20, "{@cuts} of a reclassification", "Use the few at which treatment changes.")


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
    if not isinstance(slope, bool | np.bool_):
        raise TypeError(f"`slope` must be True or False, got {columns.brief(slope)}.")
    analysis = prepare_risks("Recalibration", surv, risks, times, "risks", options)
    result = Recalibration._of(analysis, Equation(bool(slope)))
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
        cuts = np.unique(columns.numbers([cuts] if columns.is_single(cuts) else cuts, "cuts"))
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
