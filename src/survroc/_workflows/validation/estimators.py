"""The conventions of scikit-learn and scikit-survival, which the rest need not know."""

from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from inspect import signature
from typing import Any, TypeVar

from survroc._base.types import Floats
from survroc._data.surv import Surv

T = TypeVar("T")

# Where searches, stacks and scikit-survival's scoring wrappers keep the model that predicts.
_INNER = ("best_estimator_", "final_estimator_", "estimator_")


class Template:
    """An unfitted, seeded copy of an estimator, from which every fit starts."""

    def __init__(self, estimator: Any, seed: int) -> None:
        # scikit-learn's settings are per thread, so workers would otherwise not see them.
        self._settings = {}
        if hasattr(estimator, "get_params"):
            self._settings = _sklearn().get_config()
            estimator = _sklearn().clone(estimator)
        self._estimator = seeded(estimator, seed)
        self.weight_argument = _weight_argument(estimator)
        if self.weight_argument and self._settings.get("enable_metadata_routing"):
            self.weight_argument = "sample_weight"

    def settings(self) -> AbstractContextManager[Any]:
        return _sklearn().config_context(**self._settings) if self._settings else nullcontext()

    def fitted(self, X: Any, surv: Surv, weights: Floats | None) -> Any:
        estimator = deepcopy(self._estimator)
        extra = {} if weights is None else {self.weight_argument: weights}
        estimator.fit(X, surv.to_sksurv(), **extra)
        return estimator


def predicts_time(fitted: Any) -> bool:
    """Whether `predict` gives a survival time, where higher means lower risk."""
    if hasattr(fitted, "_predict_risk_score"):
        return not fitted._predict_risk_score
    if hasattr(fitted, "steps"):
        return predicts_time(fitted.steps[-1][1])
    inner = next((getattr(fitted, name) for name in _INNER if hasattr(fitted, name)), None)
    return inner is not None and predicts_time(inner)


def seeded(original: T, seed: int) -> T:
    """A copy in which every `random_state` that was None is set, inner splitters' included."""
    copy = deepcopy(original)
    parts: list[Any] = [copy]
    while parts:
        part = parts.pop()
        if isinstance(part, type):
            continue
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed % 2**32
        if hasattr(part, "get_params"):
            parts += part.get_params(deep=False).values()
        elif isinstance(part, dict | list | tuple):
            parts += part.values() if isinstance(part, dict) else part
    return copy


def _weight_argument(estimator: Any) -> str:
    """The keyword under which `fit` takes sampling weights, or "" if it names none."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        inner = _weight_argument(last)
        return inner and f"{name}__{inner}"
    fit = getattr(estimator, "fit", None)
    return "sample_weight" if fit and "sample_weight" in signature(fit).parameters else ""


def _sklearn() -> Any:
    try:
        import sklearn
    except ImportError as error:
        raise ImportError(
            'Cloning an estimator needs scikit-learn: `pip install "survroc[sklearn]"`.'
        ) from error
    return sklearn
