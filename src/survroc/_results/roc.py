"""ROC curves, and what is read from them: accuracy, cutoffs, bands and precision–recall."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import scipy

from survroc._base import limits
from survroc._base.limits import Limit
from survroc._base.messages import bad_value
from survroc._base.types import Array, Floats, lazy
from survroc._data import columns
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.ledger import Ledger
from survroc._io.text import Columns
from survroc._measures.auc import Auc
from survroc._measures.curve import (
    AveragePrecision,
    PartialAuc,
    Points,
    Rule,
    SensitivityAt,
    curve_points,
    mean_curve,
    vertical_average,
)
from survroc._results import plots
from survroc._results.estimates import Estimates, measured
from survroc._results.table import Estimated, Table, stacked
from survroc._results.thresholds import AccuracyTable, read_thresholds
from survroc._results.wording import (
    Definitions,
    cell_name,
    define,
    heading,
    times_in_words,
    with_interval,
)
from survroc._weights.cases import require_cumulative

if TYPE_CHECKING:
    from matplotlib.axes import Axes

E = TypeVar("E", bound=Estimates)

CUTOFF_BOOTSTRAP = Bootstrap(200)
_DRAWN = Limit(24, "ROC curves in one panel", "Plot some of them, or plot their {@auc}.")
_POINTS = Limit(20_000_000, "subjects × ROC curves in one table", "Take one curve at a time.")
# With more curves than this, several scores or groups get a panel for each horizon.
_MOST_TOGETHER = 4
# Closer together at the ends, where a curve bends.
_BAND_SPECIFICITIES = np.sin(np.linspace(0, np.pi / 2, 31)[1:-1]) ** 2
_CONTROLS_BEYOND = 3
_BANDS_APART = (
    "Each curve's band is worked out on its own, so these rows cannot be compared or pooled. "
    "Take one curve's band, or compare the curves by `partial_auc()`."
)
# The width of a band's smoothing window in probits, for one subject, and the points that it needs.
_SMOOTHING, _LEAST_SMOOTHED = 1.0, 5


@dataclass(frozen=True, eq=False, repr=False)
class RocCurves(Estimated):
    """Time-dependent ROC curves. Positive means a score above the threshold.

    They are a sequence of `RocCurve`s, in the order of the rows of `area.to_frame()`. A group or
    landmark with nobody at risk has no curve. Each curve is worked out when it is asked for.

    Attributes
    ----------
    auc, area : Estimates
        The areas under the curves, with `contrasts()` and the rest.
    caption : str
    definitions : Definitions
    """

    auc: Any
    definitions: Definitions
    area: Estimates

    @staticmethod
    def _from(area: Estimates) -> Any:
        alone = area.estimate.size == 1 and not area.labels
        return RocCurve._with_area(area) if alone else RocCurves(area, area.definitions, area)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: int) -> "RocCurve":
        if not isinstance(place, int | np.integer):
            raise TypeError(
                f"Curves are numbered from 0, got {columns.brief(place)}. To find one, loop over "
                "them and read each one's `name`, `time` and `labels`."
            )
        return self._curve(*self._places[place].tolist())

    def __iter__(self) -> Iterator["RocCurve"]:
        return (self[place] for place in range(len(self)))

    def at(self, threshold: Any) -> AccuracyTable:
        """Sensitivity, specificity, predictive values and likelihood ratios, with intervals.

        The `AccuracyTable` has single values for one threshold on one curve, and arrays otherwise.
        """
        _refuse_parts(self.definitions)
        single = isinstance(self, RocCurve) and columns.is_single(threshold)
        return AccuracyTable._at(self.area, read_thresholds(threshold), single)

    def cutoff(
        self,
        method: str = "youden",
        *,
        sensitivity: float | None = None,
        specificity: float | None = None,
        cost_ratio: float | None = None,
        bootstrap: Bootstrap | None = CUTOFF_BOOTSTRAP,
    ) -> AccuracyTable:
        """Choose each curve's threshold. Give its accuracy, also corrected for that choice.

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
        if self.area._ledger.members:
            raise bad_value(
                "Each imputed data set has its own cutoff, and those cannot be pooled. Fix a "
                "{@threshold}, and take the accuracy at it."
            )
        columns.one_of(method, "method", ("youden",))
        if not isinstance(bootstrap, Bootstrap | None):
            raise TypeError(f"`bootstrap` must be `Bootstrap(...)` or None, got {bootstrap!r:.80}.")
        rule = Rule(sensitivity, specificity, cost_ratio)
        if cost_ratio is not None:
            require_cumulative(self._analysis.spec.cases, "A cutoff by a ratio of costs")
        chosen = [AccuracyTable._chosen(c.area, c._points, rule, bootstrap) for c in self]
        return self._together(chosen, _one_value=isinstance(self, RocCurve))

    def band(self, specificity: Any = None) -> Estimates:
        """Pointwise limits for the sensitivity at each of these specificities.

        The limits fall as the specificity rises, as the true curve does. The default grid stops
        where too few controls lie beyond a threshold, and its limits are smoothed along the curve.

        The `Estimates` are the sensitivities, with a row for each curve and `specificity`.
        """
        single = isinstance(self, RocCurve) and specificity is not None
        bands = [_band(curve.area, specificity) for curve in self]
        band = self._together(bands, _one_value=single and columns.is_single(specificity))
        return band if len(self) == 1 else replace(band, _refusal=_BANDS_APART)

    def partial_auc(self, specificity: tuple[float, float] = (0.8, 1.0)) -> Estimates:
        """The area over a range of specificity, divided by its width, as in `partial_auc`."""
        return self.area._rerun(PartialAuc.over(specificity))

    def precision_recall(self) -> "PrecisionRecall":
        """PPV against sensitivity, with the area under it."""
        _refuse_parts(self.definitions)
        require_cumulative(self._analysis.spec.cases, "The precision–recall curve")
        if self.area._ledger.members:
            raise ValueError("Pooled curves have no thresholds. Pool `average_precision` instead.")
        points = self._columns()
        data = {name: points[name] for name in (*self.area._row_labels, "time", "threshold")}
        data.update(recall=points["sensitivity"], precision=points["ppv"])
        area = self.area._rerun(AveragePrecision())
        return PrecisionRecall("Precision–recall curve", data, self.definitions, area=area)

    def plot(
        self, ax: "Axes | None" = None, *, band: bool | None = None, label: str = ""
    ) -> "Axes":
        """The curves, with their AUCs in the legend. Pass the same axes again to add others.

        By default, up to three curves get pointwise bands. Many curves get a panel for each
        horizon. `label` names a single curve.
        """
        area = self.area
        apart = len(area.names) > 1 and len(area.times) > 1 and len(self) > _MOST_TOGETHER
        parts = [self._where(time=time) for time in np.unique(area.times)] if apart else [self]
        panels = plots.panels(ax, len(parts), square=True)
        for part, panel in zip(parts, panels, strict=True):
            part._draw(panel, band, label)
        return panels[0]

    def _draw(self, ax: "Axes", band: bool | None, label: str) -> None:
        _DRAWN.check(len(self))
        plots.axes(ax, "1 − specificity", "Sensitivity", square=True)
        area, stated = self.area, self.definitions
        labels = {name: area._data[name] for name in (*area._row_labels, "time")}
        named = [name for name, each in labels.items() if len(set(each)) > 1] or ["score"]
        shared = {name: each for name, each in labels.items() if len(set(each)) == 1}
        if isinstance(self, RocCurve):  # Others may join it, so the title says nothing of it.
            named, shared = ["score", "time"], {}
        for curve in self:
            name = label or cell_name({n: curve.area._data[n] for n in named}, 0, stated.unit)
            value = with_interval(curve.auc, curve.auc_lower, curve.auc_upper)
            colour = plots.series(ax, 1 - curve.specificity, curve.sensitivity, f"{name}: {value}")
            wanted = len(self) <= plots.MOST_BANDS if band is None else band
            if wanted and not np.isnan(curve.auc_se):
                around = curve.band()
                plots.band(ax, 1 - around.specificity, around.lower, around.upper, colour)
        plots.guide(ax, [0, 1], [0, 1])
        title = heading("AUC", shared, stated)
        title += f" ({100 * self.level:g}% CI)" * (stated.inference != "none")
        plots.legend(ax, "lower right", title)

    @property
    def _analysis(self) -> Analysis:
        return self.area._ledger.analysis

    @lazy
    def _places(self) -> Array:
        """The cell, the score and the horizon of each curve."""
        places = self.area._places
        has_subjects = np.array([bool(study) for study in self._analysis.cells])
        return np.asarray(places[has_subjects[places[:, 0]]])

    def _curve(self, cell: int, k: int, h: int) -> "RocCurve":
        def alone(of: Ledger) -> Ledger:
            labels = {n: each.take(np.array([cell])) for n, each in of.analysis.labels.items()}
            return measured(replace(of.analysis.view([k], [h], cell), labels=labels), Auc())

        ledger = self.area._ledger.derive(alone)
        width = self.bandwidth and define(ledger.analysis).bandwidth
        stated = replace(self.definitions, horizons=times_in_words(ledger.times), bandwidth=width)
        return RocCurve._with_area(Estimates._from(ledger, self.area.title, stated, Auc.chance))

    def _together(self, tables: list[E], **changes: Any) -> E:
        """One table from each curve's own."""
        data = stacked([table._data for table in tables])
        changes.update(_data=data, definitions=self.definitions, times=self.area.times)
        return replace(tables[0], **changes)

    def _where(self, **wanted: Any) -> "RocCurves":
        area = self.area._where(**wanted)
        return RocCurves(area, self.definitions, area)

    def _data_for(self, method: str) -> Ledger:
        return self.area._data_for(method)

    def _with(self, ledger: Ledger, pooling: str) -> Any:
        return self._from(self.area._with(ledger, pooling))

    def _title(self) -> str:
        return "ROC curve and AUC" if len(self) == 1 else "ROC curves and AUCs"

    def _shown(self) -> list[Columns]:
        return self.area._shown()

    def _columns(self) -> Columns:
        if len(self) > 1:
            _POINTS.check(len(self) * max(study.cohort.size for study in self._analysis.studies))
        tables = []
        for curve in self:
            data, size = curve.area._data, len(curve.thresholds)
            table = {n: np.broadcast_to(data[n], size) for n in (*self.area._row_labels, "time")}
            table.update(zip(("threshold", *Points._fields[1:]), curve._points, strict=True))
            tables.append(table)
        return stacked(tables) if len(tables) > 1 else tables[0]


@dataclass(frozen=True, eq=False, repr=False)
class RocCurve(RocCurves):
    """One score's curve at one horizon. It has all the methods of `RocCurves`.

    Attributes
    ----------
    thresholds : ndarray
        −inf, then each distinct score, ascending. NaN for an average of curves, such as those of
        folds, strata or imputations.
    sensitivity, specificity, ppv, npv : ndarray
        One value for each threshold. Predictive values are NaN for incident cases.
    auc, auc_se, auc_lower, auc_upper : float
    name : str
    time : float
    labels : mapping
        The "group" and "landmark" of a curve that is one of several.
    note : str
    """

    thresholds: Floats
    sensitivity: Floats
    specificity: Floats
    ppv: Floats
    npv: Floats
    auc_se: float
    auc_lower: float
    auc_upper: float
    name: str
    time: float
    note: str

    @classmethod
    def _with_area(cls, area: Estimates) -> "RocCurve":
        auc, curve = float(area), _points(area._ledger)
        if np.isnan(auc):
            curve = Points(curve.thresholds, *np.full((4, len(curve.thresholds)), np.nan))
        elif area.kernel:  # Predictive values need cumulative cases.
            curve = curve._replace(ppv=curve.ppv * np.nan, npv=curve.npv * np.nan)
        rest = (area[name].item() for name in ("se", "lower", "upper", "score", "time", "note"))
        return cls(auc, area.definitions, area, *curve, *rest)

    @property
    def labels(self) -> Mapping[str, Any]:
        return MappingProxyType({name: each.item() for name, each in self.area.labels.items()})

    @property
    def _points(self) -> Points:
        return Points(self.thresholds, self.sensitivity, self.specificity, self.ppv, self.npv)

    def _curve(self, cell: int, k: int, h: int) -> "RocCurve":
        return self


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PrecisionRecall(Table):
    """Each curve's `threshold`, `recall` and `precision`. `area` is the average precision."""

    area: Estimates

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        ax = plots.axes(ax, "Recall (sensitivity)", "Precision (PPV)", square=True)
        _DRAWN.check(count := self.area.estimate.size)
        for area in self.area._split(*self._row_labels, "time"):
            own = self._where(**area._only)
            value = with_interval(area.estimate[0], area.lower[0], area.upper[0])
            # Each threshold's precision holds until recall falls to that of the next.
            x, y = own.recall.repeat(2)[1:-1], own.precision[:-1].repeat(2)
            plots.series(ax, x, y, f"{area.title}: area {value}")
        if count == 1:
            plots.guide(ax, [0, 1], [self.precision[0]] * 2)
        return plots.legend(ax)

    def _shown(self) -> list[Columns]:
        return self.area._shown()


@np.errstate(all="ignore")
def _points(area: Ledger) -> Points:
    study = area.analysis.study
    if not (study.cohort.parts or area.members):
        return curve_points(study.scores.at(0), study.weights(0))
    if np.isnan(area.estimate).all():
        return Points(*np.full((5, 2), np.nan))
    if area.members:
        return mean_curve([_points(each) for each in area.members])
    return vertical_average(study.scores.at(0), study.weights(0))


def _refuse_parts(stated: Definitions) -> None:
    if stated.folds or stated.within:
        raise bad_value(
            "The parts of {name:argument} share no thresholds, as subjects are compared only "
            "within each. If the scores are on one scale, as predicted risks are, leave it out.",
            name="folds" if stated.folds else "within",
        )


def _band(area: Estimates, specificity: Any) -> Estimates:
    """That of the one curve that has this area."""
    if smoothed := specificity is None:
        edge = min(0.5, _CONTROLS_BEYOND / max(1, area.n_controls.item()))
        specificity = np.unique(_BAND_SPECIFICITIES.clip(edge, 1 - edge))
    wanted = columns.numbers(columns.listed(specificity), "specificity").copy()
    limits.THRESHOLDS.check(len(wanted))
    for end in (wanted.min(), wanted.max(), 1 - wanted.min()):
        columns.share(float(end), "specificity")
    band = replace(area._rerun(SensitivityAt(1 - wanted)), _listed=True)
    height, falling = band._ledger, wanted.argsort()[::-1]
    lower, upper = (limit[:, 0] for limit in height.limits_of_interpolated())
    for limit in (lower, upper):
        if smoothed:
            limit[:] = _smoothed(wanted, band.estimate, limit, height.denominator.min())
        if not np.isnan(limit).any():  # A monotone band still holds any true curve that it did.
            limit[falling] = np.sort(limit)
    return band._adding(specificity=wanted, lower=lower, upper=upper, note=height.note)


@np.errstate(all="ignore")
def _smoothed(specificity: Floats, estimate: Floats, limit: Floats, size: float) -> Floats:
    """A limit's local line on probit scales, where a ROC curve is nearly straight.

    The window narrows as `size` grows. No limit moves by more than half its distance from the
    estimate, so a curve's real corners stay inside its band.
    """
    if len(limit) < _LEAST_SMOOTHED:
        return limit
    x, y = scipy.special.ndtri(specificity), scipy.special.ndtri(limit.clip(1e-4, 1 - 1e-4))
    apart = x - x[:, None]
    width = max(_SMOOTHING * size ** (-1 / 3), np.diff(x).max() / 4)
    weight = np.exp(-((apart / width) ** 2) / 2)
    first, second = ((weight * apart**power).sum(axis=1, keepdims=True) for power in (1, 2))
    weight *= second - first * apart
    line, most = scipy.special.ndtr(weight @ y / weight.sum(axis=1)), np.abs(limit - estimate) / 2
    return np.asarray(line.clip(limit - most, limit + most).clip(0, 1))
