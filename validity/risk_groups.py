"""The default of `risk_groups`, which leaves Kaplan–Meier when censoring follows the score."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

import survroc as sr
from survroc._base.types import Floats
from validity import truth
from validity.population import AtBothEnds, Hazard, Population, Switching
from validity.settings import CENSORING, DEPENDENT, HAZARD_RATIO, INDEPENDENT
from validity.simulation import Reading, Row, against, simulate

HORIZONS, CUTS = (3, 5), (-0.5, 0.5)
# Weaker dependence is harder to detect.
_HALF_STRENGTH = {
    "High scores leave": Hazard(6, effect=0.3),
    "Low scores leave": Hazard(6, effect=-0.3),
    "Both ends leave": AtBothEnds(Hazard(10, effect=0.4)),
    "High, then low scores leave": Switching(Hazard(8, effect=0.4), 2, Hazard(8, effect=-0.25)),
}
# Only ranks are used, so a rising transform of the score changes nothing.
SETTINGS = {name: each for name, each in CENSORING.items() if name != HAZARD_RATIO} | {
    f"{name}, half strength": replace(INDEPENDENT, dropout=dropout)
    for name, dropout in _HALF_STRENGTH.items()
}


def rows(effort: float) -> Iterator[Row]:
    for name, population in SETTINGS.items():
        for subjects in 300, 2000:
            yield from simulate(partial(trial, population), name, subjects, 1000 * effort)


@cache
def true_risks(population: Population, horizon: float) -> Floats:
    group, risk = np.searchsorted(CUTS, truth.SCORES), truth.risk(population, horizon)
    return np.bincount(group, truth.DENSITY * risk) / np.bincount(group, truth.DENSITY)


def trial(population: Population, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    sample = population.draw(subjects, rng)
    true = np.column_stack([true_risks(population, horizon) for horizon in HORIZONS])
    models = {"default": None} | (
        {"KaplanMeier": sr.KaplanMeier()} if population == DEPENDENT else {}
    )
    for method, censoring in models.items():
        result = sr.risk_groups(sample.surv, sample.score, HORIZONS, cuts=CUTS, censoring=censoring)
        for cell, (g, h) in enumerate(np.ndindex(true.shape)):
            measure = f"Risk of group {g + 1} by {HORIZONS[h]}"
            yield from against(true[g, h], result, method, measure, cell)
        if censoring is None:
            weighted = "groups of the score" in result.definitions.censoring
            yield Reading(method, "ByScore", "chosen", weighted)
