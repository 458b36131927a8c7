"""Run every check in every cell, one horizon at a time, so that memory stays that of one."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare
from survroc._base.limits import Limit
from survroc._base.messages import Message, by_code
from survroc._data.factor import Factor
from survroc._inference.ledger import Ledger
from survroc._inference.run import run
from survroc._measures.auc import Auc
from survroc._results.definitions import define
from survroc._workflows.diagnostics import balance, counts, influence, weighting
from survroc._workflows.diagnostics.censoring_fit import FitCheck, read_groups
from survroc._workflows.diagnostics.dependence import DependenceCheck
from survroc._workflows.diagnostics.findings import Fault, Finding, Sign, gather
from survroc._workflows.diagnostics.inquiry import SIGNIFICANCE, Inquiry, WeightedAuc
from survroc._workflows.diagnostics.result import Diagnostics, Evidence

_SCORES = Limit(500, "{@scores} to diagnose", "Screen them with {@scan}, then diagnose the best.")
# A small cohort cannot show significantly that a score is reversed, so this low an AUC counts too.
_FAR_BELOW_CHANCE = 0.3
_LEAST_TO_REVERSE = 3

_REVERSED = Fault(
    "reversed_score",
    "ranks_controls_higher",
    "{score!r} ranks controls above cases",
    Message(
        "reverse_score",
        "Higher must mean higher risk: if this is a survival probability or a protective marker, "
        "pass its negative.",
    ),
)


def diagnose(
    surv: Any, scores: Any, times: Any, *, groups: Any = None, **options: Unpack[Options]
) -> Diagnostics:
    """Check whether the AUC of these scores at these horizons can be trusted.

    No diagnostic can prove that censoring is independent of the outcome. These find what the data
    can show: thin horizons, lost positivity, subjects who sway the result, reversed scores, and
    censoring that depends on something that the weights leave out, such as another score or a site.

    Parameters
    ----------
    surv, scores, times
        As for `auc`.
    groups : column, or a dict or frame of columns, optional
        Labels known at baseline, such as the site, within which to check the censoring model.
        To diagnose each site's own AUC instead, use `by`.
    **options
        Those of `auc`. The errors always come from influence functions, whatever `inference` is.

    Returns
    -------
    Diagnostics
        The findings, and the tables behind them. Each row of a table has its own verdict.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> sr.diagnose(y, gbsg["nodes"], times=[730, 1826]).findings
    ()
    >>> [finding.code for finding in sr.diagnose(y, gbsg["pgr"], times=730).findings]
    ['reversed_score']
    """
    analysis = prepare(surv, scores, times, **options).using(inference="influence")
    _SCORES.check(len(analysis.names))
    named = read_groups(groups, analysis.study.cohort.subjects)
    auc = run(analysis, Auc())
    with np.errstate(all="ignore"):
        cells = analysis.each(lambda cell: _examine(auc, cell, named), len(analysis.cells))
        reversals = _reversed_scores(auc)
    findings: list[Finding] = []
    for cell, (evidence, signs) in enumerate(zip(cells, reversals, strict=True)):
        labels = {name: each.levels[each.codes[cell]] for name, each in analysis.labels.items()}
        findings += gather(signs + evidence.signs, labels)
    findings.sort(key=lambda finding: not finding.serious)
    return Diagnostics._of(tuple(findings), cells, analysis, define(analysis))


def _reversed_scores(auc: Ledger) -> list[list[Sign]]:
    """The signs, in each cell, of a score that is the wrong way round."""
    names, cells = auc.analysis.names, len(auc.analysis.cells)
    shape = cells, len(names), len(auc.times)
    estimate = auc.estimate.reshape(shape)
    upper = auc.limits(np.array(SIGNIFICANCE / 2 / cells))[1].reshape(shape)
    # A horizon or a group with a few cases can be low by chance, so the rest must agree on balance.
    balance = np.nansum((estimate - 0.5) * auc.denominator.reshape(shape), axis=2, keepdims=True)
    low = (upper < 0.5) | ((estimate < _FAR_BELOW_CHANCE) & (balance.sum(axis=0) < 0))
    enough = np.minimum(auc.n_cases, auc.n_controls).reshape(shape) >= _LEAST_TO_REVERSE
    signs: list[list[Sign]] = [[] for _ in range(cells)]
    for cell, k, h in np.argwhere(low & enough & (balance < 0)):
        value = float(estimate[cell, k, h])
        figures = Message("auc_figure", "AUC {auc:.3f}", auc=value)
        signs[cell].append(Sign(_REVERSED, float(auc.times[h]), -value, True, figures, names[k]))
    return signs


def _examine(auc: Ledger, cell: int, named: dict[str, Factor]) -> Evidence:
    analysis, found = auc.analysis, Evidence()
    study, scores = analysis.cells[cell], len(analysis.names)
    own = slice(cell * scores, (cell + 1) * scores)
    estimate, se, note = auc.estimate[own], auc.se[own], auc.note[own]
    if study is None or "cell_failed" in by_code(note[0, 0]):
        for h, time in enumerate(analysis.times.tolist()):
            row, signs = counts.without_weights(time, note[:, h])
            found.horizons.append(row)
            found.signs += signs
        return found
    inquiry = Inquiry(study, estimate, note, SIGNIFICANCE / len(analysis.cells), auc.level)
    if len(analysis.cells) > 1:  # The other cells have the threads.
        analysis = replace(analysis, cells=[study]).using(n_jobs=1)
    count_check, fit_check = counts.CountCheck(inquiry), FitCheck(inquiry, named)
    dependence, balancing = DependenceCheck(inquiry, analysis.each), balance.BalanceCheck(inquiry)
    reweighting, unexplained = weighting.WeightingCheck(inquiry), np.full(estimate.shape, np.nan)

    def at_horizon(h: int) -> Evidence:
        weights = study.weights(h)
        row, signs = count_check.at(h, weights)
        rows = Evidence(signs, [row], censoring_fit=list(fit_check.at(h, weights)))
        for k, score in enumerate(study.scores.at(h).each):
            area = WeightedAuc(score, weights.of(k))
            rows.weighting.append(reweighting.at(k, h, area))
            if inquiry.defined[k, h]:
                view, smaller = study.view([k], [h]), min(row.n_cases, row.n_controls)
                rows.influence += influence.leave_one_out(view, area, se[k, h], smaller)
                rows.other_scores += balancing.others(k, h, area, dependence.suspects(h))
                unexplained[k, h] = balancing.unexplained(k, h, area.weights)
            else:
                area.estimate = np.nan
            rows.bandwidths += weighting.rewindowed(inquiry, area, se[k, h])
        return rows

    for rows in analysis.each(at_horizon, len(study.times)):
        found.extend(rows)
    found.dependence, dependent = dependence.judged(unexplained, found.weighting)
    found.other_scores = list(balancing.adjusted(found.other_scores))
    found.weighting = weighting.beside_findings(found.weighting, dependent)
    found.signs = [
        *dependent,
        *balancing.signs(found.other_scores),
        *fit_check.signs(found.censoring_fit),
        *found.signs,
        *influence.signs(found.influence),
        *weighting.bandwidth_signs(found.bandwidths),
    ]
    return found
