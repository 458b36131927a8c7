"""Limits that hold at all horizons at once: the quantile of the largest |Z| over horizons."""

import numpy as np

from survroc._base import limits
from survroc._base.types import Floats
from survroc._inference.analysis import Analysis
from survroc._inference.reference import normal_quantile
from survroc._inference.sampling import Sampling

# Deviations are summed in this many random pools. That keeps their correlations to within about
# 0.02, and keeps memory from growing with subjects × horizons.
_POOLS = 2048
_SIMULATIONS, _AT_ONCE = 20_000, 500


def critical_values(analysis: Analysis, sampling: Sampling, se: Floats) -> Floats:
    """For each row, the multiple of its errors that covers every horizon."""
    limits.BAND_CELLS.check(se.size)

    def pooled(h: int) -> Floats:
        return np.concatenate([_pool(sampling.deviations(draws)) for draws in sampling.draws(h)])

    deviations = np.stack(analysis.each(pooled, se.shape[1]), axis=1)
    pairs = zip(deviations, se, strict=True)
    return np.array([[_quantile(each[errors > 0], analysis.level)] for each, errors in pairs])


def _pool(deviations: Floats) -> Floats:
    units = deviations.shape[1]
    if units <= _POOLS:
        return deviations
    pool = np.random.default_rng(0).integers(_POOLS, size=units)
    return np.array([np.bincount(pool, row, _POOLS) for row in deviations])


def _quantile(deviations: Floats, level: float) -> float:
    pointwise = normal_quantile(level)
    if len(deviations) < 2:
        return pointwise
    root = np.linalg.qr(deviations.T / np.linalg.norm(deviations, axis=1), mode="r")
    rng = np.random.default_rng(0)
    largest = [
        np.abs(rng.standard_normal((_AT_ONCE, len(root))) @ root).max(axis=1)
        for _ in range(_SIMULATIONS // _AT_ONCE)
    ]
    return max(pointwise, float(np.quantile(np.concatenate(largest), level)))
