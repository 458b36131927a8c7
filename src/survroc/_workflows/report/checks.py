"""The diagnostics, each with its verdict. The table of influential rows is never shown."""

from typing import Any

import numpy as np

from survroc._results import plots
from survroc._workflows.diagnostics import panels
from survroc._workflows.diagnostics.findings import ALLOWED_FOR, NOT_TESTED, Finding
from survroc._workflows.diagnostics.result import CAVEAT
from survroc._workflows.report.blocks import Cell, Row, Section, Text, rows
from survroc._workflows.report.results import Results
from survroc._workflows.report.sections import found_elsewhere
from survroc._workflows.report.wording import number, p_value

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


def fill(report: Results, section: Section) -> None:
    section.text(
        "Subjects whose outcome is known stand in for those who were censored, each weighted by "
        "1 / G, where G is the chance of still being observed. The censoring model that gives G "
        f"is: {report.definitions.censoring}. {CAVEAT}"
    )
    _sizes(report, section)
    if report._defined:
        _censoring(report, section)
        _bandwidths(report, section)
    if len(report._samples) > 1:
        section.blocks = [x for x in section.blocks if isinstance(x, Text) and x.style != "quiet"]
        section.absent("the tables behind these verdicts, since each imputation has its own")


def _verdict(report: Results, section: Section, found: list[Finding], passed: str) -> None:
    """The findings that a check led to, or else what its passing means."""
    section.findings(each for each in report._main_findings if each in found)
    found_elsewhere(report, section, found)
    if not found:
        section.text(passed, "fine", "Passed.")


def _sizes(report: Results, section: Section) -> None:
    section.text("Does enough data stand behind each horizon?", "heading")
    others = (*_DEPENDENCE, _BANDWIDTH, "reversed_score")
    passed = "There are enough cases and controls, and no subject sways a result."
    _verdict(report, section, [f for f in report.findings if f.code not in others], passed)
    sizes = report.diagnostics.horizons._where(landmark=report._landmark)
    header = ["Horizon", "Effective cases", "Effective controls", "Smallest G", "Largest share"]
    table = section.table("sample-sizes", "Effective sample sizes", sizes, header)
    for row in rows(sizes):
        cases = Cell(f"{row['effective_cases']:,.0f}", (f"of {row['n_cases']:,}",))
        controls = Cell(f"{row['effective_controls']:,.0f}", (f"of {row['n_controls']:,}",))
        share = np.fmax(row["largest_case_share"], row["largest_control_share"])
        horizon = section.wording.span(row["time"])
        table.add(horizon, cases, controls, number(row["smallest_g"]), number(share))
    section.text(
        "Unequal weights make a group count for less than its size. The largest share is the "
        "most that one subject carries of the cases' or the controls' weight.",
        "quiet",
    )


@np.errstate(over="ignore")
def _censoring(report: Results, section: Section) -> None:
    diagnostics, landmark = report.diagnostics, report._landmark
    section.text("Does the censoring model miss a dependence on the scores?", "heading")
    found = [
        f for f in report.findings if f.code in _DEPENDENCE or (f.serious and f.code in _UNFOLLOWED)
    ]
    last = report.auc.times[-1] if landmark is None else np.inf
    if not (found or report._follow_up.is_censored_by(last)):
        return section.text("Nobody was censored before the horizons.", lead="Not tested.")
    verdicts = {*diagnostics.weighting.verdict, *diagnostics.dependence.verdict}
    passed = "The weights in use allow for any dependence on the scores that the tests can find."
    if ALLOWED_FOR in verdicts and len(report._samples) == 1:
        passed = "Censoring depends on a score, and the weights in use allow for that."
    _verdict(report, section, found, passed)
    serious = [each for each in report._main_findings if each.serious and each in found]

    def verdict(row: Row) -> str:
        """No row is cleared while a serious finding stands against its score."""
        stands = any(each.score in (None, row["score"]) for each in serious)
        return _VERDICTS.get("" if stands else row["verdict"], "See the finding")

    trends = diagnostics.dependence._where(landmark=landmark)
    header = ["Score", "Hazard ratio", "p-value", "Verdict"]
    table = section.table("dependence", "Dependence on each score", trends, header)
    for row in rows(trends):
        score = Cell(row["score"], (f"({row.get('process', 'censoring')})",))
        ratio = {"estimate": np.exp(row["log_hazard_ratio"]), "note": row["note"]}
        table.add(score, ratio, p_value(row["p_value"]), verdict(row), under=row["time"])
    section.text(
        "The hazard ratio is for a score that ranks one standard deviation (about 29 "
        "percentiles) worse. A verdict allows for the number of tests, and a p-value does not.",
        "quiet",
    )

    weighting = diagnostics.weighting._where(landmark=landmark, time=report._defined)
    title = "AUC with weights that ignore the score, and that follow it,"
    header = ["Score", "Kaplan–Meier", "By score", "Difference", "Verdict"]
    table = section.table("weighting", title, weighting, header)
    for row in rows(weighting):
        aucs = number(row["marginal"]), number(row["conditional"])
        difference = {"estimate": row["difference"], "note": row["note"]}
        table.add(row["score"], *aucs, difference, verdict(row), under=row["time"])

    def draw(ax: Any) -> None:
        panels.censoring_fit(ax, fit)
        plots.legend(ax)

    if len((fit := diagnostics.censoring_fit._where(landmark=landmark)).by):
        caption = (
            f"Observed against predicted censoring {section.wording.at(fit)}. Each point is a "
            "fifth of the subjects, by score, at one horizon. Under the right model they lie about "
            "the diagonal."
        )
        section.figure("censoring-fit", caption, draw)


def _bandwidths(report: Results, section: Section) -> None:
    if not report.diagnostics.bandwidths:
        return
    section.text("Does the AUC depend on the bandwidth?", "heading")
    found = [each for each in report.findings if each.code == _BANDWIDTH]
    _verdict(report, section, found, "Other bandwidths differ by little, or by chance.")
    aucs = report.diagnostics.bandwidths._where(landmark=report._landmark, time=report._defined)
    title = "AUC at multiples of the bandwidth in use,"
    table = section.table("bandwidths", title, aucs, ["Score", "Multiple", "AUC"])
    for row in rows(aucs):
        table.add(row["score"], f"× {row['multiple']:g}", number(row["auc"]), under=row["time"])
