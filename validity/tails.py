"""How often the AUC's note says that an end of the score is never followed to the horizon."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import survroc as sr
from survroc._base.messages import by_code
from validity.population import Hazard, Population
from validity.settings import CENSORING, HAZARD_RATIO
from validity.simulation import Reading, Row, simulate

HORIZON = 5
# The share of the highest scores who all leave by some time, for each size of cohort.
SHARES = {200: 0.15, 500: 0.1}
POPULATIONS = {
    "few leave": Population((Hazard(8, effect=0.4),), dropout=Hazard(30)),
    "many leave": Population((Hazard(8, effect=0.4),), dropout=Hazard(8)),
    "most of the tail has the event": Population((Hazard(8, effect=1),), dropout=Hazard(8)),
}


def rows(effort: float) -> Iterator[Row]:
    for name in sorted(CENSORING.keys() - {HAZARD_RATIO}):
        for subjects in 200, 500, 2000:
            sound = partial(trial, CENSORING[name], np.inf)
            yield from simulate(sound, f"Sound: {name.lower()}", subjects, 1000 * effort)
    for name, population in POPULATIONS.items():
        for end in 1, 2.5, 4:
            for subjects in SHARES:
                faulty, setting = partial(trial, population, end), f"Tail ends at {end}: {name}"
                yield from simulate(faulty, setting, subjects, 300 * effort)


def trial(
    population: Population, end: float, subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    time, status, score, _ = population.draw(subjects, rng)
    lost = (score > np.quantile(score, 1 - SHARES.get(subjects, 0))) & (time > end)
    surv = sr.Surv.right(np.where(lost, end, time), status * ~lost)
    note = sr.auc(surv, score, HORIZON, inference=None).note[0, 0]
    yield Reading(
        "ByScore", "note on an unfollowed tail", "rate", "unfollowed_tail" in by_code(note)
    )
