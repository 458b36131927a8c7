"""The options that the commands share: what help says of each, and how they go together.

Each field is the option of the same name, and each class of fields has a heading in help.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import click
from click import IntRange, UsageError

from survroc._base import limits
from survroc._cli.horizons import TypedTime, parse_times
from survroc._cli.paths import Destination
from survroc._io.units import known_unit

if TYPE_CHECKING:
    from click.types import OptionHelpExtra

POSITIVE = click.FloatRange(0, min_open=True)
SCORES, RISKS = ("score", "lower_is_worse", "order"), ("risk", "survival")
HORIZONS = "Horizons: 180,365,540, or FIRST:LAST:STEP, or 1y,3y,5y if the unit is known."
_UNIT_IN_A_NAME = re.compile(r"(?<![a-z])(?:days|weeks|months|years|yrs)(?![a-z])")
SHARE = click.FloatRange(0, 1, min_open=True)
OUTPUT_PATH = click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True)
FILE = click.Argument(["files"], nargs=-1, required=True, metavar="FILE [SECOND_FILE]")
EXAMPLE = "cohort.csv --time days --event died"


def choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def one(metavar: str | None, text: str, default: Any = None, **details: Any) -> Any:
    """A field that is also an option. `details` are Click's."""
    about = {"metavar": metavar, "help": text} | details
    unset = {} if "required" in details else {"default": default}
    return field(default=default, metadata=about | unset)


def _many(metavar: str, text: str, **details: Any) -> Any:
    return one(metavar, f"{text} Repeatable.", (), multiple=True, **details)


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
    """`risk` holds both kinds of probability, and so includes those of `survival`."""

    files: Sequence[str]
    destination: Destination
    tau: Sequence[TypedTime] = ()

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "Settings":
        """Take the shared options out of `given`, which leaves the command's own."""
        own = {name: given.pop(name) for name in cls.__dataclass_fields__ if name in given}
        if both := set(own.get("risk", ())) & set(own.get("survival", ())):
            raise UsageError(f"--risk and --survival both name {min(both)!r}. Keep one.")
        own["risk"] = *own.get("risk", ()), *own.get("survival", ())
        return cls(**own, destination=Destination.taken_from(given, *own["files"]))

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


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name is not None]


class _Option(click.Option):
    heading = "Options"

    def get_help_extra(self, ctx: click.Context) -> "OptionHelpExtra":
        """Leave out ranges such as [x>0], which the errors state."""
        return {"required": "required"} if self.required else {}


class _Command(click.Command):
    """A command whose help groups its options, and that takes no single value twice."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for each, count in Counter(given).items():
            if count > 1 and isinstance(each, _Option) and not (each.multiple or each.is_flag):
                hint = " For the censored rows' column, use --censored-time." * (
                    each.name == "time"
                )
                raise UsageError(
                    f"{each.opts[-1]} is given {count} times, but takes one value.{hint}", ctx
                )
        rest = super().parse_args(ctx, args)
        offered = [name for name in ("score", "risk", "survival") if name in ctx.params]
        if offered and not any(ctx.params[name] for name in offered):
            raise UsageError(f"Name at least one column with --{' or --'.join(offered)}.", ctx)
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "heading", "Other")].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=24)


def command(
    parameters: Sequence[click.Parameter], *examples: str
) -> Callable[[Callable[..., None]], click.Command]:
    epilog = "\n".join(["\b", "Examples:", *(f"  survroc {each}" for each in examples)])
    return click.command(cls=_Command, params=list(parameters), epilog=epilog)


def option(names: str, text: str, **details: Any) -> click.Option:
    """`names` is such as "-o --output FILE". Without a placeholder or a type, it is a flag."""
    *flags, last = names.split()
    if last.startswith("-"):
        return _Option([*flags, last], help=text, is_flag="type" not in details, **details)
    return _Option(flags, help=text, metavar=last, **details)


def section(heading: str, *options: click.Parameter) -> list[click.Parameter]:
    for each in options:
        each.heading = heading  # type: ignore[attr-defined]
    return list(options)


def times(names: str, text: str) -> click.Option:
    return option(names, text, multiple=True, callback=parse_times)


def cuts() -> click.Option:
    text = (
        "The bounds of risk groups, fixed beforehand. By default, quantiles. Repeatable. In "
        "risk-groups, best searches for the cut that separates most."
    )
    return option("--cuts [COL=]X,...", text, multiple=True)


def data(*own: click.Parameter, without: Collection[str] = ()) -> list[click.Parameter]:
    return section("Data", *declared_by(Data, without), *own)


def output(plot: str | None) -> list[click.Parameter]:
    formats = choice("table", "csv", "json")
    figure = option("--plot FILE", f"Save {plot} as .svg, .pdf or .png.", type=OUTPUT_PATH)
    return section(
        "Output",
        option("--format", "By default the ending of -o decides, or else table.", type=formats),
        option("-o --output FILE", "Write here instead of standard output.", type=OUTPUT_PATH),
        *([figure] if plot else []),
    )


def shared(*, without: Collection[str] = ()) -> list[click.Parameter]:
    """The options after a command's own. `without` names those with no meaning for it."""
    groups = [group for group in Settings.__bases__ if group is not Data]
    return [each for group in groups for each in declared_by(group, without)]


def declared_by(group: type[Any], without: Collection[str] = ()) -> list[click.Parameter]:
    """The options for a class's fields, under its name in words."""
    found = []
    for each in (each for each in fields(group) if each.name not in without):
        details = dict(each.metadata)
        found.append(_Option(details.pop("names", [f"--{each.name.replace('_', '-')}"]), **details))
    heading = re.sub("(?<=.)(?=[A-Z])", " ", group.__name__).replace(" Up", "-up")
    return section(heading.capitalize(), *found)
