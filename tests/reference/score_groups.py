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


def with_entry(time, status, entry, score, w, strata=None):
    """`ByScore` under delayed entry. `mass` is what each group would have at risk, uncensored."""
    strata = np.zeros(len(time)) if strata is None else strata
    jumps = np.unique(np.r_[time, entry])
    values = np.zeros((len(time), len(jumps) + 1))
    for stratum in np.unique(strata[w > 0]):
        rows = np.flatnonzero((strata == stratum) & (w > 0))
        count = group_count(len(rows))
        group = np.array(groups_of(score[rows], count))
        member, own = group == np.arange(count)[:, None], w[rows]
        start, stop, ended = entry[rows], time[rows], status[rows] != 0
        mass, survival, population = np.zeros(count), 1.0, 0.0
        for step, now in enumerate(jumps, 1):
            at_risk = (start < now) & (now <= stop)
            if at_risk.any():
                events = mass * _share(
                    member @ (own * ended * (stop == now)), member @ (own * at_risk)
                )
                survival, mass = survival * (1 - events.sum() / mass.sum()), mass - events
            if survival < 1e-12:
                break
            mass = mass + member @ (own * (start == now))
            population += own @ (start == now) / survival
            leaves, stays = (stop == now) & ~ended, (start <= now) & (now < stop)
            if not stays.any():
                if population:
                    break
                continue
            kept = mass * _share(member @ (own * stays), member @ (own * (stays | leaves)))
            pool = _pools(member[:, leaves].sum(axis=1), member[:, stays].sum(axis=1))
            mass = kept * _share(np.bincount(pool, mass), np.bincount(pool, kept))[pool]
            observed = _share(member @ (own * stays), mass) * mass.sum() / survival
            values[rows, step] = observed[group]
        values[rows] /= population
    return brute.Curves(jumps, values, brute.closing(time, status, w, strata), entry)


def _share(part, whole):
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _pools(leaving, staying):
    """A thin group that has a censoring takes in both its neighbours, for this time only."""
    wall_before = np.arange(len(leaving)) > 0
    for label in np.flatnonzero(leaving):
        for reach in range(len(leaving)):
            window = slice(max(label - reach, 0), label + reach + 1)
            wall_before[window][1:] = False
            if staying[window].any() and (leaving + staying)[window].sum() >= LEAST_AT_RISK:
                break
    return wall_before.cumsum()


def censoring_strata(within, strata=None):
    """With `within=`, small strata share one censoring stratum, and the model's own cross them."""
    _, codes, sizes = np.unique(within, return_inverse=True, return_counts=True)
    codes = np.where(sizes[codes] < LEAST_OWN_STRATUM, -1, codes)
    if strata is None:
        return codes
    return np.array([f"{code} {label}" for code, label in zip(codes, strata, strict=True)])
