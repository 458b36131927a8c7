"""Weighted means over the defined horizons."""

from typing import Any

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._data.scores import ScoreSet
from survroc._inference.analysis import Analysis
from survroc._inference.estimation import Estimation
from survroc._inference.sampling import OverHorizons
from survroc._measures.brier import EventShare
from survroc._weights.study import Study


def integrate(analysis: Analysis, of: Estimation, weighting: Any) -> tuple[Estimation, float]:
    """The mean of each row, and the last horizon that any of them uses.

    "time" is the trapezoid over the span. "events" is Σ Aⱼ (Fⱼ − Fⱼ₋₁) / F_last, where F is the
    observed risk, whose own estimation enters the error too.
    """
    by_events = columns.one_of(weighting, "weighting", ("time", "events")) == "events"
    times = analysis.study.times
    risk = _observed_risk(analysis) if by_events else None
    ascending, rows = times.argsort(kind="stable"), len(of.estimate)
    slope, risk_slope = np.zeros((2, *of.estimate.shape))
    mean, trials = np.full((2, rows, 1), np.nan)
    note = np.full((rows, 1), "undefined: no horizon is defined", object)
    last = ascending[0]
    for k, values in enumerate(of.estimate):
        used = ascending[
            ~np.isnan(values[ascending] + (risk.estimate[0, ascending] if risk else 0))
        ]
        if not len(used):
            continue
        widths = np.diff(risk.estimate[0, used], prepend=0) if risk else _trapezoid(times[used])
        slope[k, used] = widths / widths.sum()
        mean[k] = np.clip(slope[k, used] @ values[used], values[used].min(), values[used].max())
        if risk:
            risk_slope[k, used] = -np.diff(values[used], append=mean[k]) / widths.sum()
        trials[k], note[k] = of.trials[k, used].min(), _note(times, used, of.note[k])
        last = max(last, used[-1], key=times.__getitem__)

    sampling, se = None, mean * np.nan
    if of.sampling and slope.any():
        terms = [(of.sampling, slope)]
        if risk and risk.sampling:
            terms.append((of.sampling.aligned(risk.sampling), risk_slope))
        sampling = OverHorizons(of.sampling, tuple(terms))
        se = analysis.errors(sampling, 1)
    counts = of.n_cases[[last]], of.n_controls[[last]]
    reference = of.reference.of_sum(slope)
    integral = Estimation(mean, se, trials, note, *counts, of.scale, sampling, reference)
    return integral, float(times[last])


def _trapezoid(times: Floats) -> Floats:
    if times[0] == times[-1]:
        return np.ones(len(times))
    gaps = np.diff(times, prepend=times[0], append=times[-1]) / times[-1]
    return np.asarray(gaps[:-1] + gaps[1:])


def _observed_risk(analysis: Analysis) -> Estimation:
    """One minus Kaplan–Meier, or the cumulative incidence, whatever the censoring model."""
    study = analysis.study
    marginal = Study(study.cohort, ScoreSet(study.scores.layers[:1]), study.times)
    return Analysis(marginal, analysis.inference, n_jobs=analysis.n_jobs).run(EventShare())


def _note(times: Floats, used: Array, notes: Array) -> str:
    parts = [f"mean over horizons {times[used[0]]:g} to {times[used[-1]]:g}"]
    if len(used) < len(times):
        parts.append(f"undefined horizons left out: {len(times) - len(used)}")
    noted = used[notes[used] != ""]
    if len(noted):
        more = f" (and notes at {len(noted) - 1} more)" if len(noted) > 1 else ""
        parts.append(f"at {times[noted[0]]:g}, {notes[noted[0]]}{more}")
    return "; ".join(parts)
