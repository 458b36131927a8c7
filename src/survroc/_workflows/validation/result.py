"""What `cross_validate` returns."""

from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._api.prepare import analyse
from survroc._base.types import Array, Floats, read_only
from survroc._data import columns
from survroc._data.curves import Curves
from survroc._data.predictions import Predictions
from survroc._inference.ledger import Ledger
from survroc._io.text import Columns
from survroc._results import plots
from survroc._results.definitions import Definitions
from survroc._results.estimates import Estimates
from survroc._results.table import Result
from survroc._workflows.validation.measures import CRITERIA
from survroc._workflows.validation.refits import Fits
from survroc._workflows.validation.splits import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from survroc._workflows.report.validation import ValidationReport

_LIMITS = ("se", "lower", "upper", "note")
_MOST_PLOTTED, _MOST_FOLDS_SHOWN = 12, 10
_LEGEND_ROW = 0.06


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Result):
    """One measure of each model on subjects that it was not fitted on, beside its apparent value.

    `cross_validate` returns that of the AUC, and `result["brier"]` and so on give the others.

    Attributes
    ----------
    measure : str
        The name of this one among `measures`.
    out_of_fold : Estimates
        The mean over folds and repeats. This is the figure to report.
    apparent : Estimates
        Each model fitted on all rows and judged on the same rows.
    corrected : Estimates or None
        With `bootstrap=`, the optimism-corrected AUC.
    folds : ndarray
        The fold in which each row was held out, shaped (repeats, subjects).
    definitions : Definitions
    """

    measure: str
    out_of_fold: Estimates
    apparent: Estimates
    corrected: Estimates | None
    folds: Array
    definitions: Definitions
    _fits: Fits
    _plan: Plan
    _by_measure: dict[str, "CrossValidation"] = field(default_factory=dict)

    @property
    def measures(self) -> tuple[str, ...]:
        return tuple(self._by_measure) or (self.measure,)

    def __getitem__(self, measure: str) -> "CrossValidation":
        if measure not in self.measures:
            raise KeyError(
                f"{measure!r:.80} is not among this result's measures: {', '.join(self.measures)}. "
                "Name it in `cross_validate(..., measures=)`."
            )
        return self._by_measure.get(measure, self)

    def __contains__(self, measure: object) -> bool:
        return measure in self.measures

    @property
    def names(self) -> tuple[str, ...]:
        return self.out_of_fold.names

    @property
    def times(self) -> Floats:
        return self.out_of_fold.times

    @property
    def optimism(self) -> Floats:
        """The apparent minus the out-of-fold value, shaped (models, times)."""
        return read_only(self.apparent.estimate - self.out_of_fold.estimate)

    @property
    def per_repeat(self) -> Floats:
        """The out-of-fold value, shaped (repeats, models, times)."""
        return read_only(np.array([each.estimate for each in self._repeats]))

    @property
    def spread(self) -> Floats:
        """The standard deviation over repeats, or NaN with one repeat.

        It shows how much the choice of split matters, and is not a standard error.
        """
        if len(self.folds) == 1:
            return read_only(self.out_of_fold.estimate * np.nan)
        return read_only(self.per_repeat.std(axis=0, ddof=1))

    @property
    def predictions(self) -> Floats:
        """The out-of-fold risk scores, shaped (models, repeats, subjects), in the caller's order.

        If any model scores each horizon separately, a last axis runs over the horizons.
        """
        names, repeats = self._fits.apparent.scores, self._fits.out_of_fold
        scores = [repeat.given(False)[name] for name in names for repeat in repeats]
        if any(each.ndim == 2 for each in scores):
            scores = list(np.broadcast_arrays(*(each.reshape(len(each), -1) for each in scores)))
        return read_only(np.reshape(scores, (len(names), len(repeats), *scores[0].shape)))

    def predicted(self, repeat: int = 0) -> dict[str, Curves | Floats]:
        """One repeat's out-of-fold predictions, ready for any measure with `folds=folds[repeat]`.

        Returns
        -------
        dict
            For each model, its scores or, if `measures` called for risks, its `Curves`. Those are
            exact at the horizons, and joined by lines through up to 100 other times.
        """
        found = self._fits.out_of_fold[self._place(repeat)]
        return {
            name: read_only(scores) for name, scores in found.given(False).items()
        } | found.curves

    def per_fold(self, repeat: int = 0) -> Estimates:
        """Each fold of one repeat, analysed on its own.

        Returns
        -------
        Estimates
            Its groups are the folds. Where each fold is a centre, `plot()` draws their forest and
            `meta_analysis()` pools them.
        """
        criterion, place = CRITERIA[self.measure], self._place(repeat)
        whole = self._repeats[place].analysis
        subjects = copy(whole.study.cohort.subjects)
        subjects.by, subjects.folds = subjects.folds, None
        if subjects.cluster and np.bincount(self._fold_of_cluster(place)).min() < 2:
            subjects.cluster = None  # A fold that is one cluster has only its rows to go by.
        vars(subjects).pop("unit", None)
        predicted = self._fits.out_of_fold[place].given(criterion.needs_risks)
        given = Predictions(predicted, "predictions", subjects, whole.times, criterion.needs_risks)
        analysis = analyse(subjects, given, whole.times, whole.spec)
        return criterion.measured("Out-of-fold", analysis)

    def report(
        self,
        *,
        title: str | None = None,
        unit: str | None = None,
        notes: Any = (),
        causes: Any = None,
        left_out: Any = 0,
    ) -> "ValidationReport":
        """A page of every measure of this result. The arguments are those of `evaluate`.

        Returns
        -------
        ValidationReport
            With `save`, `to_html`, `export` and `methods`, as a `Report` has.
        """
        from survroc._workflows.report.validation import ValidationReport

        return ValidationReport._of(self, title, unit, notes, causes, left_out)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The out-of-fold values with their limits, and the apparent ones as open circles."""
        ax = self.out_of_fold.plot(ax)
        if len(self.names) > _MOST_PLOTTED or self.out_of_fold.labels:
            return ax
        one_horizon, title = len(self.times) == 1, CRITERIA[self.measure].title
        colours = {line.get_label(): line.get_color() for line in ax.lines}
        for k, (name, values) in enumerate(zip(self.names, self.apparent.estimate, strict=True)):
            x, y = (values, [k]) if one_horizon else (self.times, values)
            colour = colours.get(plots.literal(name), plots.COLOURS[0])
            ax.plot(x, y, "o", color=colour, fillstyle="none")
        ax.plot([], [], "o", color="black", fillstyle="none", label="apparent")
        if one_horizon:
            return plots.legend(ax)
        # The circles may fill the upper corners, so make room for the legend below everything.
        bottom, top = ax.get_ylim()
        room = _LEGEND_ROW * (len(self.names) + 1) * (top - bottom)
        ax.set(ylabel=title, ylim=(bottom - room, top))
        return plots.legend(ax, "lower right")

    @property
    def _repeats(self) -> tuple[Ledger, ...]:
        ledger = self.out_of_fold._data_for("cross_validate")
        return ledger.members or (ledger,)

    def _place(self, repeat: Any) -> int:
        if columns.whole_number(repeat, "repeat", 0) >= len(self.folds):
            raise ValueError(f"`repeat` counts from 0, and must be below {len(self.folds)}.")
        return int(repeat)

    def _fold_of_cluster(self, repeat: int) -> Array:
        """A fold's number, once for each cluster that has rows in it."""
        cluster = self._repeats[repeat].analysis.study.cohort.subjects.cluster
        assert cluster
        pairs = np.unique(self.folds[repeat] * cluster.count + cluster.codes)
        return np.asarray(pairs // cluster.count)

    def _title(self) -> str:
        titles = [CRITERIA[name].title for name in self.measures]
        return "Cross-validated " + ", then ".join(titles)

    def _columns(self) -> Columns:
        corrected = self.corrected._columns() if self.corrected else {}
        names = {"estimate": "corrected"} | {name: f"corrected_{name}" for name in _LIMITS}
        counts = self.out_of_fold._columns()
        return {
            **self._summary(),
            **{name: counts[name] for name in ("n_cases", "n_controls")},
            **{new: corrected[old] for old, new in names.items() if corrected},
        }

    def _shown(self) -> list[Columns]:
        tables: list[Columns] = []
        for name in self.measures:
            own, several = self[name], len(self.measures) > 1
            summary = own._summary(name if several else "out_of_fold")
            if len(self.folds) == 1:
                del summary["spread"]
            tables += [summary, _table(own.corrected, "corrected")] if own.corrected else [summary]
        if len(self.measures) == 1 and self.folds[0].max() < _MOST_FOLDS_SHOWN:
            tables.append(self._side_by_side(self.per_fold()))
        return tables

    def _side_by_side(self, per_fold: Estimates) -> Columns:
        found, count = per_fold._columns(), self.folds[0].max() + 1
        keys = ["score", *(name for name in per_fold.labels if name != "group"), "time"]
        values = found["estimate"].reshape(count, -1)
        table = {name: found[name][: values.shape[1]] for name in keys}
        return table | {f"fold {fold}": row for fold, row in enumerate(values)}

    def _summary(self, heading: str = "out_of_fold") -> dict[str, Array]:
        table = _table(self.out_of_fold, heading)
        note = table.pop("note")
        return table | {
            "spread": self.spread.ravel(),
            "apparent": self.apparent.estimate.ravel(),
            "optimism": self.optimism.ravel(),
            "note": note,
        }


def _table(estimates: Estimates, heading: str) -> dict[str, Array]:
    found = estimates._columns()
    labels = {name: found[name] for name in ("score", *estimates.labels, "time")}
    return labels | {heading: found["estimate"]} | {name: found[name] for name in _LIMITS}
