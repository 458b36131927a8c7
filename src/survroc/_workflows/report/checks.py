"""The diagnostics, each with its verdict. The table of influential rows is never shown."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from survroc._results.table import Table
from survroc._workflows.diagnostics.result import CAVEAT
from survroc._workflows.report import charts
from survroc._workflows.report.page import (
    Block,
    Chart,
    Gallery,
    Heading,
    PageTable,
    Section,
    TableCell,
    Text,
)
from survroc._workflows.report.results import Results
from survroc._workflows.report.sections import at_horizon
from survroc._workflows.report.wording import Reading, number, p_value

_CENSORING = ("censoring_depends_on_score", "censoring_misfit", "entry_depends_on_score")
_BANDWIDTH = "bandwidth_sensitive"
# Any other verdict is the code of a finding.
_VERDICTS = {
    "passed": "Within chance",
    "negligible": "Too small to matter",
    "allowed_for": "Allowed for",
    "not_tested": "Not tested",
}


def section(report: Results) -> Section:
    about = (
        "Subjects whose outcome is known stand in for those who were censored, each weighted by "
        "1 / G, where G is the chance of still being observed. The censoring model that gives G "
        f"is: {report.definitions.censoring}. {CAVEAT}"
    )
    blocks: list[Block] = [Text(about), *_sizes(report)]
    if report._defined:
        blocks += _censoring(report)
        if report.diagnostics.bandwidths:
            blocks += _bandwidths(report, report.diagnostics.bandwidths)
    return Section("diagnostics", "Checks", blocks)


def _verdict(report: Results, codes: Collection[str], passed: str) -> list[Text]:
    """The findings that a check led to, or else what its passing means."""
    found = [each for each in report.findings if each.code in codes]
    return list(map(report._wording.finding, found)) or [Text(passed, "fine", "Passed.")]


def _sizes(report: Results) -> list[Block]:
    table = report.diagnostics.horizons
    share = np.fmax(table.largest_case_share, table.largest_control_share)
    rows = [
        [
            TableCell(report._wording.span(table.time[j])),
            TableCell(f"{table.effective_cases[j]:,.0f}", (f"of {table.n_cases[j]:,}",)),
            TableCell(f"{table.effective_controls[j]:,.0f}", (f"of {table.n_controls[j]:,}",)),
            TableCell(number(table.smallest_g[j])),
            TableCell(number(share[j])),
        ]
        for j in np.unique(table.time, return_index=True)[1]
    ]
    header = ["Horizon", "Effective cases", "Effective controls", "Smallest G", "Largest share"]
    codes = {each.code for each in report.findings} - {*_CENSORING, _BANDWIDTH, "reversed_score"}
    return [
        Heading("Does enough data stand behind each horizon?"),
        *_verdict(
            report, codes, "There are enough cases and controls, and no subject sways a result."
        ),
        PageTable("sample-sizes", "Effective sample sizes", header, {"": rows}),
        Text(
            "Unequal weights make a group count for less than its size. The largest share is the "
            "most that one subject carries of the cases' or the controls' weight.",
            "quiet",
        ),
    ]


def _censoring(report: Results) -> list[Block]:
    diagnostics, wording = report.diagnostics, report._wording
    weighting, dependence = diagnostics.weighting, diagnostics.dependence
    passed = "Any dependence on the scores is within chance, or too small to matter."
    if "allowed_for" in (*weighting.verdict, *dependence.verdict):
        passed = "Censoring depends on a score, and the weights in use allow for that."
    elif set(dependence.verdict) <= {"not_tested"}:
        passed = "There was nothing to test, as where nobody is censored before the horizons."

    def reweighted(rows: Any) -> list[TableCell]:
        j = rows[0]
        note = wording.sentence(weighting.note[j])
        return [
            *(TableCell(number(weighting[name][j])) for name in ("marginal", "conditional")),
            TableCell(number(weighting.difference[j]), note=note),
            _row_verdict(weighting, j),
        ]

    def trend(j: int) -> list[TableCell]:
        with np.errstate(over="ignore"):
            ratio = np.exp(dependence.log_hazard_ratio[j])
        process = dependence.process[j] if "process" in dependence.columns else "censoring"
        what = f"({process} by {wording.when(dependence.time[j])})"
        return [
            TableCell(dependence.score[j], (what,)),
            wording.cell(Reading(ratio, note=dependence.note[j])),
            TableCell(p_value(dependence.p_value[j])),
            _row_verdict(dependence, j),
        ]

    header = ["Score", "Hazard ratio", "p-value", "Verdict"]
    trends = {"": [trend(j) for j in range(len(dependence.score))]}
    compared = ["Kaplan–Meier", "By score", "Difference", "Verdict"]
    caption = "AUC with weights that ignore the score, and that follow it"
    blocks: list[Block] = [
        Heading("Does the censoring model miss a dependence on the scores?"),
        *_verdict(report, _CENSORING, passed),
        PageTable("dependence", "Dependence on each score", header, trends),
        Text(
            "The hazard ratio is for a score that ranks one standard deviation (about 29 "
            "percentiles) worse. A verdict allows for the number of tests, and a p-value does not.",
            "quiet",
        ),
        _by_horizon(report, "weighting", caption, weighting, compared, reweighted),
    ]
    if len(diagnostics.censoring_fit.by):
        fit = charts.censoring_fit(diagnostics.censoring_fit, report.auc.names)
        blocks += [
            Text(
                "Each point is a fifth of the subjects, by score, at one horizon. Under the right "
                "censoring model the points scatter about the diagonal.",
                "quiet",
            ),
            Gallery([Chart("censoring-fit", "Observed against predicted censoring", fit)]),
        ]
    return blocks


def _row_verdict(table: Table, row: int) -> TableCell:
    return TableCell(_VERDICTS.get(table.verdict[row], "See the finding"))


def _bandwidths(report: Results, table: Table) -> list[Block]:
    multiples = (0.25, 0.5, 1, 2, 4)

    def cells(rows: Any) -> list[TableCell]:
        by_multiple = dict(zip(table.multiple[rows], table.auc[rows], strict=True))
        return [TableCell(number(by_multiple.get(multiple, np.nan))) for multiple in multiples]

    header = [f"× {multiple:g}" for multiple in multiples]
    caption = "AUC at multiples of the bandwidth in use"
    return [
        Heading("Does the AUC depend on the bandwidth?"),
        *_verdict(report, [_BANDWIDTH], "Other bandwidths differ by little, or by chance."),
        _by_horizon(report, "bandwidths", caption, table, header, cells),
    ]


def _by_horizon(
    report: Results,
    key: str,
    caption: str,
    table: Table,
    header: list[str],
    cells: Callable[[Any], list[TableCell]],
) -> PageTable:
    """A row for each score at each defined horizon, made from its rows in `table`."""
    parts = {
        at_horizon(report, time): [
            [TableCell(name), *cells(rows)]
            for name in report.auc.names
            if len(rows := np.flatnonzero((table.time == time) & (table.score == name)))
        ]
        for time in report._defined
    }
    return PageTable(key, caption, ["Score", *header], parts, "Horizon")
