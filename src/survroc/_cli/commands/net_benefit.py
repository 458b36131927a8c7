"""`survroc net-benefit`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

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
            options.numbers(
                "--threshold RISKS", "Treat above these risks: 0.1,0.2, or FIRST:LAST:STEP."
            ),
            option("--contrasts", "The paired differences among the risks and treating all."),
            option("--reference COL", "The difference of each other risk from this one."),
        ),
        *options.output("the decision curves"),
        *options.shared(without=options.CASES),
    ],
    f"net-benefit {EXAMPLE} --risk p5 --at 1826 --plot decisions.pdf",
    f"net-benefit {EXAMPLE} --risk new --risk old --at 1826 --threshold 0.2 --contrasts",
)
def net_benefit(
    threshold: Sequence[float], contrasts: bool, reference: str | None, **given: Any
) -> None:
    """Decision curves: the net benefit of treating by predicted risk.

    FILE has one row for each subject, and - is standard input.
    """
    settings = Settings.taken_from(given)
    destination = Destination.taken_from(given, settings.file)
    thresholds = threshold or None

    from survroc._cli.dataset import read_dataset
    from survroc._cli.panels import deliver_panels
    from survroc._cli.predictions import one_of

    def measure(part: "Dataset", at: int) -> "sr.DecisionCurve":
        risks, time = part.risks_at(at), part.horizons[at]
        return sr.net_benefit(part.surv, risks, time, thresholds=thresholds, **part.options())

    data = read_dataset(settings)
    curves = [
        ({"time": time}, data.pooled(partial(measure, at=at)))
        for at, time in enumerate(data.horizons)
    ]
    names = [*data.predictions.sources, "treat all"]
    reference = reference and one_of(names, reference, "--reference")
    compared = curves if contrasts or reference else []
    differences = [(labels, each.contrasts(reference)) for labels, each in compared]
    deliver_panels(destination, data, curves, differences or curves, [*curves, *differences])
