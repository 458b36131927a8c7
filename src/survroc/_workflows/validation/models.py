"""Estimators, `CoxPH` and plain functions, behind one way to fit and predict."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from inspect import signature
from typing import Any, NamedTuple

from survroc._api.cox import CoxPH
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.surv import Surv
from survroc._workflows.validation.estimators import Template, predicts_time


class Prediction(NamedTuple):
    """`values` as the model gave them. `is_time` if higher means lower risk."""

    values: Any
    is_time: bool = False

    def scores(self, rows: int, horizons: int) -> Floats:
        """Finite risk scores, with one column or one for each horizon."""
        array = columns.numbers(self.values, "predictions", rows, matrix=True).reshape(rows, -1)
        if array.shape[1] not in (1, horizons):
            raise ValueError(
                f"`predictions` has shape {array.shape}. The model must give one score for each "
                f"row, or one for each row and horizon: ({rows}, {horizons})."
            )
        return -array if self.is_time else array.copy()


class Model(ABC):
    takes_weights = True
    takes_competing_events = False

    @abstractmethod
    def fit_predict(self, X: Any, surv: Surv, weights: Floats | None, new: Any) -> Prediction:
        """Fit from scratch, and predict for the `new` rows."""


class _Cox(Model):
    def __init__(self, model: CoxPH) -> None:
        self._model = model

    def fit_predict(self, X: Any, surv: Surv, weights: Floats | None, new: Any) -> Prediction:
        return Prediction(copy(self._model).fit(surv, X, weights=weights).predict(new))


class _Estimator(Model):
    def __init__(self, estimator: Any, seed: int) -> None:
        self._template = Template(estimator, seed)
        self.takes_weights = bool(self._template.weight_argument)

    def fit_predict(self, X: Any, surv: Surv, weights: Floats | None, new: Any) -> Prediction:
        with self._template.settings():
            return predict(self._template.fitted(X, surv, weights), new)


class _Function(Model):
    takes_competing_events = True

    def __init__(self, function: Any, argument: str) -> None:
        self._function = function
        try:
            signature(function).bind_partial("X_train", "surv_train", "X_test")
        except TypeError as error:
            raise TypeError(
                f"`{argument}` must be callable as f(X_train, surv_train, X_test): {error}."
            ) from None
        self.takes_weights = "weights" in signature(function).parameters

    def fit_predict(self, X: Any, surv: Surv, weights: Floats | None, new: Any) -> Prediction:
        extra = {} if weights is None else {"weights": weights}
        return Prediction(self._function(X, surv, new, **extra))


def predict(fitted: Any, X: Any) -> Prediction:
    return Prediction(fitted.predict(X), predicts_time(fitted))


def read_models(model: Any, seed: int) -> dict[str, Model]:
    if not isinstance(model, Mapping):
        return {"model": _read(model, "model", seed)}
    models = {str(name): _read(each, f"model[{name!r}]", seed) for name, each in model.items()}
    if not models or len(models) < len(model):
        raise ValueError("`model` needs at least one model, and a distinct name for each.")
    return models


def _read(model: Any, argument: str, seed: int) -> Model:
    if isinstance(model, type):
        raise TypeError(f"`{argument}` is a class. Pass an instance: `{model.__name__}()`.")
    if isinstance(model, CoxPH):
        return _Cox(model)
    # Some estimators hide `predict` from `hasattr` until they are fitted, so ask the class too.
    if hasattr(model, "fit") and (hasattr(model, "predict") or hasattr(type(model), "predict")):
        return _Estimator(model, seed)
    if callable(model):
        return _Function(model, argument)
    raise TypeError(
        f"`{argument}` is a {type(model).__name__}. Pass an estimator with `fit(X, y)` and "
        "`predict(X)`, `CoxPH()`, a function f(X_train, surv_train, X_test) that returns scores, "
        "or a dict of those."
    )
