"""Accuracy at given thresholds, and at a cutoff chosen from the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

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
from survroc._measures.thresholds import MEASURES, Accuracy
from survroc._results.estimates import Estimates, ledger_columns
from survroc._weights.cases import Windows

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
        chosen = np.array([np.nan])
        if not np.isnan(float(area)):
            chosen = curve.thresholds[[curve.place(tails.thresholds[rule.choose(tails)])]]
        table = cls._at(area, chosen, one_value=True)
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
        incident = np.full(len(note), isinstance(ledger.analysis.study.cases, Windows))
        at_end = np.isin(sensitivity, (0, 1)) | np.isin(specificity, (0, 1))
        add_note(note, incident, _NO_PREVALENCE)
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
