"""The p-value of a chi-squared statistic, or of those of several imputed data sets."""

import numpy as np

from survroc._base.types import Floats


@np.errstate(all="ignore")
def pooled_test(statistics: Floats, df: Floats) -> tuple[Floats, Floats]:
    """The statistic and its p-value. Arguments have a row for each data set, or a single row.

    Several are combined by the rule D₂ of Li, Meng, Raghunathan and Rubin (1991).
    """
    from scipy import special

    m, mean, df = len(statistics), statistics.mean(axis=0), df.max(axis=0)
    if m == 1:
        return mean, special.chdtrc(df, mean)
    increase = (1 + 1 / m) * np.sqrt(statistics).var(axis=0, ddof=1)
    ratio = np.maximum((mean / df - (m + 1) / (m - 1) * increase) / (1 + increase), 0)
    freedom = df ** (-3 / m) * (m - 1) * (1 + 1 / increase) ** 2
    # With so many degrees of freedom, F is chi-squared over its df.
    settled = freedom > 1e9
    p = np.where(settled, special.chdtrc(df, ratio * df), special.fdtrc(df, freedom, ratio))
    return ratio * df, p


def rao_scott(squares: float, deviations: Floats) -> tuple[float, float]:
    """A sum of squares as chi-squared, and its degrees of freedom, by matching two moments.

    The inner products of `deviations` are the covariances of the terms that were squared.
    """
    covariance = deviations @ deviations.T
    mean, half_variance = np.trace(covariance), np.square(covariance).sum()
    return squares * mean / half_variance, mean**2 / half_variance
