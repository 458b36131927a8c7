"""Risk sets for what the weights take to be unrelated to the score: censoring, and late entry."""

from typing import NamedTuple

import numpy as np

from survroc._base.types import Array, Flags, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, Strata
from survroc._data.surv import CENSORED, EVENT
from survroc._hazards.cox_fit import Likelihood
from survroc._hazards.risk_sets import LateEntryRiskSets, RiskSets
from survroc._weights.cases import Windows
from survroc._weights.study import Study


class Process(NamedTuple):
    """Risk sets whose row i is the cohort's row `order[i]`."""

    sets: RiskSets
    order: Array | slice

    def in_cohort_order(self, values: Floats) -> Floats:
        restored = np.empty(len(values))
        restored[self.order] = values
        return restored


def last_time_used(study: Study, horizon: float) -> float:
    """Nothing later than this enters a weight, so nothing later can bias the AUC."""
    if not isinstance(study.cases, Windows):
        return horizon
    cohort = study.cohort
    stop = cohort.split(horizon + study.cases.half_width(horizon))
    return float(cohort.time[:stop].max(where=cohort.status[:stop] == EVENT, initial=horizon))


def censored_by(cohort: Cohort, time: float) -> Flags:
    censored = cohort.status == CENSORED
    censored[cohort.split(time) :] = False
    return np.asarray(censored & ~cohort.continued)


def censorings(cohort: Cohort, time: float) -> Process:
    """Those up to this time, where everyone is followed from time 0."""
    sets = RiskSets(cohort.time, censored_by(cohort, time), cohort.weight, Strata(cohort.size))
    return Process(sets, slice(None))


class LateEntry:
    """Each subject's interval at risk. Subjects are compared only within a stratum."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort, self._entry = cohort, np.asarray(cohort.entry)
        start = np.where(self._entry > 0, self._entry, -1)  # So as to be at risk for an exit at 0.
        times, ticks = np.unique(np.append(start, cohort.time), return_inverse=True)
        self._ticks, self._period = ticks.reshape(2, -1) + 1.0, len(times)

    def censorings(self, time: float, strata: Factor | None) -> Process:
        order = strata.rows.astype(np.intp) if strata else slice(None)
        start, stop = self._clock(strata)
        return _process(start, stop, censored_by(self._cohort, time), self._cohort.weight, order)

    def expected_censorings(self, time: float, strata: Factor | None) -> Floats:
        """Each subject's weight times the cumulative hazard of censoring that it went through."""
        process = self.censorings(time, strata)
        pooled = Likelihood(process.sets, np.empty((self._cohort.size, 0)), np.empty(0))
        return process.in_cohort_order(pooled.expected.clip(0))

    def entries(self, time: float, *, late_only: bool) -> Process:
        """With time run backwards, an entry is an event among all who are then observed."""
        ticks = self._clock(self._cohort.strata)
        stop, start = ticks.max() + 1 - ticks
        enters = (self._entry > 0) & (self._entry <= time)
        weight = self._cohort.weight * (self._entry > 0 if late_only else 1)
        return _process(start, stop, enters, weight, stop.argsort())

    @lazy
    def events(self) -> tuple[Floats, Floats, Array]:
        """For each event: its time, the next entry to its stratum, and the number then at risk."""
        cohort = self._cohort
        present = np.flatnonzero(cohort.weight > 0)
        start, stop = self._clock(cohort.strata)[:, present]
        event, by_entry = cohort.status[present] != CENSORED, start.argsort()
        entered = start[by_entry].searchsorted(stop[event])
        at_risk = entered - np.sort(stop).searchsorted(stop[event])
        following = by_entry[np.minimum(entered, len(start) - 1)]
        same_stratum = (start[following] - 1) // self._period == (stop[event] - 1) // self._period
        follows = (entered < len(start)) & same_stratum
        next_entry = np.where(follows, self._entry[present[following]], np.inf)
        return cohort.time[present[event]], next_entry, at_risk

    def _clock(self, strata: Factor | None) -> Floats:
        """Entries and exits, on a positive clock that gives each stratum a period of its own."""
        return np.asarray(self._ticks + strata.codes * self._period if strata else self._ticks)


def _process(
    start: Floats, stop: Floats, fails: Flags, weight: Floats, order: Array | slice
) -> Process:
    return Process(LateEntryRiskSets(stop[order], fails[order], weight[order], start[order]), order)
