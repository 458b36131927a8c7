"""Predicted against observed censoring, within groups of subjects.

Let W be 1 / G for a subject whose outcome at the horizon is known, and 0 for one who was censored.
Under the right model, W has mean 1 in any group that is set at baseline: the known subjects stand
for exactly the censored ones. That holds for every censoring model, and with tied times.

observed  = 1 − Σ w known / Σ w
predicted = 1 − Σ w known / Σ w W
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from survroc._base.limits import Limit
from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._data.cohort import Cohort, Grouping
from survroc._data.scores import Scores
from survroc._diagnostics.horizon import Horizon
from survroc._inference.estimation import two_sided
from survroc._weights.groups import Groups

_QUANTILES = 5
_GROUPS = Limit(1_000, "distinct values in `groups`", "Cut numbers into a few ranges first.")


class GroupFit(NamedTuple):
    time: float
    kind: str
    by: str
    group: str
    n: int
    observed: float
    predicted: float
    p_value: float

    @property
    def gap(self) -> float:
        return abs(self.observed - self.predicted)


def read_groups(groups: Any, cohort: Cohort) -> dict[str, Grouping]:
    """One column of labels, or a dict or frame of them."""
    if groups is None:
        return {}
    named = columns.named_columns(groups, "groups")
    if named:
        found = {key: cohort.grouping(each, f"groups[{key!r}]") for key, each in named.items()}
    else:
        found = {str(getattr(groups, "name", None) or "groups"): cohort.grouping(groups, "groups")}
    _GROUPS.check(sum(len(each.levels) for each in found.values()))
    return found


def censoring_fit(at: Horizon, groupings: dict[str, Grouping]) -> Iterator[GroupFit]:
    ipcw = _ipcw(at.groups)
    fifths = [f"{j + 1} of {_QUANTILES}" for j in range(_QUANTILES)]
    for k, name in enumerate(at.scores.names):
        place = _QUANTILES * _quantile(at.scores, k, at.groups.weight)
        by_score = Grouping(np.minimum(place, _QUANTILES - 1).astype(np.intp), fifths)
        yield from _compare(at.groups, ipcw, "score", name, by_score)
    for name, grouping in groupings.items():
        yield from _compare(at.groups, ipcw, "groups", name, grouping)


def trend(at: Horizon) -> Floats:
    """For each score, the p-value for a trend of W in its rank, allowing for the fit of G."""
    groups, split = at.groups, at.groups.split
    quantiles = [_quantile(at.scores, k, groups.weight) for k in range(len(at.auc))]
    centred = np.array(quantiles) - 0.5
    ipcw = _ipcw(groups)
    d_case = np.zeros(centred.shape)
    d_case[:, :split] = centred[:, :split] * groups.weighting.event[:split]
    influence = groups.influence(d_case, centred * groups.non_case) - centred * groups.weight
    return two_sided(centred @ (ipcw - groups.weight) / at.errors(influence))


def _ipcw(groups: Groups) -> Floats:
    """w W, whatever the definitions of cases and controls."""
    ipcw = groups.non_case.copy()
    ipcw[: groups.split] += groups.weighting.event[: groups.split]
    return ipcw


def _quantile(scores: Scores, k: int, weight: Floats) -> Floats:
    """Each subject's mid-rank in the score, as a share of all weight. Ties stay together."""
    rank = scores.ranks[0][k]
    share = np.bincount(rank, weight) / weight.sum()
    return np.asarray((share.cumsum() - share / 2)[rank])


def _compare(groups: Groups, ipcw: Floats, kind: str, by: str, of: Grouping) -> Iterator[GroupFit]:
    weight = groups.weight

    def total(values: Array) -> Floats:
        return np.bincount(of.codes, values, len(of.levels)).astype(np.float64)

    size, everyone = total(weight > 0), total(weight)
    known, restored = total(weight * (ipcw > 0)), total(ipcw)
    # Where all were censored, none had an event first, so G at the horizon is the prediction.
    seen = np.where(known > 0, known / restored, total(weight * groups.observed) / everyone)
    # G is held fixed, and the largest of three variances is used, so the test is conservative.
    # Each alone fails somewhere: with few known subjects, with few censored ones, with clusters.
    variance = np.maximum(total((ipcw - weight) ** 2), total(weight**2) * (1 / seen - 1))
    cluster = groups.weighting.cohort.cluster
    if cluster:
        residual = ipcw - weight * (restored / everyone)[of.codes]
        variance = np.maximum(variance, _between_clusters(residual, of, cluster))
    p_value = two_sided(np.where(variance > 0, (restored - everyone) / np.sqrt(variance), 0))
    for j in np.flatnonzero(size):
        shares = 1 - known[j] / everyone[j], 1 - seen[j]
        label = str(of.levels[j])
        yield GroupFit(groups.horizon, kind, by, label, int(size[j]), *shares, p_value[j])


def _between_clusters(residual: Floats, of: Grouping, cluster: Grouping) -> Floats:
    """For each group, the sum of its clusters' squared totals."""
    count = len(of.levels)
    cells, cell = np.unique(cluster.codes * count + of.codes, return_inverse=True)
    squares = np.bincount(cell, residual) ** 2
    return np.bincount(cells % count, squares, count).astype(np.float64)
