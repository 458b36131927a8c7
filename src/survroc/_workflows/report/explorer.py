"""The data behind the threshold slider. Numbers are formatted here, so the script does no sums."""

from typing import Any

import numpy as np

from survroc._io.text import printable
from survroc._results import plots
from survroc._workflows.report import phrases, sheets
from survroc._workflows.report.contents import Contents
from survroc._workflows.report.panels import Panel


def data(report: Contents) -> list[list[dict[str, Any]]]:
    """For each score, for each defined horizon, the slider's steps."""
    return [
        [_steps(report, panel, k) for panel in report._panels if panel.name == name]
        for k, name in enumerate(report.auc.names)
    ]


def _steps(report: Contents, panel: Panel, k: int) -> dict[str, Any]:
    assert panel.cutoff
    thresholds = panel.steps["threshold"]
    at_cutoff = np.flatnonzero(thresholds == panel.cutoff.threshold)
    return {
        "name": printable(panel.name),
        "colour": plots.COLOURS[k],
        "line": " ".join(f"{100 * x:.1f},{100 * (1 - y):.1f}" for x, y in panel.line.T),
        "cutoff": int(at_cutoff[0]) if len(at_cutoff) else None,
        "rules": [sheets.rule(report, panel.name, threshold) for threshold in thresholds],
        **{name: list(map(phrases.number, panel.steps[name])) for name in sheets.measures(report)},
    }
