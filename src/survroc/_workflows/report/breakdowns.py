"""The sections that break the results down by subgroup and by landmark."""

from collections.abc import Callable
from typing import Any

import numpy as np

from survroc._results import plots
from survroc._results.estimates import Estimates, MetaAnalysis
from survroc._workflows.report import charts
from survroc._workflows.report.page import (
    Block,
    Chart,
    Gallery,
    PageTable,
    Section,
    TableCell,
    Text,
)
from survroc._workflows.report.results import Results
from survroc._workflows.report.sections import at_horizon, level_of
from survroc._workflows.report.summary import with_shared_note
from survroc._workflows.report.wording import (
    Reading,
    counted,
    exact,
    interval,
    significant,
    values,
)

_MOST_GROUPS = 30
# Past this many cells in a table, it is given at one horizon, which keeps the page under 2 MB.
_MOST_CELLS = 200
_ABRIDGED = " With this many estimates, the page gives those at the headline's horizon alone."
# A smaller group's row could describe one person, and its label could name them.
_LEAST_SUBJECTS = 10
# Two groups say next to nothing about the spread between groups.
_LEAST_TO_POOL = 3


def sections(report: Results) -> list[Section]:
    parts = ((report.subgroups, _subgroups), (report.landmarks, _landmarks))
    return [section(report) for results, section in parts if results]


def with_result(result: Estimates, label: str) -> list[Any]:
    """The groups or landmarks that have any estimate."""
    return list(
        dict.fromkeys(result.labels[label][~np.isnan(result.estimate).all(axis=1)].tolist())
    )


def is_pooled(report: Results) -> bool:
    enough = len(with_result(report.subgroups[0], "group")) >= _LEAST_TO_POOL
    return enough and report._spec.inference is not None


def _subgroups(report: Results) -> Section:
    area, wording, level = report.subgroups[0], report._wording, level_of(report)
    sizes = dict(
        zip(
            area.labels["group"].tolist(), (area.n_cases + area.n_controls).max(axis=1), strict=True
        )
    )
    large = [group for group in sizes if sizes[group] >= _LEAST_SUBJECTS]
    shown = set(sorted(large, key=lambda group: -sizes[group])[:_MOST_GROUPS])
    groups = {group: _name(group) for group in sizes if group in shown}
    column = wording.column_names.get("by", "Subgroup")
    text = "Each subgroup is analysed on its own."
    if is_pooled(report):
        text += (
            " The pooled value is the mean of a random-effects meta-analysis. I² is the share of "
            "the variation between subgroups that is not chance, and the prediction interval is "
            "for the true value in a new one."
        )
    if report.risks and not report.subgroups[1:]:
        text += " With this many, they get the AUC alone."
    if hidden := len(sizes) - len(groups):
        text += (
            f" The page leaves out {counted(hidden, 'subgroup')}: it lists at most {_MOST_GROUPS}, "
            f"and none with under {_LEAST_SUBJECTS} cases and controls."
        )
    blocks: list[Block] = [Text(text + _ABRIDGED * _is_abridged(report.subgroups))]
    if not groups and not is_pooled(report):
        return Section("subgroups", "Subgroups", blocks)

    pools = [each.meta_analysis() if is_pooled(report) else None for each in report.subgroups]
    figures = []
    for result, pool in zip(report.subgroups, pools, strict=True):
        time = report._main_time
        if result.measure == "Brier score" or time is None or time not in result.times:
            continue
        for name in dict.fromkeys(result.names):
            found = values(result, key="group", score=name, time=time)
            label = f"{result.measure} at {wording.when(time)}"
            rows = {heading: found[group] for group, heading in groups.items()}
            summary = _pooled_values(pool, name, time) if pool else {}
            place = report.auc.names.index(name)
            axis, colour = label + (level and f" ({level} CI)"), plots.COLOURS[place]
            figure = charts.forest(rows, summary, name, axis, colour, result._chance)
            key = f"forest-{_key(result)}-{time:.7g}-{place + 1}"
            figures.append(Chart(key, f"{name}: {label}", figure))
    blocks.append(Gallery(figures[: charts.MOST_IN_SECTION]))
    blocks += _tables(report, report.subgroups, "group", column, groups, pools)
    return Section("subgroups", "Subgroups", blocks)


def _landmarks(report: Results) -> Section:
    wording, level = report._wording, level_of(report)
    text = (
        "Each landmark takes the subjects still at risk just after it, with what was known of "
        "them by then. Horizons count from the landmark."
    )
    if level and len(report.auc.names) <= plots.MOST_BANDS:
        text += f" Shading is a pointwise {level} band."
    text += _ABRIDGED * _is_abridged(report.landmarks)
    figures = []
    for result in report.landmarks:
        for time in _times(report, report.landmarks, result):
            label = f"{result.measure} over the next {wording.span(time)}"
            figure = charts.over_landmarks(result, time, report.auc.names, label, wording)
            figures.append(Chart(f"landmarks-{_key(result)}-{time:.7g}", label, figure))
    at = {each: wording.span(each) for each in report.landmarks[0].labels["landmark"].tolist()}
    none = [None] * len(report.landmarks)
    tables = _tables(report, report.landmarks, "landmark", "Landmark", at, none)
    gallery = Gallery(figures[: charts.MOST_IN_SECTION])
    return Section("landmarks", "Landmarks", [Text(text), gallery, *tables])


def _is_abridged(results: tuple[Estimates, ...]) -> bool:
    area = results[0]
    scores = len(set(area.names))
    cells = min(len(area.names), _MOST_GROUPS * scores) * len(area.times)
    return len(area.times) > 1 and cells > _MOST_CELLS


def _times(report: Results, results: tuple[Estimates, ...], result: Estimates) -> list[float]:
    """The horizons of one of the `results` that the page shows."""
    times = result.times[~np.isnan(result.estimate).all(axis=0)].tolist()
    return [time for time in times if time == report._main_time or not _is_abridged(results)]


def _tables(
    report: Results,
    results: tuple[Estimates, ...],
    label: str,
    heading: str,
    shown: dict[Any, str],
    pools: list[MetaAnalysis | None] | list[None],
) -> list[PageTable]:
    """A table for each measure, and one of the differences in AUC."""
    level = level_of(report)
    tables: dict[str, PageTable] = {}
    for result, pool in zip(results, pools, strict=True):
        key = f"{label}s-{_key(result)}"
        names = [
            name
            for name in report.auc.names
            if result is results[0] or name in report._choices.risks
        ]
        caption = f"{result.measure} for each {label}{level and f', with {level} intervals'}"
        header = [heading, *map(report._wording.label, names)]
        table = tables.setdefault(key, PageTable(key, caption, header, {}, "Horizon"))
        for time in _times(report, results, result):
            rows = _rows(report, result, names, label, shown, time)
            if pool:
                rows += _pooled_rows(report, pool, names, time)
            table.parts[at_horizon(report, time)] = rows
    found = [*tables.values(), *_differences(report, results[0], label, heading, shown)]
    return [table for table in found if table.parts]


def _rows(
    report: Results,
    result: Estimates,
    names: list[str],
    label: str,
    shown: dict[Any, str],
    time: float,
) -> list[list[TableCell]]:
    found = [values(result, key=label, score=name, time=time) for name in names]
    cases = values(result, "n_cases", key=label, time=time)
    decimals = _decimals(result)
    return [
        with_shared_note(
            [
                TableCell(heading, (f"({counted(int(cases[each].estimate), 'case')})",)),
                *(report._wording.cell(own.get(each), decimals) for own in found),
            ]
        )
        for each, heading in shown.items()
    ]


def _pooled_values(pool: MetaAnalysis, name: str, time: float) -> dict[str, Reading]:
    def column(column: str) -> float:
        return values(pool, column, time=time)[name].estimate

    prediction = Reading(np.nan, column("prediction_lower"), column("prediction_upper"))
    return {"Pooled": values(pool, time=time)[name], "Prediction interval": prediction}


def _pooled_rows(
    report: Results, pool: MetaAnalysis, names: list[str], time: float
) -> list[list[TableCell]]:
    assert pool.groups
    found = {name: _pooled_values(pool, name, time) for name in pool.names}
    shares, decimals = values(pool, "i_squared", time=time), _decimals(pool.groups)

    def share(name: str) -> TableCell:
        return TableCell("–" if np.isnan(shares[name].estimate) else f"{shares[name].estimate:.0%}")

    rows: dict[str, Callable[[str], TableCell]] = {
        "Pooled": lambda name: report._wording.cell(found[name]["Pooled"], decimals),
        "Prediction interval": lambda name: TableCell(
            interval(found[name]["Prediction interval"], decimals) or "–"
        ),
        "I²": share,
    }
    return [
        with_shared_note(
            [TableCell(heading), *(cell(n) if n in found else TableCell("") for n in names)]
        )
        for heading, cell in rows.items()
    ]


def _differences(
    report: Results, area: Estimates, label: str, heading: str, shown: dict[Any, str]
) -> list[PageTable]:
    """At the headline's horizon: between the groups or landmarks, and between the scores."""
    time, wording, (first, *others) = report._main_time, report._wording, report.auc.names
    if time is None or not shown or len(set(area.labels[label])) > _MOST_GROUPS:
        return []
    reference, tables = next(iter(shown)), []

    def table(
        key: str, caption: str, names: list[str], rows: dict[str, list[Reading]]
    ) -> PageTable:
        cells = [
            with_shared_note([TableCell(name), *map(wording.cell, row)])
            for name, row in rows.items()
        ]
        caption = f"AUC at {wording.when(time)}: {caption}"
        return PageTable(f"{label}s-{key}", caption, [heading, *names], {"": cells})

    if len(shown) > 1:
        gaps = area.contrasts(reference, between=label)
        rest = [each for each in dict.fromkeys(area.labels[label].tolist()) if each != reference]
        columns = [
            dict(zip(rest, values(gaps, key=label, score=name, time=time).values(), strict=True))
            for name in report.auc.names
        ]
        rows = {shown[each]: [own[each] for own in columns] for each in shown if each != reference}
        tables.append(
            table("changes", f"difference from {shown[reference]}", [first, *others], rows)
        )
    if others:
        gaps = area.contrasts(first, between="score")
        columns = [values(gaps, key=label, score=f"{n} - {first}", time=time) for n in others]
        rows = {name: [own[each] for own in columns] for each, name in shown.items()}
        tables.append(table("contrasts", f"difference from {first}", others, rows))
    return tables


def _decimals(result: Estimates) -> int:
    return significant(result.estimate.flat) if result.measure == "Brier score" else 3


def _key(result: Estimates) -> str:
    return "-".join(filter(str.isalpha, result.measure.lower().split()))


def _name(group: Any) -> str:
    return exact(group) if isinstance(group, float) else str(group)
