"""Whether one score's weights leave too many subjects with high or low values of another.

The *imbalance* of a variable x is Σ w (W − 1) x / Σ w, with W as in `censoring_fit`: how far the
weighted subjects' mean is from the whole cohort's. It is 0 on average if censoring does not depend
on x, given what the model allows for. With delayed entry, where no whole cohort is seen, the
expected censorings less the observed ones stand in for w (W − 1).
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._hazards.cox_censoring import CoxCensoring
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.distributions import two_sided
from survroc._weights.study import Study
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.findings import ALLOWED_FOR, NEGLIGIBLE, PASSED, Fault, Sign
from survroc._workflows.diagnostics.inquiry import (
    Inquiry,
    WeightedAuc,
    restoring_weights,
    standard_error,
)
from survroc._workflows.diagnostics.weighting import (
    DEPENDS,
    NOTABLE_BIAS,
    effect_on_auc,
    under,
    within_ranges,
)

_ROUNDING = 1e-9
_NOTABLE_IMBALANCE = 0.005

_ON_ANOTHER = Fault(
    DEPENDS,
    "depends_on_other_score",
    "Censoring depends on {variable!r}, which the weights for {score!r} leave out",
    Message("use_cox", "Use a model of all the scores, such as `CoxCensoring()`."),
)
_CUT_OTHER = Message(
    "cut_other_score",
    "Give the censoring model {@strata} cut from the score that censoring depends on.",
)


class OtherScore(NamedTuple):
    score: str
    other: str
    time: float
    imbalance: float
    p_value: float
    auc: float
    adjusted: float
    verdict: str


class BalanceCheck:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, study = inquiry, inquiry.study
        model = study.censoring._traits
        # With delayed entry, the test of dependence is itself within the model's strata.
        self._may_miss_own = not (model.uses_scores or inquiry.late_entry)
        self._may_miss_others = model.scores != "together"

    def unexplained(self, k: int, h: int, weights: Weights) -> float:
        """The p-value for the imbalance of score k itself, under a model of other variables."""
        if not self._may_miss_own or weights.fit.marginal:
            return np.nan
        return _imbalance(weights, self._inquiry.quantiles(k, h) - 0.5)[1]

    def others(
        self, k: int, h: int, auc: WeightedAuc, suspects: Sequence[int]
    ) -> Iterator[OtherScore]:
        if not self._may_miss_others:
            return
        inquiry, weight = self._inquiry, auc.weights.fit.weight
        for j in suspects:
            if j == k:
                continue
            own, other = (inquiry.quantiles(each, h) - 0.5 for each in (k, j))
            # Only what is not in score k's own ranks, or a close copy would repeat its finding.
            other -= own * np.nan_to_num((weight * own) @ other / ((weight * own) @ own))
            if inquiry.late_entry:
                censored, expected = inquiry.censoring_with_entry(k, h)
                terms = (expected - censored) * other
                imbalance, p_value = _tested(auc.weights, terms.sum(), terms)
            else:
                imbalance, p_value = _imbalance(auc.weights, other)
            verdict = PASSED
            if p_value < inquiry.significance / (inquiry.estimate.size * len(suspects)):
                verdict = DEPENDS if abs(imbalance) >= _NOTABLE_IMBALANCE else NEGLIGIBLE
                # The expected censorings above know nothing of a split.
                verdict = ALLOWED_FOR if inquiry.late_entry and auc.weights.fit.split else verdict
            names = auc.name, inquiry.study.scores.names[j]
            yield OtherScore(*names, auc.time, imbalance, p_value, auc.estimate, np.nan, verdict)

    def adjusted(self, rows: Iterable[OtherScore]) -> Iterator[OtherScore]:
        """To the rows that show dependence, add the AUC under weights that allow for both."""
        inquiry, study = self._inquiry, self._inquiry.study
        place = {name: k for k, name in enumerate(study.scores.names)}
        horizon = {time: h for h, time in enumerate(study.times.tolist())}

        @lru_cache(maxsize=1)
        def on_both(k: int, j: int) -> Study:
            pair = study.scores.pick([k, j], range(len(study.times)))
            return under(CoxCensoring(), study, study.cohort, pair)

        for row in sorted(rows, key=lambda row: (place[row.score], place[row.other])):
            k, j, h, auc = place[row.score], place[row.other], horizon[row.time], np.nan
            if row.verdict == DEPENDS and inquiry.late_entry:
                auc = within_ranges(inquiry, k, h, of=j)
            elif row.verdict == DEPENDS:
                with suppress(ConvergenceError):
                    auc = WeightedAuc(study.scores.at(h).each[k], on_both(k, j).weights(h)).estimate
            yield row._replace(adjusted=auc)

    def signs(self, rows: Iterable[OtherScore]) -> Iterator[Sign]:
        """Only for the other score that matters most to each, since scores often move together."""
        fault = _ON_ANOTHER._replace(advice=_CUT_OTHER) if self._inquiry.late_entry else _ON_ANOTHER
        worst: dict[str, OtherScore] = {}
        for row in rows:
            if row.verdict == DEPENDS:
                worst[row.score] = max(worst.get(row.score, row), row, key=_move)
        for row in worst.values():
            moves = _move(row)
            serious = moves >= NOTABLE_BIAS
            yield Sign(fault, None, 0, serious, effect_on_auc(moves), row.score, row.other)


def _move(row: OtherScore) -> float:
    return np.inf if np.isnan(row.adjusted) else abs(row.adjusted - row.auc)


def _imbalance(weights: Weights, centred: Floats) -> tuple[float, float]:
    """With its p-value, which allows for the fit of the weights."""
    weight, split = weights.fit.weight, weights.spans.split
    d_case = np.zeros((1, len(weight)))
    d_case[0, :split] = centred[:split] * weights.fit.events[0, :split]
    influence = weights.influence(d_case, centred * weights.non_case)[0] - centred * weight
    return _tested(weights, centred @ (restoring_weights(weights)[0] - weight), influence)


def _tested(weights: Weights, total: float, influence: Floats) -> tuple[float, float]:
    imbalance = total / weights.fit.weight.sum()
    # Strata of a variable balance it exactly, which leaves one rounding error over another.
    if abs(imbalance) < _ROUNDING:
        return 0.0, 1.0
    return imbalance, float(two_sided(np.array(total / standard_error(weights.cohort, influence))))
