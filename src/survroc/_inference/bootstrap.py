"""The bootstrap. A replicate is a set of subject weights, so it reuses the sort orders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from survroc._base import limits
from survroc._base.compiled import kernel
from survroc._base.messages import Message
from survroc._base.threads import thread_map
from survroc._base.types import Array, Floats, Rows
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._hazards.cox_fit import ConvergenceError
from survroc._measures.curve import Optimism, Tails
from survroc._measures.measure import Measure, batches
from survroc._weights.study import Study

# A task is a fixed run of replicates with a seed of its own, so the thread count changes nothing.
# Tasks are short, because Ctrl-C waits for those that are running.
_ROWS_PER_TASK = 200_000
_MOST_PER_TASK = 25
BUNDLED_FROM = 10_000
_BUNDLES = 512
# Ranges of the score start at these distances from the sample's cutoff, as shares of all the
# thresholds. They are narrowest close to it, where the replicates' cutoffs fall.
_OFFSETS = np.linspace(-1, 1, 1025) ** 3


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


def resample(
    cohorts: Sequence[Cohort],
    bootstrap: Bootstrap,
    threads: int,
    visit: Callable[[int, list[Floats]], None],
) -> None:
    """Call `visit(replicate, weights)` with each cohort's subject weights in each replicate.

    Units are drawn once for all the cohorts, so that cells which share subjects stay paired.
    """
    units, places = _units(cohorts)
    step = max(1, min(_ROWS_PER_TASK // sum(each.size for each in cohorts), _MOST_PER_TASK))

    @np.errstate(all="ignore")
    def task(start: int) -> None:
        rng = np.random.default_rng([bootstrap.seed, start])
        counts = np.zeros((min(step, bootstrap.replicates - start), units))
        _count(rng.integers(units, size=counts.shape, dtype=np.uint32), counts)
        for b, drawn in enumerate(counts, start):
            own = (drawn if place is None else drawn[place] for place in places)
            visit(b, [c.weight * n if c.weighted else n for c, n in zip(cohorts, own, strict=True)])

    thread_map(task, range(0, bootstrap.replicates, step), threads, "Bootstrap")


@kernel
def _count(draws: Rows, counts: Floats) -> None:
    """`np.bincount` of each row, without holding the GIL."""
    for b in range(len(draws)):
        for unit in draws[b]:
            counts[b, unit] += 1


def _units(cohorts: Sequence[Cohort]) -> tuple[int, list[Array | None]]:
    """How many units have weight, and the place among them of each cohort's subjects."""
    if len(cohorts) == 1:
        return cohorts[0].units, [cohorts[0].place_among_units]
    own = [cohort.take(cohort.subjects.unit.codes) for cohort in cohorts]
    units, place = np.unique(np.concatenate(own), return_inverse=True)
    return len(units), list(np.split(place, np.cumsum([len(each) for each in own])[:-1]))


def replicate(
    studies: Sequence[Study], measure: Measure, rows: int, bootstrap: Bootstrap, threads: int
) -> Floats:
    """The measure's estimates, shaped (studies, rows, horizons, replicates), or NaN."""
    shape = (len(studies), rows, len(studies[0].times), bootstrap.replicates)
    limits.REPLICATE_CELLS.check(int(np.prod(shape)))
    values = np.full(shape, np.nan)

    def visit(b: int, weights: list[Floats]) -> None:
        for c, (study, weight) in enumerate(zip(studies, weights, strict=True)):
            try:
                if len(studies) == 1 or weight.any():
                    values[c, :, :, b] = _estimates(study.reweighted(weight), measure)
            except ConvergenceError:
                continue

    resample([study.cohort for study in studies], bootstrap, threads, visit)
    values[np.isinf(values)] = np.nan
    return values


def _estimates(study: Study, measure: Measure) -> Floats:
    swept = measure.at_every_horizon(study)
    if swept is not None:
        return swept
    found = []
    for h in range(len(study.times)):
        weights = study.weights(h)
        estimate = measure.at(study.scores.at(h), measure.weigh(weights)).estimate
        ended = weights.past_follow_up or weights.fit.gap_before(weights.horizon)
        found.append(estimate * np.nan if ended else estimate)
    return np.column_stack(found)


def lost_replicates(values: Floats) -> Array:
    """A note that counts the NaN along the last axis, or an empty one."""
    text, count = "{lost:,} of {count:,} bootstrap replicates undefined", values.shape[-1]
    lost, place = np.unique(np.isnan(values).sum(axis=-1), return_inverse=True)
    notes = (
        Message("replicates_lost", text, lost=n, count=count) if n else "" for n in lost.tolist()
    )
    return np.asarray(np.fromiter(notes, object)[place.reshape(values.shape[:-1])])


@np.errstate(all="ignore")
def cutoff_replicates(
    study: Study, whole: Tails, optimism: Optimism, bootstrap: Bootstrap, threads: int
) -> Floats:
    """The values of `optimism` for one score and horizon, with a column for each replicate.

    A large cohort is first summed into a table of random bundles of subjects by ranges of the
    score. Resampling the bundles is as valid as resampling their subjects, and its cost does not
    grow with the cohort. The censoring weights are then fixed, which hardly moves such a cutoff.
    """
    rule, curve = optimism.rule, optimism.original
    if np.isnan(curve.sensitivity[0]):
        return np.full((len(curve), bootstrap.replicates), np.nan)
    if study.cohort.size < BUNDLED_FROM:
        return np.asarray(replicate([study], optimism, len(curve), bootstrap, threads)[0, :, 0])

    cohort, score, weights = study.cohort, study.scores.at(0), study.weights(0)
    count = len(whole.thresholds) - 1
    edges = np.unique((rule.choose(whole) + count * _OFFSETS).round().clip(0, count).astype(int))
    ranges = len(edges) - 1
    range_of_rank = np.arange(ranges).repeat(np.diff(edges))

    rng, bundles = np.random.default_rng(bootstrap.seed), min(cohort.units, _BUNDLES)
    bundle = rng.permutation(cohort.units) % bundles
    if cohort.place_among_units is not None:
        bundle = bundle.take(cohort.place_among_units)
    place = bundle * ranges + range_of_rank.take(score.ranks().rank[0])
    roles = [weights.case, weights.control]
    roles += [weights.non_case] * (weights.non_case is not weights.control)
    tables = [np.bincount(place, role[0], bundles * ranges).reshape(bundles, -1) for role in roles]

    values, thresholds = [], whole.thresholds[edges]
    for rows in batches(bootstrap.replicates, ranges):
        drawn = rng.multinomial(bundles, np.full(bundles, 1 / bundles), rows.stop - rows.start)
        for masses in zip(*(drawn.astype(float) @ table for table in tables), strict=True):
            values.append(optimism.of(Tails(thresholds, *masses)))
    return np.column_stack(values)
