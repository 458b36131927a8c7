"""`survroc auc`."""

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
        *options.data(*options.scores(), options.risks(), options.horizons()),
        *options.comparisons(
            option(
                "--partial P",
                "The partial AUC instead, at specificities from P to 1.",
                type=click.FloatRange(0, 1, max_open=True),
            ),
            option("--average-precision", "The area under the precision-recall curve instead."),
            *options.over_time(),
        ),
        *options.output("the estimates and their limits"),
        *options.shared(),
    ],
    f"auc {EXAMPLE} --score risk --at 180,365,540",
    f"auc {EXAMPLE} --score risk --score age --at 365 --contrasts",
    f"auc {EXAMPLE} --score risk --at 30:720:30 --band --plot auc.pdf",
    f"auc {EXAMPLE} --score risk --at 365 --by site --meta-analysis",
)
def auc(partial: float | None, average_precision: bool, **given: Any) -> None:
    """The AUC of each score at each horizon, with intervals.

    FILE has one row for each subject, and - is standard input. The table shows every result that
    you ask for. CSV and JSON hold the last of them.
    """
    if partial is not None and average_precision:
        raise click.UsageError("Give either --partial or --average-precision.")

    def measure(data: "Dataset") -> "sr.Estimates":
        arguments = data.surv, data.oriented, data.horizons
        if partial is not None:
            return sr.partial_auc(*arguments, specificity=(partial, 1), **data.options())
        return (sr.average_precision if average_precision else sr.auc)(*arguments, **data.options())

    estimates.run(given, measure)
