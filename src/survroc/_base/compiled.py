"""Compiled loops over plain arrays.

A kernel neither sorts nor allocates: both slow compilation severalfold, and NumPy's allocator is
faster on large arrays. It calls only helpers in its own file, because numba's cache misses edits
elsewhere. Pass writable, contiguous arrays, or it compiles again.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

# Kernels own no memory and are never called from C, so they need no code for either.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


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


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be taken in any order, so that the CPU adds several at once."""
    return kernel(function, fastmath={"reassoc"})


def kernel(function: F, **options: Any) -> F:
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # No cache folder is writable: compile once in each process.
        compiled._cache = _DispensableCache(function)
    return cast(F, compiled)
