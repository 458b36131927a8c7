"""The sections that break the results down by subgroup and by landmark."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from survroc._results.estimates import Estimates
from survroc._workflows.report.page import (
    Blocks,
    Gallery,
    PageTable,
    TableCell,
    Text,
    absent,
    chart,
)
from survroc._workflows.report.results import LEAST_SUBJECTS, MOST_GROUPS, Results, listed_groups
from survroc._workflows.report.summary import decimals_for
from survroc._workflows.report.wording import (
    Row,
    by_score,
    counted,
    exact,
    has_limits,
    interval,
    rows,
)

# Past this many cells in a table, it is given at one horizon, which keeps the page under 2 MB.
_MOST_CELLS = 200
# Two groups say next to nothing about the spread between groups.
_LEAST_TO_POOL = 3


def with_result(result: Estimates, label: str) -> list[Any]:
    """The groups or landmarks that have any estimate."""
    defined = ~np.isnan(result.estimate).all(axis=1)
    return list(dict.fromkeys(result.labels[label][defined].tolist()))


def is_pooled(report: Results) -> bool:
    enough = len(with_result(report.subgroups[0], "group")) >= _LEAST_TO_POOL
    return enough and has_limits(report.auc)


def subgroups(report: Results) -> Blocks:
    area, wording, time = report.subgroups[0], report._wording, report._main_time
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
    yield Text(text)
    if findings := [wording.finding(each) for each in report.findings if each.group is not None]:
        yield Text("Read the findings at the end of this section.", "caution", "Caution.")
    if not (listed or pooled):
        return

    pools: list[Estimates] = [each.meta_analysis() for each in report.subgroups] if pooled else []
    figures = [
        chart(
            f"forest-{_key(result)}-{time:.7g}-{report.auc.names.index(name) + 1}",
            drawn._where(score=name, time=time, group=listed),
            report.auc.names,
        )
        for result, drawn in zip(report.subgroups, pools or report.subgroups, strict=True)
        if time in result.times and listed and result.measure != "Brier score"
        for name in dict.fromkeys(result.names)
    ]
    yield Gallery(figures)
    shown = {group: exact(group) if isinstance(group, float) else str(group) for group in listed}
    column = wording.column_names.get("by", "Subgroup")
    yield from _Breakdown(report, report.subgroups, "group", column, shown).tables(pools)
    yield from findings


def landmarks(report: Results) -> Blocks:
    wording, names, main = report._wording, report.auc.names, report._main_findings
    shown = {each: wording.span(each) for each in report.landmarks[0].labels["landmark"].tolist()}
    breakdown = _Breakdown(report, report.landmarks, "landmark", "Landmark", shown)
    yield Text(
        "Each landmark takes the subjects still at risk just after it, with what was known of "
        "them by then. Horizons count from the landmark."
    )
    yield from (wording.finding(f) for f in report.findings if f.group is None and f not in main)
    yield _at_risk(report, shown)
    figures = [
        chart(f"landmarks-{_key(result)}-{time:.7g}", result._where(time=time), names)
        for result in report.landmarks
        for time in breakdown.times(result)
    ]
    yield Gallery(figures)
    yield from breakdown.tables([])
    if fits := {fit.times.item(): fit for fit in report._landmark_calibration}:
        time = next((each for each in fits if each == report._main_time), min(fits))
        curves = [
            chart(f"calibration-{time:.7g}-landmark-{s:.7g}", fits[time]._where(landmark=s), names)
            for s in with_result(fits[time].observed_expected, "landmark")
        ]
        about = f"Each landmark with an estimate has a curve for a horizon of {wording.span(time)}."
        yield Text(about, lead="Calibration.")
        yield Gallery(curves)


def _at_risk(report: Results, shown: dict[float, str]) -> PageTable:
    subjects = report.landmarks[0]._ledger.analysis.study.cohort.subjects
    header = ["Landmark", "At risk", *["No measurement yet", "Analysed"] * bool(subjects.visits)]
    table = PageTable("landmarks-at-risk", "Subjects at each landmark", header)
    for (landmark, name), cell in zip(shown.items(), subjects.cells()[0], strict=True):
        at_risk, used = report._follow_up.counts(landmark)["At risk"], np.asarray(cell().rows).size
        counts = [at_risk, at_risk - used, used] if subjects.visits else [at_risk]
        table.add(name, *(f"{count:,}" for count in counts))
    return table


class _Breakdown(NamedTuple):
    """`results` start with the AUC. `shown` words each value of the `label` that gets a line."""

    report: Results
    results: tuple[Estimates, ...]
    label: str
    heading: str
    shown: dict[Any, str]

    @property
    def _is_abridged(self) -> bool:
        area = self.report.auc
        return len(area.times) > 1 and len(self.shown) * area.estimate.size > _MOST_CELLS

    def times(self, result: Estimates) -> list[float]:
        times = result.times[~np.isnan(result.estimate).all(axis=0)].tolist()
        return [time for time in times if time == self.report._main_time or not self._is_abridged]

    def tables(self, pools: list[Estimates]) -> Blocks:
        """One for each measure, and then those of the differences in AUC."""
        report, wording, area = self.report, self.report._wording, self.results[0]
        of_groups = self.label == "group"
        if self._is_abridged:
            yield absent("horizons other than the headline's, as there are so many estimates")
        elif empty := sorted(set(area.times.tolist()) - set(self.times(area))):
            noun = "subgroup" if of_groups else "landmark"
            yield absent(f"{wording.when(*empty)}, where no {noun} has an estimate")
        for measure in dict.fromkeys(result.measure for result in self.results):
            own = [result for result in self.results if result.measure == measure]
            if not (times := {time: result for result in own for time in self.times(result)}):
                continue
            names = [name for name in report.auc.names if any(name in x.names for x in own)]
            title = measure + " in each subgroup" * of_groups
            caption = wording.caption(title, area._where(time=list(times)))
            header = [self.heading, *map(wording.label, names)]
            table = PageTable(f"{self.label}s-{_key(own[0])}", caption, header, "Horizon")
            for time, result in times.items():
                part = f"At {wording.when(time)}" + " after each landmark" * (not of_groups)
                pool = pools[self.results.index(result)] if pools else None
                table.parts[part] = list(self._lines(result, pool, names, time))
            yield table
        if report._main_time is not None and self.shown:
            yield from self._differences(report._main_time)

    def _lines(
        self, result: Estimates, pool: Estimates | None, names: list[str], time: float
    ) -> Iterator[list[TableCell]]:
        line, decimals = (
            self.report._wording.line,
            decimals_for(result.measure, result.estimate.flat),
        )
        for each, name in self.shown.items():
            found = by_score(result, time=time, **{self.label: each})
            cases = counted(found[result.names[0]]["n_cases"], "case")
            yield line(TableCell(name, (f"({cases})",)), map(found.get, names), decimals)
        if not pool:
            return
        found = by_score(pool, time=time)
        yield line(TableCell("Pooled"), map(found.get, names), decimals)
        spread: dict[str, Callable[[Row], str]] = {
            "Subgroups pooled": lambda row: f"{row['n_groups']:,}",
            "Prediction interval": lambda row: interval(row, decimals, "prediction_") or "–",
            "I²": lambda row: f"{row['i_squared']:.0%}".replace("nan%", "–"),
        }
        for title, text in spread.items():
            yield [
                TableCell(title),
                *(TableCell(text(found[n]) if n in found else "") for n in names),
            ]

    def _differences(self, time: float) -> Blocks:
        """At the headline's horizon: between the groups or landmarks, and between the scores."""
        wording, (first, *others) = self.report._wording, self.report.auc.names
        area, (reference, *rest) = self.results[0], self.shown

        def table(key: str, between: str, base: Any, names: list[str], words: str) -> PageTable:
            gaps = area.contrasts(base, between=between)
            caption = wording.caption(f"Difference in AUC from {words},", area._where(time=time))
            table = PageTable(f"{self.label}s-{key}", caption, [self.heading, *names])
            every = dict.fromkeys(area.labels[self.label].tolist())
            compared = [each for each in every if between == "score" or each != base]
            columns = (rows(gaps, score=name, time=time) for name in dict.fromkeys(gaps.names))
            for each, *found in zip(compared, *columns, strict=True):
                if each in self.shown:
                    table.add(*wording.line(TableCell(self.shown[each]), found))
            return table

        if rest:
            words = "the landmark at " * (self.label == "landmark") + self.shown[reference]
            yield table("changes", self.label, reference, [first, *others], words)
        if others:
            yield table("contrasts", "score", first, others, first)


def _key(result: Estimates) -> str:
    return "-".join(filter(str.isalpha, result.measure.lower().split()))
