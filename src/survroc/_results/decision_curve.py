"""Net benefit over a range of risk thresholds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from survroc._base.types import Array, Floats
from survroc._inference.analysis import Analysis
from survroc._inference.contrasts import choose_pairs, differences
from survroc._inference.estimation import Estimation
from survroc._measures.thresholds import NetBenefit
from survroc._results import plots
from survroc._results.definitions import define
from survroc._results.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TREAT_ALL = "treat all"


@dataclass(frozen=True, eq=False, repr=False)
class DecisionCurve(Table):
    """A row for each risk and threshold. Treating nobody has a net benefit of 0.

    The columns are `score`, `threshold`, `net_benefit`, `se`, `lower`, `upper`, `note` and
    `treat_all`, which is the net benefit of treating everyone.
    """

    _analysis: Analysis
    _estimation: Estimation
    _thresholds: Floats

    @classmethod
    def _of(cls, analysis: Analysis, thresholds: Floats) -> "DecisionCurve":
        names, estimation = analysis.study.scores.names, analysis.run(NetBenefit(thresholds))
        data = _long(analysis, estimation, names, thresholds)
        data["treat_all"] = np.tile(estimation.estimate[-len(thresholds) :, 0], len(names))
        title, stated = (
            f"Net benefit at {analysis.study.times[0]:g}",
            define(analysis, within_folds=False),
        )
        return cls(title, data, stated, False, analysis, estimation, thresholds)

    def contrasts(self, reference: str | None = None) -> Table:
        """Paired differences at each threshold, among the risks and "treat all"."""
        analysis, count = self._analysis, len(self._thresholds)
        *pair, names = choose_pairs((*analysis.study.scores.names, _TREAT_ALL), reference, count)
        first, second = ((side[:, None] * count + np.arange(count)).ravel() for side in pair)
        difference = differences(analysis, self._estimation, first, second)
        data = _long(analysis, difference, names, self._thresholds)
        data["p_value"] = difference.p_value()[:, 0]
        return Table(f"Difference in {self.title.lower()}", data, self.definitions, False)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        ax = plots.axes(ax, "Risk threshold", self.title)
        order = self._thresholds.argsort()
        x = self._thresholds[order]
        for k, name in enumerate(self._analysis.study.scores.names):
            rows = k * len(order) + order
            colour = plots.series(ax, x, self.net_benefit[rows], name)
            plots.band(ax, x, self.lower[rows], self.upper[rows], colour)
        plots.guide(ax, x, self.treat_all[order], "Treat all", "--")
        plots.guide(ax, x, 0 * x, "Treat none")
        # Treating everyone falls without bound, and only the part near or above 0 matters.
        top = np.nanmax([*self.net_benefit, *self.upper, *self.treat_all, 0.01])
        ax.set_ylim(-0.25 * top, 1.1 * top)
        return plots.legend(ax, "upper right")


def _long(
    analysis: Analysis, estimation: Estimation, names: tuple[str, ...], thresholds: Floats
) -> dict[str, Array]:
    values = (
        estimation.estimate,
        estimation.se,
        *estimation.limits(analysis.level),
        estimation.note,
    )
    columns = zip(("net_benefit", "se", "lower", "upper", "note"), values, strict=True)
    return {
        "score": np.array(names, object).repeat(len(thresholds)),
        "threshold": np.tile(thresholds, len(names)),
        **{name: column[: len(names) * len(thresholds), 0] for name, column in columns},
    }
