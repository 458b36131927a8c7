"""`fit` and `predict`, for a model of any supported library, alone or in a pipeline or search."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from inspect import signature
from operator import is_
from typing import Any

import numpy as np

from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.adapters import XGBOOST_AFT, Adapter, adapter_for, library_of, xgboost_objective
from survroc._data.columns import TimeColumn, pandas_index
from survroc._data.curves import Curves, as_curves, on_one_grid, proportional_curves
from survroc._data.features import count_rows, read_features, take, with_distinct_names
from survroc._data.subjects import Subjects
from survroc._data.surv import COMPETING, Surv

# scikit-survival's models whose `predict` is a log hazard ratio whenever they have curves.
_PROPORTIONAL = ("CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis", "BoostingSurvivalAnalysis")
# The ensembles that only average their members, and the attributes that hold an ensemble's members.
_MEANS = ("MeanEstimator", "MeanRankEstimator")
_MEMBERS = ("fitted_models_", "estimators_", "base_estimators", "estimator_")


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """What `fit` returns, for `predict`. The model's own attributes can be read from it too."""

    _fitted: Any
    _surv: Surv
    _wants_curves: bool

    @property
    def model(self) -> Any:
        """The fitted copy, as its own library has it."""
        return self._fitted.model if isinstance(self._fitted, Adapter) else self._fitted

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __repr__(self) -> str:
        return f"{self.model!r}\nFitted on {self._surv!r}"


class Function(Adapter):
    """A function f(X_train, surv_train, X_test), which fits only when it is asked to predict."""

    takes_entry = takes_competing_events = True

    def _fit(self, X: Any, surv: Surv, weights: Any) -> None:
        self._training, self._extra = (X, surv), {} if weights is None else {"weights": weights}

    def predict(self, X: Any) -> Curves | Floats:
        answer = self.model(*self._training, X, **self._extra)
        # lifelines and pycox give a frame of times × subjects.
        if hasattr(answer, "iloc") and answer.shape[1:] == (count_rows(X),) != answer.shape[:1]:
            answer = Curves(survival=answer)
        TimeColumn(pandas_index(X)).check_order(answer, "predictions")
        if (curves := as_curves(answer)) is None:
            return _as_scores(answer).copy()
        in_doubt = curves._order_in_doubt and not curves.index.equals(pandas_index(X))
        known = curves._of_model(self._training[1], X)
        return known._with(index=curves.index, _order_in_doubt=in_doubt)


def predict(model: Any, X: Any, *, times: Any = None) -> Curves | Floats:
    """A fitted model's predictions, in a form and direction that every measure accepts.

    Parameters
    ----------
    model
        What `fit` returns, a fitted `CoxPH`, or a fitted model of scikit-survival, lifelines or
        xgboost (`survival:cox` or `survival:aft`). It may sit in a pipeline, a search or an
        ensemble. Any other object's `predict(X)` is taken to give risk scores.
    X : frame or matrix
        The subjects' features, as the model takes them.
    times : sequence, optional
        Keep the curves only at these times, joined by lines, which saves memory. By default the
        grid is the model's own, and ends with its training data. A function keeps its own grid.

    Returns
    -------
    Curves or ndarray
        `Curves` if the model has them. Otherwise risk scores, where higher means an earlier
        event: predicted survival times are negated.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> X, y = gbsg[["nodes", "pgr"]], sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> sr.predict(sr.CoxPH().fit(y, X), X)
    Curves(686 subjects, 271 times from 72 to 2659, step)
    """
    grid = None if times is None else np.unique(columns.time_points(times))
    features = X if library_of(type(X)) == "xgboost" else read_features(X)
    *transformers, last = _steps(model)
    if isinstance(last, Function):
        return last.predict(features)
    if isinstance(model, FittedModel):
        features = with_distinct_names(features)
    for each in transformers:
        features = each.transform(features)
    adapter = adapter_for(last) or _Estimator(last)
    spared = isinstance(model, FittedModel) and not model._wants_curves and adapter.proportional
    curves = None if spared else adapter.curves_at(features, grid)
    if curves is None:
        return _as_scores(adapter.predict(features))
    return curves._of_model(model._surv if isinstance(model, FittedModel) else None, X)


def _as_scores(values: Any) -> Floats:
    scores = columns.numbers(values, "predictions", matrix=True, infinite=True)
    return scores[:, 0] if scores.shape[1:] == (1,) else scores


class _Estimator(Adapter):
    """A model that follows scikit-survival's conventions."""

    def __init__(self, model: Any) -> None:
        self.model, kind = model, type(model)
        predicts = hasattr(model, "predict") or self._has_functions
        if not predicts or library_of(kind) == "lifelines":
            raise TypeError(
                f"`model` is a {kind.__name__}, which predicts nothing from features. "
                "Pass a fitted regression model, such as `CoxPH().fit(surv, X)`."
            )
        if library_of(kind) in ("sklearn", "xgboost") and gives_time(model) is None:
            raise TypeError(
                f"This {kind.__name__} is not a survival model, so its direction is unknown. Call "
                "its own `predict`, and pass scores for which higher means an earlier event."
            )
        self.proportional = library_of(kind) == "sksurv" and kind.__name__.endswith(_PROPORTIONAL)
        self.fills_a_matrix = self._has_functions and not self.proportional

    def predict(self, X: Any) -> Any:
        scores = self.model.predict(X)
        return np.negative(scores) if gives_time(self.model) else scores

    def curves(self, X: Any) -> Curves | None:
        if not self._has_functions:
            return None
        if self.fills_a_matrix:
            # One model's curves all rest on the same follow-up, wherever their last steps are.
            functions = list(self.model.predict_survival_function(X))
            grid, survival = on_one_grid(functions, "survival", max)
            return Curves(grid, survival=survival, interpolate="step")
        # Any one subject's cumulative hazard gives the baseline, and so all the others.
        predictor = self.model.predict(X)
        row = np.abs(predictor).argmin(keepdims=True)
        functions = list(self.model.predict_cumulative_hazard_function(take(X, row)))
        grid, hazard = on_one_grid(functions, "hazard")
        return proportional_curves(grid, hazard[0] / np.exp(predictor[row]), predictor)

    @property
    def _has_functions(self) -> bool:
        """Coxnet, boosting and forests have the method even when their settings rule it out."""
        inner = self.model
        while library_of(type(inner)) == "sksurv":  # Look inside its stacks and its scorers.
            wrapped = None if hasattr(inner, "estimators_") else getattr(inner, "estimator_", None)
            if (wrapped := getattr(inner, "final_estimator_", wrapped)) is None:
                break
            inner = final_model(wrapped)
        lacking = not getattr(inner, "fit_baseline_model", True) or gives_time(inner)
        lacking = lacking or getattr(inner, "low_memory", False)
        return hasattr(self.model, "predict_survival_function") and not lacking


def _steps(model: Any) -> Iterator[Any]:
    """Each transformer on the way through pipelines and searches, then the model itself."""
    if isinstance(model, type):
        raise TypeError(f"`model` is a class. Pass a fitted instance of {model.__name__}.")
    if isinstance(model, FittedModel):
        yield from _steps(model._fitted)
    elif adapter_for(model):
        yield model
    elif type(model).__name__ == "FrozenEstimator":
        yield from _steps(model.estimator)
    elif hasattr(model, "steps") and hasattr(model, "named_steps"):
        yield from (step for _, step in model.steps[:-1] if hasattr(step, "transform"))
        yield from _steps(model.steps[-1][1])
    elif hasattr(model, "best_estimator_"):
        if np.isnan(getattr(model, "best_score_", 0)):
            raise ValueError(
                f"Every candidate of the {type(model).__name__} scored NaN, so it chose by the "
                'order of its grid. Set `error_score="raise"` to see why. Often a horizon of its '
                "scorer is undefined in an inner fold: use an earlier one, or fewer folds."
            )
        yield from _steps(model.best_estimator_)
    elif _is_search(model):
        raise ValueError(
            f"This {type(model).__name__} has no fitted model. Fit it with `refit=True`."
        )
    else:
        yield model


def _is_search(model: Any) -> bool:
    return all(hasattr(model, name) for name in ("estimator", "refit", "cv"))


def final_model(model: Any) -> Any:
    return list(_steps(model))[-1]


def gives_time(model: Any) -> bool | None:
    """Whether `predict` gives survival times, or risk scores. None if the model does not say."""
    model = final_model(model)
    if adapter_for(model):
        return bool(xgboost_objective(model) == XGBOOST_AFT)
    combiner = getattr(model, "final_estimator_", getattr(model, "meta_estimator", None))
    # A stack whose last model learns takes that model's direction, and a mean its members'.
    if combiner is not None and type(combiner).__name__ not in _MEANS:
        return gives_time(combiner)
    declared = getattr(model, "_predict_risk_score", None)
    if declared is not None and combiner is None:
        return not declared
    members: Any = next((getattr(model, name) for name in _MEMBERS if hasattr(model, name)), [])
    members = members if isinstance(members, list | tuple | np.ndarray) else [members]
    found = set(map(gives_time, members))
    if found >= {True, False}:
        raise ValueError(
            f"This {type(model).__name__} averages predicted survival times with risk scores, "
            "which run in opposite directions. Give it members of one kind."
        )
    return next(iter(found - {None}), False if library_of(type(model)) == "sksurv" else None)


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
        try:
            from sklearn import clone
        except ImportError as error:
            text = 'Cloning an estimator needs scikit-learn: `pip install "survroc[sklearn]"`.'
            raise ImportError(text) from error
        model = clone(model)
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


def seeded(original: Any, seed: int) -> Any:
    """A copy in which every `random_state` that was None is set, inner splitters' included."""

    def set_seed(part: Any) -> None:
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed % 2**32

    return _replaced(deepcopy(original), set_seed)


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
    return _last(model.estimator) if _is_search(model) else model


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
