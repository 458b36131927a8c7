"""Labelled estimates with their errors, and the limits and tests that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.types import Array, Floats, boxed
from survroc._data.factor import Factor
from survroc._inference import corrections, scales
from survroc._inference.analysis import Analysis
from survroc._inference.corrections import Correction
from survroc._inference.distributions import Student
from survroc._inference.sampling import Sampling, sparse_slopes

# Errors and differences below this are rounding.
ROUNDING = 1e-13
# A correction that changes an error by less than this share is not named.
_NEGLIGIBLE = 1e-3

_NO_VARIATION = Message(
    "no_variation", "the standard error is 0, as no subject moves this estimate"
)
_BINOMIAL = Message("binomial_limits", "the standard error is 0, so the limits are binomial")
_NO_ERROR = Message("no_error", "no standard error exists")
# The arrays of a `Ledger` that are shaped (rows, horizons), and their values without an estimate.
BLANK = {
    "estimate": np.nan,
    "se": np.nan,
    "denominator": np.nan,
    "freedom": np.inf,
    "applied": 0,
    "n_cases": 0,
    "n_controls": 0,
}


@dataclass(frozen=True)
class Ledger:
    """The engine's table of estimates. Arrays are shaped (rows, horizons).

    Attributes
    ----------
    labels : dict of Factor
        What each row is: its score, and its group, landmark, threshold and so on.
    scale : ndarray
        For each row, where its limits are symmetric: see `scales`.
    se : ndarray
        It holds every correction but Student's t and the binomial limits.
    denominator : ndarray
        The effective number of observations behind an estimate of exactly 0 or 1.
    freedom : ndarray
        That of Student's t, which (estimate − truth) / se follows.
    applied : ndarray
        The corrections that `se` holds, as a union of `Correction`s.
    lean : ndarray, optional
        The errors that the lower and the upper limit use, over `se`, along a last axis.
    unseen : ndarray, optional
        What one more subject would take away, and add, for estimates that may rest on very few.
    sampling : Sampling, optional
        None without inference, and for estimates that are pooled from `members`.
    members, pool
        The ledgers of imputations or repeats, and the rule that made this one from them.
    """

    analysis: Analysis
    labels: dict[str, Factor]
    times: Floats
    scale: Array
    estimate: Floats
    se: Floats
    note: Array
    n_cases: Array
    n_controls: Array
    # A single value stands for every entry.
    denominator: Any = BLANK["denominator"]
    freedom: Any = BLANK["freedom"]
    applied: Any = BLANK["applied"]
    lean: Floats | None = None
    unseen: Floats | None = None
    sampling: Sampling | None = None
    members: tuple["Ledger", ...] = ()
    pool: Callable[[list["Ledger"]], "Ledger"] | None = None

    def __post_init__(self) -> None:
        for name, kind in (("denominator", float), ("freedom", float), ("applied", int)):
            if getattr(value := getattr(self, name), "shape", ()) != self.se.shape:
                object.__setattr__(self, name, np.full(self.se.shape, value, kind))
        # A ratio can be tiny, and its error with it.
        self.se[self.se < ROUNDING * np.where(self.scale[:, None] == "log", self.estimate, 1)] = 0
        self.se[~np.isfinite(self.estimate + self.se)] = np.nan

    @property
    def level(self) -> float:
        return self.analysis.spec.level

    @property
    def student(self) -> Student:
        return Student(self.freedom)

    @property
    def quantile(self) -> Floats:
        """The multiple of the error that pointwise limits reach."""
        return np.maximum(self.student.quantile((1 - self.level) / 2), ROUNDING)

    @property
    def at_end(self) -> Array:
        """Which entries are shares of exactly 0 or 1."""
        at_end = (self.estimate == 0) | (self.estimate == 1)
        return np.asarray(scales.is_share(self.scale)[:, None] & at_end)

    def derive(self, step: Callable[["Ledger"], "Ledger"]) -> "Ledger":
        """Take a step, such as to contrasts, in each member and pool again."""
        return self.pool([each.derive(step) for each in self.members]) if self.pool else step(self)

    def take(self, rows: Array, drop: tuple[str, ...] = ()) -> "Ledger":
        """Some of the rows, without the labels in `drop`."""

        def of_one(of: Ledger) -> Ledger:
            sampling, horizons = of.sampling, len(of.times)
            if sampling:
                old = (rows[:, None] * horizons + np.arange(horizons)).ravel()
                shape = len(old), of.estimate.size
                picks = sparse_slopes(np.arange(len(old)), old, np.ones(len(old)), shape)
                sampling = sampling.then(picks)
            labels = {name: each.take(rows) for name, each in of.labels.items() if name not in drop}
            names = (*BLANK, "note", "scale", "lean", "unseen")
            fields = {n: getattr(of, n)[rows] for n in names if getattr(of, n) is not None}
            return replace(of, labels=labels, sampling=sampling, **fields)

        return self.derive(of_one)

    def rows_by(self, *varying: str) -> Factor:
        """The sets of rows that differ in these labels alone, numbered as they first appear."""
        key = np.zeros(len(self.estimate), np.intp)
        for name, label in self.labels.items():
            if name not in varying:
                key = key * label.count + label.codes
        _, first, codes = np.unique(key, return_index=True, return_inverse=True)
        return Factor(first.argsort().argsort()[codes], np.sort(first).tolist())

    @np.errstate(all="ignore")
    def stretched(self, sides: Floats, correction: Any = 0, *, draws: bool = True) -> "Ledger":
        """With these errors below and above each estimate. Their mean becomes `se`.

        The `draws` are scaled to match, so that what is derived from this ledger follows.
        """
        se, sampling = (sides[..., 0] + sides[..., 1]) / 2, self.sampling
        lean = sides / se[..., None]
        lean[np.isnan(lean)] = 1
        changed = np.abs(sides - self.se[..., None]) > _NEGLIGIBLE * se[..., None]
        applied = self.applied | (changed[..., 0] | changed[..., 1]) * correction
        if sampling and draws:
            factor = se / self.se
            factor[~np.isfinite(factor)] = 1
            sampling = sampling.scaled(factor)
        uneven = None if (lean == 1).all() else lean
        return replace(self, se=se, lean=uneven, applied=applied, sampling=sampling)

    def allowing_for(self, unseen: Floats) -> "Ledger":
        """With room for unseen subjects. Draws stay, as a difference has unseen ones of its own."""
        sides = corrections.sides_with_unseen(self.se, unseen, self.quantile)
        wider = self.stretched(sides, Correction.UNSEEN_SUBJECTS, draws=False)
        return replace(wider, unseen=unseen)

    @np.errstate(all="ignore")
    def sides(self) -> Floats:
        """The errors that the lower and the upper limit use, along a last axis."""
        sides = self.se[..., None] * (np.ones(2) if self.lean is None else self.lean)
        if (at_end := self.at_end & ~np.isnan(self.se)).any():
            reach = corrections.binomial_reach(self.denominator[at_end], self.level)
            inwards = self.estimate[at_end, None] == [1, 0]
            sides[at_end] = (reach / self.quantile[at_end])[:, None] * inwards
        return sides

    @np.errstate(all="ignore")
    def limits(self, tail: Floats | None = None) -> tuple[Floats, Floats]:
        """Wald limits on each row's scale. `tail` replaces the chance of passing each limit."""
        estimate = self.estimate
        if np.isnan(self.se).all():
            return self.se.copy(), self.se.copy()
        # The scale of a share ends at 0 and 1. A Brier score can even pass 1, as weights from a
        # model need not sum to the number of subjects.
        off_scale = scales.is_share(self.scale)[:, None] & ((estimate <= 0) | (estimate >= 1))
        quantile = self.quantile
        if tail is not None:
            quantile = np.where(off_scale, quantile, self.student.quantile(tail))
        value, slope = scales.to_scale(estimate, self.scale)

        def limit(reach: Floats) -> Floats:
            on_scale = scales.from_scale(value + reach / slope, self.scale)
            return np.where(off_scale | (reach / slope == 0), estimate + reach, on_scale)

        below, above = self.sides().transpose(2, 0, 1) * quantile
        lower, upper = limit(-below), limit(above)
        if self.members:
            # A mean of shares that are mostly 0 or 1 lies so near that end that its logit's limits
            # would span everything. There it keeps within the limits of its members.
            at_end = np.isin([each.estimate for each in self.members], (0, 1)).any(axis=0)
            unstable = at_end & (self.se > slope) & scales.is_share(self.scale)[:, None]
            if unstable.any():
                own = np.array([each.limits(tail) for each in self.members])
                lower = np.where(unstable, own[:, 0].min(axis=0), lower)
                upper = np.where(unstable, own[:, 1].max(axis=0), upper)
        return lower, upper

    def limits_of_interpolated(self) -> tuple[Floats, Floats]:
        """Limits for shares that can fall between the values that whole observations give.

        Within one observation of 0 or 1 the logit is unstable, so it is taken at that distance.
        """
        one = 1 / np.maximum(self.denominator, 2)
        estimate = self.estimate
        centre = np.where((estimate > 0) & (estimate < 1), estimate.clip(one, 1 - one), estimate)
        se = np.where(centre == estimate, self.se, np.maximum(self.se, one))
        lower, upper = replace(self, estimate=centre, se=se).limits()
        return np.minimum(lower, estimate), np.maximum(upper, estimate)

    @np.errstate(all="ignore")
    def p_value(self) -> Floats:
        """The two-sided Wald test of 0. Without variation, only an exact 0 can be judged."""
        se = self.se
        if self.lean is not None:
            se = se * np.where(self.estimate > 0, self.lean[..., 0], self.lean[..., 1])
        p = self.student.two_sided(self.estimate / se)
        return np.where(se == 0, np.where(self.estimate == 0, 1, np.nan), p)

    def notes(self) -> Array:
        """`note`, and what there is to say about the error."""
        notes = self.note.copy()
        if self.analysis.spec.inference is None or (self.se > 0).all():
            return notes
        add_note(notes, (self.se == 0) & ~self.at_end, _NO_VARIATION)
        add_note(notes, (self.se == 0) & self.at_end, _BINOMIAL)
        add_note(notes, np.isnan(self.se) & ~np.isnan(self.estimate), _NO_ERROR)
        return notes

    def corrections(self) -> list[str]:
        """Those that acted on any of these limits, each as a phrase to follow "Intervals used"."""
        applied = self.applied | (self.freedom < np.inf) * Correction.STUDENT
        applied |= self.at_end * Correction.BINOMIAL
        used = np.bitwise_or.reduce(applied[~np.isnan(self.se)])
        return [phrase for name, phrase in corrections.PHRASES.items() if used & name]


def add_note(notes: Array, where: Any, note: str | Array) -> None:
    """Append a note, or each of an array of them, in place."""
    if not np.count_nonzero(where):
        return
    known: dict[tuple[str, str], str] = {}

    def append(old: str, new: str) -> str:
        if (old, new) not in known:
            known[old, new] = joined((old, new))
        return known[old, new]

    added = np.broadcast_to(boxed(note) if isinstance(note, str) else note, notes.shape)
    notes[where] = np.frompyfunc(append, 2, 1)(notes[where], added[where])
