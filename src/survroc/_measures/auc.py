"""AUC(t) = Σᵢ Σⱼ caseᵢ controlⱼ (1{Rᵢ > Rⱼ} + ½ 1{Rᵢ = Rⱼ}) / (Σᵢ caseᵢ Σⱼ controlⱼ).

The double sum is one pass up a table of the weight at each rank. In the kernels, row k belongs to
score k, and weights have either a row for each score or one row for all.
"""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats, Rows
from survroc._data.scores import Scores
from survroc._measures.measure import Measure, Value
from survroc._measures.parts import Combined
from survroc._measures.sweep import auc_at_every_horizon
from survroc._weights.study import Study
from survroc._weights.weights import Weights

_ONE_PART = np.empty(0, np.intp)
# The rows at which the cases start and stop, and at which the controls start.
_Span = tuple[int, int, int]


class Auc(Measure):
    label = "AUC"
    chance = 0.5

    def at(self, scores: Scores, weights: Weights) -> Value:
        pairs = Pairs(scores, weights)
        mean = Combined(pairs.auc, pairs.cases, weights)
        per_pair = mean.d_value / (pairs.cases * pairs.controls)

        def influence(rows: slice) -> Floats:
            own = pairs.influence(rows, pairs.auc, per_pair, mean.d_size)
            return mean.with_fold_shares(own, rows)

        return Value(mean.estimate, influence, note=mean.note)

    def at_every_horizon(self, study: Study) -> Floats | None:
        return auc_at_every_horizon(study) if study.tiers else None


def weight_by_rank(scores: Scores, weights: Weights, control: Floats) -> Floats:
    """The (case, control) weight at each rank of each score, shaped (scores, ranks, 2)."""
    ranks, spans = scores.ranks(weights.cohort.parts), weights.spans
    table = np.empty((len(ranks.rank), ranks.bounds[-1], 2))
    rows = weights.first_case, spans.stop, spans.start
    _add_by_rank(ranks.rank, weights.early_case, control, rows, table)
    return table


class Pairs:
    """`auc`, and the total weights of `cases` and `controls`, each shaped (scores, parts)."""

    def __init__(self, scores: Scores, weights: Weights) -> None:
        parts = weights.cohort.parts
        self._ranks, self._weights = scores.ranks(parts), weights
        self._part = parts.codes if parts else _ONE_PART
        self._below = weight_by_rank(scores, weights, weights.control)
        self._sums = np.empty((3, len(self._below), len(self._ranks.bounds) - 1))
        _area(self._below, self._ranks.bounds, self._sums)
        self.auc, self.cases, self.controls = self._sums

    def influence(self, rows: slice, centre: Floats, per_pair: Floats, per_case: Floats) -> Floats:
        """On Σ parts of per_pair × (concordant pairs − centre × all pairs) + per_case × cases."""
        weights, rank = self._weights.of(rows), self._ranks.rank[rows]
        slopes = np.empty((*centre[rows].shape, 4))
        slopes[..., 0] = centre[rows] * self.controls[rows]
        slopes[..., 1] = (1 - centre[rows]) * self.cases[rows]
        slopes[..., 2], slopes[..., 3] = per_pair[rows], per_case[rows]
        if len(self._part):  # A part that is left out must not spoil the rest.
            slopes[~np.isfinite(slopes)] = 0
        d_case, d_control = np.empty(rank.shape), np.empty(rank.shape)
        span = weights.first_case, weights.spans.stop, weights.spans.start
        roles = weights.early_case, weights.control, span
        _placements(rank, self._part, *roles, self._below[rows], slopes, d_case, d_control)
        return weights.influence(d_case, d_control)


@kernel
def _add_by_rank(rank: Rows, case: Floats, control: Floats, rows: _Span, table: Floats) -> None:
    case_start, case_stop, control_start = rows
    for k in range(rank.shape[0]):
        own, mass = min(k, len(case) - 1), table[k]
        mass[:] = 0
        ranks, weight = rank[k, case_start:case_stop], case[own, case_start:]
        for i in range(len(ranks)):
            mass[ranks[i], 0] += weight[i]
        ranks, weight = rank[k, control_start:], control[own, control_start:]
        for i in range(len(ranks)):
            mass[ranks[i], 1] += weight[i]


@kernel
def _area(table: Floats, bounds: Array, sums: Floats) -> None:
    """The weighted chance that a case outranks a control, with ties counting ½.

    Each rank's weight is replaced by the weight below it, with half of its own. Counting both
    kinds of pair, with no subtraction, makes 0, ½ and 1 come out exactly.
    """
    for k in range(table.shape[0]):
        for p in range(len(bounds) - 1):
            mass = table[k].reshape(-1)[2 * bounds[p] : 2 * bounds[p + 1]]
            cases = controls = concordant = discordant = 0.0
            for r in range(len(mass) // 2):
                case, control = mass[2 * r], mass[2 * r + 1]
                cases_below, controls_below = cases + case / 2, controls + control / 2
                mass[2 * r], mass[2 * r + 1] = cases_below, controls_below
                concordant += case * controls_below
                discordant += control * cases_below
                cases += case
                controls += control
            sums[0, k, p] = concordant / (concordant + discordant)
            sums[1, k, p], sums[2, k, p] = cases, controls


@kernel
def _placements(
    rank: Rows,
    part: Array,
    case: Floats,
    control: Floats,
    rows: _Span,
    below: Floats,
    slopes: Floats,
    d_case: Floats,
    d_control: Floats,
) -> None:
    """A case adds the controls below it, and a control the cases above it, beyond what is typical.

    Only rows up to the last case are written in `d_case`, and the controls' in `d_control`.
    """
    case_start, case_stop, control_start = rows
    for k in range(rank.shape[0]):
        own, table, slope = min(k, len(case) - 1), below[k], slopes[k]
        d_case[k, :case_start] = 0
        for i in range(np.uint64(case_start), np.uint64(case_stop)):
            p = np.uint64(part[i] if len(part) else 0)
            beyond = table[rank[k, i], 1] - slope[p, 0]
            d_case[k, i] = case[own, i] * (beyond * slope[p, 2] + slope[p, 3])
        for i in range(np.uint64(control_start), np.uint64(rank.shape[1])):
            p = np.uint64(part[i] if len(part) else 0)
            d_control[k, i] = control[own, i] * ((slope[p, 1] - table[rank[k, i], 0]) * slope[p, 2])
