"""The calibration summary, for risks that are right, nearly right and far off."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import minimize

import survroc as sr
from survroc._base.types import Floats
from validity import truth
from validity.population import Population
from validity.settings import DEPENDENT, INDEPENDENT, SECOND_CAUSE
from validity.simulation import Reading, Row, against, in_each_setting

HORIZON = 5
COHORTS = {300: 400, 2000: 200}
POPULATIONS = {
    "Independent": INDEPENDENT,
    "High scores leave": DEPENDENT,
    "Competing cause": replace(DEPENDENT, competing=SECOND_CAUSE),
}
# Each model distorts z = log(−log(1 − risk)) of the true risk.
MODELS: dict[str, Callable[[Floats], Floats]] = {
    "Perfect risks": lambda z: z,
    "Slightly low risks": lambda z: z - 0.12,
    "Extreme risks": lambda z: 1.4 * z + 0.3,
    "Bent risks": lambda z: 0.7 * z + 0.5 * np.logaddexp(0, z) - 0.7,
}
MEASURES = ("observed_expected", "intercept", "slope", "ici", "e50", "e90")


def rows(effort: float) -> Iterator[Row]:
    return in_each_setting(trial, POPULATIONS, COHORTS, effort)


def trial(population: Population, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    sample = population.draw(subjects, rng)
    z = np.interp(sample.score, truth.SCORES, _true_z(population))
    risks = {name: _risk(distort(z)) for name, distort in MODELS.items()}
    summary = sr.calibration(sample.surv, risks, HORIZON, groups=1).summary()
    true = np.array([true_summary(population, name) for name in MODELS])
    for cell, (name, measure) in enumerate(zip(summary.score, summary.measure, strict=True)):
        yield from against(true.flat[cell], summary, name, measure, cell)
    gaps, true = summary.contrasts("Perfect risks"), true[1:] - true[0]
    for cell, (name, measure) in enumerate(zip(gaps.score, gaps.measure, strict=True)):
        # The models are functions of each other, which all but fixes these two differences.
        if measure not in ("intercept", "slope"):
            yield from against(true.flat[cell], gaps, name, f"Difference in {measure}", cell)


@cache
def true_summary(population: Population, model: str) -> list[float]:
    """The same regressions, on the whole population and its true risks."""
    chance, z = truth.risk(population, HORIZON).clip(0, 1), MODELS[model](_true_z(population))

    def fit(terms: list[Floats], offset: Floats) -> tuple[Floats, Floats]:
        def loss(coefficients: Floats) -> float:
            linear = coefficients @ terms + offset
            return float(
                truth.DENSITY @ ((1 - chance) * np.exp(linear) - chance * np.log(_risk(linear)))
            )

        found = minimize(loss, np.zeros(len(terms)), tol=1e-9).x
        return found, _risk(found @ terms + offset)

    low, middle, high = _quantiles(z, [0.1, 0.5, 0.9])
    cubes = np.maximum(z - np.array([[low], [middle], [high]]), 0) ** 3
    bend = np.array([high - middle, low - high, middle - low]) @ cubes / (high - low) ** 3
    one = np.ones(len(z))
    gap = np.abs(fit([one, z, bend], z)[1] - _risk(z))
    ratio = truth.DENSITY @ chance / (truth.DENSITY @ _risk(z))
    distances = np.round([truth.DENSITY @ gap, *_quantiles(gap, [0.5, 0.9])], 6)
    return [ratio, fit([one], z)[0][0], 1 + fit([one, z], z)[0][1], *distances]


def _true_z(population: Population) -> Floats:
    return np.asarray(np.log(-np.log1p(-truth.risk(population, HORIZON).clip(0, 1 - 1e-12))))


def _risk(z: Floats) -> Floats:
    return np.asarray(-np.expm1(-np.exp(z)))


def _quantiles(values: Floats, shares: list[float]) -> Floats:
    order = values.argsort()
    passed = truth.DENSITY[order].cumsum() - truth.DENSITY[order] / 2
    return np.interp(shares, passed, values[order])
