"""The page's figures. They are narrow enough to be read on a phone."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._base.types import Floats
from survroc._results import figures, plots
from survroc._results.estimates import Estimates
from survroc._results.risk_groups import RiskGroups
from survroc._results.table import Table
from survroc._workflows.report.cohort import FollowUp
from survroc._workflows.report.curves import ShownCurve
from survroc._workflows.report.page import Chart
from survroc._workflows.report.wording import Reading, Wording, values

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# In inches.
_WIDTH, _SQUARE_HEIGHT, _LINE = 3.8, 3.9, 0.21
_LONGEST_NAME, _FULL_SIZE_LABEL = 20, 38
_STEPS = 120
_POOLED = "#777777"
# The tables hold every value, so this many figures are enough, and keep the page small.
MOST_IN_SECTION = 8


def roc(curves: Sequence[ShownCurve], areas: dict[str, Reading], title: str) -> "Figure":
    figure, ax = _square(len(curves) + 1)
    plots.axes(ax, "1 − specificity", "Sensitivity", square=True)
    for curve, name in zip(curves, _brief(list(areas)), strict=True):
        label = f"{name}: {Wording().cell(areas[curve.name])}"
        colour = plots.series(ax, curve.line[0], curve.line[1], label)
        if curve.band is not None and len(curves) <= plots.MOST_BANDS:
            plots.band(ax, curve.band[0], curve.band[1], curve.band[2], colour)
    plots.guide(ax, [0, 1], [0, 1])
    return _with_legend(figure, ax, title)


def over_time(result: Estimates, marked: Sequence[float], follow_up: FollowUp) -> "Figure":
    """The AUC, with the chosen horizons marked and the numbers at risk beneath."""
    last = max(marked) or 1.0
    figure, ax = _above_counts(last, follow_up.counts(ticks(last)), len(result.names))
    plots.axes(ax, _short_axis(follow_up.wording, "Horizon"), "AUC")
    order = result.times.argsort()
    times = result.times[order]
    marks = {"marker": "o", "markersize": 4, "markevery": np.isin(times, marked).tolist()}
    for k, name in enumerate(_brief(result.names)):
        colour = plots.series(ax, times, result.estimate[k, order], name, **marks)
        if len(result.names) <= plots.MOST_BANDS:
            plots.band(ax, times, result.lower[k, order], result.upper[k, order], colour)
    plots.guide(ax, [0, last], [0.5, 0.5])
    ax.set_ylim(max(0, min(0.45, ax.get_ylim()[0])), 1.01)
    return _with_legend(figure, ax)


def calibration(result: Table, time: float, names: Sequence[str], wording: Wording) -> Chart:
    by = f"risk by {wording.when(time)}"
    figure = _of_risks(result, names, f"Predicted {by}", f"Observed {by}")
    return Chart(f"calibration-{time:.7g}", f"Calibration of the {by}", figure)


def decision_curve(result: Table, time: float, names: Sequence[str], wording: Wording) -> Chart:
    by = f"risk by {wording.when(time)}"
    figure = _of_risks(result, names, f"Threshold of {by}", "Net benefit")
    return Chart(f"decision-curve-{time:.7g}", f"Decision curve for the {by}", figure)


def _of_risks(result: Any, names: Sequence[str], x_label: str, y_label: str) -> "Figure":
    """A result's own plot, in the colours that these `names` have in the other figures."""
    own = list(dict.fromkeys(result.score))
    figure = _figure(_SQUARE_HEIGHT, len(own) + 2 * ("treat_all" in result.columns))
    ax = result.plot(figure.subplots())
    _recolour(ax, [names.index(name) for name in own])
    ax.set(xlabel=plots.literal(x_label), ylabel=plots.literal(y_label))
    if ax.get_aspect() == "auto":
        ax.set_box_aspect(1)
    return _with_legend(figure, ax, names=own)


def risk_groups(
    groups: RiskGroups, ranges: Sequence[str], name: str, label: str, wording: Wording
) -> "Figure":
    """Unlike the result's own plot, this has the user's scale, and fewer points in its bands."""
    curves = groups.curves()
    last = float(np.max(curves.time, initial=0)) or 1.0
    counts = {
        f"At risk {row + 1}": groups._n_at_risk(row, ticks(last)).tolist()
        for row in range(len(ranges))
    }
    figure, ax = _above_counts(last, counts, len(ranges) + 1)
    start = "Time from the landmark" if "landmark" in groups.labels else "Time"
    plots.axes(ax, _short_axis(wording, start), label)
    for group, text in enumerate(ranges, 1):
        time, risk, lower, upper = (
            curves[column][curves.group == group]
            for column in ("time", "estimate", "lower", "upper")
        )
        shown = plots.thinned(time, risk, _STEPS)
        colour = plots.series(
            ax, time[shown], risk[shown], f"{group}: {text}", drawstyle="steps-post"
        )
        if len(ranges) <= plots.MOST_BANDS:
            shown = plots.thinned(time, risk, _STEPS // 2)
            low, high = (each[shown].repeat(2)[:-1] for each in (lower, upper))
            plots.band(ax, time[shown].repeat(2)[1:], low, high, colour)
    ax.set_ylim(bottom=0)
    return _with_legend(figure, ax, _short(name))


def forest(
    rows: dict[str, Reading],
    pooled: dict[str, Reading],
    name: str,
    label: str,
    colour: str,
    chance: float | None,
) -> "Figure":
    """Groups as dots, over the `pooled` estimate as a diamond and its prediction interval."""
    every = [*rows.values(), *pooled.values()]
    figure = figures.new_figure((_WIDTH, 1 + 0.26 * len(every)))
    ax = plots.axes(figure.subplots(), "", "")
    figure.supxlabel(f"{plots.literal(_short(name))}\n{plots.literal(label)}", fontsize="medium")
    for place, value in enumerate(every):
        own, marker = (colour, "o") if place < len(rows) else (_POOLED, "D")
        ax.plot([value.lower, value.upper], [place] * 2, color=own, linewidth=1.6)
        ax.plot(value.estimate, place, marker, color=own, markersize=5)
    names = [*_brief(list(rows)), *pooled]
    ax.set_yticks(range(len(names)), list(map(plots.literal, names)))
    ax.set_ylim(len(names) - 0.5, -0.5)
    if chance is not None:
        plots.guide(ax, [chance] * 2, [-0.5, len(names) - 0.5])
    return figure


def over_landmarks(
    result: Estimates, time: float, names: Sequence[str], label: str, wording: Wording
) -> "Figure":
    own = list(dict.fromkeys(result.names))
    figure = _figure(3.2, len(own))
    ax = plots.axes(figure.subplots(), _short_axis(wording, "Landmark"), label)
    for name, brief in zip(own, _brief(own), strict=True):
        found = values(result, key="landmark", score=name, time=time)
        estimate, lower, upper = np.array([value[:3] for value in found.values()]).T
        at = np.array(list(found))
        colour = plots.series(ax, at, estimate, brief, marker="o", markersize=4)
        if len(own) <= plots.MOST_BANDS:
            plots.band(ax, at, lower, upper, colour)
    if result._chance is not None:
        plots.guide(ax, at[[0, -1]], [result._chance] * 2)
    _recolour(ax, [names.index(name) for name in own])
    return _with_legend(figure, ax)


def censoring_fit(table: Table, names: Sequence[str]) -> "Figure":
    figure, ax = _square(len(names))
    plots.axes(ax, "Predicted share censored", "Observed share censored")
    for name, label in zip(names, _brief(names), strict=True):
        own = table.by == name
        dots = {"linestyle": "", "marker": "o", "markersize": 4}
        plots.series(ax, table.predicted[own], table.observed[own], label, **dots)
    top = np.nanmax([*table.predicted, *table.observed, 0.05])
    plots.guide(ax, [0, top], [0, top])
    return _with_legend(figure, ax)


def ticks(last: float) -> Floats:
    """Round times from 0 to `last`, few enough to have counts beneath them."""
    from matplotlib.ticker import MaxNLocator

    found = np.asarray(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(0, last))
    return found[found <= last]


def _above_counts(
    last: float, counts: Mapping[str, Sequence[int]], legend_lines: int
) -> tuple["Figure", "Axes"]:
    """Axes of time, over a row of counts for each name, with a count at each of the `ticks`."""
    heights = [2.6, _LINE * len(counts)]
    figure = _figure(sum(heights) + 0.7, legend_lines, 1.1 * _WIDTH)
    ax, table = figure.subplots(2, height_ratios=heights)
    reach, times = (-0.1 * last, 1.08 * last), ticks(last)
    ax.set(xlim=reach, xticks=times)
    table.set(xlim=reach, ylim=(len(counts) - 0.5, -0.5), xticks=[], frame_on=False)
    table.set_yticks(range(len(counts)), list(map(plots.literal, counts)), fontsize=9)
    table.tick_params(length=0)
    for row, numbers in enumerate(counts.values()):
        for time, count in zip(times, numbers, strict=True):
            table.text(time, row, f"{count:,}", ha="center", va="center", fontsize=9)
    return figure, ax


def _recolour(ax: "Axes", places: Sequence[int]) -> None:
    """Series k takes the colour of the score at `places[k]`."""
    from matplotlib.colors import to_hex

    swap = {plots.COLOURS[k].lower(): plots.COLOURS[place] for k, place in enumerate(places)}
    for line in ax.lines:
        line.set_color(swap.get(to_hex(line.get_color()), line.get_color()))
    filled: list[Any] = [*ax.collections, *ax.patches]
    for shapes in filled:
        both = np.r_[np.ravel(shapes.get_facecolor()), np.ravel(shapes.get_edgecolor())]
        if own := [swap[old] for old in map(to_hex, both.reshape(-1, 4).tolist()) if old in swap]:
            shapes.set_color(own[0])


def _figure(height: float, legend_lines: int, width: float = _WIDTH) -> "Figure":
    return figures.new_figure((width, height + _LINE * legend_lines))


def _square(legend_lines: int) -> tuple["Figure", "Axes"]:
    """Axes of shares need known margins, and working out a layout would double the time."""
    figure = _figure(_SQUARE_HEIGHT, legend_lines)
    figure.set_layout_engine(None)
    side, height = _WIDTH - 0.85, figure.get_figheight()
    place = (0.7 / _WIDTH, 1 - (side + 0.12) / height, side / _WIDTH, side / height)
    return figure, figure.add_axes(place)


def _with_legend(
    figure: "Figure", ax: "Axes", title: str = "", names: Sequence[str] = ()
) -> "Figure":
    """Beneath the axes, a legend covers no curve. `names` replace its first labels."""
    lines, labels = ax.get_legend_handles_labels()
    labels[: len(names)] = map(plots.literal, _brief(names))
    if own := ax.get_legend():
        own.remove()
    size = 10 if max(map(len, [*labels, title])) <= _FULL_SIZE_LABEL else 8.5
    style: dict[str, Any] = {"fontsize": size, "title_fontsize": size, "alignment": "left"}
    title = plots.literal(title)
    figure.legend(lines, labels, loc="outside lower center", title=title, frameon=False, **style)
    return figure


def _short_axis(wording: Wording, name: str) -> str:
    return f"{name} ({_short(wording.unit)})" if wording.unit else name


def _brief(names: Sequence[str]) -> list[str]:
    """Names that fit a legend. They are numbered if shortening leaves two alike."""
    short = list(map(_short, names))
    alike = len(set(short)) < len(short)
    return [f"{place}. {name}" if alike else name for place, name in enumerate(short, 1)]


def _short(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
