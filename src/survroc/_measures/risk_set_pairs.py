"""Weighted counts of the pairs that each event forms with its risk set.

Only within a censoring stratum do the tiers of the weights follow the order of the score. So each
stratum of a part has a *track*: the part's ranks, cut into a *lane* for each tier. A partner lies
in one lane, and an event falls in one lane of each of its part's tracks. A lane below the event's
counts whole, at its tier's multiplier. Within the event's own, `RankTrees` gives the weight below.
"""

from typing import NamedTuple

import numpy as np

from survroc._base import limits
from survroc._base.compiled import summing_kernel
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._data.factor import Factor
from survroc._hazards.censoring import Steps
from survroc._measures.rank_trees import Lanes, RankTrees

# For each step: its part, `home` and `lanes`, its weight as an event and as a partner, and whether
# it is an event tied with the one before.
_Steps = tuple[Rows, Rows, Rows, Floats, Floats, Flags]
_Path = tuple[Rows, Floats, Array]


class Ranked(NamedTuple):
    """Each step's rank and part. The ranks of part p lie from `bounds[p]` up to the next bound."""

    rank: Rows
    part: Rows
    bounds: Array

    def take(self, rows: Array) -> "Ranked":
        return Ranked(self.rank.take(rows), self.part.take(rows), self.bounds)


class RiskSetPairs:
    """Each event against the later partners of its part. `sums` is (concordant, all) by part."""

    def __init__(
        self,
        ranked: Ranked,
        event: Floats,
        partner: Floats,
        tied: Flags,
        steps: Steps,
        threads: int = 1,
    ) -> None:
        self._tracks, layout, home, lanes = _lay_out(ranked, partner, steps)
        self._trees = RankTrees((ranked.rank, home, lanes, tied), layout, threads)
        self._steps: _Steps = (ranked.part, home, lanes, event, partner, tied)
        self._lanes = len(layout.width)
        self._path: _Path = (steps.tier, steps.jump, steps.reach)
        self._last_multiplier = np.ones(steps.first[-1])
        _take_all_steps(self._path, self._last_multiplier)
        self._below = self._trees.below(partner)
        self.sums = np.zeros((2, len(ranked.bounds) - 1))
        # For each event: its partners below it, and all of them.
        self._counts = np.zeros((2, len(event)))
        state = np.zeros(self._lanes), self._last_multiplier.copy()
        _count_partners(*self._layout, state, self._below, self._counts, self.sums)

    def derivatives(self, centre: Floats, per_pair: Floats) -> tuple[Floats, Floats]:
        """Of Σ parts of per_pair × (concordant − centre × all), in the log weights of the events
        and of the partners, with the multipliers held fixed."""
        as_event, as_partner = np.zeros(self._counts.shape)
        in_own_lanes = np.zeros(self._below.shape)
        out = as_event, as_partner, in_own_lanes
        state = np.zeros(self._lanes), np.ones(len(self._last_multiplier))
        _count_events(*self._layout, state, self._counts, (centre.copy(), per_pair), out)
        as_partner += self._trees.above(in_own_lanes)
        as_partner *= self._steps[4]
        return as_event, as_partner

    def in_jumps(self, centre: Floats, per_pair: Floats, at_exit: Floats) -> Floats:
        """The same in each step's log jump, given the derivatives in the weights at exit."""
        multiplier, out = self._last_multiplier.copy(), np.zeros(len(at_exit))
        state = np.zeros(len(multiplier)), np.zeros(self._lanes), multiplier
        _stakes(*self._layout, state, self._below, (centre.copy(), per_pair), at_exit, out)
        return out

    @property
    def _layout(self) -> tuple[_Steps, Array, _Path]:
        return self._steps, self._tracks, self._path


def _lay_out(ranked: Ranked, partner: Floats, steps: Steps) -> tuple[Array, Lanes, Rows, Rows]:
    """The tracks, the lanes, each step's home, and its lane in each turn.

    `tracks[turn, part]` holds a track's first lane, its number of lanes and its first tier.
    """
    rank, part, bounds = ranked
    stratum, turn = _take_turns(ranked, steps)
    (turns, parts), ranks = stratum.shape, bounds[-1]
    first_tier, count = steps.first[stratum], steps.first[stratum + 1] - steps.first[stratum]
    first_lane = count.cumsum().reshape(count.shape) - count
    turn_of_lane, part_of_lane = np.divmod(np.arange(count.size).repeat(count.ravel()), parts)
    tiered = count.max() > 1

    first_rank = bounds[part_of_lane + 1]
    if tiered:
        own = (first_lane - first_tier)[turn, part] + steps.tier
        chosen = slice(None) if partner.all() else partner != 0
        np.minimum.at(first_rank, own[chosen], rank[chosen].astype(np.intp))
    first_rank[first_lane] = bounds[:-1]
    # With the turns laid end to end, a lane without partners starts where the next one does.
    start = np.minimum.accumulate((turn_of_lane * ranks + first_rank)[::-1])[::-1]
    width = np.append(start[1:], turns * ranks) - start

    lane = np.arange(len(width), dtype=np.uint32)
    if tiered:
        lanes = lane.repeat(width).reshape(turns, ranks).take(rank, axis=1)
    else:
        lanes = lane[::parts, None] + part
    home = lanes.take(turn * len(rank) + np.arange(len(rank))) if turns > 1 else lanes[0]
    tracks = np.array([first_lane, count, first_tier], np.uint64).transpose(1, 2, 0).copy()
    return tracks, Lanes(turn_of_lane, start - turn_of_lane * ranks, width), home, lanes


def _take_turns(ranked: Ranked, steps: Steps) -> tuple[Array, Array | int]:
    """Number each part's strata from 0. Gives `stratum[turn, part]`, and each step's own turn."""
    strata, parts = len(steps.first) - 1, len(ranked.bounds) - 1
    if strata == 1:
        return np.zeros((1, parts), np.intp), 0
    stratum = np.arange(strata).repeat(np.diff(steps.first)).take(steps.tier)
    track = Factor.of_codes(ranked.part * np.intp(strata) + stratum, parts * strata)
    part_of_track, stratum_of_track = np.divmod(track.levels, strata)
    turn = np.arange(track.count) - part_of_track.searchsorted(part_of_track)
    turns = int(turn.max()) + 1
    limits.STRATIFIED_PAIRS.check(turns * len(stratum))
    chosen = np.zeros((turns, parts), np.intp)  # A part with fewer has tracks without partners.
    chosen[turn, part_of_track] = stratum_of_track
    return chosen, turn.take(track.codes)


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
def _count_partners(
    steps: _Steps,
    tracks: Array,
    path: _Path,
    state: tuple[Floats, Floats],
    below: Floats,
    counts: Floats,
    sums: Floats,
) -> None:
    """Backwards in time, so that risk sets only grow. Tied events do not count each other."""
    part, home, lanes, event, partner, tied = steps
    tier, jump, reach = path
    in_lane, multiplier = state
    stop = np.uint64(len(part))
    for back in range(len(part)):
        i = np.uint64(len(part) - 1 - back)
        if jump[i] != 1:
            _scale(multiplier, tier[i], reach[i, 0], reach[i, 1], 1 / jump[i])
        if event[i] > 0:
            p, lower, every = part[i], 0.0, 0.0
            for k in range(len(tracks)):
                lane, count, first_tier = tracks[k, p, 0], tracks[k, p, 1], tracks[k, p, 2]
                own = lanes[k, i] - lane
                for t in range(count):
                    weight = in_lane[lane + t] * multiplier[first_tier + t]
                    lower += weight if t < own else 0.0
                    every += weight
                lower += below[k, i] * multiplier[first_tier + own]
            counts[0, i], counts[1, i] = lower, every
            sums[0, p] += event[i] * lower
            sums[1, p] += event[i] * every
        while stop > i and not tied[i]:
            stop -= np.uint64(1)
            in_lane[home[stop]] += partner[stop]


@summing_kernel
def _count_events(
    steps: _Steps,
    tracks: Array,
    path: _Path,
    state: tuple[Floats, Floats],
    counts: Floats,
    slopes: tuple[Floats, Floats],
    out: tuple[Floats, Floats, Floats],
) -> None:
    """Forwards in time: each partner against the events that it has outlasted.

    Here no event outranks its own lanes. `in_own_lanes` gets its weight in each, for the trees.
    """
    part, home, lanes, event, _, tied = steps
    tier, jump, reach = path
    accrued, multiplier = state
    centre, per_pair = slopes
    as_event, outlasted, in_own_lanes = out
    for i in range(np.uint64(len(part))):
        # Tied events do not outlast each other, so they all read `accrued` before any adds to it.
        j = np.uint64(i)
        while j < len(part) and tied[j] == (j > i):
            outlasted[j] = accrued[home[j]]
            j += np.uint64(1)
        p = part[i]
        weight = event[i] * per_pair[p]
        if weight > 0:
            as_event[i] = weight * (counts[0, i] - centre[p] * counts[1, i])
            above, rest = weight * (1 - centre[p]), -weight * centre[p]
            for k in range(len(tracks)):
                lane, count, first_tier = tracks[k, p, 0], tracks[k, p, 1], tracks[k, p, 2]
                own = lanes[k, i] - lane
                for t in range(count):
                    share = above if t < own else rest
                    accrued[lane + t] += share * multiplier[first_tier + t]
                in_own_lanes[k, i] = weight * multiplier[first_tier + own]
        _scale(multiplier, tier[i], reach[i, 0], reach[i, 1], jump[i])


@summing_kernel
def _stakes(
    steps: _Steps,
    tracks: Array,
    path: _Path,
    state: tuple[Floats, Floats, Floats],
    below: Floats,
    slopes: tuple[Floats, Floats],
    at_exit: Floats,
    d_jump: Floats,
) -> None:
    """Backwards in time: a jump raises its tiers' weights in every later pair."""
    part, home, lanes, event, partner, tied = steps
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
        p = part[i]
        weight = event[i] * per_pair[p]
        if weight > 0:
            above, rest = weight * (1 - centre[p]), -weight * centre[p]
            for k in range(len(tracks)):
                lane, count, first_tier = tracks[k, p, 0], tracks[k, p, 1], tracks[k, p, 2]
                own = lanes[k, i] - lane
                for t in range(count):
                    share = above if t < own else rest
                    stake[first_tier + t] += share * in_lane[lane + t] * multiplier[first_tier + t]
                stake[first_tier + own] += weight * below[k, i] * multiplier[first_tier + own]
        while stop > i and not tied[i]:
            stop -= np.uint64(1)
            in_lane[home[stop]] += partner[stop]
