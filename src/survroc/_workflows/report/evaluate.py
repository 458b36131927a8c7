"""From a table of subjects and the names of its columns to a report."""

import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options
from survroc._base.messages import listing
from survroc._base.types import Array
from survroc._data import columns
from survroc._data.curves import as_curves
from survroc._data.event_codes import confirm_one_is_the_event, event_source
from survroc._data.factor import Factor
from survroc._data.subjects import Landmarks
from survroc._data.surv import coded_outcome
from survroc._workflows.report.build import IMPUTATIONS, Risks, build_report
from survroc._workflows.report.report import Report
from survroc._workflows.report.wording import Names, event_codes, texts

_OPTIONS_BY_NAME = ("weights", "cluster", "folds", "by", "within")


def evaluate(
    frame: Any,
    *,
    time: str,
    event: str,
    scores: Names = (),
    times: Any,
    risks: Risks = (),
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
    names = {name: value for name, value in options.items() if isinstance(value, str)}

    def read(rows: Array | None) -> tuple[Any, dict[str, Any], Options]:
        def column(name: Any, argument: str) -> Any:
            return _rows(_column(table, name, argument), rows, argument)

        def option(value: Any, argument: str) -> Any:
            if value is None:
                return None
            return (
                column(value, argument) if isinstance(value, str) else _rows(value, rows, argument)
            )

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
        return surv, named, own

    (surv, named, own), *others = map(read, _imputations(table, imputation))
    return build_report(
        surv,
        named,
        times,
        risks=risks,
        lower_is_worse=lower_is_worse,
        notes=notes,
        title=title,
        unit=unit,
        causes=causes,
        left_out=left_out,
        threshold=threshold,
        cuts=cuts,
        omit=omit,
        column_names=names,
        other_imputations=others,
        **own,
    )


def _imputations(table: dict[str, Any], name: str | None) -> list[Array | None]:
    """The rows of each imputed data set. None stands for all rows."""
    if name is None:
        return [None]
    sets = Factor(*columns.labels(_column(table, name, "imputation"), "imputation"))
    if sets.count < 2 or np.ptp(np.diff(sets.starts)):
        raise ValueError(
            f"`imputation` must number two or more copies of one cohort, but {name!r} gives data "
            f"sets of {listing(np.diff(sets.starts).tolist())} rows."
        )
    IMPUTATIONS.check(sets.count)
    return list(np.split(sets.rows.astype(np.intp), sets.starts[1:-1]))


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
