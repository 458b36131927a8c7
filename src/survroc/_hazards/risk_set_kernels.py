"""Sums over the risk sets of a Cox model under Efron's rule, and their transpose.

`rows[starts[s]:starts[s + 1]]` are the rows of stratum s in time order. The i-th of all rows has
the place i + s in `running`, which leaves a spare place after each stratum. A failure's tie runs
from the place `first` up to `after`. The l-th of d tied failures has `removed` = l / d, so its risk
set is a blend: 1 − removed of everyone from `first` on, and `removed` of everyone from `after` on.
"""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats, Rows


@kernel
def sum_over_risk_sets(
    layout: tuple[Rows, Array, Rows, Rows],
    removed: Floats,
    factor: Floats,
    values: Floats,
    running: Floats,
    sums: Floats,
) -> None:
    """For each failure, the sum of factor × values over its risk set. A covariate is a row."""
    rows, starts, first, after = layout
    for c in range(len(values)):
        column, out = values[c], sums[c]
        for s in range(len(starts) - 1):
            own, later = rows[starts[s] : starts[s + 1]], running[starts[s] + s :]
            total = later[len(own)] = 0.0
            for back in range(len(own)):
                i = np.uint64(len(own) - 1 - back)
                total += factor[own[i]] * column[own[i]]
                later[i] = total
        for f in range(len(out)):
            out[f] = (1 - removed[f]) * running[first[f]] + removed[f] * running[after[f]]


@kernel
def sum_over_exposures(
    layout: tuple[Rows, Array, Rows, Rows],
    removed: Floats,
    values: Floats,
    running: Floats,
    sums: Floats,
) -> None:
    """For each subject, the sum of `values` over the failures that it was at risk for."""
    rows, starts, first, after = layout
    for c in range(len(values)):
        column, out = values[c], sums[c]
        for i in range(len(running)):
            running[i] = 0.0
        for f in range(len(column)):
            running[first[f]] += (1 - removed[f]) * column[f]
            running[after[f]] += removed[f] * column[f]
        for s in range(len(starts) - 1):
            own, jumps = rows[starts[s] : starts[s + 1]], running[starts[s] + s :]
            total = 0.0
            for i in range(len(own)):
                total += jumps[i]
                out[own[i]] = total
