"""The options that the commands share: what help says of each, and how they go together.

Each field is the option of the same name, and each class of fields has a heading in help.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from click import Choice, FloatRange, IntRange, UsageError

from survroc._base import limits
from survroc._cli.horizons import TypedTime, parse_times
from survroc._io.units import known_unit

POSITIVE = FloatRange(0, min_open=True)
_UNIT_IN_A_NAME = re.compile(r"(?<![a-z])(?:days|weeks|months|years|yrs)(?![a-z])")


def choice(*values: str) -> Choice[str]:
    return Choice(values, case_sensitive=False)


def _one(metavar: str | None, text: str, default: Any = None, **details: Any) -> Any:
    about = {"metavar": metavar, "help": text, "default": default}
    return field(default=default, metadata=about | details)


def _many(metavar: str, text: str, **details: Any) -> Any:
    return _one(metavar, f"{text} Repeatable.", (), multiple=True, **details)


def _flag(text: str) -> Any:
    return _one(None, text, False, is_flag=True)


@dataclass(frozen=True)
class FollowUp:
    event_value: Sequence[str] = _many("CODE", "The code that means the event.")
    censored_value: Sequence[str] = _many("CODE", "Means censored. Others are competing events.")
    competing_value: Sequence[str] = _many("CODE", "A competing event coded as, say, Unknown.")
    censored_time: str | None = _one(
        "COL", "The censored rows' time, if kept apart. Without --event, a --time means an event."
    )
    start: str | None = _one("COL", "The start date. The time columns then hold dates.")
    date_format: str | None = _one("FORMAT", "Such as %d/%m/%Y, if day and month could be swapped.")
    unit: str | None = _one("TEXT", "The unit of time, such as days, for labels and times like 5y.")
    entry: str | None = _one("COL", "When a row's subject came under observation, if not at 0.")


@dataclass(frozen=True)
class Design:
    id: str | None = _one("COL", "The subject. Joins a second file, and merges rows that agree.")
    by: str | None = _one("COL", "Analyse each of these groups on its own.")
    within: str | None = _one("COL", "Adjust for this: compare only subjects of one site or batch.")
    imputation: str | None = _one("COL", "Analyse each imputed data set, and pool the results.")
    landmark: Sequence[TypedTime] = _many(
        "TIMES", "Start afresh at these times, with those still at risk.", callback=parse_times
    )
    measured: str | None = _one("COL", "The time of each row's visit. Needs --id and --landmark.")


@dataclass(frozen=True)
class CasesAndControls:
    cases: str | None = _one(
        None,
        "Events by the horizon (the default), or near it.",
        type=choice("cumulative", "incident"),
    )
    bandwidth: float | None = _one("TIME", "Half the window. Implies incident.", type=POSITIVE)
    kernel: str | None = _one(
        "NAME",
        "epanechnikov (the default), triangular, uniform or gaussian. Implies incident.",
        type=choice("epanechnikov", "triangular", "uniform", "gaussian"),
    )
    controls: str | None = _one(
        None,
        "Whether competing events are controls. By default, for cumulative cases only.",
        type=choice("non-cases", "event-free"),
    )


@dataclass(frozen=True)
class CensoringModel:
    censoring: str | None = _one(
        None,
        "Kaplan-Meier within groups of the score (the default), one Kaplan-Meier curve as in R, or "
        "Cox on the scores and covariates. No option here adjusts the result, as --within does.",
        type=choice("by-score", "km", "cox"),
    )
    covariate: Sequence[str] = _many("COL", "A covariate. Implies cox, unless by-score is given.")
    categorical: Sequence[str] = _many("COL", "A covariate whose numbers are labels.")
    covariates_only: bool = _flag("Leave the scores out of the Cox model.")
    common_end: bool | None = _one(
        None,
        "Whether the Cox model treats a closing date as such (the default), or as R does.",
        names=["--common-end/--no-common-end"],
    )
    strata: Sequence[str] = _many("COL", "Estimate censoring within each of these strata.")


@dataclass(frozen=True)
class Inference:
    bootstrap: int | None = _one("N", "Take errors from N bootstrap replicates.", type=IntRange(2))
    seed: int = _one("N", "The bootstrap's seed, 0 by default.", 0, type=IntRange(0))
    no_intervals: bool = _flag("Give estimates alone.")
    level: float = _one("P", "The confidence level, 0.95 by default.", 0.95)
    weights: str | None = _one("COL", "Sampling weights.")
    cluster: str | None = _one("COL", "Labels, such as a site, within which rows may be dependent.")
    folds: str | None = _one("COL", "For out-of-fold scores: compare subjects within each fold.")
    jobs: int | None = _one(
        "N", "The most threads. By default, every core.", type=IntRange(1, limits.THREADS.most)
    )


@dataclass(frozen=True)
class ReadingTheFile:
    where: Sequence[str] = _many("COL=VALUE,...", "Use only the rows that have these values.")
    missing: Sequence[str] = _many("[COL=]CODE,...", "Codes, such as 98, that mean missing.")
    drop_missing: bool = _flag("Leave out rows with a missing value in a used column.")
    drop_negative: bool = _flag("Leave out rows with a negative follow-up time.")
    rows_are_subjects: bool = _flag("Go on, though the file seems to repeat subjects.")
    encoding: str = _one("NAME", "Such as cp1252. By default utf-8.", "utf-8")
    decimal: str | None = _one(None, "The decimal mark, if ambiguous.", type=choice(".", ","))
    sheet: str | None = _one("NAME", "The workbook's sheet, by name or by number from 1.")
    second_sheet: str | None = _one(
        "NAME", "The same for the second file.", names=["--second-sheet", "--matrix-sheet"]
    )


@dataclass(frozen=True, kw_only=True)
class Settings(FollowUp, Design, CasesAndControls, CensoringModel, Inference, ReadingTheFile):
    """With the options that differ between commands, which `options` declares."""

    files: Sequence[str]
    time: str = ""
    event: str = ""
    score: Sequence[str] = ()
    # Both kinds of probability. Those that are also in `survival` are of being free of the event.
    risk: Sequence[str] = ()
    survival: Sequence[str] = ()
    at: Sequence[TypedTime] = ()
    lower_is_worse: Sequence[str] = ()
    order: Sequence[str] = ()

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "Settings":
        """Take the shared options out of `given`, which leaves the command's own."""
        own = {name: given.pop(name) for name in cls.__dataclass_fields__ if name in given}
        if both := set(own.get("risk", ())) & set(own.get("survival", ())):
            raise UsageError(f"--risk and --survival both name {min(both)!r}. Keep one.")
        own["risk"] = *own.get("risk", ()), *own.get("survival", ())
        return cls(**own)

    def __post_init__(self) -> None:
        clashes = {
            "Give one file, or two that share an --id.": len(self.files)
            > 1 + (self.id is not None),
            "Only one of the files can be standard input.": self.files.count("-") > 1,
            "Standard input is read once. For two sheets, give the workbook's path.": (
                self.second_sheet is not None and list(self.files) == ["-"]
            ),
            "Name the column that says how follow-up ended with --event. If only those who had "
            "the event have a --time, name the others' time with --censored-time.": (
                self.time and not self.event and (self.censored_time is None or self.codes)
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
        return _given(self.time or None, self.censored_time, self.entry, self.measured)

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
