"""From a table and the names of its columns, or from the command's columns, to a report."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from survroc._api.prepare import Options, specify
from survroc._base.limits import Limit
from survroc._base.messages import Argument, bad_value, listing
from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._data.curves import Curves, as_curves
from survroc._data.event_codes import confirm_one_is_the_event, event_source
from survroc._data.subjects import Landmarks, imputed_sets, read_horizons
from survroc._data.surv import Surv, coded_outcome
from survroc._io.cells import as_written
from survroc._workflows.report.report import Report
from survroc._workflows.report.results import Sample
from survroc._workflows.report.wording import Names, Wording, event_codes, texts

# Past these, figures cannot be read, and the page could outgrow 2 MB.
_SCORES = Limit(8, "scores in a report", "Split them among reports, or use {@auc} or {@scan}.")
_HORIZONS = Limit(12, "horizons in a report", "Keep the main ones: it draws the AUC between them.")
_CURVES = Limit(48, "scores × horizons in a report", "Use fewer, or split them among reports.")
_LANDMARKS = Limit(24, "landmarks in a report", "Use a coarser grid, or {@auc} for a fine one.")
_CUTS = Limit(7, "{@cuts} of one score in a report", "Use fewer risk groups.")
_OPTIONAL = (
    "cohort roc over-time calibration risk-groups subgroups landmarks cutoffs checks methods"
)
_OPTIONS_BY_NAME = ("weights", "cluster", "folds", "by", "within")


def evaluate(
    frame: Any,
    *,
    time: str,
    event: str,
    scores: Names = (),
    times: Any,
    risks: Names | Mapping[str, Any] = (),
    lower_is_worse: Names = (),
    event_value: Any = None,
    censored_value: Any = None,
    entry: str | None = None,
    start: str | None = None,
    id: str | None = None,
    imputation: str | None = None,
    notes: Names = (),
    title: str | None = None,
    unit: str | None = None,
    causes: str | Mapping[Any, str] | None = None,
    left_out: int | Mapping[str, int] = 0,
    threshold: float | None = None,
    cuts: Mapping[str, Any] | None = None,
    omit: Names = (),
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
        `{"risk5": 1826}`. With one horizon, names are enough. A name with `Curves`, as in
        `{"cox": predict(model, X)}`, is judged at every horizon. Risks count as scores too.
    lower_is_worse : str or sequence of str
        Scores for which lower means higher risk. Their thresholds stay on their own scale.
    event_value
        The code of the event of interest, unless `event` is boolean or 0/1.
    censored_value
        The code or codes for censoring, if several other codes occur. The rest are then
        competing events.
    entry, start, id : str, optional
        The columns of delayed entry, of start dates, and of whose start–stop row each is, as in
        `Surv.right`.
    imputation : str, optional
        The column that numbers the imputed data sets, if `frame` stacks several.
    notes : str or sequence of str
        Sentences to show at the top, such as where the models were fitted.
    title : str, optional
    unit : str, optional
        The unit of time, such as "days", for labels and the methods paragraph.
    causes : str or mapping, optional
        A name for the event, or for each event code, as in `{2: "death", 1: "transplant"}`.
    left_out : int or mapping, optional
        The rows that you dropped beforehand, or those by reason, as in `{"a missing value": 4}`.
    threshold : float, optional
        The risk above which one would treat, for the summary's net benefit. By default the
        observed risk, rounded.
    cuts : mapping, optional
        Where to cut a score into risk groups, as in `{"risk5": [0.3, 0.6]}`. By default at its
        tertiles.
    omit : str or sequence of str
        Sections to leave out, with their sentences in the methods: "cohort", "roc", "over-time",
        "calibration", "risk-groups", "subgroups", "landmarks", "cutoffs", "checks" or "methods".
    **options
        Those of `auc`. `weights`, `cluster`, `folds`, `by`, `within` and the `id` and `measured`
        of `Landmarks` may be column names.

    Returns
    -------
    Report

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> report = sr.evaluate(gbsg, time="rfstime", event="status", scores="nodes", times=730)
    >>> report.auc.estimate.round(3)
    array([[0.673]])
    """
    table = columns.named_columns(frame, "frame")
    if table is None:
        raise TypeError(
            f"`frame` must be a pandas, Polars or Arrow table, or a dict of columns, "
            f"got {type(frame).__name__}."
        )
    if isinstance(scores, Mapping):
        raise TypeError("`scores` takes column names, not a dict. Add the columns to `frame`.")
    risks = dict(risks) if isinstance(risks, Mapping) else dict.fromkeys(texts(risks, "risks"))
    for name in texts(risks, "risks"):
        if (curves := as_curves(risks[name])) is not None:
            table, risks[name] = {**table, name: curves}, None

    def read(rows: Array | None) -> Sample:
        def column(name: Any, argument: str) -> Any:
            return _rows(_column(table, name, argument), rows, argument)

        def option(value: Any, argument: str) -> Any:
            given = _column(table, value, argument) if isinstance(value, str) else value
            return None if given is None else _rows(given, rows, argument)

        surv = coded_outcome(
            column(time, "time"),
            column(event, "event"),
            event_value,
            censored_value,
            entry=option(entry, "entry"),
            start=option(start, "start"),
            unit=unit or None,
            id=option(id, "id"),
        )
        if event_value is None and censored_value is None:
            confirm_one_is_the_event(event)
        surv = surv._with(_event_source=event_source(event, event_codes(surv)))
        named = {
            name: column(name, argument)
            for argument, given in (("scores", scores), ("risks", risks))
            for name in texts(given, argument)
        }
        own: Any = {n: option(v, n) if n in _OPTIONS_BY_NAME else v for n, v in options.items()}
        if isinstance(marks := own.get("landmarks"), Landmarks):
            visits = {name: option(getattr(marks, name), name) for name in ("id", "measured")}
            own["landmarks"] = replace(marks, **visits)
        return Sample(surv, named, own)

    sets = [None] if imputation is None else imputed_sets(_column(table, imputation, "imputation"))
    samples = [read(rows) for rows in sets]
    surv, named, _ = samples[0]
    for name, column in named.items():
        if held_out := getattr(column, "_held_out", None):
            notes = [*texts(notes, "notes"), f"{name} was predicted out of fold{held_out.label}."]
    names = {name: value for name, value in options.items() if isinstance(value, str)}
    wording = Wording(surv, named, title, unit, notes, causes, left_out, lower_is_worse, names)
    return build_report(samples, times, wording, risks, threshold, cuts, omit)


def _rows(column: Any, rows: Array | None, name: str) -> Any:
    if rows is None:
        return column
    if hasattr(column, "iloc"):  # Its labels are still to be checked against the other columns'.
        return column.iloc[rows]
    whole = as_curves(column) or columns.as_array(column, name, matrix=True)
    if len(whole) <= rows[-1]:
        raise ValueError(f"`{name}` has {len(whole):,} rows. Give it one for each row of `frame`.")
    return whole[rows]


def _column(table: dict[str, Any], name: Any, argument: str) -> Any:
    if not isinstance(name, str):
        raise TypeError(f"`{argument}` must be a column's name, got a {type(name).__name__}.")
    if name not in table:
        near = difflib.get_close_matches(name, table)
        hint = f"Did you mean {near[0]!r}?" if near else f"It has {listing(table)}."
        raise ValueError(f"`{argument}` names {name!r}, but `frame` has no such column. {hint}")
    return table[name]


def build_report(
    data_sets: Sequence[tuple[Surv, Mapping[str, Any], Any]],
    times: Any,
    wording: Wording,
    risks: Mapping[str, Any],
    threshold: float | None = None,
    cuts: Mapping[str, Any] | None = None,
    omit: Names = (),
) -> Report:
    """`evaluate` for columns that are read already. Several `data_sets` are imputations.

    Each has an outcome, scores and options. The scores include the `risks`, and a risk whose
    horizon is None has a column for each of the sorted `times`, or is `Curves`.
    """
    surv, scores, options = data_sets[0]
    specify(options)
    horizons = np.unique(read_horizons(surv.in_own_unit(times)))
    if not scores:
        raise ValueError("`scores` is empty. Name at least one column.")
    check_size(len(scores), len(horizons))
    samples = [_in_numbers(*each, wording.lower_is_worse) for each in data_sets]
    by_time = _risks_by_time(surv, samples[0].scores, horizons, risks, wording.lower_is_worse)
    threshold = None if threshold is None else columns.share(threshold, "threshold")
    omitted = set(map(_section_key, texts(omit, "omit")))
    cuts = _read_cuts(cuts or {}, scores)
    judged = {} if "calibration" in omitted else by_time
    return Report(samples, horizons, wording, judged, threshold, cuts, omitted)


def check_size(scores: int, horizons: int) -> None:
    _SCORES.check(scores)
    _HORIZONS.check(horizons)
    _CURVES.check(scores * horizons)


def _section_key(name: str) -> str:
    key = name.lower().replace("_", "-").replace(" ", "-")
    if key not in _OPTIONAL.split():
        text = "{@omit} names {name!r}, but the sections that can be left out are {known}."
        raise bad_value(text, name=name, known=_OPTIONAL.replace(" ", ", "))
    return key


def _read_cuts(cuts: Any, scores: Mapping[str, Any]) -> dict[str, Floats]:
    if not isinstance(cuts, Mapping):
        raise TypeError("`cuts` must map a score's name to its cuts, as in `{'risk': [0.1, 0.3]}`.")
    found = {}
    for name in cuts:
        columns.one_of(name, "cuts", scores)
        if isinstance(cuts[name], str) and cuts[name] == "best":
            text = "A report's {@cuts} are numbers. To search for one, make risk groups alone."
            raise bad_value(text)
        found[name] = np.unique(columns.numbers(columns.listed(cuts[name]), Argument("cuts", name)))
        _CUTS.check(len(found[name]))
    return found


def _in_numbers(surv: Surv, scores: Any, options: Options, reverse: Collection[str]) -> Sample:
    """With times and scores as plain numbers, and higher as worse."""
    surv._time_column.check_order(scores, "scores")
    oriented = {}
    for name, column in scores.items():
        values = as_curves(column) or _numbers(column, Argument("scores", name), len(surv))
        oriented[name] = -values if name in reverse and isinstance(values, np.ndarray) else values
        if held_out := getattr(column, "_held_out", None):
            # Out-of-fold predictions keep their folds, and the name that the page knows them by.
            oriented[name] = held_out._replace(label="").mark(oriented[name])
            options = {"folds": held_out.folds, **options}
    if isinstance(landmarks := options.get("landmarks"), Landmarks):
        at = read_horizons(surv.in_own_unit(landmarks.at, "landmarks"), "landmarks")
        _LANDMARKS.check(len(at))
        options = options | {"landmarks": replace(landmarks, at=np.sort(at))}
    return Sample(surv._numeric(), oriented, options)


def _numbers(column: Any, name: str, length: int) -> Floats:
    array = columns.as_array(columns.ordered_as_numbers(column), name, length, matrix=True)
    if array.dtype == np.float32:  # The page's round thresholds must split the scores as they read.
        array = as_written(pl.Series(array.ravel())).to_numpy().reshape(array.shape)
    values = columns.numbers(array, name, matrix=True, infinite=True)
    return values[:, 0] if values.shape[1:] == (1,) else values


def _risks_by_time(
    surv: Surv, scores: Any, horizons: Floats, risks: Mapping[str, Any], reverse: Collection[str]
) -> dict[float, list[str]]:
    """The names of the risks at each horizon that has any."""
    found: dict[float, list[str]] = {time: [] for time in horizons.tolist()}
    for name, score in scores.items():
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
            own = surv.in_own_unit(risks[name], "risks")
            times = [columns.number(own, Argument("risks", name))]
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
