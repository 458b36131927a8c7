"""Strata, groups, meta-analysis, imputations, delayed entry and landmarks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.special import expit, logit

import survroc as sr
from survroc._base.types import Array, Floats
from validity import truth
from validity.population import Hazard, Population, Sample
from validity.settings import DEPENDENT, INDEPENDENT
from validity.simulation import Interval, Reading, Row, against, simulate

HORIZON, IMPUTATIONS = 3, 10
# Sites differ in their risk, in the score's effect and in how they lose subjects.
SITES = (
    Population((Hazard(4, effect=0.6),), dropout=Hazard(10)),
    Population((Hazard(8, effect=1),), dropout=Hazard(6, effect=0.6)),
    Population((Hazard(12, effect=1.4),), dropout=Hazard(6, effect=-0.3)),
)
MEAN_LOGIT = 1.1
LANDMARKS, LANDMARK_HORIZON = (0, 1, 2), 2


def rows(effort: float) -> Iterator[Row]:
    for name, trial, sizes in [
        ("Within 3 sites", partial(within, 3), (300,)),
        ("Within 30 sites", partial(within, 30), (300,)),
        ("Two groups", two_groups, (300,)),
        ("5 centres", partial(meta_analysis, 5, 0.3), (1000,)),
        ("5 centres alike", partial(meta_analysis, 5, 0), (300,)),
        ("10 centres", partial(meta_analysis, 10, 0.3), (1000,)),
        ("30% imputed", imputations, (300,)),
        ("Delayed entry", partial(delayed_entry, INDEPENDENT), (300,)),
        ("Delayed entry, high scores leave", partial(delayed_entry, DEPENDENT), (300, 2000)),
        ("Landmarks of a baseline score", baseline_landmarks, (300,)),
        ("Yearly measurements", changing_marker, (300,)),
    ]:
        for subjects in sizes:
            yield from simulate(trial, name, subjects, 500 * effort)


def stacked(
    populations: list[Population], size: Array | int, rng: np.random.Generator
) -> tuple[Sample, Array]:
    """A sample of each population, and the number of each row's own."""
    sizes = np.broadcast_to(size, len(populations))
    samples = [each.draw(own, rng) for each, own in zip(populations, sizes, strict=True)]
    sample = Sample(*(np.hstack(column) for column in zip(*samples, strict=True)))
    return sample, np.arange(len(populations)).repeat(size)


def within(sites: int, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    sizes = rng.multinomial(subjects, np.full(sites, 1 / sites))
    sample, site = stacked(list(SITES) * (sites // len(SITES)), sizes, rng)
    score = sample.score - site % len(SITES)  # A batch effect that follows the sites' risks.
    cases = [truth.DENSITY @ truth.risk(each, HORIZON) for each in SITES]
    true = np.average([truth.auc(each, HORIZON) for each in SITES], weights=cases)
    yield from against(true, sr.auc(sample.surv, score, HORIZON, within=site), "within", "AUC")
    concordant, comparable = np.sum([truth.pairs(each, HORIZON) for each in SITES], axis=0)
    result = sr.concordance(sample.surv, score, tau=HORIZON, within=site)
    yield from against(concordant / comparable, result, "within", "Uno's C")


def two_groups(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    sample, group = stacked(list(SITES[:2]), subjects // 2, rng)
    first, second = (truth.auc(each, HORIZON) for each in SITES[:2])
    result = sr.auc(sample.surv, sample.score, HORIZON, by=group)
    yield from against(second, result, "by", "AUC", 1)
    yield from against(first - second, result.contrasts(between="group"), "by", "Difference in AUC")


@cache
def _logits_by_effect() -> tuple[Floats, Floats]:
    effects = np.linspace(0, 3, 31)
    return logit([truth.auc(_centre(effect), HORIZON) for effect in effects]), effects


def _centre(effect: float) -> Population:
    return Population((Hazard(6, effect),), dropout=Hazard(8, effect=0.3))


def meta_analysis(
    centres: int, spread: float, subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    """The logits of the centres' AUCs are normal, with this spread."""
    *logits, new = rng.normal(MEAN_LOGIT, spread, centres + 1)
    populations = [_centre(effect) for effect in np.interp(logits, *_logits_by_effect())]
    sample, centre = stacked(populations, subjects // centres, rng)
    result = sr.auc(sample.surv, sample.score, HORIZON, by=centre).meta_analysis()
    yield from against(expit(MEAN_LOGIT), result, "meta_analysis", "Pooled AUC")
    predicted = Interval(result.estimate, result.prediction_lower, result.prediction_upper)
    yield from against(expit(new), predicted, "meta_analysis", "AUC of a new centre")


def imputations(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    """The score is missing at random, and imputed by Bayesian regression on all that is known."""
    sample = INDEPENDENT.draw(subjects, rng)
    proxy, other = sample.blurred
    missing = rng.random(subjects) < expit(0.5 * proxy - 0.9)
    terms = np.c_[np.ones(subjects), proxy, other, sample.status, np.log1p(sample.time)]
    known = terms[~missing]
    fit, (squares,), *_ = np.linalg.lstsq(known, sample.score[~missing])
    root = np.linalg.cholesky(np.linalg.inv(known.T @ known))
    results = []
    for _ in range(IMPUTATIONS):
        spread = np.sqrt(squares / rng.chisquare(len(known) - len(fit)))
        drawn = rng.normal(terms @ (fit + spread * root @ rng.standard_normal(len(fit))), spread)
        scores = {"score": np.where(missing, drawn, sample.score), "proxy": proxy}
        results.append(sr.auc(sample.surv, scores, HORIZON))
    pooled, true = sr.pool_imputations(results), truth.auc(INDEPENDENT, HORIZON)
    yield from against(true, pooled, "pool_imputations", "AUC")
    gain = true - truth.blurred_auc(INDEPENDENT, HORIZON)
    yield from against(gain, pooled.contrasts(), "pool_imputations", "Difference in AUC")


def delayed_entry(
    population: Population, subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    """A third are seen from time 0, and the rest enter within 3 years if they are event-free."""
    score, entry = rng.standard_normal(3 * subjects), rng.uniform(-1.5, 3, 3 * subjects).clip(0)
    event = population.events[0].draw(score, rng)
    seen = np.flatnonzero(entry < event)[:subjects]
    score, entry, event = score[seen], entry[seen], event[seen]
    censored = entry + population.dropout.draw(score, rng)
    surv = sr.Surv.right(np.minimum(event, censored), event <= censored, entry)
    yield from against(truth.auc(population, HORIZON), sr.auc(surv, score, HORIZON), "entry", "AUC")
    result = sr.concordance(surv, score, tau=HORIZON)
    yield from against(truth.concordance(population, HORIZON), result, "entry", "Uno's C")
    risk = truth.risk_of(population, HORIZON, score)
    result = sr.brier(surv, risk, HORIZON)
    yield from against(truth.brier(population, HORIZON), result, "entry", "Brier")
    # A Brier score of risks of 0 is the observed risk.
    true = truth.DENSITY @ truth.risk(population, HORIZON)
    result = sr.brier(
        surv, 0 * risk, HORIZON, censoring=sr.KaplanMeier(np.digitize(score, [-1, 0, 1]))
    )
    yield from against(true, result, "entry, strata", "Observed risk")
    result = sr.auc(surv, score, HORIZON, censoring=sr.KaplanMeier())
    yield from against(truth.auc(population, HORIZON), result, "KaplanMeier", "AUC")


def _at_landmarks(true: list[float], result: sr.Estimates) -> Iterator[Reading]:
    yield from against(true[-1], result, "landmarks", f"AUC from {LANDMARKS[-1]}", -1)
    change = result.contrasts(between="landmark")
    yield from against(true[0] - true[1], change, "landmarks", "Difference between landmarks")
    band = result.band()
    missed = (true < band.lower.ravel()) | (band.upper.ravel() < true)
    yield Reading("landmarks", "Band over landmarks", "coverage", not missed.any())


def baseline_landmarks(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    """Dropout ignores the score here: otherwise it would change who is at risk at a landmark."""
    sample, landmarks = INDEPENDENT.draw(subjects, rng), sr.Landmarks(LANDMARKS)
    chance = truth.risk(INDEPENDENT, LANDMARK_HORIZON)
    masses = [truth.DENSITY * truth.event_free(INDEPENDENT, at) for at in LANDMARKS]
    true = [truth.area(mass * chance, mass * (1 - chance)) for mass in masses]
    result = sr.auc(sample.surv, sample.score, LANDMARK_HORIZON, landmarks=landmarks)
    yield from _at_landmarks(true, result)
    risk = truth.risk_of(INDEPENDENT, LANDMARK_HORIZON, sample.score)
    result = sr.brier(sample.surv, risk, LANDMARK_HORIZON, landmarks=landmarks)
    true_brier = np.average(chance * (1 - chance), weights=masses[-1])
    yield from against(true_brier, result, "landmarks", f"Brier from {LANDMARKS[-1]}", -1)


def changing_marker(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    population = replace(INDEPENDENT, dropout=Hazard(8))
    subject, year, marker, time, event = population.draw_visits(subjects, 5, rng)
    landmarks = sr.Landmarks(LANDMARKS, id=subject, measured=year)
    result = sr.auc(sr.Surv.right(time, event), marker, LANDMARK_HORIZON, landmarks=landmarks)
    at_landmarks = (truth.yearly_marker(population, at) for at in LANDMARKS)
    true = [truth.area(mass * (1 - lasting), mass * lasting) for mass, lasting in at_landmarks]
    yield from _at_landmarks(true, result)
    spells = sr.Surv.right(np.minimum(time, year + 1), event & (time <= year + 1), entry=year)
    result = sr.auc(spells, marker, 1.5, cases=sr.Incident(), cluster=subject)
    at_risk = truth.yearly_marker(population, 1)[0] * truth.event_free(population, 0.5)
    true_incident = truth.area(at_risk * population.events[0].rate(0.5, truth.SCORES), at_risk)
    yield from against(true_incident, result, "start–stop", "Incident AUC")
    result = sr.concordance(spells, marker, tau=HORIZON, cluster=subject)
    true_concordance = truth.yearly_marker_concordance(population, HORIZON)
    yield from against(true_concordance, result, "start–stop", "Uno's C")
