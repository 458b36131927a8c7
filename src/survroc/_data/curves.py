"""Predicted risk over time, with one curve for each subject."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from survroc._base.limits import Limit
from survroc._base.messages import SHOWN, Message
from survroc._base.types import Array, Floats, ReadOnlyArrays, read_only
from survroc._data import columns

# A model that works in single precision may stray this far from [0, 1], or from running one way.
ROUNDING = 1e-5
CURVE_VALUES = Limit(
    300_000_000, "subjects × times in curves", "Pass a coarser grid as `predict(..., times=)`."
)

# Takes what is kept of each subject and some places in the grid, and gives the risks there.
Formula = Callable[[Array, Array], Floats]


class Curves(ReadOnlyArrays):
    """Each subject's predicted risk over time. Accepted wherever scores or risks are.

    Give either `survival` or `risk`, which states the direction. Risk is 0 before the grid, and
    undefined past it.

    Parameters
    ----------
    times : column, optional
        The grid, rising. Leave it out when the predictions carry their own.
    survival, risk : matrix, frame or step functions
        P(no event by t), or P(event by t). With competing risks, give the cumulative incidence
        of the cause as `risk`. A matrix is shaped (subjects, grid). Without `times`, pass
        scikit-survival's step functions, or a pandas frame of times × subjects as lifelines and
        pycox give.
    interpolate : {"step", "linear"}
        How risk runs between two times of the grid.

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
    interpolate: str
    index: Any = None
    _slack = 1 + 2 * float(np.finfo(np.float64).eps)
    _formula: Formula | None = None

    def __init__(
        self,
        times: Any = None,
        *,
        survival: Any = None,
        risk: Any = None,
        interpolate: str = "step",
    ) -> None:
        if (survival is None) == (risk is None):
            raise TypeError("Give `Curves` either `survival=` or `risk=`, to state the direction.")
        name, values = ("risk", risk) if survival is None else ("survival", survival)
        self.interpolate = columns.one_of(interpolate, "interpolate", ("step", "linear"))
        grid, matrix, self.index = _unpack(times, values, name)
        self.times = _rising_grid(grid, name)
        if grid.dtype == np.float32:
            self._slack = 1 + 2 * float(np.finfo(np.float32).eps)
        self._subjects: Array = _checked_risk(matrix, name, len(grid))
        self.__post_init__()

    @classmethod
    def _computed(
        cls,
        times: Floats,
        subjects: Array,
        formula: Formula | None = None,
        interpolate: str = "step",
    ) -> Self:
        """Unchecked curves. A `formula` works them out only where read, so a fine grid is free."""
        curves = cls.__new__(cls)
        state = {"times": times, "interpolate": interpolate}
        curves.__setstate__(state | {"_subjects": subjects, "_formula": formula})
        return curves

    @property
    def risk(self) -> Floats:
        """The risks on the grid, shaped (subjects, grid)."""
        return self._on_grid(np.arange(len(self.times))) if self._formula else self._subjects

    @property
    def survival(self) -> Floats:
        """1 − `risk`."""
        return 1 - self.risk

    def risk_at(self, times: Any) -> Floats:
        """Risks shaped (subjects, len(times)): 0 before the grid, and NaN past it."""
        at = columns.non_negative([times] if columns.is_single(times) else times, "times")
        # A time within rounding of a grid point is that point: 0.1 * 3 is above 0.3.
        step = self.times.searchsorted(at * self._slack, "right") - 1
        risk = self._on_grid(np.maximum(step, 0))
        if self.interpolate == "linear":
            following = np.minimum(step + 1, len(self.times) - 1)
            width = self.times[following] - self.times[step]
            passed = np.maximum(at - self.times[step], 0) / np.where(width > 0, width, np.inf)
            risk += passed * (self._on_grid(following) - risk)
        risk[:, step < 0] = 0
        risk[:, at > self.times[-1] * self._slack] = np.nan
        return risk

    def _on_grid(self, steps: Array) -> Floats:
        if self._formula is None:
            return np.asarray(self._subjects[:, steps])
        CURVE_VALUES.check(len(self) * len(steps))
        return self._formula(self._subjects, steps)

    def _thinned(self, times: Floats) -> "Curves":
        """The same risks at the rising `times`, joined by lines. The grid ends no later."""
        grid = np.unique(np.where(times > self.times[-1] * self._slack, self.times[-1], times))
        return Curves._computed(grid, self.risk_at(grid), interpolate="linear")

    def __len__(self) -> int:
        return len(self._subjects)

    def __getitem__(self, rows: Any) -> Self:
        """The curves of some subjects, by position, slice or mask."""
        if isinstance(rows, tuple):
            raise TypeError("`Curves` is indexed by subject alone. Read times with `risk_at`.")
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        part = copy(self)
        part._subjects = read_only(self._subjects[rows])
        part.index = None if self.index is None else self.index[rows]
        return part

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "`Curves` cannot stand for one column here. Choose a time with `.risk_at(time)`."
        )

    def __repr__(self) -> str:
        return (
            f"Curves({len(self):,} subjects, {len(self.times):,} times "
            f"from {self.times[0]:g} to {self.times[-1]:g}, {self.interpolate})"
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
    return Curves._computed(first.times, risk, interpolate=first.interpolate)


def proportional_curves(times: Floats, hazard: Floats, predictor: Floats) -> Curves:
    """1 − exp(−H(t) exp(predictor)), from the cumulative baseline hazard H at `times`."""
    return Curves._computed(times, predictor, partial(_proportional_risk, hazard))


@np.errstate(divide="ignore", over="ignore")
def _proportional_risk(hazard: Floats, predictor: Floats, steps: Array) -> Floats:
    return np.asarray(-np.expm1(-np.exp(predictor[:, None] + np.log(hazard[steps]))))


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
    if times is None:
        if not is_frame:
            raise TypeError(f"Give `times`: the time of each column of `{name}`.")
        return (
            columns.as_array(values.index, f"{name}.index"),
            matrix.T,
            subject_labels(values.columns),
        )
    grid = columns.as_array([times] if columns.is_single(times) else times, "times")
    if not is_frame:
        return grid, matrix, subject_labels(values.index) if hasattr(values, "iloc") else None
    if _same_times(values.index, grid) and not _same_times(values.columns, grid):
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


def _rising_grid(grid: Array, name: str) -> Floats:
    times = columns.non_negative(grid, "times").copy()
    if (np.diff(times) <= 0).any():
        raise ValueError(
            f"The times of `{name}` must rise, with none repeated. Sort them with their columns."
        )
    return times


def _checked_risk(matrix: Array, name: str, width: int) -> Floats:
    if matrix.ndim == 1 and width == 1:
        matrix = matrix[:, None]
    if matrix.shape[1:] != (width,):
        raise ValueError(
            f"`{name}` has shape {matrix.shape}, but needs a row for each subject and a column "
            f"for each of the {width:,} times." + " Transpose it." * (len(matrix) == width)
        )
    if matrix.dtype.kind != "f":
        matrix = columns.as_floats(matrix, name)
    risk = np.array(matrix, np.float64)
    if name == "survival":
        np.subtract(1, risk, out=risk)
    if not -ROUNDING <= risk.min() <= risk.max() <= 1 + ROUNDING:
        columns.numbers(risk, name, matrix=True)  # Refuses missing and infinite values.
        raise ValueError(
            Message(
                "curves_out_of_range",
                "{name:argument} has {outside}. Pass probabilities in [0, 1]. "
                "For a cumulative hazard H, pass `survival=np.exp(-H)`.",
                name=name,
                outside=columns.at_fault(abs(risk - 0.5) > 0.5 + ROUNDING, "out-of-range"),
            )
        )
    _refuse_falling_risk(risk, name)
    return np.clip(risk, 0, 1, out=risk)


def _refuse_falling_risk(risk: Floats, name: str) -> None:
    suspects = np.flatnonzero((risk[:, 1:] < risk[:, :-1]).any(axis=1))
    highest = np.maximum.accumulate(risk[suspects], axis=1)
    wrong = suspects[(highest - risk[suspects] > ROUNDING).any(axis=1)]
    if not len(wrong):
        return
    if (risk[wrong] <= risk[wrong, :1] + ROUNDING).all():
        fix = (
            "If these are survival probabilities, pass them as `survival=`."
            if name == "risk"
            else "Pass risks as `risk=`, and a cumulative hazard H as `survival=np.exp(-H)`."
        )
    else:
        fix = (
            "Each subject's curve must run one way. A frame without `times` is read as "
            "times × subjects, and a matrix as subjects × times."
        )
    raise ValueError(
        Message(
            "curves_reversed",
            "{name:argument} {moves} over time for {count:,} subject{count:s} ({rows:rows}). {fix}",
            name=name,
            moves="falls" if name == "risk" else "rises",
            count=len(wrong),
            rows=wrong[: SHOWN + 1].tolist(),
            fix=fix,
        )
    )
