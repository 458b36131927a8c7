"""How well a score separates cases from controls, and the outcomes in groups of it."""

from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare, require_one_score
from survroc._base.messages import bad_value
from survroc._data import columns
from survroc._data.subjects import Landmarks
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.analysis import Inference
from survroc._inference.risk_groups import RISK_GROUPS, RiskGroupAnalysis, Rule
from survroc._measures.auc import Auc
from survroc._measures.curve import AveragePrecision, PartialAuc
from survroc._results.estimates import Estimates
from survroc._results.risk_groups import RiskGroups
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
    arguments = locals()  # The shared options are spelt out here so that editors show them.
    options: Any = {name: arguments[name] for name in Options.__annotations__}
    return Estimates._of(prepare(surv, scores, times, **options), Auc())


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


def risk_groups(
    surv: Any,
    score: Any,
    times: Any,
    *,
    cuts: Any = None,
    groups: int | None = None,
    **options: Unpack[Options],
) -> RiskGroups:
    """The observed risk in groups of a score, with a test and hazard ratios.

    In each group the risk by t is Σ_{u ≤ t} S(u−) d(u) / Y(u), with S the chance of no event of any
    cause, d the events of interest and Y the number at risk. That is 1 − Kaplan–Meier or, with
    competing events, the cumulative incidence.

    Those curves are biased if censoring depends on the score inside a group. So where a score test
    shows that it does (p < 0.01), the default weights all groups by `ByScore()` instead. The
    result's `definitions.censoring` says which was used.

    The test and the hazard ratios use all of follow-up. The test is the log-rank test or, with
    competing events, Gray's test of the incidence, while the hazard ratios are then cause-specific.
    With `weights` or `cluster`, both have robust variances. With `folds`, their variances are
    doubled, because the folds' models were fitted on each other's subjects.

    Parameters
    ----------
    score : column, matrix or Curves
        Higher means higher risk. A matrix or `Curves` is read at the latest of `times`. If it
        has a risk from 0 to 1 for each horizon, the result has each group's mean as `predicted`.
    times : number or sequence
        The horizons of the table. The plot shows all of follow-up.
    cuts : number, sequence or "best", optional
        The scores that divide the groups, fixed beforehand, such as the training data's median.
        A score equal to a cut is in the lower group. Do not pass a cut that you chose on these
        data, as its p-value would be far too small. "best" finds the cut with the largest log-rank
        statistic in the middle 80% of the score, and gives the p-value of that maximum. Its hazard
        ratio is still optimistic.
    groups : int, optional
        Without `cuts`, the number of quantile groups: 3 by default, and fewer if scores tie. Each
        subgroup, landmark and fold then has its own quantiles.
    **options
        Those of `auc`. A `censoring` model is fitted in each risk group, and `KaplanMeier()` always
        gives the plain curves. `within` stratifies the test and the hazard ratios, and leaves the
        curves alone.

    Returns
    -------
    RiskGroups

    References
    ----------
    Aalen and Johansen (1978). An empirical transition matrix for non-homogeneous Markov chains
    based on censored observations. *Scandinavian Journal of Statistics* 5, 141–150.

    Gray (1988). A class of K-sample tests for comparing the cumulative incidence of a competing
    risk. *Annals of Statistics* 16, 1141–1154.

    Lausen and Schumacher (1992). Maximally selected rank statistics. *Biometrics* 48, 73–85.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> sr.risk_groups(y, gbsg["nodes"], times=1826, cuts=[3, 9]).estimate.round(3)
    array([[0.375],
           [0.608],
           [0.798]])
    """
    require_cumulative(options.get("cases"), "The observed risk", options.get("controls"))
    rule = _read_rule(cuts, groups)
    if by_default := options.get("censoring") is None:
        options["censoring"] = KaplanMeier()
    analysis = prepare(surv, score, times, "score", **options)
    require_one_score(analysis, "score")
    return RiskGroups._of_split(RiskGroupAnalysis.of(analysis, rule, by_default))


def _read_rule(cuts: Any, groups: Any) -> Rule:
    if cuts is None:
        rule = Rule(3 if groups is None else columns.whole_number(groups, "groups", 2))
    elif groups is not None:
        raise bad_value("{@cuts} and {@groups} both set the risk groups. Give one of them.")
    elif isinstance(cuts, str):
        rule = Rule(2, best=bool(columns.one_of(cuts, "cuts", ["best"])))
    else:
        values = columns.numbers(columns.listed(cuts), "cuts")
        if len(np.unique(values)) < len(values):
            raise bad_value("{@cuts} repeats a value. Give each cut once.")
        rule = Rule(len(values) + 1, tuple(np.sort(values).tolist()))
    RISK_GROUPS.check(rule.groups)
    return rule
