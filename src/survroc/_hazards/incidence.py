"""Cumulative incidence from two cause-specific Cox models.

Over a step in which the hazards of the cause and of its competitors rise by a and b, those still
event-free have the cause with probability a (1 − exp(−a − b)) / (a + b).

Adding that up for everyone takes subjects × steps, which grows as the square of a cohort's size.
But the sum is a smooth function of a subject's two linear predictors. So their plane is cut into
squares, and in a crowded square it is worked out on a grid of Chebyshev nodes and interpolated.
"""

import math
from functools import partial

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from survroc._base.compiled import always_compiled, kernel
from survroc._base.types import Array, Floats
from survroc._data.curves import Curves

_SUBJECTS_IN_CACHE = 512
# Below this, five terms of the series for (1 − exp(−x)) / x are exact in double precision.
_SMALL_STEP = 2e-3
# exp() of more would overflow once multiplied by a hazard.
_LARGEST_PREDICTOR = 600
# In a square of side 2, this many nodes each way leave an error of about 1e-12.
_NODES = 22
# Interpolating one subject's risk at one time costs as much as this many steps.
_STEPS_WORTH_INTERPOLATING = 1_000


def incidence_curves(times: Floats, hazards: Floats, predictors: Floats) -> Curves:
    """`hazards` are cumulative, shaped (times, 2), and `predictors` are shaped (subjects, 2)."""
    jumps = np.diff(hazards, axis=0, prepend=0)
    return Curves._computed(times, predictors, partial(_incidence, jumps))


def _incidence(jumps: Floats, predictors: Floats, steps: Array) -> Floats:
    wanted, place = np.unique(steps, return_inverse=True)
    risk, exact = np.empty((len(predictors), len(wanted))), np.ones(len(predictors), bool)
    if len(wanted) and wanted[-1] > _STEPS_WORTH_INTERPOLATING * len(wanted):
        centres = 2 * np.round(predictors / 2)
        _, square, counts = np.unique(centres @ [1, 1j], return_inverse=True, return_counts=True)
        for crowded in np.flatnonzero(counts > 2 * _NODES**2):
            rows = np.flatnonzero(square == crowded)
            risk[rows] = _interpolated(jumps, predictors[rows], centres[rows[0]], wanted)
            exact[rows] = False
    risk[exact] = _summed(jumps, predictors[exact], wanted)
    return np.asarray(risk[:, place].clip(0, 1))


def _interpolated(jumps: Floats, predictors: Floats, centre: Floats, wanted: Array) -> Floats:
    nodes = chebpts1(_NODES)
    grid = np.column_stack([nodes.repeat(_NODES), np.tile(nodes, _NODES)])
    on_grid = _summed(jumps, centre + grid, wanted).T.reshape(-1, _NODES, _NODES)
    inverse = np.linalg.inv(chebvander(nodes, _NODES - 1))
    first, second = np.ascontiguousarray(chebvander((predictors - centre).T, _NODES - 1))
    # Not a matrix product, whose rounding can differ between rows and so break ties.
    return np.asarray(np.einsum("ni,wij,nj->nw", first, inverse @ on_grid @ inverse.T, second))


def _summed(jumps: Floats, predictors: Floats, wanted: Array) -> Floats:
    cause, others = np.exp(np.minimum(predictors.T, _LARGEST_PREDICTOR), order="C")
    risk = np.zeros((len(wanted), len(predictors)))
    _accumulate(jumps.copy(), wanted, cause, others, np.ones(len(cause)), risk)
    return risk.T


@always_compiled
def _accumulate(
    jumps: Floats, wanted: Array, cause: Floats, others: Floats, free: Floats, risk: Floats
) -> None:
    for start in range(0, len(cause), _SUBJECTS_IN_CACHE):
        stop = start + _SUBJECTS_IN_CACHE
        first, second, left = cause[start:stop], others[start:stop], free[start:stop]
        top_first, top_second = first.max(), second.max()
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
