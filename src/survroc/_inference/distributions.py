"""Quantiles and p-values: normal, Student's where an error is itself noisy, and chi-squared."""

from typing import NamedTuple

import numpy as np
import scipy

from survroc._base.types import Floats

# With this many degrees of freedom, F is chi-squared but for rounding.
_MOST_FREEDOM = 1e10


class Student(NamedTuple):
    """Student's t. With infinite `freedom` that is the normal."""

    freedom: Floats

    def quantile(self, tail: Floats | float) -> Floats:
        """The multiple of the error that is exceeded with this chance."""
        reach = np.full(self.freedom.shape, -scipy.special.ndtri(tail))
        noisy = self.freedom < np.inf
        if noisy.any():
            tails = np.broadcast_to(tail, noisy.shape)[noisy]
            # Few values are distinct, and each quantile takes microseconds.
            pairs, place = np.unique(self.freedom[noisy] + 1j * tails, return_inverse=True)
            reach[noisy] = -scipy.special.stdtrit(pairs.real, pairs.imag)[place]
        return reach

    def two_sided(self, ratio: Floats) -> Floats:
        t = np.abs(ratio)
        p, noisy = two_sided(t), self.freedom < np.inf
        p[noisy] = 2 * scipy.special.stdtr(self.freedom[noisy], -t[noisy])
        return p


def two_sided(z: Floats) -> Floats:
    """The chance of a normal value further from 0."""
    return np.asarray(2 * scipy.special.ndtr(-np.abs(z)))


def normal_quantile(level: float) -> float:
    """The multiple of the error that two-sided limits reach."""
    return -float(scipy.special.ndtri((1 - level) / 2))


@np.errstate(all="ignore")
def pooled_test(statistics: Floats, df: Floats) -> tuple[Floats, Floats]:
    """The statistic and its p-value. Arguments have a row for each data set, or a single row.

    Several are combined by the rule D₂ of Li, Meng, Raghunathan and Rubin (1991), which loses much
    power with few imputations. Where estimates and a covariance exist, use `pooled_wald`.
    """
    m, mean, df = len(statistics), statistics.mean(axis=0), df.max(axis=0)
    if m == 1:
        return mean, scipy.special.chdtrc(df, mean)
    increase = (1 + 1 / m) * np.sqrt(statistics).var(axis=0, ddof=1)
    ratio = np.maximum((mean / df - (m + 1) / (m - 1) * increase) / (1 + increase), 0)
    freedom = df ** (-3 / m) * (m - 1) * (1 + 1 / increase) ** 2
    # Older versions of SciPy lose digits of F's tail near that limit.
    limit, tail = scipy.special.chdtrc(df, ratio * df), scipy.special.fdtrc(df, freedom, ratio)
    return ratio * df, np.where(freedom > _MOST_FREEDOM, limit, tail)


def pooled_wald(
    mean: Floats, within: Floats, between: Floats, m: int
) -> tuple[float, float, float]:
    """F, its denominator's degrees of freedom, and the p-value of the test that a vector is 0.

    This is the rule D₁ of Li, Raghunathan and Rubin (1991) for m imputations. The covariance
    `between` them holds the factor 1 + 1/m.
    """
    df, precision = len(mean), np.linalg.inv(within)
    # The share that imputing adds to the variance.
    rise = max(np.trace(between @ precision) / df, 1e-100)
    t, statistic = df * (m - 1), float(mean @ precision @ mean / df / (1 + rise))
    freedom = 4 + (t - 4) * (1 + (1 - 2 / t) / rise) ** 2
    if t <= 4:
        freedom = t * (1 + 1 / df) * (1 + 1 / rise) ** 2 / 2
    freedom = float(min(freedom, _MOST_FREEDOM))
    return statistic, freedom, float(scipy.special.fdtrc(df, freedom, statistic))


def rao_scott(squares: float, deviations: Floats) -> tuple[float, float]:
    """A sum of squares as chi-squared, and its degrees of freedom, by matching two moments.

    The inner products of `deviations` are the covariances of the terms that were squared.
    """
    covariance = deviations @ deviations.T
    mean, half_variance = np.trace(covariance), np.square(covariance).sum()
    return squares * mean / half_variance, mean**2 / half_variance
