"""What the engine asks of a measure."""

from abc import ABC, abstractmethod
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
# is plain within ±1. "loglog" is log(−log(1 − estimate)).
Scale = Literal["logit", "loglog", "log", "plain", "distance", "difference"]
# Turns influences into rows whose inner products are the covariances of the estimates.
ByUnit = Callable[[Floats], Floats]

# Short rows are handled several at a time, as many as keep their arrays in the CPU's cache.
_VALUES_PER_BATCH = 262_144


@dataclass(frozen=True)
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
    influence: Callable[[slice], Floats]
    denominator: Callable[[int], float | None] = lambda row: None
    note: str = ""
    row_notes: Sequence[str] | None = None
    widening: Callable[[ByUnit, float], Floats] | None = None
    unseen: Callable[[], Floats] | None = None

    @classmethod
    def undefined(cls, count: int, size: int, reason: str) -> "Value":
        """`count` estimates that `size` subjects cannot give."""

        def influence(rows: slice) -> Floats:
            return np.full((rows.stop - rows.start, size), np.nan)

        return cls(np.full(count, np.nan), influence, row_notes=[reason] * count)


class Measure(ABC):
    """A formula in the weights of cases and controls.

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

    @abstractmethod
    def at(self, scores: Scores, weights: Weights) -> Value: ...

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


class OneScoreAtATime(Measure):
    @abstractmethod
    def of_one(self, score: Scores, weights: Weights) -> Value: ...

    def at(self, scores: Scores, weights: Weights) -> Value:
        return stack([self.of_one(score, weights.of(k)) for k, score in enumerate(scores.each)])


def rows_for_each(names: Sequence[str], **inner: Sequence[object]) -> dict[str, Factor]:
    """Labels for every combination of a score and the inner labels. The last varies fastest."""
    levels = {"score": names, **inner}
    codes = np.indices([len(each) for each in levels.values()]).reshape(len(levels), -1)
    return {name: Factor(own, levels[name]) for name, own in zip(levels, codes, strict=True)}


def no_influence(rows: slice) -> Floats:
    raise TypeError("This value is not smooth in the weights, so only the bootstrap applies.")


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
