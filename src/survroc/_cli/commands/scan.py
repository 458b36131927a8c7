"""The options and help of `survroc scan`."""

from typing import Any

import click

from survroc._cli import options
from survroc._cli.commands.shared import command, take_shared
from survroc._cli.options import METHOD, option, section
from survroc._cli.settings import TOP


@command(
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
    settings, destination = take_shared(given, given["matrix"])
    from survroc._cli.run.scan import run

    run(settings, destination, **given)
