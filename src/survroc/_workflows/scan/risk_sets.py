"""The risk set of each event, and the weight that the event has in the rank test.

None of this depends on a marker. Any weights give a valid test. These make it follow the measure:
without censoring, its statistic is exactly the AUC, less ½.
"""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor
from survroc._data.surv import CENSORED, EVENT
from survroc._weights.cases import UpToTau
from survroc._weights.study import Study

# Weights below this share of the largest are rounding.
_NEGLIGIBLE = 1e-10


class EventsInOrder:
    """A cohort's timeline, part by part, and the steps at which its events of any cause happen.

    At each step `sign` times the subject `row` leaves, so a risk set is the sum of the later steps.

    Attributes
    ----------
    step : ndarray
        Each event's own step. The attributes below also have a value for each event.
    start, stop : ndarray
        The steps of the events that tie with it, in time and in cause.
    end : ndarray
        The step at which its part ends.
    """

    def __init__(self, cohort: Cohort, parts: Factor | None = None) -> None:
        row, sign, status = np.arange(cohort.size), np.ones(cohort.size), cohort.status
        if cohort.entry is not None:
            row, sign, _, exits = cohort.timeline
            status = np.full(len(row), CENSORED, status.dtype)
            status[exits] = cohort.status[row[exits]]
        part = parts.codes[row] if parts else np.zeros(len(row), np.intp)
        kept = np.flatnonzero(cohort.weight[row] > 0)
        kept = kept[part[kept].argsort(kind="stable")]
        self.row, self.sign, status, part = row[kept], sign[kept], status[kept], part[kept]

        self.step = np.flatnonzero(status != CENSORED)
        self.subject, self._size = self.row[self.step], cohort.size
        keys = cohort.time[self.subject], status[self.step], part[self.step]
        opens = np.any([np.diff(key, prepend=-1.0) != 0 for key in keys], axis=0)
        self._tie, bounds = opens.cumsum() - 1, np.append(np.flatnonzero(opens), len(opens))
        self.first, self.last = bounds[self._tie], bounds[self._tie + 1] - 1
        self.start, self.stop = self.step[self.first], self.step[self.last] + 1
        self.end = part.searchsorted(part[self.step], "right")

    def remaining(self, weight: Floats, step: Array) -> Floats:
        """For each event, the weight in its part that leaves at this step or later."""
        later = np.empty(len(self.row) + 1)
        _sum_later(self.row, self.sign, weight, later)
        return np.asarray(later[step] - later[self.end])

    def mean_of_tied(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._tie, values)[self._tie] / (self.stop - self.start))

    def exposure(self, amount: Floats, share_of_tied: Floats | None = None) -> Floats:
        """For each subject, the total of the amounts of the events for which it is at risk."""
        at_start = amount if share_of_tied is None else amount * share_of_tied
        changes, total = np.zeros(len(self.row) + 1), np.zeros(self._size)
        spans = self.start, self.stop, self.end
        _expose(self.row, self.sign, spans, amount, at_start, changes, total)
        return total

    def residuals(self, event_weight: Floats, weight: Floats) -> Floats:
        """The c for which Σ c × rank is Σ event_weight × (its rank − the mean rank at risk)."""
        at_risk = self.remaining(weight, self.start)
        residual = -weight * self.exposure(np.where(at_risk > 0, event_weight / at_risk, 0))
        residual[self.subject] += event_weight
        return np.asarray(residual)


@kernel
def _sum_later(row: Array, sign: Floats, weight: Floats, later: Floats) -> None:
    total = later[-1] = 0.0
    for i in range(len(row) - 1, -1, -1):
        total = later[i] = total + sign[i] * weight[row[i]]


@kernel
def _expose(
    row: Array,
    sign: Floats,
    spans: tuple[Array, Array, Array],
    amount: Floats,
    at_start: Floats,
    changes: Floats,
    total: Floats,
) -> None:
    start, stop, end = spans
    for e in range(len(amount)):
        changes[start[e]] += at_start[e]
        changes[stop[e]] += amount[e] - at_start[e]
        changes[end[e]] -= amount[e]
    current = 0.0
    for i in range(len(row)):
        current += changes[i]
        total[row[i]] += sign[i] * current


class EventWeights:
    """What each event tells: its outcome's value, less the value expected had it not happened."""

    def __init__(self, study: Study) -> None:
        self._study, cohort = study, study.cohort
        events = self._events = EventsInOrder(cohort)
        before, after = (events.remaining(cohort.weight, events.step + k) for k in (0, 1))
        surviving = after / before
        # With delayed entry a risk set can empty, and the later events must still count.
        surviving[:-1][surviving[:-1] <= 0] = 0.5
        self._survival = np.append(1, surviving.cumprod())
        # Aalen–Johansen's chance of each event, and then that of outlasting them all.
        chance = self._survival[:-1] * cohort.weight[events.subject] / before
        self._chance = np.append(chance, self._survival[-1])
        self._time = np.append(cohort.time[events.subject], np.inf)
        self._of_interest = np.append(cohort.status[events.subject] == EVENT, False)

    def at(self, horizon: float) -> Floats:
        """A weight for each subject, which is 0 unless it has an event. The largest is ±1."""
        cohort, events = self._study.cohort, self._events
        pairwise = isinstance(self._study.cases, UpToTau)
        value = self._place_in_time(horizon) if pairwise else self._case_or_control(horizon)
        later = (self._chance * value)[::-1].cumsum()[::-1]
        expected = np.nan_to_num(later / self._survival, posinf=0, neginf=0)[events.last + 1]
        # Uno's C gives the last few events huge weights, which would cost the test its power. So
        # it takes the weights that C has without censoring, which are Peto and Prentice's.
        size = cohort.weight[events.subject] if pairwise else self._chance[:-1]
        weight = np.zeros(cohort.size)
        weight[events.subject] = size * (value[:-1] - expected)
        weight /= np.abs(weight).max()
        return np.where(np.abs(weight) > _NEGLIGIBLE, weight, 0)

    def _case_or_control(self, horizon: float) -> Floats:
        study, subject, chance = self._study, self._events.subject, self._chance
        is_event = np.zeros((1, study.cohort.size))
        is_event[0, subject] = self._of_interest[:-1]
        nearness, _, stop = study.cases._weigh(study.cohort, is_event, horizon)
        case = np.append(nearness[0, subject] * (subject < stop), 0)
        control = self._time > horizon
        if study.controls == "non_cases":
            control |= ~self._of_interest
        return np.asarray(case / (case * chance).sum() - control / (control * chance).sum())

    def _place_in_time(self, tau: float) -> Floats:
        """The share of subjects that each outcome is worse than, less the share that are worse."""
        events, case = self._events, self._of_interest & (self._time <= tau)
        incidence = np.append(0, (self._chance * case).cumsum())
        of_case = np.append(1 - incidence[events.first] - incidence[events.last + 1], 0)
        return np.where(case, of_case, -incidence[-1])
