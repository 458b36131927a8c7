"""Outcomes in groups of a score."""

from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare, require_one_score
from survroc._base.messages import Message
from survroc._data import columns
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.risk_groups import RISK_GROUPS, RiskGroupAnalysis, Rule
from survroc._results.risk_groups import RiskGroups
from survroc._weights.cases import require_cumulative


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
    split = RiskGroupAnalysis.of(analysis, rule)
    if not rule.given and max(np.count_nonzero(each.n) for each in split.divisions) < 2:
        where = " within each fold" * bool(analysis.study.cohort.folds)
        where += ", or nearly so" * rule.best
        text = "{@score} has one value{where}, so it makes no groups. Give a score that varies."
        raise ValueError(Message("constant_score", text, where=where))
    return RiskGroups._of_split(split.with_default_censoring() if by_default else split)


def _read_rule(cuts: Any, groups: Any) -> Rule:
    if cuts is None:
        rule = Rule(3 if groups is None else columns.whole_number(groups, "groups", 2))
    elif groups is not None:
        text = "{@cuts} and {@groups} both set the risk groups. Give one of them."
        raise ValueError(Message("cuts_and_groups", text))
    elif isinstance(cuts, str):
        rule = Rule(2, best=bool(columns.one_of(cuts, "cuts", ["best"])))
    else:
        values = columns.numbers([cuts] if columns.is_single(cuts) else cuts, "cuts")
        if len(np.unique(values)) < len(values):
            text = "{@cuts} repeats a value. Give each cut once."
            raise ValueError(Message("repeated_cut", text))
        rule = Rule(len(values) + 1, tuple(np.sort(values).tolist()))
    RISK_GROUPS.check(rule.groups)
    return rule
