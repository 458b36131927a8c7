"""How much data stands behind each horizon: the cautions in `auc`'s notes, with what to do."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np

from survroc._base.messages import Message, by_code, joined
from survroc._base.types import Array, Floats
from survroc._data.factor import Strata
from survroc._hazards.censoring import NEAR_ZERO
from survroc._weights.cases import Windows
from survroc._weights.support import Support
from survroc._weights.weights import Weights
from survroc._workflows.diagnostics.findings import PASSED, Fault, Sign
from survroc._workflows.diagnostics.inquiry import Inquiry, censored_by, restoring_weights

_VERY_FEW = 5
_VERY_LARGE_SHARE = 0.25
# A fold with one case shows no variation among cases.
_LEAST_PER_FOLD = 2
# An event among fewer at risk takes over a tenth of the weight that is left.
_THIN_RISK_SET = 10

_FEW_CASES = Fault(
    "few_cases",
    "There are too few cases for a reliable AUC",
    "Use a later horizon, by which more events have happened.",
)
_WIDEN_WINDOW = "Use a wider {@bandwidth} or a horizon with more events nearby."
_FEW_CONTROLS = Fault(
    "few_controls",
    "There are too few controls for a reliable AUC",
    "Use an earlier horizon, at which more subjects are still followed.",
)
_SMALL_PARTS = Fault(
    "few_cases", "The folds or strata hold too few cases or controls", "Use fewer, larger ones."
)
_NOBODY = Fault(
    "few_cases", "There are no subjects", "Use an earlier landmark, or leave this group out."
)
_LARGE_WEIGHTS = Fault(
    "large_weights",
    "A few subjects carry much of the weight",
    Message(
        "ease_weights",
        "See the `influence` table, and use an earlier horizon or a simpler censoring model.",
    ),
)
_NEVER_OBSERVED = Fault(
    "positivity",
    "Follow-up is almost never long enough",
    "No weight can stand in for subjects who are never observed, so use an earlier horizon, "
    "or restrict the cohort to those who can be followed that long.",
)
CROSSING = _NEVER_OBSERVED._replace(
    problem="Subjects with some values of {score!r} are hardly ever still followed"
)
_THIN_RISK_SETS = Fault(
    "thin_risk_sets",
    "Some events happen while few subjects have entered, so each takes much of the weight",
    "Start from a later time, with {@landmarks}.",
)
_GAP = Fault(
    "gap",
    "The AUC is undefined",
    "Use an earlier horizon, or start after the gap with {@landmarks}.",
)
_UNDEFINED = Fault(
    "undefined", "There is no AUC", "Settle that cause, or leave this part of the analysis out."
)

_NONE = "none, so the AUC is undefined"
_ZERO = "G is 0 for a subject who is needed, so the AUC is undefined"
# By the code of a note of `auc`: its fault, and the figures to quote from its fields.
_REASONS_FOR_NAN = {
    "no_cases": (_FEW_CASES, _NONE),
    "no_controls": (_FEW_CONTROLS, _NONE),
    "past_follow_up": (_FEW_CONTROLS, _NONE),
    "never_observed": (_NEVER_OBSERVED, _ZERO),
    "extreme_weights": (_NEVER_OBSERVED, _ZERO),
    "no_part": (_SMALL_PARTS, "no fold or stratum has both, so the AUC is undefined"),
    "empty_cell": (_NOBODY, "nobody is at risk"),
    "gap": (_GAP, "nobody is at risk just after {time:g}, so survival past it is unknown"),
}
_CAUTIONS = {
    "few_cases": (_FEW_CASES, "{size:,.0f}, effectively {effective:.1f}"),
    "few_controls": (_FEW_CONTROLS, "{size:,.0f}, effectively {effective:.1f}"),
    "large_weights": (
        _LARGE_WEIGHTS,
        "{size:,.0f} {role} count as {effective:,.1f}, and one carries {share:.0%} of their weight",
    ),
    "positivity": (
        _NEVER_OBSERVED,
        "{share:.1%} of subjects have "
        f"under a {NEAR_ZERO:.0%} chance of being observed this long",
    ),
    "crossing": (CROSSING, "{share:.0%} of all weight has passed to subjects with other scores"),
    "unfollowed_tail": (CROSSING, "nobody in the {end} {share:.0%} of the scores is followed"),
}


class Counts(NamedTuple):
    """Where each score has its own weights, each figure is the worst of theirs."""

    time: float
    n_cases: int = 0
    n_controls: int = 0
    n_censored: int = 0
    effective_cases: float = 0
    effective_controls: float = 0
    smallest_g: float = np.nan
    largest_weight: float = np.nan
    largest_case_share: float = np.nan
    largest_control_share: float = np.nan
    near_zero_share: float = np.nan
    crossed_share: float = np.nan
    smallest_risk_set: float = np.nan
    verdict: str = ""
    note: str = ""


def count(inquiry: Inquiry, h: int, weights: Weights) -> tuple[Counts, list[Sign]]:
    support, time = Support.at(weights), weights.horizon
    cohort, cases, controls = weights.cohort, support.cases, support.controls
    fewest_at_risk, thin = _thin_risk_sets(inquiry, h) if inquiry.late_entry else (np.nan, [])
    row = Counts(
        time,
        int(cases.size.min()),
        int(controls.size.min()),
        int(np.count_nonzero(censored_by(cohort, time) & (cohort.weight > 0))),
        cases.effective.min(),
        controls.effective.min(),
        *_extremes(weights),
        cases.largest_share.max(),
        controls.largest_share.max(),
        support.near_zero.max(),
        support.crossed.max(),
        fewest_at_risk,
    )
    signs = list(_from_notes(inquiry, h))
    if inquiry.defined[:, h].any():
        signs += thin
        # Pairs are compared within folds, which can be too small however large the cohort is.
        size = min(row.n_cases, row.n_controls) / cohort.folds.count if cohort.folds else np.inf
        if size < _LEAST_PER_FOLD:
            figures = f"the smaller group has {size:.1f} subjects to a fold"
            signs.append(Sign(_SMALL_PARTS, time, -size, True, figures))
    return _judged(row, inquiry.note[:, h], signs), signs


def without_weights(times: Floats, notes: Array) -> Iterator[Counts | Sign]:
    """For a cell that has no subjects, or whose censoring model could not be fitted."""
    for h, time in enumerate(times.tolist()):
        yield (sign := _undefined(time, notes[0, h]))
        yield _judged(Counts(time), notes[:, h], [sign])


def _judged(row: Counts, notes: Array, signs: list[Sign]) -> Counts:
    verdict = ", ".join(dict.fromkeys(sign.fault.code for sign in signs)) or PASSED
    # Scores with weights of their own have the same cautions with other figures, so one is enough.
    first: dict[str, str] = {}
    for note in notes:
        first = by_code(note) | first
    return row._replace(verdict=verdict, note=joined(first.values()))


def _from_notes(inquiry: Inquiry, h: int) -> Iterator[Sign]:
    study, notes = inquiry.study, inquiry.note[:, h]
    time, shared = float(study.times[h]), len(set(notes)) == 1
    for name, note, defined in zip(study.scores.names, notes, inquiry.defined[:, h], strict=True):
        for sign in _cautions(time, note) if defined else [_undefined(time, note)]:
            if sign.fault is _FEW_CASES and isinstance(study.cases, Windows):
                yield sign._replace(fault=_FEW_CASES._replace(advice=_WIDEN_WINDOW))
            elif sign.fault is CROSSING:
                yield sign._replace(score=name)
            else:
                own = Message("for_score", "for {score!r}: {what}", score=name, what=sign.figures)
                yield sign if shared else sign._replace(figures=own)


def _cautions(time: float, note: str) -> Iterator[Sign]:
    cautions = {code: each for code, each in by_code(note).items() if code in _CAUTIONS}
    # All three say that follow-up is too short, and these two say for whom.
    if "crossing" in cautions or "unfollowed_tail" in cautions:
        cautions.pop("positivity", None)
    for code, caution in cautions.items():
        (fault, text), fields = _CAUTIONS[code], caution.fields
        if code in ("few_cases", "few_controls"):
            severity, serious = -fields["effective"], fields["effective"] < _VERY_FEW
        else:
            severity = fields["share"]
            serious = fault.code == "positivity" or severity > _VERY_LARGE_SHARE
        yield Sign(fault, time, severity, serious, text.format(**fields))


def _undefined(time: float, note: str) -> Sign:
    reason = next(iter(by_code(note).values()))
    fault, text = _REASONS_FOR_NAN.get(reason.code, (_UNDEFINED, ""))
    return Sign(fault, time, np.inf, True, text.format(**reason.fields) or reason)


def _thin_risk_sets(inquiry: Inquiry, h: int) -> tuple[float, list[Sign]]:
    """The fewest at risk for an event that comes before some late entrant to its stratum."""
    cohort, (events, at_risk) = inquiry.study.cohort, inquiry.at_risk_of_events
    entry, strata = np.asarray(cohort.entry), Strata(cohort.size, cohort.strata)
    late = (entry > 0) & (entry <= inquiry.last_time_used(h)) & (cohort.weight > 0)
    last_entry = np.maximum.reduceat(np.where(late, entry, -1)[strata.rows], strata.starts[:-1])
    early = (cohort.time <= last_entry[strata.codes])[events]
    fewest = at_risk[early].min() if early.any() else np.nan
    if not fewest < _THIN_RISK_SET:
        return fewest, []
    # Rounded up, so that it serves as a landmark and is not one subject's own time.
    last = float(cohort.time[events[early & (at_risk < _THIN_RISK_SET)]].max())
    until = float(Context(2, ROUND_CEILING).create_decimal(repr(last)))
    figures = f"as few as {fewest:.0f} at risk, and under {_THIN_RISK_SET} until {until:g}"
    sign = Sign(_THIN_RISK_SETS, inquiry.study.times[h], until, fewest < _VERY_FEW, figures)
    return fewest, [sign]


def _extremes(weights: Weights) -> tuple[float, float]:
    """The smallest G in any weight, and the largest weight in units of one average subject."""
    own, (start, _, stop, *_) = weights.fit.weight, weights.spans
    # Not the case weights themselves, in which a kernel would hide how small G is.
    case = np.where(weights.early_case[:, :stop] > 0, weights.fit.events[:, :stop], 0)
    roles: tuple[tuple[Floats, Floats], ...]
    roles = (case, own[:stop]), (weights.control[:, start:], own[start:])
    if weights.cohort.entry is not None:  # These weights also stand for those who never entered.
        entered = own.sum() / restoring_weights(weights).sum(axis=1, keepdims=True)
        roles = tuple((role * entered, of) for role, of in roles)
    largest = max(role.max(initial=0) for role, _ in roles)
    if not largest:
        return np.nan, np.nan
    inverse = max(np.fmax.reduce(role / of, axis=None, initial=1) for role, of in roles)
    return 1 / inverse, largest / (own.sum() / np.count_nonzero(own))
