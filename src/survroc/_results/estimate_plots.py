"""The plots of estimates: lines over time or thresholds, a forest, a histogram or a volcano."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from survroc._base.types import Floats
from survroc._results import plots
from survroc._results.table import Table
from survroc._results.wording import heading, when

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINES, _MOST_IN_FOREST, _MOST_MARKED = len(plots.COLOURS), 120, 12
# A forest of several horizons shows this many, spread over this share of a row's height.
_HORIZONS_IN_FOREST, _ROW_SHARE = 4, 0.6
# Estimates at one time are set apart by this share of the axis, so that their limits show.
_DODGE = 0.008
# A volcano colours the markers below this q-value, and cuts their names to this length.
_DISCOVERY, _LONGEST_NAME = 0.05, 18
_LEADER = {"arrowstyle": "-", "color": plots.GREY, "linewidth": 0.4}
# The width of a name's character in inches, and the height of a name as a share of the axes.
_CHARACTER, _LINE = 0.07, 0.055


def draw(result: Table, ax: "Axes | None", null: Table | None = None) -> "Axes":
    """`null` holds the values of a model that knows nothing, where they vary."""
    data, labels = result._data, result._row_labels
    unit = f" ({result.definitions.unit})" * bool(result.definitions.unit)
    horizons = _horizons(result)
    rows = len(data["time"]) // horizons
    every = (*labels, "time") if horizons > 1 else labels
    axes = {"threshold": "Threshold", "specificity": "Specificity", "landmark": f"Landmark{unit}"}
    for along, x_label in axes.items():
        if along in labels and data[along].dtype != object and np.ptp(data[along]) != 0:
            others = tuple(name for name in every if name != along)
            if len(result._split(*others)) <= _MOST_LINES:
                ax = plots.axes(ax, x_label, _title(result))
                return _lines(result, others, along, ax, null)
    if rows > _MOST_IN_FOREST:
        return _histogram(result, plots.axes(ax, result.title, "Number of estimates"))
    if horizons == 1 or rows > _MOST_LINES:
        return _forest(result, plots.axes(ax, _title(result), ""), null)
    ax = plots.axes(ax, f"Horizon{unit}", result.title)
    return _lines(result, labels, "time", ax, null)


def pooled(result: Table, groups: Table, ax: "Axes | None") -> "Axes":
    """For each pooled estimate: its groups, then a diamond on its prediction interval."""
    count, scores = len(result._data["time"]), list(dict.fromkeys(result._data["score"]))
    if len(groups._data["time"]) + 2 * count > _MOST_IN_FOREST:
        return draw(result, ax)
    score = f"{scores[0]}: " * (count == 1 and scores[0] != "score")
    ax = plots.axes(ax, score + _title(groups), "")
    labels = result._row_labels + ("time",) * (_horizons(result) > 1)
    names: list[str] = []
    headings = []
    for mean, own in zip(result._split(*labels), groups._split(*labels), strict=True):
        if count > 1:
            headings.append(len(names))
            names.append(mean.title)
        colour = plots.colour(scores.index(mean.score[0]))
        plots.forest(ax, len(names) + np.arange(len(own.group)), _values(own), colour)
        names += map(str, own.group)
        place, (centre, lower, upper) = len(names), _values(mean)[:, 0]
        reach = mean.prediction_lower[0], mean.prediction_upper[0]
        ax.plot(reach, [place] * 2, "|-", color=plots.GREY, label="Prediction interval")
        corners = [lower, centre, upper, centre], place + np.array([0, 0.35, 0, -0.35])
        ax.fill(*corners, color="#000000", zorder=3, label="Pooled, with limits")
        spread = mean.i_squared[0]
        names.append("Pooled" if np.isnan(spread) else f"Pooled (I² = {spread:.0%})")
    return plots.legend(_name_rows(result, ax, names, headings))


def _horizons(result: Table) -> int:
    """How many each row has. In a list, each horizon has rows of its own."""
    return 1 if "time" in result._row_labels else len(np.unique(result._data["time"]))


def _title(result: Table) -> str:
    """With the horizon, unless an axis or the legend has it."""
    horizon = f" {when(result._data, result.definitions)}"
    return result.title + horizon * (_horizons(result) == 1)


def _values(result: Table) -> Floats:
    return np.array([result._data[name] for name in ("estimate", "lower", "upper")])


def _lines(
    result: Table, labels: Sequence[str], along: str, ax: "Axes", null: Table | None
) -> "Axes":
    """A few lines get bands. Many get whiskers, side by side, at no more times than fit."""
    lines, colours = result._split(*labels, along=along), {}
    for k, line in enumerate(lines):
        x = line[along]
        marked, banded = len(x) <= _MOST_MARKED, len(lines) <= plots.MOST_BANDS
        if marked and not banded:
            x = x + (k - (len(lines) - 1) / 2) * _DODGE * np.ptp(x)
        colour = plots.series(ax, x, line.estimate, line.title, marker="o" * marked, ms=4)
        colours[line.title] = colour
        if banded:
            plots.band(ax, x, line.lower, line.upper, colour)
        elif marked:
            ax.vlines(x, line.lower, line.upper, color=colour, linewidth=0.8, alpha=0.6)
    for line in null._split(*labels, along=along) if null else ():
        # Where each group has its own null model, that takes the colour of the group's first line.
        cell = line.title.removeprefix(line.score[0])
        own = [colour for each, colour in colours.items() if cell and each.endswith(cell)]
        plots.guide(ax, line[along], line.estimate, plots.literal(line.title), "--", *own[:1])
    if result._chance is not None:
        plots.guide(ax, lines[0][along][[0, -1]], [result._chance] * 2)
    # Autoscaling stays on, for any result that is drawn on these axes later.
    ax.set_ylim(*_possible(result, ax.get_ylim()), auto=None)
    return plots.legend(ax)


def _forest(result: Table, ax: "Axes", null: Table | None) -> "Axes":
    """With groups, each score's groups lie together under its name."""
    labels = result._row_labels
    scores = result._split("score") + (null._split("score") if null else [])
    horizons = [] if "time" in labels else _some_horizons(result, _HORIZONS_IN_FOREST)
    names: list[str] = []
    headings = []
    for k, score in enumerate(scores):
        if "group" in labels:
            headings.append(len(names))
            names.append(score.title)
        rows = score._split(*(labels[1:] if "group" in labels else labels))
        places = len(names) + np.arange(len(rows))
        names += [row.title for row in rows]
        if len(horizons) < 2:
            values = np.transpose([_values(row)[:, 0] for row in rows])
            plots.forest(ax, places, values, plots.colour(k if len(scores) <= _MOST_LINES else 0))
            continue
        for j, horizon in enumerate(horizons):
            shift = _ROW_SHARE * (j / (len(horizons) - 1) - 0.5)
            values = np.transpose([_values(row._where(**horizon._only))[:, 0] for row in rows])
            plots.forest(ax, places + shift, values, plots.colour(j), horizon.title)
    _name_rows(result, ax, names, headings)
    return plots.legend(ax) if len(horizons) > 1 else ax


def _name_rows(result: Table, ax: "Axes", names: list[str], headings: list[int]) -> "Axes":
    plots.forest_rows(ax, names)
    for place in headings:
        ax.get_yticklabels()[place].set_fontweight("bold")
    if result._chance is not None:
        plots.guide(ax, [result._chance] * 2, ax.get_ylim())
    ax.set_xlim(*_possible(result, ax.get_xlim()), auto=None)
    return ax


def _possible(result: Table, limits: tuple[float, float]) -> Floats:
    """The axis of a share ends at 0 and 1, where a margin would take it past them."""
    is_share = result._chance in (None, 0.5) and not (np.abs(_values(result) - 0.5) > 0.5).any()
    return np.clip(limits, 0, 1) if is_share else np.array(limits)


def _some_horizons(result: Table, most: int) -> list[Table]:
    """Up to `most` of them, spread from the first to the last."""
    horizons = sorted(result._split("time"), key=lambda horizon: horizon.time[0])
    places = np.linspace(0, len(horizons) - 1, most).round().astype(int)
    return [horizons[h] for h in np.unique(places)]


def _histogram(result: Table, ax: "Axes") -> "Axes":
    estimate = result._data["estimate"]
    edges = np.histogram_bin_edges(estimate[np.isfinite(estimate)], 50)
    for horizon in _some_horizons(result, _MOST_LINES):
        counts = np.histogram(horizon.estimate, edges)[0]
        plots.series(ax, edges.repeat(2)[1:-1], counts.repeat(2), horizon.title)
    return plots.legend(ax)


def volcano(result: Table, ax: "Axes | None", top: int) -> "Axes":
    """A scan's p-values against its estimates."""
    cells, chance = result._split(*result._row_labels[1:], "time"), result._chance or 0
    drawn = plots.panels(ax, len(cells))
    for cell, own in zip(cells, drawn, strict=True):
        rows = cell._data
        plots.axes(own, result.title, "−log₁₀ p")
        plots.title(own, heading(f"{len(rows['score']):,} markers", rows, result.definitions))
        x, y = rows["estimate"], -np.log10(rows["p_value"].clip(1e-300))
        hit = rows["q_value"] < _DISCOVERY
        for kept, colour in (~hit, plots.GREY), (hit, plots.colour(0)):
            label = f"q < {_DISCOVERY} ({hit.sum():,})" if kept is hit else None
            # Drawn one by one, 20,000 points would make a slow and heavy SVG or PDF.
            own.plot(x[kept], y[kept], ".", c=colour, ms=4, label=label, rasterized=len(x) > 2_000)
        own.axvline(chance, linestyle=":", color=plots.GREY, linewidth=1)
        if chance == 1:
            plots.ratio_axis(own)
        own.set_ylim(bottom=0)
        best = np.argsort(-(y + 0 * x))[: min(top, np.isfinite(x + y).sum())]
        _name_markers(own, rows["score"][best].tolist(), x[best], y[best], chance)
        plots.legend(own)
    return drawn[0]


def _name_markers(ax: "Axes", names: list[str], x: Floats, y: Floats, chance: float) -> None:
    """In a margin on each side, from the top down, so that no name covers a point or another."""
    names = [n if len(n) <= _LONGEST_NAME else n[: _LONGEST_NAME - 1] + "…" for n in names]
    inches = _CHARACTER * max(map(len, names), default=0) + 0.2
    margin = min(inches / (plots._inches(ax)[0] - 0.8), 0.35)
    ax.set_xmargin(margin / (1 - 2 * margin))
    for right in True, False:
        side, height = np.flatnonzero((x > chance) == right), 1 - _LINE / 2
        for below, k in zip(range(len(side), 0, -1), side, strict=True):
            height = min(max(y[k] / ax.get_ylim()[1], _LINE * below), height)
            ax.annotate(
                plots.literal(names[k]),
                (x[k], y[k]),
                (1.04 - margin if right else margin - 0.04, height),
                textcoords="axes fraction",
                arrowprops=_LEADER | {"relpos": (not right, 0.5)},
                fontsize="x-small",
                horizontalalignment="left" if right else "right",
                verticalalignment="center",
            )
            height -= _LINE
