"""Accuracy at given thresholds, and at a cutoff chosen from the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, boxed
from survroc._data import columns
from survroc._inference.analysis import Analysis, lost_replicates
from survroc._inference.bootstrap import Bootstrap, replicate
from survroc._inference.freedom import effective_units, student_for
from survroc._inference.ledger import add_note
from survroc._io.text import Columns
from survroc._measures.cutoffs import Optimism, Rule
from survroc._measures.points import Points
from survroc._measures.thresholds import MEASURES, Accuracy
from survroc._results.table import Table
from survroc._weights.cases import Windows

_PARTS = ("se", "lower", "upper", "corrected")
_REASONS = {
    "no_prevalence": "PPV and NPV exist for cumulative cases only",
    "nobody_positive": "nobody is positive, so PPV and LR+ are undefined",
    "nobody_negative": "nobody is negative, so NPV and LR− are undefined",
    "extreme_ratio": "a likelihood ratio of 0 or infinity has no limits",
}


@dataclass(frozen=True, eq=False, repr=False)
class AccuracyTable(Table):
    """A row for each `threshold`.

    The measures are `sensitivity`, `specificity`, `ppv`, `npv`, `lr_positive` and `lr_negative`.
    Each has columns like `ppv_se`, `ppv_lower` and `ppv_upper`. A chosen cutoff also has
    `threshold_lower`, `threshold_upper` and columns like `ppv_corrected`.
    """

    def _shown(self) -> list[Columns]:
        data, count = self._data, len(self._data["threshold"])

        def long(suffix: str) -> Array:
            return np.column_stack([data[name + suffix] for name in MEASURES]).ravel()

        table = {
            "threshold": data["threshold"].repeat(len(MEASURES)),
            "measure": np.tile(list(MEASURES), count),
            "estimate": long(""),
            **{part: long(f"_{part}") for part in _PARTS if f"ppv_{part}" in data},
            "note": data["note"].repeat(len(MEASURES)),
        }
        spread = {name: data[name] for name in data if name.startswith("threshold")}
        return [table, spread] if len(spread) > 1 else [table]


def read_thresholds(threshold: Any) -> Floats:
    """Numbers, where the infinities mean that everyone, or nobody, is positive."""
    values = columns.as_array(
        [threshold] if columns.is_single(threshold) else threshold, "threshold"
    )
    limits.THRESHOLDS.check(len(values))
    thresholds = columns.as_floats(values, "threshold").copy()
    columns.numbers(thresholds.clip(-1, 1), "threshold")
    return thresholds


def accuracy_columns(analysis: Analysis, thresholds: Floats, note: str) -> dict[str, Array]:
    """`note` is the horizon's own, which every row repeats."""
    ledger, count, study = analysis.run(Accuracy(thresholds)), len(thresholds), analysis.study
    incident = isinstance(study.cases, Windows)
    # Sensitivity rests on the cases alone, and specificity on the controls.
    cases, controls = effective_units(study.weights(0))[:, 0]
    sizes = {"sensitivity": cases, "specificity": controls}
    size = np.repeat([sizes.get(name, min(cases, controls)) for name in MEASURES], count)
    student = student_for(study, size[:, None], True, study.fit(0).unseen_variance(study.times))
    bounds = replace(ledger, **student._asdict()).limits()
    data: dict[str, Array] = {"threshold": thresholds}
    for place, name in enumerate(MEASURES):
        blank = np.nan if incident and name in ("ppv", "npv") else 0
        parts = (ledger.estimate, ledger.se, *bounds)
        for suffix, values in zip(("", "_se", "_lower", "_upper"), parts, strict=True):
            data[name + suffix] = values[place * count : (place + 1) * count, 0] + blank

    sensitivity, specificity = data["sensitivity"], data["specificity"]
    at_end = np.isin(sensitivity, (0, 1)) | np.isin(specificity, (0, 1))
    applies = {
        "no_prevalence": np.full(count, incident),
        "nobody_positive": (sensitivity == 0) & (specificity == 1),
        "nobody_negative": (sensitivity == 1) & (specificity == 0),
        "extreme_ratio": at_end & (sensitivity + specificity != 1),
    }
    data["note"] = np.tile(boxed(note), count)
    for code, where in applies.items():
        add_note(data["note"], where, Message(code, _REASONS[code]))
    return data


@np.errstate(all="ignore")
def corrected_columns(
    analysis: Analysis, curve: Points, rule: Rule, apparent: dict[str, Array], bootstrap: Bootstrap
) -> dict[str, Array]:
    """Choose the cutoff again in each replicate, and subtract the mean optimism."""
    optimism = Optimism(rule, curve)
    draws = replicate([analysis.study], optimism, len(curve), bootstrap, analysis.threads)[0, :, 0]
    defined = ~np.isnan(draws)
    mean = np.nansum(draws, axis=1) / defined.sum(axis=1)
    gains = zip(Points._fields[1:], mean[1:], strict=True)
    fair = {name: np.clip(apparent[name] - gain, 0, 1) for name, gain in gains}
    fair["lr_positive"] = fair["sensitivity"] / (1 - fair["specificity"])
    fair["lr_negative"] = (1 - fair["sensitivity"]) / fair["specificity"]

    spread, places = np.full(2, np.nan), draws[0, defined[0]]
    if len(places):
        tails = [(1 - analysis.spec.level) / 2, (1 + analysis.spec.level) / 2]
        spread = curve.thresholds[np.quantile(places, tails, method="nearest").astype(int)]
    note = apparent["note"].copy()
    add_note(note, np.ones(1, bool), lost_replicates(draws[:1]))
    return {
        **{f"{name}_corrected": value for name, value in fair.items()},
        "threshold_lower": spread[:1],
        "threshold_upper": spread[1:],
        "note": note,
    }
