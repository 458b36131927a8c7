"""The page's figures. They are narrow enough to be read on a phone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from survroc._results import figures, plots
from survroc._results.calibration import Calibration
from survroc._results.decision_curve import DecisionCurve
from survroc._results.estimates import Estimates
from survroc._workflows.diagnostics.panels import observed_against_predicted
from survroc._workflows.report import phrases
from survroc._workflows.report.contents import Contents
from survroc._workflows.report.measures import numbers_at_risk

# In inches.
_WIDTH, _SQUARE_HEIGHT, _LINE = 3.8, 3.9, 0.19
_LONGEST_NAME = 20


def roc(report: Contents, time: float) -> Figure:
    auc = report.auc
    h = int(auc.times.searchsorted(time))
    figure = _figure(_SQUARE_HEIGHT + _LINE, len(auc.names))
    ax = plots.axes(figure.subplots(), "1 − specificity", "Sensitivity", square=True)
    for k, panel in enumerate(each for each in report._panels if each.time == time):
        limits = phrases.span(auc.lower[k, h], auc.upper[k, h])
        label = f"{_brief(auc.names)[k]}: {auc.estimate[k, h]:.3f}{limits and f' ({limits})'}"
        colour = plots.series(ax, panel.line[0], panel.line[1], label)
        if panel.band is not None:
            plots.band(ax, panel.band[0], panel.band[1], panel.band[2], colour)
    plots.guide(ax, [0, 1], [0, 1])
    limits = f" ({phrases.confidence(auc.level)})" if report._analysis.inference else ""
    return _with_legend(figure, ax, f"AUC{limits}")


def over_time(report: Contents, result: Estimates) -> Figure:
    """The AUC, with the chosen horizons marked and the numbers at risk beneath."""
    last = report._defined[-1] or 1.0
    ticks = np.asarray(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(0, last))
    ticks = ticks[ticks <= last]
    counts = numbers_at_risk(report._analysis.study.cohort, ticks)
    heights = [2.4, _LINE * len(counts)]
    figure = _figure(sum(heights) + 0.7, len(result.names), 1.2 * _WIDTH)
    ax, table = figure.subplots(2, height_ratios=heights)
    unit = report._wording.unit
    plots.axes(ax, f"Horizon ({_short(unit)})" if unit else "Horizon", "AUC")
    chosen = np.isin(result.times, report._defined)
    for k, name in enumerate(_brief(result.names)):
        marks = {"marker": "o", "markersize": 4, "markevery": chosen.tolist()}
        colour = plots.series(ax, result.times, result.estimate[k], name, **marks)
        plots.band(ax, result.times, result.lower[k], result.upper[k], colour)
    plots.guide(ax, [0, last], [0.5, 0.5])
    reach = (-0.08 * last, 1.08 * last)
    ax.set(xlim=reach, xticks=ticks, ylim=(max(0, min(0.45, ax.get_ylim()[0])), 1.01))

    table.set(xlim=reach, ylim=(len(counts) - 0.5, -0.5), xticks=[], frame_on=False)
    table.set_yticks(range(len(counts)), list(counts), fontsize="small")
    table.tick_params(length=0)
    for row, numbers in enumerate(counts.values()):
        for tick, number in zip(ticks, numbers, strict=True):
            table.text(tick, row, f"{number:,}", ha="center", va="center", fontsize="small")
    return _with_legend(figure, ax)


def of_risks(report: Contents, result: Calibration | DecisionCurve) -> Figure:
    """The result's own plot. The table above it has the figures that its legend would give."""
    names = list(dict.fromkeys(result.score))
    figure = _figure(_SQUARE_HEIGHT, len(names) + 2 * isinstance(result, DecisionCurve))
    ax = result.plot(figure.subplots())
    _recolour(ax, [report.auc.names.index(name) for name in names])
    ax.set_box_aspect(1)
    return _with_legend(figure, ax, names=names)


def censoring_fit(report: Contents) -> Figure:
    table, names = report.diagnostics.censoring_fit, report.auc.names
    figure = _figure(_SQUARE_HEIGHT, len(names))
    ax, rows = figure.subplots(), [table.by == name for name in names]
    observed_against_predicted(ax, table, zip(_brief(names), rows, strict=True))
    ax.set_box_aspect(1)
    return _with_legend(figure, ax)


def _recolour(ax: Axes, places: Sequence[int]) -> None:
    """Series k takes the colour of the score at `places[k]`, as in the other figures."""
    swap = {plots.COLOURS[k].lower(): plots.COLOURS[place] for k, place in enumerate(places)}
    for line in ax.lines:
        line.set_color(swap.get(to_hex(line.get_color()), line.get_color()))
    for shapes in ax.collections:
        shapes.set_color(swap[to_hex(np.ravel(shapes.get_edgecolor()).tolist())])


def _figure(height: float, legend_lines: int, width: float = _WIDTH) -> Figure:
    return figures.new_figure((width, height + _LINE * legend_lines))


def _with_legend(figure: Figure, ax: Axes, title: str = "", names: Sequence[str] = ()) -> Figure:
    """Beneath the axes, a legend covers no curve. `names` replace its first labels."""
    lines, labels = ax.get_legend_handles_labels()
    labels[: len(names)] = map(plots.literal, _brief(names))
    if own := ax.get_legend():
        own.remove()
    style: dict[str, Any] = {"fontsize": 9, "title_fontsize": 9, "alignment": "left"}
    figure.legend(lines, labels, loc="outside lower center", title=title, frameon=False, **style)
    return figure


def _brief(names: Sequence[str]) -> list[str]:
    """Names that fit a legend. They are numbered if shortening leaves two alike."""
    short = list(map(_short, names))
    alike = len(set(short)) < len(short)
    return [f"{place}. {name}" if alike else name for place, name in enumerate(short, 1)]


def _short(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
