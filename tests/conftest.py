"""Settings that every test shares."""

import gc
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from matplotlib import pyplot

from survroc._inference import run
from tests.base.both_forms import compare_forms

matplotlib.use("Agg")
# At the default of 700 new objects, looking for garbage takes a fifth of the time of the imports.
gc.set_threshold(50_000)

# The test extra leaves scikit-survival out on the Pythons that it has no wheels for.
collect_ignore = [
    path
    for path in Path(__file__).parent.rglob("test_*.py")
    if "\nfrom sksurv" in path.read_text("utf-8") and not find_spec("sksurv")
]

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


@pytest.fixture
def uncorrected(monkeypatch):
    """Errors without the corrections for small samples and folds, to compare with derivatives."""
    monkeypatch.setattr(run, "corrected", lambda plain, widening, unseen: plain)


@pytest.fixture(scope="session")
def _checks_kernels(request):
    """Whether the run includes the kernels' own tests. Shorter runs compile only what repays it."""
    return any(item.path.name == "test_compiled.py" for item in request.session.items)


@pytest.fixture(scope="module", autouse=True)
def _both_forms(_checks_kernels):
    with pytest.MonkeyPatch.context() as monkeypatch:
        if _checks_kernels:
            compare_forms(monkeypatch)
        yield
