"""Each command's own options and help. The work is imported only when it is due."""

from pathlib import Path
from typing import Any

import click

from survroc._cli import options
from survroc._cli.options import METHOD, POSITIVE, SHARE, option, section
from survroc._cli.paths import Destination, writable
from survroc._cli.settings import Settings

SERIOUS_FINDING = 3

_FILE = click.Argument(["file"])
_COHORT = [_FILE, *options.data(options.score())]
_EXAMPLE = "cohort.csv --time days --event died --score risk"


def _command(parameters: list[click.Parameter], *examples: str) -> Any:
    epilog = "\n".join(["\b", "Examples:", *(f"  survroc {each}" for each in examples)])
    return click.command(cls=options.Command, params=parameters, epilog=epilog)


def _shared(given: dict[str, Any], *other_inputs: str) -> tuple[Settings, Destination]:
    """Take the shared options out of `given`, which leaves the command's own."""
    settings = _settings(given)
    where = (given.pop(name) for name in ("format", "output", "plot"))
    return settings, Destination.checked([settings.file, *other_inputs], *where)


def _settings(given: dict[str, Any]) -> Settings:
    return Settings(**{name: given.pop(name) for name in Settings.__dataclass_fields__})


@_command(
    [
        *_COHORT,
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
    f"auc {_EXAMPLE} --at 180,365,540",
    f"auc {_EXAMPLE} --score age --at 365 --contrasts",
    f"auc {_EXAMPLE} --at 30:720:30 --band --plot auc.pdf",
    f"auc {_EXAMPLE} --at 365 --covariate age -o auc.csv",
)
def auc(**given: Any) -> None:
    """The AUC of each score at each horizon, with intervals.

    FILE has one row for each subject, and - is standard input. The table shows every result that
    you ask for. CSV and JSON hold the last of them.
    """
    settings, destination = _shared(given)
    if (given["contrasts"] or given["reference"]) and len(set(given["score"])) < 2:
        raise click.UsageError("Contrasts need two or more scores. Give --score again.")
    if given["band"] and settings.no_intervals:
        raise click.UsageError("--band gives intervals. Leave out either it or --no-intervals.")
    from survroc._cli.run.auc import run

    run(settings, destination, **given)


@_command(
    [
        *_COHORT,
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
    f"roc {_EXAMPLE} --at 365 --plot roc.svg -o points.csv",
    f"roc {_EXAMPLE} --at 365 --threshold 0.2",
    f"roc {_EXAMPLE} --at 365 --sensitivity 0.9",
)
def roc(**given: Any) -> None:
    """ROC curves, and the accuracy at a threshold or a chosen cutoff.

    FILE has one row for each subject, and - is standard input. Positive means a score above the
    threshold or, with --lower-is-worse, below it. A score equal to the threshold is negative.
    """
    settings, destination = _shared(given)
    criteria = [name for name in ("sensitivity", "specificity", "cost_ratio") if given[name]]
    chooses = bool(given.pop("cutoff") or criteria)
    if len(criteria) > 1 or (chooses and given["threshold"]):
        raise click.UsageError(
            "Give one of --threshold, --cutoff, --sensitivity, --specificity and --cost-ratio."
        )
    rule = {name: given[name] for name in criteria} if chooses else None
    from survroc._cli.run.roc import run

    run(settings, destination, given["score"], given["threshold"], rule)


ALL = [auc, roc]
