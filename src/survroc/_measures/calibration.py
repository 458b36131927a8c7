"""Observed against predicted risk: overall, and in windows along the predicted risks."""

from dataclasses import dataclass

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data.scores import Scores
from survroc._measures.brier import event_share
from survroc._measures.probabilities import OfProbabilities
from survroc._measures.statistic import Value, stack
from survroc._measures.sums import Role, Sum, total
from survroc._weights.groups import Groups

_SMOOTH_POINTS = 41


class Windows:
    """Quantile groups of one risk, then overlapping Epanechnikov windows for a smooth curve.

    Windows are set in quantiles, so each holds a like number of subjects. Each is compared with
    its own mean risk, so a calibrated model lies on the diagonal however wide they are.
    """

    def __init__(self, risks: Scores, k: int, weight: Floats, groups: int, span: float) -> None:
        self._quantile = risks.quantile(k, weight)
        self._order = risks.ordering[0][k]
        self._ascending = self._quantile[self._order]
        edges = np.arange(1, groups) / groups
        filled = np.unique(edges.searchsorted(self._quantile[weight > 0], "right"))
        self.groups = len(filled)
        centres = np.linspace(0, 1, _SMOOTH_POINTS)
        self._low = np.append(filled / groups, centres - span / 2)
        self._high = np.append((filled + 1) / groups, centres + span / 2)
        self._low[0], self._high[self.groups - 1] = -1, 2

    def __len__(self) -> int:
        return len(self._low)

    def sums(self, values: Floats) -> Floats:
        ordered = values[self._order]
        starts, stops = self._ascending.searchsorted([self._low, self._high])
        spans = [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]
        return np.array(
            [(self._kernel(j, self._ascending[s]) * ordered[s]).sum() for j, s in enumerate(spans)]
        )

    def sizes(self, weight: Floats) -> Array:
        starts, stops = self._ascending[weight[self._order] > 0].searchsorted(
            [self._low, self._high]
        )
        return np.asarray(stops - starts)

    def membership(self, rows: slice) -> Array:
        return np.array([self._kernel(j, self._quantile) for j in range(rows.start, rows.stop)])

    def _kernel(self, j: int, quantile: Floats) -> Array:
        low, high = self._low[j], self._high[j]
        if j < self.groups:
            return np.asarray((quantile >= low) & (quantile < high))
        return np.asarray(np.maximum((quantile - low) * (high - quantile), 0))


@dataclass(frozen=True)
class ObservedRisk(OfProbabilities):
    """For each predicted risk in turn, the observed share of cases in each of its windows."""

    windows: list[Windows]
    label = "Calibration"
    undefined = "undefined: nobody with this predicted risk was observed to the horizon"

    def at(self, scores: Scores, groups: Groups) -> Value:
        def within(windows: Windows, role: Role) -> Sum:
            return Sum.of(role, windows.sums(getattr(groups, role)), windows.membership)

        observed = []
        for windows in self.windows:
            cases = within(windows, "case")
            observed.append(cases / (cases + within(windows, "non_case")))
        return stack([each.at(groups) for each in observed])


class ObservedOverExpected(OfProbabilities):
    label = "Observed / expected"
    scale = "log"
    chance = 1.0
    undefined = "undefined: the mean predicted risk is 0"

    def at(self, scores: Scores, groups: Groups) -> Value:
        expected = total(groups, "weight", scores.values) / total(groups, "weight")
        ratio = event_share(groups) / expected
        ratio.value[np.isinf(ratio.value)] = np.nan
        return ratio.at(groups)
