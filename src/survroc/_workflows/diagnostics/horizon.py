"""The AUC at one horizon with each subject's influence, which every check starts from."""

from typing import NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._inference.ledger import ROUNDING
from survroc._inference.sampling import by_unit, correction, lengths
from survroc._measures.auc import Auc
from survroc._weights.study import Study
from survroc._weights.weights import Weights


class Difference(NamedTuple):
    estimate: Floats
    se: Floats


class Horizon:
    """`auc`, `se` and the rows of `influence` go by score. `groups` replaces the study's own."""

    def __init__(self, study: Study, h: int, groups: Weights | None = None) -> None:
        self.study, self.h, self.time = study, h, float(study.times[h])
        self.scores, self.groups = study.scores.at(h), groups or study.weights(h)
        value = Auc().at(self.scores, self.groups)
        self.auc = value.estimate
        self.influence = value.influence(slice(0, len(self.auc)))
        self.se = self.errors(self.influence)

    def errors(self, influence: Floats) -> Floats:
        """The standard error that goes with each row of influences."""
        return lengths(by_unit(self.study.cohort, influence)) * correction(self.study.cohort)

    def minus(self, other: "Horizon") -> Difference:
        """The paired difference from another analysis of the same subjects."""
        difference = self.auc - other.auc
        difference[np.abs(difference) < ROUNDING] = 0
        return Difference(difference, self.errors(self.influence - other.influence))
