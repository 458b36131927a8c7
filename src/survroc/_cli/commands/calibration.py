"""`survroc calibration`."""

from typing import TYPE_CHECKING, Any

import click

import survroc as sr
from survroc._cli import estimates, options
from survroc._cli.options import EXAMPLE, FILE, command, option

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
                default="summary",
            ),
            option(
                "--groups N",
                "The number of quantile groups. By default up to 10, and fewer with few events.",
                type=click.IntRange(1),
            ),
        ),
        *options.output("observed against predicted risk"),
        *options.shared(without=options.CASES),
    ],
    f"calibration {EXAMPLE} --risk p5 --at 1826 --plot calibration.pdf",
    f"calibration {EXAMPLE} --risk p1,p5 --at 365,1826 -o summary.csv",
)
def calibration(table: str, groups: int | None, **given: Any) -> None:
    """Observed against predicted risk: O/E, intercept, slope, ICI, E50 and E90.

    FILE has one row for each subject, and - is standard input.
    """
    compared = ("contrasts", "reference", "differences", "meta_analysis")
    if table != "summary" and any(given[name] for name in compared):
        raise click.UsageError("Only the summary can be compared or pooled. Leave out --table.")

    def measure(data: "Dataset") -> "sr.Estimates":
        if table.startswith("d-"):
            return sr.d_calibration(data.surv, data.curves(), **data.options())
        return sr.calibration(
            data.surv, data.scores, data.horizons, groups=groups, **data.options()
        )

    def shown(result: Any) -> Any:
        if table == "summary":
            return result.summary()
        return result.smooth if table == "smooth" else result.test if table == "d-test" else result

    estimates.run(given, measure, shown)
