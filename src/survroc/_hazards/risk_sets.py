"""Who is at risk for each failure under Efron's rule for ties."""

import numpy as np

from survroc._base.types import Flags, Floats
from survroc._data.factor import Strata
from survroc._hazards.risk_set_kernels import sum_over_exposures, sum_over_risk_sets


class RiskSets:
    """The failures of a cohort in time order. A failure's risk set starts at its first tie.

    Matrices have a column for each covariate, and are fastest in column-major order.
    """

    def __init__(self, time: Floats, fails: Flags, weight: Floats, strata: Strata) -> None:
        self.strata = strata
        self.weight = weight
        places = np.flatnonzero((fails & (weight > 0))[strata.rows])
        self.failures = strata.rows[places].astype(np.intp)
        count = len(places)

        stratum = strata.starts.searchsorted(places, "right") - 1 if strata.count > 1 else 0
        opens = np.ones(count, bool)
        times = time[self.failures]
        opens[1:] = times[1:] != times[:-1]
        if strata.count > 1:
            opens[1:] |= np.diff(stratum) != 0
        self._first_of_tie = np.flatnonzero(opens)
        self._sizes = np.diff(self._first_of_tie, append=count)
        tie_size = self._sizes.repeat(self._sizes)
        opening = self._first_of_tie.repeat(self._sizes)
        self._removed = (np.arange(count) - opening) / tie_size
        spaced = (places + stratum).astype(np.uint32)
        first, after = spaced[opening], spaced[opening + tie_size - 1] + np.uint32(1)
        self._layout = strata.rows, strata.starts, first, after
        self.own_weight = weight[self.failures]
        self.mean_weight = self.tie_mean(self.own_weight)
        # Every step of a fit reads these, so they are made once.
        self.observed, self.absent = weight * fails, np.flatnonzero(weight == 0)

    def tie_mean(self, values: Floats) -> Floats:
        """For each failure, the mean of `values` over the failures tied with it."""
        if len(self._sizes) == len(values):
            return values
        means = (np.add.reduceat(values, self._first_of_tie).T / self._sizes).T
        return np.repeat(means, self._sizes, axis=0)

    def at_risk(self, factor: Floats, values: Floats) -> Floats:
        """For each failure, the sum of factor × values (a matrix) over its risk set."""
        sums, columns = np.empty((values.shape[1], len(self.failures))), _by_column(values)
        sum_over_risk_sets(self._layout, self._removed, factor, columns, self._scratch(), sums)
        return sums.T

    def exposed(self, values: Floats, *, whole: bool = False) -> Floats:
        """For each subject, the sum of `values` (a matrix) over the failures it was at risk for.

        With `whole`, the sum runs over every failure up to the subject's exit, tied ones in full.
        """
        sums = np.empty((values.shape[1], len(self.weight)))
        removed = np.zeros_like(self._removed) if whole else self._removed
        sum_over_exposures(self._layout, removed, _by_column(values), self._scratch(), sums)
        return sums.T

    def _scratch(self) -> Floats:
        return np.empty(len(self.weight) + self.strata.count)


def _by_column(values: Floats) -> Floats:
    return np.ascontiguousarray(values.T)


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
