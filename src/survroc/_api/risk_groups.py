"""Outcomes in groups of a score."""

from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare, require_one_score
from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.scores import ScoreSet
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.risk_groups import RISK_GROUPS, RiskGroupAnalysis
from survroc._results.risk_groups import RiskGroups
from survroc._weights.cases import require_cumulative
from survroc._weights.study import Study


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
    With `weights` or `cluster`, both have robust variances.

    Parameters
    ----------
    score : column, matrix or Curves
        Higher means higher risk. A matrix or `Curves` is read at the latest of `times`.
    times : number or sequence
        The horizons of the table. The plot shows all of follow-up.
    cuts : number or sequence, optional
        The scores that divide the groups, fixed beforehand, such as the training data's median.
        A score equal to a cut is in the lower group. No cut is ever searched for, because the
        best of many gives a p-value that is far too small.
    groups : int, optional
        Without `cuts`, the number of quantile groups: 3 by default, and fewer if scores tie. Each
        subgroup and landmark then has its own quantiles.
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
    if cuts is not None and groups is not None:
        text = "{@cuts} and {@groups} both set the risk groups. Give one of them."
        raise ValueError(Message("cuts_and_groups", text))
    count = 3 if groups is None else columns.whole_number(groups, "groups", 2)
    RISK_GROUPS.check(count)
    if by_default := options.get("censoring") is None:
        options["censoring"] = KaplanMeier()
    analysis = prepare(surv, score, times, "score", **options)
    require_one_score(analysis, "score")
    latest = int(analysis.times.argmax())

    def at_latest(study: Study) -> Study:
        if study.scores.absent is not None and study.scores.absent[0, latest]:
            text = (
                "The predicted curves end before the latest of {@times}, whose risks make the "
                "groups. Use earlier horizons, or pass one risk for each subject."
            )
            raise ValueError(Message("groups_past_curves", text))
        return study.with_scores(ScoreSet((study.scores.at(latest),)))

    chosen = None if cuts is None else _read_cuts(cuts)
    split = RiskGroupAnalysis.of(analysis.with_studies(at_latest), chosen, count)
    if split.count == 1:
        text = "{@score} has one value, so it makes no groups. Give a score that varies."
        raise ValueError(Message("constant_score", text))
    if by_default:
        split = split.with_default_censoring()
    per_horizon = len(analysis.study.scores.layers) > 1
    which = f"the groups are those of the score at {analysis.times[latest]:g}"
    return RiskGroups._of(split, which if per_horizon else None)


def _read_cuts(cuts: Any) -> Floats:
    values = columns.numbers([cuts] if columns.is_single(cuts) else cuts, "cuts")
    RISK_GROUPS.check(len(values) + 1)
    if len(np.unique(values)) < len(values):
        raise ValueError(Message("repeated_cut", "{@cuts} repeats a value. Give each cut once."))
    return np.sort(values)
