"""Fit a copy of any supported model, whichever library it comes from."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import partial
from inspect import signature
from operator import is_
from typing import Any, TypeVar

from survroc._data import columns
from survroc._data.adapters import Adapter, adapter_for, library_of, xgboost_objective
from survroc._data.features import read_features, take, with_distinct_names
from survroc._data.models import FittedModel, Function, is_search
from survroc._data.subjects import Subjects
from survroc._data.surv import COMPETING

T = TypeVar("T")


def fit(
    model: Any, X: Any, surv: Any, *, weights: Any = None, seed: int = 0, curves: bool = True
) -> FittedModel:
    """A fitted copy of a model, for `predict`. It remembers the unit and cause of the outcome.

    Parameters
    ----------
    model : estimator, CoxPH or function
        A model of scikit-survival, lifelines or xgboost, alone or in a pipeline or search. A
        function `f(X_train, surv_train, X_test)` returns risk scores or `Curves`.
    X : frame, matrix, AnnData or dict of columns
        The model gets it in the same type, but an AnnData as a pandas frame.
    surv : Surv or scikit-survival array
    weights : column, optional
        Sampling weights, which the model gets scaled to a mean of 1.
    seed : int
        For every `random_state` that is None.
    curves : bool
        False saves time where only ranks matter: a Cox model may then give scores, not curves.

    Returns
    -------
    FittedModel

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> X, y = gbsg[["nodes", "pgr"]], sr.Surv.right(gbsg["rfstime"], gbsg["status"], unit="days")
    >>> sr.predict(sr.fit(sr.CoxPH(), X, y), X)
    Curves(686 subjects, 271 times from 72 to 2659 days, step)
    """
    subjects = Subjects(surv, weights)
    surv, X, extra = subjects.surv, read_features(X, subjects.size), {}
    subjects.time_column.check_order(X, "X")
    copy = unfitted(model, columns.whole_number(seed, "seed", 0))
    copy = _replaced(copy, _with_baseline) if columns.flag(curves, "curves") else copy
    last, competing = _last(copy), (surv.status == COMPETING).any()
    if competing and not getattr(last, "takes_competing_events", False):
        raise ValueError(
            f"`surv` has competing events, which {name_of(copy)} would take for censorings. Use "
            "`CoxPH` or a function that models them. Or censor them for training alone, as "
            "`cross_validate` does with `cause_specific=True`."
        )
    if surv.entry is not None and not getattr(last, "takes_entry", False):
        raise ValueError(
            f"`surv` has delayed entry, which {name_of(copy)} would ignore. Use `CoxPH`, a Cox "
            "or parametric model of lifelines, or a function that reads `surv.entry`."
        )
    if subjects.weight is not None:
        if not (argument := weight_argument(copy)):
            raise TypeError(f"{name_of(copy)} takes no weights. Use a model that does.")
        # With a mean of 1, the unit of the weights does not change the strength of a penalty.
        rows = subjects.weight.nonzero()[0]
        X, surv = take(X, rows), surv[rows]
        extra[argument] = subjects.weight[rows] / subjects.weight[rows].mean()
    # Feature selectors need an array, but scikit-survival's holds only a time and an event.
    as_array = not (isinstance(copy, Adapter) or competing) and surv.entry is None
    X = X if isinstance(copy, Function) else with_distinct_names(X)
    copy.fit(X, surv.to_sksurv() if as_array else surv, **extra)
    return FittedModel(copy, surv, curves)


def unfitted(model: Any, seed: int, argument: str = "model") -> Any:
    """A seeded copy, in which each model of another library than scikit-survival is adapted."""
    model = model._fitted if isinstance(model, FittedModel) else model
    if isinstance(model, type):
        raise TypeError(f"`{argument}` is a class. Pass an instance: `{model.__name__}()`.")
    if isinstance(model, Function) or (callable(model) and not _is_estimator(model)):
        function = model.model if isinstance(model, Function) else model
        try:
            signature(function).bind_partial("X_train", "surv_train", "X_test")
        except TypeError as error:
            raise TypeError(
                f"`{argument}` must be callable as f(X_train, surv_train, X_test): {error}."
            ) from None
        return Function(function)
    if not _is_estimator(model):
        raise TypeError(
            f"`{argument}` is a {type(model).__name__}. Pass an estimator with `fit(X, y)` and "
            "`predict(X)`, a lifelines regression, an XGBRegressor, `CoxPH()`, or a function "
            "f(X_train, surv_train, X_test) that returns scores."
        )
    if hasattr(model, "get_params") and not isinstance(model, Adapter):
        model = _clone(model)
    copy = _replaced(seeded(model, seed), adapter_for)
    if objective := xgboost_objective(_last(copy)):
        raise ValueError(
            f"This xgboost model has the objective {objective!r:.40}, which ignores censoring. "
            'Use `XGBRegressor(objective="survival:cox")` or "survival:aft".'
        )
    return copy


def name_of(model: Any) -> str:
    """What messages call an `unfitted` model."""
    last = _last(model)
    own = last.model if isinstance(last, Adapter) else last
    return str(getattr(own, "__name__", type(own).__name__))


def current_settings() -> Callable[[], AbstractContextManager[Any]]:
    """scikit-learn's settings belong to one thread. This gives a context that restores them."""
    sklearn = sys.modules.get("sklearn")
    return partial(sklearn.config_context, **sklearn.get_config()) if sklearn else nullcontext


def _is_estimator(model: Any) -> bool:
    if library_of(type(model)) == "lifelines":  # Only its regressions predict from features.
        return adapter_for(model) is not None
    # Some estimators hide `predict` from `hasattr` until they are fitted, so ask the class too.
    methods = "predict", "predict_survival_function"
    predicts = any(hasattr(each, name) for each in (model, type(model)) for name in methods)
    return hasattr(model, "fit") and (predicts or adapter_for(model) is not None)


def seeded(original: T, seed: int) -> T:
    """A copy in which every `random_state` that was None is set, inner splitters' included."""

    def set_seed(part: Any) -> None:
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed % 2**32

    copy: T = _replaced(deepcopy(original), set_seed)
    return copy


def _replaced(part: Any, replace: Callable[[Any], Any]) -> Any:
    """Visit a model and all its parameters, and swap each part for which `replace` has another."""
    if isinstance(part, type):
        return part
    if (other := replace(part)) is not None:
        return other
    if type(part) in (list, tuple, dict):
        old = list(part.values() if type(part) is dict else part)
        new = [_replaced(each, replace) for each in old]
        if all(map(is_, old, new)):
            return part
        return type(part)(zip(part, new, strict=True) if type(part) is dict else new)
    if hasattr(part, "get_params") and type(part).__name__ != "FrozenEstimator":
        for name, value in part.get_params(deep=False).items():
            if (other := _replaced(value, replace)) is not value:
                setattr(part, name, other)
    return part


def _with_baseline(part: Any) -> None:
    if hasattr(part, "fit_baseline_model"):
        part.fit_baseline_model = True


def _last(model: Any) -> Any:
    """The model at the end of unfitted pipelines and searches."""
    if hasattr(model, "steps"):
        return _last(model.steps[-1][1])
    return _last(model.estimator) if is_search(model) else model


def weight_argument(model: Any) -> str:
    """The keyword under which an `unfitted` model takes sampling weights, or "" if it has none."""
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        inner = weight_argument(last)
        routed = sys.modules["sklearn"].get_config()["enable_metadata_routing"]
        return inner if routed or not inner else f"{name}__{inner}"
    if isinstance(model, Function):
        return "sample_weight" * ("weights" in signature(model.model).parameters)
    return "sample_weight" * ("sample_weight" in signature(model.fit).parameters)


def _clone(model: Any) -> Any:
    try:
        from sklearn import clone
    except ImportError as error:
        raise ImportError(
            'Cloning an estimator needs scikit-learn: `pip install "survroc[sklearn]"`.'
        ) from error
    return clone(model)
