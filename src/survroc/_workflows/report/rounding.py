"""Round numbers that stand for thresholds, so that the page need not quote subjects' scores."""

import math
from decimal import Decimal
from itertools import count, pairwise

import numpy as np

from survroc._base.types import Floats

_MOST_STEPS = 100
_LEAST_SUBJECTS_PER_STEP = 5


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits in [low, high), where a final 5 beats other digits."""
    if low <= 0 < high:
        return 0.0
    exact = Decimal(repr(float(low)))
    for power in count(exact.adjusted() + 1, -1):
        for step in (Decimal(5).scaleb(power), Decimal(1).scaleb(power)):
            candidate = float(math.ceil(exact / step) * step)
            if candidate < high:
                return candidate
    raise AssertionError("`low` itself is a candidate.")


def equivalent(threshold: float, distinct: Floats) -> float:
    """The roundest threshold that splits these ascending scores just as `threshold` does."""
    if not np.isfinite(threshold):
        return threshold
    above = distinct.searchsorted(threshold, "right")
    return roundest(threshold, distinct[above] if above < len(distinct) else np.inf)


def grid(values: Floats) -> Floats:
    """Round thresholds, ascending, with about as many subjects between each and the next."""
    steps = np.clip(len(values) // _LEAST_SUBJECTS_PER_STEP, 1, _MOST_STEPS)
    edges = np.unique(np.quantile(values, np.linspace(0, 1, steps + 1), method="lower"))
    return np.array([roundest(low, high) for low, high in pairwise(edges)])


def spelled(number: float) -> str:
    """Every digit that the number needs, and no more."""
    return repr(float(number) + 0.0).removesuffix(".0")
