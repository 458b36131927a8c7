"""From deviations to errors, and from errors to tail probabilities."""

import math

from survroc._base.compiled import kernel
from survroc._base.types import Floats


@kernel
def lengths(rows: Floats, out: Floats) -> None:
    """Each row's Euclidean length. Four sums keep each addition from waiting for the last."""
    for k in range(len(rows)):
        row, rest = rows[k], rows.shape[1] % 4
        a = b = c = d = 0.0
        for x in row[:rest]:
            a += x * x
        fours = row[rest:]
        for i in range(len(row) // 4):
            a += fours[4 * i] ** 2
            b += fours[4 * i + 1] ** 2
            c += fours[4 * i + 2] ** 2
            d += fours[4 * i + 3] ** 2
        out[k] = math.sqrt(a + b + c + d)


@kernel
def normal_tails(z: Floats) -> None:
    """Replace each z by the chance of a normal value further from 0."""
    for i in range(len(z)):
        z[i] = math.erfc(abs(z[i]) / math.sqrt(2))
