"""Out-of-fold scores of pure noise, judged with `folds=`. No measure should find anything."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import survroc as sr
from survroc._base.types import Floats
from validity.simulation import Reading, Row, simulate

HORIZON, SUBJECTS = 0.7, 200
# The markers, how many of the strongest each model keeps, and the folds.
SETTINGS = {
    "The 10 best of 500 markers, 5 folds": (500, 10, 5),
    "The 10 best of 500 markers, 10 folds": (500, 10, 10),
    "A heavy ridge fit of 50 markers, 10 folds": (50, 50, 10),
    "A fit of 3 markers, 5 folds": (3, 3, 5),
}


def rows(effort: float) -> Iterator[Row]:
    for name, setting in SETTINGS.items():
        yield from simulate(partial(trial, *setting), name, SUBJECTS, 500 * effort)


def out_of_fold(X: Floats, y: sr.Surv, kept: int, folds: Floats) -> Floats:
    """Each marker counts by how it covaries with an exponential model's residuals."""
    score = np.empty(len(X))
    for fold in np.unique(folds):
        train = folds != fold
        time, event = y.time[train], y.event[train]
        strength = (event - time * event.sum() / time.sum()) @ X[train]
        strength[np.argsort(-np.abs(strength))[kept:]] = 0
        score[~train] = X[~train] @ strength / np.linalg.norm(strength)
    return score


def trial(
    markers: int, kept: int, count: int, subjects: int, rng: np.random.Generator
) -> Iterator[Reading]:
    time, censoring = rng.exponential(size=subjects), rng.exponential(2, subjects)
    y, folds = (
        sr.Surv.right(np.minimum(time, censoring), time <= censoring),
        np.arange(subjects) % count,
    )
    score = out_of_fold(rng.standard_normal((subjects, markers)), y, kept, folds)
    risk = -np.expm1(-HORIZON * np.exp(0.5 * score))
    # The same risks, dealt at random, are exactly as good.
    risks = {"fitted": risk, "dealt": rng.permutation(risk)}
    results: dict[str, tuple[Any, float]] = {
        "AUC": (sr.auc(y, score, HORIZON, folds=folds), 0.5),
        "Uno's C": (sr.concordance(y, score, tau=HORIZON, folds=folds), 0.5),
        "Calibration slope": (sr.recalibrate(y, risk, HORIZON, folds=folds).slope, 0),
        "Difference in Brier score": (sr.brier(y, risks, HORIZON, folds=folds).contrasts(), 0),
    }
    for name, (result, null) in results.items():
        found = not result.lower.item() <= null <= result.upper.item()
        yield Reading("Default", name, "rejected", found)
