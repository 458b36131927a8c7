"""Who is at risk for each failure: the one home of risk sets.

A *failure* is whatever the caller counts: an event, a censoring or, with time reversed, an entry.
Failures at the same time in the same stratum make up a *tie*. Under Efron's rule the d failures of
a tie happen one by one in an unknown order, so the k-th (from 0) sees the tie's risk set with k / d
of each tied subject removed.
"""

from itertools import pairwise
from typing import Self

import numpy as np

from survroc._base.compiled import always_compiled, unsigned
from survroc._base.types import Array, Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, Strata

# NumPy's running sums take three times as long as compiled ones, but need no wait for the compiler.
_COMPILED_FROM = 30_000


class RiskSets:
    """The risk sets of rows that are in time order within each stratum.

    A failure's risk set is the rows of its stratum from its tie onwards, less those with an `entry`
    at or after its time. An entry of 0 counts from the start. Rows that leave at the same time are
    thus at risk only if they come later, which is how events precede tied censorings.

    `fails` flags the failures, or gives them codes above 0, and then only like codes tie. The last
    axis of every array runs over the subjects or over the failures.

    Attributes
    ----------
    failures : ndarray
        The rows that fail and have weight, by stratum and then by time.
    starts : ndarray
        `failures[starts[s]:starts[s + 1]]` are those of stratum s.
    first_of_tie, tie_size : ndarray
        For each tie, where it starts among the failures and how many it has.
    removed : ndarray
        For each failure, Efron's k / d.
    """

    def __init__(
        self,
        time: Floats,
        fails: Array,
        weight: Floats,
        strata: Strata | None = None,
        entry: Floats | None = None,
    ) -> None:
        self.weight, self.strata = weight, strata or Strata(len(time))
        self._rows = self.strata.rows if self.strata.factor else None
        places = np.flatnonzero(self._by_stratum((fails > 0) & (weight > 0)))
        self.failures = self.strata.rows[places].astype(np.intp)
        self.starts, count = places.searchsorted(self.strata.starts), len(places)
        stratum = np.arange(self.strata.count).repeat(np.diff(self.starts))

        opens = np.arange(count) == 0
        for key in stratum, time[self.failures], fails[self.failures]:
            opens[1:] |= key[1:] != key[:-1]
        self.first_of_tie = np.flatnonzero(opens)
        self.tie_size = np.diff(self.first_of_tie, append=count)
        self._has_ties = len(self.tie_size) < count
        opening = self.first_of_tie.repeat(self.tie_size) if self._has_ties else self.first_of_tie
        self._tied = self.tie_size.repeat(self.tie_size) if self._has_ties else 1
        self.removed = (np.arange(count) - opening) / self._tied
        # Sums over risk sets run backwards, so their places count from the last row.
        end = len(time) + self.strata.count - 1 - stratum
        self._opening = places[opening]
        self._from_tie = end - self._opening
        self._after_tie = self._from_tie - self._tied
        if self._has_ties and (np.diff(places)[~opens[1:]] > 1).any():
            # Other rows lie among those of a tie, and must follow them.
            place = np.arange(len(time))
            place[places] = self._opening
            self._rows = self.strata.rows[place.argsort(kind="stable")]

        self._joins: Array | None = None
        if entry is not None:
            # Complex numbers sort by their real part first, so this searches within each stratum.
            entered = self.strata.codes + 1j * np.where(entry > 0, entry, -1)
            missed = (stratum + 1j * time[self.failures]).searchsorted(entered, "right")
            self._joins = missed + self.strata.codes
            self._entrants = self._joins.argsort(kind="stable")
            present = self._joins[self._entrants].searchsorted(np.arange(count) + stratum, "right")
            self._first_absent = end - present

        self.own_weight = weight[self.failures]
        self.mean_weight = self.mean_of_tied(self.own_weight)
        # Every step of a Cox fit reads these, so they are made once.
        self.observed, self.absent = weight * (fails > 0), np.flatnonzero(weight == 0)

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        fails: Array,
        within: Factor | None = None,
        weight: Floats | None = None,
    ) -> Self:
        """Those of a cohort, with its entry times and by default its weights."""
        weight = cohort.weight if weight is None else weight
        return cls(cohort.time, fails, weight, Strata(cohort.size, within), cohort.entry)

    def at_risk(self, values: Floats, *, efron: bool = True) -> Floats:
        """For each failure, the sum of the subjects' `values` over its risk set.

        Without `efron`, tied failures all have the risk set of the first.
        """
        later = self._backwards(self._by_stratum(values))
        if efron and self._has_ties:
            sums = _blended(later, self._from_tie, self._after_tie, self.removed)
        else:
            sums = later.take(self._from_tie, axis=-1, mode="clip")
        if self._joins is not None:
            yet_to_enter = self._backwards(values.take(self._entrants, axis=-1))
            sums -= yet_to_enter.take(self._first_absent, axis=-1)
        return sums

    def exposure(self, values: Floats, *, efron: bool = True) -> Floats:
        """For each subject, the sum of the failures' `values` over the risk sets that hold it.

        This is the transpose of `at_risk`.
        """
        running, leaves = _running_sums(values, self.starts), self._leaves
        if efron and self._has_ties:  # Tied failures read the sum at their tie less what they miss.
            missed = np.add.reduceat(self.removed * values, self.first_of_tie, axis=-1)
            at_tie = running.take(leaves[self.failures[self.first_of_tie]], axis=-1)
            running, leaves = np.concatenate([running, at_tie - missed], -1), self._leaves_tied
        sums = running.take(leaves, axis=-1, mode="clip")
        if self._joins is not None:
            sums -= running.take(self._joins, axis=-1)
        return sums

    def cumulative(self, values: Floats) -> Floats:
        """For each subject, the sum of the failures' `values` in its stratum up to its exit."""
        return _running_sums(values, self.starts).take(self._leaves, axis=-1)

    def sum_of_tied(self, values: Floats) -> Floats:
        """For each failure, the sum of `values` over its tie."""
        if not self._has_ties:
            return values
        return np.add.reduceat(values, self.first_of_tie, axis=-1).repeat(self.tie_size, axis=-1)

    def mean_of_tied(self, values: Floats) -> Floats:
        return self.sum_of_tied(values) / self._tied

    def _by_stratum(self, values: Array) -> Array:
        return values if self._rows is None else values.take(self._rows, axis=-1)

    def _backwards(self, values: Floats) -> Floats:
        return _running_sums(values[..., ::-1], values.shape[-1] - self.strata.starts[::-1])

    @lazy
    def _leaves(self) -> Array:
        """Where each subject's exit falls in the running sums of the failures."""
        passed = np.empty(len(self.weight), np.intp)
        passed[self.strata.rows] = np.bincount(self._opening, minlength=len(passed)).cumsum()
        return np.asarray(passed + self.strata.codes)

    @lazy
    def _leaves_tied(self) -> Array:
        """Likewise, but each failure points past the running sums, to a place for its tie."""
        leaves, first = self._leaves.copy(), len(self.failures) + self.strata.count
        leaves[self.failures] = first + np.arange(len(self.tie_size)).repeat(self.tie_size)
        return leaves


def _running_sums(values: Floats, starts: Array) -> Floats:
    """Each stratum's running sums after a 0 of its own: 1 2 | 5 gives 0 1 3 | 0 5.

    They start afresh, so that a stratum of huge values cannot round away those of the next.
    """
    sums = np.empty((*values.shape[:-1], values.shape[-1] + len(starts) - 1))
    if values.size >= _COMPILED_FROM:
        _add_up(values.reshape(-1, values.shape[-1]), starts, sums.reshape(-1, sums.shape[-1]))
        return sums
    for s, (start, stop) in enumerate(pairwise(starts.tolist())):
        sums[..., start + s] = 0
        values[..., start:stop].cumsum(axis=-1, out=sums[..., start + s + 1 : stop + s + 1])
    return sums


@always_compiled
def _add_up(values: Floats, starts: Array, sums: Floats) -> None:
    for row in range(len(values)):
        for s in range(len(starts) - 1):
            own, out = values[row, starts[s] : starts[s + 1]], sums[row, starts[s] + s + 1 :]
            total = sums[row, starts[s] + s] = 0.0
            for i in range(len(own)):
                total += own[i]
                out[i] = total


def _blended(later: Floats, first: Array, after: Array, removed: Floats) -> Floats:
    """Efron's sums: those from each tie on, less `removed` of what the tie itself adds."""
    if later.size < _COMPILED_FROM:
        whole = later.take(first, axis=-1)
        return np.asarray(whole - removed * (whole - later.take(after, axis=-1)))
    sums = np.empty((*later.shape[:-1], len(first)))
    _blend(later.reshape(-1, later.shape[-1]), first, after, removed, sums.reshape(-1, len(first)))
    return sums


@always_compiled
def _blend(later: Floats, first: Array, after: Array, removed: Floats, sums: Floats) -> None:
    for row in range(len(later)):
        for f in range(len(first)):
            whole = later[row, unsigned(first[f])]
            sums[row, f] = whole - removed[f] * (whole - later[row, unsigned(after[f])])
