"""The incident AUC under other bandwidths than the one in use."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from survroc._base.messages import Message
from survroc._inference.freedom import normal_quantile, two_sided
from survroc._weights.cases import Incident, Windows
from survroc._weights.support import FEW, Support
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.findings import NEGLIGIBLE, NOT_TESTED, PASSED, Fault, Sign
from survroc._workflows.diagnostics.inquiry import Inquiry, WeightedAuc

_MULTIPLES = (0.25, 0.5, 0.5**0.5, 1.0, 2**0.5, 2.0, 4.0)
_TESTED = (0.25, 0.5, 0.5**0.5, 2**0.5, 2.0)
_SHIFT = 0.03

_SENSITIVE = Fault(
    "bandwidth_sensitive",
    "window_matters",
    "The AUC of {score!r} depends on the bandwidth",
    Message(
        "narrow_window",
        "It changes quickly over time there: prefer a narrower window, and report the "
        "`bandwidths` table with it.",
    ),
)


class Rewindowed(NamedTuple):
    score: str
    time: float
    multiple: float
    bandwidth: float
    n_cases: int
    effective_cases: float
    auc: float
    se: float
    lower: float
    upper: float
    difference: float
    p_value: float
    verdict: str


def rewindowed(inquiry: Inquiry, auc: WeightedAuc, stated_se: float) -> Iterator[Rewindowed]:
    """`stated_se` is that of `auc`, whose corrections the other windows' errors get too."""
    study = inquiry.study
    if not isinstance(study.cases, Windows) or np.isnan(study.cases.bandwidth(auc.time)):
        return
    significance = inquiry.significance / (inquiry.estimate.size * len(_TESTED))
    correction = stated_se / auc.se if stated_se > 0 and auc.se > 0 else 1
    for multiple in _MULTIPLES:
        bandwidth = min(multiple * study.cases.bandwidth(auc.time), np.finfo(float).max)
        window = Incident(bandwidth, study.cases.kernel)._resolve(study.cohort)
        weights = Weights(auc.weights.fit, auc.time, window, study.controls)
        other = auc if multiple == 1 else WeightedAuc(auc.score, weights)
        cases, (difference, se) = Support.at(other.weights).cases, other.minus(auc)
        p_value = float(two_sided(np.divide(difference, se)))
        if multiple not in _TESTED or np.isnan(difference) or cases.effective.item() < FEW:
            verdict = NOT_TESTED
        elif not p_value < significance:
            verdict = PASSED
        else:  # A wider window has more bias of its own, so it must differ by more.
            verdict = _SENSITIVE.code if abs(difference) > _SHIFT * max(1, multiple) else NEGLIGIBLE
        error = correction * other.se
        reach = normal_quantile(inquiry.level) * error
        limits = np.clip([other.estimate - reach, other.estimate + reach], 0, 1)
        size = bandwidth, int(cases.size.item()), cases.effective.item()
        values = other.estimate, error, limits[0], limits[1], difference, p_value
        yield Rewindowed(auc.name, auc.time, multiple, *size, *values, verdict)


def signs(rows: Iterable[Rewindowed]) -> Iterator[Sign]:
    text = "{multiple:.2g} times the bandwidth changes it by {difference:+.3f}"
    for row in rows:
        if row.verdict == _SENSITIVE.code:
            figures = Message("rewindowed", text, multiple=row.multiple, difference=row.difference)
            yield Sign(_SENSITIVE, row.time, abs(row.difference), False, figures, row.score)
