"""Repeat one measure on many cohorts, and summarise it with Monte Carlo errors."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import survroc as sr
from validity.population import Population, Sample


class Reading(NamedTuple):
    """One cohort's estimate minus the truth, and whether its interval covers (or a flag is up)."""

    error: float
    hit: float


class Summary(NamedTuple):
    """Bias and hit rate among the cohorts that gave an answer, and the share that gave none."""

    bias: float
    bias_error: float
    rate: float
    rate_error: float
    undefined: float


class Trial(NamedTuple):
    """What a measure is given: a cohort, the population behind it, and the model for G."""

    population: Population
    sample: Sample
    surv: sr.Surv
    censoring: Any


Measure = Callable[[Trial], dict[str, Reading]]
Summaries = dict[str, Summary]


@dataclass(frozen=True)
class Setting:
    name: str
    population: Population
    cox: bool = False
    common_end: bool = False

    def trial(self, size: int, rng: np.random.Generator) -> Trial:
        sample = self.population.draw(size, rng)
        if self.population.competing:
            surv = sr.Surv.competing(sample.time, sample.status, cause=1)
        else:
            surv = sr.Surv.right(sample.time, sample.status)
        # Naming the score keeps the model right when only its blurred copies are evaluated.
        cox = sr.CoxCensoring(sample.score, include_scores=False, common_end=self.common_end)
        return Trial(self.population, sample, surv, cox if self.cox else sr.KaplanMeier())


@dataclass(frozen=True)
class Cell:
    """Cells with one population, size and seed see the same cohorts."""

    setting: Setting
    size: int
    measure: Measure

    def run(self, replicates: int, seed: int = 0) -> Summaries:
        population = zlib.crc32(repr(self.setting.population).encode())
        rng = np.random.default_rng([seed, population, self.size])
        readings = [self.measure(self.setting.trial(self.size, rng)) for _ in range(replicates)]
        return {label: _summarise([each[label] for each in readings]) for label in readings[0]}


def _summarise(readings: list[Reading]) -> Summary:
    errors, hits = np.array(readings, float).T
    undefined = float(np.mean(np.isnan(errors) & np.isnan(hits)))
    return Summary(*_mean(errors), *_mean(hits), undefined)


def _mean(values: Any) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return np.nan, np.nan
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))
