"""Times as users type them: numbers and ranges, separated by commas, with or without a unit."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import click

from survroc._base import limits
from survroc._io.units import DAYS_IN, known_unit

_TIME = re.compile(
    r"((?:(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{0,99})?|\.[0-9]{1,99})(?:[eE][-+]?[0-9]{1,2})?) ?"
    r"([a-zA-Z]*)"
)
_THOUSANDS = re.compile(r"(?<![^, ])([1-9][0-9]?),([0-9]{3})(?![0-9])")


class TypedTime(NamedTuple):
    """An exact fraction, so that 0.1:0.3:0.1 ends at the 0.3 that a file would hold."""

    amount: Fraction
    # Whether it had a unit, in which case `amount` is in days.
    has_unit: bool

    def in_unit(self, unit: str | None) -> float:
        if not self.has_unit:
            return float(self.amount)
        if unit is None or not (known := known_unit(unit)):
            raise click.UsageError(
                "A time such as 5y needs the unit of --time. Give --unit days, weeks, months or "
                "years, or leave out the letter."
            )
        return float(self.amount / DAYS_IN[known])


def parse_time(text: str) -> TypedTime | None:
    found = _TIME.fullmatch(text.strip())
    if not found or not found[2]:
        return found and TypedTime(Fraction(found[1]), False)
    unit = known_unit(found[2])
    return TypedTime(Fraction(found[1]) * DAYS_IN[unit], True) if unit else None


def parse_times(_: click.Context, option: click.Parameter, given: Sequence[str]) -> list[TypedTime]:
    times: list[TypedTime] = []
    for text in given:
        _refuse_thousands(text, option.opts[0])
        for piece in text.split(","):
            times += _progression(piece, len(times))
    if len({each.has_unit for each in times if each.amount}) > 1:
        raise click.BadParameter("Give every time its unit, as in 1y,3y,5y, or none.")
    return times


def parse_numbers(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[float]:
    """The same lists and ranges, for what is not a time."""
    try:
        found = [each for piece in ",".join(given).split(",") for each in _progression(piece, 0)]
    except click.BadParameter:
        found = []
    if given and (not found or any(each.has_unit for each in found)):
        raise click.BadParameter("Give numbers such as 0.1,0.2, or a range such as 0.05:0.5:0.05.")
    return [float(each.amount) for each in found]


def _refuse_thousands(text: str, option: str) -> None:
    """1,825 is more likely five years in days than two horizons, but 30,365 is not."""
    for first, second in _THOUSANDS.findall(text):
        number = int(first + second)
        years = round(number / 365)
        if len(first) == 1 or 365 * years <= number <= 365.25 * years + 1:
            raise click.BadParameter(
                f"{first},{second} could be one time or two. For one, write {option} {number}. "
                f"For two, write {option} {first} {option} {int(second)}."
            )


def _progression(piece: str, earlier: int) -> list[TypedTime]:
    parts = [each for part in piece.split(":") if (each := parse_time(part))]
    units = {each.has_unit for each in parts if each.amount}
    if len(parts) != piece.count(":") + 1 or len(parts) not in (1, 3) or len(units) > 1:
        raise click.BadParameter(
            f"{piece!r} is not a horizon. Give times of 0 or more in the unit of --time, such as "
            "180,365,1095 or 1y,3y, or a range such as 30:720:30."
        )
    if len(parts) == 1:
        return parts
    start, stop, step = (each.amount for each in parts)
    if not step or stop < start:
        raise click.BadParameter(f"{piece!r} does not ascend. A range is FIRST:LAST:STEP.")
    count = (stop - start) // step + 1
    limits.HORIZONS.check(earlier + count)
    return [TypedTime(start + step * k, parts[2].has_unit) for k in range(count)]
