"""How later risks move cases and non-cases, against the first."""

from dataclasses import dataclass
from typing import Any

from survroc._base.types import Floats, lazy
from survroc._inference.run import run
from survroc._io.text import Columns
from survroc._measures.reclassification import CrossTables
from survroc._results.calibration import one_measure
from survroc._results.estimates import Estimates


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reclassification(Estimates):
    """A row for each later risk, `measure` and horizon, with a `p_value` for no improvement.

    Attributes
    ----------
    idi, nri, nri_cases, nri_non_cases : Estimates
        Each measure on its own.
    cuts : ndarray or None
    tables : Estimates or None
        With `cuts`, the two cross-tables. `among` the cases, and among the non-cases, each row has
        the share that was in one category `before` and is in one `after`.
    """

    cuts: Floats | None
    _listed: bool = True

    idi = one_measure("idi", "IDI", 0.0)
    nri = one_measure("nri", "NRI", 0.0)
    nri_cases = one_measure("nri_cases", "NRI of the cases", 0.0)
    nri_non_cases = one_measure("nri_non_cases", "NRI of the non-cases", 0.0)

    @lazy
    def tables(self) -> Any:
        if self.cuts is None:
            return None
        measure = CrossTables(self.cuts)
        ledger = self._ledger.derive(lambda of: run(of.analysis, measure))
        tables = Estimates._from(ledger, measure.label, self._pointwise(), _listed=True)
        return tables._where(**self._only)

    def _shown(self) -> list[Columns]:
        """The cross-tables have a column for each category after."""
        if self.tables is None:
            return super()._shown()
        data, after = self.tables._data, CrossTables(self.cuts).categories
        labels = [*self.tables._ledger.labels, "time"]
        crossed = {
            name: data[name][data["after"] == after[0]] for name in labels if name != "after"
        }
        crossed |= {f"now {name}": data["estimate"][data["after"] == name] for name in after}
        return [*super()._shown(), crossed]
