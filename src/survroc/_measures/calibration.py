"""Observed against predicted risk: overall, and in windows along the predicted risks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._measures.brier import event_share
from survroc._measures.measure import OneScoreAtATime, Value, rows_for_each
from survroc._measures.probabilities import OfProbabilities
from survroc._measures.sums import Role, Sum, total
from survroc._weights.weights import Weights

_SMOOTH_POINTS = 41


class Windows:
    """Quantile groups of one risk, then overlapping Epanechnikov windows for a smooth curve.

    Windows are set in quantiles, so each holds a like number of subjects. Each is compared with
    its own mean risk, so a calibrated model lies on the diagonal however wide they are.
    """

    def __init__(self, risk: Scores, weight: Floats, groups: int, span: float) -> None:
        self._quantile = risk.quantile(0, weight)
        self._order = risk.ordering.order[0]
        self._ascending = self._quantile[self._order]
        self.groups = groups
        edges, centres = np.arange(groups + 1) / groups, np.linspace(0, 1, _SMOOTH_POINTS)
        self._low = np.append(edges[:-1], centres - span / 2)
        self._high = np.append(edges[1:], centres + span / 2)
        self._low[0], self._high[groups - 1] = -1, 2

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
class ObservedRisk(OfProbabilities, OneScoreAtATime):
    """For each predicted risk in turn, the observed share of cases in each of its windows."""

    groups: int
    span: float
    label = "Calibration"
    undefined = Message(
        "empty_window", "undefined: nobody with this predicted risk was observed to the horizon"
    )

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return rows_for_each(names, window=range(self.groups + _SMOOTH_POINTS))

    def windows(self, risk: Scores, weights: Weights) -> Windows:
        """They are set by the sample's own weights, so a bootstrap replicate keeps them."""
        cohort = weights.cohort
        return risk.kept(
            (self, cohort), partial(Windows, risk, cohort.weight, self.groups, self.span)
        )

    def of_one(self, score: Scores, weights: Weights) -> Value:
        windows = self.windows(score, weights)

        def within(role: Role) -> Sum:
            return Sum.of(role, windows.sums(getattr(weights, role)[0]), windows.membership)

        cases = within("case")
        return (cases / (cases + within("non_case"))).at(weights)


class ObservedOverExpected(OfProbabilities):
    label = "Observed / expected"
    scale = "log"
    chance = 1.0
    undefined = Message("no_risk", "undefined: the mean predicted risk is 0")

    def at(self, scores: Scores, weights: Weights) -> Value:
        expected = total(weights, "subject", scores.values) / total(weights, "subject")
        ratio = event_share(weights) / expected
        ratio.value[np.isinf(ratio.value)] = np.nan
        return ratio.at(weights)
