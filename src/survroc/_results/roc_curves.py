"""The ROC curves of several scores, horizons, groups or landmarks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._base.limits import Limit
from survroc._base.types import Array
from survroc._data import columns
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._io.text import Columns
from survroc._measures.auc import Auc
from survroc._measures.cutoffs import Rule
from survroc._results import plots
from survroc._results.accuracy import AccuracyTable
from survroc._results.definitions import Definitions
from survroc._results.estimates import Estimates
from survroc._results.roc import CUTOFF_BOOTSTRAP, RocCurve, accuracy_table
from survroc._results.table import Result, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN = Limit(24, "ROC curves in one plot", "Plot some of them, or plot their `auc`.")
_POINTS = Limit(20_000_000, "subjects × ROC curves in one table", "Take one curve at a time.")


@dataclass(frozen=True, eq=False, repr=False)
class RocCurves(Result):
    """A sequence of `RocCurve`s, in the order of the rows of `auc.to_frame()`.

    A group or landmark with nobody at risk has no curve. Each curve is worked out when it is
    asked for. Tables start with the columns `score`, `group` and `landmark` if any, and `time`.

    Attributes
    ----------
    auc : Estimates
        The areas, with `contrasts()` and the rest.
    definitions : Definitions
    """

    auc: Estimates
    definitions: Definitions

    @classmethod
    def _of(cls, analysis: Analysis) -> "RocCurves":
        areas = Estimates._of(analysis, Auc())
        return cls(areas, areas.definitions)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: int) -> RocCurve:
        if not isinstance(place, int | np.integer):
            raise TypeError(
                f"Curves are numbered from 0, got {columns.brief(place)}. To find one, loop over "
                "them and read each one's `name`, `time` and `labels`."
            )
        return self._curve(*self._places[place].tolist())

    def __iter__(self) -> Iterator[RocCurve]:
        return (self._curve(*place) for place in self._places.tolist())

    def at(self, threshold: Any) -> AccuracyTable:
        """Every curve's accuracy at these thresholds, as in `RocCurve.at`."""
        return accuracy_table(self.auc, threshold, "Accuracy", one_value=False)

    def cutoff(
        self,
        method: str = "youden",
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        cost_ratio: float | None = None,
        bootstrap: Bootstrap | None = CUTOFF_BOOTSTRAP,
    ) -> AccuracyTable:
        """Each curve's own cutoff, as in `RocCurve.cutoff`."""
        rule = {"sensitivity": sensitivity, "specificity": specificity, "cost_ratio": cost_ratio}
        data = self._stacked(lambda curve: curve.cutoff(method, **rule, bootstrap=bootstrap))
        return AccuracyTable(f"Cutoffs by {Rule(**rule)}", data, self.definitions, False)

    def band(self, specificity: Any = None) -> Table:
        """Each curve's pointwise limits, as in `RocCurve.band`."""
        data = self._stacked(lambda curve: curve.band(specificity))
        return Table("Pointwise limits for the ROC curves", data, self.definitions, False)

    def plot(self, ax: "Axes | None" = None, *, band: bool | None = None) -> "Axes":
        """All the curves, with their AUCs in the legend. By default, up to three get bands."""
        _DRAWN.check(len(self))
        areas, few = self.auc, len(self) <= plots.MOST_BANDS
        horizons, scores = len(areas.times) > 1, len(set(areas.names)) > 1
        for row, h in self._places.tolist():
            time = plots.time_text(areas.times[h], self.definitions.unit)
            parts = areas.names[row] * scores, plots.cell_name(areas.labels, row), time * horizons
            label = ", ".join(filter(None, parts))
            ax = self._curve(row, h).plot(ax, band=few if band is None else band, label=label)
        legend = ax and ax.get_legend()
        assert legend
        assert ax
        shared = [areas.names[0]] * (not scores) + [f"at {time}"] * (not horizons)
        legend.set_title(plots.literal(" ".join(shared)))
        legend.get_title().set_fontsize("small")
        return ax

    @property
    def _analysis(self) -> Analysis:
        return self.auc._data_for("roc").analysis

    @property
    def _places(self) -> Array:
        """The row and the horizon in `auc` of each curve."""
        analysis = self._analysis
        present = np.repeat([bool(study) for study in analysis.cells], len(analysis.names))
        return np.argwhere(np.broadcast_to(present[:, None], self.auc.estimate.shape))

    def _curve(self, row: int, h: int) -> RocCurve:
        cell, k = divmod(row, len(self._analysis.names))
        labels = {name: values.tolist()[row] for name, values in self.auc.labels.items()}
        return RocCurve._of(self._analysis.view([k], [h], cell), labels)

    def _stacked(self, table_of: Callable[[RocCurve], Result]) -> dict[str, Array]:
        tables = [dict(table_of(curve)._columns()) for curve in self]
        sizes = [len(next(iter(table.values()))) for table in tables]
        row, h = self._places.repeat(sizes, axis=0).T
        labels = {"score": np.array(self.auc.names, object), **self.auc.labels}
        return {
            **{name: values[row] for name, values in labels.items()},
            "time": self.auc.times[h],
            **{name: np.concatenate([table[name] for table in tables]) for name in tables[0]},
        }

    def _title(self) -> str:
        return f"{len(self):,} ROC curves, and their AUCs"

    def _shown(self) -> list[Columns]:
        return self.auc._shown()

    def _columns(self) -> Columns:
        analysis = self._analysis
        per_subject = len(analysis.names) * len(analysis.times)
        _POINTS.check(per_subject * sum(study.cohort.size for study in analysis.studies))
        return self._stacked(lambda curve: curve)
