"""From a caller's arguments to an analysis."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any, TypedDict, Unpack

import numpy as np

from survroc._base import limits
from survroc._base.messages import bad_value
from survroc._base.threads import check_n_jobs, thread_count, thread_map
from survroc._base.types import Floats, shallow_copy
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.predictions import Predictions
from survroc._data.scores import MovedScores, Scores, ScoreSet
from survroc._data.subjects import Cell, Landmarks, Subjects
from survroc._hazards.censoring import Censoring
from survroc._hazards.custom import as_censoring
from survroc._inference.analysis import (
    THREADS_FROM_ROWS,
    THREADS_FROM_WORK,
    Analysis,
    Inference,
    Specification,
)
from survroc._inference.bootstrap import Bootstrap
from survroc._weights.cases import Cumulative, Incident, UpToTau, as_cases, require_cumulative
from survroc._weights.study import Study, on_demand

_DESIGN = ("weights", "cluster", "folds", "within", "by", "landmarks")
# If landmarks repeat more rows than this, their studies are built as needed, and not kept.
_ROWS_KEPT = 2_000_000

# Linux's allocator returns memory to the system, and faults it in again, until it has freed one
# large block. This one is never touched, and saves up to a quarter of a large call.
np.empty(30_000_000, np.uint8)


class Options(TypedDict, total=False):
    """The keyword arguments that all measures share. `auc` describes them."""

    cases: Cumulative | Incident | None
    controls: str | None
    censoring: Any
    inference: Inference
    weights: Any
    cluster: Any
    folds: Any
    within: Any
    by: Any
    landmarks: Landmarks | None
    level: float
    n_jobs: int | None


def specify(options: Options, time_name: str = "times") -> Specification:
    """Check every option that is not a column."""
    if not Options.__optional_keys__.issuperset(options):
        unknown = min(options.keys() - Options.__optional_keys__)
        hint = f"The shared options are {', '.join(Options.__annotations__)}."
        if unknown in ("time", "times", "tau", "horizon", "horizons", "at"):
            hint = f"Give the horizons as `{time_name}`."
        raise TypeError(f"There is no argument `{unknown}`. {hint}")
    cases, controls = as_cases(options.get("cases")), options.get("controls")
    if controls is not None:
        columns.one_of(controls, "controls", ("non_cases", "event_free"))
    inference = options.get("inference", "influence")
    named = isinstance(inference, str) and inference == "influence"
    if not (named or inference is None or isinstance(inference, Bootstrap)):
        raise ValueError(
            f'`inference` must be "influence", `Bootstrap()` or None, got {inference!r:.80}.'
        )
    check_n_jobs(n_jobs := options.get("n_jobs"))
    level = columns.share(options.get("level", 0.95), "level")
    censoring = as_censoring(options.get("censoring"))
    controls = controls or cases._default_controls
    return Specification(cases, controls, censoring, inference, level, n_jobs)


def prepare(
    surv: Any,
    scores: Any,
    times: Any,
    name: str = "scores",
    /,
    *,
    probabilities: bool = False,
    time_name: str = "times",
    **options: Unpack[Options],
) -> Analysis:
    """`name` and `time_name` are what errors call the scores and the horizons.

    With `NO_SCORES`, the rest is checked and sorted, ready for `Study.with_scores`.
    """
    specification = specify(options, time_name)
    subjects = Subjects(surv, *map(options.get, _DESIGN))
    horizons = subjects.times(times, time_name)
    given = None
    if scores is not NO_SCORES:
        given = Predictions(scores, name, subjects, horizons, probabilities)
    return analyse(subjects, given, horizons, specification)


NO_SCORES: Any = object()


def analyse(
    subjects: Subjects, given: Predictions | None, horizons: Floats, options: Specification
) -> Analysis:
    """Make a study of each cell."""
    options = replace(options, repeats=given.repeats) if given else options
    if not isinstance(options.cases, Incident | UpToTau) or subjects.landmarks is not None:
        refuse_start_stop(subjects)
    censoring, (cells, labels) = options.censoring._read(subjects), subjects.cells()
    names, sizes, rows = given.names if given else (), [], 0
    limits.CELLS.check(len(cells) * len(names) * len(horizons))
    for place, find in enumerate(cells):
        cell = find()
        sizes.append(subjects.size if cell.rows is None else len(cell.rows))
        limits.LANDMARK_ROWS.check(rows := rows + sizes[-1])
        if rows - subjects.size <= _ROWS_KEPT:
            cells[place] = partial(Cell, *cell)
    # Each bootstrap replicate visits every study, so those must be kept.
    keep = rows - subjects.size <= _ROWS_KEPT or isinstance(options.inference, Bootstrap)
    if given and not keep:  # The caller may change these arrays before a study is built.
        given = shallow_copy(given, given={name: copy(each) for name, each in given.given.items()})
    builders = [partial(_study, subjects, given, horizons, options, censoring, c) for c in cells]
    if keep:
        worthwhile = rows >= max(THREADS_FROM_WORK, THREADS_FROM_ROWS * len(cells))
        threads = thread_count(options.n_jobs) if worthwhile and labels else 1
        studies = thread_map(
            lambda c: builders[c]() if sizes[c] else None, range(len(cells)), threads
        )
    else:
        studies = on_demand(builders, sizes)
    if not any(studies):
        raise bad_value(
            "Nobody is at risk at any of {@landmarks}. Use earlier ones, in the unit of time."
        )
    predictions = given.given if given else {}
    curves = {name: each for name, each in predictions.items() if isinstance(each, Curves)}
    return Analysis(options, studies, labels, names, horizons, curves=curves)


def _study(
    subjects: Subjects,
    given: Predictions | None,
    horizons: Floats,
    options: Specification,
    censoring: Censoring,
    find_cell: Callable[[], Cell],
) -> Study:
    cell = find_cell()
    sort_by_time = partial(Cohort, subjects, cell, horizons, censoring._strata)
    large = cell.rows is None and subjects.size >= THREADS_FROM_WORK
    sorts_scores = given and (not given.probabilities or censoring._traits.uses_scores)
    if given and large and sorts_scores and given.same_at_every_horizon:
        sorts: list[Any] = [sort_by_time, given.sorted]  # The two run side by side.
        cohort, by_score = thread_map(call, sorts, thread_count(options.n_jobs))
        scores = ScoreSet((MovedScores(by_score, cohort.order),))
    else:
        cohort = sort_by_time()
        scores = given.of(cohort) if given else ScoreSet((Scores((), np.empty((0, cohort.size))),))
    return Study(cohort, scores, horizons, options.cases, options.controls, censoring)


def refuse_start_stop(subjects: Subjects) -> None:
    """For whatever predicts over a span of time."""
    if subjects.continues is not None:
        text = (
            "These are start–stop rows, so a case's score would be taken at its event and a "
            "control's at the horizon. They give the incident AUC and concordance. For a "
            "prediction over a span of time, give the visits to {@landmarks}."
        )
        if not subjects.person:
            text += " If each row is in fact its own subject, give the outcome an {@id} for each."
        raise bad_value(text)


def prepare_risks(
    measure: str,
    surv: Any,
    risks: Any,
    times: Any,
    name: str,
    options: Options,
    time_name: str = "times",
) -> Analysis:
    """For a measure of predicted probabilities, which judges the whole cohort."""
    require_cumulative(options.get("cases"), measure, options.get("controls"))
    if options.get("within") is not None:
        raise bad_value(
            f"{measure} judges each risk against its own subject's outcome and compares no "
            "subjects, so {@within} has no meaning. For each stratum's value, use {@by}."
        )
    return prepare(surv, risks, times, name, probabilities=True, time_name=time_name, **options)


def require_one_score(analysis: Analysis, name: str) -> None:
    if len(analysis.names) > 1:
        text = "{name:argument} has several columns: {names:list}. Give one, or use `auc` for all."
        raise bad_value(text, name=name, names=analysis.names)
