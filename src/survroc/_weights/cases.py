"""Case definitions. Each turns the events' IPCW weights into case weights at a horizon."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from survroc._base.messages import bad_value
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.surv import EVENT

# A window that reaches time 0 is one-sided, and biased where the AUC changes fastest.
_SHARE_OF_HORIZON = 0.75
# With fewer events than this, a window's error is too noisy to be of use.
_LEAST_EVENTS = 15
# Visits on either side of a horizon are equally far from it, whatever rounding says.
_SAME_DISTANCE = 1 + 1e-6
# The uniform kernel that smooths as much is 0.79 times as wide, and must still hold an event.
_PAST_NEAREST = 4 / 3


class Cases:
    """What the engine asks of a case definition."""

    _default_controls = "non_cases"
    # Whether a case at one horizon is a case at all later ones, against the same kind of control.
    _nested = False

    def _resolve(self, cohort: Cohort) -> "Cases":
        """Fill in whatever comes from the data."""
        return self

    def _weigh(self, cohort: Cohort, events: Floats, horizon: float) -> tuple[Floats, int, int]:
        """Case weights, and the rows at which the cases start and stop. Later ones are not read."""
        return events, 0, cohort.split(horizon)

    def _controls_after(self, cohort: Cohort, horizon: float) -> float:
        return horizon


@dataclass(frozen=True)
class Cumulative(Cases):
    """Cases are the subjects who have the event at or before the horizon."""

    _nested = True


@dataclass(frozen=True)
class UpToTau(Cumulative):
    """For concordance: events up to tau, against everyone who outlasts the first of them."""

    _nested = False

    def _controls_after(self, cohort: Cohort, horizon: float) -> float:
        first = cohort.time[((cohort.status == EVENT) & (cohort.weight > 0)).argmax()]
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


@dataclass(frozen=True)
class Incident(Cases):
    """Cases are the subjects who have the event near the horizon, weighted by a kernel.

    Parameters
    ----------
    bandwidth : float, optional
        The window's half-width (the standard deviation, for a Gaussian), in the unit of time.
        By default each horizon has its own, which is narrow where events are dense.
    kernel : {"epanechnikov", "triangular", "uniform", "gaussian"}

    References
    ----------
    Heagerty and Zheng (2005). Survival model predictive accuracy and ROC curves. *Biometrics* 61,
    92–105.
    """

    bandwidth: float | None = None
    kernel: str = "epanechnikov"

    _default_controls = "event_free"

    def __post_init__(self) -> None:
        columns.one_of(self.kernel, "kernel", KERNELS)
        if self.bandwidth is not None:
            object.__setattr__(self, "bandwidth", columns.number(self.bandwidth, "bandwidth"))
            if self.bandwidth <= 0:
                raise bad_value(
                    f"{{@bandwidth}} must be positive, got {self.bandwidth:g}. "
                    "Give it in the unit of time, or leave it out for the default."
                )

    def _resolve(self, cohort: Cohort) -> "Windows":
        return Windows(self, cohort.time[(cohort.status == EVENT) & (cohort.weight > 0)])


class Windows(Cases):
    """Incident cases in one cohort, whose event times set the default bandwidths."""

    _default_controls = Incident._default_controls

    def __init__(self, incident: Incident, event_times: Floats) -> None:
        self.kernel, self.given = incident.kernel, incident.bandwidth
        self._event_times = event_times

    def bandwidth(self, horizon: float) -> float:
        if self.given or not len(self._event_times):
            return self.given or np.nan
        scale = KERNELS[self.kernel].canonical / KERNELS["epanechnikov"].canonical
        return scale * default_half_width(self._event_times, horizon)

    def half_width(self, horizon: float) -> float:
        """The reach of the window, or of the Epanechnikov window that smooths as much."""
        scale = KERNELS["epanechnikov"].canonical if self.kernel == "gaussian" else 1
        return scale * self.bandwidth(horizon)

    def _weigh(self, cohort: Cohort, events: Floats, horizon: float) -> tuple[Floats, int, int]:
        shape, reach, _ = KERNELS[self.kernel]
        bandwidth = self.bandwidth(horizon)
        margin = 1.001 * reach * bandwidth  # The test on the distance decides the edge.
        window = slice(cohort.time.searchsorted(horizon - margin), cohort.split(horizon + margin))
        distance = np.abs(cohort.time[window] - horizon) / bandwidth
        nearness = np.where((distance <= reach) & (events[0, window] > 0), shape(distance), 0)
        case = np.zeros(events.shape)
        if not nearness.any():
            return case, 0, 0
        # Only ratios among cases matter, and a far Gaussian tail would underflow when squared.
        nearness /= nearness.max()
        np.multiply(nearness, events[:, window], case[:, window], where=nearness > 0)
        return case, int(window.start), int(window.start + np.flatnonzero(nearness)[-1] + 1)


def default_half_width(event_times: Floats, horizon: float) -> float:
    """That of the Epanechnikov window at one horizon. `event_times` is sorted and not empty."""
    count, earlier = len(event_times), int(event_times.searchsorted(horizon))
    least = min(_LEAST_EVENTS, math.ceil(count / 2))
    # Holding no more than twice the later events keeps a late window balanced about its horizon.
    most = min(round(count ** (2 / 3)), 2 * (count - earlier))
    near = event_times[max(earlier - most - least, 0) : earlier + most + least + 1]
    distances = np.sort(np.abs(near - horizon))
    too_far = min(distances[min(most, len(near) - 1)], _SHARE_OF_HORIZON * horizon)
    held = max(int(distances.searchsorted(too_far / _SAME_DISTANCE)), least)
    edge = _halfway_to_next_event(event_times, horizon, distances[held - 1])
    if 2 * distances[0] >= edge and not event_times[0] <= horizon <= event_times[-1]:
        # Far beyond all events, an empty window says so, where a wide one would extrapolate.
        return float(distances[0] / 2)
    return float(max(edge, _PAST_NEAREST * distances[0]))


def _halfway_to_next_event(event_times: Floats, horizon: float, distance: float) -> float:
    """An edge between two events, so that a visit lies wholly inside the window or outside it."""
    reach = distance * _SAME_DISTANCE
    first = int(event_times.searchsorted(horizon - reach))
    stop = int(event_times.searchsorted(horizon + reach, "right"))
    outside = np.append(event_times[max(first - 1, 0) : first], event_times[stop : stop + 1])
    if not len(outside):
        return 2 * distance or horizon or 1.0
    return float(distance / 2 + np.abs(outside - horizon).min() / 2)


def require_cumulative(cases: Any, measure: str, controls: Any = None) -> None:
    """Refuse definitions under which a measure of the whole cohort has no meaning."""
    if not isinstance(as_cases(cases), Cumulative):
        raise bad_value(f"{measure} is not defined for incident cases. Leave out {{@cases}}.")
    if controls is not None and not (isinstance(controls, str) and controls == "non_cases"):
        raise bad_value(f"{measure} compares cases with all non-cases. Leave out {{@controls}}.")


def as_cases(cases: Any) -> Cases:
    if cases is None:
        return Cumulative()
    if not isinstance(cases, Cases):
        raise TypeError(f"`cases` must be `Cumulative()` or `Incident()`, got {cases!r:.80}.")
    return cases
