"""Net benefit and predictive values at thresholds with few subjects beyond them, and ROC bands."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import survroc as sr
from validity import truth
from validity.population import Hazard, Population
from validity.settings import DEPENDENT
from validity.simulation import Interval, Reading, Row, against, simulate

HORIZON, THRESHOLDS = 5, (0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9)
# As in gbsg, half have the event by the horizon, and under a fifth are followed past it.
LIKE_GBSG = Population((Hazard(7.5, effect=0.5),), dropout=Hazard(5.5, shape=2.2))
SETTINGS = (
    ("Like gbsg", LIKE_GBSG, 686),
    ("Like gbsg", LIKE_GBSG, 300),
    ("High scores leave", DEPENDENT, 300),
)
DEFAULT = "ByScore"


def rows(effort: float) -> Iterator[Row]:
    for name, population, subjects in SETTINGS:
        yield from simulate(partial(trial, population), name, subjects, 800 * effort)


def trial(population: Population, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    sample, chance = population.draw(subjects, rng), truth.risk(population, HORIZON)
    risk, observed = truth.risk_of(population, HORIZON, sample.score), truth.DENSITY @ chance
    benefit = np.array([truth.net_benefit(population, HORIZON, each) for each in THRESHOLDS])
    everyone = (observed - np.array(THRESHOLDS)) / (1 - np.array(THRESHOLDS))
    plain, standardised = (
        sr.net_benefit(sample.surv, risk, HORIZON, thresholds=THRESHOLDS, standardised=each)
        for each in (False, True)
    )
    for name, table, true in (
        ("Net benefit", plain, benefit),
        ("Standardised net benefit", standardised, benefit / observed),
        ("Gain over treating all", plain.contrasts(), benefit - everyone),
    ):
        found = Interval(table.estimate, table.lower, table.upper)
        for cell, threshold in enumerate(THRESHOLDS):
            yield from against(true[cell], found, DEFAULT, f"{name} at {threshold}", cell)

    curve = sr.roc(sample.surv, risk, HORIZON)
    accuracy = curve.at(THRESHOLDS)
    for name in "ppv", "npv", "sensitivity", "specificity":
        found = Interval(*(accuracy[name + part] for part in ("", "_lower", "_upper")))
        for cell, threshold in enumerate(THRESHOLDS):
            cutoff = np.interp(threshold, chance, truth.SCORES)
            share = truth.accuracy(population, HORIZON, cutoff)[name]
            yield from against(share, found, DEFAULT, f"{name} at {threshold}", cell)

    band = curve.band()
    height = [truth.roc_height(population, HORIZON, each) for each in band.specificity]
    covered = (band.lower <= height) & (height <= band.upper)
    for name, part in zip(("low", "middle", "high"), np.array_split(covered, 3), strict=True):
        yield Reading(DEFAULT, f"ROC band at {name} specificity", "coverage", part.mean())
