"""Predicted risk over time, with one curve for each subject."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from survroc._base.limits import Limit
from survroc._base.messages import SHOWN, bad_value
from survroc._base.types import Array, Floats, ReadOnlyArrays
from survroc._data import columns
from survroc._data.surv import Surv
from survroc._io.units import DAYS_IN, known_unit

# A model that works in single precision may stray this far from [0, 1], or from running one way.
ROUNDING = 1e-5
CURVE_VALUES = Limit(
    300_000_000, "subjects × times in curves", "Pass a coarser grid as `predict(..., times=)`."
)
_SUBJECTS_AT_ONCE = 256

# Takes what is kept of each subject and some places in the grid, and gives the risks there.
Formula = Callable[[Array, Array], Floats]


class Curves(ReadOnlyArrays):
    """Each subject's predicted risk over time. Accepted wherever scores or risks are.

    Give either `survival` or `risk`, which states the direction. Risk starts at 0, and is
    undefined past the grid.

    Parameters
    ----------
    times : column, optional
        The grid, rising. Leave it out when the predictions carry their own.
    survival, risk : matrix, frame or step functions
        P(no event by t), or P(event by t). With competing risks, give the cumulative incidence
        of the cause as `risk`. A matrix is shaped (subjects, grid). Without `times`, pass
        scikit-survival's step functions, or a pandas frame of times × subjects as lifelines and
        pycox give.
    interpolate : {"step", "linear"}, optional
        How risk runs between two times of the grid. Without it the curves are steps, but a
        measure stops to ask if the choice would matter at one of its horizons.
    unit, cause : optional
        The unit of `times`, and the code of the event that is predicted. A measure converts the
        unit to that of its outcome, and refuses curves for one of the competing causes.

    Attributes
    ----------
    times : array
    index : pandas index or None
        The subjects' labels, if the predictions had any. They are checked against the outcome's.

    Examples
    --------
    >>> curves = Curves(times=[1, 2], survival=[[0.75, 0.5], [1.0, 0.875]])
    >>> curves.risk_at([0.5, 1.5, 3]).tolist()
    [[0.0, 0.25, nan], [0.0, 0.0, nan]]
    """

    times: Floats
    interpolate: str = "step"
    index: Any = None
    unit: str | None = None
    cause: Any = None
    # The outcome that the model was fitted on had these competing causes.
    _other_causes: tuple[Any, ...] = ()
    # Whether nobody chose `interpolate` for a coarse grid, and whether lifelines may have sorted
    # the subjects by stratum. A measure then checks that it does not matter.
    _steps_assumed = _order_in_doubt = False
    # A time within this ratio of a grid point is that point: 0.1 * 3 is above 0.3.
    _slack = 1 + 2 * float(np.finfo(np.float64).eps)
    _formula: Formula | None = None
    # One score for each subject, if it ranks the curves at all times, as Cox's predictor does.
    _predictor: Floats | None = None
    _proportional = False  # Whether that score is the log of a hazard ratio.
    _held_out: Any = None  # See `HeldOut`.

    def __init__(
        self,
        times: Any = None,
        *,
        survival: Any = None,
        risk: Any = None,
        interpolate: str | None = None,
        unit: str | None = None,
        cause: Any = None,
    ) -> None:
        if (survival is None) == (risk is None):
            raise TypeError("Give `Curves` either `survival=` or `risk=`, to state the direction.")
        name, values = ("risk", risk) if survival is None else ("survival", survival)
        if interpolate is not None:
            self.interpolate = columns.one_of(interpolate, "interpolate", ("step", "linear"))
        self.unit, self.cause = unit, cause
        grid, matrix, self.index = _unpack(times, values, name)
        self.times = columns.time_points(grid).copy()
        if (np.diff(self.times) <= 0).any():
            raise ValueError(
                f"The times of `{name}` must rise, and not repeat. Sort them with their columns."
            )
        if grid.dtype == np.float32:
            self._slack = 1 + 2 * float(np.finfo(np.float32).eps)
        self._subjects: Array = _checked_risk(matrix, name, len(grid))
        are_steps = _are_step_functions(values) or _is_fine(self.times)
        self._steps_assumed = not (interpolate or are_steps)
        if self.index is not None and self.index is getattr(values, "columns", None):
            in_order = values.columns.is_monotonic_increasing
            self._order_in_doubt = not in_order and _may_be_stratified(self._subjects)
        self.__post_init__()

    @classmethod
    def from_baseline(
        cls, predictor: Any, times: Any, survival: Any, *, unit: str | None = None
    ) -> "Curves":
        """The curves of a published equation, whose survival is S₀(t)^exp(predictor).

        Parameters
        ----------
        predictor : column
            Each subject's linear predictor, centred as in the publication.
        times, survival : number or sequence
            The baseline survival S₀ at one or more times. From time 0 to the first, and between
            them, the cumulative hazard is linear.
        unit : str, optional
            The unit of `times`.

        Examples
        --------
        >>> Curves.from_baseline([0, 1], times=5, survival=0.81).risk_at([2.5, 5]).round(2)
        array([[0.1 , 0.19],
               [0.25, 0.44]])
        """
        baseline = cls(times, survival=[columns.numbers(columns.listed(survival), "survival")])
        grid, risk = baseline.times, baseline.risk[0]
        if risk[-1] == 1:
            raise ValueError("`survival` reaches 0, where the hazard is infinite. End it earlier.")
        if grid[0] > 0:
            grid, risk = np.append(0, grid), np.append(0, risk)
        scores = columns.numbers(predictor, "predictor").copy()
        curves = proportional_curves(grid, -np.log1p(-risk), scores)
        return curves._with(interpolate="hazard", unit=unit, index=_row_labels(predictor))

    @classmethod
    def _computed(cls, times: Floats, subjects: Array, formula: Formula | None = None) -> Self:
        """Unchecked curves. A `formula` works them out only where read, so a fine grid is free."""
        predictor = subjects if formula and subjects.ndim == 1 else None
        blank = cls.__new__(cls)
        return blank._with(times=times, _subjects=subjects, _formula=formula, _predictor=predictor)

    def _with(self, **changes: Any) -> Self:
        curves = type(self).__new__(type(self))
        curves.__setstate__(vars(self) | changes)
        return curves

    def _of_model(self, trained_on: Surv | None, X: Any) -> Self:
        """With the row labels of `X`, and the unit and cause of the model's training data."""
        facts = {"index": _row_labels(X)}
        if trained_on is not None and self.unit is None:
            facts["unit"] = trained_on.unit
        if trained_on is not None and self.cause is None:
            facts |= {"cause": trained_on.cause, "_other_causes": trained_on.competing_causes}
        return self._with(**facts)

    def _for(self, surv: Surv, name: str) -> Self:
        """These curves in the unit of an outcome, if they are for its subjects and its cause."""
        columns.check_length(len(self), len(surv), name, "curve")
        if self._order_in_doubt and not self.index.equals(surv._time_column.index):
            raise ValueError(
                f"The columns of `{name}` are not in the order of their labels, and the outcome "
                "has no such labels to check them by. A stratified lifelines model sorts them by "
                "stratum. Use `predict(model, X)`, or put the columns in the subjects' order and "
                "pass `Curves(frame.index, survival=frame.to_numpy().T)`."
            )
        if self.cause in surv.competing_causes or surv.cause in self._other_causes:
            raise ValueError(
                f"`{name}` predicts the cause {self.cause!r}, but the outcome's cause is "
                f"{surv.cause!r}. Fit the model for that cause, or code both outcomes alike."
            )
        ratio = unit_ratio(self.unit, surv.unit, name)
        if ratio == 1:
            return self
        # Converting rounds the grid, so allow a horizon to be a little further from it.
        return self._with(times=self.times * ratio, unit=surv.unit, _slack=self._slack**4)

    @property
    def risk(self) -> Floats:
        """The risks on the grid, shaped (subjects, grid)."""
        return self._on_grid(np.arange(len(self.times))) if self._formula else self._subjects

    @property
    def survival(self) -> Floats:
        """1 − `risk`."""
        return 1 - self.risk

    def risk_at(self, times: Any) -> Floats:
        """Risks shaped (subjects, len(times)), which are NaN past the grid."""
        return self._at(columns.time_points(times))

    def _at(self, at: Floats, rows: Array | None = None) -> Floats:
        """Every subject's risk at every time or, with `rows`, that of `rows[i]` at `at[i]`."""
        step = self.times.searchsorted(at * self._slack, "right") - 1
        following = np.minimum(step + 1, len(self.times) - 1)
        start = np.where(step < 0, 0, self.times[step])
        width = self.times[following] - start
        passed = np.maximum(at - start, 0) / np.where(width > 0, width, np.inf)
        risk = self._on_grid(step + passed if self.interpolate == "hazard" else step.clip(0), rows)
        risk[..., step < 0] = 0
        if self.interpolate == "linear":
            risk += passed * (self._on_grid(following, rows) - risk)
        risk[..., at > self.times[-1] * self._slack] = np.nan
        return risk

    def _on_grid(self, steps: Array, rows: Array | None = None) -> Floats:
        """As `_at`, for places in the grid."""
        subjects, formula = self._subjects, self._formula
        if formula is None:
            return np.asarray(subjects[slice(None) if rows is None else rows, steps])
        if rows is None:
            CURVE_VALUES.check(len(self) * len(steps))
            return formula(subjects, steps)
        if subjects.ndim == 1:  # Such a formula broadcasts its predictors against the steps.
            return formula(subjects[rows], steps[:, None])[:, 0]
        risk, by_step = np.empty(len(rows)), steps.argsort(kind="stable")
        for start in range(0, len(rows), _SUBJECTS_AT_ONCE):
            some = by_step[start : start + _SUBJECTS_AT_ONCE]
            risk[some] = formula(subjects[rows[some]], steps[some]).diagonal()
        return risk

    def _thinned(self, times: Floats) -> "Curves":
        """The same risks at the rising `times`, joined by lines. The grid ends no later."""
        grid = np.unique(np.where(times > self.times[-1] * self._slack, self.times[-1], times))
        kept = {"_subjects": self.risk_at(grid), "_formula": None, "_steps_assumed": False}
        return self._with(times=grid, interpolate="linear", **kept)

    def __len__(self) -> int:
        return len(self._subjects)

    def __getitem__(self, rows: Any) -> Self:
        """The curves of some subjects, by position, slice or mask."""
        if isinstance(rows, tuple):
            raise TypeError("`Curves` is indexed by subject alone. Read times with `risk_at`.")
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        by_subject = {name: getattr(self, name) for name in ("_subjects", "_predictor", "index")}
        taken = {name: each[rows] for name, each in by_subject.items() if each is not None}
        return self._with(_held_out=None, **taken)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "`Curves` cannot stand for one column here. Choose a time with `.risk_at(time)`."
        )

    def __repr__(self) -> str:
        unit = f" {self.unit}" if self.unit else ""
        return (
            f"Curves({len(self):,} subjects, {len(self.times):,} times "
            f"from {self.times[0]:g} to {self.times[-1]:g}{unit}, {self.interpolate})"
        )


def as_curves(values: Any) -> Curves | None:
    """`Curves`, or scikit-survival's survival functions as `Curves`. None for anything else."""
    if isinstance(values, Curves):
        return values
    return Curves(survival=values) if _are_step_functions(values) else None


def stacked(parts: list[Curves]) -> Curves:
    """The subjects of all parts, whose grids may differ only in where they end."""
    if len(parts) == 1:
        return parts[0]
    first = min(parts, key=lambda part: part.times[-1])
    risk = np.concatenate([part.risk_at(first.times) for part in parts])
    facts = {"unit": first.unit, "cause": first.cause, "_other_causes": first._other_causes}
    return Curves._computed(first.times, risk)._with(interpolate=first.interpolate, **facts)


def unit_ratio(theirs: str | None, ours: str | None, name: str) -> float:
    """What turns a time in their unit into one in ours. It is 1 if either is unknown."""
    if theirs is None or ours is None or theirs.casefold() == ours.casefold():
        return 1.0
    source, target = known_unit(theirs), known_unit(ours)
    if source is None or target is None:
        raise ValueError(
            f"`{name}` counts time in {theirs!r}, and the outcome in {ours!r}. Give both in one "
            f"unit, or in two of {', '.join(DAYS_IN)}."
        )
    return float(DAYS_IN[source] / DAYS_IN[target])


def proportional_curves(times: Floats, hazard: Floats, predictor: Floats) -> Curves:
    """1 − exp(−H(t) exp(predictor)), from the cumulative baseline hazard H at `times`."""
    curves = Curves._computed(times, predictor, partial(_proportional_risk, hazard))
    return curves._with(_proportional=True)


@np.errstate(divide="ignore", over="ignore")
def _proportional_risk(hazard: Floats, predictor: Floats, steps: Array) -> Floats:
    at = np.interp(steps, np.arange(len(hazard)), hazard)  # A step may have a fraction.
    return np.asarray(-np.expm1(-np.exp(predictor[:, None] + np.log(at))))


def _is_fine(grid: Array) -> bool:
    """Many uneven times are a model's own event times, between which its curves are flat."""
    return len(grid) >= 50 and bool(np.diff(grid).max() > 3 * np.median(np.diff(grid)))


def _may_be_stratified(risk: Floats) -> bool:
    """Curves that share one baseline never cross, and they all step at the same times."""
    crossing = np.diff(risk[risk.sum(axis=1).argsort()], axis=0) < -ROUNDING
    rises, inside = np.diff(risk) > 0, np.abs(risk[:, 1:] - 0.5) < 0.5 - ROUNDING
    return bool(crossing.any() or (rises.any(axis=0) & inside & ~rises).any())


def _are_step_functions(values: Any) -> bool:
    is_column = isinstance(values, list | tuple) or getattr(values, "ndim", None) == 1
    return is_column and _is_step_function(next(iter(values), None))


def _is_step_function(value: Any) -> bool:
    return callable(value) and hasattr(value, "x") and hasattr(value, "y")


def _unpack(times: Any, values: Any, name: str) -> tuple[Array, Array, Any]:
    """The grid, the matrix of subjects × grid, and the subjects' labels."""
    if _are_step_functions(values):
        if times is not None:
            raise TypeError("Step functions carry their own grid. Leave out `times`.")
        return *on_one_grid(list(values), name), None
    matrix = columns.as_array(values, name, matrix=True)
    is_frame = hasattr(values, "iloc") and matrix.ndim == 2
    if times is None and not is_frame:
        raise TypeError(f"Give `times`: the time of each column of `{name}`.")
    grid = columns.as_array(values.index if times is None else columns.listed(times), "times")
    if not is_frame:
        return grid, matrix, _row_labels(values)
    rows_are_times = _same_times(values.index, grid) and not _same_times(values.columns, grid)
    if rows_are_times or times is None:
        return grid, matrix.T, subject_labels(values.columns)
    labelled = subject_labels(values.columns) is not None and values.columns.dtype.kind in "iuf"
    if labelled and not _same_times(values.columns, grid):
        raise ValueError(
            f"`{name}` is labelled with other times than `times`. Pass its own labels as `times`."
        )
    return grid, matrix, subject_labels(values.index)


def subject_labels(index: Any) -> Any:
    """None for 0, 1, 2, ..., which is how models number the rows of an array."""
    numbered = index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
    return None if numbered else index


def _row_labels(values: Any) -> Any:
    return subject_labels(values.index) if hasattr(values, "iloc") else None


def _same_times(labels: Any, grid: Array) -> bool:
    comparable = len(labels) == len(grid) and {labels.dtype.kind, grid.dtype.kind} <= set("iuf")
    return comparable and np.allclose(labels, grid, rtol=1e-6, atol=0)


def on_one_grid(
    functions: list[Any], name: str, end: Callable[..., Any] = min
) -> tuple[Array, Array]:
    """The grid and matrix of some step functions. `end` picks among their last times."""
    if not all(map(_is_step_function, functions)):
        raise TypeError(f"`{name}` mixes step functions with other values. Pass one a subject.")
    grids = {id(each.x): each.x for each in functions}.values()
    grid = np.unique(np.concatenate(list(grids)))
    grid = grid[grid <= end(x[-1] for x in grids)]
    matrix = np.empty((len(functions), len(grid)))
    for row, each in zip(matrix, functions, strict=True):
        values = getattr(each, "a", 1) * np.asarray(each.y) + getattr(each, "b", 0)
        if not np.array_equal(each.x, grid):
            start = float(name == "survival")
            values = np.append(start, values)[np.searchsorted(each.x, grid, "right")]
        row[:] = values
    return grid, matrix


def _checked_risk(matrix: Array, name: str, width: int) -> Floats:
    if matrix.ndim == 1 and width == 1:
        matrix = matrix[:, None]
    if matrix.shape[1:] != (width,):
        raise ValueError(
            f"`{name}` has shape {matrix.shape}, but needs a row for each subject and a column "
            f"for each of the {width:,} times." + " Transpose it." * (len(matrix) == width)
        )
    risk = np.array(matrix if matrix.dtype.kind == "f" else columns.as_floats(matrix, name), float)
    if name == "survival":
        np.subtract(1, risk, out=risk)
    if not -ROUNDING <= risk.min() <= risk.max() <= 1 + ROUNDING:
        columns.numbers(risk, name, matrix=True)  # Refuses missing and infinite values.
        fix = "Pass probabilities in [0, 1]. For a cumulative hazard H, pass `survival=np.exp(-H)`."
        columns.refuse(abs(risk - 0.5) > 0.5 + ROUNDING, "out-of-range", name, fix)
    _refuse_falling_risk(risk, name)
    return np.clip(risk, 0, 1, out=risk)


def _refuse_falling_risk(risk: Floats, name: str) -> None:
    suspects = np.flatnonzero((risk[:, 1:] < risk[:, :-1]).any(axis=1))
    highest = np.maximum.accumulate(risk[suspects], axis=1)
    wrong = suspects[(highest - risk[suspects] > ROUNDING).any(axis=1)]
    if not len(wrong):
        return
    if (risk[wrong] > risk[wrong, :1] + ROUNDING).any():
        fix = (
            "Each subject's curve must run one way. A frame without `times` is read as "
            "times × subjects, and a matrix as subjects × times."
        )
    elif name == "risk":
        fix = "If these are survival probabilities, pass them as `survival=`."
    else:
        fix = "Pass risks as `risk=`, and a cumulative hazard H as `survival=np.exp(-H)`."
    text = "{name:argument} {moves} over time for {count:,} subject{count:s} ({rows:rows}). {fix}"
    moves = "falls" if name == "risk" else "rises"
    rows = wrong[: SHOWN + 1].tolist()
    raise bad_value(text, name=name, moves=moves, count=len(wrong), rows=rows, fix=fix)
