"""What each library's models take and give, behind scikit-learn's way to fit and predict.

Libraries are recognised by their classes' modules, so none is imported until it is in use.
"""

import json
import warnings
from copy import deepcopy
from functools import partial
from inspect import signature
from typing import Any, Self

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._data.curves import CURVE_VALUES, Curves, proportional_curves, stacked
from survroc._data.features import columns_of, count_rows, take
from survroc._data.surv import Surv, as_surv

XGBOOST_COX, XGBOOST_AFT = "survival:cox", "survival:aft"
# A library gives each subject a value for every training time, so large cohorts go in blocks.
_ROWS_PER_BLOCK = 2_000
# A smooth curve is read at this many even times, and as many quantiles of the training times.
_SMOOTH_GRID = 500
# A spline's survival may rise by this much and be levelled. More means that the fit has failed.
_MOST_RISE = 0.05
# How formulaic's grammar sets off each kind of factor.
_QUOTED = {"lookup": "`{}`", "python": "{{{}}}", "literal": "{}"}


class Adapter:
    """A model that pipelines and searches can hold in its place. Its parameters are the model's."""

    takes_entry = takes_competing_events = False
    # Whether `curves` holds a value for each subject and time, and not just a formula.
    fills_a_matrix = False
    # Whether `predict` is known to rank the subjects as their curves do, at every time.
    proportional = False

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
        return self.model.predict(X)

    def curves(self, X: Any) -> Curves | None:
        raise NotImplementedError

    def curves_at(self, X: Any, times: Floats | None) -> Curves | None:
        """`curves`, kept only at the `times` if there are any."""
        count = count_rows(X) if self.fills_a_matrix else 0
        blocks = np.split(np.arange(count), range(_ROWS_PER_BLOCK, count, _ROWS_PER_BLOCK))
        parts = []
        for rows in blocks:
            if (part := self.curves(X if len(blocks) == 1 else take(X, rows))) is None:
                return None
            parts.append(part if times is None else part._thinned(times))
            CURVE_VALUES.check(count * len(parts[0].times))
        return stacked(parts)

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
        self.model = self.model._unfitted(same_columns=True).fit(X, surv, weights=weights)
        self.proportional = self.model.competing is None

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.model.__sklearn_clone__())

    def curves(self, X: Any) -> Any:
        return self.model.predict_curves(X)


class _Lifelines(Adapter):
    """lifelines fits on one frame that holds the outcome, and predicts times × subjects."""

    # A Cox model's cumulative baseline hazards, in a frame with a column for each stratum.
    _baseline: Any = None

    def __init__(self, model: Any) -> None:
        self.model, classes = model, _classes(model, "lifelines")
        self._additive = "AalenAdditiveFitter" in classes
        self._time_varying = "CoxTimeVaryingFitter" in classes
        self._breslow = getattr(model, "baseline_estimation_method", None) == "breslow"
        self.takes_entry, self.fills_a_matrix = not self._additive, not self._breslow

    def _fit(self, X: Any, surv: Surv, weights: Any) -> None:
        frame = _pandas_frame(X)
        for name, column in frame.items():
            if np.array_equal(column, surv.time):
                raise ValueError(
                    f"`X` holds the follow-up time, as {name!r}, so the model would be given "
                    "the answer. Drop the outcome's columns from `X`."
                )
        given: dict[str, Any] = {"duration": surv.time, "entry": surv.entry}
        if self._time_varying:
            given = {"stop": surv.time, "start": 0.0 if surv.entry is None else surv.entry}
        given |= {"event": surv.event, "weights": weights}
        outcome = {role: values for role, values in given.items() if values is not None}
        arguments = {f"{role}_col": f"_survroc_{role}" for role in outcome}
        added = {f"_survroc_{role}": values for role, values in outcome.items()}
        with warnings.catch_warnings():  # The warning is about its errors, which are not used.
            warnings.filterwarnings("ignore", "It appears your weights are not integers")
            self.model.fit(frame.assign(**added), **arguments, **self._formulas(frame))
        if self._breslow and surv.entry is not None:  # lifelines' own baseline ignores entry.
            self._baseline = self.model.baseline_cumulative_hazard_.copy()
            stratum, predictor = self._strata(frame), self.predict(frame)
            for k in range(self._baseline.shape[1]):
                own = (stratum == k) * (1.0 if weights is None else weights)
                self._baseline.iloc[:, k] = breslow(surv, own, predictor)

    def _formulas(self, frame: Any) -> dict[str, Any]:
        """The arguments of `fit` that give a model which was fitted before the same terms."""
        mappings = getattr(getattr(self.model, "regressors", None), "mappings", {})
        offered = frame.columns.drop(getattr(self.model, "strata", None) or []).tolist()
        formulas = {name: _formula(each, offered) for name, each in mappings.items()}
        accepted = signature(self.model.fit).parameters
        if "regressors" in accepted and formulas:
            return {"regressors": formulas}
        names = [name for name in ("formula", "ancillary") if name in accepted]
        return dict(zip(names, formulas.values(), strict=False))

    def predict(self, X: Any) -> Any:
        if not (self._breslow or self._time_varying) and (curves := self.curves(X)):
            # The time lost to the event by the end of follow-up.
            return curves.risk[:, :-1] @ np.diff(curves.times)
        return np.asarray(self.model.predict_log_partial_hazard(self._features(X)))

    def curves(self, X: Any) -> Curves | None:
        name = type(self.model).__name__
        if not hasattr(self.model, "event_observed"):
            raise ValueError(f"This {name} is not fitted. Call its `fit` first.")
        if self._time_varying:  # A row's covariates say nothing about those that follow.
            return None
        if self._breslow:
            return self._cox_curves(X)
        grid, features = None, self._features(X)
        if not self._additive:
            even, known = np.linspace(0, 1, _SMOOTH_GRID), self.model.timeline
            grid = np.setdiff1d(np.append(even * max(known), np.quantile(known, even)), 0)
        # A stratified model gives its subjects in the order of their strata.
        frame = self.model.predict_survival_function(features, grid)[np.arange(len(features))]
        # Neither Aalen's model nor a spline keeps its hazard from being negative.
        survival = np.minimum.accumulate(frame.to_numpy().clip(max=1))
        if self._additive:
            return Curves(frame.index, survival=survival.T, interpolate="step")
        if (frame.to_numpy() - survival).max() > _MOST_RISE:
            raise ValueError(
                f"This {name} predicts survival that rises over time, as a spline can where it "
                "has few events. Use fewer knots, or a penalizer."
            )
        return Curves(grid, survival=survival.T, interpolate="linear")

    def _cox_curves(self, X: Any) -> Curves:
        if self._baseline is None and self.model.entry_col:
            raise ValueError(
                "This CoxPHFitter has an `entry_col`, which lifelines' baseline hazard ignores, so "
                "its risks are too low. Fit it with `survroc.fit(CoxPHFitter(), X, surv)`, or use "
                "its `predict_log_partial_hazard(X)` as a score."
            )
        frame = self.model.baseline_cumulative_hazard_ if self._baseline is None else self._baseline
        times, hazards = frame.index.to_numpy(float, copy=True), frame.to_numpy()
        if not self.model.strata:
            return proportional_curves(times, hazards[:, 0], self.predict(X))
        subjects = np.column_stack([self.predict(X), self._strata(self._features(X))])
        return Curves._computed(times, subjects, partial(_stratified_risk, hazards))

    def _strata(self, frame: Any) -> Array:
        """Each row's column in the baseline hazards."""
        stratum, known = np.zeros(len(frame), int), list(self.model.baseline_cumulative_hazard_)
        groups = frame.groupby(self.model.strata, observed=True) if self.model.strata else ()
        for label, rows in groups:
            if label not in known:
                raise ValueError(f"`X` has the stratum {label!r}, which the model never saw.")
            stratum[rows.index] = known.index(label)
        return stratum

    def _features(self, X: Any) -> Any:
        if hasattr(self, "fitted_") or not isinstance(X, np.ndarray):
            return _pandas_frame(X)
        if not (self._breslow or self._time_varying) or self.model.strata:
            raise TypeError(
                f"{type(self.model).__name__} finds its columns by name. Pass `X` as a frame."
            )
        return X


def _formula(terms: Any, offered: list[Any]) -> str | None:
    """A fitted model's list of columns or formulaic terms, as text. None stands for all of `X`."""
    if not isinstance(terms, list):
        quoted = (
            [_QUOTED[f.eval_method.value].format(f.expr) for f in t.factors] for t in terms.formula
        )
        return " + ".join(["0", *map(":".join, quoted)])
    used = [name for name in terms if name != "Intercept"]
    if len(used) == len(offered):
        return None
    if missing := [name for name in used if name not in offered]:
        raise ValueError(
            f"The model was fitted on {missing[0]!r}, which `X` lacks. Pass the same columns, or "
            "a model that is not fitted yet."
        )
    return " + ".join(["1" if "Intercept" in terms else "0", *(f"`{name}`" for name in used)])


def _stratified_risk(hazards: Floats, subjects: Floats, steps: Array) -> Floats:
    predictor, stratum = subjects.T
    hazard = hazards[steps].T[stratum.astype(int)] * np.exp(predictor)[:, None]
    return np.asarray(-np.expm1(-hazard))


def breslow(surv: Surv, weights: Any, predictor: Floats) -> Floats:
    """The cumulative baseline hazard at each of the distinct times of follow-up."""
    times, place = np.unique(surv.time, return_inverse=True)
    weight = np.ones(len(surv)) if weights is None else np.asarray(weights)
    hazard = weight * np.exp(predictor)
    leaving = np.bincount(place, hazard)
    if surv.entry is not None:  # Counted back from the end, a subject is taken out at its entry.
        leaving -= np.bincount(times.searchsorted(surv.entry, "right"), hazard, len(times) + 1)[1:]
    events = np.bincount(place, weight * surv.event)
    return np.cumsum(events / np.where(events > 0, leaving[::-1].cumsum()[::-1], 1))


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
            self._hazard = breslow(surv, weights, self.predict(X))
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

    def curves(self, X: Any) -> Curves | None:
        if self._times is None:
            return None
        if xgboost_objective(self.model) == XGBOOST_COX:
            return proportional_curves(self._times, self._hazard, self.predict(X))
        stated = json.loads(self._booster.save_config())["learner"]["objective"]["aft_loss_param"]
        times = np.append(0, self._times)
        scale = float(stated["aft_loss_distribution_scale"])
        formula = partial(_accelerated_risk, stated["aft_loss_distribution"], scale, times)
        return Curves._computed(times, self.predict(X), formula)._with(interpolate="linear")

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
        return X.reset_index(drop=True)
    return pd.DataFrame({name: columns.to_numpy(each) for name, each in columns_of(X, "X").items()})
