"""One cell: a cohort, its scores and its horizons, under one set of definitions."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from survroc._base.types import Array, Floats, lazy, shallow_copy
from survroc._data.cohort import Cohort
from survroc._data.scores import ScoreSet
from survroc._hazards.censoring import Censoring, Fitted, Tiers
from survroc._weights.cases import Cases
from survroc._weights.weights import Weights


class Study:
    """Checked and sorted once. Only the censoring fit depends on the subject weights."""

    def __init__(
        self,
        cohort: Cohort,
        scores: ScoreSet,
        times: Floats,
        cases: Cases,
        controls: str,
        censoring: Censoring,
    ) -> None:
        """`censoring` has read its columns."""
        self.cohort, self.scores, self.times, self.weight = cohort, scores, times, cohort.weight
        self.cases, self.controls, self.censoring = cases._resolve(cohort), controls, censoring
        self._fitter = censoring._bind(cohort, times)

    @property
    def size(self) -> int:
        return self.cohort.size

    @property
    def one_censoring_fit(self) -> bool:
        return len(self.scores.layers) == 1 or not self.censoring._traits.uses_scores

    def fit(self, h: int) -> Fitted:
        return self._first_fit if h == 0 or self.one_censoring_fit else self._fit(h)

    def weights(self, h: int) -> Weights:
        return Weights(self.fit(h), float(self.times[h]), self.cases, self.controls)

    @lazy
    def tiers(self) -> Tiers | None:
        """At the sorted horizons, if all of them can be read off one pass. That takes nested
        cases, and controls whose weights change only by a multiplier for each tier."""
        cohort = self.cohort
        if not self.cases._nested or len(self.scores.layers) > 1:
            return None
        if cohort.parts or (cohort.has_competing and self.controls != "event_free"):
            return None
        return self.fit(0).tiers(self.times[self.ascending], self.splits)

    @property
    def nested_cases(self) -> Floats:
        """Each subject's weight as a case, from its exit on."""
        return self.cases._weigh(self.cohort, self.fit(0).events, np.inf)[0]

    @lazy
    def ascending(self) -> Array:
        return self.times.argsort()

    @lazy
    def splits(self) -> Array:
        """The number of exits by each ascending horizon. Replicates share it, because NumPy gives
        up the GIL for even the shortest search or sort, and getting it back takes long."""
        return self.cohort.time.searchsorted(self.times[self.ascending], "right")

    def reweighted(self, weight: Floats) -> "Study":
        """The same study with other subject weights, such as a bootstrap replicate's."""
        return self._changed(refit=True, weight=weight)

    def with_scores(self, scores: ScoreSet) -> "Study":
        return self._changed(refit=self.censoring._traits.uses_scores, scores=scores)

    def view(self, scores: Sequence[int] | None, horizons: Sequence[int]) -> "Study":
        """Some scores at some horizons. They keep the weights that they have beside the rest."""
        return _View(self, scores, horizons)

    def _changed(self, refit: bool, **changes: object) -> "Study":
        other = shallow_copy(self, **changes)
        vars(other).pop("tiers", None)
        if refit:
            vars(other).pop("_first_fit", None)
        return other

    @lazy
    def _first_fit(self) -> Fitted:
        return self._fit(0)

    def _fit(self, h: int) -> Fitted:
        return self._fitter(self.scores.at(h), self.weight)


class _View(Study):
    def __init__(self, whole: Study, scores: Sequence[int] | None, horizons: Sequence[int]) -> None:
        self._whole, self._scores, self._horizons = whole, scores, horizons
        self.cohort, self.weight, self.censoring = whole.cohort, whole.weight, whole.censoring
        self.cases, self.controls = whole.cases, whole.controls
        self.scores, self.times = whole.scores.pick(scores, horizons), whole.times[list(horizons)]
        self._fitter = whole._fitter

    def _fit(self, h: int) -> Fitted:
        whole, same_weights = self._whole, self.weight is self._whole.weight
        if self.censoring._traits.scores == "each" and self._scores is not None:
            fitted = same_weights and whole.one_censoring_fit and "_first_fit" in vars(whole)
            if not (fitted and len(self._scores) == 1):
                return super()._fit(h)
            return whole.fit(0).of(slice(self._scores[0], self._scores[0] + 1))
        return (whole if same_weights else whole.reweighted(self.weight)).fit(self._horizons[h])


def on_demand(builders: Sequence[Callable[[], Study]], sizes: Sequence[int]) -> list[Study | None]:
    """Studies that take the memory of one, as each thread keeps only the last that it used.

    Landmarks share their subjects, so all their studies together can be far larger than the data.
    """
    latest = _Latest()
    return [
        cast(Study, OnDemand(build, size, latest)) if size else None
        for build, size in zip(builders, sizes, strict=True)
    ]


class OnDemand:
    """Stands for a study, and builds it for any attribute but its `size`."""

    def __init__(self, build: Callable[[], Study], size: int, latest: "_Latest") -> None:
        self._build, self.size, self._latest = build, size, latest

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Pickling asks for these before there is anything to build.
            raise AttributeError(name)
        latest = self._latest
        if latest.build is not self._build:
            latest.build = latest.study = None
            latest.study, latest.build = self._build(), self._build
        return getattr(latest.study, name)


class _Latest(threading.local):
    build: Callable[[], Study] | None = None
    study: Study | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Latest, ()
