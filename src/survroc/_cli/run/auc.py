"""`survroc auc`."""

from collections.abc import Sequence

import survroc as sr
from survroc._cli.dataset import one_of, open_dataset
from survroc._cli.output import deliver
from survroc._cli.page import Page
from survroc._cli.paths import Destination
from survroc._cli.settings import Settings


def run(
    settings: Settings,
    destination: Destination,
    *,
    score: Sequence[str],
    contrasts: bool,
    reference: str | None,
    band: bool,
    integrated: bool,
    integrate_by: str | None,
) -> None:
    if reference is not None:
        reference = one_of(list(dict.fromkeys(score)), reference, "--reference")
    with open_dataset(settings, score) as data:
        pointwise = [sr.auc(data.surv, data.oriented, settings.at, **data.options())]
        if contrasts or reference:
            pointwise.append(pointwise[0].contrasts(reference))
        over_time = [result.band() if band else result for result in pointwise]
        results = list(over_time)
        if integrated or integrate_by:
            results += [result.integrated(integrate_by or "time") for result in pointwise]

    page = Page()
    for result in results:
        page.table(result.measure, result._columns())
    page.definitions(results[0].definitions, data.reversed)
    deliver(
        destination,
        page,
        results[-1].to_frame(),
        data.notes,
        lambda figure: over_time[-1].plot(figure.add_subplot()),
    )
