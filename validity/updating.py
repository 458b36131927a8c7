"""Reclassification, recalibration, interventions avoided, and calibration over follow-up."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

import survroc as sr
from survroc._base.types import Floats
from validity import truth
from validity.population import Population, Sample
from validity.settings import DEPENDENT, INDEPENDENT, SECOND_CAUSE
from validity.simulation import Reading, Row, against, in_each_setting

HORIZON, CUTS, THRESHOLDS = 5, (0.3, 0.6), (0.2, 0.5)
COHORTS = {300: 400, 2000: 200}
POPULATIONS = {
    "Independent": INDEPENDENT,
    "High scores leave": DEPENDENT,
    "Competing cause": replace(DEPENDENT, competing=SECOND_CAUSE),
}
# The equation that puts the distorted risks right, and how far too high the curves' hazards are.
INTERCEPT, SLOPE, EXCESS = -0.3, 0.7, 1.25
GRID = np.linspace(0, HORIZON, 11)[1:]


def rows(effort: float) -> Iterator[Row]:
    return in_each_setting(trial, POPULATIONS, COHORTS, effort)


def trial(population: Population, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    sample = population.draw(subjects, rng)
    y, risks = sample.surv, old_and_new(population, sample)
    for cuts, kind in ((None, ""), (CUTS, " across cuts")):
        found = sr.reclassification(y, risks, HORIZON, cuts=cuts)
        for cell, true in list(enumerate(true_indices(population, cuts)))[bool(cuts) :]:
            yield from against(true, found, "Default", found.measure[cell] + kind, cell)

    z = np.log(-np.log1p(-risks["new"].clip(1e-9, 1 - 1e-9)))
    found = sr.recalibrate(y, -np.expm1(-np.exp(((z - INTERCEPT) / SLOPE).clip(max=3.5))), HORIZON)
    yield from against(INTERCEPT, found, "Default", "Recalibration intercept", 0)
    yield from against(SLOPE, found, "Default", "Recalibration slope", 1)

    avoided = sr.net_benefit(
        y, risks["new"], HORIZON, thresholds=THRESHOLDS
    ).interventions_avoided()
    for cell, cut in enumerate(THRESHOLDS):
        true = truth.DENSITY @ np.maximum(1 - truth.risk(population, HORIZON) / cut, 0)
        yield from against(true, avoided, "Default", f"Interventions avoided at {cut}", cell)

    if not population.competing:
        (hazard,) = population.events
        met = EXCESS * hazard.cumulative(GRID, sample.score[:, None])
        curves = sr.Curves(GRID, survival=np.exp(-met), interpolate="step")
        found = sr.calibration(y, curves, HORIZON).over_follow_up()
        yield from against(1 / EXCESS, found, "Default", "O/E over follow-up", 0)
        yield from against(1, found, "Default", "Slope over follow-up", 1)


def old_and_new(population: Population, sample: Sample) -> dict[str, Floats]:
    """The new risks are true. The old ones know the score only through noise."""
    scores = {"old": sample.blurred[0] * 2 / 3, "new": sample.score}
    return {name: truth.risk_of(population, HORIZON, each) for name, each in scores.items()}


@cache
def true_indices(population: Population, cuts: tuple[float, ...] | None) -> list[float]:
    """In a very large sample, where each subject is a case by its true risk."""
    old, new = old_and_new(
        population, population.draw(2_000_000, np.random.default_rng(0))
    ).values()
    up = np.sign(np.digitize(new, cuts) - np.digitize(old, cuts) if cuts else new - old)
    cases, non_cases = np.average(up, weights=new), np.average(-up, weights=1 - new)
    idi = np.average(new - old, weights=new) - np.average(new - old, weights=1 - new)
    return [idi, cases + non_cases, cases, non_cases]
