"""The bootstrap. A replicate is a set of subject weights, so it reuses the sort orders."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from survroc._base import limits
from survroc._base.threads import thread_map
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.sampling import Sampling
from survroc._measures.statistic import Statistic
from survroc._weights.study import Study

# A task is a fixed run of replicates with a seed of its own, so the thread count changes nothing.
# Tasks are short, because Ctrl-C waits for those that are running.
_ROWS_PER_TASK = 200_000
_MOST_PER_TASK = 25


@dataclass(frozen=True)
class Bootstrap:
    """Resample subjects, or clusters, and refit the censoring model in every replicate.

    The standard error is the standard deviation of the replicates. Replicates in which the
    estimate is undefined are left out, and the result's note counts them.

    Parameters
    ----------
    replicates : int
    seed : int
        A seed gives the same result on any number of threads.
    """

    replicates: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        limits.REPLICATES.check(columns.whole_number(self.replicates, "replicates", 2))
        columns.whole_number(self.seed, "seed", 0)


@dataclass(frozen=True)
class Replicates(Sampling):
    """`values` is shaped (estimates, horizons, replicates), with NaN where undefined."""

    values: Floats

    def draws(self, h: int) -> Iterator[Floats]:
        yield self.values[:, h]

    def deviations(self, draws: Floats) -> Floats:
        defined = ~np.isnan(draws)
        count = defined.sum(axis=1, keepdims=True)
        centred = np.where(defined, draws - np.nansum(draws, axis=1, keepdims=True) / count, 0)
        return np.asarray(centred / np.sqrt(count - 1))


def replicate(
    study: Study, statistic: Statistic, rows: int, bootstrap: Bootstrap, threads: int
) -> Replicates:
    """The statistic, which has `rows` estimates at each horizon, in every replicate."""
    shape = (rows, len(study.times), bootstrap.replicates)
    limits.REPLICATE_CELLS.check(rows * shape[1] * shape[2])
    values = np.full(shape, np.nan)
    step = max(1, min(_ROWS_PER_TASK // study.cohort.size, _MOST_PER_TASK))

    @np.errstate(all="ignore")
    def task(start: int) -> None:
        weights = resampled_weights(study.cohort, np.random.default_rng([bootstrap.seed, start]))
        for b in range(start, min(start + step, bootstrap.replicates)):
            try:
                values[:, :, b] = _estimates(study.reweighted(next(weights)), statistic)
            except ConvergenceError:
                continue

    thread_map(task, range(0, bootstrap.replicates, step), threads, "Bootstrap")
    values[np.isinf(values)] = np.nan
    return Replicates(values)


def resampled_weights(cohort: Cohort, rng: np.random.Generator) -> Iterator[Floats]:
    """Subject weights times the number of times that each unit is drawn, without end."""
    place = cohort.place_among_units
    while True:
        counts = np.bincount(rng.integers(cohort.units, size=cohort.units), minlength=cohort.units)
        yield cohort.weight * (counts if place is None else counts[place])


def _estimates(study: Study, statistic: Statistic) -> Floats:
    swept = statistic.at_every_horizon(study)
    if swept is not None:
        return swept
    columns = []
    for h in range(len(study.times)):
        groups = study.groups(h)
        estimate = statistic.evaluate(study.scores.at(h), groups).estimate
        columns.append(estimate * np.nan if groups.past_follow_up else estimate)
    return np.column_stack(columns)
