"""Predicted against observed censoring, by fifth of each score and in the user's named groups.

Let W be 1 / G for a subject whose outcome at the horizon is known, and 0 for one who was censored.
Under the right model, W has mean 1 in any group that is set at baseline: the known subjects stand
for exactly the censored ones. That holds for every censoring model, and with tied times.

observed  = 1 − Σ w known / Σ w
predicted = 1 − Σ w known / Σ w W

Late entrants are not there at baseline. With them, the prediction is the log-rank test's instead.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from survroc._base.limits import Limit
from survroc._base.messages import Argument, by_code
from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, crossed
from survroc._data.subjects import Subjects
from survroc._inference.distributions import two_sided
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.counts import CROSSING
from survroc._workflows.diagnostics.findings import NEGLIGIBLE, PASSED, Fault, Sign
from survroc._workflows.diagnostics.inquiry import FIFTHS, Inquiry, censored_by, restoring_weights

# With such a gap, the weights count a group at least that much too heavily or too lightly.
_GAP, _SERIOUS_GAP = 0.05, 0.15
_GROUPS = Limit(1_000, "distinct values in {@groups}", "Cut numbers into a few ranges first.")

# Gives each group's observed and predicted shares, and a normal statistic for their gap.
_Compare = Callable[[Factor], tuple[Floats, Floats, Floats]]

_MISSES = Fault(
    "censoring_misfit",
    "The censoring model misses how censoring varies with {variable!r}",
    "Add it to the censoring model, as {@strata} or a covariate.",
)


class GroupFit(NamedTuple):
    time: float
    kind: str
    by: str
    group: str
    score: str
    n: int
    observed: float
    predicted: float
    p_value: float
    verdict: str

    @property
    def gap(self) -> float:
        return abs(self.observed - self.predicted)


def read_groups(groups: Any, subjects: Subjects) -> dict[str, Factor]:
    """One column of labels, or a dict or frame of them."""
    if groups is None:
        return {}
    named = columns.named_columns(groups, "groups")
    if named:
        read = {key: subjects.factor(each, Argument("groups", key)) for key, each in named.items()}
    else:
        read = {str(getattr(groups, "name", None) or "groups"): subjects.factor(groups, "groups")}
    found = {name: factor for name, factor in read.items() if factor}
    _GROUPS.check(sum(factor.count for factor in found.values()))
    return found


def check_fit(
    inquiry: Inquiry, named: dict[str, Factor], h: int, weights: Weights
) -> Iterator[GroupFit | Sign]:
    """Where each score has its own weights, a named group shows those that fit it worst."""
    study, (scores, horizons) = inquiry.study, inquiry.estimate.shape
    own_weights = inquiry.follows_scores and study.censoring._traits.scores == "each"
    levels = sum(factor.count for factor in named.values()) * (scores if own_weights else 1)
    significance = inquiry.significance / ((FIFTHS * scores + levels) * horizons)
    # Weights from the score's own groups can miss it only where weight has left those groups.
    of_score = CROSSING if own_weights else _MISSES._replace(advice=inquiry.how_to_follow_scores)

    def rows(compare: _Compare, of: Factor, kind: str, by: str, score: str) -> Iterator[GroupFit]:
        code = of_score.code if kind == "score" else _MISSES.code
        size = np.bincount(of.codes, study.weight > 0 if study.cohort.weighted else None, of.count)
        observed, predicted, z = compare(of)
        p_value = two_sided(np.where(np.isfinite(z), z, 0))
        beyond_chance = np.where(np.abs(observed - predicted) > _GAP, code, NEGLIGIBLE)
        verdict = np.where(p_value < significance, beyond_chance, PASSED).tolist()
        for j in np.flatnonzero(size).tolist():
            values = int(size[j]), observed[j], predicted[j], p_value[j], verdict[j]
            yield GroupFit(weights.horizon, kind, by, str(of.levels[j]), score, *values)

    worst: dict[tuple[str, str], GroupFit] = {}
    compare = None
    for k in np.flatnonzero(inquiry.defined[:, h]).tolist():
        name = study.scores.names[k]
        if compare is None or own_weights:
            compare = _log_rank(inquiry, k, h) if inquiry.late_entry else _restored(weights.of(k))
            for by, factor in named.items():
                for row in rows(compare, factor, "groups", by, name if own_weights else ""):
                    worst[by, row.group] = max(worst.get((by, row.group), row), row, key=_misfit)
        crosses = "crossing" in by_code(inquiry.note[k, h])
        for row in rows(compare, inquiry.ranges(k, h, FIFTHS), "score", name, name):
            # Where G is near 0 the test has no power, but the weights show what happened.
            verdict = CROSSING.code if crosses and row.gap > _GAP else row.verdict
            yield from _with_sign(row._replace(verdict=verdict), of_score)
    for row in worst.values():
        yield from _with_sign(row, _MISSES)


def _with_sign(row: GroupFit, fault: Fault) -> Iterator[GroupFit | Sign]:
    yield row
    if row.verdict not in (PASSED, NEGLIGIBLE):
        score = row.by if row.kind == "score" else None
        group = f"quantile group {row.group}" if row.kind == "score" else repr(row.group)
        figures = f"{row.observed:.0%} of {group} are censored, "
        figures += f"and the model predicts {row.predicted:.0%}"
        serious = row.gap > _SERIOUS_GAP or fault is CROSSING
        variable = None if fault is CROSSING else row.by
        yield Sign(fault, row.time, row.gap, serious, figures, score, variable)


def _misfit(row: GroupFit) -> tuple[bool, bool, float]:
    return row.verdict == _MISSES.code, row.verdict == NEGLIGIBLE, row.gap


def _restored(weights: Weights) -> _Compare:
    """Whether the weights restore each group to its full size."""
    fit, weight, restoring = weights.fit, weights.fit.weight, restoring_weights(weights)[0]
    censored = np.flatnonzero(censored_by(fit.cohort, weights.horizon))
    at_horizon = np.broadcast_to(fit.observed(weights.horizon)[0], len(weight))[censored]

    def compare(of: Factor) -> tuple[Floats, Floats, Floats]:
        among_censored, gone = Factor(of.codes[censored], of.levels), weight[censored]
        everyone, restored = _totals(of, weight), _totals(of, restoring)
        lost, lost_squares = _totals(among_censored, gone), _totals(among_censored, gone**2)
        known = np.where(restored > 0, everyone - lost, 0)
        mean_g = _totals(among_censored, gone * at_horizon) / lost
        # Where all were censored, none had an event first, so G at the horizon is the prediction.
        predicted = 1 - np.where(known > 0, known / restored, mean_g)

        # The variance of Σ w W with G held fixed. The empirical one fails where few are known, the
        # model's Σ w² (1 / G − 1) where few are censored, and both under clustering.
        excess = restoring - weight
        model = _totals(of, weight * excess) + np.where(lost > 0, lost_squares / mean_g, 0)
        variance = np.fmax(_totals(of, excess**2), model)
        if fit.cohort.cluster:
            residual = restoring - weight * (restored / everyone)[of.codes]
            variance = np.fmax(variance, _between_clusters(fit.cohort, residual, of))
        surplus = restored - everyone
        if not fit.fixed:  # A model fitted on these subjects restores their total by construction.
            share, finite = everyone / everyone.sum(), np.isfinite(variance)
            others = np.maximum(variance[finite].sum() - variance, 0)
            surplus -= share * surplus[finite].sum()
            variance = (1 - share) ** 2 * variance + share**2 * others
        return 1 - known / everyone, predicted, surplus / np.sqrt(variance)

    return compare


def _log_rank(inquiry: Inquiry, k: int, h: int) -> _Compare:
    """Censorings, against those that the cumulative hazard among similar subjects implies."""
    cohort, (censored, expected) = inquiry.study.cohort, inquiry.censoring_with_entry(k, h)

    def compare(of: Factor) -> tuple[Floats, Floats, Floats]:
        everyone, seen, predicted = (_totals(of, x) for x in (cohort.weight, censored, expected))
        variance = np.fmax(*(_totals(of, cohort.weight * x) for x in (censored, expected)))
        if cohort.cluster:
            variance = np.fmax(variance, _between_clusters(cohort, censored - expected, of))
        z = (seen - predicted) / np.sqrt(variance)
        return seen / everyone, np.minimum(predicted / everyone, 1), z

    return compare


def _totals(of: Factor, values: Array) -> Floats:
    return np.bincount(of.codes, values, of.count).astype(np.float64)


def _between_clusters(cohort: Cohort, residual: Floats, of: Factor) -> Floats:
    """For each group, the sum of its clusters' squared totals."""
    pairs = crossed(cohort.cluster, of)
    assert pairs
    group = np.zeros(pairs.count, np.intp)
    group[pairs.codes] = of.codes
    return _totals(Factor(group, of.levels), _totals(pairs, residual) ** 2)
