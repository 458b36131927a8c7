"""The panels of the diagnostic figure. Each draws one table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._base.types import Array
from survroc._results import plots
from survroc._results.table import Table
from survroc._results.wording import cell_name
from survroc._weights.support import FEW
from survroc._workflows.diagnostics.findings import ALLOWED_FOR

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SERIES, _MOST_MARKED, _MOST_IN_FOREST = 6, 12, 15
_MOST_PAIRS = 4  # Of lines, in one panel.
_MARKERS = "os^Dv<>p"
_LEAST_AUC_SPAN = 0.1


def sizes(ax: "Axes", table: Table) -> None:
    cells = table._row_labels
    counted = "Cases or controls, whichever are fewer" if cells else "Subjects"
    _label(ax, "Effective sample size", _horizon(table), counted)
    if cells:
        for own in _series(ax, table, *cells):
            fewer = np.minimum(own.effective_cases, own.effective_controls)
            _over_time(ax, own.time, fewer, own.title)
    else:
        _over_time(ax, table.time, table.effective_cases, "cases")
        _over_time(ax, table.time, table.effective_controls, "controls")
    _level(ax, table.time, FEW, f"few ({FEW})")
    ax.set_ylim(bottom=0)


def weights(ax: "Axes", table: Table) -> None:
    of_cells = ", at their worst" if table._row_labels else ""
    _label(ax, f"Extreme weights{of_cells}", _horizon(table), "Probability or share")
    times, place = np.unique(table.time, return_inverse=True)
    largest = np.fmax(table.largest_case_share, table.largest_control_share)
    for name, values, worse in (
        ("smallest G", table.smallest_g, np.fmin),
        ("largest share of weight", largest, np.fmax),
        ("share with G near 0", table.near_zero_share, np.fmax),
        ("share passed to other scores", table.crossed_share, np.fmax),
    ):
        worst = np.full(len(times), np.nan)
        worse.at(worst, place, values)
        _over_time(ax, times, worst, name)
    ax.set_ylim(-0.03, 1.03)


def influence(ax: "Axes", table: Table) -> None:
    _label(ax, "Most influential rows", _horizon(table), "Change in AUC when left out")
    for place, own in enumerate(_series(ax, table, "score")):
        _points(ax, own.time, own.auc_shift, own.title, place)
    _level(ax, table.time, 0)


def censoring_fit(ax: "Axes", table: Table) -> None:
    _label(ax, "Fit of the censoring model", "Predicted share censored", "Observed share censored")
    for place, own in enumerate(_series(ax, table, "kind", "by")):
        name = f"by {own.by[0]}" + (" fifths" if own.kind[0] == "score" else "")
        _points(ax, own.predicted, own.observed, name, place)
    top = np.nanmax([*table.predicted, *table.observed, 0.05])
    plots.guide(ax, [0, top], [0, top])


def dependence(ax: "Axes", table: Table) -> None:
    _label(ax, "Dependence on the score", "Log hazard ratio per SD of ranks", "")
    fitted = np.flatnonzero(~np.isnan(table.log_hazard_ratio))
    if not len(fitted):
        ax.text(0.5, 0.5, "no estimate", ha="center", va="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    shown = np.sort(fitted[table.p_value[fitted].argsort()[:_MOST_IN_FOREST]])
    _say_if_cut(ax, len(shown), len(fitted))
    keys = [key for key in (*table._row_labels, "process", "time") if key in table.columns]
    labels = {key: table[key] for key in keys if key == "score" or len(set(table[key])) > 1}
    allowed = np.where(table.verdict == ALLOWED_FOR, ", allowed for", "").tolist()
    names = [cell_name(labels, row, table.definitions.unit) + allowed[row] for row in shown]
    values = np.array([table.log_hazard_ratio, table.lower, table.upper])[:, shown]
    plots.forest(ax, np.arange(len(names)), values, plots.colour(0))
    plots.forest_rows(ax, names)
    plots.guide(ax, [0, 0], ax.get_ylim())


def weighting(ax: "Axes", table: Table) -> None:
    _label(ax, "AUC under other weights", _horizon(table), "AUC")
    for place, own in enumerate(_series(ax, table, *table._row_labels, most=_MOST_PAIRS)):
        colour = plots.colour(place)
        _over_time(ax, own.time, own.marginal, own.title, color=colour, linestyle="-")
        hollow = {"color": colour, "linestyle": "--", "markerfacecolor": "white"}
        _over_time(ax, own.time, own.conditional, "", **hollow)
    ax.plot([], [], "-o", color="grey", markersize=4, label="marginal")
    ax.plot([], [], "--o", color="grey", markersize=4, markerfacecolor="white", label="conditional")
    # Or a difference in the third decimal would fill the panel.
    low, high = ax.get_ylim()
    spare = max(0, _LEAST_AUC_SPAN - (high - low)) / 2
    ax.set_ylim(low - spare, high + spare)


def bandwidths(ax: "Axes", table: Table) -> None:
    _label(ax, "Sensitivity to the bandwidth", "Multiple of the bandwidth in use", "AUC")
    lines = _series(ax, table, *table._row_labels, "time")
    for own in lines:
        colour = plots.series(ax, own.multiple, own.auc, own.title, marker="o", markersize=4)
        if len(lines) <= plots.MOST_BANDS:
            plots.band(ax, own.multiple, own.lower, own.upper, colour)
    ticks = np.unique(table.multiple)
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
    ax.minorticks_off()
    plots.guide(ax, [1, 1], ax.get_ylim())


def _label(ax: "Axes", title: str, x_label: str, y_label: str) -> None:
    plots.title(plots.axes(ax, x_label, y_label), title)


def _horizon(table: Table) -> str:
    unit = table.definitions.unit
    return f"Horizon ({unit})" if unit else "Horizon"


def _say_if_cut(ax: "Axes", shown: int, count: int) -> None:
    if shown < count:
        plots.title(ax, f"{ax.get_title()} ({shown} of {count:,})")


def _series(ax: "Axes", table: Table, *labels: str, most: int = _MOST_SERIES) -> list[Table]:
    """The rows of each combination of these labels. Of many, a few that are evenly spread."""
    every = table._split(*labels)
    shown = min(len(every), most)
    _say_if_cut(ax, shown, len(every))
    return [every[round(place)] for place in np.linspace(0, len(every) - 1, shown)]


def _over_time(ax: "Axes", time: Array, values: Array, label: str, **style: Any) -> None:
    order, marker = time.argsort(), "o" if len(time) <= _MOST_MARKED else ""
    plots.series(ax, time[order], values[order], label, marker=marker, markersize=4, **style)


def _points(ax: "Axes", x: Array, y: Array, label: str, place: int) -> None:
    style = {"color": plots.colour(place), "markersize": 4, "alpha": 0.7}
    ax.plot(x, y, _MARKERS[place], label=plots.literal(label), **style)  # type: ignore[arg-type]


def _level(ax: "Axes", time: Array, height: float, label: str | None = None) -> None:
    if len(time):
        ax.axhline(height, color="grey", linestyle=":", linewidth=1, label=label)
