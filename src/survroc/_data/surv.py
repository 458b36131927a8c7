"""The outcome: how long each subject was followed, and how follow-up ended."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Flags, Floats, ReadOnlyArrays
from survroc._data import columns, durations, event_codes
from survroc._data.columns import TimeColumn
from survroc._data.event_codes import CENSORED as CENSORED
from survroc._data.event_codes import COMPETING as COMPETING
from survroc._data.event_codes import EVENT as EVENT
from survroc._data.start_stop import Links

_SINGLE, _DOUBLE = TimeColumn(single=True), TimeColumn()


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Surv(ReadOnlyArrays):
    """Right-censored follow-up. Build one with `Surv.right` or `Surv.competing`.

    `Surv(time, event)` is the same as `Surv.right(time, event)`.

    Attributes
    ----------
    time : ndarray
        Follow-up times.
    status : ndarray
        0 for censored, 1 for the event of interest and 2 for a competing event.
    cause, competing_causes
        The caller's labels for the events, where `Surv.competing` was given some.
    entry : ndarray or None
        Entry times, or None if everyone is at risk from time 0.
    unit : str or None
        The unit of `time`, where it is known.
    """

    time: Floats
    status: Array
    _time_column: TimeColumn
    cause: Any = None
    competing_causes: tuple[Any, ...] = ()
    entry: Floats | None = None
    unit: str | None = None
    # The caller gave timedeltas or dates and no unit, so a bare 5 could mean days or years.
    _needs_durations: bool = False
    # Each row's subject as a number, where the caller gave ids.
    _subject: Array | None = None
    # Each row's centre or study, within which censoring is estimated. `in_cohorts` sets it.
    _cohort: Array | None = None
    # Which column and value was the event, in words, where the outcome came from a table.
    _event_source: str | None = None

    def __init__(
        self,
        time: Any,
        event: Any,
        entry: Any = None,
        *,
        start: Any = None,
        unit: Any = None,
        id: Any = None,
    ) -> None:
        fields = _read_times(time, {"event": event}, entry, start, unit, id)
        flags = columns.as_array(event, "event", len(fields["time"]))
        status = (flags if flags.dtype == bool else _event_flags(flags)).astype(np.int8)
        self.__setstate__(fields | {"status": status})

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> "Surv":
        surv = cls.__new__(cls)
        surv.__setstate__(fields)
        return surv

    def _with(self, **fields: Any) -> "Surv":
        return self._of(vars(self) | fields)

    @classmethod
    def right(
        cls,
        time: Any,
        event: Any,
        entry: Any = None,
        *,
        start: Any = None,
        unit: Any = None,
        id: Any = None,
    ) -> "Surv":
        """Follow-up that ends in one kind of event or in censoring.

        Parameters
        ----------
        time : column
            Numbers, 0 or more, in the unit that the horizons will use. Or timedeltas, or dates
            with `start`: horizons are then timedeltas too, unless you name a `unit`.
        event : column
            True or 1 where the event was seen, False or 0 where follow-up was censored.
        entry : column, optional
            For delayed entry and start–stop rows: a row is at risk at u if entry < u ≤ time.
            It is of the same kind as `time`, and counts from the same origin.
        start : column of dates, optional
            Each subject's time 0. `time` and `entry` are then dates.
        unit : str, optional
            The unit of all plain numbers, which also labels axes. Timedeltas and dates are
            converted to it if it is "hours", "days" (their default), "weeks", "months" or
            "years". A year is 365.25 days.
        id : column, optional
            For start–stop rows, whose row each is. A subject's rows must not overlap in time.
            Errors, folds and counts then go by subject, and `cluster` is free to name a site.

        Returns
        -------
        Surv

        Examples
        --------
        >>> Surv.right([5, 8, 12], event=[True, False, True])
        Surv(3 subjects: 2 events, 1 censored)
        >>> Surv.right([5, 8, 12], [1, 0, 1], entry=[0, 2, 3], unit="years")
        Surv(3 subjects: 2 events, 1 censored; 2 enter late; in years)
        """
        return cls(time, event, entry, start=start, unit=unit, id=id)

    @classmethod
    def competing(
        cls,
        time: Any,
        status: Any,
        cause: Any,
        censored: Any = 0,
        entry: Any = None,
        *,
        start: Any = None,
        unit: Any = None,
        id: Any = None,
    ) -> "Surv":
        """Follow-up that ends in one of several causes or in censoring.

        Parameters
        ----------
        time, entry, start, unit, id
            As in `Surv.right`.
        status : column
            Codes, as numbers or text.
        cause
            The code of the event of interest.
        censored
            The code for censoring, or a list of codes. Every other code is a competing event.

        Returns
        -------
        Surv

        Examples
        --------
        >>> Surv.competing([5, 8, 12], ["relapse", "alive", "died"], "relapse", censored="alive")
        Surv(3 subjects: 1 events, 1 competing events, 1 censored)
        """
        fields = _read_times(time, {"status": status}, entry, start, unit, id)
        codes, found = columns.labels(status, "status", len(fields["time"]))
        events = event_codes.as_list([cause], "cause")
        censoring = _censoring_that_occurs(
            found, events[0], event_codes.as_list(censored, "censored")
        )
        names = event_codes.Arguments("status", "cause", "censored")
        kinds = event_codes.meanings(found, events, censoring, names)
        return cls._of(fields | _endings(codes, found, kinds))

    @property
    def event(self) -> Flags:
        """True where the event of interest was seen."""
        return np.equal(self.status, EVENT)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def in_own_unit(self, values: Any, name: str = "times") -> Any:
        """Horizons or other times, in the unit of `time`.

        Returns
        -------
        Timedeltas as numbers, and numbers as they came. A mix that could mean two things is
        refused.
        """
        numeric = type(values) is np.ndarray and values.dtype.kind in "iuf"
        if values is None or (
            (numeric or type(values) in (float, int)) and not self._needs_durations
        ):
            return values
        single = columns.is_single(values)
        array = columns.as_array([values] if single else values, name)
        if durations.holds_durations(array):
            if self.unit is None:
                raise TypeError(
                    Message(
                        "timedeltas_without_unit",
                        "{name:argument} holds timedeltas, but follow-up is in numbers of an "
                        "unknown unit. Name it, as in `Surv.right(time, event, unit='days')`.",
                        name=name,
                    )
                )
            converted = durations.in_unit(array, self.unit, name)
            return float(converted[0]) if single else converted
        if self._needs_durations and columns.holds_numbers(array):
            raise TypeError(
                Message(
                    "numbers_without_unit",
                    "{name:argument} holds plain numbers, but follow-up came as timedeltas or "
                    "dates. Pass timedeltas, or name the numbers' unit, as in "
                    "`Surv.right(time, event, unit='years')`.",
                    name=name,
                )
            )
        return values

    def _numeric(self) -> "Surv":
        """The same outcome, for horizons that `in_own_unit` has already made numbers."""
        return self._with(_needs_durations=False)

    def to_sksurv(self) -> Array:
        """The structured array, with fields `event` and `time`, that scikit-survival takes."""
        if (self.status == COMPETING).any():
            template = (
                "scikit-survival's arrays cannot hold competing events. To censor them, convert "
                "`Surv.right(surv.time, surv.event)`."
            )
            raise ValueError(Message("sksurv_competing", template))
        if self.entry is not None:
            template = (
                "scikit-survival's arrays cannot hold entry times, and its models would be biased "
                "without them. Use a model that takes delayed entry, such as `CoxPH`."
            )
            raise ValueError(Message("sksurv_entry", template))
        array = np.empty(len(self), [("event", bool), ("time", np.float64)])
        array["event"], array["time"] = self.event, self.time
        return array

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> "Surv":
        """The subjects picked by a slice, positions or a mask."""
        fields = vars(self)
        arrays = {k: np.atleast_1d(v[rows]) for k, v in fields.items() if isinstance(v, np.ndarray)}
        return self._of(fields | arrays | {"_time_column": self._time_column.take(rows)})

    def __repr__(self) -> str:
        censored, events, competing = np.bincount(self.status, minlength=3)
        others = f"{competing:,} competing events, " if self.competing_causes else ""
        late = "" if self.entry is None else f"; {np.count_nonzero(self.entry):,} enter late"
        unit = f"; in {self.unit}" if self.unit else ""
        counts = f"{events:,} events, {others}{censored:,} censored"
        people = len(self) if self._subject is None else len(np.unique(self._subject))
        rows = f" in {len(self):,} rows" * (people < len(self))
        return f"Surv({people:,} subjects{rows}: {counts}{late}{unit})"


def coded_outcome(
    time: Any,
    event: Any,
    event_value: Any = None,
    censored_value: Any = None,
    *,
    entry: Any = None,
    start: Any = None,
    unit: str | None = None,
    id: Any = None,
) -> Surv:
    """The outcome by the codes that a user named: one, a list or None for each kind.

    Codes that are neither the event nor censoring are competing events.
    """
    fields = _read_times(time, {"event": event}, entry, start, unit, id)
    codes, found = columns.labels(event, "event", len(fields["time"]))
    events, censored = (
        None if named is None else event_codes.as_list(named, name)
        for name, named in (("event_value", event_value), ("censored_value", censored_value))
    )
    kinds = event_codes.meanings(found, events, censored, event_codes.Arguments())
    endings = _endings(codes, found, kinds)
    unnamed = event_value is None and censored_value is None
    return Surv._of(fields | ({"status": endings["status"]} if unnamed else endings))


def as_surv(surv: Any) -> Surv:
    """Accept a `Surv`, or scikit-survival's array with a boolean and a time field."""
    if isinstance(surv, Surv):
        if len(surv) == 0:
            raise ValueError(Message("empty", "{@surv} is empty. Pass at least one subject."))
        return surv
    fields = surv.dtype.names if isinstance(surv, np.ndarray) else None
    if fields and len(fields) == 2:
        event, time = sorted(fields, key=lambda field: surv.dtype[field].kind != "b")
        if surv.dtype[event].kind == "b":
            return Surv.right(surv[time], surv[event])
    raise TypeError(
        Message(
            "not_a_surv",
            "{@surv} must be a Surv or a scikit-survival array, got {kind}. "
            "Build one with `Surv.right(time, event)`.",
            kind=type(surv).__name__,
        )
    )


def _read_times(
    time: Any, ending: dict[str, Any], entry: Any, start: Any, unit: Any, ids: Any
) -> dict[str, Any]:
    """The fields of a `Surv` that do not depend on how follow-up ended."""
    if unit is not None and not (isinstance(unit, str) and unit.strip()):
        template = "{@unit} must be a word such as 'days', got {got}."
        raise TypeError(Message("wrong_unit", template, got=columns.brief(unit)))
    arrays = {"time": columns.as_array(time, "time")}
    size, known = len(arrays["time"]), _SINGLE if arrays["time"].dtype.char == "f" else _DOUBLE
    for name, column in {"time": time, **ending, "entry": entry, "start": start, "id": ids}.items():
        known = known.check_order(column, name)
    if entry is not None:
        arrays["entry"] = columns.as_array(entry, "entry", size)
    if start is not None:
        zero = durations.as_dates(columns.as_array(start, "start", size), "start")
        arrays = {name: durations.as_dates(each, name) - zero for name, each in arrays.items()}
    elif durations.holds_dates(arrays["time"]):
        template = "{name:column} holds dates. Give each subject's start date as {@start}."
        raise TypeError(Message("dates_without_start", template, name="time"))
    needs_durations = unit is None and durations.holds_durations(arrays["time"])
    unit = "days" if needs_durations else unit
    clock = Surv._of({"unit": unit, "_needs_durations": needs_durations})
    fields: dict[str, Any] = vars(clock) | {"_time_column": known}
    for name, array in arrays.items():
        fields[name] = columns.non_negative(clock.in_own_unit(array, name), name).copy()
    fields["entry"] = _entry(fields["time"], fields.get("entry"))
    if ids is not None:
        fields["_subject"] = columns.labels(ids, "id", size)[0]
        links = Links.of(fields["_subject"], fields["time"])
        links.refuse_overlaps(fields["entry"], fields["time"], "id")
    return fields


def _entry(time: Floats, entry: Floats | None) -> Floats | None:
    if entry is None or not entry.any():
        return None
    never_at_risk = (entry >= time) & (entry > 0)
    if never_at_risk.any():
        raise ValueError(
            Message(
                "late_entry",
                "{name:column} has {fault}: follow-up must end after it starts. Count both from "
                "the same origin, or drop those rows.",
                name="entry",
                fault=columns.at_fault(never_at_risk, "late"),
            )
        )
    return entry


def _endings(codes: Array, found: list[Any], kinds: list[int]) -> dict[str, Any]:
    events, others = (
        [code for code, kind in zip(found, kinds, strict=True) if kind == wanted]
        for wanted in (EVENT, COMPETING)
    )
    return {
        "status": np.array(kinds, np.int8)[codes],
        "cause": events[0] if len(events) == 1 else " or ".join(map(str, events)),
        "competing_causes": tuple(others),
    }


def _event_flags(event: Array) -> Flags:
    if columns.holds_numbers(event):
        event = columns.numbers(event, "event")
        other = (event != 0) & (event != 1)
        if not other.any():
            return np.equal(event, 1)
    else:
        other = np.ones(len(event), bool)
    found = [_tidy(code) for code in columns.labels(event, "event")[1]]
    raise ValueError(
        Message(
            "event_not_binary",
            "{@event} must be boolean or 0/1, but has {fault}; its codes are {found:list}. Name "
            "the event, as in `event=(status == {code})`, or use `Surv.competing` if there are "
            "several kinds of event.",
            fault=columns.at_fault(other, "other"),
            found=found,
            # Only R's coding says which is the event. A wrong guess would invert the outcome.
            code=2 if found == [1, 2] else "code_of_the_event",
        )
    )


def _tidy(code: Any) -> Any:
    return int(code) if isinstance(code, float) and code.is_integer() else code


def _censoring_that_occurs(found: list[Any], cause: Any, censoring: list[Any]) -> list[Any]:
    """A sample may lack some censoring codes. One that lacks all was probably given a wrong one."""
    occurring = [code for code in censoring if code in found]
    # Numbers without a 0 are an uncensored cohort, unless they are R's 1 = censored, 2 = event.
    in_numbers = censoring == [0] and not isinstance(cause, str)
    uncensored = not censoring or (in_numbers and (found, cause) != ([1, 2], 2))
    mistyped = [code for code in censoring if code not in found and str(code) in map(str, found)]
    if cause in found and (mistyped or not (occurring or uncensored)):
        raise ValueError(
            Message(
                "absent_censoring",
                "{@censored} is {absent:list}, which does not occur. The codes in {@status} are "
                "{found:list}. Name the censoring code, or pass `censored=[]` if nobody was "
                "censored.",
                absent=mistyped or censoring,
                found=found,
            )
        )
    return occurring
