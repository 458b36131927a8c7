"""What the engine asks of a statistic, and the two ways in which statistics combine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from survroc._base.types import Floats
from survroc._data.cohort import Grouping
from survroc._data.scores import Scores
from survroc._weights.groups import Groups
from survroc._weights.study import Study

Scale = Literal["logit", "log", "plain"]

# Short rows are handled several at a time, as many as keep their arrays in the CPU's cache.
_VALUES_PER_BATCH = 131_072


@dataclass(frozen=True)
class Value:
    """One or more estimates at one horizon, such as one for each score.

    Attributes
    ----------
    influence : callable
        For a slice of the estimates, their derivatives in each log subject weight.
    trials : callable, optional
        For an estimate that is a share, the effective size of what it is a share of.
    """

    estimate: Floats
    influence: Callable[[slice], Floats]
    trials: Callable[[int], float | None] = lambda row: None
    note: str = ""


class Statistic(ABC):
    """`scale` is where intervals are symmetric. `undefined` explains a NaN at a sound horizon."""

    label: str
    scale: Scale = "logit"
    undefined = "undefined: the weights are too extreme; use an earlier horizon"
    # Whether it ranks cases against controls, which needs enough of both within each fold.
    compares_scores = True
    # The value for a score that knows nothing, if there is one.
    chance: float | None = None

    @abstractmethod
    def at(self, scores: Scores, groups: Groups) -> Value: ...

    def at_every_horizon(self, study: Study) -> Floats | None:
        """The estimates alone, if there is a faster way than one horizon at a time."""
        return None

    def caution(self, study: Study, h: int, groups: Groups) -> str:
        """A sign that the scores are not what this statistic takes them for."""
        return ""

    def evaluate(self, scores: Scores, groups: Groups) -> Value:
        folds = groups.weighting.cohort.folds
        if folds and self.compares_scores:
            return _mean_over_folds(self, scores, groups, folds)
        return self.at(scores, groups)


class OneScoreAtATime(Statistic):
    @abstractmethod
    def of_one(self, score: Scores, groups: Groups) -> Value: ...

    def at(self, scores: Scores, groups: Groups) -> Value:
        return stack([self.of_one(score, groups) for score in scores.each])


def no_influence(rows: slice) -> Floats:
    raise TypeError("This value is not smooth in the weights, so only the bootstrap applies.")


def batches(rows: int, length: int) -> Iterator[slice]:
    step = max(1, _VALUES_PER_BATCH // length)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def stack(values: Sequence[Value]) -> Value:
    """The estimates of several values, one after another."""
    if len(values) == 1:
        return values[0]
    starts = np.cumsum([0, *(len(value.estimate) for value in values)])

    def part_of(row: int) -> int:
        return int(starts.searchsorted(row, "right")) - 1

    def influence(rows: slice) -> Floats:
        pieces = []
        for p in range(part_of(rows.start), part_of(rows.stop - 1) + 1):
            start, stop = max(rows.start, starts[p]), min(rows.stop, starts[p + 1])
            pieces.append(values[p].influence(slice(start - starts[p], stop - starts[p])))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def trials(row: int) -> float | None:
        return values[part_of(row)].trials(row - starts[part_of(row)])

    return Value(np.concatenate([value.estimate for value in values]), influence, trials)


def _mean_over_folds(
    statistic: Statistic, scores: Scores, groups: Groups, folds: Grouping
) -> Value:
    """The plain mean of the folds in which the statistic is defined.

    A fold's own influences sum to 0, which would hide how its clusters differ from those of other
    folds. So with clusters a fold's share, equal in the sample itself, moves with its weight.
    """
    cohort = groups.weighting.cohort

    def in_fold(fold: int) -> Value:
        return statistic.at(scores, groups.within(folds.codes == fold))

    estimates = np.array([in_fold(fold).estimate for fold in range(len(folds.levels))])
    defined = ~np.isnan(estimates)
    counts = defined * 1.0
    if cohort.cluster:
        now, at_first = (np.bincount(folds.codes, each.weight) for each in (groups, cohort))
        counts *= np.nan_to_num(now / at_first)[:, None]
    mean = np.nansum(counts * estimates, axis=0) / counts.sum(axis=0)
    share = counts / counts.sum(axis=0)

    @cache
    def influence() -> Floats:
        # Folds are evaluated again, not kept, so that memory does not grow with their number.
        total = np.zeros((len(mean), cohort.size))
        for fold in np.flatnonzero(defined.any(axis=1)).tolist():
            value = in_fold(fold)
            for rows in batches(*total.shape):
                part = value.influence(rows)
                if cohort.cluster:
                    own = groups.weight * (folds.codes == fold)
                    part = part + np.outer((estimates[fold] - mean)[rows], own / own.sum())
                total[rows] += np.where(
                    defined[fold, rows, None], share[fold, rows, None] * part, 0
                )
        return total

    empty = np.count_nonzero(~defined.any(axis=1))
    note = f"{empty} of {len(defined)} folds left out for lack of cases or controls"
    return Value(mean, lambda rows: influence()[rows], note=note if empty else "")
