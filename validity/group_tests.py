"""The level of the test of `risk_groups`, after a search for the cut and with scores from folds."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import survroc as sr
from validity.population import Population
from validity.settings import CENSORING, INDEPENDENT
from validity.simulation import Reading, Row, simulate

_TEST_ALONE = {"inference": None, "censoring": sr.KaplanMeier()}


def rows(effort: float) -> Iterator[Row]:
    for name in "Independent", "High scores leave":
        for subjects in 100, 300, 2000:
            null = partial(searched, CENSORING[name])
            yield from simulate(null, f"No effect: {name.lower()}", subjects, 1000 * effort)
    for subjects in 100, 300:
        yield from simulate(from_folds, "200 markers of noise", subjects, 1000 * effort)


def searched(population: Population, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    """Censoring follows the score as it does in the population, and the event follows nothing."""
    score = rng.standard_normal(subjects)
    leaves, event = population.dropout.draw(score, rng), rng.exponential(6, subjects)
    surv = sr.Surv.right(np.minimum(event, leaves), event < leaves)
    result = sr.risk_groups(surv, score, 5, cuts="best", **_TEST_ALONE)
    yield Reading('cuts="best"', "Log-rank test", "rejected", result.p_value < 0.05)


def from_folds(subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    """Each fold is scored by a rule that the other four chose, on their martingale residuals."""
    surv, markers = INDEPENDENT.draw(subjects, rng).surv, rng.normal(size=(subjects, 200))
    fold, scores = rng.permutation(subjects) % 5, np.empty((2, subjects))
    for held_out in range(5):
        train = np.flatnonzero(fold != held_out)
        train = train[surv.time[train].argsort()]
        event = surv.event[train]
        slope = (event - np.cumsum(event / np.arange(len(train), 0, -1))) @ markers[train]
        best = slope * (np.abs(slope) >= np.sort(np.abs(slope))[-5])
        scores[:, fold == held_out] = [markers[fold == held_out] @ each for each in (best, slope)]
    for model, score in zip(("best five", "all, shrunk"), scores, strict=True):
        for groups in 2, 3:
            result = sr.risk_groups(surv, score, 5, groups=groups, folds=fold, **_TEST_ALONE)
            measure = f"Log-rank test of {groups} groups"
            yield Reading(f"folds, {model}", measure, "rejected", result.p_value < 0.05)
