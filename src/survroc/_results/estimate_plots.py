"""The plots of estimates: lines over time or thresholds, a forest, a histogram or a volcano."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from survroc._base.types import Array, Floats
from survroc._measures.brier import NullBrier
from survroc._results import plots
from survroc._results.captions import cell_name, heading, row_names, time_text
from survroc._results.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINES, _MOST_IN_FOREST, _MOST_MARKED = len(plots.COLOURS), 120, 12
# A forest of several horizons shows this many, spread over this share of a row's height.
_HORIZONS_IN_FOREST, _ROW_SHARE = 4, 0.6
# Estimates at one time are set apart by this share of the axis, so that their limits show.
_DODGE = 0.008
_DISCOVERY = 0.05
_LONGEST_NAME = 18
_LEADER = {"arrowstyle": "-", "color": plots.GREY, "linewidth": 0.4}
# The width of a name's character in inches, and the height of a name as a share of the axes.
_CHARACTER, _LINE = 0.07, 0.055


class Drawn(NamedTuple):
    """What a plot needs of a result.

    `values` holds the estimates and their two limits, each shaped (rows, times). `when` words the
    horizons, and `chance` is the value of a score that knows nothing.
    """

    measure: str
    when: str
    names: tuple[str, ...]
    labels: Mapping[str, Array]
    times: Floats
    values: Floats
    unit: str | None
    chance: float | None

    def axis(self, name: str) -> str:
        return name + f" ({self.unit})" * bool(self.unit)

    def at(self, h: int) -> str:
        return f"at {time_text(self.times[h], self.unit)}"

    def row_names(self) -> list[str]:
        return row_names(self.names, self.labels, self.unit)

    @property
    def title(self) -> str:
        return f"{self.measure} {self.when}" if len(self.times) == 1 else self.measure


class _Line(NamedTuple):
    name: str
    x: Floats
    values: Floats


def draw(result: Drawn, ax: "Axes | None", null: Drawn | None = None) -> "Axes":
    """`null` holds the values of a model that knows nothing, where they vary."""
    for name in ("threshold", "specificity", "landmark"):
        along = result.labels.get(name)
        if along is None or along.dtype == object or np.ptp(along) == 0:
            continue
        if len(lines := _along_label(result, name)) <= _MOST_LINES:
            x_label = result.axis("Landmark") if name == "landmark" else name.capitalize()
            ax = plots.axes(ax, x_label, result.title)
            return _lines(result, ax, lines, _along_label(null, name) if null else [])
    if len(result.names) > _MOST_IN_FOREST:
        return _histogram(result, plots.axes(ax, result.measure, "Number of estimates"))
    if len(result.times) == 1 or len(result.names) > _MOST_LINES:
        return _forest([result, null] if null else [result], ax)
    ax = plots.axes(ax, result.axis("Horizon"), result.measure)
    return _lines(result, ax, _along_horizons(result), _along_horizons(null) if null else [])


def draw_pooled(
    pooled: Drawn, groups: Drawn, i_squared: Floats, prediction: Floats, ax: "Axes | None"
) -> "Axes":
    """Each row's groups, then their pooled diamond on its `prediction` interval."""
    rows, horizons = i_squared.shape
    count, several = len(groups.names) // rows, i_squared.size > 1
    if (count + 2) * i_squared.size > _MOST_IN_FOREST:
        return draw(pooled, ax)
    named = groups._replace(measure=f"{pooled.names[0]}: {groups.measure}")
    ax = plots.axes(ax, (groups if several or pooled.names[0] == "score" else named).title, "")
    titles, scores = pooled.row_names(), list(dict.fromkeys(pooled.names))
    names: list[str] = []
    headings = []
    for k, h in np.ndindex(rows, horizons):
        if several:
            headings.append(len(names))
            names.append(titles[k] + f" {pooled.at(h)}" * (horizons > 1))
        own, colour = np.arange(count) * rows + k, plots.colour(scores.index(pooled.names[k]))
        plots.forest(ax, len(names) + np.arange(count), groups.values[:, own, h], colour)
        names += map(str, groups.labels["group"][own])
        (centre, lower, upper), place, first = pooled.values[:, k, h], len(names), k == h == 0
        label = "Prediction interval" * first
        ax.plot(prediction[:, k, h], [place] * 2, "|-", color=plots.GREY, label=label)
        corners = [lower, centre, upper, centre], place + np.array([0, 0.35, 0, -0.35])
        ax.fill(*corners, color="#000000", zorder=3, label="Pooled, with limits" * first)
        spread = i_squared[k, h]
        names.append("Pooled" + f" (I² = {spread:.0%})" * bool(spread == spread))
    return plots.legend(_name_rows(pooled, ax, names, headings))


def _along_horizons(result: Drawn) -> list[_Line]:
    order, names = result.times.argsort(), result.row_names()
    return [_Line(n, result.times[order], result.values[:, k, order]) for k, n in enumerate(names)]


def _along_label(result: Drawn, label: str) -> list[_Line]:
    others = dict(result.labels)
    x, names = others.pop(label), np.array(row_names(result.names, others, result.unit), object)
    lines = []
    for name in dict.fromkeys(names):
        own: Array = np.flatnonzero(names == name)
        own = own[x[own].argsort()]
        for h in range(len(result.times)):
            horizon = f" {result.at(h)}" * (len(result.times) > 1)
            lines.append(_Line(name + horizon, x[own], result.values[:, own, h]))
    return lines


def _lines(result: Drawn, ax: "Axes", lines: list[_Line], null: list[_Line]) -> "Axes":
    """A few lines get bands. Many get whiskers, side by side, at no more times than fit."""
    colours = {}
    for k, (name, x, (estimate, lower, upper)) in enumerate(lines):
        marked, banded = len(x) <= _MOST_MARKED, len(lines) <= plots.MOST_BANDS
        if marked and not banded:
            x = x + (k - (len(lines) - 1) / 2) * _DODGE * np.ptp(x)
        colour = colours[name] = plots.series(ax, x, estimate, name, marker="o" * marked, ms=4)
        if banded:
            plots.band(ax, x, lower, upper, colour)
        elif marked:
            ax.vlines(x, lower, upper, color=colour, linewidth=0.8, alpha=0.6)
    for name, x, values in null:
        # Where each group has its own null model, that takes the colour of the group's first line.
        cell = name.removeprefix(NullBrier.name)
        own = [colour for each, colour in colours.items() if cell and each.endswith(cell)]
        plots.guide(ax, x, values[0], plots.literal(name), "--", *own[:1])
    if result.chance is not None:
        plots.guide(ax, lines[0].x[[0, -1]], [result.chance] * 2)
    # Autoscaling stays on, for any result that is drawn on these axes later.
    ax.set_ylim(*_possible(result, ax.get_ylim()), auto=None)
    return plots.legend(ax)


def _forest(results: list[Drawn], ax: "Axes | None") -> "Axes":
    """With groups, each score's groups lie together under its name."""
    first, headings = results[0], []
    names: list[str] = []
    ax, horizons = plots.axes(ax, first.title, ""), _spread(first.times, _HORIZONS_IN_FOREST)
    scores = [(result, score) for result in results for score in dict.fromkeys(result.names)]
    for k, (result, score) in enumerate(scores):
        own = [row for row, name in enumerate(result.names) if name == score]
        labels = [cell_name(result.labels, row, result.unit) for row in own]
        if "group" in result.labels:
            headings.append(len(names))
            names.append(score)
        else:
            labels = [", ".join(filter(None, [score, label])) for label in labels]
        places, values = len(names) + np.arange(len(own)), result.values[:, own]
        names += labels
        if len(horizons) == 1:
            colour = plots.colour(k if len(scores) <= _MOST_LINES else 0)
            plots.forest(ax, places, values[..., horizons[0]], colour)
            continue
        for j, h in enumerate(horizons):
            shift = _ROW_SHARE * (j / (len(horizons) - 1) - 0.5)
            plots.forest(ax, places + shift, values[..., h], plots.colour(j), first.at(h))
    _name_rows(first, ax, names, headings)
    return plots.legend(ax) if len(horizons) > 1 else ax


def _name_rows(result: Drawn, ax: "Axes", names: list[str], headings: list[int]) -> "Axes":
    plots.forest_rows(ax, names)
    for place in headings:
        ax.get_yticklabels()[place].set_fontweight("bold")
    if result.chance is not None:
        plots.guide(ax, [result.chance] * 2, ax.get_ylim())
    ax.set_xlim(*_possible(result, ax.get_xlim()), auto=None)
    return ax


def _possible(result: Drawn, limits: tuple[float, float]) -> Floats:
    """The axis of a share ends at 0 and 1, where a margin would take it past them."""
    is_share = result.chance in (None, 0.5) and not (np.abs(result.values - 0.5) > 0.5).any()
    return np.clip(limits, 0, 1) if is_share else np.array(limits)


def _spread(times: Floats, most: int) -> Array:
    """The places of up to `most` of the horizons, from the first to the last."""
    places = np.unique(np.linspace(0, len(times) - 1, most).round().astype(int))
    return np.asarray(times.argsort()[places])


def _histogram(result: Drawn, ax: "Axes") -> "Axes":
    estimate = result.values[0]
    edges = np.histogram_bin_edges(estimate[np.isfinite(estimate)], 50)
    for h in _spread(result.times, _MOST_LINES):
        counts = np.histogram(estimate[:, h], edges)[0]
        plots.series(ax, edges.repeat(2)[1:-1], counts.repeat(2), result.at(h))
    return plots.legend(ax)


def volcano(result: Table, chance: float | None, ax: "Axes | None", top: int) -> "Axes":
    """A scan's p-values against its estimates."""
    data = result._data
    # Rows come cell by cell, and then marker by marker, with the horizon changing fastest.
    horizons, markers = len(result.times), len(set(result.names))
    row = np.arange(len(data["score"]))
    panel = row // (markers * horizons) * horizons + row % horizons
    drawn = plots.panels(ax, panel[-1] + 1)
    for place, own in enumerate(drawn):
        rows = {name: column[panel == place] for name, column in data.items()}
        plots.axes(own, result.title, "−log₁₀ p")
        plots.title(own, heading(f"{len(rows['score']):,} markers", rows, result.definitions))
        x, y = rows["estimate"], -np.log10(rows["p_value"].clip(1e-300))
        hit = rows["q_value"] < _DISCOVERY
        for kept, colour in (~hit, plots.GREY), (hit, plots.colour(0)):
            label = f"q < {_DISCOVERY} ({hit.sum():,})" if kept is hit else None
            # Drawn one by one, 20,000 points would make a slow and heavy SVG or PDF.
            own.plot(x[kept], y[kept], ".", c=colour, ms=4, label=label, rasterized=len(x) > 2_000)
        own.axvline(chance or 0, linestyle=":", color=plots.GREY, linewidth=1)
        if chance == 1:
            plots.ratio_axis(own)
        own.set_ylim(bottom=0)
        best = np.argsort(-(y + 0 * x))[: min(top, np.isfinite(x + y).sum())]
        _name(own, rows["score"][best].tolist(), x[best], y[best], chance or 0)
        plots.legend(own)
    return drawn[0]


def _name(ax: "Axes", names: list[str], x: Floats, y: Floats, chance: float) -> None:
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
