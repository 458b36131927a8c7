"""Run a measure in every cell and at every horizon, with the inference that the user chose."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.threads import check_n_jobs, thread_count, thread_map
from survroc._base.types import Array, Floats, boxed, lazy, shallow_copy
from survroc._data import columns
from survroc._data.factor import Factor
from survroc._hazards.censoring import Censoring, Fitted, KindOfFit
from survroc._hazards.cox_fit import ConvergenceError
from survroc._hazards.custom import as_censoring
from survroc._inference.bootstrap import Bootstrap, replicate
from survroc._inference.corrections import FOLD_VARIANCE
from survroc._inference.freedom import effective_units, few_clusters, student_for
from survroc._inference.ledger import BLANK, ROUNDING, Ledger, add_note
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
THREADS_FROM_ROWS = 4_000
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


# The rows of a `Ledger`'s arrays, by name, that belong to one cell or to all.
_Entries = dict[str, Any]


def _undefined(shape: tuple[int, int], reason: str) -> _Entries:
    blank = {name: np.full(shape, value) for name, value in BLANK.items()}
    return blank | {"note": np.tile(boxed(reason), shape), "skew": np.zeros((*shape, 2))}


class _Horizon(NamedTuple):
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

    @np.errstate(all="ignore")
    def run(self, measure: Measure) -> Ledger:
        rows, count = measure.rows(self.names), len(self.cells)
        shape = len(rows["score"].codes), len(self.times)
        cells = self.each(partial(self._cell, measure, rows["score"]), count)
        found, labels, scale = cells[0], rows, np.empty(shape[0], "U8")
        scale[:] = measure.scales(self.names)
        if self.labels or count > 1:
            found = {name: np.concatenate([each[name] for each in cells]) for name in found}
            cell, row = np.divmod(np.arange(count * shape[0]), shape[0])
            labels = {name: Factor(f.codes[cell], f.levels) for name, f in self.labels.items()}
            labels |= {name: Factor(f.codes[row], f.levels) for name, f in rows.items()}
            scale = scale[row]
        sampling = None
        if isinstance(self.spec.inference, Bootstrap):
            sampling = self._bootstrap(measure, shape, found, self.spec.inference)
        elif self.spec.inference:
            sampling = Sampling(tuple(self._influences(measure, shape, found)))
        folds = self.study.cohort.folds
        if folds and measure.compares_scores:
            # With one pair in each fold, no variation is left to see.
            smaller = np.minimum(found["n_cases"], found["n_controls"])
            found["se"][(found["se"] < ROUNDING) & (smaller <= folds.count)] = np.nan
        if not np.count_nonzero(found["skew"]):
            found["skew"] = None
        return Ledger(self, labels, self.times, scale, sampling=sampling, **found)

    @property
    def threads(self) -> int:
        rows = max(study.cohort.size for study in self.studies)
        if rows < THREADS_FROM_ROWS:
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

    def holds_g_fixed(self, fit: Fitted | KindOfFit) -> bool:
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

    def _cell(self, measure: Measure, score: Factor, place: int) -> _Entries:
        study, shape = self.cells[place], (len(score.codes), len(self.times))
        if study is None:
            return _undefined(shape, _NOBODY)
        if len(self.cells) == 1:
            return self._estimate(study, measure, score)
        alone = shallow_copy(self, cells=[study], spec=self._on_one_thread)
        try:
            return alone._estimate(study, measure, score)
        except ConvergenceError as error:
            reason = Message("cell_failed", "undefined: {cause}", cause=error.args[0])
            return _undefined(shape, reason)

    @lazy
    def _on_one_thread(self) -> Specification:
        """For one cell, while the others have the threads."""
        return replace(self.spec, n_jobs=1)

    def _estimate(self, study: Study, measure: Measure, score: Factor) -> _Entries:
        # The estimate, its error, its denominator, and the skew below and above it.
        numbers = np.zeros((5, len(score.codes), len(study.times)))
        numbers[:3] = np.nan
        support, remarks, row_notes = self._every_horizon(study, measure, numbers)
        estimate, se, denominator = numbers[0], numbers[1], numbers[2]
        own_score = score.levels is self.names or tuple(score.levels) == self.names
        # Each estimate has the support of its score's weights, or else that of the first score's.
        own = score.codes if own_score and len(support.zero) > 1 else np.zeros(len(se), np.intp)
        undefined, note = support.undefined.take(own, 0), support.notes(study).take(own, 0)
        estimate[undefined] = np.nan
        if any(remarks):
            said = np.fromiter(remarks, object)
            add_note(note, ~undefined & said.astype(bool), said)
        if np.count_nonzero(missing := np.isnan(estimate)):
            parted = study.cohort.parts and measure.compares_scores
            note[missing & ~undefined] = boxed(_NO_PART if parted else measure.undefined)
        for h, notes in row_notes.items():
            said = np.fromiter(notes, object)
            applies = said.astype(bool) & ~undefined[:, h]
            note[applies & missing[:, h], h] = ""
            add_note(note[:, h], applies, said)
        if study.scores.absent is not None and own_score:
            absent = study.scores.absent[score.codes]
            estimate[absent], note[absent] = np.nan, boxed(_CURVES_END)

        smaller = support.smaller
        np.copyto(denominator, smaller.take(own, 0), where=np.isnan(denominator))
        if study.cohort.cluster and self.spec.inference:
            units = self.each(
                lambda h: effective_units(study.weights(h)).min(axis=0), len(self.times)
            )
            smaller = np.column_stack(units)
        student = student_for(study, smaller, measure.compares_scores, support.unseen_variance)
        if study.cohort.folds and self.spec.repeats == 1:
            student = student._replace(stretch=student.stretch * FOLD_VARIANCE**0.5)
        counts = support.counts.take(own, 1)
        return {
            "estimate": estimate,
            "se": se,
            "denominator": denominator,
            "freedom": student.freedom.take(own, 0),
            "stretch": student.stretch.take(own, 0),
            "n_cases": counts[0],
            "n_controls": counts[1],
            "note": note,
            "skew": numbers[3:].transpose(1, 2, 0),
        }

    def _every_horizon(
        self, study: Study, measure: Measure, numbers: Floats
    ) -> tuple[Support, list[str], dict[int, Sequence[str]]]:
        """Fills in `numbers`, and gives the remarks on each horizon and on each of its rows."""
        influence = self.spec.inference == "influence"
        if measure.compares_scores:
            self.warm_up(study, ranks=influence)
        elif study.one_censoring_fit:
            study.fit(0)
        if not influence and (swept := measure.at_every_horizon(study)) is not None:
            numbers[0] = swept
            return Support.swept(study), [self._remarks(study, study.fit(0))], {}
        at = partial(self._horizon, study, measure, of_shared_fit(study), numbers)
        horizons = self.each(at, len(study.times))
        needs = measure.needs_cases, measure.needs_controls
        support = Support.over([each.support for each in horizons], needs)
        row_notes = {h: each.row_notes for h, each in enumerate(horizons) if each.row_notes}
        return support, [each.remark for each in horizons], row_notes

    def _horizon(
        self, study: Study, measure: Measure, of_fit: Floats | None, numbers: Floats, h: int
    ) -> _Horizon:
        weights = study.weights(h)
        value = measure.at(study.scores.at(h), weights)
        numbers[0, :, h] = value.estimate
        estimates = value.estimate.tolist()
        if self.spec.inference == "influence" and not all(map(math.isnan, estimates)):
            numbers[1, :, h] = self._influence_errors(study, value)
        if self.spec.inference is not None:
            if value.skew:
                scale = correction(study.cohort)
                skew = value.skew(lambda rows: by_unit(study.cohort, rows) * scale, self.spec.level)
                numbers[3:, :, h] = np.nan_to_num(skew).T
            for row in [row for row, share in enumerate(estimates) if share in (0.0, 1.0)]:
                numbers[2, row, h] = value.denominator(row) or np.nan
        remark = self._remarks(study, weights.fit, value.note, measure.caution(study, h, weights))
        support = Support.at(weights, None if of_fit is None else of_fit[..., h])
        return _Horizon(support, remark, value.row_notes)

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

    def _influences(self, measure: Measure, shape: tuple[int, int], found: _Entries) -> list[Draws]:
        defined = np.count_nonzero(
            ~np.isnan(found["estimate"]).reshape(len(self.cells), -1), axis=1
        )
        return [
            Influences(study, measure, shape) if study and used else _NoDraws(shape)
            for study, used in zip(self.cells, defined, strict=True)
        ]

    def _bootstrap(
        self, measure: Measure, shape: tuple[int, int], found: _Entries, bootstrap: Bootstrap
    ) -> Sampling:
        """Also fills in the errors of `found`, and notes the replicates that were undefined."""
        values = iter(replicate(self.studies, measure, shape[0], bootstrap, self.threads))
        none = np.broadcast_to(np.nan, (*shape, bootstrap.replicates))
        cells = [Replicates(next(values) if study else none) for study in self.cells]
        for place, cell in enumerate(cells):
            rows = slice(place * shape[0], (place + 1) * shape[0])
            for h in range(shape[1]):
                found["se"][rows, h] = lengths(cell.deviations(cell.values[:, h]))
            add_note(
                found["note"][rows],
                ~np.isnan(found["estimate"][rows]),
                lost_replicates(cell.values),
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
