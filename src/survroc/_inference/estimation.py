"""Estimates with their errors, and the intervals and tests that follow from them."""

from dataclasses import dataclass, replace

import numpy as np

from survroc._base.types import Array, Floats
from survroc._inference.error_kernels import normal_tails
from survroc._inference.notes import join_notes
from survroc._inference.reference import Reference, normal_quantile
from survroc._inference.sampling import Sampling
from survroc._measures.statistic import Scale

# Errors and differences below this are rounding.
ROUNDING = 1e-13


@dataclass(frozen=True)
class Estimation:
    """Arrays shaped (estimates, horizons), but for the counts, which go by horizon.

    Attributes
    ----------
    trials : ndarray
        The effective number of observations behind an estimate of exactly 0 or 1.
    sampling : Sampling, optional
        None without inference.
    """

    estimate: Floats
    se: Floats
    trials: Floats
    note: Array
    n_cases: Array
    n_controls: Array
    scale: Scale
    sampling: Sampling | None
    reference: Reference

    def __post_init__(self) -> None:
        self.se[self.se < ROUNDING] = 0
        self.se[~np.isfinite(self.estimate + self.se)] = np.nan

    @np.errstate(all="ignore")
    def limits(self, level: float, critical: Floats | None = None) -> tuple[Floats, Floats]:
        """Wald limits on the statistic's scale. `critical` replaces the normal quantile."""
        tail = (1 - level) / 2
        estimate = self.estimate
        z = normal_quantile(level) if critical is None else critical
        reach = self.se * self.reference.from_normal(z)
        if self.scale == "plain":
            return estimate - reach, estimate + reach
        if self.scale == "log":
            return estimate / np.exp(reach / estimate), estimate * np.exp(reach / estimate)
        odds_ratio = np.exp(reach / (estimate * (1 - estimate)))
        lower = estimate / (estimate + (1 - estimate) * odds_ratio)
        upper = estimate / (estimate + (1 - estimate) / odds_ratio)
        # The logit of 0 or 1 is infinite. Use the binomial limit for all successes or none.
        bound = np.where(np.isnan(self.se), np.nan, tail ** (1 / self.trials))
        # A Brier score can pass 1, as weights from a model need not sum to the number of subjects.
        ends = [estimate == 1, estimate == 0, estimate > 1]
        return (
            np.select(ends, [bound, 0 * bound, estimate - reach], lower),
            np.select(ends, [1 + 0 * bound, 1 - bound, estimate + reach], upper),
        )

    def limits_of_interpolated(self, level: float) -> tuple[Floats, Floats]:
        """Limits for shares that can fall between the values that whole observations give.

        Within one observation of 0 or 1 the logit is unstable, so it is taken at that distance.
        """
        one = 1 / np.maximum(self.trials, 2)
        estimate = self.estimate
        centre = np.where((estimate > 0) & (estimate < 1), estimate.clip(one, 1 - one), estimate)
        se = np.where(centre == estimate, self.se, np.maximum(self.se, one))
        lower, upper = replace(self, estimate=centre, se=se).limits(level)
        return np.minimum(lower, estimate), np.maximum(upper, estimate)

    @np.errstate(all="ignore")
    def p_value(self) -> Floats:
        """The two-sided Wald test of 0. Without variation, only an exact 0 can be judged."""
        p = two_sided(self.reference.to_normal(self.estimate / self.se))
        return np.where(self.se == 0, np.where(self.estimate == 0, 1, np.nan), p)

    def notes(self) -> Array:
        """`note`, and what there is to say about the error."""
        at_end = (self.scale == "logit") & ((self.estimate == 0) | (self.estimate == 1))
        remarks = np.full(self.se.shape, "", object)
        remarks[self.se == 0] = "the standard error is 0, as no subject moves this estimate"
        remarks[(self.se == 0) & at_end] = "the standard error is 0, so the limits are binomial"
        if self.sampling:
            remarks[np.isnan(self.se) & ~np.isnan(self.estimate)] = "no standard error exists"
        return join_notes(self.note, remarks)


def two_sided(z: Floats) -> Floats:
    tails = np.array(z, np.float64, order="C")
    normal_tails(tails.reshape(-1))
    return tails
