"""The calibration summary from its definition, by Fisher scoring on one row for each outcome."""

import numpy as np

from tests.reference import brute


def regression(case, non_case, X, offset=0):
    weight = case + non_case
    y, beta = np.divide(case, weight, out=np.zeros(len(case)), where=weight > 0), np.zeros(len(X))
    for _ in range(500):
        hazard = np.exp(beta @ X + offset)
        mean, slope = -np.expm1(-hazard), hazard * np.exp(-hazard)
        variance = mean * np.exp(-hazard)
        information = (X * weight * slope**2 / variance) @ X.T
        step = np.linalg.solve(information, X @ (weight * (y - mean) * slope / variance))
        beta = beta + step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-14:
            break
    return beta


def quantile(values, w, share):
    """The midpoint of the values that have at most this share below and the rest above."""
    below, above = (w @ (side * (values[:, None] - values) > 0) / w.sum() for side in (-1, 1))
    fits = values[(below <= share + 1e-12) & (above <= 1 - share + 1e-12) & (w > 0)]
    return (fits.min() + fits.max()) / 2


def link(risk):
    return np.log(-np.log(1 - risk))


def knots(risk, w):
    return link(np.array([quantile(risk, w, share) for share in (0.1, 0.5, 0.9)]))


def spline(z, knots):
    """Harrell's restricted cubic spline."""
    a, b, c = knots
    first, second, third = (np.maximum(z - knot, 0) ** 3 for knot in knots)
    bend = first - second * (c - a) / (c - b) + third * (b - a) / (c - b)
    return np.array([z**0, z, bend / (c - a) ** 2])


def summary(time, status, risk, w, G, horizon, knots, grid=()):
    """The six measures, and then the smooth curve at each risk of `grid`."""
    case, non_case = brute.ipcw(time, status, w, G, horizon)
    everyone, z = w if G.entry is None else case + non_case, link(risk)
    X = spline(z, knots)
    beta = regression(case, non_case, X)
    gap = np.abs(1 - np.exp(-np.exp(beta @ X)) - risk)
    return [
        brute.observed_expected(time, status, risk, w, G, horizon),
        regression(case, non_case, X[:1], z)[0],
        regression(case, non_case, X[:2])[1],
        np.average(gap, weights=everyone),
        quantile(gap, everyone, 0.5),
        quantile(gap, everyone, 0.9),
        *(1 - np.exp(-np.exp(beta @ spline(link(np.asarray(grid)), knots)))),
    ]
