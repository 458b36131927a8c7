"""The AUC under other choices than the user's: of censoring model, and of bandwidth."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from survroc._data.surv import CENSORED
from survroc._hazards.by_score import ByScore
from survroc._hazards.cox_fit import ConvergenceError
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference.freedom import two_sided
from survroc._weights.cases import Incident, Windows
from survroc._weights.study import Study
from survroc._weights.support import Support
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.horizon import Horizon

MULTIPLES = (0.25, 0.5, 0.5**0.5, 1.0, 2**0.5, 2.0, 4.0)


class Reweighted(NamedTuple):
    score: str
    time: float
    auc: float
    marginal: float
    conditional: float
    difference: float
    se: float
    note: str


class Rewindowed(NamedTuple):
    score: str
    time: float
    multiple: float
    bandwidth: float
    n_cases: int
    effective_cases: float
    auc: float
    se: float
    difference: float
    p_value: float


class Reweighting:
    """The study under `KaplanMeier()` and under `CoxCensoring()`."""

    def __init__(self, study: Study) -> None:
        time, status = study.cohort.time, study.cohort.status
        # Censorings at the last time enter no weight, but a tie there would bias the fit.
        self.common_end = bool(np.count_nonzero((time == time[-1]) & (status == CENSORED)) > 1)
        self._marginal, self._conditional = (
            Study(
                study.cohort,
                study.scores,
                study.times,
                study.cases,
                study.controls,
                model._read(study.cohort.subjects),
            )
            for model in (KaplanMeier(), ByScore())
        )
        self._fails = False
        if self._conditional.one_censoring_fit:  # Fit once, before horizons race to do so.
            try:
                self._conditional.fit(0)
            except ConvergenceError:
                self._fails = True

    def compare(self, at: Horizon) -> Iterator[Reweighted]:
        marginal = Horizon(self._marginal, at.h)
        auc = difference = se = np.full(len(at.auc), np.nan)
        note = "no conditional weights: the Cox model of censoring does not converge"
        if not self._fails:
            with suppress(ConvergenceError):
                conditional = Horizon(self._conditional, at.h)
                auc, (difference, se) = conditional.auc, conditional.minus(marginal)
                note = ""
        for k, name in enumerate(at.scores.names):
            values = at.auc[k], marginal.auc[k], auc[k], difference[k], se[k]
            yield Reweighted(name, at.time, *values, note)


def bandwidths(at: Horizon) -> Iterator[Rewindowed]:
    cases = at.study.cases
    if not isinstance(cases, Windows):
        return
    for multiple in MULTIPLES:
        bandwidth = min(multiple * cases.bandwidth(at.time), np.finfo(float).max)
        window = Incident(bandwidth, cases.kernel)._resolve(at.study.cohort)
        groups = Weights(at.groups.fit, at.time, window, at.study.controls)
        other = at if multiple == 1 else Horizon(at.study, at.h, groups)
        events, (difference, se) = Support.at(other.groups).cases, other.minus(at)
        p_value = two_sided(difference / se)
        for k, name in enumerate(at.scores.names):
            counts = int(events.size[0, 0]), events.effective[0, 0]
            values = other.auc[k], other.se[k], difference[k], p_value[k]
            yield Rewindowed(name, at.time, multiple, bandwidth, *counts, *values)
