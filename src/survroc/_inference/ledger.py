"""Labelled estimates with their errors, and the limits and tests that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.types import Array, Floats, boxed
from survroc._data.factor import Factor
from survroc._inference.freedom import Student
from survroc._inference.sampling import Sampling, sparse_slopes

if TYPE_CHECKING:
    from survroc._inference.analysis import Analysis

# Errors and differences below this are rounding.
ROUNDING = 1e-13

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
    "stretch": 1.0,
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
        For each row, where its limits are symmetric: "logit", "log", "plain", "distance", or
        "loglog" for log(−log(1 − estimate)).
    denominator : ndarray
        The effective number of observations behind an estimate of exactly 0 or 1.
    freedom, stretch : ndarray
        (estimate − truth) / se is `stretch` times Student's t.
    skew : ndarray, optional
        How fast the variance grows as the truth moves below, and above, the estimate: at a
        distance d it is se² + skew × d. It has a last axis for the two sides.
    sampling : Sampling, optional
        None without inference, and for estimates that are pooled from `members`.
    members, pool
        The ledgers of imputations or repeats, and the rule that made this one from them.
    """

    analysis: "Analysis"
    labels: dict[str, Factor]
    times: Floats
    scale: Array
    estimate: Floats
    se: Floats
    denominator: Floats
    note: Array
    n_cases: Array
    n_controls: Array
    freedom: Floats
    stretch: Floats
    skew: Floats | None = None
    sampling: Sampling | None = None
    members: tuple["Ledger", ...] = ()
    pool: Callable[[list["Ledger"]], "Ledger"] | None = None

    def __post_init__(self) -> None:
        self.se[self.se < ROUNDING] = 0
        self.se[~np.isfinite(self.estimate + self.se)] = np.nan

    @property
    def level(self) -> float:
        return self.analysis.spec.level

    @property
    def student(self) -> Student:
        return Student(self.freedom, self.stretch)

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
            fields = {name: getattr(of, name)[rows] for name in (*BLANK, "note", "scale")}
            skew = None if of.skew is None else of.skew[rows]
            return replace(of, labels=labels, skew=skew, sampling=sampling, **fields)

        return self.derive(of_one)

    def rows_by(self, *varying: str) -> Factor:
        """The sets of rows that differ in these labels alone, numbered as they first appear."""
        key = np.zeros(len(self.estimate), np.intp)
        for name, label in self.labels.items():
            if name not in varying:
                key = key * label.count + label.codes
        _, first, codes = np.unique(key, return_index=True, return_inverse=True)
        return Factor(first.argsort().argsort()[codes], np.sort(first).tolist())

    def reach(self, tail: Floats | None = None) -> tuple[Floats, Floats]:
        """The d below and the d above the estimate that solve d² = quantile² (se² + skew × d)."""
        quantile = self.student.quantile((1 - self.level) / 2 if tail is None else tail)
        wald = self.se * quantile
        if self.skew is None:
            return wald, wald
        half = np.moveaxis(self.skew, -1, 0) * quantile**2 / 2
        below, above = half + np.hypot(half, wald)
        return below, above

    @np.errstate(all="ignore")
    def limits(self, tail: Floats | None = None) -> tuple[Floats, Floats]:
        """Wald limits on each row's scale. `tail` replaces the chance of passing each limit."""
        estimate, usual = self.estimate, (1 - self.level) / 2
        if np.count_nonzero(np.isnan(self.se)) == self.se.size:
            return self.se.copy(), self.se.copy()
        below, above = self.reach(tail)
        lower, upper = estimate - below, estimate + above
        log, logit = (self.scale[:, None] == name for name in ("log", "logit"))
        if log.any():
            lower = np.where(log, estimate / np.exp(below / estimate), lower)
            upper = np.where(log, estimate * np.exp(above / estimate), upper)
        if (loglog := self.scale == "loglog").any():
            hazard = -np.log1p(-estimate[loglog])
            slope = hazard * (1 - estimate[loglog])
            lower[loglog] = -np.expm1(-hazard / np.exp(below[loglog] / slope))
            upper[loglog] = -np.expm1(-hazard * np.exp(above[loglog] / slope))
        if self.skew is not None:
            distance = self.scale == "distance"
            lower[distance], upper[distance] = lower[distance].clip(0), upper[distance].clip(0, 1)
        # A Brier score can pass 1, as weights from a model need not sum to the number of subjects.
        logit, rest = logit & ~(estimate > 1), 1 - estimate
        fall, rise = np.exp(below / (estimate * rest)), np.exp(above / (estimate * rest))
        lower = np.where(logit, estimate / (estimate + rest * fall), lower)
        upper = np.where(logit, estimate / (estimate + rest / rise), upper)
        at_end = self._at_end & ~np.isnan(self.se)
        if at_end.any():  # The scale ends at infinity, so use the binomial limit for all or none.
            bound, whole = usual ** (1 / self.denominator[at_end]), estimate[at_end] == 1
            lower[at_end], upper[at_end] = bound * whole, np.where(whole, 1, 1 - bound)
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
        if self.skew is not None:
            toward_zero = np.where(self.estimate > 0, self.skew[..., 0], self.skew[..., 1])
            se = np.sqrt(np.maximum(se**2 + toward_zero * np.abs(self.estimate), (1e-3 * se) ** 2))
        p = self.student.two_sided(self.estimate / se)
        return np.where(se == 0, np.where(self.estimate == 0, 1, np.nan), p)

    def notes(self) -> Array:
        """`note`, and what there is to say about the error."""
        notes = self.note.copy()
        if self.analysis.spec.inference is None or (self.se > 0).all():
            return notes
        add_note(notes, (self.se == 0) & ~self._at_end, _NO_VARIATION)
        add_note(notes, (self.se == 0) & self._at_end, _BINOMIAL)
        add_note(notes, np.isnan(self.se) & ~np.isnan(self.estimate), _NO_ERROR)
        return notes

    @property
    def _at_end(self) -> Array:
        at_end = (self.estimate == 0) | (self.estimate == 1)
        return np.asarray(((self.scale == "logit") | (self.scale == "loglog"))[:, None] & at_end)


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
