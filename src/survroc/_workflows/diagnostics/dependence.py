"""Whether censoring or late entry depends on a score: a test, and a hazard ratio.

Both use the score's ranks. Like the AUC, those ignore the score's scale, and they give no
outlier leverage.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._hazards.cox_fit import ConvergenceError, CoxFit, Likelihood
from survroc._inference.distributions import normal_quantile
from survroc._workflows.diagnostics.findings import (
    ALLOWED_FOR,
    NEGLIGIBLE,
    NOT_TESTED,
    PASSED,
    Fault,
    Sign,
)
from survroc._workflows.diagnostics.follow_up import Process, last_time_used
from survroc._workflows.diagnostics.inquiry import SIGNIFICANCE, Inquiry, standard_error
from survroc._workflows.diagnostics.weighting import (
    DEPENDS,
    NOTABLE_BIAS,
    Reweighted,
    effect_on_auc,
    largest_moves,
    to_follow_score,
    within_ranges,
)

_NO_VARIATION = 1e-12
_CLOSE_ENOUGH = 0.01
_MOST_SUSPECTS = 5

_ON_ENTRY = Fault(
    "entry_depends_on_score",
    "entry_on_score",
    "The time of entry depends on {score!r}, which the weights leave out",
    Message(
        "cut_strata",
        "Use the default censoring model. If that is in use, start later with {@landmarks}.",
    ),
)
_NOBODY = Message("nobody_counts", "not tested: nobody is censored, or enters late, by this time")
_DIVERGES = Message("ratio_diverges", "no hazard ratio: the Cox model does not converge")
_CONSTANT = Message("ratio_aliased", "no hazard ratio: the score does not vary among those at risk")
_SEPARATES = Message("ratio_infinite", "no hazard ratio: the score separates them from the rest")


class Dependence(NamedTuple):
    score: str
    time: float
    process: str
    n_censored: int
    log_hazard_ratio: float
    se: float
    lower: float
    upper: float
    p_value: float
    p_after_weighting: float
    verdict: str
    note: str


class DependenceCheck:
    """A test for each score up to the last defined horizon, or at each that has its own scores."""

    def __init__(self, inquiry: Inquiry, each: Callable[[Callable[[int], Any], int], Any]) -> None:
        self._inquiry, study = inquiry, inquiry.study
        horizons = np.flatnonzero(inquiry.defined.any(axis=0))
        self._once = len(study.scores.layers) == 1
        if self._once and len(horizons):
            horizons = horizons[[study.times[horizons].argmax()]]
        self._processes, entry = ["censoring"], study.cohort.entry
        if entry is not None and not study.cohort.is_start_stop:
            # Who enters late and how late they enter can pull in opposite directions.
            self._processes += ["entry"] if entry.all() else ["entry", "late_entry"]
        tests = len(horizons) * len(study.scores.names) * len(self._processes)
        self._significance = inquiry.significance / max(tests, 1)
        self._rows = {h: list(self._tests(h, each)) for h in horizons.tolist()}

    def suspects(self, h: int) -> list[int]:
        """The few scores on which censoring depends most clearly, if it depends on any."""
        rows = next(iter(self._rows.values())) if self._once else self._rows[h]
        p_values = np.array([row.p_value for row in rows if row.process == "censoring"])
        clearest = p_values.argsort(kind="stable")[:_MOST_SUSPECTS].tolist()
        return [k for k in clearest if p_values[k] < self._significance]

    def judged(
        self, unexplained: Floats, reweighted: Sequence[Reweighted]
    ) -> tuple[list[Dependence], list[Sign]]:
        """`unexplained` holds p-values for what the weights leave, by score and horizon."""
        inquiry, names = self._inquiry, self._inquiry.study.scores.names
        if self._once:
            least = np.fmin.reduce(unexplained, axis=1, keepdims=True)
            tests = inquiry.defined.sum(axis=1, keepdims=True)
            unexplained = np.broadcast_to(np.minimum(tests * least, 1), unexplained.shape)
        on_censoring = Fault(
            DEPENDS,
            "depends_on_own_score",
            "Censoring depends on {score!r}, which the censoring model leaves out",
            to_follow_score(inquiry.study.cohort),
        )
        moves, rows = largest_moves(reweighted), []
        signs: list[Sign] = []
        moved_by_entry = cache(self._moved_by_entry)
        follows_entry = cache(lambda k, h: inquiry.study.view([k], [h]).fit(0).follows_entry)
        for h, own in self._rows.items():
            for place, row in enumerate(own):
                k, fault = place % len(names), None
                if not row.p_value < self._significance:
                    verdict = NOT_TESTED if np.isnan(row.p_value) else PASSED
                elif row.process != "censoring" and follows_entry(k, h):
                    verdict = ALLOWED_FOR
                elif row.process != "censoring":
                    # Censoring on the score alone leaves a slight trend here, which is harmless.
                    move = moved_by_entry(k, h)
                    verdict, fault = NEGLIGIBLE, None if move < NOTABLE_BIAS else _ON_ENTRY
                else:
                    allowed = inquiry.follows_scores or unexplained[k, h] > SIGNIFICANCE
                    move = moves[row.score]
                    verdict, fault = ALLOWED_FOR, None if allowed else on_censoring
                if fault:
                    verdict = fault.code
                    signs.append(_sign(fault, row.score, row.log_hazard_ratio, move))
                rows.append(row._replace(p_after_weighting=unexplained[k, h], verdict=verdict))
        # Dependence that the test misses may still move the AUC. So does a fault of entry.
        by_entry = {sign.score for sign in signs if sign.fault is _ON_ENTRY}
        shown = dict.fromkeys(row.score for row in reweighted if row.verdict == DEPENDS)
        moved = [_sign(on_censoring, k, np.nan, moves[k]) for k in shown if k not in by_entry]
        return rows, moved + signs

    def _moved_by_entry(self, k: int, h: int) -> float:
        inquiry = self._inquiry
        horizons = np.flatnonzero(inquiry.defined[k]).tolist() if self._once else [h]
        moves = [within_ranges(inquiry, k, j, of=k) - inquiry.estimate[k, j] for j in horizons]
        return float(np.fmax.reduce(np.abs(moves), initial=np.nan))

    def _tests(self, h: int, each: Callable[..., Any]) -> Iterator[Dependence]:
        study = self._inquiry.study
        time, reach = float(study.times[h]), normal_quantile(1 - self._significance)
        for name in self._processes:
            process = Process(study.cohort, name, last_time_used(study, time))

            def test(k: int, process: Process = process) -> _Trend:
                return _trend(study.cohort, process, self._inquiry.quantiles(k, h))

            trends = each(test, len(study.scores.names))
            for score, (effect, se, p_value, note) in zip(study.scores.names, trends, strict=True):
                # Wide enough that the limits exclude 0 only if the test does.
                margin = reach * np.fmax(se, np.divide(abs(effect), normal_quantile(1 - p_value)))
                values = effect, se, effect - margin, effect + margin, p_value, np.nan
                yield Dependence(score, time, name, len(process.sets.failures), *values, "", note)


def _sign(fault: Fault, score: str, log_hazard_ratio: float, move: float) -> Sign:
    figures, strength = effect_on_auc(move), 0.0
    if not np.isnan(log_hazard_ratio):
        text = "hazard ratio {ratio:.3g} per SD of its ranks; {effect}"
        ratio, strength = float(np.exp(log_hazard_ratio)), abs(log_hazard_ratio)
        figures = Message("hazard_ratio", text, ratio=ratio, effect=figures)
    return Sign(fault, None, strength, not move < NOTABLE_BIAS, figures, score)


class _Trend(NamedTuple):
    """The log hazard ratio for one standard deviation, and the test's p-value."""

    effect: float
    se: float
    p_value: float
    note: str


def _trend(cohort: Cohort, process: Process, quantiles: Floats) -> _Trend:
    sets, ranks = process.sets, quantiles[process.order, None] - 0.5
    if not len(sets.failures):
        return _Trend(np.nan, np.nan, np.nan, _NOBODY)
    null = Likelihood(sets, ranks, np.zeros(1))
    if not null.information[0, 0] > _NO_VARIATION * sets.mean_weight.sum():
        return _Trend(np.nan, np.nan, np.nan, _CONSTANT)
    error, clustering = _error(cohort, process, null)
    within = process.within.codes if process.within else None
    p_value = process.test.p_value(quantiles, within, clustering)
    # A first Newton step is wrong by about its square, so in a large cohort it is often enough.
    mean, square = (np.average(ranks[:, 0] ** power, weights=sets.weight) for power in (1, 2))
    spread = np.sqrt(square - mean**2)
    step, se = np.array([null.gradient[0], error]) * spread / null.information[0, 0]
    if step**2 < _CLOSE_ENOUGH * se and se < _CLOSE_ENOUGH:
        return _Trend(step, se, p_value, "")
    try:
        fit = CoxFit(sets, ranks, ["the score"])
    except ConvergenceError:
        return _Trend(np.nan, np.nan, p_value, _DIVERGES)
    if fit.aliased or fit.separated:
        return _Trend(np.nan, np.nan, p_value, _CONSTANT if fit.aliased else _SEPARATES)
    se = _error(cohort, process, fit.optimum)[0] / fit.optimum.information[0, 0]
    return _Trend(fit.optimum.beta[0], se, p_value, "")


def _error(cohort: Cohort, process: Process, at: Likelihood) -> tuple[float, float]:
    """The sandwich error of the likelihood's gradient, and the factor by which clusters raise its
    variance. It runs small with few censorings, so the model's own error is a floor."""
    residuals, weight = np.empty(cohort.size), at.sets.own_weight
    residuals[process.order] = at.residuals[:, 0]
    sandwich = standard_error(cohort, residuals)
    floor = np.sqrt(at.information[0, 0] * (weight @ weight) / weight.sum())
    clustering = np.fmax(sandwich**2 / (residuals @ residuals), 1) if cohort.cluster else 1
    return float(max(sandwich, floor)), float(clustering)
