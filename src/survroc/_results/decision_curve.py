"""Net benefit over a range of risk thresholds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from survroc._base.types import Array, Floats
from survroc._measures.thresholds import TREAT_ALL, InterventionsAvoided
from survroc._results import plots
from survroc._results.captions import time_text
from survroc._results.estimates import Estimates, ledger_columns
from survroc._results.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The plot ends where every curve has fallen below this share of the greatest benefit.
_NEGLIGIBLE = 0.03


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DecisionCurve(Estimates):
    """The net benefit of each risk at each `threshold`. Treating nobody has a net benefit of 0.

    The column `treat_all` is the net benefit of treating everyone, which `contrasts()` include as
    the score "treat all". Where few subjects lie beyond a threshold, the limits allow for the false
    and true positives that chance may have left out.
    """

    # Whether the plot may end before the last threshold.
    _zoomed: bool
    _listed: bool = True
    _defines: ClassVar = {"threshold_rule": "treat if the risk is above the threshold"}

    def interventions_avoided(self) -> Estimates:
        """How many fewer are treated in vain than by treating all, for the same cases found.

        For each subject, that is (net benefit − that of treating all) × (1 − c) / c at threshold c.
        """
        thresholds = np.array(self._ledger.labels["threshold"].levels)
        return self._rerun(InterventionsAvoided(thresholds))

    def contrasts(self, reference: Any = None, *, between: str | None = None) -> Estimates:
        """Differences at each threshold, as in `Estimates.contrasts`.

        By default they are between the risks and "treat all", which can be the `reference`.
        """
        with_all = self._derived(self.title, self._data_for("contrasts"))
        among_scores = reference is None or reference in with_all.names
        if between == "score" or (between is None and (among_scores or len(self.labels) == 1)):
            return with_all.contrasts(reference, between="score")
        return super().contrasts(reference, between=between)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curves, with bands for up to three, in a panel for each horizon.

        Default thresholds end where the benefit does.
        """
        horizons = self._split("time")
        panels = plots.panels(ax, len(horizons))
        for horizon, panel in zip(horizons, panels, strict=True):
            self._draw(panel, horizon)
        return panels[0]

    def _draw(self, ax: "Axes", horizon: Table) -> None:
        time = time_text(horizon.time[0], self.definitions.unit)
        plots.axes(ax, f"Threshold of risk by {time}", self.title)
        top = np.nanmax([*horizon.estimate, *horizon.treat_all, 1e-6])
        if self._zoomed:
            horizon = horizon._where(threshold=_worth_showing(horizon, top))
        curves = horizon._split("score", *self._ledger.analysis.labels, along="threshold")
        one_cell, x = len(curves) == len(set(self.names)), curves[0].threshold
        for curve in curves:
            colour = plots.series(ax, x, curve.estimate, curve.title)
            if len(curves) <= plots.MOST_BANDS:
                treats = np.where(curve.estimate == 0, np.nan, x)
                plots.band(ax, treats, curve.lower, curve.upper, colour)
            if not one_cell:  # Each group has its own observed risk.
                ax.plot(x, curve.treat_all, color=colour, linewidth=0.6, alpha=0.7)
        if one_cell:
            plots.guide(ax, x, curves[0].treat_all, "Treat all", "--")
        else:
            plots.guide(ax, [], [], "Treat all (thin lines)", "-")
        plots.guide(ax, x, 0 * x, "Treat none")
        # Treating everyone falls without bound, and only the part near or above 0 matters.
        ax.set_ylim(-0.15 * top, 1.2 * top)
        plots.legend(ax, "upper right")

    def _tabulate(self) -> dict[str, Array]:
        data, scores = ledger_columns(self._ledger), self._ledger.labels["score"].count
        # In each group, the rows of treating everyone come last.
        by_score = data["estimate"].reshape(len(self._ledger.analysis.cells), scores, -1)
        of_risks = data["score"] != TREAT_ALL
        data = {name: column[of_risks] for name, column in data.items()}
        return data | {"treat_all": by_score[:, -1:].repeat(scores - 1, axis=1).ravel()}

    def _compared(self, method: str) -> Estimates:
        ledger = self._data_for(method)
        of_risks = np.flatnonzero(ledger.labels["score"].values != TREAT_ALL)
        return self._derived(self.title, ledger.take(of_risks))


def _worth_showing(curves: Table, top: float) -> Floats:
    """The thresholds up to a little past the last with any benefit."""
    thresholds = np.unique(curves.threshold)
    if not (useful := curves.estimate > _NEGLIGIBLE * top).any():
        return thresholds
    past_useful = thresholds.searchsorted(1.25 * curves.threshold[useful].max(), "right")
    last_treating = thresholds.searchsorted(curves.threshold[np.abs(curves.estimate) > 0].max())
    return thresholds[: max(min(past_useful, last_treating + 2), 5)]
