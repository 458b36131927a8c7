"""What happens to the AUC and the curve when one of the most influential rows is left out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from survroc._base.types import Floats, lazy
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED
from survroc._hazards.cox_fit import ConvergenceError
from survroc._measures.auc import Auc, weight_by_rank
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.horizon import Horizon

_TOP = 5
# A heavy subject with a middling score bends the curve without moving its area.
_HEAVY_SHARE = 0.05
# Among more rows than this, one row moves G too little to be worth a refit.
_REFIT_UP_TO_ROWS = 20_000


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
    note: str


def leave_one_out(at: Horizon) -> Iterator[LeftOut]:
    for k in np.flatnonzero(~np.isnan(at.auc)):
        rows = _for_one_score(at, int(k))
        yield from sorted(rows, key=lambda row: -np.nan_to_num(abs(row.auc_shift), nan=1))


def _for_one_score(at: Horizon, k: int) -> Iterator[LeftOut]:
    score = at.scores.each[k]
    curve = _Curves(score, at.groups.of(k))
    for i in _candidates(at.influence[k], at.groups.of(k)):
        groups, note = _without(at, i)
        groups = groups.of(k)
        auc = Auc().at(score, groups).estimate[0]
        yield LeftOut(
            score.names[0],
            at.time,
            int(at.study.cohort.order[i]),
            *_role(at.groups.of(k), i),
            at.auc[k],
            at.se[k],
            auc,
            auc - at.auc[k],
            curve.largest_shift(groups),
            "undefined without this row" if np.isnan(auc) else note,
        )


def _candidates(influence: Floats, groups: Weights) -> list[int]:
    size = np.where(groups.fit.weight > 0, np.abs(influence), -1)
    count = min(_TOP, int(np.count_nonzero(groups.fit.weight)))
    rows = set(np.argpartition(size, -count)[-count:].tolist())
    for weight in (groups.case[0], groups.control[0]):
        if weight.max() > _HEAVY_SHARE * weight.sum():
            rows.add(int(weight.argmax()))
    return sorted(rows)


def _without(at: Horizon, i: int) -> tuple[Weights, str]:
    """The groups without row i, and a note if G is still that of all rows."""
    kept = np.ones(at.study.cohort.size, bool)
    kept[i] = False
    if at.groups.fit.fixed:
        return at.groups, "G held fixed"
    try:
        return at.study.reweighted(at.study.weight * kept).weights(at.h), ""
    except ConvergenceError:
        return at.groups, "G held fixed, as the censoring model fails without this row"


def _role(groups: Weights, i: int) -> tuple[str, float]:
    """What row i is at this horizon, and the largest share of a group's weight that it has."""
    shares = {
        role: weight[i] / weight.sum()
        for role, weight in (("case", groups.case[0]), ("control", groups.control[0]))
        if weight[i] > 0
    }
    neither = "censored" if groups.cohort.status[i] == CENSORED else "neither"
    return " and ".join(shares) or neither, max(shares.values(), default=0.0)


class _Curves:
    """A score's ROC curve, or one for each fold, to compare with that under other weights."""

    def __init__(self, score: Scores, groups: Weights) -> None:
        self._score, self._groups = score, groups
        self._folds = groups.cohort.folds

    def largest_shift(self, other: Weights) -> float:
        """The largest change in sensitivity or specificity at any threshold. Folds are averaged."""
        return float(np.nanmax(np.abs(self._rates(other) - self._whole), initial=0))

    @lazy
    def _whole(self) -> Floats:
        return self._rates(self._groups)

    def _rates(self, groups: Weights) -> Floats:
        """1 − sensitivity and specificity at each distinct score."""
        below = weight_by_rank(self._score, groups, groups.control)[0].T.cumsum(axis=1)
        return np.asarray(below / below[:, -1:])
