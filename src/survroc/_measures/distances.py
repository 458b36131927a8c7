"""How far a fitted calibration curve lies from the risks: the ICI, E50 and E90.

Noise can only add to a distance, so near perfect calibration an estimate is biased upwards and far
from normal. The limits are therefore the true distances that could have given the estimate, found
by simulating the curve's coefficients.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from survroc._base.types import Array, Floats
from survroc._measures.measure import ByUnit, Value
from survroc._weights.weights import Weights

SHARES = np.array([0.5, 0.9])
# The simulation's subjects, its draws, and the multiples of the fitted gaps that it takes as true.
_POINTS, _DRAWS, _MULTIPLES = 50, 256, 9
_CANDIDATES = 401


def weighted_quantiles(ascending: Floats, passed: Floats, shares: Floats) -> Floats:
    """`passed` is the running sum of the weights. Between two values, this is their midpoint."""
    sides = (passed.searchsorted(shares * passed[-1] * (1 + side)) for side in (-1e-12, 1e-12))
    return np.asarray(sum(ascending.take(places, mode="clip") for places in sides) / 2)


class Coefficients(NamedTuple):
    """A regression's influences, and the covariance that those leave out, each on demand."""

    influence: Callable[[], Floats]
    hidden: Callable[[], Floats]

    def combined(self, estimate: Floats, by: Floats) -> Value:
        """Estimates that are linear in the coefficients, with a row of `by` for each."""

        def widening(by_unit: ByUnit, level: float) -> Floats:
            moved = by_unit(self.influence())
            seen = (by @ (moved @ moved.T) * by).sum(axis=1)
            hidden = (by @ self.hidden() * by).sum(axis=1)
            return np.tile(np.sqrt(1 + hidden / seen), (2, 1)).T

        return Value(estimate, lambda rows: by[rows] @ self.influence(), widening=widening)


def distances(
    gap: Floats, slopes: Floats, coefficients: Coefficients, weights: Weights, by_risk: Array
) -> Value:
    """The mean, median and 90th percentile of |gap|.

    `slopes` holds the gaps' derivatives in each coefficient, and `by_risk` orders the subjects.
    """
    weight = weights.subject[0]
    size, total = np.abs(gap), weight.sum()
    if weight.min() == weight.max():
        ascending, passed = np.sort(size), np.arange(1.0, len(size) + 1)
    else:
        order = size.argsort()
        ascending, passed = size.take(order), weight.take(order).cumsum()
    estimate = np.append(size @ weight / total, weighted_quantiles(ascending, passed, SHARES))

    @cache
    def derivatives() -> tuple[Floats, Floats]:
        """In the coefficients, and directly in the subjects' weights."""
        signed = np.copysign(weight, gap)
        in_coefficients, direct = [slopes @ signed / total], [size - estimate[0]]
        # A quantile moves in steps, so its derivatives are those of the subjects around it.
        reach = np.sqrt(SHARES * (1 - SHARES)) * np.count_nonzero(weight) ** (-1 / 3)
        for share, value, half in zip(SHARES, estimate[1:], reach, strict=True):
            low, high = weighted_quantiles(ascending, passed, share + np.array([-half, half]))
            near, below = (size >= low) & (size <= high), size <= value
            in_coefficients.append(slopes @ (signed * near) / (weight @ near))
            direct.append((weight @ below / total - below) * ((high - low) / (2 * half)))
        d_subject = np.array(direct) * (weight / total)
        if weights.cohort.entry is not None:  # Only then does censoring act on these weights.
            none = np.zeros(d_subject.shape)
            d_subject = weights.influence(none, none, d_subject)
        return np.array(in_coefficients), d_subject

    def influence(rows: slice) -> Floats:
        in_coefficients, direct = derivatives()
        return in_coefficients[rows] @ coefficients.influence() + direct[rows]

    def widening(by_unit: ByUnit, level: float) -> Floats:
        middles = (np.arange(_POINTS) + 0.5) * (total / _POINTS)
        typical = by_risk.take(weight.take(by_risk).cumsum().searchsorted(middles))
        moved = by_unit(coefficients.influence())
        variances, axes = np.linalg.eigh(moved @ moved.T + coefficients.hidden())
        root = (axes * np.sqrt(variances.clip(0))) @ axes.T
        own = by_unit(derivatives()[1])
        whole = derivatives()[0] @ moved + own
        direct, se = (np.sqrt(np.einsum("kn,kn->k", each, each)) for each in (own, whole))
        reach = _reach(estimate, gap[typical], root @ slopes[:, typical], direct, level)
        return np.asarray(reach / scipy.special.ndtri((1 + level) / 2) / se[:, None])

    return Value(estimate, influence, widening=widening)


def _reach(estimate: Floats, gap: Floats, noise: Floats, direct: Floats, level: float) -> Floats:
    """How far each distance's limits lie below and above it.

    A true distance is kept if it would give an estimate this far from it in more than 1 − `level`
    of cohorts. The true gaps are taken to be a multiple of the fitted ones. Each row of `noise`
    is an independent error in the gaps, and `direct` is the error from the mix of subjects.
    """
    normal = _normals()
    errors = normal[:, 1 : 1 + len(noise)] @ noise
    from_perfect = np.quantile(_summaries(errors), level, axis=0)
    gap = gap if gap.any() else noise[0] * 1e-9
    fitted = np.maximum(_summaries(gap), 1e-6 * from_perfect)
    widest = 1.5 * ((from_perfect + 4 * direct) / fitted).max()
    multiples = np.linspace(max(0, 1 - widest), 1 + widest, _MULTIPLES)[:, None, None]
    truths = multiples * fitted
    found = _summaries(multiples * gap + errors) + multiples * direct * normal[:, :1]
    allowed = np.quantile(np.abs(found - truths), level, axis=1)

    reach = np.empty((len(estimate), 2))
    for k, (own, truth) in enumerate(zip(estimate, truths[:, 0].T, strict=True)):
        shifts = np.linspace(-1, 1, _CANDIDATES) * allowed[:, k].max()
        limit = np.interp(own + shifts, truth, allowed[:, k])
        reach[k] = limit[np.flatnonzero(np.abs(shifts) <= limit)[[0, -1]]]
    return reach


def _summaries(gaps: Floats) -> Floats:
    """The three distances of equally weighted gaps, along the last axis."""
    size, above = np.sort(np.abs(gaps)), (SHARES * _POINTS).round().astype(int)
    quantiles = (size[..., above - 1] + size[..., above]) / 2
    return np.concatenate([size.mean(axis=-1, keepdims=True), quantiles], axis=-1)


@cache
def _normals() -> Floats:
    """Four standard normals for each draw, spread more evenly than random ones would be."""
    steps = np.append(1 / _DRAWS, np.sqrt([2, 3, 5]))
    return np.asarray(scipy.special.ndtri((np.arange(_DRAWS)[:, None] + 0.5) * steps % 1))
