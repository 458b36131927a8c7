"""The incident AUC with its default windows, from the first events to the last."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

import survroc as sr
from survroc._base.types import Floats
from validity import truth
from validity.population import Hazard, Population
from validity.settings import DEPENDENT, INDEPENDENT
from validity.simulation import Reading, Row, against, simulate

# Each horizon is named by the percentage of observed events that come before it.
PERCENTILES = (2, 5, 10, 25, 50, 75, 90, 98)
OTHER_KERNELS = ("triangular", "uniform", "gaussian")
_EVENTS = {
    "Flat": (Hazard(6, effect=0.4),),
    "Decaying": (Hazard(6, effect=1.5),),
    "Steep early": (Hazard(60, effect=1.8, shape=0.7), Hazard(7, effect=0.2, shape=1.3)),
    "Late events": (Hazard(5, effect=1, shape=2.5),),
}
SHAPES = {
    f"{shape}, {censoring}": population
    for shape, events in _EVENTS.items()
    for censoring, population in {
        "light": Population(events, Hazard(50), end=5),
        "open-ended": Population(events, Hazard(5)),
        "dependent": Population(events, Hazard(4, effect=0.3, shape=2)),
    }.items()
}
VISITS = {
    "Yearly visits": replace(INDEPENDENT, rounding="visits"),
    "Yearly visits, dependent": replace(DEPENDENT, rounding="visits"),
}


def rows(effort: float) -> Iterator[Row]:
    for name, population in SHAPES.items():
        kernels = ("epanechnikov", *OTHER_KERNELS * name.endswith("open-ended"))
        yield from simulate(partial(trial, population, kernels), name, 800, 400 * effort)
        yield from simulate(partial(trial, population, kernels[:1]), name, 5000, 400 * effort)
    for name, population in VISITS.items():
        for subjects in 300, 2000:
            at_visits = partial(trial, population, ("epanechnikov",))
            yield from simulate(at_visits, name, subjects, 400 * effort)


@cache
def horizons(population: Population) -> dict[str, float]:
    if population.rounding == "visits":
        return {f"visit {year}": year for year in (1, 3, 5)}
    pilot = population.draw(200_000, np.random.default_rng(0))
    times: Floats = np.percentile(pilot.time[pilot.status == 1], PERCENTILES)
    return {f"{share}% of events": time for share, time in zip(PERCENTILES, times, strict=True)}


def trial(
    population: Population, kernels: tuple[str, ...], subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    sample, times = population.draw(subjects, rng), horizons(population)
    for kernel in kernels:
        cases = sr.Incident(kernel=kernel)
        result = sr.auc(sample.surv, sample.score, list(times.values()), cases=cases)
        for cell, (name, time) in enumerate(times.items()):
            measure = f"Incident AUC at {name}"
            yield from against(truth.incident_auc(population, time), result, kernel, measure, cell)
            yield Reading(kernel, measure, "cases", np.ravel(result.n_cases)[cell])
