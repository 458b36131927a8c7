"""Meta-analysis and Rubin's rules, from their textbook formulas, on the scale that is given."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats


class Pooled(NamedTuple):
    estimate: float
    se: float
    freedom: float

    def limits(self, level=0.95):
        return stats.t.interval(level, self.freedom, self.estimate, self.se)


def between_variance(estimates, variances):
    """REML, by a search of the restricted likelihood itself."""

    def deviance(between):
        precision = 1 / (variances + between)
        residuals = estimates - np.average(estimates, weights=precision)
        return np.log(precision.sum()) - np.log(precision).sum() + precision @ residuals**2

    grid = np.linspace(0, 2 * np.ptp(estimates), 2001) ** 2
    best = np.argmin([deviance(each) for each in grid])
    bounds = grid[max(best - 1, 0)], grid[best + 1]
    return optimize.minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-13}).x


def hartung_knapp(estimates, variances, floor=True):
    precision = 1 / (variances + between_variance(estimates, variances))
    mean, freedom = np.average(estimates, weights=precision), len(estimates) - 1
    spread = np.average((estimates - mean) ** 2, weights=precision)
    fixed_effect = floor / np.sum(1 / variances)
    return Pooled(mean, np.sqrt(max(spread / freedom, fixed_effect)), freedom)


def rubin(estimates, variances):
    count = len(estimates)
    between = (1 + 1 / count) * np.var(estimates, ddof=1)
    total = np.mean(variances) + between
    return Pooled(np.mean(estimates), np.sqrt(total), (count - 1) * (total / between) ** 2)
