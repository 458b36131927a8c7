"""How well a score separates cases from controls."""

from typing import Any, Unpack

from survroc._api.prepare import Options, prepare
from survroc._data.subjects import Landmarks
from survroc._inference.analysis import Inference
from survroc._measures.auc import Auc
from survroc._measures.curve import AveragePrecision, PartialAuc
from survroc._results.estimates import Estimates
from survroc._results.roc import RocCurves
from survroc._weights.cases import Cumulative, Incident, require_cumulative


def auc(
    surv: Any,
    scores: Any,
    times: Any,
    *,
    cases: Cumulative | Incident | None = None,
    controls: str | None = None,
    censoring: Any = None,
    inference: Inference = "influence",
    weights: Any = None,
    cluster: Any = None,
    folds: Any = None,
    within: Any = None,
    by: Any = None,
    landmarks: Landmarks | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> Estimates:
    """The time-dependent AUC of each score at each horizon, with errors and intervals.

    With scores R, case weights a and control weights b, it is the chance that a case outranks a
    control: Σᵢ Σⱼ aᵢ bⱼ (1{Rᵢ > Rⱼ} + ½ 1{Rᵢ = Rⱼ}) / (Σ a Σ b).

    Parameters
    ----------
    surv : Surv or scikit-survival array
    scores : column, matrix, Curves, or a dict or frame of those
        Higher means higher risk. A matrix has one column for each horizon.
    times : number or sequence
        The horizons, in the unit of the follow-up times.
    cases : Cumulative or Incident
        `Cumulative()` by default.
    controls : {"non_cases", "event_free"}
        Whether subjects with a competing event by the horizon are controls. By default they are
        for cumulative cases, and are not for incident cases.
    censoring : censoring model
        `ByScore()` by default, which lets censoring depend on the score. `KaplanMeier()` gives the
        figures of R and scikit-survival.
    inference : "influence", Bootstrap or None
    weights : column, optional
        Sampling weights, which act in the censoring model too. Only their ratios matter.
    cluster : column, optional
        Labels, such as a family or site, within which rows may be dependent.
    folds : column, optional
        For out-of-fold scores: pairs are compared within each fold, and the folds averaged.
    within : column, optional
        Strata, such as the site or batch. Subjects are compared only within a stratum, so that
        differences between strata earn the score nothing. To adjust many markers for continuous
        covariates, use `scan(..., measure="hazard_ratio", adjust=...)`.
    by : column, optional
        Groups, such as subgroups or cohorts. Each is analysed on its own.
    landmarks : Landmarks, optional
        Start afresh at each of these times, with those still at risk.
    level : float
        The confidence level.
    n_jobs : int, optional
        The most threads to use. By default every core, or one inside a joblib worker.

    Returns
    -------
    Estimates
        A horizon that the data cannot support is NaN, with the reason in its note.

    References
    ----------
    Blanche, Dartigues and Jacqmin-Gadda (2013). Estimating and comparing time-dependent areas
    under receiver operating characteristic curves for censored event times with competing risks.
    *Statistics in Medicine* 32, 5381–5397.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> sr.auc(y, gbsg["nodes"], times=[730, 1826]).estimate.round(3)
    array([[0.673, 0.651]])
    """
    analysis = prepare(
        surv,
        scores,
        times,
        cases=cases,
        controls=controls,
        censoring=censoring,
        inference=inference,
        weights=weights,
        cluster=cluster,
        folds=folds,
        within=within,
        by=by,
        landmarks=landmarks,
        level=level,
        n_jobs=n_jobs,
    )
    return Estimates._of(analysis, Auc())


def roc(surv: Any, score: Any, times: Any, **options: Unpack[Options]) -> Any:
    """The time-dependent ROC curve of each score at each horizon.

    With scores R, case weights a and control weights b, a threshold c has the sensitivity
    Σ aᵢ 1{Rᵢ > c} / Σ a and the specificity Σ bⱼ 1{Rⱼ ≤ c} / Σ b.

    Parameters
    ----------
    score, times, **options
        As the `scores`, `times` and options of `auc`.

    Returns
    -------
    RocCurve or RocCurves
        The first for one score at one horizon, without `by` or `landmarks`.

    References
    ----------
    Heagerty, Lumley and Pepe (2000). Time-dependent ROC curves for censored survival data and a
    diagnostic marker. *Biometrics* 56, 337–344.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> curve = sr.roc(y, gbsg["nodes"], times=730)
    >>> round(curve.auc, 3), curve.cutoff().threshold
    (0.673, 3.0)
    >>> [round(curve.auc, 2) for curve in sr.roc(y, gbsg["nodes"], [730, 1826])]
    [0.67, 0.65]
    """
    return RocCurves._from(Estimates._of(prepare(surv, score, times, "score", **options), Auc()))


def partial_auc(
    surv: Any,
    scores: Any,
    times: Any,
    *,
    specificity: tuple[float, float] = (0.8, 1.0),
    **options: Unpack[Options],
) -> Estimates:
    """The area under the ROC curve over a range of specificity, divided by the range's width.

    That is the mean sensitivity in the range: ∫ sensitivity(s) ds / (s₁ − s₀), from s₀ to s₁.

    Parameters
    ----------
    specificity : pair of float
        The ends of the range, from 0 to 1.
    **options
        Those of `auc`.

    Returns
    -------
    Estimates

    References
    ----------
    Dodd and Pepe (2003). Partial AUC estimation and regression. *Biometrics* 59, 614–623.
    """
    return Estimates._of(prepare(surv, scores, times, **options), PartialAuc.over(specificity))


def average_precision(surv: Any, scores: Any, times: Any, **options: Unpack[Options]) -> Estimates:
    """The area under the precision–recall curve: the mean PPV at each case's own score.

    With scores R, case weights a and non-case weights b, it is
    Σᵢ aᵢ (Σₖ aₖ 1{Rₖ ≥ Rᵢ} / Σₖ (aₖ + bₖ) 1{Rₖ ≥ Rᵢ}) / Σ a. A score that knows nothing gets the
    observed risk. The options are those of `auc`.

    Returns
    -------
    Estimates

    References
    ----------
    Yuan and others (2018). A threshold-free summary index of prediction accuracy for censored time
    to event data. *Statistics in Medicine* 37, 1671–1681.
    """
    require_cumulative(options.get("cases"), "Average precision", options.get("controls"))
    return Estimates._of(prepare(surv, scores, times, **options), AveragePrecision())
