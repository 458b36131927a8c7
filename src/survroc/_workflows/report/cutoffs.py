"""The section on cutoffs, with the data of its slider. The page's script does no sums."""

from typing import Any

import numpy as np

from survroc._base.messages import by_code
from survroc._io.text import printable
from survroc._results import plots
from survroc._workflows.report.page import (
    Block,
    PageTable,
    Row,
    Section,
    Slider,
    TableCell,
    Text,
    absent,
)
from survroc._workflows.report.results import Results
from survroc._workflows.report.sections import NO_HORIZON, at_horizon, thin_horizons
from survroc._workflows.report.thresholds import Thresholds
from survroc._workflows.report.wording import Reading, exact, number, percent, significant

_MEASURES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_LISTED_STEPS = 9


def section(report: Results) -> Section:
    if not report._defined:
        return Section("cutoffs", "Cutoffs", [NO_HORIZON])
    if not report._thresholds:
        reason = "scores from different folds or strata share no thresholds"
        if len(report._samples) > 1:
            reason = "each imputation would choose its own cutoff, and those cannot be pooled"
        return Section("cutoffs", "Cutoffs", [absent(reason)])
    header = ["Positive if", *_measures(report).values()]
    chosen = {
        at_horizon(report, time): [
            _cutoff(report, each) for each in report._thresholds if each.time == time
        ]
        for time in report._defined
    }
    caption = f"Cutoffs by Youden's index{report._wording.brackets}"
    blocks: list[Block] = [
        Text(_explanation(report)),
        *thin_horizons(report),
        PageTable("cutoffs", caption, header, chosen, "Horizon"),
    ]
    # A score with one value has no threshold to try.
    flat = {each.name for each in report._thresholds if not each.steps}
    if curves := [each for each in report._thresholds if each.name not in flat]:
        listed: dict[str, list[Row]] = {}
        for each in curves:
            listed.setdefault(at_horizon(report, each.time), []).extend(_some_steps(report, each))
        caption = "Accuracy at other thresholds"
        blocks.append(_slider(report, curves))
        blocks.append(PageTable("thresholds", caption, header, listed, "Horizon", folded=True))
    return Section("cutoffs", "Cutoffs", blocks)


def _explanation(report: Results) -> str:
    level, bootstrap = report._wording.level, report._cutoff_bootstrap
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


def _cutoff(report: Results, curve: Thresholds) -> Row:
    wording, corrected = report._wording, report._cutoff_bootstrap
    row = {name: column[0] for name, column in curve.cutoff.items()}
    if np.isinf(row["threshold"]):
        note = "No threshold does better than calling everyone positive."
        return [TableCell(curve.name, note=note), *(TableCell("–") for _ in _measures(report))]
    # The horizon's own cautions are said above, and no likelihood ratios are shown.
    lost = wording.sentence(by_code(row["note"]).get("replicates_lost", ""))
    cells = [TableCell(_rule(report, curve.name) + exact(row["threshold"]), note=lost)]
    if corrected and not np.isnan(row["threshold_lower"]):
        ends = f"{exact(row['threshold_lower'])} to {exact(row['threshold_upper'])}"
        cells[0] = cells[0]._replace(details=(f"(resampled: {ends})",))
    for name in _measures(report):
        decimals = _decimals(name, row[name])
        value = Reading(row[name], row[f"{name}_lower"], row[f"{name}_upper"])
        cell = wording.cell(value, decimals)
        if corrected:
            fair = f"corrected {number(row[f'{name}_corrected'], decimals)}"
            cell = cell._replace(details=(*cell.details, fair))
        cells.append(cell)
    return cells


def _formatted(report: Results, curve: Thresholds) -> dict[str, list[str]]:
    return {
        name: [number(value, _decimals(name, value)) for value in curve.steps[name]]
        for name in _measures(report)
    }


def _some_steps(report: Results, curve: Thresholds) -> list[Row]:
    """Some of the slider's thresholds, for readers who cannot use it."""
    rules = (_rule(report, curve.name) + exact(each) for each in curve.steps["threshold"])
    rows = list(zip(rules, *_formatted(report, curve).values(), strict=True))
    places = np.linspace(0, len(rows), _LISTED_STEPS + 2)[1:-1].astype(int)
    return [list(map(TableCell, rows[place])) for place in np.unique(places)]


def _slider(report: Results, curves: list[Thresholds]) -> Slider:
    wording, names = report._wording, list(dict.fromkeys(each.name for each in curves))

    def steps(curve: Thresholds) -> dict[str, Any]:
        thresholds, chosen = curve.steps["threshold"].tolist(), curve.cutoff["threshold"].item()
        return _formatted(report, curve) | {
            "rule": printable(_rule(report, curve.name)),
            "sign": -1 if curve.name in report.lower_is_worse else 1,
            "thresholds": thresholds,
            "alike": curve.alike,
            "cutoff": thresholds.index(chosen) if chosen in thresholds else None,
            "colour": plots.COLOURS[report.auc.names.index(curve.name)],
        }

    assert report._main_time is not None
    return Slider(
        list(map(wording.label, names)),
        list(map(wording.span, report._defined)),
        report._defined.index(report._main_time),
        _measures(report),
        [[steps(each) for each in curves if each.name == name] for name in names],
    )
