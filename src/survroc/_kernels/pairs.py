"""Case–control pairs at one horizon, through a table of weight by score rank.

Row k of each array belongs to score k. A table's last axis is (case, control).
"""

from survroc._base.types import Floats, Rows
from survroc._kernels import kernel


@kernel
def add_by_rank(rank: Rows, case: Floats, control: Floats, mass: Floats) -> None:
    for k in range(rank.shape[0]):
        for i in range(rank.shape[1]):
            mass[k, rank[k, i], 0] += case[i]
            mass[k, rank[k, i], 1] += control[i]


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

    Counting both kinds of pair, with no subtraction, makes 0, ½ and 1 come out exactly.
    """
    for k in range(mass.shape[0]):
        cases = controls = concordant = discordant = 0.0
        for r in range(mass.shape[1]):
            case, control = mass[k, r, 0], mass[k, r, 1]
            tied = case * control / 2
            concordant += case * controls + tied
            discordant += control * cases + tied
            cases += case
            controls += control
        auc[k] = concordant / (concordant + discordant)
        totals[k, 0], totals[k, 1] = cases, controls


@kernel
def area_slope(mass: Floats, auc: Floats, totals: Floats) -> None:
    """Replace the weight at each rank by the derivative of the area in that weight."""
    for k in range(mass.shape[0]):
        per_pair = 1 / (totals[k, 0] * totals[k, 1])
        typical_controls, typical_cases = auc[k] * totals[k, 1], (1 - auc[k]) * totals[k, 0]
        cases = controls = 0.0
        for r in range(mass.shape[1]):
            case, control = mass[k, r, 0], mass[k, r, 1]
            mass[k, r, 0] = (controls + control / 2 - typical_controls) * per_pair
            mass[k, r, 1] = (typical_cases - (cases + case / 2)) * per_pair
            cases += case
            controls += control
