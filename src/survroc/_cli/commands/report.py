"""The options and help of `survroc report`."""

from typing import Any

import click

from survroc._cli import options
from survroc._cli.commands.shared import EXAMPLE, FILE, command, take_settings
from survroc._cli.options import METHOD, option, section
from survroc._cli.paths import writable


@command(
    [
        FILE,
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
    f"report {EXAMPLE} --at 365,730 -o report.html",
    "report trial.xlsx --time years --event died --risk p5=5 --at 1,3,5 -o trial.html",
)
def report(output: str, **given: Any) -> None:
    """One HTML page with all that a reviewer will ask for.

    FILE has one row for each subject, and - is standard input. The page works offline, and holds
    no ids, no unused columns and no table of subjects.
    """
    settings = take_settings(given)
    if not given["score"] and not given["risk"]:
        raise click.UsageError("Name at least one column with --score or --risk.")
    path = writable("-o", output, [settings.file])
    if path and path.suffix.lower() not in ("", ".html", ".htm"):
        raise click.UsageError(f"-o {output!r} must end in .html. For a PDF, print that page.")
    from survroc._cli.run.report import run

    run(settings, path, **given)
