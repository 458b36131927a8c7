"""Estimators and plain functions, behind one way to fit and predict."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.curves import ROUNDING, Curves, as_curves
from survroc._data.features import count_rows, with_distinct_names
from survroc._data.models import Predictor, held_flat
from survroc._data.surv import Surv
from survroc._data.templates import Template, is_fittable
from survroc._data.time_column import TimeColumn, pandas_index


class Request(NamedTuple):
    """What each fit is asked for: scores at the `horizons` and, if there is a `grid`, curves."""

    horizons: Floats
    grid: Floats | None = None


class Prediction(NamedTuple):
    """`scores` has one column, or one for each horizon. `negated` if the model gave times."""

    scores: Floats
    curves: Curves | None = None
    negated: bool = False


class Model(ABC):
    takes_weights = takes_competing_events = takes_entry = True

    @abstractmethod
    def fit_predict(
        self, X: Any, surv: Surv, weights: Floats | None, new: Any, request: Request
    ) -> Prediction:
        """Fit from scratch, and predict for the `new` rows."""


class _Estimator(Model):
    def __init__(self, template: Template) -> None:
        self._template = template
        self.takes_weights = bool(template.weight_argument)
        self.takes_competing_events = template.takes_competing_events
        self.takes_entry = template.takes_entry

    def fit_predict(
        self, X: Any, surv: Surv, weights: Floats | None, new: Any, request: Request
    ) -> Prediction:
        X, new = with_distinct_names(X), with_distinct_names(new)
        with self._template.settings():
            predictor = Predictor(self._template.fitted(X, surv, weights), new)
            curves = None if request.grid is None else predictor.curves(request.grid)
            scores = predictor.scores(request.horizons, curves)
            return Prediction(scores, curves, predictor.gives_time)


class _Function(Model):
    def __init__(self, function: Any, argument: str) -> None:
        self._function = function
        try:
            signature(function).bind_partial("X_train", "surv_train", "X_test")
        except TypeError as error:
            raise TypeError(
                f"`{argument}` must be callable as f(X_train, surv_train, X_test): {error}."
            ) from None
        self.takes_weights = "weights" in signature(function).parameters

    def fit_predict(
        self, X: Any, surv: Surv, weights: Floats | None, new: Any, request: Request
    ) -> Prediction:
        extra = {} if weights is None else {"weights": weights}
        answer = self._function(X, surv, new, **extra)
        if _is_times_by_subjects(answer, count_rows(new)):
            answer = Curves(survival=answer)
        TimeColumn(pandas_index(new)).check_order(answer, "predictions")
        if (curves := as_curves(answer)) is not None:
            kept = None if request.grid is None else curves._thinned(request.grid)
            return Prediction(held_flat(curves, request.horizons), kept)
        scores = columns.numbers(answer, "predictions", matrix=True, infinite=True).copy()
        return Prediction(scores, None if request.grid is None else _as_risks(scores, request))


def _is_times_by_subjects(answer: Any, rows: int) -> bool:
    """As the survival functions of lifelines and pycox are."""
    return hasattr(answer, "iloc") and answer.shape[1:] == (rows,) and len(answer) != rows


def _as_risks(scores: Floats, request: Request) -> Curves | None:
    """A function's scores as curves, if they are probabilities for each horizon."""
    risks = scores.reshape(len(scores), -1)
    if risks.shape[1] != len(request.horizons) or np.abs(risks - 0.5).max() > 0.5 + ROUNDING:
        return None
    times, first = np.unique(request.horizons, return_index=True)
    # Each horizon may have a model of its own, so these risks need not rise with time.
    return Curves._computed(times, risks[:, first].clip(0, 1))


def check_shape(scores: Floats, rows: int, horizons: int) -> Floats:
    """The scores as a matrix."""
    matrix = columns.as_array(scores, "predictions", rows, matrix=True).reshape(rows, -1)
    if matrix.shape[1] not in (1, horizons):
        raise ValueError(
            f"`predictions` has shape {matrix.shape}. The model must give one score for each "
            f"row, or one for each row and horizon: ({rows}, {horizons})."
        )
    return matrix


def read_models(model: Any, seed: int, *, curves: bool = False) -> dict[str, Model]:
    if not isinstance(model, Mapping):
        return {"model": _read(model, "model", seed, curves)}
    models = {str(key): _read(each, f"model[{key!r}]", seed, curves) for key, each in model.items()}
    if not models or len(models) < len(model):
        raise ValueError("`model` needs at least one model, and a distinct name for each.")
    return models


def _read(model: Any, argument: str, seed: int, curves: bool) -> Model:
    if isinstance(model, type):
        raise TypeError(f"`{argument}` is a class. Pass an instance: `{model.__name__}()`.")
    if is_fittable(model):
        return _Estimator(Template(model, seed, curves=curves))
    if callable(model):
        return _Function(model, argument)
    raise TypeError(
        f"`{argument}` is a {type(model).__name__}. Pass an estimator with `fit(X, y)` and "
        "`predict(X)`, a lifelines regression, an XGBRegressor, `CoxPH()`, a function "
        "f(X_train, surv_train, X_test) that returns scores, or a dict of those."
    )
