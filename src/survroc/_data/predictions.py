"""Scores, risks and curves: as callers bring them, and as one cell reads them."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from survroc._base import limits
from survroc._base.messages import Argument, bad_value
from survroc._base.types import Array, Floats, read_only
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.curves import ROUNDING, Curves, as_curves
from survroc._data.scores import Scores, ScoreSet
from survroc._data.subjects import Subjects
from survroc._data.surv import Surv

# A matrix with this many columns is put in time order by blocks of rows that stay in the cache.
_WIDE, _VALUES_IN_CACHE = 8, 32_768
# A probability may pass 0 or 1 by this much, as sums in single precision do.
_ROUNDING = 1e-6
# How curves are read matters if it moves the mean risk, in a sample of them, by this share.
_MATTERS, _SAMPLED = 0.05, 1_000
_RISK = "the probability of the event by the horizon"
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?")


class HeldOut(NamedTuple):
    """What the predictions of one repeat of a cross-validation know, for any measure to use.

    `cohorts` are those of `in_cohorts`. `repeats` is the number that the measure will be pooled
    over, and `label` follows the model's name in results.
    """

    folds: Array
    cohorts: Array | None
    repeats: int = 1
    label: str = ""

    def mark(self, predictions: Curves | Floats) -> Any:
        if isinstance(predictions, Curves):
            return predictions._with(_held_out=self)
        scores = read_only(predictions).view(OutOfFoldScores)
        scores._held_out = self
        return scores


class OutOfFoldScores(np.ndarray[Any, Any]):
    """An array that knows its folds. Whatever is computed from it does not."""

    _held_out: HeldOut | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


class Predictions:
    """Named predictions in the caller's order, checked against the subjects that they are for.

    Attributes
    ----------
    given : dict
        For each name, `Curves` or a matrix with one column or with one for each horizon.
    repeats : int
        The number of repeats of a cross-validation that these will be pooled with.
    """

    repeats = 1

    def __init__(
        self, scores: Any, name: str, subjects: Subjects, times: Floats, probabilities: bool = False
    ) -> None:
        self._subjects, self._times, self.probabilities = subjects, times, probabilities
        subjects.time_column = subjects.time_column.check_order(scores, name)
        named = columns.named_columns(scores, name)
        if named and not isinstance(scores, dict):
            if len(named) == subjects.size != len(scores):
                raise ValueError(
                    f"`{name}` has a column for each subject. If its rows are times, as from "
                    "lifelines or pycox, pass `Curves(survival=frame)`."
                )
            named = None if self._is_one_score(list(named)) else named
        limits.CELLS.check(len(named or [scores]) * len(times))
        self.given: dict[str, Floats | Curves] = {}
        self._single: list[str] = []
        for key, values in (named or {_own_name(scores): scores}).items():
            label = key + self._adopt_folds(values, name)
            self.given[label] = self._read(label, values, Argument(name, key) if named else name)
        self.names = tuple(self.given)

    @property
    def same_at_every_horizon(self) -> bool:
        return all(not isinstance(g, Curves) and g.shape[1] == 1 for g in self.given.values())

    def sorted(self) -> Scores:
        """Scores that are the same at every horizon, with their order, in the caller's rows."""
        values = np.array([np.asarray(each)[:, 0] for each in self.given.values()])
        scores = Scores(self.names, values, self._single)
        _ = scores.ordering
        return scores

    def of(self, cohort: Cohort) -> ScoreSet:
        """The scores of one cell, in its time order."""
        given = self.given.values()
        depth = max(len(self._times) if isinstance(g, Curves) else g.shape[1] for g in given)
        values, absent = np.empty((depth, len(given), cohort.size)), None
        for k, each in enumerate(given):
            if isinstance(each, Curves):
                values[:, k] = CellCurves(each, cohort).at(self._times).T
                absent = np.zeros((len(given), depth), bool) if absent is None else absent
                absent[k] = np.isnan(values[:, k, 0])
                values[absent[k], k] = 0
            else:
                _gather(each, cohort.order, values[:, k])
        return ScoreSet(tuple(Scores(self.names, layer, self._single) for layer in values), absent)

    def _adopt_folds(self, values: Any, name: str) -> str:
        """Out-of-fold predictions bring their design to the subjects. Returns their label."""
        subjects, known = self._subjects, getattr(values, "_held_out", None)
        if not isinstance(known, HeldOut) or len(known.folds) != subjects.size:
            return ""
        subjects.folds = subjects.folds or subjects.factor(known.folds, "folds")
        assert subjects.folds
        # Each of the given folds must lie within one of those that made the predictions.
        fold_of_given = np.zeros(subjects.folds.count, np.intp)
        fold_of_given[subjects.folds.codes] = known.folds
        if (fold_of_given[subjects.folds.codes] != known.folds).any():
            raise ValueError(
                f"`{name}` was predicted in other folds than those of `folds` or of the other "
                "predictions. Leave out `folds`, and take all predictions from one repeat."
            )
        if known.cohorts is not None:
            subjects.surv = subjects.surv._with(_cohort=known.cohorts)
        self.repeats = known.repeats
        return known.label

    def _read(self, key: str, values: Any, name: str) -> Floats | Curves:
        if not isinstance(values, np.ndarray) or values.dtype == object:
            if (curves := as_curves(values)) is not None:
                return self._checked_curves(curves, name)
            values = columns.ordered_as_numbers(self._by_label(values, name))
        array = columns.as_array(values, name, self._subjects.size, matrix=True)
        self._single += [key] * (array.dtype == np.float32)
        array = columns.numbers(array, name, matrix=True, infinite=not self.probabilities)
        array = _by_horizon(array, name, self._times)
        return as_probabilities(array, name) if self.probabilities else array

    def _checked_curves(self, curves: Curves, name: str) -> Curves:
        subjects, times = self._subjects, self._times
        if subjects.landmarks is not None and not subjects.visits:
            if subjects.surv.competing_causes and subjects.landmarks.any():
                raise ValueError(
                    f"`{name}` holds one cause's risk from time 0, which cannot give the risk from "
                    "a landmark without the other causes' curves. Pass the risks from the landmark."
                )
            times = np.add.outer(subjects.landmarks, np.append(0, times)).ravel()
        return checked_curves(curves, name, subjects.surv, times, self.probabilities)

    def _is_one_score(self, labels: list[str]) -> bool:
        """Whether a frame's columns are the horizons of one score, rather than several scores."""
        times = _as_times(labels, whole=True)
        if times is None or len(labels) == 1:
            return False
        # Numbers can also be ids of genes, unless they look like a grid within follow-up.
        grid = len(times) == len(self._times) or any("." in label for label in labels)
        grid &= bool((np.diff(times) > 0).all() and times[-1] <= self._subjects.surv.time.max())
        return self.probabilities or grid or bool(np.isin(self._times, times).any())

    def _by_label(self, values: Any, name: str) -> Any:
        """A frame that is labelled with times gives the columns of the horizons, in their order."""
        frame = None if isinstance(values, dict) else columns.named_columns(values, name)
        labels = list(frame or ())
        if not frame or (times := _as_times(labels, whole=False)) is None:
            return values
        matches = np.isclose(self._times[:, None], times, rtol=1e-7, atol=0)
        if (matches.sum(axis=1) == 1).all():
            chosen = [frame[labels[place]] for place in matches.argmax(axis=1)]
            return np.column_stack([columns.as_array(column, name) for column in chosen])
        if _as_times(labels, whole=True) is None and not matches.any():
            return values
        text = (
            "The columns of {name:argument} are labelled with the times {labels:list}, but "
            "{@times} has {missing:list}. Use those times, or pass the predictions as `Curves` "
            "to read them between. If the labels are not times, pass a dict or an array."
        )
        missing = self._times[~matches.any(axis=1)].tolist()
        raise bad_value(text, name=name, labels=labels, missing=missing)


def checked_curves(curves: Curves, name: str, surv: Surv, times: Floats, as_risks: bool) -> Curves:
    """The curves in the outcome's unit, once it is clear how to read them at these times."""
    curves = curves._for(surv, name)
    if not curves._steps_assumed:
        return curves
    sample = curves[:: 1 + len(curves) // _SAMPLED]
    steps, lines = sample.risk_at(times).T, sample._with(interpolate="linear").risk_at(times).T
    for h in np.flatnonzero(steps.mean(axis=1) < (1 - _MATTERS) * lines.mean(axis=1)):
        reordered = np.diff(lines[h, np.lexsort((-lines[h], steps[h]))]) < -ROUNDING
        if as_risks or reordered.any():
            text = (
                "The horizon {time:g} falls between two times of {name:argument}, where the mean "
                "risk is {step:.3g} if the curves are steps and {line:.3g} if they are lines. Use "
                'a time of their grid, or give `Curves` `interpolate="linear"` or "step".'
            )
            means = {"step": steps[h].mean(), "line": lines[h].mean()}
            raise bad_value(text, time=times[h], name=name, **means)
    return curves


def ranking(predicted: Curves | Floats, surv: Surv, horizons: Floats) -> Floats:
    """What `predict` gave as scores, in one column or in one for each horizon."""
    if isinstance(predicted, Curves):
        curves = checked_curves(predicted, "predictions", surv, horizons, as_risks=False)
        if curves._predictor is not None:
            return curves._predictor[:, None]
        # Past the end of their grid, the last risks still rank the subjects.
        return curves.risk_at(np.minimum(horizons, curves.times[-1]))
    matrix = columns.as_array(predicted, "predictions", len(surv), matrix=True)
    return _by_horizon(matrix, "predictions", horizons)


def _by_horizon(array: Array, name: str, horizons: Floats) -> Floats:
    """As a matrix with one column, or with one for each horizon."""
    if array.shape[1:] not in ((), (1,), horizons.shape):
        raise ValueError(
            f"`{name}` has shape {array.shape}. Give one score for each row, or a matrix with one "
            f"column for each horizon: ({len(array)}, {len(horizons)}). Several scores go in a "
            "dict, and predictions on a grid of times in `Curves`."
        )
    return array.reshape(len(array), -1)


def _as_times(labels: list[str], whole: bool) -> Floats | None:
    """The number that each label is or, unless `whole`, holds. Mere positions are not times."""
    found = [_NUMBER.findall(label) for label in labels]
    if any(len(each) != 1 for each in found) or (whole and [each[0] for each in found] != labels):
        return None
    times = np.array([each[0] for each in found], float)
    return None if np.array_equal(times, np.arange(len(times))) else times


def _gather(matrix: Floats, rows: Array, out: Floats) -> None:
    """Transpose the chosen rows into `out`. A single column fills every row of it."""
    if matrix.shape[1] < _WIDE or not matrix.flags.c_contiguous:
        for h in range(len(out)):  # Only the mode "clip" writes in place.
            matrix[:, h % matrix.shape[1]].take(rows, out=out[h], mode="clip")
        return
    step = 1 + _VALUES_IN_CACHE // matrix.shape[1]
    for start in range(0, len(rows), step):
        out[:, start : start + step] = matrix.take(rows[start : start + step], axis=0).T


def _own_name(column: Any) -> str:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else "score"


def as_probabilities(array: Floats, name: str, meaning: str = _RISK) -> Floats:
    if array.min() >= 0 and array.max() <= 1:
        return array
    outside = (array < -_ROUNDING) | (array > 1 + _ROUNDING)
    columns.refuse(outside, "out-of-range", name, f"Give {meaning}, in [0, 1].")
    return array.clip(0, 1)


class CellCurves:
    """A visit's curve starts at the landmark. A baseline one is conditioned on reaching it.

    `rows` are places in the cohort's time order, and times count from the landmark.
    """

    def __init__(self, curves: Curves, cohort: Cohort) -> None:
        self._curves, self._order = curves, cohort.order
        self._start = 0.0 if cohort.subjects.visits else cohort.landmark
        self.conditioned = self._start > 0
        self.stepped = curves.interpolate == "step"
        self.never_cross = curves._predictor is not None

    def at(self, times: Floats, rows: Array | slice = slice(None)) -> Floats:
        """Risks shaped (rows, times)."""
        order, start = self._order[rows], self._start
        times = np.append(start, start + times) if start else times
        if len(order) == len(self._curves):
            risk = self._curves.risk_at(times).take(order, axis=0)
        else:
            risk = self._curves[order].risk_at(times)
        return given_event_free(risk[:, 1:], risk[:, :1]) if start else risk

    def of_each(self, times: Floats, rows: Array) -> Floats:
        """Each row's risk at a time of its own."""
        risk_at = partial(self._curves._at, rows=self._order[rows])
        risk = risk_at(self._start + times)
        return given_event_free(risk, risk_at(self._start + 0 * times)) if self._start else risk

    def between_grid_times(self, times: Floats) -> tuple[Floats, Floats, Floats]:
        """For every row: its risk at the grid time before its own time, at its own time, and at
        the grid time that follows or equals it. These are not conditioned on the landmark.

        Steps say nothing about the risk in between, so the hazard is taken to be constant there.
        """
        curves, at = self._curves, self._start + times
        if not self.stepped:
            risk = curves._at(np.minimum(at, curves.times[-1]), self._order)
            return risk, risk, risk
        step = curves.times.searchsorted(at / curves._slack).clip(max=len(curves.times) - 1)
        before = curves._on_grid(np.maximum(step - 1, 0), self._order) * (step > 0)
        after = curves._on_grid(step, self._order)
        opens = np.append(0, curves.times)[step]
        with np.errstate(all="ignore"):
            passed = np.nan_to_num((at - opens) / (curves.times[step] - opens), nan=1).clip(0, 1)
        inside = 1 - (1 - before) ** (1 - passed) * (1 - after) ** passed
        return before, np.where(passed < 1, inside.clip(before, after), after), after

    def periods(self, times: Floats) -> Array:
        """Each time's period, where the curves keep their order within a period."""
        if self.never_cross:  # Everyone ties until the risks leave 0.
            predictor = self.predictor
            typical = predictor.argpartition(len(predictor) // 2)[len(predictor) // 2, None]
            return np.asarray(self.at(times, typical)[0] > 0, np.intp)
        if not self.stepped:
            return times
        curves = self._curves
        return curves.times.searchsorted((self._start + times) * curves._slack, "right")

    @property
    def predictor(self) -> Floats:
        """The one score that ranks curves which never cross, in time order."""
        return np.asarray(np.asarray(self._curves._predictor).take(self._order))


@np.errstate(all="ignore")
def given_event_free(risk: Floats, earlier: Floats) -> Floats:
    """The risk of those who were still event-free when it was `earlier`."""
    return np.where(earlier < 1, (risk - earlier) / (1 - earlier), risk)
