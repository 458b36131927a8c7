"""The default window of incident cases, which differs by horizon. docs/methods.md has the rule."""

import math

import numpy as np

from survroc._base.types import Floats

# A window that reaches time 0 is one-sided, and biased where the AUC changes fastest.
_SHARE_OF_HORIZON = 0.75
# With fewer events than this, a window's error is too noisy to be of use.
_LEAST_EVENTS = 15
# Visits on either side of a horizon are equally far from it, whatever rounding says.
_SAME_DISTANCE = 1 + 1e-6
# The uniform kernel that smooths as much is 0.79 times as wide, and must still hold an event.
_PAST_NEAREST = 4 / 3


def default_half_width(event_times: Floats, horizon: float) -> float:
    """The half-width of the Epanechnikov window. `event_times` is sorted and not empty."""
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
