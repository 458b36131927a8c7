"""The plots of `Estimates`: lines over time or landmarks, a forest, or a histogram."""

from typing import TYPE_CHECKING

import numpy as np

from survroc._base.messages import by_code
from survroc._base.types import Array, Floats
from survroc._measures.brier import NullBrier
from survroc._results import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from survroc._results.estimates import Estimates, MetaAnalysis

_MOST_LINES, _MOST_IN_FOREST, _MOST_MARKED = len(plots.COLOURS), 120, 12
# A forest of several horizons shows this many, spread over this share of a row's height.
_HORIZONS_IN_FOREST, _ROW_SHARE = 4, 0.6
# Estimates at one time are set apart by this share of the axis, so that their limits show.
_DODGE = 0.008


def draw(result: "Estimates", ax: "Axes | None", null: "Estimates | None" = None) -> "Axes":
    """`null` holds the values of a model that knows nothing, where they vary."""
    landmarks = result.labels.get("landmark")
    if landmarks is not None and landmarks.dtype != object and np.ptp(landmarks) > 0:
        lines = _by_landmark(result)
        if len(lines) <= _MOST_LINES:
            several = len(result.times) > 1
            ax = plots.axes(ax, _axis("Landmark", result), _title(result, with_horizon=not several))
            return _lines(result, ax, lines, _by_landmark(null) if null else [])
    if len(result.names) > _MOST_IN_FOREST:
        return _histogram(result, plots.axes(ax, result.measure, "Number of estimates"))
    if len(result.times) == 1 or len(result.names) > _MOST_LINES:
        return _forest([result, null] if null else [result], ax)
    ax = plots.axes(ax, _axis("Horizon", result), result.measure)
    return _lines(result, ax, _by_horizon(result), _by_horizon(null) if null else [])


def draw_pooled(pooled: "MetaAnalysis", ax: "Axes | None") -> "Axes":
    """Each row's groups, then their pooled diamond on its prediction interval."""
    groups, (rows, horizons) = pooled.groups, pooled.estimate.shape
    count = len(groups.names) // rows if groups else 0
    if not groups or (count + 2) * pooled.estimate.size > _MOST_IN_FOREST:
        return draw(pooled, ax)
    titles = plots.row_names(pooled.names, pooled.labels)
    names: list[str] = []
    values, diamonds = [], {}
    for k, h in np.ndindex(rows, horizons):
        if pooled.estimate.size > 1:
            names.append(titles[k] + f" at {_time(pooled, h)}" * (horizons > 1))
            values.append(np.full((3, 1), np.nan))
        own = np.arange(count) * rows + k
        names += map(str, groups.labels["group"][own])
        diamonds[len(names)] = k, h
        spread = pooled.i_squared[k, h]
        names.append("Pooled" + f" (I² = {spread:.0%})" * bool(spread == spread))
        values += [_values(groups)[:, own, h], np.full((3, 1), np.nan)]
    ax = plots.axes(ax, _title(groups, horizons == 1), "", rows=len(names) + 2)
    plots.forest(ax, names, *np.concatenate(values, axis=1))
    for place, (k, h) in diamonds.items():
        centre, lower, upper = _values(pooled)[:, k, h]
        ends = pooled.prediction_lower[k, h], pooled.prediction_upper[k, h]
        first = (k, h) == (0, 0)
        ax.plot(
            ends, [place] * 2, "|-", color=plots.COLOURS[1], label="Prediction interval" * first
        )
        corners = [lower, centre, upper, centre], place + np.array([0, 0.35, 0, -0.35])
        ax.fill(*corners, color="#000000", zorder=3, label="Pooled, with limits" * first)
        if pooled.estimate.size > 1:
            ax.get_yticklabels()[place - count - 1].set_fontweight("bold")
    _mark_chance(pooled, ax)
    return _legend_below(ax, len(names))


Line = tuple[str, Floats, Floats]


def _values(result: "Estimates") -> Floats:
    return np.array([result.estimate, result.lower, result.upper])


def _by_horizon(result: "Estimates") -> list[Line]:
    order, values = result.times.argsort(), _values(result)
    names = plots.row_names(result.names, result.labels)
    return [(name, result.times[order], values[:, k, order]) for k, name in enumerate(names)]


def _by_landmark(result: "Estimates") -> list[Line]:
    labels = dict(result.labels)
    landmarks, values = labels.pop("landmark"), _values(result)
    names = np.array(plots.row_names(result.names, labels), object)
    lines = []
    for name in dict.fromkeys(names):
        own: Array = np.flatnonzero(names == name)
        own = own[landmarks[own].argsort()]
        for h in range(len(result.times)):
            label = name + f", next {_time(result, h)}" * (len(result.times) > 1)
            lines.append((label, landmarks[own], values[:, own, h]))
    return lines


def _lines(result: "Estimates", ax: "Axes", lines: list[Line], null: list[Line]) -> "Axes":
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
    if result._chance is not None:
        plots.guide(ax, lines[0][1][[0, -1]], [result._chance] * 2)
    return plots.legend(ax)


def _forest(results: list["Estimates"], ax: "Axes | None") -> "Axes":
    """With groups, each score's groups lie together under its name. Horizons are colours."""
    first, names, values, headings = results[0], [], [], []
    for result in results:
        scores = np.array(result.names, object)
        if "group" not in result.labels:
            names += plots.row_names(result.names, result.labels)
            values.append(_values(result))
            continue
        for score in dict.fromkeys(result.names):
            own = np.flatnonzero(scores == score)
            headings.append(len(names))
            names += [score, *(plots.cell_name(result.labels, k) for k in own.tolist())]
            values += [np.full((3, 1, len(first.times)), np.nan), _values(result)[:, own]]
    horizons, every = _spread(first.times, _HORIZONS_IN_FOREST), np.concatenate(values, axis=1)
    several = len(horizons) > 1
    ax = plots.axes(ax, _title(first, not several), "", rows=len(names))
    for k, h in enumerate(horizons):
        shift = _ROW_SHARE * (k / (len(horizons) - 1) - 0.5) if several else 0
        label = f"at {_time(first, h)}" * several
        plots.forest(ax, names, *every[..., h], colour=plots.COLOURS[k], shift=shift, label=label)
    if several:
        _legend_below(ax, len(names))
    for place in headings:
        ax.get_yticklabels()[place].set_fontweight("bold")
    return _mark_chance(first, ax)


def _legend_below(ax: "Axes", rows: int) -> "Axes":
    ax.set_ylim(rows + max(0.9, rows / 15), -0.5)
    ax.legend(loc="lower center", ncols=4, frameon=False, fontsize="small", borderaxespad=0)
    return ax


def _spread(times: Floats, most: int) -> Array:
    """The places of up to `most` of the horizons, from the first to the last."""
    places = np.unique(np.linspace(0, len(times) - 1, most).round().astype(int))
    return np.asarray(times.argsort()[places])


def _mark_chance(result: "Estimates", ax: "Axes") -> "Axes":
    if result._chance is not None:
        plots.guide(ax, [result._chance] * 2, ax.get_ylim())
    return ax


def _histogram(result: "Estimates", ax: "Axes") -> "Axes":
    edges = np.histogram_bin_edges(result.estimate[np.isfinite(result.estimate)], 50)
    for h in _spread(result.times, len(plots.COLOURS)):
        counts = np.histogram(result.estimate[:, h], edges)[0]
        plots.series(ax, edges.repeat(2)[1:-1], counts.repeat(2), f"at {_time(result, h)}")
    return plots.legend(ax)


def _time(result: "Estimates", h: int) -> str:
    return plots.time_text(result.times[h], result.definitions.unit)


def _axis(name: str, result: "Estimates") -> str:
    return name + f" ({result.definitions.unit})" * bool(result.definitions.unit)


def _title(result: "Estimates", with_horizon: bool) -> str:
    """The measure, with its one horizon or the span of its integral."""
    if not with_horizon:
        return result.measure
    spans = [each.fields for note in result.note.flat if (each := by_code(note).get("integrated"))]
    if spans:
        first = min(span["first"] for span in spans)
        return f"{result.measure}, {first:g} to {_time(result, 0)}"
    when = "over the next" if "landmark" in result.labels else "at"
    return f"{result.measure} {when} {_time(result, 0)}"
