"""The diagnostics, each with its verdict. The table of influential rows is never shown."""

from collections.abc import Callable, Collection, Mapping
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

# Makes a cell from a row of a diagnostic table.
_Column = Callable[[Any], TableCell | str]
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


def _table(
    report: Results, key: str, caption: str, table: Table, columns: Mapping[str, _Column]
) -> PageTable:
    """The main landmark's rows. Those of a score at a horizon go under that horizon."""
    data = table._where(landmark=report._wording.landmark)._columns()
    parts: dict[str, list[Row]] = {}
    for found in zip(*data.values(), strict=True):
        row = dict(zip(data, found, strict=True))
        part = at_horizon(report, row["time"]) if "score" in row else ""
        cells = (column(row) for column in columns.values())
        parts.setdefault(part, []).append(
            [TableCell(c) if isinstance(c, str) else c for c in cells]
        )
    return PageTable(key, caption, list(columns), parts, "Horizon" * ("score" in data))


def _sizes(report: Results) -> list[Block]:
    def effective(row: Any, kind: str) -> TableCell:
        return TableCell(f"{row[f'effective_{kind}']:,.0f}", (f"of {row[f'n_{kind}']:,}",))

    columns: dict[str, _Column] = {
        "Horizon": lambda row: report._wording.span(row["time"]),
        "Effective cases": lambda row: effective(row, "cases"),
        "Effective controls": lambda row: effective(row, "controls"),
        "Smallest G": lambda row: number(row["smallest_g"]),
        "Largest share": lambda row: number(
            np.fmax(row["largest_case_share"], row["largest_control_share"])
        ),
    }
    others = (*_DEPENDENCE, _BANDWIDTH, "reversed_score")
    found = [each for each in report.findings if each.code not in others]
    passed = "There are enough cases and controls, and no subject sways a result."
    return [
        Heading("Does enough data stand behind each horizon?"),
        *_verdict(report, found, passed),
        _table(
            report, "sample-sizes", "Effective sample sizes", report.diagnostics.horizons, columns
        ),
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
    verdicts = {*diagnostics.weighting.verdict, *diagnostics.dependence.verdict}
    passed = "The weights in use allow for any dependence on the scores that the tests can find."
    if ALLOWED_FOR in verdicts and len(report._samples) == 1:
        passed = "Censoring depends on a score, and the weights in use allow for that."

    def verdict(row: Any) -> str:
        """No row is cleared while a serious finding stands against its score."""
        stands = any(each.score in (None, row["score"]) for each in serious)
        return _VERDICTS.get("" if stands else row["verdict"], "See the finding")

    @np.errstate(over="ignore")
    def ratio(row: Any) -> TableCell:
        return wording.cell(Reading(np.exp(row["log_hazard_ratio"]), note=row["note"]))

    trends: dict[str, _Column] = {
        "Score": lambda row: TableCell(row["score"], (f"({row.get('process', 'censoring')})",)),
        "Hazard ratio": ratio,
        "p-value": lambda row: p_value(row["p_value"]),
        "Verdict": verdict,
    }
    aucs: dict[str, _Column] = {
        "Score": lambda row: row["score"],
        "Kaplan–Meier": lambda row: number(row["marginal"]),
        "By score": lambda row: number(row["conditional"]),
        "Difference": lambda row: wording.cell(Reading(row["difference"], note=row["note"])),
        "Verdict": verdict,
    }
    weighting = diagnostics.weighting._where(time=report._defined)
    caption = "AUC with weights that ignore the score, and that follow it"
    blocks: list[Block] = [
        heading,
        *_verdict(report, found, passed),
        _table(report, "dependence", "Dependence on each score", diagnostics.dependence, trends),
        Text(
            "The hazard ratio is for a score that ranks one standard deviation (about 29 "
            "percentiles) worse. A verdict allows for the number of tests, and a p-value does not.",
            "quiet",
        ),
        _table(report, "weighting", caption, weighting, aucs),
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
    columns: dict[str, _Column] = {
        "Score": lambda row: row["score"],
        "Multiple": lambda row: f"× {row['multiple']:g}",
        "AUC": lambda row: number(row["auc"]),
    }
    caption = "AUC at multiples of the bandwidth in use"
    found = [each for each in report.findings if each.code == _BANDWIDTH]
    return [
        Heading("Does the AUC depend on the bandwidth?"),
        *_verdict(report, found, "Other bandwidths differ by little, or by chance."),
        _table(report, "bandwidths", caption, table._where(time=report._defined), columns),
    ]
