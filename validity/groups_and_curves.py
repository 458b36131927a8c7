"""Risk groups, Antolini's C and D-calibration."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

import survroc as sr
from survroc._base.types import Floats
from validity.population import Hazard, Population, Sample
from validity.risk_groups import CUTS, true_risks
from validity.settings import DEPENDENT, INDEPENDENT, SECOND_CAUSE
from validity.simulation import Interval, Reading, Row, against, simulate

HORIZON = 3
COMPETING = replace(DEPENDENT, competing=SECOND_CAUSE)
LIGHT = replace(INDEPENDENT, dropout=Hazard(100))
FINE, YEARLY = np.linspace(0, 30, 301), np.arange(1.0, 4)


def rows(effort: float) -> Iterator[Row]:
    for name, trial, sizes in [
        ("Risk groups, competing risks", partial(groups, COMPETING, False), (300,)),
        ("Risk groups, delayed entry", partial(groups, INDEPENDENT, True), (300,)),
        ("Risk groups that do not differ", unrelated_groups, (300,)),
        ("Curves that cross", antolini, (300,)),
        ("D-calibration, light censoring", partial(flatness, LIGHT, FINE, False), (300,)),
        ("D-calibration, high scores leave", partial(flatness, DEPENDENT, FINE, False), (300,)),
        ("D-calibration, 3 yearly steps", partial(flatness, DEPENDENT, YEARLY, False), (300, 2000)),
        ("D-calibration, competing risks", partial(flatness, COMPETING, FINE, False), (300,)),
        ("D-calibration, delayed entry", partial(flatness, DEPENDENT, FINE, True), (300,)),
    ]:
        for subjects in sizes:
            yield from simulate(trial, name, subjects, 1000 * effort)


def followed(
    population: Population, late: bool, subjects: int, rng: np.random.Generator
) -> tuple[Sample, sr.Surv]:
    """If `late`, half of the subjects enter in the first two years, provided that they last."""
    sample = population.draw(subjects * (1 + late), rng)
    if not late:
        return sample, sample.surv
    entry = rng.uniform(-2, 2, 2 * subjects).clip(0)
    seen = np.flatnonzero(entry < sample.time)[:subjects]
    sample = Sample(*(column[..., seen] for column in sample))
    return sample, sr.Surv.right(sample.time, sample.status, entry[seen])


def groups(
    population: Population, late: bool, subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    sample, surv = followed(population, late, subjects, rng)
    true = true_risks(population, HORIZON)
    result = sr.risk_groups(surv, sample.score, HORIZON, cuts=CUTS)
    for g, name in enumerate(("low", "middle", "high")):
        yield from against(true[g], result, "default", f"Risk of the {name} group", g)
    yield from against(true[2] - true[0], result.contrasts(1), "default", "Difference in risk", 1)


def unrelated_groups(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    """The groups differ in their censoring and, if there is one, in their competing hazard."""
    score = rng.standard_normal(subjects)
    censored, weights = DEPENDENT.dropout.draw(score, rng), rng.uniform(0.5, 2, subjects)
    time = rng.exponential(5, subjects)
    # Whatever the score, half of the subjects have the cause, and at the same times.
    cause = rng.integers(1, 3, subjects)
    either = np.where(cause == 1, time, time * np.exp(-0.7 * score))
    plain = sr.Surv.right(np.minimum(time, censored), time <= censored)
    status = cause * (either <= censored)
    competing = sr.Surv.competing(np.minimum(either, censored), status, cause=1)
    for surv in (plain, competing):
        for own in (None, weights):
            result = sr.risk_groups(surv, score, HORIZON, weights=own)
            yield Reading(result.test.test, "Test", "rejected", result.p_value < 0.05)
    ratios = sr.risk_groups(plain, score, HORIZON).hazard_ratios
    yield from against(
        1, Interval(ratios.estimate, ratios.lower, ratios.upper), "Cox", "Hazard ratio"
    )


def _crossing(size: int, rng: np.random.Generator) -> tuple[Floats, ...]:
    """Each subject's score, Weibull shape, time and status."""
    score, shape = rng.standard_normal(size), rng.choice([0.6, 1.8], size)
    event = 4 * (rng.exponential(size=size) / np.exp(0.6 * score)) ** (1 / shape)
    censored = DEPENDENT.dropout.draw(score, rng)
    return score, shape, np.minimum(event, censored), event <= censored


def _crossing_hazard(time: Floats, score: Floats, shape: Floats) -> Floats:
    return np.asarray((time / 4) ** shape * np.exp(0.6 * score))


@cache
def _true_antolini() -> tuple[float, float]:
    """From independent pairs: that of the curves, and that of the score alone."""
    rng = np.random.default_rng(0)
    (*first, time, event), (*second, other, _) = (_crossing(1_000_000, rng) for _ in range(2))
    step, paired = np.floor(10 * time) / 10, event & (time <= 5) & (time < other)
    gap = _crossing_hazard(step, *first) - _crossing_hazard(step, *second)
    return np.mean((np.sign(gap[paired]) + 1) / 2), np.mean((first[0] > second[0])[paired])


def antolini(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    score, shape, time, event = _crossing(subjects, rng)
    hazard = _crossing_hazard(FINE[:51], score[:, None], shape[:, None])
    scores = {"curves": sr.Curves(times=FINE[:51], survival=np.exp(-hazard)), "score": score}
    result = sr.concordance(sr.Surv.right(time, event), scores, method="antolini")
    true, fixed = _true_antolini()
    yield from against(true, result, "antolini", "Antolini's C")
    yield from against(true - fixed, result.contrasts(), "antolini", "Difference in Antolini's C")


def flatness(
    population: Population, grid: Floats, late: bool, subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    sample, surv = followed(population, late, subjects, rng)
    # Every hazard of these populations is constant, so the incidence has a closed form.
    own, every = (
        sum(each.cumulative(1.0, sample.score[:, None]) for each in hazards)
        for hazards in (population.events, population.events + population.competing)
    )
    curves = {
        name: sr.Curves(times=grid, risk=own / every * -np.expm1(-speed * every * grid))
        for name, speed in {"right": 1, "30% too slow": 0.7}.items()
    }
    result = sr.d_calibration(surv, curves)
    for k, statistic in enumerate(("rejected", "power")):
        yield Reading("Rao–Scott", "D-calibration", statistic, result.p_value[k] < 0.05)
        yield Reading("Haider", "D-calibration", statistic, result.test.p_value_haider[k] < 0.05)
    shares = Interval(result.estimate, result.lower, result.upper)
    yield from against(0.1, shares, "Rao–Scott", "Share of the second bin", 1)
