"""AUC(t) = Σᵢ Σⱼ caseᵢ controlⱼ (1{Rᵢ > Rⱼ} + ½ 1{Rᵢ = Rⱼ}) / (Σᵢ caseᵢ Σⱼ controlⱼ).

The double sum is one pass up a table of the (case, control) weight at each rank. In the kernels,
row k belongs to score k. Weights and tables have either a row for each score or one row for all.
"""

import numpy as np

from survroc._base.compiled import kernel, unsigned
from survroc._base.types import Array, Floats, Rows
from survroc._data.scores import Ranks, Scores
from survroc._measures.measure import Combined, Measure, Value
from survroc._measures.sweep import auc_at_every_horizon
from survroc._weights.study import Study
from survroc._weights.weights import Weights

# Each addition to one place must wait for the last. So a score with few distinct values adds to
# several copies of its table in turn, which saves 6% of a scan of sparse counts.
_FEW_RANKS, _COPIES = 32, 4
# Up to this many subjects, one score's table stays in the CPU's cache.
_FITS_IN_CACHE = 4_000
_ONE_PART, _NO_DERIVATIVES = np.empty(0, np.intp), (np.empty((0, 0)), np.empty((0, 0)))
# Each score has these terms in each part. Its derivatives are those of
# per_pair × (concordant pairs − auc × all pairs) + per_case × cases.
_TERMS = _AUC, _CASES, _CONTROLS, _PER_PAIR, _PER_CASE = range(5)
# The weights as a case and as a control. Then the rows at which the cases start and stop, and at
# which the controls start.
_Roles = tuple[Floats, Floats, int, int, int]
_Derivatives = tuple[Floats, Floats]


class Auc(Measure):
    label = "AUC"
    chance = 0.5

    def at(self, scores: Scores, weights: Weights) -> Value:
        if weights.cohort.size <= _FITS_IN_CACHE and not weights.cohort.parts:
            return _with_derivatives_at_once(scores.ranks(), weights)
        pairs = Pairs(scores, weights)
        mean = Combined(pairs.auc, pairs.cases, weights)
        per_pair = mean.d_value / (pairs.cases * pairs.controls)
        return mean.value(lambda rows: pairs.influence(rows, pairs.auc, per_pair, mean.d_size))

    def at_every_horizon(self, study: Study) -> Floats | None:
        return auc_at_every_horizon(study) if study.tiers else None


def _with_derivatives_at_once(ranks: Ranks, weights: Weights) -> Value:
    """No table need then be kept, so all the scores use the same one. That saves 8% of a scan."""
    table = np.empty((1, 2 * ranks.bounds[-1]))
    d_case, d_control = np.empty(ranks.rank.shape), np.empty(ranks.rank.shape)
    auc = _terms(ranks, weights, table, (d_case, d_control))[:, _AUC, 0]
    return Value(auc, lambda rows: weights.of(rows).influence(d_case[rows], d_control[rows]))


class Pairs:
    """`auc`, and the total weights of `cases` and `controls`, each shaped (scores, parts)."""

    def __init__(self, scores: Scores, weights: Weights) -> None:
        ranks = scores.ranks(weights.cohort.parts)
        self._rank, self._weights = ranks.rank, weights
        self._below = np.empty((len(ranks.rank), 2 * ranks.bounds[-1]))
        terms = _terms(ranks, weights, self._below, _NO_DERIVATIVES)
        self.auc, self.cases, self.controls = terms[:, _AUC], terms[:, _CASES], terms[:, _CONTROLS]

    def influence(self, rows: slice, centre: Floats, per_pair: Floats, per_case: Floats) -> Floats:
        """On Σ parts of per_pair × (concordant pairs − centre × all pairs) + per_case × cases."""
        weights, part = self._weights, _ONE_PART
        terms = np.stack([centre, self.cases, self.controls, per_pair, per_case], axis=1)
        if weights.cohort.parts:
            part = weights.cohort.parts.codes
            terms[~np.isfinite(terms)] = 0  # A part that is left out must not spoil the rest.
        out = np.empty(self._rank[rows].shape), np.empty(self._rank[rows].shape)
        roles = _roles(weights, weights.control)
        _placements(self._rank, rows.start, part, roles, self._below, terms.copy("C"), out)
        return weights.of(rows).influence(*out)


def weight_by_rank(score: Scores, weights: Weights, control: Floats) -> Floats:
    """The (case, control) weight at each rank of one score, shaped (ranks, 2)."""
    ranks, copies = score.ranks(weights.cohort.parts), np.empty(2 * _FEW_RANKS * _COPIES)
    table = np.empty(2 * ranks.bounds[-1])
    _add_by_rank(ranks.rank, 0, _roles(weights, control), copies, table)
    return table.reshape(-1, 2)


def _roles(weights: Weights, control: Floats) -> _Roles:
    spans = weights.spans
    return weights.early_case, control, spans.first_case, spans.stop, spans.start


def _terms(ranks: Ranks, weights: Weights, tables: Floats, out: _Derivatives) -> Floats:
    """Those of each part's own AUC, shaped (scores, terms, parts)."""
    terms = np.empty((len(ranks.rank), len(_TERMS), len(ranks.bounds) - 1))
    roles, copies = _roles(weights, weights.control), np.empty(2 * _FEW_RANKS * _COPIES)
    _count_pairs(ranks.rank, ranks.bounds, roles, copies, tables, terms, out)
    return terms


@kernel
def _count_pairs(
    rank: Rows,
    bounds: Array,
    roles: _Roles,
    copies: Floats,
    tables: Floats,
    terms: Floats,
    out: _Derivatives,
) -> None:
    for k in range(len(rank)):
        table = tables[min(k, len(tables) - 1)]
        _add_by_rank(rank, k, roles, copies, table)
        for p in range(len(bounds) - 1):
            _area(table[2 * bounds[p] : 2 * bounds[p + 1]], terms[k, :, p])
        if len(out[0]):
            own = out[0][k : k + 1], out[1][k : k + 1]
            _placements(rank, k, bounds[:0], roles, tables, terms, own)


@kernel
def _add_by_rank(rank: Rows, k: int, roles: _Roles, copies: Floats, table: Floats) -> None:
    case, control, case_start, case_stop, control_start = roles
    ranks, own = rank[k], min(k, len(case) - 1)
    few = ranks.max() < _FEW_RANKS
    sums, count = (copies, _COPIES) if few else (table, 1)
    for r in range(len(sums)):
        sums[r] = 0.0
    _add(ranks, case[own], case_start, case_stop, count, sums)
    _add(ranks, control[own], control_start, len(ranks), count, sums[count:])
    for r in range(len(table) if few else 0):
        table[r] = 0.0
        for copy in range(_COPIES if r < 2 * _FEW_RANKS else 0):
            table[r] += copies[r * _COPIES + copy]


@kernel
def _add(ranks: Rows, weight: Floats, start: int, stop: int, copies: int, sums: Floats) -> None:
    """Each rank has `copies` places for the cases, and then as many for the controls."""
    for i in range(unsigned(start), unsigned(stop)):
        sums[ranks[i] * unsigned(2 * copies) + (i & unsigned(copies - 1))] += weight[i]


@kernel
def _area(table: Floats, terms: Floats) -> None:
    """The weighted chance that a case outranks a control, with ties counting ½.

    Each rank's weight is replaced by the weight below it, with half of its own. Counting both
    kinds of pair, with no subtraction, makes 0, ½ and 1 come out exactly.
    """
    cases = controls = concordant = discordant = 0.0
    for r in range(len(table) // 2):
        case, control = table[2 * r], table[2 * r + 1]
        cases_below, controls_below = cases + case / 2, controls + control / 2
        table[2 * r], table[2 * r + 1] = cases_below, controls_below
        concordant += case * controls_below
        discordant += control * cases_below
        cases += case
        controls += control
    terms[_AUC] = concordant / (concordant + discordant)
    terms[_CASES], terms[_CONTROLS] = cases, controls
    terms[_PER_PAIR], terms[_PER_CASE] = 1 / (cases * controls), 0.0


@kernel
def _placements(
    rank: Rows,
    first: int,
    part: Array,
    roles: _Roles,
    tables: Floats,
    terms: Floats,
    out: _Derivatives,
) -> None:
    """A case adds the controls below it, and a control the cases above it, beyond what is typical.

    `out` has a row for each score from the `first` on. Only the subjects up to the last case are
    written for the cases, and those from the first control for the controls.
    """
    case_weights, control_weights, case_start, case_stop, control_start = roles
    for k in range(first, first + len(out[0])):
        ranks, own = rank[k], min(k, len(case_weights) - 1)
        below = tables[min(k, len(tables) - 1)].reshape(-1, 2)
        centre, cases, controls = terms[k, _AUC], terms[k, _CASES], terms[k, _CONTROLS]
        per_pair, per_case = terms[k, _PER_PAIR], terms[k, _PER_CASE]
        case, control = case_weights[own], control_weights[own]
        d_case, d_control = out[0][k - first], out[1][k - first]
        for i in range(case_start):
            d_case[i] = 0.0
        typical, slope, shift = centre[0] * controls[0], per_pair[0], per_case[0]
        for j in range(unsigned(case_start), unsigned(case_stop)):
            if len(part):
                p = unsigned(part[j])
                typical, slope, shift = centre[p] * controls[p], per_pair[p], per_case[p]
            d_case[j] = case[j] * ((below[ranks[j], 1] - typical) * slope + shift)
        typical, slope = (1 - centre[0]) * cases[0], per_pair[0]
        for j in range(unsigned(control_start), unsigned(len(ranks))):
            if len(part):
                p = unsigned(part[j])
                typical, slope = (1 - centre[p]) * cases[p], per_pair[p]
            d_control[j] = control[j] * ((typical - below[ranks[j], 0]) * slope)
