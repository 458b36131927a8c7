"""ROC curves, laid out in panels."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from survroc._cli.panels import ACROSS, INCHES, grid_shape
from survroc._results.plots import literal, time_text
from survroc._results.roc import RocCurve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BANDS = 2
# A legend entry's height, and its width by the character, with the characters beside the name.
_ENTRY_INCHES, _CHARACTER_INCHES, _AREA_CHARACTERS, _LONGEST_NAME = 0.19, 0.072, 52, 80


def draw_curves(figure: "Figure", by_name: Mapping[str, Sequence[RocCurve]]) -> None:
    """A few horizons of one score share a panel. Otherwise each horizon has its own."""
    names = [name[:_LONGEST_NAME] + "..." * (len(name) > _LONGEST_NAME) for name in by_name]
    rows = list(by_name.values())
    titles, labels, panels = names, list(map(_horizon, rows[0])), rows
    if len(rows) > 1 or len(rows[0]) > ACROSS:
        titles, labels, panels = labels, names, list(zip(*rows, strict=True))
    down, across = grid_shape(len(panels))
    width = max(INCHES, _CHARACTER_INCHES * (max(map(len, names)) + _AREA_CHARACTERS))
    figure.set_size_inches(across * width, down * (INCHES + _ENTRY_INCHES * (len(labels) + 2)))
    for place, (title, curves) in enumerate(zip(titles, panels, strict=True), 1):
        ax = figure.add_subplot(down, across, place)
        for label, curve in zip(labels, curves, strict=True):
            curve.plot(ax, band=len(curves) <= _MOST_BANDS, label=label)
        ax.set_title(literal(title), fontsize="medium")
        # Under the axes, no legend can cover a curve.
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), frameon=False, fontsize="small")


def _horizon(curve: RocCurve) -> str:
    return f"At {time_text(curve.time, curve.definitions.unit)}"
