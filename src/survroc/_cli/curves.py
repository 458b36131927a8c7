"""ROC curves, laid out in panels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from survroc._results.roc import RocCurve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANEL_INCHES = 4.6
_PANELS_ACROSS = 3
_MOST_BANDS = 2


def draw_curves(figure: "Figure", by_score: Sequence[Sequence[RocCurve]]) -> None:
    """A few horizons of one score share a panel. Otherwise each horizon has its own."""
    overlaid = len(by_score) == 1 and len(by_score[0]) <= _PANELS_ACROSS
    panels = by_score if overlaid else list(zip(*by_score, strict=True))
    across = min(len(panels), _PANELS_ACROSS)
    down = -(-len(panels) // across)
    figure.set_size_inches(across * _PANEL_INCHES, down * _PANEL_INCHES)
    for place, curves in enumerate(panels, 1):
        ax = figure.add_subplot(down, across, place)
        for curve in curves:
            curve.plot(ax, band=len(curves) <= _MOST_BANDS, label="" if overlaid else curve.name)
        if not overlaid:
            ax.set_title(f"Horizon {curves[0].time:g}", fontsize="medium")
