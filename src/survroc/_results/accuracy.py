"""Accuracy at given thresholds, and at a cutoff chosen from the data."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from survroc._base import limits
from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import lost_replicates
from survroc._inference.ledger import Ledger, add_note
from survroc._io.text import Columns
from survroc._measures.points import Points
from survroc._measures.thresholds import MEASURES, Accuracy
from survroc._results.estimate_table import EstimateTable
from survroc._results.estimates import Estimates
from survroc._results.table import Table
from survroc._weights.cases import Windows

_PARTS = ("se", "lower", "upper", "corrected")
_LABELS = ("score", "group", "landmark", "time")
_REASONS = {
    "no_prevalence": "PPV and NPV exist for cumulative cases only",
    "nobody_positive": "nobody is positive, so PPV and LR+ are undefined",
    "nobody_negative": "nobody is negative, so NPV and LR− are undefined",
    "extreme_ratio": "a likelihood ratio of 0 or infinity has no limits",
}


@dataclass(frozen=True, eq=False, repr=False)
class AccuracyTable(Table):
    """A row for each `threshold`, and for each curve if there are several.

    The measures are `sensitivity`, `specificity`, `ppv`, `npv`, `lr_positive` and `lr_negative`.
    Each has columns like `ppv_se`, `ppv_lower` and `ppv_upper`. A chosen cutoff also has
    `threshold_lower`, `threshold_upper` and columns like `ppv_corrected`.
    """

    # None for chosen cutoffs, which differ from one curve or data set to the next.
    _ledger: Ledger | None = None

    def contrasts(self, reference: Any = None, *, between: str | None = None) -> EstimateTable:
        """Differences in each measure at each threshold, as in `Estimates.contrasts`."""
        return self._long("contrasts").contrasts(reference, between=between)

    def meta_analysis(self) -> EstimateTable:
        """Each measure pooled over the groups of `by=`, as in `Estimates.meta_analysis`."""
        return self._long("meta_analysis").meta_analysis()

    def _long(self, method: str) -> EstimateTable:
        ledger = self._data_for(method)
        return EstimateTable._listing(Estimates._from(ledger, Accuracy.label, self.definitions))

    def _data_for(self, method: str) -> Ledger:
        if self._ledger is None:
            text = (
                "Each curve and data set chooses its own cutoff, so cutoffs cannot be compared or "
                "pooled. Fix a threshold, and take the accuracy at it."
            )
            raise ValueError(Message("chosen_cutoffs", text))
        return self._ledger

    def _with(self, ledger: Ledger, pooling: str) -> Self:
        stated = replace(self.definitions, pooling=pooling)
        return replace(self, _data=wide_columns(ledger), definitions=stated, _ledger=ledger)

    def _shown(self) -> list[Columns]:
        data, count = self._data, len(self._data["threshold"])
        labels = {name: data[name] for name in _LABELS if name in data}

        def long(suffix: str) -> Array:
            return np.column_stack([data[name + suffix] for name in MEASURES]).ravel()

        table = {
            **{name: column.repeat(len(MEASURES)) for name, column in labels.items()},
            "threshold": data["threshold"].repeat(len(MEASURES)),
            "measure": np.tile(list(MEASURES), count),
            "estimate": long(""),
            **{part: long(f"_{part}") for part in _PARTS if f"ppv_{part}" in data},
            "note": data["note"].repeat(len(MEASURES)),
        }
        spread = {name: data[name] for name in data if name.startswith("threshold")}
        return [table, labels | spread] if len(spread) > 1 else [table]


def read_thresholds(threshold: Any) -> Floats:
    """Numbers, where the infinities mean that everyone, or nobody, is positive."""
    values = columns.as_array(
        [threshold] if columns.is_single(threshold) else threshold, "threshold"
    )
    limits.THRESHOLDS.check(len(values))
    thresholds = columns.as_floats(values, "threshold").copy()
    columns.numbers(thresholds.clip(-1, 1), "threshold")
    return thresholds


def accuracy(analysis: Analysis, thresholds: Floats, notes: Array | None = None) -> Ledger:
    """`notes` are the AUC's, for each curve. Every row of a curve repeats its note."""
    per_curve = len(MEASURES) * len(thresholds)
    limits.CELLS.check(len(analysis.cells) * len(analysis.names) * len(analysis.times) * per_curve)
    ledger = analysis.run(Accuracy(thresholds))
    if isinstance(analysis.study.cases, Windows):
        predictive = np.isin(ledger.labels["measure"].values, ("ppv", "npv"))
        ledger.estimate[predictive] = np.nan
    note = ledger.note if notes is None else notes.repeat(per_curve, axis=0)
    return replace(ledger, note=note)


def wide_columns(ledger: Ledger) -> dict[str, Array]:
    """A row for each curve and threshold, with the measures side by side."""
    count, horizons = ledger.labels["threshold"].count, len(ledger.times)

    def by_measure(values: Array) -> Array:
        every = np.broadcast_to(values, ledger.estimate.shape)
        every = every.reshape(-1, len(MEASURES), count, horizons)
        return every.transpose(1, 0, 3, 2).reshape(len(MEASURES), -1)

    labels = {name: label.values[:, None] for name, label in ledger.labels.items()}
    labels["time"] = ledger.times
    several = len(ledger.estimate) * horizons > len(MEASURES) * count or ledger.analysis.labels
    shown = [name for name in _LABELS if name in labels and several]
    data = {name: by_measure(labels[name])[0] for name in (*shown, "threshold")}
    parts = [by_measure(each) for each in (ledger.estimate, ledger.se, *ledger.limits())]
    for place, name in enumerate(MEASURES):
        for suffix, values in zip(("", "_se", "_lower", "_upper"), parts, strict=True):
            data[name + suffix] = values[place]

    sensitivity, specificity = data["sensitivity"], data["specificity"]
    at_end = np.isin(sensitivity, (0, 1)) | np.isin(specificity, (0, 1))
    applies = {
        "no_prevalence": np.full(len(at_end), isinstance(ledger.analysis.study.cases, Windows)),
        "nobody_positive": (sensitivity == 0) & (specificity == 1),
        "nobody_negative": (sensitivity == 1) & (specificity == 0),
        "extreme_ratio": at_end & (sensitivity + specificity != 1),
    }
    data["note"] = by_measure(ledger.note)[0].copy()
    for code, where in applies.items():
        add_note(data["note"], where, Message(code, _REASONS[code]))
    return data


@np.errstate(all="ignore")
def corrected_columns(
    curve: Points, draws: Floats, apparent: dict[str, Array], level: float
) -> dict[str, Array]:
    """Subtract the mean optimism of the replicates, whose values of `Optimism` are `draws`."""
    defined = ~np.isnan(draws)
    mean = np.nansum(draws, axis=1) / defined.sum(axis=1)
    gains = zip(Points._fields[1:], mean[1:], strict=True)
    fair = {name: np.clip(apparent[name] - gain, 0, 1) for name, gain in gains}
    fair["lr_positive"] = fair["sensitivity"] / (1 - fair["specificity"])
    fair["lr_negative"] = (1 - fair["sensitivity"]) / fair["specificity"]

    spread, places = np.full(2, np.nan), draws[0, defined[0]]
    if len(places):
        tails = [(1 - level) / 2, (1 + level) / 2]
        spread = curve.thresholds[np.quantile(places, tails, method="nearest").astype(int)]
    note = apparent["note"].copy()
    add_note(note, np.ones(1, bool), lost_replicates(draws[:1]))
    return {
        **{f"{name}_corrected": value for name, value in fair.items()},
        "threshold_lower": spread[:1],
        "threshold_upper": spread[1:],
        "note": note,
    }
