"""A scan's p-values against its estimates."""

from typing import TYPE_CHECKING

import numpy as np

from survroc._base.types import Floats
from survroc._results import plots
from survroc._results.captions import heading
from survroc._results.estimates import Estimates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DISCOVERY = 0.05
_LONGEST_NAME = 18
_LEADER = {"arrowstyle": "-", "color": plots.GREY, "linewidth": 0.4}
# The width of a name's character in inches, and the height of a name as a share of the axes.
_CHARACTER, _LINE = 0.07, 0.055


def draw(result: Estimates, ax: "Axes | None", top: int) -> "Axes":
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
        own.axvline(result._chance or 0, linestyle=":", color=plots.GREY, linewidth=1)
        if result._chance == 1:
            ratio_axis(own)
        own.set_ylim(bottom=0)
        best = np.argsort(-(y + 0 * x))[: min(top, np.isfinite(x + y).sum())]
        _name(own, rows["score"][best].tolist(), x[best], y[best], result._chance or 0)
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


def ratio_axis(ax: "Axes") -> None:
    """A logarithmic x axis with plain numbers, as for hazard ratios."""
    from matplotlib import ticker

    ax.set_xscale("log")
    span = ax.dataLim.x1 / ax.dataLim.x0
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1,) if span > 300 else (1, 2, 5)))
    if span < 5:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(8, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
