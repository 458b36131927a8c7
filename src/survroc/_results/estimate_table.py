"""Estimates as a table, for results whose rows are measures or thresholds."""

from dataclasses import dataclass
from typing import Any, Self

from survroc._inference.ledger import Ledger
from survroc._results.estimates import Estimates
from survroc._results.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class EstimateTable(Table):
    """A table of estimates that can be compared, and pooled over groups or imputations."""

    _estimates: Estimates
    _estimate_name: str

    @classmethod
    def _listing(cls, estimates: Estimates, estimate_name: str = "estimate") -> Self:
        one_horizon = len(estimates.times) == 1
        left_out = ["n_cases", "n_controls"] + ["time"] * one_horizon
        data = {
            estimate_name if name == "estimate" else name: column
            for name, column in estimates._columns().items()
            if name not in left_out
        }
        title = estimates.measure + f" at {estimates.times[0]:g}" * one_horizon
        return cls(title, data, estimates.definitions, False, estimates, estimate_name)

    def contrasts(self, reference: Any = None, *, between: str | None = None) -> "EstimateTable":
        """Differences between scores, groups or landmarks, as in `Estimates.contrasts`."""
        differences = self._estimates.contrasts(reference, between=between)
        return EstimateTable._listing(differences, self._estimate_name)

    def meta_analysis(self) -> "EstimateTable":
        """Each row pooled over the groups of `by=`, as in `Estimates.meta_analysis`."""
        return EstimateTable._listing(self._estimates.meta_analysis(), self._estimate_name)

    def _data_for(self, method: str) -> Ledger:
        return self._estimates._data_for(method)

    def _with(self, ledger: Ledger, pooling: str) -> Self:
        return self._listing(self._estimates._with(ledger, pooling), self._estimate_name)
