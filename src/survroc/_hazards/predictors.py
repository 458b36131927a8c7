"""The columns that a regression on censoring uses: covariates first, then the scores by rank."""

from collections.abc import Callable
from copy import copy
from typing import Any, Literal, Self

import numpy as np

from survroc._base import limits
from survroc._base.compiled import kernel
from survroc._base.messages import Message
from survroc._base.types import Floats, Rows
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding
from survroc._data.scores import Scores
from survroc._data.subjects import Subjects
from survroc._hazards.censoring import Censoring, Traits

_LEAST_SHARE = 1e-12


class Predictors:
    """Covariates, encoded once. Scores join later, as they can vary by horizon."""

    def __init__(
        self,
        subjects: Subjects,
        covariates: Any,
        uses_scores: bool,
        encoding: Encoding | None = None,
    ) -> None:
        if covariates is None and not uses_scores:
            text = (
                "The censoring model has no {@covariates} and leaves out the scores. "
                "Give it covariates, or use Kaplan–Meier."
            )
            raise ValueError(Message("no_predictors", text))
        self.uses_scores, self.encoding = uses_scores, encoding
        self.covariates: Floats = np.empty((subjects.size, 0))
        if covariates is not None:
            subjects.time_column.check_order(covariates, "covariates")
            self.encoding = encoding or Encoding.learn(covariates, "covariates")
            self.covariates = self.encoding.matrix(covariates, "covariates", subjects.size)

    def of(self, cohort: Cohort) -> "Predictors":
        """These subjects' rows, in time order."""
        own = copy(self)
        own.covariates = self.covariates.T.take(cohort.order, axis=1).T  # Stays column-major.
        return own

    def beside(self, scores: Scores, weight: Floats) -> tuple[Floats, list[str]]:
        """The matrix, with the scores if the model includes them, and a name for each column.

        Levels go by their covariate's name: they may be ids, and results are passed around.
        """
        names = self.encoding.sources if self.encoding else []
        if not self.uses_scores:
            return self.covariates, names
        limits.COVARIATES.check(len(names) + len(scores.names))
        names += [f"{name} (score)" if name in names else name for name in scores.names]
        ranked = [normal_score(scores.quantile(k, weight)) for k in range(len(scores.names))]
        return np.vstack([self.covariates.T, *ranked]).T, names


class OnPredictors(Censoring):
    """A censoring model of covariates and scores. A model fitted elsewhere sets `_encoding`."""

    _covariates: Any
    _include_scores: bool
    _predictors: Predictors
    _encoding: Encoding | None = None

    @property
    def _traits(self) -> Traits:
        scores: Literal["together", "ignored"] = "together" if self._include_scores else "ignored"
        columns = self._strata is not None or self._covariates is not None
        return Traits(
            scores, "regression", columns, landmarks=True, delayed_entry=False, any_time=True
        )

    def _read(self, subjects: Subjects) -> Self:
        read = super()._read(subjects)
        uses_scores = self._traits.uses_scores
        read._predictors = Predictors(subjects, self._covariates, uses_scores, self._encoding)
        return read


def normal_score(quantile: Floats) -> Floats:
    """Unlike a score itself, this is the same for a hazard ratio as for its log, and has no
    outliers. Only a subject without weight can have a quantile of 0 or 1."""
    from scipy.special import ndtri

    return np.asarray(ndtri(quantile.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)))


def through_normal_scores(normal: Floats, rank: Rows, weight: Floats) -> Callable[[Floats], Floats]:
    """What carries derivatives in a score's normal scores back to the log subject weights."""
    per_weight = np.exp(normal**2 / 2) * (np.sqrt(2 * np.pi) / weight.sum())
    count = int(rank.max()) + 1

    def carry_back(d_normal: Floats) -> Floats:
        """Works in place, as each further array of a large cohort would add to the peak."""
        d_normal *= per_weight
        _through_mid_ranks(rank, weight, np.zeros(count), d_normal)
        return d_normal

    return carry_back


@kernel
def _through_mid_ranks(rank: Rows, weight: Floats, higher: Floats, derivative: Floats) -> None:
    """A subject's weight raises the quantiles above it, and dilutes all of them."""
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
    mean /= total
    for i in range(len(rank)):
        derivative[i] = weight[i] * (derivative[i] - mean)


def normal_scores_among(values: Floats, others: Scores, k: int, weight: Floats) -> Floats:
    """The normal scores of new values, ranked among other subjects' score k."""
    order = others.ordering.order[k]
    order = order[weight[order] > 0]
    place = others.values[k, order].searchsorted(values, "right") - 1
    return normal_score(others.quantile(k, weight)[order[place.clip(0)]])
