"""Case definitions. Each turns the events' IPCW weights into case weights at a horizon."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.surv import EVENT


class Cases:
    """What the engine asks of a case definition."""

    _default_controls = "non_cases"

    def _resolve(self, cohort: Cohort) -> "Cases":
        """Fill in whatever comes from the data."""
        return self

    def _weigh(self, cohort: Cohort, ipcw: Floats, horizon: float) -> Floats:
        split = cohort.split(horizon)
        case = np.zeros(cohort.size)
        case[:split] = ipcw[:split]
        return case

    def _controls_after(self, cohort: Cohort, horizon: float) -> float:
        return horizon


@dataclass(frozen=True)
class Cumulative(Cases):
    """Cases are the subjects who have the event at or before the horizon."""


@dataclass(frozen=True)
class UpToTau(Cumulative):
    """For concordance: events up to tau, against everyone at risk for the first of them."""

    def _controls_after(self, cohort: Cohort, horizon: float) -> float:
        first = cohort.time[(cohort.status == EVENT).argmax()]
        return float(np.nextafter(first, -np.inf))


class _Kernel(NamedTuple):
    shape: Callable[[Floats], Floats]
    reach: float
    # The bandwidth at which this kernel smooths as much as a Gaussian of bandwidth 1.
    canonical: float


KERNELS = {
    "epanechnikov": _Kernel(lambda u: 1 - u * u, 1, 2.214),
    "triangular": _Kernel(lambda u: 1 - u, 1, 2.432),
    "uniform": _Kernel(np.ones_like, 1, 1.740),
    "gaussian": _Kernel(lambda u: np.exp(-u * u / 2), 38, 1.0),  # Further out it underflows.
}
# The default Gaussian bandwidth is this × the shortest half of the event times × events^(−1/3).
# A one-sided window has a bias of order h, and at this rate it shrinks as fast as the error.
# docs/validity.md shows the choice.
_BANDWIDTH_FACTOR = 0.6


@dataclass(frozen=True)
class Incident(Cases):
    """Cases are the subjects who have the event near the horizon, weighted by a kernel.

    Parameters
    ----------
    bandwidth : float, optional
        The window's half-width (the standard deviation, for a Gaussian), in the unit of time.
        By default it follows from the number and spread of the event times. It is narrow, to keep
        intervals valid near time 0, so late horizons may need a wider one.
    kernel : {"epanechnikov", "triangular", "uniform", "gaussian"}
    """

    bandwidth: float | None = None
    kernel: str = "epanechnikov"

    _default_controls = "event_free"

    def __post_init__(self) -> None:
        columns.one_of(self.kernel, "kernel", KERNELS)
        if self.bandwidth is not None:
            object.__setattr__(self, "bandwidth", columns.number(self.bandwidth, "bandwidth"))
            if self.bandwidth <= 0:
                raise ValueError(
                    f"`bandwidth` must be positive, got {self.bandwidth:g}. "
                    "Give it in the unit of time, or leave it out for the default."
                )

    def _resolve(self, cohort: Cohort) -> "Incident":
        if self.bandwidth:
            return self
        times = cohort.time[(cohort.status == EVENT) & (cohort.weight > 0)]
        if not len(times) or times[0] == times[-1]:
            raise ValueError(
                "The default `bandwidth` needs events at two or more distinct times. "
                "Pass one, as in `Incident(bandwidth=30)`."
            )
        return replace(self, bandwidth=KERNELS[self.kernel].canonical * _default_bandwidth(times))

    def _weigh(self, cohort: Cohort, ipcw: Floats, horizon: float) -> Floats:
        assert self.bandwidth
        shape, reach, _ = KERNELS[self.kernel]
        margin = 1.001 * reach * self.bandwidth  # The test on the distance decides the edge.
        window = slice(cohort.time.searchsorted(horizon - margin), cohort.split(horizon + margin))
        distance = np.abs(cohort.time[window] - horizon) / self.bandwidth
        nearness = np.where((distance <= reach) & (ipcw[window] > 0), shape(distance), 0)
        case = np.zeros(cohort.size)
        if nearness.any():
            # Only ratios among cases matter, and a far Gaussian tail would underflow when squared.
            np.multiply(nearness / nearness.max(), ipcw[window], case[window], where=nearness > 0)
        return case

    def _half_width(self) -> float:
        """The reach of the window, or of the Epanechnikov window that smooths as much."""
        assert self.bandwidth
        return self.bandwidth * (
            KERNELS["epanechnikov"].canonical if self.kernel == "gaussian" else 1
        )


def _default_bandwidth(times: Floats) -> float:
    """For a Gaussian kernel, from sorted event times that are not all equal."""
    distinct = times[np.append(True, times[1:] > times[:-1])]
    spread = _shortest_half(times) or _shortest_half(distinct)
    # With times on a grid of visits, a third of a step lets every window reach the nearest visit.
    least = float(np.median(np.diff(distinct))) / 3
    return max(_BANDWIDTH_FACTOR * spread / math.cbrt(len(times)), least)


def _shortest_half(times: Floats) -> float:
    """The length of the shortest interval that holds over half of these sorted times."""
    half = (len(times) + 1) // 2
    return float((times[half:] - times[:-half]).min())


def require_cumulative(cases: Any, measure: str, controls: Any = None) -> None:
    """Refuse definitions under which a measure of the whole cohort has no meaning."""
    if not isinstance(as_cases(cases), Cumulative):
        raise ValueError(f"{measure} is not defined for incident cases. Leave out `cases`.")
    if controls is not None and not (isinstance(controls, str) and controls == "non_cases"):
        raise ValueError(f"{measure} compares cases with all non-cases. Leave out `controls`.")


def as_cases(cases: Any) -> Cases:
    if cases is None:
        return Cumulative()
    if not isinstance(cases, Cases):
        raise TypeError(f"`cases` must be `Cumulative()` or `Incident()`, got {cases!r:.80}.")
    return cases
