"""The AUC as plain numbers, with as little around it as can be."""

import warnings
from typing import Any

import numpy as np

from survroc._api.prepare import Options, read_study, require_one_score
from survroc._base.types import Floats
from survroc._inference.analysis import Analysis
from survroc._inference.estimation import Estimation
from survroc._inference.integrals import integrate
from survroc._measures.auc import Auc

_REASONS_SHOWN = 3


class UndefinedWarning(RuntimeWarning):
    """A bare estimate is NaN. The message gives the reason, for which an array has no room."""


def time_dependent_auc(
    surv: Any,
    marker: Any,
    times: Any,
    *,
    censoring: Any = None,
    case_weight_power: int = 1,
    n_jobs: int | None = None,
) -> Floats:
    """The cumulative AUC at each horizon, in the order of `times`.

    An undefined horizon is NaN, and an `UndefinedWarning` says why. `auc` adds errors and notes.

    Parameters
    ----------
    surv, times, censoring, n_jobs
        As for `auc`.
    marker : column or matrix
        Higher means higher risk. A matrix has one column for each horizon.
    case_weight_power : {1, 2}
        2 weights cases by 1 / G², which is biased. It reproduces figures made with greenwood.

    Examples
    --------
    >>> from survroc import Surv
    >>> time_dependent_auc(Surv.right([1, 2, 3, 4], [1, 1, 0, 1]), [4, 2, 3, 1], times=[1, 2])
    array([1.  , 0.75])
    """
    analysis = _prepare(surv, marker, times, censoring, case_weight_power, n_jobs)
    analysis.prepare(_AUC)
    swept = _AUC.at_every_horizon(analysis.study)
    if swept is None or np.isnan(swept).any():
        swept = _run_and_warn(analysis).estimate
    return np.asarray(swept[0])


def integrated_auc(
    surv: Any,
    marker: Any,
    times: Any,
    *,
    weighting: str = "time",
    censoring: Any = None,
    case_weight_power: int = 1,
    n_jobs: int | None = None,
) -> float:
    """The mean of `time_dependent_auc` over the horizons at which it is defined.

    Parameters
    ----------
    weighting : {"time", "events"}
        The trapezoid over the sorted horizons divided by their span, or weights that are the
        drops of the Kaplan–Meier curve. With one defined horizon, both give its AUC.
    """
    analysis = _prepare(surv, marker, times, censoring, case_weight_power, n_jobs)
    return float(integrate(analysis, _run_and_warn(analysis), weighting)[0].estimate.item())


_AUC = Auc()


def _prepare(
    surv: Any, marker: Any, times: Any, censoring: Any, power: Any, n_jobs: Any
) -> Analysis:
    if not isinstance(power, int | float | np.number) or power not in (1, 2):
        raise ValueError(f"`case_weight_power` must be 1 or 2, got {power!r}.")
    options: Options = {"censoring": censoring}
    study = read_study(surv, marker, times, "marker", options, case_weight_power=int(power))
    require_one_score(study, "marker")
    return Analysis(study, None, n_jobs=n_jobs)


def _run_and_warn(analysis: Analysis) -> Estimation:
    estimation, times = analysis.run(_AUC), analysis.study.times
    undefined = np.flatnonzero(np.isnan(estimation.estimate[0]))
    if len(undefined):
        shown = undefined[:_REASONS_SHOWN]
        reasons = [f"The AUC at {times[h]:g} is {estimation.note[0, h]}." for h in shown]
        if len(shown) < len(undefined):
            reasons.append(f"{len(undefined):,} horizons are undefined in all.")
        warnings.warn(" ".join(reasons), UndefinedWarning, stacklevel=3)
    return estimation
