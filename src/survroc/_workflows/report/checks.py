"""The diagnostics, each with its verdict. The table of influential rows is never shown."""

from collections.abc import Callable, Collection

import numpy as np

from survroc._results.table import Table
from survroc._workflows.diagnostics.result import CAVEAT
from survroc._workflows.report import charts
from survroc._workflows.report.page import (
    Block,
    Cell,
    Chart,
    Gallery,
    Heading,
    PageTable,
    Section,
    Text,
)
from survroc._workflows.report.results import Results
from survroc._workflows.report.sections import at_horizon
from survroc._workflows.report.wording import Value, number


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
            Cell(report._wording.span(table.time[j])),
            Cell(f"{table.effective_cases[j]:,.0f}", (f"of {table.n_cases[j]:,}",)),
            Cell(f"{table.effective_controls[j]:,.0f}", (f"of {table.n_controls[j]:,}",)),
            Cell(number(table.smallest_g[j])),
            Cell(number(share[j])),
        ]
        for j in np.unique(table.time, return_index=True)[1]
    ]
    header = ["Horizon", "Effective cases", "Effective controls", "Smallest G", "Largest share"]
    codes = ("few_cases", "few_controls", "large_weights", "positivity", "influential_subject")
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
    table = diagnostics.weighting

    def cells(rows: list[int]) -> list[Cell]:
        j, difference = rows[0], table.difference[rows[0]]
        return [
            Cell(number(table.marginal[j])),
            Cell(number(table.conditional[j]), note=wording.sentence(table.note[j])),
            wording.cell(Value(difference)),
        ]

    header = ["Marginal", "Conditional", "Difference"]
    fit = charts.censoring_fit(diagnostics.censoring_fit, report.auc.names)
    return [
        Heading("Does the censoring model miss a dependence on the scores?"),
        *_verdict(
            report,
            ("censoring_depends_on_score", "censoring_misfit"),
            "No dependence stands out, given the number of tests.",
        ),
        _by_horizon(report, "weighting", "AUC under other weights", table, header, cells),
        Gallery([Chart("censoring-fit", "Censoring, by fifths of each score", fit)]),
    ]


def _bandwidths(report: Results, table: Table) -> list[Block]:
    multiples = (0.25, 0.5, 1, 2, 4)

    def cells(rows: list[int]) -> list[Cell]:
        by_multiple = {table.multiple[j]: table.auc[j] for j in rows}
        return [Cell(number(by_multiple[multiple])) for multiple in multiples]

    header = [f"× {multiple:g}" for multiple in multiples]
    caption = "AUC at multiples of the bandwidth in use"
    return [
        Heading("Does the AUC depend on the bandwidth?"),
        *_verdict(
            report, ("bandwidth_sensitive",), "Other bandwidths differ by little or by chance."
        ),
        _by_horizon(report, "bandwidths", caption, table, header, cells),
    ]


def _by_horizon(
    report: Results,
    key: str,
    caption: str,
    table: Table,
    header: list[str],
    cells: Callable[[list[int]], list[Cell]],
) -> PageTable:
    """A row for each score at each defined horizon, made from its rows in `table`."""
    parts = {
        at_horizon(report, time): [
            [
                Cell(name),
                *cells(np.flatnonzero((table.time == time) & (table.score == name)).tolist()),
            ]
            for name in report.auc.names
        ]
        for time in report._defined
    }
    return PageTable(key, caption, ["Score", *header], parts, "Horizon")
