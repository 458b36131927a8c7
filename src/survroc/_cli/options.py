"""The options that the commands share, under the headings that help shows."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from survroc._cli.horizons import parse_numbers, parse_times
from survroc._cli.settings import POSITIVE as POSITIVE
from survroc._cli.settings import CasesAndControls, Settings
from survroc._cli.settings import choice as choice

if TYPE_CHECKING:
    from click.types import OptionHelpExtra

SHARE = click.FloatRange(0, 1, min_open=True)
OUTPUT_PATH = click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True)
FILE = click.Argument(["files"], nargs=-1, required=True, metavar="FILE [SECOND_FILE]")
EXAMPLE = "cohort.csv --time days --event died"
CASES = [each.name for each in fields(CasesAndControls)]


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


def times(names: str, text: str, *, required: bool = False) -> click.Option:
    return option(names, text, multiple=True, required=required, callback=parse_times)


def numbers(names: str, text: str) -> click.Option:
    return option(names, text, multiple=True, callback=parse_numbers)


def cuts() -> click.Option:
    text = (
        "The bounds of risk groups, fixed beforehand. By default, quantiles. Repeatable. In "
        "risk-groups, best searches for the cut that separates most."
    )
    return option("--cuts [COL=]X,...", text, multiple=True)


def horizons(*, required: bool = True) -> click.Option:
    text = "Horizons: 180,365,540, or FIRST:LAST:STEP, or 1y,3y,5y if the unit is known."
    return times("--at TIMES", text, required=required)


def reverse() -> click.Option:
    return option("--lower-is-worse COL", "Reverse this score. Repeatable.", multiple=True)


def scores(*, reversible: bool = True) -> list[click.Option]:
    text = "A score, where higher means higher risk. Repeat it to compare several."
    order = "Rank a score's labels, as in stage=I,II,III,IV. Repeatable."
    return [
        option("--score COL", text, multiple=True),
        *([reverse()] if reversible else []),
        option("--order COL=LOW,...,HIGH", order, multiple=True),
    ]


def risks() -> list[click.Option]:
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


def output(plot: str | None) -> list[click.Parameter]:
    return section(
        "Output",
        option(
            "--format",
            "By default the ending of -o decides, or else table.",
            type=choice("table", "csv", "json"),
        ),
        option("-o --output FILE", "Write here instead of standard output.", type=OUTPUT_PATH),
        *(
            [option("--plot FILE", f"Save {plot} as .svg, .pdf or .png.", type=OUTPUT_PATH)]
            * bool(plot)
        ),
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
    return [each for group in Settings.__bases__ for each in declared_by(group, without)]


def declared_by(group: type[Any], without: Collection[str] = ()) -> list[click.Parameter]:
    """The options for a class of `Settings`' fields, under its name in words."""
    found = []
    for each in (each for each in fields(group) if each.name not in without):
        details = dict(each.metadata)
        found.append(_Option(details.pop("names", [f"--{each.name.replace('_', '-')}"]), **details))
    heading = re.sub("(?<=.)(?=[A-Z])", " ", group.__name__).replace(" Up", "-up")
    return section(heading.capitalize(), *found)
