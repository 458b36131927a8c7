"""A cohort, its scores and its horizons, under one set of definitions."""

from copy import copy
from typing import Any

from survroc._base.types import Floats, lazy
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.scores import ScoreSet
from survroc._hazards.custom import as_censoring
from survroc._weights.cases import Cumulative, as_cases
from survroc._weights.groups import Groups, Weighting


class Study:
    """Checked and sorted once. Only the censoring fit depends on the subject weights."""

    def __init__(
        self,
        cohort: Cohort,
        scores: ScoreSet,
        times: Floats,
        cases: Any = None,
        controls: str | None = None,
        censoring: Any = None,
        case_weight_power: int = 1,
    ) -> None:
        self._power = case_weight_power
        self.cohort, self.scores, self.times, self.weight = cohort, scores, times, cohort.weight
        self.cases = as_cases(cases)._resolve(cohort)
        self.controls = (
            self.cases._default_controls
            if controls is None
            else columns.one_of(controls, "controls", ("non_cases", "event_free"))
        )
        model = as_censoring(censoring)
        self.censoring_uses_scores = model._uses_scores
        self.censoring_regresses = model._regresses
        self._fit = model._bind(cohort, times)

    @property
    def one_censoring_fit(self) -> bool:
        return len(self.scores.layers) == 1 or not self.censoring_uses_scores

    @property
    def controls_share_one_weight(self) -> bool:
        """Whether all horizons can be read off one pass: nested cases, and controls alike in G."""
        return (
            type(self.cases) is Cumulative
            and len(self.scores.layers) == 1
            and self.cohort.folds is None
            and (self.controls == "event_free" or not self.cohort.has_competing)
            and self.weighting(0).censoring.marginal
        )

    def weighting(self, h: int) -> Weighting:
        return self._shared if self.one_censoring_fit else self._weigh(h)

    def groups(self, h: int) -> Groups:
        return Groups(self.weighting(h), float(self.times[h]), self.cases, self.controls)

    def reweighted(self, weight: Floats) -> "Study":
        """The same study with other subject weights, such as a bootstrap replicate's."""
        return self._changed(refit=True, weight=weight)

    def with_scores(self, scores: ScoreSet) -> "Study":
        return self._changed(refit=self.censoring_uses_scores, scores=scores)

    def _changed(self, refit: bool, **changes: object) -> "Study":
        other = copy(self)
        other.__dict__.update(changes)
        if refit:
            other.__dict__.pop("_shared", None)
        return other

    @lazy
    def _shared(self) -> Weighting:
        return self._weigh(0)

    def _weigh(self, h: int) -> Weighting:
        fit = self._fit(self.scores.at(h), self.weight)
        return Weighting(self.cohort, self.weight, fit, self._power)
