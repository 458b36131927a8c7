"""Populations with a standard normal score and Weibull hazards. Time is in years."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

import survroc as sr
from survroc._base.types import Array, Floats

# The standard deviation of the noise in the two blurred copies of the score.
NOISE = 0.7
# The correlation between a changing marker's values in one year and the next.
PERSISTENCE = 0.8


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


class AtBothEnds(NamedTuple):
    """A dropout hazard that acts on the size of the score, whatever its sign."""

    hazard: Hazard

    def draw(self, score: Floats, rng: np.random.Generator) -> Floats:
        return self.hazard.draw(np.abs(score), rng)


class Switching(NamedTuple):
    """One constant dropout hazard until a time, and another from then on."""

    before: Hazard
    time: float
    after: Hazard

    def draw(self, score: Floats, rng: np.random.Generator) -> Floats:
        early, late = self.before.draw(score, rng), self.after.draw(score, rng)
        return np.where(early < self.time, early, self.time + late)


class Sample(NamedTuple):
    """`status` is 0 if censored, 1 for the event of interest and 2 for a competing event."""

    time: Floats
    status: Array
    score: Floats
    blurred: Floats

    @property
    def surv(self) -> sr.Surv:
        if (self.status == 2).any():
            return sr.Surv.competing(self.time, self.status, cause=1)
        return sr.Surv.right(self.time, self.status)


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
    dropout: Hazard | AtBothEnds | Switching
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

    def draw_visits(self, size: int, years: int, rng: np.random.Generator) -> "Visits":
        """The score changes at each yearly visit. There is one event hazard, and it is constant."""
        (hazard,) = self.events
        marker = rng.standard_normal((years, size))
        for year in range(1, years):
            marker[year] = (
                PERSISTENCE * marker[year - 1] + marker[year] * (1 - PERSISTENCE**2) ** 0.5
            )
        start = np.arange(years)[:, None]
        waits = np.array([hazard.draw(each, rng) for each in marker])
        event = np.where(waits < 1, start + waits, np.inf).min(axis=0)
        censored = np.minimum(self.dropout.draw(marker[0], rng), years)
        time = np.minimum(event, censored)
        year, subject = np.nonzero(start < time)
        return Visits(subject, year, marker[year, subject], time[subject], (event == time)[subject])


class Visits(NamedTuple):
    """A row for each visit. `time` and `event` are those of its subject."""

    subject: Array
    year: Array
    marker: Floats
    time: Floats
    event: Array
