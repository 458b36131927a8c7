"""What the page keeps of a ROC curve's thresholds: its cutoff, and a grid for the slider.

They are round numbers that split the subjects as exact ones do, so they quote nobody's score.
"""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from survroc._base.types import Array, Floats
from survroc._inference.bootstrap import Bootstrap
from survroc._measures.auc import Auc
from survroc._results.estimates import Estimates
from survroc._results.roc import RocCurves

_MOST_STEPS, _LEAST_SUBJECTS_PER_STEP = 100, 5
_MOST_REPLICATES, _LEAST_REPLICATES = 200, 50
# Subjects × curves × replicates for the cutoffs' correction: about ten seconds' work.
_CUTOFF_WORK = 60_000_000
_THRESHOLDS = ("threshold", "threshold_lower", "threshold_upper")
_UP, _DOWN = Context(4, ROUND_CEILING), Context(4, ROUND_FLOOR)


class Thresholds(NamedTuple):
    """One score at one horizon, on the user's scale.

    `cutoff` is a row of `RocCurve.cutoff`, and `steps` has the accuracy at ascending thresholds.
    `alike` has the range of thresholds that split the subjects as each step does.
    """

    name: str
    time: float
    cutoff: dict[str, Array]
    steps: dict[str, Array]
    alike: list[tuple[float, float]]


def cutoff_bootstrap(inference: object, subjects: int, curves: int) -> Bootstrap | None:
    """The user's own bootstrap, or as many replicates as are quick. None if those are too few."""
    if isinstance(inference, Bootstrap):
        return inference
    replicates = min(_MOST_REPLICATES, _CUTOFF_WORK // (subjects * curves))
    return Bootstrap(replicates) if replicates >= _LEAST_REPLICATES else None


def thresholds(roc: RocCurves, sign: int, bootstrap: Bootstrap | None) -> list[Thresholds]:
    """One score's at each horizon. `sign` is −1 if it was negated as lower is worse."""

    def choose(h: int) -> dict[str, Array]:
        curve = curves[h]
        row = curve.cutoff(bootstrap=bootstrap)._side_by_side
        names = [name for name in _THRESHOLDS if name in row]
        rounded = [sign * round_equivalent(row[n].item(), curve.thresholds) + 0.0 for n in names]
        rounded[1:] = rounded[1:][::sign]
        return row | {name: np.array([each]) for name, each in zip(names, rounded, strict=True)}

    curves = list(roc)
    cutoffs = roc._analysis.each(choose, len(curves))
    # Each horizon has the others' cutoffs too, so the slider can keep its threshold between them.
    chosen = np.concatenate([cutoff["threshold"] for cutoff in cutoffs])
    found = []
    for curve, cutoff in zip(curves, cutoffs, strict=True):
        part = curve._analysis.using(inference=None)
        scores, steps = part.study.scores.at(0).values[0], {}
        grid = np.union1d(sign * _grid(scores) + 0.0, chosen[np.isfinite(chosen)])
        if len(grid):
            table = RocCurves._from(Estimates._of(part, Auc())).at(sign * grid)
            steps = {**table._side_by_side, "threshold": grid}
        alike = _gaps(sign * grid, np.unique(scores))
        found.append(Thresholds(curve.name, curve.time, cutoff, steps, alike))
    return found


def _grid(scores: Floats) -> Floats:
    """Round thresholds, ascending, with about as many subjects between each and the next."""
    steps = np.clip(len(scores) // _LEAST_SUBJECTS_PER_STEP, 1, _MOST_STEPS)
    edges = np.unique(scores)
    if len(edges) > steps:
        edges = np.unique(np.quantile(scores, np.linspace(0, 1, steps + 1), method="lower"))
    return np.array([roundest(low, high) for low, high in pairwise(edges[np.isfinite(edges)])])


def _gaps(grid: Floats, distinct: Floats) -> list[tuple[float, float]]:
    """The scores on either side of each threshold, rounded towards it to four digits."""
    edges = np.r_[-np.inf, distinct, np.inf].clip(-1e308, 1e308).tolist()
    return [
        (float(_UP.create_decimal(repr(edges[k]))), float(_DOWN.create_decimal(repr(edges[k + 1]))))
        for k in distinct.searchsorted(grid, "right")
    ]


def round_equivalent(threshold: float, distinct: Floats) -> float:
    """The roundest threshold that splits these ascending scores just as `threshold` does."""
    if not np.isfinite(threshold):
        return threshold
    above = distinct.searchsorted(threshold, "right")
    return roundest(threshold, distinct[above] if above < len(distinct) else np.inf)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits in [low, high), where a final 5 beats other digits."""
    if low <= 0 < high:
        return 0.0
    exact = Decimal(repr(float(low)))
    for power in count(exact.adjusted() + 1, -1):
        for step in (Decimal(5).scaleb(power), Decimal(1).scaleb(power)):
            candidate = float(math.ceil(exact / step) * step)
            if candidate < high:
                return candidate
    raise AssertionError("`low` itself is a candidate.")
