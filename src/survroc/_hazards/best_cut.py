"""The cut of a score with the largest log-rank statistic, and the p-value of that maximum."""

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.surv import EVENT
from survroc._hazards.group_tests import tie_correction
from survroc._hazards.risk_sets import RiskSets

# Each side of a cut that is tried has at least this share of the subjects.
LEAST_SHARE = 0.1


@np.errstate(all="ignore")
def log_rank_at_each_cut(cohort: Cohort, rank: Array) -> Floats:
    """For each r, the statistic that compares the ranks up to r with the rest.

    Say that an event has Y at risk, of whom Y₁ are in the low group. It adds Y₁ / Y to that group's
    expected events, and q (Y Y₁ − Y₁²) to their variance, where q is 1 / Y² but for ties. Sums of
    Y₁ are sums over the group's subjects, and Σ q Y₁² is one over its pairs.
    """
    sets = RiskSets.of(cohort, cohort.status == EVENT, cohort.within)
    at_risk = sets.at_risk(cohort.weight, efron=False)
    hazard = sets.own_weight / at_risk
    q = hazard * tie_correction(sets.sum_of_tied(sets.own_weight), at_risk) / at_risk
    expected, linear, exposed = sets.exposure(np.array([hazard, q * at_risk, q]), efron=False)
    # On a clock that runs by q, through one stratum after another, each subject has an interval.
    stop = np.append(0, q.cumsum())[sets.starts][sets.strata.codes] + sets.cumulative(q)
    order = rank.argsort()
    ends = np.column_stack([stop, stop - exposed])[order].ravel()
    signed = np.outer(cohort.weight[order], [1, -1]).ravel()
    places, added = np.unique(ends, return_inverse=True)[1] + 1, np.empty(len(ends))
    _add_pairs(ends, places, signed, np.zeros((len(ends) + 1, 2)), added)
    surplus = np.bincount(rank, sets.observed - cohort.weight * expected).cumsum()
    whole = np.bincount(rank, cohort.weight * linear).cumsum()
    variance = whole - np.bincount(rank[order].repeat(2), added).cumsum()
    return np.where(variance > 1e-9 * whole, surplus**2 / variance, 0)


@kernel
def _add_pairs(ends: Floats, places: Array, weight: Floats, tree: Floats, added: Floats) -> None:
    """What each end in turn adds to the sum, over all pairs so far, of w₁ w₂ min(end₁, end₂).

    With the weight +w at an interval's stop and −w at its start, that sum counts the time that each
    pair of intervals shares: [1, 4] and [2, 6] give 4 − 2 − 1 + 1 = 2. `tree` is a Fenwick tree
    over the ends' `places`, of the sums of w and of w × end.
    """
    total = 0.0
    for i in range(len(ends)):
        earlier = earlier_ends = 0.0
        node = places[i]
        while node > 0:
            earlier += tree[node, 0]
            earlier_ends += tree[node, 1]
            node -= node & -node
        shared = earlier_ends + (total - earlier) * ends[i]
        added[i] = weight[i] * (2 * shared + weight[i] * ends[i])
        total += weight[i]
        node = places[i]
        while node < len(tree):
            tree[node, 0] += weight[i]
            tree[node, 1] += weight[i] * ends[i]
            node += node & -node


def p_of_maximum(p: float, shares: Floats) -> float:
    """The chance that any cut does as well as a p-value of `p`. The cuts lie at these shares.

    This is the smaller of two bounds. That of Lausen and Schumacher (1992) lets the cut move
    continuously. That of Lausen, Sauerbrei and Schumacher (1994) adds, for each next cut, the
    chance that it passes while its neighbour does not, and is closer where the cuts are few.
    """
    from scipy import special

    if not 0 < p < 1:
        return p
    z, steps = -special.ndtri(p / 2), np.diff(special.logit(shares))
    # Neighbours have the correlation r = exp(−step / 2), and tanh(step / 4) is (1 − r) / (1 + r).
    stepwise = p + 4 * special.owens_t(z, np.sqrt(np.tanh(steps / 4))).sum()
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    continuous = density * ((z - 1 / z) * steps.sum() + 4 / z) if z > 1 else 1
    return float(min(stepwise, continuous, 1))
