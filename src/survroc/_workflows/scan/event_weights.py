"""The weight that each event has in the rank test.

No weight depends on a marker, so any would give a valid test. These make the test follow the
measure: without censoring, its statistic is a multiple of the AUC less ½.
"""

import numpy as np

from survroc._base.types import Floats
from survroc._data.surv import EVENT
from survroc._hazards.kaplan_meier import product_limit
from survroc._hazards.risk_sets import RiskSets
from survroc._weights.cases import UpToTau
from survroc._weights.study import Study

# Weights below this share of the largest are rounding.
_NEGLIGIBLE = 1e-10
# In six kinds of cohort, 12% of hits had limits that included ½ with all follow-up, and 0.4% with
# tau where G falls to this. The number of hits fell by 5%.
_LEAST_OBSERVED = 0.5
_LEAST_EVENTS = 10


class EventWeights:
    """What each event tells: its outcome's value, less the value expected had it not happened.

    The outcomes are the events of any cause, in time order, and last that of outlasting them all.
    """

    def __init__(self, study: Study) -> None:
        self._study, cohort = study, study.cohort
        sets = self._sets = RiskSets.of(cohort, cohort.status)
        at_risk = sets.at_risk(cohort.weight, efron=False)[sets.first_of_tie]
        leaving = sets.sum_of_tied(sets.own_weight)[sets.first_of_tie]
        staying = (at_risk - leaving).clip(0)
        # With delayed entry a risk set can empty, and the later events must still count.
        staying[:-1] = np.where(staying > 0, staying, leaving)[:-1]
        survival = np.append(1, product_limit(leaving, staying))
        self._survival_after = survival[1:].repeat(sets.tie_size)
        self._first = sets.first_of_tie.repeat(sets.tie_size)
        self._after = (sets.first_of_tie + sets.tie_size).repeat(sets.tie_size)
        # Aalen and Johansen's chance of each outcome.
        per_weight = (survival[:-1] / (leaving + staying)).repeat(sets.tie_size)
        self._chance = np.append(per_weight * sets.own_weight, survival[-1])
        self._time = np.append(cohort.time[sets.failures], np.inf)
        self._of_interest = np.append(cohort.status[sets.failures] == EVENT, False)

    def at(self, horizon: float) -> Floats:
        """A weight for each subject, which is 0 unless it has an event. The largest is ±1."""
        pairwise = isinstance(self._study.cases, UpToTau)
        value = self._place_in_time(horizon) if pairwise else self._case_or_control(horizon)
        later = (self._chance * value)[::-1].cumsum()[::-1][self._after]
        expected = np.nan_to_num(later / self._survival_after, posinf=0, neginf=0)
        # Uno's C gives the last few events huge weights, which would cost the test its power. So
        # it takes the weights that C has without censoring, which are Peto and Prentice's.
        size = self._sets.own_weight if pairwise else self._chance[:-1]
        weight = np.zeros(self._study.cohort.size)
        weight[self._sets.failures] = size * (value[:-1] - expected)
        weight /= np.abs(weight).max()
        return np.where(np.abs(weight) > _NEGLIGIBLE, weight, 0)

    def _case_or_control(self, horizon: float) -> Floats:
        study, subject, chance = self._study, self._sets.failures, self._chance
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
        case = self._of_interest & (self._time <= tau)
        incidence = np.append(0, (self._chance * case).cumsum())
        of_case = np.append(1 - incidence[self._first] - incidence[self._after], 0)
        return np.where(case, of_case, -incidence[-1])


@np.errstate(all="ignore")
def well_followed(studies: list[Study], end: float) -> float:
    """A tau for concordance: the last event before the shortest median follow-up of any cell.

    Uno's C weights a pair by 1 / G², where G is the chance of being uncensored. Late pairs then
    swing the estimate and widen its limits, while the test hardly counts them. If no cell has an
    event after its median follow-up, this gives `end`.
    """
    for study in studies:
        weights = EventWeights(study)
        # An event's chance is its weight / G. With delayed entry, G is that of being observed.
        observed = weights._sets.own_weight / weights._chance[:-1]
        followed = observed >= _LEAST_OBSERVED * np.fmax.reduce(observed, initial=0)
        last = np.flatnonzero(followed).max(initial=_LEAST_EVENTS - 1)
        if last < len(observed) - 1:
            end = min(end, float(weights._time[last]))
    return end
