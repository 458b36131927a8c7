"""Observed against predicted risk."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from survroc._base.types import Array, Floats
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.analysis import Analysis
from survroc._inference.ledger import Ledger
from survroc._io.text import Columns
from survroc._measures.calibration import CURVE_POINTS, SUMMARY, CalibrationTable
from survroc._measures.cloglog import risk_slope, to_risk
from survroc._results import plots
from survroc._results.definitions import Definitions, define
from survroc._results.estimate_table import EstimateTable
from survroc._results.estimates import Estimates
from survroc._results.table import Table, long_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The title of each measure of the summary, and its value under perfect calibration.
_MEASURES = {
    "observed_expected": ("Observed / expected", 1.0),
    "intercept": ("Calibration intercept", 0.0),
    "slope": ("Calibration slope", 1.0),
    "ici": ("ICI", 0.0),
    "e50": ("E50", 0.0),
    "e90": ("E90", 0.0),
}
# The histogram's depth, as a share of the highest risk shown, and its bins.
_DEPTH, _BINS = 0.14, 40
# The axes reach no further than this multiple of the highest group's mean risk.
_PAST_GROUPS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Table):
    """A row for each quantile group of each risk. `summary()` gives the figures to report.

    The columns are `score`, `n`, `predicted`, `observed`, `se`, `lower`, `upper` and `note`.

    Attributes
    ----------
    smooth : Table
        The same columns along the smooth curve, from the lowest risk to the highest. `n` counts
        the subjects nearest to each point.
    observed_expected, intercept, slope, ici, e50, e90 : Estimates
        Each measure of `summary()` on its own.
    """

    smooth: Table
    observed_expected: Estimates
    intercept: Estimates
    slope: Estimates
    ici: Estimates
    e50: Estimates
    e90: Estimates
    _ledger: Ledger
    _measure: CalibrationTable

    @classmethod
    def _of(cls, analysis: Analysis, groups: int, span: float | None) -> Self:
        measure = CalibrationTable(groups, span)
        return cls._from(analysis.run(measure), measure, define(analysis, compares_scores=False))

    @classmethod
    def _from(cls, ledger: Ledger, measure: CalibrationTable, stated: Definitions) -> Self:
        place = ledger.labels["measure"].codes
        points = np.flatnonzero(place >= len(SUMMARY))
        data = long_columns(ledger.take(points), "observed", drop=("measure",))
        labels = {name: data.pop(name) for name in ("score", *ledger.analysis.labels)}
        n, predicted = _positions(ledger, measure)
        grouped = place[points] < len(SUMMARY) + measure.groups
        data = {**labels, "n": n, "predicted": predicted, **data}
        groups, smooth = (
            {name: column[rows] for name, column in data.items()}
            for rows in (grouped & (n > 0), ~grouped & ~np.isnan(predicted))
        )
        if not measure.span:
            smooth["se"] = smooth["se"] * risk_slope(smooth["observed"])
            smooth |= {name: to_risk(smooth[name]) for name in ("observed", "lower", "upper")}
        summary = (
            Estimates._from(
                ledger.take(np.flatnonzero(place == k), ("measure",)), title, stated, ideal
            )
            for k, (title, ideal) in enumerate(map(_MEASURES.__getitem__, SUMMARY))
        )
        title = f"Calibration at {ledger.times[0]:g}"
        curve = Table(f"{title}, smoothed", smooth, stated, False)
        each = dict(zip(SUMMARY, summary, strict=True))
        return cls(title, groups, stated, False, curve, **each, _ledger=ledger, _measure=measure)

    def summary(self) -> EstimateTable:
        """The figures that a validation reports, with limits.

        With p the risk, z = log(−log(1 − p)), and regressions of being a case that have that link:

        - `observed_expected` is the observed risk over the mean of p. It is ideally 1.
        - `intercept` has z as an offset. Above 0, the risks are too low.
        - `slope` is the coefficient of z. Below 1, the risks are too extreme.
        - `ici`, `e50` and `e90` are the mean, median and 90th percentile of the distance between
          p and the regression on a restricted cubic spline of z, with three knots.

        Noise adds to a distance, so the last three are above 0 even for perfect risks. Their
        limits allow for that: a lower limit of 0 means that the data fit perfect calibration.

        Returns
        -------
        EstimateTable
            With columns `score`, `measure`, `estimate`, `se`, `lower`, `upper` and `note`, and
            with `contrasts()` and `meta_analysis()`.
        """
        rows = np.flatnonzero(self._ledger.labels["measure"].codes < len(SUMMARY))
        estimates = Estimates._from(self._ledger.take(rows), "Calibration", self.definitions)
        return EstimateTable._listing(estimates)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The smooth curve with its band, the groups with limits, and a histogram of the risks.

        More than three curves are drawn alone, without limits.
        """
        ratio, smooth = self.observed_expected, self.smooth
        by = f"risk by {plots.time_text(ratio.times[0], self.definitions.unit)}"
        ax = plots.axes(ax, f"Predicted {by}", f"Observed {by}", square=True)
        few = len(ratio.names) <= plots.MOST_BANDS
        # A few outlying risks must not squeeze the rest into a corner.
        farthest = _PAST_GROUPS * np.nanmax([0, *self.predicted])
        near = smooth.predicted.clip(max=farthest), smooth.observed[smooth.predicted <= farthest]
        highest = [*near[0], *near[1], *(self.upper if few else ()), 1e-6]
        top = min(1, 1.05 * np.nanmax(highest))
        for k, name in enumerate(plots.row_names(ratio.names, ratio.labels)):
            on, own = (_rows_of(table, ratio, k) for table in (smooth, self))
            figures = f"O/E {ratio.estimate[k, 0]:.2f}, slope {self.slope.estimate[k, 0]:.2f}"
            label = f"{name}: {figures.replace('nan', 'undefined')}"
            colour = plots.series(ax, smooth.predicted[on], smooth.observed[on], label)
            if few:
                plots.band(ax, smooth.predicted[on], smooth.lower[on], smooth.upper[on], colour)
                columns = (self.predicted, self.observed, self.lower, self.upper)
                x, y, lower, upper = (column[own] for column in columns)
                plots.whiskers(ax, x, y, lower, upper, colour)
            counts, edges = self._histogram(k, top)
            base = -_DEPTH * top
            heights = base * (1 - 0.85 * counts / max(counts.max(), 1))
            ax.stairs(
                heights,
                edges,
                baseline=base,
                color=colour,
                fill=few,
                alpha=0.4 if few else 1,
                linewidth=0.7,
            )
        plots.guide(ax, [0, 1], [0, 1])
        ax.set_ylim(0, top)  # The histogram lies below 0, where there are no ticks.
        ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= top])
        ax.set(xlim=(-0.01 * top, 1.01 * top), ylim=(-_DEPTH * top, 1.01 * top))
        return plots.legend(ax, "upper left")

    def _histogram(self, row: int, top: float) -> tuple[Floats, Floats]:
        """The weight of one curve's risks in even bins, over all imputations or repeats."""
        counts, edges = np.zeros(_BINS), np.linspace(0, top, _BINS + 1)
        for analysis in _analyses(self._ledger):
            cell, k = divmod(row, len(analysis.names))
            if study := analysis.cells[cell]:
                risks = study.scores.at(0).values[k]
                counts += np.histogram(risks, _BINS, (0, top), weights=study.weight)[0]
        return counts, edges

    def _data_for(self, method: str) -> Ledger:
        return self._ledger

    def _with(self, ledger: Ledger, pooling: str) -> Self:
        return self._from(ledger, self._measure, replace(self.definitions, pooling=pooling))

    def _shown(self) -> list[Columns]:
        return [self._data, self.summary()._data]


def _analyses(ledger: Ledger) -> list[Analysis]:
    return [each for member in ledger.members for each in _analyses(member)] or [ledger.analysis]


@np.errstate(all="ignore")
def _positions(ledger: Ledger, measure: CalibrationTable) -> tuple[Array, Floats]:
    """The size and predicted risk of every group and point, averaged over pooled data sets."""
    analyses, first = _analyses(ledger), ledger.analysis
    shape = len(analyses), len(first.cells), len(first.names), measure.groups + CURVE_POINTS
    n, predicted = np.zeros(shape), np.full(shape, np.nan)
    for member, cell, k in np.ndindex(shape[:3]):
        study = analyses[member].cells[cell]
        if study and not (study.scores.absent is not None and study.scores.absent[k, 0]):
            try:
                found = measure.positions(study.scores.at(0).each[k], study.weights(0).of(k))
            except ConvergenceError:
                continue
            n[member, cell, k], predicted[member, cell, k] = found
    mean = np.nansum(predicted, axis=0) / np.isfinite(predicted).sum(axis=0)
    return n.mean(axis=0).round().astype(int).ravel(), mean.ravel()


def _rows_of(table: Table, curves: Estimates, k: int) -> Array:
    own = table.score == curves.names[k]
    for name, values in curves.labels.items():
        own &= table[name] == values[k]
    return np.asarray(own)
