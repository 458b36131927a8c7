"""Run a measure in every cell and at every horizon, with the inference that the user chose."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.types import Array, Floats, boxed
from survroc._data.factor import Factor
from survroc._hazards.censoring import Fitted
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference import corrections
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap, lost_replicates, replicate
from survroc._inference.corrections import Correction, Design
from survroc._inference.ledger import ROUNDING, Ledger, add_note
from survroc._inference.sampling import (
    Influences,
    Replicates,
    Sampling,
    by_unit,
    correction,
    deviations,
    lengths,
)
from survroc._measures.measure import Measure, Value, batches
from survroc._weights.study import Study
from survroc._weights.support import Support, window_note
from survroc._weights.tails import note_tails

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


@np.errstate(all="ignore")
def run(
    analysis: Analysis, measure: Measure, study_of: Callable[[int], Study | None] | None = None
) -> Ledger:
    """`study_of` makes each cell's study in its turn. Those of `analysis` need only be alike."""
    table, study_of = _Table(analysis, measure), study_of or analysis.cells.__getitem__
    analysis.each(lambda cell: table.fill(cell, study_of(cell)), len(analysis.cells))
    return table.ledger()


def corrected(plain: Ledger, widening: Floats, unseen: Floats) -> Ledger:
    """From errors that are derivatives, or the spread of replicates, to those that limits use."""
    ledger = plain.stretched(plain.se[..., None] * widening) if (widening != 1).any() else plain
    return ledger.allowing_for(unseen) if unseen.any() else ledger


class _Table:
    """The entries of a ledger while they are found, each shaped (cells, rows, horizons).

    `fill` does what needs one cell's subjects. `ledger` does the rest, once for all the cells.
    """

    def __init__(self, analysis: Analysis, measure: Measure) -> None:
        self.analysis, self.spec, self.measure = analysis, analysis.spec, measure
        self.rows = measure.rows(analysis.names)
        # Some rows, such as a null model's, belong to none of the scores.
        score, names = self.rows["score"], analysis.names
        self.has_score = (tuple(score.levels[: len(names)]) == names) & (score.codes < len(names))
        self.score = score.codes * self.has_score

        cells, horizons = len(analysis.cells), len(analysis.times)
        shape = cells, len(score.codes), horizons
        self.estimate, self.se, self.denominator = np.full((3, *shape), np.nan)
        self.widening, self.unseen = np.ones((*shape, 2)), np.zeros((*shape, 2))
        self.row_notes = np.full(shape, "", object)
        # These are the same for all of a cell's rows, or for all those of a score.
        self.why_missing = np.full((cells, 1, 1), boxed(measure.undefined))
        self.remarks = np.full((cells, 1, horizons), "", object)
        self.tail_notes = np.full((cells, len(names), horizons), "", object)
        self.absent = np.zeros(self.tail_notes.shape, bool)
        weighed_apart = len(names) if analysis.study.censoring._traits.scores == "each" else 1
        needs = measure.needs_cases, measure.needs_controls
        self.support = Support((cells, weighed_apart, horizons), needs)
        self.effective_units = np.zeros((2, *self.support.shape))
        self.designs = [Design()] * cells
        self.failures: dict[int, Message] = {}

    def fill(self, cell: int, study: Study | None) -> None:
        try:
            if study:
                self._fill(cell, study)
            else:
                self.failures[cell] = _NOBODY
        except ConvergenceError as error:
            if len(self.analysis.cells) == 1:
                raise
            self.failures[cell] = Message("cell_failed", "undefined: {cause}", cause=error.args[0])

    def _fill(self, cell: int, study: Study) -> None:
        measure, ranks, horizons = self.measure, self.measure.compares_scores, len(study.times)
        influence = self.spec.inference == "influence"

        @cache
        def on_scores() -> None:
            if ranks and influence:
                study.scores.at(0).ranks(study.cohort.parts)
            note_tails(study, self.tail_notes[cell])

        if len(self.analysis.cells) == 1:
            self.analysis.warm_up(study, on_scores if ranks else None)
        if not influence and (swept := measure.at_every_horizon(study)) is not None:
            self.estimate[cell] = swept
            self.remarks[cell] = boxed(self._remark(study, study.fit(0)))
            self.support.sweep(cell, study)
        else:
            self.support.ask_ahead(cell, study)
            self._each(partial(self._fill_horizon, cell, study), horizons)
        self.designs[cell] = Design.of(study, ranks)
        if study.scores.absent is not None:
            self.absent[cell] = study.scores.absent
        if study.cohort.parts and ranks:
            self.why_missing[cell] = boxed(_NO_PART)
        if ranks or study.censoring._traits.scores == "each":  # The scores are sorted anyway.
            on_scores()
        if self.spec.inference and study.cohort.cluster:
            units = self._each(lambda h: corrections.effective_units(study.weights(h)), horizons)
            self.effective_units[:, cell] = np.stack(units, axis=-1)

    def _each(self, function: Callable[[int], Any], count: int) -> list[Any]:
        """With several cells, each takes one thread."""
        if len(self.analysis.cells) == 1:
            return self.analysis.each(function, count)
        return list(map(function, range(count)))

    def _fill_horizon(self, cell: int, study: Study, h: int) -> None:
        measure, weights = self.measure, study.weights(h)
        value = measure.at(study.scores.at(h), measure.weigh(weights))
        self.estimate[cell, :, h] = value.estimate
        if self.spec.inference:
            self._fill_errors(cell, study, h, value)
        own = window_note(weights), value.note, measure.caution(study, h, weights)
        self.remarks[cell, 0, h] = self._remark(study, weights.fit, *own)
        if value.row_notes:
            self.row_notes[cell, :, h] = np.fromiter(value.row_notes, object)
        self.support.count(cell, h, weights)

    def _fill_errors(self, cell: int, study: Study, h: int, value: Value) -> None:
        cohort, estimates = study.cohort, value.estimate.tolist()
        if self.spec.inference == "influence" and not all(map(math.isnan, estimates)):
            rows, factor = list(batches(len(estimates), cohort.size)), correction(cohort)

            def of_batch(b: int) -> None:
                influence = by_unit(cohort, value.influence(rows[b]))
                self.se[cell, rows[b], h] = lengths(influence) * factor

            if len(study.times) == 1:  # The threads are then free to share out the estimates.
                self._each(of_batch, len(rows))
            else:
                for b in range(len(rows)):
                    of_batch(b)
        if value.widening:
            widening = value.widening(partial(deviations, cohort), self.spec.level)
            self.widening[cell, :, h] = np.nan_to_num(widening, nan=1, posinf=1)
        if value.unseen:
            self.unseen[cell, :, h] = np.nan_to_num(value.unseen())
        for row, estimate in enumerate(estimates):
            if estimate in (0, 1):
                self.denominator[cell, row, h] = value.denominator(row) or np.nan

    def _remark(self, study: Study, fit: Fitted, *own: str) -> str:
        cohort, notes = study.cohort, [*own, *fit.notes]
        if cohort.has_competing and cohort.status.all():
            notes.append(_UNCENSORED)
        if self.analysis.holds_g_fixed(fit):
            notes.append(_G_FIXED)
        if self.spec.inference and corrections.few_clusters(study):
            text = "few clusters: with {count}, the errors are rough"
            notes.append(Message("few_clusters", text, count=cohort.units))
        return joined(notes) if any(notes) else ""

    def ledger(self) -> Ledger:
        analysis, measure, (cells, rows, horizons) = self.analysis, self.measure, self.se.shape
        # Each row has the support of its score's weights, or else that of the first score's.
        support, own = self.support, self.support.rows_of(self.score)
        scale = self._by_measure(measure.measures, measure.scale)
        smaller = support.effective.min(axis=0).take(own, 1)
        np.copyto(self.denominator, smaller, where=np.isnan(self.denominator))
        found = {"estimate": self.estimate, "se": self.se, "denominator": self.denominator}
        counts = np.array([support.cases.size, support.controls.size], int).take(own, 2)
        found["n_cases"], found["n_controls"] = counts
        found["note"] = self._explain(support, own)
        sampling = self._sampling(found["note"])
        if sampling:
            found["freedom"], found["applied"] = self._allow_for_design(support, own, scale)
        if (folds := analysis.study.cohort.folds) and measure.compares_scores:
            # With one pair in each fold, no variation is left to see.
            self.se[(self.se < ROUNDING) & (counts.min(axis=0) <= folds.count)] = np.nan

        cell, row = np.divmod(np.arange(cells * rows), rows)
        labels = {name: Factor(f.codes[cell], f.levels) for name, f in analysis.labels.items()}
        labels |= {name: Factor(f.codes[row], f.levels) for name, f in self.rows.items()}
        entries: Any = {name: values.reshape(-1, horizons) for name, values in found.items()}
        ledger = Ledger(analysis, labels, analysis.times, scale[row], sampling=sampling, **entries)
        sides = -1, horizons, 2
        return corrected(ledger, self.widening.reshape(sides), self.unseen.reshape(sides))

    def _by_measure(self, own: Mapping[Any, Any], default: Any) -> Array:
        """For each row, what `own` holds for its measure, or else the default."""
        label = self.rows.get("measure", self.rows["score"])
        if not own:
            return np.array([default]).repeat(len(label.codes), axis=0)
        return np.array([own.get(level, default) for level in label.levels])[label.codes]

    def _explain(self, support: Support, own: Array) -> Array:
        """The notes. Estimates that the data cannot support are blanked."""
        estimate, defined = self.estimate, ~support.undefined.take(own, 1)
        estimate[~defined] = np.nan
        of_support = support.notes(self.analysis.study.cases)
        notes, paired, scores = of_support.take(own, 1), self.measure.against_first, [self.score]
        if paired:
            scores.append(self.rows["score"].codes + 1)
            add_note(notes, defined, of_support.take(support.rows_of(scores[1]), 1))
        add_note(notes, defined & self.remarks.astype(bool), self.remarks)
        # Beside a NaN, a row's own note is its reason.
        missing, has_own = defined & np.isnan(estimate), defined & self.row_notes.astype(bool)
        np.copyto(notes, self.why_missing, where=missing)
        notes[missing & has_own] = ""
        add_note(notes, has_own, self.row_notes)
        for score in scores if np.count_nonzero(self.tail_notes) else ():
            tails, of_a_score = self.tail_notes[:, score], self.has_score[:, None] | paired
            add_note(notes, defined & of_a_score & tails.astype(bool), tails)
        if self.absent.any():
            absent = self.absent[:, self.score] & self.has_score[:, None]
            if self.measure.judges_scores and not self.has_score.any():  # Rows compare scores.
                absent |= self.absent.any(axis=1, keepdims=True)
            estimate[absent], notes[absent] = np.nan, boxed(_CURVES_END)
        for cell, reason in self.failures.items():
            estimate[cell], notes[cell] = np.nan, boxed(reason)
        return notes

    def _sampling(self, notes: Array) -> Sampling | None:
        """A bootstrap also fills in the errors, and notes the replicates that were undefined."""
        analysis, plan, (_, rows, horizons) = self.analysis, self.spec.inference, self.se.shape
        if plan is None:
            return None
        if not isinstance(plan, Bootstrap):
            blank = np.isnan(self.estimate).all(axis=(1, 2))
            used = (None if b else study for b, study in zip(blank, analysis.cells, strict=True))
            return Sampling(tuple(Influences(s, self.measure, (rows, horizons)) for s in used))
        values = iter(replicate(analysis.studies, self.measure, rows, plan, analysis.threads))
        none = np.broadcast_to(np.nan, (rows, horizons, plan.replicates))
        cells = tuple(Replicates(next(values) if study else none) for study in analysis.cells)
        for cell, own in enumerate(cells):
            for h in range(horizons):
                self.se[cell, :, h] = lengths(own.deviations(own.values[:, h]))
            add_note(notes[cell], ~np.isnan(self.estimate[cell]), lost_replicates(own.values))
        return Sampling(cells)

    def _allow_for_design(self, support: Support, own: Array, scale: Array) -> tuple[Floats, Array]:
        """Add to `widening`. Gives the degrees of freedom, and the corrections that were made."""
        measure, ranks, sizes = self.measure, self.measure.compares_scores, support.effective
        design = Design(*(np.array(x)[:, None, None] for x in zip(*self.designs, strict=True)))
        if self.analysis.study.cohort.cluster:
            sizes = self.effective_units
        needed = self._by_measure(measure.rests_on, (True, True)).T[:, None, :, None]
        size = np.where(needed, sizes.take(own, 2), np.inf).min(axis=0)

        used_up = support.unseen_variance.take(own, 1)
        if not ranks:  # Risks share one observed risk, whose error must agree in all their rows.
            used_up[:] = support.unseen_variance.mean(axis=1, keepdims=True)
        correlated = measure.judges_scores and self.spec.repeats == 1
        factor, applied = corrections.variance_factors(design, size, ranks, used_up, correlated)
        distance = scale[:, None] == "distance"
        of_measure = np.where(distance, Correction.DISTANCES.value, Correction.LEVERAGE.value)
        applied = applied | of_measure * (self.widening != 1).any(axis=-1)
        self.widening *= np.sqrt(factor)[..., None]
        return corrections.degrees_of_freedom(design, size, ranks), applied
