"""Timedeltas and dates become numbers in one unit."""

from datetime import date, datetime, timedelta

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Flags, Floats
from survroc._data import columns
from survroc._io.units import DAYS_IN, known_unit

_MICROSECONDS_A_DAY = 86_400_000_000
# A date this far from the others in its column stands for "none", as 9999-12-31 does. The year
# itself is no guide, since some registries shift all dates by a century to hide identities.
_PLACEHOLDER_GAP = np.timedelta64(50 * 365, "D")


def holds_durations(array: Array) -> bool:
    return _holds(array, "m", (timedelta, np.timedelta64))


def holds_dates(array: Array) -> bool:
    return _holds(array, "M", (date, np.datetime64))


def in_unit(durations: Array, unit: str, name: str) -> Floats:
    """Equal durations give equal numbers, whichever resolution they came in."""
    convertible = known_unit(unit)
    if convertible is None:
        raise ValueError(
            Message(
                "unknown_unit",
                "{name:column} holds timedeltas, so {@unit} must be one of {units:list}.",
                name=name,
                units=list(DAYS_IN),
            )
        )
    columns.refuse_missing(~columns.present(durations), name)
    microseconds = durations.astype("m8[us]").astype(np.int64)
    return np.asarray(microseconds / int(DAYS_IN[convertible] * _MICROSECONDS_A_DAY))


def as_dates(array: Array, name: str) -> Array:
    """As the local clock shows them, so that summer time moves no one across a horizon."""
    if not holds_dates(array):
        raise TypeError(
            Message(
                "not_dates",
                "With {@start}, {name:column} must hold dates, but has values such as {example}. "
                "Convert it to dates.",
                name=name,
                example=columns.brief(array[0]),
            )
        )
    columns.refuse_missing(~columns.present(array), name)
    if array.dtype == object:
        local = [d.replace(tzinfo=None) if isinstance(d, datetime) else d for d in array]
        array = np.array(local, object)
    dates = array.astype("M8[us]")
    if (apart := placeholders(dates)).any():
        template = (
            "{name:column} has {fault}, such as {date}, decades from its other dates. Give the "
            "date of last contact instead, or drop those subjects."
        )
        fault, first = columns.at_fault(apart, "placeholder"), dates[apart][0].astype("M8[D]")
        raise ValueError(Message("placeholder", template, name=name, fault=fault, date=first))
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


def _holds(array: Array, kind: str, types: tuple[type, ...]) -> bool:
    if array.dtype != object:
        return array.dtype.kind == kind
    found = set(map(type, array[columns.present(array)]))
    return bool(found) and all(issubclass(each, types) for each in found)
