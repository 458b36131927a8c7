"""Newton's method on Efron's partial likelihood."""

from collections.abc import Sequence

import numpy as np

from survroc._base.types import Array, Floats, lazy
from survroc._hazards.products import across_columns, down_rows, weighted_square
from survroc._hazards.risk_sets import RiskSets

_MOST_STEPS = 60
_MOST_HALVINGS = 30
# Steps are in standard deviations of each covariate.
_CONVERGED_STEP = 1e-11
_DIVERGING_STEP = 1e-3
_FLAT_GAIN = 1e-11
_ALIASED_VARIANCE = 1e-10
_TINY = np.finfo(float).tiny


class ConvergenceError(ValueError):
    """A Cox model could not be fitted."""


class SeparationError(ConvergenceError):
    """A covariate orders the events perfectly, so its Cox coefficient is infinite."""


class Likelihood:
    """The partial likelihood at one value of the coefficients, with its derivatives."""

    def __init__(self, sets: RiskSets, x: Floats, beta: Floats) -> None:
        self.sets, self.x, self.beta = sets, x, beta
        predictor = across_columns(x, beta)
        predictor[sets.absent] = 0  # A row without weight must not overflow.
        own = sets.own_weight * predictor[sets.failures]
        self.risk = np.exp(predictor, out=predictor)
        self.at_risk = sets.weight * self.risk
        self.denominator = sets.at_risk(sets.weight, self.risk[:, None])[:, 0]
        self.jump = sets.mean_weight / self.denominator
        self.value = float(np.sum(own - sets.mean_weight * np.log(self.denominator)))

    @lazy
    def means(self) -> Floats:
        """The mean covariates in each failure's risk set."""
        means = self.sets.at_risk(self.at_risk, self.x)
        means /= self.denominator[:, None]
        return means

    @lazy
    def expected(self) -> Floats:
        """Each subject's weight times its expected number of failures."""
        return self.at_risk * self.sets.exposed(self.jump[:, None])[:, 0]

    @lazy
    def gradient(self) -> Floats:
        return down_rows(self.sets.observed - self.expected, self.x)

    @lazy
    def information(self) -> Floats:
        squared_means = weighted_square(self.sets.mean_weight, self.means)
        return weighted_square(self.expected, self.x) - squared_means

    @lazy
    def residuals(self) -> Floats:
        """The derivative of `gradient` in each log subject weight."""
        sets = self.sets
        residual = sets.exposed(self.jump[:, None] * self.means)
        # A column at a time, so that no second array of subjects × covariates is needed.
        for column, x, mean in zip(residual.T, self.x.T, self.means.T, strict=True):
            column *= self.at_risk
            column -= self.expected * x
            column[sets.failures] += sets.own_weight * (x[sets.failures] - sets.tie_mean(mean))
        return residual


class CoxFit:
    """A fitted model. Aliased columns are dropped, the later of two first.

    Covariates are centred and scaled inside, so `risk` and `hazard` refer to the mean subject.
    Under separation the fit stops where the likelihood is flat, and `separated` names the columns.
    """

    def __init__(self, sets: RiskSets, x: Floats, names: Sequence[str]) -> None:
        self.sets = sets
        with np.errstate(all="ignore"):  # A step too far overflows, and is then halved.
            self.optimum, self.separated = _maximise(self._start(x, names), self.names)
        self.risk = self.optimum.risk
        self.scale = self._spread[self.kept] * self._magnitude[self.kept]

    @np.errstate(all="ignore")
    def linear_predictor(self, x: Floats) -> Floats:
        standard = (x / self._magnitude - self._centre) / self._spread
        # Not a matrix product, whose rounding can differ between rows and so break ties.
        predictor: Floats = (standard[:, self.kept] * self.optimum.beta).sum(axis=1)
        if not np.isfinite(predictor).all():
            raise ValueError(
                "The covariates are so far from those that the Cox model was fitted on that its "
                "predictions overflow. Give both in the same units."
            )
        return predictor

    def as_given(self, column: int) -> Floats:
        """One of the fitted columns, before it was centred and scaled."""
        centre = (self._centre * self._magnitude)[self.kept[column]]
        return np.asarray(self.optimum.x[:, column] * self.scale[column] + centre)

    @lazy
    def covariance(self) -> Floats:
        """That of the (standardised) coefficients, as the model gives it."""
        try:
            return np.asarray(np.linalg.inv(self.optimum.information), np.float64)
        except np.linalg.LinAlgError:
            raise _failure(self.optimum.beta, self.names) from None

    def robust_covariance(self, cluster: Array | None = None) -> Floats:
        """Lin and Wei's sandwich. Unlike `covariance`, it ignores the scale of the weights."""
        influence = across_columns(self.optimum.residuals, self.covariance).T
        if cluster is not None and self.names:
            influence = np.column_stack([np.bincount(cluster, each) for each in influence.T])
        return weighted_square(np.ones(len(influence)), influence)

    @lazy
    def hazard(self) -> Floats:
        """The cumulative baseline hazard just after each row."""
        return self.sets.exposed(self.optimum.jump[:, None], whole=True)[:, 0]

    def _start(self, x: Floats, names: Sequence[str]) -> Likelihood:
        """Choose the columns. Only `_maximise` holds the result, so its first step frees it."""
        sets, x = self.sets, self._standardise(x)
        start = Likelihood(sets, x, np.zeros(x.shape[1]))
        self.kept = _independent(start.information, sets.mean_weight.sum())
        self.names = [names[j] for j in self.kept]
        self.aliased = [name for j, name in enumerate(names) if j not in self.kept]
        self.null_value = start.value
        return (
            Likelihood(sets, x.T[self.kept].T, np.zeros(len(self.kept))) if self.aliased else start
        )

    def _standardise(self, x: Floats) -> Floats:
        share = self.sets.weight / self.sets.weight.sum()
        # Dividing by the magnitude first keeps the squares of huge or tiny values in range.
        x = np.array(x, order="F")
        self._magnitude = np.maximum(np.maximum(x.max(axis=0), -x.min(axis=0)), _TINY)
        x /= self._magnitude
        self._centre = down_rows(share, x)
        x -= self._centre
        spread = np.sqrt(np.einsum("n,np,np->p", share, x, x))
        self._spread = np.where(spread > 1e-13, spread, np.inf)
        x /= self._spread
        return np.asarray(x)


def _independent(information: Floats, failures: float) -> Array:
    """The columns that still vary within risk sets, given the columns before them."""
    left = information.copy()
    kept = []
    for j in range(len(left)):
        if left[j, j] > _ALIASED_VARIANCE * failures:
            kept.append(j)
            left[j + 1 :, j + 1 :] -= np.outer(left[j + 1 :, j], left[j, j + 1 :] / left[j, j])
    return np.array(kept, np.intp)


def _maximise(at: Likelihood, names: list[str]) -> tuple[Likelihood, list[str]]:
    """The optimum, and the columns whose coefficients run off to infinity."""
    flat = _FLAT_GAIN * at.sets.mean_weight.sum()
    previous = np.zeros(len(names))
    for _ in range(_MOST_STEPS):
        try:
            step = np.asarray(np.linalg.solve(at.information, at.gradient), np.float64)
        except np.linalg.LinAlgError:
            break
        if np.all(np.abs(step) < _CONVERGED_STEP):
            return at, []
        gain = step @ at.gradient
        # Near a finite optimum the steps shrink with the gain. Under separation they do not.
        large = np.abs(step) > _DIVERGING_STEP
        diverging = large & (np.abs(step) > np.abs(previous) / 10)
        if 0 <= gain < flat and diverging.any():
            return at, [name for name, runs in zip(names, diverging, strict=True) if runs]
        better = _line_search(at, step, flat)
        if better is None:
            break
        if abs(gain) < flat and not (gain > 0 and large.any()):
            return better, []
        at, previous = better, step
    raise _failure(at.beta, names)


def _line_search(at: Likelihood, step: Floats, slack: float) -> Likelihood | None:
    for halvings in range(_MOST_HALVINGS):
        trial = Likelihood(at.sets, at.x, at.beta + step / 2**halvings)
        if at.value - slack <= trial.value < np.inf and np.isfinite(trial.information).all():
            return trial
    return None


def _failure(beta: Floats, names: list[str]) -> ConvergenceError:
    # A hazard ratio of e^15 for one standard deviation is no finite effect.
    huge = [name for name, value in zip(names, beta, strict=True) if abs(value) > 15]
    if huge:
        return separation_error(huge)
    return ConvergenceError(
        f"The Cox model on {each_once(names)} did not converge. "
        "Use fewer covariates, or transform those with extreme values."
    )


def each_once(names: list[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def separation_error(names: list[str]) -> SeparationError:
    return SeparationError(
        f"Separation in the Cox model: the coefficient of {each_once(names)} is infinite, so the "
        "fit does not converge. Merge levels that have no events, or drop that column."
    )
