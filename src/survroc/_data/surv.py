"""The outcome: how long each subject was followed, and how follow-up ended."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base.messages import Message, listing
from survroc._base.types import Array, Flags, Floats, ReadOnlyArrays
from survroc._data import columns
from survroc._data.origin import Origin, pandas_index

CENSORED, EVENT, COMPETING = 0, 1, 2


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
    """

    time: Floats
    status: Array
    _origin: Origin
    cause: Any = None
    competing_causes: tuple[Any, ...] = ()
    entry: Floats | None = None

    def __init__(self, time: Any, event: Any, entry: Any = None) -> None:
        time, origin = _read_time(time, event, "event")
        flags = columns.as_array(event, "event", len(time))
        status = (flags if flags.dtype == bool else _event_flags(flags)).astype(np.int8)
        entry = _read_entry(entry, time, origin)
        self.__setstate__({"time": time, "status": status, "_origin": origin, "entry": entry})

    @classmethod
    def _checked(cls, time: Floats, status: Array, origin: Origin, **causes: Any) -> "Surv":
        surv = cls.__new__(cls)
        surv.__setstate__({"time": time, "status": status, "_origin": origin, **causes})
        return surv

    @classmethod
    def right(cls, time: Any, event: Any, entry: Any = None) -> "Surv":
        """Follow-up that ends in one kind of event or in censoring.

        Parameters
        ----------
        time : column
            Numbers, 0 or more, in the unit that the horizons will use.
        event : column
            True or 1 where the event was seen, False or 0 where follow-up was censored.

        Examples
        --------
        >>> Surv.right([5, 8, 12], event=[True, False, True])
        Surv(3 subjects: 2 events, 1 censored)
        """
        return cls(time, event, entry)

    @classmethod
    def competing(
        cls, time: Any, status: Any, cause: Any, censored: Any = 0, entry: Any = None
    ) -> "Surv":
        """Follow-up that ends in one of several causes or in censoring.

        Parameters
        ----------
        time : column
            Numbers, 0 or more.
        status : column
            Codes, as numbers or text.
        cause
            The code of the event of interest.
        censored
            The code for censoring, or a list of codes. Every other code is a competing event.

        Examples
        --------
        >>> Surv.competing([5, 8, 12], ["relapse", "alive", "died"], "relapse", censored="alive")
        Surv(3 subjects: 1 events, 1 competing events, 1 censored)
        """
        time, origin = _read_time(time, status, "status")
        codes, levels = columns.labels(status, "status", len(time))
        censoring = [censored] if columns.is_single(censored) else list(censored)
        _check_codes(levels, cause, censoring)
        kinds = [EVENT if v == cause else CENSORED if v in censoring else COMPETING for v in levels]
        others = tuple(v for v, kind in zip(levels, kinds, strict=True) if kind == COMPETING)
        status, cause = np.array(kinds, np.int8)[codes], levels[kinds.index(EVENT)]
        entry = _read_entry(entry, time, origin)
        return cls._checked(time, status, origin, cause=cause, competing_causes=others, entry=entry)

    @property
    def event(self) -> Flags:
        """True where the event of interest was seen."""
        return np.equal(self.status, EVENT)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def to_sksurv(self) -> Array:
        """The structured array, with fields `event` and `time`, that scikit-survival takes."""
        if (self.status == COMPETING).any():
            raise ValueError(
                "scikit-survival's arrays cannot hold competing events. To censor them, convert "
                "`Surv.right(surv.time, surv.event)`."
            )
        array = np.empty(len(self), [("event", bool), ("time", np.float64)])
        array["event"], array["time"] = self.event, self.time
        return array

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> "Surv":
        """The subjects picked by a slice, positions or a mask."""
        time, status = np.atleast_1d(self.time[rows], self.status[rows])
        entry = None if self.entry is None else np.atleast_1d(self.entry[rows])
        causes = {"cause": self.cause, "competing_causes": self.competing_causes}
        return self._checked(
            time, status, Origin(single=self._origin.single), entry=entry, **causes
        )

    def __repr__(self) -> str:
        censored, events, competing = np.bincount(self.status, minlength=3)
        others = f"{competing:,} competing events, " if self.competing_causes else ""
        return f"Surv({len(self):,} subjects: {events:,} events, {others}{censored:,} censored)"


def as_surv(surv: Any) -> Surv:
    """Accept a `Surv`, or scikit-survival's array with a boolean and a time field."""
    if isinstance(surv, Surv):
        if len(surv) == 0:
            raise ValueError("`surv` is empty. Pass at least one subject.")
        return surv
    fields = surv.dtype.names if isinstance(surv, np.ndarray) else None
    if fields and len(fields) == 2:
        event, time = sorted(fields, key=lambda field: surv.dtype[field].kind != "b")
        if surv.dtype[event].kind == "b":
            return Surv.right(surv[time], surv[event])
    raise TypeError(
        f"`surv` must be a Surv or a scikit-survival array, got {type(surv).__name__}. "
        "Build one with `Surv.right(time, event)`."
    )


def _read_time(time: Any, ending: Any, name: str) -> tuple[Floats, Origin]:
    array = columns.as_array(time, "time")
    origin = Origin(pandas_index(time), array.dtype == np.float32)
    origin.check_order(ending, name)
    return columns.non_negative(array, "time").copy(), origin


def _read_entry(entry: Any, time: Floats, origin: Origin) -> Floats | None:
    if entry is None:
        return None
    origin.check_order(entry, "entry")
    entry = columns.non_negative(entry, "entry", len(time))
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
    return entry.copy() if entry.any() else None


def _event_flags(event: Array) -> Flags:
    if columns.holds_numbers(event):
        event = columns.numbers(event, "event")
        other = (event != 0) & (event != 1)
        if not other.any():
            return np.equal(event, 1)
    else:
        other = np.ones(len(event), bool)
    levels = [_tidy(level) for level in columns.labels(event, "event")[1]]
    # Only R's coding says which is the event. A wrong guess would invert the outcome.
    code = 2 if levels == [1, 2] else "code_of_the_event"
    raise ValueError(
        f"`event` must be boolean or 0/1, but has {columns.at_fault(other, 'other')}; its codes "
        f"are {listing(levels)}. Name the event, as in `event=(status == {code})`, "
        "or use `Surv.competing` if there are several kinds of event."
    )


def _tidy(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level


def _check_codes(levels: list[Any], cause: Any, censoring: list[Any]) -> None:
    found = f"The codes in `status` are {listing(levels)}."
    if not isinstance(cause, Hashable) or not columns.is_single(cause) or cause not in set(levels):
        raise ValueError(f"`cause` must be one code that occurs, got {cause!r}. {found}")
    if cause in censoring:
        raise ValueError(f"`cause` and `censored` are both {cause!r}. Give each its own code.")
    # Numbers without a 0 are an uncensored cohort, unless they are R's 1 = censored, 2 = event.
    in_numbers = censoring == [0] and not isinstance(cause, str)
    uncensored = not censoring or (in_numbers and (levels, cause) != ([1, 2], 2))
    absent = [code for code in censoring if code not in levels]
    mistyped = [code for code in absent if str(code) in map(str, levels)]
    if mistyped or (absent == censoring and not uncensored):
        raise ValueError(
            f"`censored` is {listing(mistyped or absent)}, which does not occur. {found} "
            "Name the censoring code, or pass `censored=[]` if nobody was censored."
        )
