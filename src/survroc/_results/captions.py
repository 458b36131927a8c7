"""A result's labels in words, for its caption and its plot."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from survroc._base.messages import by_code
from survroc._base.types import Array
from survroc._io.text import Columns
from survroc._io.units import DAYS_IN, known_unit
from survroc._results.definitions import Definitions

_MOST_LISTED = 4
# What a score is called if it was given without a name.
_UNNAMED = ("score", "risk")


def time_text(times: Any, unit: str | None) -> str:
    """Such as "730 and 1826 days", "6 months and 3 years" or "time 5". Many give their range."""
    values, known = np.ravel(times).tolist(), known_unit(unit or "")
    if unit and known in (unit.lower(), f"{unit.lower()}s"):
        unit = known
    link = " and " if len(values) <= _MOST_LISTED else " to "
    each = [
        _in_round_unit(t, unit) for t in (values if link == " and " else np.sort(values)[[0, -1]])
    ]
    units = [own.removesuffix("s") if value == 1 else own for value, own in each]
    if len({own for _, own in each}) == 1:
        units[:-1] = [""] * (len(each) - 1)
    *first, last = (f"{value:g} {own}".strip() for (value, _), own in zip(each, units, strict=True))
    text = ", ".join(first) + link + last if first else last
    return text if unit else f"time{'s' * bool(first)} {text}"


def _in_round_unit(time: float, unit: str | None) -> tuple[float, str]:
    """A whole number of years reads as years, and else one of months as months."""
    for larger in ("years", "months"):
        if unit and DAYS_IN.get(unit, np.inf) < DAYS_IN[larger]:
            converted = time * float(DAYS_IN[unit] / DAYS_IN[larger])
            if converted >= 1 and math.isclose(converted, round(converted)):
                return round(converted), larger
    return time, unit or ""


def heading(title: str, columns: Columns, stated: Definitions) -> str:
    """The title, then the score if there is one, the horizons, and the group if there is one."""
    words, scores = [title], _distinct(columns, "score")
    if len(scores) == 1 and scores[0] not in _UNNAMED:
        words.append(f"{'for' if ' of ' in title or ' in ' in title else 'of'} {scores[0]}")
    words.append(when(columns, stated))
    for name in ("subgroup", "group"):
        if len(groups := _distinct(columns, name)) == 1:
            words.append(f"in {name} {groups[0]}")
    return " ".join(filter(None, words))


def when(columns: Columns, stated: Definitions) -> str:
    """The horizons or the span of an integral, told from the landmark that they count from."""
    times, landmarks = _distinct(columns, "time"), _distinct(columns, "landmark")
    if not times:
        return ""
    text = f"{stated.when} {time_text(sorted(times), stated.unit)}"
    notes = map(by_code, _distinct(columns, "note"))
    if starts := [note["integrated"].fields["first"] for note in notes if "integrated" in note]:
        text = f"from {time_text(min(starts), stated.unit)} to {time_text(max(times), stated.unit)}"
    if len(landmarks) == 1 and not isinstance(landmarks[0], str):
        return f"{text} after the landmark at {time_text(landmarks[0], stated.unit)}"
    return text + " after each landmark" * bool(landmarks)


def small_print(columns: Columns, stated: Definitions) -> list[str]:
    """What the limits are, and what was pooled."""
    sentences = []
    if "lower" in columns and stated.inference != "none":
        kind = "simultaneous" if stated._is_band else "pointwise"
        limits = f"{100 * stated.level:g}% {kind} confidence limits"
        sentences.append(f"Any brackets, bars or shading give {limits}.")
    return sentences + [f"Pooling: {stated.pooling}."] * bool(stated.pooling)


def cell_name(labels: Mapping[str, Array], row: int, unit: str | None = None) -> str:
    """A row's group, landmark and so on. A bare number would not say which it is."""

    def named(name: str, value: Any) -> str:
        if unit and name in ("landmark", "time"):
            return f"{name} {time_text(value, unit)}".removeprefix("time ")
        return f"{name} {value:g}"

    return ", ".join(
        named(name, each[row]) if each.dtype.kind in "iuf" else str(each[row])
        for name, each in labels.items()
    )


def row_names(
    scores: Sequence[str], labels: Mapping[str, Array], unit: str | None = None
) -> list[str]:
    cells = (cell_name(labels, row, unit) for row in range(len(scores)))
    return [", ".join(filter(None, each)) for each in zip(scores, cells, strict=True)]


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def with_interval(estimate: float, lower: float, upper: float) -> str:
    if np.isnan(estimate):
        return "undefined"
    return f"{estimate:.3f}" + ("" if np.isnan(lower) else f" ({lower:.3f} to {upper:.3f})")


def in_sentence(measure: str) -> str:
    proper = measure[:2].isupper() or measure.startswith(("Brier", "Uno", "Harrell", "Antolini"))
    return measure if proper else measure[0].lower() + measure[1:]


def _distinct(columns: Columns, name: str) -> list[Any]:
    return list(dict.fromkeys(np.asarray(columns.get(name, [])).tolist()))
