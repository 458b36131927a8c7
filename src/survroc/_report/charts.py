"""The page's figures. They are narrow enough to be read on a phone."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from survroc._render import figures, plots
from survroc._report import phrases
from survroc._report.contents import Contents
from survroc._report.measures import numbers_at_risk
from survroc._results.calibration import Calibration
from survroc._results.decision_curve import DecisionCurve
from survroc._results.estimates import Estimates

# In inches.
_WIDTH, _SQUARE_HEIGHT, _LINE = 4.2, 4.1, 0.2
_LONGEST_NAME = 26


def roc(report: Contents, time: float) -> Figure:
    auc = report.auc
    h = int(auc.times.searchsorted(time))
    figure = _figure(_SQUARE_HEIGHT + _LINE, len(auc.names))
    ax = plots.axes(figure.subplots(), "1 − specificity", "Sensitivity", square=True)
    for k, panel in enumerate(each for each in report._panels if each.time == time):
        limits = phrases.span(auc.lower[k, h], auc.upper[k, h])
        label = f"{_short(panel.name)}: {auc.estimate[k, h]:.3f}{limits and f' ({limits})'}"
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
    heights = [2.6, _LINE * len(counts)]
    figure = _figure(sum(heights) + 0.7, len(result.names), 1.25 * _WIDTH)
    ax, table = figure.subplots(2, height_ratios=heights)
    unit = report._wording.unit
    plots.axes(ax, f"Horizon ({_short(unit)})" if unit else "Horizon", "AUC")
    chosen = np.isin(result.times, report._defined)
    for k, name in enumerate(result.names):
        marks = {"marker": "o", "markersize": 4, "markevery": chosen.tolist()}
        colour = plots.series(ax, result.times, result.estimate[k], _short(name), **marks)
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


def of_risks(result: Calibration | DecisionCurve) -> Figure:
    """The result's own plot, with its legend moved beneath."""
    figure = _figure(_SQUARE_HEIGHT, len(set(result.score)) + 1)
    ax = result.plot(figure.subplots())
    for legend in filter(None, [ax.get_legend()]):
        legend.remove()
    for line in ax.get_legend_handles_labels()[0]:
        label = str(line.get_label()).rsplit(": O/E", 1)[0]
        line.set_label(plots.literal(_short(label.replace(r"\$", "$"))))
    return _with_legend(figure, ax)


def _figure(height: float, legend_lines: int, width: float = _WIDTH) -> Figure:
    return figures.new_figure((width, height + _LINE * legend_lines))


def _with_legend(figure: Figure, ax: Axes, title: str | None = None) -> Figure:
    """Beneath the axes, a legend covers no curve however many there are."""
    figure.legend(
        *ax.get_legend_handles_labels(),
        loc="outside lower center",
        title=title,
        alignment="left",
        frameon=False,
        fontsize=9,
        title_fontsize=9,
    )
    return figure


def _short(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
