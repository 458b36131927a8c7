"""The AUC as plain numbers, without errors or notes."""

import warnings
from typing import Any

import numpy as np

from survroc._api.prepare import Options, prepare, require_one_score
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.analysis import Analysis
from survroc._inference.combinations import integral
from survroc._inference.ledger import Ledger
from survroc._inference.run import run
from survroc._measures.auc import Auc
from survroc._weights.cases import Cumulative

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

    This is Uno's estimator with marginal Kaplan–Meier weights, as in scikit-survival and timeROC.
    `auc` adds errors and notes, and by default lets censoring depend on the score.

    Parameters
    ----------
    surv, times, n_jobs
        As for `auc`.
    censoring : censoring model
        `KaplanMeier()` by default.
    marker : column or matrix
        Higher means higher risk. A matrix has one column for each horizon.
    case_weight_power : {1, 2}
        2 weights cases by 1 / G², which is biased. It reproduces figures made with greenwood.

    Returns
    -------
    ndarray
        An undefined horizon is NaN, and an `UndefinedWarning` says why.

    References
    ----------
    Uno, Cai, Tian and Wei (2007). Evaluating prediction rules for t-year survivors with censored
    regression models. *Journal of the American Statistical Association* 102, 527–537.

    Examples
    --------
    >>> from survroc import Surv
    >>> time_dependent_auc(Surv.right([1, 2, 3, 4], [1, 1, 0, 1]), [4, 2, 3, 1], times=[1, 2])
    array([1.  , 0.75])
    """
    analysis = _prepare(surv, marker, times, censoring, case_weight_power, n_jobs)
    study = analysis.study
    analysis.warm_up(study, lambda: study.scores.at(0).ordering)
    swept = Auc().at_every_horizon(study)
    if swept is None or np.isnan(swept).any() or study.scores.absent is not None:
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

    Returns
    -------
    float
    """
    analysis = _prepare(surv, marker, times, censoring, case_weight_power, n_jobs)
    return float(integral(_run_and_warn(analysis), weighting).estimate.item())


def _prepare(
    surv: Any, marker: Any, times: Any, censoring: Any, power: Any, n_jobs: Any
) -> Analysis:
    if not isinstance(power, int | float | np.number) or power not in (1, 2):
        raise ValueError(f"`case_weight_power` must be 1 or 2, got {power!r}.")
    options: Options = {
        "cases": _SquaredCases() if power == 2 else None,
        "censoring": KaplanMeier() if censoring is None else censoring,
        "inference": None,
        "n_jobs": n_jobs,
    }
    analysis = prepare(surv, marker, times, "marker", **options)
    require_one_score(analysis, "marker")
    return analysis


class _SquaredCases(Cumulative):
    """Weighted by 1 / G². These functions take no subject weights, so 1 / G is the whole weight."""

    def _weigh(self, cohort: Cohort, events: Floats, horizon: float) -> tuple[Floats, int, int]:
        return super()._weigh(cohort, events**2, horizon)


def _run_and_warn(analysis: Analysis) -> Ledger:
    ledger, times = run(analysis, Auc()), analysis.times
    undefined = np.flatnonzero(np.isnan(ledger.estimate[0]))
    if len(undefined):
        shown = undefined[:_REASONS_SHOWN]
        reasons = [f"The AUC at {times[h]:g} is {ledger.note[0, h]}." for h in shown]
        if len(shown) < len(undefined):
            reasons.append(f"{len(undefined):,} horizons are undefined in all.")
        warnings.warn(" ".join(reasons), UndefinedWarning, stacklevel=3)
    return ledger
