"""Whether censoring or late entry depends on a score: a Cox model of it on the score's ranks.

Like the AUC, ranks ignore the score's scale, and they give no outlier leverage.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._hazards.cox_fit import ConvergenceError, CoxFit, Likelihood
from survroc._inference.freedom import normal_quantile, two_sided
from survroc._workflows.diagnostics.censoring_fit import CUT_STRATA, USE_BY_SCORE
from survroc._workflows.diagnostics.findings import (
    ALLOWED_FOR,
    NEGLIGIBLE,
    NOT_TESTED,
    PASSED,
    Fault,
    Sign,
)
from survroc._workflows.diagnostics.follow_up import Process, censorings, entries, last_time_used
from survroc._workflows.diagnostics.inquiry import SIGNIFICANCE, Inquiry, standard_error
from survroc._workflows.diagnostics.weighting import (
    DEPENDS,
    NOTABLE_BIAS,
    Reweighted,
    effect_on_auc,
)

_NO_VARIATION = 1e-12
_CLOSE_ENOUGH = 0.01
_MOST_SUSPECTS = 5

_FAULTS = {
    "censoring": Fault(
        DEPENDS,
        "depends_on_own_score",
        "Censoring depends on {score!r}, which the censoring model leaves out",
        USE_BY_SCORE,
    ),
    "entry": Fault(
        "entry_depends_on_score",
        "entry_on_score",
        "The time of entry depends on {score!r}, which the weights leave out",
        CUT_STRATA,
    ),
}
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
        self._processes = {"censoring": censorings}
        if study.cohort.entry is not None and not study.cohort.is_start_stop:
            self._processes["entry"] = entries
        tests = len(horizons) * len(study.scores.names) * len(self._processes)
        self._significance = inquiry.significance / max(tests, 1)
        self._rows = {h: list(self._tests(h, each)) for h in horizons.tolist()}

    def suspects(self, h: int) -> list[int]:
        """The few scores on which censoring depends most clearly, if it depends on any."""
        rows = next(iter(self._rows.values())) if self._once else self._rows[h]
        p_values = np.array([row.p_value for row in rows if row.process == "censoring"])
        clearest = p_values.argsort(kind="stable")[:_MOST_SUSPECTS].tolist()
        return [k for k in clearest if p_values[k] < self._significance]

    def judged(self, unexplained: Floats, moves: dict[str, float]) -> list[Dependence]:
        """`unexplained` holds p-values for what the weights leave, by score and horizon.

        `moves` is the most that weights which follow each score change its AUC.
        """
        if self._once:
            least = np.fmin.reduce(unexplained, axis=1, keepdims=True)
            tests = self._inquiry.defined.sum(axis=1, keepdims=True)
            unexplained = np.broadcast_to(np.minimum(tests * least, 1), unexplained.shape)
        judged = []
        for h, rows in self._rows.items():
            for place, row in enumerate(rows):
                own = row._replace(p_after_weighting=unexplained[place % len(unexplained), h])
                judged.append(own._replace(verdict=self._verdict(own, moves[row.score])))
        return judged

    def signs(
        self, rows: Sequence[Dependence], reweighted: Sequence[Reweighted], moves: dict[str, float]
    ) -> Iterator[Sign]:
        faults = dict(_FAULTS)
        if self._inquiry.study.cohort.entry is not None:
            faults["censoring"] = faults["censoring"]._replace(advice=CUT_STRATA)
        # Dependence that rises and falls with the score has no trend, but it moves the AUC.
        found = {("censoring", row.score): np.nan for row in reweighted if row.verdict == DEPENDS}
        for row in sorted(rows, key=lambda row: -np.nan_to_num(row.p_value)):
            if row.verdict == faults[row.process].code:
                found[row.process, row.score] = row.log_hazard_ratio
        for (process, score), effect in found.items():
            serious, figures = not moves[score] < NOTABLE_BIAS, _figures(effect, moves[score])
            yield Sign(faults[process], None, 0, serious, figures, score)

    def _verdict(self, row: Dependence, moves: float) -> str:
        if not row.p_value < self._significance:
            return NOT_TESTED if np.isnan(row.p_value) else PASSED
        if self._inquiry.follows_scores or row.p_after_weighting > SIGNIFICANCE:
            return ALLOWED_FOR
        # Strata are the only remedy with delayed entry, and some trend always remains within them.
        cohort = self._inquiry.study.cohort
        if cohort.entry is not None and cohort.strata and moves < NOTABLE_BIAS:
            return NEGLIGIBLE
        return _FAULTS[row.process].code

    def _tests(self, h: int, each: Callable[..., Any]) -> Iterator[Dependence]:
        study = self._inquiry.study
        time, reach = float(study.times[h]), normal_quantile(1 - self._significance)
        for name, find in self._processes.items():
            process = find(study.cohort, last_time_used(study, time))

            def test(k: int, process: Process = process) -> _Trend:
                return _trend(study.cohort, process, self._inquiry.quantiles(k, h))

            trends = each(test, len(study.scores.names))
            for score, (effect, se, p_value, note) in zip(study.scores.names, trends, strict=True):
                values = effect, se, effect - reach * se, effect + reach * se, p_value, np.nan
                yield Dependence(score, time, name, len(process.sets.failures), *values, "", note)


def _figures(log_hazard_ratio: float, moves: float) -> Message:
    if np.isnan(log_hazard_ratio):
        return effect_on_auc(moves)
    text = "hazard ratio {ratio:.3g} per SD of its ranks; {effect}"
    ratio = float(np.exp(log_hazard_ratio))
    return Message("hazard_ratio", text, ratio=ratio, effect=effect_on_auc(moves))


class _Trend(NamedTuple):
    """The log hazard ratio for one standard deviation, and the log-rank test for trend."""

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
    # The score test, since Wald's fails under separation.
    error = _error(cohort, process, null)
    p_value = float(two_sided(null.gradient / error)[0])
    # A first Newton step is wrong by about its square, so in a large cohort it is often enough.
    spread = np.sqrt(np.average(ranks[:, 0] ** 2, weights=sets.weight))
    step, se = np.array([null.gradient[0], error]) * spread / null.information[0, 0]
    if step**2 < _CLOSE_ENOUGH * se and se < _CLOSE_ENOUGH:
        return _Trend(step, se, p_value, "")
    try:
        fit = CoxFit(sets, ranks, ["the score"])
    except ConvergenceError:
        return _Trend(np.nan, np.nan, p_value, _DIVERGES)
    if fit.aliased or fit.separated:
        return _Trend(np.nan, np.nan, p_value, _CONSTANT if fit.aliased else _SEPARATES)
    se = _error(cohort, process, fit.optimum) / fit.optimum.information[0, 0]
    return _Trend(fit.optimum.beta[0], se, p_value, "")


def _error(cohort: Cohort, process: Process, at: Likelihood) -> float:
    """Of the likelihood's gradient: the sandwich error, which respects weights and clusters.

    It runs small with few censorings, so the model's own error is a floor.
    """
    sandwich = standard_error(cohort, process.in_cohort_order(at.residuals[:, 0]))
    weight = at.sets.weight[at.sets.failures]
    return float(max(sandwich, np.sqrt(at.information[0, 0] * (weight @ weight) / weight.sum())))
