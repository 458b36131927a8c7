"""Kernels: loops over plain arrays, which run as Python until numba would be quicker.

Loading numba takes about a second, and compiling takes several more. That is longer than a whole
analysis of a typical cohort takes in Python. So a kernel is compiled only when it gets a long
array, or when the time spent in Python would have paid for it.

Both forms must give the same bits, so that a result does not depend on what ran before it. The
tests compare them on the calls that the suite makes. To write a kernel:

- Neither sort nor allocate. Both slow compilation severalfold, and NumPy's allocator is faster on
  large arrays. Pass writable, contiguous arrays, or it compiles again.
- Call only kernels of the same file, because numba's cache misses edits elsewhere.
- Take `exp` and `log` from `math`, and multiply out powers. NumPy rounds them differently.
- Do not divide a Python float by zero or take its log there, which only compiled code allows.
"""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import update_wrapper
from glob import glob
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from survroc._base.types import Array, lazy

F = TypeVar("F", bound=Callable[..., Any])
_Form = Callable[..., Any]

# An array of this size is never given to Python.
_LONG = 65_536
# About half of what it costs to load an analysis's kernels from the cache, and to compile them.
_SECONDS_TO_LOAD, _SECONDS_TO_COMPILE = 0.3, 3.0
# The same for compiling one kernel. A light one is not compiled just because others are heavy.
_SECONDS_FOR_ONE = 0.25

# Compiled code skips its check for a negative index where the index is unsigned.
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)


def kernel(function: F) -> F:
    """A loop whose work is about in proportion to its largest array."""
    return cast(F, Kernel(function))


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be taken in any order, so that the CPU adds several at once.

    The order changes the last bit, so it is free only where Python never runs: on long arrays,
    and under a kernel that is `always_compiled`.
    """
    return cast(F, Kernel(function, summing=True))


def always_compiled(function: F) -> F:
    """A kernel with much more work than its arrays suggest, or that Python rounds differently."""
    return cast(F, Kernel(function, python_first=False))


class Kernel:
    # The time that all kernels have spent in Python. At infinity, every call is compiled.
    seconds_in_python = 0.0

    def __init__(self, function: _Form, summing: bool = False, python_first: bool = True) -> None:
        update_wrapper(self, function)
        self.function, self.summing, self.python_first = function, summing, python_first
        self._own_seconds = 0.0
        self._compiled: dict[bool, _Form] = {}

    def __call__(self, *arguments: Any) -> Any:
        any_order = not self.python_first or (self.summing and _has_long_side(arguments))
        if ready := self._compiled.get(any_order):
            return ready(*arguments)
        if any_order or self._compiled or self._repays_compiling(arguments):
            return self.compiled(any_order)(*arguments)
        started = time.thread_time()
        before = [(each, each.copy()) for each in arrays_in(arguments) if each.flags.writeable]
        try:
            with np.errstate(all="ignore", over="raise"):
                return self.python(*arguments)
        except (ArithmeticError, ValueError):  # Python refuses what compiled code makes NaN.
            for array, values in before:
                array[...] = values
        finally:
            took = time.thread_time() - started
            self._own_seconds += took
            Kernel.seconds_in_python += took
        return self.compiled(any_order)(*arguments)

    def _repays_compiling(self, arguments: tuple[Any, ...]) -> bool:
        if any(each.size >= _LONG for each in arrays_in(arguments)):
            Kernel.seconds_in_python = math.inf  # The rest of so large a job repays it too.
        spent = Kernel.seconds_in_python
        return (
            spent == math.inf
            or (spent > _SECONDS_TO_COMPILE and self._own_seconds > _SECONDS_FOR_ONE)
            or (spent > _SECONDS_TO_LOAD and self._is_cached)
        )

    @lazy
    def _is_cached(self) -> bool:
        """A guess from the names of numba's files, without loading it. A wrong one costs time."""
        source = Path(self.function.__code__.co_filename)
        name = f"**/{source.stem}.{self.function.__name__}-*.nbi"
        usual = source.with_name("__pycache__"), os.path.expanduser("~/.cache/numba")
        folders = [chosen] if (chosen := os.environ.get("NUMBA_CACHE_DIR")) else usual
        return any(glob(name, root_dir=folder, recursive=True) for folder in folders)

    @lazy
    def python(self) -> _Form:
        # Python's own integers are several times quicker there than NumPy's.
        return self._calling(lambda helper: helper.python, unsigned=int, signed=int)

    def compiled(self, any_order: bool) -> _Form:
        if any_order not in self._compiled:
            self._compiled.setdefault(any_order, _with_cache(*self._for_numba(any_order)))
        return self._compiled[any_order]

    def _for_numba(self, any_order: bool) -> tuple[_Form, dict[str, Any]]:
        """The function to compile, and numba's options for it."""
        from numba.extending import register_jitable

        def jitable(helper: Kernel) -> Any:
            function, options = helper._for_numba(any_order)
            return register_jitable(**options)(function)

        function = self._calling(jitable)
        if any_order:  # The cache tells functions apart by name, and not by their options.
            function.__qualname__ += "_in_any_order"
        fastmath = {"reassoc"} if any_order and self.summing else False
        return function, {"error_model": "numpy", "fastmath": fastmath}

    def _calling(self, form: Callable[["Kernel"], _Form], **changed: Any) -> _Form:
        """A copy of the function, which calls that form of each kernel that it uses."""
        code, names = self.function.__code__, self.function.__globals__ | changed
        for name in code.co_names:
            if isinstance(names.get(name), Kernel):
                names[name] = form(names[name])
        return FunctionType(code, names, argdefs=self.function.__defaults__)


def _with_cache(function: _Form, options: dict[str, Any]) -> _Form:
    """Compile on first use. A damaged or unwritable cache costs a compilation and nothing else."""
    import numba

    def jit(cache: bool) -> Any:
        return numba.njit(function, nogil=True, cache=cache, **options)

    uncached = jit(cache=False)
    if uncached is function:  # NUMBA_DISABLE_JIT is set.
        return cast(_Form, np.errstate(all="ignore")(function))
    try:
        compiled = jit(cache=True)
    except RuntimeError:  # No cache folder is writable.
        return cast(_Form, uncached)

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        try:
            return compiled(*arguments)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(Exception):
                jit(cache=True).recompile()  # With nothing compiled, this only empties the cache.
        with suppress(Exception):
            return compiled(*arguments)
        compiled = uncached  # An error that is the kernel's own is raised from here.
        return compiled(*arguments)

    return call


def _has_long_side(arguments: tuple[Any, ...]) -> bool:
    return any(each.size >= _LONG and max(each.shape) >= _LONG for each in arrays_in(arguments))


def arrays_in(arguments: tuple[Any, ...]) -> Iterator[Array]:
    for each in arguments:
        if isinstance(each, tuple):
            yield from arrays_in(each)
        elif isinstance(each, np.ndarray):
            yield each
