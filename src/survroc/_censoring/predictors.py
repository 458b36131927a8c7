"""The columns that a censoring model conditions on: covariates first, then the scores."""

from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding
from survroc._data.scores import Scores


def predictors(
    cohort: Cohort, covariates: Any, scores: Scores | None, encoding: Encoding | None = None
) -> tuple[Floats, list[str]]:
    """A matrix in time order, and its columns' names."""
    blocks, names = [], []
    if covariates is not None:
        encoding = encoding or Encoding.learn(covariates, "covariates")
        blocks.append(encoding.matrix(covariates, "covariates", cohort.size)[cohort.order])
        names += encoding.names
    if scores is not None:
        limits.COVARIATES.check(len(names) + len(scores.names))
        blocks.append(scores.values.T)
        names += [f"{name} (score)" if name in names else name for name in scores.names]
    if not blocks:
        raise ValueError(
            "The censoring model has no `covariates` and leaves out the scores. "
            "Give it covariates, or use `KaplanMeier()`."
        )
    return np.concatenate(blocks, axis=1), names
