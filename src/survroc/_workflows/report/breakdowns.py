"""The sections that break the results down by subgroup and by landmark."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from survroc._results.estimates import Estimates, MetaAnalysis
from survroc._workflows.report.page import (
    Block,
    Gallery,
    PageTable,
    Row,
    Section,
    TableCell,
    Text,
    absent,
    chart,
)
from survroc._workflows.report.results import LEAST_SUBJECTS, MOST_GROUPS, Results, listed_groups
from survroc._workflows.report.sections import at_horizon
from survroc._workflows.report.summary import decimals_for
from survroc._workflows.report.wording import Reading, counted, exact, interval, values

# Past this many cells in a table, it is given at one horizon, which keeps the page under 2 MB.
_MOST_CELLS = 200
# Two groups say next to nothing about the spread between groups.
_LEAST_TO_POOL = 3


def with_result(result: Estimates, label: str) -> list[Any]:
    """The groups or landmarks that have any estimate."""
    return list(
        dict.fromkeys(result.labels[label][~np.isnan(result.estimate).all(axis=1)].tolist())
    )


def is_pooled(report: Results) -> bool:
    enough = len(with_result(report.subgroups[0], "group")) >= _LEAST_TO_POOL
    return enough and report._spec.inference is not None


def subgroups(report: Results) -> Section:
    area, wording, time = report.subgroups[0], report._wording, report._main_time
    listed, pooled = listed_groups(area), is_pooled(report)
    names = {group: exact(group) if isinstance(group, float) else str(group) for group in listed}
    column = wording.column_names.get("by", "Subgroup")
    parts = _Breakdown(report, report.subgroups, "group", column, names)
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
    blocks: list[Block] = [Text(text)]
    if findings := [wording.finding(each) for each in report.findings if each.group is not None]:
        blocks.append(Text("Read the findings at the end of this section.", "caution", "Caution."))
    if not (listed or pooled):
        return Section("subgroups", "Subgroups", blocks)

    pools = [each.meta_analysis() for each in report.subgroups] if pooled else []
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
    blocks += [Gallery(figures), *parts.tables(pools), *findings]
    return Section("subgroups", "Subgroups", blocks)


def landmarks(report: Results) -> Section:
    wording, names, main = report._wording, report.auc.names, report._main_findings
    at = {each: wording.span(each) for each in report.landmarks[0].labels["landmark"].tolist()}
    parts = _Breakdown(report, report.landmarks, "landmark", "Landmark", at)
    text = (
        "Each landmark takes the subjects still at risk just after it, with what was known of "
        "them by then. Horizons count from the landmark."
    )
    findings = [each for each in report.findings if each.group is None and each not in main]
    blocks: list[Block] = [Text(text), *map(wording.finding, findings), _at_risk(report, at)]
    figures = [
        chart(f"landmarks-{_key(result)}-{time:.7g}", result._where(time=time), names)
        for result in report.landmarks
        for time in parts.times(result)
    ]
    blocks += [Gallery(figures), *parts.tables([])]
    if fits := {fit.slope.times.item(): fit for fit in report._landmark_calibration}:
        time = next((each for each in fits if each == report._main_time), min(fits))
        curves = [
            chart(f"calibration-{time:.7g}-landmark-{s:.7g}", fits[time]._where(landmark=s), names)
            for s in with_result(fits[time].observed_expected, "landmark")
        ]
        about = f"Each landmark with an estimate has a curve for a horizon of {wording.span(time)}."
        blocks += [Text(about, "", "Calibration."), Gallery(curves)]
    return Section("landmarks", "Landmarks", blocks)


def _at_risk(report: Results, at: dict[float, str]) -> PageTable:
    subjects = report.landmarks[0]._data_for("report").analysis.study.cohort.subjects
    at_risk = report._follow_up.counts(list(at))["At risk"]
    analysed = [np.asarray(cell().rows).size for cell in subjects.cells()[0]]
    header = ["Landmark", "At risk", "No measurement yet", "Analysed"][
        : 4 if subjects.visits else 2
    ]
    rows = [
        list(map(TableCell, [name, f"{n:,}", f"{n - used:,}", f"{used:,}"][: len(header)]))
        for name, n, used in zip(at.values(), at_risk, analysed, strict=True)
    ]
    return PageTable("landmarks-at-risk", "Subjects at each landmark", header, {"": rows})


class _Breakdown(NamedTuple):
    """`results` start with the AUC. `shown` words each value of the `label` that gets a row."""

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

    def tables(self, pools: list[MetaAnalysis]) -> Iterator[Block]:
        """One for each measure, and then those of the differences in AUC."""
        report, wording = self.report, self.report._wording
        if self._is_abridged:
            yield absent("horizons other than the headline's, as there are so many estimates")
        elif empty := set(report.auc.times.tolist()) - set(self.times(self.results[0])):
            yield absent(f"{wording.when(*sorted(empty))}, where no {self._noun} has an estimate")
        tables: dict[str, PageTable] = {}
        for k, result in enumerate(self.results):
            key = f"{self.label}s-{_key(result)}"
            names = [name for name in report.auc.names if not k or name in report._choices.risks]
            caption = f"{result.measure} for each {self._noun}{wording.brackets}"
            header = [self.heading, *map(wording.label, names)]
            table = tables.setdefault(key, PageTable(key, caption, header, {}, "Horizon"))
            decimals = decimals_for(result.measure, result.estimate.flat)
            for time in self.times(result):
                found = [values(result, key=self.label, score=name, time=time) for name in names]
                cases = values(result, "n_cases", key=self.label, time=time)
                rows = table.parts[self._at(time)] = []
                for each, name in self.shown.items():
                    heading = TableCell(name, (f"({counted(int(cases[each].estimate), 'case')})",))
                    rows.append(wording.row(heading, (own.get(each) for own in found), decimals))
                if pools:
                    rows += self._pooled_rows(pools[k], names, time, decimals)
        yield from (table for table in tables.values() if table.parts)
        if report._main_time is not None and self.shown:
            yield from self._differences(report._main_time)

    @property
    def _noun(self) -> str:
        return "subgroup" if self.label == "group" else self.label

    def _at(self, time: float) -> str:
        return at_horizon(self.report, time) + " after each landmark" * (self.label == "landmark")

    def _pooled_rows(
        self, pool: MetaAnalysis, names: list[str], time: float, decimals: int
    ) -> list[Row]:
        def column(name: str) -> list[float | None]:
            found = values(pool, name, time=time)
            return [found[each].estimate if each in found else None for each in names]

        ends = zip(column("prediction_lower"), column("prediction_upper"), strict=True)
        texts = {
            "Subgroups pooled": [n is not None and f"{n:,}" for n in column("n_groups")],
            "Prediction interval": [
                low is not None
                and high is not None
                and (interval(Reading(np.nan, low, high), decimals) or "–")
                for low, high in ends
            ],
            "I²": [x is not None and f"{x:.0%}".replace("nan%", "–") for x in column("i_squared")],
        }
        means = map(values(pool, time=time).get, names)
        return [
            self.report._wording.row(TableCell("Pooled"), means, decimals),
            *([TableCell(each or "") for each in (name, *row)] for name, row in texts.items()),
        ]

    def _differences(self, time: float) -> Iterator[Block]:
        """At the headline's horizon: between the groups or landmarks, and between the scores."""
        wording, (first, *others) = self.report._wording, self.report.auc.names
        area, (reference, *rest) = self.results[0], self.shown

        def table(key: str, between: str, base: Any, names: list[str], words: str) -> Block:
            gaps = area.contrasts(base, between=between)
            columns = [values(gaps, key="", score=n, time=time) for n in dict.fromkeys(gaps.names)]
            every = dict.fromkeys(area.labels[self.label].tolist())
            compared = [each for each in every if between == "score" or each != base]
            rows = [
                wording.row(TableCell(self.shown[each]), found)
                for each, *found in zip(compared, *(c.values() for c in columns), strict=True)
                if each in self.shown
            ]
            caption = f"AUC a{self._at(time)[1:]}: difference from {words}{wording.brackets}"
            return PageTable(f"{self.label}s-{key}", caption, [self.heading, *names], {"": rows})

        if rest:
            words = "the landmark at " * (self.label == "landmark") + self.shown[reference]
            yield table("changes", self.label, reference, [first, *others], words)
        if others:
            yield table("contrasts", "score", first, others, first)


def _key(result: Estimates) -> str:
    return "-".join(filter(str.isalpha, result.measure.lower().split()))
