"""AUC(t) = Σᵢ Σⱼ caseᵢ controlⱼ (1{Rᵢ > Rⱼ} + ½ 1{Rᵢ = Rⱼ}) / (Σᵢ caseᵢ Σⱼ controlⱼ).

The double sum is one pass up a table of the weight at each rank. In the kernels, row k belongs to
score k, and weights have either a row for each score or one row for all.
"""

import numpy as np

from survroc._base.compiled import kernel, unsigned
from survroc._base.types import Array, Floats, Rows
from survroc._data.scores import Scores
from survroc._measures.measure import Measure, Value
from survroc._measures.parts import Combined
from survroc._measures.sweep import auc_at_every_horizon
from survroc._weights.study import Study
from survroc._weights.weights import Weights

# Each addition to one place must wait for the last. So a score with few distinct values adds to
# several copies of its table in turn, which saves 6% of a scan of sparse counts.
_FEW_RANKS, _COPIES = 32, 4
_ONE_PART = np.empty(0, np.intp)
# The rows at which the cases start and stop, and at which the controls start.
_Span = tuple[int, int, int]


class Auc(Measure):
    label = "AUC"
    chance = 0.5

    def at(self, scores: Scores, weights: Weights) -> Value:
        pairs = Pairs(scores, weights)
        mean = Combined(pairs.auc, pairs.cases, weights)

        def influence(rows: slice) -> Floats:
            per_pair = mean.d_value / (pairs.cases * pairs.controls)
            own = pairs.influence(rows, pairs.auc, per_pair, mean.d_size)
            return mean.with_fold_shares(own, rows)

        return Value(mean.estimate, influence, note=mean.note)

    def at_every_horizon(self, study: Study) -> Floats | None:
        return auc_at_every_horizon(study) if study.tiers else None


def _span(weights: Weights) -> _Span:
    return weights.spans.first_case, weights.spans.stop, weights.spans.start


def weight_by_rank(scores: Scores, weights: Weights, control: Floats) -> Floats:
    """The (case, control) weight at each rank of each score, shaped (scores, ranks, 2)."""
    ranks = scores.ranks(weights.cohort.parts)
    table = np.empty((len(ranks.rank), ranks.bounds[-1], 2))
    roles, copies = (weights.early_case, control), np.empty(2 * _FEW_RANKS * _COPIES)
    _add_by_rank(ranks.rank, roles, _span(weights), copies, table)
    return table


class Pairs:
    """`auc`, and the total weights of `cases` and `controls`, each shaped (scores, parts)."""

    def __init__(self, scores: Scores, weights: Weights) -> None:
        parts = weights.cohort.parts
        self._ranks, self._weights = scores.ranks(parts), weights
        self._part = parts.codes if parts else _ONE_PART
        self._below = weight_by_rank(scores, weights, weights.control)
        sums = np.empty((3, len(self._below), len(self._ranks.bounds) - 1))
        _area(self._below, self._ranks.bounds, sums)
        self.auc, self.cases, self.controls = sums[0], sums[1], sums[2]

    def influence(self, rows: slice, centre: Floats, per_pair: Floats, per_case: Floats) -> Floats:
        """On Σ parts of per_pair × (concordant pairs − centre × all pairs) + per_case × cases."""
        weights, rank = self._weights.of(rows), self._ranks.rank[rows]
        terms = np.array([centre, self.cases, self.controls, per_pair, per_case])
        if len(self._part):  # A part that is left out must not spoil the rest.
            terms[~np.isfinite(terms)] = 0
        roles, below = (weights.early_case, weights.control), self._below[rows]
        out = np.empty(rank.shape), np.empty(rank.shape)
        _placements(rank, self._part, roles, _span(weights), below, terms, rows.start, out)
        return weights.influence(*out)


@kernel
def _add_by_rank(
    rank: Rows, roles: tuple[Floats, Floats], rows: _Span, copies: Floats, table: Floats
) -> None:
    case_start, case_stop, control_start = rows
    for k in range(len(rank)):
        ranks, mass, own = rank[k], table[k].reshape(-1), k if len(roles[0]) > 1 else 0
        few = _are_few(ranks)
        sums, count = (copies, _COPIES) if few else (mass, 1)
        for r in range(len(sums)):
            sums[r] = 0.0
        _add(ranks, roles[0][own], case_start, case_stop, count, sums)
        _add(ranks, roles[1][own], control_start, len(ranks), count, sums[count:])
        for r in range(len(mass) if few else 0):
            mass[r] = 0.0
            for copy in range(_COPIES if r < 2 * _FEW_RANKS else 0):
                mass[r] += copies[r * _COPIES + copy]


@kernel
def _are_few(ranks: Rows) -> bool:
    for rank in ranks:  # noqa: SIM110 (numba cannot compile `all` over a generator)
        if rank >= _FEW_RANKS:
            return False
    return True


@kernel
def _add(ranks: Rows, weight: Floats, start: int, stop: int, copies: int, sums: Floats) -> None:
    """Each rank has `copies` places for the cases, and then as many for the controls."""
    for i in range(unsigned(start), unsigned(stop)):
        sums[ranks[i] * unsigned(2 * copies) + (i & unsigned(copies - 1))] += weight[i]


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
    roles: tuple[Floats, Floats],
    rows: _Span,
    below: Floats,
    terms: Floats,
    first_row: int,
    out: tuple[Floats, Floats],
) -> None:
    """A case adds the controls below it, and a control the cases above it, beyond what is typical.

    Only rows up to the last case are written for the cases, and the controls' own for them.
    """
    case_start, case_stop, control_start = rows
    for k in range(rank.shape[0]):
        ranks, table, row = rank[k], below[k], first_row + k
        centre, cases, controls = terms[0, row], terms[1, row], terms[2, row]
        per_pair, per_case = terms[3, row], terms[4, row]
        own = k if len(roles[0]) > 1 else 0
        case, control, d_case, d_control = roles[0][own], roles[1][own], out[0][k], out[1][k]
        for i in range(case_start):
            d_case[i] = 0.0
        typical, slope, shift = centre[0] * controls[0], per_pair[0], per_case[0]
        for j in range(unsigned(case_start), unsigned(case_stop)):
            if len(part):
                p = unsigned(part[j])
                typical, slope, shift = centre[p] * controls[p], per_pair[p], per_case[p]
            d_case[j] = case[j] * ((table[ranks[j], 1] - typical) * slope + shift)
        typical, slope = (1 - centre[0]) * cases[0], per_pair[0]
        for j in range(unsigned(control_start), unsigned(len(ranks))):
            if len(part):
                p = unsigned(part[j])
                typical, slope = (1 - centre[p]) * cases[p], per_pair[p]
            d_control[j] = control[j] * ((typical - table[ranks[j], 0]) * slope)
