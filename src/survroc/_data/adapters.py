"""What each library's models take and give, behind scikit-learn's way to fit and predict.

Libraries are recognised by their classes' modules, so none is imported until it is in use.
"""

import json
import warnings
from copy import deepcopy
from functools import partial
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._data.curves import Curves, proportional_curves
from survroc._data.surv import Surv, as_surv

XGBOOST_COX, XGBOOST_AFT = "survival:cox", "survival:aft"
# A smooth curve is read at this many even times, and as many quantiles of the training times.
_SMOOTH_GRID = 500


class Adapter:
    """A model that pipelines and searches can hold in its place. Its parameters are the model's."""

    takes_entry: ClassVar[bool] = False
    takes_competing_events: ClassVar[bool] = False
    curves_are_lazy: ClassVar[bool] = True

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit(X, as_surv(y), sample_weight)
        self.fitted_ = True
        return self

    def _fit(self, X: Any, surv: Surv, weights: Any) -> None:
        raise NotImplementedError

    def predict(self, X: Any) -> Any:
        """Risk scores, where higher means an earlier event."""
        raise NotImplementedError

    def curves(self, X: Any, times: Floats | None = None) -> Curves | None:
        """If `times` are given, the curves need only be right at those."""
        raise NotImplementedError

    @property
    def curves_cross(self) -> bool:
        """Whether the subjects' order of risk may change with the horizon."""
        return False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def set_params(self, **params: Any) -> Self:
        if hasattr(self.model, "set_params"):
            self.model.set_params(**params)
            return self
        for name, value in params.items():
            if name not in signature(type(self.model)).parameters:
                raise ValueError(f"{type(self.model).__name__} has no parameter {name!r}.")
            setattr(self.model, name, value)
        return self

    def get_metadata_routing(self) -> Any:
        return weight_request(self, "fit")

    def __sklearn_clone__(self) -> Self:
        return type(self)(deepcopy(self.model))

    def __sklearn_tags__(self) -> Any:
        return estimator_tags()

    def __repr__(self) -> str:
        return f"{type(self.model).__name__}()"


class _CoxPH(Adapter):
    takes_entry = takes_competing_events = True

    def _fit(self, X: Any, surv: Surv, weights: Any) -> None:
        self.model.fit(surv, X, weights=weights)

    def predict(self, X: Any) -> Any:
        return self.model.predict(X)

    def curves(self, X: Any, times: Floats | None = None) -> Curves:
        curves: Curves = self.model.predict_curves(X)
        return curves

    @property
    def curves_cross(self) -> bool:
        return self.model.competing is not None


class _Lifelines(Adapter):
    """lifelines fits on one frame that holds the outcome, and predicts times × subjects."""

    takes_entry = True
    curves_are_lazy = False

    def _fit(self, X: Any, surv: Surv, weights: Any) -> None:
        frame = _pandas_frame(X)
        for name, column in frame.items():
            if np.array_equal(column, surv.time):
                raise ValueError(
                    f"`X` holds the follow-up time, as {name!r}, so the model would be given "
                    "the answer. Drop the outcome's columns from `X`."
                )
        given: dict[str, Any] = {"duration": surv.time, "event": surv.event}
        given |= {"weights": weights, "entry": surv.entry}
        outcome = {role: values for role, values in given.items() if values is not None}
        arguments: dict[str, Any] = {f"{role}_col": f"_survroc_{role}" for role in outcome}
        if getattr(self.model, "formula", None):  # A model that was fitted before keeps its own.
            arguments["formula"] = self.model.formula
        added = {f"_survroc_{role}": values for role, values in outcome.items()}
        with warnings.catch_warnings():  # The warning is about its errors, which are not used.
            warnings.filterwarnings("ignore", "It appears your weights are not integers")
            self.model.fit(frame.assign(**added), **arguments)

    def predict(self, X: Any) -> Any:
        if self.curves_cross and (curves := self.curves(X)):
            # The time lost to the event by the end of follow-up.
            return curves.risk[:, :-1] @ np.diff(curves.times)
        return np.asarray(self.model.predict_log_partial_hazard(self._features(X)))

    def curves(self, X: Any, times: Floats | None = None) -> Curves | None:
        if not hasattr(self.model, "event_observed"):
            raise ValueError(
                f"This {type(self.model).__name__} is not fitted. Call its `fit` first."
            )
        if not hasattr(self.model, "predict_survival_function"):
            return None
        if type(self.model).__name__ == "AalenAdditiveFitter":  # Its hazard can be negative.
            grid, survival = self._survival(X, None)
            return Curves(grid, survival=np.minimum.accumulate(survival.clip(max=1), axis=1))
        known = np.unique(self.model.timeline)
        if getattr(self.model, "baseline_estimation_method", None) == "breslow":
            # Between its own times lifelines draws lines, where the estimate has steps.
            if times is not None:
                steps = (known.searchsorted(times, "right") - 1).clip(0)
                known = np.union1d(known[steps], known[-1])
            return Curves(known, survival=self._survival(X, known)[1])
        if times is None:
            even = np.linspace(0, 1, _SMOOTH_GRID)
            times = np.append(even * known[-1], np.quantile(known, even))
        grid = np.union1d(np.minimum(times[times > 0], known[-1]), known[-1])
        survival = np.insert(self._survival(X, grid)[1], 0, 1, axis=1)
        return Curves(np.append(0, grid), survival=survival, interpolate="linear")

    def _survival(self, X: Any, times: Floats | None) -> tuple[Floats, Floats]:
        features = self._features(X)
        # A stratified model gives its subjects in the order of their strata.
        frame = self.model.predict_survival_function(features, times)[np.arange(len(features))]
        return frame.index.to_numpy(float), frame.to_numpy().T

    @property
    def curves_cross(self) -> bool:
        proportional = hasattr(self.model, "predict_log_partial_hazard")
        stratified = bool(getattr(self.model, "strata", None))
        return hasattr(self.model, "predict_survival_function") and (stratified or not proportional)

    def _features(self, X: Any) -> Any:
        if hasattr(self, "fitted_") or not isinstance(X, np.ndarray):
            return _pandas_frame(X)
        if self.curves_cross:
            raise TypeError(
                f"{type(self.model).__name__} finds its columns by name. Pass `X` as a frame."
            )
        return X


class _XGBoost(Adapter):
    """The margin is a log hazard ratio under survival:cox, and a log time under survival:aft.

    xgboost gives no curves. After a fit here they come from Breslow's baseline hazard, or from
    the distribution that the AFT objective assumes.
    """

    _times: Floats | None = None

    def _fit(self, X: Any, surv: Surv, weights: Any) -> None:
        import xgboost

        self._times, place = np.unique(surv.time, return_inverse=True)
        if xgboost_objective(self.model) == XGBOOST_COX:
            # The label's sign marks censoring, so it cannot be 0. Only the order of times counts.
            self.model.fit(X, (place + 1) * np.where(surv.event, 1, -1), sample_weight=weights)
            weight = np.ones(len(surv)) if weights is None else np.asarray(weights)
            at_risk = np.bincount(place, weight * np.exp(self.predict(X)))[::-1].cumsum()[::-1]
            events = np.bincount(place, weight * surv.event)
            self._hazard = np.cumsum(events / np.where(events > 0, at_risk, 1))
            return
        if self._times[0] == 0:
            raise ValueError("An AFT model takes the log of time, so it cannot fit a time of 0.")
        # The scikit-learn interface has no way to pass censored labels.
        data = self._matrix(X)
        upper = np.where(surv.event, surv.time, np.inf)
        data.set_info(label_lower_bound=surv.time, label_upper_bound=upper, weight=weights)
        rounds = self.model.get_num_boosting_rounds()
        self._booster = xgboost.train(self.model.get_xgb_params(), data, rounds)

    def predict(self, X: Any) -> Any:
        model = getattr(self, "_booster", self.model)
        data = X if hasattr(model, "get_booster") else self._matrix(X)
        margin = model.predict(data, output_margin=True).astype(np.float64)
        return -margin if xgboost_objective(self.model) == XGBOOST_AFT else margin

    def curves(self, X: Any, times: Floats | None = None) -> Curves | None:
        if self._times is None:
            return None
        if xgboost_objective(self.model) == XGBOOST_COX:
            return proportional_curves(self._times, self._hazard, self.predict(X))
        stated = json.loads(self._booster.save_config())["learner"]["objective"]["aft_loss_param"]
        times = np.append(0, self._times)
        scale = float(stated["aft_loss_distribution_scale"])
        formula = partial(_accelerated_risk, stated["aft_loss_distribution"], scale, times)
        return Curves._computed(times, self.predict(X), formula, "linear")

    def _matrix(self, X: Any) -> Any:
        import xgboost

        if isinstance(X, xgboost.DMatrix):
            return X
        missing = getattr(self.model, "missing", np.nan)
        return xgboost.DMatrix(X, missing=missing, enable_categorical=True)


@np.errstate(divide="ignore", over="ignore")
def _accelerated_risk(
    distribution: str, scale: float, times: Floats, score: Floats, steps: Array
) -> Floats:
    from scipy.special import expit, ndtr

    z = (np.log(times[steps]) + score[:, None]) / scale
    if distribution == "extreme":
        return np.asarray(-np.expm1(-np.exp(z)))
    return np.asarray(ndtr(z) if distribution == "normal" else expit(z))


def adapter_for(model: Any) -> Adapter | None:
    """None for a model that follows scikit-survival's conventions, or that is none of these."""
    if isinstance(model, Adapter):
        return model
    if hasattr(model, "predict_curves"):
        return _CoxPH(model)
    if "RegressionFitter" in _classes(model, "lifelines"):
        return _Lifelines(model)
    return _XGBoost(model) if xgboost_objective(model) in (XGBOOST_COX, XGBOOST_AFT) else None


def xgboost_objective(model: Any) -> Any:
    """None for a model of another library."""
    classes = _classes(model, "xgboost")
    if "Booster" in classes:
        return json.loads(model.save_config())["learner"]["objective"]["name"]
    return model.objective if "XGBModel" in classes else None


def _classes(model: Any, library: str) -> list[str]:
    return [each.__name__ for each in type(model).__mro__ if library_of(each) == library]


def library_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def weight_request(owner: Any, method: str, alias: Any = True) -> Any:
    """Ask scikit-learn's metadata routing to pass any `sample_weight` to this method."""
    from sklearn.utils.metadata_routing import MetadataRequest

    request = MetadataRequest(owner=type(owner).__name__)
    getattr(request, method).add_request(param="sample_weight", alias=alias)
    return request


def estimator_tags() -> Any:
    from sklearn.utils import Tags, TargetTags

    return Tags(estimator_type=None, target_tags=TargetTags(required=True))


def _pandas_frame(X: Any) -> Any:
    """With rows numbered from 0, and text for column names."""
    import pandas as pd

    if isinstance(X, pd.DataFrame):
        frame = X.reset_index(drop=True)
    elif named := columns.named_columns(X, "X"):
        frame = pd.DataFrame({name: columns.to_numpy(each) for name, each in named.items()})
    else:
        frame = pd.DataFrame(np.asarray(X)).add_prefix("x")
    return frame
