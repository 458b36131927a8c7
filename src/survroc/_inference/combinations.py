"""What spans several estimates: differences, means over the horizons, and simultaneous limits."""

from dataclasses import replace
from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.messages import Message, bad_value, joined
from survroc._base.types import Array, Floats, boxed
from survroc._data import columns
from survroc._data.factor import Factor
from survroc._data.ordering import sort_rows
from survroc._hazards.kaplan_meier import KaplanMeier
from survroc._inference import corrections, scales
from survroc._inference.corrections import Correction
from survroc._inference.distributions import normal_quantile, two_sided
from survroc._inference.ledger import ROUNDING, Ledger, add_note
from survroc._inference.run import run
from survroc._inference.sampling import Sampling, sparse_slopes
from survroc._measures.probabilities import EventShare
from survroc._weights.cases import Cumulative
from survroc._weights.study import Study

_NO_HORIZON = Message("no_horizon", "undefined: no horizon is defined")
# Deviations are summed in this many buckets. That keeps their correlations to within about
# 0.02, and keeps memory from growing with subjects × horizons.
_BUCKETS = 2048
_SIMULATIONS, _AT_ONCE = 20_000, 500


def contrasts(of: Ledger, between: str, reference: Any) -> Ledger:
    """First minus second, for rows that differ in one label alone: all pairs, or against one."""
    label, alike = of.labels[between], of.rows_by(between)
    first, second, names = _choose_pairs(label, between, reference, alike.count * len(of.times))
    row = np.empty((alike.count, label.count), np.intp)
    row[alike.codes, label.codes] = np.arange(len(label.codes))
    pair = np.tile(np.arange(len(names)), alike.count)
    first, second = row[:, first].ravel(), row[:, second].ravel()
    # The pairs take the place of the label, so the rows keep the order of the other labels.
    codes = [pair if name == between else each.codes[first] for name, each in of.labels.items()]
    order = np.lexsort(codes[::-1])
    difference = differences(of, first[order], second[order])
    return replace(difference, labels=difference.labels | {between: Factor(pair[order], names)})


def _choose_pairs(
    label: Factor, between: str, reference: Any, entries: int
) -> tuple[Array, Array, list[str]]:
    """The first and second level of each pair, and the pairs' names. Each pair has `entries`."""
    levels, count = list(label.levels), label.count
    if count < 2:
        raise ValueError(f"Contrasts need two or more {between}s. Give several.")
    pairs = count * (count - 1) // 2 if reference is None else count - 1
    limits.CONTRASTS.check(pairs)
    limits.CELLS.check(pairs * entries)
    shown = [f"{level:g}" if isinstance(level, float) else str(level) for level in levels]
    if reference is None:
        first, second = np.triu_indices(count, 1)
    else:
        if not columns.is_single(reference) or reference not in [*levels, *shown]:
            text = "{@reference} must be one of {levels:list}, got {given!r:.80}."
            raise bad_value(text, levels=levels, given=reference)
        place = [*levels, *shown].index(reference) % count
        first, second = np.delete(np.arange(count), place), np.full(pairs, place)
    return first, second, [f"{shown[a]} - {shown[b]}" for a, b in zip(first, second, strict=True)]


@np.errstate(all="ignore")
def differences(of: Ledger, first: Array, second: Array) -> Ledger:
    """Each of the `first` rows minus its `second`, with the first's labels."""
    estimate = of.estimate[first] - of.estimate[second]
    estimate[np.abs(estimate) < ROUNDING] = 0
    horizons = np.arange(len(of.times))
    old = np.array([first, second])[:, :, None] * len(horizons) + horizons
    slope = np.array([1.0, -1.0])[:, None, None] * ~np.isnan(estimate)
    sampling, se = _through(of, of.sampling, old, slope, of.estimate.size)

    note = of.note[first]
    add_note(note, of.note[second] != note, of.note[second])
    for side in (second, first):
        note = np.where(np.isnan(of.estimate[side]), of.note[side], note)
    own_rows = replace(of, sampling=None).take(first)
    # Two groups have no subject in common, so a difference between them has the subjects of both.
    groups = [of.labels[name].codes for name in ("group", "subgroup") if name in of.labels]
    apart = np.any([own[first] != own[second] for own in groups], axis=0).reshape(-1, 1)
    difference = replace(
        own_rows,
        estimate=estimate,
        se=se,
        note=note,
        n_cases=of.n_cases[first] + apart * of.n_cases[second],
        n_controls=of.n_controls[first] + apart * of.n_controls[second],
        scale=scales.of_difference(own_rows.scale),
        freedom=np.minimum(of.freedom[first], of.freedom[second]),
        applied=of.applied[first] | of.applied[second],
        lean=None,
        sampling=sampling,
    )
    if of.unseen is not None:
        unseen = corrections.unseen_in_difference(of.unseen[first], of.unseen[second])
        return difference.allowing_for(unseen)
    if of.lean is None and not of.at_end.any():
        return difference
    sides, correlation = of.sides(), _correlation(of, first, second, se)
    sides = corrections.sides_of_difference(sides[first], sides[second], correlation, se)
    at_end = of.at_end[first] | of.at_end[second]
    sides[(difference.se == 0) & ~at_end] = 0  # No subject tells the two terms apart.
    return difference.stretched(sides, at_end * Correction.BINOMIAL | Correction.UNEVEN_TERMS)


def _correlation(of: Ledger, first: Array, second: Array, se: Floats) -> Floats:
    """That of two rows, from the error of their difference."""
    one, other = of.se[first], of.se[second]
    correlation = (one**2 + other**2 - se**2) / (2 * one * other)
    correlation = np.nan_to_num(correlation, posinf=0, neginf=0).clip(-1, 1)
    clear = corrections.clear_of_zero(of.estimate, of.limits()[0])
    clear[of.scale != "distance"] = 1
    return np.asarray(np.minimum(correlation, correlation * clear[first] * clear[second]))


@np.errstate(all="ignore")
def integral(of: Ledger, weighting: Any) -> Ledger:
    """The mean of each row over its defined horizons. `times` becomes the last that any uses.

    "time" is the trapezoid over the span. "events" is Σ Aⱼ (Fⱼ − Fⱼ₋₁) / F_last, where F is the
    observed risk, whose own estimation enters the error too.
    """
    by_events = columns.one_of(weighting, "weighting", ("time", "events")) == "events"
    times, rows = of.times, len(of.estimate)
    ascending = times.argsort(kind="stable")
    risk, cell = _observed_risk(of) if by_events else (None, np.zeros(rows, np.intp))
    slope, risk_slope = np.zeros((2, *of.estimate.shape))
    mean, denominator = np.full((2, rows, 1), np.nan)
    note, last = np.tile(boxed(_NO_HORIZON), (rows, 1)), np.full(rows, ascending[0])
    for k, values in enumerate(of.estimate):
        observed = risk.estimate[cell[k]] if risk else times
        used = ascending[~np.isnan(values + observed)[ascending]]
        widths = np.diff(observed[used], prepend=0) if risk else _trapezoid(times[used])
        if not widths.sum() > 0:
            continue
        slope[k, used] = widths / widths.sum()
        mean[k] = np.clip(slope[k, used] @ values[used], values[used].min(), values[used].max())
        if risk:
            risk_slope[k, used] = -np.diff(values[used], append=mean[k]) / widths.sum()
        denominator[k], last[k] = of.denominator[k, used].min(), used[-1]
        note[k, 0] = _integral_note(times, used, of.note[k])

    entries = np.arange(of.estimate.size).reshape(of.estimate.shape)
    sampling, old, slopes, count = of.sampling, entries.T, slope.T, of.estimate.size
    if sampling and risk and risk.sampling:
        sampling, old = sampling.beside(risk.sampling), np.vstack([old, count + entries[cell].T])
        slopes, count = np.vstack([slopes, risk_slope.T]), count + risk.estimate.size
    sampling, se = _through(of, sampling, old[..., None], slopes[..., None], count)

    # Satterthwaite's rule, for terms whose variances go as 1 / freedom.
    share = slope**2 / np.minimum(of.freedom, 1e15)
    share = np.nan_to_num(share / share.sum(axis=1, keepdims=True))
    at_last = np.arange(rows)[:, None], last[:, None]

    def mean_of(sides: Floats) -> Floats:
        return np.asarray(np.nansum(slope[..., None] * sides, axis=1, keepdims=True))

    errors, lean = of.se[..., None], None
    if of.lean is not None:
        lean = np.nan_to_num(mean_of(errors * of.lean) / mean_of(errors), nan=1)
    integrated = replace(
        of,
        times=times[last].max(keepdims=True),
        estimate=mean,
        se=se,
        denominator=denominator,
        lean=lean,
        note=note,
        n_cases=of.n_cases[at_last],
        n_controls=of.n_controls[at_last],
        freedom=1 / (share**2 / of.freedom).sum(axis=1, keepdims=True),
        applied=np.bitwise_or.reduce(of.applied * (slope > 0), axis=1, keepdims=True),
        sampling=sampling,
    )
    return integrated if of.unseen is None else integrated.allowing_for(mean_of(of.unseen))


def _through(
    of: Ledger, sampling: Sampling | None, old: Array, slope: Floats, count: int
) -> tuple[Sampling | None, Floats]:
    """The sampling and errors of new entries. Each has a term along the first axis of `old`."""
    shape = old.shape[1:]
    if sampling is None:
        return None, np.full(shape, np.nan)
    new = np.tile(np.arange(old[0].size), len(old))
    sampling = sampling.then(sparse_slopes(new, old.ravel(), slope.ravel(), (old[0].size, count)))
    return sampling, sampling.errors(of.analysis.each).reshape(shape)


def _trapezoid(times: Floats) -> Floats:
    if not len(times) or times[0] == times[-1]:
        return np.ones(len(times))
    gaps = np.diff(times, prepend=times[0], append=times[-1]) / times[-1]
    return np.asarray(gaps[:-1] + gaps[1:])


def _observed_risk(of: Ledger) -> tuple[Ledger, Array]:
    """One minus Kaplan–Meier, or the cumulative incidence, in each cell. Also each row's cell."""
    analysis, cell = of.analysis, np.zeros(len(of.estimate), np.intp)
    for name, label in analysis.labels.items():
        own = of.labels.get(name)
        if own is None or not set(own.levels) <= set(label.levels):
            raise ValueError(
                f'Each {name} has its own events, so `weighting="events"` must come first: '
                "call `integrated` before you combine them."
            )
        place = np.array([list(label.levels).index(level) for level in own.levels])
        cell = cell * label.count + place[own.codes]

    def marginal(study: Study) -> Study:
        scores = replace(study.scores, layers=study.scores.layers[:1], absent=None)
        cohort = study.cohort.unstratified()
        return Study(cohort, scores, study.times, Cumulative(), "non_cases", KaplanMeier())

    return run(analysis.with_studies(marginal), EventShare()), cell


def _integral_note(times: Floats, used: Array, notes: Array) -> str:
    text = "mean over horizons {first:g} to {last:g}"
    parts = [Message("integrated", text, first=times[used[0]], last=times[used[-1]])]
    if len(used) < len(times):
        text = "undefined horizons left out: {count}"
        parts.append(Message("horizons_left_out", text, count=len(times) - len(used)))
    noted = used[notes[used].astype(bool)]
    if len(noted):
        text = "at {time:g}, {note}" + " (and notes at {more} more)" * (len(noted) > 1)
        first = {"time": times[noted[0]], "note": notes[noted[0]], "more": len(noted) - 1}
        parts.append(Message("note_at_horizon", text, **first))
    return joined(parts)


def simultaneous_tails(of: Ledger) -> Floats:
    """For each row, the chance of passing each limit that gives its band the ledger's level.

    A band holds at all horizons and landmarks at once, by the quantile of the largest |Z|.
    """
    limits.BAND_CELLS.check(of.se.size)
    return two_sided(_critical_values(of)) / 2


def _critical_values(of: Ledger) -> Floats:
    if of.members:
        return np.asarray(np.mean([_critical_values(each) for each in of.members], axis=0))
    assert of.sampling
    cells = of.sampling.cells
    of_subjects = of.analysis.spec.inference == "influence" and not of.analysis.study.cohort.cluster
    order = (
        _order_by_data(of)
        if of_subjects
        else np.arange(1 + max(cell.units.max() for cell in cells))
    )
    # Units are dealt to the buckets in turn, each with a random sign.
    width, bucket = min(len(order), _BUCKETS), np.empty(len(order), np.uint16)
    negative = np.random.default_rng(0).integers(2, size=len(order), dtype=np.uint16)
    bucket[order] = 2 * np.resize(np.arange(width, dtype=np.uint16), len(order)) + negative

    def summed(deviations: Floats, own: Array) -> Floats:
        own = bucket.take(own).astype(np.intp)
        sums = np.array([np.bincount(own, row, 2 * width) for row in deviations])
        return sums[:, ::2] - sums[:, 1::2]

    deviations = of.sampling.reduce(summed, of.analysis.each).reshape(*of.se.shape, width)
    moves = (np.linalg.norm(deviations, axis=-1) > ROUNDING) & (of.se > 0)
    band = of.rows_by("landmark")
    sets = np.split(band.rows, band.starts[1:-1])
    critical = [_quantile(deviations[rows][moves[rows]], of.level) for rows in sets]
    return np.array(critical)[band.codes, None]


def _order_by_data(of: Ledger) -> Array:
    """Sort the subjects by a random mix of their data, so that row order changes no bucket."""
    key, rng = np.zeros(of.analysis.study.cohort.subjects.size), np.random.default_rng(0)
    for study in of.analysis.studies:
        cohort = study.cohort
        data = np.vstack([cohort.time, cohort.status, cohort.weight, study.scores.at(0).values])
        data.clip(-1e300, 1e300, out=data)  # Scores can be infinite.
        np.add.at(key, cohort.order, np.einsum("k,kn->n", rng.random(len(data)), data))
    return np.asarray(sort_rows(key[None])[0][0])


def _quantile(deviations: Floats, level: float) -> float:
    pointwise = normal_quantile(level)
    if len(deviations) < 2:
        return pointwise
    root = np.linalg.qr(deviations.T / np.linalg.norm(deviations, axis=1), mode="r")
    # QR leaves each row's sign open, and the same draws would give another quantile with each.
    root = root * np.copysign(1, np.diagonal(root))[:, None]
    rng = np.random.default_rng(0)
    largest = [
        np.abs(root.T @ rng.standard_normal((_AT_ONCE, len(root))).T).max(axis=0)
        for _ in range(_SIMULATIONS // _AT_ONCE)
    ]
    return max(pointwise, float(np.quantile(np.concatenate(largest), level)))
