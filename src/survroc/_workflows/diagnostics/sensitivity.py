"""How much the AUC changes without one of the most influential rows, or with another bandwidth."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats, lazy
from survroc._data.surv import CENSORED
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.distributions import normal_quantile, two_sided
from survroc._inference.ledger import ROUNDING
from survroc._measures.auc import Pairs, weight_by_rank
from survroc._measures.measure import Combined
from survroc._weights.cases import Incident, Windows
from survroc._weights.study import Study
from survroc._weights.support import FEW, Support
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.findings import NEGLIGIBLE, NOT_TESTED, PASSED, Fault, Sign
from survroc._workflows.diagnostics.inquiry import Inquiry, WeightedAuc

_TOP = 5
# A heavy subject with a middling score bends the curve without moving its area.
_HEAVY_SHARE = 0.05
# Among more rows than this, one row moves G too little to be worth a refit.
_REFIT_UP_TO_ROWS = 20_000
# A row that moves the AUC by 0.75 errors supplies half its variance.
_AUC_SHIFT, _AUC_SHIFT_IN_ERRORS, _CURVE_SHIFT = 0.02, 0.75, 0.1
# Multiples of the bandwidth in use, and the change in the AUC that makes one matter.
_MULTIPLES = (0.25, 0.5, 0.5**0.5, 1.0, 2**0.5, 2.0, 4.0)
_TESTED = (0.25, 0.5, 0.5**0.5, 2**0.5, 2.0)
_WINDOW_SHIFT = 0.03

_SWAYED = Fault(
    "influential_subject",
    "One subject sways the result for {score!r}",
    Message(
        "check_records",
        "Check the records listed in the `influence` table, and report the AUC with and without "
        "that subject.",
    ),
)
_SENSITIVE = Fault(
    "bandwidth_sensitive",
    "The AUC of {score!r} depends on the bandwidth",
    Message(
        "narrow_window",
        "It changes quickly over time there: prefer a narrower window, and report the "
        "`bandwidths` table with it.",
    ),
)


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


def leave_one_out(
    view: Study, auc: WeightedAuc, se: float, smaller: int
) -> Iterator[LeftOut | Sign]:
    """`view` has this score and horizon alone. `smaller` counts the cases or the controls."""
    cohort, omit, rows = view.cohort, _Omissions(view, auc), []
    # Leaving out one of m equal subjects moves a curve by up to 1 / (m − 1), whoever it is.
    ordinary = 1 / max(smaller - 1, 1)
    for i in omit.candidates():
        without, bend, note = omit.row(i)
        shift, verdict = without - auc.estimate, PASSED
        moves_area = abs(shift) > max(_AUC_SHIFT, _AUC_SHIFT_IN_ERRORS * se)
        if np.isnan(without):
            verdict, note = NOT_TESTED, "undefined without this row"
        elif moves_area or bend > _CURVE_SHIFT + ordinary:
            verdict, serious = _SWAYED.code, abs(shift) > se or bend > 2 * _CURVE_SHIFT
            moves = f"the AUC by {abs(shift):.3f} and the curve by up to {bend:.2f}"
            figures = f"leaving it out moves {moves}"
            yield Sign(_SWAYED, auc.time, abs(shift), serious, figures, auc.name)
        shares = {role: w[i] / omit.total[role] for role, w in omit.roles.items() if w[i] > 0}
        censored = cohort.status[i] == CENSORED and cohort.time[i] <= auc.time
        role = " and ".join(shares) or ("censored" if censored else "neither")
        who = auc.name, auc.time, int(cohort.order[i]), role, max(shares.values(), default=0.0)
        rows.append(LeftOut(*who, auc.estimate, se, without, shift, bend, verdict, note))
    yield from sorted(rows, key=lambda row: -1 if np.isnan(row.auc_shift) else -abs(row.auc_shift))


class _Omissions:
    """A curve's shift is its largest change in sensitivity or specificity at any threshold.

    With folds or strata, each has its own curve, and their shifts are averaged as their AUCs are.
    """

    def __init__(self, view: Study, auc: WeightedAuc) -> None:
        self._view, self._auc, weights = view, auc, auc.weights
        self.roles = {"case": weights.case[0], "control": weights.control[0]}
        self._ranks = auc.score.ranks(view.cohort.parts)
        self._pairs = pairs = Pairs(auc.score, weights)
        self.total = {"case": pairs.cases.sum(), "control": pairs.controls.sum()}
        self._part_share = Combined(pairs.auc, pairs.cases, weights).d_value[0]
        self._mass = weight_by_rank(auc.score, weights, weights.control)

    def candidates(self) -> list[int]:
        size = np.abs(self._auc.influence)
        size[self._view.weight == 0] = -1
        count = min(_TOP, int(np.count_nonzero(self._view.weight)))
        rows = set(np.argpartition(size, -count)[-count:].tolist())
        for role, weight in self.roles.items():
            if weight[heaviest := int(weight.argmax())] > _HEAVY_SHARE * self.total[role]:
                rows.add(heaviest)
        return sorted(rows)

    def row(self, i: int) -> tuple[float, float, str]:
        """The AUC without row i, the curve's shift, and a note."""
        if not self._auc.weights.fit.fixed and self._view.size <= _REFIT_UP_TO_ROWS:
            with suppress(ConvergenceError):
                return *self._refitted(i), ""
        return *self._with_g_held(i), "G held fixed"

    def _refitted(self, i: int) -> tuple[float, float]:
        score, weight = self._auc.score, self._view.weight.copy()
        weight[i] = 0
        weights = self._view.reweighted(weight).weights(0)
        rates = self._rates(weight_by_rank(score, weights, weights.control))
        change = np.abs(rates - self._whole_rates).max(axis=1)
        by_part = np.maximum.reduceat(change, self._ranks.bounds[:-1])
        estimate = WeightedAuc(score, weights).estimate
        return estimate, np.nan if np.isnan(estimate) else np.nansum(by_part * self._part_share)

    def _with_g_held(self, i: int) -> tuple[float, float]:
        """Only the pairs that row i is in change. Arrays hold (cases, controls) of its part, p."""
        parts, pairs, rank = self._view.cohort.parts, self._pairs, self._ranks.rank[0, i]
        p = parts.codes[i] if parts else 0
        own = np.array([weight[i] for weight in self.roles.values()])
        total, tied = np.array([pairs.cases[0, p], pairs.controls[0, p]]), self._mass[rank]
        below = np.array([role.sum() for role in self._mass[self._ranks.bounds[p] : rank].T])
        above, left = total - below - tied, total - own
        left[left < ROUNDING * total] = np.nan
        lost = own @ [below[1] + tied[1] / 2, above[0] + tied[0] / 2] - own.prod() / 2
        part_auc, cases = pairs.auc.copy(), pairs.cases.copy()
        part_auc[0, p], cases[0, p] = (part_auc[0, p] * total.prod() - lost) / left.prod(), left[0]
        estimate = Combined(part_auc, cases, self._auc.weights).estimate[0]
        shift = (own / left * np.maximum(below, above) / total).max() * self._part_share[p]
        return estimate, np.nan if np.isnan(estimate) else np.nan_to_num(shift)

    @lazy
    def _whole_rates(self) -> Floats:
        return self._rates(self._mass)

    def _rates(self, mass: Floats) -> Floats:
        """1 − sensitivity and specificity at each rank, within its part."""
        bounds, below = self._ranks.bounds, mass.cumsum(axis=0)
        end = below[bounds[1:] - 1]
        start = np.vstack([[0, 0], end[:-1]])
        start, total = (each.repeat(np.diff(bounds), axis=0) for each in (start, end - start))
        return np.asarray((below - start) / total)


class Rewindowed(NamedTuple):
    score: str
    time: float
    multiple: float
    bandwidth: float
    n_cases: int
    effective_cases: float
    auc: float
    se: float
    lower: float
    upper: float
    difference: float
    p_value: float
    verdict: str


def rewindowed(inquiry: Inquiry, auc: WeightedAuc, stated_se: float) -> Iterator[Rewindowed | Sign]:
    """`stated_se` is that of `auc`, whose corrections the other windows' errors get too."""
    study = inquiry.study
    if not isinstance(study.cases, Windows) or np.isnan(study.cases.bandwidth(auc.time)):
        return
    significance = inquiry.significance / (inquiry.estimate.size * len(_TESTED))
    correction = stated_se / auc.se if stated_se > 0 and auc.se > 0 else 1
    for multiple in _MULTIPLES:
        bandwidth = min(multiple * study.cases.bandwidth(auc.time), np.finfo(float).max)
        window = Incident(bandwidth, study.cases.kernel)._resolve(study.cohort)
        weights = Weights(auc.weights.fit, auc.time, window, study.controls)
        other = auc if multiple == 1 else WeightedAuc(auc.score, weights)
        cases, (difference, se) = Support.at(other.weights).cases, other.minus(auc)
        p_value = float(two_sided(np.divide(difference, se)))
        if multiple not in _TESTED or np.isnan(difference) or cases.effective.item() < FEW:
            verdict = NOT_TESTED
        elif not p_value < significance:
            verdict = PASSED
        elif abs(difference) <= _WINDOW_SHIFT * max(1, multiple):
            verdict = NEGLIGIBLE  # A wider window has more bias of its own, so it must differ more.
        else:
            verdict = _SENSITIVE.code
            figures = f"{multiple:.2g} times the bandwidth changes it by {difference:+.3f}"
            yield Sign(_SENSITIVE, auc.time, abs(difference), False, figures, auc.name)
        error = correction * other.se
        reach = normal_quantile(inquiry.level) * error
        limits = np.clip([other.estimate - reach, other.estimate + reach], 0, 1)
        size = bandwidth, int(cases.size.item()), cases.effective.item()
        values = other.estimate, error, limits[0], limits[1], difference, p_value
        yield Rewindowed(auc.name, auc.time, multiple, *size, *values, verdict)
