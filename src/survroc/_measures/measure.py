"""What the engine asks of a measure, and how values are stacked and combined."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.types import Floats
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._weights.study import Study
from survroc._weights.weights import Weights

# A "distance" is plain, but cannot be negative, and noise adds to it. A "difference" of two shares
# is plain within ±1, and a "gain" up to 1. "loglog" is log(−log(1 − estimate)).
Scale = Literal["logit", "loglog", "log", "plain", "distance", "difference", "gain"]
# Turns influences into rows whose inner products are the covariances of the estimates.
ByUnit = Callable[[Floats], Floats]

# Short rows are handled several at a time, as many as keep their arrays in the CPU's cache.
_VALUES_PER_BATCH = 262_144


def _not_smooth(rows: slice) -> Floats:
    raise TypeError("This value is not smooth in the weights, so only the bootstrap applies.")


@dataclass
class Value:
    """One or more estimates at one horizon, such as one for each score.

    Attributes
    ----------
    influence : callable
        For a slice of the estimates, their derivatives in each log subject weight.
    denominator : callable, optional
        For an estimate that is a share, the effective number of subjects that it is a share of.
    note, row_notes : optional
        A note on all the estimates, and one for each. Beside a NaN, the latter is its reason.
    widening : callable, optional
        For a confidence level, what the errors must be multiplied by for the lower and for the
        upper limits, shaped (estimates, 2). Only where Wald's limits would mislead.
    unseen : callable, optional
        Shaped likewise: what one more subject would take away, and add, if few may be counted.
    """

    estimate: Floats
    influence: Callable[[slice], Floats] = _not_smooth
    denominator: Callable[[int], float | None] = lambda row: None
    note: str = ""
    row_notes: Sequence[str] | None = None
    widening: Callable[[ByUnit, float], Floats] | None = None
    unseen: Callable[[], Floats] | None = None

    @classmethod
    def undefined(cls, count: int, size: int, reason: str) -> "Value":
        """`count` estimates that `size` subjects cannot give."""
        blank = np.full(count, np.nan)
        return cls(blank, lambda rows: np.tile(blank[rows, None], size), row_notes=[reason] * count)


class Measure:
    """A formula in the weights of cases and controls. It defines either `of_one` or `at`.

    Attributes
    ----------
    label : str
    scale : str
        Where its limits are symmetric.
    rests_on : mapping
        For any `measures` that need only the cases or only the controls, whether they need each.
    undefined : Message
        Explains a NaN at a horizon that has cases and controls.
    compares_scores : bool
        Whether it ranks cases against controls, and so works within folds and strata.
    judges_scores : bool
        False for a property of the outcomes alone, which `folds` leave as it is.
    against_first : bool
        Whether its rows set each later score against the first, and so get the notes of both.
    chance : float, optional
        The value for a score that knows nothing.
    """

    label: str
    scale: Scale = "logit"
    rests_on: ClassVar[Mapping[str, tuple[bool, bool]]] = {}
    undefined: str = Message(
        "extreme_weights", "undefined: the weights are too extreme; use an earlier horizon"
    )
    compares_scores = judges_scores = True
    needs_cases = needs_controls = True
    against_first = False
    chance: float | None = None

    def of_one(self, score: Scores, weights: Weights) -> Value:
        raise NotImplementedError

    def at(self, scores: Scores, weights: Weights) -> Value:
        return stack([self.of_one(score, weights.of(k)) for k, score in enumerate(scores.each)])

    @property
    def measures(self) -> Mapping[Any, Scale]:
        """If each score has several estimates, their names and their scales."""
        return {}

    def rows(self, names: Sequence[str]) -> dict[str, Factor]:
        """The labels of the estimates that `at` gives for these scores."""
        if self.measures:
            return rows_for_each(names, measure=list(self.measures))
        return {"score": Factor.distinct(names)}

    def weigh(self, weights: Weights) -> Weights:
        """The weights that `at` is given."""
        return weights

    def at_every_horizon(self, study: Study) -> Floats | None:
        """The estimates alone, if there is a faster way than one horizon at a time."""
        return None

    def caution(self, study: Study, h: int, weights: Weights) -> str:
        """A sign that the scores are not what this measure takes them for."""
        return ""


def rows_for_each(names: Sequence[str], **inner: Sequence[object]) -> dict[str, Factor]:
    """Labels for every combination of a score and the inner labels. The last varies fastest."""
    levels = {"score": names, **inner}
    codes = np.indices([len(each) for each in levels.values()]).reshape(len(levels), -1)
    return {name: Factor(own, levels[name]) for name, own in zip(levels, codes, strict=True)}


def batches(rows: int, length: int, values: int = _VALUES_PER_BATCH) -> Iterator[slice]:
    step = max(1, values // length)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def stack(values: Sequence[Value]) -> Value:
    """The estimates of several values, one after another."""
    if len(values) == 1:
        return values[0]
    starts = np.cumsum([0, *(len(value.estimate) for value in values)])

    def piece_of(row: int) -> int:
        return int(starts.searchsorted(row, "right")) - 1

    def influence(rows: slice) -> Floats:
        pieces = []
        for p in range(piece_of(rows.start), piece_of(rows.stop - 1) + 1):
            start, stop = max(rows.start, starts[p]), min(rows.stop, starts[p + 1])
            pieces.append(values[p].influence(slice(start - starts[p], stop - starts[p])))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def denominator(row: int) -> float | None:
        return values[piece_of(row)].denominator(row - starts[piece_of(row)])

    def sides(name: str, neutral: float) -> Callable[..., Floats] | None:
        def of_one(value: Value, *arguments: object) -> Floats:
            own = getattr(value, name)
            return own(*arguments) if own else np.full((len(value.estimate), 2), neutral)

        if not any(getattr(value, name) for value in values):
            return None
        return lambda *arguments: np.concatenate([of_one(value, *arguments) for value in values])

    estimate = np.concatenate([value.estimate for value in values])
    notes = None
    if any(value.row_notes for value in values):
        notes = [note for each in values for note in each.row_notes or [""] * len(each.estimate)]
    note, widening = joined(value.note for value in values), sides("widening", 1.0)
    return Value(estimate, influence, denominator, note, notes, widening, sides("unseen", 0.0))


class Combined:
    """One value from those of the parts within which subjects are compared.

    Within a fold, `within` strata count in proportion to their sizes. The folds then count equally.
    Parts are combined before the way back through the censoring model, so a thousand cost as one.
    Arrays are shaped (estimates, parts). A part whose value is NaN is left out.

    Attributes
    ----------
    estimate : ndarray
        One for each row.
    d_value, d_size : ndarray
        The derivatives of the estimate in each part's value and size.
    of_fold : ndarray
        The value of each part's fold.
    """

    def __init__(self, values: Floats, sizes: Floats, weights: Weights) -> None:
        cohort = self._cohort = weights.cohort
        self.note, self._weight = "", weights.fit.weight
        if not cohort.parts:
            self.estimate, self.of_fold = values[:, 0], values
            self.d_value, self.d_size = np.ones(values.shape), np.zeros(values.shape)
            return
        fold, defined = cohort.fold_of_part, ~np.isnan(values)
        first_of_fold = np.flatnonzero(np.diff(fold, prepend=-1))
        values, size = np.where(defined, values, 0), np.where(defined, sizes, 0)
        fold_size = np.add.reduceat(size, first_of_fold, axis=1)
        counts = (fold_size > 0) * 1.0
        fold_size[fold_size == 0] = 1
        by_fold = np.add.reduceat(values * size, first_of_fold, axis=1) / fold_size

        if cohort.folds and cohort.cluster:
            # A fold's own influences sum to 0, which would hide how its clusters differ from those
            # of other folds. So its share, equal in the sample itself, moves with its weight.
            now = np.bincount(cohort.folds.codes, self._weight)
            counts *= np.nan_to_num(now / np.bincount(cohort.folds.codes, cohort.weight))
        total = counts.sum(axis=1, keepdims=True)
        self.estimate = (counts * by_fold).sum(axis=1) / total[:, 0]
        share = counts / total
        if cohort.folds and cohort.cluster:
            self._d_fold_weight = np.nan_to_num(share * (by_fold - self.estimate[:, None]) / now)

        per_size, self.of_fold = (share / fold_size)[:, fold], by_fold[:, fold]
        self.d_value, self.d_size = per_size * size, per_size * (values - self.of_fold) * defined
        self.note = self._left_out(counts.any(axis=0), (sizes > 0).any(axis=0), defined.any(axis=0))

    def value(self, within_folds: Callable[[slice], Floats]) -> Value:
        """Given the influences with the folds' shares held fixed, this adds those through them."""

        def influence(rows: slice) -> Floats:
            own, folds = within_folds(rows), self._cohort.folds
            if folds and self._cohort.cluster:
                own += self._d_fold_weight[rows][:, folds.codes] * self._weight
            return own

        return Value(self.estimate, influence, note=self.note)

    def _left_out(self, fold_used: Any, has_size: Any, used: Any) -> str:
        notes = []
        if self._cohort.folds and not fold_used.all():
            text = "{count} of {folds} folds left out for lack of cases or controls"
            empty = int(np.count_nonzero(fold_used == 0))
            notes.append(Message("folds_left_out", text, count=empty, folds=len(fold_used)))
        if self._cohort.within and (lost := int(np.count_nonzero(has_size > used))):
            text = "{count:,} of {strata:,} strata left out, as they have cases but no controls"
            notes.append(Message("strata_left_out", text, count=lost, strata=len(used)))
        return joined(notes)
