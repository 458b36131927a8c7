"""What the page keeps of one score's ROC curve at one horizon. Its size is bounded."""

from dataclasses import dataclass

import numpy as np

from survroc._base.types import Array, Floats, ReadOnlyArrays
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.views import view
from survroc._results import plots
from survroc._results.accuracy import AccuracyTable, accuracy_columns
from survroc._results.roc import RocCurve
from survroc._workflows.report import rounding

_LINE_POINTS = 400
CUTOFF_REPLICATES, _LEAST_REPLICATES = 200, 50
# Subjects × curves × replicates for the cutoffs' correction: about ten seconds' work.
_CUTOFF_WORK = 60_000_000
_THRESHOLDS = ("threshold", "threshold_lower", "threshold_upper")


@dataclass(frozen=True, eq=False)
class Panel(ReadOnlyArrays):
    """Thresholds are on the user's scale. With folds there is no `cutoff`, and no `steps`.

    Attributes
    ----------
    line : ndarray
        Two rows: 1 − specificity, and sensitivity.
    band : ndarray or None
        Three rows: 1 − specificity, and the limits of the sensitivity.
    steps : dict of ndarray
        The accuracy at round thresholds and at the cutoff, by ascending threshold.
    """

    name: str
    time: float
    line: Floats
    band: Floats | None
    cutoff: AccuracyTable | None
    steps: dict[str, Array]


def cutoff_bootstrap(analysis: Analysis) -> Bootstrap | None:
    """The user's own bootstrap, or as many replicates as are quick. None if those are too few."""
    if isinstance(analysis.inference, Bootstrap):
        return analysis.inference
    study = analysis.study
    curves = len(study.scores.names) * len(study.times)
    replicates = min(CUTOFF_REPLICATES, _CUTOFF_WORK // (study.cohort.size * curves))
    return Bootstrap(replicates) if replicates >= _LEAST_REPLICATES else None


def panels(
    analysis: Analysis, times: Floats, lower_is_worse: tuple[str, ...], bootstrap: Bootstrap | None
) -> tuple[Panel, ...]:
    """A panel for each of these defined horizons and each score."""
    each_score = analysis.study.scores.at(0).each
    grids = [rounding.grid(score.values[0]) for score in each_score]

    def panel(place: int) -> Panel:
        h, k = divmod(place, len(each_score))
        (name,) = each_score[k].names
        part = view(analysis, times[h], [name])
        return _panel(part, grids[k], -1 if name in lower_is_worse else 1, bootstrap)

    return tuple(analysis.each(panel, len(times) * len(each_score)))


def _panel(part: Analysis, grid: Floats, sign: int, bootstrap: Bootstrap | None) -> Panel:
    curve = RocCurve._of(part)
    line = np.array([1 - curve.specificity, curve.sensitivity])
    line = line.take(plots.thinned(line[0], line[1], _LINE_POINTS), axis=1)
    band = None
    if not np.isnan(curve.auc_se):
        around = curve.band()
        band = np.array([1 - around.specificity, around.lower, around.upper])
    if part.study.cohort.folds:
        return Panel(curve.name, curve.time, line, band, None, {})

    cutoff = _rounded(curve.cutoff(bootstrap=bootstrap), curve.thresholds, sign)
    thresholds = np.union1d(sign * grid, [cutoff.threshold])
    if len(grid):
        thresholds = thresholds[np.isfinite(thresholds)]
    steps = accuracy_columns(Analysis(part.study, None), sign * thresholds, "")
    return Panel(curve.name, curve.time, line, band, cutoff, steps | {"threshold": thresholds})


def _rounded(cutoff: AccuracyTable, distinct: Floats, sign: int) -> AccuracyTable:
    """The same cutoff, with round thresholds on the user's scale."""
    names = [name for name in _THRESHOLDS if name in cutoff.columns]
    values = [sign * rounding.equivalent(cutoff[name], distinct) + 0.0 for name in names]
    values[1:] = values[1:][::sign]
    data = cutoff._data | {n: np.array([value]) for n, value in zip(names, values, strict=True)}
    return AccuracyTable(cutoff.title, data, cutoff.definitions, True)
