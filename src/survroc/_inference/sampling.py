"""Sampling variation in one form, so that contrasts, integrals and bands are written once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from survroc._base.types import Array, Floats
from survroc._inference.error_kernels import lengths
from survroc._measures.statistic import batches


class Sampling(ABC):
    """*Draws* are influences or bootstrap replicates. Both are linear in the estimates."""

    @abstractmethod
    def draws(self, h: int) -> Iterator[Floats]:
        """A row for each estimate at horizon h, a few rows at a time."""

    @abstractmethod
    def deviations(self, draws: Floats) -> Floats:
        """Rows whose inner products are the covariances of the estimates."""

    def errors(self, draws: Iterable[Floats]) -> Floats:
        return np.concatenate([length(self.deviations(each)) for each in draws])

    def aligned(self, other: "Sampling") -> "Sampling":
        """Another sampling of the same subjects, with its draws laid out like these."""
        return other

    def all_draws(self, h: int) -> Floats:
        return np.concatenate(list(self.draws(h)))


def length(rows: Floats) -> Floats:
    out = np.empty(len(rows))
    lengths(np.ascontiguousarray(rows), out)
    return out


@dataclass(frozen=True)
class _Derived(Sampling):
    base: Sampling

    def deviations(self, draws: Floats) -> Floats:
        return self.base.deviations(draws)

    def aligned(self, other: Sampling) -> Sampling:
        return self.base.aligned(other)


@dataclass(frozen=True)
class Differences(_Derived):
    first: Array
    second: Array

    def draws(self, h: int) -> Iterator[Floats]:
        draws = self.base.all_draws(h)
        for pairs in batches(len(self.first), draws.shape[1]):
            yield draws[self.first[pairs]] - draws[self.second[pairs]]


@dataclass(frozen=True)
class OverHorizons(_Derived):
    """A function of all horizons. Each term is a sampling and the slopes in its estimates."""

    terms: tuple[tuple[Sampling, Floats], ...]

    def draws(self, h: int) -> Iterator[Floats]:
        total: Floats | float = 0.0
        for sampling, slopes in self.terms:
            for used in np.flatnonzero(slopes.any(axis=0)):
                slope = slopes[:, used, None]
                total += np.where(slope != 0, slope * sampling.all_draws(int(used)), 0)
        yield np.atleast_2d(total)
