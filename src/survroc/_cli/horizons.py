"""The value of `--at`: numbers and ranges, separated by commas."""

import re
from collections.abc import Sequence
from decimal import Decimal

import click

from survroc._base import limits

_NUMBER = re.compile(r"((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


def parse_horizons(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[float]:
    horizons: list[float] = []
    for piece in ",".join(given).split(","):
        start, step, count = _progression(piece)
        limits.HORIZONS.check(len(horizons) + count)
        horizons += [float(start + step * k) for k in range(count)]
    return horizons


def _progression(piece: str) -> tuple[Decimal, Decimal, int]:
    """In decimal arithmetic, so that 0.1:0.3:0.1 ends at the 0.3 that a file would hold."""
    parts = [part.strip() for part in piece.split(":")]
    # Refusing a leading zero catches a separator of thousands, as in 1,095.
    if len(parts) not in (1, 3) or not all(map(_NUMBER.fullmatch, parts)):
        raise click.BadParameter(
            f"{piece!r} is not a horizon. Give times of 0 or more in the unit of --time, such as "
            "180,365,1095, or a range such as 30:720:30."
        )
    if len(parts) == 1:
        return Decimal(parts[0]), Decimal(0), 1
    start, stop, step = map(Decimal, parts)
    if not step or stop < start:
        raise click.BadParameter(f"{piece!r} does not ascend. A range is FIRST:LAST:STEP.")
    return start, step, int((stop - start) / step) + 1
