"""The far tail of a sum of independent draws, by a saddlepoint approximation.

U is the statistic of `rank_test`: the weighted sum, over events, of the subject's marker rank less
the mean rank at risk. Under the null, each event is a random draw from its risk set.

The normal curve understates the tail of U when events are few and high values are rare. But U is a
sum of independent draws, so its cumulant generating function K(θ) = log E exp(θU) is the sum of
theirs. Multiplying the density by exp(θU − K(θ)) *tilts* it, and moves its mean to K'(θ). The
saddlepoint is the θ that moves the mean to the observed u. A normal curve is accurate at the centre
of the tilted law, and undoing the tilt gives Barndorff-Nielsen's normal deviate

    r* = w + log(v / w) / w,   with w = √(2 (θu − K(θ))) and v = θ √K''(θ).

If U moves in steps of length s, the observed step belongs wholly to the tail. So u is taken half a
step nearer to 0, and the θ in v becomes 2 sinh(θs / 2) / s.

For example, a tenth of those at risk carry a mutation, and so do 3 of the 5 with an event. U counts
carriers less the 0.5 expected, so K(θ) = 5 log(0.9 + 0.1 exp θ) − 0.5 θ. The observed U is 2.5 and
s = 1, so half a step back gives u = 2.
The saddlepoint is θ = log 9, where K = 1.840 and K'' = 1.25. So w = 2.260, v = 2.981 and
r* = 2.383, whose tail is 0.0086. The exact binomial tail is also 0.0086. The normal curve, at the
same u = 2, gives 0.0014.

To make K quick, a marker's ranks are put in bins, and those in a bin are taken as normal, with
their own mean and variance. Events with similar weights and risk sets make up a *class* of
identical draws. The law is then adjusted to have U's variance. Normal *noise* is added to U for the
extra variance from unequal subject weights. Near the centre, the normal curve is used instead.
"""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from survroc._base.compiled import always_compiled, kernel, summing_kernel, unsigned
from survroc._base.types import Array, Floats, Rows

# Bins narrow towards both ends, since a few cases in a far tail sit at the last ranks.
_BINS = 17
_LOWER_EDGES = ((np.arange(_BINS // 2 + 1) * 2 / _BINS) ** 2 - 1) / 2
_EDGES = np.append(_LOWER_EDGES, -_LOWER_EDGES[::-1])
_COUNT, _MEAN, _VARIANCE = range(3)  # What is known of the ranks in a bin.
# Nearer than this many standard deviations (p above 0.13), the normal curve serves.
_TAIL_FROM = 1.5
_MOST_STEPS, _CONVERGED = 60, 1e-2
# A tail is long if tilting towards it raises the variance by this share.
_LONG_TAIL = 0.5
# This share of the variance is added as noise, so that a saddlepoint always exists.
_LEAST_NOISE = 1e-4


class Classes(NamedTuple):
    """Each class's number of draws, their weight, and each subject's chance of being drawn."""

    draws: Floats
    weight: Floats
    chance: Array


class _Law(NamedTuple):
    """The law of one marker's U. `chance` is shaped (classes, bins)."""

    draws: Floats
    weight: Floats
    chance: Floats
    class_mean: Floats
    bin_mean: Floats
    bin_variance: Floats


class Tails:
    """The tails of U for some markers. `order` lists each one's subjects by `rank`."""

    def __init__(self, order: Rows, rank: Floats) -> None:
        # A marker is binned when it first needs to be, and once for all horizons.
        runs, bins = np.empty((*order.shape, 2), np.uint32), np.zeros((len(rank), 3, _BINS))
        self._markers = order, rank, runs, bins

    def deviates(
        self, classes: Classes, u: Floats, step: Floats, variance: Floats, noise: Floats
    ) -> Floats:
        """For each marker, the normal deviate whose tail is the chance that U + noise is beyond u.

        `variance` is U's own, and `noise` the noise's.
        """
        side, distance = np.sign(u), np.maximum(np.abs(u) - step / 2, 0)
        z, count = distance / np.sqrt(variance + noise), len(classes.draws)
        observed = np.column_stack([side, distance, step, variance, noise])
        scratch = np.empty((count, _BINS)), np.empty(count)
        _in_far_tails(self._markers, classes, observed, scratch, z)
        return np.asarray(side * z)


@always_compiled
def _in_far_tails(
    markers: tuple[Rows, Floats, Rows, Floats],
    classes: Classes,
    observed: Floats,
    scratch: tuple[Floats, Floats],
    z: Floats,
) -> None:
    order, rank, runs, bins = markers
    for k in range(len(z)):
        if z[k] > _TAIL_FROM:
            if not bins[k].any():
                _bin(order[k], rank[k], runs[k], bins[k])
            law = _Law(classes.draws, classes.weight, *scratch, bins[k, _MEAN], bins[k, _VARIANCE])
            _tabulate(order[k], runs[k], classes.chance, law)
            side, distance, step, variance, noise = observed[k]
            z[k] = _r_star(law, side, distance, step, variance, noise)


@summing_kernel
def _bin(order: Rows, rank: Floats, runs: Rows, bins: Floats) -> None:
    """Cut `order` into runs, each with its end and its bin. Every stratum has runs of its own."""
    count, mean, variance = bins[_COUNT], bins[_MEAN], bins[_VARIANCE]
    stop = run = 0
    while stop < len(order):
        start, b = stop, 0
        while rank[order[start]] >= _EDGES[b + 1]:
            b += 1
        low, high, total, squares = _EDGES[b], _EDGES[b + 1], 0.0, 0.0
        for j in order[start:]:
            if not low <= rank[j] < high:
                break
            stop, total, squares = stop + 1, total + rank[j], squares + rank[j] * rank[j]
        runs[run, 0], runs[run, 1] = stop, b
        run += 1
        count[b] += stop - start
        mean[b] += total
        variance[b] += squares
    for b in range(_BINS):
        mean[b] /= max(count[b], 1)
        variance[b] = max(variance[b] / max(count[b], 1) - mean[b] * mean[b], 0)


@summing_kernel
def _tabulate(order: Rows, runs: Rows, chance: Array, law: _Law) -> None:
    """Fill in each class's chance of drawing from each bin, and its mean."""
    law.chance[:] = 0.0
    start = unsigned(0)
    for stop, b in runs:
        for c in range(len(chance)):
            in_run = 0.0
            for i in range(start, unsigned(stop)):
                in_run += chance[c, order[i]]
            law.chance[c, b] += in_run
        start = unsigned(stop)
        if start == len(order):
            break
    for c in range(len(chance)):
        total, law.class_mean[c] = law.chance[c].sum(), 0.0  # It comes to 1, but for rounding.
        for b in range(_BINS):
            law.chance[c, b] /= total
            law.class_mean[c] += law.chance[c, b] * law.bin_mean[b]


@kernel
def _moments(law: _Law) -> tuple[float, float]:
    """The second and third central moments of U."""
    second = third = 0.0
    for c in range(len(law.draws)):
        for b in range(_BINS):
            count, weight = law.draws[c] * law.chance[c, b], law.weight[c]
            mean = weight * (law.bin_mean[b] - law.class_mean[c])
            second += count * (mean * mean + weight * weight * law.bin_variance[b])
            third += count * mean * mean * mean
    return second, third


@kernel
def _cumulants(law: _Law, theta: float) -> tuple[float, float, float]:
    """K(θ), K'(θ) and K''(θ). Tilting a normal bin by t moves its mean by t times its variance."""
    value = slope = curvature = 0.0
    for c in range(len(law.draws)):
        draws, weight, chance = law.draws[c], law.weight[c], law.chance[c]
        tilt, top = theta * weight, -np.inf  # Exponents count from the largest, lest they overflow.
        for b in range(_BINS):
            if chance[b] > 0:
                top = max(top, tilt * (law.bin_mean[b] + tilt * law.bin_variance[b] / 2))
        total = first = second = 0.0
        for b in range(_BINS):
            if chance[b] > 0:
                shift = tilt * law.bin_variance[b]
                mass = chance[b] * exp(tilt * (law.bin_mean[b] + shift / 2) - top)
                mean = law.bin_mean[b] + shift - law.class_mean[c]
                total += mass
                first += mass * mean
                second += mass * (mean * mean + law.bin_variance[b])
        mean = first / total
        value += draws * (log(total) + top - tilt * law.class_mean[c])
        slope += draws * weight * mean
        curvature += draws * weight * weight * (second / total - mean * mean)
    return value, slope, curvature


@kernel
def _r_star(
    law: _Law, side: float, distance: float, step: float, variance: float, noise: float
) -> float:
    """r* for `side` × U plus the noise, at `distance` from 0."""
    pooled, third = _moments(law)
    # A class merges risk sets, so the law's variance is too large by the spread between them. Two
    # cures give the right variance. A long tail gets fewer draws of the same size, which keeps it
    # heavy. A short tail gets more draws, each smaller by as much, which keeps its end in place.
    kept = min(variance / pooled, 1)
    long_tail = side * third * distance > _LONG_TAIL * pooled * variance
    scale = side * (1 if long_tail else kept)
    draws = kept / (scale * scale)
    noise += max(variance - pooled, _LEAST_NOISE * variance)

    # Newton's method on K'(θ) = distance, bisecting whenever it would leave the known bounds.
    low, high, theta = 0.0, np.inf, distance / (kept * pooled + noise)
    half_w_squared = curvature = 0.0
    for _ in range(_MOST_STEPS):
        value, slope, curvature = _cumulants(law, scale * theta)
        short = distance - draws * scale * slope - noise * theta
        curvature = kept * curvature + noise
        move = short / curvature
        # The last term is what the next move would gain, so a rough θ is enough.
        half_w_squared = theta * (distance - noise * theta / 2) - draws * value + short * move / 2
        if abs(move) < _CONVERGED * theta:
            theta += move
            break
        low, high = (theta, high) if short > 0 else (low, theta)
        theta = min(theta + move, 3 * theta) if low < theta + move < high else (low + high) / 2
    w = sqrt(2 * half_w_squared)
    log_v = theta * step / 2 + log((1 - exp(-theta * step)) / step) + log(curvature) / 2
    return max(w + (log_v - log(w)) / w, 0)
