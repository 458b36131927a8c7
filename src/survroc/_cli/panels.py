"""Results that hold one horizon or one score each, as one table and as panels of one figure."""

import math
from collections.abc import Mapping, Sequence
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
        name: np.full(size, value, object if isinstance(value, str) else None)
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


def deliver_panels(
    destination: Destination,
    data: "Dataset",
    drawn: Sequence[Labelled],
    written: Sequence[Labelled],
    printed: Sequence[Labelled] = (),
) -> None:
    """CSV and JSON hold what is `written`, and so does the table form unless it is `printed`."""

    def fill(printout: Printout) -> None:
        for _, result in printed or written:
            printout.result(result)
        printout.definitions(drawn[0][1].definitions, data.reversed)

    def draw(figure: "Figure") -> None:
        PANELS.check(len(drawn))
        down, across = grid_shape(len(drawn))
        figure.set_size_inches(1.3 * INCHES * across, 1.15 * INCHES * down)
        for place, (labels, result) in enumerate(drawn, 1):
            ax = result.plot(figure.add_subplot(down, across, place))
            if "score" in labels:
                ax.set_title(literal(labels["score"]), fontsize="medium")

    tables = [with_labels(labels, result._columns()) for labels, result in written]
    deliver(destination, fill, tables, data.notes, draw)
