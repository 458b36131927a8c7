"""The options that the commands share: what help says of each, and how they go together.

Each field is the option of the same name, and each class of fields has a heading in help.
"""

import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

import click
from click import IntRange, UsageError

from survroc._base import limits
from survroc._cli.horizons import TypedTime, parse_times
from survroc._cli.paths import Destination
from survroc._io.units import known_unit

F = TypeVar("F", bound=Callable[..., Any])

POSITIVE = click.FloatRange(0, min_open=True)
SCORES, RISKS = ("score", "lower_is_worse", "order"), ("risk", "survival")
HORIZONS = "Horizons: 180,365,540, or FIRST:LAST:STEP, or 1y,3y,5y if the unit is known."
TIMES: dict[str, Any] = {"multiple": True, "callback": parse_times}
CUTS = "The bounds of risk groups, fixed beforehand. By default, quantiles."
_UNIT_IN_A_NAME = re.compile(r"(?<![a-z])(?:days|weeks|months|years|yrs)(?![a-z])")
OUTPUT_PATH = click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True)
OUTPUT_FOLDER = click.Path(file_okay=False, writable=True, path_type=Path)
_FILES = "FILE [SECOND_FILE]"
_ABOUT_FILE = "\n\nFILE has one row for each subject, and - is standard input."
EXAMPLE = "cohort.csv --time days --event died"


def choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def one(metavar: str | None, text: str, default: Any = None, **details: Any) -> Any:
    """A field that is also an option. `details` are Click's."""
    about = {"metavar": metavar, "help": text} | details
    unset = {} if "required" in details else {"default": default}
    return field(default=default, metadata=about | unset)


def _many(metavar: str, text: str, **details: Any) -> Any:
    return one(metavar, text, (), multiple=True, **details)


def flag(text: str) -> Any:
    return one(None, text, False, is_flag=True)


@dataclass(frozen=True)
class Data:
    time: str = one("COL", "Follow-up time.", "", required=True)
    event: str = one("COL", "How follow-up ended: 0/1, TRUE/FALSE or yes/no.", "")
    score: Sequence[str] = _many("COL", "A score, where higher means higher risk.")
    lower_is_worse: Sequence[str] = _many("COL", "Reverse this score.")
    order: Sequence[str] = _many("COL=LOW,...,HIGH", "Rank a score's labels: stage=I,II,III,IV.")
    risk: Sequence[str] = _many(
        "COL[=TIME]",
        "The probability of the event by a horizon. With several horizons, give COL=TIME for "
        "each, or [MODEL=]COL,COL,... in the order of --at.",
    )
    survival: Sequence[str] = _many("COL[=TIME]", "The same, for a probability of survival.")
    at: Sequence[TypedTime] = _many("TIMES", HORIZONS, callback=parse_times, required=True)


@dataclass(frozen=True)
class Output:
    format: str | None = one(
        None,
        "By default the ending of -o decides, or else table.",
        type=choice("table", "csv", "json"),
    )
    output: str | None = one(
        "FILE", "Write here instead of standard output.", names=["-o", "--output"], type=OUTPUT_PATH
    )


@dataclass(frozen=True)
class FollowUp:
    event_value: Sequence[str] = _many("CODE", "The code that means the event.")
    censored_value: Sequence[str] = _many("CODE", "Means censored. Others are competing events.")
    competing_value: Sequence[str] = _many("CODE", "A competing event coded as, say, Unknown.")
    censored_time: str | None = one(
        "COL", "The censored rows' time, if kept apart. Without --event, a --time means an event."
    )
    start: str | None = one("COL", "The start date. The time columns then hold dates.")
    date_format: str | None = one("FORMAT", "Such as %d/%m/%Y, if day and month could be swapped.")
    unit: str | None = one("TEXT", "The unit of time, such as days, for labels and times like 5y.")
    entry: str | None = one("COL", "When a row's subject came under observation, if not at 0.")


@dataclass(frozen=True)
class Design:
    id: str | None = one("COL", "The subject. Joins a second file, and merges rows that agree.")
    by: str | None = one("COL", "Analyse each of these groups on its own.")
    within: str | None = one("COL", "Adjust for this: compare only subjects of one site or batch.")
    imputation: str | None = one("COL", "Analyse each imputed data set, and pool the results.")
    landmark: Sequence[TypedTime] = _many(
        "TIMES", "Start afresh at these times, with those still at risk.", callback=parse_times
    )
    measured: str | None = one("COL", "The time of each row's visit. Needs --id and --landmark.")


@dataclass(frozen=True)
class CasesAndControls:
    cases: str | None = one(
        None,
        "Events by the horizon (the default), or near it.",
        type=choice("cumulative", "incident"),
    )
    bandwidth: float | None = one("TIME", "Half the window. Implies incident.", type=POSITIVE)
    kernel: str | None = one(
        "NAME",
        "epanechnikov (the default), triangular, uniform or gaussian. Implies incident.",
        type=choice("epanechnikov", "triangular", "uniform", "gaussian"),
    )
    controls: str | None = one(
        None,
        "Whether competing events are controls. By default, for cumulative cases only.",
        type=choice("non-cases", "event-free"),
    )


CASES = [each.name for each in fields(CasesAndControls)]


@dataclass(frozen=True)
class CensoringModel:
    censoring: str | None = one(
        None,
        "Kaplan-Meier within groups of the score (the default), one Kaplan-Meier curve as in R, or "
        "Cox on the scores and covariates. No option here adjusts the result, as --within does.",
        type=choice("by-score", "km", "cox"),
    )
    covariate: Sequence[str] = _many("COL", "A covariate. Implies cox, unless by-score is given.")
    categorical: Sequence[str] = _many("COL", "A covariate whose numbers are labels.")
    covariates_only: bool = flag("Leave the scores out of the Cox model.")
    common_end: bool | None = one(
        None,
        "Whether the Cox model treats a closing date as such (the default), or as R does.",
        names=["--common-end/--no-common-end"],
    )
    strata: Sequence[str] = _many("COL", "Estimate censoring within each of these strata.")


@dataclass(frozen=True)
class Inference:
    bootstrap: int | None = one("N", "Take errors from N bootstrap replicates.", type=IntRange(2))
    seed: int = one("N", "The bootstrap's seed, 0 by default.", 0, type=IntRange(0))
    no_intervals: bool = flag("Give estimates alone.")
    level: float = one("P", "The confidence level, 0.95 by default.", 0.95)
    weights: str | None = one("COL", "Sampling weights.")
    cluster: str | None = one("COL", "Labels, such as a site, within which rows may be dependent.")
    folds: str | None = one("COL", "For out-of-fold scores: compare subjects within each fold.")
    jobs: int | None = one(
        "N", "The most threads. By default, every core.", type=IntRange(1, limits.THREADS.most)
    )


@dataclass(frozen=True)
class ReadingTheFile:
    where: Sequence[str] = _many("COL=VALUE,...", "Use only the rows that have these values.")
    missing: Sequence[str] = _many("[COL=]CODE,...", "Codes, such as 98, that mean missing.")
    drop_missing: bool = flag("Leave out rows with a missing value in a used column.")
    drop_negative: bool = flag("Leave out rows with a negative follow-up time.")
    rows_are_subjects: bool = flag("Go on, though the file seems to repeat subjects.")
    encoding: str = one("NAME", "Such as cp1252. By default utf-8.", "utf-8")
    decimal: str | None = one(None, "The decimal mark, if ambiguous.", type=choice(".", ","))
    sheet: str | None = one("NAME", "The workbook's sheet, by name or by number from 1.")
    second_sheet: str | None = one(
        "NAME", "The same for the second file.", names=["--second-sheet", "--matrix-sheet"]
    )


@dataclass(frozen=True, kw_only=True)
class Settings(Data, FollowUp, Design, CasesAndControls, CensoringModel, Inference, ReadingTheFile):
    files: Sequence[str]
    destination: Destination
    tau: Sequence[TypedTime] = ()

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "Settings":
        """Take the shared options out of `given`, which leaves the command's own."""
        own = {name: given.pop(name) for name in cls.__dataclass_fields__ if name in given}
        return cls(**own, destination=Destination.taken_from(given, *own["files"]))

    def __post_init__(self) -> None:
        if len(self.files) > 1 + (self.id is not None):
            raise UsageError("Give one file, or two that share an --id.")
        if set(self.files) == {"-"} and (len(self.files) > 1 or self.second_sheet is not None):
            raise UsageError("Only one table can come from standard input. Give a file's path.")
        if self.time and not self.event and (self.censored_time is None or self.codes):
            raise UsageError(
                "Name the column that says how follow-up ended with --event. If only those who had "
                "the event have a --time, name the others' time with --censored-time."
            )
        if self.censoring == "km" and self.covariates:
            raise UsageError(
                "--censoring km takes no covariates. Use --censoring by-score or cox, or give the "
                "groups with --strata."
            )
        if self.covariates_only and not (self.covariates and self.uses_cox):
            raise UsageError("--covariates-only needs at least one --covariate, and a Cox model.")
        if self.common_end is not None and not self.uses_cox:
            raise UsageError("--common-end matters to a Cox model alone. Add --censoring cox.")
        if self.cases == "cumulative" and (self.bandwidth or self.kernel):
            raise UsageError("--bandwidth and --kernel need incident cases. Use --cases incident.")
        if self.no_intervals and self.bootstrap:
            raise UsageError("--bootstrap gives intervals. Leave out either it or --no-intervals.")
        if self.date_format and self.start is None:
            raise UsageError("--date-format is for dates. Name the start date's column in --start.")
        if self.start is not None and self.unit and not known_unit(self.unit):
            raise UsageError("With --start, --unit must be hours, days, weeks, months or years.")
        if self.measured is not None and (self.id is None or not self.landmark):
            raise UsageError("--measured dates a subject's visits. It needs --id and --landmark.")
        if self.censored_time == self.time:
            raise UsageError("--censored-time must be another column than --time.")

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
        asked_for = any(each.has_unit for each in (*self.at, *self.landmark, *self.tau))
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


# In the order of help. The output's options become a `Destination`, and so are no settings.
GROUPS = Data, Output, *Settings.__bases__[1:]


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name is not None]


class _Option(click.Option):
    def __init__(self, names: Sequence[str], heading: str = "", **details: Any) -> None:
        super().__init__(names, **details)
        self.heading = heading
        self.help = f"{self.help} Repeatable." if self.multiple else self.help


class _Command(click.Command):
    """A command whose help groups its options, and that takes no single value twice."""

    own_heading: str

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for each, count in Counter(given).items():
            if count > 1 and isinstance(each, _Option) and not (each.multiple or each.is_flag):
                text = f"{each.opts[-1]} is given {count} times, but takes one value."
                hint = " For the censored rows' column, use --censored-time."
                raise UsageError(text + hint if each.name == "time" else text, ctx)
        rest = super().parse_args(ctx, args)
        offered = [name for name in ("score", "risk", "survival") if name in ctx.params]
        if offered and not any(ctx.params[name] for name in offered):
            raise UsageError(f"Name at least one column with --{' or --'.join(offered)}.", ctx)
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "heading", "Other") or self.own_heading].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=24)


def command(
    *examples: str,
    heading: str = "Results",
    files: str | None = _FILES,
    groups: Sequence[type] = GROUPS,
    without: Collection[str] = (),
) -> Callable[[Callable[..., None]], click.Command]:
    """A command with its own options under `heading`, and the fields of `groups` around them.

    `without` names the fields that have no meaning for it. An option of its own replaces a field.
    """
    epilog = "\n".join(["\b", "Examples:", *(f"  survroc {each}" for each in examples)])

    def build(function: Callable[..., None]) -> click.Command:
        about = inspect.cleandoc(function.__doc__ or "") + _ABOUT_FILE * (files == _FILES)
        made = click.command(cls=_Command, help=about, epilog=epilog)(function)
        left_out = {*without, *(each.name for each in made.params)}
        shared = [each for each in _options_of(groups) if each.name not in left_out]
        data = [each for each in shared if each.heading == "Data"]
        made.own_heading = heading
        made.params = [*data, *made.params, *shared[len(data) :]]
        if files:
            made.params.insert(0, click.Argument(["files"], nargs=-1, required=True, metavar=files))
        return made

    return build


def option(names: str, text: str, **details: Any) -> Callable[[F], F]:
    """`names` is such as "-o --output FILE". Without a placeholder or a type, it is a flag."""
    *flags, last = names.split()
    if last.startswith("-"):
        return click.option(last, cls=_Option, help=text, is_flag="type" not in details, **details)
    return click.option(*flags, cls=_Option, help=text, metavar=last, **details)


def plot_option(what: str) -> Callable[[F], F]:
    text = f"Save {what} as .svg, .pdf or .png."
    return option("--plot FILE", text, type=OUTPUT_PATH, heading="Output")


def _options_of(groups: Sequence[type]) -> Iterator[_Option]:
    """An option for each field, under the name of its class in words."""
    for group in groups:
        words = re.sub("(?<=.)(?=[A-Z])", " ", group.__name__).replace(" Up", "-up")
        for each in fields(group):
            details = {"names": [f"--{each.name.replace('_', '-')}"], **each.metadata}
            yield _Option(heading=words.capitalize(), **details)
