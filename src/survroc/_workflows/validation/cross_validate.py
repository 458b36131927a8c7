"""Refit models in folds, and measure their AUC on the rows that each fit did not see."""

from dataclasses import replace
from typing import Any

import numpy as np

from survroc._api.prepare import Options, prepare
from survroc._base import limits
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.features import read_features
from survroc._data.surv import Surv, as_surv
from survroc._inference.analysis import Analysis, Inference
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.estimation import Estimation
from survroc._measures.auc import Auc
from survroc._results.definitions import Definitions
from survroc._results.estimates import Estimates
from survroc._weights.cases import Cumulative, Incident
from survroc._weights.study import Study
from survroc._workflows.validation import wording
from survroc._workflows.validation.models import Request, read_models
from survroc._workflows.validation.optimism import correct
from survroc._workflows.validation.predictions import Predictions
from survroc._workflows.validation.refits import Refitter
from survroc._workflows.validation.repeats import mean_over_repeats
from survroc._workflows.validation.result import CrossValidation
from survroc._workflows.validation.splits import Plan, plan_splits


def cross_validate(
    model: Any,
    X: Any,
    surv: Any,
    times: Any,
    *,
    cv: Any = 5,
    repeats: int = 1,
    seed: int = 0,
    n_jobs: int | None = None,
    groups: Any = None,
    bootstrap: Bootstrap | None = None,
    cause_specific: bool = False,
    cases: Cumulative | Incident | None = None,
    controls: str | None = None,
    censoring: Any = None,
    inference: Inference = "influence",
    weights: Any = None,
    cluster: Any = None,
    level: float = 0.95,
) -> CrossValidation:
    """The out-of-fold and apparent AUC of one or more models, each refitted in every fold.

    Parameters
    ----------
    model : estimator, CoxPH, function, or a dict of those
        A scikit-learn-style estimator or pipeline, which is cloned, or a function
        `f(X_train, surv_train, X_test)` that returns risk scores. Named models share the splits.
    X : frame, matrix or dict of columns
        The models get its rows in the same type.
    surv, times
        As for `auc`.
    cv : int, scikit-learn splitter, or (train, test) pairs of row positions
        A number gives folds stratified by event status. Other splits must test each row once,
        or once in each of several consecutive repeats.
    repeats : int
        How often to draw the folds anew. The estimates are averaged, with the error of one repeat.
    seed : int
        Seeds the folds, and every `random_state` that is None in an estimator or splitter.
    n_jobs : int, optional
        The number of joblib workers for the refits. By default one, or whatever
        `joblib.parallel_config` sets.
    groups : column, optional
        Labels, such as a patient or site, whose rows stay in one fold. `groups` and `cluster`
        each default to the other.
    bootstrap : Bootstrap, optional
        Adds `corrected`, the .632+ estimate, at the cost of one refit for each replicate.
    cause_specific : bool
        Censor competing events for training. The AUC still treats them as competing.
    weights : column, optional
        Sampling weights. They act in the AUC, and in training where the model takes them.
    cases, controls, censoring, inference, cluster, level
        As for `auc`. The censoring model is fitted on all rows.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> result = sr.cross_validate(sr.CoxPH(), gbsg[["age", "nodes", "pgr"]], y, times=1826)
    >>> result.apparent.estimate.round(2), result.out_of_fold.estimate.round(2)
    (array([[0.7]]), array([[0.68]]))
    """
    surv, seed = as_surv(surv), columns.whole_number(seed, "seed", 0)
    surv._origin.check_order(X, "X")
    surv._origin.check_order(groups, "groups")
    X, models = read_features(X, len(surv)), read_models(model, seed)
    if groups is not None and len(columns.labels(groups, "groups", len(surv))[1]) < 2:
        raise ValueError("`groups` has one value, so no group can be held out. Leave it out.")
    cause_specific = columns.flag(cause_specific, "cause_specific")
    options = Options(cases=cases, controls=controls, censoring=censoring, inference=inference)
    options |= Options(weights=weights, level=level, n_jobs=n_jobs)
    options["cluster"] = groups if cluster is None else cluster
    # A dry run, so that a bad option is refused before any model is fitted.
    study = prepare(surv, dict.fromkeys(models, np.zeros(len(surv))), times, **options).study
    _check_bootstrap(bootstrap, study)
    plan = plan_splits(cv, repeats, seed, X, study.cohort, cluster if groups is None else groups)

    censored = cause_specific and study.cohort.has_competing
    outcome = Surv.right(surv.time, surv.event) if censored else surv
    weight = None if weights is None else study.cohort.in_callers_order(study.cohort.weight)
    refitter = Refitter(models, X, outcome, weight, Request(study.times))
    predictions = Predictions(refitter, plan, n_jobs)
    fitting = wording.fitting(refitter, predictions.negated, censored)

    whole = prepare(surv, predictions.apparent, times, **options)
    in_sample = whole.run(Auc())
    apparent = _estimates("Apparent", whole, in_sample, wording.apparent(whole, fitting))
    out_of_fold, per_repeat, stated = _out_of_fold(study, predictions, plan, options, fitting)
    corrected = None
    if bootstrap:
        resampled = Analysis(whole.study, bootstrap, level, n_jobs)
        estimation = correct(resampled, in_sample, refitter, bootstrap)
        words = wording.corrected(resampled, fitting)
        corrected = _estimates("Optimism-corrected", resampled, estimation, words)
        stated = replace(stated, corrected=words.inference)
    return CrossValidation(
        out_of_fold, apparent, corrected, per_repeat, predictions.array(), plan.folds, stated
    )


def _out_of_fold(
    study: Study, predictions: Predictions, plan: Plan, options: Options, fitting: tuple[str, ...]
) -> tuple[Estimates, Floats, wording.ValidationDefinitions]:
    analyses = [
        prepare(study.cohort.surv, scores, study.times, **(options | Options(folds=labels)))
        for scores, labels in zip(predictions.out_of_fold, plan.folds, strict=True)
    ]
    repeats = [analysis.run(Auc()) for analysis in analyses]
    mean = mean_over_repeats(repeats)
    words = wording.out_of_fold(analyses[0], plan, fitting)
    per_repeat = np.array([each.estimate for each in repeats])
    return _estimates("Out-of-fold", analyses[0], mean, words), per_repeat, words


def _estimates(kind: str, analysis: Analysis, of: Estimation, stated: Definitions) -> Estimates:
    return Estimates._from(analysis, of, f"{kind} AUC", stated, Auc.chance)


def _check_bootstrap(bootstrap: Any, study: Study) -> None:
    if bootstrap is None:
        return
    if not isinstance(bootstrap, Bootstrap):
        raise TypeError(
            f"`bootstrap` must be None or a Bootstrap, such as `Bootstrap(200)`, "
            f"got {bootstrap!r:.80}."
        )
    limits.REPLICATE_CELLS.check(len(study.scores.names) * len(study.times) * bootstrap.replicates)
