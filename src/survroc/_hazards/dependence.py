"""Whether leaving, or entering, follows a variable: the one test for all who ask.

It is the score test of a Cox model for censoring (or, with time reversed, for entry) on the
variable's rank u and on u², with the earlier and the later half of the censorings apart. A trend
in u is the usual fault, so it gets half of the level. The other half goes to all four terms, which
also show when both ends of the variable leave, or first one end and then the other.

Each censoring adds w (x − x̄) to the score, where x̄ is the mean over its risk set, and the square of
that to the variance. So sampling weights are allowed for, and ties make the test cautious.
"""

import numpy as np
import scipy

from survroc._base.compiled import kernel, unsigned
from survroc._base.types import Array, Flags, Floats, Rows
from survroc._data.cohort import Cohort
from survroc._data.surv import CENSORED

# The share of sound cohorts in which a default is changed for no reason.
LEVEL = 0.01
# A term with less variance than this for each censoring varies only by rounding.
_CONSTANT = 1e-12


class DependenceTest:
    """A test of the flagged rows' exits or, with `entering`, of their entries.

    It runs for each score of a default call, so it takes one pass and builds no `RiskSets`.
    """

    def __init__(self, cohort: Cohort, flagged: Flags, weight: Floats, entering: bool) -> None:
        weight, time = weight / (weight.max() or 1), cohort.time
        flagged, self._row = flagged & (weight > 0), None
        if cohort.entry is not None:
            row, sign, time, exits = cohort.timeline
            moment = sign < 0 if entering else np.bincount(exits, minlength=len(row)) > 0
            self._row, weight, flagged = row, sign * weight[row], moment & flagged[row]
        steps = np.flatnonzero(flagged)
        self._follow_up, self._size = (time, weight, steps, entering), cohort.size
        self._least_variance = _CONSTANT * np.square(weight.take(steps)).sum()

    @classmethod
    def of_leaving(cls, cohort: Cohort) -> "DependenceTest":
        """Over all follow-up. Its close, which is the same for everyone, tells nothing."""
        censored = (cohort.status == CENSORED) & ~cohort.continued
        censored[cohort.closing] = False
        return cls(cohort, censored, cohort.weight, entering=False)

    @classmethod
    def of_entering(cls, cohort: Cohort) -> "DependenceTest":
        return cls(cohort, ~cohort.continues, cohort.weight, entering=True)

    def p_value(
        self,
        rank: Floats,
        within: Array | None = None,
        inflation: float = 1,
        codes: Rows | None = None,
    ) -> float:
        """`rank` lies between 0 and 1. Subjects are compared only if they share a code `within`.

        With `codes`, subject i has the rank `rank[codes[i]]`. `inflation` multiplies the variance,
        as clusters do. NaN if there is nothing to compare.
        """
        group = np.zeros(self._size, np.uint32) if within is None else np.asarray(within, np.uint32)
        codes = np.arange(self._size, dtype=np.uint32) if codes is None else codes
        if self._row is not None:
            codes, group = codes.take(self._row), group.take(self._row)
        score, variance = np.zeros((2, 2)), np.zeros((2, 2, 2))
        at_risk = np.zeros((int(group.max()) + 1, 3))
        _sum_residuals(self._follow_up, (rank - 0.5, codes, group), at_risk, score, variance)
        of_trend = variance[:, 0, 0].sum()
        if not of_trend > self._least_variance:
            return np.nan
        spread, directions = np.linalg.eigh(variance)
        varies = spread > self._least_variance
        every_term = (
            np.einsum("ht,htd->hd", score, directions)[varies] ** 2 / spread[varies]
        ).sum()
        statistics = np.array([score[:, 0].sum() ** 2 / of_trend, every_term]) / inflation
        return float(min(1, 2 * np.fmin(*scipy.special.chdtrc([1, varies.sum()], statistics))))


@kernel
def _sum_residuals(
    follow_up: tuple[Floats, Floats, Array, bool],
    variable: tuple[Floats, Rows, Rows],
    at_risk: Floats,
    score: Floats,
    variance: Floats,
) -> None:
    """Backwards in time. For each group, `at_risk` holds Σ w, Σ w u and Σ w u² of the later steps.

    A censoring is compared with those at risk just before it, and an entry with those just after.
    """
    (time, weight, steps, entering), (centred, codes, group) = follow_up, variable
    median = time[steps[(len(steps) - 1) // 2]] if len(steps) else 0.0
    done, first_of_tie = len(weight), len(steps)
    for f in range(len(steps) - 1, -1, -1):
        i = unsigned(steps[f])
        if f < first_of_tie:
            first_of_tie = f
            while first_of_tie > 0 and time[unsigned(steps[first_of_tie - 1])] == time[i]:
                first_of_tie -= 1
            start = steps[f] + 1 if entering else steps[first_of_tie]
            for j in range(unsigned(start), unsigned(done)):
                own, w, u = group[j], weight[j], centred[codes[j]]
                at_risk[own, 0] += w
                at_risk[own, 1] += w * u
                at_risk[own, 2] += w * u * u
            done = start
        half = 0 if time[i] <= median else 1
        own, w, u = group[i], abs(weight[i]), centred[codes[i]]
        share = w / at_risk[own, 0] if at_risk[own, 0] > 0 else 0.0
        trend, bend = w * u - share * at_risk[own, 1], w * u * u - share * at_risk[own, 2]
        score[half, 0] += trend
        score[half, 1] += bend
        variance[half, 0, 0] += trend * trend
        variance[half, 1, 0] += trend * bend  # `eigh` reads the lower triangle.
        variance[half, 1, 1] += bend * bend
