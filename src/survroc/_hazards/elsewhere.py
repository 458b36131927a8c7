"""A censoring model that was fitted on other subjects."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.covariates import recode
from survroc._data.curves import unit_ratio
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._data.subjects import Subjects
from survroc._hazards.censoring import (
    NO_DELAYED_ENTRY,
    Censoring,
    Fitted,
    Fitter,
    InverseChance,
    Steps,
    Tiers,
    Traits,
)


class Pretrained(Censoring):
    """What `fitted_on` returns. It finds each subject's stratum among those of the training."""

    _stratum: Array

    def __init__(self, model: Censoring, training: Cohort) -> None:
        self._model, self._strata, self._training = model, model._strata, training

    def __repr__(self) -> str:
        return f"{self._model!r}.fitted_on(...)"

    @property
    def _traits(self) -> Traits:
        return self._model._traits._replace(method="trained", landmarks=False, delayed_entry=False)

    def _read(self, subjects: Subjects) -> Self:
        read = super()._read(subjects)
        theirs, ours = self._training.surv.unit, subjects.surv.unit
        if unit_ratio(theirs, ours, "censoring") != 1:
            text = (
                "The {@censoring} model was fitted on times in {theirs}, and the outcome is in "
                "{ours}. Give `fitted_on` its times in {ours} too."
            )
            raise ValueError(Message("censoring_in_other_unit", text, theirs=theirs, ours=ours))
        read._stratum = _stratum_in_training(read._strata, self._training.strata)
        return read

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        stratum = cohort.take(self._stratum) if len(self._stratum) > 1 else self._stratum
        return self._fitter(cohort, stratum)

    @abstractmethod
    def _fitter(self, cohort: Cohort, stratum: Array) -> Fitter:
        """`stratum` is in the cohort's order, or is one value for all."""


class FittedElsewhere(InverseChance):
    """`predict` gives G for the cohort's subjects, at one time for each or at one for all."""

    fixed = True
    refitted = False

    def __init__(
        self,
        cohort: Cohort,
        predict: Callable[[Floats], Floats],
        fit: Fitted,
        scores: Scores,
        weight: Floats,
    ) -> None:
        self.cohort, self.weight, self._predict = cohort, weight, predict
        self.description = f"{fit.description}, fitted on other data"
        self.marginal, self.notes = fit.marginal, fit.notes
        self.observed_at_exit = predict(cohort.just_before)

    def observed(self, horizon: float) -> Floats:
        return self._predict(np.array([horizon]))[None]

    @np.errstate(all="ignore")
    def steps(self) -> Steps | None:
        observed = self.observed_at_exit
        if not self.marginal or observed[0] < 1:
            return None
        # Where G reaches 0, the events' own weights are infinite, so the jump does not matter.
        jump = np.nan_to_num(observed[:-1] / observed[1:], nan=1, posinf=1)
        return Steps.of_strata(np.append(jump, 1))

    def tiers(self, horizons: Floats, splits: Array) -> Tiers | None:
        if not self.marginal or self.cohort.strata:
            return None
        closes = np.nextafter(horizons, np.inf) == self.censored_from
        observed = self._predict(np.where(closes, np.nextafter(horizons, -np.inf), horizons))
        return Tiers.single(self.cohort.size, observed)


def training_cohort(surv: Any, weights: Any, strata: Any) -> Cohort:
    subjects = Subjects(surv, weights)
    cohort = Cohort(subjects, horizons=np.empty(0), strata=subjects.factor(strata, "strata"))
    if cohort.entry is not None:
        raise ValueError(NO_DELAYED_ENTRY)
    return cohort


def _stratum_in_training(strata: Factor | None, training: Factor | None) -> Array:
    """Each subject's stratum, numbered as in the training data. One value may stand for all."""
    if strata and training:
        codes = recode(strata.codes, list(strata.levels), list(training.levels), "strata")
        return codes if training.count > 1 else codes[:1]
    if strata or training:
        raise ValueError("Give `strata` both to the model and to `fitted_on`, or to neither.")
    return np.zeros(1, np.intp)
