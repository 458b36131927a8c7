"""`survroc calibration`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

import survroc as sr
from survroc._cli import options
from survroc._cli.options import EXAMPLE, FILE, command, option, section
from survroc._cli.paths import Destination
from survroc._cli.settings import Settings

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset


@command(
    [
        FILE,
        *options.data(options.risks(), options.horizons()),
        *section(
            "Results",
            option(
                "--table",
                "One table alone. CSV and JSON hold the summary by default.",
                type=options.choice("summary", "groups", "smooth", "d-calibration"),
            ),
            option(
                "--groups N",
                "The number of quantile groups, 10 by default.",
                type=click.IntRange(1),
                default=10,
            ),
        ),
        *options.output("observed against predicted risk"),
        *options.shared(without=options.CASES),
    ],
    f"calibration {EXAMPLE} --risk p5 --at 1826 --plot calibration.pdf",
    f"calibration {EXAMPLE} --risk p1,p5 --at 365,1826 -o summary.csv",
)
def calibration(table: str | None, groups: int, **given: Any) -> None:
    """Observed against predicted risk: O/E, intercept, slope, ICI, E50 and E90.

    FILE has one row for each subject, and - is standard input.
    """
    settings = Settings.taken_from(given)
    destination = Destination.taken_from(given, settings.file)

    from survroc._cli.dataset import read_dataset
    from survroc._cli.panels import Labelled, deliver_panels

    data = read_dataset(settings)
    if table == "d-calibration":
        whole: list[Labelled] = [
            ({}, data.pooled(lambda d: sr.d_calibration(d.surv, d.curves(), **d.options())))
        ]
        return deliver_panels(destination, data, whole, whole)

    def measure(part: "Dataset", at: int) -> "sr.Calibration":
        time = part.horizons[at]
        return sr.calibration(part.surv, part.risks_at(at), time, groups=groups, **part.options())

    drawn = [
        ({"time": time}, data.pooled(partial(measure, at=at)))
        for at, time in enumerate(data.horizons)
    ]
    chosen = [
        (
            labels,
            each if table == "groups" else each.smooth if table == "smooth" else each.summary(),
        )
        for labels, each in drawn
    ]
    return deliver_panels(destination, data, drawn, chosen, chosen if table else drawn)
