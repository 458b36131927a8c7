"""What `cross_validate` returns."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._api.discrimination import risk_groups
from survroc._base.types import Array, Floats, read_only
from survroc._data import columns
from survroc._data.curves import Curves
from survroc._inference.ledger import Ledger
from survroc._io.text import Columns
from survroc._results import plots
from survroc._results.estimates import Estimates
from survroc._results.risk_groups import RiskGroups
from survroc._results.roc import RocCurves
from survroc._workflows.validation.measures import Judge
from survroc._workflows.validation.refits import Predicted
from survroc._workflows.validation.splits import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from survroc._workflows.report.validation import ValidationReport

_MOST_PLOTTED, _MOST_FOLDS_SHOWN = 12, 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidation(Estimates):
    """One measure of each model on subjects that it was not fitted on, beside its apparent value.

    `cross_validate` returns that of the AUC, and `result["brier"]` and so on give the others. Its
    `estimate` is the mean over folds and repeats, which is the figure to report.

    Attributes
    ----------
    measure : str
        The name of this one among `measures`.
    out_of_fold : Estimates
        The same estimates, with the measure's own methods, such as the Brier score's `ipa()`.
    apparent : Estimates
        Each model fitted on all rows and judged on the same rows.
    optimism : ndarray
        The apparent minus the out-of-fold value.
    spread : ndarray
        The standard deviation over repeats, or NaN with one repeat. It shows how much the choice
        of split matters, and is not a standard error.
    corrected : Estimates or None
        With `bootstrap=`, the apparent value corrected for optimism by the rule `correction`.
    bootstrap_optimism : ndarray
        Only with `bootstrap=`: the apparent minus the corrected value.
    p_value : ndarray or None
        With `permutations=`, the one-sided test that the model knows nothing.
    """

    out_of_fold: Estimates
    apparent: Estimates
    corrected: Estimates | None = None
    correction: str | None = None
    _measure: str
    _area: Estimates
    _judge: Judge
    _predicted: list[Predicted]
    # For each permutation and repeat, the scores that make risk groups.
    _permuted: list[list[Predicted]] = field(default_factory=list)
    _by_measure: dict[str, "CrossValidation"] = field(default_factory=dict)

    @property
    def measure(self) -> str:
        return self._measure

    @property
    def measures(self) -> tuple[str, ...]:
        return tuple(self._by_measure) or (self.measure,)

    def __getitem__(self, name: str) -> Any:
        if name in self.columns:
            return super().__getitem__(name)
        if name not in self.measures:
            raise KeyError(
                f"{name!r:.80} is not among this result's measures: {', '.join(self.measures)}. "
                "Name it in `cross_validate(..., measures=)`."
            )
        return self._by_measure.get(name, self)

    def __contains__(self, measure: object) -> bool:
        return measure in self.measures

    @property
    def folds(self) -> Array:
        """The fold in which each row was held out, shaped (repeats, subjects)."""
        return read_only(self._plan.folds)

    @property
    def permutations(self) -> int:
        return len(self._permuted)

    @property
    def per_repeat(self) -> Floats:
        """Each repeat's `estimate`, along a first axis."""
        ledger = self._compared("per_repeat")._ledger
        estimates = np.array([each.estimate for each in ledger.members or [ledger]])
        return read_only(estimates.reshape(-1, *self.estimate.shape))

    @property
    def predictions(self) -> Floats:
        """The out-of-fold risk scores, shaped (models, repeats, subjects), in the caller's order.

        If any model scores each horizon separately, a last axis runs over the horizons.
        """
        names = self._predicted[0].scores
        scores = np.broadcast_arrays(*(each.scores[n] for n in names for each in self._predicted))
        found = np.reshape(scores, (len(names), *self.folds.shape, -1))
        return read_only(found[..., 0] if found.shape[-1] == 1 else found)

    def predicted(self, repeat: int | None = None) -> dict[str, Curves | Floats]:
        """One repeat's out-of-fold predictions. They know their folds, which any measure then uses.

        Each model has its scores or, if `measures` called for them, its `Curves`. Those are exact
        at the horizons, and joined by lines through up to 100 other times.

        One repeat can differ much from the mean of all, which the table, `roc()` and
        `risk_groups()` give. So if you name none, results label the models with "repeat 0".
        """
        place, count = self._place(repeat or 0), len(self.folds)
        label = f" (repeat 0 of {count})" * (repeat is None and count > 1)
        held_out = self._judge.held_out(place)._replace(repeats=1, label=label)
        return self._predicted[place].given("curves", held_out)

    def per_fold(self, repeat: int = 0) -> Estimates:
        """Each fold of one repeat, analysed on its own.

        The result's groups are the folds, which have the names of `groups` if each holds one.
        `plot()` draws their forest, and `meta_analysis()` pools them.
        """
        place, names = self._place(repeat), self._plan.names
        by = names.values if names else self.folds[place]
        cluster = useful_clusters(self._judge.options["cluster"], by)
        found = self._judge(self.measure, self._predicted[place], by=by, cluster=cluster)
        return replace(found, title=self.out_of_fold.title)

    def roc(self) -> Any:
        """Each model's ROC curve at each horizon, averaged over the folds of all repeats.

        It is a `RocCurve` or `RocCurves`, whose areas and limits are those of the out-of-fold AUC.
        """
        return RocCurves._from(self._area)

    def risk_groups(
        self, model: str | None = None, *, cuts: Any = None, groups: int | None = None
    ) -> RiskGroups:
        """A model's out-of-fold risk groups, made in each repeat and then averaged.

        With `permutations=`, their `p_value` is that of the permutation test.

        Parameters
        ----------
        model : str, optional
            Its name, if there are several.
        cuts, groups
            As for `risk_groups`. Cuts are on the scale of `predicted()`.
        """
        names, judge = list(self._predicted[0].scores), self._judge
        only = names[0] if len(names) == 1 else None
        name = columns.one_of(only if model is None else model, "model", names)
        options: Any = judge.options | {"cases": None, "controls": None}
        options |= {"cuts": cuts, "groups": groups}

        def pooled(repeats: list[Predicted], **changes: Any) -> RiskGroups:
            found = []
            for repeat, each in enumerate(repeats):
                scores = each.of([name]).given("curves", judge.held_out(repeat))
                found.append(risk_groups(judge.surv, scores, judge.times, **options | changes))
            return judge.mean(found, ranks=False)

        result = pooled(self._predicted)
        usable = [each for each in self._permuted if all(name in p.scores for p in each)]
        null = [np.ravel(pooled(each, inference=None).test.statistic) for each in usable]
        return replace(result, _permuted=np.array(null)) if null else result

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

        Like a `Report`, it has `save`, `to_html`, `export` and `methods`.
        """
        from survroc._workflows.report.validation import ValidationReport

        return ValidationReport(self, title, unit, notes, causes, left_out)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The out-of-fold values with their limits, and the apparent ones as open circles."""
        ax = self.out_of_fold.plot(ax)
        if len(self.names) > _MOST_PLOTTED or self.labels:
            return ax
        one_horizon = len(self.times) == 1
        reached = [*(ax.get_xlim() if one_horizon else ax.get_ylim()), *self.apparent.estimate.flat]
        for k, values in enumerate(self.apparent.estimate):
            x, y = (values, [k]) if one_horizon else (self.times, values)
            ax.plot(x, y, "o", color=plots.colour(k), fillstyle="none", clip_on=False)
        (ax.set_xlim if one_horizon else ax.set_ylim)(np.nanmin(reached), np.nanmax(reached))
        ax.plot([], [], "o", color="black", fillstyle="none", label="apparent")
        return plots.legend(ax)

    @property
    def _plan(self) -> Plan:
        return self._judge.plan

    def _place(self, repeat: Any) -> int:
        if columns.whole_number(repeat, "repeat", 0) >= len(self.folds):
            raise ValueError(f"`repeat` counts from 0, and must be below {len(self.folds)}.")
        return int(repeat)

    def _compared(self, method: str) -> Estimates:
        return self.out_of_fold._compared(method)

    def _data_for(self, method: str) -> Ledger:
        raise ValueError(f"Pass each cross-validation's `out_of_fold` to `{method}()`.")

    def _shown(self) -> list[Columns]:
        """Each measure in turn, then each centre that was left out."""
        hidden = {"n_cases", "n_controls", "corrected_se", "spread" * (len(self.folds) == 1)}
        tables: list[Columns] = []
        for name in self.measures:
            data = self[name]._data
            label = {"measure": np.full(len(data["time"]), name)} if len(self.measures) > 1 else {}
            blank = {"corrected_note"} if not any(data.get("corrected_note", ())) else set()
            tables.append(label | {n: data[n] for n in data if n not in hidden | blank})
        if self._plan.names and self._plan.names.count <= _MOST_FOLDS_SHOWN and not self.labels:
            tables += self.per_fold()._shown()
        return tables

    def _title(self) -> str:
        titles = [self[name].title.removeprefix("Out-of-fold ") for name in self.measures]
        return "Cross-validated " + ", then ".join(titles)


def useful_clusters(cluster: Any, by: Any) -> Any:
    """None if a group of `by` is one cluster, as its errors then have only its rows to go by."""
    if cluster is None or by is None:
        return cluster
    pairs = np.unique([columns.labels(by, "by")[0], columns.labels(cluster, "cluster")[0]], axis=1)
    return cluster if np.bincount(pairs[0]).min() > 1 else None
