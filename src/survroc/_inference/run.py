"""Run a measure in every cell and at every horizon, with the inference that the user chose."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.types import Array, Floats, boxed, shallow_copy
from survroc._data.factor import Factor
from survroc._hazards.censoring import Fitted
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference import corrections
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap, lost_replicates, replicate
from survroc._inference.corrections import Correction, Design
from survroc._inference.ledger import BLANK, ROUNDING, Ledger, add_note
from survroc._inference.sampling import (
    Influences,
    Replicates,
    Sampling,
    by_unit,
    correction,
    lengths,
)
from survroc._measures.measure import Measure, Value, batches
from survroc._weights.support import Counted, Support, of_shared_fit, window_note
from survroc._weights.tails import tail_notes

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

# A `Ledger`'s arrays, and what `corrected` needs.
_Entries = dict[str, Any]


@np.errstate(all="ignore")
def run(analysis: Analysis, measure: Measure) -> Ledger:
    rows, count = measure.rows(analysis.names), len(analysis.cells)
    shape = len(rows["score"].codes), len(analysis.times)
    scale = _by_measure(rows, measure.measures, measure.scale)
    # With several cells, each takes one thread.
    spec = analysis.spec if count == 1 else analysis.using(n_jobs=1).spec

    def of_cell(place: int) -> _CellRun | Message:
        if (study := analysis.cells[place]) is None:
            return _NOBODY
        try:
            return _CellRun(shallow_copy(analysis, cells=[study], spec=spec), measure, shape)
        except ConvergenceError as error:
            if count == 1:
                raise
            return Message("cell_failed", "undefined: {cause}", cause=error.args[0])

    found = _entries(analysis, measure, rows, analysis.each(of_cell, count))
    cell, row = np.divmod(np.arange(count * shape[0]), shape[0])
    labels = {name: Factor(f.codes[cell], f.levels) for name, f in analysis.labels.items()}
    labels |= {name: Factor(f.codes[row], f.levels) for name, f in rows.items()}

    sampling = None
    if isinstance(analysis.spec.inference, Bootstrap):
        sampling = _bootstrap(analysis, measure, shape, found, analysis.spec.inference)
    elif analysis.spec.inference:
        used = ~np.isnan(found["estimate"]).reshape(count, -1).all(axis=1)
        draws = (
            Influences(study if defined else None, measure, shape)
            for study, defined in zip(analysis.cells, used, strict=True)
        )
        sampling = Sampling(tuple(draws))
    folds = analysis.study.cohort.folds
    if folds and measure.compares_scores:
        # With one pair in each fold, no variation is left to see.
        smaller = np.minimum(found["n_cases"], found["n_controls"])
        found["se"][(found["se"] < ROUNDING) & (smaller <= folds.count)] = np.nan
    widening, unseen = found.pop("widening"), found.pop("unseen")
    plain = Ledger(analysis, labels, analysis.times, scale[row], sampling=sampling, **found)
    return corrected(plain, widening, unseen) if sampling else plain


def corrected(plain: Ledger, widening: Floats, unseen: Floats) -> Ledger:
    """From errors that are derivatives, or the spread of replicates, to those that limits use."""
    ledger = plain.stretched(plain.se[..., None] * widening, 0) if (widening != 1).any() else plain
    return ledger.allowing_for(unseen) if unseen.any() else ledger


def _by_measure(rows: dict[str, Factor], own: Mapping[Any, Any], default: Any) -> Array:
    """For each row, what `own` holds for its measure, or else the default."""
    label = rows.get("measure", rows["score"])
    if not own:
        return np.array([default]).repeat(len(label.codes), axis=0)
    return np.array([own.get(level, default) for level in label.levels])[label.codes]


class _CellRun:
    """One measure at every horizon of an analysis that has one cell.

    This does only what needs the subjects. `_Table` does the rest, once for all the cells.
    """

    def __init__(self, analysis: Analysis, measure: Measure, shape: tuple[int, int]) -> None:
        self.analysis, self.spec, self.measure = analysis, analysis.spec, measure
        study = self.study = analysis.study
        self.cases = study.cases
        self.estimate, self.se, self.denominator = np.full((3, *shape), np.nan)
        self.widening, self.unseen = np.ones((*shape, 2)), np.zeros((*shape, 2))
        # The remark on each horizon, and the notes on the rows of those that have any.
        self.remarks = [""] * shape[1]
        self.row_notes: dict[int, Sequence[str]] = {}
        self.counted, ranks = self._every_horizon(), measure.compares_scores
        self.design, self.absent = Design.of(study, ranks), study.scores.absent
        self.why_missing = _NO_PART if study.cohort.parts and ranks else measure.undefined
        sorted_anyway = ranks or study.censoring._traits.scores == "each"
        self.tail_notes = tail_notes(study) if sorted_anyway else {}
        self.effective_units: Any = None
        if self.spec.inference and study.cohort.cluster:
            units = analysis.each(lambda h: corrections.effective_units(study.weights(h)), shape[1])
            self.effective_units = np.stack(units, axis=-1)

    def _every_horizon(self) -> Counted:
        """Also fills in the numbers and the remarks."""
        study, measure, influence = self.study, self.measure, self.spec.inference == "influence"
        if measure.compares_scores:
            self.analysis.warm_up(study, ranks=influence)
        elif study.one_censoring_fit:
            study.fit(0)
        if not influence and (swept := measure.at_every_horizon(study)) is not None:
            self.estimate[:] = swept
            self.remarks = [self._remark(study.fit(0))] * len(study.times)
            return Counted.swept(study)
        at = partial(self._horizon, of_shared_fit(study))
        return Counted.over(self.analysis.each(at, len(study.times)))

    def _horizon(self, of_fit: Floats | None, h: int) -> Counted:
        study, measure = self.study, self.measure
        weights = study.weights(h)
        value = measure.at(study.scores.at(h), measure.weigh(weights))
        self.estimate[:, h] = estimate = value.estimate
        if self.spec.inference == "influence" and not all(map(math.isnan, estimate)):
            self._influence_errors(value, self.se[:, h])
        if self.spec.inference:
            if value.widening:
                widening = value.widening(self._deviations, self.spec.level)
                self.widening[:, h] = np.nan_to_num(widening, nan=1, posinf=1)
            if value.unseen:
                self.unseen[:, h] = np.nan_to_num(value.unseen())
            for row, each in enumerate(estimate.tolist()):
                if each in (0, 1):
                    self.denominator[row, h] = value.denominator(row) or np.nan
        own = window_note(weights), value.note, measure.caution(study, h, weights)
        self.remarks[h] = self._remark(weights.fit, *own)
        if value.row_notes:
            self.row_notes[h] = value.row_notes
        return Counted.at(weights, None if of_fit is None else of_fit[..., h : h + 1])

    def _deviations(self, influence: Floats) -> Floats:
        return by_unit(self.study.cohort, influence) * correction(self.study.cohort)

    def _influence_errors(self, value: Value, se: Floats) -> None:
        cohort = self.study.cohort
        rows = list(batches(len(se), cohort.size))

        def of_batch(b: int) -> None:
            se[rows[b]] = lengths(by_unit(cohort, value.influence(rows[b]))) * correction(cohort)

        if len(self.study.times) == 1:  # The threads are then free to share out the estimates.
            self.analysis.each(of_batch, len(rows))
        else:
            for b in range(len(rows)):
                of_batch(b)

    def _remark(self, fit: Fitted, *own: str) -> str:
        cohort, notes = self.study.cohort, [*own, *fit.notes]
        if cohort.has_competing and cohort.status.all():
            notes.append(_UNCENSORED)
        if self.analysis.holds_g_fixed(fit):
            notes.append(_G_FIXED)
        if self.spec.inference and corrections.few_clusters(self.study):
            text = "few clusters: with {count}, the errors are rough"
            notes.append(Message("few_clusters", text, count=cohort.units))
        return joined(notes) if any(notes) else ""


class _Table:
    """The entries of some cells, each shaped (cells, rows, horizons)."""

    def __init__(
        self, analysis: Analysis, measure: Measure, rows: dict[str, Factor], cells: list[_CellRun]
    ) -> None:
        self.spec, self.measure, self.rows, self.cells = analysis.spec, measure, rows, cells
        # Some rows, such as a null model's, belong to none of the scores.
        score, names = rows["score"], analysis.names
        self.has_score = (tuple(score.levels[: len(names)]) == names) & (score.codes < len(names))
        self.score, self.score_count = score.codes * self.has_score, len(names)
        needs = measure.needs_cases, measure.needs_controls
        support = self.support = Support([cell.counted for cell in cells], needs)
        # Each row has the support of its score's weights, or else that of the first score's.
        own = self.own = self._in_support(self.score)

        numbers = "estimate", "se", "denominator", "widening", "unseen"
        found = self.found = {name: np.array([getattr(c, name) for c in cells]) for name in numbers}
        denominator, smaller = found["denominator"], np.minimum(*support.effective)
        np.copyto(denominator, smaller.take(own, 0), where=np.isnan(denominator))
        found["n_cases"], found["n_controls"] = support.counts.take(own, 1)
        self._explain()
        if self.spec.inference:
            self._allow_for_design()

    def _in_support(self, score: Array) -> Array:
        """The support's row for each of these scores, in each cell."""
        support = self.support
        return np.asarray(support.first_row[:, None] + score * (support.row_count[:, None] > 1))

    def _explain(self) -> None:
        """Add the notes, and blank the estimates that the data cannot support."""
        estimate, undefined = self.found["estimate"], self.support.undefined.take(self.own, 0)
        estimate[undefined] = np.nan
        of_support = self.support.notes(self.cells[0].cases)
        notes = self.found["note"] = of_support.take(self.own, 0)
        paired, scores = self.measure.against_first, [self.score]
        if paired:
            scores.append(self.rows["score"].codes + 1)
            add_note(notes, ~undefined, of_support.take(self._in_support(scores[1]), 0))
        remarks = np.array([[cell.remarks] for cell in self.cells], object)
        add_note(notes, ~undefined & remarks.astype(bool), remarks)
        missing, why = np.isnan(estimate), np.array([c.why_missing for c in self.cells], object)
        np.copyto(notes, why[:, None, None], where=missing & ~undefined)

        tails = np.full((len(notes), self.score_count, notes.shape[2]), "", object)
        for c, cell in enumerate(self.cells):
            for h, row_notes in cell.row_notes.items():
                said = np.fromiter(row_notes, object)
                applies = said.astype(bool) & ~undefined[c, :, h]
                notes[c, applies & missing[c, :, h], h] = ""
                add_note(notes[c, :, h], applies, said)
            for (k, h), note in cell.tail_notes.items():
                tails[c, k : k + 1, h] = boxed(note)
        of_a_score = (self.has_score[:, None] | paired) & ~undefined
        for score in scores:
            add_note(notes, tails[:, score].astype(bool) & of_a_score, tails[:, score])

        for c, cell in enumerate(self.cells):
            if cell.absent is not None:
                absent = cell.absent[self.score] & self.has_score[:, None]
                if self.measure.judges_scores and not self.has_score.any():  # Rows compare scores.
                    absent |= cell.absent.any(axis=0)
                estimate[c, absent], notes[c, absent] = np.nan, boxed(_CURVES_END)

    def _allow_for_design(self) -> None:
        support, measure, found, cells = self.support, self.measure, self.found, self.cells
        fields = zip(*(cell.design for cell in cells), strict=True)
        design = Design(*(np.array(field)[:, None, None] for field in fields))
        sizes = support.effective
        if cells[0].effective_units is not None:
            sizes = np.concatenate([cell.effective_units for cell in cells], axis=1)
        needed = _by_measure(self.rows, measure.rests_on, (True, True)).T[:, None, :, None]
        size = np.where(needed, sizes.take(self.own, 1), np.inf).min(axis=0)
        ranks = measure.compares_scores
        found["freedom"] = corrections.degrees_of_freedom(design, size, ranks)

        used_up = support.unseen_variance.take(self.own, 0)
        if not ranks:  # Risks share one observed risk, whose error must agree in all their rows.
            total = np.add.reduceat(support.unseen_variance, support.first_row)
            used_up[:] = (total / support.row_count[:, None])[:, None]
        correlated = measure.judges_scores and self.spec.repeats == 1
        factor, applied = corrections.variance_factors(design, size, ranks, used_up, correlated)
        distance = _by_measure(self.rows, measure.measures, measure.scale)[:, None] == "distance"
        of_measure = np.where(distance, Correction.DISTANCES.value, Correction.LEVERAGE.value)
        found["applied"] = applied | of_measure * (found["widening"] != 1).any(axis=-1)
        found["widening"] *= np.sqrt(factor)[..., None]


def _entries(
    analysis: Analysis, measure: Measure, rows: dict[str, Factor], cells: list[_CellRun | Message]
) -> _Entries:
    """The rows of each cell in turn. A cell that could not be run is given as the reason."""
    ran = {place: cell for place, cell in enumerate(cells) if isinstance(cell, _CellRun)}
    found = _Table(analysis, measure, rows, list(ran.values())).found if ran else {}
    if len(ran) < len(cells):
        shape = len(cells), len(rows["score"].codes), len(analysis.times)
        every = {name: np.full(shape, value) for name, value in BLANK.items()}
        every |= {"widening": np.ones((*shape, 2)), "unseen": np.zeros((*shape, 2))}
        every["note"] = np.full(shape, np.array(cells, object)[:, None, None])
        for name, values in found.items():
            every[name][list(ran)] = values
        found = every
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in found.items()}


def _bootstrap(
    analysis: Analysis, measure: Measure, shape: tuple[int, int], found: _Entries, plan: Bootstrap
) -> Sampling:
    """Also fills in the errors of `found`, and notes the replicates that were undefined."""
    values = iter(replicate(analysis.studies, measure, shape[0], plan, analysis.threads))
    none = np.broadcast_to(np.nan, (*shape, plan.replicates))
    cells = [Replicates(next(values) if study else none) for study in analysis.cells]
    for place, cell in enumerate(cells):
        rows = slice(place * shape[0], (place + 1) * shape[0])
        for h in range(shape[1]):
            found["se"][rows, h] = lengths(cell.deviations(cell.values[:, h]))
        defined = ~np.isnan(found["estimate"][rows])
        add_note(found["note"][rows], defined, lost_replicates(cell.values))
    return Sampling(tuple(cells))
