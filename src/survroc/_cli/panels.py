"""Results that hold one horizon or one score each, as one table and as panels of one figure."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._base.limits import Limit
from survroc._cli.output import deliver
from survroc._cli.paths import Destination
from survroc._cli.printout import Printout
from survroc._io.text import Columns, cell
from survroc._results.plots import literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from survroc._cli.dataset import Dataset

PANELS = Limit(12, "panels with --plot", "Use fewer horizons, scores or groups.")
INCHES, ACROSS = 4.4, 3

# The columns that tell a result from the others, such as {"time": 365}, and the result.
Labelled = tuple[Mapping[str, Any], Any]


def with_labels(labels: Mapping[str, Any], columns: Columns) -> Columns:
    """The labels as columns in front, but after the score."""
    size = len(next(iter(columns.values())))
    added = {
        name: np.broadcast_to(np.array(value, object if isinstance(value, str) else None), size)
        for name, value in labels.items()
        if name not in columns
    }
    return {name: columns[name] for name in ("score",) if name in columns} | added | dict(columns)


def in_words(labels: Mapping[str, Any]) -> str:
    """Such as ", group A, landmark 365"."""
    return "".join(f", {name} {cell(name, value)}" for name, value in labels.items())


def grid_shape(count: int) -> tuple[int, int]:
    down = math.ceil(count / ACROSS)
    return down, math.ceil(count / down)


def at_each_horizon(
    data: "Dataset", measure: Callable[["Dataset", Any, float], Any]
) -> list[Labelled]:
    """For a measure that takes one horizon, and the risks for it."""

    def at(h: int, part: "Dataset") -> Any:
        risks = {name: x if x.ndim == 1 else x[:, h] for name, x in part.scores.items()}
        return measure(part, risks, part.horizons[h])

    return [({"time": time}, data.pooled(partial(at, h))) for h, time in enumerate(data.horizons)]


def deliver_derived(
    destination: Destination,
    data: "Dataset",
    drawn: Sequence[Labelled],
    derived: Sequence[Sequence[Any]],
    notes: Sequence[str] = (),
) -> None:
    """Each result has its panel, and tables `derived` from it. CSV and JSON hold the last."""

    def fill(printout: Printout) -> None:
        for table in chain(*derived):
            printout.result(table)
        stated = derived[0][-1].definitions
        models = {in_words(labels): result.definitions.censoring for labels, result in drawn}
        if len(set(models.values())) > 1:
            each = (f"for {labels.removeprefix(', ')}: {model}" for labels, model in models.items())
            stated = replace(stated, censoring="; ".join(each))
        printout.definitions(stated, data.reversed, data.horizons)

    def draw(figure: "Figure") -> None:
        PANELS.check(len(drawn))
        down, across = grid_shape(len(drawn))
        figure.set_size_inches(1.3 * INCHES * across, 1.15 * INCHES * down)
        for place, (labels, result) in enumerate(drawn, 1):
            ax = result.plot(figure.add_subplot(down, across, place))
            if "score" in labels:
                ax.set_title(literal(labels["score"]), fontsize="medium")

    pairs = zip(drawn, derived, strict=True)
    tables = [with_labels(labels, steps[-1]._columns()) for (labels, _), steps in pairs]
    deliver(destination, fill, tables, [*data.notes, *notes], draw)
