"""Run every check in every cell, one horizon at a time, so that memory stays that of one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack, get_type_hints

import numpy as np

from survroc._api.prepare import Options, prepare
from survroc._base.limits import Limit
from survroc._base.messages import Message, by_code
from survroc._data.factor import Factor
from survroc._inference.analysis import Analysis
from survroc._inference.ledger import Ledger
from survroc._inference.run import run
from survroc._measures.auc import Auc
from survroc._results.table import Table
from survroc._results.wording import define
from survroc._weights.cases import Windows
from survroc._workflows.diagnostics import sensitivity
from survroc._workflows.diagnostics.censoring_fit import GroupFit, check_fit, read_groups
from survroc._workflows.diagnostics.counts import Counts, count, without_weights
from survroc._workflows.diagnostics.dependence import DependenceCheck, OtherScore, Reweighted, Trend
from survroc._workflows.diagnostics.findings import Fault, Finding, Sign, gather
from survroc._workflows.diagnostics.inquiry import SIGNIFICANCE, Inquiry, WeightedAuc
from survroc._workflows.diagnostics.result import Diagnostics

# Each table's kind of row, and its title.
_TABLES = {
    "horizons": (Counts, "Cases, controls and weights"),
    "influence": (sensitivity.LeftOut, "The most influential rows, each left out"),
    "censoring_fit": (GroupFit, "Share censored by the horizon"),
    "dependence": (Trend, "Censoring on each score, per SD of its ranks"),
    "other_scores": (OtherScore, "Censoring on other scores, under each score's weights"),
    "weighting": (Reweighted, "AUC under marginal and score-conditional weights"),
    "bandwidths": (sensitivity.Rewindowed, "AUC across bandwidths"),
}
_SCORES = Limit(500, "{@scores} to diagnose", "Screen them with {@scan}, then diagnose the best.")
# A small cohort cannot show significantly that a score is reversed, so this low an AUC counts too.
_FAR_BELOW_CHANCE = 0.3
_LEAST_TO_REVERSE = 3

_REVERSED = Fault(
    "reversed_score",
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
    cells = analysis.each(lambda cell: list(_examine(auc, cell, named)), len(analysis.cells))
    findings: list[Finding] = []
    for cell, signs in enumerate(_reversed_scores(auc)):
        labels = {name: each.levels[each.codes[cell]] for name, each in analysis.labels.items()}
        signs += (each for each in cells[cell] if isinstance(each, Sign))
        findings += gather(signs, labels)
    findings.sort(key=lambda finding: not finding.serious)
    stated, tables = define(analysis), dict[str, Any]()
    for name, (kind, title) in _TABLES.items():
        tables[name] = Table(title, _columns(kind, cells, analysis), stated)
    if not isinstance(analysis.study.cases, Windows):
        tables["bandwidths"] = None
    if len(analysis.names) == 1:
        tables["other_scores"] = None
    return Diagnostics(tuple(findings), definitions=stated, **tables)


def _columns(kind: type, cells: list[list[Any]], analysis: Analysis) -> dict[str, Any]:
    """The labels of the cells, and then the fields of this kind of row."""
    types, subjects = get_type_hints(kind), analysis.study.cohort.subjects
    by_cell = [[each for each in found if isinstance(each, kind)] for found in cells]
    # In `censoring_fit`, `group` names a fifth of the score or a label in `groups`.
    data = {
        "subgroup" if name in types else name: label.values.repeat(list(map(len, by_cell)))
        for name, label in analysis.labels.items()
    }
    late_entry = subjects.surv.entry is not None and subjects.landmarks is None
    for name, of in types.items():
        if late_entry or name not in ("smallest_risk_set", "process"):
            values = (getattr(row, name) for rows in by_cell for row in rows)
            data[name] = np.fromiter(values, object if of is str else of)
    return data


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
        figures = f"AUC {estimate[cell, k, h]:.3f}"
        sign = Sign(_REVERSED, auc.times[h], -estimate[cell, k, h], True, figures, names[k])
        signs[cell].append(sign)
    return signs


def _examine(auc: Ledger, cell: int, named: dict[str, Factor]) -> Iterator[Any]:
    """One cell's rows of every table, and its signs."""
    analysis, study, scores = auc.analysis, auc.analysis.cells[cell], len(auc.analysis.names)
    own = slice(cell * scores, (cell + 1) * scores)
    estimate, se, note = auc.estimate[own], auc.se[own], auc.note[own]
    if study is None or "cell_failed" in by_code(note[0, 0]):
        yield from without_weights(analysis.times, note)
        return
    inquiry = Inquiry(study, estimate, note, SIGNIFICANCE / len(analysis.cells), auc.level)
    if len(analysis.cells) > 1:  # The other cells have the threads.
        analysis = replace(analysis, cells=[study]).using(n_jobs=1)
    named = {name: factor.take(study.cohort.order) for name, factor in named.items()}
    dependence = DependenceCheck(inquiry, analysis.each)

    def at_horizon(h: int) -> tuple[list[Any], ...]:
        weights, left_out, bandwidths = study.weights(h), list[Any](), list[Any]()
        row, signs = count(inquiry, h, weights)
        for k, score in enumerate(study.scores.at(h).each):
            area = WeightedAuc(score, weights.of(k))
            if inquiry.defined[k, h]:
                dependence.add(k, h, area)
                view, smaller = study.view([k], [h]), min(row.n_cases, row.n_controls)
                left_out += sensitivity.leave_one_out(view, area, se[k, h], smaller)
            else:
                area.estimate = np.nan
            bandwidths += sensitivity.rewindowed(inquiry, area, se[k, h])
        return list(check_fit(inquiry, named, h, weights)), [row, *signs], left_out, bandwidths

    horizons = analysis.each(at_horizon, len(study.times))
    yield from dependence.judged()
    for check in zip(*horizons, strict=True):  # So that findings come in the order of the checks.
        for found in check:
            yield from found
