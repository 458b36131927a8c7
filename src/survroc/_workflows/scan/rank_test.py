"""The scan's test: is a subject with an event like the others who were at risk at that time?

    U = Σ_events weight × (the subject's midrank − the mean midrank of its risk set)

If the marker is unrelated to the outcome, each event is a random draw from its risk set, however
censoring has shaped that set. So U has mean 0, and its cumulant generating function is the sum of
those of the draws. Its variance gives the centre of the distribution, and a saddlepoint the tails.
Tied events are drawn one by one, from risk sets that lose an equal share of each (Efron's way).
"""

from collections.abc import Iterator
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from survroc._base.compiled import always_compiled, kernel, summing_kernel, unsigned
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._data.factor import Factor, crossed
from survroc._data.scores import Scores
from survroc._measures.measure import batches
from survroc._weights.study import Study
from survroc._workflows.scan.risk_sets import EventsInOrder, EventWeights

# Tests are set up once for all markers while they span no more subjects × horizons than this.
_KEPT_VALUES = 4_000_000
# Nearer than this many standard deviations (p above 0.13), the normal curve serves.
_TAIL_FROM = 1.5
# For the saddlepoint, ranks fall into bins, and events into classes that are alike.
_BINS = 17
_LOWER_EDGES = ((np.arange(_BINS // 2 + 1) * 2 / _BINS) ** 2 - 1) / 2
_EDGES = np.append(_LOWER_EDGES, -_LOWER_EDGES[::-1])
_WEIGHT_RATIO, _WEIGHT_LEVELS, _MOST_HALVINGS = 1.5, 8, 4
_MOST_STEPS, _CONVERGED = 60, 1e-2
# A tail is long if tilting towards it raises the variance by this share.
_LONG_TAIL = 0.5
# This share of the variance is added as noise, so that a saddlepoint always exists.
_LEAST_NOISE = 1e-4
# A variance below this share of the squared weights is rounding.
_NO_VARIANCE = 1e-13


class _Timeline(NamedTuple):
    """The arrays of `EventsInOrder`, and each event's risk set after the earlier tied draws."""

    row: Rows
    sign: Floats
    start: Rows
    stop: Rows
    end: Rows
    share_of_tied: Floats
    per_subject: Floats  # 1 / the number at risk.


class _Horizons(NamedTuple):
    """The last three have a row for each class of events, and the others one for each horizon."""

    residual: Floats  # U = Σ residual × midrank.
    squared_weight: Floats
    typical_weight: Floats
    least_gap: Floats  # Between the ranks in a typical risk set, even without ties.
    sampling_excess: Floats  # The share by which unequal subject weights raise the variance.
    cluster_excess: Floats  # Likewise for clusters, for each unit of `_shared` of the ranks.
    first_class: Array
    draws: Floats
    weight: Floats
    chance: Array  # That each subject is the one drawn.


class RankTest:
    """The test in one cell, at all its horizons. Risk sets lie within folds and `within` strata."""

    @np.errstate(all="ignore")
    def __init__(self, study: Study) -> None:
        cohort = self._cohort = study.cohort
        present = cohort.weight > 0
        absent = None if present.all() else Factor((~present).astype(np.intp), (0, 1))
        self._parts = crossed(absent, cohort.parts)
        starts = self._parts.starts if self._parts else np.array([0, cohort.size])
        self._starts, self._present = starts[starts <= present.sum()], present.astype(np.float64)
        self._cluster = cohort.cluster.codes if cohort.cluster else np.empty(0, np.intp)

        events = self._events = EventsInOrder(cohort, cohort.parts)
        self._timeline = _Timeline(
            events.row.astype(np.uint32),
            events.sign,
            events.start.astype(np.uint32),
            events.stop.astype(np.uint32),
            events.end.astype(np.uint32),
            (events.stop - events.step) / (events.stop - events.start),
            1 / events.remaining(self._present, events.step),
        )
        self._left, exits = events.remaining(self._present, events.stop), cohort.time[present]
        self._later = len(exits) - exits.searchsorted(cohort.time[events.subject])
        self._weights, self._times = EventWeights(study), study.times
        few = cohort.subjects.size * len(study.times) <= _KEPT_VALUES
        self._kept = list(self._in_batches()) if few else None

    def deviates(self, scores: Scores) -> Floats:
        """For each marker and horizon, the normal deviate that has the same tail as U.

        NaN where the marker is constant in every risk set.
        """
        parts, n, timeline = self._parts, self._cohort.size, self._timeline
        ordering = scores.ordering.within(parts.codes, parts.starts) if parts else scores.ordering
        found = []
        for horizons in self._kept or self._in_batches():
            scratch = (
                np.zeros(n),
                np.zeros((len(timeline.row) + 1, 2)),
                np.empty(len(timeline.start)),
                np.empty(self._cluster.max(initial=-1) + 1),
                np.empty((n, 2), np.intp),
                np.empty((_BINS, 3)),
                np.empty((len(horizons.draws), _BINS + 1)),
            )
            out = np.empty((len(ordering.order), len(horizons.residual)))
            _deviates(*ordering, self._starts, self._cluster, timeline, horizons, scratch, out)
            found.append(out)
        return np.hstack(found)

    def _in_batches(self) -> Iterator[_Horizons]:
        for some in batches(len(self._times), self._cohort.size, _KEPT_VALUES // _WEIGHT_LEVELS):
            each = [self._at(horizon) for horizon in self._times[some].tolist()]
            joined = _Horizons(*map(np.concatenate, zip(*each, strict=True)))
            yield joined._replace(first_class=np.append(0, joined.first_class.cumsum()))

    @np.errstate(all="ignore")
    def _at(self, horizon: float) -> _Horizons:
        events, timeline = self._events, self._timeline
        own = self._weights.at(horizon)[events.subject]
        residual = events.residuals(own, self._cohort.weight)
        alike = np.copysign(np.sqrt(events.mean_of_tied(own**2)), own)
        excess = np.square(residual).sum() / np.square(events.residuals(alike, self._present)).sum()
        # A draw also moves the mean of those left, and so counts again in the later tied draws.
        weight = alike * self._left / np.maximum(np.rint(1 / timeline.per_subject) - 1, 1)

        # A class stands for its events with the same sum of weights, and of squared weights.
        members = _classes(weight, self._later) * weight
        total, squares = members.sum(axis=1), np.square(members).sum(axis=1)
        chance = np.empty((len(members), self._cohort.size), np.float32)
        for k, share in enumerate(members / total[:, None]):
            chance[k] = events.exposure(share * timeline.per_subject, timeline.share_of_tied).clip(
                0
            )
        cubes = np.abs(weight) * np.square(weight)
        return _Horizons(
            residual[None],
            weight[None] ** 2,
            np.array([cubes.sum() / np.square(weight).sum()]),
            np.array([(cubes * timeline.per_subject).sum() / cubes.sum()]),
            np.fmax([excess - 1], 0),
            np.array([self._cluster_excess(residual)]),
            np.array([len(members)]),
            total**2 / squares,
            squares / total,
            chance,
        )

    def _cluster_excess(self, residual: Floats) -> float:
        """If ranks within a cluster have correlation r, the variance of U grows by r × `_shared`.

        Every cluster informs r, so this holds with few cases, where a sandwich error does not.
        """
        if not len(self._cluster):
            return 0.0
        size = np.asarray(np.bincount(self._cluster, self._present), float)
        mates = (size * (size - 1)).sum() / size.sum()
        return _shared(residual, self._cluster, size) / mates if mates else 0.0


def _classes(weight: Floats, later: Array) -> Flags:
    """A row for each class, which marks events with like weights and like numbers of `later` exits.

    The second keeps early risk sets apart from late ones, which censoring has reshaped.
    """
    size, classes = np.abs(weight), []
    level = np.floor(np.log(size.max(initial=0) / size) / log(_WEIGHT_RATIO))
    key = np.where(size > 0, np.sign(weight) * np.minimum(level + 1, _WEIGHT_LEVELS), 0)
    for alike in np.unique(key[key != 0])[:, None] == key:
        halvings = np.minimum(np.floor(np.log2(later[alike].max() / later)), _MOST_HALVINGS)
        classes += [alike & (halvings == count) for count in np.unique(halvings[alike])]
    return np.array(classes, bool).reshape(len(classes), len(weight))


@always_compiled
def _deviates(
    order: Rows,
    last_of_tie: Flags,
    starts: Array,
    cluster: Array,
    timeline: _Timeline,
    horizons: _Horizons,
    scratch: tuple[Floats, Floats, Floats, Floats, Array, Floats, Floats],
    out: Floats,
) -> None:
    rank, sums, spread, by_cluster, runs, bins, table = scratch
    for k in range(len(order)):
        gap = _midranks(order[k], last_of_tie[k], starts, rank)
        _risk_set_variances(rank, timeline, sums, spread)
        shared = _shared(rank, cluster, by_cluster) if len(cluster) else 0.0
        present, found = order[k, : starts[-1]], 0
        for h in range(out.shape[1]):
            variance = _dot(spread, horizons.squared_weight[h])
            if not variance > _NO_VARIANCE * len(spread) * horizons.typical_weight[h] ** 2:
                out[k, h] = np.nan
                continue
            # Clusters never make a p-value smaller.
            u = _dot(rank, horizons.residual[h]) / sqrt(
                max(1 + horizons.cluster_excess[h] * shared, 1)
            )
            # U moves in steps. Half a step back, a smooth curve counts the whole step.
            span = max(gap, horizons.least_gap[h]) * horizons.typical_weight[h]
            side = 1.0 if u > 0 else -1.0
            distance, noise = max(abs(u) - span / 2, 0), variance * horizons.sampling_excess[h]
            z = distance / sqrt(variance + noise)
            if z > _TAIL_FROM:
                if not found:
                    found = _bin(present, rank, runs, bins)
                low, high = horizons.first_class[h], horizons.first_class[h + 1]
                _tabulate(present, runs[:found], horizons.chance[low:high], bins, table)
                law = horizons.draws[low:high], horizons.weight[low:high], bins, table
                z = _saddlepoint(law, side, distance, span, variance, noise)
            out[k, h] = side * z


@summing_kernel
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _midranks(order: Rows, last_of_tie: Flags, starts: Array, rank: Floats) -> float:
    """Midranks within each part, from −½ to ½. Gives the typical gap between neighbouring values,
    where each gap counts by its length and by the pairs that straddle it."""
    gaps = squared_gaps = 0.0
    for p in range(len(starts) - 1):
        subjects, last = order[starts[p] : starts[p + 1]], last_of_tie[starts[p] : starts[p + 1]]
        size, below, previous = len(subjects), 0, 0.0
        half = 0.5 / size
        for i in range(size):
            value = (below + i + 1 - size) * half
            rank[subjects[i]] = value
            if last[i]:
                for j in range(np.uint64(below), np.uint64(i)):
                    rank[subjects[j]] = value
                straddled = below * (size - below) * half * (value - previous)
                gaps += straddled
                squared_gaps += straddled * (value - previous)
                below, previous = i + 1, value
    return squared_gaps / gaps


@kernel
def _risk_set_variances(rank: Floats, timeline: _Timeline, sums: Floats, out: Floats) -> None:
    row, sign, start, stop, end, share_of_tied, per_subject = timeline
    total = squares = 0.0
    for i in range(len(row)):
        value = rank[row[i]]
        signed = sign[i] * value
        sums[i, 0], sums[i, 1] = total, squares
        total, squares = total + signed, squares + signed * value
    sums[-1, 0], sums[-1, 1] = total, squares
    for e in range(len(out)):
        a, b, c, share = start[e], stop[e], end[e], share_of_tied[e]
        mean = (sums[c, 0] - sums[b, 0] + share * (sums[b, 0] - sums[a, 0])) * per_subject[e]
        square = (sums[c, 1] - sums[b, 1] + share * (sums[b, 1] - sums[a, 1])) * per_subject[e]
        out[e] = square - mean * mean


@always_compiled
def _shared(values: Floats, cluster: Array, totals: Floats) -> float:
    """The products of pairs within clusters, over the sum of squares. `totals` is scratch."""
    totals[:] = 0
    for i in range(len(values)):
        totals[cluster[i]] += values[i]
    return _dot(totals, totals) / _dot(values, values) - 1


@kernel
def _bin(order: Rows, rank: Floats, runs: Array, bins: Floats) -> int:
    """Each bin's count, mean and variance. Lists the runs of `order` that share a bin, as (stop,
    bin), and gives their number.

    Bins narrow towards both ends, since a few cases in a far tail sit at the last ranks.
    """
    for b in range(_BINS):
        bins[b, 0] = bins[b, 1] = bins[b, 2] = 0.0
    found = stop = 0
    while stop < len(order):
        start, b = stop, 0
        while rank[order[start]] >= _EDGES[b + 1]:
            b += 1
        low, high, total, squares = _EDGES[b], _EDGES[b + 1], 0.0, 0.0
        for j in order[start:]:
            if not low <= rank[j] < high:
                break
            stop, total, squares = stop + 1, total + rank[j], squares + rank[j] * rank[j]
        bins[b, 0] += stop - start
        bins[b, 1] += total
        bins[b, 2] += squares
        runs[found, 0], runs[found, 1], found = stop, b, found + 1
    for b in range(_BINS):
        bins[b, 1] /= max(bins[b, 0], 1)
        bins[b, 2] = max(bins[b, 2] / max(bins[b, 0], 1) - bins[b, 1] ** 2, 0)
    return found


@summing_kernel
def _tabulate(order: Rows, runs: Array, chance: Array, bins: Floats, table: Floats) -> None:
    """For each class: the chance that a draw falls in each bin, and then the mean of a draw."""
    for c in range(len(chance)):
        row, own, start = table[c], chance[c], 0
        for b in range(_BINS + 1):
            row[b] = 0.0
        total = 0.0  # It is 1, but for rounding.
        for r in range(len(runs)):
            in_run = 0.0
            for i in range(unsigned(start), unsigned(runs[r, 0])):
                in_run += own[order[i]]
            row[runs[r, 1]] += in_run
            start, total = runs[r, 0], total + in_run
        for b in range(_BINS):
            row[b] /= total
            row[_BINS] += row[b] * bins[b, 1]


# Each class's number of draws and their weight, the bins of `_bin` and the table of `_tabulate`.
_Law = tuple[Floats, Floats, Floats, Floats]


@kernel
def _moments(law: _Law) -> tuple[float, float]:
    """The second and third central moments of U."""
    draws, weight, bins, table = law
    second = third = 0.0
    for c in range(len(draws)):
        for b in range(_BINS):
            count, mean = draws[c] * table[c, b], bins[b, 1] - table[c, _BINS]
            second += count * weight[c] ** 2 * (mean * mean + bins[b, 2])
            third += count * (weight[c] * mean) ** 3
    return second, third


@kernel
def _cumulants(law: _Law, theta: float) -> tuple[float, float, float]:
    """The generating function K(θ) and two derivatives. Within a bin, ranks count as normal."""
    draws, weight, bins, table = law
    value = slope = curvature = 0.0
    for c in range(len(draws)):
        tilt, centre = theta * weight[c], table[c, _BINS]
        top = -np.inf
        for b in range(_BINS):
            if table[c, b] > 0:
                top = max(top, tilt * (bins[b, 1] + tilt * bins[b, 2] / 2))
        total = first = second = 0.0
        for b in range(_BINS):
            if table[c, b] > 0:
                mass = table[c, b] * exp(tilt * (bins[b, 1] + tilt * bins[b, 2] / 2) - top)
                mean = bins[b, 1] + tilt * bins[b, 2] - centre
                total += mass
                first += mass * mean
                second += mass * (mean * mean + bins[b, 2])
        value += draws[c] * (log(total) + top - tilt * centre)
        slope += draws[c] * weight[c] * first / total
        curvature += draws[c] * weight[c] ** 2 * (second / total - (first / total) ** 2)
    return value, slope, curvature


@kernel
def _saddlepoint(
    law: _Law, side: float, distance: float, span: float, variance: float, noise: float
) -> float:
    """Barndorff-Nielsen's r* for `side` × (U + normal noise) at `distance`, on steps of `span`."""
    pooled, third = _moments(law)
    # Pooling the risk sets of a class adds the spread between them to the variance. Taking it away
    # must not thin the tail: a long tail keeps the draws' weights, and a short one its end.
    kept = min(variance / pooled, 1)
    long_tail = side * third * distance > _LONG_TAIL * pooled * variance
    scale = side * (1 if long_tail else kept)
    times = kept / scale**2
    noise += max(variance - pooled, _LEAST_NOISE * variance)

    low, high, theta = 0.0, np.inf, distance / (kept * pooled + noise)
    rate = curvature = 0.0
    for _ in range(_MOST_STEPS):
        value, slope, curvature = _cumulants(law, scale * theta)
        short = distance - times * scale * slope - noise * theta
        curvature = kept * curvature + noise
        step = short / curvature
        rate = theta * (distance - noise * theta / 2) - times * value + short * step / 2
        if abs(step) < _CONVERGED * theta:
            theta += step
            break
        low, high = (theta, high) if short > 0 else (low, theta)
        theta = min(theta + step, 3 * theta) if low < theta + step < high else (low + high) / 2
    # The continuity correction puts 2 sinh(θ span / 2) / span in place of θ.
    x, w = theta * span, sqrt(2 * rate)
    log_u = x / 2 + log((1 - exp(-x)) / span) + log(curvature) / 2
    return max(w + (log_u - log(w)) / w, 0)
