"""The level and power of a cross-validation's permutation test, and of its risk groups' test."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import survroc as sr
from validity.cross_validation import HORIZON, ten_best
from validity.simulation import Reading, Row, simulate

# With 19 permutations, p ≤ 0.05 is a test of exactly 5%.
PERMUTATIONS, MARKERS = 19, 200


def rows(effort: float) -> Iterator[Row]:
    for name, effect, cohorts in (("all noise", 0.0, 300), ("5 real", 0.6, 30)):
        setting = f"The 10 best of {MARKERS} markers, {name}"
        yield from simulate(partial(trial, effect), setting, 120, cohorts * effort)


def trial(effect: float, subjects: int, rng: np.random.Generator) -> Iterator[Reading]:
    X = rng.standard_normal((subjects, MARKERS))
    time, censoring = (
        rng.exponential(np.exp(-effect * X[:, :5].sum(1))),
        rng.exponential(2, subjects),
    )
    y = sr.Surv.right(np.minimum(time, censoring), time <= censoring)
    validate = partial(sr.cross_validate, ten_best, X, y, HORIZON, seed=int(rng.integers(2**32)))
    tested = validate(repeats=1, permutations=PERMUTATIONS)
    p_values = {
        ("Permutation", "AUC"): tested.p_value.item(),
        ("Permutation", "Log-rank test"): tested.risk_groups(groups=2).p_value,
        ("Default", "Log-rank test"): validate().risk_groups(groups=2).p_value,
    }
    for (method, measure), p in p_values.items():
        yield Reading(method, measure, "rejected", p <= 0.05)
