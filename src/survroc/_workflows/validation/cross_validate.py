"""Refit models in folds, and judge them on the rows that each fit did not see."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from survroc._api.prepare import NO_SCORES, Options, prepare
from survroc._base import limits
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.features import read_features
from survroc._data.fitting import unfitted
from survroc._data.surv import Surv, as_surv
from survroc._inference.analysis import Inference
from survroc._inference.bootstrap import Bootstrap
from survroc._inference.pooling import over_repeats
from survroc._results.definitions import define
from survroc._results.estimates import Estimates
from survroc._weights.cases import Cumulative, Incident
from survroc._workflows.validation import wording
from survroc._workflows.validation.measures import Criterion, read_measures
from survroc._workflows.validation.optimism import correct
from survroc._workflows.validation.refits import Fits, Predicted, Refitter, out_of_fold
from survroc._workflows.validation.result import CrossValidation
from survroc._workflows.validation.splits import Plan, Split, plan_splits

# Curves are kept at the horizons and at up to this many quantiles of time, within a total size.
_MOST_QUANTILES, _MOST_VALUES = 100, 20_000_000


def cross_validate(
    model: Any,
    X: Any,
    surv: Any,
    times: Any,
    *,
    measures: Any = ("auc",),
    cv: Any = 5,
    repeats: int | None = None,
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
    within: Any = None,
    by: Any = None,
    level: float = 0.95,
) -> CrossValidation:
    """Out-of-fold and apparent measures of one or more models, each refitted in every fold.

    Parameters
    ----------
    model : estimator, CoxPH, function, or a dict of those
        A model of scikit-survival, lifelines or xgboost, alone or in a pipeline or search. It is
        copied, not changed. A function `f(X_train, surv_train, X_test)` returns risk scores or
        `Curves`. Named models share the splits.
    X : frame, matrix, AnnData or dict of columns
        The models get its rows in the same type, and those of an AnnData as a pandas frame.
    surv, times
        As for `auc`.
    measures : sequence of {"auc", "concordance", "brier", "calibration"}
        All come from the same fits, and the AUC is always among them. Concordance is Uno's, with
        each horizon as `tau`. The last two need a model that predicts risks.
    cv : int, scikit-learn splitter, or (train, test) pairs of row positions
        A number gives folds stratified by event status. Other splits must test each row once,
        or once in each of several consecutive repeats.
    repeats : int, optional
        How often to draw the folds anew, by default 5. The variation between repeats shows how
        much the fitted model depends on its training set, and enters the errors. It also raises
        the upper limits of the AUC and concordance, since the model of all rows varies less.
    seed : int
        Seeds the folds, and every `random_state` that is None in an estimator or splitter.
    n_jobs : int, optional
        The number of joblib workers for the refits. By default one, or whatever
        `joblib.parallel_config` sets.
    groups : column, optional
        Labels, such as a patient or site, whose rows stay in one fold. `groups` and `cluster`
        each default to the other.
    bootstrap : Bootstrap, optional
        Adds `corrected`, the .632+ AUC, at the cost of one refit for each replicate.
    cause_specific : bool
        Censor competing events for training, for models that cannot take them. The AUC and
        concordance still treat them as competing.
    weights : column, optional
        Sampling weights. They act in the measures, and in training where the model takes them.
    cases, controls, censoring, inference, cluster, within, by, level
        As for `auc`. `cases` and `controls` act on the AUC alone, and `within` on concordance too.
        Models are fitted across the groups of `by`, and judged in each.

    Returns
    -------
    CrossValidation
        That of the AUC. `result["brier"]` and so on are those of the other measures.

    References
    ----------
    Efron and Tibshirani (1997). Improvements on cross-validation: the .632+ bootstrap method.
    *Journal of the American Statistical Association* 92, 548–560.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> result = sr.cross_validate(sr.CoxPH(), gbsg[["age", "nodes", "pgr"]], y, times=730)
    >>> result.apparent.estimate.round(2), result.out_of_fold.estimate.round(2)
    (array([[0.73]]), array([[0.73]]))
    """
    surv, seed = as_surv(surv), columns.whole_number(seed, "seed", 0)
    criteria, X = read_measures(measures), read_features(X, len(surv))
    needs_risks = any(each.needs_risks for each in criteria.values())
    models = _read_models(model, seed)
    surv._time_column.check_order(X, "X").check_order(groups, "groups")
    if groups is not None and len(columns.labels(groups, "groups", len(surv))[1]) < 2:
        raise ValueError("`groups` has one value, so no group can be held out. Leave it out.")
    options = Options(cases=cases, controls=controls, censoring=censoring, inference=inference)
    options |= Options(weights=weights, within=within, by=by, level=level, n_jobs=n_jobs)
    options["cluster"] = groups if cluster is None else cluster
    # A bad option is refused before any model is fitted.
    design = prepare(surv, NO_SCORES, times, **options)
    subjects, horizons, surv = design.study.cohort.subjects, design.times, surv._numeric()
    subjects.time_column.check_order(X, "X")
    _check_bootstrap(bootstrap, len(design.cells) * len(models) * len(horizons))
    plan = plan_splits(cv, repeats, seed, X, subjects, groups)

    censored = columns.flag(cause_specific, "cause_specific") and bool(surv.competing_causes)
    if censored and needs_risks:
        raise ValueError(
            "With `cause_specific=True` a model predicts the risk if nobody had a competing event, "
            "which overstates the real one. For the Brier score and calibration, leave it out and "
            "use `CoxPH` or a function that gives the cumulative incidence."
        )
    outcome = surv
    if censored:
        outcome = surv._with(status=surv.event.astype(np.int8), cause=None, competing_causes=())
    grid = _grid_for(surv, horizons, len(models) * (1 + len(plan.folds))) if needs_risks else None
    refitter = Refitter(models, X, outcome, subjects.weight, horizons, grid, n_jobs)
    fits = _fit_all(refitter, plan)
    no_risks = [name for name in models if needs_risks and name not in fits.apparent.curves]
    if len(no_risks) == len(models):
        raise ValueError(
            "The Brier score and calibration need risks, but the model gives only scores. Use a "
            "model with survival curves, or a function that returns `Curves`."
        )
    fitting = wording.fitting(refitter, fits.apparent.negated, no_risks, censored)

    results = {
        name: _judge(name, each, surv, horizons, options, fits, plan, fitting)
        for name, each in criteria.items()
    }
    if bootstrap:
        results["auc"] = _corrected(results["auc"], refitter, bootstrap, fitting)
    return replace(results["auc"], _by_measure=results)


def _read_models(model: Any, seed: int) -> dict[str, Any]:
    if not isinstance(model, Mapping):
        return {"model": unfitted(model, seed)}
    models = {str(key): unfitted(each, seed, f"model[{key!r}]") for key, each in model.items()}
    if not models or len(models) < len(model):
        raise ValueError("`model` needs at least one model, and a distinct name for each.")
    return models


def _grid_for(surv: Surv, horizons: Floats, sets_of_curves: int) -> Floats:
    count = min(_MOST_QUANTILES, _MOST_VALUES // (len(surv) * sets_of_curves))
    quantiles = np.quantile(surv.time, np.linspace(0, 1, count), method="lower")
    return np.unique(np.concatenate([[0] * bool(count), quantiles, horizons]))


def _fit_all(refitter: Refitter, plan: Plan) -> Fits:
    everyone = np.arange(len(refitter.surv))
    whole = Split(everyone, everyone, "the fit on all rows")
    refits = iter(list(refitter.run(chain([whole], plan), 1 + len(plan), "Folds")))
    found: list[Predicted] = [next(refits), *out_of_fold(refits, plan)]
    with_risks = [name for name in refitter.models if all(name in each.curves for each in found)]
    found = [
        each._replace(curves={name: each.curves[name] for name in with_risks}) for each in found
    ]
    return Fits(found[0], found[1:])


def _judge(
    name: str,
    criterion: Criterion,
    surv: Surv,
    times: Floats,
    options: Options,
    fits: Fits,
    plan: Plan,
    fitting: tuple[str, ...],
) -> CrossValidation:
    def measured(kind: str, given: Any, folds: Any = None) -> Estimates:
        analysis = criterion.analysis(surv, given, times, options | Options(folds=folds))
        analysis = analysis.using(repeats=len(np.unique(plan.folds, axis=0)))
        return criterion.measured(kind, analysis)

    risks = criterion.needs_risks
    apparent = measured("Apparent", fits.apparent.given(risks))
    stated = wording.stated(apparent.definitions, wording.APPARENT, fitting)
    apparent = replace(apparent, definitions=stated)
    repeats = [
        measured("Out-of-fold", each.given(risks), folds)
        for each, folds in zip(fits.out_of_fold, plan.folds, strict=True)
    ]
    stated = wording.out_of_fold(repeats[0].definitions, plan, not risks, fitting)
    mean = replace(repeats[0], definitions=stated)
    if len(repeats) > 1:
        ledgers = [each._data_for("cross_validate") for each in repeats]
        pooled = over_repeats(ledgers, plan.between_factor, ranks=not risks)
        mean = mean._with(pooled, wording.pooling(plan, not risks))
    return CrossValidation(name, mean, apparent, None, plan.folds, mean.definitions, fits, plan)


def _corrected(
    auc: CrossValidation, refitter: Refitter, bootstrap: Bootstrap, fitting: tuple[str, ...]
) -> CrossValidation:
    scores_only = replace(refitter, grid=None)
    ledger = correct(auc.apparent._data_for("bootstrap"), scores_only, bootstrap)
    stated = wording.stated(define(ledger.analysis), wording.CORRECTED, fitting)
    corrected = Estimates._from(ledger, "Optimism-corrected AUC", stated, auc.apparent._chance)
    definitions = replace(auc.definitions, corrected=stated.inference)  # type: ignore[call-arg]
    return replace(auc, corrected=corrected, definitions=definitions)


def _check_bootstrap(bootstrap: Any, estimates: int) -> None:
    if bootstrap is None:
        return
    if not isinstance(bootstrap, Bootstrap):
        raise TypeError(
            f"`bootstrap` must be None or a Bootstrap, such as `Bootstrap(200)`, "
            f"got {bootstrap!r:.80}."
        )
    limits.REPLICATE_CELLS.check(estimates * bootstrap.replicates)
