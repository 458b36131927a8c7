"""Observed against predicted risk."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from survroc._inference.analysis import Analysis
from survroc._io.text import Columns
from survroc._measures.calibration import ObservedOverExpected, ObservedRisk
from survroc._results import plots
from survroc._results.estimates import Estimates
from survroc._results.table import Table, long_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Table):
    """A row for each quantile group of each risk.

    The columns are `score`, `n`, `predicted`, `observed`, `se`, `lower`, `upper` and `note`.

    Attributes
    ----------
    smooth : Table
        The same columns, for overlapping windows along the predicted risks.
    observed_expected : Estimates
        The observed risk over the mean predicted risk.
    """

    smooth: Table
    observed_expected: Estimates

    @classmethod
    def _of(cls, analysis: Analysis, groups: int, span: float) -> "Calibration":
        measure = ObservedRisk(groups, span)
        observed = analysis.run(measure)
        per_score = len(observed.labels["window"].levels)
        n, predicted = (
            np.zeros(len(observed.estimate), int),
            np.full(len(observed.estimate), np.nan),
        )
        for row in range(0, len(n), per_score):
            cell, k = divmod(row // per_score, len(analysis.names))
            if study := analysis.cells[cell]:
                risk, weights = study.scores.at(0).each[k], study.weights(0).of(k)
                windows, weight = measure.windows(risk, weights), weights.subject[0]
                n[row : row + per_score] = windows.sizes(study.weight)
                with np.errstate(all="ignore"):
                    mean = windows.sums(weight * risk.values[0]) / windows.sums(weight)
                predicted[row : row + per_score] = mean
        data = long_columns(observed, "observed", drop=("window",))
        labels = {name: data.pop(name) for name in ("score", *analysis.labels)}
        data = {**labels, "n": n, "predicted": predicted, **data}
        grouped = observed.labels["window"].codes < groups
        smooth, groups_alone = (
            {name: column[rows] for name, column in data.items()}
            for rows in (~grouped & ~np.isnan(predicted), grouped & (n > 0))
        )
        ratio = Estimates._of(analysis, ObservedOverExpected())
        title, stated = f"Calibration at {analysis.times[0]:g}", ratio.definitions
        curve = Table(f"{title}, smoothed", smooth, stated, False)
        return cls(f"{title}, then observed / expected", groups_alone, stated, False, curve, ratio)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The groups as points with limits, and the smooth curve with its band."""
        ratio, smooth = self.observed_expected, self.smooth
        by = f"risk by {ratio.times[0]:g}"
        ax = plots.axes(ax, f"Predicted {by}", f"Observed {by}", square=True)
        for k, name in enumerate(ratio.names):
            value = plots.with_interval(
                ratio.estimate[k, 0], ratio.lower[k, 0], ratio.upper[k, 0], ratio.level
            )
            on, own = smooth.score == name, self.score == name
            colour = plots.series(
                ax, smooth.predicted[on], smooth.observed[on], f"{name}: O/E {value}"
            )
            plots.band(ax, smooth.predicted[on], smooth.lower[on], smooth.upper[on], colour)
            columns = (self.predicted, self.observed, self.lower, self.upper)
            x, y, lower, upper = (column[own] for column in columns)
            plots.whiskers(ax, x, y, lower, upper, colour)
        plots.guide(ax, [0, 1], [0, 1])
        top = min(1, 1.1 * np.nanmax([*self.predicted, *self.observed, *self.upper, 0.01]))
        ax.set(xlim=(-0.01 * top, 1.01 * top), ylim=(-0.01 * top, 1.01 * top))
        return plots.legend(ax, "upper left")

    def _shown(self) -> list[Columns]:
        return [self._data, *self.observed_expected._shown()]
