"""Observed against predicted risk."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from survroc._inference.analysis import Analysis
from survroc._io.text import Columns
from survroc._measures.calibration import ObservedOverExpected, ObservedRisk, Windows
from survroc._results import plots
from survroc._results.estimates import Estimates
from survroc._results.table import Table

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
        study = analysis.study
        risks, weight = study.scores.at(0), study.weight
        windows = [Windows(risks, k, weight, groups, span) for k in range(len(risks.names))]
        observed = analysis.run(ObservedRisk(windows))
        with np.errstate(all="ignore"):
            pairs = zip(windows, risks.values, strict=True)
            predicted = [each.sums(weight * risk) / each.sums(weight) for each, risk in pairs]
        values = (
            observed.estimate,
            observed.se,
            *observed.limits(analysis.level),
            observed.notes(),
        )
        names = ("observed", "se", "lower", "upper", "note")
        data = {
            "score": np.array(risks.names, object).repeat([len(each) for each in windows]),
            "n": np.concatenate([each.sizes(weight) for each in windows]),
            "predicted": np.concatenate(predicted),
            **{name: column[:, 0] for name, column in zip(names, values, strict=True)},
        }
        grouped = np.concatenate([np.arange(len(each)) < each.groups for each in windows])
        smooth, groups_alone = (
            {name: column[rows] for name, column in data.items()}
            for rows in (~grouped & ~np.isnan(data["predicted"]), grouped)
        )
        ratio = Estimates._of(analysis, ObservedOverExpected())
        title, stated = f"Calibration at {study.times[0]:g}", ratio.definitions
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
