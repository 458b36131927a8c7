"""Censoring models that users bring: their own class, or probabilities made elsewhere."""

from copy import deepcopy
from functools import partial
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.predictions import as_probabilities
from survroc._data.scores import Scores
from survroc._data.subjects import Subjects
from survroc._data.surv import Surv
from survroc._hazards.by_score import ByScore
from survroc._hazards.censoring import Censoring, Fitter, InverseChance, Traits


@runtime_checkable
class CensoringModel(Protocol):
    """The two methods that make any object usable as `censoring=`.

    The object holds its own covariates, with rows in the order of `surv`. It is copied before each
    fit. Influence-function errors hold its G fixed, and `Bootstrap` refits it.
    """

    def fit(self, surv: Surv, weights: Floats) -> object:
        """Fit the model in place. Censorings are the rows with `surv.status == 0`.

        `weights` are sampling weights times bootstrap counts, so some may be 0.
        """

    def survival(self, times: Floats) -> Any:
        """P(C > times[i] | Z_i) for each subject i."""


class CensoringProbabilities(Censoring):
    """Probabilities of being observed that were computed elsewhere. Errors hold them fixed.

    Parameters
    ----------
    at_exit : column
        G(U− | Z): each subject's chance of being observed up to its own follow-up time.
    at_horizons : matrix
        G(t | Z), with one column for each horizon, in the order of `times`.
    """

    _traits = Traits(
        "ignored", "given", columns=True, landmarks=False, delayed_entry=False, any_time=False
    )

    def __init__(self, at_exit: Any, at_horizons: Any) -> None:
        self._at_exit, self._at_horizons = at_exit, at_horizons

    def _read(self, subjects: Subjects) -> Self:
        read = super()._read(subjects)
        read._at_exit = _probabilities(self._at_exit, "at_exit", subjects)
        table = _probabilities(self._at_horizons, "at_horizons", subjects, matrix=True)
        read._at_horizons = table.reshape(subjects.size, -1)
        return read

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        return _Precomputed(self, cohort, times).under


class _Precomputed(InverseChance):
    description = "precomputed probabilities"
    marginal = refitted = False
    fixed = True

    def __init__(self, given: CensoringProbabilities, cohort: Cohort, times: Floats) -> None:
        table = cohort.take(given._at_horizons)
        if table.shape[1] != len(times):
            raise ValueError(
                f"`at_horizons` has {table.shape[1]} columns for {len(times)} horizons. "
                "Pass one column for each horizon."
            )
        self.cohort, self.observed_at_exit = cohort, cohort.take(given._at_exit)
        self._by_horizon: dict[float, Floats] = dict(zip(times, table.T.copy(), strict=True))

    def observed(self, horizon: float) -> Floats:
        if horizon not in self._by_horizon:
            raise ValueError(
                "Concordance needs G at every event time, which `CensoringProbabilities` does "
                "not hold. Pass a censoring model instead."
            )
        return self._by_horizon[horizon][None]


class _UsersModel(Censoring):
    _traits = Traits(
        "ignored", "given", columns=True, landmarks=False, delayed_entry=False, any_time=True
    )

    def __init__(self, model: CensoringModel) -> None:
        self._model = deepcopy(model)

    def __repr__(self) -> str:
        return repr(self._model)

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        return partial(_UsersFit, self._model, cohort)


class _UsersFit(InverseChance):
    marginal = False
    fixed = refitted = True

    def __init__(
        self, model: CensoringModel, cohort: Cohort, scores: Scores, weight: Floats
    ) -> None:
        self._model, self.cohort, self.weight = deepcopy(model), cohort, weight
        self._model.fit(cohort.surv, cohort.in_callers_order(weight))
        self.description = f"user's model ({type(model).__name__})"
        self.observed_at_exit = self._survival(np.nextafter(cohort.surv.time, -np.inf))

    def observed(self, horizon: float) -> Floats:
        return self._survival(np.full(len(self.cohort.surv), horizon))[None]

    def _survival(self, times: Floats) -> Floats:
        given, subjects = self._model.survival(times), self.cohort.subjects
        return self.cohort.take(_probabilities(given, "censoring.survival()", subjects))


def _probabilities(values: Any, name: str, subjects: Subjects, *, matrix: bool = False) -> Floats:
    subjects.time_column.check_order(values, name)
    array = columns.numbers(values, name, subjects.size, matrix=matrix)
    return as_probabilities(array, name, "the probability of still being observed")


def as_censoring(censoring: Any) -> Censoring:
    if censoring is None:
        return ByScore()
    if isinstance(censoring, Censoring):
        return censoring
    if isinstance(censoring, CensoringModel) and not isinstance(censoring, type):
        return _UsersModel(censoring)
    raise TypeError(
        f"`censoring` must be a censoring model, got {censoring!r:.80}. Pass `ByScore()`, "
        "`KaplanMeier()`, `CoxCensoring(covariates)`, "
        "`CrossFitted(estimator, covariates)`, or an object with `fit` and `survival` methods."
    )
