"""Columns as a table for people to read. Notes move under the table, each stated once."""

from collections.abc import Mapping
from html import escape
from typing import Any, NamedTuple

import numpy as np

Columns = Mapping[str, Any]

_MOST_ROWS = 40
# These hold the user's own numbers, so they are not rounded to three decimals.
_AS_GIVEN = ("time", "threshold", "threshold_lower", "threshold_upper", "bandwidth")
_TAILS = ("p_value", "q_value")


class Layout(NamedTuple):
    """Formatted cells, the header first. `text` says which columns align left."""

    rows: list[list[str]]
    text: list[bool]
    footnotes: list[str]


def lay_out(columns: Columns, most_rows: int | None = _MOST_ROWS) -> Layout:
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    count = len(next(iter(arrays.values())))
    shown = np.arange(count)
    if most_rows and count > most_rows:
        shown = np.r_[: most_rows // 2, count - most_rows // 2 : count]
    cells = {name: [cell(name, v) for v in array[shown].tolist()] for name, array in arrays.items()}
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
    return Layout(rows, [arrays[name].dtype.kind in "OU" for name in cells], footnotes)


def cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return printable(str(value))
    if value != value:
        return "NaN"
    if column in _AS_GIVEN:
        return f"{value:.6g}"
    if abs(value) >= 1e6 or (column in _TAILS and 0 < value < 0.001):
        return f"{value:.1e}"
    return f"{value:.3f}"


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def text_table(columns: Columns, most_rows: int | None = _MOST_ROWS) -> str:
    rows, text, footnotes = lay_out(columns, most_rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    styles = [f"{'<' if left else '>'}{width}" for left, width in zip(text, widths, strict=True)]
    lines = ["  ".join(map(format, row, styles)).rstrip() for row in rows]
    return "\n".join([*lines, *footnotes])


def html_table(columns: Columns) -> str:
    (header, *body), _, footnotes = lay_out(columns)

    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(each)}</{tag}>" for each in cells) + "</tr>"

    rows = "".join(row("td", cells) for cells in body)
    table = f"<table><thead>{row('th', header)}</thead><tbody>{rows}</tbody></table>"
    return table + html_lines(footnotes)


def html_lines(lines: list[str]) -> str:
    return f"<p><small>{'<br>'.join(map(escape, lines))}</small></p>" if lines else ""
