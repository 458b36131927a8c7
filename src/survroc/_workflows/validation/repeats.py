"""The mean over repeats, with the variance of a single repeat.

Repeats add no subjects. Averaging their influences would shrink the error by more than the
estimate steadies, since influences already leave out the sampling of training sets.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from survroc._base.types import Array, Floats
from survroc._inference.estimation import Estimation
from survroc._inference.sampling import Sampling


@dataclass(frozen=True)
class OverRepeats(Sampling):
    """The repeats' draws side by side, so that a covariance is the mean of theirs."""

    repeats: tuple[Sampling, ...]

    def draws(self, h: int) -> Iterator[Floats]:
        yield np.hstack([each.all_draws(h) for each in self.repeats])

    def deviations(self, draws: Floats) -> Floats:
        parts = zip(self.repeats, np.hsplit(draws, len(self.repeats)), strict=True)
        deviations = np.hstack([each.deviations(part) for each, part in parts])
        return np.asarray(deviations / np.sqrt(len(self.repeats)))

    def aligned(self, other: Sampling) -> Sampling:
        return OverRepeats((other,) * len(self.repeats))


def mean_over_repeats(repeats: Sequence[Estimation]) -> Estimation:
    estimates = np.array([each.estimate for each in repeats])
    samplings = tuple(each.sampling for each in repeats if each.sampling)
    return replace(
        repeats[0],
        estimate=estimates.mean(axis=0),
        se=np.sqrt(np.mean([each.se**2 for each in repeats], axis=0)),
        note=_telling_note(np.array([each.note for each in repeats]), np.isnan(estimates)),
        sampling=OverRepeats(samplings) if len(samplings) > 1 else repeats[0].sampling,
    )


def _telling_note(notes: Array, undefined: Array) -> Array:
    """The note that all repeats share, or else the gravest, with its repeat."""
    length = np.vectorize(len)(notes)
    gravest = (length + undefined * (length.max() + 1)).argmax(axis=0)
    note = np.take_along_axis(notes, gravest[None], axis=0)[0]
    for cell in map(tuple, np.argwhere((notes != note).any(axis=0))):
        note[cell] += f" (in repeat {gravest[cell]}; others differ)"
    return np.asarray(note)
