"""`survroc brier`."""

from typing import TYPE_CHECKING, Any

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
            option("--ipa", "The scaled Brier score instead: 1 - Brier / that of the null model."),
            *options.over_time(),
        ),
        *options.output("the estimates and their limits"),
        *options.shared(without=options.CASES),
    ],
    f"brier {EXAMPLE} --risk p5 --at 1826",
    f"brier {EXAMPLE} --risk cox=p1,p3,p5 --at 365,1096,1826 --integrated",
)
def brier(ipa: bool, **given: Any) -> None:
    """The Brier score of predicted risks, with intervals.

    FILE has one row for each subject, and - is standard input. The table shows every result that
    you ask for. CSV and JSON hold the last of them.
    """

    def measure(data: "Dataset") -> "sr.Estimates":
        result = sr.brier(data.surv, data.scores, data.horizons, **data.options())
        return result.ipa() if ipa else result

    estimates.run(given, measure)
