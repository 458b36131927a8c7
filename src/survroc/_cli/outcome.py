"""The time and event columns become a `Surv`, by the codes that the user named."""

from dataclasses import dataclass

import numpy as np

from survroc._base.messages import listing, quoted
from survroc._base.types import Array
from survroc._cli.settings import Settings
from survroc._data import event_codes
from survroc._data.event_codes import CENSORED, COMPETING, EVENT
from survroc._data.surv import Surv, coded_outcome
from survroc._io.codes import Codes, word_of
from survroc._io.named_columns import NamedColumns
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
            events, censored = codes.binary(columns.pointer(settings.event))
        named = {*(events or ()), *(censored or ())}
        rest = [code for code in codes.labels if code in named or code not in (competing or ())]
        kinds = [CENSORED] * len(rest)
        if events != []:
            kinds = event_codes.meanings(rest, events, censored, event_codes.Arguments())
        meanings = dict.fromkeys(codes.labels, COMPETING) | dict(zip(rest, kinds, strict=True))
        return cls(settings, {code.lower(): kind for code, kind in meanings.items()})

    def status(self, codes: Codes) -> Array:
        kinds = [self.meanings[code.lower()] for code in codes.labels]
        return np.array([*kinds, _UNKNOWN], np.int8)[codes.index]

    def one_time_for_each(self, columns: NamedColumns) -> NamedColumns:
        """With --censored-time, each row needs only the time that goes with its outcome."""
        settings, status = self.settings, self.status(columns.codes(self.settings.event))
        if settings.censored_time is None:
            _refuse_one_sided_gaps(columns, settings.time, status)
            return columns
        columns = columns.ignoring(settings.time, status <= CENSORED)
        return columns.ignoring(settings.censored_time, status != CENSORED)

    def surv(self, columns: NamedColumns) -> Surv:
        settings, codes = self.settings, columns.codes(self.settings.event)
        status, time = self.status(codes), columns.numbers(settings.time)
        entry = None if settings.entry is None else columns.numbers(settings.entry)
        if not (status == COMPETING).any():
            return Surv.right(time, status == EVENT, entry, unit=settings.known_unit)
        events, censored = (self.codes_for(codes, kind) for kind in (EVENT, CENSORED))
        if not events:
            raise ValueError("No row that is left has the event. Check the event's code.")
        labels = np.array(codes.labels, object)[codes.index]
        return coded_outcome(time, labels, events, censored, entry=entry, unit=settings.known_unit)

    def codes_for(self, codes: Codes, kind: int) -> list[str]:
        return [code for code in codes.labels if self.meanings[code.lower()] == kind]

    def notes(self, columns: NamedColumns) -> list[str]:
        """How the codes were read, unless they are a plain 0 and 1."""
        settings, codes = self.settings, columns.codes(self.settings.event)
        worded = any(word_of(code) != code for code in codes.labels)
        if not (settings.event_value or settings.censored_value or worded):
            return []
        kinds = {"the event": EVENT, "a competing event": COMPETING, "censoring": CENSORED}
        meanings = [
            f"{words} is {listing(found)} (n = {codes.count(found):,})"
            for words, kind in kinds.items()
            if (found := self.codes_for(codes, kind))
        ]
        return [f"In {quoted(settings.event)}, {'; '.join(meanings)}."]


def with_times_read(columns: NamedColumns, settings: Settings) -> NamedColumns:
    """The time columns become numbers, and that of --time takes in those of --censored-time."""
    if settings.start is None:
        times = {name: columns.numbers(name) for name in settings.clocks}
    else:
        days = columns.days_since(settings.start, settings.clocks, settings.date_format)
        unit = float(DAYS_IN[known_unit(settings.unit or "") or "days"])
        times = {name: each / unit for name, each in days.items()}
    ends = [name for name in (settings.time, settings.censored_time) if name is not None]
    time = np.fmax(times[ends[0]], times[ends[-1]])
    read, negative = columns.with_numbers(times | {settings.time: time}), time < 0
    count, first = int(negative.sum()), int(negative.argmax())
    if not count:
        return read
    if settings.drop_negative and count < len(columns):
        return read.without(negative, "a negative time")
    name = next(name for name in ends if times[name][first] < 0)
    problem = "a negative time" if settings.start is None else "before its start date"
    raise ValueError(
        f"{columns.pointer(name)(first)}, which is {problem}. Correct it, or give "
        f"--drop-negative to leave out {count:,} of {len(columns):,} rows."
    )


def _refuse_one_sided_gaps(columns: NamedColumns, time: str, status: Array) -> None:
    """Registries keep the date of death and of last contact apart. Either alone is biased."""
    gaps = columns.gaps(time)
    sides = {"censored rows": gaps[status == CENSORED], "rows with an event": gaps[status > 0]}
    for (side, own), other in zip(sides.items(), reversed(sides.values()), strict=True):
        if own.sum() < min(_ONE_SIDED_ROWS, len(own)) or len(own) < 2 or not len(other):
            continue
        if own.mean() >= max(_ONE_SIDED_SHARE, min(0.9, _ONE_SIDED_RATIO * other.mean())):
            raise ValueError(
                f"Column {quoted(columns.headers[time])} is missing for {own.sum():,} of "
                f"{len(own):,} {side}, so leaving those out would bias the result. Give the time "
                "of the event with --time, and that of last contact with --censored-time."
            )
