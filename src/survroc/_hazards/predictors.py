"""The columns that a regression on censoring uses: covariates first, then the scores by rank."""

from typing import Any, Literal, Self

import numpy as np
import scipy

from survroc._base import limits
from survroc._base.compiled import kernel
from survroc._base.messages import bad_value
from survroc._base.types import Floats, Rows
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding
from survroc._data.scores import Scores
from survroc._data.subjects import Subjects
from survroc._hazards.censoring import Censoring, Traits

_LEAST_SHARE = 1e-12


class OnCovariates(Censoring):
    """A censoring model that may have covariates. Unless it says otherwise, it is a regression."""

    _covariates: Any
    _include_scores: bool
    _encoding: Encoding | None = None  # A model fitted elsewhere keeps that of its training.
    _matrix: Floats

    @property
    def _traits(self) -> Traits:
        scores: Literal["together", "ignored"] = "together" if self._include_scores else "ignored"
        columns = self._strata is not None or self._covariates is not None
        return Traits(
            scores, "regression", columns, landmarks=True, delayed_entry=False, any_time=True
        )

    def _read(self, subjects: Subjects) -> Self:
        read, covariates = super()._read(subjects), self._covariates
        if covariates is not None:
            subjects.time_column.check_order(covariates, "covariates")
            read._encoding = self._encoding or Encoding(covariates, "covariates")
            read._matrix = read._encoding.matrix(covariates, "covariates", subjects.size)
        elif not self._traits.uses_scores:
            raise bad_value(
                "The censoring model has no {@covariates} and leaves out the scores. "
                "Give it covariates, or use Kaplan–Meier."
            )
        return read

    def _covariates_of(self, cohort: Cohort) -> Scores:
        """A row for each encoded column, in time order.

        Levels go by their covariate's name: they may be ids, and results are passed around.
        """
        if self._encoding is None:
            return Scores((), np.empty((0, cohort.size)))
        return Scores(tuple(self._encoding.sources), self._matrix.T.take(cohort.order, axis=1))

    def _design(self, cohort: Cohort, scores: Scores, weight: Floats) -> tuple[Floats, list[str]]:
        """Subjects × columns, with the scores last if the model includes them, and their names."""
        covariates = self._covariates_of(cohort)
        names = list(covariates.names)
        if not self._include_scores:
            return covariates.values.T, names
        limits.COVARIATES.check(len(names) + len(scores.names))
        names += [f"{name} (score)" if name in names else name for name in scores.names]
        ranked = [normal_score(scores.quantile(k, weight)) for k in range(len(scores.names))]
        return np.vstack([covariates.values, *ranked]).T, names


def normal_score(quantile: Floats) -> Floats:
    """Unlike a score itself, this is the same for a hazard ratio as for its log, and has no
    outliers. Only a subject without weight can have a quantile of 0 or 1."""
    return np.asarray(scipy.special.ndtri(quantile.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)))


@kernel
def through_quantiles(rank: Rows, weight: Floats, higher: Floats, derivative: Floats) -> None:
    """Turn derivatives in the subjects' quantiles into those in their log weights, in place.

    A subject's weight raises the quantiles above it, and dilutes all of them. `higher` comes as a
    0 for each rank.
    """
    for i in range(len(rank)):
        higher[rank[i]] += derivative[i]
    above = mean = total = 0.0
    for r in range(len(higher) - 1, -1, -1):
        own = higher[r]
        higher[r] = above + own / 2
        above += own
    for i in range(len(rank)):
        derivative[i] = higher[rank[i]]
        mean += weight[i] * derivative[i]
        total += weight[i]
    for i in range(len(rank)):
        derivative[i] = weight[i] / total * (derivative[i] - mean / total)
