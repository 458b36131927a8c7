"""Weighted counts of the pairs that each event forms with its risk set, in one pass through time.

The ranks of each part are cut into *lanes*, one for each tier of the weights. A lane below the
event's own counts whole, at its tier's multiplier. Within its own lane, a tree over the ranks gives
the weight below the event. Each of a node's eight children holds the weight under its lower
siblings, so a count reads one value a level, and a new row adds to one cache line a level. Unlike a
Fenwick tree's, these loops have fixed lengths, so the CPU overlaps their misses.
"""

from typing import NamedTuple

import numpy as np

from survroc._base.compiled import summing_kernel
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._hazards.censoring import Steps

_BITS = 3
_CHILDREN = 1 << _BITS
# What a row under child d adds to child c. Among the leaves, a tie counts ½.
_SHARE = np.array([np.tri(_CHILDREN, k=-1).T + tie * np.eye(_CHILDREN) for tie in (0.5, 0)])

# For each step: its rank, part and lane, its weight as an event and as a partner, and whether it
# is an event tied with the one before.
_Steps = tuple[Rows, Rows, Rows, Floats, Floats, Flags]
# The first lane and first tier of each part, the first rank of each lane, and its tree's levels.
_Lanes = tuple[Array, Array, Array, Array]
_Path = tuple[Rows, Floats, Array]


class Ranked(NamedTuple):
    """Each step's rank and part. The ranks of part p lie from `bounds[p]` up to the next bound."""

    rank: Rows
    part: Array
    bounds: Array

    def take(self, rows: Array) -> "Ranked":
        return Ranked(self.rank.take(rows), self.part.take(rows), self.bounds)


class RiskSetPairs:
    """Each event against the later partners of its part. `sums` is (concordant, all) by part.

    `stratum` gives, for each part, the one censoring stratum that its partners come from.
    """

    def __init__(
        self,
        ranked: Ranked,
        event: Floats,
        partner: Floats,
        tied: Flags,
        steps: Steps,
        stratum: Array,
    ) -> None:
        rank, part, bounds = ranked
        first_tier, lanes_in_part = steps.first[stratum], np.diff(steps.first)[stratum]
        first_lane = np.append(0, lanes_in_part.cumsum())
        first_rank, lane = bounds[1:].repeat(lanes_in_part), part
        if len(first_rank) > len(stratum):
            own = (first_lane[:-1] - first_tier).take(part) + steps.tier
            chosen = slice(None) if partner.all() else partner != 0
            np.minimum.at(first_rank, own[chosen], rank[chosen].astype(np.intp))
        first_rank[first_lane[:-1]] = bounds[:-1]
        first_rank = np.minimum.accumulate(first_rank[::-1])[::-1].copy()
        widths = np.diff(first_rank, append=bounds[-1])
        if len(first_rank) > len(stratum):
            lane = np.arange(len(widths), dtype=np.uint32).repeat(widths).take(rank)
        shifts = np.arange(_BITS, int(widths.max()).bit_length() + _BITS, _BITS)
        sizes = _CHILDREN * ((widths[:, None] >> shifts) + 1)
        levels = (sizes.cumsum().reshape(sizes.shape) - sizes).astype(np.uint64)

        part, lane = part.astype(np.uint32), lane.astype(np.uint32, copy=False)
        self._steps: _Steps = (rank, part, lane, event, partner, tied)
        self._lanes: _Lanes = (first_lane, first_tier, first_rank, levels)
        self._path: _Path = (steps.tier, steps.jump, steps.reach)
        self._tree_size, self._tiers = int(sizes.sum()), int(steps.first[-1])
        self._last_multiplier = np.ones(self._tiers)
        _take_all_steps(self._path, self._last_multiplier)
        # For each event: its partners below it in its lane, all below it, and all of them.
        self._counts, self.sums = np.zeros((3, len(rank))), np.zeros((2, len(stratum)))
        state = np.zeros(self._tree_size), np.zeros(len(widths)), self._last_multiplier.copy()
        _count_partners(self._steps, self._lanes, self._path, state, self._counts, self.sums)

    def derivatives(self, centre: Floats, per_pair: Floats) -> tuple[Floats, Floats]:
        """Of Σ parts of per_pair × (concordant − centre × all), in the log weights of the events
        and of the partners, with the multipliers held fixed."""
        as_event, as_partner = np.zeros((2, len(self._steps[0])))
        state = np.zeros(self._tree_size), np.zeros(len(self._lanes[2])), np.ones(self._tiers)
        layout, slopes = (self._steps, self._lanes, self._path), (centre.copy(), per_pair)
        _count_events(*layout, state, self._counts, slopes, as_event, as_partner)
        return as_event, as_partner

    def add_to_jumps(self, centre: Floats, per_pair: Floats, at_exit: Floats, out: Floats) -> None:
        """The same in each step's log jump, given the derivatives in the weights at exit."""
        state = np.zeros(self._tiers), np.zeros(len(self._lanes[2])), self._last_multiplier.copy()
        layout, slopes = (self._steps, self._lanes, self._path), (centre.copy(), per_pair)
        _stakes(*layout, state, self._counts, slopes, at_exit, out)


@summing_kernel
def _take_all_steps(path: _Path, multiplier: Floats) -> None:
    tier, jump, reach = path
    for i in range(len(jump)):
        _scale(multiplier, tier[i], reach[i, 0], reach[i, 1], jump[i])


@summing_kernel
def _scale(multiplier: Floats, tier: int, below: int, above: int, jump: float) -> None:
    if below + above == 0:
        multiplier[tier] *= jump
    elif jump != 1:
        for t in range(np.uint64(tier - below), np.uint64(tier + above + 1)):
            multiplier[t] *= jump


@summing_kernel
def _below(tree: Floats, levels: Array, lane: int, rank: int) -> float:
    total, place = 0.0, np.uint64(rank)
    for level in range(levels.shape[1]):
        total += tree[levels[lane, level] + place]
        place >>= np.uint64(_BITS)
    return total


@summing_kernel
def _add(tree: Floats, levels: Array, lane: int, rank: int, weight: float) -> None:
    place = np.uint64(rank)
    for level in range(levels.shape[1]):
        child, inner = place & np.uint64(_CHILDREN - 1), min(level, 1)
        node = levels[lane, level] + place - child
        for c in range(_CHILDREN):
            tree[node + np.uint64(c)] += weight * _SHARE[inner, child, c]
        place >>= np.uint64(_BITS)


@summing_kernel
def _count_partners(
    steps: _Steps,
    lanes: _Lanes,
    path: _Path,
    state: tuple[Floats, Floats, Floats],
    counts: Floats,
    sums: Floats,
) -> None:
    """Backwards in time, so that risk sets only grow. Tied events do not count each other."""
    rank, part, lane, event, partner, tied = steps
    first_lane, first_tier, first_rank, levels = lanes
    tier, jump, reach = path
    tree, in_lane, multiplier = state
    stop = np.uint64(len(rank))
    for back in range(len(rank)):
        i = np.uint64(len(rank) - 1 - back)
        _scale(multiplier, tier[i], reach[i, 0], reach[i, 1], 1 / jump[i])
        if event[i] > 0:
            p, own = part[i], lane[i]
            shift, lower, higher = first_tier[p] - first_lane[p], 0.0, 0.0
            for b in range(first_lane[p], own):
                lower += in_lane[np.uint64(b)] * multiplier[np.uint64(b + shift)]
            for b in range(own, first_lane[p + 1]):
                higher += in_lane[np.uint64(b)] * multiplier[np.uint64(b + shift)]
            counts[0, i] = _below(tree, levels, own, rank[i] - first_rank[own])
            counts[1, i] = lower + counts[0, i] * multiplier[own + shift]
            counts[2, i] = lower + higher
            sums[0, p] += event[i] * counts[1, i]
            sums[1, p] += event[i] * counts[2, i]
        if not tied[i]:
            for j in range(i, stop):
                if partner[j] != 0:
                    in_lane[lane[j]] += partner[j]
                    _add(tree, levels, lane[j], rank[j] - first_rank[lane[j]], partner[j])
            stop = i


@summing_kernel
def _count_events(
    steps: _Steps,
    lanes: _Lanes,
    path: _Path,
    state: tuple[Floats, Floats, Floats],
    counts: Floats,
    slopes: tuple[Floats, Floats],
    as_event: Floats,
    as_partner: Floats,
) -> None:
    """Forwards in time: each partner against the events that it has outlasted."""
    rank, part, lane, event, partner, tied = steps
    first_lane, first_tier, first_rank, levels = lanes
    tier, jump, reach = path
    tree, accrued, multiplier = state
    centre, per_pair = slopes
    start = 0
    for i in range(len(rank)):
        if partner[i] != 0:
            lower = _below(tree, levels, lane[i], rank[i] - first_rank[lane[i]])
            as_partner[i] = partner[i] * (accrued[lane[i]] - lower)
        if i + 1 == len(rank) or not tied[i + 1]:
            for j in range(np.uint64(start), np.uint64(i + 1)):
                p, own = part[j], lane[j]
                weight, shift = event[j] * per_pair[p], first_tier[p] - first_lane[p]
                if weight > 0:
                    as_event[j] = weight * (counts[1, j] - centre[p] * counts[2, j])
                    above, rest = weight * (1 - centre[p]), -weight * centre[p]
                    for b in range(first_lane[p], first_lane[p + 1]):
                        share = above if b <= own else rest
                        accrued[np.uint64(b)] += share * multiplier[np.uint64(b + shift)]
                    weight *= multiplier[own + shift]
                    _add(tree, levels, own, rank[j] - first_rank[own], weight)
            start = i + 1
        _scale(multiplier, tier[i], reach[i, 0], reach[i, 1], jump[i])


@summing_kernel
def _stakes(
    steps: _Steps,
    lanes: _Lanes,
    path: _Path,
    state: tuple[Floats, Floats, Floats],
    counts: Floats,
    slopes: tuple[Floats, Floats],
    at_exit: Floats,
    d_jump: Floats,
) -> None:
    """Backwards in time: a jump raises its tiers' weights in every later pair."""
    _, part, lane, event, partner, tied = steps
    first_lane, first_tier = lanes[0], lanes[1]
    tier, jump, reach = path
    stake, in_lane, multiplier = state
    centre, per_pair = slopes
    stop = np.uint64(len(part))
    for back in range(len(part)):
        i = np.uint64(len(part) - 1 - back)
        if jump[i] != 1:
            for t in range(np.uint64(tier[i] - reach[i, 0]), np.uint64(tier[i] + reach[i, 1] + 1)):
                d_jump[i] += stake[t]
            _scale(multiplier, tier[i], reach[i, 0], reach[i, 1], 1 / jump[i])
        stake[tier[i]] += at_exit[i]
        p, own = part[i], lane[i]
        weight, shift = event[i] * per_pair[p], first_tier[p] - first_lane[p]
        if weight > 0:
            above, rest = weight * (1 - centre[p]), -weight * centre[p]
            for b in range(first_lane[p], first_lane[p + 1]):
                place = np.uint64(b + shift)
                stake[place] += (
                    (above if b < own else rest) * in_lane[np.uint64(b)] * multiplier[place]
                )
            stake[own + shift] += weight * counts[0, i] * multiplier[own + shift]
        if not tied[i]:
            for j in range(i, stop):
                in_lane[lane[j]] += partner[j]
            stop = i
