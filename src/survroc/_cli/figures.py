"""Figures as the bytes of a file, in the form that journals ask for."""

import io
from collections.abc import Callable, Sequence

import matplotlib
from matplotlib.figure import Figure

from survroc._results.roc import RocCurve

_PANEL_INCHES = 4.6
_PANELS_ACROSS = 3
_MOST_PANELS = 24
# Without a date, the same input gives the same file.
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(draw: Callable[[Figure], object], ending: str) -> bytes:
    """A bare `Figure` needs neither a display nor pyplot."""
    kind, content = ending.lower().lstrip("."), io.BytesIO()
    # Journals refuse Type 3 fonts, and their editors want text that stays text.
    with matplotlib.rc_context(
        {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "survroc"}
    ):
        figure = Figure(figsize=(6.4, 4.2), layout="constrained")
        draw(figure)
        figure.savefig(
            content, format=kind, dpi=300, bbox_inches="tight", metadata=_METADATA.get(kind)
        )
    return content.getvalue()


def draw_curves(figure: Figure, by_horizon: Sequence[Sequence[RocCurve]]) -> None:
    """One score's horizons share a panel. Several scores get a panel for each horizon."""
    one_score = len(by_horizon[0]) == 1
    if len(by_horizon) > _MOST_PANELS:
        raise ValueError(
            f"--plot draws at most {_MOST_PANELS} horizons, but --at has {len(by_horizon):,}. "
            "Give fewer, or plot the AUC over time with the auc command."
        )
    overlaid = one_score and len(by_horizon) <= _PANELS_ACROSS
    panels = [[curves[0] for curves in by_horizon]] if overlaid else by_horizon
    across = min(len(panels), _PANELS_ACROSS)
    down = -(-len(panels) // across)
    figure.set_size_inches(across * _PANEL_INCHES, down * _PANEL_INCHES)
    for place, curves in enumerate(panels, 1):
        ax = figure.add_subplot(down, across, place)
        for curve in curves:
            # More than two bands hide each other.
            curve.plot(ax, band=len(curves) <= 2, label="" if overlaid else curve.name)
        if not overlaid:
            ax.set_title(f"Horizon {curves[0].time:g}", fontsize="medium")
