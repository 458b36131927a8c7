"""True values, by numerical integration over score and time. No estimator is involved."""

from functools import cache
from itertools import pairwise

import numpy as np

from survroc._base.types import Floats
from validity.population import NOISE, Population

# Midpoints of equal cells. 0 and 0.5 lie on cell edges, so they are exact as cutoffs.
SCORES = np.arange(-7, 7, 0.01) + 0.005
_DENSITY = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
_STEPS = 400


def event_free(population: Population, time: float) -> Floats:
    """The chance of no event of any cause by this time, for each of `SCORES`."""
    hazards = (*population.events, *population.competing)
    return np.asarray(np.exp(-sum(each.cumulative(time, SCORES) for each in hazards)))


@cache
def risk(population: Population, time: float) -> Floats:
    """The chance of the event of interest by this time, for each of `SCORES`."""
    total = np.zeros(len(SCORES))
    for start, stop in pairwise(np.linspace(0, time, _STEPS + 1)):
        middle = (start + stop) / 2
        wanted = sum(each.rate(middle, SCORES) for each in population.events)
        other = sum(each.rate(middle, SCORES) for each in population.competing)
        leaving = event_free(population, start) - event_free(population, stop)
        total += leaving * wanted / (wanted + other)
    return total


def _outranked(cases: Floats, controls: Floats) -> float:
    """The mass of pairs in which the case has the higher score. Half of one cell's pairs do."""
    return float(cases @ (controls.cumsum() - controls / 2))


def _area(cases: Floats, controls: Floats) -> float:
    return _outranked(cases / cases.sum(), controls / controls.sum())


@cache
def auc(population: Population, time: float, controls: str = "non_cases") -> float:
    cases = risk(population, time)
    others = 1 - cases if controls == "non_cases" else event_free(population, time)
    return _area(_DENSITY * cases, _DENSITY * others)


@cache
def blurred_auc(population: Population, time: float) -> float:
    """The cumulative AUC of the score plus normal noise."""
    noise, cases = np.exp(-((SCORES / NOISE) ** 2) / 2), risk(population, time)
    return _area(*(np.convolve(_DENSITY * each, noise) for each in (cases, 1 - cases)))


@cache
def incident_auc(population: Population, time: float) -> float:
    """With yearly visits, the cases are those found at this visit."""
    survivors = event_free(population, time)
    if population.rounding == "none":
        cases = survivors * sum(each.rate(time, SCORES) for each in population.events)
    else:
        cases = event_free(population, time - 1) - survivors
    return _area(_DENSITY * cases, _DENSITY * survivors)


@cache
def sensitivity(population: Population, time: float, cutoff: float) -> float:
    return float(np.average(cutoff < SCORES, weights=_DENSITY * risk(population, time)))


@cache
def roc_height(population: Population, time: float, specificity: float) -> float:
    chance = risk(population, time)
    cases, controls = ((_DENSITY * each).cumsum() for each in (chance, 1 - chance))
    return float(1 - np.interp(specificity, controls / controls[-1], cases / cases[-1]))


@cache
def brier(population: Population, time: float) -> float:
    """The Brier score of the true risks."""
    chance = risk(population, time)
    return float(_DENSITY @ (chance * (1 - chance)))


@cache
def concordance(population: Population, tau: int) -> float:
    """For one cause. With yearly visits, two events at one visit are not compared."""
    steps, visits = (_STEPS, False) if population.rounding == "none" else (tau, True)
    concordant = comparable = 0.0
    # Short steps come first, where the highest scores fail.
    for start, stop in pairwise(tau * np.linspace(0, 1, steps + 1) ** (1 if visits else 2)):
        before, after = (_DENSITY * event_free(population, each) for each in (start, stop))
        outlasting = after if visits else (before + after) / 2
        concordant += _outranked(before - after, outlasting)
        comparable += (before - after).sum() * outlasting.sum()
    return concordant / comparable
