"""`survroc sample-size`."""

from collections.abc import Sequence
from typing import Any

import click

import survroc as sr
from survroc._cli.options import Output, ReadingTheFile, Settings, command, option


@command(
    "sample-size pilot.csv --risk p5 --censored 0.2 --width auc=0.1 --width slope=0.3",
    heading="Plan",
    files="FILE",
    groups=(Output, ReadingTheFile),
    without=("drop_negative", "rows_are_subjects", "second_sheet"),
)
@option("--risk COL", "The probability of the event by the horizon.")
@option("--survival COL", "Or else that of survival.")
@option(
    "--censored SHARE",
    "The share that would be lost by the horizon, were there no events.",
    type=float,
    required=True,
)
@option(
    "--width MEASURE=W",
    "The full width wanted of the 95% interval for auc, slope, intercept or observed-expected.",
    multiple=True,
    required=True,
)
def sample_size(
    risk: str | None, survival: str | None, censored: float, width: Sequence[str], **given: Any
) -> None:
    """The number of subjects that a validation study needs.

    FILE has the predicted risks of subjects like those whom you will study. It needs no outcome.
    """
    name = risk or survival or ""
    if len(given["files"]) > 1 or (risk and survival):
        raise click.UsageError("Give one file, and either --risk or --survival.")
    settings = Settings.taken_from(given | {"score": [name]})
    try:
        pairs = (each.split("=") for typed in width for each in typed.split(","))
        widths = {measure.strip().lower().replace("-", "_"): float(size) for measure, size in pairs}
    except ValueError:
        raise click.UsageError("Give each --width a measure and a number, as in auc=0.1.") from None

    from survroc._cli import output
    from survroc._cli.predictions import ScoreColumns
    from survroc._cli.table import open_file, read_table
    from survroc._cli.voice import CommandVoice

    named = ScoreColumns({name: [name]}, {}, {}, [], [survival] if survival else [])
    columns = read_table([open_file(settings)[0]], settings, named.columns).complete(
        drop=settings.drop_missing
    )
    try:
        plan = sr.sample_size(named.read(columns)[name], censored=censored, widths=widths)
    except ValueError as error:
        raise ValueError(CommandVoice({"risks": name}, columns.places.of).say(error)) from error
    blocks = [output.result(plan), output.definitions(plan)]
    notes = [*columns.notes, *named.notes(columns)]
    output.deliver(settings.destination, blocks, [plan._columns()], notes)
