"""The scales on which limits are symmetric and estimates are pooled. Each row has its own."""

from collections.abc import Callable

import numpy as np

from survroc._base.types import Array, Floats
from survroc._measures.cloglog import cloglog, to_risk

# For each scale: its function, the inverse, and how fast the estimate moves with the function.
_CURVED: dict[str, tuple[Callable[[Floats], Floats], ...]] = {
    "logit": (lambda p: np.log(p / (1 - p)), lambda x: 1 / (1 + np.exp(-x)), lambda p: p * (1 - p)),
    "loglog": (cloglog, to_risk, lambda p: (p - 1) * np.log1p(-p)),
    "log": (np.log, np.exp, lambda ratio: ratio),
}
# The other scales are plain, and on these the truth has bounds.
_BOUNDS = {"distance": (0, 1), "difference": (-1, 1), "gain": (-np.inf, 1)}


def is_share(scale: Array) -> Array:
    """Whether the scale puts 0 and 1 at infinity."""
    return np.asarray((scale == "logit") | (scale == "loglog"))


@np.errstate(all="ignore")
def to_scale(estimate: Floats, scale: Array) -> tuple[Floats, Floats]:
    """The values on their scales, and the derivatives of the estimates in those values."""
    value, slope = estimate.copy(), np.ones(estimate.shape)
    for name in _CURVED.keys() & scale.tolist():
        (function, _, derivative), own = _CURVED[name], scale == name
        value[own], slope[own] = function(estimate[own]), derivative(estimate[own])
    return value, slope


@np.errstate(all="ignore")
def from_scale(value: Floats, scale: Array) -> Floats:
    estimate = value.copy()
    for name in _CURVED.keys() & scale.tolist():
        (_, inverse, _), own = _CURVED[name], scale == name
        estimate[own] = inverse(value[own])
    for name in _BOUNDS.keys() & scale.tolist():
        estimate[scale == name] = value[scale == name].clip(*_BOUNDS[name])
    return estimate


def of_difference(scale: Array) -> Array:
    """The scale of a difference between two estimates on this one."""
    return np.where(is_share(scale) | (scale == "distance"), "difference", "plain")
