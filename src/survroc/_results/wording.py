"""A result in words: its definitions, its caption, and the labels in its plots."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from survroc._base.messages import Message, by_code, listing
from survroc._base.types import Array
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.analysis import Analysis, Specification
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.corrections import uses_student
from survroc._io.text import Columns
from survroc._io.units import DAYS_IN, known_unit
from survroc._weights.cases import UpToTau, Windows
from survroc._weights.study import Study

# The most times that the definitions list, and that a sentence does.
_TIMES_LISTED, _MOST_LISTED = 8, 4
_THRESHOLD_RULE = "positive if the score is above the threshold; tied pairs count one half"
# What a score is called if it was given without a name.
_UNNAMED = ("score", "risk")


@dataclass(frozen=True)
class Definitions:
    """The definitions behind a result, each as a phrase, or None where it does not apply.

    `bandwidth` is one number if all horizons share it. Otherwise it has one for each horizon, and
    with groups or landmarks, one such tuple for each of them. `unit` is that of time, if known.
    `when` says whether the estimates hold "at" their horizons, or "up to" them.
    After a cross-validation, `resampling` has whole lines on any bootstrap and permutations, and
    `fitting` says how the models were fitted.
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
    resampling: tuple[str, ...] = ()
    fitting: tuple[str, ...] = ()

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
        lines = [f"{name}: {text}" for name, text in stated.items() if text]
        return [*lines, *self.resampling, *(f"Fitting: {each}" for each in self.fitting)]

    def _of_band(self) -> Self:
        text = "{pointwise}; the limits are simultaneous over the horizons and any landmarks"
        return replace(self, inference=Message("band", text, pointwise=self._pointwise().inference))

    def _pointwise(self, **changes: Any) -> Self:
        """Whatever is derived from a band has pointwise limits again."""
        band = by_code(self.inference).get("band")
        inference = band.fields["pointwise"] if band else self.inference
        return replace(self, inference=inference, **changes)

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
    stated: dict[str, Any] = {
        "subjects": _subjects(study),
        "horizons": times_in_words(analysis.times),
        "cases": _cases(study),
        "controls": _controls(study),
        "threshold_rule": _THRESHOLD_RULE if compares_scores and not pairwise else "",
        "censoring": censoring,
        "inference": _inference(spec, uses_student(study, compares_scores), fixed),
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


def times_in_words(times: Array) -> str:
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


def _inference(spec: Specification, student: bool, fixed: bool) -> str:
    if spec.inference is None:
        return "none"
    source = "influence functions"
    if isinstance(spec.inference, Bootstrap):
        source = f"{spec.inference.replicates:,} bootstrap replicates (seed {spec.inference.seed})"
    limits = f"{100 * spec.level:g}% limits" + " (Student's t)" * student
    return f"{limits} from {source}" + ", with G held fixed" * fixed


def time_text(times: Any, unit: str | None) -> str:
    """Such as "730 and 1826 days", "6 months and 3 years" or "time 5". Many give their range."""
    values, known = np.ravel(times).tolist(), known_unit(unit or "")
    if unit and known in (unit.lower(), f"{unit.lower()}s"):
        unit = known
    link = " and "
    if len(values) > _MOST_LISTED:
        link, values = " to ", [min(values), max(values)]
    each = [_in_round_unit(time, unit) for time in values]
    units = [own.removesuffix("s") if value == 1 else own for value, own in each]
    if len({own for _, own in each}) == 1:  # A shared unit is named once, at the end.
        units[:-1] = [""] * (len(each) - 1)
    *first, last = (f"{value:g} {own}".strip() for (value, _), own in zip(each, units, strict=True))
    text = ", ".join(first) + link + last if first else last
    return text if unit else f"time{'s' * bool(first)} {text}"


def _in_round_unit(time: float, unit: str | None) -> tuple[float, str]:
    """A whole number of years reads as years, and else one of months as months."""
    for larger in ("years", "months"):
        if unit and DAYS_IN.get(unit, np.inf) < DAYS_IN[larger]:
            converted = time * float(DAYS_IN[unit] / DAYS_IN[larger])
            if converted >= 1 and math.isclose(converted, round(converted)):
                return round(converted), larger
    return time, unit or ""


def heading(title: str, columns: Columns, stated: Definitions) -> str:
    """The title, then the score if there is one, the horizons, and the group if there is one."""
    words, scores = [title], _distinct(columns, "score")
    if len(scores) == 1 and scores[0] not in _UNNAMED:
        words.append(f"{'for' if ' of ' in title or ' in ' in title else 'of'} {scores[0]}")
    words.append(when(columns, stated))
    for name in ("subgroup", "group"):
        if len(groups := _distinct(columns, name)) == 1:
            words.append(f"in {name} {groups[0]}")
    return " ".join(filter(None, words))


def when(columns: Columns, stated: Definitions) -> str:
    """The horizons or the span of an integral, told from the landmark that they count from."""
    times, landmarks = _distinct(columns, "time"), _distinct(columns, "landmark")
    if not times:
        return ""
    text = f"{stated.when} {time_text(sorted(times), stated.unit)}"
    if stated.when == "at" and len(times) > _MOST_LISTED:  # A grid's first time is seldom round.
        text = f"at {len(times):,} horizons up to {time_text(max(times), stated.unit)}"
    notes = map(by_code, _distinct(columns, "note"))
    if starts := [note["integrated"].fields["first"] for note in notes if "integrated" in note]:
        text = f"from {time_text(min(starts), stated.unit)} to {time_text(max(times), stated.unit)}"
    if len(landmarks) == 1 and not isinstance(landmarks[0], str):
        return f"{text} after the landmark at {time_text(landmarks[0], stated.unit)}"
    return text + " after each landmark" * bool(landmarks)


def small_print(columns: Columns, stated: Definitions) -> list[str]:
    """What the limits are, and what was pooled."""
    sentences = []
    if "lower" in columns and stated.inference != "none":
        kind = "simultaneous" if "band" in by_code(stated.inference) else "pointwise"
        limits = f"{100 * stated.level:g}% {kind} confidence limits"
        sentences.append(f"Any brackets, bars or shading give {limits}.")
    return sentences + [f"Pooling: {stated.pooling}."] * bool(stated.pooling)


def cell_name(labels: Mapping[str, Array], row: int, unit: str | None = None) -> str:
    """A row's group, landmark and so on. A bare number would not say which it is."""

    def named(name: str, value: Any) -> str:
        if unit and name in ("landmark", "time"):
            return f"{name} {time_text(value, unit)}".removeprefix("time ")
        return f"{name} {value:g}"

    return ", ".join(
        named(name, each[row]) if each.dtype.kind in "iuf" else str(each[row])
        for name, each in labels.items()
    )


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def with_interval(estimate: float, lower: float, upper: float) -> str:
    if np.isnan(estimate):
        return "undefined"
    return f"{estimate:.3f}" + ("" if np.isnan(lower) else f" ({lower:.3f} to {upper:.3f})")


def in_sentence(measure: str) -> str:
    proper = measure[:2].isupper() or measure.startswith(("Brier", "Uno", "Harrell", "Antolini"))
    return measure if proper else measure[0].lower() + measure[1:]


def _distinct(columns: Columns, name: str) -> list[Any]:
    return list(dict.fromkeys(np.asarray(columns.get(name, [])).tolist()))
