"""Weighted counts of the pairs that each event forms with its *partners*, who outlast it.

Event i has the weight eᵢ, which includes its censoring weight. At its time t, partner j has the
weight wⱼ m(t), where the *multiplier* m is 1 / G(t) in j's censoring group. So the counts are

    comparable = Σᵢ eᵢ Σⱼ wⱼ m(t)        concordant = the same, over the j who rank below i.

The multipliers change at every censoring, so no one tree of ranks can hold the weights. But each
group is ordinarily one range of the score. Let Y be the sum of w over a group's partners. Every
partner in a range below the event's is concordant, so that range adds m Y. Only the event's own
range needs a tree, and there m is common to all.

For example, take the ranges {1, 2, 3} and {4, 5, 6} of the score, and w = 1. The subject with score
2 has been censored, which made m = 3/2 in the lower range. An event with the score 5 now has the
partners 1, 3, 4 and 6. The lower range adds m Y = 3/2 × 2. In the upper range, the tree finds one
partner below 5, which adds 1. So its four pairs weigh 5 in all, and the concordant ones weigh 4.

Three things add to this:

- Subjects are compared only within a fold or a `within` stratum, here called a *part*. Each part
  has its own Y and trees, but the parts share the multipliers.
- Each censoring stratum cuts the score into its own ranges. So the count above is made among the
  partners of each stratum in turn, and added up. Each such count is a *reading*.
- Where censoring follows covariates too, a range is *split* into several groups, and its tree has
  their mean multiplier, Σ m Y / Σ Y. An exact count would take a tree for each group. The mean
  keeps the range's total weight, and only moves some of it between the concordant and discordant
  pairs within the event's own range.

The counts are linear in each e, w and m. So the derivative in the log of any of them is the count
over just the pairs whose weight has it as a factor. A split range adds a term, as w also moves its
mean multiplier. `_count_events` and `RankTrees.above` give these for e and w, and `_jumps` for m.

The kernels walk through *steps* in time order. A step is a subject's exit or, under delayed entry,
any item of `Cohort.timeline`. Going back in time, an entry takes the subject's w out again.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from survroc._base import limits
from survroc._base.compiled import summing_kernel, unsigned
from survroc._base.threads import thread_count, thread_map
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._data.factor import Factor
from survroc._hazards.censoring import Steps

# Under delayed entry the sums of an empty range can be left as rounding, below this share.
_EMPTY = 1e-10
# The fields that a reading in a split range keeps: the share of Y that is below the event, and the
# mean multiplier.
_SHARE_BELOW, _MEAN = range(2)
_MOST_BITS = 5
_THREADS_FROM_STEPS = 150_000

# For each step: its part, the place of its Y, the tree of each of its readings, its weight as an
# event and as a partner, and whether it is an event tied with the one before.
_Steps = tuple[Rows, Rows, Rows, Floats, Floats, Flags]
# By reading and part: the stratum's first tree, its number of groups, and its first group. Then the
# number of groups in a range, `per_range`. The Y of tree t's groups start at `t * per_range`.
_Layout = tuple[Array, Array, Array, int]
# `group`, `jump`, `below` and `above` of `Steps`.
_Path = tuple[Rows, Floats, Array, Array]
# The arguments of `RankTrees`: `rank`, `adds_to`, `reads` and `tied`.
_Walk = tuple[Rows, Rows, Rows, Flags]
# A level's `offset`, `shift` and `base`. Rank r of tree t is at `(offset[t] + r) >> shift`.
_Level = tuple[Array, int, int]


class Ranked(NamedTuple):
    """Each step's rank and part. The ranks of part p lie from `bounds[p]` up to the next bound."""

    rank: Rows
    part: Rows
    bounds: Array

    def take(self, rows: Array) -> "Ranked":
        return Ranked(self.rank.take(rows), self.part.take(rows), self.bounds)


class Trees(NamedTuple):
    """Tree t holds `width[t]` ranks from `first_rank[t]` on, and serves reading `reading[t]`.

    The trees are sorted by reading.
    """

    reading: Array
    first_rank: Array
    width: Array


class RiskSetPairs:
    """Each event against the later partners of its part. `sums` is (concordant, all) by part."""

    def __init__(
        self,
        ranked: Ranked,
        event: Floats,
        partner: Floats,
        tied: Flags,
        steps: Steps | None = None,
        threads: int = 1,
    ) -> None:
        """Without `steps`, the partners' weights never change."""
        steps = steps or Steps.of_strata(np.ones(len(event)))
        layout, trees, adds_to, reads = _lay_out(ranked, partner, steps)
        self._trees = RankTrees((ranked.rank, adds_to, reads, tied), trees, threads)
        size = steps.per_range
        place = adds_to * size + steps.group % size if size > 1 else adds_to
        self._partner, self._places, path = partner, len(trees.width) * size, steps[:4]
        self._given = (ranked.part, place, reads, event, partner, tied), layout, path
        self._last_multiplier = np.ones(steps.first[-1])
        if (steps.jump != 1).any():
            _take_all_steps(path, self._last_multiplier)
        self._below = self._trees.below(partner)
        self.sums = np.zeros((2, len(ranked.bounds) - 1))
        # For each event: its partners below it, and all of them.
        self._counts = np.zeros((2, len(event)))
        state = np.zeros(self._places), self._last_multiplier.copy()
        self._split = np.zeros((2, *self._below.shape) if size > 1 else (2, 0, 0))
        out = self._counts, self.sums, self._split
        _count_partners(*self._given, state, self._below, out)

    def derivatives(self, centre: Floats, per_pair: Floats) -> tuple[Floats, Floats]:
        """Of Σ parts of per_pair × (concordant − centre × all), in the log weights of the events
        and of the partners, with the multipliers held fixed."""
        as_event, as_partner = np.zeros(self._counts.shape)
        for_trees = np.zeros(self._below.shape)
        state = np.zeros(self._places), np.ones(len(self._last_multiplier))
        counted, out = (self._counts, self._split), (as_event, as_partner, for_trees)
        _count_events(*self._given, state, counted, (centre.copy(), per_pair), out)
        as_partner += self._trees.above(for_trees)
        as_partner *= self._partner
        return as_event, as_partner

    def in_jumps(self, centre: Floats, per_pair: Floats, at_exit: Floats) -> Floats:
        """The same in each step's log jump, given the derivatives in the weights at exit."""
        multiplier, out = self._last_multiplier.copy(), np.zeros(len(at_exit))
        state = np.zeros(len(multiplier)), np.zeros(self._places), multiplier
        counted = self._below, self._split
        _jumps(*self._given, state, counted, (centre.copy(), per_pair), at_exit, out)
        return out


def _lay_out(ranked: Ranked, partner: Floats, steps: Steps) -> tuple[_Layout, Trees, Rows, Rows]:
    """There is a tree for each reading, part and range. Also gives the tree that each step adds to,
    and the one that it reads in each reading."""
    (rank, part, bounds), size = ranked, steps.per_range
    stratum, own_reading = _readings(ranked, steps)
    (readings, parts), ranks = stratum.shape, bounds[-1]
    first_group, groups = steps.first[stratum], np.diff(steps.first)[stratum]
    count = groups // size
    first_tree = count.cumsum().reshape(count.shape) - count
    reading, part_of_tree = np.divmod(np.arange(count.size).repeat(count.ravel()), parts)
    in_ranges = count.max() > 1

    # A tree starts at its lowest partner, and the first of a part at the part's lowest rank.
    first_rank = bounds[part_of_tree + 1]
    if in_ranges:
        own = (first_tree - first_group // size)[own_reading, part] + steps.group // size
        chosen = slice(None) if partner.all() else partner != 0
        np.minimum.at(first_rank, own[chosen], rank[chosen].astype(np.intp))
    first_rank[first_tree] = bounds[:-1]
    # With the readings laid end to end, a tree without partners starts where the next one does.
    start = np.minimum.accumulate((reading * ranks + first_rank)[::-1])[::-1]
    width = np.append(start[1:], readings * ranks) - start

    tree = np.arange(len(width), dtype=np.uint32)
    if in_ranges:
        reads = tree.repeat(width).reshape(readings, ranks).take(rank, axis=1)
    else:
        reads = tree[::parts, None] + part
    adds_to = reads[own_reading, np.arange(len(rank))] if readings > 1 else reads[0]
    layout = first_tree.astype(np.uint64), groups.astype(np.uint64), first_group.astype(np.uint64)
    return (*layout, size), Trees(reading, start - reading * ranks, width), adds_to, reads


def _readings(ranked: Ranked, steps: Steps) -> tuple[Array, Array | int]:
    """Number each part's strata from 0. Gives `stratum[reading, part]`, and each step's number."""
    strata, parts = len(steps.first) - 1, len(ranked.bounds) - 1
    if strata == 1:
        return np.zeros((1, parts), np.intp), 0
    stratum = np.arange(strata).repeat(np.diff(steps.first)).take(steps.group)
    both = Factor.of_codes(ranked.part * np.intp(strata) + stratum, parts * strata)
    its_part, its_stratum = np.divmod(both.levels, strata)
    reading = np.arange(both.count) - its_part.searchsorted(its_part)
    readings = int(reading.max()) + 1
    limits.STRATIFIED_PAIRS.check(readings * len(stratum))
    chosen = np.zeros((readings, parts), np.intp)  # A part with fewer strata reads empty trees.
    chosen[reading, its_part] = its_stratum
    return chosen, reading.take(both.codes)


@summing_kernel
def _take_all_steps(path: _Path, multiplier: Floats) -> None:
    group, jump, below, above = path
    for i in range(len(jump)):
        _scale(multiplier, group[i], below[i], above[i], jump[i])


@summing_kernel
def _scale(multiplier: Floats, group: int, below: int, above: int, jump: float) -> None:
    if below + above == 0:
        multiplier[group] *= jump
    elif jump != 1:
        for g in range(unsigned(group - below), unsigned(group + above + 1)):
            multiplier[g] *= jump


@summing_kernel
def _count_partners(
    steps: _Steps,
    layout: _Layout,
    path: _Path,
    state: tuple[Floats, Floats],
    in_tree: Floats,
    out: tuple[Floats, Floats, Floats],
) -> None:
    """Backwards in time, so that risk sets only grow. Tied events do not count each other."""
    part, place, reads, event, partner, tied = steps
    (first_tree, groups, first_group, per_range), (group, jump, below, above) = layout, path
    (at_risk, multiplier), (counts, sums, split) = state, out
    added, size = unsigned(len(part)), unsigned(per_range)
    for back in range(len(part)):
        i = unsigned(len(part) - 1 - back)
        if jump[i] != 1:
            _scale(multiplier, group[i], below[i], above[i], 1 / jump[i])
        if event[i] > 0:
            p, lower, every = part[i], 0.0, 0.0
            for k in range(len(reads)):
                y, m = first_tree[k, p] * size, first_group[k, p]
                own = reads[k, i] * size - y
                for g in range(groups[k, p]):
                    weight = at_risk[y + g] * multiplier[m + g]
                    lower += weight if g < own else 0.0
                    every += weight
                mean = multiplier[m + own]
                if size > 1:
                    plain = weighted = 0.0
                    for g in range(own, own + size):
                        plain += at_risk[y + g]
                        weighted += at_risk[y + g] * multiplier[m + g]
                    if plain > _EMPTY * event[i]:
                        split[_SHARE_BELOW, k, i], mean = in_tree[k, i] / plain, weighted / plain
                    split[_MEAN, k, i] = mean
                lower += in_tree[k, i] * mean
            counts[0, i], counts[1, i] = lower, every
            sums[0, p] += event[i] * lower
            sums[1, p] += event[i] * every
        while added > i and not tied[i]:
            added -= unsigned(1)
            at_risk[place[added]] += partner[added]


@summing_kernel
def _count_events(
    steps: _Steps,
    layout: _Layout,
    path: _Path,
    state: tuple[Floats, Floats],
    counted: tuple[Floats, Floats],
    slopes: tuple[Floats, Floats],
    out: tuple[Floats, Floats, Floats],
) -> None:
    """Forwards in time, `accrued` is what the events so far give to a partner in each group.

    That counts every pair within the event's own range as discordant. `for_trees` gets the event's
    weight there, from which the trees add the concordant pairs.
    """
    part, place, reads, event, _, tied = steps
    (first_tree, groups, first_group, per_range), (group, jump, below, above) = layout, path
    (accrued, multiplier), (counts, split), (centre, per_pair) = state, counted, slopes
    (as_event, as_partner, for_trees), size = out, unsigned(per_range)
    for i in range(unsigned(len(part))):
        # Tied events do not outlast each other, so they all read `accrued` before any adds to it.
        j = unsigned(i)
        while j < len(part) and tied[j] == (j > i):
            as_partner[j] = accrued[place[j]]
            j += unsigned(1)
        p = part[i]
        weight = event[i] * per_pair[p]
        if weight > 0:
            as_event[i] = weight * (counts[0, i] - centre[p] * counts[1, i])
            concordant, discordant = weight * (1 - centre[p]), -weight * centre[p]
            for k in range(len(reads)):
                y, m = first_tree[k, p] * size, first_group[k, p]
                own = reads[k, i] * size - y
                for g in range(groups[k, p]):
                    accrued[y + g] += (concordant if g < own else discordant) * multiplier[m + g]
                mean = multiplier[m + own]
                if size > 1:  # A partner also draws the mean towards its own multiplier.
                    share, mean = split[_SHARE_BELOW, k, i], split[_MEAN, k, i]
                    for g in range(own, own + size):
                        accrued[y + g] += weight * share * (multiplier[m + g] - mean)
                for_trees[k, i] = weight * mean
        _scale(multiplier, group[i], below[i], above[i], jump[i])


@summing_kernel
def _jumps(
    steps: _Steps,
    layout: _Layout,
    path: _Path,
    state: tuple[Floats, Floats, Floats],
    counted: tuple[Floats, Floats],
    slopes: tuple[Floats, Floats],
    at_exit: Floats,
    d_jump: Floats,
) -> None:
    """Backwards in time, `d_multiplier` is the derivative in each group's log m from now on.

    It sums the later pairs that have their event or their partner in the group. A jump raises the
    multipliers of its groups in all of those.
    """
    part, place, reads, event, partner, tied = steps
    (first_tree, groups, first_group, per_range), (group, jump, below, above) = layout, path
    d_multiplier, at_risk, multiplier = state
    (in_tree, split), (centre, per_pair) = counted, slopes
    added, size = unsigned(len(part)), unsigned(per_range)
    for back in range(len(part)):
        i = unsigned(len(part) - 1 - back)
        if jump[i] != 1:
            for g in range(unsigned(group[i] - below[i]), unsigned(group[i] + above[i] + 1)):
                d_jump[i] += d_multiplier[g]
            _scale(multiplier, group[i], below[i], above[i], 1 / jump[i])
        d_multiplier[group[i]] += at_exit[i]
        p = part[i]
        weight = event[i] * per_pair[p]
        if weight > 0:
            concordant, discordant = weight * (1 - centre[p]), -weight * centre[p]
            for k in range(len(reads)):
                y, m = first_tree[k, p] * size, first_group[k, p]
                own = reads[k, i] * size - y
                for g in range(groups[k, p]):
                    pair = concordant if g < own else discordant
                    d_multiplier[m + g] += pair * at_risk[y + g] * multiplier[m + g]
                if size == 1:
                    d_multiplier[m + own] += weight * in_tree[k, i] * multiplier[m + own]
                    continue
                for g in range(own, own + size):
                    lower = split[_SHARE_BELOW, k, i] * at_risk[y + g]
                    d_multiplier[m + g] += weight * lower * multiplier[m + g]
        while added > i and not tied[i]:
            added -= unsigned(1)
            at_risk[place[added]] += partner[added]


class RankTrees:
    """For each subject, the weight of the later subjects who rank below it, in O(n log n).

    Going back in time, each subject first reads the weight below its rank, and then adds its own.
    To make both quick, a rank is written in digits, and a tree has a level for each digit. A rank
    is lower than r if, at the first digit where they differ, its digit is smaller. A node stands
    for the ranks that share their leading digits. For each value of the next digit, it keeps the
    weight of its ranks with a smaller value. So the weight below r is the sum of one entry from
    each level.

    In base 4, add weight 1 at the ranks 2, 9 and 11, which are 02, 21 and 23:

        first digit      0  1  2  3        second digit after a 2      0  1  2  3
        weight below     0  1  1  3                                    0  ½  1  1½

    The last level also gives half of a weight to its own rank, so that ties count ½. Rank 10 is 22,
    so it reads 1 on the left and 1 on the right, which makes 2. Rank 9 is 21, and reads 1 + ½.

    Adding a weight changes a whole node. The base is at most 32, so that this takes only a few
    vector instructions. Each level has its own pass through time, and so has the CPU's cache to
    itself.

    Step i adds its weight to the tree `adds_to[i]`. Its k-th reading is of `reads[k, i]`.

    `tied` flags an event at the time of the one before. Such steps do not count each other.
    """

    def __init__(self, steps: _Walk, trees: Trees, threads: int) -> None:
        # The levels fall into equal shares. Those do not depend on the threads, so neither does the
        # rounding.
        self._shares = shares = 2 if len(steps[0]) >= _THREADS_FROM_STEPS else 1
        needed = max(1, int(trees.width.max() - 1).bit_length())
        bits = math.ceil(needed / (shares * math.ceil(needed / (shares * _MOST_BITS))))
        shifts = range(0, needed, bits)
        under_node = 1 << (np.array(shifts)[:, None] + bits)
        padded = trees.width + -trees.width % under_node
        start = padded.cumsum(axis=1) - padded
        # The readings use the same memory one after another, so that it stays in the cache.
        start -= start.take(trees.reading.searchsorted(trees.reading), axis=1)
        self._sizes = (start + padded).max(axis=1) >> shifts
        self._levels = [
            (offset, shift, 1 << bits)
            for offset, shift in zip(start - trees.first_rank, shifts, strict=True)
        ]
        self._steps, self._threads = steps, threads

    def below(self, weight: Floats) -> Floats:
        """The later weight that ranks below each step, shaped (readings, steps)."""
        _, _, reads, _ = self._steps
        return self._over_levels(_add_later_below, weight, reads.shape)

    def above(self, weight: Floats) -> Floats:
        """The transpose of `below`: the weight of the earlier readings that counted each step."""
        return self._over_levels(_add_earlier_above, weight, weight.shape[1:])

    def _over_levels(
        self, add: Callable[..., None], weight: Floats, shape: tuple[int, ...]
    ) -> Floats:
        def share(first: int) -> Floats:
            out = np.full(shape, 0.0)  # Adding to `np.zeros` would fault each page twice.
            for level in range(first, len(self._levels), self._shares):
                add(self._steps, self._levels[level], np.empty(self._sizes[level]), weight, out)
            return out

        # In a worker, such as a bootstrap's, no core is free.
        threads = min(self._threads, thread_count(None))
        return reduce(iadd, thread_map(share, range(self._shares), threads))


@summing_kernel
def _add_later_below(
    steps: _Walk, level: _Level, nodes: Floats, weight: Floats, out: Floats
) -> None:
    (rank, adds_to, reads, tied), (offset, shift, base) = steps, level
    digits = unsigned(base)
    for k in range(len(reads)):
        for place in range(len(nodes)):
            nodes[place] = 0
        added = unsigned(len(rank))  # The steps from here on are in the trees.
        for back in range(len(rank)):
            i = unsigned(len(rank) - 1 - back)
            out[k, i] += nodes[unsigned((offset[reads[k, i]] + rank[i]) >> shift)]
            while added > i and not tied[i]:
                j = added = added - unsigned(1)
                if adds_to[j] == reads[k, j]:
                    own, w = unsigned((offset[adds_to[j]] + rank[j]) >> shift), weight[j]
                    digit = own & (digits - unsigned(1))
                    for d in range(digits):
                        nodes[own - digit + d] += w if d > digit else 0.0
                    if shift == 0:
                        nodes[own] += w / 2


@summing_kernel
def _add_earlier_above(
    steps: _Walk, level: _Level, nodes: Floats, weight: Floats, out: Floats
) -> None:
    """Forwards in time, each reading adds where it read, and each step sums where it added."""
    (rank, adds_to, reads, tied), (offset, shift, base) = steps, level
    digits = unsigned(base)
    for k in range(len(reads)):
        for place in range(len(nodes)):
            nodes[place] = 0
        j = unsigned(0)
        for i in range(unsigned(len(rank))):
            while j < i and not tied[i]:
                nodes[unsigned((offset[reads[k, j]] + rank[j]) >> shift)] += weight[k, j]
                j += unsigned(1)
            if adds_to[i] == reads[k, i]:
                own, total = unsigned((offset[adds_to[i]] + rank[i]) >> shift), 0.0
                digit = own & (digits - unsigned(1))
                for d in range(digits):
                    total += nodes[own - digit + d] if d > digit else 0.0
                out[i] += total + (nodes[own] / 2 if shift == 0 else 0.0)
