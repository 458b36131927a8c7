"""Settings that every test shares."""

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from matplotlib import pyplot

matplotlib.use("Agg")

# A first call compiles kernels, so no example may be timed.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
