"""Fit every model on many training sets, wherever joblib is set to run them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import joblib
import numpy as np

from survroc._base.threads import with_progress
from survroc._base.types import Floats
from survroc._data.curves import ROUNDING, Curves, stacked
from survroc._data.features import take
from survroc._data.models import current_settings, fit, gives_time, predict, weight_argument
from survroc._data.predictions import HeldOut, checked_curves, ranking
from survroc._data.surv import Surv
from survroc._workflows.validation.splits import Plan, Split


class Predicted(NamedTuple):
    """By model: scores in one column or in one for each horizon, and curves if risks are wanted.

    `negated` names the models that predicted times, and `failures` says why a model is missing.
    """

    scores: dict[str, Floats]
    curves: dict[str, Curves]
    negated: list[str]
    failures: dict[str, str]

    def given(self, reads: str, held_out: HeldOut | None = None) -> dict[str, Any]:
        """For a measure of "scores", of "risks", or of "curves" wherever a model has them."""
        scores = {n: each[:, 0] if each.shape[1] == 1 else each for n, each in self.scores.items()}
        found: dict[str, Any] = {} if reads == "risks" else scores
        found |= {} if reads == "scores" else self.curves
        return {name: held_out.mark(each) if held_out else each for name, each in found.items()}

    def of(self, names: Collection[str]) -> "Predicted":
        return self._replace(
            scores={name: each for name, each in self.scores.items() if name in names},
            curves={name: each for name, each in self.curves.items() if name in names},
        )

    def at(self, horizons: Floats) -> "Predicted":
        """With curves reduced to their risks at the horizons, which take less room."""
        risks = {name: each.risk_at(horizons) for name, each in self.curves.items()}
        return self._replace(scores=self.scores | risks, curves={})


@dataclass(frozen=True)
class Refitter:
    """All that a worker needs. `surv` is the outcome as the models are to see it.

    With a `grid`, curves are kept at those times.
    """

    models: dict[str, Any]
    X: Any
    surv: Surv
    weights: Floats | None
    horizons: Floats
    grid: Floats | None
    n_jobs: int | None
    settings: Any = field(default_factory=current_settings)

    def run(self, splits: Iterable[Split], count: int, label: str) -> Iterator[Predicted]:
        """The predictions for the test rows of each split, in the order of the splits."""
        # The data ride inside each task. As arguments, Dask would scatter them to a worker,
        # and could not recompute them if that worker were lost.
        tasks: Iterable[Any] = (partial(self._refit, split) for split in splits)
        streams = joblib.parallel.get_active_backend()[0].supports_return_generator
        if not streams:  # That is multiprocessing, whose plain pickle also refuses lambdas.
            tasks = (joblib.wrap_non_picklable_objects(task, False) for task in tasks)
        parallel = joblib.Parallel(self.n_jobs, return_as="generator" if streams else "list")
        return with_progress(parallel(joblib.delayed(task)() for task in tasks), count, label)

    def _refit(self, split: Split) -> Predicted:
        found = Predicted({}, {}, [], {})
        for name in self.models:
            try:
                with self.settings():
                    self._add(found, name, split)
            except Exception as error:
                if not (split.may_fail and isinstance(error, ValueError | ArithmeticError)):
                    error.add_note(
                        f"The model {name!r} raised this in {split.label}. "
                        "Any row numbers count within the rows that it was given there."
                    )
                    raise
                found.failures[name] = str(error)
        return found

    def _add(self, found: Predicted, name: str, split: Split) -> None:
        model, train, weights = self.models[name], split.train, None
        if self.weights is not None:
            train = train[self.weights[train] > 0]
            weights = self.weights[train] if weight_argument(model) else None
        features = np.arange(len(self.surv)) if split.shuffle is None else split.shuffle
        X, new = take(self.X, features[train]), take(self.X, features[split.test])
        fitted = fit(model, X, self.surv[train], weights=weights, curves=self.grid is not None)
        answer = predict(fitted, new, times=self.horizons if self.grid is None else self.grid)
        tested = self.surv[split.test]
        scores = found.scores[name] = ranking(answer, tested, self.horizons)
        if not isinstance(answer, Curves) and gives_time(fitted):
            found.negated.append(name)
        if self.grid is None:
            return
        if isinstance(answer, Curves):
            curves = checked_curves(answer, "predictions", tested, self.horizons, as_risks=True)
            found.curves[name] = curves._thinned(self.grid)._with(index=None)
        elif scores.shape[1] == len(self.horizons) and np.abs(scores - 0.5).max() <= 0.5 + ROUNDING:
            times, first = np.unique(self.horizons, return_index=True)
            # Each horizon may have a model of its own, so these risks need not rise with time.
            found.curves[name] = Curves._computed(times, scores[:, first].clip(0, 1))


def out_of_fold(refits: Iterator[Predicted], plan: Plan) -> list[Predicted]:
    """Take the refits of a plan's folds, and put each repeat's together in the caller's rows."""
    repeats = []
    for labels in plan.folds:
        folds = list(islice(refits, labels.max() + 1))
        # Each fold's rows come in rising order. NumPy sorts 16-bit integers in linear time.
        rows, found = np.empty(len(labels), np.intp), Predicted({}, {}, [], {})
        rows[labels.astype(np.uint16).argsort(kind="stable")] = np.arange(len(labels))
        for name in (name for name in folds[0].scores if all(name in f.scores for f in folds)):
            found.scores[name] = np.concatenate([each.scores[name] for each in folds])[rows]
            if all(name in each.curves for each in folds):
                found.curves[name] = stacked([each.curves[name] for each in folds])[rows]
        repeats.append(found)
    return repeats
