"""Compiled loops over plain arrays.

A kernel neither sorts nor allocates: both slow compilation severalfold, and NumPy's allocator is
faster on large arrays. It calls only helpers in its own file, because numba's cache misses edits
elsewhere. Pass writable, contiguous arrays, or it compiles again.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable: compile once in each process.
        return cast(F, numba.njit(**options)(function))
