"""The time and event columns become a `Surv`, by the codes that the user named."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._base.messages import Message, listing, quoted
from survroc._base.types import Array, Flags, Floats
from survroc._cli.options import Settings
from survroc._cli.table import NamedColumns
from survroc._data import durations, event_codes
from survroc._data.columns import natural_order
from survroc._data.event_codes import CENSORED, COMPETING, EVENT
from survroc._data.surv import Surv
from survroc._io.cells import MIDNIGHT, TRUTH, Column, lists_a_zero, typed_label, without_slips
from survroc._io.dates import read_dates
from survroc._io.header import key

_CODES = Limit(1_000, "codes in the event column", "Name the column that says how follow-up ended.")
# cBioPortal's 1:DECEASED, and Stata's "1. Dead".
_NUMBERED = re.compile(r"(-?[0-9]{1,9}) ?(?::|=|\. |- ) ?(\D.*)")
# The name under which the table holds each row's place among the codes of the event column.
CODE = "(code)"
_UNKNOWN = -1
# Missing times are one-sided if they take this many rows and this share of one outcome, and this
# many times the share that they take of the other.
_ONE_SIDED_ROWS, _ONE_SIDED_SHARE, _ONE_SIDED_RATIO = 3, 0.5, 3


@dataclass(frozen=True)
class Codes:
    """`labels[index]` is each row's code, or missing at -1. Dead, DEAD and Dead. are one."""

    column: Column
    labels: list[str]
    index: Array

    @classmethod
    def of(cls, column: Column) -> "Codes":
        distinct = replace(column, cells=column.cells.drop_nulls().unique())
        _CODES.check(len(distinct.cells))
        text = (distinct.labels() + ":" + distinct.value_labels()).fill_null(distinct.labels())
        text = without_slips(text)
        spelling = {code.lower(): code for code in sorted(text, key=natural_order)}
        recoded = [list(spelling).index(code.lower()) for code in text]
        index = column.cells.replace_strict(distinct.cells, recoded, default=-1)
        return cls(column, list(spelling.values()), index.fill_null(-1).to_numpy())

    def binary(self) -> dict[str, int]:
        """The kind of each code, where the user named none. All must stand for 0 or 1."""
        if odd := [at for at, code in enumerate(self.labels) if _number(code) not in (0, 1)]:
            raise ValueError(
                f"{self.column.point((self.index == odd[0]).argmax())}, but events are 0/1, "
                f"TRUE/FALSE or yes/no. Its codes are {listing(self.labels)}. Correct that row, or "
                "name the code that means an event with --event-value."
            )
        words = {_number(code): word_of(code) for code in reversed(self.labels)}
        event_codes.confirm_one_is_the_event(self.column.name, words.get(0, ""), words.get(1, ""))
        return {code: EVENT if _number(code) else CENSORED for code in self.labels}

    def named(self, typed: str) -> list[str]:
        """The codes that a user means. 0,1 is two, unless the column has that very code."""
        is_one = self._like(typed) and not lists_a_zero(typed, self.column.cells)
        pieces = [typed] if is_one else typed.split(",")
        for piece in pieces:
            if not self._like(piece):
                raise ValueError(
                    f"Column {quoted(self.column.name)} has no code {quoted(piece)}. "
                    f"Its codes are {listing(self.labels)}."
                )
        return [code for piece in pieces for code in self._like(piece)]

    def _like(self, typed: str) -> list[str]:
        typed = without_slips(pl.Series([typed_label(typed)])).item()
        exact = [code for code in self.labels if typed in (code.lower(), word_of(code).lower())]
        number = None if _NUMBERED.fullmatch(typed) else _number(typed)
        same = [code for code in self.labels if number is not None and _number(code) == number]
        return exact if exact and not set(exact) <= set(same) else same


def word_of(code: str) -> str:
    """DECEASED for 1:DECEASED, and any other code as it is."""
    numbered = _NUMBERED.fullmatch(code)
    return numbered[2] if numbered else code


def _number(code: str) -> float | None:
    numbered = _NUMBERED.fullmatch(code)
    try:
        return float(numbered[1] if numbered else TRUTH.get(code.lower(), code))
    except ValueError:
        return None


@dataclass(frozen=True)
class Endings:
    """The codes of the event column, each of the kind `CENSORED`, `EVENT` or `COMPETING`."""

    settings: Settings
    codes: Codes
    kinds: list[int]

    @classmethod
    def of(cls, columns: NamedColumns, settings: Settings) -> "Endings":
        column = columns[settings.event or settings.time]
        if not settings.event:  # Only those who had the event have a time of it.
            cells = column.cells.is_null().replace_strict({False: "given", True: "empty"})
            column = Column(column.name, cells, column.places)
        codes = Codes.of(column)
        if not codes.labels:
            columns.complete()
        typed_events = settings.event_value if settings.event else ["given"]
        events, censored, competing = (
            [code for typed in given for code in codes.named(typed)] or None
            for given in (typed_events, settings.censored_value, settings.competing_value)
        )
        if events is None and censored is None:
            meanings = codes.binary()
        else:
            named = {*(events or ()), *(censored or ())}
            rest = [code for code in codes.labels if code in named or code not in (competing or ())]
            meanings = dict(zip(rest, event_codes.meanings(rest, events, censored), strict=True))
        return cls(settings, codes, [meanings.get(code, COMPETING) for code in codes.labels])

    def status(self, columns: NamedColumns) -> Array:
        return np.array([*self.kinds, _UNKNOWN], np.int8).take(columns[CODE].cells.to_numpy())

    def unneeded_times(self, columns: NamedColumns) -> dict[str, Flags]:
        """With --censored-time, each row needs only the time that goes with its outcome."""
        settings, status = self.settings, self.status(columns)
        if settings.censored_time is None:
            return {}
        return {settings.time: status <= CENSORED, settings.censored_time: status != CENSORED}

    def counts(self, columns: NamedColumns, kind: int) -> dict[str, int]:
        """The codes of this kind that these rows have, and how often."""
        rows = np.bincount(columns[CODE].cells.to_numpy(), minlength=len(self.kinds)).tolist()
        every = zip(self.codes.labels, self.kinds, rows, strict=True)
        return {code: count for code, own, count in every if count and own == kind}

    def surv(self, columns: NamedColumns, ids: Array | None) -> Surv:
        settings, status = self.settings, self.status(columns)
        time = columns.numbers(settings.time)
        entry = None if settings.entry is None else columns.numbers(settings.entry)
        surv = Surv.right(time, status == EVENT, entry, unit=settings.known_unit, id=ids)
        if competing := tuple(self.counts(columns, COMPETING)):
            if not (cause := " or ".join(self.counts(columns, EVENT))):
                raise ValueError("No row that is left has the event. Check the event's code.")
            surv = surv._with(status=status, cause=cause, competing_causes=competing)
        return surv._with(_event_source=self._source(columns))

    def note(self, columns: NamedColumns) -> str:
        """How the codes were read. For a plain 0 and 1, it says only what definitions do."""
        settings = self.settings
        unnamed = settings.event and not settings.codes
        if unnamed and all(word_of(code) == code for code in self.codes.labels):
            return Message("event_source", "The event is where {at}.", at=self._source(columns))
        one_each = settings.id is None or (settings.measured is None and settings.entry is None)
        count = "n = {:,}" if one_each else "{:,} rows"
        kinds = {"the event": EVENT, "a competing event": COMPETING, "censoring": CENSORED}
        meanings = [
            f"{words} is {listing(found)} ({count.format(sum(found.values()))})"
            for words, kind in kinds.items()
            if (found := self.counts(columns, kind))
        ]
        return f"In {quoted(self.codes.column.name)}, {'; '.join(meanings)}."

    def _source(self, columns: NamedColumns) -> str:
        events = list(self.counts(columns, EVENT)) or self.settings.event_value or ["1"]
        return event_codes.event_source(self.codes.column.name, events)


def with_surv_column(settings: Settings, header: Sequence[str]) -> Settings:
    """R's `Surv` column y is read as y.time and y.status, or y.start, y.stop and y.status."""
    name, known = settings.time, set(map(key, header))
    if name != settings.event or key(f"{name}.status") not in known:
        return settings
    if key(f"{name}.stop") in known:
        return replace(settings, entry=f"{name}.start", time=f"{name}.stop", event=f"{name}.status")
    return replace(settings, time=f"{name}.time", event=f"{name}.status")


def with_times_read(columns: NamedColumns, settings: Settings) -> NamedColumns:
    """The time columns become numbers, and that of --time takes in those of --censored-time."""
    if settings.start is None:
        times = {name: columns.numbers(name) for name in settings.clocks}
    else:
        times = _since_start(columns, settings.start, settings)
    ends = [name for name in (settings.time, settings.censored_time) if name is not None]
    time = np.fmax(times[ends[0]], times[ends[-1]])
    read, negative = columns, time < 0
    for name, numbers in (times | {settings.time: time}).items():
        cells = pl.Series(numbers, nan_to_null=True)
        read = read.with_column(name, Column(columns[name].name, cells, columns[name].places))
    if not negative.any():
        return read
    if settings.drop_negative and not negative.all():
        return read.without(negative, "a negative time")
    count, first = negative.sum(), negative.argmax()
    name = next(name for name in ends if times[name][first] < 0)
    problem = "a negative time" if settings.start is None else "before its start date"
    raise ValueError(
        f"{columns[name].point(first)}, which is {problem}. Correct it, or give "
        f"--drop-negative to leave out {count:,} of {len(columns):,} rows."
    )


def _since_start(columns: NamedColumns, start: str, settings: Settings) -> dict[str, Floats]:
    dated = [columns[name] for name in (start, *settings.clocks)]
    dates = read_dates(dated, settings.date_format)
    for column, each in zip(dated, dates, strict=True):
        for row in np.flatnonzero(durations.placeholders(each))[:1].tolist():
            code = shlex.quote(re.sub(MIDNIGHT, "", column.labels()[row]))
            raise ValueError(
                f"{column.point(row)}, decades from its other dates. Correct it or, if it "
                f"stands for no date, give --missing {code}."
            )
    spans = durations.in_unit(dates[1:] - dates[0], "time", settings.known_unit)
    return dict(zip(settings.clocks, spans, strict=True))


def refuse_one_sided_gaps(columns: NamedColumns, settings: Settings, status: Array) -> None:
    """Registries keep the date of death and of last contact apart. Either alone is biased."""
    time, censored_time = columns[settings.time], columns[settings.censored_time or settings.time]
    sides = [
        ("censored rows", censored_time.name, censored_time.gaps()[status == CENSORED]),
        ("rows with an event", time.name, time.gaps()[status > CENSORED]),
    ]
    for (side, name, own), (*_, other) in zip(sides, reversed(sides), strict=True):
        if own.sum() < min(_ONE_SIDED_ROWS, len(own)) or len(own) < 2 or not len(other):
            continue
        if own.mean() >= max(_ONE_SIDED_SHARE, min(0.9, _ONE_SIDED_RATIO * other.mean())):
            raise ValueError(
                f"Column {quoted(name)} is missing for {own.sum():,} of "
                f"{len(own):,} {side}, so leaving those out would bias the result. Give the time "
                "of the event with --time, and that of last contact with --censored-time."
            )
