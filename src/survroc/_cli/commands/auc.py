"""The options and help of `survroc auc`."""

from typing import Any

import click

from survroc._cli import options
from survroc._cli.commands.shared import COHORT, EXAMPLE, command, take_shared
from survroc._cli.options import METHOD, option, section


@command(
    [
        *COHORT,
        *section(
            "Results",
            option("--contrasts", "The paired differences between scores, first minus second."),
            option("--reference COL", "The difference of each other score from this one."),
            option("--band", "Limits that hold at all horizons at once."),
            option("--integrated", "The mean over the horizons."),
            option(
                "--integrate-by",
                "Weight that mean by time (the default) or by events.",
                type=click.Choice(["time", "events"]),
            ),
        ),
        *options.output("the estimates and their limits"),
        *METHOD,
    ],
    f"auc {EXAMPLE} --at 180,365,540",
    f"auc {EXAMPLE} --score age --at 365 --contrasts",
    f"auc {EXAMPLE} --at 30:720:30 --band --plot auc.pdf",
    f"auc {EXAMPLE} --at 365 --covariate age -o auc.csv",
)
def auc(**given: Any) -> None:
    """The AUC of each score at each horizon, with intervals.

    FILE has one row for each subject, and - is standard input. The table shows every result that
    you ask for. CSV and JSON hold the last of them.
    """
    settings, destination = take_shared(given)
    if (given["contrasts"] or given["reference"]) and len(set(given["score"])) < 2:
        raise click.UsageError("Contrasts need two or more scores. Give --score again.")
    if given["band"] and settings.no_intervals:
        raise click.UsageError("--band gives intervals. Leave out either it or --no-intervals.")
    from survroc._cli.run.auc import run

    run(settings, destination, **given)
