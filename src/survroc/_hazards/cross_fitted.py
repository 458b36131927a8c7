"""Censoring weights from a scikit-survival estimator, predicted out of fold."""

from copy import deepcopy
from functools import partial
from inspect import signature
from typing import Any, Self

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores
from survroc._data.subjects import Subjects
from survroc._data.surv import CENSORED, Surv
from survroc._hazards.censoring import Censoring, Fitter, InverseChance, refuse_delayed_entry
from survroc._hazards.predictors import Predictors

# G is kept at the horizons and at up to this many censoring times, which concordance reads.
_GRID = 256
_ROWS_PER_PREDICTION = 2_000


class CrossFitted(Censoring):
    """Censoring modelled by a scikit-survival estimator, such as a random survival forest.

    Each subject's G comes from a fit that left the subject (and its cluster) out, because a
    flexible model would otherwise remember who was censored. Influence-function errors hold G
    fixed, and `Bootstrap` refits it. Give a forest large leaves, since noise in G biases 1 / G.

    Parameters
    ----------
    estimator
        Anything with `fit(X, y)` and `predict_survival_function(X)`. It is copied, not changed.
        Its own `random_state` is set from `seed` if it has none.
    covariates : frame, dict, matrix or column, optional
    include_scores : bool
        Whether the scores are covariates too, through the normal scores of their ranks.
    folds : int
    seed : int
    """

    _regresses = True
    _whole_follow_up = False
    _predictors: Predictors

    def __init__(
        self,
        estimator: Any,
        covariates: Any = None,
        include_scores: bool = True,
        *,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        if not hasattr(estimator, "predict_survival_function"):
            raise TypeError(
                f"`estimator` ({type(estimator).__name__}) has no `predict_survival_function`. "
                "Use one that has, such as scikit-survival's RandomSurvivalForest."
            )
        self._covariates = covariates
        self._uses_scores = columns.flag(include_scores, "include_scores")
        self._folds = columns.whole_number(folds, "folds", 2)
        self._seed = columns.whole_number(seed, "seed", 0)
        self._estimator = deepcopy(estimator)
        if getattr(estimator, "random_state", 0) is None:
            self._estimator.random_state = seed

    def _read(self, subjects: Subjects) -> Self:
        read = super()._read(subjects)
        read._predictors = Predictors(subjects, self._covariates, self._uses_scores)
        return read

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        refuse_delayed_entry(cohort)
        predictors = self._predictors.of(cohort)
        unit = cohort.cluster.codes if cohort.cluster else np.arange(cohort.size)
        fold = np.random.default_rng(self._seed).permutation(unit.max() + 1)[unit] % self._folds
        return partial(_CrossFit, self._estimator, cohort, predictors, fold, times)


class _CrossFit(InverseChance):
    refitted = True

    def __init__(
        self,
        estimator: Any,
        cohort: Cohort,
        predictors: Predictors,
        fold: Array,
        times: Floats,
        scores: Scores,
        weight: Floats,
    ) -> None:
        x, _ = predictors.beside(scores, weight)
        self.cohort, self.weight = cohort, weight
        self.description = f"{type(estimator).__name__}, cross-fitted in {fold.max() + 1} folds"
        censored = cohort.status == CENSORED
        self._censorings = np.unique(cohort.time[censored])
        # The estimator's clock ticks once per censoring time. An event is put at the tick before
        # its own time, so that it leaves the risk set before a censoring tied with it.
        tick = 1 + self._censorings.searchsorted(cohort.time) + censored
        before = tick - censored
        spread = np.linspace(1, len(self._censorings) + 1, _GRID).astype(np.intp)
        self._grid = np.union1d(spread, self._tick(times))
        outcome = Surv.right(tick, censored).to_sksurv()

        self.observed_at_exit = np.ones(cohort.size)
        self._table = np.ones((len(self._grid), cohort.size))
        for held_out in np.unique(fold):
            train = np.flatnonzero((fold != held_out) & (weight > 0))
            if not censored[train].any():
                continue
            model = _fitted(estimator, x[train], outcome[train], weight[train])
            test = np.flatnonzero(fold == held_out)
            for rows in np.array_split(test, 1 + len(test) // _ROWS_PER_PREDICTION):
                for row, curve in zip(rows, model.predict_survival_function(x[rows]), strict=True):
                    steps = np.append(1.0, curve.y)
                    self.observed_at_exit[row] = steps[curve.x.searchsorted(before[row], "right")]
                    self._table[:, row] = steps[curve.x.searchsorted(self._grid, "right")]

    def observed(self, horizon: float) -> Floats:
        place = self._grid.searchsorted(self._tick(horizon), "right") - 1
        return np.asarray(self._table[None, place])

    def _tick(self, times: Floats | float) -> Array:
        return np.asarray(1 + self._censorings.searchsorted(times, "right"))


def _fitted(estimator: Any, x: Floats, outcome: Array, weight: Floats) -> Any:
    model = deepcopy(estimator)
    if np.array_equal(weight, weight.round()):
        rows = np.arange(len(x)).repeat(weight.astype(np.intp))
        model.fit(x[rows], outcome[rows])
    elif "sample_weight" in signature(model.fit).parameters:
        model.fit(x, outcome, sample_weight=weight / weight.mean())
    else:
        raise TypeError(
            f"{type(model).__name__} takes no `sample_weight`, so it cannot use `weights`. "
            "Use an estimator that does, or `CoxCensoring`."
        )
    return model
