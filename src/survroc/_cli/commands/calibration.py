"""`survroc calibration`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

import survroc as sr
from survroc._cli import options
from survroc._cli.estimates import Wanted
from survroc._cli.options import EXAMPLE, FILE, command, option
from survroc._cli.paths import Destination
from survroc._cli.settings import Settings

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset


@command(
    [
        FILE,
        *options.data(options.risks(), options.horizons()),
        *options.comparisons(
            option(
                "--table",
                "The summary (the default), or another table. d-test is the test of D-calibration.",
                type=options.choice("summary", "groups", "smooth", "d-calibration", "d-test"),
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
    destination, wanted = Destination.taken_from(given, settings.file), Wanted(**given)
    wanted.check(settings)
    if table not in (None, "summary") and wanted != Wanted():
        raise click.UsageError("Only the summary can be compared or pooled. Leave out --table.")

    from survroc._cli.dataset import read_dataset
    from survroc._cli.panels import at_each_horizon, deliver_derived

    def measure(part: "Dataset", risks: Any, time: float) -> "sr.Calibration":
        return sr.calibration(part.surv, risks, time, groups=groups, **part.options())

    def steps(result: Any) -> list[Any]:
        if table in (None, "summary"):
            return wanted.derive(result.summary())[0]
        if table == "d-test":
            return [result.test]
        return [result.smooth if table == "smooth" else result]

    data = read_dataset(settings)
    if table in ("d-calibration", "d-test"):
        whole = data.pooled(lambda d: sr.d_calibration(d.surv, d.curves(), **d.options()))
        results: list[tuple[Mapping[str, Any], Any]] = [({}, whole)]
    else:
        results = at_each_horizon(data, measure)
    deliver_derived(destination, data, results, [steps(each) for _, each in results])
