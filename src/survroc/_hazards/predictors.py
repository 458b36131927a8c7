"""The columns that a censoring model conditions on: covariates first, then the scores."""

from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding
from survroc._data.scores import Scores


class Predictors:
    """Covariates, encoded once and in time order. Scores join later, as they vary by horizon."""

    def __init__(
        self, cohort: Cohort, covariates: Any, uses_scores: bool, encoding: Encoding | None = None
    ) -> None:
        if covariates is None and not uses_scores:
            raise ValueError(
                "The censoring model has no `covariates` and leaves out the scores. "
                "Give it covariates, or use `KaplanMeier()`."
            )
        self._uses_scores, self.encoding = uses_scores, encoding
        self._x: Floats = np.empty((cohort.size, 0))
        if covariates is not None:
            cohort.origin.check_order(covariates, "covariates")
            self.encoding = encoding or Encoding.learn(covariates, "covariates")
            self._x = self.encoding.matrix(covariates, "covariates", cohort.size)[cohort.order]

    def beside(self, scores: Scores | None) -> tuple[Floats, list[str]]:
        """The matrix, with the scores if the model includes them, and a name for each column.

        Levels go by their covariate's name: they may be ids, and results are passed around.
        """
        names = self.encoding.sources if self.encoding else []
        if scores is None or not self._uses_scores:
            return self._x, names
        limits.COVARIATES.check(len(names) + len(scores.names))
        names += [f"{name} (score)" if name in names else name for name in scores.names]
        return np.concatenate([self._x, scores.values.T], axis=1), names
