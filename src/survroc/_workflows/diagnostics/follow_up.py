"""Risk sets for what the weights take to be unrelated to the score: censoring, and late entry."""

from typing import NamedTuple

import numpy as np

from survroc._base.types import Array, Flags, Floats
from survroc._data.cohort import Cohort
from survroc._data.factor import Strata
from survroc._data.surv import CENSORED, EVENT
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
    if cohort.cluster and cohort.is_start_stop:  # Only a subject's last interval ends follow-up.
        continues = np.ones(cohort.size, bool)
        continues[cohort.cluster.rows[cohort.cluster.starts[1:] - 1]] = False
        censored &= ~continues
    return np.asarray(censored)


def censorings(cohort: Cohort, time: float) -> Process:
    """Those up to this time. With delayed entry, they are compared within the model's strata."""
    censored = censored_by(cohort, time)
    if cohort.entry is None:
        sets = RiskSets(cohort.time, censored, cohort.weight, Strata(cohort.size))
        return Process(sets, slice(None))
    return _within_strata(cohort, _start(cohort), cohort.time, censored)


def entries(cohort: Cohort, time: float) -> Process:
    """With time run backwards, an entry is an event among all who are then under observation."""
    entry = np.asarray(cohort.entry)
    return _within_strata(cohort, -cohort.time, -entry, (entry > 0) & (entry <= time))


def early_risk_sets(cohort: Cohort) -> tuple[Floats, Floats, Array]:
    """For each event: its time, the next entry to its stratum, and the number then at risk."""
    present = cohort.weight > 0
    entry = _start(cohort)
    start, stop = (each[present] for each in _end_to_end(cohort, entry, cohort.time))
    stratum = cohort.strata.codes[present] if cohort.strata else np.zeros(len(start), np.intp)
    event, by_entry = cohort.status[present] != CENSORED, start.argsort()
    entered = start[by_entry].searchsorted(stop[event])
    at_risk = entered - np.sort(stop).searchsorted(stop[event])
    following = by_entry[np.minimum(entered, len(start) - 1)]
    follows = (entered < len(start)) & (stratum[following] == stratum[event])
    next_entry = np.where(follows, entry[present][following], np.inf)
    return cohort.time[present][event], next_entry, at_risk


def _start(cohort: Cohort) -> Floats:
    """An entry at 0 is at risk for an exit at 0."""
    entry = np.asarray(cohort.entry)
    return np.where(entry > 0, entry, -1)


def _within_strata(cohort: Cohort, start: Floats, stop: Floats, fails: Flags) -> Process:
    start, stop = _end_to_end(cohort, start, stop)
    order = stop.argsort(kind="stable")
    sets = LateEntryRiskSets(stop[order], fails[order], cohort.weight[order], start[order])
    return Process(sets, order)


def _end_to_end(cohort: Cohort, start: Floats, stop: Floats) -> tuple[Floats, Floats]:
    """The same intervals on a positive clock that gives each stratum a period of its own."""
    times, ticks = np.unique(np.append(start, stop), return_inverse=True)
    period = cohort.strata.codes * len(times) if cohort.strata else 0
    return ticks[: cohort.size] + (period + 1.0), ticks[cohort.size :] + (period + 1.0)
