"""Timedeltas and dates become numbers in one unit."""

from datetime import datetime

import numpy as np

from survroc._base.messages import bad_type, bad_value
from survroc._base.types import Array, Flags
from survroc._data import columns
from survroc._io.units import DAYS_IN, known_unit

_MICROSECONDS_A_DAY = 86_400_000_000
# A date this far from the others in its column stands for "none", as 9999-12-31 does. The year
# itself is no guide, since some registries shift all dates by a century to hide identities.
_PLACEHOLDER_GAP = np.timedelta64(50 * 365, "D")


def in_unit(array: Array, name: str, unit: str | None, needs_durations: bool = False) -> Array:
    """Timedeltas as numbers, with NaN for any that are missing. Numbers come back as they are."""
    if (kind := columns.kind_of(array)) != "timedeltas":
        if needs_durations and kind == "numbers":
            text = (
                "{name:argument} holds plain numbers, but follow-up came as timedeltas or dates. "
                "Pass timedeltas, or name the numbers' unit, as in "
                "`Surv.right(time, event, unit='years')`."
            )
            raise bad_type(text, name=name)
        return array
    if unit is None:
        text = (
            "{name:argument} holds timedeltas, but follow-up is in numbers of an unknown unit. "
            "Name it, as in `Surv.right(time, event, unit='days')`."
        )
        raise bad_type(text, name=name)
    if (known := known_unit(unit)) is None:
        text = "{name:column} holds timedeltas, so {@unit} must be one of {units:list}."
        raise bad_value(text, name=name, units=list(DAYS_IN))
    if array.dtype == object:
        array = np.where(columns.present(array), array, np.array(None))
    # In microseconds, equal durations give equal numbers, whichever resolution they came in.
    one_unit = np.timedelta64(int(DAYS_IN[known] * _MICROSECONDS_A_DAY), "us")
    return np.asarray(array.astype("m8[us]") / one_unit)


def as_dates(array: Array, name: str) -> Array:
    """As the local clock shows them, so that summer time moves no one across a horizon."""
    if columns.kind_of(array) != "dates":
        text = (
            "With {@start}, {name:column} must hold dates, but has values such as {example}. "
            "Convert it to dates."
        )
        raise bad_type(text, name=name, example=columns.brief(array[0]))
    columns.refuse_missing(~columns.present(array), name)
    if array.dtype == object:
        local = [d.replace(tzinfo=None) if isinstance(d, datetime) else d for d in array]
        array = np.array(local, object)
    dates = array.astype("M8[us]")
    apart = placeholders(dates)
    fix = (
        "Dates such as {date} are decades from its others. Give the date of last contact "
        "instead, or drop those subjects."
    )
    columns.refuse(apart, "placeholder", name, fix, date=dates[apart.argmax()].astype("M8[D]"))
    return dates


def placeholders(dates: Array) -> Flags:
    """Which dates lie beyond a gap of decades from most of the distinct dates. NaT never does."""
    known = dates[~np.isnat(dates)]
    if not len(known) or known.max() - known.min() < _PLACEHOLDER_GAP:
        return np.zeros(len(dates), bool)
    distinct = np.unique(known)
    eras = np.split(distinct, np.flatnonzero(np.diff(distinct) > _PLACEHOLDER_GAP) + 1)
    real = max(eras, key=len)
    return np.asarray((dates < real[0]) | (dates > real[-1]))
