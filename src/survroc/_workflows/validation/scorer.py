"""A scorer for scikit-learn's model selection, and for xgboost's early stopping."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from survroc._api.prepare import Options, specify
from survroc._base.types import Array, Floats
from survroc._data import columns, durations
from survroc._data.adapters import XGBOOST_COX, weight_request, xgboost_objective
from survroc._data.curves import Curves
from survroc._data.models import FittedModel, final_model, predict
from survroc._data.predictions import ranking
from survroc._data.subjects import read_horizons
from survroc._data.surv import Surv, as_surv
from survroc._weights.cases import Cumulative, Incident, require_cumulative
from survroc._workflows.validation.measures import CRITERIA

_BY_ROW = ("weights", "cluster", "folds", "groups", "within", "by")


def scorer(
    times: Any,
    *,
    metric: str = "auc",
    method: str = "uno",
    cases: Cumulative | Incident | None = None,
    controls: str | None = None,
    censoring: Any = None,
    **refused: Any,
) -> "Scorer":
    """A `scoring=` for GridSearchCV, cross_val_score and their like. Higher is better.

    The score is the plain mean over `times`. A fold in which any horizon is undefined raises
    ValueError, which scikit-learn turns into its `error_score`, so that a mean never runs over
    fewer horizons than were asked for.

    It also serves as the `eval_metric` of an XGBRegressor with `survival:cox`. xgboost minimises
    such a metric, so there it gives 1 − the score.

    Parameters
    ----------
    times : number or sequence
        The horizons. For concordance they are values of `tau`, and None counts all events.
    metric : {"auc", "concordance", "brier"}
        The Brier score is negated, and needs a model that predicts survival curves.
    method : {"uno", "harrell"}
        For concordance.
    cases, controls
        As for `auc`.
    censoring : censoring model
        Fitted on each test fold. It cannot hold strata or covariates, as a scorer is not told
        which rows it is given.

    Returns
    -------
    callable
        `scorer(model, X, y)`, for any model that `predict` takes. It uses any `sample_weight`.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> X, y = gbsg[["nodes"]], sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> round(sr.scorer(730)(sr.CoxPH().fit(y, X), X, y), 3)
    0.673
    """
    for name in refused:
        if name in _BY_ROW:
            raise _not_aligned(f"`{name}` has a value for each row")
        raise TypeError(f"`scorer` has no argument `{name}`.")
    columns.one_of(metric, "metric", ("auc", "concordance", "brier"))
    columns.one_of(method, "method", ("uno", "harrell") if metric == "concordance" else ("uno",))
    horizons = None if times is None and metric == "concordance" else _read_times(times)
    options = Options(cases=cases, controls=controls, censoring=censoring, inference=None)
    if specify(options).censoring._traits.columns:
        raise _not_aligned("`censoring` holds a value for each row")
    if metric != "auc":
        require_cumulative(cases, f"The metric {metric!r}", controls)
    if method == "harrell" and censoring is not None:
        raise ValueError("Harrell's C uses no `censoring` model. Leave it out, or use Uno's.")
    return Scorer(horizons, metric, method, options)


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    times: Array | None
    metric: str
    method: str
    _options: Options
    _weight_alias: Any = True

    @property
    def __name__(self) -> str:
        """xgboost's log shows this name. It would maximise one that began with "auc"."""
        return f"one_minus_{self.metric}"

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        if y is None and isinstance(estimator, np.ndarray):  # xgboost gives labels and predictions.
            return 1 - self._score(X, _from_signed_times(estimator), sample_weight)
        signed = xgboost_objective(final_model(estimator)) == XGBOOST_COX
        surv = _from_signed_times(y) if signed else as_surv(y)
        # Keeping only the horizons saves memory, but the model may count them in another unit.
        kept = surv.in_own_unit(self.times) if surv.unit is None else None
        if self.metric != "brier" and not isinstance(estimator, FittedModel):
            estimator = FittedModel(estimator, surv, _wants_curves=False)
        return self._score(predict(estimator, X, times=kept), surv, sample_weight)

    def _score(self, predicted: Curves | Floats, surv: Surv, weights: Any) -> float:
        if self.metric == "brier" and not isinstance(predicted, Curves):
            raise TypeError(
                "The Brier score needs probabilities, but this model predicts no survival curves. "
                "Use one that does, such as Coxnet with `fit_baseline_model=True`, or "
                '`metric="auc"`.'
            )
        if self.times is not None and self.metric != "brier":
            predicted = ranking(predicted, surv, surv.in_own_unit(self.times))
        elif self.times is None and isinstance(predicted, Curves):
            # A linear predictor ranks subjects past the end of the curves too.
            predicted = predicted if predicted._predictor is None else predicted._predictor
        measure = CRITERIA["harrell" if self.method == "harrell" else self.metric].function
        result = measure(surv, predicted, self.times, weights=weights, **self._options)
        for h in np.flatnonzero(np.isnan(result.estimate[0])):
            raise ValueError(
                f"In this fold, the {result.measure} at {result.times[h]:g} is "
                f"{result.note[0, h]}. Choose `times` that every fold supports, or use fewer "
                "folds, stratified by event."
            )
        return float(result.estimate.mean()) * (-1 if self.metric == "brier" else 1)

    def get_metadata_routing(self) -> Any:
        return weight_request(self, "score", self._weight_alias)

    def set_score_request(self, *, sample_weight: Any = True) -> Self:
        """A copy that takes weights under another name or, with False, not at all."""
        return replace(self, _weight_alias=sample_weight)

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of each scorer in a dict, when a search is given weights."""
        return True

    def __repr__(self) -> str:
        times = None if self.times is None else self.times.tolist()
        given = {name: value for name, value in self._options.items() if value is not None}
        if self.metric == "concordance":
            given["method"] = self.method
        others = "".join(f", {name}={value!r}" for name, value in given.items())
        return f"scorer({times}, metric={self.metric!r}{others})"


def _read_times(times: Any) -> Array:
    """Timedeltas are checked but kept, since their unit is not known until an outcome comes."""
    given = columns.as_array(columns.listed(times), "times")
    numbers = read_horizons(durations.in_unit(given, "times", "days"))
    return given.astype("m8[us]") if columns.kind_of(given) == "timedeltas" else numbers


def _from_signed_times(y: Any) -> Surv:
    """xgboost's Cox objective takes the times of the censored as negative."""
    if isinstance(y, Surv) or (signed := np.asarray(y)).dtype.names:
        return as_surv(y)
    return Surv.right(np.abs(signed), signed > 0)


def _not_aligned(what: str) -> ValueError:
    return ValueError(
        f"{what}, but a scorer is not told which rows are in a fold. Leave it out, or use "
        "`cross_validate`. Weights can go to a search as `fit(X, y, sample_weight=...)`."
    )
