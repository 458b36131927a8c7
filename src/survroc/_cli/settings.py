"""The options that the commands share, checked against each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from click import UsageError

from survroc._cli.horizons import TypedTime
from survroc._io.units import known_unit

_UNIT_IN_A_NAME = re.compile(r"(?<![a-z])(?:days|weeks|months|years|yrs)(?![a-z])")


@dataclass(frozen=True)
class Settings:
    """Each field is the option of the same name, and its default if a command lacks that option."""

    files: Sequence[str]
    time: str
    event: str
    score: Sequence[str] = ()
    # Both kinds of probability. Those that are also in `survival` are of being free of the event.
    risk: Sequence[str] = ()
    survival: Sequence[str] = ()
    at: Sequence[TypedTime] = ()
    unit: str | None = None
    lower_is_worse: Sequence[str] = ()
    order: Sequence[str] = ()
    event_value: Sequence[str] = ()
    censored_value: Sequence[str] = ()
    competing_value: Sequence[str] = ()
    censored_time: str | None = None
    start: str | None = None
    date_format: str | None = None
    entry: str | None = None
    id: str | None = None
    by: str | None = None
    within: str | None = None
    imputation: str | None = None
    landmark: Sequence[TypedTime] = ()
    measured: str | None = None
    cases: str | None = None
    bandwidth: float | None = None
    kernel: str | None = None
    controls: str | None = None
    censoring: str | None = None
    covariate: Sequence[str] = ()
    categorical: Sequence[str] = ()
    strata: Sequence[str] = ()
    covariates_only: bool = False
    common_end: bool | None = None
    bootstrap: int | None = None
    seed: int = 0
    no_intervals: bool = False
    level: float = 0.95
    weights: str | None = None
    cluster: str | None = None
    folds: str | None = None
    jobs: int | None = None
    where: Sequence[str] = ()
    missing: Sequence[str] = ()
    drop_missing: bool = False
    drop_negative: bool = False
    rows_are_subjects: bool = False
    encoding: str = "utf-8"
    decimal: str | None = None
    sheet: str | None = None
    second_sheet: str | None = None

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "Settings":
        """Take the shared options out of `given`, which leaves the command's own."""
        own = {name: given.pop(name) for name in cls.__dataclass_fields__ if name in given}
        if both := set(own.get("risk", ())) & set(own.get("survival", ())):
            raise UsageError(f"--risk and --survival both name {min(both)!r}. Keep one.")
        return cls(**own | {"risk": (*own.get("risk", ()), *own.get("survival", ()))})

    def __post_init__(self) -> None:
        clashes = {
            "Give one file, or two that share an --id.": len(self.files)
            > 1 + (self.id is not None),
            "Only one of the files can be standard input.": self.files.count("-") > 1,
            "Name the column that says how follow-up ended with --event. If only those who had "
            "the event have a --time, name the others' time with --censored-time.": (
                not self.event and (self.censored_time is None or self.codes)
            ),
            "--censoring km takes no covariates. Use --censoring by-score or cox, or give the "
            "groups with --strata.": self.censoring == "km" and self.covariates,
            "--covariates-only needs at least one --covariate, and a Cox model.": (
                self.covariates_only and not (self.covariates and self.uses_cox)
            ),
            "--common-end matters to a Cox model alone. Add --censoring cox.": (
                self.common_end is not None and not self.uses_cox
            ),
            "--bandwidth and --kernel need incident cases. Use --cases incident.": (
                self.cases == "cumulative" and (self.bandwidth or self.kernel)
            ),
            "--bootstrap gives intervals. Leave out either it or --no-intervals.": (
                self.no_intervals and self.bootstrap
            ),
            "--date-format is for the dates that go with --start. Name the start date's column.": (
                self.date_format and self.start is None
            ),
            "With --start, --unit must be hours, days, weeks, months or years.": (
                self.start is not None and self.unit and not known_unit(self.unit)
            ),
            "--measured dates the visits of a subject. It needs --id and --landmark.": (
                self.measured is not None and (self.id is None or not self.landmark)
            ),
            "--censored-time must be another column than --time.": self.censored_time == self.time,
        }
        for message, found in clashes.items():
            if found:
                raise UsageError(message)

    @property
    def file(self) -> str:
        return self.files[0]

    @property
    def covariates(self) -> tuple[str, ...]:
        return (*self.covariate, *self.categorical)

    @property
    def uses_cox(self) -> bool:
        return self.censoring == "cox" or (self.censoring is None and bool(self.covariates))

    @property
    def codes(self) -> list[str]:
        """The codes of the event column that the user typed."""
        return [*self.event_value, *self.censored_value, *self.competing_value]

    @property
    def is_incident(self) -> bool:
        return self.cases == "incident" or bool(self.bandwidth or self.kernel)

    @property
    def known_unit(self) -> str | None:
        """The unit of follow-up: as given, days between dates, or as a name like OS_MONTHS says."""
        if self.unit or self.start is not None:
            return self.unit or "days"
        named = _UNIT_IN_A_NAME.findall(self.time.lower())
        asked_for = any(each.has_unit for each in (*self.at, *self.landmark))
        return known_unit(named[0]) if asked_for and len(named) == 1 else None

    def numbers(self, times: Sequence[TypedTime]) -> list[float]:
        unit = self.known_unit
        return [each.in_unit(unit) for each in times]

    @property
    def groupings(self) -> list[str]:
        """The columns that may hold labels."""
        design = _given(self.cluster, self.folds, self.by, self.within, self.imputation)
        return [*self.covariates, *self.strata, *design]

    @property
    def clocks(self) -> list[str]:
        """The columns that hold times or, with --start, dates."""
        return _given(self.time, self.censored_time, self.entry, self.measured)

    @property
    def columns(self) -> list[str]:
        """The columns that these options use, but for the scores."""
        others = _given(self.event or None, self.start, self.weights, self.id)
        return [*self.clocks, *others, *self.groupings]

    @property
    def row_keys(self) -> list[str]:
        """The columns that may tell one subject's rows apart."""
        return _given(self.imputation, self.measured, self.entry, self.by)


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name is not None]
