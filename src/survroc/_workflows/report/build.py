"""From an outcome and named scores to a report. `evaluate` and the command both end here."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np
import polars as pl

from survroc._api.prepare import Options, one_horizon, prepare
from survroc._base.limits import Limit
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.scores import check_probabilities, read_horizons
from survroc._data.surv import as_surv
from survroc._inference.views import view
from survroc._io.cells import as_written
from survroc._workflows.diagnostics.diagnose import diagnose
from survroc._workflows.report.contents import Wording, gather
from survroc._workflows.report.report import Report

Names = str | Iterable[str]
Risks = Names | Mapping[str, float]

# Past these, figures cannot be read, and the page could outgrow 2 MB.
_SCORES = Limit(8, "`scores` in a report", "Split them among reports, or use `auc` or `scan`.")
_HORIZONS = Limit(12, "horizons in a report", "Keep the main ones: it draws the AUC between them.")
_CURVES = Limit(48, "scores × horizons in a report", "Use fewer, or split them among reports.")


def build_report(
    surv: Any,
    scores: Mapping[str, Any],
    times: Any,
    *,
    risks: Risks = (),
    lower_is_worse: Names = (),
    notes: Names = (),
    title: str | None = None,
    unit: str | None = None,
    **options: Unpack[Options],
) -> Report:
    """`evaluate` for columns that are read already. `scores` includes the `risks`."""
    surv, horizons = as_surv(surv), np.unique(read_horizons(times))
    if not scores:
        raise ValueError("`scores` is empty. Name at least one column.")
    _SCORES.check(len(scores))
    _HORIZONS.check(len(horizons))
    _CURVES.check(len(scores) * len(horizons))
    wording = Wording(_text(title, "title"), _text(unit, "unit"), texts(notes, "notes"))
    reverse = _among(lower_is_worse, "lower_is_worse", scores)
    risk_times = _risk_horizons(risks, scores, horizons, reverse)

    surv._origin.check_order(scores, "scores")
    oriented = {}
    for name, column in scores.items():
        values = _numbers(column, f"scores[{name!r}]", len(surv))
        if name in risk_times:
            check_probabilities(values, f"risks[{name!r}]", "the probability of the event")
        oriented[name] = -values if name in reverse else values
    analysis = view(prepare(surv, oriented, times, **options), horizons)
    diagnostics = diagnose(surv, oriented, times, **options)
    return Report(**vars(gather(analysis, diagnostics, reverse, risk_times, wording)))


def _numbers(column: Any, argument: str, size: int) -> Floats:
    """The page's round thresholds must split the scores as they read, whatever their precision."""
    array = columns.as_array(column, argument, size)
    if array.dtype == np.float32:
        array = as_written(pl.Series(array)).to_numpy()
    return columns.numbers(array, argument)


def _risk_horizons(
    risks: Risks, scores: Mapping[str, Any], horizons: Floats, reverse: tuple[str, ...]
) -> dict[str, float]:
    names = _among(risks, "risks", scores)
    if names and not isinstance(risks, Mapping) and len(horizons) > 1:
        raise ValueError(
            f"A risk is the probability of the event by one horizon, but `times` has "
            f"{len(horizons)}. Say which, as in `risks={{{names[0]!r}: {horizons[-1]:g}}}`."
        )
    stated = risks if isinstance(risks, Mapping) else dict.fromkeys(names, horizons[0])
    times = {name: one_horizon(stated[name], f"risks[{name!r}]") for name in names}
    for name, time in times.items():
        if time not in horizons:
            raise ValueError(f"The risk {name!r} is for the horizon {time:g}. Add that to `times`.")
        if name in reverse:
            raise ValueError(
                f"{name!r} is in both `risks` and `lower_is_worse`. If it is the probability of "
                "survival, pass 1 minus it as the risk."
            )
    return times


def _among(names: Names, argument: str, scores: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(columns.one_of(name, argument, scores) for name in texts(names, argument))


def texts(given: Any, argument: str) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(_text(each, argument) for each in (given if several else [given]))


def _text(given: Any, argument: str) -> str:
    if not isinstance(given, str | None):
        raise TypeError(f"`{argument}` must be text, got a {type(given).__name__}.")
    return given or ""
