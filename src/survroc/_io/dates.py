"""Text becomes dates. The columns share one order of day and month, which is never guessed."""

import datetime
from collections.abc import Callable, Sequence

import polars as pl

from survroc._base.messages import quoted
from survroc._base.types import Array
from survroc._io.cells import Column
from survroc._io.numerals import MONTH

_CLOCK = (
    r"(?i)[ T:]+(?<hour>\d\d?):(?<minute>\d\d)(:(?<second>\d\d(\.\d+)?))?"
    r" ?(?<half>[AP]M)? ?(Z|[A-Z]{3,4}|[-+]\d\d:?(\d\d)?)?$"
)
# Formats for text whose parts have been joined by hyphens.
_PLAIN = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y")
_ORDERS = {
    "%d/%m/%Y": ("%d-%m-%Y", "%d-%m-%y"),
    "%m/%d/%Y": ("%m-%d-%Y", "%m-%d-%y"),
    "%y/%m/%d": ("%y-%m-%d",),
}
_FIRST_YEAR = 1000


def read_dates(columns: Sequence[Column], date_format: str | None) -> list[Array]:
    """Each column as datetime64, with NaT where it is missing."""
    labels = [each.labels() for each in columns]
    text = pl.concat(labels).drop_nulls().unique(maintain_order=True)

    def point(at: int) -> str:
        which, row = divmod((pl.concat(labels) == text[at]).arg_true()[0], len(labels[0]))
        return columns[int(which)].point(row)

    moments = _by_format(text, date_format) if date_format else None
    if moments is None or moments.null_count():
        # A workbook's date cells come as ISO text, whichever format the typed ones have.
        usual = _by_usual_forms(text, {"": ()} if date_format else _ORDERS, point)
        moments = usual if moments is None else moments.fill_null(usual)
    if moments.null_count():
        wanted = f"a date in --date-format {quoted(date_format)}" if date_format else "a date"
        raise ValueError(
            f"{point(moments.is_null().arg_true()[0])}, which is not {wanted}. With --start, the "
            "time columns hold dates. Correct it, or give its form, as in --date-format %d/%m/%Y."
        )
    read = (each.replace_strict(text, moments, return_dtype=pl.Int64) for each in labels)
    return [each.cast(pl.Datetime("us")).to_numpy() for each in read]


def _by_usual_forms(
    text: pl.Series, orders: dict[str, tuple[str, ...]], point: Callable[[int], str]
) -> pl.Series:
    days = (
        text.str.replace(_CLOCK, "")
        .str.to_lowercase()
        .str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
        .str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "${1}")
        .str.replace(MONTH, "-${1}-")
        .str.replace_all(r"[-/.,\s]+", "-")
        .str.strip_chars("-")
    )
    plain = _first_that_fits(days, _PLAIN)
    read = {name: plain.fill_null(_first_that_fits(days, each)) for name, each in orders.items()}
    fewest = min(each.null_count() for each in read.values())
    (name, best), *others = [each for each in read.items() if each[1].null_count() == fewest]
    for other_name, other in others:
        if not fewest and not best.equals(other):
            raise ValueError(
                f"{point((best != other).arg_true()[0])}, and no date shows which part is the day "
                f"and which the month. Say so with --date-format {_like(name, text)} or "
                f"--date-format {_like(other_name, text)}."
            )
    return best + _time_of_day(text)


def _like(date_format: str, text: pl.Series) -> str:
    """The format, with the separator and the length of year that the file has."""
    parts = text.str.extract_groups(r"^\d\d?([-/.])\d\d?[-/.](\d+)").struct.unnest().drop_nulls()
    mark, year = parts.row(0) if len(parts) else ("/", "2000")
    return date_format.replace("/", mark).replace("%Y", "%Y" if len(year) > 2 else "%y")


def _first_that_fits(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    moments = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for each in formats:
        moments = moments.fill_null(_parsed(text, each)) if moments.null_count() else moments
    return moments


def _by_format(text: pl.Series, date_format: str) -> pl.Series:
    try:
        whole = _parsed(text, date_format)
        return whole.fill_null(
            _parsed(text.str.replace(_CLOCK, ""), date_format) + _time_of_day(text)
        )
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        raise ValueError(
            f"--date-format {quoted(date_format)} is not a format. Give one such as %d/%m/%Y."
        ) from error


def _parsed(text: pl.Series, date_format: str) -> pl.Series:
    moment = pl.first().str.to_datetime(date_format, time_unit="us", strict=False)
    if "%y" in date_format:  # Follow-up lies in the past, so 65 is 1965.
        future = moment.dt.year() > datetime.date.today().year + 1
        moment = pl.when(future).then(moment.dt.offset_by("-100y")).otherwise(moment)
    # %Y would take a year of two digits for one in the first century.
    plausible = pl.when(moment.dt.year() >= _FIRST_YEAR).then(moment.dt.epoch("us"))
    return text.to_frame().select(plausible).to_series()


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
