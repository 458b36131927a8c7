"""What a result means, in words."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from survroc._base.messages import Message, listing
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.analysis import Analysis, Inference
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.corrections import uses_student
from survroc._weights.cases import UpToTau, Windows
from survroc._weights.study import Study

_TIMES_LISTED = 8
_THRESHOLD_RULE = "positive if the score is above the threshold; tied pairs count one half"


@dataclass(frozen=True)
class Definitions:
    """The definitions behind a result, each as a phrase, or None where it does not apply.

    `bandwidth` is one number if all horizons share it. Otherwise it has one for each horizon, and
    with groups or landmarks, one such tuple for each of them. `unit` is that of time, if known.
    `when` says whether the estimates hold "at" their horizons, or "up to" them.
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
    bandwidth: float | tuple[float, ...] | tuple[tuple[float, ...], ...] | None = None
    folds: str | None = None
    scores: str | None = None
    within: str | None = None
    groups: str | None = None
    landmarks: str | None = None
    pooling: str | None = None
    unit: str | None = None
    when: str = "at"
    event: str | None = None

    def lines(self) -> list[str]:
        stated = {
            "Subjects": self.subjects,
            "Event": self.event,
            "Scores": self.scores,
            "Groups": self.groups,
            "Landmarks": self.landmarks,
            "Horizons": self.horizons + f" {self.unit}" * bool(self.unit),
            "Cases": self.cases,
            "Window": self.kernel and f"{self.kernel} kernel, {self._bandwidths()}",
            "Controls": self.controls,
            "Threshold rule": self.threshold_rule,
            "Censoring model": self.censoring,
            "Within": self.within,
            "Folds": self.folds,
            "Inference": self.inference,
            "Pooling": self.pooling,
        }
        return [f"{name}: {text}" for name, text in stated.items() if text]

    @property
    def _is_band(self) -> bool:
        return _kind(self.inference) == "simultaneous limits"

    def _with_limits(self, kind: str, **changes: Any) -> Self:
        """The same for another `kind` of limits: "limits" or "simultaneous limits"."""
        return replace(self, inference=_with_kind(self.inference, kind), **changes)

    def _bandwidths(self) -> str:
        every = np.ravel(np.array(self.bandwidth, float))
        if len(every) == 1:
            return f"bandwidth {every[0]:.6g}"
        least, most = np.nanmin(every), np.nanmax(every)
        return f"a bandwidth for each horizon, from {least:.4g} to {most:.4g}"


@np.errstate(all="ignore")
def define(analysis: Analysis, *, compares_scores: bool = True, **own: Any) -> Definitions:
    """`own` holds the phrases in which one kind of result differs from the rest."""
    study, spec = analysis.study, analysis.spec
    subjects, pairwise = study.cohort.subjects, isinstance(study.cases, UpToTau)
    censoring, fixed = _censoring(analysis)
    student = uses_student(study, compares_scores)
    stated: dict[str, Any] = {
        "subjects": _subjects(study),
        "horizons": times_in_words(analysis.times),
        "cases": _cases(study),
        "controls": _controls(study),
        "threshold_rule": _THRESHOLD_RULE if compares_scores and not pairwise else "",
        "censoring": censoring,
        "inference": _inference(spec.inference, spec.level, student, fixed),
        "level": spec.level,
        "unit": subjects.surv.unit,
        "when": "up to" if pairwise else "at",
        "event": subjects.surv._event_source,
    }
    if isinstance(study.cases, Windows):
        stated.update(kernel=study.cases.kernel, bandwidth=_bandwidth(analysis))
    if len(study.scores.layers) > 1:
        stated["scores"] = "a matrix or curve is one score, with a column for each horizon"
    if folds := subjects.folds:
        use = "pairs are compared within each, then averaged"
        stated["folds"] = f"{folds.count}; {use if compares_scores else 'risks are pooled'}"
    if within := subjects.within:
        use = "their pairs pooled" if pairwise else "averaged by their cases"
        stated["within"] = f"subjects are compared within each of {within.count:,} strata, {use}"
    if subjects.by:
        stated["groups"] = f"{subjects.by.count:,}, each analysed on its own"
    if subjects.landmarks is not None:
        score = "last score by then" if subjects.visits else "baseline score"
        stated["landmarks"] = (
            f"{times_in_words(subjects.landmarks)}; each takes those still at risk, with their "
            f"{score}, and horizons count from it"
        )
    return Definitions(**stated | own)


def _subjects(study: Study) -> str:
    subjects = study.cohort.subjects
    parts = [f"{subjects.size:,}"]
    if subjects.person:
        rows = "with {:,} visits" if subjects.visits else "in {:,} start–stop rows"
        parts = [f"{subjects.person.count:,}", rows.format(subjects.size)]
    if study.cohort.weighted:
        parts.append("with sampling weights")
    if subjects.surv.entry is not None and subjects.continues is None:
        parts.append("with delayed entry")
    if subjects.cluster and subjects.cluster is not subjects.person:
        units = np.count_nonzero(np.bincount(subjects.cluster.codes, subjects.weight))
        parts.append(f"in {units:,} clusters")
    return ", ".join(parts)


def times_in_words(times: np.ndarray) -> str:
    every = times.tolist()
    if len(every) > _TIMES_LISTED:
        return f"{len(every):,} from {min(every):g} to {max(every):g}"
    return ", ".join(f"{time:g}" for time in every)


def _censoring(analysis: Analysis) -> tuple[str, bool]:
    """The model in words, and whether the errors hold it fixed."""
    for study in sorted(analysis.studies, key=lambda study: -study.cohort.size):
        try:
            fit = study.fit(0)
        except ConvergenceError:
            continue
        refits = "" if study.one_censoring_fit else ", refitted with each horizon's scores"
        apart = "".join(f", for each {name}" for name in analysis.labels)
        words = fit.description + refits + apart + study.censoring._adapted()
        return words, analysis.holds_g_fixed(fit)
    return "none could be fitted", False


def _bandwidth(analysis: Analysis) -> Any:
    every = np.full((len(analysis.cells), len(analysis.times)), np.nan)
    for own, study in zip(every, analysis.cells, strict=True):
        if study and isinstance(study.cases, Windows):
            own[:] = [study.cases.bandwidth(time) for time in analysis.times.tolist()]
    if len(np.unique(every)) == 1:
        return float(every[0, 0])
    return tuple(every[0].tolist()) if len(every) == 1 else tuple(map(tuple, every.tolist()))


def _cases(study: Study) -> str:
    surv = study.cohort.surv
    event = "the event" if surv.cause is None else f"the event of interest (cause {surv.cause!r})"
    if isinstance(study.cases, Windows):
        return f"incident, with {event} near the horizon"
    if isinstance(study.cases, UpToTau):
        return f"subjects with {event} at or before tau"
    return f"cumulative, with {event} at or before the horizon"


def _controls(study: Study) -> str:
    pairwise, causes = isinstance(study.cases, UpToTau), study.cohort.surv.competing_causes
    free = "subjects who outlast the case" if pairwise else "event-free after the horizon"
    if not causes:
        return free
    others = f"a competing event (cause {listing(causes)})"
    if study.controls == "non_cases":
        return f"{free}, or with {others} by then"
    return f"{free}; subjects with {others} by then are left out"


@lru_cache(maxsize=64)
def _inference(inference: Inference, level: float, student: bool, fixed: bool) -> str:
    if inference is None:
        return "none"
    source = "influence functions"
    if isinstance(inference, Bootstrap):
        source = f"{inference.replicates:,} bootstrap replicates (seed {inference.seed})"
    return Message(
        "inference",
        "{percent:g}% {kind}{student} from {source}{fixed}",
        percent=100 * level,
        kind="limits",
        student=" (Student's t)" * student,
        source=source,
        fixed=", with G held fixed" * fixed,
    )


def _kind(inference: str) -> str:
    """The kind of limits. A validation's statement holds its measure's, which names that kind."""
    fields = inference.fields if isinstance(inference, Message) else {}
    return fields.get("kind") or "".join(map(_kind, fields.values()))


def _with_kind(inference: str, kind: str) -> str:
    if not isinstance(inference, Message):
        return inference
    fields = {name: _with_kind(value, kind) for name, value in inference.fields.items()}
    if inference.code == "inference":
        fields["kind"] = kind
    return Message(inference.code, inference.template, **fields)
