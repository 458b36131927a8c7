"""ROC curves, laid out in panels."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from survroc._cli.panels import ACROSS, INCHES, grid_shape
from survroc._results.plots import literal
from survroc._results.roc import RocCurve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BANDS = 2
# A legend entry's height, and its width by the character, with the characters beside the name.
_ENTRY_INCHES, _CHARACTER_INCHES, _AREA_CHARACTERS, _LONGEST_NAME = 0.19, 0.072, 52, 80


def draw_curves(
    figure: "Figure", by_score: Sequence[Sequence[RocCurve]], reverse: Collection[str] = ()
) -> None:
    """A few horizons of one score share a panel. Otherwise each horizon has its own."""

    def name(curve: RocCurve) -> str:
        cut = "..." * (len(curve.name) > _LONGEST_NAME)
        return curve.name[:_LONGEST_NAME] + cut + " (reversed)" * (curve.name in reverse)

    overlaid = len(by_score) == 1 and len(by_score[0]) <= ACROSS
    panels = by_score if overlaid else list(zip(*by_score, strict=True))
    down, across = grid_shape(len(panels))
    longest = max(len(name(curves[0])) for curves in by_score)
    width = max(INCHES, _CHARACTER_INCHES * (longest + _AREA_CHARACTERS))
    height = INCHES + _ENTRY_INCHES * (len(panels[0]) + 2)
    figure.set_size_inches(across * width, down * height)
    title, label = (name, _horizon) if overlaid else (_horizon, name)
    for place, curves in enumerate(panels, 1):
        ax = figure.add_subplot(down, across, place)
        for curve in curves:
            curve.plot(ax, band=len(curves) <= _MOST_BANDS, label=label(curve))
        ax.set_title(literal(title(curves[0])), fontsize="medium")
        # Under the axes, no legend can cover a curve.
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), frameon=False, fontsize="small")


def _horizon(curve: RocCurve) -> str:
    return f"Horizon {curve.time:g}"
