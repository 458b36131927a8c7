"""Run a measure in every cell and at every horizon, with the inference that the user chose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.threads import check_n_jobs, thread_count, thread_map
from survroc._base.types import Array, Floats, boxed
from survroc._data import columns
from survroc._data.factor import Factor
from survroc._hazards.censoring import Censoring, Fitted
from survroc._hazards.cox_fit import ConvergenceError
from survroc._hazards.custom import as_censoring
from survroc._inference.bootstrap import Bootstrap, replicate
from survroc._inference.freedom import effective_units, few_clusters, student_for
from survroc._inference.ledger import ROUNDING, Ledger, add_note
from survroc._inference.sampling import (
    Draws,
    Influences,
    Replicates,
    Sampling,
    by_unit,
    correction,
    lengths,
)
from survroc._measures.measure import Measure, Value, batches
from survroc._weights.cases import Cases, as_cases
from survroc._weights.study import Study
from survroc._weights.support import Support, of_shared_fit

Inference = Literal["influence"] | Bootstrap | None

# Below this many rows, threads spend longer waiting for the GIL than they save.
_THREADS_FROM_ROWS = 4_000
# Below this many rows in all, starting the threads costs more than they save.
THREADS_FROM_WORK = 150_000
# Each thread holds a dozen arrays of one horizon, so this bounds their memory.
_ROWS_IN_FLIGHT = 2_000_000

_NOBODY = Message(
    "empty_cell", "undefined: no subject is at risk in this group or at this landmark"
)
_NO_PART = Message(
    "no_part", "undefined: no fold or stratum has both a case and a control; use fewer, larger ones"
)
_CURVES_END = Message("past_curves", "undefined: the predicted curves end before this horizon")
_UNCENSORED = Message(
    "nobody_censored", "nobody is censored: every code but the cause is a competing event"
)
_G_FIXED = Message("g_fixed", "errors hold G fixed")


@dataclass(frozen=True)
class Specification:
    """The choices of an analysis, which can be checked without any data."""

    cases: Cases
    controls: str
    censoring: Censoring
    inference: Inference
    level: float
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        cases: Any = None,
        controls: Any = None,
        censoring: Any = None,
        inference: Any = "influence",
        level: Any = 0.95,
        n_jobs: Any = None,
    ) -> "Specification":
        cases = as_cases(cases)
        if controls is not None:
            columns.one_of(controls, "controls", ("non_cases", "event_free"))
        named = isinstance(inference, str) and inference == "influence"
        if not (named or inference is None or isinstance(inference, Bootstrap)):
            raise ValueError(
                f'`inference` must be "influence", `Bootstrap()` or None, got {inference!r:.80}.'
            )
        check_n_jobs(n_jobs)
        controls, level = controls or cases._default_controls, columns.share(level, "level")
        return cls(cases, controls, as_censoring(censoring), inference, level, n_jobs)


class _Cell(NamedTuple):
    """One cell's share of a `Ledger`."""

    estimate: Floats
    se: Floats
    denominator: Floats
    note: Array
    n_cases: Array
    n_controls: Array
    freedom: Floats
    stretch: Floats
    skew: Floats

    @classmethod
    def undefined(cls, shape: tuple[int, int], reason: str) -> "_Cell":
        note, counts = np.tile(boxed(reason), shape), np.zeros(shape, int)
        estimate, se, denominator = np.full((3, *shape), np.nan)
        normal = np.full(shape, np.inf), np.ones(shape), np.zeros((*shape, 2))
        return cls(estimate, se, denominator, note, counts, counts, *normal)


class _Horizon(NamedTuple):
    estimate: Floats
    se: Floats
    denominator: Floats
    skew_below: Floats
    skew_above: Floats
    support: Support
    remark: str
    row_notes: Sequence[str] | None


@dataclass(frozen=True)
class Analysis:
    """A study for each cell, or None where a cell has no subjects. `labels` say which is which."""

    spec: Specification
    cells: Sequence[Study | None]
    labels: dict[str, Factor]
    names: tuple[str, ...]
    times: Floats

    @property
    def studies(self) -> list[Study]:
        return [study for study in self.cells if study]

    @property
    def study(self) -> Study:
        """The only cell's, or else the first that has subjects."""
        return next(filter(None, self.cells))

    def using(self, **options: Any) -> "Analysis":
        """With another `inference`, `level` or `n_jobs`."""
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

    @np.errstate(all="ignore")
    def run(self, measure: Measure) -> Ledger:
        rows, count = measure.rows(self.names), len(self.cells)
        shape = len(rows["score"].codes), len(self.times)
        cells = self.each(partial(self._cell, measure, rows["score"], shape), count)
        found = cells[0] if count == 1 else _Cell(*map(np.concatenate, zip(*cells, strict=True)))
        cell, row = np.divmod(np.arange(count * shape[0]), shape[0])
        labels = {name: Factor(f.codes[cell], f.levels) for name, f in self.labels.items()}
        labels |= {name: Factor(f.codes[row], f.levels) for name, f in rows.items()}
        scale = np.array(measure.scales(self.names), ndmin=1).take(row, mode="clip")
        sampling = None
        if isinstance(self.spec.inference, Bootstrap):
            sampling = self._bootstrap(measure, shape, found, self.spec.inference)
        elif self.spec.inference:
            sampling = Sampling(tuple(self._influences(measure, shape, found)))
        folds = self.study.cohort.folds
        if folds and measure.compares_scores:
            # With one pair in each fold, no variation is left to see.
            smaller = np.minimum(found.n_cases, found.n_controls)
            found.se[(found.se < ROUNDING) & (smaller <= folds.count)] = np.nan
        skew = found.skew if found.skew.any() else None
        arrays = found._asdict() | {"skew": skew}
        return Ledger(self, labels, self.times, scale, sampling=sampling, **arrays)

    @property
    def threads(self) -> int:
        rows = max(study.cohort.size for study in self.studies)
        if rows < _THREADS_FROM_ROWS:
            return 1
        # A regression model of censoring takes the memory of one thread.
        room = max(2, _ROWS_IN_FLIGHT // rows) - self.spec.censoring._regresses
        return min(thread_count(self.spec.n_jobs), room)

    def each(self, function: Callable[[int], Any], count: int) -> list[Any]:
        """Map over passes through a cohort, on threads where they pay. 0/0 is quietly NaN."""

        def quietly(place: int) -> Any:
            with np.errstate(all="ignore"):
                return function(place)

        if count == 1:
            return [quietly(0)]
        worthwhile = count * self.study.cohort.size >= THREADS_FROM_WORK
        return thread_map(quietly, range(count), self.threads if worthwhile else 1, "Estimating")

    def holds_g_fixed(self, fit: Fitted) -> bool:
        if isinstance(self.spec.inference, Bootstrap):
            return not fit.refitted
        return self.spec.inference is not None and fit.fixed

    def warm_up(self, study: Study, ranks: bool) -> None:
        """Fit the weights and rank the scores side by side, before horizons race to do so."""
        if not study.one_censoring_fit:
            return
        if study.cohort.size >= THREADS_FROM_WORK and len(study.scores.layers) == 1:
            scores = study.scores.at(0)
            if study.censoring._uses_scores:
                _ = scores.ordering
            steps = (
                lambda: study.fit(0).events,
                lambda: scores.ranks(study.cohort.parts) if ranks else scores.ordering,
            )
            self.each(lambda step: steps[step](), len(steps))
        study.fit(0)

    def _cell(self, measure: Measure, score: Factor, shape: tuple[int, int], place: int) -> _Cell:
        study = self.cells[place]
        if study is None:
            return _Cell.undefined(shape, _NOBODY)
        if len(self.cells) == 1:
            return self._estimate(study, measure, score)
        alone = replace(self, cells=[study]).using(n_jobs=1)  # Other cells have the threads.
        try:
            return alone._estimate(study, measure, score)
        except ConvergenceError as error:
            reason = Message("cell_failed", "undefined: {cause}", cause=error.args[0])
            return _Cell.undefined(shape, reason)

    def _estimate(self, study: Study, measure: Measure, score: Factor) -> _Cell:
        numbers, support, remarks, row_notes = self._every_horizon(study, measure)
        (estimate, se, denominator), skew = numbers[:3], numbers[3:].transpose(1, 2, 0)
        own_score = score.levels is self.names or tuple(score.levels) == self.names
        # Each estimate has the support of its score's weights, or else that of the first score's.
        own = score.codes * (own_score and len(support.undefined) > 1)
        undefined, note = support.undefined[own], support.notes(study)[own]
        estimate[undefined] = np.nan
        if any(remarks):
            add_note(note, ~undefined & remarks.astype(bool), remarks)
        parted = study.cohort.parts and measure.compares_scores
        note[np.isnan(estimate) & ~undefined] = boxed(_NO_PART if parted else measure.undefined)
        for h, notes in row_notes.items():
            said = np.fromiter(notes, object)
            applies = said.astype(bool) & ~undefined[:, h]
            note[applies & np.isnan(estimate[:, h]), h] = ""
            add_note(note[:, h], applies, said)
        if study.scores.absent is not None and own_score:
            absent = study.scores.absent[score.codes]
            estimate[absent], note[absent] = np.nan, boxed(_CURVES_END)

        smaller = support.smaller
        denominator = np.where(np.isnan(denominator), smaller[own], denominator)
        if study.cohort.cluster and self.spec.inference:
            units = self.each(
                lambda h: effective_units(study.weights(h)).min(axis=0), len(self.times)
            )
            smaller = np.column_stack(units)
        student = student_for(study, smaller, measure.compares_scores, support.unseen_variance)
        counts = support.cases.size.astype(int)[own], support.controls.size.astype(int)[own]
        freedom, stretch = student.freedom[own], student.stretch[own]
        return _Cell(estimate, se, denominator, note, *counts, freedom, stretch, skew)

    def _every_horizon(
        self, study: Study, measure: Measure
    ) -> tuple[Floats, Support, Array, dict[int, Sequence[str]]]:
        influence = self.spec.inference == "influence"
        if measure.compares_scores:
            self.warm_up(study, ranks=influence)
        elif study.one_censoring_fit:
            study.fit(0)
        if not influence and (swept := measure.at_every_horizon(study)) is not None:
            numbers = np.array(
                [swept, swept * np.nan, swept * np.nan, *np.zeros((2, *swept.shape))]
            )
            return numbers, Support.swept(study), boxed(self._remarks(study, study.fit(0))), {}
        horizons = self.each(
            partial(self._horizon, study, measure, of_shared_fit(study)), len(study.times)
        )
        numbers = np.array([each[:5] for each in horizons]).transpose(1, 2, 0).copy()
        needs = measure.needs_cases, measure.needs_controls
        support = Support.over([each.support for each in horizons], needs)
        row_notes = {h: each.row_notes for h, each in enumerate(horizons) if each.row_notes}
        return numbers, support, np.fromiter((each.remark for each in horizons), object), row_notes

    def _horizon(self, study: Study, measure: Measure, of_fit: Floats | None, h: int) -> _Horizon:
        weights = study.weights(h)
        value = measure.at(study.scores.at(h), weights)
        se, denominator = np.full((2, len(value.estimate)), np.nan)
        skew = np.zeros((len(se), 2))
        if self.spec.inference == "influence" and not np.isnan(value.estimate).all():
            se = self._influence_errors(study, value)
        if self.spec.inference is not None:
            if value.skew:
                scale = correction(study.cohort)
                skew = value.skew(lambda rows: by_unit(study.cohort, rows) * scale, self.spec.level)
                skew = np.nan_to_num(skew)
            for row in np.flatnonzero((value.estimate == 0) | (value.estimate == 1)):
                denominator[row] = value.denominator(int(row)) or np.nan
        remark = self._remarks(study, weights.fit, value.note, measure.caution(study, h, weights))
        numbers = value.estimate, se, denominator, skew[:, 0], skew[:, 1]
        support = Support.at(weights, None if of_fit is None else of_fit[..., h])
        return _Horizon(*numbers, support, remark, value.row_notes)

    def _influence_errors(self, study: Study, value: Value) -> Floats:
        rows = list(batches(len(value.estimate), study.cohort.size))

        def of_batch(b: int) -> Floats:
            return lengths(by_unit(study.cohort, value.influence(rows[b])))

        # With one horizon, the threads are free to share out its estimates.
        shared = len(study.times) == 1 and len(rows) > 1
        found = self.each(of_batch, len(rows)) if shared else list(map(of_batch, range(len(rows))))
        return np.concatenate(found) * correction(study.cohort)

    def _remarks(self, study: Study, fit: Fitted, *own: str) -> str:
        cohort, notes = study.cohort, [*own, *fit.notes]
        if cohort.has_competing and cohort.status.all():
            notes.append(_UNCENSORED)
        if self.holds_g_fixed(fit):
            notes.append(_G_FIXED)
        if self.spec.inference and few_clusters(study):
            text = "few clusters: with {count}, the errors are rough"
            notes.append(Message("few_clusters", text, count=cohort.units))
        return joined(notes)

    def _influences(self, measure: Measure, shape: tuple[int, int], found: _Cell) -> list[Draws]:
        defined = np.count_nonzero(~np.isnan(found.estimate).reshape(len(self.cells), -1), axis=1)
        return [
            Influences(study, measure, shape) if study and used else _NoDraws(shape)
            for study, used in zip(self.cells, defined, strict=True)
        ]

    def _bootstrap(
        self, measure: Measure, shape: tuple[int, int], found: _Cell, bootstrap: Bootstrap
    ) -> Sampling:
        """Also fills in the errors of `found`, and notes the replicates that were undefined."""
        values = iter(replicate(self.studies, measure, shape[0], bootstrap, self.threads))
        none = np.broadcast_to(np.nan, (*shape, bootstrap.replicates))
        cells = [Replicates(next(values) if study else none) for study in self.cells]
        for place, cell in enumerate(cells):
            rows = slice(place * shape[0], (place + 1) * shape[0])
            for h in range(shape[1]):
                found.se[rows, h] = lengths(cell.deviations(cell.values[:, h]))
            add_note(
                found.note[rows], ~np.isnan(found.estimate[rows]), lost_replicates(cell.values)
            )
        return Sampling(tuple(cells))


@dataclass(frozen=True)
class _NoDraws(Draws):
    """Those of a cell in which nothing is defined."""

    shape: tuple[int, int]
    units = np.zeros(1, np.intp)

    def at(self, h: int, rows: Array) -> Any:
        yield np.full((len(rows), 1), np.nan)


def lost_replicates(values: Floats) -> Array:
    """A note that counts the NaN along the last axis, or an empty one."""
    text, count = "{lost:,} of {count:,} bootstrap replicates undefined", values.shape[-1]
    lost, place = np.unique(np.isnan(values).sum(axis=-1), return_inverse=True)
    notes = (
        Message("replicates_lost", text, lost=n, count=count) if n else "" for n in lost.tolist()
    )
    return np.asarray(np.fromiter(notes, object)[place.reshape(values.shape[:-1])])
