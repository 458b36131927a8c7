"""Parts of one analysis. They share its sort orders and its censoring model, so they agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores, ScoreSet
from survroc._hazards.censoring import Censoring, Fitted, Fitter
from survroc._inference.analysis import Analysis
from survroc._weights.cases import Cases
from survroc._weights.study import Study


@dataclass(frozen=True)
class _ModelOf(Censoring):
    """The censoring model of a whole study, which may use scores that a part leaves out."""

    study: Study

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        return self._fit

    def _fit(self, scores: Scores, weight: Floats) -> Fitted:
        study = self.study if weight is self.study.weight else self.study.reweighted(weight)
        return study.weighting(0).censoring


def view(
    whole: Analysis,
    times: Any,
    names: Sequence[str] | None = None,
    *,
    cases: Cases | None = None,
    censoring: Censoring | None = None,
) -> Analysis:
    """The analysis of some scores at some horizons. Other `cases` bring their own controls."""
    study = whole.study
    scores = study.scores.at(0)
    if names is not None:
        rows = [scores.names.index(name) for name in names]
        one = len(rows) == 1
        scores = scores.each[rows[0]] if one else Scores(tuple(names), scores.values[rows])
    part = Study(
        study.cohort,
        ScoreSet((scores,)),
        np.array(times, float, ndmin=1),
        cases or study.cases,
        None if cases else study.controls,
        censoring or _ModelOf(study),
    )
    return Analysis(part, whole.inference, whole.level, whole.n_jobs)
