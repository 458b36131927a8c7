"""What the data can support at each horizon: counts, reasons for NaN, and cautions."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from survroc._base.compiled import kernel, summing_kernel
from survroc._base.messages import Message, joined
from survroc._base.types import Array, Flags, Floats, Rows, boxed, lazy
from survroc._hazards.censoring import NEAR_ZERO, Fitted
from survroc._weights.cases import Cases, UpToTau, Windows
from survroc._weights.study import Study
from survroc._weights.weights import Weights

# With this many cases or controls, an AUC of 0.75 has an error of 0.06, and normal limits fail.
FEW = 15
# One subject with this share of the weight makes a step of that size in the ROC curve.
LARGE_SHARE, LARGE_MULTIPLE = 0.10, 5
# Half the effective size is twice the variance.
LEAST_EFFECTIVE_SHARE = 0.5
# A Cox model gives a stray subject a G near 0 even in a sound cohort.
NEAR_ZERO_SHARE = 0.02
# With the year of enrolment as the score, the AUC's bias is about a third of this share.
CROSSING_SHARE, CROSSING_NOISE = 0.02, 1.5

# Whether a measure is undefined without cases, and without controls.
Needs = tuple[bool, bool]

_TEMPLATES = {
    "no_cases": "undefined: no cases for this horizon; use one with events",
    "past_follow_up": (
        "undefined: follow-up ends before this time, so no controls are observed; "
        "use an earlier horizon"
    ),
    "no_controls": (
        "undefined: no controls, as nobody is event-free this long; use an earlier horizon"
    ),
    "never_observed": (
        "undefined: the chance of being observed is 0 for a subject who is needed; "
        "use an earlier horizon or a simpler censoring model"
    ),
    "few_cases": "few cases: {size:,.0f}, effectively {effective:.1f}",
    "few_controls": "few controls: {size:,.0f}, effectively {effective:.1f}",
    "large_weights": (
        "large weights: {size:,.0f} {role} count as {effective:,.1f}, "
        "and one carries {share:.0%} of their weight"
    ),
    "positivity": (
        "positivity: {share:.1%} of subjects have "
        f"under a {NEAR_ZERO:.0%} chance of being observed this long"
    ),
    "crossing": (
        "positivity: some scores are hardly followed this long, so {share:.0%} of all weight has "
        "passed to subjects with other scores"
    ),
    "window": "one-sided window: it reaches past {edge}",
}


@lru_cache(maxsize=4096)
def _note(code: str, **fields: Any) -> Message:
    """Cached, since the markers of a scan mostly share their notes."""
    return Message(code, _TEMPLATES[code], **fields)


@np.errstate(all="ignore")
def effective_size(total: Floats, squares: Floats) -> Floats:
    """Kish's effective sample size, from the sum of the weights and that of their squares."""
    size = np.asarray(total * total / squares)
    return np.where(size < np.inf, size, 0.0)


class Tally(NamedTuple):
    """The positive weights of the cases, or of the controls."""

    size: Floats
    total: Floats
    squares: Floats
    largest: Floats

    @property
    def effective(self) -> Floats:
        return effective_size(self.total, self.squares)

    @property
    def largest_share(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.largest / self.total


class Support:
    """Arrays are shaped (cells, rows, horizons), and are filled in by `count` or `sweep`.

    There is one row if all scores share their weights, or else a row for each score.

    Attributes
    ----------
    cases, controls : Tally
    near_zero, zero : ndarray
        The shares of all subjects whose G(t) is near zero, and exactly zero.
    crossed : ndarray
        The share of all weight that has passed to subjects with other scores.
    unseen_variance : ndarray
        The share of the variance that errors miss, because the weights follow the data closely.
    """

    def __init__(self, shape: tuple[int, int, int], needs: Needs = (True, True)) -> None:
        self.shape, self._needs = shape, needs
        self._tallies, self._positivity = np.zeros((2, 4, *shape)), np.zeros((4, *shape))
        self.cases, self.controls = (Tally(*role) for role in self._tallies)
        self.near_zero, self.zero, self.crossed, self.unseen_variance = self._positivity
        # The numbers of subjects still followed, and of censoring strata.
        self._followed, self._strata = np.zeros((2, *shape))
        self._past_end, self._gaps = np.zeros(shape, bool), np.full(shape, "", object)
        self._asked: set[int] = set()

    @classmethod
    def at(cls, weights: Weights) -> "Support":
        support = cls((1, len(weights.early_case), 1))
        support.count(0, 0, weights)
        return support

    def ask_ahead(self, cell: int, study: Study) -> None:
        """Ask a fit that serves all the horizons about them together, where that is cheaper."""
        shared = study.one_censoring_fit and study.censoring._traits.method != "regression"
        if shared and not isinstance(study.cases, UpToTau):
            self._ask(study.fit(0), cell, study.ascending, study.times[study.ascending])
            self._asked.add(cell)

    def count(self, cell: int, h: int, weights: Weights) -> None:
        tallies, spans = np.empty((2, 4, len(weights.early_case))), weights.spans
        _tally(
            weights.early_case, weights.control, spans.first_case, spans.stop, spans.start, tallies
        )
        self._tallies[..., cell, :, h] = tallies
        if cell not in self._asked:
            self._ask(weights.fit, cell, slice(h, h + 1), np.array([weights.controls_after]))
        if isinstance(weights.cases, UpToTau) and weights.cohort.entry is not None:
            self.near_zero[cell, :, h] = 0  # It is for the first event, by when few have entered.
        if gap := weights.fit.gap_before(weights.horizon):
            self._gaps[cell, :, h] = boxed(gap)

    def sweep(self, cell: int, study: Study) -> None:
        """Count at every horizon in one pass, where the study has `tiers`."""
        assert study.tiers
        events, stops, ascending = study.nested_cases, study.splits, study.ascending
        cases, controls = tallies = np.zeros((2, 4, len(events), len(stops)))
        for k, observed in enumerate(study.tiers.observed):
            tier = np.empty(0, np.uint32) if study.tiers.tier is None else study.tiers.tier[k]
            later = Tally(*np.zeros((4, observed.shape[1])))
            _tally_swept_cases(events[k], stops, Tally(*cases[:, k]))
            _tally_swept_controls(
                study.weight, tier, observed, stops, later, Tally(*controls[:, k])
            )
        self._tallies[:, :, cell][..., ascending] = tallies
        self._ask(study.fit(0), cell, ascending, study.times[ascending])

    def _ask(self, fit: Fitted, cell: int, horizons: slice | Array, times: Floats) -> None:
        """What the censoring fit alone says of these horizons, whose `times` are ascending."""
        cohort = fit.cohort
        self._positivity[:, cell][..., horizons] = fit.positivity(times)
        self._followed[cell][:, horizons] = cohort.size - cohort.time.searchsorted(times, "right")
        self._strata[cell] = cohort.strata.count if cohort.strata else 1
        self._past_end[cell][:, horizons] = times >= fit.censored_from

    def rows_of(self, scores: Array) -> Array:
        """The row that holds each of these scores' weights."""
        return scores * (self.shape[1] > 1)

    @lazy
    def effective(self) -> Floats:
        """The effective number of cases and that of controls, along a first axis."""
        return np.array([self.cases.effective, self.controls.effective])

    @lazy
    def reasons(self) -> Array:
        """Why there is no answer, or an empty string."""
        reasons, (needs_cases, needs_controls) = np.full(self.shape, "", object), self._needs
        reasons[np.isinf(self.cases.total + self.controls.total)] = boxed(_note("never_observed"))
        reasons[needs_controls & (self.controls.size == 0)] = boxed(_note("no_controls"))
        reasons[self._past_end] = boxed(_note("past_follow_up"))
        np.copyto(reasons, self._gaps, where=self._gaps.astype(bool))
        reasons[needs_cases & (self.cases.size == 0)] = boxed(_note("no_cases"))
        return reasons

    @lazy
    def undefined(self) -> Flags:
        return np.asarray(self.reasons.astype(bool))

    def notes(self, cases: Cases) -> Array:
        """The reason for a NaN, or else the cautions that apply."""
        found: dict[tuple[int, ...], dict[str, Message]] = defaultdict(dict)
        for code, applies, fields in self._cautions(cases):
            places = (applies & ~self.undefined).nonzero()
            for place in zip(*(axis.tolist() for axis in places), strict=True):
                own = {name: values.item(place) for name, values in fields.items()}
                found[place][code] = _note(code, **own)
        notes = self.reasons.copy()
        for place, cautions in found.items():
            notes[place] = joined(cautions.values())
        return notes

    def _cautions(self, cases: Cases) -> Iterator[tuple[str, Flags, dict[str, Array]]]:
        """Each one's code, where it applies, and its fields, rounded as they are shown."""
        roles = zip(("cases", "controls"), (self.cases, self.controls), self.effective, strict=True)
        for role, group, effective in roles:
            share = group.largest_share
            sizes = {"size": group.size, "effective": effective.round(1)}
            yield f"few_{role}", (group.size > 0) & (effective < FEW - 1e-9), sizes
            large = (share > LARGE_SHARE) & (share * group.size > LARGE_MULTIPLE)
            # A kernel makes weights unequal by design, and a Gaussian gives every event some.
            if not (isinstance(cases, Windows) and role == "cases"):
                large |= effective < LEAST_EFFECTIVE_SHARE * group.size
            elif cases.kernel == "gaussian":
                large &= effective >= FEW
            fields = {"share": share.round(2), "role": np.full(share.shape, role)}
            yield "large_weights", large, sizes | fields
        rare = (self.near_zero >= NEAR_ZERO_SHARE) | (self.zero > 0)
        yield "positivity", rare, {"share": self.near_zero.round(3)}
        yield "crossing", self._crosses(), {"share": self.crossed.round(2)}

    @np.errstate(divide="ignore")
    def _crosses(self) -> Flags:
        """Groups that run low by chance pass on about one survivor's weight in each stratum."""
        survivors = np.minimum(self.effective[1], self._followed)
        by_chance = (self._strata + CROSSING_NOISE * self._strata**0.5) / survivors
        return np.asarray(self.crossed >= CROSSING_SHARE + by_chance)


def window_note(weights: Weights) -> str:
    if not isinstance(weights.cases, Windows):
        return ""
    horizon, last = weights.horizon, weights.cohort.time[-1]
    reach = weights.cases.half_width(horizon)
    edge = "time 0" if horizon < last - horizon else "the end of follow-up"
    return "" if reach <= horizon <= last - reach else _note("window", edge=edge)


@summing_kernel
def _tally(case: Floats, control: Floats, first: int, stop: int, start: int, out: Floats) -> None:
    """For each row, the cases from `first` up to `stop`, and the controls from `start` on."""
    for k in range(len(case)):
        _tally_row(case[k, first:stop], out[0, :, k])
        _tally_row(control[k, start:], out[1, :, k])


@summing_kernel
def _tally_row(weights: Floats, out: Floats) -> None:
    """The fields of a `Tally`."""
    # Positive floats order as their bits do, and the CPU takes integers side by side.
    bits, count, largest = weights.view(np.int64), 0, 0
    for i in range(len(bits)):
        count += bits[i] > 0
        largest = max(largest, bits[i])
    # Each addition to a sum must wait for the last, so four are made at once.
    total = squares = 0.0
    for i in range(len(weights) // 4):
        a, b, c, d = weights[4 * i], weights[4 * i + 1], weights[4 * i + 2], weights[4 * i + 3]
        total += (a + b) + (c + d)
        squares += (a * a + b * b) + (c * c + d * d)
    for a in weights[len(weights) // 4 * 4 :]:
        total += a
        squares += a * a
    out[0], out[1], out[2] = count, total, squares
    out[3] = np.int64(largest).view(np.float64)


@kernel
def _tally_swept_cases(case: Floats, stops: Array, out: Tally) -> None:
    """Tally the cases before each of the ascending `stops`."""
    count = total = squares = largest = 0.0
    for h in range(len(stops)):
        for w in case[stops[h - 1] if h else 0 : stops[h]]:
            count, total, squares = count + (w > 0), total + w, squares + w * w
            largest = max(largest, w)
        out.size[h], out.total[h], out.squares[h], out.largest[h] = count, total, squares, largest


@kernel
def _tally_swept_controls(
    weight: Floats, tier: Rows, observed: Floats, stops: Array, later: Tally, out: Tally
) -> None:
    """Tally the controls after each stop. A tier's controls share one G, so `later` tallies their
    subject weights, backwards in time, and each horizon divides by its own G."""
    for h in range(len(stops) - 1, -1, -1):
        stop = stops[h + 1] if h + 1 < len(stops) else len(weight)
        for i in range(np.uint64(stops[h]), np.uint64(stop)):
            w, t = weight[i], tier[i] if len(tier) else np.uint32(0)
            later.size[t] += w > 0
            later.total[t] += w
            later.squares[t] += w * w
            later.largest[t] = max(later.largest[t], w)
        for t in range(len(later.size)):
            if later.size[t]:
                out.size[h] += later.size[t]
                out.total[h] += later.total[t] / observed[h, t]
                out.squares[h] += later.squares[t] / (observed[h, t] * observed[h, t])
                out.largest[h] = max(out.largest[h], later.largest[t] / observed[h, t])
