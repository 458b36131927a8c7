"""What a result means, in words."""

from dataclasses import dataclass

import numpy as np

from survroc._base.messages import listing
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.reference import uses_student
from survroc._weights.cases import Incident, UpToTau
from survroc._weights.study import Study

_HORIZONS_LISTED = 8


@dataclass(frozen=True)
class Definitions:
    """The definitions behind a result, each as a phrase.

    `kernel` and `bandwidth` are None unless cases are incident, and `folds` without folds.
    """

    subjects: str
    horizons: str
    cases: str
    controls: str
    threshold_rule: str
    censoring: str
    inference: str
    level: float
    kernel: str | None = None
    bandwidth: float | None = None
    folds: str | None = None

    def lines(self) -> list[str]:
        window = self.kernel and f"{self.kernel} kernel, bandwidth {self.bandwidth:.6g}"
        stated = {
            "Subjects": self.subjects,
            "Horizons": self.horizons,
            "Cases": self.cases,
            "Window": window,
            "Controls": self.controls,
            "Threshold rule": self.threshold_rule,
            "Censoring model": self.censoring,
            "Folds": self.folds,
            "Inference": self.inference,
        }
        return [f"{name}: {text}" for name, text in stated.items() if text]


@np.errstate(all="ignore")
def define(analysis: Analysis, *, within_folds: bool = True) -> Definitions:
    study = analysis.study
    cohort, cases, fit = study.cohort, study.cases, study.weighting(0).censoring
    weights = ", with sampling weights" if cohort.weighted else ""
    clusters = f", in {cohort.units:,} clusters" if cohort.cluster else ""
    refits = "" if study.one_censoring_fit else ", refitted with each horizon's scores"
    fixed = ", with G held fixed" if analysis.holds_g_fixed(fit) else ""
    use = "pairs are compared within each, then averaged" if within_folds else "risks are pooled"
    return Definitions(
        f"{cohort.size:,}{weights}{clusters}",
        _horizons(study),
        _cases(study),
        _controls(study),
        "positive if the score is above the threshold; tied pairs count one half",
        fit.description + refits,
        _inference(analysis, within_folds) + fixed,
        analysis.level,
        cases.kernel if isinstance(cases, Incident) else None,
        cases.bandwidth if isinstance(cases, Incident) else None,
        f"{len(cohort.folds.levels)}; {use}" if cohort.folds else None,
    )


def _horizons(study: Study) -> str:
    times = study.times
    if len(times) > _HORIZONS_LISTED:
        return f"{len(times):,} from {times.min():g} to {times.max():g}"
    return ", ".join(f"{time:g}" for time in times)


def _cases(study: Study) -> str:
    surv = study.cohort.surv
    event = "the event" if surv.cause is None else f"the event of interest (cause {surv.cause!r})"
    if isinstance(study.cases, Incident):
        return f"incident, with {event} near the horizon"
    if isinstance(study.cases, UpToTau):
        return f"subjects with {event} at or before tau"
    return f"cumulative, with {event} at or before the horizon"


def _controls(study: Study) -> str:
    pairwise = isinstance(study.cases, UpToTau)
    free = "subjects who outlast the case" if pairwise else "event-free after the horizon"
    if not study.cohort.has_competing:
        return free
    others = f"a competing event (cause {listing(study.cohort.surv.competing_causes)})"
    if study.controls == "non_cases":
        return f"{free}, or with {others} by then"
    return f"{free}; subjects with {others} by then are left out"


def _inference(analysis: Analysis, within_folds: bool) -> str:
    inference, limits = analysis.inference, f"{100 * analysis.level:g}% limits"
    if uses_student(analysis.study, within_folds):
        limits += " (Student's t)"
    if isinstance(inference, Bootstrap):
        return (
            f"{limits} from {inference.replicates:,} bootstrap replicates (seed {inference.seed})"
        )
    return f"{limits} from influence functions" if inference else "none"
