"""Each command's own options and help. The work is imported only when it is due."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from survroc._cli import options
from survroc._cli.options import METHOD, POSITIVE, SHARE, option, section
from survroc._cli.paths import Destination, writable
from survroc._cli.settings import DIAGNOSTIC_TABLES, TOP, Settings

SERIOUS_FINDING = 3

_FILE = click.Argument(["file"])
_COHORT = [_FILE, *options.data(options.score())]
_EXAMPLE = "cohort.csv --time days --event died --score risk"


def _command(
    parameters: list[click.Parameter], *examples: str
) -> Callable[[Callable[..., None]], click.Command]:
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


@_command(
    [
        *_COHORT,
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
    f"diagnose {_EXAMPLE} --at 365,730",
    f"diagnose {_EXAMPLE} --at 365 --group site --strict",
)
def diagnose(strict: bool, **given: Any) -> None:
    """Check whether the data can support the estimates.

    FILE has one row for each subject, and - is standard input. The checks cover thin follow-up,
    extreme weights, influential subjects, and censoring that depends on the score.
    """
    settings, destination = _shared(given)
    if given["table"] == "bandwidths" and not settings.is_incident:
        raise click.UsageError("--table bandwidths needs --cases incident.")
    from survroc._cli.run.diagnose import run

    if run(settings, destination, **given) and strict:
        click.echo("At least one finding is serious.", err=True)
        raise click.exceptions.Exit(SERIOUS_FINDING)


@_command(
    [
        click.Argument(["file"], metavar="OUTCOMES"),
        click.Argument(["matrix"]),
        *options.data(option("--id COL", "The subject id in OUTCOMES.", required=True)),
        *section(
            "Matrix",
            option("--matrix-id COL", "Its column of ids or marker names, if not the first text."),
            option("--matrix-sheet NAME", "Its sheet, if it is a workbook."),
            option(
                "--top N",
                f"Keep the N results with the smallest p-values. A table shows {TOP} by default.",
                type=click.IntRange(1),
            ),
        ),
        *options.output("the estimates"),
        *METHOD,
    ],
    "scan clinical.tsv genes.tsv.gz --id patient --time months --event died --at 36",
    "scan clinical.csv genes.parquet --id id --time days --event died --at 365 -o all.csv",
)
def scan(**given: Any) -> None:
    """The AUC of every marker in a matrix, with p-values and q-values.

    OUTCOMES has one row for each subject. MATRIX has subjects in rows or in columns, and is joined
    by id. An AUC under 0.5 means that lower values go with higher risk.
    """
    if given["file"] == given["matrix"] == "-":
        raise click.UsageError("Only one of OUTCOMES and MATRIX can be standard input.")
    settings, destination = _shared(given, given["matrix"])
    from survroc._cli.run.scan import run

    run(settings, destination, **given)


@_command(
    [
        _FILE,
        *options.data(
            options.score(required=False),
            option(
                "--risk COL[=TIME]",
                "A score that is the probability of the event by a horizon, which adds "
                "calibration and decision curves. With one horizon, COL is enough. Repeatable.",
                multiple=True,
            ),
        ),
        *section(
            "Output",
            option("-o --output FILE", "The page.", type=options.OUTPUT_PATH, required=True),
            option("--title TEXT", "The page's heading."),
            option("--unit TEXT", "The unit of time, such as days, for labels."),
        ),
        *METHOD,
    ],
    f"report {_EXAMPLE} --at 365,730 -o report.html",
    "report trial.xlsx --time years --event died --risk p5=5 --at 1,3,5 -o trial.html",
)
def report(output: str, **given: Any) -> None:
    """One HTML page with all that a reviewer will ask for.

    FILE has one row for each subject, and - is standard input. The page works offline, and holds
    no ids, no unused columns and no table of subjects.
    """
    settings = _settings(given)
    if not given["score"] and not given["risk"]:
        raise click.UsageError("Name at least one column with --score or --risk.")
    path = writable("-o", output, [settings.file])
    if path and path.suffix.lower() not in ("", ".html", ".htm"):
        raise click.UsageError(f"-o {output!r} must end in .html. For a PDF, print that page.")
    from survroc._cli.run.report import run

    run(settings, path, **given)


@_command(
    [
        *section(
            "Output",
            option(
                "--out DIR",
                "The folder for the figure and the report, by default the working one.",
                type=click.Path(file_okay=False, writable=True, path_type=Path),
                default=".",
            ),
        )
    ],
    "demo",
    "demo --out example",
)
def demo(out: Path) -> None:
    """A worked example on the lung cancer cohort, with a figure and a report.

    It replaces no file: a name that is taken gets a number.
    """
    out.mkdir(parents=True, exist_ok=True)
    from survroc._cli.run.demo import run

    run(out)


ALL = [auc, roc, diagnose, scan, report, demo]
