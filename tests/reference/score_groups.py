"""`ByScore`, one step at a time: weight is handed from subject to subject."""

from fractions import Fraction
from math import floor

import numpy as np

from tests.reference import brute

LEAST_AT_RISK = 10
LEAST_OWN_STRATUM = 30


def group_count(rows):
    """The odd number nearest the cube root."""
    return 2 * max(half for half in range(rows + 1) if (2 * half) ** 3 <= rows) + 1


def groups_of(score, count):
    """Equal groups by mid-rank. A share on a boundary goes to the group nearer the middle."""
    groups = []
    for value in score:
        twice_rank = int(2 * np.sum(score < value) + np.sum(score == value))
        place = Fraction(count * twice_rank, 2 * len(score))
        on_upper_boundary = place.denominator == 1 and 2 * place > count
        groups.append(floor(place) - on_upper_boundary)
    return groups


def by_score(time, status, score, w, strata=None, folds=None):
    """Each subject's G is its own weight over what it carries. It stands still once it has left."""
    strata, folds = (np.zeros(len(time)) if each is None else each for each in (strata, folds))
    jumps = np.unique(time[(status == 0) & (w > 0)])
    values = np.ones((len(time), len(jumps) + 1))
    for stratum in np.unique(strata[w > 0]):
        rows = np.flatnonzero((strata == stratum) & (w > 0))
        count, group = group_count(len(rows)), np.zeros(len(rows), int)
        for fold in np.unique(folds[rows]):
            group[folds[rows] == fold] = groups_of(score[rows][folds[rows] == fold], count)
        carried = w[rows].astype(float)
        for step, now in enumerate(jumps, 1):
            leaves, stays = (time[rows] == now) & (status[rows] == 0), time[rows] > now
            group, count = _join(group, count, leaves, stays)
            for label in np.unique(group[leaves]):
                heirs = stays & (group == label)
                if heirs.any():
                    carried[heirs] *= 1 + carried @ (leaves & (group == label)) / (carried @ heirs)
            values[rows, step] = w[rows] / carried
    return brute.Curves(jumps, values, brute.closing(time, status, w, strata))


def _join(group, count, leaves, stays):
    """Join groups, in rounds, until each one that has a censoring now can bear it."""
    while count > 1:
        leaving, staying = (np.bincount(group[each], minlength=count) for each in (leaves, stays))
        at_risk = leaving + staying
        thin = np.flatnonzero((leaving > 0) & ((at_risk < LEAST_AT_RISK) | (staying == 0)))
        if not len(thin):
            break
        wall_before = np.arange(count) > 0
        for label in thin:
            neighbours = [each for each in (label - 1, label + 1) if 0 <= each < count]
            for each in neighbours:
                if at_risk[each] == at_risk[neighbours].min():
                    wall_before[max(label, each)] = False
        group, count = wall_before.cumsum()[group], wall_before.sum() + 1
    return group, count


def censoring_strata(within, strata=None):
    """With `within=`, small strata share one censoring stratum, and the model's own cross them."""
    _, codes, sizes = np.unique(within, return_inverse=True, return_counts=True)
    codes = np.where(sizes[codes] < LEAST_OWN_STRATUM, -1, codes)
    if strata is None:
        return codes
    return np.array([f"{code} {label}" for code, label in zip(codes, strata, strict=True)])
