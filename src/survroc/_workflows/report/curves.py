"""What the page keeps of a ROC curve: a bounded number of points, and round thresholds.

Round thresholds split the subjects as exact ones do, so the page need not quote anyone's score.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from itertools import count, pairwise

import numpy as np

from survroc._base.types import Array, Floats, ReadOnlyArrays
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._results import plots
from survroc._results.accuracy import AccuracyTable, accuracy, wide_columns
from survroc._results.roc import RocCurve

_LINE_POINTS = 300
_MOST_STEPS, _LEAST_SUBJECTS_PER_STEP = 100, 5
CUTOFF_REPLICATES, _LEAST_REPLICATES = 200, 50
# Subjects × curves × replicates for the cutoffs' correction: about ten seconds' work.
_CUTOFF_WORK = 60_000_000
_THRESHOLDS = ("threshold", "threshold_lower", "threshold_upper")


@dataclass(frozen=True, eq=False)
class ShownCurve(ReadOnlyArrays):
    """One score at one horizon. Thresholds are on the user's scale.

    Attributes
    ----------
    line : ndarray
        Two rows: 1 − specificity, and sensitivity.
    band : ndarray or None
        Three rows: 1 − specificity, and the limits of the sensitivity.
    cutoff : AccuracyTable or None
        None for an average of curves, which has no thresholds.
    steps : dict of ndarray
        The accuracy at round thresholds, in ascending order.
    """

    name: str
    time: float
    line: Floats
    band: Floats | None
    cutoff: AccuracyTable | None
    steps: dict[str, Array]


def cutoff_bootstrap(inference: object, subjects: int, curves: int) -> Bootstrap | None:
    """The user's own bootstrap, or as many replicates as are quick. None if those are too few."""
    if isinstance(inference, Bootstrap):
        return inference
    replicates = min(CUTOFF_REPLICATES, _CUTOFF_WORK // (subjects * curves))
    return Bootstrap(replicates) if replicates >= _LEAST_REPLICATES else None


def shown_curves(parts: list[Analysis], sign: int, bootstrap: Bootstrap | None) -> list[ShownCurve]:
    """One score's curve at each horizon. `sign` is −1 if it was negated as lower is worse."""

    def draw(h: int) -> tuple[Floats, Floats | None, AccuracyTable | None]:
        curve = RocCurve._of(parts[h])
        line = np.array([1 - curve.specificity, curve.sensitivity])
        line = line.take(plots.thinned(line[0], line[1], _LINE_POINTS), axis=1)
        band = cutoff = None
        if not np.isnan(curve.auc_se):
            around = curve.band()
            band = np.array([1 - around.specificity, around.lower, around.upper])
        if not np.isnan(curve.thresholds).all():
            cutoff = _rounded(curve.cutoff(bootstrap=bootstrap), curve.thresholds, sign)
        return line, band, cutoff

    drawn = parts[0].each(draw, len(parts))
    # Each horizon has the others' cutoffs too, so the slider can keep its threshold between them.
    cutoffs = [cutoff.threshold for *_, cutoff in drawn if cutoff and np.isfinite(cutoff.threshold)]
    curves = []
    for part, (line, band, cutoff) in zip(parts, drawn, strict=True):
        (name,), (time,) = part.names, part.times
        steps = {}
        thresholds = np.union1d(sign * _grid(part.study.scores.at(0).values[0]) + 0.0, cutoffs)
        if cutoff and len(thresholds):
            steps = wide_columns(accuracy(part.using(inference=None), sign * thresholds))
            steps["threshold"] = thresholds
        curves.append(ShownCurve(name, float(time), line, band, cutoff, steps))
    return curves


def _rounded(cutoff: AccuracyTable, distinct: Floats, sign: int) -> AccuracyTable:
    """The same cutoff, with round thresholds on the user's scale."""
    names = [name for name in _THRESHOLDS if name in cutoff.columns]
    values = [sign * round_equivalent(cutoff[name], distinct) + 0.0 for name in names]
    values[1:] = values[1:][::sign]
    data = cutoff._data | {n: np.array([value]) for n, value in zip(names, values, strict=True)}
    return AccuracyTable(cutoff.title, data, cutoff.definitions, True)


def _grid(values: Floats) -> Floats:
    """Round thresholds, ascending, with about as many subjects between each and the next."""
    steps = np.clip(len(values) // _LEAST_SUBJECTS_PER_STEP, 1, _MOST_STEPS)
    edges = np.unique(np.quantile(values, np.linspace(0, 1, steps + 1), method="lower"))
    return np.array([roundest(low, high) for low, high in pairwise(edges[np.isfinite(edges)])])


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
