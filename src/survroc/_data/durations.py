"""Timedeltas and dates become numbers in one unit."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._io.units import DAYS_IN, known_unit

_MICROSECONDS_A_DAY = 86_400_000_000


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
        array = np.array([_without_zone(each) for each in array], object)
    return array.astype("M8[us]")


def _without_zone(moment: Any) -> Any:
    zoned = isinstance(moment, datetime) and moment.tzinfo is not None
    return moment.astimezone(UTC).replace(tzinfo=None) if zoned else moment


def _holds(array: Array, kind: str, types: tuple[type, ...]) -> bool:
    if array.dtype != object:
        return array.dtype.kind == kind
    found = set(map(type, array[columns.present(array)]))
    return bool(found) and all(issubclass(each, types) for each in found)
