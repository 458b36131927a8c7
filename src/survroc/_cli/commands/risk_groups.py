"""`survroc risk-groups`."""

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
        *options.data(*options.scores(), options.horizons()),
        *section(
            "Results",
            options.cuts(),
            option(
                "--table",
                "What CSV and JSON hold: the observed risks (the default), or the hazard ratios.",
                type=options.choice("risks", "hazard-ratios"),
            ),
        ),
        *options.output("the curves of the groups"),
        *options.shared(without=(*options.CASES, *options.CENSORING)),
    ],
    f"risk-groups {EXAMPLE} --score risk --at 365,1826 --plot groups.pdf",
    f"risk-groups {EXAMPLE} --score risk --cuts 0.1,0.3 --at 1826",
)
def risk_groups(cuts: Sequence[str], table: str | None, **given: Any) -> None:
    """The observed risk in groups of a score, with a test and hazard ratios.

    FILE has one row for each subject, and - is standard input.
    """
    settings = Settings.taken_from(given)
    destination = Destination.taken_from(given, settings.file)

    from survroc._cli.dataset import read_dataset
    from survroc._cli.panels import deliver_panels
    from survroc._cli.predictions import read_cuts

    chosen = read_cuts(cuts, settings.score)

    def measure(part: "Dataset", name: str) -> Any:
        sign = -1 if name in part.reversed else 1
        own = sorted(sign * each for each in chosen[name]) if name in chosen else None
        score = {name: part.oriented[name]}
        return sr.risk_groups(part.surv, score, part.horizons, cuts=own, **part.options())

    data = read_dataset(settings)
    names = data.predictions.sources
    results = [({"score": name}, data.pooled(partial(measure, name=name))) for name in names]
    tables = [
        (labels, (each.hazard_ratios if table == "hazard-ratios" else each)._columns())
        for labels, each in results
    ]
    deliver_panels(destination, data, results, results, tables)
