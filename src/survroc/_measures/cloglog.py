"""Weighted regression of being a case, with the link log(−log(1 − risk))."""

from typing import NamedTuple

import numpy as np

from survroc._base.types import Array, Floats
from survroc._weights.weights import Weights

_MOST_STEPS, _MOST_HALVINGS = 60, 40
# Newton's method squares its error, so a step this small leaves only rounding.
_CONVERGED = 1e-8
# The hazard exp(η) neither overflows nor vanishes within this range of η.
_LARGEST = 600.0
_MOST_LEVERAGE = 0.9


def cloglog(risk: Floats) -> Floats:
    return np.asarray(np.log(-np.log1p(-risk)))


def to_risk(linear: Floats) -> Floats:
    return np.asarray(-np.expm1(-_hazard(linear)))


def risk_slope(linear: Floats) -> Floats:
    """The derivative of `to_risk`."""
    hazard = _hazard(linear)
    return np.asarray(hazard * np.exp(-hazard))


def _hazard(linear: Floats) -> Floats:
    hazard = linear.clip(-_LARGEST, _LARGEST)
    return np.asarray(np.exp(hazard, out=hazard))


class Fit(NamedTuple):
    """`slope` and `curvature` are those of each observed subject's log likelihood in its own η."""

    coefficients: Floats
    terms: Floats
    slope: Floats
    curvature: Floats
    information: Floats


class Outcomes:
    """The subjects whose outcome by the horizon is known: the cases, and then the non-cases."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        case, non_case = weights.case[0], weights.non_case[0]
        self.cases, self.non_cases = np.flatnonzero(case > 0), np.flatnonzero(non_case > 0)
        self.rows: Array = np.append(self.cases, self.non_cases)
        self._weight = np.append(case.take(self.cases), non_case.take(self.non_cases))

    def overlap(self, values: Floats) -> bool:
        """False if some threshold puts all the cases on one side and the non-cases on the other."""
        case, non_case = values.take(self.cases), values.take(self.non_cases)
        both = len(case) > 0 and len(non_case) > 0
        return both and bool(case.min() < non_case.max() and non_case.min() < case.max())

    def fit(self, terms: Floats, start: Floats, offset: Floats | float = 0.0) -> Fit | None:
        """Maximise the likelihood by Newton's method. None if it has no maximum.

        `terms` is shaped (coefficients, observed subjects).
        """
        coefficients = start
        likelihood, slope, curvature = self._derivatives(coefficients @ terms + offset)
        for _ in range(_MOST_STEPS):
            information = (terms * curvature) @ terms.T
            try:
                step = np.linalg.solve(information, terms @ slope)
            except np.linalg.LinAlgError:
                return None
            if np.abs(step).max() < _CONVERGED:
                return Fit(coefficients + step, terms, slope, curvature, information)
            for _ in range(_MOST_HALVINGS):
                found = self._derivatives((coefficients + step) @ terms + offset)
                if found[0] >= likelihood * (1 + 1e-12):
                    break
                step = step / 2
            else:
                return None
            coefficients, (likelihood, slope, curvature) = coefficients + step, found
        return None

    def influence(self, fit: Fit, rows: slice = slice(None)) -> Floats:
        """The derivatives of the coefficients in each log subject weight."""
        moved, count = np.linalg.pinv(fit.information)[rows] @ fit.terms, len(self.cases)
        moved *= fit.slope
        d_case, d_non_case = np.zeros((2, len(moved), self._weights.cohort.size))
        for case, non_case, own in zip(d_case, d_non_case, moved, strict=True):
            case[self.cases], non_case[self.non_cases] = own[:count], own[count:]
        return self._weights.influence(d_case, d_non_case)

    def hidden_covariance(self, fit: Fit, terms: Floats, case: Floats, non_case: Floats) -> Floats:
        """What the influences of a small cohort leave out of the coefficients' covariance.

        A fit bends towards its outliers, which hides part of their influence. Outliers such as
        non-cases at high risk may also be missing by chance, so the influences count for at least
        as much as they are expected to. `terms` are those of all subjects. `case` and `non_case`
        are the squared weights that each subject is expected to bring in that role.
        """
        values, axes = np.linalg.eigh(fit.information)
        whiten = (axes / np.sqrt(np.where(values > 0, values, np.inf))).T
        seen, every = whiten @ fit.terms, whiten @ terms
        leverage = np.minimum(fit.curvature * np.einsum("kn,kn->n", seen, seen), _MOST_LEVERAGE)
        squared = fit.slope**2
        observed, unbent = ((seen * each) @ seen.T for each in (squared, squared / (1 - leverage)))
        hazard = _hazard(fit.coefficients @ terms).clip(max=_LARGEST / 2)
        # Dividing before squaring keeps a tiny hazard from giving 0 / 0.
        squared_slope = case * (hazard / np.expm1(hazard)) ** 2 + non_case * hazard**2
        expected = (every * squared_slope) @ every.T
        shortfall, axes = np.linalg.eigh(expected - observed)
        hidden = unbent - observed + (axes * shortfall.clip(0)) @ axes.T
        return np.asarray(whiten.T @ hidden @ whiten)

    def _derivatives(self, linear: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, and each subject's slope and negated curvature in its own η."""
        count, hazard = len(self.cases), _hazard(linear)
        # A non-case's log likelihood is −exp(η), and so are both of its derivatives.
        curvature = self._weight * hazard
        likelihood, slope = -curvature[count:].sum(), -curvature
        hazard, weight = hazard[:count], self._weight[:count]
        risk = -np.expm1(-hazard)
        ratio = hazard * (1 - risk) / risk
        np.multiply(weight, ratio, out=slope[:count])
        np.multiply(slope[:count], ratio + hazard - 1, out=curvature[:count])
        return likelihood + weight @ np.log(risk), slope, curvature
