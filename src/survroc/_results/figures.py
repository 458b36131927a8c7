"""Figures as SVG, PDF or PNG bytes. pyplot, with its windows and global state, is never used."""

import io
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SQUARE, WIDE = (5.2, 5.2), (6.4, 4.2)

# Without a date or a random salt, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": {"CreationDate": None},
    "png": {},
}
# Journals ask for text that can be edited, and refuse Type 3 fonts.
_SETTINGS: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "survroc", "pdf.fonttype": 42}
# TeX may not be installed, and it would take the % and _ in labels for commands.
_SETTINGS["text.usetex"] = False
DOTS_PER_INCH = 300


def new_figure(size: tuple[float, float] = WIDE) -> "Figure":
    """An empty figure, `size` in inches. Draw with `result.plot(figure.subplots())`."""
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained")


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that a file's name asks for."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _METADATA:
        raise ValueError(f"A figure's name must end in .svg, .pdf or .png, got {str(path)!r}.")
    return kind


def to_bytes(figure: "Figure", kind: str, dpi: int = DOTS_PER_INCH) -> bytes:
    """The figure as a file of this `kind`: "svg", "pdf" or "png"."""
    from matplotlib import rc_context, rcParams
    from matplotlib.text import Text

    if rcParams["text.usetex"]:  # Each text took the user's setting when it was made.
        for text in figure.findobj(Text):
            text.set_usetex(False)
    file = io.BytesIO()
    with rc_context(_SETTINGS), warnings.catch_warnings():
        if kind == "svg":  # Its text is drawn by the viewer, with the viewer's fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(file, format=kind, dpi=dpi, metadata=_METADATA[kind])
    return file.getvalue()
