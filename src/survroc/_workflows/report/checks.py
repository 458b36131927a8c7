"""The diagnostics as the page shows them. The table of influential rows is never among them."""

from collections.abc import Callable

import numpy as np

from survroc._results.table import Table
from survroc._workflows.diagnostics.margins import margins
from survroc._workflows.report import phrases
from survroc._workflows.report.contents import Contents
from survroc._workflows.report.sheets import Cell, Sheet, heading

_MULTIPLES = (0.25, 0.5, 1, 2, 4)


def sizes(report: Contents) -> Sheet:
    table, rows = report.diagnostics.horizons, []
    share = np.fmax(table.largest_case_share, table.largest_control_share)
    for j in np.unique(table.time, return_index=True)[1]:
        rows.append(
            [
                heading(report, table.time[j]),
                Cell(f"{table.effective_cases[j]:,.0f}", (f"of {table.n_cases[j]:,}",)),
                Cell(f"{table.effective_controls[j]:,.0f}", (f"of {table.n_controls[j]:,}",)),
                Cell(phrases.number(table.smallest_g[j])),
                Cell(phrases.number(share[j])),
            ]
        )
    header = ["Horizon", "Effective cases", "Effective controls", "Smallest G", "Largest share"]
    return Sheet(header, rows)


def weighting(report: Contents) -> Sheet:
    table = report.diagnostics.weighting
    lower, upper = table.difference - margins(table), table.difference + margins(table)

    def cells(rows: list[int]) -> list[Cell]:
        j = rows[0]
        return [
            Cell(phrases.number(table.marginal[j])),
            Cell(phrases.number(table.conditional[j]), note=table.note[j]),
            Cell(phrases.number(table.difference[j]), (phrases.span(lower[j], upper[j]),)),
        ]

    return _by_horizon(report, table, ["Marginal", "Conditional", "Difference"], cells)


def dependence(report: Contents) -> Sheet:
    table, rows = report.diagnostics.dependence, []
    for j, (name, margin) in enumerate(zip(table.score, margins(table), strict=True)):
        log = table.log_hazard_ratio[j]
        with np.errstate(over="ignore"):
            ratio, *limits = np.exp([log, log - margin, log + margin])
        estimate = Cell(phrases.number(ratio), (phrases.span(*limits),), table.note[j])
        rows.append([Cell(report._label(name)), estimate, Cell(phrases.p_value(table.p_value[j]))])
    return Sheet(["Score", "Hazard ratio", "p-value"], rows)


def bandwidths(report: Contents, table: Table) -> Sheet:
    def cells(rows: list[int]) -> list[Cell]:
        by_multiple = {table.multiple[j]: table.auc[j] for j in rows}
        return [Cell(phrases.number(by_multiple[multiple])) for multiple in _MULTIPLES]

    return _by_horizon(report, table, [f"× {multiple:g}" for multiple in _MULTIPLES], cells)


def _by_horizon(
    report: Contents, table: Table, header: list[str], cells: Callable[[list[int]], list[Cell]]
) -> Sheet:
    """A row for each score at each defined horizon, made from its rows in `table`."""
    rows = []
    for time in report._defined:
        rows.append([heading(report, time)])
        for name in report.auc.names:
            own = [int(j) for j in np.flatnonzero(table.time == time) if table.score[j] == name]
            rows.append([Cell(name), *cells(own)])
    return Sheet(["Score", *header], rows)
