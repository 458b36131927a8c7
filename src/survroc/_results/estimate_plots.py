"""The plots of `Estimates`: lines over time, a forest, or a histogram."""

from typing import TYPE_CHECKING

import numpy as np

from survroc._results import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from survroc._results.estimates import Estimates

_MOST_LINES, _MOST_IN_FOREST, _MOST_MARKED = 12, 40, 12


def draw(result: "Estimates", ax: "Axes | None") -> "Axes":
    one_horizon = len(result.times) == 1
    if len(result.names) > (_MOST_IN_FOREST if one_horizon else _MOST_LINES):
        return _histogram(result, plots.axes(ax, result.measure, "Number of scores"))
    if not one_horizon:
        return _over_time(result, plots.axes(ax, "Horizon", result.measure))
    ax = plots.axes(ax, f"{result.measure} at {result.times[0]:g}", "")
    plots.forest(ax, _names(result), result.estimate[:, 0], result.lower[:, 0], result.upper[:, 0])
    if result._chance is not None:
        plots.guide(ax, [result._chance] * 2, ax.get_ylim())
    return ax


def _names(result: "Estimates") -> list[str]:
    return [
        ", ".join(map(str, row)) for row in zip(result.names, *result.labels.values(), strict=True)
    ]


def _over_time(result: "Estimates", ax: "Axes") -> "Axes":
    order = result.times.argsort()
    times, marker = result.times[order], "o" if len(order) <= _MOST_MARKED else ""
    for k, name in enumerate(_names(result)):
        colour = plots.series(ax, times, result.estimate[k, order], name, marker=marker, ms=4)
        plots.band(ax, times, result.lower[k, order], result.upper[k, order], colour)
    if result._chance is not None:
        plots.guide(ax, times[[0, -1]], [result._chance] * 2)
    return plots.legend(ax)


def _histogram(result: "Estimates", ax: "Axes") -> "Axes":
    edges = np.histogram_bin_edges(result.estimate[np.isfinite(result.estimate)], 50)
    for h in np.unique(np.linspace(0, len(result.times) - 1, len(plots.COLOURS)).astype(int)):
        counts = np.histogram(result.estimate[:, h], edges)[0]
        plots.series(ax, edges.repeat(2)[1:-1], counts.repeat(2), f"at {result.times[h]:g}")
    return plots.legend(ax)
