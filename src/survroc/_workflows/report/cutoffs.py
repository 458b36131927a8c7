"""The section on cutoffs, with the data of its slider. The page's script does no sums."""

from typing import Any

import numpy as np

from survroc._base.messages import by_code
from survroc._io.text import printable
from survroc._results import plots
from survroc._workflows.report.curves import ShownCurve
from survroc._workflows.report.page import Block, PageTable, Section, Slider, TableCell, Text
from survroc._workflows.report.results import Results
from survroc._workflows.report.sections import NO_HORIZON, at_horizon, level_of, thin_horizons
from survroc._workflows.report.wording import Reading, exact, number, percent, significant

_MEASURES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_LISTED_STEPS, _LINE_POINTS = 9, 120


def section(report: Results) -> Section:
    if not report._defined:
        return Section("cutoffs", "Cutoffs", [NO_HORIZON])
    if not report._curves[0].cutoff:
        reason = "Not shown: scores from different folds or strata share no thresholds."
        return Section("cutoffs", "Cutoffs", [Text(reason, "quiet")])
    header = ["Positive if", *_measures(report).values()]
    chosen = {
        at_horizon(report, time): [
            _cutoff(report, each) for each in report._curves if each.time == time
        ]
        for time in report._defined
    }
    blocks: list[Block] = [
        Text(_explanation(report)),
        *thin_horizons(report),
        PageTable("cutoffs", "Cutoffs by Youden's index", header, chosen, "Horizon"),
    ]
    # A score with one value has no threshold to try.
    flat = {each.name for each in report._curves if not each.steps}
    if curves := [each for each in report._curves if each.name not in flat]:
        listed: dict[str, list[list[TableCell]]] = {}
        for each in curves:
            listed.setdefault(at_horizon(report, each.time), []).extend(_some_steps(report, each))
        caption = "Accuracy at other thresholds"
        blocks.append(_slider(report, curves))
        blocks.append(PageTable("thresholds", caption, header, listed, "Horizon", folded=True))
    return Section("cutoffs", "Cutoffs", blocks)


def _explanation(report: Results) -> str:
    level, bootstrap = level_of(report), report._cutoff_bootstrap
    text = "Each cutoff maximises sensitivity plus specificity (Youden's index). "
    text += f"The {level} intervals treat it as fixed. " * bool(level)
    text += "A cutoff looks better in the data that chose it than it will in new subjects. "
    if bootstrap:
        text += (
            f"Corrected values subtract that optimism, as measured in {bootstrap.replicates:,} "
            f"bootstrap resamples, and “resampled” is the middle {percent(report.auc.level)} of "
            "the cutoffs that those chose. "
        )
    else:
        text += (
            "The bootstrap correction for that is left out, as it is slow with this many subjects "
            "and curves. "
        )
    if report.definitions.kernel:
        return text + "Predictive values do not exist for incident cases."
    return text + (
        "PPV is the share of positives who have the event by the horizon, and NPV the share of "
        "negatives who do not."
    )


def _measures(report: Results) -> dict[str, str]:
    return dict(list(_MEASURES.items())[: 2 if report.definitions.kernel else None])


def _decimals(measure: str, value: float) -> int:
    """PPV is as small as the event is rare."""
    return significant([value]) if measure == "ppv" and value < 0.01 else 3


def _rule(report: Results, name: str) -> str:
    """Who is positive, up to the threshold itself."""
    return f"{name} {'<' if name in report.lower_is_worse else '>'} "


def _cutoff(report: Results, curve: ShownCurve) -> list[TableCell]:
    table, wording, corrected = curve.cutoff, report._wording, report._cutoff_bootstrap
    assert table
    if np.isinf(table.threshold):
        note = "No threshold does better than calling everyone positive."
        return [TableCell(curve.name, note=note), *(TableCell("–") for _ in _measures(report))]
    # The horizon's own cautions are said above, and no likelihood ratios are shown.
    lost = wording.sentence(by_code(table.note).get("replicates_lost", ""))
    cells = [TableCell(_rule(report, curve.name) + exact(table.threshold), note=lost)]
    if corrected and not np.isnan(table.threshold_lower):
        ends = f"{exact(table.threshold_lower)} to {exact(table.threshold_upper)}"
        cells[0] = cells[0]._replace(details=(f"(resampled: {ends})",))
    for name in _measures(report):
        decimals = _decimals(name, table[name])
        value = Reading(table[name], table[f"{name}_lower"], table[f"{name}_upper"])
        cell = wording.cell(value, decimals)
        if corrected:
            fair = f"corrected {number(table[f'{name}_corrected'], decimals)}"
            cell = cell._replace(details=(*cell.details, fair))
        cells.append(cell)
    return cells


def _formatted(report: Results, curve: ShownCurve) -> dict[str, list[str]]:
    return {
        name: [number(value, _decimals(name, value)) for value in curve.steps[name]]
        for name in _measures(report)
    }


def _some_steps(report: Results, curve: ShownCurve) -> list[list[TableCell]]:
    """Some of the slider's thresholds, for readers who cannot use it."""
    rules = (_rule(report, curve.name) + exact(each) for each in curve.steps["threshold"])
    rows = list(zip(rules, *_formatted(report, curve).values(), strict=True))
    places = np.linspace(0, len(rows), _LISTED_STEPS + 2)[1:-1].astype(int)
    return [list(map(TableCell, rows[place])) for place in np.unique(places)]


def _slider(report: Results, curves: list[ShownCurve]) -> Slider:
    wording, names = report._wording, list(dict.fromkeys(each.name for each in curves))

    def steps(curve: ShownCurve) -> dict[str, Any]:
        assert curve.cutoff
        thresholds, formatted = curve.steps["threshold"].tolist(), _formatted(report, curve)
        chosen = curve.cutoff.threshold
        line = curve.line[:, plots.thinned(curve.line[0], curve.line[1], _LINE_POINTS)]
        return formatted | {
            "rule": printable(_rule(report, curve.name)),
            "thresholds": thresholds,
            "cutoff": thresholds.index(chosen) if chosen in thresholds else None,
            "colour": plots.COLOURS[report.auc.names.index(curve.name)],
            "line": " ".join(f"{100 * x:.1f},{100 * (1 - y):.1f}" for x, y in line.T),
        }

    assert report._main_time is not None
    return Slider(
        list(map(wording.label, names)),
        list(map(wording.span, report._defined)),
        report._defined.index(report._main_time),
        _measures(report),
        [[steps(each) for each in curves if each.name == name] for name in names],
    )
