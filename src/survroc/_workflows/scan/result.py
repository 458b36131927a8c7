"""A scan's estimates, whose tests can be pooled over groups and over imputations.

Tests are kept as signed normal deviates, which have a direction and never underflow.
"""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy

from survroc._base.messages import bad_value
from survroc._base.types import Floats
from survroc._inference.distributions import Student, two_sided
from survroc._inference.ledger import Ledger
from survroc._inference.pooling import on_scale
from survroc._io.text import Columns
from survroc._results import estimate_plots, plots
from survroc._results.estimates import Estimates, MetaAnalysis
from survroc._results.wording import heading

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
        return estimate_plots.volcano(self, ax, top)

    def _top(self, count: int) -> Columns:
        """The strongest rows: by p-value, and then by the distance from chance."""
        estimate = self._data["estimate"]
        distance = np.log(estimate) if self._chance == 1 else estimate - 0.5
        best = np.lexsort((-np.abs(distance), self._data["p_value"]))[:count]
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
        own: dict[str, Any] = {each.name: getattr(pooled, each.name) for each in fields(pooled)}
        result = replace(PooledScan(**own), definitions=stated)
        return result._adding(**p_and_q(ledger.across_groups))

    def _with(self, ledger: Ledger, pooling: str | None) -> Self:
        tests = {}
        for name in "deviate", "across_groups":
            own = np.array([getattr(each, name) for each in ledger.members])
            # A rank test's deviate follows the estimate, but a Cox model's also its information.
            rise = _rise_in_variance(ledger, own.shape[1:]) if self._chance == 1 else np.nan
            tests[name] = _over_imputations(own, rise)
        pooled = super()._with(replace(ledger, **tests), pooling)  # type: ignore[arg-type]
        return pooled._adding(**p_and_q(tests["deviate"]))

    def _data_for(self, method: str) -> Ledger:
        if method not in ("meta_analysis", "pool_imputations"):
            text = (
                "`{method}()` needs the markers' values, which a scan does not keep. "
                "Call it on `auc` or `concordance` of the markers of interest."
            )
            raise bad_value(text, method=method)
        return super()._data_for(method)


def p_and_q(deviate: Floats) -> dict[str, Floats]:
    """With Benjamini and Hochberg's q-values, in each cell and at each horizon."""
    p = two_sided(deviate)
    order, tests = p.argsort(axis=1), np.count_nonzero(~np.isnan(p), axis=1, keepdims=True)
    rate = np.take_along_axis(p, order, 1) * tests / np.arange(1, p.shape[1] + 1)[:, None]
    q = np.empty_like(p)
    np.put_along_axis(q, order, np.fmin.accumulate(rate[:, ::-1], axis=1)[:, ::-1], 1)
    return {"p_value": p, "q_value": q}


@np.errstate(all="ignore")
def _rise_in_variance(ledger: Ledger, shape: tuple[int, ...]) -> Floats:
    """The variance of each estimate between imputations, over that within them.

    Where `shape` has no groups, the estimate is their mean, weighted by precision.
    """
    if not all(shape):
        return np.empty(shape)
    m = len(ledger.members)
    moments = np.array([on_scale(each) for each in ledger.members]).swapaxes(0, 1)
    values, variances = moments.reshape(2, m, -1, *shape)
    precision = 1 / variances.mean(axis=0)
    used = np.isfinite(precision + values.sum(axis=0))
    total = np.where(used, precision, 0).sum(axis=0)
    means = np.where(used, precision * values, 0).sum(axis=1) / total
    return np.asarray(means.var(axis=0, ddof=1) * total)


@np.errstate(all="ignore")
def _over_imputations(deviates: Floats, rise: Floats | float) -> Floats:
    """Rubin's rules, with the mean deviate for the estimate over its error within imputations.

    That keeps each test's accuracy for rare markers, which Wald's lacks. Where `rise` is NaN, as
    for a marker that separates, the deviates' own variance stands in for it.
    """
    m, mean = len(deviates), deviates.mean(axis=0)
    between = (1 + 1 / m) * np.where(np.isnan(rise), deviates.var(axis=0, ddof=1), rise)
    student = Student((m - 1) * (1 + 1 / between) ** 2)
    ratio = mean / np.sqrt(1 + between)
    return np.asarray(np.sign(mean) * np.minimum(deviate_of(student.two_sided(ratio)), abs(ratio)))


def deviate_of(p: Floats) -> Floats:
    return np.asarray(-scipy.special.ndtri(p / 2))
