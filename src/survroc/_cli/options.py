"""The options that the commands share, under the headings that help shows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import click

from survroc._base import limits
from survroc._cli.horizons import parse_numbers, parse_times

if TYPE_CHECKING:
    from click.types import OptionHelpExtra

POSITIVE = click.FloatRange(0, min_open=True)
SHARE = click.FloatRange(0, 1, min_open=True)
OUTPUT_PATH = click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True)
FILE = click.Argument(["files"], nargs=-1, required=True, metavar="FILE [SECOND_FILE]")
EXAMPLE = "cohort.csv --time days --event died"
_THREADS = click.IntRange(1, limits.THREADS.most)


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
                raise click.UsageError(
                    f"{each.opts[-1]} is given {count} times, but takes one value.{hint}", ctx
                )
        rest = super().parse_args(ctx, args)
        offered = [name for name in ("score", "risk", "survival") if name in ctx.params]
        if offered and not any(ctx.params[name] for name in offered):
            raise click.UsageError(
                f"Name at least one column with --{' or --'.join(offered)}.", ctx
            )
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


def section(heading: str, *options: click.Option) -> list[click.Parameter]:
    for each in options:
        each.heading = heading  # type: ignore[attr-defined]
    return list(options)


def choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def times(names: str, text: str, *, required: bool = False) -> click.Option:
    return option(names, text, multiple=True, required=required, callback=parse_times)


def numbers(names: str, text: str) -> click.Option:
    return option(names, text, multiple=True, callback=parse_numbers)


def cuts() -> click.Option:
    text = "The bounds of risk groups, fixed beforehand. By default, quantiles. Repeatable."
    return option("--cuts [COL=]X,...", text, multiple=True)


def horizons(*, required: bool = True) -> click.Option:
    text = "Horizons: 180,365,540, or FIRST:LAST:STEP, or 1y,3y,5y if the unit is known."
    return times("--at TIMES", text, required=required)


def reverse() -> click.Option:
    return option("--lower-is-worse COL", "Reverse this score. Repeatable.", multiple=True)


def scores(*, required: bool = True, reversible: bool = True) -> list[click.Option]:
    text = "A score, where higher means higher risk. Repeat it to compare several."
    order = "Rank a score's labels, as in stage=I,II,III,IV. Repeatable."
    return [
        option("--score COL", text, multiple=True),
        *([reverse()] if reversible else []),
        option("--order COL=LOW,...,HIGH", order, multiple=True),
    ]


def risks(*, required: bool = True) -> list[click.Option]:
    text = (
        "The probability of the event by a horizon. With several horizons, give COL=TIME for "
        "each, or [MODEL=]COL,COL,... in the order of --at. Repeatable."
    )
    return [
        option("--risk COL[=TIME]", text, multiple=True),
        option("--survival COL[=TIME]", "The same, for a probability of survival.", multiple=True),
    ]


def data(*own: click.Option | list[click.Option]) -> list[click.Parameter]:
    return section(
        "Data",
        option("--time COL", "Follow-up time.", required=True),
        option("--event COL", "How follow-up ended: 0/1, TRUE/FALSE or yes/no.", default=""),
        *(each for given in own for each in (given if isinstance(given, list) else [given])),
    )


def output(plot: str) -> list[click.Parameter]:
    return section(
        "Output",
        option(
            "--format",
            "By default the ending of -o decides, or else table.",
            type=choice("table", "csv", "json"),
        ),
        option("-o --output FILE", "Write here instead of standard output.", type=OUTPUT_PATH),
        option("--plot FILE", f"Save {plot} as .svg, .pdf or .png.", type=OUTPUT_PATH),
    )


def comparisons(*own: click.Option) -> list[click.Parameter]:
    return section(
        "Results",
        *own,
        option("--contrasts", "The paired differences between scores, first minus second."),
        option("--reference NAME", "Differences from this score, group or landmark alone."),
        option(
            "--differences",
            "The differences between the groups of --by, or between landmarks.",
            type=choice("group", "landmark"),
        ),
        option("--meta-analysis", "Pool the groups of --by, with I² and prediction limits."),
    )


def over_time() -> list[click.Option]:
    return [
        option("--band", "Limits that hold at all horizons at once."),
        option("--integrated", "The mean over the horizons."),
        option(
            "--integrate-by",
            "Weight that mean by time (the default) or by events.",
            type=choice("time", "events"),
        ),
    ]


def shared(*, without: Collection[str] = ()) -> list[click.Parameter]:
    """The options after a command's own. `without` names those with no meaning for it."""
    return [each for each in _SHARED if each.name not in without]


CASES = ("cases", "bandwidth", "kernel", "controls")

_SHARED = [
    *section(
        "Follow-up",
        option("--event-value CODE", "The code that means the event. Repeatable.", multiple=True),
        option(
            "--censored-value CODE",
            "A code that means censored. Repeatable. Other codes are competing events.",
            multiple=True,
        ),
        option(
            "--competing-value CODE",
            "A competing event whose code, such as Unknown, would be read as missing.",
            multiple=True,
        ),
        option(
            "--censored-time COL",
            "Follow-up of the censored rows, if it is kept apart. Without --event, the rows that "
            "have a --time had the event.",
        ),
        option("--start COL", "The start date. The time columns then hold dates."),
        option("--date-format FORMAT", "Such as %d/%m/%Y, if day and month could be swapped."),
        option("--unit TEXT", "The unit of time, such as days, for labels and for times like 5y."),
        option("--entry COL", "When a row's subject came under observation, if not at time 0."),
    ),
    *section(
        "Design",
        option("--id COL", "The subject. Joins SECOND_FILE, and merges rows that agree."),
        option("--by COL", "Analyse each of these groups on its own."),
        option("--within COL", "Adjust for this: compare only subjects of one site or batch."),
        option("--imputation COL", "Analyse each imputed data set, and pool by Rubin's rules."),
        times("--landmark TIMES", "Start afresh at these times, with those still at risk."),
        option("--measured COL", "With a row for each visit, its time. Needs --id and --landmark."),
    ),
    *section(
        "Cases and controls",
        option(
            "--cases",
            "Events by the horizon (the default), or near it.",
            type=choice("cumulative", "incident"),
        ),
        option("--bandwidth TIME", "The window's half-width. Implies incident.", type=POSITIVE),
        option(
            "--kernel NAME",
            "epanechnikov (the default), triangular, uniform or gaussian. Implies incident.",
            type=choice("epanechnikov", "triangular", "uniform", "gaussian"),
        ),
        option(
            "--controls",
            "Whether competing events are controls. By default, for cumulative cases only.",
            type=choice("non-cases", "event-free"),
        ),
    ),
    *section(
        "Censoring model",
        option(
            "--censoring",
            "Kaplan-Meier within groups of the score (the default), one Kaplan-Meier curve as in "
            "R, or Cox on the scores and covariates.",
            type=choice("by-score", "km", "cox"),
        ),
        option(
            "--covariate COL",
            "A covariate of the censoring model only: it does not adjust the result, as --within "
            "does. Repeatable. Implies cox, unless you give --censoring by-score.",
            multiple=True,
        ),
        option("--categorical COL", "Such a covariate, whose numbers are labels.", multiple=True),
        option("--covariates-only", "Leave the scores out of the Cox model."),
        option(
            "--common-end/--no-common-end",
            "Whether the Cox model treats a closing date as such (the default), or as R does.",
            default=None,
        ),
        option(
            "--strata COL",
            "Groups for the censoring model only: they do not adjust the result, as --within "
            "does. Repeatable.",
            multiple=True,
        ),
    ),
    *section(
        "Inference",
        option(
            "--bootstrap N",
            "Use N bootstrap replicates instead of influence functions.",
            type=click.IntRange(2),
        ),
        option(
            "--seed N", "The bootstrap's seed, 0 by default.", type=click.IntRange(0), default=0
        ),
        option("--no-intervals", "Give estimates alone."),
        option("--level P", "The confidence level, 0.95 by default.", type=float, default=0.95),
        option("--weights COL", "Sampling weights."),
        option("--cluster COL", "Labels, such as a site, within which rows may be dependent."),
        option("--folds COL", "For out-of-fold scores: compare subjects within each fold."),
        option("--jobs N", "The most threads. By default, every core.", type=_THREADS),
    ),
    *section(
        "Reading the file",
        option("--where COL=VALUE,...", "Use only these rows. Repeatable.", multiple=True),
        option("--missing [COL=]CODE,...", "Codes for missing. Repeatable.", multiple=True),
        option("--drop-missing", "Leave out rows with a missing value in a used column."),
        option("--drop-negative", "Leave out rows with a negative follow-up time."),
        option("--rows-are-subjects", "Go on, though the file seems to repeat subjects."),
        option("--encoding NAME", "Such as cp1252. By default utf-8.", default="utf-8"),
        option("--decimal", "The decimal mark, where it is ambiguous.", type=choice(".", ",")),
        option("--sheet NAME", "The workbook's sheet, by name or by number from 1."),
        option("--second-sheet --matrix-sheet NAME", "The same for the second file."),
    ),
]


def require_a_prediction(given: dict[str, Any]) -> None:
    pass
