"""Haider's histogram, and the test that it is flat."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, boxed, lazy
from survroc._inference.analysis import Analysis
from survroc._inference.distributions import pooled_test, rao_scott
from survroc._inference.ledger import Ledger
from survroc._inference.run import run
from survroc._io.text import Columns
from survroc._measures.measure import Measure
from survroc._results import plots
from survroc._results.captions import p_text, row_names
from survroc._results.definitions import define
from survroc._results.estimates import Estimates, ledger_columns
from survroc._results.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NO_TEST = Message("no_flatness_test", "undefined: the test needs the histogram and its errors")


@dataclass(frozen=True, eq=False, repr=False)
class DCalibration(Estimates):
    """The share of subjects in each `bin` of the predicted risk at their own event times.

    A bin runs from `risk_from` to `risk_to`. Too much in the low bins means that events come
    sooner than predicted.

    Attributes
    ----------
    test : Table
        For each score: Pearson's `statistic`, its `p_value`, and `p_value_haider`, which takes no
        account of censoring and so is too large.
    p_value : float
        That of `test`, or an array with an entry for each of its rows.
    """

    @classmethod
    def _of(cls, analysis: Analysis, measure: Measure, **more: Any) -> Self:
        stated = replace(
            define(analysis, compares_scores=False),
            scores="each curve is read at its subject's own time",
            cases="subjects with the event by the horizon, at their predicted risk by then",
            controls="the rest, spread evenly over the risks that they have not reached",
            threshold_rule="a risk on the edge of two bins is in the lower",
            when="up to",
        )
        return cls._from(run(analysis, measure), "D-calibration", stated, _listed=True)

    def _tabulate(self, ledger: Ledger) -> dict[str, Array]:
        data, bins = ledger_columns(ledger), ledger.labels["bin"]
        labels = {name: data[name] for name in ("score", *ledger.labels)}
        edges = {"risk_from": bins.codes / bins.count, "risk_to": (bins.codes + 1) / bins.count}
        return labels | edges | data

    @property
    def p_value(self) -> Any:
        return self.test.p_value

    @lazy
    def test(self) -> Table:
        from scipy import special

        ledger = self._ledger
        bins = ledger.labels["bin"].count
        pearson, corrected, df = np.array([_tests(each) for each in ledger.members or [ledger]]).T
        p_value = pooled_test(corrected.T, df.T)[1]
        data = {name: self[name][::bins] for name in ("score", *ledger.analysis.labels)}
        reason = ledger.note[::bins, 0]
        reason = np.where(np.isnan(pearson.mean(axis=1)), reason, boxed(_NO_TEST))
        data |= {
            "statistic": pearson.mean(axis=1),
            "p_value": p_value,
            "p_value_haider": special.chdtrc(bins - 1, pearson.mean(axis=1)),
            "note": np.where(np.isnan(p_value), reason, boxed("")),
        }
        return Table("Test that the histogram is flat", data, self.definitions, len(p_value) == 1)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each bin's share with its limits, against the share that right curves would give."""
        ax = plots.axes(ax, "Predicted risk at the time of the event", "Share of subjects")
        test, bins = self.test._columns(), self._ledger.labels["bin"].count
        names = row_names(test["score"], {n: test[n] for n in self._ledger.analysis.labels})
        count = len(names)
        for k, p_value in enumerate(test["p_value"]):
            own = slice(k * bins, (k + 1) * bins)
            name = names[k]
            edges = np.column_stack([self.risk_from[own], self.risk_to[own]])
            label = name + f": {p_text(p_value)}" * (not np.isnan(p_value))
            colour = plots.series(ax, edges.ravel(), self.estimate[own].repeat(2), label)
            x = edges[:, 0] + (k + 1) / (count + 1) / bins
            ax.vlines(x, self.lower[own], self.upper[own], color=colour, linewidth=1)
            if count == 1:
                plots.band(ax, edges.ravel(), 0 * edges.ravel(), self.estimate.repeat(2), colour)
        plots.guide(ax, [0, 1], [1 / bins] * 2)
        ax.set(xlim=(0, 1), ylim=(0, 1.3 * np.nanmax([*self.estimate, *self.upper, 1 / bins])))
        return plots.legend(ax)

    def _shown(self) -> list[Columns]:
        return [*super()._shown(), self.test._columns()]


@np.errstate(all="ignore")
def _tests(of: Ledger) -> Floats:
    """For each histogram: Pearson's statistic, the corrected one, and its degrees of freedom."""
    bins, scores = of.labels["bin"].count, len(of.analysis.names)
    squares = np.square(of.estimate.reshape(-1, bins) - 1 / bins).sum(axis=1)
    found = np.full((len(squares), 3), np.nan)
    for row in np.flatnonzero(~np.isnan(squares)).tolist():
        cell, k = divmod(row, scores)
        study = of.analysis.cells[cell]
        assert study
        found[row, 0] = np.count_nonzero(study.weight) * bins * squares[row]
        if of.sampling:
            draws = of.sampling.cells[cell]
            own = np.concatenate(list(draws.at(0, np.arange(k * bins, (k + 1) * bins))))
            found[row, 1:] = rao_scott(squares[row], draws.deviations(own))
    return found
