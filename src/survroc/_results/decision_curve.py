"""Net benefit over a range of risk thresholds."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from survroc._base.types import Floats
from survroc._data import columns
from survroc._inference.analysis import Analysis
from survroc._inference.combinations import contrasts
from survroc._inference.ledger import Ledger
from survroc._measures.thresholds import TREAT_ALL, NetBenefit
from survroc._results import plots
from survroc._results.definitions import Definitions, define
from survroc._results.estimate_table import EstimateTable
from survroc._results.estimates import Estimates
from survroc._results.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The plot ends where every curve has fallen below this share of the greatest benefit.
_NEGLIGIBLE = 0.03


@dataclass(frozen=True, eq=False, repr=False)
class DecisionCurve(Table):
    """A row for each risk and threshold. Treating nobody has a net benefit of 0.

    The columns are `score`, `threshold`, `net_benefit`, `se`, `lower`, `upper`, `note` and
    `treat_all`, which is the net benefit of treating everyone. Where few subjects lie beyond a
    threshold, the limits allow for the false and true positives that chance may have left out.
    """

    _ledger: Ledger
    _estimates: Estimates
    _zoomed: bool

    @classmethod
    def _of(cls, analysis: Analysis, measure: NetBenefit, zoomed: bool) -> Self:
        stated = define(analysis, compares_scores=False)
        return cls._from(analysis.run(measure), measure.label, stated, zoomed)

    @classmethod
    def _from(cls, ledger: Ledger, measure: str, stated: Definitions, zoomed: bool) -> Self:
        scores = ledger.labels["score"]
        of_model = scores.codes < scores.count - 1
        estimates = Estimates._from(ledger.take(np.flatnonzero(of_model)), measure, stated)
        table = EstimateTable._listing(estimates, "net_benefit")
        everyone = ledger.estimate[~of_model, 0].reshape(-1, ledger.labels["threshold"].count)
        data = table._data | {"treat_all": everyone.repeat(scores.count - 1, axis=0).ravel()}
        return cls(table.title, data, stated, False, ledger, estimates, zoomed)

    def contrasts(self, reference: Any = None, *, between: str | None = None) -> EstimateTable:
        """Differences at each threshold, first minus second, for all pairs or against one.

        Parameters
        ----------
        reference : optional
            The risk, "treat all", group or landmark to subtract from each of the others.
        between : {"score", "group", "landmark"}, optional
            By default the risks and "treat all", unless `reference` is a group or a landmark.

        Returns
        -------
        EstimateTable
            With `p_value`. After `by=`, its `meta_analysis()` pools the groups' differences.
        """
        own = self._estimates
        among_scores = reference is None or (
            columns.is_single(reference) and reference in (*own.names, TREAT_ALL)
        )
        if between is None and (among_scores or not self._ledger.analysis.labels):
            between = "score"
        if between != "score":
            return EstimateTable._listing(own.contrasts(reference, between=between), "net_benefit")
        ledger = self._ledger.derive(partial(contrasts, between="score", reference=reference))
        title = f"Difference in {own.measure.lower()}"
        return EstimateTable._listing(
            own._derived(title, ledger, p_value=ledger.p_value()), "net_benefit"
        )

    def meta_analysis(self) -> EstimateTable:
        """Each threshold pooled over the groups of `by=`, as in `Estimates.meta_analysis`."""
        return EstimateTable._listing(self._estimates.meta_analysis(), "net_benefit")

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curves, with bands for up to three. Default thresholds end where the benefit does."""
        own, stated = self._estimates, self.definitions
        time = plots.time_text(own.times[0], stated.unit)
        ax = plots.axes(ax, f"Threshold of risk by {time}", own.measure)
        count = self._ledger.labels["threshold"].count
        order = self.threshold[:count].argsort()
        x, cells = self.threshold[order], {name: self[name][::count] for name in self._cell_labels}
        benefit, lower, upper, everyone = (
            self[name].reshape(-1, count)[:, order]
            for name in ("net_benefit", "lower", "upper", "treat_all")
        )
        top = np.nanmax([*benefit.flat, *everyone.flat, 1e-6])
        shown = slice(_span(x, benefit, top) if self._zoomed else None)
        names = plots.row_names(own.names[::count], cells)
        for k, name in enumerate(names):
            colour = plots.series(ax, x[shown], benefit[k, shown], name)
            if len(names) <= plots.MOST_BANDS:
                treats = np.where(benefit[k] == 0, np.nan, x)
                plots.band(ax, treats[shown], lower[k, shown], upper[k, shown], colour)
            if cells:  # Each group has its own observed risk.
                ax.plot(x[shown], everyone[k, shown], color=colour, linewidth=0.6, alpha=0.7)
        if cells:
            plots.guide(ax, [], [], "Treat all (thin lines)", "-")
        else:
            plots.guide(ax, x[shown], everyone[:, shown].mean(axis=0), "Treat all", "--")
        plots.guide(ax, x[shown], 0 * x[shown], "Treat none")
        # Treating everyone falls without bound, and only the part near or above 0 matters.
        ax.set_ylim(-0.15 * top, 1.2 * top)
        return plots.legend(ax, "upper right")

    @property
    def _cell_labels(self) -> list[str]:
        return list(self._ledger.analysis.labels)

    def _data_for(self, method: str) -> Ledger:
        return self._ledger

    def _with(self, ledger: Ledger, pooling: str) -> Self:
        stated = replace(self.definitions, pooling=pooling)
        return self._from(ledger, self._estimates.measure, stated, self._zoomed)


def _span(thresholds: Floats, benefit: Floats, top: float) -> int:
    """How many of the ascending thresholds to show: a little past the last with any benefit."""
    useful = thresholds[(benefit > _NEGLIGIBLE * top).any(axis=0)]
    if not len(useful):
        return len(thresholds)
    nobody_treated = np.flatnonzero((np.abs(benefit) > 0).any(axis=0))[-1] + 2
    return int(max(min(thresholds.searchsorted(1.25 * useful[-1], "right"), nobody_treated), 5))
