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
# As shares of the axes: the width kept for names on each side, and the height of one name.
_MARGIN, _LINE = 0.2, 0.055


def draw(result: Estimates, ax: "Axes | None", top: int) -> "Axes":
    data = result._data
    keys = zip(*(data[name].tolist() for name in ("time", *result.labels)), strict=True)
    places: dict[object, int] = {}
    panel = np.array([places.setdefault(key, len(places)) for key in keys])
    drawn = plots.panels(ax, len(places))
    for place, own in enumerate(drawn):
        rows = {name: column[panel == place] for name, column in data.items()}
        plots.axes(own, result.title, "−log₁₀ p")
        plots.title(own, heading(f"{len(rows['score']):,} markers", rows, result.definitions))
        x, y = rows["estimate"], -np.log10(rows["p_value"].clip(1e-300))
        hit = rows["q_value"] < _DISCOVERY
        for kept, colour in (~hit, plots.GREY), (hit, plots.colour(0)):
            label = f"q < {_DISCOVERY} ({hit.sum():,})" if kept is hit else None
            # Drawn one by one, 20,000 points would make a slow and heavy SVG or PDF.
            style = {"color": colour, "alpha": 0.6, "label": label, "rasterized": len(x) > 2_000}
            own.plot(x[kept], y[kept], ".", markersize=4, **style)
        own.axvline(result._chance or 0, linestyle=":", color=plots.GREY, linewidth=1)
        if result._chance == 1:
            ratio_axis(own)
        own.set_xmargin(_MARGIN / (1 - 2 * _MARGIN))
        own.set_ylim(bottom=0)
        best = np.argsort(-(y + 0 * x))[: min(top, np.isfinite(x + y).sum())]
        for right in True, False:
            side = best[(x[best] > (result._chance or 0)) == right]
            _name(own, rows["score"][side], x[side], y[side], right)
        plots.legend(own)
    return drawn[0]


def _name(ax: "Axes", names: Floats, x: Floats, y: Floats, right: bool) -> None:
    """In a column at the edge, from the top down, so that no name covers a point or another."""
    height = 1 - _LINE / 2
    for k, name in enumerate(map(str, names)):
        height = min(max(y[k] / ax.get_ylim()[1], _LINE * (len(names) - k)), height)
        short = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
        line = {
            "arrowstyle": "-",
            "color": plots.GREY,
            "linewidth": 0.4,
            "relpos": (not right, 0.5),
        }
        ax.annotate(
            plots.literal(short),
            (x[k], y[k]),
            (0.99 if right else 0.01, height),
            textcoords="axes fraction",
            arrowprops=line,
            fontsize="x-small",
            horizontalalignment="right" if right else "left",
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
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
