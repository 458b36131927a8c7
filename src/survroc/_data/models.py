"""Risk scores and curves from a fitted model, whichever library it comes from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.adapters import (
    XGBOOST_AFT,
    XGBOOST_COX,
    adapter_for,
    library_of,
    xgboost_objective,
)
from survroc._data.curves import CURVE_VALUES, Curves, on_one_grid, stacked, subject_labels
from survroc._data.features import count_rows, read_features, take
from survroc._data.surv import Surv, as_surv

# A library gives each subject a value for every training time, so large cohorts go in blocks.
_ROWS_PER_BLOCK = 2_000


def predict(model: Any, X: Any, *, times: Any = None) -> Curves | Floats:
    """A fitted model's predictions, in a form and direction that every measure accepts.

    Parameters
    ----------
    model
        A fitted `CoxPH`, or a model of scikit-survival, lifelines or xgboost (`survival:cox` or
        `survival:aft`). It may sit in a pipeline, a search or an ensemble. Any other object's
        `predict(X)` is taken to give risk scores.
    X : frame or matrix
        The subjects' features, as the model takes them.
    times : sequence, optional
        Keep the curves only at these times, joined by lines, which saves memory. By default the
        grid is the model's own, and ends with its training data.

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
    grid = None if times is None else np.unique(columns.non_negative(np.ravel(times), "times"))
    predictor = Predictor(model, X)
    curves = predictor.curves(grid)
    if curves is not None:
        curves.index = subject_labels(X.index) if hasattr(X, "iloc") else None
        return curves
    kind = type(predictor.model)
    if library_of(kind) in ("sklearn", "xgboost") and _gives_time(predictor.model) is None:
        raise TypeError(
            f"This {kind.__name__} is not a survival model, so its direction is unknown. Call its "
            "own `predict`, and pass scores for which higher means an earlier event."
        )
    return predictor.scores()


class Predictor:
    """The model at the end of any pipelines and searches, with the features that reach it."""

    def __init__(self, model: Any, X: Any) -> None:
        X = X if library_of(type(X)) == "xgboost" else read_features(X)
        *transformers, model = _steps(model)
        for each in transformers:
            X = each.transform(X)
        self.model, self._X, self._adapter = model, X, adapter_for(model)
        predicts = hasattr(model, "predict") or self._has_functions
        if self._adapter is None and (not predicts or library_of(type(model)) == "lifelines"):
            raise TypeError(
                f"`model` is a {type(model).__name__}, which predicts nothing from features. "
                "Pass a fitted regression model, such as `CoxPH().fit(surv, X)`."
            )

    @property
    def gives_time(self) -> bool:
        """Whether the model's own predictions are survival times, which `scores` negates."""
        return bool(_gives_time(self.model))

    def scores(self, horizons: Floats | None = None, curves: Curves | None = None) -> Floats:
        """One risk score a subject or, if curves cross, the risk at each of the `horizons`.

        Pass the `curves` if they are at hand, to spare predicting them again.
        """
        adapter = self._adapter
        if adapter and adapter.curves_cross and horizons is not None:
            curves = curves or self.curves(np.unique(horizons))
            assert curves is not None
            return held_flat(curves, horizons)
        values = adapter.predict(self._X) if adapter else self.model.predict(self._X)
        scores = columns.numbers(values, "predictions", matrix=True, infinite=True)
        scores = scores[:, 0] if scores.shape[1:] == (1,) else scores
        return -scores if self.gives_time and not adapter else scores

    def curves(self, times: Floats | None = None) -> Curves | None:
        """On the model's own grid, or at the rising `times` as far as that grid goes."""
        if not self._adapter and not self._has_functions:
            return None
        parts = []
        for X in self._blocks():
            if self._adapter:
                part = self._adapter.curves(X, times)
            else:
                # One model's curves all rest on the same follow-up, wherever their last steps are.
                functions = list(self.model.predict_survival_function(X))
                grid, survival = on_one_grid(functions, "survival", max)
                part = Curves(grid, survival=survival)
            if part is None:
                return None
            if times is not None:
                part = part._thinned(times)
            if not part._formula:
                CURVE_VALUES.check(count_rows(self._X) * len(part.times))
            parts.append(part)
        return stacked(parts)

    def _blocks(self) -> Iterator[Any]:
        if (self._adapter and self._adapter.curves_are_lazy) or (
            (count := count_rows(self._X)) <= _ROWS_PER_BLOCK
        ):
            yield self._X
            return
        for start in range(0, count, _ROWS_PER_BLOCK):
            yield take(self._X, np.arange(start, min(start + _ROWS_PER_BLOCK, count)))

    @property
    def _has_functions(self) -> bool:
        """Coxnet, boosting and forests have the method even when their settings rule it out."""
        inner = self.model
        while library_of(type(inner)) == "sksurv" and _is_wrapper(inner):
            inner = final_model(getattr(inner, "final_estimator_", None) or inner.estimator_)
        lacking = not getattr(inner, "fit_baseline_model", True) or _gives_time(inner)
        lacking = lacking or getattr(inner, "low_memory", False)
        return hasattr(self.model, "predict_survival_function") and not lacking


def _is_wrapper(model: Any) -> bool:
    return hasattr(model, "final_estimator_") or (
        hasattr(model, "estimator_") and not hasattr(model, "estimators_")
    )


def held_flat(curves: Curves, horizons: Floats) -> Floats:
    """The risks, with the last ones standing in past the grid. They still rank the subjects."""
    return curves.risk_at(np.minimum(horizons, curves.times[-1]))


def _steps(model: Any) -> Iterator[Any]:
    """Each transformer on the way through pipelines and searches, then the model itself."""
    if isinstance(model, type):
        raise TypeError(f"`model` is a class. Pass a fitted instance of {model.__name__}.")
    if adapter_for(model):
        yield model
    elif type(model).__name__ == "FrozenEstimator":
        yield from _steps(model.estimator)
    elif hasattr(model, "steps") and hasattr(model, "named_steps"):
        yield from (step for _, step in model.steps[:-1] if hasattr(step, "transform"))
        yield from _steps(model.steps[-1][1])
    elif hasattr(model, "best_estimator_"):
        _refuse_blind_search(model)
        yield from _steps(model.best_estimator_)
    elif is_search(model):
        raise ValueError(
            f"This {type(model).__name__} has no fitted model. Fit it with `refit=True`."
        )
    else:
        yield model


def is_search(model: Any) -> bool:
    return all(hasattr(model, name) for name in ("estimator", "refit", "cv"))


def final_model(model: Any) -> Any:
    return list(_steps(model))[-1]


def _refuse_blind_search(search: Any) -> None:
    if np.isnan(getattr(search, "best_score_", 0)):
        raise ValueError(
            f"Every candidate of the {type(search).__name__} scored NaN, so it chose by the order "
            'of its grid. Set `error_score="raise"` to see why. Often a horizon of its scorer '
            "is undefined in an inner fold: use an earlier one, or fewer folds."
        )


def _gives_time(model: Any) -> bool | None:
    """Whether `predict` gives survival times, or risk scores. None if the model does not say."""
    model = final_model(model)
    if adapter_for(model):
        return bool(xgboost_objective(model) == XGBOOST_AFT)
    combiner = getattr(model, "final_estimator_", getattr(model, "meta_estimator", None))
    # A stack whose last model learns takes that model's direction, and a mean its members'.
    if combiner is not None and type(combiner).__name__ not in _MEANS:
        return _gives_time(combiner)
    declared = getattr(model, "_predict_risk_score", None)
    if declared is not None and combiner is None:
        return not declared
    members: Any = next((getattr(model, name) for name in _MEMBERS if hasattr(model, name)), [])
    found = set(map(_gives_time, members if isinstance(members, _MANY) else [members]))
    if found >= {True, False}:
        raise ValueError(
            f"This {type(model).__name__} averages predicted survival times with risk scores, "
            "which run in opposite directions. Give it members of one kind."
        )
    return next(iter(found - {None}), False if library_of(type(model)) == "sksurv" else None)


_MEANS = ("MeanEstimator", "MeanRankEstimator")
_MEMBERS = ("fitted_models_", "estimators_", "base_estimators", "estimator_")
_MANY = (list, tuple, np.ndarray)


def outcome_given_to(model: Any, y: Any) -> Surv:
    """The outcome that a search fitted this model on. xgboost's Cox negates censored times."""
    if xgboost_objective(final_model(model)) == XGBOOST_COX and not isinstance(y, Surv):
        signed = np.asarray(y)
        if signed.dtype.names is None:
            return Surv.right(np.abs(signed), signed > 0)
    return as_surv(y)
