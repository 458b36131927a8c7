"""The groups within which `ByScore` estimates censoring.

The score is cut into *ranges* of equal size, and ordinarily each range is one group. Where
censoring may follow something else too, each range is *split* into groups by an index of that. The
groups are then numbered as a snake, so that neighbours in number are alike in both:

    index   high   2 → 3   8
              ↑    1   4   7
            low    0   5 → 6
                   score →

Where entry follows the score, the ranges are *tapered*: they shrink towards both ends, to about 10
subjects. The few entrants with extreme scores then stand for very different numbers of people, and
a range of the usual size would bias the AUC by up to half its standard error.
"""

from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Array, Flags, Floats, Rows, lazy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor, crossed
from survroc._data.ordering import Ordering
from survroc._data.scores import Scores
from survroc._data.surv import EVENT
from survroc._hazards.cox_fit import ConvergenceError, CoxFit
from survroc._hazards.dependence import LEVEL, DependenceTest
from survroc._hazards.predictors import normal_score
from survroc._hazards.risk_sets import RiskSets

# An index of many scores would learn each subject's own outcome, and so bias the weights.
_MOST_OTHER_SCORES = 5


class Groups(NamedTuple):
    """Each field has a row for each score.

    Attributes
    ----------
    of_subject : ndarray
        Each subject's group.
    stratum : ndarray
        Each group's stratum. They rise, and a score with fewer groups than another has spare ones,
        in a stratum past the last.
    entry_stratum : ndarray
        The same, unless entry follows the score. Each range is then a stratum for entry.
    per_range : ndarray
        The number of groups in each range, which is 1 unless they are split. It has one column.
    edges : ndarray
        Where each range starts in the score's order. With strata or folds it has no columns.
    """

    of_subject: Rows
    stratum: Array
    entry_stratum: Array
    per_range: Array
    edges: Array

    def of(self, scores: slice | list[int]) -> "Groups":
        return Groups(*(each[scores] for each in self))


class Grouping:
    """Makes the groups of any scores of one cohort. `covariates` are in its order too."""

    def __init__(self, cohort: Cohort, covariates: Scores, in_company: bool) -> None:
        self.cohort, self.covariates, self._in_company = cohort, covariates, in_company
        present = cohort.weight > 0
        sizes = np.array([np.count_nonzero(present)])
        if cohort.strata:
            sizes = np.bincount(cohort.strata.codes, present)
        self._sizes, self.counts = sizes, _odd_root(sizes, 3)  # Ranges in each stratum.
        # Subjects are ranked within a block. Those without weight are apart, and so move nobody.
        absent = Factor((~present).astype(np.intp), (0, 1)) if sizes.sum() < cohort.size else None
        self._blocks = crossed(cohort.strata, cohort.folds, absent)
        self._stratum = cohort.strata.codes if cohort.strata else None

    @lazy
    def counts_if_split(self) -> Array:
        return _odd_root(self._sizes, 4)

    def of(self, scores: Scores) -> tuple[Groups, dict[int, list[int]], list[int]]:
        """Also gives, for each score that is split, the other scores that censoring follows, and
        then the scores that entry follows."""
        groups = self._ranges(scores.ordering, self.counts)
        split_by, tapered = self._followed(groups, scores), self._followed_by_entry(groups)
        if self.covariates.names:
            split_by = {k: split_by.get(k, []) for k in range(len(scores.names))}
        if split_by:
            groups = self._with_splits(groups, scores, split_by, tapered)
        if split_by or tapered:
            groups = groups._replace(entry_stratum=groups.stratum.copy())
        for k in tapered:
            groups.entry_stratum[k] = np.arange(groups.stratum.shape[1]) // groups.per_range[k]
            if k not in split_by:
                own = self._ranges(scores.each[k].ordering, self.counts, taper=True)
                groups.of_subject[k] = own.of_subject[0]
        return groups, split_by, tapered

    def _ranges(
        self, ordering: Ordering, counts: Array, taper: bool = False, within: Factor | None = None
    ) -> Groups:
        """Cut each row of `ordering` into `counts[s]` ranges in stratum s, or level s of `within`.

        The blocks of a stratum are ranked apart, and share its ranges.
        """
        (scores, n), blocks = ordering.order.shape, crossed(self._blocks, within)
        starts, of_block = np.array([0, n]), np.zeros(blocks.count if blocks else 1, np.intp)
        if blocks:
            ordering, starts = ordering.within(blocks.codes, blocks.starts), blocks.starts
        if strata := within or self.cohort.strata:
            of_block[:] = strata.codes.take(ordering.order[0].take(starts[:-1], mode="clip"))
        first = np.concatenate(([0], counts.cumsum()))
        group, edges = np.empty((scores, n), np.uint32), np.zeros((scores, first[-1] + 1), np.intp)
        _cut(*ordering, starts, of_block, first, taper, group, edges)
        stratum = np.arange(len(counts)).repeat(counts)[None].repeat(scores, axis=0)
        per_range = np.ones((scores, 1), np.intp)
        return Groups(group, stratum, stratum, per_range, edges[:, :0] if blocks else edges)

    def _followed(self, ranges: Groups, scores: Scores) -> dict[int, list[int]]:
        """For each score, any other scores that censoring follows within its ranges."""
        count, found = len(scores.names), dict[int, list[int]]()
        if not self._in_company or count == 1:
            return {}
        test, suspects = DependenceTest.of_leaving(self.cohort), list(range(count))
        if count > 2:  # Rather than test every pair, keep those that censoring clearly follows.
            p = np.array([_p_value(test, ranges, j, self._stratum) for j in suspects])
            clearest = p.argsort(kind="stable")[:_MOST_OTHER_SCORES].tolist()
            suspects = [j for j in clearest if p[j] * count < LEVEL]
        for k, within in enumerate(ranges.of_subject):
            others = [j for j in suspects if j != k]
            for j in others:
                if _p_value(test, ranges, j, within) * len(others) < LEVEL:
                    found.setdefault(k, []).append(j)
        return found

    def _followed_by_entry(self, ranges: Groups) -> list[int]:
        if self.cohort.entry is None:
            return []
        test, scores = DependenceTest.of_entering(self.cohort), range(len(ranges.of_subject))
        return [k for k in scores if _p_value(test, ranges, k, self._stratum) < LEVEL]

    def _with_splits(
        self, ranges: Groups, scores: Scores, split_by: dict[int, list[int]], tapered: list[int]
    ) -> Groups:
        """Give each score in `split_by` fewer ranges, and split those by its index."""
        strata, per_range = len(self.counts), self.counts_if_split.max()
        split = np.arange(strata).repeat(self.counts_if_split * per_range)
        spare = (0, 0), (0, max(len(split) - ranges.stratum.shape[1], 0))
        groups = ranges._replace(stratum=np.pad(ranges.stratum, spare, constant_values=strata))
        fitted = cache(partial(self._cox_on_ranks, scores))
        for k, others in split_by.items():
            if len(others) + len(self.covariates.names) == 1:
                index = (scores.each[others[0]] if others else self.covariates).ordering
            else:
                terms = tuple(sorted([k, *others]))
                index = Ordering.of(np.delete(fitted(terms), terms.index(k), 0).sum(axis=0)[None])
            groups.of_subject[k] = self._split(scores.each[k].ordering, index, k in tapered)
            groups.per_range[k], groups.stratum[k] = per_range, strata
            groups.stratum[k, : len(split)] = split
        return groups

    def _cox_on_ranks(self, scores: Scores, terms: tuple[int, ...]) -> Floats:
        """Each term times its coefficient, in the event's model on these scores and covariates."""
        cohort = self.cohort
        ranks = [scores.each[j].quantile(0, cohort.weight, cohort.folds) for j in terms]
        columns = np.vstack([normal_score(np.array(ranks)), *self._ranked_covariates])
        beta = np.ones(len(columns))  # Any index does better than none, should the model fail.
        with suppress(ConvergenceError):
            fit = CoxFit(self._events, columns.T, [""] * len(columns))
            beta[:], beta[fit.kept] = 0, fit.optimum.beta / fit.scale
        return np.asarray(beta[:, None] * columns)

    @lazy
    def _events(self) -> RiskSets:
        return RiskSets.of(self.cohort, self.cohort.status == EVENT, self.cohort.strata)

    @lazy
    def _ranked_covariates(self) -> list[Floats]:
        return [normal_score(x.quantile(0, self.cohort.weight)) for x in self.covariates.each]

    def _split(self, score: Ordering, index: Ordering, taper: bool) -> Rows:
        counts = self.counts_if_split
        own, other = self._ranges(score, counts, taper), self._ranges(index, counts)
        ranges, per_range = Factor(own.of_subject[0], range(counts.sum())), int(counts.max())
        rising = self._ranges(index, np.full(ranges.count, per_range), within=ranges).of_subject
        # The snake starts by rising only if the index rises with the score. Reversing either of
        # them then gives the same neighbours.
        centred = [(_middles(each.stratum[0]) - 0.5)[each.of_subject[0]] for each in (own, other)]
        together = np.einsum("i,i,i", *centred, self.cohort.weight)
        place = np.arange(ranges.count) - own.stratum[0].searchsorted(own.stratum[0])
        falls = place % 2 == (together >= 0)
        snake = np.arange(ranges.count * per_range, dtype=np.uint32).reshape(-1, per_range)
        snake[falls] = snake[falls, ::-1]
        return np.asarray(snake.take(rising[0]))


def _p_value(test: DependenceTest, ranges: Groups, k: int, within: Array | None) -> float:
    """Each subject's rank in score k is taken as the middle of its range."""
    return test.p_value(_middles(ranges.stratum[k]), within, codes=ranges.of_subject[k])


def _middles(stratum: Array) -> Floats:
    """The middle of each range, from 0 to 1 within its stratum."""
    first, stop = stratum.searchsorted(stratum), stratum.searchsorted(stratum, "right")
    return np.asarray((np.arange(len(stratum)) - first + 0.5) / (stop - first))


def _odd_root(sizes: Array, degree: int) -> Array:
    """An odd count puts no boundary at the median, so reversing a score mirrors its ranges."""
    return np.asarray(((sizes + 0.5) ** (1 / degree)).astype(np.intp) | 1)


@kernel
def _cut(
    order: Rows,
    last_of_tie: Flags,
    starts: Array,
    stratum: Array,
    first: Array,
    taper: bool,
    group: Rows,
    edges: Array,
) -> None:
    """A run of ties goes whole to the range of its middle or, from a boundary, to the inner one."""
    for k in range(len(order)):
        for block in range(len(stratum)):
            subjects = order[k, starts[block] : starts[block + 1]]
            last = last_of_tie[k, starts[block] : starts[block + 1]]
            lowest, n = first[stratum[block]], len(subjects)
            count = first[stratum[block] + 1] - lowest
            done = run_start = run_stop = 0
            for boundary in range(1, count + 1):
                # Measured from the nearer end, so that reversing a score mirrors its ranges.
                near = float(min(boundary, count - boundary))
                cut = n * near / count
                if taper:  # The share below u = near / count is 10u³ − 15u⁴ + 6u⁵.
                    cut = n * near**3 * (10 * count**2 - 15 * near * count + 6 * near**2) / count**5
                cut = cut if 2 * boundary < count else n - cut
                place, edge = int(cut), n
                if place < n:
                    if place >= run_stop:
                        run_start, run_stop = place, place + 1
                        while run_start > 0 and not last[run_start - 1]:
                            run_start -= 1
                        while not last[run_stop - 1]:
                            run_stop += 1
                    past = run_start + run_stop - 2 * cut
                    above = past > 0 or (past == 0 and 2 * boundary < count)
                    edge = run_start if above else run_stop
                for j in subjects[done:edge]:
                    group[k, j] = lowest + boundary - 1
                done = edges[k, lowest + boundary] = edge
