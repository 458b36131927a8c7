"""Memory, accuracy at ten million subjects, and the cost of starting."""

import os
import sys
import tempfile
import tracemalloc

import numpy as np

import survroc as sr
from benchmarks.cohorts import simulate
from benchmarks.peers import COMMAND
from benchmarks.timing import duration, fastest, figure, run

FIRST_AUC = "import survroc as sr; sr.auc(sr.Surv.right([1, 2, 3], [1, 0, 1]), [3, 2, 1], 1)"


def _peak(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB"


def _late_horizon_difference():
    c = simulate(10_000_000)
    horizons = [*c.horizons(99), np.sort(c.time)[-20]]
    swept = sr.time_dependent_auc(c.surv, c.score, horizons)[-1]
    return abs(swept - sr.auc(c.surv, c.score, horizons[-1]).estimate.item())


def _first_auc():
    with tempfile.TemporaryDirectory() as empty:
        run(sys.executable, "-c", FIRST_AUC, env=os.environ | {"NUMBA_CACHE_DIR": empty})


def scale_rows():
    yield ["Measure", "Result", "Target"]
    c = simulate(1_000_000)
    few, many = c.horizons(3), c.horizons(100)
    (bare, floor), _ = fastest(lambda: sr.time_dependent_auc(c.surv, c.score, few), c.floor)
    yield ["AUC, 1,000,000 × 3, over the floor", f"{figure(bare / floor)}x", "at most 2x"]
    cox = sr.CoxCensoring(np.random.default_rng(0).normal(size=(1_000_000, 3)))
    for name, model in {"Kaplan–Meier weights": None, "Cox on 4 columns": cox}.items():
        peak = _peak(lambda model=model: sr.auc(c.surv, c.score, many, censoring=model))
        yield [f"Memory for AUC with errors, 1,000,000 × 100, {name}", peak, "400 MB"]
    difference = f"{_late_horizon_difference():.0e}"
    yield ["Sweep minus direct sum, 10,000,000 subjects, 19 controls", difference, "1e-09"]
    (first, helps), _ = fastest(_first_auc, lambda: run(COMMAND, "--help"))
    yield ["First `auc` after an install: whole process, with compiling", duration(first), "5 s"]
    yield ["`survroc --help`", duration(helps), ""]
