"""From an outcome and named scores to a report. `evaluate` and the command both end here."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from survroc._api.prepare import Options, specify
from survroc._base.limits import Limit
from survroc._base.messages import Argument, bad_value
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.curves import Curves, as_curves
from survroc._data.predictions import as_probabilities
from survroc._data.subjects import Landmarks, read_horizons
from survroc._data.surv import Surv, as_surv
from survroc._io.cells import as_written
from survroc._workflows.report.report import Report
from survroc._workflows.report.results import Sample
from survroc._workflows.report.wording import Names, Wording, texts

Risks = Names | Mapping[str, Any]

# Past these, figures cannot be read, and the page could outgrow 2 MB.
_SCORES = Limit(8, "scores in a report", "Split them among reports, or use {@auc} or {@scan}.")
_HORIZONS = Limit(12, "horizons in a report", "Keep the main ones: it draws the AUC between them.")
_CURVES = Limit(48, "scores × horizons in a report", "Use fewer, or split them among reports.")
_LANDMARKS = Limit(24, "landmarks in a report", "Use a coarser grid, or {@auc} for a fine one.")
IMPUTATIONS = Limit(
    1_000, "imputations in a report", "{@imputation} must number whole copies of the cohort."
)
_CUTS = Limit(7, "{@cuts} of one score in a report", "Use fewer risk groups.")
# The sections that `omit` can name, and the keys on the page of two of them.
_OPTIONAL = (
    "cohort roc over-time calibration risk-groups subgroups landmarks cutoffs checks methods"
)
_KEYS = {"calibration": "risks", "checks": "diagnostics"}


def build_report(
    surv: Any,
    scores: Mapping[str, Any],
    times: Any,
    *,
    risks: Mapping[str, Any] | None = None,
    lower_is_worse: Names = (),
    threshold: float | None = None,
    cuts: Mapping[str, Any] | None = None,
    notes: Names = (),
    title: str | None = None,
    unit: str | None = None,
    causes: str | Mapping[Any, str] | None = None,
    left_out: int | Mapping[str, int] = 0,
    omit: Names = (),
    column_names: Mapping[str, str] | None = None,
    other_imputations: Sequence[tuple[Any, Mapping[str, Any], Options]] = (),
    **options: Unpack[Options],
) -> Report:
    """`evaluate` for columns that are read already. `scores` includes the `risks`.

    A risk whose horizon is None has a column for each of the sorted `times`, or is `Curves`.
    `other_imputations` holds the outcome, scores and options of each imputation but the first.
    """
    specify(options)
    surv = as_surv(surv)
    horizons = np.unique(read_horizons(surv.in_own_unit(times)))
    if not scores:
        raise ValueError("`scores` is empty. Name at least one column.")
    check_size(len(scores), len(horizons))
    reverse = _among(lower_is_worse, "lower_is_worse", scores)
    wording = Wording(surv, scores, title, unit, notes, causes, left_out, reverse, column_names)
    risks = risks or {}
    samples = [
        _sample(as_surv(outcome), named, horizons, own, risks, reverse)
        for outcome, named, own in [(surv, scores, options), *other_imputations]
    ]
    by_time = _risks_by_time(surv, samples[0], risks, reverse)
    omitted = {_section_key(name) for name in texts(omit, "omit")}
    return Report(
        samples,
        wording,
        {} if "risks" in omitted else by_time,
        None if threshold is None else columns.share(threshold, "threshold"),
        _read_cuts(cuts or {}, scores),
        omitted,
    )


def check_size(scores: int, horizons: int) -> None:
    _SCORES.check(scores)
    _HORIZONS.check(horizons)
    _CURVES.check(scores * horizons)


def _section_key(name: str) -> str:
    word = name.lower().replace("_", "-").replace(" ", "-")
    if word not in (*_OPTIONAL.split(), *_KEYS.values()):
        text = "{@omit} names {name!r}, but the sections that can be left out are {known}."
        raise bad_value(text, name=name, known=_OPTIONAL.replace(" ", ", "))
    return _KEYS.get(word, word)


def _read_cuts(cuts: Any, scores: Mapping[str, Any]) -> dict[str, Floats]:
    if not isinstance(cuts, Mapping):
        raise TypeError("`cuts` must map a score's name to its cuts, as in `{'risk': [0.1, 0.3]}`.")
    found = {}
    for name in _among(cuts, "cuts", scores):
        if isinstance(cuts[name], str) and cuts[name] == "best":
            text = "A report's {@cuts} are numbers. To search for one, make risk groups alone."
            raise bad_value(text)
        found[name] = np.unique(columns.numbers(columns.listed(cuts[name]), Argument("cuts", name)))
        _CUTS.check(len(found[name]))
    return found


def _sample(
    surv: Surv,
    scores: Mapping[str, Any],
    times: Floats,
    options: Options,
    risks: Collection[str],
    reverse: tuple[str, ...],
) -> Sample:
    surv._time_column.check_order(scores, "scores")
    oriented: dict[str, Floats | Curves] = {}
    for name, column in scores.items():
        if (curves := as_curves(column)) is not None:
            oriented[name] = curves
            continue
        array = columns.as_array(column, Argument("scores", name), len(surv), matrix=True)
        if array.dtype == np.float32:
            # The page's round thresholds must split the scores as they read.
            array = as_written(pl.Series(array.ravel())).to_numpy().reshape(array.shape)
        values = columns.numbers(array, Argument("scores", name), matrix=True, infinite=True)
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if name in risks:
            meaning = "the probability of the event"
            values = as_probabilities(values, Argument("risks", name), meaning)
        oriented[name] = -values if name in reverse else values
    if isinstance(landmarks := options.get("landmarks"), Landmarks):
        at = read_horizons(surv.in_own_unit(landmarks.at, "landmarks"), "landmarks")
        _LANDMARKS.check(len(at))
        options = options | {"landmarks": replace(landmarks, at=np.sort(at))}
    return Sample(surv._numeric(), oriented, times, options)


def _risks_by_time(
    surv: Surv, sample: Sample, risks: Mapping[str, Any], reverse: Collection[str]
) -> dict[float, list[str]]:
    """The names of the risks at each horizon that has any."""
    found: dict[float, list[str]] = {time: [] for time in sample.times.tolist()}
    for name, score in sample.scores.items():
        if name not in risks and not isinstance(score, Curves):
            continue
        if name in reverse:
            template = (
                "{name!r} is in both {@risks} and {@lower_is_worse}. If it is the probability of "
                "survival, pass 1 minus it as the risk."
            )
            raise bad_value(template, name=name)
        times = list(found)
        if risks.get(name) is not None:
            times = [
                columns.number(surv.in_own_unit(risks[name], "risks"), Argument("risks", name))
            ]
            if times[0] not in found:
                template = "The risk {name!r} is for the horizon {time:g}. Add that to {@times}."
                raise bad_value(template, name=name, time=times[0])
        elif getattr(score, "ndim", 2) == 1 and len(times) > 1:
            template = (
                "A risk is the probability of the event by one horizon, but {@times} has "
                "{count}. Say which, as in `risks={{{name!r}: {last:g}}}`."
            )
            raise bad_value(template, name=name, count=len(times), last=times[-1])
        for time in times:
            found[time].append(name)
    return {time: names for time, names in found.items() if names}


def _among(names: Names, argument: str, scores: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(columns.one_of(name, argument, scores) for name in texts(names, argument))
