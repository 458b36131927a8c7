"""True values, by numerical integration over score and time. No estimator is involved."""

from functools import cache
from itertools import pairwise

import numpy as np

from survroc._base.types import Floats
from validity.population import NOISE, PERSISTENCE, Population

# Midpoints of equal cells. 0 and 0.5 lie on cell edges, so they are exact as cutoffs.
SCORES = np.arange(-7, 7, 0.01) + 0.005
DENSITY = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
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


def risk_of(population: Population, time: float, score: Floats) -> Floats:
    return np.interp(score, SCORES, risk(population, time)).clip(0, 1)


def outranked(cases: Floats, controls: Floats) -> float:
    """The mass of pairs in which the case has the higher score. Half of one cell's pairs do."""
    return float(cases @ (controls.cumsum() - controls / 2))


def area(cases: Floats, controls: Floats) -> float:
    return outranked(cases / cases.sum(), controls / controls.sum())


@cache
def auc(population: Population, time: float, controls: str = "non_cases") -> float:
    cases = risk(population, time)
    others = 1 - cases if controls == "non_cases" else event_free(population, time)
    return area(DENSITY * cases, DENSITY * others)


@cache
def blurred_auc(population: Population, time: float, noise: float = NOISE) -> float:
    """The cumulative AUC of the score plus normal noise."""
    blur, cases = np.exp(-((SCORES / noise) ** 2) / 2), risk(population, time)
    return area(*(np.convolve(DENSITY * each, blur) for each in (cases, 1 - cases)))


def scrambled(score: Floats) -> Floats:
    """A worse score that still determines the first: the order of its lower half is reversed."""
    return np.where(score < 0, 1 / score, score)


@cache
def scrambled_auc(population: Population, time: float) -> float:
    order, cases = scrambled(SCORES).argsort(), risk(population, time)
    return area(*((DENSITY * each)[order] for each in (cases, 1 - cases)))


@cache
def incident_auc(population: Population, time: float) -> float:
    """With yearly visits, the cases are those found at this visit."""
    survivors = event_free(population, time)
    if population.rounding == "none":
        cases = survivors * sum(each.rate(time, SCORES) for each in population.events)
    else:
        cases = event_free(population, time - 1) - survivors
    return area(DENSITY * cases, DENSITY * survivors)


@cache
def accuracy(population: Population, time: float, cutoff: float) -> dict[str, float]:
    chance, positive = risk(population, time), cutoff < SCORES
    return {
        "sensitivity": np.average(positive, weights=DENSITY * chance),
        "specificity": np.average(~positive, weights=DENSITY * (1 - chance)),
        "ppv": np.average(chance, weights=DENSITY * positive),
        "npv": np.average(1 - chance, weights=DENSITY * ~positive),
    }


@cache
def net_benefit(population: Population, time: float, threshold: float) -> float:
    """That of treating by the true risks."""
    return float(DENSITY @ np.maximum(risk(population, time) - threshold, 0) / (1 - threshold))


@cache
def roc_height(population: Population, time: float, specificity: float) -> float:
    chance = risk(population, time)
    cases, controls = ((DENSITY * each).cumsum() for each in (chance, 1 - chance))
    return float(1 - np.interp(specificity, controls / controls[-1], cases / cases[-1]))


@cache
def brier(population: Population, time: float) -> float:
    """The Brier score of the true risks."""
    chance = risk(population, time)
    return float(DENSITY @ (chance * (1 - chance)))


def concordance(population: Population, tau: int) -> float:
    concordant, comparable = pairs(population, tau)
    return concordant / comparable


@cache
def pairs(population: Population, tau: int) -> tuple[float, float]:
    """The chances of a concordant and of a comparable pair, for one cause.

    With yearly visits, two events at one visit are not compared.
    """
    steps, visits = (_STEPS, False) if population.rounding == "none" else (tau, True)
    concordant = comparable = 0.0
    # Short steps come first, where the highest scores fail.
    for start, stop in pairwise(tau * np.linspace(0, 1, steps + 1) ** (1 if visits else 2)):
        before, after = (DENSITY * event_free(population, each) for each in (start, stop))
        outlasting = after if visits else (before + after) / 2
        concordant += outranked(before - after, outlasting)
        comparable += (before - after).sum() * outlasting.sum()
    return concordant, comparable


@cache
def yearly_marker(population: Population, year: int) -> tuple[Floats, Floats]:
    """For a marker that is redrawn each year and sets a constant hazard for that year.

    Returns the mass that is event-free at the start of this year by its new value, and the chance
    of lasting through the year after as well.
    """
    step = np.exp(-((SCORES - PERSISTENCE * SCORES[:, None]) ** 2) / (2 - 2 * PERSISTENCE**2))
    step /= step.sum(axis=1, keepdims=True)
    lasting = event_free(population, 1)
    mass = (yearly_marker(population, year - 1)[0] * lasting) @ step if year else DENSITY
    return mass, lasting * (step @ lasting)


@cache
def yearly_marker_concordance(population: Population, tau: int) -> float:
    """Each event is compared with those at risk, by the values that they then have."""
    concordant = comparable = 0.0
    for year in range(tau):
        mass, _ = yearly_marker(population, year)
        for start, stop in pairwise(np.linspace(0, 1, _STEPS + 1) ** 2):
            before, after = (mass * event_free(population, each) for each in (start, stop))
            concordant += outranked(before - after, (before + after) / 2)
            comparable += (before - after).sum() * (before + after).sum() / 2
    return concordant / comparable
