"""Observed against predicted risk: at a horizon, and over follow-up in Haider's histogram."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, boxed, lazy
from survroc._hazards.censoring import Unweighted
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.analysis import Analysis
from survroc._inference.distributions import pooled_test, rao_scott
from survroc._inference.ledger import Ledger
from survroc._inference.run import run
from survroc._io.text import Columns
from survroc._measures.calibration import CURVE_POINTS, SUMMARY, CalibrationTable, OverFollowUp
from survroc._measures.cloglog import risk_slope, to_risk
from survroc._results import plots
from survroc._results.estimates import Estimates, ledger_columns
from survroc._results.table import Table
from survroc._results.wording import p_text, time_text
from survroc._weights.cases import UpToTau
from survroc._weights.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The histogram's depth, as a share of the highest risk shown, and its bins.
_DEPTH, _BINS = 0.14, 40
# The axes reach no further than this multiple of the highest group's mean risk.
_PAST_GROUPS = 3
_NO_TEST = Message("no_flatness_test", "undefined: the test needs the histogram and its errors")


def one_measure(name: str, title: str, ideal: float) -> Any:
    """An attribute that gives one `measure` of a result on its own. Plots mark its `ideal`."""

    def rows(of: Estimates) -> Estimates:
        label = of._ledger.labels["measure"]
        own = np.flatnonzero(label.codes == list(label.levels).index(name))
        return replace(of._derived(title, of._ledger.take(own, ("measure",)), ideal), _listed=False)

    return property(rows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Estimates):
    """The observed risk in each quantile group of each risk. `summary()` has the figures to report.

    Each group also has its size `n` and its mean `predicted` risk. `contrasts()`, `band()`,
    `integrated()` and `meta_analysis()` are those of the summary.

    Attributes
    ----------
    smooth : Table
        The same columns along the smooth curve, from the lowest risk to the highest. `n` counts
        the subjects nearest to each point.
    observed_expected, intercept, slope, ici, e50, e90 : Estimates
        Each measure of `summary()` on its own.
    """

    _measure: CalibrationTable
    _listed: bool = True

    observed_expected = one_measure("observed_expected", "Observed / expected", 1.0)
    intercept = one_measure("intercept", "Calibration intercept", 0.0)
    slope = one_measure("slope", "Calibration slope", 1.0)
    ici = one_measure("ici", "ICI", 0.0)
    e50 = one_measure("e50", "E50", 0.0)
    e90 = one_measure("e90", "E90", 0.0)

    @property
    def smooth(self) -> Table:
        data = self._points(grouped=False)
        if not self._measure.span:
            data["se"] = data["se"] * risk_slope(data["estimate"])
            data |= {name: to_risk(data[name]) for name in ("estimate", "lower", "upper")}
        return Table("Smooth calibration curve", data, self.definitions)._where(**self._only)

    def summary(self) -> Estimates:
        """The figures that a validation reports, with a row for each risk, `measure` and horizon.

        With p the risk, z = log(−log(1 − p)), and regressions of being a case that have that link:

        - `observed_expected` is the observed risk over the mean of p. It is ideally 1.
        - `intercept` has z as an offset. Above 0, the risks are too low.
        - `slope` is the coefficient of z. Below 1, the risks are too extreme.
        - `ici`, `e50` and `e90` are the mean, median and 90th percentile of the distance between
          p and the regression on a restricted cubic spline of z, with three knots.

        Noise adds to a distance, so the last three are above 0 even for perfect risks. Their
        limits allow for that: a lower limit of 0 means that the data fit perfect calibration.
        """
        rows = np.flatnonzero(self._ledger.labels["measure"].codes < len(SUMMARY))
        return self._derived("Calibration", self._ledger.take(rows))

    def over_follow_up(self) -> Estimates:
        """O/E and the slope over all of follow-up up to each horizon, and not only at it.

        - `observed_expected` is the number of events over the sum of each subject's predicted
          cumulative hazard at its own exit. It needs the risks to be `Curves`.
        - `slope` is the coefficient of log(−log(1 − risk)) in a Cox model.

        Neither uses censoring weights, and neither is defined with competing events. There is a
        row for each risk, `measure` and horizon.
        """
        ledger = self._ledger.derive(_over_follow_up)
        censoring = "no weights: each subject counts for as long as it is followed"
        stated = replace(self.definitions, censoring=censoring, when="up to")
        return replace(self, definitions=stated)._derived(OverFollowUp.label, ledger)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The smooth curve with its band, the groups with limits, and a histogram of the risks.

        Each horizon has a panel. More than three curves in one are drawn alone, without limits.
        """
        times, smooth = np.unique(self.times), self.smooth
        panels = plots.panels(ax, len(times), square=True)
        for time, panel in zip(times, panels, strict=True):
            self._where(time=time)._draw(panel, smooth._where(time=time))
        return panels[0]

    def _draw(self, ax: "Axes", smooth: Table) -> None:
        ratio, slope = self.observed_expected, self.slope
        by = f"risk by {time_text(self.times[0], self.definitions.unit)}"
        plots.axes(ax, f"Predicted {by}", f"Observed {by}", square=True)
        few = len(ratio.names) <= plots.MOST_BANDS
        # A few outlying risks must not squeeze the rest into a corner.
        farthest = _PAST_GROUPS * np.nanmax([0, *self.predicted])
        near = smooth.predicted.clip(max=farthest), smooth.estimate[smooth.predicted <= farthest]
        highest = [*near[0], *near[1], *(self.upper if few else ()), 1e-6]
        top = min(1, 1.05 * np.nanmax(highest))
        for k, one in enumerate(ratio._split(*ratio._row_labels)):
            curve, groups = smooth._where(**one._only), self._where(**one._only)
            figures = f"O/E {ratio.estimate[k, 0]:.2f}, slope {slope.estimate[k, 0]:.2f}"
            label = f"{one.title}: {figures.replace('nan', 'undefined')}"
            colour = plots.series(ax, curve.predicted, curve.estimate, label)
            if few:
                plots.band(ax, curve.predicted, curve.lower, curve.upper, colour)
                ax.vlines(groups.predicted, groups.lower, groups.upper, color=colour, linewidth=1)
                ax.plot(groups.predicted, groups.estimate, "o", color=colour, markersize=4)
            counts, base = _histogram(ratio._where(**one._only), top), -_DEPTH * top
            heights = base * (1 - 0.85 * counts / max(counts.max(), 1))
            style = {"color": colour, "fill": few, "alpha": 0.4 if few else 1, "linewidth": 0.7}
            ax.stairs(heights, np.linspace(0, top, _BINS + 1), baseline=base, **style)  # type: ignore[arg-type]
        plots.guide(ax, [0, 1], [0, 1])
        ax.set_ylim(0, top)  # The histogram lies below 0, where there are no ticks.
        ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= top])
        ax.set(xlim=(-0.01 * top, 1.01 * top), ylim=(-_DEPTH * top, 1.01 * top))
        plots.legend(ax, "upper left")

    def _tabulate(self) -> dict[str, Array]:
        return self._points(grouped=True)

    def _points(self, grouped: bool) -> dict[str, Array]:
        """The quantile groups that hold anyone, or else the points of the smooth curve."""
        ledger, groups = self._ledger, self._measure.groups
        own = slice(groups) if grouped else slice(groups, None)
        shape = -1, ledger.labels["measure"].count, len(ledger.times)
        every = np.arange(ledger.estimate.size).reshape(shape)
        # The points of one curve lie together.
        entries = every.swapaxes(1, 2)[..., len(SUMMARY) :][..., own].ravel()
        n, predicted = (each[..., own].ravel() for each in _positions(ledger, self._measure))
        kept = n > 0 if grouped else ~np.isnan(predicted)
        data = {name: column[entries[kept]] for name, column in ledger_columns(ledger).items()}
        labels = {name: data[name] for name in ("score", *ledger.analysis.labels, "time")}
        values = {name: data[name] for name in ("estimate", "se", "lower", "upper", "note")}
        return {**labels, "n": n[kept], "predicted": predicted[kept], **values}

    def _compared(self, method: str) -> Estimates:
        return self.summary()._compared(method)

    def _shown(self) -> list[Columns]:
        return [self._data, *self.summary()._shown()]


def _histogram(curve: Estimates, top: float) -> Floats:
    """The weight of the risks behind one estimate in even bins, over all pooled data sets."""
    cell, k, h = curve._places[0]
    counts = np.zeros(_BINS)
    for analysis in _analyses(curve._ledger):
        if study := analysis.cells[cell]:
            risks = study.scores.at(h).values[k]
            counts += np.histogram(risks, _BINS, (0, top), weights=study.weight)[0]
    return counts


def _analyses(ledger: Ledger) -> list[Analysis]:
    return [each for member in ledger.members for each in _analyses(member)] or [ledger.analysis]


@np.errstate(all="ignore")
def _positions(ledger: Ledger, measure: CalibrationTable) -> tuple[Array, Floats]:
    """The size and predicted risk of every group and point, averaged over pooled data sets."""
    analyses, first = _analyses(ledger), ledger.analysis
    shape = len(analyses), len(first.cells), len(first.names), len(first.times)
    n = np.zeros((*shape, measure.groups + CURVE_POINTS))
    predicted = np.full(n.shape, np.nan)
    for member, cell, k, h in np.ndindex(shape):
        study = analyses[member].cells[cell]
        if study and not (study.scores.absent is not None and study.scores.absent[k, h]):
            try:
                found = measure.positions(study.scores.at(h).each[k], study.weights(h).of(k))
            except ConvergenceError:
                continue
            n[member, cell, k, h], predicted[member, cell, k, h] = found
    mean = np.nansum(predicted, axis=0) / np.isfinite(predicted).sum(axis=0)
    return n.mean(axis=0).round().astype(int), mean


def _over_follow_up(of: Ledger) -> Ledger:
    """Like Harrell's C, it has no censoring model, and needs nobody to outlast the horizon."""
    cases, censoring = UpToTau(), Unweighted()

    def unweighted(study: Study) -> Study:
        return Study(study.cohort, study.scores, study.times, cases, study.controls, censoring)

    analysis = of.analysis.using(cases=cases, censoring=censoring).with_studies(unweighted)
    return run(analysis, OverFollowUp(analysis.curves))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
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
        That of `test`. With several scores, `by` or `landmarks`, it has an entry for each row.
    """

    _listed: bool = True
    _defines: ClassVar = {
        "scores": "each curve is read at its subject's own time",
        "cases": "subjects with the event by the horizon, at their predicted risk by then",
        "controls": "the rest, spread evenly over the risks that they have not reached",
        "threshold_rule": "a risk on the edge of two bins is in the lower",
        "when": "up to",
    }

    p_value = property(attrgetter("test.p_value"))

    def _tabulate(self) -> dict[str, Array]:
        bins = self._ledger.labels["bin"]
        edges = {"risk_from": bins.codes / bins.count, "risk_to": (bins.codes + 1) / bins.count}
        return ledger_columns(self._ledger, **edges)

    @lazy
    def test(self) -> Table:
        ledger = self._ledger
        bins = ledger.labels["bin"].count
        pearson, corrected, df = np.array([_tests(each) for each in ledger.members or [ledger]]).T
        p_value = pooled_test(corrected.T, df.T)[1]
        data = {name: self[name][::bins] for name in ("score", *ledger.analysis.labels)}
        statistic = pearson.mean(axis=1)
        reason = np.where(np.isnan(statistic), ledger.note[::bins, 0], boxed(_NO_TEST))
        data |= {
            "statistic": statistic,
            "p_value": p_value,
            "p_value_haider": scipy.special.chdtrc(bins - 1, statistic),
            "note": np.where(np.isnan(p_value), reason, boxed("")),
        }
        return Table("Test that the histogram is flat", data, self.definitions, self._is_single)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each bin's share with its limits, against the share that right curves would give."""
        ax = plots.axes(ax, "Predicted risk at the time of the event", "Share of subjects")
        bins = self._ledger.labels["bin"].count
        histograms = self._split("score", *self._ledger.analysis.labels)
        for k, (own, p) in enumerate(zip(histograms, np.ravel(self.p_value), strict=True)):
            edges, share = np.c_[own.risk_from, own.risk_to].ravel(), own.estimate.repeat(2)
            label = own.title if np.isnan(p) else f"{own.title}: {p_text(p)}"
            colour = plots.series(ax, edges, share, label)
            x = own.risk_from + (k + 1) / (len(histograms) + 1) / bins
            ax.vlines(x, own.lower, own.upper, color=colour, linewidth=1)
            if len(histograms) == 1:
                plots.band(ax, edges, 0 * share, share, colour)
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
