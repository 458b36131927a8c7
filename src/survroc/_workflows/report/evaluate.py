"""From a table of subjects and the names of its columns to a report."""

import difflib
from collections.abc import Mapping
from typing import Any, Unpack

from survroc._api.prepare import Options
from survroc._base.messages import listing
from survroc._data import columns
from survroc._data.surv import coded_outcome
from survroc._workflows.report.build import Names, Risks, build_report, texts
from survroc._workflows.report.report import Report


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
    causes: str | Mapping[Any, str] | None = None,
    left_out: int | Mapping[str, int] = 0,
    threshold: float | None = None,
    cuts: Mapping[str, Any] | None = None,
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
    surv = coded_outcome(follow_up, status, event_value, censored_value, unit=unit or None)
    risks = risks if isinstance(risks, Mapping) else texts(risks, "risks")
    named = {
        name: _column(table, name, argument)
        for argument, names in (("scores", scores), ("risks", risks))
        for name in texts(names, argument)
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
        causes=causes,
        left_out=left_out,
        threshold=threshold,
        cuts=cuts,
        **options,
    )


def _column(table: dict[str, Any], name: Any, argument: str) -> Any:
    if not isinstance(name, str):
        raise TypeError(f"`{argument}` must be a column's name, got a {type(name).__name__}.")
    if name not in table:
        near = difflib.get_close_matches(name, table)
        hint = f"Did you mean {near[0]!r}?" if near else f"It has {listing(table)}."
        raise ValueError(f"`{argument}` names {name!r}, but `frame` has no such column. {hint}")
    return table[name]
