"""What follows from acting on a threshold: accuracy, a chosen cutoff, and net benefit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from survroc._base import limits
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, lazy, read_only
from survroc._data import columns
from survroc._inference.bootstrap import Bootstrap, cutoff_replicates, lost_replicates
from survroc._inference.ledger import Ledger, add_note
from survroc._inference.run import run
from survroc._io.text import Columns
from survroc._measures.curve import Optimism, Points, Rule, Tails
from survroc._measures.thresholds import MEASURES, TREAT_ALL, Accuracy, InterventionsAvoided
from survroc._results import plots
from survroc._results.estimates import Estimates, ledger_columns
from survroc._results.table import Table
from survroc._results.wording import time_text
from survroc._weights.cases import Windows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SPREAD = ("threshold_lower", "threshold_upper")
# The columns that each measure has its own value of, and what they add to its name as attributes.
_SUFFIXES = {"estimate": ""} | {name: f"_{name}" for name in ("se", "lower", "upper", "corrected")}
_NO_PREVALENCE = Message("no_prevalence", "PPV and NPV exist for cumulative cases only")
_NO_POSITIVES = Message("nobody_positive", "nobody is positive, so PPV and LR+ are undefined")
_NO_NEGATIVES = Message("nobody_negative", "nobody is negative, so NPV and LR− are undefined")
_EXTREME_RATIO = Message("extreme_ratio", "a likelihood ratio of 0 or infinity has no limits")
_CHOSEN = (
    "Each curve and data set chooses its own cutoff, so cutoffs cannot be compared or pooled. "
    "Fix a threshold, and take the accuracy at it."
)
# The plot ends where every curve has fallen below this share of the greatest benefit.
_NEGLIGIBLE = 0.03


@dataclass(frozen=True, eq=False, repr=False)
class AccuracyTable(Estimates):
    """A row for each curve, `threshold` and `measure`.

    The measures are `sensitivity`, `specificity`, `ppv`, `npv`, `lr_positive` and `lr_negative`.
    A chosen cutoff also has the columns `corrected`, `threshold_lower` and `threshold_upper`.

    Each measure is an attribute too, with one value for each curve and threshold, as are `ppv_se`,
    `ppv_lower`, `ppv_upper`, `ppv_corrected` and their like. The attributes `threshold`, `note`,
    `score` and so on have that same length.
    """

    @classmethod
    def _at(cls, area: Estimates, thresholds: Floats, one_value: bool) -> Self:
        """The accuracy of each curve that has one of these areas."""
        ledger = area._ledger.derive(lambda of: _accuracy(of, thresholds))
        table = cls._from(ledger, "Accuracy", area.definitions, _one_value=one_value, _listed=True)
        return table._where(**area._only)

    @classmethod
    @np.errstate(all="ignore")
    def _chosen(
        cls, area: Estimates, curve: Points, rule: Rule, bootstrap: Bootstrap | None
    ) -> Self:
        """At the cutoff of the one curve that has this area."""
        analysis = area._ledger.analysis
        tails = Tails.of(analysis.study.scores.at(0), analysis.study.weights(0))
        chosen = np.nan if np.isnan(float(area)) else tails.thresholds[rule.choose(tails)]
        table = cls._at(area, np.array([chosen]), one_value=True)
        table = replace(table, title=f"Cutoff by {rule}", _refusal=_CHOSEN)
        if not bootstrap:
            return table
        optimism = Optimism(rule, curve)
        draws = cutoff_replicates(analysis.study, tails, optimism, bootstrap, analysis.threads)
        return table._adding(**_corrected(table, curve, draws))

    def __getitem__(self, name: str) -> Any:
        if name not in self._side_by_side:
            return read_only(self._data[name])
        column = self._side_by_side[name]
        return column.item() if self._one_value else read_only(column)

    def _readable(self) -> Sequence[str]:
        return list(self._data | self._side_by_side)

    @lazy
    def _side_by_side(self) -> dict[str, Array]:
        """A row for each curve and threshold, with columns for each measure."""
        grid = {name: column.reshape(-1, len(MEASURES)) for name, column in self._data.items()}
        wide = {name: grid[name][:, 0] for name in grid if name not in (*_SUFFIXES, "measure")}
        for place, measure in enumerate(MEASURES):
            wide |= {measure + end: grid[n][:, place] for n, end in _SUFFIXES.items() if n in grid}
        return wide

    def _tabulate(self) -> dict[str, Array]:
        ledger = self._ledger
        shape = -1, len(MEASURES), ledger.labels["threshold"].count, len(ledger.times)
        # The measures of one horizon and threshold lie together.
        order = np.arange(ledger.estimate.size).reshape(shape).transpose(0, 3, 2, 1).ravel()
        data = {name: column[order] for name, column in ledger_columns(ledger).items()}
        sensitivity, specificity = data["estimate"].reshape(-1, len(MEASURES)).T[:2]
        note = ledger.note.ravel()[order[:: len(MEASURES)]]
        at_end = np.isin(sensitivity, (0, 1)) | np.isin(specificity, (0, 1))
        add_note(note, np.full(len(note), bool(self.kernel)), _NO_PREVALENCE)
        add_note(note, (sensitivity == 0) & (specificity == 1), _NO_POSITIVES)
        add_note(note, (sensitivity == 1) & (specificity == 0), _NO_NEGATIVES)
        add_note(note, at_end & (sensitivity + specificity != 1), _EXTREME_RATIO)
        return data | {"note": note.repeat(len(MEASURES))}

    def _compared(self, method: str) -> Estimates:
        return self._derived(self.title, self._data_for(method))

    def _shown(self) -> list[Columns]:
        (shown,), wide = super()._shown(), self._side_by_side
        if _SPREAD[0] not in shown:
            return [shown]
        labels = [name for name in shown if name in wide and name not in ("note", *_SPREAD)]
        spread = {name: wide[name] for name in (*labels, *_SPREAD)}
        return [{name: shown[name] for name in shown if name not in _SPREAD}, spread]


def read_thresholds(threshold: Any) -> Floats:
    """Numbers, where the infinities mean that everyone, or nobody, is positive."""
    values = columns.as_array(columns.listed(threshold), "threshold")
    limits.THRESHOLDS.check(len(values))
    thresholds = columns.as_floats(values, "threshold").copy()
    columns.numbers(thresholds.clip(-1, 1), "threshold")
    return thresholds


def _accuracy(area: Ledger, thresholds: Floats) -> Ledger:
    """Every row of a curve repeats the note of its area."""
    analysis, per_curve = area.analysis, len(MEASURES) * len(thresholds)
    limits.CELLS.check(area.estimate.size * per_curve)
    ledger = run(analysis, Accuracy(thresholds))
    if isinstance(analysis.study.cases, Windows):
        predictive = np.isin(ledger.labels["measure"].values, ("ppv", "npv"))
        ledger.estimate[predictive] = np.nan
    return replace(ledger, note=area.note.repeat(per_curve, axis=0))


def _corrected(apparent: AccuracyTable, curve: Points, draws: Floats) -> dict[str, Array]:
    """Subtract the mean optimism of the replicates, whose values of `Optimism` are `draws`."""
    defined = ~np.isnan(draws)
    gains = (np.nansum(draws, axis=1) / defined.sum(axis=1))[1:]
    shares = np.clip(apparent.estimate[: len(gains)] - gains, 0, 1)
    sensitivity, specificity = shares[:2]
    ratios = sensitivity / (1 - specificity), (1 - sensitivity) / specificity

    spread, places = np.full(2, np.nan), draws[0, defined[0]]
    if len(places):
        tails = [(1 - apparent.level) / 2, (1 + apparent.level) / 2]
        spread = curve.thresholds[np.quantile(places, tails, method="nearest").astype(int)]
    note = apparent._data["note"].copy()
    add_note(note, np.ones(len(note), bool), lost_replicates(draws[:1]))
    ends = {name: np.full(len(note), end) for name, end in zip(_SPREAD, spread, strict=True)}
    return {"corrected": np.append(shares, ratios), **ends, "note": note}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DecisionCurve(Estimates):
    """The net benefit of each risk at each `threshold`. Treating nobody has a net benefit of 0.

    The column `treat_all` is the net benefit of treating everyone, which `contrasts()` include as
    the score "treat all". Where few subjects lie beyond a threshold, the limits allow for the false
    and true positives that chance may have left out.
    """

    # Whether the plot may end before the last threshold.
    _zoomed: bool
    _listed: bool = True
    _defines: ClassVar = {"threshold_rule": "treat if the risk is above the threshold"}

    def interventions_avoided(self) -> Estimates:
        """How many fewer are treated in vain than by treating all, for the same cases found.

        For each subject, that is (net benefit − that of treating all) × (1 − c) / c at threshold c.
        """
        thresholds = np.array(self._ledger.labels["threshold"].levels)
        return self._rerun(InterventionsAvoided(thresholds))

    def contrasts(self, reference: Any = None, *, between: str | None = None) -> Estimates:
        """Differences at each threshold, as in `Estimates.contrasts`.

        By default they are between the risks and "treat all", which can be the `reference`.
        """
        with_all = self._derived(self.title, self._data_for("contrasts"))
        among_scores = reference is None or reference in with_all.names
        if between == "score" or (between is None and (among_scores or len(self.labels) == 1)):
            return with_all.contrasts(reference, between="score")
        return super().contrasts(reference, between=between)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curves, with bands for up to three, in a panel for each horizon.

        Default thresholds end where the benefit does.
        """
        horizons = self._split("time")
        panels = plots.panels(ax, len(horizons))
        for horizon, panel in zip(horizons, panels, strict=True):
            self._draw(panel, horizon)
        return panels[0]

    def _draw(self, ax: "Axes", horizon: Table) -> None:
        time = time_text(horizon.time[0], self.definitions.unit)
        plots.axes(ax, f"Threshold of risk by {time}", self.title)
        top = np.nanmax([*horizon.estimate, *horizon.treat_all, 1e-6])
        if self._zoomed:
            horizon = horizon._where(threshold=_worth_showing(horizon, top))
        curves = horizon._split("score", *self._ledger.analysis.labels, along="threshold")
        one_cell, x = len(curves) == len(set(self.names)), curves[0].threshold
        for curve in curves:
            colour = plots.series(ax, x, curve.estimate, curve.title)
            if len(curves) <= plots.MOST_BANDS:
                treats = np.where(curve.estimate == 0, np.nan, x)
                plots.band(ax, treats, curve.lower, curve.upper, colour)
            if not one_cell:  # Each group has its own observed risk.
                ax.plot(x, curve.treat_all, color=colour, linewidth=0.6, alpha=0.7)
        if one_cell:
            plots.guide(ax, x, curves[0].treat_all, "Treat all", "--")
        else:
            plots.guide(ax, [], [], "Treat all (thin lines)", "-")
        plots.guide(ax, x, 0 * x, "Treat none")
        # Treating everyone falls without bound, and only the part near or above 0 matters.
        ax.set_ylim(-0.15 * top, 1.2 * top)
        plots.legend(ax, "upper right")

    def _tabulate(self) -> dict[str, Array]:
        data, scores = ledger_columns(self._ledger), self._ledger.labels["score"].count
        # In each group, the rows of treating everyone come last.
        by_score = data["estimate"].reshape(len(self._ledger.analysis.cells), scores, -1)
        of_risks = data["score"] != TREAT_ALL
        data = {name: column[of_risks] for name, column in data.items()}
        return data | {"treat_all": by_score[:, -1:].repeat(scores - 1, axis=1).ravel()}

    def _compared(self, method: str) -> Estimates:
        ledger = self._data_for(method)
        of_risks = np.flatnonzero(ledger.labels["score"].values != TREAT_ALL)
        return self._derived(self.title, ledger.take(of_risks))


def _worth_showing(curves: Table, top: float) -> Floats:
    """The thresholds up to a little past the last with any benefit."""
    thresholds = np.unique(curves.threshold)
    if not (useful := curves.estimate > _NEGLIGIBLE * top).any():
        return thresholds
    past_useful = thresholds.searchsorted(1.25 * curves.threshold[useful].max(), "right")
    last_treating = thresholds.searchsorted(curves.threshold[np.abs(curves.estimate) > 0].max())
    return thresholds[: max(min(past_useful, last_treating + 2), 5)]
