"""The options and help of `survroc demo`."""

from pathlib import Path

import click

from survroc._cli.commands.shared import command
from survroc._cli.options import option, section


@command(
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
    """A worked example, with a figure and a report.

    The data are the lung cancer cohort. No file is replaced: a name that is taken gets a number.
    """
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.UsageError(f"Cannot make --out {str(out)!r}: {error.strerror}.") from error
    from survroc._cli.run.demo import run

    run(out)
