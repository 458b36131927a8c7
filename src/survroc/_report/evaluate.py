"""From a table of subjects, or from an outcome and scores, to a report."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, one_horizon, prepare
from survroc._base.limits import Limit
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.scores import check_probabilities, read_horizons
from survroc._data.surv import as_surv
from survroc._diagnostics.diagnose import diagnose
from survroc._report.contents import Wording, gather
from survroc._report.outcome import read_outcome
from survroc._report.report import Report
from survroc._report.views import view

Names = str | Iterable[str]
Risks = Names | Mapping[str, float]

# Past these, figures cannot be read, and the page could outgrow 2 MB.
_SCORES = Limit(8, "`scores` in a report", "Split them among reports, or use `auc` or `scan`.")
_HORIZONS = Limit(12, "horizons in a report", "Keep the main ones: it draws the AUC between them.")
_CURVES = Limit(48, "scores × horizons in a report", "Use fewer, or split them among reports.")


def evaluate(
    frame: Any,
    *,
    time: str,
    event: str,
    scores: Names,
    times: Any,
    risks: Risks = (),
    lower_is_worse: Names = (),
    event_value: Any = None,
    censored_value: Any = None,
    notes: Names = (),
    title: str | None = None,
    unit: str | None = None,
    **options: Unpack[Options],
) -> Report:
    """Everything that a reviewer will ask about some scores, as a report to print or save.

    Parameters
    ----------
    frame : pandas, Polars or Arrow table, or dict of columns
    time, event : str
        The columns of follow-up times and of event codes.
    scores : str or sequence of str
        The columns to judge. Higher means higher risk.
    times : number or sequence
        The horizons.
    risks : mapping, or sequence of str
        Columns that are probabilities of the event, each with the horizon that it is for, as in
        `{"risk5": 1826}`. With one horizon, names are enough. They count as scores too.
    lower_is_worse : str or sequence of str
        Scores for which lower means higher risk. Their thresholds stay on their own scale.
    event_value
        The code of the event of interest, unless `event` is boolean or 0/1.
    censored_value
        The code or codes for censoring, if several other codes occur. The rest are then
        competing events.
    notes : str or sequence of str
        Sentences to show at the top, such as how many rows were dropped.
    title : str, optional
    unit : str, optional
        The unit of time, such as "days", for labels and the methods paragraph.
    **options
        Those of `auc`. `weights`, `cluster` and `folds` may be column names.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> report = sr.evaluate(gbsg, time="rfstime", event="status", scores="nodes", times=730)
    >>> report.auc.estimate.round(3)
    array([[0.676]])
    """
    table = columns.named_columns(frame, "frame")
    if table is None:
        raise TypeError(
            f"`frame` must be a pandas, Polars or Arrow table, or a dict of columns, "
            f"got {type(frame).__name__}."
        )
    if isinstance(scores, Mapping):
        raise TypeError("`scores` takes column names, not a dict. Add the columns to `frame`.")
    follow_up, status = _column(table, time, "time"), _column(table, event, "event")
    surv = read_outcome(follow_up, status, event_value, censored_value)
    risks = risks if isinstance(risks, Mapping) else _texts(risks, "risks")
    named = {
        name: _column(table, name, argument)
        for argument, names in (("scores", scores), ("risks", risks))
        for name in _texts(names, argument)
    }
    for option in ("weights", "cluster", "folds"):
        if isinstance(name := options.get(option), str):
            options[option] = _column(table, name, option)
    return build_report(
        surv,
        named,
        times,
        risks=risks,
        lower_is_worse=lower_is_worse,
        notes=notes,
        title=title,
        unit=unit,
        **options,
    )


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
    wording = Wording(_text(title, "title"), _text(unit, "unit"), _texts(notes, "notes"))
    reverse = _among(lower_is_worse, "lower_is_worse", scores)
    risk_times = _risk_horizons(risks, scores, horizons, reverse)

    oriented = {}
    for name, column in scores.items():
        values = columns.numbers(column, f"scores[{name!r}]", len(surv))
        if name in risk_times:
            check_probabilities(values, f"risks[{name!r}]", "the probability of the event")
        oriented[name] = -values if name in reverse else values
    analysis = view(prepare(surv, oriented, times, **options), horizons)
    diagnostics = diagnose(surv, oriented, times, **options)
    return Report(**vars(gather(analysis, diagnostics, reverse, risk_times, wording)))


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


def _column(table: dict[str, Any], name: Any, argument: str) -> Any:
    if not isinstance(name, str):
        raise TypeError(f"`{argument}` must be a column's name, got a {type(name).__name__}.")
    if name not in table:
        near = difflib.get_close_matches(name, table)
        hint = f"Did you mean {near[0]!r}?" if near else f"It has {columns.listing(table)}."
        raise ValueError(f"`{argument}` names {name!r}, but `frame` has no such column. {hint}")
    return table[name]


def _among(names: Names, argument: str, scores: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(columns.one_of(name, argument, scores) for name in _texts(names, argument))


def _texts(given: Any, argument: str) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(_text(each, argument) for each in (given if several else [given]))


def _text(given: Any, argument: str) -> str:
    if not isinstance(given, str | None):
        raise TypeError(f"`{argument}` must be text, got a {type(given).__name__}.")
    return given or ""
