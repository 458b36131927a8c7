"""The options that the commands share, under the headings that help shows."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click

from survroc._base import limits
from survroc._cli.horizons import parse_horizons

if TYPE_CHECKING:
    from click.types import OptionHelpExtra

POSITIVE = click.FloatRange(0, min_open=True)
SHARE = click.FloatRange(0, 1, min_open=True)
OUTPUT_PATH = click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True)
_THREADS = click.IntRange(1, limits.THREADS.most)


class _Option(click.Option):
    heading = "Options"

    def get_help_extra(self, ctx: click.Context) -> "OptionHelpExtra":
        """Leave out ranges such as [x>0], which the errors state."""
        return {"required": "required"} if self.required else {}


class Command(click.Command):
    """A command whose help groups its options."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "heading", "Other")].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=24)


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


def _choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def score(*, required: bool = True) -> click.Option:
    text = "A score, where higher means higher risk. Repeat it to compare several."
    return option("--score COL", text, multiple=True, required=required)


def data(*own: click.Option) -> list[click.Parameter]:
    return section(
        "Data",
        option("--time COL", "Follow-up time.", required=True),
        option("--event COL", "How follow-up ended: 0/1, TRUE/FALSE or yes/no.", required=True),
        *own,
        option(
            "--at TIMES",
            "Horizons in the unit of --time: 180,365,540, or FIRST:LAST:STEP.",
            multiple=True,
            required=True,
            callback=parse_horizons,
        ),
        option("--event-value CODE", "The code that means the event. Repeatable.", multiple=True),
        option(
            "--censored-value CODE",
            "A code that means censored. Repeatable. Other codes are competing events.",
            multiple=True,
        ),
        option("--lower-is-worse COL", "Reverse this score. Repeatable.", multiple=True),
    )


def output(plot: str) -> list[click.Parameter]:
    return section(
        "Output",
        option(
            "--format",
            "By default the ending of -o decides, or else table.",
            type=_choice("table", "csv", "json"),
        ),
        option("-o --output FILE", "Write here instead of standard output.", type=OUTPUT_PATH),
        option("--plot FILE", f"Save {plot} as .svg, .pdf or .png.", type=OUTPUT_PATH),
    )


METHOD = [
    *section(
        "Cases and controls",
        option(
            "--cases",
            "Events by the horizon (the default), or near it.",
            type=_choice("cumulative", "incident"),
        ),
        option("--bandwidth TIME", "The window's half-width. Implies incident.", type=POSITIVE),
        option(
            "--kernel NAME",
            "epanechnikov (the default), triangular, uniform or gaussian. Implies incident.",
            type=_choice("epanechnikov", "triangular", "uniform", "gaussian"),
        ),
        option(
            "--controls",
            "Whether competing events are controls. By default, for cumulative cases only.",
            type=_choice("non-cases", "event-free"),
        ),
    ),
    *section(
        "Censoring model",
        option(
            "--censoring",
            "Kaplan-Meier (the default), or Cox on the scores and covariates.",
            type=_choice("km", "cox"),
        ),
        option("--covariate COL", "A covariate. Repeatable. Implies cox.", multiple=True),
        option("--categorical COL", "A covariate whose numbers are labels.", multiple=True),
        option("--covariates-only", "Leave the scores out of the Cox model."),
        option("--common-end", "For the Cox model: the study closed for all at the last time."),
        option("--strata COL", "Model censoring within these groups. Repeatable.", multiple=True),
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
        option("--drop-missing", "Leave out rows with a missing value in a used column."),
        option("--encoding NAME", "Such as cp1252. By default utf-8.", default="utf-8"),
        option("--decimal", "The decimal mark, where it is ambiguous.", type=_choice(".", ",")),
        option("--sheet NAME", "The workbook's sheet, by name or by number from 1."),
    ),
]
