"""Text becomes dates. The columns share one order of day and month, which is never guessed."""

import datetime
from collections.abc import Sequence

import polars as pl

from survroc._base.messages import quoted
from survroc._base.types import Array
from survroc._io.cells import MONTH, Column

_CLOCK = (
    r"(?i)[ T:]+(?<hour>\d\d?):(?<minute>\d\d)(:(?<second>\d\d(\.\d+)?))?"
    r" ?(?<half>[AP]M)? ?(Z|[A-Z]{3,4}|[-+]\d\d:?(\d\d)?)?$"
)
# Formats for text whose parts have been joined by hyphens.
_PLAIN = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y")
# Each of these formats stands for its order, with any separator and either length of year.
_ORDERS = {
    "%d/%m/%Y": ("%d-%m-%Y", "%d-%m-%y"),
    "%m/%d/%Y": ("%m-%d-%Y", "%m-%d-%y"),
    "%y/%m/%d": ("%y-%m-%d",),
}
_FIRST_YEAR = 1000


def read_dates(columns: Sequence[Column], date_format: str | None) -> Array:
    """A row of datetime64 for each column, with NaT where it is missing."""
    cells = pl.concat([each.labels() for each in columns])
    text = cells.drop_nulls().unique(maintain_order=True)

    def point(faulty: pl.Series) -> str:
        which, row = divmod(cells.eq(text.filter(faulty)[0]).arg_true()[0], len(columns[0].cells))
        return columns[int(which)].point(row)

    days, clock = text.str.replace(_CLOCK, ""), _time_of_day(text)
    hyphenated = _hyphenated(days)
    # A workbook's date cells come as ISO text, whichever format the typed ones have.
    plain = _parsed(hyphenated, _PLAIN)
    if date_format and date_format not in _ORDERS:
        try:
            on_days = _parsed(days, [date_format]).fill_null(plain) + clock
            read = {date_format: _parsed(text, [date_format]).fill_null(on_days)}
        except (pl.exceptions.PolarsError, UnicodeError) as error:
            raise ValueError(
                f"--date-format {quoted(date_format)} is not a format. Give one such as %d/%m/%Y."
            ) from error
    else:
        orders = [date_format] if date_format else _ORDERS
        read = {k: plain.fill_null(_parsed(hyphenated, _ORDERS[k])) + clock for k in orders}
    (order, moments), *others = sorted(read.items(), key=lambda each: each[1].null_count())
    if moments.has_nulls():
        wanted = f"a date in --date-format {quoted(date_format)}" if date_format else "a date"
        raise ValueError(
            f"{point(moments.is_null())}, which is not {wanted}. With --start, the time columns "
            "hold dates. Correct it, or give its form, as in --date-format %d/%m/%Y."
        )
    for other_order, other in others:
        if not other.has_nulls() and not moments.equals(other):
            raise ValueError(
                f"{point(moments != other)}, and no date shows which part is the day and which the "
                f"month. Say so with --date-format {order} or --date-format {other_order}."
            )
    numbers = cells.replace_strict(text, moments, return_dtype=pl.Int64)
    return numbers.cast(pl.Datetime("us")).to_numpy().reshape(len(columns), -1)


def _hyphenated(days: pl.Series) -> pl.Series:
    return (
        days.str.to_lowercase()
        .str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
        .str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "${1}")
        .str.replace(MONTH, "-${1}-")
        .str.replace_all(r"[-/.,\s]+", "-")
        .str.strip_chars("-")
    )


def _parsed(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Microseconds since 1970, by the first format that fits each cell."""
    readings = []
    for each in formats:
        moment = pl.first().str.to_datetime(each, time_unit="us", strict=False)
        if "%y" in each:  # Follow-up lies in the past, so 65 is 1965.
            future = moment.dt.year() > datetime.date.today().year + 1
            moment = pl.when(future).then(moment.dt.offset_by("-100y")).otherwise(moment)
        # %Y would take a year of two digits for one in the first century.
        readings.append(pl.when(moment.dt.year() >= _FIRST_YEAR).then(moment.dt.epoch("us")))
    distinct = text.unique()
    moments = distinct.to_frame().select(pl.coalesce(readings)).to_series()
    return text.replace_strict(distinct, moments, return_dtype=pl.Int64)


def _time_of_day(text: pl.Series) -> pl.Series:
    """As written: a time zone is ignored, so that summer time moves no one across a horizon."""
    hour, minute, second = (
        pl.col(part).cast(pl.Float64, strict=False).fill_null(0)
        for part in ("hour", "minute", "second")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    elapsed = ((hour * 60 + minute) * 60 + second) * 1e6
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(elapsed.round().cast(pl.Int64)).to_series()
