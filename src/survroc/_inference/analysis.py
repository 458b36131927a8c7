"""The cells, scores and horizons of one call, with the choices that the user made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from survroc._base.threads import thread_count, thread_map
from survroc._base.types import Floats
from survroc._data.curves import Curves
from survroc._data.factor import Factor
from survroc._hazards.censoring import Censoring, Fitted
from survroc._inference.bootstrap import Bootstrap
from survroc._weights.cases import Cases
from survroc._weights.study import Study

Inference = Literal["influence"] | Bootstrap | None

# Below this many rows, threads spend longer waiting for the GIL than they save.
THREADS_FROM_ROWS = 4_000
# Below this many rows in all, starting the threads costs more than they save.
THREADS_FROM_WORK = 150_000
# With Kaplan–Meier weights, a pass over this many values ends within seconds.
_SHORT_WORK = 2_000_000
# Each thread holds a dozen arrays of one horizon, so this bounds their memory.
_ROWS_IN_FLIGHT = 2_000_000


@dataclass(frozen=True)
class Specification:
    """The choices of an analysis, which can be checked without any data.

    `repeats` counts the cross-validations whose mean this analysis is a part of.
    """

    cases: Cases
    controls: str
    censoring: Censoring
    inference: Inference
    level: float
    n_jobs: int | None
    repeats: int = 1


@dataclass(frozen=True)
class Analysis:
    """A study for each cell, or None where a cell has no subjects. `labels` say which is which.

    `curves` holds those of the predictions that came as whole curves.
    """

    spec: Specification
    cells: Sequence[Study | None]
    labels: dict[str, Factor]
    names: tuple[str, ...]
    times: Floats
    curves: Mapping[str, Curves] = field(default_factory=dict, kw_only=True)

    @property
    def studies(self) -> list[Study]:
        return [study for study in self.cells if study]

    @property
    def study(self) -> Study:
        """The only cell's, or else the first that has subjects."""
        return next(filter(None, self.cells))

    def using(self, **options: Any) -> "Analysis":
        """With another `inference`, `level`, `n_jobs` or `repeats`."""
        return replace(self, spec=replace(self.spec, **options))

    def with_studies(self, change: Callable[[Study], Study]) -> "Analysis":
        cells = [study and change(study) for study in self.cells]
        first = next(filter(None, cells))
        return replace(self, cells=cells, names=first.scores.names, times=first.times)

    def view(
        self,
        scores: Sequence[int] | None = None,
        horizons: Sequence[int] | None = None,
        cell: int | None = None,
    ) -> "Analysis":
        """Some scores and horizons, by position, in all cells or in one that has subjects.

        A view shares the sorts and the censoring fit of the whole, so their figures agree.
        """
        whole = self if cell is None else replace(self, cells=[self.cells[cell]], labels={})
        chosen = range(len(self.times)) if horizons is None else horizons
        return whole.with_studies(lambda study: study.view(scores, chosen))

    @property
    def threads(self) -> int:
        rows = max(study.size for study in self.studies)
        if rows < THREADS_FROM_ROWS:
            return 1
        # A regression model of censoring takes the memory of one thread.
        room = max(2, _ROWS_IN_FLIGHT // rows) - (
            self.spec.censoring._traits.method == "regression"
        )
        return min(thread_count(self.spec.n_jobs), room)

    def each(self, function: Callable[[int], Any], count: int) -> list[Any]:
        """Map over passes through a cohort, on threads where they pay. 0/0 is quietly NaN."""
        quietly = np.errstate(all="ignore")(function)
        if count == 1:
            return [quietly(0)]
        work = count * self.study.size
        threads = self.threads if work >= THREADS_FROM_WORK else 1
        # A progress bar needs a thread of its own, which is dear beside a job that must be short.
        short = len(self.cells) == 1 and work * len(self.names) < _SHORT_WORK
        short = short and self.spec.censoring._traits.method == "product limit"
        return thread_map(quietly, range(count), threads, None if short else "Estimating")

    def holds_g_fixed(self, fit: Fitted) -> bool:
        if isinstance(self.spec.inference, Bootstrap):
            return not fit.refitted
        return self.spec.inference is not None and fit.fixed

    def warm_up(self, study: Study, on_scores: Callable[[], object] | None) -> None:
        """Fit the weights, before the horizons' threads race to do so.

        In a large cohort, another thread meanwhile starts `on_scores`, which keeps what it finds.
        """
        if not study.one_censoring_fit:
            return
        if on_scores and study.size >= THREADS_FROM_WORK and len(study.scores.layers) == 1:
            if study.censoring._traits.uses_scores:
                _ = study.scores.at(0).ordering
            steps = lambda: study.fit(0).events, on_scores
            self.each(lambda step: steps[step](), len(steps))
        study.fit(0)
