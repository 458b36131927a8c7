"""A command runs small loops as Python, which must give what the compiled loops give."""

import importlib
import os
import pkgutil
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest

import survroc as sr
from survroc._base.compiled import _arrays

# Declared `always_compiled`, with their helpers, or else run only on long arrays.
NEVER_IN_PYTHON = {"rank_test", "_renumber"}


class BothWays:
    """Stands in for a kernel, and compares what it leaves in its arguments with Python's."""

    in_python = False

    def __init__(self, compiled, seen):
        self._compiled, self._seen = compiled, seen
        self._numba_type_ = compiled._numba_type_  # For kernels that call this one.

    def __call__(self, *arguments):
        function = self._compiled.py_func
        self._seen.add(function)
        if BothWays.in_python:
            return function(*arguments)
        arrays = [each for each in _arrays(arguments) if each.flags.writeable]
        before = [each.copy() for each in arrays]
        BothWays.in_python = True
        try:
            with np.errstate(all="ignore"):
                returned = function(*arguments)
        finally:
            BothWays.in_python = False
        expected = [each.copy() for each in arrays]
        for array, values in zip(arrays, before, strict=True):
            array[...] = values
        assert self._compiled(*arguments) == returned
        rounding = 1e-12 * bool(self._compiled.targetoptions.get("fastmath"))
        for array, values in zip(arrays, expected, strict=True):
            with np.errstate(all="ignore"):
                np.testing.assert_allclose(array, values, rounding, rounding, err_msg=str(function))
        return returned


def kernels():
    for found in pkgutil.walk_packages(sr.__path__, "survroc."):
        module = importlib.import_module(found.name)
        for name, value in list(vars(module).items()):
            if hasattr(value, "py_func") and NEVER_IN_PYTHON.isdisjoint(
                {name, found.name.rpartition(".")[2]}
            ):
                yield module, name, value


def use_every_kernel():
    rng, n, times = np.random.default_rng(0), 150, [0.3, 0.9]
    score, site = rng.normal(size=n).round(1), rng.integers(3, size=n)
    time, status = rng.exponential(np.exp(-score)).round(1) + 0.1, rng.integers(3, size=n)
    y = sr.Surv.competing(time, status, 1)
    late = sr.Surv.right(time, status == 1, entry=time * rng.random(n) * (site == 0))
    for censoring in None, sr.KaplanMeier(site), sr.CoxCensoring():
        sr.auc(y, score, times, censoring=censoring, weights=rng.integers(3, size=n))
        sr.auc(y, score, times, censoring=censoring, within=site)
    sr.auc(late, score, times)
    sr.auc(y, score, times, controls="event_free", inference=sr.Bootstrap(2))
    sr.auc(y, np.exp(40 * rng.normal(size=n)), times)  # Too uneven for the short keys of a sort.
    sr.roc(y, score, times[1]).band()
    sr.concordance(y, score)
    sr.scan(y, score[:, None], times, n_jobs=1)
    curves = sr.predict(sr.CoxPH().fit(y, score), score)
    sr.brier(y, curves, times)
    sr.concordance(y, curves, method="antolini")
    single = sr.Surv.right(time, status == 1)
    sr.d_calibration(single, sr.predict(sr.CoxPH().fit(single, score), score))


def test_every_kernel_gives_the_same_in_python(monkeypatch):
    seen, every = set(), list(kernels())
    for module, name, compiled in every:
        monkeypatch.setattr(module, name, BothWays(compiled, seen))
    use_every_kernel()
    assert {name for _, name, compiled in every if compiled.py_func not in seen} == set()


def run(cache, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def test_a_first_command_on_a_small_cohort_compiles_nothing(tmp_path):
    lung = sr.load_dataset("lung")
    options = "--time time --event status --event-value 2 --score age --at 365 --format csv"
    file = files("survroc._data.datasets") / "lung.csv"
    header, row = run(tmp_path, "-m", "survroc", "auc", file, *options.split()).splitlines()
    printed = dict(zip(header.split(","), row.split(","), strict=False))
    expected = sr.auc(sr.Surv.right(lung["time"], lung["status"] == 2), lung["age"], 365)
    assert float(printed["estimate"]) == expected.estimate.item()
    assert float(printed["se"]) == pytest.approx(expected.se.item(), rel=1e-14)
    assert not list(tmp_path.rglob("*.nbi"))


SCRIPT = """
import numpy as np
from survroc import _base
_base.one_off_process = True
from survroc._base.compiled import kernel

@kernel
def add_one(values, top):
    values[0] += 1
    return top / top

def show(values, top=1.0):
    print(add_one(values, top), values[0], len(add_one.signatures))
"""


@pytest.mark.parametrize(
    ("calls", "printed"),
    [
        ("show(np.zeros(9)); show(np.zeros(9), 0.0)", "1.0 1.0 0 nan 1.0 1"),
        ("show(np.zeros(8000)); show(np.zeros(9000))", "1.0 1.0 0 1.0 1.0 1"),
        ("[add_one(np.zeros(8000), 1.0) for _ in range(8)]; show(np.zeros(8000))", "1.0 1.0 1"),
    ],
    ids=["python refuses", "long", "repeated"],
)
def test_a_kernel_is_compiled_once_python_will_not_do(tmp_path, calls, printed):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT + calls)
    assert run(tmp_path, script).split() == printed.split()
    # What is cached is used from the start.
    assert run(tmp_path, script).split()[2] == "1"
