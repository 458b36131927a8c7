"""A censoring model that was fitted on other subjects."""

from collections.abc import Callable

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.covariates import recode
from survroc._data.strata import Strata
from survroc._hazards.censoring import Fitted


class External(Fitted):
    """`predict` gives G for the cohort's subjects, at one time for each or at one for all."""

    def __init__(self, cohort: Cohort, predict: Callable[[Floats], Floats], fit: Fitted) -> None:
        self._predict = predict
        self.description = f"{fit.description}, fitted on other data"
        self.marginal, self.notes = fit.marginal, fit.notes
        self.at_exit = predict(np.nextafter(cohort.time, -np.inf))

    def at(self, horizon: float) -> Floats:
        return self._predict(np.array([horizon]))

    def at_each(self, horizons: Floats) -> Floats:
        return self._predict(horizons)


def stratum_in_training(strata: Strata, training: Strata) -> Array:
    """Each subject's stratum, numbered as in the training data."""
    if strata.grouping and training.grouping:
        codes = recode(strata.codes, strata.grouping.levels, training.grouping.levels, "strata")
        return codes if training.count > 1 else codes[:1]
    if strata.grouping or training.grouping:
        raise ValueError("Give `strata` both to the model and to `fitted_on`, or to neither.")
    return strata.codes
