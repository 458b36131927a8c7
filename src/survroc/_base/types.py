"""Array aliases, and helpers for objects that do not change once built."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
# Unsigned, so that compiled loops skip the check for negative indices.
Rows = NDArray[np.uint32]

T = TypeVar("T")


class lazy(Generic[T]):
    """`functools.cached_property` without the lock that Python 3.11 shares among instances."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class ReadOnlyArrays:
    """Base for frozen dataclasses whose arrays stay read-only, after unpickling too."""

    def __post_init__(self) -> None:
        ReadOnlyArrays.__setstate__(self, self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = self.__dict__
        for name, value in state.items():
            own[name] = read_only(value) if isinstance(value, np.ndarray) else value


def shallow_copy(original: T, **changes: object) -> T:
    """`copy.copy` for a plain object, in a tenth of the time, with some attributes changed."""
    other = object.__new__(type(original))
    vars(other).update(vars(original), **changes)
    return other


class NamedArrays(Mapping[str, Array]):
    """A dict of arrays that cannot be changed, and can be pickled."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = dict(arrays)

    def __getitem__(self, name: str) -> Array:
        return read_only(self._arrays[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return repr(self._arrays)


def boxed(value: object) -> Array:
    """One object as an array, since NumPy would turn a bare `Message` into plain text."""
    box = np.empty(1, object)
    box[0] = value
    return box


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view
