"""`survroc roc`. Thresholds go in and come out on the scale of the user's file."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

import survroc as sr
from survroc._base.limits import Limit
from survroc._cli.options import EXAMPLE, POSITIVE, RISKS, Settings, command, option, plot_option

if TYPE_CHECKING:
    from survroc._io.text import Columns

_CURVES = Limit(1_000, "curves in one command", "Use fewer, or {@auc}.")
_POINTS_SHOWN = 20
_SHARE = click.FloatRange(0, 1, min_open=True)
_CUTOFF_REPLICATES = 200


@command(
    f"roc {EXAMPLE} --score risk --at 365 --plot roc.svg -o points.csv",
    f"roc {EXAMPLE} --score risk --at 365 --threshold 0.2",
    f"roc {EXAMPLE} --score risk --at 365 --sensitivity 0.9",
    heading="Instead of every point, the accuracy at",
    without=RISKS,
)
@option("--threshold X", "This value.", type=float, multiple=True)
@option("--cutoff", "The cutoff with the highest Youden's index.")
@option("--sensitivity P", "The best cutoff with at least this sensitivity.", type=_SHARE)
@option("--specificity P", "The best cutoff with at least this specificity.", type=_SHARE)
@option(
    "--cost-ratio R",
    "The cheapest cutoff, if a false negative costs R false positives.",
    type=POSITIVE,
)
@plot_option("the curves")
def roc(threshold: Sequence[float], cutoff: bool, **given: Any) -> None:
    """ROC curves, and the accuracy at a threshold or a chosen cutoff.

    Positive means a score above the threshold or, with --lower-is-worse, below it. A score equal
    to the threshold is negative.
    """
    settings = Settings.taken_from(given)
    criteria = {name: value for name, value in given.items() if value}
    if len(criteria) > 1 or ((cutoff or criteria) and threshold):
        raise click.UsageError(
            "Give one of --threshold, --cutoff, --sensitivity, --specificity and --cost-ratio."
        )
    _CURVES.check(len(settings.score) * len(settings.at))

    import numpy as np

    from survroc._cli import output
    from survroc._cli.dataset import read_dataset
    from survroc._results import plots

    data = read_dataset(settings)
    curves = data.pooled(lambda d: sr.roc(d.surv, d.oriented, d.horizons, **d.options()))
    _CURVES.check(len(curves))

    def table_of(curve: "sr.RocCurve") -> "sr.Table":
        reverse = curve.name in data.reversed
        table: sr.Table
        if cutoff or criteria:
            bootstrap = sr.Bootstrap(settings.bootstrap or _CUTOFF_REPLICATES, settings.seed)
            table = curve.cutoff(bootstrap=None if settings.no_intervals else bootstrap, **criteria)
        elif threshold:
            table = curve.at([-x if reverse else x for x in threshold])
        else:
            table = sr.Table("ROC curve", dict(curve._columns()), curve.definitions)
        return _mirrored(table) if reverse else table

    def side(curve: "sr.RocCurve") -> str:
        return "below" if curve.name in data.reversed else "above"

    def blocks() -> Iterator[output.Block]:
        yield output.result(curves.area)
        for curve in curves:
            table = table_of(curve)
            title = f"{table._heading()}: positive if {curve.name} is {side(curve)} the threshold"
            most_rows = None if isinstance(table, sr.Estimates) else _POINTS_SHOWN
            yield output.result(table, title, most_rows)
        yield output.definitions(curves, data.reversed)

    def tables() -> Iterator["Columns"]:
        """One at a time, since a hundred curves of a large cohort would not fit in memory."""
        for curve in curves:
            table = table_of(curve)._data
            yield table | {"positive_if": np.broadcast_to(side(curve), len(table["time"]))}

    def draw(ax: Any) -> None:
        curves.plot(ax)
        if data.reversed:
            ax.figure.suptitle(plots.wrapped(f"Reversed: {', '.join(data.reversed)}", 4), size=9)

    output.deliver(settings.destination, blocks(), tables(), data.notes, draw)


def _mirrored(table: "sr.Table") -> "sr.Table":
    """For a negated score: −x > c means x < −c, so thresholds and their limits turn round."""
    turned = {"threshold": "threshold"}
    if "threshold_lower" in table.columns:
        turned.update(threshold_lower="threshold_upper", threshold_upper="threshold_lower")
    # Subtracting from 0 never gives −0.
    return table._adding(**{new: 0 - table._data[old] for new, old in turned.items()})
