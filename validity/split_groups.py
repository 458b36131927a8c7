"""The default where censoring follows another score or a covariate, or entry follows the score."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

import survroc as sr
from validity import truth
from validity.population import Population
from validity.settings import CENSORING, INDEPENDENT
from validity.simulation import Reading, Row, against, simulate

HORIZON, ENTRY_HORIZON = 5, 3
COHORTS = {300: 800, 2000: 400, 20_000: 300}
# The score's effect on the time of entry, and the share who enter after time 0.
ENTRY = {
    "Entry unrelated": (0, 0.7),
    "High scores enter later": (0.6, 0.7),
    "High scores enter much later": (1.2, 0.7),
    "Low scores enter later": (-0.6, 0.7),
    "All enter late, high scores later": (0.6, 1),
    "All enter late, low scores later": (-0.6, 1),
}


def rows(effort: float) -> Iterator[Row]:
    trials = {
        name: partial(leaving, population)
        for name, population in CENSORING.items()
        if not name.startswith("Closing")
    }
    trials |= {name: partial(entering, *setting) for name, setting in ENTRY.items()}
    for subjects, cohorts in COHORTS.items():
        for name, trial in trials.items():
            yield from simulate(trial, name, subjects, cohorts * effort)


@cache
def _gain_in_concordance() -> float:
    """From a million subjects who are never censored. All settings have the same events."""
    rng = np.random.default_rng(0)
    score, noise = rng.standard_normal((2, 1_000_000))
    time = INDEPENDENT.events[0].draw(score, rng)
    surv, scores = sr.Surv.right(time, time >= 0), {"score": score, "noisy": score + noise}
    found = sr.concordance(surv, scores, tau=HORIZON, method="harrell", inference=None).estimate
    return float(found[0, 0] - found[1, 0])


def leaving(population: Population, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    """Censoring follows R, and the second score is R + N(0, 1)."""
    sample, (noise, other) = population.draw(subjects, rng), rng.standard_normal((2, subjects))
    surv, scores = sample.surv, {"score": sample.score, "noisy": sample.score + noise}
    noisy = truth.blurred_auc(population, HORIZON, noise=1)
    result, gain = sr.auc(surv, scores, HORIZON), truth.auc(population, HORIZON) - noisy
    yield from against(gain, result.contrasts(), "ByScore", "Difference in AUC")
    yield Reading("ByScore", "Difference in AUC", "split", "split" in result.definitions.censoring)
    result = sr.concordance(surv, scores, tau=HORIZON).contrasts()
    yield from against(_gain_in_concordance(), result, "ByScore", "Difference in Uno's C")
    model = sr.ByScore(covariates={"score": sample.score, "other": other})
    result = sr.auc(surv, scores["noisy"], HORIZON, censoring=model)
    yield from against(noisy, result, "ByScore, two covariates", "AUC")


def entering(
    effect: float, share: float, subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    """This share enter after exponential times of mean exp(effect × R), if they are event-free."""
    score, late = rng.standard_normal(2 * subjects), rng.random(2 * subjects) < share
    entry = rng.exponential(np.exp(effect * score)) * late
    event = INDEPENDENT.events[0].draw(score, rng)
    seen = np.flatnonzero(entry < event)[:subjects]
    score, entry, event = score[seen], entry[seen], event[seen]
    censored = entry + INDEPENDENT.dropout.draw(score, rng)
    surv = sr.Surv.right(np.minimum(event, censored), event <= censored, entry)
    result = sr.auc(surv, score, ENTRY_HORIZON)
    yield from against(truth.auc(INDEPENDENT, ENTRY_HORIZON), result, "ByScore", "AUC")
    yield Reading("ByScore", "AUC", "split", "each group" in result.definitions.censoring)
    result = sr.concordance(surv, score, tau=ENTRY_HORIZON)
    yield from against(truth.concordance(INDEPENDENT, ENTRY_HORIZON), result, "ByScore", "Uno's C")
