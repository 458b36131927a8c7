"""A scan's estimates, whose tests can be pooled over groups and over imputations."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._inference.distributions import two_sided
from survroc._inference.ledger import Ledger
from survroc._io.text import Columns
from survroc._results import plots, volcano
from survroc._results.captions import heading
from survroc._results.estimates import Estimates, MetaAnalysis
from survroc._workflows.scan.significance import benjamini_hochberg, over_imputations

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class ScanLedger(Ledger):
    """With each test's normal deviate, shaped (cells, markers, horizons).

    `across_groups` is that of all groups together, shaped (landmarks, markers, horizons).
    """

    deviate: Floats
    across_groups: Floats


@dataclass(frozen=True, eq=False, repr=False)
class _Ranked(Estimates):
    """Estimates of many markers. Arrays and frames keep their order, and printing does not."""

    def plot(self, ax: "Axes | None" = None, *, top: int = 10) -> "Axes":
        """A volcano of the p-values against the estimates, which names the `top` markers.

        Each horizon, group and landmark has a panel. Without tests, or with too many panels, the
        plot is that of any estimates.
        """
        panels = len(self._data["score"]) // len(set(self.names))
        if panels > plots.PANELS.most or np.isnan(self._data["p_value"]).all():
            return super().plot(ax)
        return volcano.draw(self, ax, top)

    def _order(self) -> Array:
        """The strongest rows first: by p-value, and then by the distance from chance."""
        estimate = self._data["estimate"]
        with np.errstate(all="ignore"):
            distance = np.log(estimate) if self._chance == 1 else estimate - 0.5
        return np.lexsort((-np.abs(distance), self._data["p_value"]))

    def _top(self, count: int) -> Columns:
        best = self._order()[:count]
        return {name: column[best] for name, column in self._data.items()}

    def _shown(self) -> list[Columns]:
        return [self._top(_SHOWN)]

    def _title(self) -> str:
        rows = len(self._data["estimate"])
        return self.title + f": the {_SHOWN} strongest of {rows:,} results" * (rows > _SHOWN)

    def _heading(self) -> str:
        return heading(self.title, self._data, self.definitions)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledScan(_Ranked, MetaAnalysis):
    """A meta-analysis of each marker."""


@dataclass(frozen=True, eq=False, repr=False)
class ScanEstimates(_Ranked):
    """An estimate, a p-value and a q-value for each marker. The markers' values are not kept."""

    def meta_analysis(self) -> PooledScan:
        """Pool the groups of a `by=` scan, marker by marker.

        Returns
        -------
        MetaAnalysis
            Estimates and limits are those of a random-effects model, as for any result. `p_value`
            and `q_value` come from one test of all groups, with subjects compared within each.
            Its null is that the marker is unrelated to the outcome in every group.
        """
        pooled, ledger = super().meta_analysis(), self._ledger
        assert isinstance(ledger, ScanLedger)
        test = "p-values from one test of all groups, with risk sets within each"
        stated = replace(pooled.definitions, pooling=f"{pooled.definitions.pooling}; {test}")
        p_value, q_value = p_and_q(ledger.across_groups)
        own: dict[str, Any] = {each.name: getattr(pooled, each.name) for each in fields(pooled)}
        return replace(PooledScan(**own), definitions=stated)._adding(
            p_value=p_value, q_value=q_value
        )

    def _with(self, ledger: Ledger, pooling: str | None) -> Self:
        tests = {
            name: over_imputations(np.array([getattr(each, name) for each in ledger.members]))
            for name in ("deviate", "across_groups")
        }
        p_value, q_value = p_and_q(tests["deviate"])
        pooled = super()._with(replace(ledger, **tests), pooling)  # type: ignore[arg-type]
        return pooled._adding(p_value=p_value, q_value=q_value)

    def _data_for(self, method: str) -> Ledger:
        if method not in ("meta_analysis", "pool_imputations"):
            text = (
                "`{method}()` needs the markers' values, which a scan does not keep. "
                "Call it on `auc` or `concordance` of the markers of interest."
            )
            raise ValueError(Message("scan_keeps_no_data", text, method=method))
        return super()._data_for(method)


def p_and_q(deviate: Floats) -> tuple[Floats, Floats]:
    p = two_sided(deviate.reshape(-1, deviate.shape[2]))
    return p, benjamini_hochberg(p, len(deviate))
