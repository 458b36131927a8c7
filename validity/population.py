"""Populations with a standard normal score and Weibull hazards. Time is in years."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from survroc._base.types import Array, Floats

# The standard deviation of the noise in the two blurred copies of the score.
NOISE = 0.7


class Hazard(NamedTuple):
    """Cumulative hazard (t / scale)^shape × exp(effect × score)."""

    scale: float
    effect: float = 0.0
    shape: float = 1.0

    def cumulative(self, time: Floats | float, score: Floats) -> Floats:
        return np.asarray((time / self.scale) ** self.shape * np.exp(self.effect * score))

    def rate(self, time: float, score: Floats) -> Floats:
        return self.shape / time * self.cumulative(time, score)

    def draw(self, score: Floats, rng: np.random.Generator) -> Floats:
        unit = rng.exponential(size=len(score)) / np.exp(self.effect * score)
        return np.asarray(self.scale * unit ** (1 / self.shape))


class Sample(NamedTuple):
    """`status` is 0 if censored, 1 for the event of interest and 2 for a competing event."""

    time: Floats
    status: Array
    score: Floats
    blurred: Floats


@dataclass(frozen=True)
class Population:
    """Latent times are independent given the score, and the earliest is observed.

    Attributes
    ----------
    events : tuple of Hazard
        They add up to the hazard of the event of interest.
    end : float
        Everyone still followed is censored here.
    rounding : {"none", "visits", "afterwards"}
        With "visits", every latent time moves up to a whole year, so whoever is censored at a visit
        was seen to be event-free there. With "afterwards" only the observed time does, so some
        count as event-free at a visit that they never reached.
    """

    events: tuple[Hazard, ...]
    dropout: Hazard
    competing: tuple[Hazard, ...] = ()
    end: float = np.inf
    rounding: Literal["none", "visits", "afterwards"] = "none"

    def draw(self, size: int, rng: np.random.Generator) -> Sample:
        score = rng.standard_normal(size)
        latent = np.array([each.draw(score, rng) for each in (*self.events, *self.competing)])
        time, cause = latent.min(axis=0), 1 + (latent.argmin(axis=0) >= len(self.events))
        censored = np.minimum(self.dropout.draw(score, rng), self.end)
        if self.rounding == "visits":
            time, censored = np.ceil(time), np.ceil(censored)
        status, time = np.where(time <= censored, cause, 0), np.minimum(time, censored)
        if self.rounding == "afterwards":
            time = np.ceil(time)
        return Sample(time, status, score, score + NOISE * rng.standard_normal((2, size)))
