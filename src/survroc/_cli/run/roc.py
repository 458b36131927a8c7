"""`survroc roc`. Thresholds go in and come out on the scale of the user's file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

import survroc as sr
from survroc._api.prepare import prepare
from survroc._base.limits import Limit
from survroc._cli.curves import draw_curves
from survroc._cli.dataset import Dataset, open_dataset
from survroc._cli.output import deliver
from survroc._cli.page import Page
from survroc._cli.paths import Destination
from survroc._cli.settings import Settings
from survroc._inference.views import view
from survroc._io.frames import to_frame
from survroc._io.text import Columns
from survroc._results.definitions import define
from survroc._workflows.report.curves import CUTOFF_REPLICATES

_CURVES = Limit(1_000, "curves (scores × horizons) in one command", "Use fewer, or `auc`.")
_PANELS = Limit(12, "horizons with --plot", "Use fewer, or plot the result of `auc`.")
_LINES = Limit(12, "scores with --plot", "Use fewer, or plot the result of `auc`.")
_POINTS_SHOWN = 20


def run(
    settings: Settings,
    destination: Destination,
    scores: Sequence[str],
    thresholds: Sequence[float],
    rule: Mapping[str, Any] | None,
) -> None:
    """`rule` holds the arguments of `RocCurve.cutoff`, or is None if no cutoff is wanted."""
    _CURVES.check(len(scores) * len(settings.at))
    if destination.plot:
        _PANELS.check(len(settings.at))
        _LINES.check(len(scores))
    with open_dataset(settings, scores) as data:
        # All curves share one censoring model, so that their areas are those of `auc`.
        whole = prepare(data.surv, data.oriented, settings.at, **data.options())
        by_score = [
            [sr.RocCurve._of(view(whole, time, [name])) for time in settings.at]
            for name in data.scores
        ]
        curves = [curve for each in by_score for curve in each]
        tables = [_table(data, curve, thresholds, rule) for curve in curves]

    page, frames = Page(), []
    areas = [curve._area._columns() for curve in curves]
    page.table("AUC", {name: np.concatenate([a[name] for a in areas]) for name in areas[0]})
    for curve, table in zip(curves, tables, strict=True):
        side = "below" if curve.name in data.reversed else "above"
        title = f"{table.title}: positive if {curve.name} is {side} the threshold"
        for place, shown in enumerate(table._shown()):
            most_rows = None if isinstance(table, sr.AccuracyTable) else _POINTS_SHOWN
            page.table("" if place else title, shown, most_rows)
        labels = {"score": curve.name, "time": curve.time, "positive_if": side}
        frame = to_frame(table._columns(), "polars")
        frames.append(frame.select(*(pl.lit(v).alias(k) for k, v in labels.items()), pl.all()))
    page.definitions(define(whole), data.reversed)
    deliver(
        destination,
        page,
        pl.concat(frames),
        data.notes,
        lambda figure: draw_curves(figure, by_score, data.reversed),
    )


def _table(
    data: Dataset, curve: sr.RocCurve, thresholds: Sequence[float], rule: Mapping[str, Any] | None
) -> sr.Table:
    settings, reverse = data.settings, curve.name in data.reversed
    table: sr.Table
    if rule is not None:
        bootstrap = sr.Bootstrap(settings.bootstrap or CUTOFF_REPLICATES, settings.seed)
        table = curve.cutoff(bootstrap=None if settings.no_intervals else bootstrap, **rule)
    elif thresholds:
        table = curve.at([-each if reverse else each for each in thresholds])
    else:
        title = f"ROC curve of {curve.name} at {curve.time:g}"
        table = sr.Table(title, dict(curve._columns()), curve.definitions, False)
    return replace(table, _data=_mirrored(table._data)) if reverse else table


def _mirrored(columns: Columns) -> dict[str, np.ndarray]:
    """−x > c means x < −c, so thresholds change sign and their limits change places."""
    source = {
        "threshold": "threshold",
        "threshold_lower": "threshold_upper",
        "threshold_upper": "threshold_lower",
    }
    # Subtracting from 0 never gives −0.
    return {k: 0 - columns[source[k]] if k in source else v for k, v in columns.items()}
