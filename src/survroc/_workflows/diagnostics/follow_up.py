"""Risk sets for what the weights take to be unrelated to the score: censoring, and late entry."""

import numpy as np

from survroc._base.types import Array, Flags, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, Strata
from survroc._data.surv import CENSORED, EVENT
from survroc._hazards.cox_fit import Likelihood
from survroc._hazards.dependence import DependenceTest
from survroc._hazards.risk_sets import RiskSets
from survroc._weights.cases import Windows
from survroc._weights.study import Study


class Process:
    """The censorings up to a time, or the entries. Row i of `sets` is the cohort's `order[i]`."""

    def __init__(self, cohort: Cohort, name: str, time: float) -> None:
        """Under the name "late_entry", those who were there from the start are left out."""
        self.order: Array | slice = slice(None)
        if name == "censoring":
            flagged, weight = censored_by(cohort, time), cohort.weight
            self.within = None if cohort.entry is None else cohort.strata
            self.sets = RiskSets.of(cohort, flagged, self.within)
        else:
            entry, self.within = np.asarray(cohort.entry), cohort.strata
            flagged = (entry > 0) & (entry <= time)
            weight = cohort.weight * (entry > 0 if name == "late_entry" else 1)
            # With time run backwards, an entry is an event among all who are then observed.
            ticks = np.unique(np.append(entry, cohort.time), return_inverse=True)[1]
            stop, start = (ticks.max() + 1.0 - ticks).reshape(2, -1)
            rows = self.order = stop.argsort()
            strata = Strata(cohort.size, self.within and self.within.take(rows))
            self.sets = RiskSets(stop[rows], flagged[rows], weight[rows], strata, start[rows])
        self.test = DependenceTest(cohort, flagged, weight, entering=name != "censoring")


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


class LateEntry:
    """The risk sets of a cohort with delayed entry, within its strata or others."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort = cohort

    def expected_censorings(self, time: float, strata: Factor | None) -> Floats:
        """Each subject's weight times the cumulative hazard of censoring that it went through."""
        cohort = self._cohort
        sets = RiskSets.of(cohort, censored_by(cohort, time), strata)
        return Likelihood(sets, np.empty((cohort.size, 0)), np.empty(0)).expected.clip(0)

    @lazy
    def events(self) -> tuple[Floats, Floats, Array]:
        """For each event: its time, the next entry to its stratum, and the number then at risk."""
        cohort, present = self._cohort, self._cohort.weight > 0
        sets = RiskSets.of(cohort, cohort.status != CENSORED, cohort.strata)
        # Complex numbers sort by their real part first, so this searches within each stratum.
        stratum, entry = sets.strata.codes, np.asarray(cohort.entry)
        entries = np.append(np.sort((stratum + 1j * entry)[present & (entry > 0)]), np.inf)
        events = (stratum + 1j * cohort.time)[sets.failures]
        following = entries[entries.searchsorted(events)]
        next_entry = np.where(following.real == events.real, following.imag, np.inf)
        at_risk = sets.at_risk(present.astype(float), efron=False)
        return events.imag, next_entry, at_risk.astype(int)
