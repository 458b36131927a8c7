"""`survroc net-benefit`."""

from collections.abc import Sequence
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
            options.numbers(
                "--threshold RISKS", "Treat above these risks: 0.1,0.2, or FIRST:LAST:STEP."
            ),
            option("--standardised", "As a share of the observed risk, which is its maximum."),
            option("--avoided", "The net interventions avoided instead, against treating all."),
        ),
        *options.output("the decision curves"),
        *options.shared(without=options.CASES),
    ],
    f"net-benefit {EXAMPLE} --risk p5 --at 1826 --plot decisions.pdf",
    f"net-benefit {EXAMPLE} --risk new --risk old --at 1826 --threshold 0.2 --contrasts",
)
def net_benefit(
    threshold: Sequence[float], standardised: bool, avoided: bool, **given: Any
) -> None:
    """Decision curves: the net benefit of treating by predicted risk.

    FILE has one row for each subject, and - is standard input. Contrasts include treating all.
    """

    def measure(data: "Dataset") -> "sr.DecisionCurve":
        own: dict[str, Any] = {"thresholds": threshold or None, "standardised": standardised}
        return sr.net_benefit(data.surv, data.scores, data.horizons, **own, **data.options())

    def shown(curve: "sr.DecisionCurve") -> "sr.Estimates":
        return curve.interventions_avoided() if avoided else curve

    estimates.run(given, measure, shown, has_own_rival=not avoided)
