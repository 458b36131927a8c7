"""Predicted curves as one cell reads them: for its own subjects, and from its own landmark."""

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves

_SUBJECTS_AT_ONCE = 256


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
        own = _OwnTimes(self._curves, self._order[rows])
        risk = own.risk_at(self._start + times)[0]
        return (
            given_event_free(risk, own.risk_at(self._start + 0 * times)[0]) if self._start else risk
        )

    def between_grid_times(self, times: Floats) -> tuple[Floats, Floats, Floats]:
        """For every row: its risk at the grid time before its own time, at its own time, and at
        the grid time that follows or equals it. These are not conditioned on the landmark.

        Steps say nothing about the risk in between, so the hazard is taken to be constant there.
        """
        curves, at = self._curves, self._start + times
        own = _OwnTimes(curves, self._order)
        if not self.stepped:
            risk = own.risk_at(np.minimum(at, curves.times[-1]))[0]
            return risk, risk, risk
        step = curves.times.searchsorted(at / curves._slack).clip(max=len(curves.times) - 1)
        before = own._on_grid(np.maximum(step - 1, 0))[0] * (step > 0)
        after = own._on_grid(step)[0]
        opens = np.append(0, curves.times)[step]
        with np.errstate(all="ignore"):
            passed = np.nan_to_num((at - opens) / (curves.times[step] - opens), nan=1).clip(0, 1)
        inside = 1 - (1 - before) ** (1 - passed) * (1 - after) ** passed
        return before, np.where(passed < 1, inside.clip(before, after), after), after

    def periods(self, times: Floats) -> Array:
        """A rising number for each rising time. The subjects' order changes only with it."""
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
        """Of curves that never cross."""
        return np.asarray(np.asarray(self._curves._predictor).take(self._order))


class _OwnTimes(Curves):
    """Reads the i-th time off the i-th row's curve alone, and gives the results as one row."""

    def __init__(self, curves: Curves, rows: Array) -> None:
        vars(self).update(vars(curves), _rows=rows)

    _rows: Array

    def _on_grid(self, steps: Array) -> Floats:
        subjects, rows = self._subjects, self._rows
        if self._formula is None:
            return np.asarray(subjects[rows, steps][None])
        if subjects.ndim == 1:  # Such a formula broadcasts its predictors against the steps.
            return self._formula(subjects[rows], steps[:, None]).T
        risk, by_step = np.empty(len(rows)), steps.argsort(kind="stable")
        for start in range(0, len(rows), _SUBJECTS_AT_ONCE):
            some = by_step[start : start + _SUBJECTS_AT_ONCE]
            risk[some] = self._formula(subjects[rows[some]], steps[some]).diagonal()
        return risk[None]


@np.errstate(all="ignore")
def given_event_free(risk: Floats, earlier: Floats) -> Floats:
    """The risk of those who were still event-free when it was `earlier`."""
    return np.where(earlier < 1, (risk - earlier) / (1 - earlier), risk)
