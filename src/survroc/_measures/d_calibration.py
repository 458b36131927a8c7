"""D-calibration: if the curves are right, each subject's risk at its own event time is uniform.

That risk is seldom known exactly, so each subject is spread evenly over the values that it may
have. An event under a step curve lies between the risks at the two nearest times of the grid, and
a subject without an event lies above its risk when last seen.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.types import Floats
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.factor import Factor
from survroc._data.predictions import CellCurves, given_event_free
from survroc._data.scores import Scores
from survroc._data.surv import EVENT
from survroc._measures.measure import Measure, Value, batches, rows_for_each
from survroc._measures.sums import Role, Sum, members, total
from survroc._weights.weights import Weights


class Spread:
    """Each subject lies between `low` and `high` with some `chance`, and otherwise above `high`."""

    @np.errstate(all="ignore")
    def __init__(self, given: Curves, cohort: Cohort, tau: float, weighted: bool) -> None:
        """If `weighted`, those without the event stand for subjects who are free of it at tau."""
        curves = CellCurves(given, cohort)
        event = (cohort.status == EVENT) & (cohort.time <= tau)
        last_seen = np.where(event | (not weighted), np.minimum(cohort.time, tau), tau)
        low, own, high = curves.between_grid_times(last_seen)
        # Tau may cut a step short.
        if curves.stepped and (curves.conditioned or tau not in given.times):
            high = np.minimum(high, curves.between_grid_times(np.full(cohort.size, tau))[1])
        # Censoring weights allow for delayed entry. Without them, each curve starts at its entry.
        entry = np.zeros(cohort.size) if weighted or cohort.entry is None else cohort.entry
        late = (entry > 0) | curves.conditioned
        if late.any():
            start = curves.between_grid_times(np.minimum(entry, tau))[1] * late
            low, own, high = (given_event_free(each, start).clip(0) for each in (low, own, high))
        self._low, self._high = low, high
        self._chance = np.where(event | (own >= 1), 1, (high - own) / (1 - own))
        # Whoever enters after tau says nothing of the curve.
        self.counted = (entry < tau) | (entry == 0)

    def in_bins(self, bins: int, rows: slice, span: slice = slice(None)) -> Floats:
        """These subjects' shares in each of these bins. A bin includes its upper edge."""
        low, high, chance = self._low[span], self._high[span], self._chance[span]
        edges = np.arange(rows.start, rows.stop + 1) / bins
        out = np.empty((len(edges) - 1, len(low)))
        _between_edges(low, high, chance, edges, out)
        return out


@kernel
def _between_edges(low: Floats, high: Floats, chance: Floats, edges: Floats, out: Floats) -> None:
    for b in range(len(out)):
        first, last = edges[b], edges[b + 1]
        for i in range(len(low)):
            own = low[i], high[i], chance[i]
            out[b, i] = _up_to(last, *own) - _up_to(first, *own)


@kernel
def _up_to(edge: float, low: float, high: float, chance: float) -> float:
    """A subject's share at or below the edge."""
    inside = edge < high
    start, stop = (low, high) if inside else (high, 1.0)
    passed = 0.0 if edge <= start else (edge - start) / (stop - start)
    share = chance * passed if inside else chance + (1 - chance) * passed
    return edge if (edge == 0) | (edge == 1) else share


@dataclass(frozen=True, eq=False)
class Histogram(Measure):
    """The share of subjects in each bin. `weighted` says that censoring weights are used."""

    curves: Mapping[str, Curves]
    bins: int
    weighted: bool
    label = "D-calibration"
    compares_scores = False

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        return rows_for_each(names, bin=range(1, self.bins + 1))

    def of_one(self, score: Scores, weights: Weights) -> Value:
        cohort, curves = weights.cohort, self.curves[score.names[0]]
        build = partial(Spread, curves, cohort, weights.horizon, self.weighted)
        spread = score.kept((self, cohort), build)
        member = partial(spread.in_bins, self.bins)

        def sums(weight: Floats, span: slice) -> Floats:
            bins = batches(self.bins, cohort.size)
            return np.concatenate([member(rows, span) @ weight for rows in bins])

        def within(role: Role) -> Sum:
            span, weight = members(weights, role)
            return Sum.of(role, sums(weight[0, span], span), member)

        if self.weighted:
            everyone = total(weights, "case") + total(weights, "non_case")
            return ((within("case") + within("non_case")) / everyone).at(weights)
        counted = weights.fit.weight * spread.counted
        share, weight = sums(counted, slice(None)) / counted.sum(), counted / counted.sum()

        def influence(rows: slice) -> Floats:
            out = member(rows)
            out -= share[rows, None]
            out *= weight
            return out

        return Value(share, influence, lambda row: 1 / float(weight @ weight))
