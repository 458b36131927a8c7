"""The time and event columns become a `Surv`, by the codes that the user named."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from survroc._base.messages import Message, listing, quoted
from survroc._base.types import Array, Flags, Floats
from survroc._cli.options import Settings
from survroc._data import durations, event_codes
from survroc._data.event_codes import CENSORED, COMPETING, EVENT
from survroc._data.surv import Surv, coded_outcome
from survroc._io.cells import MIDNIGHT, Column
from survroc._io.dates import read_dates
from survroc._io.header import key
from survroc._io.named_columns import Codes, NamedColumns, word_of
from survroc._io.units import DAYS_IN, known_unit

_UNKNOWN = -1
# Missing times are one-sided if they take this many rows and this share of one outcome, and this
# many times the share that they take of the other.
_ONE_SIDED_ROWS, _ONE_SIDED_SHARE, _ONE_SIDED_RATIO = 3, 0.5, 3


@dataclass(frozen=True)
class Endings:
    """What each code of the event column means, as `CENSORED`, `EVENT` or `COMPETING`."""

    settings: Settings
    meanings: dict[str, int]

    @classmethod
    def of(cls, columns: NamedColumns, settings: Settings) -> "Endings":
        codes = columns.codes(settings.event)
        if not codes.labels:
            columns.complete()
        events, censored, competing = (
            [code for typed in given for code in codes.named(typed)] or None
            for given in (settings.event_value, settings.censored_value, settings.competing_value)
        )
        if events is None and censored is None:
            events, censored = codes.binary()
            zero, one = (word_of(each[0]) if each else "" for each in (censored, events))
            event_codes.confirm_one_is_the_event(codes.column.name, zero, one)
        named = {*(events or ()), *(censored or ())}
        rest = [code for code in codes.labels if code in named or code not in (competing or ())]
        kinds = [CENSORED] * len(rest)
        if events != []:
            kinds = event_codes.meanings(rest, events, censored)
        meanings = dict.fromkeys(codes.labels, COMPETING) | dict(zip(rest, kinds, strict=True))
        return cls(settings, {code.lower(): kind for code, kind in meanings.items()})

    def status(self, columns: NamedColumns) -> Array:
        codes = columns.codes(self.settings.event)
        kinds = [self.meanings[code.lower()] for code in codes.labels]
        return np.array([*kinds, _UNKNOWN], np.int8)[codes.index]

    def unneeded_times(self, columns: NamedColumns) -> dict[str, Flags]:
        """With --censored-time, each row needs only the time that goes with its outcome."""
        settings, status = self.settings, self.status(columns)
        if settings.censored_time is None:
            return {}
        return {settings.time: status <= CENSORED, settings.censored_time: status != CENSORED}

    def surv(self, columns: NamedColumns, ids: Array | None) -> Surv:
        settings, codes = self.settings, columns.codes(self.settings.event)
        status, time = self.status(columns), columns.numbers(settings.time)
        entry = None if settings.entry is None else columns.numbers(settings.entry)
        events, censored = (self.codes_for(codes, kind) for kind in (EVENT, CENSORED))
        shared: dict[str, Any] = {"entry": entry, "unit": settings.known_unit, "id": ids}
        if not (status == COMPETING).any():
            surv = Surv.right(time, status == EVENT, **shared)
        elif events:
            labels = np.array(codes.labels, object)[codes.index]
            surv = coded_outcome(time, labels, events, censored, **shared)
        else:
            raise ValueError("No row that is left has the event. Check the event's code.")
        return surv._with(_event_source=self._source(codes))

    def codes_for(self, codes: Codes, kind: int) -> list[str]:
        return [code for code in codes.labels if self.meanings[code.lower()] == kind]

    def note(self, columns: NamedColumns) -> str:
        """How the codes were read. For a plain 0 and 1, it says only what definitions do."""
        settings, codes = self.settings, columns.codes(self.settings.event)
        if not (settings.codes or any(word_of(code) != code for code in codes.labels)):
            return Message(
                "event_source", "The event is where {source}.", source=self._source(codes)
            )
        one_each = settings.id is None or (settings.measured is None and settings.entry is None)
        count = "n = {:,}" if one_each else "{:,} rows"
        kinds = {"the event": EVENT, "a competing event": COMPETING, "censoring": CENSORED}
        meanings = [
            f"{words} is {listing(found)} ({count.format(codes.count(found))})"
            for words, kind in kinds.items()
            if (found := self.codes_for(codes, kind))
        ]
        return f"In {quoted(codes.column.name)}, {'; '.join(meanings)}."

    def _source(self, codes: Codes) -> str:
        events = self.codes_for(codes, EVENT) or self.settings.event_value or ["1"]
        return event_codes.event_source(codes.column.name, events)


def with_surv_column(settings: Settings, header: Sequence[str]) -> Settings:
    """R's `Surv` column y is read as y.time and y.status, or y.start, y.stop and y.status."""
    name, known = settings.time, set(map(key, header))
    if name != settings.event or key(f"{name}.status") not in known:
        return settings
    if key(f"{name}.stop") in known:
        return replace(settings, entry=f"{name}.start", time=f"{name}.stop", event=f"{name}.status")
    return replace(settings, time=f"{name}.time", event=f"{name}.status")


def with_implied_event(columns: NamedColumns, settings: Settings) -> tuple[NamedColumns, Settings]:
    """Without --event, a column is added that says which rows have a time of the event."""
    if settings.event:
        return columns, settings
    name = f"{settings.time} (event)"
    time = columns[settings.time]
    codes = time.cells.is_null().replace_strict({False: "given", True: "empty"})
    implied = replace(settings, event=name, event_value=["given"])
    return columns.with_column(name, Column(time.name, codes, time.places)), implied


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
    count, first = int(negative.sum()), int(negative.argmax())
    if not count:
        return read
    if settings.drop_negative and count < len(columns):
        return read.without(negative, "a negative time")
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
    unit = np.timedelta64(int(24 * 60 * DAYS_IN[known_unit(settings.unit or "") or "days"]), "m")
    return dict(zip(settings.clocks, (dates[1:] - dates[0]) / unit, strict=True))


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
