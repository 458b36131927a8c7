"""Drawing primitives. Each takes axes, and matplotlib is imported only when they are missing."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._base.types import Array, Floats
from survroc._io.text import printable
from survroc._results.figures import SQUARE, WIDE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart, then Tol's wine.
# Dashes serve print in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255")
_DASHES = ("-", "--", "-.", ":")
_GREY = "#777777"
_MOST_POINTS = 1_500
_SERIES = "survroc-series"
# More bands than this are a smear.
MOST_BANDS = 3
_MOST_IN_A_CORNER = 5
_INCHES_PER_ROW = 0.26


def axes(
    ax: "Axes | None", x_label: str, y_label: str, *, square: bool = False, rows: int = 0
) -> "Axes":
    """A new figure is as tall as the `rows` of a forest need."""
    if ax is None:
        from matplotlib import pyplot

        size = (WIDE[0], 1.2 + _INCHES_PER_ROW * rows) if rows else SQUARE if square else WIDE
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    elif not hasattr(ax, "fill_between"):
        raise TypeError(f"`ax` must be matplotlib axes or None, got {type(ax).__name__}.")
    ax.set(xlabel=literal(x_label), ylabel=literal(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    if square:
        ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    return ax


def literal(text: str) -> str:
    """Keep `$` from starting a formula, and a leading `_` from hiding a legend entry."""
    return (" " if text.startswith("_") else "") + printable(text).replace("$", r"\$")


def time_text(time: float, unit: str | None) -> str:
    if not unit:
        return f"{time:g}"
    return f"{time:g} {unit.removesuffix('s') if time == 1 else unit}"


def cell_name(labels: Mapping[str, Array], row: int) -> str:
    """A row's group, landmark and so on. A bare number would not say which it is."""
    return ", ".join(
        f"{name} {each[row]:g}" if each.dtype.kind in "iuf" else str(each[row])
        for name, each in labels.items()
    )


def row_names(scores: Sequence[str], labels: Mapping[str, Array]) -> list[str]:
    return [", ".join(filter(None, [name, cell_name(labels, k)])) for k, name in enumerate(scores)]


def series(ax: "Axes", x: Array, y: Array, label: str, **style: Any) -> str:
    """Draw a line in the next colour, which is returned."""
    count = sum(line.get_gid() == _SERIES for line in ax.lines)
    colour = COLOURS[count % len(COLOURS)]
    style = {"color": colour, "linestyle": _DASHES[count % len(_DASHES)], **style}
    keep = thinned(x, y)
    ax.plot(x[keep], y[keep], label=literal(label), gid=_SERIES, linewidth=1.6, **style)
    return colour


def band(ax: "Axes", x: Array, lower: Array, upper: Array, colour: str) -> None:
    ax.fill_between(x, lower, upper, color=colour, alpha=0.15, linewidth=0)


def whiskers(ax: "Axes", x: Array, y: Array, lower: Array, upper: Array, colour: str) -> None:
    ax.vlines(x, lower, upper, color=colour, linewidth=1)
    ax.plot(x, y, "o", color=colour, markersize=4)


def guide(
    ax: "Axes", x: Any, y: Any, label: str | None = None, dashes: str = ":", colour: str = _GREY
) -> None:
    """A reference line, drawn once however many results share the axes."""
    gid = f"survroc-guide-{label}"
    if not any(line.get_gid() == gid for line in ax.lines):
        ax.plot(x, y, dashes, color=colour, linewidth=1, label=label, gid=gid, zorder=1)


def legend(ax: "Axes", where: Any = "best") -> "Axes":
    """Many entries get smaller text and, unless they have a corner, room above the lines."""
    count = len(ax.get_legend_handles_labels()[1])
    many, columns = count > _MOST_IN_A_CORNER, 1
    if many and where == "best":
        where, columns = "upper center", 2
        low, high = ax.dataLim.intervaly
        if high > low:
            ax.set_ylim(top=high + (high - low) * 0.075 * (1 + (count + 1) // columns))
    ax.legend(loc=where, ncols=columns, frameon=False, fontsize="x-small" if many else "small")
    return ax


def forest(
    ax: "Axes",
    names: Sequence[str],
    estimate: Floats,
    lower: Floats,
    upper: Floats,
    *,
    colour: str = COLOURS[0],
    shift: float = 0,
    label: str = "",
) -> None:
    """Labelled estimates share their rows, so they are smaller, and are moved by `shift`."""
    places, size = np.arange(len(names)), 0.6 if label else 1
    ax.hlines(places + shift, lower, upper, color=colour, linewidth=1.6 * size)
    ax.plot(estimate, places + shift, "o", color=colour, markersize=6 * size, label=literal(label))
    ax.set_yticks(places, [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def with_interval(estimate: float, lower: float, upper: float, level: float) -> str:
    if np.isnan(estimate):
        return "undefined"
    limits = "" if np.isnan(lower) else f" ({100 * level:g}% CI {lower:.3f} to {upper:.3f})"
    return f"{estimate:.3f}{limits}"


def thinned(x: Array, y: Array, most: int = _MOST_POINTS) -> Array:
    """Points evenly spaced along the line, as many as the eye can tell apart."""
    if len(x) <= most:
        return np.arange(len(x))
    steps = [np.nan_to_num(np.abs(np.diff(v, prepend=v[0]))) for v in (x, y)]
    length = np.cumsum(sum(step / (step.sum() or 1) for step in steps))
    after = length.searchsorted(np.linspace(0, length[-1], most // 2))
    # Keeping the point before each too preserves the corners of long straight runs.
    return np.unique(np.r_[after, after - 1, len(x) - 1].clip(0, len(x) - 1))
