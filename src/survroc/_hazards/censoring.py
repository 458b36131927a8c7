"""What the engine asks of a censoring model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.scores import Scores


class Spans(NamedTuple):
    """Where a horizon's subjects lie in time order, so that sums can skip the rest.

    Cases lie before `stop`, and non-cases from `start` on. The horizon falls at `split`.
    """

    start: int
    split: int
    stop: int


class Fitted(ABC):
    """G for the subjects of one cohort, in time order.

    Attributes
    ----------
    at_exit : ndarray
        G(U− | Z). Only the rows of events are ever read.
    marginal : bool
        Whether all subjects share one G.
    fixed : bool
        Whether `influence` leaves out the estimation of G.
    refitted : bool
        Whether a bootstrap replicate estimates G again.
    notes : tuple of str
        What every result that uses this fit must tell its reader.
    """

    at_exit: Floats
    description: str
    marginal = False
    fixed = True
    refitted = False
    notes: tuple[str, ...] = ()

    @abstractmethod
    def at(self, horizon: float) -> Floats:
        """G(horizon | Z) for each subject, or one value that holds for all."""

    def at_each(self, horizons: Floats) -> Floats:
        """G at many horizons, for a marginal model."""
        return np.array([self.at(horizon)[0] for horizon in horizons])

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        """Carry derivatives in log IPCW weights back to log subject weights.

        A subject's weight acts on its own IPCW weight, and through G on everyone's.
        Each row is one statistic. Cases, and non-cases before the split, are weighted by
        1 / G(U−), and later non-cases by 1 / G(horizon). Values outside their span are not read.
        """
        total = np.zeros(d_case.shape)
        total[:, : spans.stop] = d_case[:, : spans.stop]
        total[:, spans.start :] += d_non_case[:, spans.start :]
        return total

    def unchanged(self, scores: Scores, weight: Floats) -> "Fitted":
        """The `Fitter` of a G that does not depend on the cohort's subject weights."""
        return self


Fitter = Callable[[Scores, Floats], Fitted]


class Censoring(ABC):
    """A censoring model as the user specifies it."""

    # Whether G differs with the scores, so that per-horizon scores need a model each.
    _uses_scores = False
    # Whether a fit holds arrays of subjects × covariates.
    _regresses = False

    @abstractmethod
    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        """Check and sort the model's inputs once. The result fits any scores and weights."""


class Unweighted(Censoring, Fitted):
    """G = 1 throughout, as Harrell's concordance has it."""

    description = "none"
    marginal = refitted = True
    fixed = False

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        self.at_exit = np.ones(cohort.size)
        return self.unchanged

    def at(self, horizon: float) -> Floats:
        return np.ones(1)
