"""The least of several runs, which is the figure that noise disturbs least."""

import subprocess
import time

_SECONDS_EACH = 1.5
_SLICE_SECONDS = 0.1


def fastest(*functions, seconds=_SECONDS_EACH):
    """Each function's best time and its result. They take turns, so that they share the noise."""
    best, spent = [float("inf")] * len(functions), [0.0] * len(functions)
    results = [None] * len(functions)
    while min(spent) < seconds:
        for k, function in enumerate(functions):
            until = min(spent[k] + _SLICE_SECONDS, seconds)
            while spent[k] < until:
                start = time.perf_counter()
                results[k] = function()
                took = time.perf_counter() - start
                # A first call may compile, so it uses none of the budget unless it is slow anyway.
                spent[k] += took if best[k] < float("inf") or took > 5 * seconds else 0
                best[k] = min(best[k], took)
    return best, results


def run(*command, **options):
    arguments = [str(each) for each in command]
    return subprocess.run(arguments, check=True, capture_output=True, text=True, **options).stdout


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3)
    return f"{figure(seconds * scale)} {unit}"


def figure(value):
    """Two significant digits, or all the whole ones."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"
