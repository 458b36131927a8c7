"""Net benefit over a range of risk thresholds."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from survroc._base.types import Array, Floats
from survroc._inference.analysis import Analysis
from survroc._inference.ledger import Ledger
from survroc._measures.measure import Measure
from survroc._measures.thresholds import TREAT_ALL, InterventionsAvoided
from survroc._results import plots
from survroc._results.captions import row_names, time_text
from survroc._results.estimates import Estimates, ledger_columns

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

    @classmethod
    def _of(cls, analysis: Analysis, measure: Measure, **more: Any) -> Self:
        curve, rule = (
            super()._of(analysis, measure, **more),
            "treat if the risk is above the threshold",
        )
        return replace(curve, definitions=replace(curve.definitions, threshold_rule=rule))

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
        panels = plots.panels(ax, len(self.times))
        for h, panel in enumerate(panels):
            self._draw(panel, h)
        return panels[0]

    def _draw(self, ax: "Axes", h: int) -> None:
        time = time_text(self.times[h], self.definitions.unit)
        plots.axes(ax, f"Threshold of risk by {time}", self.title)
        cells, count = dict(self.labels), self._ledger.labels["threshold"].count
        horizons = len(self.times)
        thresholds = cells.pop("threshold")[: count * horizons : horizons]
        order = thresholds.argsort()
        benefit, lower, upper, everyone = (
            self[name].reshape(-1, count, horizons)[:, order, h]
            for name in ("estimate", "lower", "upper", "treat_all")
        )
        top = np.nanmax([*benefit.flat, *everyone.flat, 1e-6])
        shown = slice(_span(thresholds[order], benefit, top) if self._zoomed else None)
        x, names = (
            thresholds[order][shown],
            row_names(self.names, cells, self.definitions.unit)[:: count * horizons],
        )
        one_cell = len(names) == len(set(self.names))
        for k, name in enumerate(names):
            colour = plots.series(ax, x, benefit[k, shown], name)
            if len(names) <= plots.MOST_BANDS:
                treats = np.where(benefit[k, shown] == 0, np.nan, x)
                plots.band(ax, treats, lower[k, shown], upper[k, shown], colour)
            if not one_cell:  # Each group has its own observed risk.
                ax.plot(x, everyone[k, shown], color=colour, linewidth=0.6, alpha=0.7)
        if one_cell:
            plots.guide(ax, x, everyone[0, shown], "Treat all", "--")
        else:
            plots.guide(ax, [], [], "Treat all (thin lines)", "-")
        plots.guide(ax, x, 0 * x, "Treat none")
        # Treating everyone falls without bound, and only the part near or above 0 matters.
        ax.set_ylim(-0.15 * top, 1.2 * top)
        plots.legend(ax, "upper right")

    def _tabulate(self, ledger: Ledger) -> dict[str, Array]:
        data, scores = ledger_columns(ledger), ledger.labels["score"].count
        # In each group, the rows of treating everyone come last.
        by_score = data["estimate"].reshape(len(ledger.analysis.cells), scores, -1)
        of_risks = data["score"] != TREAT_ALL
        data = {name: column[of_risks] for name, column in data.items()}
        return data | {"treat_all": by_score[:, -1:].repeat(scores - 1, axis=1).ravel()}

    def _compared(self, method: str) -> Estimates:
        ledger = self._data_for(method)
        of_risks = np.flatnonzero(ledger.labels["score"].values != TREAT_ALL)
        return self._derived(self.title, ledger.take(of_risks))


def _span(thresholds: Floats, benefit: Floats, top: float) -> int:
    """How many of the ascending thresholds to show: a little past the last with any benefit."""
    useful = thresholds[(benefit > _NEGLIGIBLE * top).any(axis=0)]
    if not len(useful):
        return len(thresholds)
    nobody_treated = np.flatnonzero((np.abs(benefit) > 0).any(axis=0))[-1] + 2
    return int(max(min(thresholds.searchsorted(1.25 * useful[-1], "right"), nobody_treated), 5))
