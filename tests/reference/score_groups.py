"""`ByScore`, one step at a time: weight is handed from subject to subject."""

from bisect import bisect_left, bisect_right
from fractions import Fraction

import numpy as np

from tests.reference import brute

LEAST_AT_RISK = 10
LEAST_OWN_STRATUM = 30


def group_count(rows, root=3):
    """The odd number nearest the cube root, or another."""
    return 2 * max(half for half in range(rows + 1) if (2 * half) ** root <= rows) + 1


def groups_of(score, count, taper=False):
    """Groups by mid-rank. A share on a boundary goes to the group nearer the middle."""
    edges = [Fraction(each, count) for each in range(1, count)]
    if taper:
        edges = [10 * u**3 - 15 * u**4 + 6 * u**5 for u in edges]
    groups = []
    for value in score:
        share = Fraction(int(2 * np.sum(score < value) + np.sum(score == value)), 2 * len(score))
        groups.append((bisect_left if 2 * share > 1 else bisect_right)(edges, share))
    return groups


def all_groups(score, w, strata=None, folds=None, index=None, taper=False):
    """Each subject's group within its stratum, its range of the score, and that stratum's numbers
    of both. With an `index`, the ranges are split and the groups are numbered as a snake."""
    strata, folds = (np.zeros(len(score)) if each is None else each for each in (strata, folds))
    own, other, inner, ranges = np.zeros((4, len(score)), int)
    for stratum in np.unique(strata[w > 0]):
        ranges[strata == stratum] = group_count(
            np.sum((strata == stratum) & (w > 0)), 3 if index is None else 4
        )
    width = 1 if index is None else ranges.max()
    for stratum, fold in set(zip(strata[w > 0], folds[w > 0], strict=True)):
        rows = np.flatnonzero((strata == stratum) & (folds == fold) & (w > 0))
        own[rows] = groups_of(score[rows], ranges[rows[0]], taper)
        if index is not None:
            other[rows] = groups_of(index[rows], ranges[rows[0]])
            for each in set(own[rows]):
                inner[rows[own[rows] == each]] = groups_of(index[rows[own[rows] == each]], width)
    centred = (np.array([own, other]) + 0.5) / ranges.clip(1) - 0.5
    falls = own % 2 == (w @ centred.prod(axis=0) >= 0)
    return own * width + np.where(falls, width - 1 - inner, inner), own, ranges * width, ranges


def prognostic_index(time, status, score, rest, w):
    """The part of a Cox model's linear predictor that is not the score's."""
    x = np.column_stack([brute.normal_scores(each, w) for each in (score, *rest)])
    return x[:, 1:] @ brute.cox(time, status == 1, x, w).coef[1:]


def concordance_of_split(time, status, score, w, G, tau, ranges, entry=None):
    """Uno's C, in which the partners of an event's own range have that range's mean multiplier."""
    concordant = comparable = 0
    for i in np.flatnonzero((status == 1) & (time <= tau)):
        multiplier = brute._over(w, G.before(np.full(len(time), time[i]))) / w
        later = (time > time[i]) | ((time == time[i]) & (status != 1))
        later &= entry is None or entry < time[i]
        partner, same = np.where(later, w * multiplier, 0), later & (ranges == ranges[i])
        if same.any():
            partner[same] = w[same] * np.average(multiplier[same], weights=w[same])
        concordant += w[i] * multiplier[i] * partner @ (1 + np.sign(score[i] - score)) / 2
        comparable += w[i] * multiplier[i] * partner.sum()
    return concordant / comparable


def by_score(time, status, score, w, strata=None, folds=None, index=None):
    """Each subject's G is its own weight over what it carries. It stands still once it has left."""
    groups, _, counts, _ = all_groups(score, w, strata, folds, index)
    strata = np.zeros(len(time)) if strata is None else strata
    jumps = np.unique(time[(status == 0) & (w > 0)])
    values = np.ones((len(time), len(jumps) + 1))
    for stratum in np.unique(strata[w > 0]):
        rows = np.flatnonzero((strata == stratum) & (w > 0))
        count, group, carried = counts[rows[0]], groups[rows], w[rows].astype(float)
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


def with_entry(time, status, entry, score, w, strata=None, index=None, apart=False):
    """`ByScore` under delayed entry. `mass` is what each group would have at risk, uncensored.

    With `apart`, the ranges of the score taper, and each has its own chance of having entered.
    """
    groups, _, counts, ranges = all_groups(score, w, strata, index=index, taper=apart)
    strata = np.zeros(len(time)) if strata is None else strata
    jumps = np.unique(np.r_[time, entry])
    values = np.zeros((len(time), len(jumps) + 1))
    for stratum in np.unique(strata[w > 0]):
        rows = np.flatnonzero((strata == stratum) & (w > 0))
        count, group, own = counts[rows[0]], groups[rows], w[rows]
        member = group == np.arange(count)[:, None]
        block = np.arange(count) * ranges[rows[0]] // count * apart
        sizes = np.bincount(block[group], minlength=block[-1] + 1)
        start, stop, ended = entry[rows], time[rows], status[rows] != 0
        mass, population = np.zeros(count), np.ones(count)
        for step, now in enumerate(jumps, 1):
            at_risk = (start < now) & (now <= stop)
            kept = member @ (own * at_risk * ~(ended & (stop == now)))
            mass = mass * _share(kept, member @ (own * at_risk))
            # Entrants stand for as many each as those at risk do, until nobody is at risk.
            if now > start.min() and not mass.any():
                break
            new = member @ (own * (start == now))
            joined = _entry_pools(np.bincount(block, mass) > 0, sizes)[block]
            same = joined == joined[:, None]
            mass, population = mass + new, population * (1 + _share(same @ new, same @ mass))
            leaves, stays = (stop == now) & ~ended, (start <= now) & (now < stop)
            kept = mass * _share(member @ (own * stays), member @ (own * (stays | leaves)))
            pool = _pools(member[:, leaves].sum(axis=1), member[:, stays].sum(axis=1), block)
            mass = kept * _share(np.bincount(pool, mass), np.bincount(pool, kept))[pool]
            values[rows, step] = (_share(member @ (own * stays), mass) * population)[group]
        values[rows] /= population[group, None]
    return brute.Curves(jumps, values, brute.closing(time, status, w, strata), entry)


def _share(part, whole):
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _entry_pools(occupied, sizes):
    """Ranges with nobody at risk join the smaller of the nearest occupied ones, or both."""
    wall_before, others = np.arange(len(sizes)) > 0, np.flatnonzero(occupied)
    for label in np.flatnonzero(~occupied & (sizes > 0)):
        nearest = [*others[others < label][-1:], *others[others > label][:1]]
        for each in nearest:
            if sizes[each] == sizes[nearest].min():
                wall_before[min(label, each) + 1 : max(label, each) + 1] = False
    return wall_before.cumsum()


def _pools(leaving, staying, block):
    """A thin group that has a censoring takes in both its neighbours, for this time only.

    It goes past its own block only if nobody stays there.
    """
    wall_before = np.arange(len(leaving)) > 0
    for label in np.flatnonzero(leaving):
        low = high = label
        for allowed in np.flatnonzero(block == block[label]), range(len(block)):
            while (low, high) != (allowed[0], allowed[-1]) and (
                not staying[low : high + 1].any()
                or (leaving + staying)[low : high + 1].sum() < LEAST_AT_RISK
            ):
                low, high = max(low - 1, allowed[0]), min(high + 1, allowed[-1])
            if staying[low : high + 1].any():
                break
        wall_before[low + 1 : high + 1] = False
    return wall_before.cumsum()


def censoring_strata(within, strata=None):
    """With `within=`, small strata share one censoring stratum, and the model's own cross them."""
    _, codes, sizes = np.unique(within, return_inverse=True, return_counts=True)
    codes = np.where(sizes[codes] < LEAST_OWN_STRATUM, -1, codes)
    if strata is None:
        return codes
    return np.array([f"{code} {label}" for code, label in zip(codes, strata, strict=True)])
