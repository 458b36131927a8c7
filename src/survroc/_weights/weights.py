"""Each subject's weight as a case and as a control at one horizon t.

    case (cumulative)     event of interest, U ≤ t     its weight at exit
    case (incident)       event of interest near t     the same, times K((U − t) / h)
    event-free control    at risk just after t         its weight at t
    competing control     another cause, U ≤ t         its weight at exit

The censoring model gives those weights, which are w / G(U−) and w / G(t) in the plain case.
"""

import numpy as np

from survroc._base.types import Floats, lazy, shallow_copy
from survroc._hazards.censoring import Fitted, Spans
from survroc._weights.cases import Cases, UpToTau


class Weights:
    """Arrays are shaped (1, subjects) if all scores share them, or else (scores, subjects).

    Attributes
    ----------
    case, control : ndarray
    non_case : ndarray
        Everyone known not to have had the event of interest by the horizon.
    subject : ndarray
        The weights that stand for the whole cohort, whatever the outcome.
    early_case : ndarray
        `case` up to `spans.stop`, and anything after it. Kernels use this, as it needs no copy.
    """

    def __init__(self, fit: Fitted, horizon: float, cases: Cases, controls: str) -> None:
        cohort = self.cohort = fit.cohort
        self.fit, self.horizon, self.cases, self._controls = fit, horizon, cases, controls
        self.controls_after = cases._controls_after(cohort, horizon)
        split = cohort.split(self.controls_after)
        self.early_case, first_case, stop = cases._weigh(cohort, fit.events, horizon)
        start = 0 if cohort.has_competing else split
        self.spans = Spans(start, split, max(split, stop), self.controls_after, first_case)

    @property
    def past_follow_up(self) -> bool:
        return self.controls_after >= self.fit.censored_from

    @lazy
    def case(self) -> Floats:
        case, stop = np.zeros(self.early_case.shape), self.spans.stop
        case[:, :stop] = self.early_case[:, :stop]
        return case

    @lazy
    def non_case(self) -> Floats:
        split = self.spans.split
        if isinstance(self.cases, UpToTau):  # Each pair has its own weight, so these only count.
            non_case = np.zeros(self.early_case.shape)
            non_case[:, split:] = self.fit.weight[split:]
        else:
            non_case = self.fit.at_risk(self.controls_after)
        if self.cohort.has_competing:
            non_case[:, :split] = self.fit.competing[:, :split]
        return non_case

    @lazy
    def control(self) -> Floats:
        if self._controls == "non_cases" or not self.cohort.has_competing:
            return self.non_case
        control = self.non_case.copy()
        control[:, : self.spans.split] = 0
        return control

    @lazy
    def subject(self) -> Floats:
        # Late entrants are survivors, so their own weights do not stand for the whole cohort.
        return self.fit.weight[None] if self.cohort.entry is None else self.case + self.non_case

    def of(self, scores: slice | int) -> "Weights":
        """The weights of one score, or of a slice of the scores."""
        count = len(self.early_case)
        scores = scores if isinstance(scores, slice) else slice(scores, scores + 1)
        if count == 1 or scores.stop - scores.start == count:
            return self
        part = shallow_copy(self, fit=self.fit.of(scores))
        for name, value in list(vars(self).items()):
            if isinstance(value, np.ndarray) and len(value) == count:
                vars(part)[name] = value[scores]
        return part

    def influence(
        self, d_case: Floats, d_non_case: Floats, d_subject: Floats | None = None
    ) -> Floats:
        """Derivatives in log subject weights, from those in the logs of these weights.

        Each row is one estimate. Weights that differ by score need one row for each score.
        """
        if d_subject is not None and self.cohort.entry is not None:
            d_case = d_case + d_subject * (self.case > 0)
            d_non_case, d_subject = d_non_case + d_subject * (self.non_case > 0), None
        total = self.fit.influence(d_case, d_non_case, self.spans)
        if d_subject is not None:
            total += d_subject
        return total
