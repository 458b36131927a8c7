"""Simulated cohorts: a normal score, hazard exp(score), and about 40% censored."""

from dataclasses import dataclass

import numpy as np

import survroc as sr


@dataclass
class Cohort:
    time: np.ndarray
    event: np.ndarray
    score: np.ndarray
    covariate: np.ndarray

    @property
    def surv(self):
        """Built anew each time, so that validation is inside every timed call."""
        return sr.Surv.right(self.time, self.event)

    def horizons(self, count):
        # Off the grid of times, where the peers treat an event at the horizon differently.
        return np.linspace(0.15, 1.2, count) + 1e-7

    def risk(self, horizons):
        return -np.expm1(-np.multiply.outer(np.exp(self.score), horizons))

    def floor(self):
        return np.argsort(self.time), np.argsort(self.score)


def _with_signal(cohort, rng, shape):
    return (rng.normal(size=shape) + 0.5 * cohort.score[:, None]).round(4)


# Marker matrices as real files have them.
MARKERS = {
    "rounded": lambda cohort, rng, shape: rng.normal(size=shape).round(4),
    "counts": lambda cohort, rng, shape: rng.negative_binomial(2, 0.05, shape).astype(float),
    "sparse": lambda cohort, rng, shape: rng.poisson(0.1, shape).astype(float),
    "all with signal": _with_signal,
}


def simulate(size, tied=False):
    rng = np.random.default_rng(size)
    score, covariate = rng.normal(size=(2, size))
    event_time, censoring_time = rng.exponential(np.exp(-score)), rng.exponential(1.5, size)
    time = np.minimum(event_time, censoring_time)
    if tied:
        # No censoring shares an event's time, since the peers differ on which comes first.
        time = np.ceil(time * 20) / 20 + 0.01 * (censoring_time < event_time)
        score = score.round(1)
    return Cohort(time, event_time <= censoring_time, score, covariate)
