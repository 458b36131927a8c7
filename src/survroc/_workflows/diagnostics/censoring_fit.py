"""Predicted against observed censoring, by fifth of each score and in the user's named groups.

Let W be 1 / G for a subject whose outcome at the horizon is known, and 0 for one who was censored.
Under the right model, W has mean 1 in any group that is set at baseline: the known subjects stand
for exactly the censored ones. That holds for every censoring model, and with tied times.

observed  = 1 − Σ w known / Σ w
predicted = 1 − Σ w known / Σ w W

Late entrants are not there at baseline. With them, the prediction is the log-rank test's instead.
"""

from collections.abc import Iterator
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

_MISSES_GROUPS = Fault(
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


class FitCheck:
    def __init__(self, inquiry: Inquiry, named: dict[str, Factor]) -> None:
        self._inquiry, study = inquiry, inquiry.study
        self._named = {name: factor.take(study.cohort.order) for name, factor in named.items()}
        self._own_weights = inquiry.follows_scores and study.censoring._traits.scores == "each"
        scores, horizons = inquiry.estimate.shape
        levels = sum(factor.count for factor in self._named.values())
        tests = FIFTHS * scores + levels * (scores if self._own_weights else 1)
        self._significance = inquiry.significance / (tests * horizons)
        self._misses_score = _MISSES_GROUPS._replace(advice=inquiry.how_to_follow_scores)
        # Weights from the score's own groups can miss it only where weight has left those groups.
        if self._own_weights:
            self._misses_score = CROSSING

    def at(self, h: int, weights: Weights) -> Iterator[GroupFit | Sign]:
        for row in self._rows(h, weights):
            yield row
            if row.verdict in (PASSED, NEGLIGIBLE):
                continue
            fault, score, group = _MISSES_GROUPS, None, repr(row.group)
            if row.kind == "score":
                fault, score, group = self._misses_score, row.by, f"quantile group {row.group}"
            figures = f"{row.observed:.0%} of {group} are censored, "
            figures += f"and the model predicts {row.predicted:.0%}"
            serious = row.gap > _SERIOUS_GAP or fault is CROSSING
            variable = None if fault is CROSSING else row.by
            yield Sign(fault, row.time, row.gap, serious, figures, score, variable)

    def _rows(self, h: int, weights: Weights) -> Iterator[GroupFit]:
        """Where each score has its own weights, a named group shows those that fit it worst."""
        inquiry, time, shares = self._inquiry, weights.horizon, None
        named: dict[tuple[str, str], GroupFit] = {}
        for k in np.flatnonzero(inquiry.defined[:, h]).tolist():
            name = inquiry.study.scores.names[k]
            if shares is None or self._own_weights:
                shares = _LogRank(inquiry, k, h) if inquiry.late_entry else _Restored(weights.of(k))
                whose = name if self._own_weights else ""
                for by, factor in self._named.items():
                    for row in self._compared(shares, factor, (time, "groups", by), whose):
                        named[by, row.group] = max(
                            named.get((by, row.group), row), row, key=_misfit
                        )
            fifths = inquiry.ranges(k, h, FIFTHS)
            crosses = "crossing" in by_code(inquiry.note[k, h])
            for row in self._compared(shares, fifths, (time, "score", name), name):
                # Where G is near 0 the test has no power, but the weights show what happened.
                yield row._replace(verdict=CROSSING.code) if crosses and row.gap > _GAP else row
        yield from named.values()

    def _compared(
        self, shares: "_Restored | _LogRank", of: Factor, where: tuple[float, str, str], score: str
    ) -> Iterator[GroupFit]:
        cohort = self._inquiry.study.cohort
        fault = self._misses_score if where[1] == "score" else _MISSES_GROUPS
        size = np.bincount(of.codes, cohort.weight > 0 if cohort.weighted else None, of.count)
        observed, predicted, z = shares.compare(of)
        p_value = two_sided(np.where(np.isfinite(z), z, 0))
        beyond_chance = np.where(np.abs(observed - predicted) > _GAP, fault.code, NEGLIGIBLE)
        verdict = np.where(p_value < self._significance, beyond_chance, PASSED).tolist()
        for j in np.flatnonzero(size).tolist():
            values = int(size[j]), observed[j], predicted[j], p_value[j], verdict[j]
            yield GroupFit(*where, str(of.levels[j]), score, *values)


def _misfit(row: GroupFit) -> tuple[bool, bool, float]:
    return row.verdict == _MISSES_GROUPS.code, row.verdict == NEGLIGIBLE, row.gap


class _Restored:
    """Whether the weights restore each group to its full size."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._restoring = weights, restoring_weights(weights)[0]
        self._censored = np.flatnonzero(censored_by(weights.cohort, weights.horizon))
        observed = weights.fit.observed(weights.horizon)[0]
        self._at_horizon = np.broadcast_to(observed, len(self._restoring))[self._censored]

    def compare(self, of: Factor) -> tuple[Floats, Floats, Floats]:
        """Each group's observed and predicted shares, and a normal statistic for their gap."""
        fit, restoring = self._weights.fit, self._restoring
        among_censored = Factor(of.codes[self._censored], of.levels)
        weight, gone = fit.weight, fit.weight[self._censored]
        everyone, restored = _totals(of, weight), _totals(of, restoring)
        lost, lost_squares = _totals(among_censored, gone), _totals(among_censored, gone**2)
        known = np.where(restored > 0, everyone - lost, 0)
        mean_g = _totals(among_censored, gone * self._at_horizon) / lost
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


class _LogRank:
    """Censorings, against those that the cumulative hazard among similar subjects implies."""

    def __init__(self, inquiry: Inquiry, k: int, h: int) -> None:
        self._cohort = inquiry.study.cohort
        self._censored, self._expected = inquiry.censoring_with_entry(k, h)

    def compare(self, of: Factor) -> tuple[Floats, Floats, Floats]:
        cohort, everyone = self._cohort, _totals(of, self._cohort.weight)
        observed, expected = _totals(of, self._censored), _totals(of, self._expected)
        variance = _totals(of, cohort.weight * self._censored)
        variance = np.fmax(variance, _totals(of, cohort.weight * self._expected))
        if cohort.cluster:
            residual = self._censored - self._expected
            variance = np.fmax(variance, _between_clusters(cohort, residual, of))
        predicted = np.minimum(expected / everyone, 1)
        return observed / everyone, predicted, (observed - expected) / np.sqrt(variance)


def _totals(of: Factor, values: Array) -> Floats:
    return np.bincount(of.codes, values, of.count).astype(np.float64)


def _between_clusters(cohort: Cohort, residual: Floats, of: Factor) -> Floats:
    """For each group, the sum of its clusters' squared totals."""
    pairs = crossed(cohort.cluster, of)
    assert pairs
    group = np.zeros(pairs.count, np.intp)
    group[pairs.codes] = of.codes
    return _totals(Factor(group, of.levels), _totals(pairs, residual) ** 2)
