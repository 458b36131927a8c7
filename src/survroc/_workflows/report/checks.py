"""The diagnostics, each with its verdict. The table of influential rows is never shown."""

from collections.abc import Collection

import numpy as np

from survroc._results import plots
from survroc._results.table import Table
from survroc._workflows.diagnostics import panels
from survroc._workflows.diagnostics.findings import ALLOWED_FOR, NOT_TESTED, Finding
from survroc._workflows.diagnostics.result import CAVEAT
from survroc._workflows.report.page import (
    FIGURE_WIDTH,
    Blocks,
    Chart,
    Gallery,
    PageTable,
    TableCell,
    Text,
    absent,
)
from survroc._workflows.report.results import Results
from survroc._workflows.report.sections import found_elsewhere
from survroc._workflows.report.wording import Layout, Row, number, p_value, rows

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


def section(report: Results) -> Blocks:
    yield Text(
        "Subjects whose outcome is known stand in for those who were censored, each weighted by "
        "1 / G, where G is the chance of still being observed. The censoring model that gives G "
        f"is: {report.definitions.censoring}. {CAVEAT}"
    )
    blocks = [*_sizes(report)]
    if report._defined:
        blocks += [*_censoring(report), *_bandwidths(report)]
    if len(report._samples) > 1:
        blocks = [each for each in blocks if isinstance(each, Text) and each.style != "quiet"]
        blocks.append(absent("the tables behind these verdicts, since each imputation has its own"))
    yield from blocks


def _verdict(report: Results, found: Collection[Finding], passed: str) -> list[Text]:
    """The findings that a check led to, or else what its passing means."""
    main = [report._wording.finding(each) for each in report._main_findings if each in found]
    return [*main, *found_elsewhere(report, found)] or [Text(passed, "fine", "Passed.")]


def _table(report: Results, key: str, title: str, table: Table, layout: Layout) -> PageTable:
    """The main landmark's rows."""
    wording, own = report._wording, table._where(landmark=report._samples[0].landmark)
    return wording.table(key, wording.caption(title, own), rows(own), layout)


def _sizes(report: Results) -> Blocks:
    def effective(row: Row, kind: str) -> TableCell:
        return TableCell(f"{row[f'effective_{kind}']:,.0f}", (f"of {row[f'n_{kind}']:,}",))

    layout: Layout = {
        "Horizon": lambda row: report._wording.span(row["time"]),
        "Effective cases": lambda row: effective(row, "cases"),
        "Effective controls": lambda row: effective(row, "controls"),
        "Smallest G": lambda row: number(row["smallest_g"]),
        "Largest share": lambda row: number(
            np.fmax(row["largest_case_share"], row["largest_control_share"])
        ),
    }
    others, sizes = (*_DEPENDENCE, _BANDWIDTH, "reversed_score"), report.diagnostics.horizons
    found = [each for each in report.findings if each.code not in others]
    passed = "There are enough cases and controls, and no subject sways a result."
    yield Text("Does enough data stand behind each horizon?", "heading")
    yield from _verdict(report, found, passed)
    yield _table(report, "sample-sizes", "Effective sample sizes", sizes, layout)
    yield Text(
        "Unequal weights make a group count for less than its size. The largest share is the "
        "most that one subject carries of the cases' or the controls' weight.",
        "quiet",
    )


def _censoring(report: Results) -> Blocks:
    diagnostics, wording, landmark = (
        report.diagnostics,
        report._wording,
        report._samples[0].landmark,
    )
    yield Text("Does the censoring model miss a dependence on the scores?", "heading")
    found = [
        each
        for each in report.findings
        if each.code in _DEPENDENCE or (each.serious and each.code in _UNFOLLOWED)
    ]
    last = report.auc.times[-1] if landmark is None else np.inf
    if not (found or report._follow_up.is_censored_by(last)):
        yield Text("Nobody was censored before the horizons.", lead="Not tested.")
        return
    verdicts = {*diagnostics.weighting.verdict, *diagnostics.dependence.verdict}
    passed = "The weights in use allow for any dependence on the scores that the tests can find."
    if ALLOWED_FOR in verdicts and len(report._samples) == 1:
        passed = "Censoring depends on a score, and the weights in use allow for that."
    yield from _verdict(report, found, passed)
    serious = [each for each in report._main_findings if each.serious and each in found]

    def verdict(row: Row) -> str:
        """No row is cleared while a serious finding stands against its score."""
        stands = any(each.score in (None, row["score"]) for each in serious)
        return _VERDICTS.get("" if stands else row["verdict"], "See the finding")

    @np.errstate(over="ignore")
    def ratio(row: Row) -> TableCell:
        return TableCell(number(np.exp(row["log_hazard_ratio"])), (), wording.sentence(row["note"]))

    layout: Layout = {
        "Score": lambda row: TableCell(row["score"], (f"({row.get('process', 'censoring')})",)),
        "Hazard ratio": ratio,
        "p-value": lambda row: p_value(row["p_value"]),
        "Verdict": verdict,
    }
    yield _table(report, "dependence", "Dependence on each score", diagnostics.dependence, layout)
    yield Text(
        "The hazard ratio is for a score that ranks one standard deviation (about 29 "
        "percentiles) worse. A verdict allows for the number of tests, and a p-value does not.",
        "quiet",
    )
    layout = {
        "Score": lambda row: row["score"],
        "Kaplan–Meier": lambda row: number(row["marginal"]),
        "By score": lambda row: number(row["conditional"]),
        "Difference": lambda row: wording.cell(
            {"estimate": row["difference"], "note": row["note"]}
        ),
        "Verdict": verdict,
    }
    title = "AUC with weights that ignore the score, and that follow it,"
    weighting = diagnostics.weighting._where(time=report._defined)
    yield _table(report, "weighting", title, weighting, layout)
    if len((fit := diagnostics.censoring_fit._where(landmark=landmark)).by):
        figure = plots.figure_of(lambda ax: panels.censoring_fit(ax, fit), FIGURE_WIDTH)
        plots.legend(figure.axes[0])
        caption = (
            f"Observed against predicted censoring {wording.at(fit)}. Each point is a fifth of the "
            "subjects, by score, at one horizon. Under the right model they lie about the diagonal."
        )
        yield Gallery([Chart("censoring-fit", caption, figure)])


def _bandwidths(report: Results) -> Blocks:
    if not (table := report.diagnostics.bandwidths):
        return
    layout: Layout = {
        "Score": lambda row: row["score"],
        "Multiple": lambda row: f"× {row['multiple']:g}",
        "AUC": lambda row: number(row["auc"]),
    }
    found = [each for each in report.findings if each.code == _BANDWIDTH]
    yield Text("Does the AUC depend on the bandwidth?", "heading")
    yield from _verdict(report, found, "Other bandwidths differ by little, or by chance.")
    title = "AUC at multiples of the bandwidth in use,"
    yield _table(report, "bandwidths", title, table._where(time=report._defined), layout)
