"""Measures of all of follow-up up to a time `tau`, which predicted curves may set themselves."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare, prepare_risks, refuse_start_stop
from survroc._base.limits import Limit
from survroc._base.messages import bad_value
from survroc._data import columns
from survroc._data.curves import Curves, as_curves
from survroc._data.subjects import Landmarks, read_horizons
from survroc._data.surv import Surv, as_surv
from survroc._hazards.censoring import Unweighted
from survroc._measures.antolini import Antolini
from survroc._measures.concordance import Concordance
from survroc._measures.d_calibration import Histogram
from survroc._results.calibration import DCalibration
from survroc._results.estimates import ConcordanceEstimates
from survroc._weights.cases import UpToTau, require_cumulative

BINS = Limit(100, "{@bins} of D-calibration", "Ten are usual.")
# Censoring weights need a horizon that enough subjects outlast.
_OUTLASTING = 0.2


def concordance(
    surv: Any, scores: Any, *, tau: Any = None, method: str = "uno", **options: Unpack[Options]
) -> ConcordanceEstimates:
    """The chance that a subject with an event outranks one who outlasts that event.

    It is Σ wᵢⱼ (1{Rᵢ > Rⱼ} + ½ 1{Rᵢ = Rⱼ}) / Σ wᵢⱼ, over the pairs in which i has the event at a
    time Uᵢ ≤ tau and j outlasts it. Under competing risks, j may also have had a competing event by
    then (Wolbers). With weights that depend on covariates, the time grows as subjects × distinct
    event times.

    Parameters
    ----------
    tau : number or sequence, optional
        Only events at or before this time count. By default all do, up to the end of any `Curves`.
        With several, a matrix of scores has one column for each.
    method : {"uno", "harrell", "antolini"}
        Uno's weights each pair by the inverse chance of observing it. Harrell's does not, so it
        depends on the pattern of censoring. Both read `Curves` at `tau`. Antolini's is Harrell's
        with R the predicted risk by Uᵢ, so it follows `Curves` that cross.
    **options
        Those of `auc`.

    Returns
    -------
    ConcordanceEstimates
        `Estimates`, whose `pairs()` counts the concordant, discordant and tied pairs.

    References
    ----------
    Uno, Cai, Pencina, D'Agostino and Wei (2011). On the C-statistics for evaluating overall
    adequacy of risk prediction procedures with censored survival data. *Statistics in Medicine*
    30, 1105–1117.

    Antolini, Boracchi and Biganzoli (2005). A time-dependent discrimination index for survival
    data. *Statistics in Medicine* 24, 3927–3944.

    Wolbers, Blanche, Koller, Witteman and Gerds (2014). Concordance for prognostic models with
    competing risks. *Biostatistics* 15, 526–539.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> sr.concordance(y, gbsg["nodes"], tau=1826).estimate.round(3)
    array([[0.628]])
    """
    require_cumulative(options.get("cases"), "Concordance", options.get("controls"))
    label = f"{columns.one_of(method, 'method', ('uno', 'harrell', 'antolini')).capitalize()}'s C"
    if method != "uno":
        if options.get("censoring") is not None:
            text = "{measure} uses no {@censoring} model. Leave it out, or use Uno's."
            raise bad_value(text, measure=label)
        options["censoring"] = Unweighted()
    options["cases"] = UpToTau()
    surv, (scores, curves) = as_surv(surv), _curves_in(scores)
    if method == "antolini" and not any(curves):
        raise bad_value(
            "Antolini's C compares risks over time, so {@scores} must hold `Curves`, as `predict` "
            "gives. For one score at all times it is Harrell's C: use that {@method}."
        )
    if tau is None:
        tau = min(surv.time.max(), _curves_end(curves, surv, options.get("landmarks")))
        surv = surv._numeric()
    analysis = prepare(surv, scores, tau, time_name="tau", **options)
    if method != "antolini":
        return ConcordanceEstimates._of(analysis, Concordance(label, analysis.threads))
    followed = analysis.curves
    return ConcordanceEstimates._of(analysis, Antolini(followed))._following(followed)


def d_calibration(
    surv: Any, curves: Any, *, bins: int = 10, tau: Any = None, **options: Unpack[Options]
) -> DCalibration:
    """Haider's histogram of each subject's predicted risk at its own event time, and its test.

    If the curves F are right, Fᵢ(Tᵢ) is uniform. A subject who is censored at c, or who outlasts
    the curves, is spread evenly from Fᵢ(c) to 1. Between two times of their grid, step curves say
    nothing, so an event there is spread from the risk at one to the risk at the other.

    With shares pₖ in B bins, Pearson's statistic is n B Σ (pₖ − 1/B)². Spreading makes it smaller
    than chi-squared on B − 1 degrees of freedom, so its p-value has Rao and Scott's correction. A
    model that ignores every covariate is D-calibrated too: judge discrimination apart.

    Parameters
    ----------
    curves : Curves, or a dict of them
    bins : int
    tau : float, optional
        Follow-up counts up to this time, which is by default the end of the curves.
    **options
        Those of `auc`. Censoring may depend on whatever the curves depend on, and needs no model.
        With competing events, where one cause's curve cannot say what becomes of the censored, or
        with a `censoring` model, weights take their place. `tau` is then by default no later than
        the time that a fifth of the subjects outlast.

    Returns
    -------
    DCalibration

    References
    ----------
    Haider, Hoehn, Davis and Greiner (2020). Effective ways to build and evaluate individual
    survival distributions. *Journal of Machine Learning Research* 21(85), 1–63.

    Rao and Scott (1981). The analysis of categorical data from complex sample surveys. *Journal of
    the American Statistical Association* 76, 221–230.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> X = gbsg[["nodes", "grade"]]
    >>> curves = sr.predict(sr.CoxPH().fit(y[::2], X[::2]), X[1::2])
    >>> sr.d_calibration(y[1::2], curves, bins=4).estimate.round(2)
    array([0.31, 0.26, 0.22, 0.22])
    """
    BINS.check(columns.whole_number(bins, "bins", 2))
    surv, (curves, found) = as_surv(surv), _curves_in(curves)
    if not found or not all(found):
        raise bad_value(
            "D-calibration reads each subject's risk at its own time, so {@curves} must be "
            "`Curves`, as `predict` gives. For the risk by one horizon, use `calibration`."
        )
    weighted = bool(surv.competing_causes) or options.get("censoring") is not None
    if tau is None:
        landmarks = options.get("landmarks")
        surv, tau = surv._numeric(), _curves_end(found, surv, landmarks)
        if weighted:
            time = surv.time - _last_landmark(surv, landmarks, before=surv.time.max())
            followed = np.quantile(time[time >= 0], 1 - _OUTLASTING, method="lower")
            # On a time of the grid, the risk at tau needs no interpolation.
            grid = next(filter(None, found)).times
            tau = min(tau, grid.max(initial=0, where=grid <= followed) or followed)
    if not weighted:
        # As in Harrell's C, everyone counts for as long as they are followed.
        require_cumulative(options.get("cases"), "D-calibration")
        options["censoring"], options["cases"] = Unweighted(), UpToTau()
    analysis = prepare_risks("D-calibration", surv, curves, tau, "curves", options, "tau")
    if len(analysis.times) > 1:
        raise ValueError("D-calibration covers all of follow-up up to one `tau`. Give one.")
    refuse_start_stop(analysis.study.cohort.subjects)
    return DCalibration._of(analysis, Histogram(analysis.curves, int(bins), weighted))


def _curves_in(scores: Any) -> tuple[Any, list[Curves | None]]:
    """The scores with any step functions made `Curves`, and for each its `Curves` or None."""
    if not isinstance(scores, Mapping):
        curves = as_curves(scores)
        return curves or scores, [curves]
    found = {name: as_curves(values) for name, values in scores.items()}
    return {name: found[name] or scores[name] for name in scores}, list(found.values())


def _curves_end(curves: list[Curves | None], surv: Surv, landmarks: Any) -> float:
    """The latest horizon that all the curves reach, from every landmark that they reach."""
    ends = [float(each._for(surv, "curves").times[-1]) for each in curves if each]
    end = min(ends, default=np.inf)
    from_visits = getattr(landmarks, "id", None) is not None  # Those curves start at the landmark.
    return end if from_visits else end - _last_landmark(surv, landmarks, before=end)


def _last_landmark(surv: Surv, landmarks: Any, before: float) -> float:
    if not isinstance(landmarks, Landmarks):
        return 0.0
    starts = read_horizons(surv.in_own_unit(landmarks.at, "landmarks"), "landmarks")
    return float(starts.max(initial=0, where=starts < before))
