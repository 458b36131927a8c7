"""What the statistics of predicted probabilities share."""

import numpy as np

from survroc._base.messages import listing
from survroc._base.types import Floats
from survroc._measures.statistic import Statistic
from survroc._weights.groups import Groups
from survroc._weights.study import Study

_ROWS_SAMPLED = 10_000
_ONE_PERCENT_TAIL = 2.33


class OfProbabilities(Statistic):
    compares_scores = False

    def caution(self, study: Study, h: int, groups: Groups) -> str:
        risks, cautions = study.scores.at(h), []
        if len(study.scores.layers) == 1 and np.ptp(study.times) > 0:
            cautions.append("one risk serves every horizon: pass a column for each")
        rows = slice(None, None, 1 + len(groups.weight) // _ROWS_SAMPLED)
        lower = _lower_in_cases(risks.values[:, rows], groups.case[rows], groups.non_case[rows])
        if lower:
            names = listing([risks.names[k] for k in lower])
            cautions.append(
                f"cases have lower risks than non-cases in {names}: "
                "pass the probability of the event, not of survival"
            )
        return "; ".join(cautions)


def _lower_in_cases(risks: Floats, case: Floats, non_case: Floats) -> list[int]:
    contrast = case / case.sum() - non_case / non_case.sum()
    error = risks.std(axis=1) * np.sqrt(np.square(contrast).sum())
    gap = ((risks - risks[:, :1]) * contrast).sum(axis=1)
    return list(np.flatnonzero(gap < -_ONE_PERCENT_TAIL * error))
