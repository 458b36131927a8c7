"""Products with tall, thin matrices, on the calling thread.

BLAS hands each long product to its own threads, and on a busy machine waiting for them takes ten
times as long as the arithmetic.
"""

import numpy as np

from survroc._base.types import Floats

_VALUES_IN_CACHE = 8_192
_LEAST_ROWS = 512


def across_columns(x: Floats, coefficients: Floats) -> Floats:
    """Σₚ x[..., n, p] coefficients[..., p]."""
    return np.asarray(np.einsum("...np,...p->...n", x, coefficients))


def down_rows(weights: Floats, x: Floats) -> Floats:
    """Σₙ weights[..., n] x[..., n, p]."""
    return np.asarray(np.einsum("...n,...np->...p", weights, x))


def weighted_square(weights: Floats, x: Floats) -> Floats:
    """Σₙ weights[..., n] x[..., n, p] x[..., n, q]."""
    *models, rows, columns = x.shape
    step = max(_LEAST_ROWS, _VALUES_IN_CACHE // max(1, columns))
    total = np.zeros((*models, columns, columns))
    for start in range(0, rows, step):
        block = x[..., start : start + step, :]
        total += (block.mT * weights[..., None, start : start + step]) @ block
    return total
