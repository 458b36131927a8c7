"""`survroc roc`. Thresholds go in and come out on the scale of the user's file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import click

import survroc as sr
from survroc._base.limits import Limit
from survroc._cli import options
from survroc._cli.options import EXAMPLE, FILE, POSITIVE, SHARE, command, option, section
from survroc._cli.paths import Destination
from survroc._cli.settings import Settings

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset
    from survroc._io.text import Columns

_CURVES = Limit(1_000, "curves in one command", "Use fewer, or {@auc}.")
_LINES = Limit(12, "curves in a panel with --plot", "Use fewer, or plot the result of {@auc}.")
_POINTS_SHOWN = 20
_CUTOFF_REPLICATES = 200


@command(
    [
        FILE,
        *options.data(*options.scores(), options.horizons()),
        *section(
            "Instead of every point, the accuracy at",
            option("--threshold X", "This value. Repeatable.", type=float, multiple=True),
            option("--cutoff", "The cutoff with the highest Youden's index."),
            option(
                "--sensitivity P", "The best cutoff with at least this sensitivity.", type=SHARE
            ),
            option(
                "--specificity P", "The best cutoff with at least this specificity.", type=SHARE
            ),
            option(
                "--cost-ratio R",
                "The cheapest cutoff, if a false negative costs R false positives.",
                type=POSITIVE,
            ),
        ),
        *options.output("the curves"),
        *options.shared(),
    ],
    f"roc {EXAMPLE} --score risk --at 365 --plot roc.svg -o points.csv",
    f"roc {EXAMPLE} --score risk --at 365 --threshold 0.2",
    f"roc {EXAMPLE} --score risk --at 365 --sensitivity 0.9",
)
def roc(threshold: Sequence[float], cutoff: bool, **given: Any) -> None:
    """ROC curves, and the accuracy at a threshold or a chosen cutoff.

    FILE has one row for each subject, and - is standard input. Positive means a score above the
    threshold or, with --lower-is-worse, below it. A score equal to the threshold is negative.
    """
    settings = Settings.taken_from(given)
    destination = Destination.taken_from(given, settings.file)
    criteria = {name: value for name, value in given.items() if value}
    if len(criteria) > 1 or ((cutoff or criteria) and threshold):
        raise click.UsageError(
            "Give one of --threshold, --cutoff, --sensitivity, --specificity and --cost-ratio."
        )
    if settings.imputation is not None and (destination.plot or not threshold):
        raise click.UsageError(
            "Each imputation has its own curve and cutoff, so only the accuracy at a --threshold "
            "can be pooled, and not plotted."
        )
    rule = criteria if cutoff or criteria else None
    _CURVES.check(len(settings.score) * len(settings.at))
    _LINES.check(len(settings.score) if destination.plot else 0)

    import numpy as np

    from survroc._cli.curves import draw_curves
    from survroc._cli.dataset import pool, read_dataset
    from survroc._cli.output import deliver
    from survroc._cli.panels import PANELS, in_words, with_labels
    from survroc._cli.printout import Printout

    PANELS.check(len(settings.at) if destination.plot else 0)
    data = read_dataset(settings)

    def tables() -> Iterator[tuple[dict[str, Any], "sr.Estimates", "sr.Table"]]:
        """One at a time, since a hundred curves of a large cohort would not fit in memory."""
        for cell, curves in _curves(data):
            name, time = curves[0].name, curves[0].time
            side = "below" if name in data.reversed else "above"
            labels = {"score": name, **cell, "time": time, "positive_if": side}
            yield labels, pool([c._area for c in curves]), _table(data, curves, threshold, rule)

    def fill(printout: Printout) -> None:
        areas, details = [], Printout()
        for labels, area, table in tables():
            cell: dict[str, Any] = {
                name: labels[name] for name in ("group", "landmark") if name in labels
            }
            areas.append(with_labels(cell, area._columns()))
            title = f"positive if {labels['score']} is {labels['positive_if']} the threshold"
            most_rows = None if isinstance(table, sr.AccuracyTable) else _POINTS_SHOWN
            details.result(table, f"{table.title}{in_words(cell)}: {title}", most_rows)
        printout.table("AUC", {name: np.concatenate([a[name] for a in areas]) for name in areas[0]})
        printout.extend(details)
        printout.definitions(area.definitions, data.reversed, data.horizons)

    def draw(figure: Any) -> None:
        lines = defaultdict(list)
        for cell, (curve,) in _curves(data):
            name = curve.name + " (reversed)" * (curve.name in data.reversed) + in_words(cell)
            lines[name].append(curve)
            _LINES.check(len(lines))
        draw_curves(figure, lines)

    columns = (with_labels(labels, table._columns()) for labels, _, table in tables())
    deliver(destination, fill, columns, data.notes, draw)


def _curves(data: "Dataset") -> Iterator[tuple[dict[str, Any], list["sr.RocCurve"]]]:
    """A curve's group and landmark, and that curve in each imputation, weighted as in `auc`."""
    from survroc._api.prepare import prepare

    every = data.each(lambda d: prepare(d.surv, d.oriented, d.horizons, **d.options()))
    whole = every[0]
    each_cell = zip(*(each.cells for each in every), strict=False)
    cells = [cell for cell, studies in enumerate(each_cell) if all(studies)]
    _CURVES.check(len(cells) * len(whole.names) * len(whole.times))
    for k, cell, h in product(range(len(whole.names)), cells, range(len(whole.times))):
        labels = {name: label.values[cell] for name, label in whole.labels.items()}
        yield labels, [sr.RocCurve._of(each.view([k], [h], cell)) for each in every]


def _table(
    data: "Dataset",
    curves: Sequence["sr.RocCurve"],
    thresholds: Sequence[float],
    rule: Mapping[str, Any] | None,
) -> "sr.Table":
    """`rule` holds the arguments of `RocCurve.cutoff`, or is None if no cutoff is wanted."""
    from survroc._cli.dataset import pool

    curve = curves[0]
    settings, reverse = data.settings, curve.name in data.reversed
    table: sr.Table
    if rule is not None:
        bootstrap = sr.Bootstrap(settings.bootstrap or _CUTOFF_REPLICATES, settings.seed)
        table = curve.cutoff(bootstrap=None if settings.no_intervals else bootstrap, **rule)
    elif thresholds:
        table = pool([c.at([-x if reverse else x for x in thresholds]) for c in curves])
    else:
        title = f"ROC curve of {curve.name} at {curve.time:g}"
        table = sr.Table(title, dict(curve._columns()), curve.definitions, False)
    return replace(table, _data=_mirrored(table._data)) if reverse else table


def _mirrored(columns: "Columns") -> dict[str, Any]:
    """−x > c means x < −c, so thresholds change sign and their limits change places."""
    source = {
        "threshold": "threshold",
        "threshold_lower": "threshold_upper",
        "threshold_upper": "threshold_lower",
    }
    # Subtracting from 0 never gives −0.
    return {k: 0 - columns[source[k]] if k in source else v for k, v in columns.items()}
