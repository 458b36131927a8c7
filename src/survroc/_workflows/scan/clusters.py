"""How much clusters widen the null distribution of a rank statistic Σᵢ weightᵢ × midrankᵢ.

If midranks within a cluster have correlation r, its variance grows by the design effect
1 + r Σ weightᵢ weightⱼ / Σ weightᵢ², summed over pairs i ≠ j in one cluster. Every cluster informs
r, so this holds with few cases, where a sandwich error rests on the cases' clusters alone.
"""

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data.scores import Scores


class DesignEffect:
    """`rows` are the subjects who take part. The other arguments have a value for each of them."""

    def __init__(self, rows: Array, cluster: Array, fold: Array, weight: Floats) -> None:
        order = cluster.argsort(kind="stable")
        self._rows, self._fold = rows[order], fold[order]
        _, self._starts, size = np.unique(cluster[order], return_index=True, return_counts=True)
        mates = (size * (size - 1.0)).sum() / len(rows)
        self._scale = self._shared(weight[None, order])[0] / mates if mates else 0.0

    def of(self, scores: Scores) -> Floats:
        """For each marker. Never under 1, so that clusters never make a p-value smaller."""
        values = scores.values.take(self._rows, axis=1)
        for fold in range(self._fold.max() + 1):
            within = np.flatnonzero(self._fold == fold)
            values[:, within] = _centred_midranks(Scores(scores.names, values.take(within, axis=1)))
        return np.maximum(1 + self._scale * self._shared(values), 1)

    def _shared(self, values: Floats) -> Floats:
        """For each row: the products of pairs within clusters, over the sum of squares."""
        totals = np.add.reduceat(values, self._starts, axis=1)
        return np.asarray((totals**2).sum(axis=1) / (values**2).sum(axis=1) - 1)


def _centred_midranks(scores: Scores) -> Floats:
    rank, width = scores.ranks
    markers, n = rank.shape
    cell = rank + width * np.arange(markers)[:, None]
    count = np.bincount(cell.ravel(), minlength=markers * width).reshape(markers, width)
    return np.asarray(((count.cumsum(axis=1) - count / 2) / n - 0.5).take(cell))
