"""One score's ROC curve at one horizon."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._base import limits
from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data import columns
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.optimism import cutoff_replicates
from survroc._io.text import Columns
from survroc._measures.auc import Auc
from survroc._measures.curve import AveragePrecision, PartialAuc, SensitivityAt
from survroc._measures.cutoffs import Optimism, Rule
from survroc._measures.points import Points, Tails, curve_points, vertical_average
from survroc._results import plots
from survroc._results.accuracy import (
    AccuracyTable,
    accuracy,
    corrected_columns,
    read_thresholds,
    wide_columns,
)
from survroc._results.definitions import Definitions
from survroc._results.estimates import Estimates
from survroc._results.precision_recall import PrecisionRecall
from survroc._results.table import Result, Table
from survroc._weights.cases import require_cumulative

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Closer together at the ends, where a curve bends.
_BAND_SPECIFICITIES = np.sin(np.linspace(0, np.pi / 2, 31)[1:-1]) ** 2
_CONTROLS_BEYOND = 3
# The width of a band's smoothing window in probits, for one subject, and the points that it needs.
_SMOOTHING, _LEAST_SMOOTHED = 1.0, 5
CUTOFF_BOOTSTRAP = Bootstrap(200)


@dataclass(frozen=True, eq=False, repr=False)
class RocCurve(Result):
    """A time-dependent ROC curve. Positive means a score above the threshold.

    Attributes
    ----------
    thresholds : ndarray
        −inf, then each distinct score, ascending. NaN for an average over folds or strata.
    sensitivity, specificity, ppv, npv : ndarray
        One value for each threshold. Predictive values are NaN for incident cases.
    auc, auc_se, auc_lower, auc_upper : float
    name : str
    time : float
    labels : mapping
        The "group" and "landmark" of a curve that is one of `RocCurves`.
    note : str
    definitions : Definitions
    """

    name: str
    time: float
    thresholds: Floats
    sensitivity: Floats
    specificity: Floats
    ppv: Floats
    npv: Floats
    auc: float
    auc_se: float
    auc_lower: float
    auc_upper: float
    note: str
    definitions: Definitions
    _area: Estimates
    _labels: Mapping[str, Any]

    @classmethod
    def _of(cls, analysis: Analysis, labels: Mapping[str, Any] | None = None) -> "RocCurve":
        study, area = analysis.study, Estimates._of(analysis, Auc())
        score, weights = study.scores.at(0), study.weights(0)
        defined = not np.isnan(area.estimate.item())
        with np.errstate(all="ignore"):
            if not study.cohort.parts:
                curve = curve_points(score, weights)
            elif defined:
                curve = vertical_average(score, weights)
            else:
                curve = Points(*np.full((5, 2), np.nan))
        # Predictive values need cumulative cases, and nothing stands at an undefined horizon.
        kept = 1 if not defined else 3 if area.kernel else len(curve)
        curve = Points(*curve[:kept], *(column * np.nan for column in curve[kept:]))
        auc, se, lower, upper = (x.item() for x in (area.estimate, area.se, area.lower, area.upper))
        name, time, note = area.names[0], area.times.item(), area.note.item()
        stated = area.definitions
        return cls(name, time, *curve, auc, se, lower, upper, note, stated, area, labels or {})

    @property
    def labels(self) -> Mapping[str, Any]:
        return MappingProxyType(self._labels)

    @property
    def kernel(self) -> str | None:
        return self.definitions.kernel

    @property
    def bandwidth(self) -> Any:
        return self.definitions.bandwidth

    def at(self, threshold: Any) -> AccuracyTable:
        """Sensitivity, specificity, predictive values and likelihood ratios, with intervals.

        Returns
        -------
        AccuracyTable
            One threshold gives single values, and several give arrays.
        """
        title = f"Accuracy of {self.name} at {self.time:g}"
        return accuracy_table(self._area, threshold, title, columns.is_single(threshold))

    def cutoff(
        self,
        method: str = "youden",
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        cost_ratio: float | None = None,
        bootstrap: Bootstrap | None = CUTOFF_BOOTSTRAP,
    ) -> AccuracyTable:
        """Choose a threshold, and give its accuracy as it appears and corrected for the choice.

        Parameters
        ----------
        method : {"youden"}
            The criterion when none of the next three is given.
        sensitivity, specificity : float, optional
            Reach at least this, and do as well as possible on the other.
        cost_ratio : float, optional
            Minimise the cost, where a false negative costs this many false positives.
        bootstrap : Bootstrap or None
            The replicates that correct for the choice. None leaves the correction out. From
            10,000 subjects on, they resample random bundles of subjects and keep their weights.

        Returns
        -------
        AccuracyTable
            Its `threshold_lower` and `threshold_upper` are percentiles of the replicates' cutoffs.
        """
        _refuse_parts(self.definitions)
        columns.one_of(method, "method", ("youden",))
        if not isinstance(bootstrap, Bootstrap | None):
            raise TypeError(f"`bootstrap` must be `Bootstrap(...)` or None, got {bootstrap!r:.80}.")
        analysis, rule = self._analysis, Rule(sensitivity, specificity, cost_ratio)
        if cost_ratio is not None:
            require_cumulative(analysis.spec.cases, "A cutoff by a ratio of costs")
        curve = Points(self.thresholds, self.sensitivity, self.specificity, self.ppv, self.npv)
        with np.errstate(all="ignore"):
            tails = Tails.of(analysis.study.scores.at(0), analysis.study.weights(0))
        chosen = np.array([np.nan])
        if not np.isnan(self.auc):
            chosen = self.thresholds[[curve.place(tails.thresholds[rule.choose(tails)])]]
        data = wide_columns(accuracy(analysis, chosen, self._area._data_for("roc").note))
        if bootstrap:
            draws = cutoff_replicates(analysis, tails, Optimism(rule, curve), bootstrap)
            data |= corrected_columns(curve, draws, data, analysis.spec.level)
        title = f"Cutoff for {self.name} at {self.time:g}, by {rule}"
        return AccuracyTable(title, data, self.definitions, True)

    def band(self, specificity: Any = None) -> Table:
        """Pointwise limits for the sensitivity at each of these specificities.

        The limits fall as the specificity rises, as the true curve does. The default grid stops
        where too few controls lie beyond a threshold, and its limits are smoothed along the curve.

        Returns
        -------
        Table
            With columns `specificity`, `sensitivity`, `se`, `lower`, `upper` and `note`.
        """
        smoothed = specificity is None
        if smoothed:
            edge = min(0.5, _CONTROLS_BEYOND / max(1, self._area.n_controls.item()))
            specificity = np.unique(_BAND_SPECIFICITIES.clip(edge, 1 - edge))
        single = columns.is_single(specificity)
        wanted = columns.numbers([specificity] if single else specificity, "specificity").copy()
        limits.THRESHOLDS.check(len(wanted))
        for end in (wanted.min(), wanted.max(), 1 - wanted.min()):
            columns.share(float(end), "specificity")
        height = self._analysis.run(SensitivityAt(1 - wanted))
        estimate, falling = height.estimate[:, 0], wanted.argsort()[::-1]
        data = {"specificity": wanted, "sensitivity": estimate, "se": height.se[:, 0]}
        for name, limit in zip(("lower", "upper"), height.limits_of_interpolated(), strict=True):
            data[name] = limit = limit[:, 0]
            if smoothed:
                limit[:] = _smoothed(wanted, estimate, limit, height.denominator.min())
            if not np.isnan(limit).any():  # A monotone band still holds any true curve that it did.
                limit[falling] = np.sort(limit)
        data["note"] = height.note[:, 0]
        title = f"Pointwise limits for the ROC curve of {self.name} at {self.time:g}"
        return Table(title, data, self.definitions, single)

    def partial_auc(self, specificity: tuple[float, float] = (0.8, 1.0)) -> Estimates:
        """The area over a range of specificity, divided by its width, as in `partial_auc`."""
        return Estimates._of(self._analysis, PartialAuc.over(specificity))

    def precision_recall(self) -> PrecisionRecall:
        """PPV against sensitivity, with the area under it."""
        _refuse_parts(self.definitions)
        require_cumulative(self._analysis.spec.cases, "The precision–recall curve")
        area = Estimates._of(self._analysis, AveragePrecision())
        data = {"threshold": self.thresholds, "recall": self.sensitivity, "precision": self.ppv}
        title = f"Precision–recall curve of {self.name} at {self.time:g}"
        return PrecisionRecall(title, data, self.definitions, False, area)

    def plot(self, ax: "Axes | None" = None, *, band: bool = True, label: str = "") -> "Axes":
        """Draw the curve and its pointwise band. Pass the same axes again to add another."""
        ax = plots.axes(ax, "1 − specificity", "Sensitivity", square=True)
        area = plots.with_interval(self.auc, self.auc_lower, self.auc_upper, self.definitions.level)
        time = plots.time_text(self.time, self.definitions.unit)
        label = f"{label or f'{self.name} at {time}'}: AUC {area}"
        colour = plots.series(ax, 1 - self.specificity, self.sensitivity, label)
        if band and not np.isnan(self.auc_se):
            around = self.band()
            plots.band(ax, 1 - around.specificity, around.lower, around.upper, colour)
        plots.guide(ax, [0, 1], [0, 1])
        return plots.legend(ax, "lower right")

    @property
    def _analysis(self) -> Analysis:
        return self._area._data_for("roc").analysis

    def _title(self) -> str:
        return f"ROC curve with {len(self.thresholds):,} points, and its AUC"

    def _shown(self) -> list[Columns]:
        return self._area._shown()

    def _columns(self) -> Columns:
        measures = {name: getattr(self, name) for name in Points._fields[1:]}
        return {"threshold": self.thresholds, **measures}


def accuracy_table(areas: Estimates, threshold: Any, title: str, one_value: bool) -> AccuracyTable:
    """The accuracy of each curve that has one of these areas."""
    _refuse_parts(areas.definitions)
    of_areas = areas._data_for("roc")
    ledger = accuracy(of_areas.analysis, read_thresholds(threshold), of_areas.note)
    return AccuracyTable(title, wide_columns(ledger), areas.definitions, one_value, ledger)


def _refuse_parts(stated: Definitions) -> None:
    if stated.folds or stated.within:
        text = (
            "The parts of {name:argument} share no thresholds, as subjects are compared only "
            "within each. If the scores are on one scale, as predicted risks are, leave it out."
        )
        name = "folds" if stated.folds else "within"
        raise ValueError(Message("no_common_thresholds", text, name=name))


@np.errstate(all="ignore")
def _smoothed(specificity: Floats, estimate: Floats, limit: Floats, size: float) -> Floats:
    """A limit's local line on probit scales, where a ROC curve is nearly straight.

    The window narrows as `size` grows. No limit moves by more than half its distance from the
    estimate, so a curve's real corners stay inside its band.
    """
    from scipy import special

    if len(limit) < _LEAST_SMOOTHED:
        return limit
    x, y = special.ndtri(specificity), special.ndtri(limit.clip(1e-4, 1 - 1e-4))
    apart = x - x[:, None]
    width = max(_SMOOTHING * size ** (-1 / 3), np.diff(x).max() / 4)
    weight = np.exp(-((apart / width) ** 2) / 2)
    first, second = ((weight * apart**power).sum(axis=1, keepdims=True) for power in (1, 2))
    weight *= second - first * apart
    line, most = special.ndtr(weight @ y / weight.sum(axis=1)), np.abs(limit - estimate) / 2
    return np.asarray(line.clip(limit - most, limit + most).clip(0, 1))
