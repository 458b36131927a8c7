"""The diagnostics, each with its verdict. The table of influential rows is never shown."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from survroc._results import plots
from survroc._results.table import Table
from survroc._workflows.diagnostics import panels
from survroc._workflows.diagnostics.findings import ALLOWED_FOR, NOT_TESTED, Finding
from survroc._workflows.diagnostics.result import CAVEAT
from survroc._workflows.report.page import (
    FIGURE_WIDTH,
    Block,
    Chart,
    Gallery,
    Heading,
    PageTable,
    Row,
    Section,
    TableCell,
    Text,
    absent,
)
from survroc._workflows.report.results import Results
from survroc._workflows.report.sections import at_horizon, found_elsewhere
from survroc._workflows.report.wording import Reading, number, p_value

_DEPENDENCE = ("censoring_depends_on_score", "censoring_misfit", "entry_depends_on_score")
# When these are serious, no censoring model can be said to allow for the way subjects leave.
_UNFOLLOWED = ("positivity", "large_weights", "gap")
_BANDWIDTH = "bandwidth_sensitive"
# Any other verdict is the code of a finding.
_VERDICTS = {
    "passed": "Within chance",
    "negligible": "Too small to matter",
    ALLOWED_FOR: "Allowed for",
    NOT_TESTED: "Not tested",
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
    if len(report._samples) > 1:
        verdicts = [b for b in blocks if isinstance(b, Heading) or (isinstance(b, Text) and b.lead)]
        reason = "the tables behind these verdicts, since each imputation has its own"
        blocks = [blocks[0], *verdicts, absent(reason)]
    return Section("diagnostics", "Checks", blocks)


def _verdict(report: Results, found: Collection[Finding], passed: str) -> list[Text]:
    """The findings that a check led to, or else what its passing means."""
    main = [report._wording.finding(each) for each in report._main_findings if each in found]
    return [*main, *found_elsewhere(report, found)] or [Text(passed, "fine", "Passed.")]


def _main_rows(report: Results, table: Table) -> list[dict[str, Any]]:
    columns = table._where(landmark=report._wording.landmark)._columns()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _sizes(report: Results) -> list[Block]:
    rows = [
        [
            TableCell(report._wording.span(row["time"])),
            TableCell(f"{row['effective_cases']:,.0f}", (f"of {row['n_cases']:,}",)),
            TableCell(f"{row['effective_controls']:,.0f}", (f"of {row['n_controls']:,}",)),
            TableCell(number(row["smallest_g"])),
            TableCell(number(np.fmax(row["largest_case_share"], row["largest_control_share"]))),
        ]
        for row in _main_rows(report, report.diagnostics.horizons)
    ]
    header = ["Horizon", "Effective cases", "Effective controls", "Smallest G", "Largest share"]
    others = (*_DEPENDENCE, _BANDWIDTH, "reversed_score")
    found = [each for each in report.findings if each.code not in others]
    passed = "There are enough cases and controls, and no subject sways a result."
    return [
        Heading("Does enough data stand behind each horizon?"),
        *_verdict(report, found, passed),
        PageTable("sample-sizes", "Effective sample sizes", header, {"": rows}),
        Text(
            "Unequal weights make a group count for less than its size. The largest share is the "
            "most that one subject carries of the cases' or the controls' weight.",
            "quiet",
        ),
    ]


def _censoring(report: Results) -> list[Block]:
    diagnostics, wording = report.diagnostics, report._wording
    heading = Heading("Does the censoring model miss a dependence on the scores?")
    found = [
        each
        for each in report.findings
        if each.code in _DEPENDENCE or (each.serious and each.code in _UNFOLLOWED)
    ]
    last = report.auc.times[-1] if wording.landmark is None else np.inf
    if not (found or report._follow_up.is_censored_by(last)):
        return [heading, Text("Nobody was censored before the horizons.", "", "Not tested.")]
    serious = [each for each in report._main_findings if each.serious and each in found]
    dependence = _main_rows(report, diagnostics.dependence)
    verdicts = {*diagnostics.weighting.verdict, *diagnostics.dependence.verdict}
    passed = "The weights in use allow for any dependence on the scores that the tests can find."
    if ALLOWED_FOR in verdicts and len(report._samples) == 1:
        passed = "Censoring depends on a score, and the weights in use allow for that."

    def verdict(row: dict[str, Any]) -> TableCell:
        """No row is cleared while a serious finding stands against its score."""
        stands = any(each.score in (None, row["score"]) for each in serious)
        return TableCell(_VERDICTS.get("" if stands else row["verdict"], "See the finding"))

    def reweighted(rows: list[dict[str, Any]]) -> Row:
        row = rows[0]
        aucs = (TableCell(number(row[name])) for name in ("marginal", "conditional"))
        return [*aucs, wording.cell(Reading(row["difference"], note=row["note"])), verdict(row)]

    with np.errstate(over="ignore"):
        trends = [
            [
                TableCell(
                    row["score"],
                    (f"({row.get('process', 'censoring')} by {wording.when(row['time'])})",),
                ),
                wording.cell(Reading(np.exp(row["log_hazard_ratio"]), note=row["note"])),
                TableCell(p_value(row["p_value"])),
                verdict(row),
            ]
            for row in dependence
        ]
    header = ["Score", "Hazard ratio", "p-value", "Verdict"]
    compared = ["Kaplan–Meier", "By score", "Difference", "Verdict"]
    caption = "AUC with weights that ignore the score, and that follow it"
    blocks: list[Block] = [
        heading,
        *_verdict(report, found, passed),
        PageTable("dependence", "Dependence on each score", header, {"": trends}),
        Text(
            "The hazard ratio is for a score that ranks one standard deviation (about 29 "
            "percentiles) worse. A verdict allows for the number of tests, and a p-value does not.",
            "quiet",
        ),
        _by_horizon(report, "weighting", caption, diagnostics.weighting, compared, reweighted),
    ]
    if len((fit := diagnostics.censoring_fit._where(landmark=wording.landmark)).by):
        figure = plots.figure_of(lambda ax: panels.censoring_fit(ax, fit), FIGURE_WIDTH)
        plots.legend(figure.axes[0])
        caption = (
            f"Observed against predicted censoring{wording.after_landmark}. Each point is a fifth "
            "of the subjects, by score, at one horizon. Under the right model they lie about the "
            "diagonal."
        )
        blocks.append(Gallery([Chart("censoring-fit", caption, figure)]))
    return blocks


def _bandwidths(report: Results, table: Table) -> list[Block]:
    multiples = (0.25, 0.5, 1, 2, 4)

    def cells(rows: list[dict[str, Any]]) -> Row:
        by_multiple = {row["multiple"]: row["auc"] for row in rows}
        return [TableCell(number(by_multiple.get(multiple, np.nan))) for multiple in multiples]

    header = [f"× {multiple:g}" for multiple in multiples]
    caption = "AUC at multiples of the bandwidth in use"
    found = [each for each in report.findings if each.code == _BANDWIDTH]
    return [
        Heading("Does the AUC depend on the bandwidth?"),
        *_verdict(report, found, "Other bandwidths differ by little, or by chance."),
        _by_horizon(report, "bandwidths", caption, table, header, cells),
    ]


def _by_horizon(
    report: Results,
    key: str,
    caption: str,
    table: Table,
    header: list[str],
    cells: Callable[[list[dict[str, Any]]], Row],
) -> PageTable:
    """A row for each score at each defined horizon, made from its rows in `table`."""
    every = _main_rows(report, table)
    parts = {
        at_horizon(report, time): [
            [TableCell(name), *cells(rows)]
            for name in report.auc.names
            if (rows := [row for row in every if (row["time"], row["score"]) == (time, name)])
        ]
        for time in report._defined
    }
    return PageTable(key, caption, ["Score", *header], parts, "Horizon")
