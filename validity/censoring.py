"""Every measure under the default censoring model, and the AUC under the other two."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import survroc as sr
from survroc._base.types import Floats
from validity import truth
from validity.population import Hazard, Population, Sample
from validity.settings import CENSORING, DEPENDENT, HAZARD_RATIO, INDEPENDENT, SECOND_CAUSE
from validity.simulation import Interval, Reading, Row, against, simulate

DEFAULT = "ByScore"
YEARS, HORIZON = (1, 2, 3, 4, 5), 5
CUTOFF, SPECIFICITY, RISK_THRESHOLDS = 0.5, 0.9, (0.2, 0.5, 0.8)
FURTHER = {
    "Light": replace(INDEPENDENT, dropout=Hazard(30), end=6),
    "Closing at the horizon": replace(DEPENDENT, end=HORIZON),
    "Yearly visits": replace(DEPENDENT, rounding="visits"),
    "Competing cause": replace(DEPENDENT, competing=SECOND_CAUSE),
}
# Subjects, settings, and the numbers of cohorts for the AUC and for the other measures.
PLAN = [
    (100, CENSORING, 500, 0),
    (300, CENSORING, 2000, 1000),
    (300, FURTHER, 500, 300),
    (2000, CENSORING, 1000, 300),
]


def rows(effort: float) -> Iterator[Row]:
    for subjects, settings, auc_cohorts, other_cohorts in PLAN:
        for name, population in settings.items():
            trial = partial(auc, population, name == HAZARD_RATIO)
            yield from simulate(trial, name, subjects, auc_cohorts * effort)
            # A rising transform of the score can change only the Cox model.
            if other_cohorts and name != HAZARD_RATIO:
                trial = partial(other_measures, population)
                yield from simulate(trial, name, subjects, other_cohorts * effort)


def auc(
    population: Population, as_hazard_ratio: bool, subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    sample = population.draw(subjects, rng)
    score = np.exp(1.5 * sample.score) if as_hazard_ratio else sample.score
    yield from three_models(truth.auc(population, HORIZON), sample.surv, score)


def three_models(true: float, surv: sr.Surv, score: Floats) -> Iterator[Reading]:
    for model in sr.ByScore, sr.KaplanMeier, sr.CoxCensoring:
        result = sr.auc(surv, score, HORIZON, censoring=model())
        yield from against(true, result, model.__name__, "AUC")
        yield Reading(model.__name__, "AUC", "noted", bool(result.note.item()))


def other_measures(
    population: Population, subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    sample = population.draw(subjects, rng)
    surv = sample.surv
    if subjects == 300 and population in (INDEPENDENT, DEPENDENT):
        yield from over_time(population, surv, sample.score)
    yield from contrasts(population, surv, sample)
    # Kaplan–Meier's widths are the yardstick where its own assumption holds.
    for model in (sr.ByScore, sr.KaplanMeier)[: 1 + (population == INDEPENDENT)]:
        yield from ranks(population, surv, sample.score, model)
        yield from risks(population, surv, sample.score, model)


def over_time(population: Population, surv: sr.Surv, score: Floats) -> Iterator[Reading]:
    true = np.array([truth.auc(population, year) for year in YEARS])
    result = sr.auc(surv, score, YEARS)
    for cell in 0, 2:
        yield from against(true[cell], result, DEFAULT, f"AUC at {YEARS[cell]}", cell)
    mean = np.trapezoid(true, YEARS) / np.ptp(YEARS)
    yield from against(mean, result.integrated(), DEFAULT, "Integrated AUC")
    band = result.band()
    missed = (true < band.lower) | (band.upper < true)
    yield Reading(DEFAULT, "Band over time", "coverage", not missed.any())


def contrasts(population: Population, surv: sr.Surv, sample: Sample) -> Iterator[Reading]:
    """A noisy copy hides part of what censoring depends on. The scrambled score hides nothing."""
    score, (first, second) = sample.score, sample.blurred
    scores = {"score": score, "scrambled": truth.scrambled(score), "first": first, "second": second}
    result = sr.auc(surv, scores, HORIZON).contrasts()
    auc = truth.auc(population, HORIZON)
    gain = auc - truth.scrambled_auc(population, HORIZON)
    yield from against(gain, result, DEFAULT, "Difference in AUC")
    gain = auc - truth.blurred_auc(population, HORIZON)
    yield from against(gain, result, DEFAULT, "Difference from a noisy copy", 1)
    yield Reading(DEFAULT, "Test of two equal AUCs", "rejected", result.p_value[-1, 0] < 0.05)


def ranks(population: Population, surv: sr.Surv, score: Floats, model: type) -> Iterator[Reading]:
    method, curve = model.__name__, sr.roc(surv, score, HORIZON, censoring=model())
    table = curve.at(CUTOFF)
    for name, true in truth.accuracy(population, HORIZON, CUTOFF).items():
        found = Interval(table[name], table[f"{name}_lower"], table[f"{name}_upper"])
        yield from against(true, found, method, name.upper() if "pv" in name else name.capitalize())
    band = curve.band([SPECIFICITY])
    true = truth.roc_height(population, HORIZON, SPECIFICITY)
    yield from against(true, Interval(band.estimate, band.lower, band.upper), method, "ROC band")
    if not population.competing:
        result = sr.concordance(surv, score, tau=HORIZON, censoring=model())
        yield from against(truth.concordance(population, HORIZON), result, method, "Uno's C")


def risks(population: Population, surv: sr.Surv, score: Floats, model: type) -> Iterator[Reading]:
    """The predictions are the true risks."""
    method, risk = model.__name__, truth.risk_of(population, HORIZON, score)
    result = sr.brier(surv, risk, HORIZON, censoring=model())
    yield from against(truth.brier(population, HORIZON), result, method, "Brier")
    table = sr.calibration(surv, risk, HORIZON, groups=5, censoring=model())
    yield from against(1, table.observed_expected, method, "O/E")
    observed = Interval(table.estimate, table.lower, table.upper)
    for fifth in 0, 2, 4:
        measure = f"Observed risk in fifth {fifth + 1}"
        yield from against(table.predicted[fifth], observed, method, measure, fifth)
    table = sr.net_benefit(surv, risk, HORIZON, thresholds=RISK_THRESHOLDS, censoring=model())
    benefit = Interval(table.estimate, table.lower, table.upper)
    for cell, threshold in enumerate(RISK_THRESHOLDS):
        true = truth.net_benefit(population, HORIZON, threshold)
        yield from against(true, benefit, method, f"Net benefit at {threshold}", cell)
