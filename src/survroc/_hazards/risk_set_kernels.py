"""Sums over the risk sets of a Cox model under Efron's rule, and their transpose.

`rows[starts[s]:starts[s + 1]]` are the rows of stratum s in time order, with those who are not at
risk for a tied failure ahead of it. `slot` numbers the failures in that order and is −1 for other
rows. The l-th of d tied failures has `removed` = l / d, and sees each of the d at 1 − l / d.
"""

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats, Rows


@kernel
def sum_over_risk_sets(
    rows: Rows,
    starts: Array,
    slot: Array,
    removed: Floats,
    factor: Floats,
    values: Floats,
    scratch: Floats,
    sums: Floats,
) -> None:
    """For each failure, the sum of factor × values over its risk set."""
    width = values.shape[1]
    total, tied = scratch[0], scratch[1]
    for s in range(len(starts) - 1):
        for c in range(width):
            total[c] = tied[c] = 0.0
        size = 0
        for j in rows[starts[s] : starts[s + 1]][::-1]:
            into = total if slot[j] < 0 else tied
            for c in range(width):
                into[c] += factor[j] * values[j, c]
            if slot[j] < 0:
                continue
            size += 1
            if removed[slot[j]] == 0:
                for f in range(slot[j], slot[j] + size):
                    for c in range(width):
                        sums[f, c] = total[c] + (1 - removed[f]) * tied[c]
                for c in range(width):
                    total[c] += tied[c]
                    tied[c] = 0.0
                size = 0


@kernel
def sum_over_exposures(
    rows: Rows,
    starts: Array,
    slot: Array,
    removed: Floats,
    values: Floats,
    scratch: Floats,
    sums: Floats,
) -> None:
    """For each row, the sum of `values` over the failures that it was at risk for."""
    width = values.shape[1]
    total, tied = scratch[0], scratch[1]
    for s in range(len(starts) - 1):
        for c in range(width):
            total[c] = 0.0
        for j in rows[starts[s] : starts[s + 1]]:
            f = slot[j]
            if f >= 0 and removed[f] == 0:
                for c in range(width):
                    tied[c] = total[c]
                while f == slot[j] or (f < len(removed) and removed[f] > 0):
                    for c in range(width):
                        total[c] += values[f, c]
                        tied[c] += (1 - removed[f]) * values[f, c]
                    f += 1
            for c in range(width):
                sums[j, c] = total[c] if f < 0 else tied[c]
