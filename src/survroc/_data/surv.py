"""The outcome: how long each subject was followed, and how follow-up ended."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base.messages import bad_type, bad_value
from survroc._base.types import Array, Flags, Floats, ReadOnlyArrays
from survroc._data import columns, durations, event_codes
from survroc._data.columns import TimeColumn
from survroc._data.event_codes import CENSORED as CENSORED
from survroc._data.event_codes import COMPETING as COMPETING
from survroc._data.event_codes import EVENT as EVENT
from survroc._data.start_stop import Links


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
        status = event_codes.binary_status(columns.as_array(event, "event", len(fields["time"])))
        self.__setstate__(fields | {"status": status})

    def _with(self, **fields: Any) -> "Surv":
        surv = object.__new__(Surv)
        surv.__setstate__(vars(self) | fields)
        return surv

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
        censoring = event_codes.as_list(censored, "censored")
        censoring = event_codes.censoring_that_occurs(found, events[0], censoring)
        kinds = event_codes.meanings(found, events, censoring, ("status", "cause", "censored"))
        return _coded(fields, codes, found, kinds)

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
        if values is None:
            return None
        array = columns.as_array(columns.listed(values), name)
        numbers = durations.in_unit(array, name, self.unit, self._needs_durations)
        if numbers is array:
            return values
        return float(numbers[0]) if columns.is_single(values) else numbers

    def _numeric(self) -> "Surv":
        """The same outcome, for horizons that `in_own_unit` has already made numbers."""
        return self._with(_needs_durations=False)

    def to_sksurv(self) -> Array:
        """The structured array, with fields `event` and `time`, that scikit-survival takes."""
        if (self.status == COMPETING).any():
            raise bad_value(
                "scikit-survival's arrays cannot hold competing events. To censor them, convert "
                "`Surv.right(surv.time, surv.event)`."
            )
        if self.entry is not None:
            raise bad_value(
                "scikit-survival's arrays cannot hold entry times, and its models would be biased "
                "without them. Use a model that takes delayed entry, such as `CoxPH`."
            )
        array = np.empty(len(self), [("event", bool), ("time", np.float64)])
        array["event"], array["time"] = self.event, self.time
        return array

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> "Surv":
        """The subjects picked by a slice, positions or a mask."""
        fields = vars(self)
        arrays = {k: np.atleast_1d(v[rows]) for k, v in fields.items() if isinstance(v, np.ndarray)}
        return self._with(**arrays, _time_column=self._time_column.take(rows))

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
    time: Any, event: Any, event_value: Any = None, censored_value: Any = None, **others: Any
) -> Surv:
    """The outcome by the codes that a user named: one, a list or None for each kind.

    Codes that are neither the event nor censoring are competing events. `others` are the further
    arguments of `Surv.right`.
    """
    fields = _read_times(time, {"event": event}, **others)
    codes, found = columns.labels(event, "event", len(fields["time"]))
    events, censored = (
        None if named is None else event_codes.as_list(named, name)
        for name, named in (("event_value", event_value), ("censored_value", censored_value))
    )
    kinds = event_codes.meanings(found, events, censored)
    surv = _coded(fields, codes, found, kinds)
    return surv._with(cause=None) if events is None and censored is None else surv


def _coded(fields: dict[str, Any], codes: Array, found: list[Any], kinds: list[int]) -> Surv:
    """Row i has the code `found[codes[i]]`, and `kinds` says what each of those means."""
    events = [code for code, kind in zip(found, kinds, strict=True) if kind == EVENT]
    others = tuple(code for code, kind in zip(found, kinds, strict=True) if kind == COMPETING)
    cause = events[0] if len(events) == 1 else " or ".join(map(str, events))
    status = np.array(kinds, np.int8)[codes]
    return object.__new__(Surv)._with(**fields, status=status, cause=cause, competing_causes=others)


def as_surv(surv: Any) -> Surv:
    """Accept a `Surv`, or scikit-survival's array with a boolean and a time field."""
    if isinstance(surv, Surv):
        if len(surv) == 0:
            raise bad_value("{@surv} is empty. Pass at least one subject.")
        return surv
    fields = surv.dtype.names if isinstance(surv, np.ndarray) else None
    if fields and len(fields) == 2:
        event, time = sorted(fields, key=lambda field: surv.dtype[field].kind != "b")
        if surv.dtype[event].kind == "b":
            return Surv.right(surv[time], surv[event])
    text = "{@surv} must be a Surv or a scikit-survival array, got {kind}."
    raise bad_type(text + " Build one with `Surv.right(time, event)`.", kind=type(surv).__name__)


def _read_times(
    time: Any, ending: Any, entry: Any = None, start: Any = None, unit: Any = None, id: Any = None
) -> dict[str, Any]:
    """All fields of a `Surv` but those from the named column `ending`, whose labels it checks."""
    if unit is not None and not (isinstance(unit, str) and unit.strip()):
        raise bad_type("{@unit} must be a word such as 'days', got {got}.", got=columns.brief(unit))
    arrays = {"time": columns.as_array(time, "time")}
    size, known = len(arrays["time"]), TimeColumn(single=arrays["time"].dtype.char == "f")
    for name, column in {"time": time, **ending, "entry": entry, "start": start, "id": id}.items():
        known = known.check_order(column, name)
    if entry is not None:
        arrays["entry"] = columns.as_array(entry, "entry", size)
    if start is not None:
        zero = durations.as_dates(columns.as_array(start, "start", size), "start")
        arrays = {name: durations.as_dates(each, name) - zero for name, each in arrays.items()}
    if (kind := columns.kind_of(arrays["time"])) == "dates":
        text = "{name:column} holds dates. Give each subject's start date as {@start}."
        raise bad_type(text, name="time")
    needs_durations = unit is None and kind == "timedeltas"
    unit = "days" if needs_durations else unit
    fields = {"unit": unit, "_needs_durations": needs_durations, "_time_column": known}
    for name, array in arrays.items():
        numbers = durations.in_unit(array, name, unit, needs_durations)
        fields[name] = columns.non_negative(numbers, name).copy()
    time, entry = fields["time"], fields.pop("entry", None)
    if entry is not None and entry.any():
        fix = "Follow-up must end after it starts. Count both from one origin, or drop those rows."
        columns.refuse((entry >= time) & (entry > 0), "late", "entry", fix)
        fields["entry"] = entry
    if id is not None:
        fields["_subject"] = columns.labels(id, "id", size)[0]
        Links.of(fields["_subject"], time).refuse_overlaps(fields.get("entry"), time, "id")
    return fields
