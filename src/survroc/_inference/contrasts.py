"""Paired differences between estimates on the same subjects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from survroc._base import limits
from survroc._base.types import Array
from survroc._data import columns
from survroc._inference.analysis import Analysis
from survroc._inference.estimation import ROUNDING, Estimation
from survroc._inference.sampling import Differences


def choose_pairs(
    names: Sequence[str], reference: str | None, cells: int
) -> tuple[Array, Array, tuple[str, ...]]:
    """The first and second member of each pair, and the pairs' names. Each pair has `cells`."""
    count = len(names)
    if count < 2:
        raise ValueError("Contrasts need two or more scores. Pass them as a dict or a frame.")
    pairs = count * (count - 1) // 2 if reference is None else count - 1
    limits.CONTRASTS.check(pairs)
    limits.CELLS.check(pairs * cells)
    if reference is None:
        first, second = np.triu_indices(count, 1)
    else:
        place = names.index(columns.one_of(reference, "reference", names))
        first, second = np.delete(np.arange(count), place), np.full(pairs, place)
    named = np.array(names, object)
    return first, second, tuple(named[first] + " - " + named[second])


def differences(analysis: Analysis, of: Estimation, first: Array, second: Array) -> Estimation:
    estimate = of.estimate[first] - of.estimate[second]
    estimate[np.abs(estimate) < ROUNDING] = 0
    sampling = of.sampling and Differences(of.sampling, first, second)
    se = analysis.errors(sampling, estimate.shape[1]) if sampling else estimate * np.nan
    note = np.where(np.isnan(of.estimate[first]), of.note[first], of.note[second])
    trials = of.trials[first]
    return replace(
        of, estimate=estimate, se=se, trials=trials, note=note, scale="plain", sampling=sampling
    )
