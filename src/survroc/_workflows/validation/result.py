"""What `cross_validate` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from survroc._base.types import Array, Floats, read_only
from survroc._io.text import Columns
from survroc._results import plots
from survroc._results.definitions import Definitions
from survroc._results.estimates import Estimates
from survroc._results.table import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LIMITS = ("se", "lower", "upper", "note")
_MOST_PLOTTED = 12
_LEGEND_ROW = 0.06


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Result):
    """The AUC of each model on subjects that it was not fitted on, beside its apparent AUC.

    Attributes
    ----------
    out_of_fold : Estimates
        The mean over folds and repeats. This is the figure to report.
    apparent : Estimates
        Each model fitted on all rows and judged on the same rows.
    corrected : Estimates or None
        With `bootstrap=`, the optimism-corrected AUC.
    per_repeat : ndarray
        The out-of-fold AUC, shaped (repeats, models, times).
    predictions : ndarray
        The out-of-fold risk scores, shaped (models, repeats, subjects), in the caller's row order.
        If any model scores each horizon separately, a last axis runs over the horizons.
    folds : ndarray
        The fold in which each row was held out, shaped (repeats, subjects).
    definitions : Definitions
    """

    out_of_fold: Estimates
    apparent: Estimates
    corrected: Estimates | None
    per_repeat: Floats
    predictions: Floats
    folds: Array
    definitions: Definitions

    @property
    def names(self) -> tuple[str, ...]:
        return self.out_of_fold.names

    @property
    def times(self) -> Floats:
        return self.out_of_fold.times

    @property
    def optimism(self) -> Floats:
        """The apparent minus the out-of-fold AUC, shaped (models, times)."""
        return read_only(self.apparent.estimate - self.out_of_fold.estimate)

    @property
    def spread(self) -> Floats:
        """The standard deviation of the out-of-fold AUC over repeats, or NaN with one repeat.

        It shows how much the choice of split matters, and is not a standard error.
        """
        if len(self.per_repeat) == 1:
            return read_only(self.per_repeat[0] * np.nan)
        return read_only(self.per_repeat.std(axis=0, ddof=1))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The out-of-fold AUC with its limits, and the apparent AUC as open circles."""
        ax = self.out_of_fold.plot(ax)
        if len(self.names) > _MOST_PLOTTED:
            return ax
        one_horizon = len(self.times) == 1
        colours = {line.get_label(): line.get_color() for line in ax.lines}
        for k, (name, values) in enumerate(zip(self.names, self.apparent.estimate, strict=True)):
            x, y = (values, [k]) if one_horizon else (self.times, values)
            colour = colours.get(plots.literal(name), plots.COLOURS[0])
            ax.plot(x, y, "o", color=colour, fillstyle="none")
        ax.plot([], [], "o", color="black", fillstyle="none", label="apparent")
        if one_horizon:
            ax.set_xlabel(f"AUC at {self.times[0]:g}")
            return plots.legend(ax)
        # The circles fill the upper corners, so make room for the legend below everything.
        bottom, top = ax.get_ylim()
        ax.set(
            ylabel="AUC", ylim=(bottom - _LEGEND_ROW * (len(self.names) + 1) * (top - bottom), top)
        )
        return plots.legend(ax, "lower right")

    def _title(self) -> str:
        return "Cross-validated AUC"

    def _columns(self) -> Columns:
        corrected = self.corrected._columns() if self.corrected else {}
        names = {"estimate": "corrected"} | {name: f"corrected_{name}" for name in _LIMITS}
        counts = self.out_of_fold._columns()
        return {
            **self._summary(),
            **{name: counts[name] for name in ("n_cases", "n_controls")},
            **{new: corrected[old] for old, new in names.items() if corrected},
        }

    def _shown(self) -> list[Columns]:
        summary = self._summary()
        if len(self.per_repeat) == 1:
            del summary["spread"]
        return [summary, _table(self.corrected, "corrected")] if self.corrected else [summary]

    def _summary(self) -> dict[str, Array]:
        table = _table(self.out_of_fold, "out_of_fold")
        note = table.pop("note")
        return table | {
            "spread": self.spread.ravel(),
            "apparent": self.apparent.estimate.ravel(),
            "optimism": self.optimism.ravel(),
            "note": note,
        }


def _table(estimates: Estimates, heading: str) -> dict[str, Array]:
    found = estimates._columns()
    first = {"score": found["score"], "time": found["time"], heading: found["estimate"]}
    return first | {name: found[name] for name in _LIMITS}
