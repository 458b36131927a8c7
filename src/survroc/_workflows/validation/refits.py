"""Fit every model on many training sets, wherever joblib is set to run them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import joblib
import numpy as np

from survroc._base.threads import with_progress
from survroc._base.types import Array, Floats
from survroc._data.features import take
from survroc._data.surv import COMPETING, Surv
from survroc._workflows.validation.models import Model, Prediction, Request, check_shape


class Split(NamedTuple):
    """Positions in the caller's rows. If the split `may_fail`, a failure is kept, not raised."""

    train: Array
    test: Array
    label: str
    may_fail: bool = False


class Refit(NamedTuple):
    """By model name: the predictions for the `test` rows, or why there are none."""

    test: Array
    predictions: dict[str, Prediction]
    failures: dict[str, str]


@dataclass(frozen=True)
class Refitter:
    """All that a worker needs. `surv` is the outcome as the models are to see it."""

    models: dict[str, Model]
    X: Any
    surv: Surv
    weights: Floats | None
    request: Request

    def __post_init__(self) -> None:
        for name, model in self.models.items():
            if not model.takes_competing_events and (self.surv.status == COMPETING).any():
                raise ValueError(
                    f"`surv` has competing events, which the model {name!r} would take for "
                    "censorings. Pass `cause_specific=True` to fit it that way while the AUC still "
                    "counts them as competing, or use `CoxPH` or a function that models them."
                )
            if not model.takes_entry and self.surv.entry is not None:
                raise ValueError(
                    f"`surv` has delayed entry, which the model {name!r} would ignore. "
                    "Use `CoxPH`, a lifelines model, or a function that reads `surv.entry`."
                )

    def run(
        self, splits: Iterable[Split], count: int, n_jobs: int | None, label: str | None
    ) -> Iterator[Refit]:
        """The refits, in the order of the splits."""
        # The data ride inside each task. As arguments, Dask would scatter them to a worker,
        # and could not recompute them if that worker were lost.
        tasks: Iterable[Any] = (partial(self._refit, split) for split in splits)
        streams = joblib.parallel.get_active_backend()[0].supports_return_generator
        if not streams:  # That is multiprocessing, whose plain pickle also refuses lambdas.
            tasks = (joblib.wrap_non_picklable_objects(task, False) for task in tasks)
        parallel = joblib.Parallel(n_jobs, return_as="generator" if streams else "list")
        return with_progress(parallel(joblib.delayed(task)() for task in tasks), count, label)

    def _refit(self, split: Split) -> Refit:
        refit = Refit(split.test, {}, {})
        for name, model in self.models.items() if len(split.test) else ():
            try:
                refit.predictions[name] = self._predict(model, split.train, split.test)
            except Exception as error:
                if not (split.may_fail and isinstance(error, ValueError | ArithmeticError)):
                    error.add_note(
                        f"The model {name!r} raised this in {split.label}. "
                        "Any row numbers count within the rows that it was given there."
                    )
                    raise
                refit.failures[name] = str(error)
        return refit

    def _predict(self, model: Model, train: Array, test: Array) -> Prediction:
        weights = None
        if self.weights is not None:
            train = train[self.weights[train] > 0]
            # With mean 1, the unit of the weights does not change the strength of a penalty.
            if model.takes_weights:
                weights = self.weights[train] / np.mean(self.weights[train])
        X, new = take(self.X, train), take(self.X, test)
        found = model.fit_predict(X, self.surv[train], weights, new, self.request)
        scores = check_shape(found.scores, len(test), len(self.request.horizons))
        return found._replace(scores=scores)
