"""A result's labels in words, for its caption and its plot."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from survroc._base.messages import by_code
from survroc._base.types import Array
from survroc._io.text import Columns
from survroc._io.units import DAYS_IN
from survroc._results.definitions import Definitions

_MOST_LISTED = 4
# What a score is called if it was given without a name.
_UNNAMED = ("score", "risk")


def time_text(times: Any, unit: str | None) -> str:
    """Such as "730 and 1826 days" or "time 5". Whole years read as years, then whole months."""
    values = np.atleast_1d(np.asarray(times, float))
    for larger in ("years", "months"):
        if unit and DAYS_IN.get(unit, np.inf) < DAYS_IN[larger]:
            converted = values * float(DAYS_IN[unit] / DAYS_IN[larger])
            if converted.min() >= 1 and np.allclose(converted, converted.round(), 1e-9, 0):
                values, unit = converted.round(), larger
    *first, last = (f"{value:g}" for value in values)
    text = f"{', '.join(first)} and {last}" if first else last
    if len(values) > _MOST_LISTED:
        text = f"{values.min():g} to {values.max():g}"
    if not unit:
        return f"time{'s' * bool(first)} {text}"
    return f"{text} {unit.removesuffix('s') if text == '1' else unit}"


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
        kind = "simultaneous" if "simultaneous" in stated.inference else "pointwise"
        limits = f"{100 * stated.level:g}% {kind} confidence limits"
        sentences.append(f"Brackets, bars or shading give {limits}.")
    return sentences + [f"Pooling: {stated.pooling}."] * bool(stated.pooling)


def cell_name(labels: Mapping[str, Array], row: int) -> str:
    """A row's group, landmark and so on. A bare number would not say which it is."""
    return ", ".join(
        f"{name} {each[row]:g}" if each.dtype.kind in "iuf" else str(each[row])
        for name, each in labels.items()
    )


def row_names(scores: Sequence[str], labels: Mapping[str, Array]) -> list[str]:
    return [", ".join(filter(None, [name, cell_name(labels, k)])) for k, name in enumerate(scores)]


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
