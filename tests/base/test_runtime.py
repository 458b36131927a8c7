"""The library in its surroundings: imports, threads, forks, Ctrl-C, limits and large samples."""

import os
import subprocess
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

import survroc as sr
from survroc._base.threads import thread_count, thread_map

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

COHORT = """
import numpy as np, survroc as sr
rng = np.random.default_rng(0)
y, score = sr.Surv.right(rng.random(200_000), rng.random(200_000) < 0.6), rng.random(200_000)
"""


def python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, timeout=600, capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def cohort(size):
    rng = np.random.default_rng(0)
    score = rng.normal(size=size)
    event, censoring = rng.exponential(np.exp(-score)), rng.exponential(1.5, size)
    return sr.Surv.right(np.minimum(event, censoring), event <= censoring), score


def loaded_after(code):
    heavy = "{'numba', 'matplotlib', 'polars', 'pandas', 'sklearn', 'dask'}"
    return python(f"import sys, survroc as sr\n{code}\nprint(*{heavy} & set(sys.modules))")


def test_importing_loads_nothing_heavy():
    assert loaded_after("") == ""


def test_a_small_auc_loads_nothing_heavy():
    assert loaded_after("repr(sr.auc(sr.Surv.right([1, 2], [1, 1]), [2, 1], 1))") == ""


def test_every_public_name_loads_and_is_documented():
    assert all(getattr(sr, name).__doc__ for name in sr.__all__)


def test_calls_from_several_threads_agree():
    y, score = cohort(60_000)
    model = sr.CoxCensoring()
    shared = sr.auc(y, {"a": score, "b": score.round()}, [0.2, 0.5, 1], censoring=model)

    def errors(_):
        own = sr.auc(y, score, [0.2, 0.5, 1], censoring=model)
        return np.r_[own.se, shared.contrasts().se]

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(errors, range(6))
    np.testing.assert_array_equal(others, [first] * 5)


@posix
def test_a_forked_child_works_after_the_parent_used_threads():
    code = """
import multiprocessing
def errors(_): return sr.auc(y, score, [0.2, 0.5], n_jobs=2).se.tolist()
before = errors(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(errors, range(2)).get(300) == [before] * 2)
"""
    assert python(COHORT + code) == "True"


@posix
def test_ctrl_c_drops_the_replicates_that_have_not_started():
    code = """
import os, signal
fits = []
class Interrupting:
    def fit(self, surv, weights):
        fits.append(1)
        if len(fits) == 5:
            os.kill(os.getpid(), signal.SIGINT)
    def survival(self, times): return np.ones(len(times))
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    sr.auc(y, score, 0.5, censoring=Interrupting(), inference=sr.Bootstrap(5000), n_jobs=2)
except KeyboardInterrupt:
    print(len(fits))
"""
    assert int(python(COHORT + code)) < 100


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_joblib_worker_uses_one_thread(backend):
    counts = joblib.Parallel(2, backend=backend)(joblib.delayed(thread_count)(n) for n in (None, 3))
    assert counts == [1, 3]


def test_only_the_outermost_run_watches_its_progress():
    def inner(_):
        return thread_map(lambda _: threading.active_count(), range(2), 1, "Inner")

    before = threading.active_count()
    for _ in range(2):
        assert thread_map(inner, range(2), 1, "Outer") == [[before + 1] * 2] * 2


Y, SCORE = cohort(50)


@pytest.mark.parametrize(
    "call",
    [
        lambda: sr.Surv.right(range(10**12), [1]),
        lambda: sr.Surv.right(np.broadcast_to(1.0, 10**10), [1]),
        lambda: sr.auc(Y, SCORE, range(10**12)),
        lambda: sr.auc(Y, dict.fromkeys(range(200), SCORE), range(10**4)),
        lambda: sr.auc(Y, dict.fromkeys(range(300), SCORE), 0.5).contrasts(),
        lambda: sr.Bootstrap(10**9),
        lambda: sr.auc(Y, SCORE, np.linspace(0, 1, 5000), inference=sr.Bootstrap(10**5)),
    ],
)
def test_input_past_a_limit_is_refused(call):
    with pytest.raises(ValueError, match="past the limit of"):
        call()


@pytest.mark.parametrize("cases", [sr.Cumulative(), sr.Incident()])
def test_memory_does_not_grow_with_the_horizons(cases):
    y, score = cohort(50_000)

    def peak(horizons):
        tracemalloc.start()
        result = sr.auc(y, score, np.linspace(0.1, 1, horizons), cases=cases, n_jobs=1)
        result.integrated()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(100) < 1.2 * peak(3)


def test_the_sweep_keeps_its_precision_at_a_late_horizon():
    y, score = cohort(2_000_000)
    late = np.sort(y.time)[-10]
    swept = sr.time_dependent_auc(y, score, [*np.linspace(0.1, 2, 99), late])[-1]
    assert swept == pytest.approx(
        sr.auc(y, score, late, censoring=sr.KaplanMeier()).estimate.item(), abs=1e-12
    )
