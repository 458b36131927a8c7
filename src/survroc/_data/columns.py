"""Lists, NumPy, pandas, Polars and Arrow columns become clean arrays, or a clear error.

Columns are matched by position. A pandas index never aligns them, but may show that they differ.
"""

import math
from collections.abc import Collection, Mapping, Sized
from datetime import date, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.messages import SHOWN, Message, listing
from survroc._base.types import Array, Flags, Floats

LARGEST_EXACT_INTEGER = 2**53
_PLAIN = (np.ndarray, list, tuple, range)


def at_fault(bad: Flags, what: str) -> Message:
    """Say how many values are bad and where, such as "2 negative values (rows 3, 7, ...)"."""
    rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
    return Message(
        "at_fault",
        "{count:,} {what} value{count:s} ({rows:rows})",
        count=int(np.count_nonzero(bad)),
        what=what,
        rows=rows[: SHOWN + 1].tolist(),
    )


def named_columns(table: object, name: str) -> dict[str, Any] | None:
    """The columns of a dict or a frame. None for anything else."""
    if isinstance(table, _PLAIN):
        return None
    if isinstance(table, Mapping):
        pairs = list(table.items())
    else:
        import narwhals as nw

        try:
            frame = nw.from_native(table, pass_through=True)
        except nw.exceptions.DuplicateError:
            raise ValueError(
                f"`{name}` repeats a column name. Give each a distinct name."
            ) from None
        if isinstance(frame, nw.LazyFrame):
            raise TypeError(f"`{name}` is a lazy frame. Collect it first.")
        if not isinstance(frame, nw.DataFrame):
            return None
        pairs = [(column.name, column.to_native()) for column in frame.iter_columns()]
    columns = {str(key): column for key, column in pairs}
    if not columns or len(columns) < len(pairs):
        raise ValueError(f"`{name}` needs at least one column, and a distinct name for each.")
    return columns


def to_numpy(values: Any) -> Array:
    arrow_type = getattr(values, "type", None) if hasattr(values, "cast") else None
    if hasattr(arrow_type, "index_type"):  # Arrow would turn a dictionary's nulls into values.
        values = values.cast(values.type.value_type)
    return np.asarray(values)


def as_array(values: Any, name: str, length: int | None = None, *, matrix: bool = False) -> Array:
    """One column or, with `matrix`, also a 2-D array, of the expected length."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        _refuse_missing(np.atleast_1d(values.mask), name)
    if isinstance(values, range):
        limits.ROWS.check(len(values))
    try:
        array = to_numpy(values)
    except ValueError as error:
        raise ValueError(f"`{name}` has rows of unequal lengths. Pass one value a row.") from error
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.array(values, object)  # Or numbers and NaN beside text would become text.
    if array.ndim == 0:
        raise TypeError(
            f"`{name}` must hold one value for each subject, got one {type(values).__name__}. "
            "Pass the column itself: a list, an array or a series."
        )
    if array.ndim == 2 and array.shape[1] == 1 and not matrix:
        array = array[:, 0]
    if array.ndim > 1 + matrix:
        raise ValueError(f"`{name}` has shape {array.shape}. Pass one column.")
    if array.size == 0:
        raise ValueError(f"`{name}` is empty. Pass at least one value.")
    limits.ROWS.check(len(array))
    if length is not None and len(array) != length:
        raise ValueError(
            f"`{name}` has {len(array):,} rows, but there are {length:,} subjects. "
            "Pass one row for each subject, in the same order."
        )
    return array


def numbers(values: Any, name: str, length: int | None = None, *, matrix: bool = False) -> Floats:
    """Finite float64 values. May share memory with the input, so never write to them."""
    array = as_floats(as_array(values, name, length, matrix=matrix), name)
    if not np.isfinite(array).all():
        _refuse_missing(np.isnan(array), name)
        raise ValueError(
            f"`{name}` has {at_fault(np.isinf(array), 'infinite')}. "
            "Replace them with finite numbers, or drop those subjects from every column."
        )
    return array


def non_negative(values: Any, name: str, length: int | None = None) -> Floats:
    array = numbers(values, name, length)
    if array.min() < 0:
        raise ValueError(
            f"`{name}` has {at_fault(array < 0, 'negative')}. Correct them: they must be 0 or more."
        )
    return array


def is_single(value: Any) -> bool:
    """Whether this is one value, right or wrong, rather than a collection of them."""
    collection = isinstance(value, Sized) and getattr(value, "ndim", 1) != 0
    return isinstance(value, str | bytes) or not collection


def number(value: Any, name: str) -> float:
    if type(value) is float and math.isfinite(value):
        return value
    if not is_single(value):
        raise TypeError(f"`{name}` must be one number, got a {type(value).__name__}.")
    return float(numbers([value], name)[0])


def share(value: Any, name: str) -> float:
    """One number strictly between 0 and 1."""
    checked = number(value, name)
    if not 0 < checked < 1:
        raise ValueError(f"`{name}` must lie between 0 and 1, such as 0.95, got {value!r}.")
    return checked


def whole_number(value: Any, name: str, least: int) -> int:
    if not (isinstance(value, Integral) and _is_number_type(type(value)) and int(value) >= least):
        raise ValueError(f"`{name}` must be a whole number, {least} or more, got {value!r}.")
    return int(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"`{name}` must be True or False, got {value!r:.80}.")
    return bool(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {listing(choices)}, got {value!r}.")
    return value


def as_floats(array: Array, name: str) -> Floats:
    """Convert to float64 with nulls as NaN. Refuses text, dates and durations."""
    kind = array.dtype.kind
    if kind == "O":
        return _objects_as_floats(array, name)
    if kind not in "biuf":
        raise _not_numbers(array.flat[0], np.ones(array.shape, bool), name)
    if kind in "iu" and array.itemsize == 8:
        _refuse_huge_integers(max(int(array.max()), -int(array.min())), name)
    return array.astype(np.float64, copy=False)


def holds_numbers(array: Array) -> bool:
    if array.dtype.kind == "O":
        return any(_is_number_type(kind) for kind in set(map(type, array[_present(array)])))
    return array.dtype.kind in "biuf"


def labels(values: Any, name: str, length: int | None = None) -> tuple[Array, list[Any]]:
    """Each row's code, and the sorted distinct values that the codes index."""
    array = as_array(values, name, length)
    if array.dtype.kind != "O":
        distinct, codes = np.unique(array, return_inverse=True)
        _refuse_missing((distinct != distinct)[codes], name)
        return codes, distinct.tolist()
    try:
        levels = sorted(set(array), key=str)
    except TypeError as error:
        raise TypeError(f"`{name}` must hold numbers or text, one for each subject.") from error
    if any(map(_is_null, levels)):
        _refuse_missing(~_present(array), name)
    code = {level: index for index, level in enumerate(levels)}
    return np.fromiter(map(code.__getitem__, array), np.intp, len(array)), levels


def _objects_as_floats(array: Array, name: str) -> Floats:
    present = _present(array)
    strange = present & ~np.vectorize(lambda v: _is_number_type(type(v)), otypes=[bool])(array)
    if strange.any():
        raise _not_numbers(array[strange][0], strange, name)
    _refuse_huge_integers(max((abs(v) for v in array.flat if type(v) is int), default=0), name)
    return np.where(present, array, np.nan).astype(np.float64)


def _is_number_type(kind: type) -> bool:
    return kind is not np.timedelta64 and issubclass(kind, Real | Decimal | np.bool_)


def _is_null(value: Any) -> bool:
    if isinstance(value, float | Decimal | np.generic):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # Those of pandas.


def _present(array: Array) -> Flags:
    return ~np.fromiter(map(_is_null, array.flat), bool, array.size).reshape(array.shape)


def _not_numbers(example: Any, bad: Flags, name: str) -> TypeError:
    if isinstance(example, timedelta | np.timedelta64):
        return TypeError(
            f"`{name}` holds timedeltas, whose unit is ambiguous. Give times and horizons as "
            "numbers in one unit: for days, divide by `datetime.timedelta(days=1)`."
        )
    if isinstance(example, date | np.datetime64):
        return TypeError(
            f"`{name}` holds dates. Subtract the start date, then give the result as a number: "
            "for days, divide by `datetime.timedelta(days=1)`."
        )
    return TypeError(
        f"`{name}` has {at_fault(bad, 'non-numeric')}, such as {str(example)!r}. "
        "Convert the column to numbers."
    )


def _refuse_huge_integers(largest: int, name: str) -> None:
    if largest > LARGEST_EXACT_INTEGER:
        raise ValueError(
            f"`{name}` has integers beyond 2**53, which floats cannot tell apart. "
            "Rescale them, or convert them to floats yourself."
        )


def _refuse_missing(missing: Flags, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"`{name}` has {at_fault(missing, 'missing')}. "
            "Fill them in, or drop those subjects from every column."
        )
