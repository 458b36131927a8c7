"""From a caller's arguments to an analysis."""

from typing import Any, TypedDict, Unpack

from survroc._base.messages import listing
from survroc._data.cohort import Cohort
from survroc._data.scores import read_horizons, read_scores
from survroc._inference.analysis import Analysis, Inference
from survroc._weights.cases import Cumulative, Incident
from survroc._weights.study import Study


class Options(TypedDict, total=False):
    """The keyword arguments that all measures share. `auc` describes them."""

    cases: Cumulative | Incident | None
    controls: str | None
    censoring: Any
    inference: Inference
    weights: Any
    cluster: Any
    folds: Any
    level: float
    n_jobs: int | None


def prepare(
    surv: Any,
    scores: Any,
    times: Any,
    name: str = "scores",
    *,
    probabilities: bool = False,
    **options: Unpack[Options],
) -> Analysis:
    """`name` is what errors call the scores."""
    unknown = options.keys() - Options.__optional_keys__
    if unknown:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"There is no argument `{min(unknown)}`. The shared options are {known}.")
    study = read_study(surv, scores, times, name, options, probabilities=probabilities)
    get = options.get
    return Analysis(study, get("inference", "influence"), get("level", 0.95), get("n_jobs"))


def read_study(
    surv: Any,
    scores: Any,
    times: Any,
    name: str,
    options: Options,
    *,
    probabilities: bool = False,
    case_weight_power: int = 1,
) -> Study:
    get = options.get
    horizons = read_horizons(times)
    cohort = Cohort(surv, get("weights"), get("cluster"), get("folds"))
    cohort.snap_to(horizons)
    named = read_scores(scores, name, cohort, len(horizons), probabilities=probabilities)
    cases, controls, censoring = get("cases"), options.get("controls"), get("censoring")
    return Study(cohort, named, horizons, cases, controls, censoring, case_weight_power)


def one_horizon(time: Any, name: str = "time") -> float:
    horizons = read_horizons(time, name)
    if len(horizons) > 1:
        raise ValueError(f"`{name}` has {len(horizons):,} values. Pass one horizon in each call.")
    return float(horizons[0])


def require_one_score(study: Study, name: str) -> None:
    if len(study.scores.names) > 1:
        raise ValueError(
            f"`{name}` has several columns: {listing(study.scores.names)}. "
            "Pass one, or compare them with `auc`."
        )
