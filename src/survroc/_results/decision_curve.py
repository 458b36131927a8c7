"""Net benefit over a range of risk thresholds."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from survroc._base.types import Floats
from survroc._data.factor import Factor
from survroc._inference.analysis import Analysis
from survroc._inference.combinations import choose_pairs, differences
from survroc._inference.ledger import Ledger
from survroc._measures.thresholds import RULES, NetBenefit
from survroc._results import plots
from survroc._results.definitions import Definitions, define
from survroc._results.table import Table, long_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class DecisionCurve(Table):
    """A row for each risk and threshold. Treating nobody has a net benefit of 0.

    The columns are `score`, `threshold`, `net_benefit`, `se`, `lower`, `upper`, `note` and
    `treat_all`, which is the net benefit of treating everyone.
    """

    _ledger: Ledger

    @classmethod
    def _of(cls, analysis: Analysis, thresholds: Floats) -> Self:
        ledger = analysis.run(NetBenefit(thresholds))
        return cls._from(ledger, define(analysis, compares_scores=False))

    @classmethod
    def _from(cls, ledger: Ledger, definitions: Definitions) -> Self:
        of_model = ledger.labels["rule"].codes == 0
        every = long_columns(ledger, "net_benefit", drop=("rule",))
        data = {name: column[of_model] for name, column in every.items()}
        data["treat_all"] = every["net_benefit"][~of_model]
        return cls(f"Net benefit at {ledger.times[0]:g}", data, definitions, False, ledger)

    def contrasts(self, reference: str | None = None) -> Table:
        """Paired differences at each threshold, among the risks and "treat all"."""
        difference = self._ledger.derive(partial(_contrasts, reference=reference))
        data = long_columns(difference, "net_benefit", drop=("rule",))
        data["p_value"] = difference.p_value()[:, 0]
        return Table(f"Difference in {self.title.lower()}", data, self.definitions, False)

    def _data_for(self, method: str) -> Ledger:
        return self._ledger

    def _with(self, ledger: Ledger, pooling: str) -> Self:
        return self._from(ledger, replace(self.definitions, pooling=pooling))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        ax = plots.axes(ax, "Risk threshold", self.title)
        thresholds = np.array(self._ledger.labels["threshold"].levels)
        order = thresholds.argsort()
        x = thresholds[order]
        for k, name in enumerate(self.score[:: len(x)]):
            rows = k * len(order) + order
            colour = plots.series(ax, x, self.net_benefit[rows], name)
            plots.band(ax, x, self.lower[rows], self.upper[rows], colour)
        plots.guide(ax, x, self.treat_all[order], "Treat all", "--")
        plots.guide(ax, x, 0 * x, "Treat none")
        # Treating everyone falls without bound, and only the part near or above 0 matters.
        top = np.nanmax([*self.net_benefit, *self.upper, *self.treat_all, 0.01])
        ax.set_ylim(-0.25 * top, 1.1 * top)
        return plots.legend(ax, "upper right")


def _contrasts(of: Ledger, reference: str | None) -> Ledger:
    """A risk is compared with treating everyone under that risk's own weights."""
    names, thresholds = of.labels["score"].levels, of.labels["threshold"].count
    row = np.arange(len(of.estimate)).reshape(-1, len(names), len(RULES), thresholds)
    choices = Factor.distinct([*names, RULES[1]])
    first, second, pairs = choose_pairs(choices, "score", reference, len(row) * thresholds)
    sides = [
        row[:, np.where(own < len(names), own, other), 1 * (own == len(names))].ravel()
        for own, other in ((first, second), (second, first))
    ]
    difference = differences(of, *sides)
    pair = np.tile(np.arange(len(pairs)).repeat(thresholds), len(row))
    return replace(difference, labels=difference.labels | {"score": Factor(pair, pairs)})
