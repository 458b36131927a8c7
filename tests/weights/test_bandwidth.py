"""The default incident window holds the events that its rule promises."""

import numpy as np
import pytest

from survroc._weights.cases import default_half_width

EVENLY = np.arange(1.0, 1001)


def held(times, horizon):
    return int(np.sum(np.abs(times - horizon) < default_half_width(times, horizon)))


@pytest.mark.parametrize(
    ("horizon", "events"),
    [(500.3, 100), (40.3, 60), (2.3, 15), (980.3, 40), (999.3, 15), (0, 15), (1020, 0)],
    ids=["middle", "early", "first", "late", "last", "zero", "far past the last"],
)
def test_events_in_the_window(horizon, events):
    assert held(EVENLY, horizon) == events


@pytest.mark.parametrize("unit", [1e-200, 0.1, 365.25, 1e200])
@pytest.mark.parametrize("times", [EVENLY**2 / 1000, np.arange(1.0, 40).repeat(9)])
def test_the_window_follows_the_unit_of_time(times, unit):
    for horizon in 1, 3, 7.5, 20, 39:
        expected = unit * default_half_width(times, horizon)
        assert default_half_width(unit * times, unit * horizon) == pytest.approx(expected)


@pytest.mark.parametrize("size", [15, 2000])
@pytest.mark.parametrize("visit", [1, 3, 5])
def test_a_well_attended_visit_has_a_window_to_itself(visit, size):
    assert default_half_width(np.arange(1.0, 6).repeat(size), visit) == 0.5


@pytest.mark.parametrize("seed", range(30))
def test_every_window_holds_enough_events(seed):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.exponential(size=rng.integers(1, 80)).round(seed % 3))
    for horizon in times[0], times[-1], *rng.uniform(times[0], times[-1], 5):
        assert held(times, horizon) >= min(15, len(times) / 2)
        assert 0.78 * default_half_width(times, horizon) > np.abs(times - horizon).min()
