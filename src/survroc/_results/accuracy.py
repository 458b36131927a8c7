"""Accuracy at given thresholds, and at a cutoff chosen from the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap, replicate
from survroc._inference.notes import join_notes, on_replicates
from survroc._inference.reference import effective_units, reference_for
from survroc._io.text import Columns
from survroc._measures.cutoffs import Optimism, Rule
from survroc._measures.points import Points
from survroc._measures.thresholds import MEASURES, Accuracy
from survroc._results.table import Table
from survroc._weights.cases import Incident

_PARTS = ("se", "lower", "upper", "corrected")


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
    estimation, count = analysis.run(Accuracy(thresholds)), len(thresholds)
    incident = isinstance(analysis.study.cases, Incident)
    # Sensitivity rests on the cases alone, and specificity on the controls.
    cases, controls = effective_units(analysis.study.groups(0))[:, None]
    sizes = {"sensitivity": cases, "specificity": controls}
    data: dict[str, Array] = {"threshold": thresholds}
    for place, (name, scale) in enumerate(MEASURES.items()):
        blank = np.nan if incident and name in ("ppv", "npv") else 0
        reference = reference_for(
            analysis.study, sizes.get(name, np.minimum(cases, controls)), True
        )
        bounds = replace(estimation, scale=scale, reference=reference).limits(analysis.level)
        parts = (estimation.estimate, estimation.se, *bounds)
        for suffix, values in zip(("", "_se", "_lower", "_upper"), parts, strict=True):
            data[name + suffix] = values[place * count : (place + 1) * count, 0] + blank

    sensitivity, specificity = data["sensitivity"], data["specificity"]
    reasons = {
        "PPV and NPV exist for cumulative cases only": np.full(count, incident),
        "nobody is positive, so PPV and LR+ are undefined": (sensitivity == 0) & (specificity == 1),
        "nobody is negative, so NPV and LR− are undefined": (sensitivity == 1) & (specificity == 0),
        "a likelihood ratio of 0 or infinity has no limits": (
            np.isin(sensitivity, (0, 1)) | np.isin(specificity, (0, 1))
        )
        & (sensitivity + specificity != 1),
    }
    data["note"] = np.full(count, note, object)
    for reason, applies in reasons.items():
        data["note"] = join_notes(data["note"], np.where(applies, reason, ""))
    return data


@np.errstate(all="ignore")
def corrected_columns(
    analysis: Analysis, curve: Points, rule: Rule, apparent: dict[str, Array], bootstrap: Bootstrap
) -> dict[str, Array]:
    """Choose the cutoff again in each replicate, and subtract the mean optimism."""
    optimism = Optimism(rule, curve)
    draws = replicate(analysis.study, optimism, len(curve), bootstrap, analysis.threads).values[
        :, 0
    ]
    defined = ~np.isnan(draws)
    mean = np.nansum(draws, axis=1) / defined.sum(axis=1)
    gains = zip(Points._fields[1:], mean[1:], strict=True)
    fair = {name: np.clip(apparent[name] - gain, 0, 1) for name, gain in gains}
    fair["lr_positive"] = fair["sensitivity"] / (1 - fair["specificity"])
    fair["lr_negative"] = (1 - fair["sensitivity"]) / fair["specificity"]

    spread, places = np.full(2, np.nan), draws[0, defined[0]]
    if len(places):
        tails = [(1 - analysis.level) / 2, (1 + analysis.level) / 2]
        spread = curve.thresholds[np.quantile(places, tails, method="nearest").astype(int)]
    return {
        **{f"{name}_corrected": value for name, value in fair.items()},
        "threshold_lower": spread[:1],
        "threshold_upper": spread[1:],
        "note": join_notes(apparent["note"], on_replicates(draws[:1])),
    }
