"""Columns as a frame, or as a table for people to read, whose notes are stated once under it."""

import re
from collections.abc import Mapping
from html import escape
from importlib import import_module
from typing import Any

import numpy as np

from survroc._base.messages import LIBRARY, Message, Voice
from survroc._base.types import Array

Columns = Mapping[str, Any]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[-=+@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?")
_MOST_ROWS = 40
# These hold the user's own numbers, so they are not rounded to three decimals.
_AS_GIVEN = ("time", "landmark", "threshold", "threshold_lower", "threshold_upper", "bandwidth")
_TAILS = ("p_value", "q_value", "p_value_haider")
_ON_ONE_SCALE = ("estimate", "se", "lower", "upper")
_DECIMALS = 3
# Values under the first get more decimals, unless they are under the second: rounding error.
_SMALL, _NEGLIGIBLE = 0.01, 1e-9


def _as_column(values: Any) -> Array:
    """An array in which messages stay messages. NumPy would keep only their text."""
    worded = isinstance(values, list | tuple) and any(isinstance(v, Message) for v in values)
    return np.asarray(values, object if worded else None)


def _lay_out(
    columns: Columns, most_rows: int | None, voice: Voice
) -> tuple[list[list[str]], list[bool], list[str]]:
    """Rows of formatted cells with the header first, which columns hold text, and footnotes."""
    arrays = {name: _as_column(values) for name, values in columns.items()}
    count = len(next(iter(arrays.values())))
    shown = np.arange(count)
    if most_rows and count > most_rows:
        shown = np.r_[: most_rows // 2, count - most_rows // 2 : count]
    arrays = {name: array[shown] for name, array in arrays.items()}
    decimals = _decimals(arrays)
    cells = {
        name: [cell(name, value, decimals.get(name, _DECIMALS), voice) for value in array.tolist()]
        for name, array in arrays.items()
    }
    notes = [note for note in dict.fromkeys(cells.get("note", ())) if note]
    marks = {note: f"[{place}]" for place, note in enumerate(notes, 1)}
    if notes:
        cells["note"] = [marks.get(note, "") for note in cells["note"]]
    else:
        cells.pop("note", None)
    rows = [list(cells), *map(list, zip(*cells.values(), strict=True))]
    footnotes = [f"{mark} {note}" for note, mark in marks.items()]
    if len(shown) < count:
        rows.insert(1 + len(shown) // 2, ["..."] * len(cells))
        footnotes.append(f"{len(shown)} of {count:,} rows are shown.")
    return rows, [arrays[name].dtype.kind in "OU" for name in cells], footnotes


def _decimals(arrays: Mapping[str, Array]) -> dict[str, int]:
    """Three, or enough for three significant digits of small values, such as a rare event's."""
    sizes = {
        name: np.abs(np.nan_to_num(array, posinf=0, neginf=0))
        for name, array in arrays.items()
        if array.dtype.kind == "f" and name not in _TAILS and len(array)
    }
    scale = {name: size.max() for name, size in sizes.items()}
    # An estimate near 0 between wide limits is not small, so a row's largest value decides.
    if together := [name for name in _ON_ONE_SCALE if name in sizes]:
        by_row = np.max([sizes[name] for name in together], axis=0)
        scale |= dict.fromkeys(together, by_row.min(initial=1, where=by_row > _NEGLIGIBLE))
    return {
        name: _DECIMALS - 1 - int(np.floor(np.log10(size)))
        for name, size in scale.items()
        if _NEGLIGIBLE < size < _SMALL
    }


def cell(column: str, value: Any, decimals: int = _DECIMALS, voice: Voice = LIBRARY) -> str:
    if not isinstance(value, float):
        return printable(voice.say(value))
    if value != value:
        return "NaN"
    if column in _AS_GIVEN:
        return f"{value:.6g}"
    if column in _TAILS and value == 0:  # Too small for floating point.
        return "<1e-300"
    if abs(value) >= 1e6 or (column in _TAILS and value < 0.001):
        return f"{value:.1e}"
    return f"{value:.{decimals}f}"


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def spreadsheet_text(text: str) -> str:
    """Text that neither a spreadsheet nor a terminal takes for an instruction."""
    text = _CONTROL.sub(lambda found: printable(found[0]), text)
    is_formula = _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def text_table(columns: Columns, most_rows: int | None = _MOST_ROWS, voice: Voice = LIBRARY) -> str:
    rows, text, footnotes = _lay_out(columns, most_rows, voice)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    styles = [f"{'<' if left else '>'}{width}" for left, width in zip(text, widths, strict=True)]
    lines = ["  ".join(map(format, row, styles)).rstrip() for row in rows]
    return "\n".join([*lines, *footnotes])


def html_table(columns: Columns) -> str:
    (header, *body), _, footnotes = _lay_out(columns, _MOST_ROWS, LIBRARY)

    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(each)}</{tag}>" for each in cells) + "</tr>"

    rows = "".join(row("td", cells) for cells in body)
    table = f"<table><thead>{row('th', header)}</thead><tbody>{rows}</tbody></table>"
    return table + html_lines(footnotes)


def html_lines(lines: list[str]) -> str:
    return f"<p><small>{'<br>'.join(map(escape, lines))}</small></p>" if lines else ""


def to_frame(columns: Columns, backend: str, voice: Voice = LIBRARY) -> Any:
    """The one gateway to Polars and pandas. The frame owns its data, so changing it is safe."""
    plain = {name: _plain(values, voice) for name, values in columns.items()}
    return frame_library(backend).DataFrame(plain)


def _plain(values: Any, voice: Voice) -> Any:
    """Messages become plain text, and so do labels of several types, which Polars refuses."""
    array = _as_column(values)
    if array.dtype != object:
        return array.copy()
    cells = array.tolist()
    kinds = set(map(type, cells))
    if kinds == {str} or not any(issubclass(kind, str) for kind in kinds):
        return cells
    worded = {each: None if each is None else voice.say(each) for each in set(cells)}
    return [worded[each] for each in cells]


def frame_library(backend: str) -> Any:
    if not isinstance(backend, str) or backend not in ("polars", "pandas"):
        raise ValueError(f"`backend` must be 'polars' or 'pandas', got {backend!r}.")
    try:
        return import_module(backend)
    except ImportError as error:
        raise ImportError(f"`backend={backend!r}` needs `pip install {backend}`.") from error
