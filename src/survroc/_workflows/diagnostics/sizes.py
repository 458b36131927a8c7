"""How much data stands behind each horizon, and how unequal its weights are."""

from typing import NamedTuple

import numpy as np

from survroc._data.surv import CENSORED
from survroc._weights.support import Support
from survroc._weights.weights import Weights


class Sizes(NamedTuple):
    time: float
    n_cases: int
    n_controls: int
    n_censored: int
    effective_cases: float
    effective_controls: float
    smallest_g: float
    largest_weight: float
    largest_case_share: float
    largest_control_share: float
    near_zero_share: float
    note: str


def sizes(groups: Weights, support: Support, note: str) -> Sizes:
    """`support` is that of this horizon alone."""
    cohort, split = groups.cohort, groups.spans.split
    present = groups.fit.weight > 0
    cases, controls = support.cases, support.controls
    return Sizes(
        groups.horizon,
        int(cases.size[0, 0]),
        int(controls.size[0, 0]),
        int(np.count_nonzero((cohort.status[:split] == CENSORED) & present[:split])),
        cases.effective[0, 0],
        controls.effective[0, 0],
        *_extremes(groups),
        cases.largest_share[0, 0],
        controls.largest_share[0, 0],
        support.near_zero[0, 0],
        note,
    )


def _extremes(groups: Weights) -> tuple[float, float]:
    """The smallest G in any weight, and the largest weight in units of one average subject."""
    # Not `groups.case`, in which a kernel would hide how small G is.
    ipcw = np.maximum(np.where(groups.case > 0, groups.fit.events, 0), groups.control)[0]
    used = ipcw > 0
    if not used.any():
        return np.nan, np.nan
    average = groups.fit.weight.sum() / np.count_nonzero(groups.fit.weight)
    return np.min(groups.fit.weight / ipcw, where=used, initial=1), ipcw.max() / average
