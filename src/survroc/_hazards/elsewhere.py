"""A censoring model that was fitted on other subjects."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from survroc._base.messages import bad_value
from survroc._base.types import Array, Floats, shallow_copy
from survroc._data.cohort import Cohort
from survroc._data.covariates import recode
from survroc._data.curves import unit_ratio
from survroc._data.predictions import Predictions
from survroc._data.scores import Scores
from survroc._data.subjects import Subjects
from survroc._hazards.censoring import (
    NO_DELAYED_ENTRY,
    Censoring,
    Fitter,
    InverseChance,
    Steps,
    Tiers,
    Traits,
)

# Some subjects' G, at one time for each or at one for all.
Curve = Callable[[Floats], Floats]


class Pretrained(Censoring):
    """What `fitted_on` returns. `columns` take the place of the model's own in the training.

    The model's fit must have the method `curves`, which gives the `Curve` of other subjects.
    """

    # Each subject's stratum, numbered as in the training. One value may stand for all.
    _stratum: Array = np.zeros(1, np.intp)

    def __init__(
        self, model: Censoring, surv: Any, weights: Any, scores: Any = None, **columns: Any
    ) -> None:
        subjects, no_times = Subjects(surv, weights), np.empty(0)
        trained = shallow_copy(model, **columns)._read(subjects)
        cohort = self._training = Cohort(subjects, horizons=no_times, strata=trained._strata)
        if cohort.entry is not None:
            raise ValueError(NO_DELAYED_ENTRY)
        own = Scores((), np.empty((0, cohort.size)))
        if scores is not None:
            own = Predictions(scores, "scores", subjects, np.zeros(1)).of(cohort).at(0)
        self._fit: Any = trained._bind(cohort, no_times)(own, cohort.weight)
        self._model = shallow_copy(trained, **{name: getattr(model, name) for name in columns})
        self._strata = model._strata

    def __repr__(self) -> str:
        return f"{self._model!r}.fitted_on(...)"

    @property
    def _traits(self) -> Traits:
        return self._model._traits._replace(method="trained", landmarks=False, delayed_entry=False)

    def _read(self, subjects: Subjects) -> Self:
        read = super()._read(subjects)
        read._model = self._model._read(subjects)
        theirs, ours = self._training.surv.unit, subjects.surv.unit
        if unit_ratio(theirs, ours, "censoring") != 1:
            text = (
                "The {@censoring} model was fitted on times in {theirs}, and the outcome is in "
                "{ours}. Give `fitted_on` its times in {ours} too."
            )
            raise bad_value(text, theirs=theirs, ours=ours)
        strata, known = read._strata, self._training.strata
        if strata and known:
            codes = recode(strata.codes, list(strata.levels), list(known.levels), "strata")
            read._stratum = codes if known.count > 1 else codes[:1]
        elif strata or known:
            raise ValueError("Give `strata` both to the model and to `fitted_on`, or to neither.")
        return read

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        return partial(_FittedElsewhere, self, cohort)


class _FittedElsewhere(InverseChance):
    fixed = True
    refitted = False

    def __init__(self, given: Pretrained, cohort: Cohort, scores: Scores, weight: Floats) -> None:
        self.cohort, self.weight, fit = cohort, weight, given._fit
        self.description = f"{fit.description}, fitted on other data"
        self.marginal, self.notes = fit.marginal, fit.notes
        stratum = cohort.take(given._stratum) if len(given._stratum) > 1 else given._stratum
        self._predict: Curve = fit.curves(given._model, cohort, stratum, scores)
        self.observed_at_exit = self._predict(cohort.just_before)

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
