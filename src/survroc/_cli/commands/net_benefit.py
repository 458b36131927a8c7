"""`survroc net-benefit`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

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
            options.numbers(
                "--threshold RISKS", "Treat above these risks: 0.1,0.2, or FIRST:LAST:STEP."
            ),
            option("--standardised", "As a share of the observed risk, which is its maximum."),
        ),
        *options.output("the decision curves"),
        *options.shared(without=options.CASES),
    ],
    f"net-benefit {EXAMPLE} --risk p5 --at 1826 --plot decisions.pdf",
    f"net-benefit {EXAMPLE} --risk new --risk old --at 1826 --threshold 0.2 --contrasts",
)
def net_benefit(threshold: Sequence[float], standardised: bool, **given: Any) -> None:
    """Decision curves: the net benefit of treating by predicted risk.

    FILE has one row for each subject, and - is standard input. Contrasts include treating all.
    """
    settings = Settings.taken_from(given)
    destination, wanted = Destination.taken_from(given, settings.file), Wanted(**given)
    wanted.check(settings, has_own_rival=True)

    from survroc._cli.dataset import read_dataset
    from survroc._cli.panels import at_each_horizon, deliver_derived

    def measure(part: "Dataset", risks: Any, time: float) -> "sr.DecisionCurve":
        own: dict[str, Any] = {"thresholds": threshold or None, "standardised": standardised}
        return sr.net_benefit(part.surv, risks, time, **own, **part.options())

    data = read_dataset(settings)
    curves = at_each_horizon(data, measure)
    deliver_derived(destination, data, curves, [wanted.derive(each)[0] for _, each in curves])
