"""`survroc roc`. Thresholds go in and come out on the scale of the user's file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

import survroc as sr
from survroc._base.limits import Limit
from survroc._cli.dataset import Dataset, open_dataset
from survroc._cli.output import deliver
from survroc._cli.page import Page
from survroc._cli.paths import Destination
from survroc._cli.settings import Settings
from survroc._render.frames import to_frame
from survroc._render.tables import Columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CURVES = Limit(1_000, "curves (scores × horizons)", "Use fewer, or the auc command.")
_POINTS_SHOWN = 20
_CUTOFF_REPLICATES = 200


def run(
    settings: Settings,
    destination: Destination,
    scores: Sequence[str],
    thresholds: Sequence[float],
    rule: Mapping[str, float] | None,
) -> None:
    """`rule` holds the arguments of `RocCurve.cutoff`, or is None if no cutoff is wanted."""
    _CURVES.check(len(scores) * len(settings.at))
    with open_dataset(settings, scores) as data:
        by_score = [_curves(data, name) for name in data.scores]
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
    horizons = ", ".join(f"{time:g}" for time in settings.at)
    page.definitions(replace(curves[0].definitions, horizons=horizons), data.reversed)

    def draw(figure: "Figure") -> None:
        from survroc._cli.figures import draw_curves

        draw_curves(figure, list(zip(*by_score, strict=True)))

    deliver(destination, page, pl.concat(frames), data.notes, draw)


def _curves(data: Dataset, name: str) -> list[sr.RocCurve]:
    """The other scores stay in the censoring model, so that the areas are those of `auc`."""
    others = data.oriented
    score = {name: others.pop(name)}
    options = data.options(others)
    return [sr.roc(data.surv, score, time, **options) for time in data.settings.at]


def _table(
    data: Dataset, curve: sr.RocCurve, thresholds: Sequence[float], rule: Mapping[str, float] | None
) -> sr.Table:
    settings, reverse = data.settings, curve.name in data.reversed
    table: sr.Table
    if rule is not None:
        bootstrap = sr.Bootstrap(settings.bootstrap or _CUTOFF_REPLICATES, settings.seed)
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
