"""What the measures of predicted probabilities share."""

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.types import Floats
from survroc._measures.measure import Measure
from survroc._weights.study import Study
from survroc._weights.weights import Weights

_ROWS_SAMPLED = 10_000
_ONE_PERCENT_TAIL = 2.33
_ONE_RISK = Message("one_risk", "one risk serves every horizon: give a column for each")


class OfProbabilities(Measure):
    compares_scores = False

    def caution(self, study: Study, h: int, weights: Weights) -> str:
        risks, cautions = study.scores.at(h), []
        if len(study.scores.layers) == 1 and np.ptp(study.times) > 0:
            cautions.append(_ONE_RISK)
        sample = np.arange(0, study.cohort.size, 1 + study.cohort.size // _ROWS_SAMPLED)
        values, case, non_case = (
            each.take(sample, axis=1)
            for each in (risks.values, weights.early_case, weights.non_case)
        )
        case[:, sample.searchsorted(weights.spans.stop) :] = 0
        lower = _lower_in_cases(values, case, non_case)
        if lower:
            text = (
                "cases have lower risks than non-cases in {names:list}: "
                "give the probability of the event, not of survival"
            )
            cautions.append(
                Message("survival_as_risk", text, names=[risks.names[k] for k in lower])
            )
        return joined(cautions)


def _lower_in_cases(risks: Floats, case: Floats, non_case: Floats) -> list[int]:
    contrast = case / case.sum(axis=1)[:, None] - non_case / non_case.sum(axis=1)[:, None]
    error = risks.std(axis=1) * np.sqrt(np.square(contrast).sum(axis=1))
    gap = ((risks - risks[:, :1]) * contrast).sum(axis=1)
    return list(np.flatnonzero(gap < -_ONE_PERCENT_TAIL * error))
