"""The options and help of `survroc diagnose`."""

from typing import Any

import click

from survroc._cli import options
from survroc._cli.commands.shared import COHORT, EXAMPLE, command, take_shared
from survroc._cli.options import METHOD, option, section
from survroc._cli.settings import DIAGNOSTIC_TABLES

SERIOUS_FINDING = 3


@command(
    [
        *COHORT,
        *section(
            "Checks",
            option("--group COL", "Also test whether censoring differs by this.", multiple=True),
            option("--strict", f"Exit with status {SERIOUS_FINDING} if a finding is serious."),
            option(
                "--table NAME",
                f"Give one table alone: {', '.join(DIAGNOSTIC_TABLES)}. "
                "CSV and JSON hold the findings by default.",
                type=click.Choice(DIAGNOSTIC_TABLES),
            ),
        ),
        *options.output("the diagnostic plots"),
        *METHOD,
    ],
    f"diagnose {EXAMPLE} --at 365,730",
    f"diagnose {EXAMPLE} --at 365 --group site --strict",
)
def diagnose(strict: bool, **given: Any) -> None:
    """Check whether the data can support the estimates.

    FILE has one row for each subject, and - is standard input. The checks cover thin follow-up,
    extreme weights, influential subjects, and censoring that depends on the score.
    """
    settings, destination = take_shared(given)
    if given["table"] == "bandwidths" and not settings.is_incident:
        raise click.UsageError("--table bandwidths needs --cases incident.")
    from survroc._cli.run.diagnose import run

    if run(settings, destination, **given) and strict:
        click.echo("At least one finding is serious.", err=True)
        raise click.exceptions.Exit(SERIOUS_FINDING)
