"""The law of (estimate − truth) / error: normal, unless the error is itself noisy."""

from typing import NamedTuple

import numpy as np

from survroc._base.types import Floats


class Student(NamedTuple):
    """Student's t. With infinite `freedom` that is the normal."""

    freedom: Floats

    def quantile(self, tail: Floats | float) -> Floats:
        """The multiple of the error that is exceeded with this chance."""
        from scipy import special

        reach = np.array(np.broadcast_to(-special.ndtri(tail), self.freedom.shape))
        noisy = self.freedom < np.inf
        if noisy.any():
            tails = np.broadcast_to(tail, noisy.shape)[noisy]
            # Few values are distinct, and each quantile takes microseconds.
            pairs, place = np.unique(self.freedom[noisy] + 1j * tails, return_inverse=True)
            reach[noisy] = -special.stdtrit(pairs.real, pairs.imag)[place]
        return reach

    def two_sided(self, ratio: Floats) -> Floats:
        from scipy import special

        t = np.abs(ratio)
        p, noisy = two_sided(t), self.freedom < np.inf
        p[noisy] = 2 * special.stdtr(self.freedom[noisy], -t[noisy])
        return p


def two_sided(z: Floats) -> Floats:
    """The chance of a normal value further from 0."""
    from scipy import special

    return np.asarray(2 * special.ndtr(-np.abs(z)))


def normal_quantile(level: float) -> float:
    """The multiple of the error that two-sided limits reach."""
    from scipy import special

    return -float(special.ndtri((1 - level) / 2))
