"""Fit every model on many training sets, wherever joblib is set to run them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from survroc._base.threads import with_progress
from survroc._base.types import Array, Floats
from survroc._data.features import take
from survroc._data.surv import COMPETING, Surv
from survroc._workflows.validation.models import Model, Request, check_shape


class Split(NamedTuple):
    """Positions in the caller's rows. If the split `may_fail`, a failure is kept, not raised."""

    train: Array
    test: Array
    label: str
    may_fail: bool = False


class Refit(NamedTuple):
    """By model name: the scores of the `test` rows, or why there are none."""

    test: Array
    scores: dict[str, Floats]
    failures: dict[str, str]
    negated: list[str]


@dataclass(frozen=True)
class Refitter:
    """All that a worker needs. `surv` is the outcome as the models are to see it."""

    models: dict[str, Model]
    X: Any
    surv: Surv
    weights: Floats | None
    request: Request

    def __post_init__(self) -> None:
        unable = [name for name, model in self.models.items() if not model.takes_competing_events]
        if unable and (self.surv.status == COMPETING).any():
            raise ValueError(
                f"`surv` has competing events, which the model {unable[0]!r} would take for "
                "censorings. Pass `cause_specific=True` to fit it that way while the AUC still "
                "counts them as competing, or pass a function that models them."
            )

    def run(
        self, splits: Iterable[Split], count: int, n_jobs: int | None, label: str
    ) -> Iterator[Refit]:
        """The refits, in the order of the splits."""
        # The data ride inside each task. As arguments, Dask would scatter them to a worker,
        # and could not recompute them if that worker were lost.
        tasks = (delayed(partial(self._refit, split))() for split in splits)
        return with_progress(Parallel(n_jobs, return_as="generator")(tasks), count, label)

    def _refit(self, split: Split) -> Refit:
        refit = Refit(split.test, {}, {}, [])
        for name in self.models if len(split.test) else ():
            try:
                self._add(refit, name, split.train)
            except Exception as error:
                if not (split.may_fail and isinstance(error, ValueError | ArithmeticError)):
                    error.add_note(
                        f"The model {name!r} raised this in {split.label}. "
                        "Any row numbers count within the rows that it was given there."
                    )
                    raise
                refit.failures[name] = str(error)
        return refit

    def _add(self, refit: Refit, name: str, train: Array) -> None:
        model, weights = self.models[name], None
        if self.weights is not None:
            train = train[self.weights[train] > 0]
            # With mean 1, the unit of the weights does not change the strength of a penalty.
            if model.takes_weights:
                weights = self.weights[train] / np.mean(self.weights[train])
        X, new = take(self.X, train), take(self.X, refit.test)
        prediction = model.fit_predict(X, self.surv[train], weights, new, self.request)
        refit.scores[name] = check_shape(
            prediction.scores, len(refit.test), len(self.request.horizons)
        )
        if prediction.negated:
            refit.negated.append(name)
