"""The AUC where an assumption fails, and what repairs it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import survroc as sr
from validity import truth
from validity.censoring import HORIZON, auc, three_models
from validity.population import Hazard
from validity.settings import DEPENDENT, INDEPENDENT
from validity.simulation import Reading, Row, against, simulate

BROKEN = {
    "Lost positivity": replace(INDEPENDENT, dropout=Hazard(6, effect=2)),
    "Rounded afterwards": replace(DEPENDENT, rounding="afterwards"),
}


def rows(effort: float) -> Iterator[Row]:
    trials = {
        "Censoring depends on more than the score": noisy_score,
        **{name: partial(auc, population, False) for name, population in BROKEN.items()},
    }
    for name, trial in trials.items():
        for subjects in 300, 2000:
            yield from simulate(trial, name, subjects, 500 * effort)
    yield from simulate(squared_weights, "Independent", 2000, 500 * effort)


def noisy_score(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    sample, true = DEPENDENT.draw(subjects, rng), truth.blurred_auc(DEPENDENT, HORIZON, noise=1)
    score = rng.normal(sample.score)
    yield from three_models(true, sample.surv, score)
    result = sr.auc(sample.surv, score, HORIZON, censoring=sr.CoxCensoring(sample.score))
    yield from against(true, result, "CoxCensoring(R)", "AUC")


def squared_weights(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    sample = INDEPENDENT.draw(subjects, rng)
    found = sr.time_dependent_auc(sample.surv, sample.score, [HORIZON], case_weight_power=2)
    yield Reading("case_weight_power=2", "AUC", "bias", found[0] - truth.auc(INDEPENDENT, HORIZON))
