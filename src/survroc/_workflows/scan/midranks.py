"""The ties of each marker, among the subjects of each fold that are cases or controls.

`fold[i]` is subject i's fold, or the number of folds if it takes no part. A *score* is a midrank
in the fold, centred and divided by the fold's size, so it lies between −½ and ½.
"""

from math import sqrt

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows


@kernel
def tally_ties(
    order: Rows,
    last_of_tie: Flags,
    markers: Array,
    fold: Rows,
    size: Floats,
    runs: Floats,
    sums: Floats,
    bins: Floats,
) -> None:
    """Walk up each of `markers`, and add each run of t equal values to zeroed tables.

    `sums[k, fold]` gets Σt², Σt³; the sums of each gap between neighbouring scores and of its
    square, weighted by the pairs that straddle it; and Σscore³, Σscore⁴. `bins[k, fold, b]` gets
    the number and total of the scores in the b-th interval. `runs` (folds + 1, 3) is scratch.
    """
    folds, n = len(size), order.shape[1]
    for k in range(len(markers)):
        subjects, last = order[markers[k]], last_of_tie[markers[k]]
        runs[:] = 0
        for i in range(n):
            runs[fold[subjects[i]], 0] += 1
            if not last[i]:
                continue
            for s in range(folds):
                t, below, previous = runs[s, 0], runs[s, 1], runs[s, 2]
                if t == 0:
                    continue
                gap, straddling = (t + previous) / (2 * size[s]), below * (size[s] - below)
                sums[k, s, 0] += t * t
                sums[k, s, 1] += t * t * t
                sums[k, s, 2] += straddling * gap
                sums[k, s, 3] += straddling * gap * gap
                place = (below + t / 2) / size[s]
                b, score = _bin(place, bins.shape[2]), place - 0.5
                sums[k, s, 4] += t * score**3
                sums[k, s, 5] += t * score**4
                bins[k, s, b, 0] += t
                bins[k, s, b, 1] += t * score
                runs[s, 0], runs[s, 1], runs[s, 2] = 0, below + t, t


@kernel
def _bin(place: float, count: int) -> int:
    """Intervals narrow towards both ends, since a few cases in a far tail sit at the last ranks."""
    depth = sqrt(sqrt(2 * min(place, 1 - place))) / 2
    return int(count * (depth if place < 0.5 else 1 - depth))
