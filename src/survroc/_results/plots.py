"""What every plot is made of, and figures as files. matplotlib is imported only when needed."""

import io
import math
import os
import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._base.limits import Limit
from survroc._base.types import Array, Floats
from survroc._io.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANELS = Limit(12, "panels in one plot", "Plot fewer horizons, scores or groups at a time.")
# Okabe and Ito's palette, which colour-blind readers can tell apart, then Tol's wine.
# Dashes serve print in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255")
_DASHES = ("-", "--", "-.", ":")
GREY = "#777777"
# More bands than this are a smear.
MOST_BANDS = 3
_MOST_POINTS, _MOST_TEXT_LINES, _PANELS_ACROSS = 600, 6, 3
# In inches: the width of a figure and of a panel, of a character, and the height of a line of text.
_WIDTH, _PANEL_WIDTH, _CHARACTER, _TEXT_LINE = 5.6, 4.4, 0.085, 0.17
# A plot's height as a share of its width, unless it is square.
_FLAT = 0.72
# The room in points that the ticks and the label take beneath the axes.
_BENEATH_AXES = 34
# Marks the lines that have taken a colour, and the figures whose size is ours to change.
_SERIES, _OURS = "survroc-series", "survroc-figure"

# Without a date or a random salt, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": {"CreationDate": None},
    "png": {},
}
# Journals ask for text that can be edited, and refuse Type 3 fonts.
_SETTINGS: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "survroc", "pdf.fonttype": 42}
# TeX may not be installed, and it would take the % and _ in labels for commands.
_SETTINGS["text.usetex"] = False
_LEGEND: dict[str, Any] = {"alignment": "left", "fontsize": "small", "title_fontsize": "small"}
_NO_GLYPH = "Glyph .* missing from font"


def figure_of(draw: Callable[["Axes"], object], width: float = _WIDTH) -> "Figure":
    """A figure of a result's `plot`, as tall as that needs. pyplot never learns of it."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_SETTINGS):
        figure = Figure(figsize=(width, _FLAT * width), layout="constrained", gid=_OURS)
        draw(figure.subplots())
    return figure


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that a file's name asks for."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _METADATA:
        raise ValueError(f"A figure's name must end in .svg, .pdf or .png, got {str(path)!r}.")
    return kind


def to_bytes(figure: "Figure", kind: str, dpi: int = 300) -> bytes:
    """The figure as a file of this `kind`: "svg", "pdf" or "png"."""
    from matplotlib import rc_context

    file = io.BytesIO()
    with rc_context(_SETTINGS), warnings.catch_warnings():
        if kind == "svg":  # Its text is drawn by the viewer, with the viewer's fonts.
            warnings.filterwarnings("ignore", _NO_GLYPH)
        figure.savefig(file, format=kind, dpi=dpi, metadata=_METADATA[kind])
    return file.getvalue()


def _given_or_new(ax: "Axes | None") -> "Axes":
    if ax is None:
        from matplotlib import pyplot

        size = _WIDTH, _FLAT * _WIDTH
        return pyplot.subplots(figsize=size, layout="constrained", gid=_OURS)[1]
    if not hasattr(ax, "fill_between"):
        raise TypeError(f"`ax` must be matplotlib axes or None, got {type(ax).__name__}.")
    return ax


def resize(ax: "Axes", height: float, width: float | None = None) -> None:
    """In inches. A figure that the user made keeps its size."""
    figure: Any = ax.figure
    if figure.get_gid() == _OURS:
        figure.set_size_inches(width or figure.get_figwidth(), height)


def _inches(ax: "Axes") -> Floats:
    """The width and height of the part of the figure that holds these axes and their text."""
    figure: Any = ax.figure
    size, place = figure.bbox.size / figure.dpi, ax.get_subplotspec()
    if place is None:
        return np.asarray(size)
    # The usual margins are about what the labels of a lone plot would take.
    return np.asarray(np.minimum(size, size * place.get_position(figure).size / 0.77))


def axes(ax: "Axes | None", x_label: str, y_label: str, *, square: bool = False) -> "Axes":
    ax = _given_or_new(ax)
    if square and len(ax.figure.axes) == 1 and not ax.has_data():
        resize(ax, _inches(ax)[0] - 0.05)
    width, height = _inches(ax) - 1
    ax.set(xlabel=wrapped(x_label, width), ylabel=wrapped(y_label, height))
    ax.spines[["top", "right"]].set_visible(False)
    if square:
        ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal", anchor="S")
    return ax


def panels(ax: "Axes | None", count: int, *, square: bool = False) -> list["Axes"]:
    """A grid of axes in the place of `ax`, which becomes the first."""
    PANELS.check(count)
    first = _given_or_new(ax)
    if count == 1:
        return [first]
    place, down = first.get_subplotspec(), math.ceil(count / _PANELS_ACROSS)
    if place is None:
        raise ValueError("Several panels need `ax` to be a subplot. Leave it out.")
    across = math.ceil(count / down)
    if len(first.figure.axes) == 1:
        resize(first, down * (_PANEL_WIDTH * (1 if square else _FLAT) + 0.2), across * _PANEL_WIDTH)
    grid = place.subgridspec(down, across)
    first.set_subplotspec(grid[0])
    return [first, *(first.figure.add_subplot(grid[p]) for p in range(1, count))]


def title(ax: "Axes", text: str) -> None:
    ax.set_title(wrapped(text, _inches(ax)[0] - 1), fontsize="medium")


def literal(text: str) -> str:
    """Keep `$` from starting a formula, and a leading `_` from hiding a legend entry."""
    return (" " if text.startswith("_") else "") + printable(text).replace("$", r"\$")


def wrapped(text: str, inches: float) -> str:
    """`literal` text, in lines that fit this width. Only a very long name loses its middle."""
    lines = textwrap.wrap(printable(text), max(12, int(inches / _CHARACTER)))
    if len(lines) > _MOST_TEXT_LINES:
        lines[_MOST_TEXT_LINES - 2 : -1] = [lines[_MOST_TEXT_LINES - 2][:-1] + "…"]
    return "\n".join(map(literal, lines))


def colour(place: int) -> str:
    """Ours, unless matplotlib's colours have been set, as the report's theme does."""
    from matplotlib import rcParams, rcParamsDefault

    cycle = rcParams["axes.prop_cycle"]
    chosen = cycle.by_key().get("color") if cycle != rcParamsDefault["axes.prop_cycle"] else None
    return str((chosen or COLOURS)[place % len(chosen or COLOURS)])


def series(ax: "Axes", x: Array, y: Array, label: str, **style: Any) -> str:
    """Draw a line in the next colour, which is returned."""
    count = sum(line.get_gid() == _SERIES for line in ax.lines)
    style = {"color": colour(count), "linestyle": _DASHES[count % len(_DASHES)], **style}
    keep = thinned(x, y)
    ax.plot(x[keep], y[keep], label=literal(label), gid=_SERIES, linewidth=1.6, **style)
    return str(style["color"])


def band(ax: "Axes", x: Array, lower: Array, upper: Array, colour: str) -> None:
    keep = thinned(x, lower + upper, _MOST_POINTS // 2)
    ax.fill_between(x[keep], lower[keep], upper[keep], color=colour, alpha=0.15, linewidth=0)


def guide(
    ax: "Axes", x: Any, y: Any, label: str | None = None, dashes: str = ":", colour: str = GREY
) -> None:
    """A reference line, drawn once however many results share the axes."""
    gid = f"survroc-guide-{label}"
    if not any(line.get_gid() == gid for line in ax.lines):
        ax.plot(x, y, dashes, color=colour, linewidth=1, label=label, gid=gid, zorder=1)


def legend(ax: "Axes", corner: Any = "best", title: str = "", room: float = 0) -> "Axes":
    """Beneath the axes and a further `room` in points, where it can cover no data.

    Only a figure with a layout engine makes space there. In any other it takes the `corner`.
    """
    from matplotlib.transforms import offset_copy

    entries = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    labels, handles = list(entries), list(entries.values())
    figure: Any = ax.get_figure(root=True)
    width = _inches(ax)[0] - 0.9
    longest = _CHARACTER * max(map(len, labels), default=0)
    style = _LEGEND | {"loc": corner}
    if figure.get_layout_engine():
        drop = _BENEATH_AXES + room + 72 * _TEXT_LINE * ax.get_xlabel().count("\n")
        style["bbox_transform"] = offset_copy(ax.transAxes, figure, y=-drop, units="points")
        # A wide legend ends where the axes do, and so can start beneath their labels.
        wide = longest > 0.6 * width
        style["loc"] = "upper right" if wide else "upper center"
        style["bbox_to_anchor"] = (1 if wide else 0.5, 0)
        style["ncols"] = int(np.clip((width - 0.5) // (longest + 0.5), 1, max(len(labels), 1)))
    before = _legend_inches(ax)
    # The text is smaller than that of labels, so more of it fits.
    labels = [wrapped(each.replace(r"\$", "$"), 1.2 * width) for each in labels]
    ax.legend(handles, labels, title=wrapped(title, width), frameon=False, borderaxespad=0, **style)
    place = ax.get_subplotspec()
    if place and place.is_first_col():
        resize(ax, figure.get_figheight() + _legend_inches(ax) - before + room / 72)
    return ax


def _legend_inches(ax: "Axes") -> float:
    drawn = ax.get_legend()
    with warnings.catch_warnings():  # A missing glyph matters only once the figure is drawn.
        warnings.filterwarnings("ignore", _NO_GLYPH)
        return float(drawn.get_window_extent().height / ax.figure.dpi) if drawn else 0


def forest_rows(ax: "Axes", names: Sequence[str]) -> None:
    """Name the rows from the top down, in a figure that is tall enough for them."""
    labels = [wrapped(name, 0.42 * _inches(ax)[0]) for name in names]
    heights = [0.26 + _TEXT_LINE * label.count("\n") for label in labels]
    if len(ax.figure.axes) == 1:
        resize(ax, 1.1 + sum(heights))
    if len(set(heights)) > 1:  # A row is as tall as its own name.
        edges, inches = np.arange(len(names) + 1) - 0.5, np.cumsum([0, *heights])
        there = partial(np.interp, xp=edges, fp=inches)
        back = partial(np.interp, xp=inches, fp=edges)
        ax.set_yscale("function", functions=(there, back))
    ax.set_yticks(range(len(names)), labels)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    # The axes are narrow beside the names, so their label wraps sooner.
    label = ax.get_xlabel().replace("\n", " ").replace(r"\$", "$")
    ax.set_xlabel(wrapped(label, 0.6 * _inches(ax)[0]))


def forest(ax: "Axes", places: Array, values: Floats, colour: str, label: str = "") -> None:
    """`values` are the estimates and their two limits. Labelled ones share rows, so are smaller."""
    size = 0.6 if label else 1
    ax.hlines(places, values[1], values[2], color=colour, linewidth=1.6 * size)
    ax.plot(values[0], places, "o", color=colour, markersize=6 * size, label=literal(label))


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


def thinned(x: Array, y: Array, most: int = _MOST_POINTS) -> Array:
    """Points evenly spaced along the line, as many as the eye can tell apart."""
    if len(x) <= most:
        return np.arange(len(x))
    steps = [np.nan_to_num(np.abs(np.diff(v, prepend=v[0]))) for v in (x, y)]
    length = np.cumsum(sum(step / (step.sum() or 1) for step in steps))
    after = length.searchsorted(np.linspace(0, length[-1], most // 2))
    # Keeping the point before each too preserves the corners of long straight runs.
    return np.unique(np.r_[after, after - 1, len(x) - 1].clip(0, len(x) - 1))
