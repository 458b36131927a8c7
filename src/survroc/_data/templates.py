"""Unfitted models that are fitted again and again, each time from the same seeded copy."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from inspect import signature
from operator import is_
from typing import Any, TypeVar

from survroc._base.types import Floats
from survroc._data.adapters import Adapter, adapter_for, library_of, xgboost_objective
from survroc._data.models import is_search
from survroc._data.surv import COMPETING, Surv

T = TypeVar("T")


class Template:
    """With `curves`, a model that can skip its baseline hazard is told to fit it."""

    def __init__(self, model: Any, seed: int, *, curves: bool = False) -> None:
        # scikit-learn's settings are per thread, so workers would otherwise not see them.
        self._settings = {}
        if hasattr(model, "get_params"):
            self._settings = _sklearn().get_config()
            model = _sklearn().clone(model)
        model = _replaced(seeded(model, seed), adapter_for)
        self._model = _replaced(model, _with_baseline) if curves else model
        self.weight_argument = _weight_argument(model)
        if self.weight_argument and self._settings.get("enable_metadata_routing"):
            self.weight_argument = "sample_weight"
        last = _last(model)
        if objective := xgboost_objective(last):
            raise ValueError(
                f"This xgboost model has the objective {objective!r:.40}, which ignores censoring. "
                'Use `XGBRegressor(objective="survival:cox")` or "survival:aft".'
            )
        self.takes_entry = isinstance(last, Adapter) and last.takes_entry
        self.takes_competing_events = isinstance(last, Adapter) and last.takes_competing_events
        self.name = type(last.model if isinstance(last, Adapter) else last).__name__

    def settings(self) -> AbstractContextManager[Any]:
        return _sklearn().config_context(**self._settings) if self._settings else nullcontext()

    def fitted(self, X: Any, surv: Surv, weights: Floats | None) -> Any:
        model = deepcopy(self._model)
        extra = {} if weights is None else {self.weight_argument: weights}
        # Feature selectors need an array, but scikit-survival's holds only a time and an event.
        is_plain = surv.entry is None and not (surv.status == COMPETING).any()
        as_array = is_plain and not isinstance(model, Adapter)
        model.fit(X, surv.to_sksurv() if as_array else surv, **extra)
        return model


def is_fittable(model: Any) -> bool:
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


def _weight_argument(model: Any) -> str:
    """The keyword under which `fit` takes sampling weights, or "" if it names none."""
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        inner = _weight_argument(last)
        return inner and f"{name}__{inner}"
    fit = getattr(model, "fit", None)
    return "sample_weight" if fit and "sample_weight" in signature(fit).parameters else ""


def _sklearn() -> Any:
    try:
        import sklearn
    except ImportError as error:
        raise ImportError(
            'Cloning an estimator needs scikit-learn: `pip install "survroc[sklearn]"`.'
        ) from error
    return sklearn
