"""Calibration at several horizons, pooled over the repeats of a cross-validation."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._base import limits
from survroc._data import columns
from survroc._measures.calibration import CalibrationTable
from survroc._results.calibration import Calibration
from survroc._results.estimates import Estimates

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationEstimates(Estimates):
    """A row for each model and each measure of `Calibration.summary`, which `labels` name."""

    def at(self, time: Any, *, groups: int = 10) -> Calibration:
        """The whole result of `calibration` at one of the horizons, with its groups and curve."""
        places = np.flatnonzero(self.times == columns.number(time, "time"))[:1].tolist()
        if not places:
            raise ValueError(f"`time` must be one of the horizons, {self.times.tolist()}.")
        limits.THRESHOLDS.check(columns.whole_number(groups, "groups", 1))
        table = CalibrationTable(int(groups), None)
        ledger = self._data_for("at").derive(lambda of: of.analysis.view(None, places).run(table))
        stated = replace(self.definitions, horizons=f"{self.times[places[0]]:g}")
        return Calibration._from(ledger, table.label, stated, _measure=table)

    def summary(self) -> Estimates:
        """As `Calibration.summary`."""
        return replace(self._derived(self.title, self._ledger), _listed=True)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curves and quartiles at the latest horizon. `at(time).plot()` draws any other."""
        return self.at(self.times.max(), groups=4).plot(ax)
