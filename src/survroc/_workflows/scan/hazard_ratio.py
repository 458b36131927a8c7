"""A Cox model for each marker, with the covariates beside it."""

from dataclasses import replace
from typing import Any

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, boxed
from survroc._data.covariates import Encoding
from survroc._data.surv import EVENT
from survroc._hazards import cox_fit
from survroc._hazards.cox_fit import ConvergenceError, CoxFit, Likelihood, maximise, standardise
from survroc._hazards.risk_sets import RiskSets
from survroc._inference.analysis import Analysis
from survroc._inference.ledger import add_note
from survroc._results.wording import Definitions, define
from survroc._weights.study import Study

# A batch has about this many rows in all, which keeps it near the CPU, and no more values.
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 32_000, 1_000_000
# A step this small, in standard deviations, is taken without working out the likelihood again.
_LAST_STEP = 1e-7
# Limits of a hazard ratio beyond exp(±this) would overflow.
_LARGEST_LOG = 600

_NO_EVENTS = Message("no_events_to_fit", "undefined: there are no events to fit a Cox model to")
_CONSTANT = Message("constant_marker", "constant: it has one value here, so there is no test")
_INFINITE = Message("infinite_marker", "infinite: it has infinite values, such as log(0)")
_ALIASED = Message(
    "aliased_marker", "aliased: the covariates and strata determine it, so there is no test"
)
_SEPARATES = Message(
    "separating_marker",
    "separates: it orders the events perfectly, so its hazard ratio is 0 or infinite",
)
_FAILED = Message("marker_diverges", "undefined: its Cox model did not converge")
_OVERFLOWS = Message(
    "marker_unit", "too extreme: the hazard ratio for one unit overflows, so standardise the marker"
)


class ByCox:
    """In each cell and up to each tau, the markers are added in turn to the covariates' model."""

    scale, chance = "log", 1.0

    def __init__(self, encoding: Encoding, covariates: Floats, analysis: Analysis) -> None:
        self.analysis, self._names, cohort = analysis, encoding.names, analysis.study.cohort
        self.label = "Hazard ratio"
        if self._names:
            self.label += f" adjusted for {', '.join(encoding.levels)}"
        rows = min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // (len(self._names) + 1))
        self.markers_at_once = max(rows // max(study.size for study in analysis.studies), 1)
        self._robust = cohort.weighted or cohort.cluster is not None
        self._without: dict[tuple[int, int], tuple[Study, CoxFit]] = {}
        self._reasons = np.tile(boxed(_NO_EVENTS), (len(analysis.cells), 1, len(analysis.times)))
        for cell, h in np.ndindex(len(analysis.cells), len(analysis.times)):
            if study := analysis.cells[cell]:
                cohort = study.cohort
                counted = (cohort.status == EVENT) & (cohort.time <= analysis.times[h])
                sets = RiskSets.of(cohort, counted, cohort.within)
                try:
                    if len(sets.failures):
                        fit = CoxFit(sets, cohort.take(covariates), self._names)
                        self._without[cell, h] = study, fit
                except ConvergenceError as error:
                    reason = Message("marker_failed", "undefined: {cause}", cause=error.args[0])
                    self._reasons[cell, 0, h] = reason

    def scan(self, values: Floats) -> dict[str, Array]:
        notes = self._reasons.repeat(len(values), axis=1)
        found = {name: np.full(notes.shape, np.nan) for name in ("estimate", "se", "deviate")}
        found |= {name: np.zeros(notes.shape, int) for name in ("n_cases", "n_controls")}
        found["note"] = notes
        for (cell, h), (study, without) in self._without.items():
            for name, column in self._added(study, without, values).items():
                found[name][cell, :, h] = column
        return found

    def deviates(self, values: Floats) -> Floats:
        return self.scan(values)["deviate"]

    def _added(self, study: Study, without: CoxFit, values: Floats) -> dict[str, Any]:
        """Each fit starts from the covariates' optimum, and so takes only two or three steps."""
        cohort, sets, base, count = study.cohort, without.sets, without.optimum, len(values)
        x = np.empty((count, len(base.beta) + 1, cohort.size))
        x[:, :-1], x[:, -1] = base.x.T, values.take(cohort.order, axis=1)
        magnitude, _, spread = standardise(x[:, -1].T, sets.weight)
        start = Likelihood(sets, x.mT, np.tile(np.append(base.beta, 0), (count, 1)))
        # The inverse is the marker's variance within risk sets, given the covariates.
        varies = 1 / start.covariance[:, -1, -1] > cox_fit.ALIASED_VARIANCE * sets.mean_weight.sum()
        unusable = [np.isinf(magnitude), np.isinf(spread)]
        note: Array = np.select(unusable, [boxed(_INFINITE), boxed(_CONSTANT)], boxed(_ALIASED))
        beta, se, deviate = np.full((3, count), np.nan)
        cluster = cohort.cluster.codes if cohort.cluster else None

        for models, at, infinite, failed in maximise(start[varies], _LAST_STEP):
            own, separates = np.flatnonzero(varies)[models], infinite[:, -1]
            covariance = at.robust_covariance(cluster) if self._robust else at.covariance
            beta[own] = np.where(separates | failed, np.nan, at.beta[:, -1] + at.step[:, -1])
            se[own] = np.sqrt(covariance[:, -1, -1])
            root = np.copysign(np.sqrt(2 * np.maximum(at.value - base.value, 0)), at.beta[:, -1])
            deviate[own] = np.where(failed & ~separates, np.nan, root)
            note[own] = np.select([separates, failed], [boxed(_SEPARATES), boxed(_FAILED)], "")
        if self._robust:  # The likelihood ratio is not chi-squared here.
            score = start.step[:, -1] / np.sqrt(start.robust_covariance(cluster)[:, -1, -1])
            nearer = np.fmin(np.abs(score), np.abs(beta / se))
            deviate = np.where(np.isnan(deviate), np.nan, np.copysign(nearer, deviate))

        beta, se = beta / spread / magnitude, se / spread / magnitude
        overflows = np.abs(beta) + 4 * se > _LARGEST_LOG
        add_note(note, overflows, _OVERFLOWS)
        if without.separated:
            text = "the coefficient of {names} is infinite, for want of events"
            names = cox_fit.each_once(without.separated)
            add_note(note, varies, Message("infinite_covariate", text, names=names))
        estimate, events = np.where(overflows, np.nan, np.exp(beta)), len(sets.failures)
        others = np.count_nonzero(sets.weight) - events
        numbers = {"estimate": estimate, "se": estimate * se, "deviate": deviate}
        return numbers | {"note": note, "n_cases": events, "n_controls": others}

    def describe(self) -> tuple[Definitions, str]:
        """The definitions, and the test."""
        stated, within = define(self.analysis), self.analysis.study.cohort.subjects.within
        adjusted = f", adjusted for {', '.join(self._names)}" if self._names else ""
        competing = bool(self.analysis.study.cohort.surv.competing_causes)
        limits, test = "Wald limits", "likelihood-ratio tests"
        if self._robust:
            limits, test = "robust Wald limits", "robust Wald or score tests, whichever is larger"
        stated = replace(
            stated,
            scores=f"one unit of each, in a Cox model with Efron's ties{adjusted}",
            controls="those still at risk" + ", so the hazard is cause-specific" * competing,
            within=f"a baseline hazard for each of {within.count:,} strata" if within else None,
            inference=f"{100 * stated.level:g}% {limits}",
        )
        return stated, test
