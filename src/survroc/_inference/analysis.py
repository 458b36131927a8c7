"""Run a statistic at every horizon of a study, with the inference that the user chose."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from survroc._base.threads import check_n_jobs, thread_count, thread_map
from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._hazards.censoring import Fitted
from survroc._inference import notes
from survroc._inference.bootstrap import Bootstrap, replicate
from survroc._inference.estimation import ROUNDING, Estimation
from survroc._inference.influence import Influence
from survroc._inference.reference import effective_units, reference_for
from survroc._inference.sampling import Sampling
from survroc._measures.statistic import Statistic, Value, batches
from survroc._weights.study import Study
from survroc._weights.support import Support

Inference = Literal["influence"] | Bootstrap | None

# Below this many rows, threads spend longer waiting for the GIL than they save.
_THREADS_FROM_ROWS = 4_000
# Below this many rows in all, starting the threads costs more than they save.
_THREADS_FROM_WORK = 150_000
# Each thread holds a dozen arrays of one horizon, so this bounds their memory.
_ROWS_IN_FLIGHT = 2_000_000


class _Horizon(NamedTuple):
    estimate: Floats
    se: Floats
    trials: Floats
    support: Floats
    note: str


class Analysis:
    def __init__(
        self, study: Study, inference: Any = "influence", level: Any = 0.95, n_jobs: Any = None
    ) -> None:
        named = isinstance(inference, str) and inference == "influence"
        if not (named or inference is None or isinstance(inference, Bootstrap)):
            raise ValueError(
                f'`inference` must be "influence", `Bootstrap()` or None, got {inference!r:.80}.'
            )
        check_n_jobs(n_jobs)
        self.study, self.n_jobs = study, n_jobs
        self.inference: Inference = inference
        self.level = columns.share(level, "level")

    @property
    def threads(self) -> int:
        rows = self.study.cohort.size
        if rows < _THREADS_FROM_ROWS:
            return 1
        # A regression model of censoring takes the memory of one thread.
        room = max(2, _ROWS_IN_FLIGHT // rows) - self.study.censoring_regresses
        return min(thread_count(self.n_jobs), room)

    def holds_g_fixed(self, fit: Fitted) -> bool:
        if isinstance(self.inference, Bootstrap):
            return not fit.refitted
        return self.inference is not None and fit.fixed

    @np.errstate(all="ignore")
    def run(self, statistic: Statistic) -> Estimation:
        study = self.study
        self.prepare(statistic)
        sampling: Sampling | None = None
        if self.inference == "influence":
            sampling = Influence(study, statistic)
        (estimate, se, trials), support, remarks = self._every_horizon(statistic, sampling)
        estimate[:, support.undefined] = np.nan
        note = notes.on_estimates(study, statistic, estimate, support, remarks)

        if isinstance(self.inference, Bootstrap):
            sampling = replicate(study, statistic, len(estimate), self.inference, self.threads)
            se = self.errors(sampling, len(study.times))
            lost = np.where(np.isnan(estimate), "", notes.on_replicates(sampling.values))
            note = notes.join_notes(note, lost)
        if study.cohort.folds and statistic.compares_scores:
            # With one pair in each fold, no variation is left to see.
            se[(se < ROUNDING) & (support.trials <= len(study.cohort.folds.levels))] = np.nan

        trials = np.where(np.isnan(trials), support.trials, trials)
        cases, controls = (group.size.astype(int) for group in (support.cases, support.controls))
        reference = reference_for(study, self._smaller_group(support), statistic.compares_scores)
        scale = statistic.scale
        return Estimation(estimate, se, trials, note, cases, controls, scale, sampling, reference)

    def errors(self, sampling: Sampling, horizons: int) -> Floats:
        return np.column_stack(self.each(lambda h: sampling.errors(sampling.draws(h)), horizons))

    def each(self, function: Callable[[int], Any], count: int) -> list[Any]:
        """Map over passes through the cohort, on threads where they pay. 0/0 is quietly NaN."""

        def quietly(h: int) -> Any:
            with np.errstate(all="ignore"):
                return function(h)

        threads = self.threads if count * self.study.cohort.size >= _THREADS_FROM_WORK else 1
        return thread_map(quietly, range(count), threads, "Estimating")

    def prepare(self, statistic: Statistic) -> None:
        """Sort the scores and fit G side by side, before horizons race each other to do so."""
        study = self.study
        if not study.one_censoring_fit:
            return
        if statistic.compares_scores and study.cohort.size >= _THREADS_FROM_WORK:
            steps = (lambda: study.weighting(0), lambda: study.scores.at(0).ordering)
            self.each(lambda step: steps[step](), len(steps))
        study.weighting(0)

    def _smaller_group(self, support: Support) -> Floats:
        study = self.study
        if not (study.cohort.cluster and self.inference):
            return support.trials
        return np.array(
            self.each(lambda h: effective_units(study.groups(h)).min(), len(study.times))
        )

    def _every_horizon(
        self, statistic: Statistic, sampling: Sampling | None
    ) -> tuple[list[Floats], Support, Array]:
        swept = None if sampling else statistic.at_every_horizon(self.study)
        if swept is not None:
            remarks = np.array(self._remarks(self.study.weighting(0).censoring), object)
            return [swept, swept * np.nan, swept * np.nan], Support.sweep(self.study), remarks
        horizons = self.each(partial(self._horizon, statistic, sampling), len(self.study.times))
        *numbers, tables, noted = zip(*horizons, strict=True)
        stacked = [np.column_stack(each) for each in numbers]
        return stacked, Support(np.concatenate(tables)), np.array(noted, object)

    def _horizon(self, statistic: Statistic, sampling: Sampling | None, h: int) -> _Horizon:
        groups = self.study.groups(h)
        value = statistic.evaluate(self.study.scores.at(h), groups)
        se, trials = np.full((2, len(value.estimate)), np.nan)
        if isinstance(sampling, Influence) and not np.isnan(value.estimate).all():
            se = self._influence_errors(sampling, value)
        if self.inference is not None:
            for row in np.flatnonzero((value.estimate == 0) | (value.estimate == 1)):
                trials[row] = value.trials(int(row)) or np.nan
        note = self._remarks(
            groups.weighting.censoring, value.note, statistic.caution(self.study, h, groups)
        )
        return _Horizon(value.estimate, se, trials, Support.measure(groups).table, note)

    def _influence_errors(self, sampling: Sampling, value: Value) -> Floats:
        rows = list(batches(len(value.estimate), self.study.cohort.size))

        def of_batch(b: int) -> Floats:
            return sampling.errors([value.influence(rows[b])])

        # With one horizon, the threads are free to share out its estimates.
        if len(self.study.times) == 1:
            return np.concatenate(self.each(of_batch, len(rows)))
        return np.concatenate([of_batch(b) for b in range(len(rows))])

    def _remarks(self, fit: Fitted, *own: str) -> str:
        errors, fixed = self.inference is not None, self.holds_g_fixed(fit)
        shared = notes.on_design(self.study, fit, errors=errors, g_fixed=fixed)
        return "; ".join(filter(None, [*own, *shared]))
