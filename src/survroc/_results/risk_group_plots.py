"""Step curves of the risk groups, above their numbers at risk."""

from typing import TYPE_CHECKING

import numpy as np

from survroc._base.messages import Message
from survroc._results import plots
from survroc._results.captions import cell_name, p_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from survroc._results.risk_groups import RiskGroups

# With more groups, the bands would hide the curves.
_MOST_BANDS = 5
# In points: the height of a row of the table, and the room that the axis takes above it.
_ROW, _AXIS = 11, 36


def draw(result: "RiskGroups", ax: "Axes | None", survival: bool) -> "Axes":
    split = result._splits[0]
    competing = bool(split.study.cohort.surv.competing_causes)
    if survival and competing:
        text = "With competing events, 1 − risk is not survival. Leave out {@survival}."
        raise ValueError(Message("survival_with_competing", text))
    unit, origin = result.definitions.unit, " from the landmark" * ("landmark" in result.labels)
    x_label = f"Time{origin}" + f" ({unit})" * bool(unit)
    y_label = "Survival" if survival else "Cumulative incidence" if competing else "Observed risk"
    panels = [
        plots.axes(each, x_label, y_label) for each in plots.panels(ax, len(split.whole.cells))
    ]
    highest = max(_panel(result, p, panel, survival) for p, panel in enumerate(panels))
    for panel in panels:
        panel.set_ylim(0, 1.02 if survival else min(1.02, 1.25 * highest or 1))
    return panels[0]


def _panel(result: "RiskGroups", place: int, ax: "Axes", survival: bool) -> float:
    """Returns the highest risk drawn."""
    from matplotlib.ticker import MaxNLocator

    count = result._splits[0].count
    colours, drawn, end, highest = {}, [], 0.0, 0.0
    for row in range(place * count, (place + 1) * count):
        curve = result._curve(row)
        if not len(curve["time"]):
            continue
        order = curve["time"].argsort()
        x = curve["time"][order].repeat(2)[1:]
        y, lower, upper = (curve[n][order].repeat(2)[:-1] for n in ("estimate", "lower", "upper"))
        end, highest = max(end, x[-1]), max(highest, y.max())
        drawn.append((x, y))
        if survival:
            y, lower, upper = 1 - y, 1 - upper, 1 - lower
        label = f"{result.labels['group'][row]}: {result._ranges[row]}"
        colours[row] = plots.series(ax, x, y, label)
        if count <= _MOST_BANDS:
            plots.band(ax, x, lower, upper, colours[row])
    test = result.test._columns()
    labels = {name: test[name] for name in result.labels if name != "group"}
    ax.set_title(plots.literal(cell_name(labels, place)), loc="left", fontsize="medium")
    if not colours:
        return highest
    end = end or 1
    round_times = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end)
    ticks = np.array([tick for tick in round_times if 0 <= tick <= end])
    ax.set_xticks(ticks)
    ax.set_xlim(-0.04 * end, 1.02 * end)

    def write(text: str, line: int, x: float | None, colour: str = "black") -> None:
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
        write(str(result.labels["group"][row]), line, None, colour)
        for tick, number in zip(ticks, result._n_at_risk(row, ticks), strict=True):
            write(f"{number:,}", line, tick, colour)
    # Curves that rise at once would run through a legend on the left.
    corners = ("upper right", "lower left") if survival else ("lower right", "upper left")
    early = max(risk[time <= end / 3].max(initial=0) for time, risk in drawn)
    corner = corners[0] if early > 0.8 * (1 if survival else highest) else corners[1]
    p = test["p_value"][place]
    title = "" if np.isnan(p) else f"{p_text(p)} ({test['test'][place]})"
    plots.legend(ax, corner, title, room=_ROW * (len(colours) + 1.5))
    return highest
