"""Case–control pairs at one horizon, through a table of weight by score rank.

Row k of each array belongs to score k. A table's last axis is (case, control).
"""

from survroc._base.compiled import kernel
from survroc._base.types import Floats, Rows


@kernel
def add_by_rank(
    rank: Rows, case: Floats, control: Floats, case_stop: int, control_start: int, mass: Floats
) -> None:
    """Cases lie before `case_stop`, and controls from `control_start` on."""
    for k in range(rank.shape[0]):
        table = mass[k]
        table[:] = 0
        ranks, weight = rank[k, :case_stop], case
        for i in range(len(ranks)):
            table[ranks[i], 0] += weight[i]
        ranks, weight = rank[k, control_start:], control[control_start:]
        for i in range(len(ranks)):
            table[ranks[i], 1] += weight[i]


@kernel
def read_by_rank(
    rank: Rows, case: Floats, control: Floats, slope: Floats, d_case: Floats, d_control: Floats
) -> None:
    """Derivatives in log weights, from the derivatives in the weight at each rank."""
    for k in range(rank.shape[0]):
        for i in range(rank.shape[1]):
            d_case[k, i] = case[i] * slope[k, rank[k, i], 0]
            d_control[k, i] = control[i] * slope[k, rank[k, i], 1]


@kernel
def area(mass: Floats, auc: Floats, totals: Floats) -> None:
    """The weighted chance that a case outranks a control, with ties counting ½.

    Each rank's weight is replaced by the weight below it, with half of its own. Counting both
    kinds of pair, with no subtraction, makes 0, ½ and 1 come out exactly.
    """
    for k in range(mass.shape[0]):
        table = mass[k].reshape(-1)
        cases = controls = concordant = discordant = 0.0
        for r in range(len(table) // 2):
            case, control = table[2 * r], table[2 * r + 1]
            cases_below, controls_below = cases + case / 2, controls + control / 2
            table[2 * r], table[2 * r + 1] = cases_below, controls_below
            concordant += case * controls_below
            discordant += control * cases_below
            cases += case
            controls += control
        auc[k] = concordant / (concordant + discordant)
        totals[k, 0], totals[k, 1] = cases, controls


@kernel
def area_influence(
    rank: Rows,
    case: Floats,
    control: Floats,
    case_stop: int,
    control_start: int,
    below: Floats,
    auc: Floats,
    totals: Floats,
    out: Floats,
) -> None:
    """The derivatives of the area in each log case weight, and in each log control weight.

    Only the cases' rows are written, and the controls'.
    """
    for k in range(rank.shape[0]):
        per_pair = 1 / (totals[k, 0] * totals[k, 1])
        typical_controls, typical_cases = auc[k] * totals[k, 1], (1 - auc[k]) * totals[k, 0]
        table, ranks, slope = below[k], rank[k, :case_stop], out[0, k]
        for i in range(len(ranks)):
            slope[i] = case[i] * ((table[ranks[i], 1] - typical_controls) * per_pair)
        ranks, slope = rank[k, control_start:], out[1, k, control_start:]
        weight = control[control_start:]
        for i in range(len(ranks)):
            slope[i] = weight[i] * ((typical_cases - table[ranks[i], 0]) * per_pair)
