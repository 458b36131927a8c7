"""Censoring weights from any survival model, predicted out of fold."""

from functools import partial
from typing import Any

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data import columns, models
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.scores import Scores
from survroc._data.surv import CENSORED, Surv
from survroc._hazards.censoring import Fitter, InverseChance
from survroc._hazards.predictors import OnCovariates

# G is kept at the horizons and at up to this many censoring times, which concordance reads.
_GRID = 256
_ROWS_PER_PREDICTION = 2_000


class CrossFitted(OnCovariates):
    """Censoring modelled by any survival model, such as a random survival forest.

    Each subject's G comes from a fit that left the subject (and its cluster) out, because a
    flexible model would otherwise remember who was censored. Influence-function errors hold G
    fixed, and `Bootstrap` refits it. Give a forest large leaves, since noise in G biases 1 / G.

    Parameters
    ----------
    estimator
        A model with survival curves, as `cross_validate` takes them. It is copied, not changed.
        Every `random_state` in it that is None is set from `seed`.
    covariates : frame, dict, matrix or column, optional
    include_scores : bool
        Whether the scores are covariates too, through the normal scores of their ranks.
    folds : int
    seed : int
    """

    def __init__(
        self,
        estimator: Any,
        covariates: Any = None,
        include_scores: bool = True,
        *,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        self._covariates = covariates
        self._include_scores = columns.flag(include_scores, "include_scores")
        self._folds = columns.whole_number(folds, "folds", 2)
        self._seed = columns.whole_number(seed, "seed", 0)
        self._estimator = models.unfitted(estimator, self._seed, "estimator")
        self._settings = models.current_settings()

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        return partial(_CrossFit, self, cohort, times)


class _CrossFit(InverseChance):
    marginal = False
    fixed = refitted = True

    def __init__(
        self, given: CrossFitted, cohort: Cohort, times: Floats, scores: Scores, weight: Floats
    ) -> None:
        x, _ = given._design(cohort, scores, weight)
        self.cohort, self.weight, self._name = cohort, weight, models.name_of(given._estimator)
        unit = cohort.cluster.codes if cohort.cluster else np.arange(cohort.size)
        fold = np.random.default_rng(given._seed).permutation(unit.max() + 1)[unit] % given._folds
        self.description = f"{self._name}, cross-fitted in {fold.max() + 1} folds"
        censored = cohort.status == CENSORED
        self._censorings = np.unique(cohort.time[censored])
        # The estimator's clock ticks once per censoring time. An event is put at the tick before
        # its own time, so that it leaves the risk set before a censoring tied with it.
        tick = 1 + self._censorings.searchsorted(cohort.time) + censored
        before = tick - censored
        spread = np.linspace(1, len(self._censorings) + 1, _GRID).astype(np.intp)
        self._grid = np.union1d(spread, self._tick(times))
        outcome = Surv.right(tick, censored)

        self.observed_at_exit = np.ones(cohort.size)
        self._table = np.ones((len(self._grid), cohort.size))
        for held_out in np.unique(fold):
            train = np.flatnonzero((fold != held_out) & (weight > 0))
            if not censored[train].any():
                continue
            test = np.flatnonzero(fold == held_out)
            with given._settings():
                model = _fitted(given._estimator, x[train], outcome[train], weight[train])
                for rows in np.array_split(test, 1 + len(test) // _ROWS_PER_PREDICTION):
                    self._fill(rows, before[rows], model, x[rows])

    def _fill(self, rows: Array, exits: Array, model: models.FittedModel, x: Floats) -> None:
        curves = models.predict(model, x)
        if not isinstance(curves, Curves):
            raise TypeError(
                f"`estimator` ({self._name}) predicts no survival curves. "
                "Pass a model that does, such as scikit-survival's `RandomSurvivalForest()`."
            )
        # After the last follow-up among the training rows, G keeps its last value.
        end = curves.times[-1]
        self.observed_at_exit[rows] = 1 - curves._at(np.minimum(exits, end), np.arange(len(rows)))
        self._table[:, rows] = 1 - curves.risk_at(np.minimum(self._grid, end)).T

    def observed(self, horizon: float) -> Floats:
        place = self._grid.searchsorted(self._tick(horizon), "right") - 1
        return np.asarray(self._table[None, place])

    def _tick(self, times: Floats | float) -> Array:
        return np.asarray(1 + self._censorings.searchsorted(times, "right"))


def _fitted(model: Any, x: Floats, outcome: Surv, weight: Floats) -> models.FittedModel:
    if np.array_equal(weight, weight.round()):
        rows = np.arange(len(x)).repeat(weight.astype(np.intp))
        return models.fit(model, x[rows], outcome[rows])
    return models.fit(model, x, outcome, weights=weight)
