"""The weight of the later steps that rank below each step, from a tree over the ranks of each lane.

Each child of a node holds the weight under its lower siblings. So a count reads one value a level,
and a new step adds one short vector. Each level has its own pass through time: it then has the
CPU's cache to itself, and the loop is short enough for its misses to overlap.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from survroc._base.compiled import summing_kernel
from survroc._base.threads import thread_count, thread_map
from survroc._base.types import Array, Flags, Floats, Rows

_MOST_BITS = 5
_CACHE_LINE = 64
_THREADS_FROM_STEPS = 150_000

# Each step's rank, `home` and `lanes`, and whether it is an event tied with the one before.
_Steps = tuple[Rows, Rows, Rows, Flags]
# Rank r of lane b is at `(offset[b] + r) >> shift` of the level. Last is the size of a node.
_Level = tuple[Array, int, int]


class Lanes(NamedTuple):
    """Lane b has `width[b]` ranks from `first_rank[b]` on, and belongs to the rising `turn[b]`."""

    turn: Array
    first_rank: Array
    width: Array


class RankTrees:
    """A step adds its weight to the lane `home`, and in turn k looks into the lane `lanes[k]`.

    Ties in rank count ½, and a run of `tied` steps do not count each other.
    """

    def __init__(self, steps: _Steps, lanes: Lanes, threads: int) -> None:
        needed = max(1, int(lanes.width.max() - 1).bit_length())
        bits = math.ceil(needed / math.ceil(needed / _MOST_BITS))
        shifts = range(0, needed, bits)
        under_node = 1 << (np.array(shifts)[:, None] + bits)
        padded = lanes.width + -lanes.width % under_node
        start = padded.cumsum(axis=1) - padded
        # The turns use the same memory one after another, so that it stays in the cache.
        start -= start.take(lanes.turn.searchsorted(lanes.turn), axis=1)
        self._sizes = (start + padded).max(axis=1) >> shifts
        self._levels = [
            (offset, shift, 1 << bits)
            for offset, shift in zip(start - lanes.first_rank, shifts, strict=True)
        ]
        self._steps, self._threads = steps, threads

    def below(self, weight: Floats) -> Floats:
        """The later weight that ranks below each step, shaped (turns, steps)."""
        return self._over_levels(_add_later_below, weight, self._steps[2].shape)

    def above(self, weight: Floats) -> Floats:
        """The transpose of `below`: the earlier weight that ranks above each step, in its home."""
        return self._over_levels(_add_earlier_above, weight, self._steps[0].shape)

    def _over_levels(
        self, add: Callable[..., None], weight: Floats, shape: tuple[int, ...]
    ) -> Floats:
        # The shares do not depend on the threads, so neither does the rounding.
        shares = 2 if shape[-1] >= _THREADS_FROM_STEPS else 1

        def share(first: int) -> Floats:
            out = np.full(shape, 0.0)  # Adding to `np.zeros` would fault each page twice.
            for level in range(first, len(self._levels), shares):
                tree = _aligned_empty(self._sizes[level])
                add(self._steps, self._levels[level], tree, weight, out)
            return out

        # In a worker, such as a bootstrap's, no core is free.
        threads = min(self._threads, thread_count(None))
        return reduce(iadd, thread_map(share, range(shares), threads))


def _aligned_empty(size: int) -> Floats:
    """Vectors that straddle two cache lines are slower to add to."""
    spare = np.empty(size + _CACHE_LINE)
    return spare[-spare.ctypes.data % _CACHE_LINE // spare.itemsize :][:size]


@summing_kernel
def _add_later_below(
    steps: _Steps, level: _Level, tree: Floats, weight: Floats, out: Floats
) -> None:
    rank, home, lanes, tied = steps
    offset, shift, children = level[0], level[1], np.uint64(level[2])
    for k in range(len(lanes)):
        for place in range(len(tree)):
            tree[place] = 0
        stop = np.uint64(len(rank))
        for back in range(len(rank)):
            i = np.uint64(len(rank) - 1 - back)
            out[k, i] += tree[np.uint64((offset[lanes[k, i]] + rank[i]) >> shift)]
            while stop > i and not tied[i]:
                j = stop = stop - np.uint64(1)
                if home[j] == lanes[k, j]:
                    own, added = np.uint64((offset[home[j]] + rank[j]) >> shift), weight[j]
                    child = own & (children - np.uint64(1))
                    for c in range(children):
                        tree[own - child + c] += added if c > child else 0.0
                    if shift == 0:
                        tree[own] += added / 2


@summing_kernel
def _add_earlier_above(
    steps: _Steps, level: _Level, tree: Floats, weight: Floats, out: Floats
) -> None:
    rank, home, lanes, tied = steps
    offset, shift, children = level[0], level[1], np.uint64(level[2])
    for k in range(len(lanes)):
        for place in range(len(tree)):
            tree[place] = 0
        j = np.uint64(0)
        for i in range(np.uint64(len(rank))):
            while j < i and not tied[i]:
                tree[np.uint64((offset[lanes[k, j]] + rank[j]) >> shift)] += weight[k, j]
                j += np.uint64(1)
            if home[i] == lanes[k, i]:
                own, total = np.uint64((offset[home[i]] + rank[i]) >> shift), 0.0
                child = own & (children - np.uint64(1))
                for c in range(children):
                    total += tree[own - child + c] if c > child else 0.0
                out[i] += total + (tree[own] / 2 if shift == 0 else 0.0)
