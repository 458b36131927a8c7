"""Refit models in folds, and judge them on the rows that each fit did not see."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import fields, replace
from itertools import chain
from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import NO_SCORES, Options, prepare
from survroc._api.risks import net_benefit
from survroc._base import limits
from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.features import read_features
from survroc._data.models import unfitted, weight_argument
from survroc._data.subjects import Subjects, in_cohorts
from survroc._data.surv import Surv, as_surv
from survroc._inference.bootstrap import Bootstrap
from survroc._results.estimates import Estimates
from survroc._workflows.validation.measures import CRITERIA, Judge
from survroc._workflows.validation.refits import Predicted, Refitter, out_of_fold
from survroc._workflows.validation.resampling import CORRECTIONS, corrected, tested
from survroc._workflows.validation.result import CrossValidation, useful_clusters
from survroc._workflows.validation.splits import PREDICTIONS, Plan, Split, plan_splits

# Curves are kept at the horizons and at up to this many quantiles of time, within a total size.
_MOST_QUANTILES, _MOST_VALUES = 100, 20_000_000


def cross_validate(
    model: Any,
    X: Any,
    surv: Any,
    times: Any,
    *,
    measures: Any = ("auc",),
    thresholds: Any = None,
    cv: Any = 5,
    repeats: int | None = None,
    seed: int = 0,
    groups: Any = None,
    bootstrap: Bootstrap | None = None,
    correction: str = ".632+",
    permutations: int | None = None,
    cause_specific: bool = False,
    **options: Unpack[Options],
) -> CrossValidation:
    """Out-of-fold and apparent measures of one or more models, each refitted in every fold.

    Parameters
    ----------
    model : estimator, CoxPH, function, or a dict of those
        As for `fit`. It is copied, not changed. Named models share the splits.
    X : frame, matrix, AnnData or dict of columns
        The models get its rows in the same type, and those of an AnnData as a pandas frame.
    surv, times
        As for `auc`.
    measures : sequence of str
        Any of "concordance" (Uno's C), "harrell" and "antolini", with each horizon as `tau`, and of
        "brier", "calibration", its "over_follow_up" and "net_benefit", which need a model that
        predicts risks. All come from the same fits, and "auc" is always among them.
    thresholds : sequence, optional
        Those of `net_benefit`.
    cv : int, scikit-learn splitter, or (train, test) pairs of row positions
        A number gives folds stratified by event status. Other splits must test each row once,
        or once in each of several consecutive repeats.
    repeats : int, optional
        How often to draw the folds anew, by default 5. The variation between repeats shows how
        much the fitted model depends on its training set, and enters the errors. It also raises
        the upper limits of the AUC and concordance, since the model of all rows varies less.
    seed : int
        Seeds the folds, and every `random_state` that is None in an estimator or splitter.
    groups : column, optional
        Labels, such as a patient or site, whose rows stay in one fold. `groups` and `cluster`
        each default to the other. Censoring is estimated within each group that is large enough.
    bootstrap : Bootstrap, optional
        Adds each measure `corrected` for optimism, at the cost of one refit for each replicate.
    correction : {".632+", "harrell"}
        Harrell's is that of R's `rms::validate`. It stays optimistic for a flexible model.
    permutations : int, optional
        Adds `p_value`, by repeating the whole cross-validation this often on shuffled outcomes.
    cause_specific : bool
        Censor competing events for training, for models that cannot take them. The AUC and
        concordance still treat them as competing.
    **options
        Those of `auc`, except `folds` and `landmarks`. `cases` and `controls` act on the AUC alone,
        and `within` on concordance too. Models are fitted across the groups of `by`, and judged in
        each. `weights` act in the measures, and in training where the model takes them. `n_jobs`
        counts joblib's workers for the refits: by default one, or what `parallel_config` sets.

    Returns
    -------
    CrossValidation
        That of the AUC. `result["brier"]` and so on are those of the other measures.

    References
    ----------
    Efron and Tibshirani (1997). Improvements on cross-validation: the .632+ bootstrap method.
    *Journal of the American Statistical Association* 92, 548–560.

    Simon, Subramanian, Li and Menezes (2011). Using cross-validation to evaluate predictive
    accuracy of survival risk classifiers based on high-dimensional data. *Briefings in
    Bioinformatics* 12, 203–214.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> result = sr.cross_validate(sr.CoxPH(), gbsg[["age", "nodes", "pgr"]], y, times=730)
    >>> result.apparent.estimate.round(2), result.estimate.round(2)
    (array([[0.73]]), array([[0.73]]))
    """
    surv, seed = as_surv(surv), columns.whole_number(seed, "seed", 0)
    measures = [columns.one_of(name, "measures", CRITERIA) for name in columns.listed(measures)]
    measures, X = list(dict.fromkeys(["auc", *measures])), read_features(X, len(surv))
    models, reads = _read_models(model, seed), {CRITERIA[name].reads for name in measures}
    surv._time_column.check_order(X, "X").check_order(groups, "groups")
    if groups is not None and len(columns.labels(groups, "groups", len(surv))[1]) < 2:
        raise ValueError("`groups` has one value, so no group can be held out. Leave it out.")
    for name in options.keys() & {"folds", "landmarks"}:
        raise TypeError(f"`cross_validate` has no argument `{name}`.")
    cluster, weights = options.get("cluster"), options.get("weights")
    options["cluster"] = groups if cluster is None else cluster

    # A bad option is refused before any model is fitted.
    design = prepare(surv, NO_SCORES, times, **options)
    subjects, horizons, surv = design.study.cohort.subjects, design.times, surv._numeric()
    subjects.time_column.check_order(X, "X")
    plan = plan_splits(cv, repeats, seed, X, subjects, groups)
    _check_bootstrap(bootstrap, correction, len(design.cells) * len(models) * len(horizons))
    _check_permutations(permutations, subjects, plan)
    if thresholds is not None and "net_benefit" not in measures:
        raise ValueError('`thresholds` are for net benefit. Add "net_benefit" to `measures`.')
    if "net_benefit" in measures:  # Resamples must share the thresholds, so settle the default.
        given = {"thresholds": thresholds, "weights": weights, "inference": None}
        nobody = net_benefit(surv, np.zeros(len(surv)), horizons, **given)
        thresholds = np.array(nobody._ledger.labels["threshold"].levels)
    censored = columns.flag(cause_specific, "cause_specific") and bool(surv.competing_causes)
    if censored and "risks" in reads:
        raise ValueError(
            "With `cause_specific=True` a model predicts the risk if nobody had a competing event, "
            "which overstates the real one. For measures of risks, leave it out and use `CoxPH` or "
            "a function that gives the cumulative incidence."
        )

    # The rows' labels are checked by now, and a permutation must be free to mismatch them.
    trained_on = surv._with(_time_column=replace(surv._time_column, index=None))
    if censored:
        trained_on = trained_on._with(status=np.int8(surv.event), cause=None, competing_causes=())
    grid = _grid_for(surv, horizons, reads, len(models) * (1 + len(plan.folds)))
    refitter = Refitter(models, X, trained_on, subjects.weight, horizons, grid, design.spec.n_jobs)
    whole, *predicted = _fit_all(refitter, plan)
    if grid is not None and not whole.curves:
        raise ValueError(
            "Some of `measures` need risks, but the model gives only scores. Use a model with "
            "survival curves, or a function that returns `Curves`."
        )

    if options["cluster"] is not None:
        surv = in_cohorts(surv, cluster if groups is None else groups, horizons.max())
    if cluster is None:
        options["cluster"] = useful_clusters(groups, options.get("by"))
    fitting = tuple(_how_fitted(refitter, whole, censored))
    judge = Judge(surv, subjects, horizons, plan, deepcopy(options), thresholds, fitting)
    results = list(_judged(measures, judge, whole, predicted))
    if bootstrap:
        results = list(corrected(results, whole, refitter, bootstrap, correction))
    if permutations:
        results = list(tested(results, refitter, permutations, seed))
    return replace(results[0], _by_measure=dict(zip(measures, results, strict=True)))


def _judged(
    measures: list[str], judge: Judge, whole: Predicted, predicted: list[Predicted]
) -> Iterator[CrossValidation]:
    scope = "they treat the fitted model as given, and leave out its optimism"
    for name in measures:
        apparent = judge.described(judge(name, whole), "Apparent", scope)
        mean, seen = judge.out_of_fold(name, predicted, apparent), apparent._data["estimate"]
        if name == "auc":
            shared: dict[str, Any] = {"_area": mean, "_judge": judge, "_predicted": predicted}
        table = {each.name: getattr(mean, each.name) for each in fields(Estimates)} | shared
        result = CrossValidation(**table, out_of_fold=mean, apparent=apparent, _measure=name)
        spread = result.per_repeat.std(axis=0, ddof=1) if len(predicted) > 1 else seen * np.nan
        yield result._adding(spread=spread, apparent=seen, optimism=seen - mean._data["estimate"])


def _how_fitted(refitter: Refitter, whole: Predicted, censored: bool) -> Iterator[Message]:
    """Whatever was done to the models' input or output."""
    models, weights = refitter.models, refitter.weights is not None
    no_risks = [name for name in models if refitter.grid is not None and name not in whole.curves]
    weighted = [name for name in models if weights and weight_argument(models[name])]
    others = [name for name in models if weights and name not in weighted]
    censoring = [name for name in models if censored]
    for names, what in (
        (whole.negated, "predicted survival times are negated to give risk scores"),
        (no_risks, "there are scores but no risks, so no measures of risks"),
        (censoring, "competing events are censored in training, but not in the measures"),
        (weighted, "sampling weights are used in training and in the measures"),
        (others, "sampling weights are used in the measures but not in training, which takes none"),
    ):
        if names:
            yield Message("fitting", "for {names:list}, " + what, names=names)


def _read_models(model: Any, seed: int) -> dict[str, Any]:
    if not isinstance(model, Mapping):
        return {"model": unfitted(model, seed)}
    models = {str(key): unfitted(each, seed, f"model[{key!r}]") for key, each in model.items()}
    if not models or len(models) < len(model):
        raise ValueError("`model` needs at least one model, and a distinct name for each.")
    return models


def _grid_for(surv: Surv, horizons: Floats, reads: set[str], sets_of_curves: int) -> Floats | None:
    """The times at which to keep curves. Antolini's C reads them at each event."""
    if reads == {"scores"}:
        return None
    room = _MOST_VALUES // (len(surv) * sets_of_curves)
    shares = np.linspace(0, 1, min(_MOST_QUANTILES, room))
    quantiles = np.quantile(surv.time, shares, method="lower")
    grid = np.concatenate([[0] * bool(room), quantiles, horizons])
    events = np.unique(surv.time[surv.event & (surv.time <= horizons.max()) & ("curves" in reads)])
    return np.union1d(grid, events[:: 1 + len(events) // max(room, _MOST_QUANTILES)])


def _fit_all(refitter: Refitter, plan: Plan) -> list[Predicted]:
    """The predictions of the fit on all rows, then those of each repeat."""
    everyone = np.arange(len(refitter.surv))
    whole = Split(everyone, everyone, "the fit on all rows")
    refits = iter(list(refitter.run(chain([whole], plan), 1 + len(plan), "Folds")))
    found = [next(refits), *out_of_fold(refits, plan)]
    with_risks = [name for name in refitter.models if all(name in each.curves for each in found)]
    return [each._replace(curves=each.of(with_risks).curves) for each in found]


def _check_bootstrap(bootstrap: Any, correction: Any, estimates: int) -> None:
    if columns.one_of(correction, "correction", CORRECTIONS) == "harrell" and not bootstrap:
        raise ValueError('`correction="harrell"` needs resamples. Add `bootstrap=Bootstrap(200)`.')
    if bootstrap is None:
        return
    if not isinstance(bootstrap, Bootstrap):
        raise TypeError(f"`bootstrap` must be `Bootstrap(200)` or the like, got {bootstrap!r:.80}.")
    limits.REPLICATE_CELLS.check(estimates * bootstrap.replicates)


def _check_permutations(permutations: Any, subjects: Subjects, plan: Plan) -> None:
    if permutations is None:
        return
    limits.REPLICATES.check(columns.whole_number(permutations, "permutations", 1))
    PREDICTIONS.check(permutations * plan.folds.size)
    if subjects.continues is not None:
        raise ValueError(
            "The features of start–stop rows belong to their spans of time, so they cannot be "
            "shuffled. Leave out `permutations`, or use one row for each subject."
        )
