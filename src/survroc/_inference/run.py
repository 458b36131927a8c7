"""Run a measure in every cell and at every horizon, with the inference that the user chose."""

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
from survroc._inference.corrections import Correction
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
from survroc._weights.support import Support, of_shared_fit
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

# The rows of a `Ledger`'s arrays that belong to one cell or to all, and what `corrected` needs.
_Entries = dict[str, Any]


@np.errstate(all="ignore")
def run(analysis: Analysis, measure: Measure) -> Ledger:
    rows, count = measure.rows(analysis.names), len(analysis.cells)
    shape = len(rows["score"].codes), len(analysis.times)
    scale = _by_measure(rows, measure.measures, measure.scale)
    # With several cells, each takes one thread.
    spec = analysis.spec if count == 1 else analysis.using(n_jobs=1).spec

    def of_cell(place: int) -> _Entries:
        if (study := analysis.cells[place]) is None:
            return _blank(shape, _NOBODY)
        alone = shallow_copy(analysis, cells=[study], spec=spec)
        try:
            return _CellRun(alone, measure, rows).entries()
        except ConvergenceError as error:
            if count == 1:
                raise
            return _blank(shape, Message("cell_failed", "undefined: {cause}", cause=error.args[0]))

    cells = analysis.each(of_cell, count)
    found: _Entries = {name: np.concatenate([each[name] for each in cells]) for name in cells[0]}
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


def _blank(shape: tuple[int, int], reason: str = "") -> _Entries:
    blank = {name: np.full(shape, value) for name, value in BLANK.items()}
    sides = {"widening": np.ones((*shape, 2)), "unseen": np.zeros((*shape, 2))}
    return blank | sides | {"note": np.tile(boxed(reason), shape)}


def _by_measure(rows: dict[str, Factor], own: Mapping[Any, Any], default: Any) -> Array:
    """For each row, what `own` holds for its measure, or else the default."""
    label = rows.get("measure", rows["score"])
    return np.array([own.get(level, default) for level in label.levels])[label.codes]


class _CellRun:
    """One measure at every horizon of an analysis that has one cell."""

    def __init__(self, analysis: Analysis, measure: Measure, rows: dict[str, Factor]) -> None:
        self.rows, score = rows, rows["score"]
        self.analysis, self.spec, self.study = analysis, analysis.spec, analysis.study
        self.measure, self.found = measure, _blank((len(score.codes), len(analysis.times)))
        # The remark on each horizon, and the notes on the rows of those that have any.
        self.remarks = np.full(len(analysis.times), "", object)
        self.row_notes: dict[int, Sequence[str]] = {}
        # Some rows, such as a null model's, belong to none of the scores.
        named = tuple(score.levels[: len(analysis.names)]) == analysis.names
        self.has_score = named & (score.codes < len(analysis.names))
        self.score = score.codes * self.has_score

    def entries(self) -> _Entries:
        study, measure, found = self.study, self.measure, self.found
        support = self._every_horizon()
        # Each row has the support of its score's weights, or else that of the first score's.
        own = self.score * (len(support.zero) > 1)
        estimate, undefined = found["estimate"], support.undefined.take(own, 0)
        estimate[undefined] = np.nan

        note = found["note"] = support.notes(study).take(own, 0)
        add_note(note, ~undefined & self.remarks.astype(bool), self.remarks)
        missing, parted = np.isnan(estimate), study.cohort.parts and measure.compares_scores
        note[missing & ~undefined] = boxed(_NO_PART if parted else measure.undefined)
        for h, notes in self.row_notes.items():
            said = np.fromiter(notes, object)
            applies = said.astype(bool) & ~undefined[:, h]
            note[applies & missing[:, h], h] = ""
            add_note(note[:, h], applies, said)
        if measure.compares_scores or study.censoring._traits.scores == "each":
            said = tail_notes(study)[self.score]  # Other measures would have to sort for it.
            add_note(note, said.astype(bool) & self.has_score[:, None] & ~undefined, said)
        if study.scores.absent is not None:
            absent = study.scores.absent[self.score] & self.has_score[:, None]
            if measure.judges_scores and not self.has_score.any():  # Its rows compare the scores.
                absent |= study.scores.absent.any(axis=0)
            estimate[absent], note[absent] = np.nan, boxed(_CURVES_END)

        denominator = found["denominator"]
        np.copyto(denominator, support.smaller.take(own, 0), where=np.isnan(denominator))
        found["n_cases"], found["n_controls"] = support.counts.take(own, 1)
        if self.spec.inference:
            self._allow_for_design(support, own)
        return found

    def _allow_for_design(self, support: Support, own: Array) -> None:
        study, measure, found = self.study, self.measure, self.found
        sizes = np.array([support.cases.effective, support.controls.effective])
        if study.cohort.cluster:
            units = self.analysis.each(
                lambda h: corrections.effective_units(study.weights(h)), len(study.times)
            )
            sizes = np.stack(units, axis=-1)
        needed = _by_measure(self.rows, measure.rests_on, (True, True)).T[..., None]
        size, ranks = np.where(needed, sizes[:, own], np.inf).min(axis=0), measure.compares_scores
        found["freedom"] = corrections.degrees_of_freedom(study, size, ranks)

        used_up = support.unseen_variance
        # Risks share one observed risk, whose error must be the same in all their rows.
        used_up = used_up[own] if ranks else used_up.mean(axis=0) * np.ones(size.shape)
        correlated = measure.judges_scores and self.spec.repeats == 1
        factor, applied = corrections.variance_factors(study, size, ranks, used_up, correlated)
        distance = _by_measure(self.rows, measure.measures, measure.scale)[:, None] == "distance"
        of_measure = np.where(distance, Correction.DISTANCES, Correction.LEVERAGE)
        found["applied"] = applied | of_measure * (found["widening"] != 1).any(axis=-1)
        found["widening"] *= np.sqrt(factor)[..., None]

    def _every_horizon(self) -> Support:
        """Also fills in the numbers and the remarks."""
        study, measure, influence = self.study, self.measure, self.spec.inference == "influence"
        if measure.compares_scores:
            self.analysis.warm_up(study, ranks=influence)
        elif study.one_censoring_fit:
            study.fit(0)
        if not influence and (swept := measure.at_every_horizon(study)) is not None:
            self.found["estimate"][:] = swept
            self.remarks[:] = boxed(self._remark(study.fit(0)))
            return Support.swept(study)
        at = partial(self._horizon, of_shared_fit(study))
        needs = measure.needs_cases, measure.needs_controls
        return Support.over(self.analysis.each(at, len(study.times)), needs)

    def _horizon(self, of_fit: Floats | None, h: int) -> Support:
        study, measure, found = self.study, self.measure, self.found
        weights = study.weights(h)
        value = measure.at(study.scores.at(h), measure.weigh(weights))
        found["estimate"][:, h] = value.estimate
        if self.spec.inference == "influence" and not np.isnan(value.estimate).all():
            found["se"][:, h] = self._influence_errors(value)
        if self.spec.inference:
            if value.widening:
                widening = value.widening(self._deviations, self.spec.level)
                found["widening"][:, h] = np.nan_to_num(widening, nan=1, posinf=1)
            if value.unseen:
                found["unseen"][:, h] = np.nan_to_num(value.unseen())
            for row in np.flatnonzero((value.estimate == 0) | (value.estimate == 1)).tolist():
                found["denominator"][row, h] = value.denominator(row) or np.nan
        self.remarks[h] = self._remark(weights.fit, value.note, measure.caution(study, h, weights))
        if value.row_notes:
            self.row_notes[h] = value.row_notes
        return Support.at(weights, None if of_fit is None else of_fit[..., h])

    def _deviations(self, influence: Floats) -> Floats:
        return by_unit(self.study.cohort, influence) * correction(self.study.cohort)

    def _influence_errors(self, value: Value) -> Floats:
        cohort = self.study.cohort
        rows = list(batches(len(value.estimate), cohort.size))

        def of_batch(b: int) -> Floats:
            return lengths(by_unit(cohort, value.influence(rows[b])))

        # With one horizon, the threads are free to share out its estimates.
        shared = len(self.study.times) == 1
        found = (
            self.analysis.each(of_batch, len(rows)) if shared else map(of_batch, range(len(rows)))
        )
        return np.asarray(np.concatenate(list(found)) * correction(cohort))

    def _remark(self, fit: Fitted, *own: str) -> str:
        cohort, notes = self.study.cohort, [*own, *fit.notes]
        if cohort.has_competing and cohort.status.all():
            notes.append(_UNCENSORED)
        if self.analysis.holds_g_fixed(fit):
            notes.append(_G_FIXED)
        if self.spec.inference and corrections.few_clusters(self.study):
            text = "few clusters: with {count}, the errors are rough"
            notes.append(Message("few_clusters", text, count=cohort.units))
        return joined(notes)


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
