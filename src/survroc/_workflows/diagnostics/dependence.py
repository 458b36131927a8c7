"""Whether censoring or entry depends on a score in a way that the weights leave out.

Three tables bear on that:

- The *trend* of censoring, or of entry, on each score's ranks. Like the AUC, ranks ignore the
  score's scale, and they give no outlier leverage.
- The AUC under marginal weights and under those that are conditional on the score.
- The *imbalance* that one score's weights leave in another, x. It is Σ w (W − 1) x / Σ w, with W as
  in `censoring_fit`: how far the weighted subjects' mean is from the whole cohort's. It is 0 on
  average if censoring does not depend on x, given what the model allows for. With delayed entry,
  where no whole cohort is seen, the expected censorings less the observed ones replace w (W − 1).
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, shallow_copy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, Strata, crossed
from survroc._data.scores import Scores, ScoreSet
from survroc._hazards.by_score import ByScore
from survroc._hazards.censoring import Censoring
from survroc._hazards.cox_censoring import CoxCensoring
from survroc._hazards.cox_fit import ConvergenceError, CoxFit, Likelihood
from survroc._hazards.dependence import DependenceTest
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._hazards.risk_sets import RiskSets
from survroc._inference.distributions import normal_quantile, two_sided
from survroc._weights.study import Study
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.findings import (
    ALLOWED_FOR,
    NEGLIGIBLE,
    NOT_TESTED,
    PASSED,
    Fault,
    Sign,
)
from survroc._workflows.diagnostics.inquiry import (
    SIGNIFICANCE,
    Inquiry,
    WeightedAuc,
    censored_by,
    restoring_weights,
    standard_error,
)

# A large cohort detects dependence that moves the AUC, or a mean rank, by too little to matter.
_NOTABLE_BIAS, _NOTABLE_IMBALANCE = 0.01, 0.005
_ROUNDING = 1e-9
_NO_VARIATION = 1e-12
_CLOSE_ENOUGH = 0.01
_MOST_SUSPECTS = 5
_FEWEST_RANGES = 3

_DEPENDS = "censoring_depends_on_score"
_ON_OWN = "Censoring depends on {score!r}, which the censoring model leaves out"
_ON_ANOTHER = "Censoring depends on {variable!r}, which the weights for {score!r} leave out"
_USE_COX = Message("use_cox", "Use a model of all the scores, such as `CoxCensoring()`.")
_USE_STRATA = "Give the censoring model {@strata} cut from the score that censoring depends on."
_ON_ENTRY = Fault(
    "entry_depends_on_score",
    "The time of entry depends on {score!r}, which the weights leave out",
    "Use the default censoring model. If that is in use, start later with {@landmarks}.",
)
_NO_GROUPS = "no conditional weights: start–stop rows change groups"
_NOBODY = "not tested: nobody is censored, or enters late, by this time"
_DIVERGES = "no hazard ratio: the Cox model does not converge"
_CONSTANT = "no hazard ratio: the score does not vary among those at risk"
_SEPARATES = "no hazard ratio: the score separates them from the rest"


class Trend(NamedTuple):
    score: str
    time: float
    process: str
    n_censored: int
    log_hazard_ratio: float = np.nan
    se: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    p_value: float = np.nan
    p_after_weighting: float = np.nan
    verdict: str = NOT_TESTED
    note: str = ""


class Reweighted(NamedTuple):
    score: str
    time: float
    auc: float = np.nan
    marginal: float = np.nan
    conditional: float = np.nan
    difference: float = np.nan
    se: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    verdict: str = NOT_TESTED
    note: str = ""


class OtherScore(NamedTuple):
    score: str
    other: str
    time: float
    imbalance: float
    p_value: float
    auc: float
    adjusted: float
    verdict: str


class DependenceCheck:
    """Its verdicts span horizons. So `add` takes each defined AUC, and `judged` comes last."""

    def __init__(self, inquiry: Inquiry, each: Callable[..., Any]) -> None:
        self._inquiry, study = inquiry, inquiry.study
        self._names, self._scores_vary = study.scores.names, len(study.scores.layers) > 1
        self._trends = self._test_trends(each)
        self._reweighted = [[Reweighted(name, t) for name in self._names] for t in study.times]
        # For each score, its rows by the places of the other score and the horizon.
        self._others: list[dict[tuple[int, int], OtherScore]] = [{} for _ in self._names]
        # The p-value of the imbalance that each score's weights leave in that same score.
        self._unexplained = np.full(inquiry.estimate.shape, np.nan)

        self._marginal = self._conditional = study
        cohort, model = study.cohort, study.censoring
        curves, by_score = model._traits.method == "product limit", model._traits.uses_scores
        if not curves or by_score or model._strata:
            whole = cohort.unstratified() if model._strata else cohort
            self._marginal = _under(KaplanMeier(), study, whole, study.scores)
        if not (curves and by_score):
            self._conditional = _under(ByScore(), study, cohort, study.scores)
        for other in self._marginal, self._conditional:
            if other.one_censoring_fit:  # Fit once, before horizons race to do so.
                other.fit(0)

    def add(self, k: int, h: int, auc: WeightedAuc) -> None:
        inquiry, model = self._inquiry, self._inquiry.study.censoring._traits
        self._reweighted[h][k] = self._under_both_weights(k, h, auc)
        # A model of other variables may explain a trend. With delayed entry, the trend is itself
        # tested within the model's strata.
        if not (model.uses_scores or auc.weights.fit.marginal or inquiry.late_entry):
            own = inquiry.quantiles(k, h) - 0.5
            self._unexplained[k, h] = self._imbalance(k, h, auc.weights, own)[1]
        suspects = [] if model.scores == "together" else self._suspects(h)
        for j in set(suspects) - {k}:
            significance = inquiry.significance / (inquiry.estimate.size * len(suspects))
            self._others[k][j, h] = self._balance(k, j, h, auc, significance)

    def judged(self) -> Iterator[Trend | Reweighted | OtherScore | Sign]:
        for k in range(len(self._names)):
            yield from self._on_own_score(k)
        for k in range(len(self._names)):
            yield from self._on_other_scores(k)
        yield from chain(*self._trends.values(), *self._reweighted)

    def _test_trends(self, each: Callable[..., Any]) -> dict[tuple[int, str], list[Trend]]:
        """Every score's trend in each process, up to the last defined horizon or up to each that
        has scores of its own. A significant one `_DEPENDS`, until `judged` asks the weights."""
        inquiry, study, scores = self._inquiry, self._inquiry.study, len(self._names)
        horizons = np.flatnonzero(inquiry.defined.any(axis=0)).tolist()
        if horizons and not self._scores_vary:
            horizons = [horizons[study.times[horizons].argmax()]]
        processes, entry = ["censoring"], study.cohort.entry
        if entry is not None and not study.cohort.is_start_stop:
            # Who enters late and how late they enter can pull in opposite directions.
            processes += ["entry"] if entry.all() else ["entry", "late_entry"]
        significance = inquiry.significance / max(len(horizons) * scores * len(processes), 1)
        return {
            (h, name): each(_Process(inquiry, name, h, significance).trend, scores)
            for h, name in product(horizons, processes)
        }

    def _under_both_weights(self, k: int, h: int, auc: WeightedAuc) -> Reweighted:
        inquiry, study = self._inquiry, self._inquiry.study
        marginal, conditional = (
            auc if other is study else WeightedAuc(auc.score, other.view([k], [h]).weights(0))
            for other in (self._marginal, self._conditional)
        )
        if study.cohort.is_start_stop:
            return Reweighted(auc.name, auc.time, auc.estimate, marginal.estimate, note=_NO_GROUPS)
        difference, se = conditional.minus(marginal)
        reach = normal_quantile(1 - inquiry.significance / inquiry.estimate.size) * se
        move = abs(auc.estimate - conditional.estimate)
        if not abs(difference) > reach:
            verdict = NOT_TESTED if np.isnan(reach) else PASSED
        elif inquiry.follows_scores or move < abs(auc.estimate - marginal.estimate):
            verdict = ALLOWED_FOR
        else:
            verdict = _DEPENDS if move >= _NOTABLE_BIAS else NEGLIGIBLE
        aucs = auc.estimate, marginal.estimate, conditional.estimate
        limits = difference - reach, difference + reach
        return Reweighted(auc.name, auc.time, *aucs, difference, se, *limits, verdict)

    def _on_own_score(self, k: int) -> Iterator[Sign]:
        """Settle the verdicts of score k's trends, and then those of its reweighted AUCs."""
        inquiry, name, unexplained = self._inquiry, self._names[k], self._unexplained[k]
        if not self._scores_vary:  # One test serves all horizons, so take Bonferroni's p over them.
            unexplained[:] = np.minimum(inquiry.defined[k].sum() * np.fmin.reduce(unexplained), 1)
        on_censoring = Fault(_DEPENDS, _ON_OWN, inquiry.how_to_follow_scores)
        moves = [abs(aucs[k].conditional - aucs[k].auc) for aucs in self._reweighted]
        of_entry, found = cache(self._effect_of_entry), None
        for (h, process), rows in self._trends.items():
            fault, verdict, move = on_censoring, rows[k].verdict, np.fmax.reduce(moves)
            if verdict == _DEPENDS and process != "censoring":
                fault, (verdict, move) = _ON_ENTRY, of_entry(k, h)
            elif verdict == _DEPENDS and (inquiry.follows_scores or unexplained[h] > SIGNIFICANCE):
                verdict = ALLOWED_FOR
            rows[k] = rows[k]._replace(p_after_weighting=unexplained[h], verdict=verdict)
            if verdict == fault.code:
                found = fault
                yield _sign(fault, name, move, rows[k].log_hazard_ratio)

        # Dependence that has no trend may still move the AUC, and so does a fault of entry.
        if not found and any(aucs[k].verdict == _DEPENDS for aucs in self._reweighted):
            found = on_censoring
            yield _sign(on_censoring, name, np.fmax.reduce(moves))
        for aucs, move in zip(self._reweighted, moves, strict=True):
            if found and move >= _NOTABLE_BIAS:  # Every notable move is part of the finding.
                aucs[k] = aucs[k]._replace(verdict=found.code)

    def _effect_of_entry(self, k: int, h: int) -> tuple[str, float]:
        """The verdict on a trend in entry, and how far allowing for it moves the AUC."""
        inquiry = self._inquiry
        if inquiry.study.view([k], [h]).fit(0).follows_entry:
            return ALLOWED_FOR, np.nan
        horizons = [h] if self._scores_vary else np.flatnonzero(inquiry.defined[k]).tolist()
        score, move = inquiry.study.scores.at(h).each[k], np.nan
        adjusted = self._within_ranges(k, k, h)
        for each in horizons:
            auc = WeightedAuc(score, adjusted.weights(each))
            move = np.fmax(move, abs(auc.estimate - inquiry.estimate[k, each]))
        # Censoring on the score alone leaves a slight trend in entry, which is harmless.
        return NEGLIGIBLE if move < _NOTABLE_BIAS else _ON_ENTRY.code, move

    def _suspects(self, h: int) -> list[int]:
        """The few scores on which censoring depends most clearly, if it depends on any."""
        rows = self._trends[(h, "censoring") if self._scores_vary else min(self._trends)]
        clear = [j for j, row in enumerate(rows) if row.verdict == _DEPENDS]
        return sorted(clear, key=lambda j: rows[j].p_value)[:_MOST_SUSPECTS]

    def _balance(self, k: int, j: int, h: int, auc: WeightedAuc, significance: float) -> OtherScore:
        inquiry, weight = self._inquiry, auc.weights.fit.weight
        own, other = inquiry.quantiles(k, h) - 0.5, inquiry.quantiles(j, h) - 0.5
        # Only what is not in score k's own ranks, or a close copy would repeat its finding.
        other -= own * np.nan_to_num((weight * own) @ other / ((weight * own) @ own))
        imbalance, p_value = self._imbalance(k, h, auc.weights, other)
        if not p_value < significance:
            verdict = PASSED
        elif j in auc.weights.fit.split_by.get(k, ()):
            # The split leaves a slight imbalance within each group. The test finds it, as the split
            # also removes most of its noise, but it hardly biases the AUC.
            verdict = ALLOWED_FOR
        else:
            verdict = _DEPENDS if abs(imbalance) >= _NOTABLE_IMBALANCE else NEGLIGIBLE
        names = auc.name, self._names[j]
        return OtherScore(*names, auc.time, imbalance, p_value, auc.estimate, np.nan, verdict)

    def _imbalance(self, k: int, h: int, weights: Weights, centred: Floats) -> tuple[float, float]:
        """With its p-value, which allows for the fit of the weights."""
        weight, split = weights.fit.weight, weights.spans.split
        if self._inquiry.late_entry:
            censored, expected = self._inquiry.censoring_with_entry(k, h)
            influence = (expected - censored) * centred
            total = influence.sum()
        else:
            d_case = np.zeros((1, len(weight)))
            d_case[0, :split] = centred[:split] * weights.fit.events[0, :split]
            influence = weights.influence(d_case, centred * weights.non_case)[0] - centred * weight
            total = centred @ (restoring_weights(weights)[0] - weight)
        imbalance = total / weight.sum()
        # Strata of a variable balance it exactly, which leaves one rounding error over another.
        if abs(imbalance) < _ROUNDING:
            return 0.0, 1.0
        return imbalance, float(two_sided(total / standard_error(weights.cohort, influence)))

    def _on_other_scores(self, k: int) -> Iterator[OtherScore | Sign]:
        """The rows that show dependence gain the AUC under weights that allow for both scores."""
        study, late_entry = self._inquiry.study, self._inquiry.late_entry

        @cache
        def on_both(j: int) -> Study:
            pair = study.scores.pick([k, j], range(len(study.times)))
            return _under(CoxCensoring(), study, study.cohort, pair)

        moves = []
        for (j, h), row in sorted(self._others[k].items()):
            auc = np.nan
            if row.verdict == _DEPENDS:
                with suppress(ConvergenceError):
                    other = self._within_ranges(k, j, h) if late_entry else on_both(j)
                    auc = WeightedAuc(study.scores.at(h).each[k], other.weights(h)).estimate
                moves.append((np.inf if np.isnan(auc) else abs(auc - row.auc), row.other))
            yield row._replace(adjusted=auc)
        if moves:  # Only the score that matters most is named, since scores often move together.
            move, variable = max(moves, key=lambda each: each[0])
            fault = Fault(_DEPENDS, _ON_ANOTHER, _USE_STRATA if late_entry else _USE_COX)
            yield _sign(fault, self._names[k], move)._replace(variable=variable)

    def _within_ranges(self, k: int, j: int, h: int) -> Study:
        """Score k under `ByScore`, with ranges of score j as further strata."""
        study = self._inquiry.study
        # Half as many as `ByScore` has groups, since strata cannot join when they run low.
        count = max(_FEWEST_RANGES, int(np.cbrt(study.size) / 2))
        ranges = Factor.of_codes(self._inquiry.ranges(j, h, count).codes, count)
        cohort = shallow_copy(study.cohort, strata=crossed(study.cohort.strata, ranges))
        score = study.scores.at(h).each[k]
        # A copy, or the score would keep its groups under these strata for as long as it lives.
        return _under(ByScore(), study, cohort, ScoreSet((Scores(score.names, score.values),)))


class _Process:
    """The censorings up to a horizon, or the entries. Row i of `_sets` is the cohort's `_order[i]`.

    Under the name "late_entry", those who were there from the start are left out.
    """

    def __init__(self, inquiry: Inquiry, name: str, h: int, significance: float) -> None:
        self._inquiry, self._name, self._h, self._significance = inquiry, name, h, significance
        cohort, time = inquiry.study.cohort, inquiry.last_time_used(h)
        self._strata = cohort.strata if inquiry.late_entry else None
        self._order: Array | slice = slice(None)
        if name == "censoring":
            flagged, weight = censored_by(cohort, time), cohort.weight
            self._sets = RiskSets.of(cohort, flagged, self._strata)
        else:
            entry = np.asarray(cohort.entry)
            flagged = (entry > 0) & (entry <= time)
            weight = cohort.weight * (entry > 0 if name == "late_entry" else 1)
            # With time run backwards, an entry is an event among all who are then observed.
            ticks = np.unique(np.append(entry, cohort.time), return_inverse=True)[1]
            stop, start = (ticks.max() + 1.0 - ticks).reshape(2, -1)
            rows = self._order = stop.argsort()
            strata = Strata(cohort.size, self._strata and self._strata.take(rows))
            self._sets = RiskSets(stop[rows], flagged[rows], weight[rows], strata, start[rows])
        self._test = DependenceTest(cohort, flagged, weight, entering=name != "censoring")

    def trend(self, k: int) -> Trend:
        study, quantiles = self._inquiry.study, self._inquiry.quantiles(k, self._h)
        what = study.scores.names[k], study.times[self._h], self._name, len(self._sets.failures)
        if not len(self._sets.failures):
            return Trend(*what, note=_NOBODY)
        null = Likelihood(self._sets, quantiles[self._order, None] - 0.5, np.zeros(1))
        if not null.information[0, 0] > _NO_VARIATION * self._sets.mean_weight.sum():
            return Trend(*what, note=_CONSTANT)
        error, clustering = self._error(null)
        within = self._strata.codes if self._strata else None
        p_value = self._test.p_value(quantiles, within, clustering)
        effect, se, note = self._log_hazard_ratio(null, error)
        # Wide enough that the limits exclude 0 only if the test does.
        widened = np.fmax(se, np.divide(abs(effect), normal_quantile(1 - p_value)))
        margin = normal_quantile(1 - self._significance) * widened
        row = Trend(*what, effect, se, effect - margin, effect + margin, p_value, note=note)
        if np.isnan(p_value):
            return row
        return row._replace(verdict=_DEPENDS if p_value < self._significance else PASSED)

    def _log_hazard_ratio(self, null: Likelihood, error: float) -> tuple[float, float, str]:
        """For one standard deviation, with its error and a note. `error` is that of the null."""
        sets, ranks = self._sets, null.x
        # A first Newton step is wrong by about its square, so in a large cohort it is often enough.
        mean, square = (np.average(ranks[:, 0] ** power, weights=sets.weight) for power in (1, 2))
        spread = np.sqrt(square - mean**2)
        step, se = np.array([null.gradient[0], error]) * spread / null.information[0, 0]
        if step**2 < _CLOSE_ENOUGH * se and se < _CLOSE_ENOUGH:
            return step, se, ""
        try:
            fit = CoxFit(sets, ranks, ["the score"])
        except ConvergenceError:
            return np.nan, np.nan, _DIVERGES
        if fit.aliased or fit.separated:
            return np.nan, np.nan, _CONSTANT if fit.aliased else _SEPARATES
        se = self._error(fit.optimum)[0] / fit.optimum.information[0, 0]
        return fit.optimum.beta[0], se, ""

    def _error(self, at: Likelihood) -> tuple[float, float]:
        """The sandwich error of the likelihood's gradient, and the factor by which clusters raise
        its variance. It runs small with few censorings, so the model's own error is a floor."""
        cohort = self._inquiry.study.cohort
        residuals, weight = np.empty(cohort.size), at.sets.own_weight
        residuals[self._order] = at.residuals[:, 0]
        sandwich = standard_error(cohort, residuals)
        floor = np.sqrt(at.information[0, 0] * (weight @ weight) / weight.sum())
        clustering = np.fmax(sandwich**2 / (residuals @ residuals), 1) if cohort.cluster else 1
        return float(max(sandwich, floor)), float(clustering)


def _under(model: Censoring, study: Study, cohort: Cohort, scores: ScoreSet) -> Study:
    """The study's definitions and horizons, with another censoring model."""
    read = model._read(cohort.subjects)
    return Study(cohort, scores, study.times, study.cases, study.controls, read)


def _sign(fault: Fault, score: str, move: float, log_hazard_ratio: float = np.nan) -> Sign:
    """It is serious unless the AUC is known to `move` little. The strongest trend is quoted."""
    figures, strength = "the effect on the AUC cannot be estimated", 0.0
    if np.isfinite(move):
        figures = f"weights that allow for it move the AUC by up to {move:.3f}"
    if not np.isnan(log_hazard_ratio):
        figures = f"hazard ratio {np.exp(log_hazard_ratio):.3g} per SD of its ranks; {figures}"
        strength = abs(log_hazard_ratio)
    return Sign(fault, None, strength, not move < _NOTABLE_BIAS, figures, score)
