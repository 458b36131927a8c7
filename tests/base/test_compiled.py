"""When a kernel is compiled, and that nothing but the time taken depends on it.

In a run that includes this file, `both_forms.py` compares the kernels that any test calls.
"""

import math
import os
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest

from survroc._base.compiled import Kernel, always_compiled, kernel, summing_kernel

CALL = Kernel.__call__


@pytest.fixture
def fresh(monkeypatch):
    """Kernels as a new process has them."""
    monkeypatch.setattr(Kernel, "__call__", CALL)
    monkeypatch.setattr(Kernel, "seconds_in_python", 0.0)


def log_of_count(count, value):
    count[0] += 1
    return math.log(value)


def total(values):
    found = 0.0
    for i in range(len(values)):
        found += values[i]
    return found


def never_compiled(values):
    return len(values)


def wraps_around(values):
    return values[0] * values[0]


def test_the_suite_notices_a_kernel_whose_forms_differ():
    with pytest.raises(AssertionError, match="wraps_around differs"):
        kernel(wraps_around)(np.array([200], np.uint8))


@pytest.mark.parametrize(
    ("make", "size", "value", "compiles"),
    [
        (kernel, 9, 1.0, False),
        (kernel, 100_000, 1.0, True),
        (kernel, 9, 0.0, True),  # Python refuses log(0), after it has changed the count.
        (always_compiled, 9, 1.0, True),
    ],
)
def test_a_kernel_is_compiled_where_python_will_not_do(fresh, make, size, value, compiles):
    made, count = make(log_of_count), np.zeros(size)
    assert made(count, value) == (0 if value else -math.inf)
    assert count[0] == 1
    assert bool(made._compiled) == compiles


def test_only_a_busy_kernel_is_compiled_once_python_has_used_its_time(fresh, monkeypatch):
    monkeypatch.setattr(Kernel, "_is_cached", False)
    busy, idle, Kernel.seconds_in_python = kernel(total), kernel(never_compiled), 5.0
    for _ in range(2000):
        busy(np.ones(10_000))
    idle(np.ones(3))
    assert (bool(busy._compiled), bool(idle._compiled)) == (True, False)


def test_a_cached_kernel_is_loaded_sooner(fresh):
    kernel(total).compiled(any_order=False)(np.ones(3))
    cached, uncached, Kernel.seconds_in_python = kernel(total), kernel(never_compiled), 1.0
    assert cached(np.ones(3)) == uncached(np.ones(3)) == 3
    assert (bool(cached._compiled), bool(uncached._compiled)) == (True, False)


def test_the_order_of_a_sum_depends_on_its_length_alone(fresh):
    made, values = summing_kernel(total), np.random.default_rng(0).normal(size=100_000)
    first = made(values[:1000])
    assert made(values) == pytest.approx(math.fsum(values), rel=1e-12)
    assert made(values[:1000]) == first == total(values[:1000])


def run(folder, *arguments, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    command = [sys.executable, "-W", "error", *arguments]
    return subprocess.check_output(command, env=environment, text=True, cwd=folder)


def test_a_first_command_on_a_small_cohort_compiles_nothing(tmp_path):
    lung = files("survroc._data.datasets") / "lung.csv"
    options = "--time time --event status --event-value 2 --score age --at 365 --format csv"
    assert "estimate" in run(tmp_path, "-m", "survroc", "auc", lung, *options.split())
    assert not list(tmp_path.rglob("*.nbi"))


def test_numba_can_be_switched_off(tmp_path):
    code = """
import numpy as np, survroc as sr
from survroc._base.compiled import Kernel
Kernel.seconds_in_python = np.inf
y, score = sr.Surv.right([1, 2, 3, 4], [1, 1, 0, 1]), [4, 2, 3, 1]
print(*sr.auc(y, score, [0.5, 2]).estimate.ravel(), sr.concordance(y, score).estimate.size)
print(sr.scan(y, np.column_stack([score, [4, 3, 2, 1]]), 2).estimate.ravel())
"""
    printed = run(tmp_path, "-c", code, NUMBA_DISABLE_JIT="1")
    assert printed.splitlines() == ["nan 0.75 1", "[0.75 1.  ]"]


SCRIPT = """
import sys
from numba.core import caching, event
from survroc._base.compiled import always_compiled

def full_disk(*_):
    raise OSError(28, "No space left on device")

# Permissions do not bind root, so these stand in for them.
if "full" in sys.argv:
    caching.IndexDataCacheFile._open_for_write = full_disk
if "nowhere" in sys.argv:
    caching.CacheImpl._locator_classes = []

@always_compiled
def double(x):
    return 2 * x

with event.install_recorder("numba:compile") as compilations:
    print(double(21), double(1), len(compilations.buffer) // 2)
"""
COMPILED_ONCE, FROM_THE_CACHE = "42 2 1\n", "42 2 0\n"


@pytest.mark.parametrize(("ending", "disk"), [("nbi", "full"), ("nbc", "nowhere")])
def test_a_damaged_or_unwritable_cache_costs_one_compilation(tmp_path, ending, disk):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert run(tmp_path, "script.py") == COMPILED_ONCE
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:40])
    assert run(tmp_path, "script.py", disk) == COMPILED_ONCE
    assert run(tmp_path, "script.py") == COMPILED_ONCE
    assert run(tmp_path, "script.py") == FROM_THE_CACHE
