"""Newton's method on Efron's partial likelihood, for one Cox model or for a stack of them."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from survroc._base.types import Array, Flags, Floats, lazy
from survroc._hazards.risk_sets import RiskSets

_MOST_STEPS = 60
_MOST_HALVINGS = 30
# Steps are in standard deviations of each covariate.
_CONVERGED_STEP = 1e-11
_DIVERGING_STEP = 1e-3
# These two are shares of the failures' total weight.
_FLAT_GAIN = 1e-11
ALIASED_VARIANCE = 1e-10
# A hazard ratio of e^15 for one standard deviation is no finite effect.
_HUGE_COEFFICIENT = 15
# BLAS hands a long product to its own threads, and on a busy machine waiting for them takes ten
# times as long as the arithmetic. So products go through `einsum`, or in blocks of at most this
# many multiplications and rows, which OpenBLAS keeps on the calling thread.
_MOST_PRODUCTS, _MOST_ROWS, _LEAST_ROWS = 500_000, 8_192, 512


class ConvergenceError(ValueError):
    """A Cox model could not be fitted."""


class SeparationError(ConvergenceError):
    """A covariate orders the events perfectly, so its Cox coefficient is infinite."""


class Likelihood:
    """The partial log-likelihood at one value of the coefficients, with its derivatives.

    `x` is subjects × covariates, and is fastest with each covariate's values side by side in
    memory. In a stack of models that share their risk sets, every array has a first axis more.
    """

    def __init__(
        self, sets: RiskSets, x: Floats, beta: Floats, offset: Floats | None = None
    ) -> None:
        self.sets, self.offset, self.x, self.beta = sets, offset, x, beta
        predictor = across_columns(x, beta)
        if offset is not None:
            predictor += offset
        predictor[..., sets.absent] = 0  # A row without weight must not overflow.
        own = np.einsum("...n,n", predictor, sets.observed)
        self.risk = np.exp(predictor, out=predictor)
        self.at_risk = sets.weight * self.risk
        self.denominator = sets.at_risk(self.at_risk)
        self.jump = sets.mean_weight / self.denominator
        self.value: Floats = own - np.einsum("...f,f", np.log(self.denominator), sets.mean_weight)

    def __getitem__(self, models: int | Flags | None) -> Self:
        """Some models of a stack, with what is known of them. `None` makes a stack of one."""
        if isinstance(models, np.ndarray) and len(models) and models.all():
            return self
        part = copy(self)
        for name in vars(self).keys() - {"sets", "offset"}:
            vars(part)[name] = vars(self)[name][models]
        return part

    @lazy
    def means(self) -> Floats:
        """The mean covariates in each failure's risk set."""
        means, inverse = np.empty((*self.beta.shape, len(self.sets.failures))), 1 / self.denominator
        # A column at a time, here and below, keeps the arrays in between small.
        for j in range(self.x.shape[-1]):
            sums = self.sets.at_risk(self.at_risk * self.x[..., j])
            np.multiply(sums, inverse, out=means[..., j, :])
        return means.mT

    @lazy
    def expected(self) -> Floats:
        """Each subject's weight times its expected number of failures."""
        return self.at_risk * self.sets.exposure(self.jump)

    @lazy
    def gradient(self) -> Floats:
        return down_rows(self.sets.observed - self.expected, self.x)

    @lazy
    def information(self) -> Floats:
        squared_means = _weighted_square(self.sets.mean_weight, self.means)
        return _weighted_square(self.expected, self.x) - squared_means

    @lazy
    def covariance(self) -> Floats:
        """The inverse of the information, or NaN where it has none."""
        regular = np.linalg.slogdet(self.information).sign > 0
        inverse = np.full(self.information.shape, np.nan)
        inverse[regular] = np.linalg.inv(self.information[regular])
        return inverse

    @lazy
    def step(self) -> Floats:
        """Newton's step from here."""
        return across_columns(self.covariance, self.gradient)

    @property
    def residuals(self) -> Floats:
        """The derivative of `gradient` in each log subject weight."""
        sets, residuals = self.sets, np.empty(self.x.mT.shape)
        for j in range(self.x.shape[-1]):
            x, mean, column = self.x[..., j], self.means[..., j], residuals[..., j, :]
            column[:] = self.at_risk * sets.exposure(self.jump * mean) - self.expected * x
            own = x.take(sets.failures, axis=-1) - sets.mean_of_tied(mean)
            column[..., sets.failures] += sets.own_weight * own
        return residuals.mT

    def robust_covariance(self, cluster: Array | None = None) -> Floats:
        """Lin and Wei's sandwich. Unlike `covariance`, it ignores the scale of the weights."""
        influence = across_columns(self.residuals[..., None, :, :], self.covariance)
        if cluster is not None and influence.size:
            influence = np.apply_along_axis(lambda each: np.bincount(cluster, each), -1, influence)
        return _weighted_square(np.ones(influence.shape[-1]), influence.mT)


class Stop(NamedTuple):
    """Where some `models` of a stack ended. `infinite` flags coefficients that run off."""

    models: Array
    at: Likelihood
    infinite: Flags
    failed: Flags


def maximise(at: Likelihood, tolerance: float = _CONVERGED_STEP) -> Iterator[Stop]:
    """Fit a stack of models, and give each back as it ends, so that a slow one holds up no other.

    Under separation a model stops where its likelihood is flat. Call this with NumPy's warnings
    off: a step too far overflows, and is then halved.
    """
    flat = _FLAT_GAIN * at.sets.mean_weight.sum()
    models, previous = np.arange(len(at.beta)), np.zeros(at.beta.shape)
    settled = np.zeros(len(models), bool)  # Whether the last step gained next to nothing.
    for steps_left in reversed(range(_MOST_STEPS)):
        size, gain = np.abs(at.step), np.sum(at.step * at.gradient, axis=1)
        converged = (settled & np.isfinite(gain)) | (size < tolerance).all(axis=1)
        # Near a finite optimum the steps shrink with the gain. Under separation they do not.
        large, level = size > _DIVERGING_STEP, ~converged & (gain >= 0) & (gain < flat)
        infinite = large & (size > previous / 10) & level[:, None]
        ended = converged | infinite.any(axis=1)
        failed = ~ended & (~np.isfinite(gain) | (steps_left == 0))
        infinite |= failed[:, None] & (np.abs(at.beta) > _HUGE_COEFFICIENT)
        ended |= failed
        if ended.any():
            yield Stop(models[ended], at[ended], infinite[ended], failed[ended])
        if ended.all():
            return
        settled = (np.abs(gain) < flat) & ~((gain > 0) & large.any(axis=1))
        models, previous, settled = models[~ended], size[~ended], settled[~ended]
        at = _line_search(at[~ended], flat)


def _line_search(at: Likelihood, slack: float) -> Likelihood:
    """Halve each model's step until it does no harm. One that finds none is left with no step."""
    step = at.step.copy()
    for _ in range(_MOST_HALVINGS):
        trial = Likelihood(at.sets, at.x, at.beta + step, at.offset)
        better = (at.value - slack <= trial.value) & (trial.value < np.inf)
        better &= np.isfinite(trial.information).all(axis=(1, 2))
        if better.all():
            break
        step[~better] /= 2
    trial.step[~better] = np.nan
    return trial


def standardise(x: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Replace each column by (x / magnitude − centre) / spread, which has mean 0 and variance 1.

    Dividing by the magnitude first keeps the squares of huge or tiny values in range. A constant
    column becomes 0, as its spread is made infinite.
    """
    share = weight / weight.sum()
    magnitude = np.maximum(np.maximum(x.max(axis=0), -x.min(axis=0)), np.finfo(float).tiny)
    x /= magnitude
    centre = down_rows(share, x)
    x -= centre
    spread = np.sqrt(np.einsum("n,np,np->p", share, x, x))
    spread[spread <= 1e-13] = np.inf
    x /= spread
    return magnitude, centre, spread


class CoxFit:
    """A fitted model. Aliased columns are dropped, the later of two first.

    Covariates are centred and scaled inside, so `risk` and `hazard` refer to the mean subject, and
    `optimum.beta` and the covariances to columns that were divided by `scale`. Under separation
    `separated` names the columns whose coefficients are infinite.
    """

    def __init__(
        self, sets: RiskSets, x: Floats, names: Sequence[str], offset: Floats | None = None
    ) -> None:
        self.sets = sets
        with np.errstate(all="ignore"):
            (stop,) = maximise(self._start(x, names, offset)[None])
        self.separated = [self.names[j] for j in np.flatnonzero(stop.infinite[0])]
        if stop.failed[0] and self.separated:
            raise separation_error(self.separated)
        if stop.failed[0]:
            raise ConvergenceError(
                f"The Cox model on {each_once(self.names)} did not converge. "
                "Use fewer covariates, or transform those with extreme values."
            )
        self.optimum = stop.at[0]
        self.risk, self.covariance = self.optimum.risk, self.optimum.covariance
        magnitude, centre, spread = self._standard
        self.scale, self.means = (spread * magnitude)[self.kept], (centre * magnitude)[self.kept]

    @np.errstate(all="ignore")
    def linear_predictor(self, x: Floats) -> Floats:
        magnitude, centre, spread = self._standard
        standard = (x / magnitude - centre) / spread
        # Not a matrix product, whose rounding can differ between rows and so break ties.
        predictor: Floats = (standard[:, self.kept] * self.optimum.beta).sum(axis=1)
        if not np.isfinite(predictor).all():
            raise ValueError(
                "The covariates are so far from those that the Cox model was fitted on that its "
                "predictions overflow. Give both in the same units."
            )
        return predictor

    @lazy
    def hazard(self) -> Floats:
        """The cumulative baseline hazard just after each row."""
        return self.sets.cumulative(self.optimum.jump)

    def _start(self, x: Floats, names: Sequence[str], offset: Floats | None) -> Likelihood:
        """Choose the columns. Only `maximise` holds the result, so its first step frees it."""
        x = np.array(x, order="F")
        self._standard = standardise(x, self.sets.weight)
        start = Likelihood(self.sets, x, np.zeros(x.shape[1]), offset)
        self.kept = _independent(start.information, self.sets.mean_weight.sum())
        self.names = [names[j] for j in self.kept]
        self.aliased = [name for j, name in enumerate(names) if j not in self.kept]
        self.null_value = float(start.value)
        if self.aliased:
            return Likelihood(self.sets, x.T[self.kept].T, np.zeros(len(self.kept)), offset)
        return start


def _independent(information: Floats, failures: float) -> Array:
    """The columns that still vary within risk sets, given the columns before them."""
    left = information.copy()
    kept = []
    for j in range(len(left)):
        if left[j, j] > ALIASED_VARIANCE * failures:
            kept.append(j)
            left[j + 1 :, j + 1 :] -= np.outer(left[j + 1 :, j], left[j, j + 1 :] / left[j, j])
    return np.array(kept, np.intp)


def across_columns(x: Floats, coefficients: Floats) -> Floats:
    """Σₚ x[..., n, p] coefficients[..., p]."""
    return np.asarray(np.einsum("...np,...p->...n", x, coefficients))


def down_rows(weights: Floats, x: Floats) -> Floats:
    """Σₙ weights[..., n] x[..., n, p]."""
    return np.asarray(np.einsum("...n,...np->...p", weights, x))


def _weighted_square(weights: Floats, x: Floats) -> Floats:
    """Σₙ weights[..., n] x[..., n, p] x[..., n, q]."""
    *models, rows, columns = x.shape
    step = min(max(_MOST_PRODUCTS // max(1, columns) ** 2, _LEAST_ROWS), _MOST_ROWS)
    total = np.zeros((*models, columns, columns))
    for start in range(0, rows, step):
        block = x[..., start : start + step, :]
        total += (block.mT * weights[..., None, start : start + step]) @ block
    return total


def each_once(names: list[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def separation_error(names: list[str]) -> SeparationError:
    return SeparationError(
        f"Separation in the Cox model: the coefficient of {each_once(names)} is infinite, so the "
        "fit does not converge. Merge levels that have no events, or drop that column."
    )
