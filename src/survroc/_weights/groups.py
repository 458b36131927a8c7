"""Inverse-probability-of-censoring weights (IPCW).

case (cumulative)     event of interest, U ≤ t     w / G(U− | Z)
case (incident)       event of interest near t     w K((U − t) / h) / G(U− | Z)
event-free control    U > t                        w / G(t | Z)
competing control     another cause, U ≤ t         w / G(U− | Z)
"""

import numpy as np

from survroc._base.types import Flags, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.surv import CENSORED, COMPETING, EVENT
from survroc._hazards.censoring import Fitted, Spans
from survroc._weights.cases import Cases
from survroc._weights.weight_kernels import weigh_event_free, weigh_events


class Weighting:
    """The part of the weights that every horizon shares."""

    def __init__(self, cohort: Cohort, weight: Floats, censoring: Fitted, power: int = 1) -> None:
        self.cohort, self.weight, self.censoring = cohort, weight, censoring
        self.event = weight
        for _ in range(power):
            self.event = self.over_chance_observed(self.event, EVENT)

    @lazy
    def competing(self) -> Floats:
        return self.over_chance_observed(self.weight, COMPETING)

    @lazy
    def censored_from(self) -> float:
        """The time at which censoring ends all follow-up, or infinity if an event does."""
        last = self.cohort.size - 1 - (self.weight[::-1] > 0).argmax()
        return float(self.cohort.time[last]) if self.cohort.status[last] == CENSORED else np.inf

    def over_chance_observed(self, weight: Floats, status: int) -> Floats:
        out = np.empty(self.cohort.size)
        weigh_events(self.cohort.status, status, weight, self.censoring.at_exit, out)
        return out


class Groups:
    """Each subject's weight as a case and as a control at one horizon."""

    def __init__(self, weighting: Weighting, horizon: float, cases: Cases, controls: str) -> None:
        self.weighting, self.horizon, self.cases, self._controls = (
            weighting,
            horizon,
            cases,
            controls,
        )
        self.weight = weighting.weight
        self.controls_after = cases._controls_after(weighting.cohort, horizon)
        self.split = weighting.cohort.split(self.controls_after)

    @property
    def past_follow_up(self) -> bool:
        return self.controls_after >= self.weighting.censored_from

    @lazy
    def case(self) -> Floats:
        return self.cases._weigh(self.weighting.cohort, self.weighting.event, self.horizon)

    @lazy
    def spans(self) -> Spans:
        later_cases = np.flatnonzero(self.case[self.split :] != 0)
        stop = self.split + (int(later_cases[-1]) + 1 if len(later_cases) else 0)
        return Spans(0 if self.weighting.cohort.has_competing else self.split, self.split, stop)

    @lazy
    def observed(self) -> Floats:
        """G(t | Z) for each subject, or one value for all."""
        return self.weighting.censoring.at(self.controls_after)

    @lazy
    def non_case(self) -> Floats:
        """Everyone known not to have had the event of interest by the horizon."""
        non_case = np.zeros(len(self.weight))
        weigh_event_free(self.weight, self.observed, self.split, non_case)
        if self.weighting.cohort.has_competing:
            non_case[: self.split] = self.weighting.competing[: self.split]
        return non_case

    @lazy
    def control(self) -> Floats:
        if self._controls == "non_cases" or not self.weighting.cohort.has_competing:
            return self.non_case
        return np.concatenate([np.zeros(self.split), self.non_case[self.split :]])

    def within(self, chosen: Flags) -> "Groups":
        """The chosen subjects alone, under the censoring model of all."""
        whole = self.weighting
        part = Weighting(whole.cohort, self.weight * chosen, whole.censoring)
        return Groups(part, self.horizon, self.cases, self._controls)

    def influence(self, d_case: Floats, d_non_case: Floats) -> Floats:
        """Derivatives in log subject weights, from those in log IPCW weights."""
        return self.weighting.censoring.influence(d_case, d_non_case, self.spans)
