"""Limits that hold at all horizons and landmarks at once: the quantile of the largest |Z|."""

import numpy as np

from survroc._base import limits
from survroc._base.types import Array, Floats
from survroc._inference.freedom import normal_quantile, two_sided
from survroc._inference.ledger import ROUNDING, Ledger

# Deviations are summed in this many random buckets. That keeps their correlations to within about
# 0.02, and keeps memory from growing with subjects × horizons.
_BUCKETS = 2048
_SIMULATIONS, _AT_ONCE = 20_000, 500


def simultaneous_tails(of: Ledger) -> Floats:
    """For each row, the chance of passing each limit that gives its band the ledger's level."""
    limits.BAND_CELLS.check(of.se.size)
    return two_sided(_critical_values(of)) / 2


def _critical_values(of: Ledger) -> Floats:
    if of.members:
        return np.asarray(np.mean([_critical_values(each) for each in of.members], axis=0))
    assert of.sampling
    cells = of.sampling.cells
    of_subjects = of.analysis.spec.inference == "influence" and not of.analysis.study.cohort.cluster
    place = (
        _ranks_by_data(of)
        if of_subjects
        else np.arange(1 + max(cell.units.max() for cell in cells))
    )
    width = min(len(place), _BUCKETS)
    bucket = np.random.default_rng(0).permutation(len(place)).take(place) % width

    def summed(deviations: Floats, own: Array) -> Floats:
        own = bucket.take(own)
        return np.array([np.bincount(own, row, width) for row in deviations])

    deviations = of.sampling.reduce(summed, of.analysis.each).reshape(*of.se.shape, width)
    moves = (np.linalg.norm(deviations, axis=-1) > ROUNDING) & (of.se > 0)
    band = of.rows_by("landmark")
    sets = np.split(band.rows, band.starts[1:-1])
    critical = [_quantile(deviations[rows][moves[rows]], of.level) for rows in sets]
    return np.array(critical)[band.codes, None]


def _ranks_by_data(of: Ledger) -> Array:
    """Number the subjects by their own data, so that the order of the rows changes no bucket."""
    key = np.zeros(of.analysis.study.cohort.subjects.size)
    for study in of.analysis.studies:
        cohort = study.cohort
        for column in (cohort.time, cohort.status, cohort.weight, *study.scores.at(0).values):
            key[cohort.order] = np.sin(3 * key[cohort.order] + np.arctan(column))
    return key.argsort().argsort()


def _quantile(deviations: Floats, level: float) -> float:
    pointwise = normal_quantile(level)
    if len(deviations) < 2:
        return pointwise
    root = np.linalg.qr(deviations.T / np.linalg.norm(deviations, axis=1), mode="r")
    rng = np.random.default_rng(0)
    largest = [
        np.abs(np.transpose(root) @ rng.standard_normal((_AT_ONCE, len(root))).T).max(axis=0)
        for _ in range(_SIMULATIONS // _AT_ONCE)
    ]
    return max(pointwise, float(np.quantile(np.concatenate(largest), level)))
