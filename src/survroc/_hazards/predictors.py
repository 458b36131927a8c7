"""The columns that a regression on censoring uses: covariates first, then the scores by rank."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np

from survroc._base import limits
from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding
from survroc._data.scores import Scores
from survroc._data.subjects import Subjects
from survroc._hazards.censoring import Censoring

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
        own.covariates = self.covariates[cohort.order]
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
        return np.column_stack([self.covariates, *ranked]), names


class OnPredictors(Censoring):
    """A censoring model of covariates and scores. A model fitted elsewhere sets `_encoding`."""

    _predictors: Predictors
    _encoding: Encoding | None = None

    def _read(self, subjects: Subjects) -> Self:
        read = super()._read(subjects)
        read._predictors = Predictors(subjects, self._covariates, self._uses_scores, self._encoding)
        return read


def normal_score(quantile: Floats) -> Floats:
    """Unlike a score itself, this is the same for a hazard ratio as for its log, and has no
    outliers. Only a subject without weight can have a quantile of 0 or 1."""
    from scipy.special import ndtri

    return np.asarray(ndtri(quantile.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)))


def through_normal_scores(scores: Scores, k: int, weight: Floats) -> Callable[[Floats], Floats]:
    """What carries derivatives in score k's normal scores back to the log subject weights."""
    quantile, rank = scores.quantile(k, weight), scores.ranks().rank[k]
    per_quantile, total = np.sqrt(2 * np.pi) * np.exp(normal_score(quantile) ** 2 / 2), weight.sum()

    def carry_back(d_normal: Floats) -> Floats:
        """Works in place, as each further array of a large cohort would add to the peak."""
        d_normal *= per_quantile
        mean = np.einsum("i,i", d_normal, quantile)
        at_rank = np.asarray(np.bincount(rank, d_normal), float)[::-1]
        higher = at_rank.cumsum()
        at_rank /= 2
        higher -= at_rank
        higher -= mean
        higher /= total
        np.multiply(higher[::-1][rank], weight, out=d_normal)
        return d_normal

    return carry_back


def normal_scores_among(values: Floats, others: Scores, k: int, weight: Floats) -> Floats:
    """The normal scores of new values, ranked among other subjects' score k."""
    order = others.ordering.order[k]
    order = order[weight[order] > 0]
    place = others.values[k, order].searchsorted(values, "right") - 1
    return normal_score(others.quantile(k, weight)[order[place.clip(0)]])
