"""A Cox model's coefficients, their tests, and the pooling of both over imputations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.surv import EVENT
from survroc._hazards.cox_fit import CoxFit, each_once
from survroc._hazards.risk_sets import RiskSets
from survroc._inference.distributions import pooled_wald
from survroc._results.wording import p_text

# In standard deviations: how far a column of the smaller model may lie from the larger model.
_NESTED = 1e-6


class Hazard(CoxFit):
    """The model of one hazard in one data set. `x` and `offset` are in the caller's order."""

    def __init__(
        self, cohort: Cohort, scale: float, x: Floats, names: list[str], offset: Floats | None
    ) -> None:
        sets = RiskSets.of(cohort, cohort.status == EVENT, weight=cohort.weight * scale)
        if not len(sets.failures):
            raise ValueError("`surv` has no events, so there is no Cox model to fit.")
        self.cohort, self.x, self.offset, self.mean_offset = cohort, x, offset, 0.0
        if offset is not None:  # Centred, so that its exponential stays in range.
            self.mean_offset = float(np.average(cohort.take(offset), weights=cohort.weight))
            offset = cohort.take(offset) - self.mean_offset
        super().__init__(sets, x.T.take(cohort.order, axis=1).T, names, offset)
        self.robust = cohort.weighted or cohort.cluster is not None
        if self.robust:
            clusters = cohort.cluster.codes if cohort.cluster else None
            self.covariance = self.optimum.robust_covariance(clusters)

    def has_subjects_of(self, other: "Hazard") -> bool:
        parts = ("order", "time", "status", "entry", "weight")
        same = (np.array_equal(*(getattr(h.cohort, p) for h in (self, other))) for p in parts)
        return self.robust == other.robust and all(same)


def moments(hazards: Sequence[Hazard], nulls: Any = 0) -> tuple[Floats, Floats, Floats]:
    """The mean coefficients of m imputations, less their `nulls`, and Rubin's two covariances.

    They are for columns divided by the first fit's `scale`. `between` holds the factor 1 + 1/m.
    """
    m, ratio = len(hazards), np.array([hazards[0].scale / h.scale for h in hazards])
    betas = (np.array([h.optimum.beta for h in hazards]) - nulls) * ratio
    within = np.array([h.covariance for h in hazards]) * ratio[:, None] * ratio[:, :, None]
    spread = betas - betas.mean(axis=0)
    between = (1 + 1 / m) * spread.T @ spread / max(m - 1, 1)
    return betas.mean(axis=0), within.mean(axis=0), between


class Nesting:
    """In the smaller model, `contrasts` @ (the larger one's coefficients − `null`) is 0.

    `gain` is the difference in log-likelihood. A smaller model of None has no covariates.
    """

    def __init__(self, larger: Hazard, smaller: Hazard | None = None) -> None:
        at, count = larger.optimum, len(larger.names)
        self.larger, self.contrasts, self.null = larger, np.eye(count), np.zeros(count)
        self.gain = float(at.value - (smaller.optimum.value if smaller else larger.null_value))
        if smaller is None:
            return
        if not larger.has_subjects_of(smaller):
            raise ValueError(
                "The two models were fitted on different subjects, outcomes or weights. Fit both "
                "alike on the same rows: those that have every covariate."
            )
        # The smaller model's columns, and any offset that it adds, must be sums of the larger's.
        inner, present = smaller.optimum, larger.cohort.weight > 0
        own, its = (np.zeros(len(present)) if h.offset is None else h.offset for h in (at, inner))
        theirs = np.column_stack([inner.x, its - own])[present]
        sums = np.linalg.lstsq(at.x[present], theirs)[0]
        outside = np.abs(at.x[present] @ sums - theirs).max(axis=0) > _NESTED
        if outside.any():
            names = np.array([*smaller.names, "the offset"])[outside].tolist()
            raise ValueError(
                f"The models are not nested: {each_once(names)} is not in the larger one. "
                "Compare them with `cross_validate`."
            )
        self.contrasts = np.linalg.qr(sums[:, :-1], "complete").Q[:, len(inner.beta) :].T
        self.null = sums[:, -1]


@dataclass(frozen=True)
class NestedTest:
    """A test of whether the larger of two nested Cox models fits better.

    `statistic` is chi-squared on `df` degrees of freedom. Once pooled over imputations, it is F on
    `df` and `denominator_df`.
    """

    method: str
    statistic: float
    df: int
    p_value: float
    denominator_df: float | None = None
    _nestings: Sequence[Nesting] = field(default=(), compare=False)

    def __repr__(self) -> str:
        statistic = f"chi-squared = {self.statistic:.2f} on {self.df}"
        if self.denominator_df is not None:
            statistic = f"F = {self.statistic:.2f} on {self.df} and {self.denominator_df:.3g}"
        return f"{self.method} test: {statistic} df, {p_text(self.p_value)}"

    def _over_imputations(self, tests: list[Any]) -> "NestedTest":
        require_alike([[each.larger for each in getattr(test, "_nestings", ())] for test in tests])
        first, *rest = nestings = [test._nestings[0] for test in tests]
        for each in rest:
            own = each.contrasts * each.larger.scale / first.larger.scale
            unexplained = own - own @ first.contrasts.T @ first.contrasts
            if len(own) != self.df or np.abs(unexplained).max() > _NESTED:
                raise _unlike("smaller models")
        return nested_test(nestings)


def nested_test(nestings: list[Nesting]) -> NestedTest:
    """There is one nesting for each imputed data set."""
    first, contrasts, m = nestings[0], nestings[0].contrasts, len(nestings)
    if not (df := len(contrasts)):
        raise ValueError("The two models have the same columns, so there is nothing to test.")
    mean, within, between = moments([n.larger for n in nestings], [n.null for n in nestings])
    mean, within = contrasts @ mean, contrasts @ within @ contrasts.T
    if np.linalg.matrix_rank(within, rtol=1e-10) < df:
        mean, within = mean * np.nan, np.eye(df)
    if m > 1:
        statistic, freedom, p = pooled_wald(mean, within, contrasts @ between @ contrasts.T, m)
        return NestedTest("Pooled Wald", statistic, df, p, freedom, nestings)
    method, statistic = "Likelihood-ratio", max(0.0, 2 * first.gain)
    if first.larger.robust:
        method, statistic = "Robust Wald", float(mean @ np.linalg.solve(within, mean))
    p = float(scipy.special.chdtrc(df, statistic))
    return NestedTest(method, statistic, df, p, None, nestings)


def require_alike(results: list[Sequence[Hazard]]) -> None:
    """Each result must come from one fit, of the same columns to the same subjects."""
    if any(len(hazards) != 1 for hazards in results):
        raise _unlike("kinds, or are pooled already")
    first, *rest = (hazards[0] for hazards in results)
    if not all(map(first.has_subjects_of, rest)):
        raise _unlike("subjects, outcomes or weights")
    if any((h.names, h.offset is None) != (first.names, first.offset is None) for h in rest):
        raise _unlike("columns or levels")


def _unlike(what: str) -> ValueError:
    text = "The {@results} have different {what}. Make the same call on each data set."
    return ValueError(Message("unlike_results", text, what=what))
