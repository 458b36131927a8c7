"""The page's tables, as text. A cell has a value, with its limits or counts in small type."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from survroc._results.estimates import Estimates
from survroc._workflows.report import phrases
from survroc._workflows.report.contents import Contents
from survroc._workflows.report.measures import RiskResults
from survroc._workflows.report.panels import Panel
from survroc._workflows.report.rounding import spelled

MEASURES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_LISTED_STEPS = 9


class Cell(NamedTuple):
    value: str
    small: tuple[str, ...] = ()
    note: str = ""


class Sheet(NamedTuple):
    """The first cell of a row heads it. A row of one cell heads the rows below."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(cell.note for row in self.rows for cell in row if cell.note))


def auc(report: Contents) -> Sheet:
    result, rows = report.auc, []
    for h, time in enumerate(result.times):
        cases = phrases.counted(result.n_cases[h], "case")
        counts = (f"{cases}, {phrases.counted(result.n_controls[h], 'control')}",)
        rows.append(
            [Cell(heading(report, time).value, counts, result.note[0, h]), *_scores(result, h)]
        )
    if report.integrated:
        over = f"{report._defined[0]:g} to {report._defined[-1]:g}"
        rows.append(
            [
                Cell("Time average", (f"{over} {report._wording.unit}",)),
                *_scores(report.integrated, 0),
            ]
        )
    return Sheet(["Horizon", *map(report._label, result.names)], rows)


def contrasts(report: Contents, result: Estimates) -> Sheet:
    assert result.p_value is not None
    rows = []
    for h in np.flatnonzero(np.isin(result.times, report._defined)).tolist():
        rows.append([heading(report, result.times[h])])
        for k, name in enumerate(result.names):
            p = Cell(phrases.p_value(result.p_value[k, h]))
            value, limits, note = _estimate(result, k, h, result.note[k, h])
            rows.append([Cell(name), Cell(value, note=note), Cell("".join(limits) or "–"), p])
    header = ["First minus second", "Difference", phrases.confidence(result.level), "p-value"]
    width = None if report._analysis.inference else 2
    return Sheet(header[:width], [row[:width] for row in rows])


def cutoffs(report: Contents) -> Sheet:
    rows = []
    for time in report._defined:
        rows.append([heading(report, time)])
        rows += [_cutoff(report, panel) for panel in report._panels if panel.time == time]
    return Sheet(["Positive if", *measures(report).values()], rows)


def steps(report: Contents) -> Sheet:
    """Some of the slider's thresholds, for readers who cannot use it."""
    rows, shown = [], measures(report)
    for panel in report._panels:
        thresholds = panel.steps["threshold"]
        rows.append([Cell(f"{panel.name} at {report._when(panel.time)}")])
        places = np.linspace(0, len(thresholds), _LISTED_STEPS + 2)[1:-1].astype(int)
        for place in np.unique(places).tolist():
            values = (Cell(phrases.number(panel.steps[name][place])) for name in shown)
            rows.append([Cell(rule(report, panel.name, thresholds[place])), *values])
    return Sheet(["Positive if", *shown.values()], rows)


def concordance(report: Contents) -> Sheet:
    results = report.concordance
    return _by_score(report, [result.measure for result in results], results)


def risks(report: Contents, results: RiskResults) -> Sheet:
    parts = (results.brier, results.ipa, results.calibration.observed_expected)
    sheet = _by_score(report, ["Brier score", "IPA", "Observed / expected"], parts)
    null = [Cell("Same risk for all"), *_scores(results.null_brier, 0), Cell(""), Cell("")]
    return sheet._replace(rows=[*sheet.rows, null])


def measures(report: Contents) -> dict[str, str]:
    """Predictive values exist for cumulative cases only."""
    return dict(list(MEASURES.items())[: 2 if report.definitions.kernel else None])


def rule(report: Contents, name: str, threshold: float) -> str:
    """Who is positive, on the score's own scale."""
    if np.isinf(threshold):
        return "everyone"
    return f"{'<' if name in report.lower_is_worse else '>'} {_signed(threshold)}"


def horizon(report: Contents, time: float) -> str:
    return f"{time:g} {report._wording.unit}".strip()


def heading(report: Contents, time: float) -> Cell:
    return Cell(f"At {report._when(time)}")


def _cutoff(report: Contents, panel: Panel) -> list[Cell]:
    table = panel.cutoff
    assert table
    corrected = report._cutoff_bootstrap is not None
    head = Cell(f"{panel.name} {rule(report, panel.name, table.threshold)}")
    if np.isinf(table.threshold):
        note = "no threshold does better than calling everyone positive"
        return [Cell(panel.name, note=note), *(Cell("–") for _ in measures(report))]
    if corrected:
        ends = f"{_signed(table.threshold_lower)} to {_signed(table.threshold_upper)}"
        head = head._replace(small=(f"resampled: {ends}",))
    # The horizon's own cautions stand in the first table, and no likelihood ratios are shown.
    lost = [part for part in table.note.split("; ") if "replicates" in part]
    cells = [head._replace(note="; ".join(lost))]
    for name in measures(report):
        small = [phrases.span(table[f"{name}_lower"], table[f"{name}_upper"])]
        if corrected:
            small.append(f"corrected {phrases.number(table[f'{name}_corrected'])}")
        cells.append(Cell(phrases.number(table[name]), tuple(filter(None, small))))
    return cells


def _by_score(report: Contents, header: Iterable[str], results: Sequence[Estimates]) -> Sheet:
    rows = [
        [Cell(report._label(name)), *(_estimate(of, k, 0, of.note[k, 0]) for of in results)]
        for k, name in enumerate(results[0].names)
    ]
    return Sheet(["Score", *header], rows)


def _scores(result: Estimates, h: int) -> list[Cell]:
    """A cell for each score. It carries its note only where that differs from the first's."""
    notes = np.where(result.note[:, h] == result.note[0, h], "", result.note[:, h])
    return [_estimate(result, k, h, note) for k, note in enumerate(notes)]


def _estimate(result: Estimates, k: int, h: int, note: str) -> Cell:
    limits = phrases.span(result.lower[k, h], result.upper[k, h])
    return Cell(phrases.number(result.estimate[k, h]), (limits,) if limits else (), note)


def _signed(threshold: float) -> str:
    return spelled(threshold).replace("-", "−").replace("inf", "∞")
