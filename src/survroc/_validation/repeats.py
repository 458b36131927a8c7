"""The mean over repeats. They share their subjects, so their draws are averaged, not pooled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from survroc._base.types import Array, Floats
from survroc._inference.analysis import Analysis
from survroc._inference.estimation import Estimation
from survroc._inference.sampling import Sampling


@dataclass(frozen=True)
class OverRepeats(Sampling):
    repeats: tuple[Sampling, ...]

    def draws(self, h: int) -> Iterator[Floats]:
        yield np.asarray(sum(each.all_draws(h) for each in self.repeats)) / len(self.repeats)

    def deviations(self, draws: Floats) -> Floats:
        return self.repeats[0].deviations(draws)


def mean_over_repeats(analysis: Analysis, repeats: Sequence[Estimation]) -> Estimation:
    first = repeats[0]
    if len(repeats) == 1:
        return first
    estimates = np.array([each.estimate for each in repeats])
    samplings = tuple(each.sampling for each in repeats if each.sampling)
    sampling = OverRepeats(samplings) if samplings else None
    se = analysis.errors(sampling, len(analysis.study.times)) if sampling else first.se
    note = _telling_note(np.array([each.note for each in repeats]), np.isnan(estimates))
    return replace(first, estimate=estimates.mean(axis=0), se=se, note=note, sampling=sampling)


def _telling_note(notes: Array, undefined: Array) -> Array:
    """The note that all repeats share, or else the gravest, with its repeat."""
    length = np.vectorize(len)(notes)
    gravest = (length + undefined * (length.max() + 1)).argmax(axis=0)
    note = np.take_along_axis(notes, gravest[None], axis=0)[0]
    for cell in map(tuple, np.argwhere((notes != note).any(axis=0))):
        note[cell] += f" (in repeat {gravest[cell]}; others differ)"
    return np.asarray(note)
