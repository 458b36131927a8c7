"""What the engine asks of a censoring model: weights, and the way back from them to subjects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from survroc._base.compiled import kernel
from survroc._base.messages import Message
from survroc._base.types import Array, Floats, Rows, lazy, shallow_copy
from survroc._data.cohort import Cohort
from survroc._data.factor import Factor
from survroc._data.scores import Scores
from survroc._data.subjects import Subjects
from survroc._data.surv import CENSORED, EVENT

# docs/diagnostics.md gives the reason for this threshold.
NEAR_ZERO = 0.05
NO_DELAYED_ENTRY = Message(
    "censoring_with_entry",
    "This {@censoring} model does not allow for delayed entry. Leave it out: the default does, "
    "overall or within {@strata}.",
)
_NO_LANDMARKS = Message(
    "censoring_with_landmarks",
    "This {@censoring} model counts from time 0, so it cannot start at {@landmarks}. "
    "Use the default, Kaplan–Meier or a Cox model, which are fitted at each landmark.",
)


class Spans(NamedTuple):
    """Where a horizon's subjects lie in time order, so that sums can skip the rest.

    Cases lie from `first_case` up to `stop`, and non-cases from `start` on. The `horizon` falls at
    `split`.
    """

    start: int
    split: int
    stop: int
    horizon: float
    first_case: int = 0

    def apart(self, d_case: Floats, d_non_case: Floats) -> Floats:
        """The derivatives in the weights at exit, and in those at the horizon, with 0 elsewhere."""
        d_exit, d_later = both = np.zeros((2, *d_case.shape))
        d_exit[:, : self.stop] = d_case[:, : self.stop]
        d_exit[:, self.start : self.split] += d_non_case[:, self.start : self.split]
        d_later[:, self.split :] = d_non_case[:, self.split :]
        return both


class Steps(NamedTuple):
    """One score's weights at all times, for models under which whole groups share a multiplier.

    Each step (a row, or a step of the cohort's timeline) belongs to a `group`. It multiplies by
    `jump` the weights of that group, and of as many groups `below` and `above` it. Stratum s has
    the groups from `first[s]` up to `first[s + 1]`. Each `per_range` of them make up one range of
    the score, in rising order.
    """

    group: Rows
    jump: Floats
    below: Array
    above: Array
    first: Array
    per_range: int = 1

    @classmethod
    def of_strata(cls, jump: Floats, strata: Factor | None = None) -> "Steps":
        group = strata.codes.astype(np.uint32) if strata else np.zeros(len(jump), np.uint32)
        none = np.zeros(len(jump), np.uint16)
        return cls(group, jump, none, none, np.arange(strata.count + 1 if strata else 2))


class Tiers(NamedTuple):
    """For the sweep: a *tier* is a range of the score whose controls share one G at each horizon.

    Tier t of score k is `order[k, edges[k, t]:edges[k, t + 1]]`, and has `observed[k, h, t]`.
    `tier` is each subject's, or None if there is only one.
    """

    edges: Array
    observed: Floats
    tier: Rows | None

    @classmethod
    def single(cls, size: int, observed: Floats) -> "Tiers":
        """All subjects share G, which is `observed` at the horizons."""
        return cls(np.array([[0, size]]), observed[None, :, None], None)


class Fitted(ABC):
    """The weights of one cohort's subjects, in time order.

    Arrays of weights are shaped (1, subjects) if all scores share them, or else (scores, subjects).
    Every fit must declare `marginal`, `fixed` and `refitted`.

    Attributes
    ----------
    at_exit : ndarray
        The weight with which each event counts. Censored subjects have 0.
    marginal : bool
        Whether all subjects share one chance of being observed.
    fixed : bool
        Whether `influence` leaves out the estimation of the weights.
    refitted : bool
        Whether a bootstrap replicate estimates them again.
    notes : tuple of Message
        What every result that uses this fit must tell its reader.
    split_by : dict
        For each score whose groups are split, the other scores that split them, which are none if
        covariates alone do. Scores go by their places among all those of the call.
    """

    cohort: Cohort
    weight: Floats
    at_exit: Floats
    description: str
    marginal: bool
    fixed: bool
    refitted: bool
    notes: tuple[Message, ...] = ()
    split_by: Mapping[int, list[int]] = {}

    @abstractmethod
    def at_risk(self, horizon: float) -> Floats:
        """The weight of each subject who is at risk just after the horizon, and 0 for the rest."""

    @abstractmethod
    def observed(self, horizon: float) -> Floats:
        """G(horizon), shaped like the weights. A single column stands for all subjects."""

    def influence(self, d_case: Floats, d_non_case: Floats, spans: Spans) -> Floats:
        """Carry derivatives in log weights back to log subject weights.

        Each row is one estimate. Cases, and non-cases before the split, have their `at_exit`
        weights, and later non-cases their `at_risk` weights. Values outside a span are not read.
        """
        if self.moves_with_weights:
            raise NotImplementedError("A fit that is not `fixed` must give its own `influence`.")
        total = np.zeros(d_case.shape)
        total[:, : spans.stop] = d_case[:, : spans.stop]
        total[:, spans.start :] += d_non_case[:, spans.start :]
        return total

    @property
    def moves_with_weights(self) -> bool:
        """Whether one subject's weight acts on the weights of others."""
        return not self.fixed

    @property
    def follows_entry(self) -> bool:
        """Whether entry is estimated within any score's groups."""
        return False

    def of(self, scores: slice) -> Self:
        """The weights of some of the scores. Where each has its own, every matrix of the fit must
        have a row for each score."""
        if len(self.at_exit) <= max(1, scores.stop - scores.start):
            return self
        matrices = {name: each for name, each in vars(self).items() if getattr(each, "ndim", 0) > 1}
        return shallow_copy(self, **{name: each[scores] for name, each in matrices.items()})

    def steps(self) -> Steps | None:
        """For a single score. None if the weights cannot be put that way."""
        return None

    def through_steps(self, d_jump: Floats) -> Floats:
        """Carry derivatives in the log jumps of `steps` back to the log weights of the steps."""
        raise NotImplementedError("A fit that has `steps` and is not `fixed` must give this.")

    def tiers(self, horizons: Floats, splits: Array) -> Tiers | None:
        """For ascending horizons, which fall at `splits`. None if the weights do not allow it."""
        return None

    def positivity(self, horizons: Floats) -> Floats:
        """Four shares at each ascending horizon, shaped (4, 1 or scores, horizons): of the subjects
        whose G is near 0, of those whose G is exactly 0, of all weight that has passed to subjects
        with other scores, and of the variance that errors miss."""
        shares = np.zeros((4, len(self.at_exit), len(horizons)))
        if tiers := self.tiers(horizons, self.cohort.time.searchsorted(horizons, "right")):
            shares[0], shares[1] = tiers.observed[..., 0] < NEAR_ZERO, tiers.observed[..., 0] == 0
            return shares
        for h, horizon in enumerate(horizons.tolist()):
            observed = self.observed(horizon)
            if observed.shape[1] > 1 and not self.weight.all():
                observed = observed[:, self.weight > 0]
            for share, rare in zip(shares, (observed < NEAR_ZERO, observed == 0), strict=False):
                share[:, h] = [np.count_nonzero(row) / len(row) for row in rare]
        return shares

    def gap_before(self, horizon: float) -> Message | None:
        """Why there are no weights at this horizon, although there are subjects."""
        return None

    @lazy
    def events(self) -> Floats:
        """`at_exit` for the event of interest alone."""
        if not self.cohort.has_competing:
            return self.at_exit
        return np.where(self.cohort.status == EVENT, self.at_exit, 0)

    @lazy
    def competing(self) -> Floats:
        return np.where(self.cohort.status == EVENT, 0, self.at_exit)

    @lazy
    def censored_from(self) -> float:
        """The time at which censoring ends all follow-up, or infinity if an event does."""
        cohort = self.cohort
        last = cohort.size - 1
        if self.weight[last] == 0:
            last -= int((self.weight[::-1] > 0).argmax())
        return float(cohort.time[last]) if cohort.status[last] == CENSORED else np.inf


class InverseChance(Fitted):
    """Weights w / G, from a G that all scores share.

    A subclass sets `observed_at_exit`, which is G(U− | Z), and gives `observed`.
    """

    observed_at_exit: Floats

    def under(self, scores: Scores, weight: Floats) -> Self:
        """The `Fitter` of a G that depends on neither the scores nor the subject weights."""
        return shallow_copy(self, weight=weight)

    @lazy
    def at_exit(self) -> Floats:
        out = np.empty((1, self.cohort.size))
        _weigh_events(self.cohort.status, self.weight, self.observed_at_exit, out[0])
        return out

    def at_risk(self, horizon: float) -> Floats:
        out = np.zeros((1, self.cohort.size))
        _weigh_later(self.weight, self.observed(horizon)[0], self.cohort.split(horizon), out[0])
        if self.fixed:  # A G from elsewhere may drop at the time when this follow-up closes.
            rows = self.cohort.closing_at(horizon)
            _weigh_later(self.weight[rows], self.observed_at_exit[rows], 0, out[0, rows])
        return out


@kernel
def _weigh_events(status: Array, weight: Floats, observed: Floats, out: Floats) -> None:
    """A subject without weight keeps 0 even where G is 0."""
    for i in range(len(status)):
        ipcw = weight[i] / observed[i]
        out[i] = ipcw if (status[i] != CENSORED) & (weight[i] > 0) else 0.0


@kernel
def _weigh_later(weight: Floats, observed: Floats, split: int, out: Floats) -> None:
    """One value of G may stand for all rows."""
    step = 1 if len(observed) > 1 else 0
    for i in range(split, len(weight)):
        ipcw = weight[i] / observed[i * step]
        out[i] = ipcw if weight[i] > 0 else 0.0


# Fits the weights of a cohort, given its scores and subject weights.
Fitter = Callable[[Scores, Floats], Fitted]


class Traits(NamedTuple):
    """What a censoring model does. The rest of the package asks this, and never the model's class.

    No field has a default, because a wrong one would give wrong figures in silence.

    Attributes
    ----------
    scores : {"ignored", "each", "together"}
        Whether the weights ignore the scores, each score has weights of its own, or one model holds
        all the scores. Unless they are ignored, a score for each horizon gets a fit for each.
    method : {"product limit", "regression", "trained", "given"}
        Kaplan–Meier curves of these subjects, overall or in groups; a regression on them, which
        holds subjects × covariates; a model fitted on other subjects, which needs the scores that
        it had there; or weights that the package does not estimate.
    columns : bool
        Whether the model holds a value for each subject, and so suits only those subjects.
    landmarks, delayed_entry : bool
        Whether it allows for them. If not, they are refused.
    any_time : bool
        Whether it gives G at any time, and not at the horizons alone.
    """

    scores: Literal["ignored", "each", "together"]
    method: Literal["product limit", "regression", "trained", "given"]
    columns: bool
    landmarks: bool
    delayed_entry: bool
    any_time: bool

    @property
    def uses_scores(self) -> bool:
        return self.scores != "ignored"


class Censoring(ABC):
    """A censoring model as the user specifies it. It keeps each argument `name` as `_name`."""

    _strata: Any = None

    @property
    @abstractmethod
    def _traits(self) -> Traits: ...

    def __repr__(self) -> str:
        shown = []
        for name, parameter in signature(type(self)).parameters.items():
            value = getattr(self, f"_{name}", parameter.default)
            # Columns are long, and may hold subjects' data.
            if hasattr(value, "__len__") and not hasattr(value, "fit"):
                shown.append(f"{name}=<{type(value).__name__}>")
            elif value != parameter.default:
                shown.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def _adapted(self) -> str:
        """What the fits of a model that was read have changed for these data, in any cell."""
        return ""

    def _alone(self, past_horizons: bool = True) -> Self:
        """The model for a scan, in which a marker with weights of its own ignores the others.

        `past_horizons` says whether any weight is read after the last horizon.
        """
        return self

    def _read(self, subjects: Subjects) -> Self:
        """A copy whose columns are checked, once for all cells. `_strata` becomes a `Factor`."""
        entry = subjects.surv.entry
        if subjects.landmarks is not None:  # Everyone that a landmark takes has entered by then.
            if not self._traits.landmarks:
                raise ValueError(_NO_LANDMARKS)
        elif entry is not None and entry.any() and not self._traits.delayed_entry:
            raise ValueError(NO_DELAYED_ENTRY)
        return shallow_copy(self, _strata=subjects.factor(self._strata, "strata"))

    @abstractmethod
    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        """Put the model's columns in the cohort's order, once for all its fits."""


def within_strata(count: int) -> str:
    return f" within {count:,} strata" if count > 1 else ""


class Unweighted(Censoring):
    """G = 1 throughout, as Harrell's concordance has it."""

    _traits = Traits(
        "ignored", "given", columns=False, landmarks=True, delayed_entry=True, any_time=True
    )

    def _bind(self, cohort: Cohort, times: Floats) -> Fitter:
        return _EveryoneObserved(cohort).under


class _EveryoneObserved(InverseChance):
    description = "none"
    marginal = refitted = True
    fixed = moves_with_weights = False

    def __init__(self, cohort: Cohort) -> None:
        self.cohort, self.observed_at_exit = cohort, np.ones(cohort.size)

    def observed(self, horizon: float) -> Floats:
        return np.ones((1, 1))

    def steps(self) -> Steps:
        late = self.cohort.entry is not None
        return Steps.of_strata(
            np.ones(len(self.cohort.timeline.row)) if late else self.observed_at_exit
        )
