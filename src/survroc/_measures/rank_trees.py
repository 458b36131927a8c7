"""For each subject, the weight of the later subjects who rank below it, in O(n log n).

Going back in time, each subject first reads the weight below its rank, and then adds its own. To
make both quick, a rank is written in digits, and a tree has a level for each digit. A rank is lower
than r if, at the first digit where they differ, its digit is smaller. A node stands for the ranks
that share their leading digits. For each value of the next digit, it keeps the weight of its ranks
with a smaller value. So the weight below r is the sum of one entry from each level.

In base 4, add weight 1 at the ranks 2, 9 and 11, which are 02, 21 and 23:

    first digit      0  1  2  3        second digit after a 2      0  1  2  3
    weight below     0  1  1  3                                    0  ½  1  1½

The last level also gives half of a weight to its own rank, so that ties count ½. Rank 10 is 22, so
it reads 1 on the left and 1 on the right, which makes 2. Rank 9 is 21, and reads 1 + ½.

Adding a weight changes a whole node. The base is at most 32, so that this takes only a few vector
instructions. Each level has its own pass through time, and so has the CPU's cache to itself.

There can be many trees, and a subject reads one for each censoring stratum. `risk_set_pairs`
explains these *readings*, and the *steps*, which without delayed entry are just the subjects.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from survroc._base.compiled import summing_kernel, unsigned
from survroc._base.threads import thread_count, thread_map
from survroc._base.types import Array, Flags, Floats, Rows

_MOST_BITS = 5
_THREADS_FROM_STEPS = 150_000

# The arguments of `RankTrees`: `rank`, `adds_to`, `reads` and `tied`.
_Steps = tuple[Rows, Rows, Rows, Flags]
# A level's `offset`, `shift` and `base`. Rank r of tree t is at `(offset[t] + r) >> shift`.
_Level = tuple[Array, int, int]


class Trees(NamedTuple):
    """Tree t holds `width[t]` ranks from `first_rank[t]` on, and serves reading `reading[t]`.

    The trees are sorted by reading.
    """

    reading: Array
    first_rank: Array
    width: Array


class RankTrees:
    """Step i adds its weight to the tree `adds_to[i]`. Its k-th reading is of `reads[k, i]`.

    `tied` flags an event at the time of the one before. Such steps do not count each other.
    """

    def __init__(self, steps: _Steps, trees: Trees, threads: int) -> None:
        needed = max(1, int(trees.width.max() - 1).bit_length())
        bits = math.ceil(needed / math.ceil(needed / _MOST_BITS))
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
        # The shares do not depend on the threads, so neither does the rounding.
        shares = 2 if shape[-1] >= _THREADS_FROM_STEPS else 1

        def share(first: int) -> Floats:
            out = np.full(shape, 0.0)  # Adding to `np.zeros` would fault each page twice.
            for level in range(first, len(self._levels), shares):
                add(self._steps, self._levels[level], np.empty(self._sizes[level]), weight, out)
            return out

        # In a worker, such as a bootstrap's, no core is free.
        threads = min(self._threads, thread_count(None))
        return reduce(iadd, thread_map(share, range(shares), threads))


@summing_kernel
def _add_later_below(
    steps: _Steps, level: _Level, nodes: Floats, weight: Floats, out: Floats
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
    steps: _Steps, level: _Level, nodes: Floats, weight: Floats, out: Floats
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
