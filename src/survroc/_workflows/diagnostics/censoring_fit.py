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
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor
from survroc._inference.freedom import two_sided
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.horizon import Horizon

_QUANTILES = 5
_BALANCED = 1e-9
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


def read_groups(groups: Any, cohort: Cohort) -> dict[str, Factor]:
    """One column of labels, or a dict or frame of them."""
    if groups is None:
        return {}
    named = columns.named_columns(groups, "groups")
    if named:
        found = {
            key: cohort.factor(cohort.subjects.factor(each, f"groups[{key!r}]"))
            for key, each in named.items()
        }
    else:
        found = {
            str(getattr(groups, "name", None) or "groups"): cohort.factor(
                cohort.subjects.factor(groups, "groups")
            )
        }
    _GROUPS.check(sum(len(each.levels) for each in found.values()))
    return found


def censoring_fit(at: Horizon, groupings: dict[str, Factor]) -> Iterator[GroupFit]:
    ipcw = _ipcw(at.groups.of(0))
    fifths = [f"{j + 1} of {_QUANTILES}" for j in range(_QUANTILES)]
    for k, name in enumerate(at.scores.names):
        place = _QUANTILES * at.scores.quantile(k, at.groups.fit.weight)
        by_score = Factor(np.minimum(place, _QUANTILES - 1).astype(np.intp), fifths)
        yield from _compare(at.groups.of(k), _ipcw(at.groups.of(k)), "score", name, by_score)
    for name, grouping in groupings.items():
        yield from _compare(at.groups.of(0), ipcw, "groups", name, grouping)


def trend(at: Horizon) -> Floats:
    """For each score, the p-value for a trend of W in its rank, allowing for the fit of G."""
    groups, split = at.groups, at.groups.spans.split
    quantiles = [at.scores.quantile(k, groups.fit.weight) for k in range(len(at.auc))]
    centred = np.array(quantiles) - 0.5
    ipcw = _ipcw(groups)
    d_case = np.zeros(centred.shape)
    d_case[:, :split] = centred[:, :split] * groups.fit.events[0, :split]
    influence = groups.influence(d_case, centred * groups.non_case) - centred * groups.fit.weight
    imbalance = centred @ (ipcw - groups.fit.weight)
    # Strata of the score itself balance it exactly, which leaves one rounding error over another.
    balanced = np.abs(imbalance) < _BALANCED * groups.fit.weight.sum()
    return np.where(balanced, 1, two_sided(imbalance / at.errors(influence)))


def _ipcw(groups: Weights) -> Floats:
    """w W, whatever the definitions of cases and controls."""
    ipcw = groups.non_case[0].copy()
    ipcw[: groups.spans.split] += groups.fit.events[0, : groups.spans.split]
    return ipcw


def _compare(groups: Weights, ipcw: Floats, kind: str, by: str, of: Factor) -> Iterator[GroupFit]:
    weight = groups.fit.weight
    size, everyone = _totals(of, weight > 0), _totals(of, weight)
    known, restored = _totals(of, weight * (ipcw > 0)), _totals(of, ipcw)
    mean_g = _totals(of, weight * groups.fit.observed(groups.horizon)[0]) / everyone
    observed = 1 - known / everyone
    # Where all were censored, none had an event first, so G at the horizon is the prediction.
    predicted = 1 - np.where(known > 0, known / restored, mean_g)
    variance = _variance(groups, ipcw, of, mean_g, restored / everyone)
    p_value = two_sided(np.where(variance > 0, (restored - everyone) / np.sqrt(variance), 0))
    for j in np.flatnonzero(size):
        values = int(size[j]), observed[j], predicted[j], p_value[j]
        yield GroupFit(groups.horizon, kind, by, str(of.levels[j]), *values)


def _variance(groups: Weights, ipcw: Floats, of: Factor, mean_g: Floats, mean_w: Floats) -> Floats:
    """Of Σ w W in each group, with G held fixed: the largest of three estimates.

    The empirical one fails where few are known, the model's where few are censored, and both
    under clustering. The model's is Σ w² (1 / G − 1), with the censored taken at the horizon.
    """
    weight, cluster = groups.fit.weight, groups.cohort.cluster
    excess = ipcw - weight
    model = _totals(of, weight * excess.clip(0))
    model += _totals(of, (weight * (ipcw == 0)) ** 2) * (1 / mean_g - 1)
    variance = np.fmax(_totals(of, excess**2), model)
    if cluster:
        residual = ipcw - weight * mean_w[of.codes]
        variance = np.fmax(variance, _between_clusters(residual, of, cluster))
    return np.asarray(variance)


def _totals(of: Factor, values: Array) -> Floats:
    return np.bincount(of.codes, values, len(of.levels)).astype(np.float64)


def _between_clusters(residual: Floats, of: Factor, cluster: Factor) -> Floats:
    """For each group, the sum of its clusters' squared totals."""
    count = len(of.levels)
    cells, cell = np.unique(cluster.codes * count + of.codes, return_inverse=True)
    squares = np.bincount(cell, residual) ** 2
    return np.bincount(cells % count, squares, count).astype(np.float64)
