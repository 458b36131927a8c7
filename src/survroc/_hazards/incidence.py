"""Cumulative incidence from two cause-specific Cox models.

Over a step in which the hazards of the cause and of its competitors rise by a and b, those still
event-free have the cause with probability a (1 − exp(−a − b)) / (a + b).
"""

import math
from functools import partial

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats
from survroc._data.curves import Curves

_SUBJECTS_IN_CACHE = 512
# Below this, five terms of the series for (1 − exp(−x)) / x are exact in double precision.
_SMALL_STEP = 2e-3
# exp() of more would overflow once multiplied by a hazard.
_LARGEST_PREDICTOR = 600


def incidence_curves(times: Floats, hazards: Floats, predictors: Floats) -> Curves:
    """`hazards` are cumulative, shaped (times, 2), and `predictors` are shaped (subjects, 2)."""
    jumps = np.diff(hazards, axis=0, prepend=0)
    return Curves._computed(times, predictors, partial(_incidence, jumps))


def _incidence(jumps: Floats, predictors: Floats, steps: Array) -> Floats:
    wanted, place = np.unique(steps, return_inverse=True)
    cause, others = np.exp(np.minimum(predictors.T, _LARGEST_PREDICTOR), order="C")
    risk = np.zeros((len(wanted), len(predictors)))
    _accumulate(jumps.copy(), wanted, cause, others, np.ones(len(cause)), risk)
    return np.asarray(np.minimum(risk[place].T, 1))


@kernel
def _accumulate(
    jumps: Floats, wanted: Array, cause: Floats, others: Floats, free: Floats, risk: Floats
) -> None:
    for start in range(0, len(cause), _SUBJECTS_IN_CACHE):
        stop = start + _SUBJECTS_IN_CACHE
        first, second, left = cause[start:stop], others[start:stop], free[start:stop]
        top_first = top_second = 0.0
        for i in range(len(left)):
            top_first, top_second = max(top_first, first[i]), max(top_second, second[i])
        for w in range(len(wanted)):
            total = risk[w, start:stop]
            for i in range(len(left) if w else 0):
                total[i] = risk[w - 1, start + i]
            for step in range(wanted[w - 1] + 1 if w else 0, wanted[w] + 1):
                a, b = jumps[step, 0], jumps[step, 1]
                # Both loops give the same bits, so that equal subjects tie. This one has no call
                # in it, and so runs on several subjects at once.
                if a * top_first + b * top_second < _SMALL_STEP:
                    for i in range(len(left)):
                        x = a * first[i] + b * second[i]
                        share = left[i] * _series(x)
                        total[i] += share * a * first[i]
                        left[i] -= share * x
                    continue
                for i in range(len(left)):
                    x = a * first[i] + b * second[i]
                    share = left[i] * (_series(x) if x < _SMALL_STEP else -math.expm1(-x) / x)
                    total[i] += share * a * first[i]
                    left[i] -= share * x


@kernel
def _series(x: float) -> float:
    return 1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120))))
