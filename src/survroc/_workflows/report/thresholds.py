"""What the page keeps of a ROC curve's thresholds: its cutoff, and a grid for the slider.

They are round numbers that split the subjects as exact ones do, so they quote nobody's score.
"""

import math
from collections.abc import Collection
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import count, pairwise, product
from typing import NamedTuple

import numpy as np

from survroc._base.types import Array, Floats
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._measures.auc import Auc
from survroc._results.estimates import Estimates
from survroc._results.roc import RocCurves
from survroc._results.table import Table, stacked
from survroc._workflows.report.blocks import Row, rows
from survroc._workflows.report.wording import defined_times

_MOST_STEPS, _LEAST_SUBJECTS_PER_STEP = 100, 5
_MOST_REPLICATES, _LEAST_REPLICATES = 200, 50
# Subjects × curves × replicates for the cutoffs' correction: about ten seconds' work.
_CUTOFF_WORK = 60_000_000
_THRESHOLDS = ("threshold", "threshold_lower", "threshold_upper")
_UP, _DOWN = Context(4, ROUND_CEILING), Context(4, ROUND_FLOOR)


class Thresholds(NamedTuple):
    """On the user's scale. `steps` has each score that varies, with its rows at each horizon."""

    cutoffs: Table
    bootstrap: Bootstrap | None
    steps: dict[str, list[list[Row]]]


def thresholds(area: Estimates, negated: Collection[str]) -> Thresholds:
    """The `negated` scores are those for which lower is worse."""
    analysis, times = area._ledger.analysis, defined_times(area)
    signs = {name: -1 if name in negated else 1 for name in area.names}
    bootstrap, curves = _bootstrap(analysis), list(product(times, area.names))

    def choose(place: int) -> dict[str, Array]:
        time, name = curves[place]
        curve = RocCurves._from(area)._where(score=name, time=time)[0]
        row: dict[str, Array] = curve.cutoff(bootstrap=bootstrap)._side_by_side
        columns = [each for each in _THRESHOLDS if each in row]
        rounded = [round_equivalent(row[each].item(), curve.thresholds) for each in columns]
        rounded[1:] = rounded[1:][:: signs[name]]  # Negating swaps the two limits.
        return row | dict(zip(columns, signs[name] * np.c_[rounded] + 0.0, strict=True))

    chosen = stacked(analysis.each(choose, len(curves)))
    cutoffs, steps = Table("Cutoffs by Youden's index", chosen, area.definitions), {}
    for k, name in enumerate(area.names):
        # Each horizon has the others' cutoffs too, so the slider can keep its threshold.
        own = cutoffs._where(score=name).threshold
        views = (analysis.view([k], [h]) for h in area.times.searchsorted(times))
        steps[name] = [_steps(view, signs[name], own[np.isfinite(own)]) for view in views]
    return Thresholds(cutoffs, bootstrap, {name: own for name, own in steps.items() if all(own)})


def _bootstrap(analysis: Analysis) -> Bootstrap | None:
    """The user's own bootstrap, or as many replicates as are quick. None if those are too few."""
    if isinstance(analysis.spec.inference, Bootstrap):
        return analysis.spec.inference
    work = analysis.study.cohort.size * len(analysis.names) * len(analysis.times)
    replicates = min(_MOST_REPLICATES, _CUTOFF_WORK // work)
    return Bootstrap(replicates) if replicates >= _LEAST_REPLICATES else None


def _steps(curve: Analysis, sign: int, cutoffs: Floats) -> list[Row]:
    """The accuracy at ascending thresholds. Those in the range `alike` make the same split."""
    scores = curve.study.scores.at(0).values[0]
    grid = np.union1d(sign * _grid(scores) + 0.0, cutoffs)
    if not len(grid):
        return []
    area = Estimates._of(curve.using(inference=None), Auc())
    accuracy = RocCurves._from(area).at(sign * grid)._side_by_side
    own = {"threshold": grid, "alike": _gaps(sign * grid, np.unique(scores))}
    return rows(Table("Accuracy", accuracy | own, area.definitions))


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
