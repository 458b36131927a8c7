"""Repeat a trial on many cohorts, and average its readings with Monte Carlo errors."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np


class Reading(NamedTuple):
    """One cohort's value of a statistic, such as "coverage". It is NaN if there was no answer."""

    method: str
    measure: str
    statistic: str
    value: float


class Row(NamedTuple):
    """A mean with its Monte Carlo error. `cohorts` counts those that gave an answer."""

    setting: str
    subjects: int
    method: str
    measure: str
    statistic: str
    value: float
    error: float
    cohorts: int


Trial = Callable[[int, np.random.Generator], Iterable[Reading]]


def simulate(trial: Trial, setting: str, subjects: int, cohorts: float) -> Iterator[Row]:
    """Each cohort has its own seed, so a longer run extends a shorter one."""
    values = defaultdict(list)
    for cohort in range(max(round(cohorts), 2)):
        rng = np.random.default_rng([zlib.crc32(setting.encode()), subjects, cohort])
        for reading in trial(subjects, rng):
            values[reading[:-1]].append(reading.value)
    for labels, readings in values.items():
        answers = np.array(readings, float)
        answers = answers[~np.isnan(answers)]
        if len(answers) > 1:
            error = answers.std(ddof=1) / np.sqrt(len(answers))
            yield Row(setting, subjects, *labels, answers.mean(), error, len(answers))


def in_each_setting(
    trial: Callable[..., Iterable[Reading]],
    settings: Mapping[str, Any],
    cohorts: Mapping[int, int],
    effort: float,
) -> Iterator[Row]:
    """`trial` takes a setting first. `cohorts` gives their number for each number of subjects."""
    for subjects, count in cohorts.items():
        for name, setting in settings.items():
            yield from simulate(partial(trial, setting), name, subjects, count * effort)


class Interval(NamedTuple):
    estimate: Any
    lower: Any
    upper: Any


def against(truth: Any, result: Any, method: str, measure: str, cell: int = 0) -> Iterator[Reading]:
    """The bias, coverage and width of a result that has `estimate`, `lower` and `upper`.

    `cell` counts along the flattened result.
    """
    estimate, lower, upper = (np.ravel(getattr(result, name))[cell] for name in Interval._fields)
    yield Reading(method, measure, "bias", estimate - truth)
    covers = np.nan if np.isnan(estimate) else lower <= truth <= upper
    yield Reading(method, measure, "coverage", covers)
    yield Reading(method, measure, "width", upper - lower)
