"""Who is at risk for each failure under Efron's rule for ties."""

import numpy as np

from survroc._base.types import Flags, Floats
from survroc._data.factor import Strata
from survroc._hazards.risk_set_kernels import sum_over_exposures, sum_over_risk_sets


class RiskSets:
    """The failures of a cohort in time order. A failure's risk set starts at its first tie."""

    def __init__(self, time: Floats, fails: Flags, weight: Floats, strata: Strata) -> None:
        self.strata = strata
        self.weight = weight
        places = np.flatnonzero((fails & (weight > 0))[strata.rows])
        self.failures = strata.rows[places].astype(np.intp)
        count = len(places)
        self._slot = np.full(len(time), -1, np.int32)
        self._slot[self.failures] = np.arange(count)

        stratum = strata.starts.searchsorted(places, "right")
        opens = np.ones(count, bool)
        opens[1:] = (np.diff(time[self.failures]) != 0) | (np.diff(stratum) != 0)
        self.first_of_tie = np.flatnonzero(opens)
        self._sizes = np.diff(self.first_of_tie, append=count)
        self.tie_size = self._sizes.repeat(self._sizes)
        self.removed = (np.arange(count) - self.first_of_tie.repeat(self._sizes)) / self.tie_size
        self.mean_weight = self.tie_mean(weight[self.failures])

    def tie_mean(self, values: Floats) -> Floats:
        """For each failure, the mean of `values` over the failures tied with it."""
        if len(self._sizes) == len(values):
            return values
        means = (np.add.reduceat(values, self.first_of_tie).T / self._sizes).T
        return np.repeat(means, self._sizes, axis=0)

    def at_risk(self, factor: Floats, values: Floats) -> Floats:
        """For each failure, the sum of factor × values (a matrix) over its risk set."""
        sums = np.empty((len(self.failures), values.shape[1]))
        scratch = np.empty((2, values.shape[1]))
        rows, starts = self.strata.rows, self.strata.starts
        sum_over_risk_sets(rows, starts, self._slot, self.removed, factor, values, scratch, sums)
        return sums

    def exposed(self, values: Floats, *, whole: bool = False) -> Floats:
        """For each subject, the sum of `values` (a matrix) over the failures it was at risk for.

        With `whole`, the sum runs over every failure up to the subject's exit, tied ones in full.
        """
        sums = np.empty((len(self._slot), values.shape[1]))
        scratch = np.empty((2, values.shape[1]))
        removed = np.zeros_like(self.removed) if whole else self.removed
        rows, starts = self.strata.rows, self.strata.starts
        sum_over_exposures(rows, starts, self._slot, removed, values, scratch, sums)
        return sums


class LateEntryRiskSets(RiskSets):
    """Row i is at risk at u if entry[i] < u ≤ time[i]. An entry of 0 counts from the start."""

    def __init__(self, time: Floats, fails: Flags, weight: Floats, entry: Floats) -> None:
        super().__init__(time, fails, weight, Strata(len(time)))
        failure_times = time[self.failures]
        self._missed = failure_times.searchsorted(entry, "right") * (entry > 0)

    def at_risk(self, factor: Floats, values: Floats) -> Floats:
        sums = super().at_risk(factor, values)
        for total, column in zip(sums.T, values.T, strict=True):
            by_missed = np.bincount(self._missed, factor * column, len(sums) + 1)
            total -= by_missed[:0:-1].cumsum()[::-1]
        return sums

    def exposed(self, values: Floats, *, whole: bool = False) -> Floats:
        sums = super().exposed(values, whole=whole)
        if not whole:
            sums -= np.insert(values.cumsum(axis=0), 0, 0, axis=0)[self._missed]
        return sums
