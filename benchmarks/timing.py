"""The least of several runs, which is the figure that noise disturbs least."""

import os
import subprocess
import tempfile
import time
import tracemalloc

_SECONDS_EACH = 1.0
_SLICE_SECONDS = 0.1
# Processes keep Python's bytecode here, as an installed package would have it from the start.
_BYTECODE = tempfile.TemporaryDirectory()


def fastest(*functions, seconds=_SECONDS_EACH):
    """Each function's best time and its result. They take turns, so that they share the noise.

    Any of them may have to compile, so the first call of each is not timed.
    """
    best, spent = [float("inf")] * len(functions), [0.0] * len(functions)
    results = [function() for function in functions]
    while min(spent) < seconds:
        for k, function in enumerate(functions):
            until = min(spent[k] + _SLICE_SECONDS, seconds)
            while spent[k] < until:
                start = time.perf_counter()
                results[k] = function()
                took = time.perf_counter() - start
                spent[k] += took
                best[k] = min(best[k], took)
    return best, results


def peak_memory(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def run(*command, cwd=None, **environment):
    settings = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": _BYTECODE.name}
    arguments, environment = map(str, command), os.environ | settings | environment
    return subprocess.check_output(
        list(arguments), stderr=subprocess.PIPE, text=True, cwd=cwd, env=environment
    )


def first_run(*command):
    """With nothing in numba's cache, as after an install."""
    with tempfile.TemporaryDirectory() as empty:
        return run(*command, cwd=empty, NUMBA_CACHE_DIR=empty)


def megabytes(count):
    return f"{count / 1e6:,.0f} MB"


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3)
    return f"{figure(seconds * scale)} {unit}"


def figure(value):
    """Two significant digits, or all the whole ones."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"
