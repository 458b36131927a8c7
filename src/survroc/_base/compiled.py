"""Compiled loops over plain arrays.

A kernel neither sorts nor allocates: both slow compilation severalfold, and NumPy's allocator is
faster on large arrays. It calls only helpers in its own file, because numba's cache misses edits
elsewhere. Pass writable, contiguous arrays, or it compiles again.

A command ends too soon to repay compiling for a small cohort, so it runs such loops as Python. A
kernel must therefore give the same bits either way, which `tests/base/test_compiled.py` checks.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from survroc import _base
from survroc._base.types import Array, lazy

F = TypeVar("F", bound=Callable[..., Any])

# Kernels own no memory and are never called from C, so they need no code for either.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# A kernel is compiled for an array longer than the first, or once its calls add up to the second.
_LONGEST_IN_PYTHON, _VALUES_IN_PYTHON = 8_192, 65_536
# Reordered sums can differ in the last bit, so what is cached must not decide how they run.
_SUMMED_IN_PYTHON = 3_000

# Compiled code skips its check for a negative index where the index is unsigned.
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)

_running = threading.local()


def kernel(function: F) -> F:
    return _compiled(function, _VALUES_IN_PYTHON)


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be taken in any order, so that the CPU adds several at once."""
    return _compiled(function, _SUMMED_IN_PYTHON, fastmath={"reassoc"})


def always_compiled(function: F) -> F:
    """A kernel that Python would round differently, as when it calls a `summing_kernel`."""
    return _compiled(function, 0)


def _compiled(function: F, budget: int, **options: Any) -> F:
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # No cache folder is writable: compile once in each process.
        compiled._cache = _DispensableCache(function)
    if _base.one_off_process:
        # numba asks this for the function to call, as long as it has none for the arguments.
        compiled._compile_for_args = _PythonFirst(compiled, budget, exact=not options)
    return cast(F, compiled)


class _PythonFirst:
    def __init__(self, compiled: Any, budget: int, exact: bool) -> None:
        self._function, self._compile = compiled.py_func, compiled._compile_for_args
        self._cache, self._budget, self._exact = compiled._cache, budget, exact

    def __call__(self, *arguments: Any) -> Any:
        if getattr(_running, "in_python", False):  # A helper runs the way that its caller does.
            return self._function
        longest = max((array.size for array in _arrays(arguments)), default=1)
        self._budget -= longest
        if longest > _LONGEST_IN_PYTHON or self._budget < 0 or (self._exact and self._is_cached):
            return self._compile(*arguments)
        return self._run

    @lazy
    def _is_cached(self) -> bool:
        with suppress(Exception):
            return bool(self._cache._cache_file._load_index())
        return False

    def _run(self, *arguments: Any) -> Any:
        before = [(array, array.copy()) for array in _arrays(arguments) if array.flags.writeable]
        _running.in_python = True
        try:
            with np.errstate(all="ignore", over="raise"):
                return self._function(*arguments)
        except (ArithmeticError, ValueError):  # Python refuses what compiled code makes NaN.
            for array, values in before:
                array[...] = values
        finally:
            _running.in_python = False
        return self._compile(*arguments)(*arguments)


def _arrays(arguments: tuple[Any, ...]) -> Iterator[Array]:
    for each in arguments:
        if isinstance(each, tuple):
            yield from _arrays(each)
        elif isinstance(each, np.ndarray):
            yield each


class _DispensableCache(FunctionCache):  # type: ignore[misc]
    """A cache that is damaged, or that cannot be written, costs a compilation and nothing else."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba's own method first imports all that compiling needs, which takes 0.3 s.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # Saving reads the index first, which may still be damaged.
            super().save_overload(sig, data)
