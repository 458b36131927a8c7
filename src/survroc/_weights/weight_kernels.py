"""Inverse-probability weights and their summaries."""

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats


@kernel
def weigh_events(status: Array, code: int, weight: Floats, observed: Floats, out: Floats) -> None:
    """weight / G for rows with this status and 0 for the rest. An absent row stays 0 at G = 0."""
    for i in range(len(status)):
        ipcw = weight[i] / observed[i]
        out[i] = ipcw if (status[i] == code) & (weight[i] > 0) else 0.0


@kernel
def weigh_event_free(weight: Floats, observed: Floats, split: int, out: Floats) -> None:
    """weight / G for the rows from `split` on. One value of G may stand for all rows."""
    step = 1 if len(observed) > 1 else 0
    for i in range(split, len(weight)):
        ipcw = weight[i] / observed[i * step]
        out[i] = ipcw if weight[i] > 0 else 0.0


@kernel
def tally(weight: Floats, stops: Array, out: Floats) -> None:
    """The count, sum, sum of squares and maximum of the positive weights before each stop."""
    count = total = squares = largest = 0.0
    start = 0
    for h in range(len(stops)):
        for w in weight[start : stops[h]]:
            count += w > 0
            total += w
            squares += w * w
            largest = max(largest, w)
        start = stops[h]
        out[h, 0], out[h, 1], out[h, 2], out[h, 3] = count, total, squares, largest
