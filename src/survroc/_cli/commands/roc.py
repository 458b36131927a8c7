"""The options and help of `survroc roc`."""

from typing import Any

import click

from survroc._cli import options
from survroc._cli.commands.shared import COHORT, EXAMPLE, command, take_shared
from survroc._cli.options import METHOD, POSITIVE, SHARE, option, section


@command(
    [
        *COHORT,
        *section(
            "Instead of every point, the accuracy at",
            option("--threshold X", "This value. Repeatable.", type=float, multiple=True),
            option("--cutoff", "The cutoff with the highest Youden's index."),
            option(
                "--sensitivity P", "The best cutoff with at least this sensitivity.", type=SHARE
            ),
            option(
                "--specificity P", "The best cutoff with at least this specificity.", type=SHARE
            ),
            option(
                "--cost-ratio R",
                "The cheapest cutoff, if a false negative costs R false positives.",
                type=POSITIVE,
            ),
        ),
        *options.output("the curves"),
        *METHOD,
    ],
    f"roc {EXAMPLE} --at 365 --plot roc.svg -o points.csv",
    f"roc {EXAMPLE} --at 365 --threshold 0.2",
    f"roc {EXAMPLE} --at 365 --sensitivity 0.9",
)
def roc(**given: Any) -> None:
    """ROC curves, and the accuracy at a threshold or a chosen cutoff.

    FILE has one row for each subject, and - is standard input. Positive means a score above the
    threshold or, with --lower-is-worse, below it. A score equal to the threshold is negative.
    """
    settings, destination = take_shared(given)
    criteria = [name for name in ("sensitivity", "specificity", "cost_ratio") if given[name]]
    chooses = bool(given.pop("cutoff") or criteria)
    if len(criteria) > 1 or (chooses and given["threshold"]):
        raise click.UsageError(
            "Give one of --threshold, --cutoff, --sensitivity, --specificity and --cost-ratio."
        )
    rule = {name: given[name] for name in criteria} if chooses else None
    from survroc._cli.run.roc import run

    run(settings, destination, given["score"], given["threshold"], rule)
