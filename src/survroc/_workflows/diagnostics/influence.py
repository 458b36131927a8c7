"""What happens to the AUC and the curve when one of the most influential rows is left out."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats, lazy
from survroc._data.surv import CENSORED
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.ledger import ROUNDING
from survroc._measures.auc import Pairs, weight_by_rank
from survroc._measures.parts import Combined
from survroc._weights.study import Study
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.findings import NOT_TESTED, PASSED, Fault, Sign
from survroc._workflows.diagnostics.inquiry import WeightedAuc

_TOP = 5
# A heavy subject with a middling score bends the curve without moving its area.
_HEAVY_SHARE = 0.05
# Among more rows than this, one row moves G too little to be worth a refit.
_REFIT_UP_TO_ROWS = 20_000
# A row that moves the AUC by 0.75 errors supplies half its variance.
_AUC_SHIFT, _AUC_SHIFT_IN_ERRORS, _CURVE_SHIFT = 0.02, 0.75, 0.1

_SWAYED = Fault(
    "influential_subject",
    "one_subject_sways",
    "One subject sways the result for {score!r}",
    Message(
        "check_records",
        "Check the records listed in the `influence` table, and report the AUC with and without "
        "that subject.",
    ),
)
_HELD = Message("g_held", "G held fixed")
_NEEDED = Message("row_needed", "undefined without this row")


class LeftOut(NamedTuple):
    score: str
    time: float
    row: int
    role: str
    weight_share: float
    auc: float
    se: float
    auc_without: float
    auc_shift: float
    curve_shift: float
    verdict: str
    note: str


def leave_one_out(view: Study, auc: WeightedAuc, se: float, smaller: int) -> list[LeftOut]:
    """`view` has this score and horizon alone. `smaller` counts the cases or the controls."""
    omit, rows = _Omissions(view, auc), []
    # Leaving out one of m equal subjects moves a curve by up to 1 / (m − 1), whoever it is.
    ordinary = 1 / max(smaller - 1, 1)
    for i in omit.candidates():
        without, curve_shift, note = omit.row(i)
        shift = without - auc.estimate
        sways = abs(shift) > max(_AUC_SHIFT, _AUC_SHIFT_IN_ERRORS * se)
        verdict = _SWAYED.code if sways or curve_shift > _CURVE_SHIFT + ordinary else PASSED
        if np.isnan(without):
            verdict, note = NOT_TESTED, _NEEDED
        who = auc.name, auc.time, int(view.cohort.order[i]), *omit.role(i)
        rows.append(LeftOut(*who, auc.estimate, se, without, shift, curve_shift, verdict, note))
    return sorted(rows, key=lambda row: -1 if np.isnan(row.auc_shift) else -abs(row.auc_shift))


def signs(rows: Iterable[LeftOut]) -> Iterator[Sign]:
    text = "leaving it out moves the AUC by {shift:.3f} and the curve by up to {curve:.2f}"
    for row in rows:
        if row.verdict == _SWAYED.code:
            shift = abs(row.auc_shift)
            serious = shift > row.se or row.curve_shift > 2 * _CURVE_SHIFT
            figures = Message("left_out", text, shift=shift, curve=row.curve_shift)
            yield Sign(_SWAYED, row.time, shift, serious, figures, row.score)


class _Omissions:
    """A curve's shift is its largest change in sensitivity or specificity at any threshold.

    With folds or strata, each has its own curve, and their shifts are averaged as their AUCs are.
    """

    def __init__(self, view: Study, auc: WeightedAuc) -> None:
        self._view, self._auc, weights = view, auc, auc.weights
        self._ranks = auc.score.ranks(view.cohort.parts)
        self._roles = {"case": weights.case[0], "control": weights.control[0]}
        pairs = Pairs(auc.score, weights)
        self._part_auc, self._totals = pairs.auc, np.array([pairs.cases[0], pairs.controls[0]])
        self._total = dict(zip(self._roles, self._totals.sum(axis=1), strict=True))
        self._part_share = Combined(pairs.auc, pairs.cases, weights).d_value[0]
        self._mass = weight_by_rank(auc.score, weights, weights.control)[0]

    def candidates(self) -> list[int]:
        size, absent = np.abs(self._auc.influence), self._view.weight == 0
        size[absent] = -1
        count = min(_TOP, len(size) - int(np.count_nonzero(absent)))
        rows = set(np.argpartition(size, -count)[-count:].tolist())
        for role, weight in self._roles.items():
            if weight[heaviest := int(weight.argmax())] > _HEAVY_SHARE * self._total[role]:
                rows.add(heaviest)
        return sorted(rows)

    def role(self, i: int) -> tuple[str, float]:
        """What row i is at this horizon, and the largest share of a role's weight that it has."""
        shares = {role: w[i] / self._total[role] for role, w in self._roles.items() if w[i] > 0}
        cohort = self._view.cohort
        censored = cohort.status[i] == CENSORED and cohort.time[i] <= self._auc.time
        neither = "censored" if censored else "neither"
        return " and ".join(shares) or neither, max(shares.values(), default=0.0)

    def row(self, i: int) -> tuple[float, float, str]:
        """The AUC without row i, the curve's shift, and a note."""
        if not self._auc.weights.fit.fixed and self._view.cohort.size <= _REFIT_UP_TO_ROWS:
            with suppress(ConvergenceError):
                return *self._refitted(i), ""
        return *self._with_g_held(i), _HELD

    def _refitted(self, i: int) -> tuple[float, float]:
        weight = self._view.weight.copy()
        weight[i] = 0
        weights = self._view.reweighted(weight).weights(0)
        change = np.abs(self._rates(weights) - self._whole_rates).max(axis=1)
        by_part = np.maximum.reduceat(change, self._ranks.bounds[:-1])
        estimate = WeightedAuc(self._auc.score, weights).estimate
        return estimate, np.nan if np.isnan(estimate) else np.nansum(by_part * self._part_share)

    def _with_g_held(self, i: int) -> tuple[float, float]:
        """Only the pairs that row i is in change. Arrays hold (cases, controls)."""
        parts, bounds, rank = self._view.cohort.parts, self._ranks.bounds, self._ranks.rank[0, i]
        p = parts.codes[i] if parts else 0
        own = np.array([weight[i] for weight in self._roles.values()])
        total, tied = self._totals[:, p], self._mass[rank]
        below = np.array([role.sum() for role in self._mass[bounds[p] : rank].T])
        above, left = total - below - tied, total - own
        left[left < ROUNDING * total] = np.nan
        lost = own @ [below[1] + tied[1] / 2, above[0] + tied[0] / 2] - own.prod() / 2
        part_auc, cases = self._part_auc.copy(), self._totals[:1].copy()
        part_auc[0, p], cases[0, p] = (part_auc[0, p] * total.prod() - lost) / left.prod(), left[0]
        estimate = Combined(part_auc, cases, self._auc.weights).estimate[0]
        shift = (own / left * np.maximum(below, above) / total).max() * self._part_share[p]
        return estimate, np.nan if np.isnan(estimate) else np.nan_to_num(shift)

    @lazy
    def _whole_rates(self) -> Floats:
        return self._rates(self._auc.weights)

    def _rates(self, weights: Weights) -> Floats:
        """1 − sensitivity and specificity at each rank, within its part."""
        bounds = self._ranks.bounds
        below = weight_by_rank(self._auc.score, weights, weights.control)[0].cumsum(axis=0)
        end = below[bounds[1:] - 1]
        start = np.vstack([[0, 0], end[:-1]])
        start, total = (each.repeat(np.diff(bounds), axis=0) for each in (start, end - start))
        return np.asarray((below - start) / total)
