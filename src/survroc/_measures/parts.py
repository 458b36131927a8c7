"""One value from those of the parts within which subjects are compared.

Within a fold, `within` strata count in proportion to their sizes. The folds then count equally.
Parts are combined before the way back through the censoring model, so a thousand cost as one.
"""

from typing import Any

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.types import Floats
from survroc._weights.weights import Weights


class Combined:
    """Arrays are shaped (estimates, parts). A part whose value is NaN is left out.

    Attributes
    ----------
    estimate : ndarray
        One for each row.
    d_value, d_size : ndarray
        The derivatives of the estimate in each part's value and size.
    of_fold : ndarray
        The value of each part's fold.
    """

    def __init__(self, values: Floats, sizes: Floats, weights: Weights) -> None:
        cohort = self._cohort = weights.cohort
        self.note = ""
        self._d_fold_weight: Floats | None = None
        if not cohort.parts:
            self.estimate, self.of_fold = values[:, 0], values
            self.d_value, self.d_size = np.ones(values.shape), np.zeros(values.shape)
            return
        fold, defined = cohort.fold_of_part, ~np.isnan(values)
        first_of_fold = np.flatnonzero(np.diff(fold, prepend=-1))
        values, size = np.where(defined, values, 0), np.where(defined, sizes, 0)
        fold_size = np.add.reduceat(size, first_of_fold, axis=1)
        counts = (fold_size > 0) * 1.0
        fold_size[fold_size == 0] = 1
        by_fold = np.add.reduceat(values * size, first_of_fold, axis=1) / fold_size

        if cohort.folds and cohort.cluster:
            # A fold's own influences sum to 0, which would hide how its clusters differ from those
            # of other folds. So its share, equal in the sample itself, moves with its weight.
            self._weight = weights.fit.weight
            now, at_first = (
                np.bincount(cohort.folds.codes, w) for w in (self._weight, cohort.weight)
            )
            counts *= np.nan_to_num(now / at_first)
        total = counts.sum(axis=1, keepdims=True)
        self.estimate = (counts * by_fold).sum(axis=1) / total[:, 0]
        share = counts / total
        if cohort.folds and cohort.cluster:
            self._d_fold_weight = np.nan_to_num(share * (by_fold - self.estimate[:, None]) / now)

        per_size, self.of_fold = (share / fold_size)[:, fold], by_fold[:, fold]
        self.d_value, self.d_size = per_size * size, per_size * (values - self.of_fold) * defined
        self.note = self._left_out(counts.any(axis=0), (sizes > 0).any(axis=0), defined.any(axis=0))

    def with_fold_shares(self, influence: Floats, rows: slice) -> Floats:
        """Add what the subjects do through the shares of their folds."""
        if self._d_fold_weight is not None and self._cohort.folds:
            influence += self._d_fold_weight[rows][:, self._cohort.folds.codes] * self._weight
        return influence

    def _left_out(self, fold_used: Any, has_size: Any, used: Any) -> str:
        notes = []
        if self._cohort.folds and not fold_used.all():
            text = "{count} of {folds} folds left out for lack of cases or controls"
            empty = int(np.count_nonzero(fold_used == 0))
            notes.append(Message("folds_left_out", text, count=empty, folds=len(fold_used)))
        if self._cohort.within and (lost := int(np.count_nonzero(has_size > used))):
            text = "{count:,} of {strata:,} strata left out, as they have cases but no controls"
            notes.append(Message("strata_left_out", text, count=lost, strata=len(used)))
        return joined(notes)
