"""The sections that break the results down by subgroup and by landmark."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from survroc._results.estimates import Estimates
from survroc._workflows.report.blocks import Cell, PageTable, Section, by_score, rows
from survroc._workflows.report.results import LEAST_SUBJECTS, MOST_GROUPS, Results, listed_groups
from survroc._workflows.report.summary import decimals_for
from survroc._workflows.report.wording import counted, exact, has_limits, interval

# Past this many cells in a table, it is given at one horizon, which keeps the page under 2 MB.
_MOST_CELLS = 200
# Two groups say next to nothing about the spread between groups.
_LEAST_TO_POOL = 3


def with_result(results: Sequence[Estimates], label: str) -> list[Any]:
    """The groups or landmarks that have any estimate in the first of these."""
    every = rows(results[0]) if results else []
    return list(dict.fromkeys(row[label] for row in every if not np.isnan(row["estimate"])))


def is_pooled(report: Results) -> bool:
    return len(with_result(report.subgroups, "group")) >= _LEAST_TO_POOL and has_limits(report.auc)


def subgroups(report: Results, section: Section) -> None:
    if not report.subgroups:
        return
    area, time = report.subgroups[0], report._main_time
    listed, pooled = listed_groups(area), is_pooled(report)
    text = "Each subgroup is analysed on its own. Figures show the headline's horizon."
    if hidden := len(set(area.labels["group"])) - len(listed):
        text += (
            f" The page does not list {counted(hidden, 'subgroup')}: it names at most "
            f"{MOST_GROUPS}, and none with under {LEAST_SUBJECTS} cases and controls."
        )
    if pooled:
        text += (
            " The pooled value is the mean of a random-effects meta-analysis of every subgroup, "
            "listed or not, that has an estimate and an error. I² is the share of the variation "
            "between them that is not chance, and the prediction interval is for the true value "
            "in a new one."
        )
    else:
        text += f" Nothing is pooled, which needs {_LEAST_TO_POOL} subgroups with intervals."
    if report.risks and not report.subgroups[1:]:
        text += " With this many, they get the AUC alone."
    section.text(text)
    if findings := [each for each in report.findings if each.group is not None]:
        section.warning("Read the findings at the end of this section.")
    if not (listed or pooled):
        return

    pools = {each: each.meta_analysis() for each in report.subgroups if pooled}
    for result in report.subgroups:
        if time in result.times and listed and result.measure != "Brier score":
            for name in dict.fromkeys(result.names):
                key = f"forest-{_key(result)}-{time:.7g}-{report.auc.names.index(name) + 1}"
                section.plot(key, pools.get(result, result), score=name, time=time, group=listed)
    shown = {group: exact(group) if isinstance(group, float) else str(group) for group in listed}
    _tables(report, section, "group", shown, pools)
    section.findings(findings)


def landmarks(report: Results, section: Section) -> None:
    if not report.landmarks:
        return
    wording, area = section.wording, report.landmarks[0]
    shown = {each: wording.span(each) for each in area.labels["landmark"].tolist()}
    section.text(
        "Each landmark takes the subjects still at risk just after it, with what was known of "
        "them by then. Horizons count from the landmark."
    )
    section.findings(
        f for f in report.findings if f.group is None and f.landmark != report._landmark
    )

    subjects = area._ledger.analysis.study.cohort.subjects
    header = ["Landmark", "At risk", *["No measurement yet", "Analysed"] * bool(subjects.visits)]
    table = section.table("landmarks-at-risk", "Subjects at each landmark", None, header)
    for (landmark, name), cell in zip(shown.items(), subjects.cells()[0], strict=True):
        at_risk, used = report._follow_up.counts(landmark)["At risk"], np.asarray(cell().rows).size
        counts = [at_risk, at_risk - used, used] if subjects.visits else [at_risk]
        table.add(name, *(f"{count:,}" for count in counts))

    for result in report.landmarks:
        for time in _horizons(report, result, len(shown)):
            section.plot(f"landmarks-{_key(result)}-{time:.7g}", result, time=time)
    _tables(report, section, "landmark", shown, {})
    if fits := report._landmark_calibration:
        time = next((each for each in fits if each == report._main_time), min(fits))
        about = f"Each landmark with an estimate has a curve for a horizon of {wording.span(time)}."
        section.text(about, lead="Calibration.")
        for at in with_result([fits[time].observed_expected], "landmark"):
            section.plot(f"calibration-{time:.7g}-landmark-{at:.7g}", fits[time], landmark=at)


def _is_abridged(report: Results, lines: int) -> bool:
    return len(report.auc.times) > 1 and lines * report.auc.estimate.size > _MOST_CELLS


def _horizons(report: Results, result: Estimates, lines: int) -> list[float]:
    times = result.times[~np.isnan(result.estimate).all(axis=0)].tolist()
    return [time for time in times if time == report._main_time or not _is_abridged(report, lines)]


def _tables(
    report: Results, section: Section, label: str, shown: dict[Any, str], pools: dict[Any, Any]
) -> None:
    """One for each measure, with a line for each group or landmark that is `shown` in words."""
    wording, of_groups = section.wording, label == "group"
    area, *_ = results = report.subgroups if of_groups else report.landmarks
    heading = wording.column_names.get("by", "Subgroup") if of_groups else "Landmark"
    if _is_abridged(report, len(shown)):
        section.absent("horizons other than the headline's, as there are so many estimates")
    elif empty := area.times[np.isnan(area.estimate).all(axis=0)].tolist():
        noun = "subgroup" if of_groups else "landmark"
        section.absent(f"{wording.when(*empty)}, where no {noun} has an estimate")
    for measure in dict.fromkeys(result.measure for result in results):
        own = [result for result in results if result.measure == measure]
        if not (at := {time: x for x in own for time in _horizons(report, x, len(shown))}):
            continue
        names = [name for name in wording.scores if any(name in result.names for result in own)]
        key, title = f"{label}s-{_key(own[0])}", measure + " in each subgroup" * of_groups
        header = [heading, *map(wording.label, names)]
        table = section.table(key, title, area._where(time=list(at)), header)
        for time, result in at.items():
            decimals = decimals_for(measure, result.estimate.flat)
            for each, name in shown.items():
                found = by_score(result, time=time, **{label: each})
                cases = counted(found[result.names[0]]["n_cases"], "case")
                cells = (found.get(score, "") for score in names)
                table.add(Cell(name, (f"({cases})",)), *cells, under=time, decimals=decimals)
            if pools:
                pooled = by_score(pools[result], time=time)
                _add_pooled(table, [pooled.get(score, "") for score in names], time, decimals)
    if report._main_time is None or not shown:
        return

    def differences(key: str, between: str, base: Any, names: list[str], words: str) -> None:
        """At the headline's horizon."""
        title, main = f"Difference in AUC from {words},", area._where(time=report._main_time)
        table = section.table(f"{label}s-{key}", title, main, [heading, *names])
        gaps = area.contrasts(base, between=between)._where(time=report._main_time)
        every = dict.fromkeys(area.labels[label].tolist())
        compared = [each for each in every if between == "score" or each != base]
        columns = (rows(gaps, score=name) for name in dict.fromkeys(gaps.names))
        for each, *found in zip(compared, *columns, strict=True):
            if each in shown:
                table.add(shown[each], *found)

    (first, *others), (reference, *rest) = wording.scores, shown
    if rest:
        words = "the landmark at " * (not of_groups) + shown[reference]
        differences("changes", label, reference, [first, *others], words)
    if others:
        differences("contrasts", "score", first, others, first)


def _add_pooled(table: PageTable, pooled: list[Any], time: float, decimals: int) -> None:
    """`pooled` has each score's row of the meta-analysis, or "" for a blank."""
    table.add("Pooled", *pooled, under=time, decimals=decimals)
    table.add("Subgroups pooled", *(row and f"{row['n_groups']:,}" for row in pooled), under=time)
    ranges = (row and (interval(row, decimals, "prediction_") or "–") for row in pooled)
    table.add("Prediction interval", *ranges, under=time)
    shares = (row and f"{row['i_squared']:.0%}".replace("nan%", "–") for row in pooled)
    table.add("I²", *shares, under=time)


def _key(result: Estimates) -> str:
    return "-".join(filter(str.isalpha, result.measure.lower().split()))
