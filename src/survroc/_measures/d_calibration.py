"""D-calibration: if the curves are right, each subject's risk at its own event time is uniform.

That risk is seldom known exactly, so each subject is spread evenly over the values that it may
have. An event under a step curve lies between the risks at the two nearest times of the grid, and
a subject without an event lies above its risk when last seen.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data.cell_curves import CellCurves, given_event_free
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._data.surv import EVENT
from survroc._measures.measure import OneScoreAtATime, Value, rows_for_each
from survroc._measures.sums import Role, Sum, total
from survroc._weights.weights import Weights


class Spread:
    """Each subject lies between `low` and `high` with some `chance`, and otherwise above `high`."""

    @np.errstate(all="ignore")
    def __init__(self, curves: CellCurves, cohort: Cohort, tau: float, weighted: bool) -> None:
        """If `weighted`, those without the event stand for subjects who are free of it at tau."""
        event = (cohort.status == EVENT) & (cohort.time <= tau)
        last_seen = np.where(event | (not weighted), np.minimum(cohort.time, tau), tau)
        low, own, high = curves.between_grid_times(last_seen)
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

    @np.errstate(all="ignore")
    def in_bins(self, bins: int, rows: slice) -> Floats:
        """Each subject's share in each of these bins. A bin includes its upper edge."""
        low, high, chance = self._low, self._high, self._chance
        below = np.empty((rows.stop - rows.start + 1, len(low)))
        for out, edge in zip(below, np.arange(rows.start, rows.stop + 1) / bins, strict=True):
            inside = chance * np.maximum(edge - low, 0) / (high - low)
            past = chance + (1 - chance) * (edge - high) / (1 - high)
            out[:] = edge if edge in (0, 1) else np.where(edge < high, np.nan_to_num(inside), past)
        return np.diff(below, axis=0)


@dataclass(frozen=True, eq=False)
class Histogram(OneScoreAtATime):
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
        build = partial(Spread, CellCurves(curves, cohort), cohort, weights.horizon, self.weighted)
        spread = score.kept((self, cohort), build)
        member = partial(spread.in_bins, self.bins)
        roles: tuple[Role, ...] = ("case", "non_case")
        own = [getattr(weights, role)[0] for role in roles] if self.weighted else []
        own = own or [weights.fit.weight * spread.counted]
        sums = np.array([[member(slice(b, b + 1))[0] @ w for w in own] for b in range(self.bins)]).T
        if self.weighted:
            cases, others = (
                Sum.of(role, each, member) for role, each in zip(roles, sums, strict=True)
            )
            return ((cases + others) / (total(weights, "case") + total(weights, "non_case"))).at(
                weights
            )
        weight: Array = own[0] / own[0].sum()
        share = sums[0] / own[0].sum()
        return Value(
            share,
            lambda rows: weight * (member(rows) - share[rows, None]),
            lambda row: 1 / float(weight @ weight),
        )
