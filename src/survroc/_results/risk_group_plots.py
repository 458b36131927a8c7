"""Step curves of the risk groups, above their numbers at risk."""

from typing import TYPE_CHECKING

import numpy as np

from survroc._base.messages import Message
from survroc._results import plots
from survroc._results.captions import cell_name, p_text
from survroc._results.table import rows_where

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from survroc._results.risk_groups import RiskGroups

# With more groups, the bands would hide the curves.
_MOST_BANDS = 5
# In points: the height of a row of the table, and the room that the axis takes above it.
_ROW, _AXIS = 11, 36


def draw(result: "RiskGroups", ax: "Axes | None", survival: bool) -> "Axes":
    competing, count = result._competing, result._splits[0].count
    if survival and competing:
        text = "With competing events, 1 − risk is not survival. Leave out {@survival}."
        raise ValueError(Message("survival_with_competing", text))
    unit, origin = result.definitions.unit, " from the landmark" * ("landmark" in result.labels)
    x_label = f"Time{origin}" + f" ({unit})" * bool(unit)
    y_label = "Survival" if survival else "Cumulative incidence" if competing else "Observed risk"
    labels = {name: label.values for name, label in result._ledger.labels.items()}
    rows = np.flatnonzero(rows_where(labels, result._only))
    cells = np.split(rows, np.flatnonzero(np.diff(rows // count)) + 1)
    panels = [plots.axes(each, x_label, y_label) for each in plots.panels(ax, len(cells))]
    test, highest = result.test._columns(), 0.0
    for place, (panel, own) in enumerate(zip(panels, cells, strict=True)):
        cell = {name: test[name] for name in ("subgroup", "landmark") if name in test}
        plots.title(panel, cell_name(cell, place))
        p = test["p_value"][place]
        verdict = "" if np.isnan(p) else f"{p_text(p)} ({test['test'][place]})"
        title = ": ".join(filter(None, [result.names[0], verdict]))
        highest = max(highest, _panel(result, own.tolist(), panel, survival, title))
    for panel in panels:
        panel.set_ylim(0, 1.02 if survival else min(1.02, 1.25 * highest or 1))
    return panels[0]


def _panel(result: "RiskGroups", rows: list[int], ax: "Axes", survival: bool, title: str) -> float:
    """Returns the highest risk drawn."""
    from matplotlib.ticker import MaxNLocator

    groups, colours, end, highest = result._ledger.labels["group"].values, {}, 0.0, 0.0
    for row in rows:
        curve = result._curve(row)
        if not len(curve["time"]):
            continue
        order = curve["time"].argsort()
        x = curve["time"][order].repeat(2)[1:]
        y, lower, upper = (curve[n][order].repeat(2)[:-1] for n in ("estimate", "lower", "upper"))
        end, highest = max(end, x[-1]), max(highest, y.max())
        if survival:
            y, lower, upper = 1 - y, 1 - upper, 1 - lower
        colours[row] = plots.series(ax, x, y, f"{groups[row]}: {result._ranges[row]}")
        if len(rows) <= _MOST_BANDS:
            plots.band(ax, x, lower, upper, colours[row])
    if not colours:
        return highest
    end = end or 1
    round_times = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end)
    ticks = np.array([tick for tick in round_times if 0 <= tick <= end])
    ax.set_xticks(ticks)
    ax.set_xlim(-0.04 * end, 1.02 * end)

    def write(text: str, line: int, x: float | None, colour: str | None = None) -> None:
        """In a line of the table: under a tick or, without one, in the margin."""
        ax.annotate(
            text,
            (x or 0, 0),
            xycoords=("axes fraction" if x is None else "data", "axes fraction"),
            xytext=(-36 * (x is None), -_AXIS - _ROW * line),
            textcoords="offset points",
            ha="left" if x is None else "center",
            va="top",
            fontsize="small",
            color=colour,
            annotation_clip=False,
        )

    write("Number at risk", 0, None)
    for line, (row, colour) in enumerate(colours.items(), 1):
        write(str(groups[row]), line, None, colour)
        for tick, number in zip(ticks, result._n_at_risk(row, ticks), strict=True):
            write(f"{number:,}", line, tick, colour)
    plots.legend(ax, title=title, room=_ROW * (len(colours) + 1.5))
    return highest
