"""Lists, NumPy, pandas, Polars and Arrow columns become clean arrays, or a clear error.

Columns are matched by position. A pandas index never aligns them, but may show that they differ.
"""

import math
import re
from collections.abc import Collection, Mapping, Sized
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from survroc._base import limits
from survroc._base.messages import SHOWN, Argument, Message, bad_type, bad_value, listing
from survroc._base.types import Array, Flags, Floats
from survroc._data.factor import Factor

LARGEST_EXACT_INTEGER = 2**53
_PLAIN = (np.ndarray, list, tuple, range)
_KINDS = dict.fromkeys("biuf", "numbers") | {"m": "timedeltas", "M": "dates"}
_TIMEDELTAS, _DATES = (timedelta, np.timedelta64), (date, np.datetime64)
_LONGEST_VALUE = 60
_NOT_NEGATIVE = "Correct them: they must be 0 or more."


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


def refuse(bad: Flags, what: str, name: str, fix: str, **fields: Any) -> None:
    """Raise if any value is bad, with their rows and the `fix`, which is a template."""
    if np.count_nonzero(bad):
        fault = at_fault(bad, what)
        raise bad_value("{name:column} has {fault}. " + fix, name=name, fault=fault, **fields)


def refuse_missing(missing: Flags, name: str) -> None:
    refuse(missing, "missing", name, "Fill them in, or drop those subjects from every column.")


def check_length(count: int, subjects: int | None, name: str, item: str = "row") -> None:
    if subjects is not None and count != subjects:
        text = (
            "{name:argument} has {count:,} {item}{count:s}, but there are {subjects:,} subjects. "
            "Pass one {item} for each subject, in the same order."
        )
        raise bad_value(text, name=name, count=count, item=item, subjects=subjects)


def brief(value: Any) -> str:
    """Any value's `repr`, on one short line."""
    plain = isinstance(value, np.generic) and value.dtype.kind not in "mM"
    text = " ".join(repr(value.item() if plain else value).split())
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def in_narwhals(table: Any, name: str, series: bool = False) -> Any:
    """Any library's frame, or with `series` a column too, as narwhals wraps it. Or else None."""
    import narwhals as nw

    try:
        frame = nw.from_native(table, pass_through=True, allow_series=series)
    except nw.exceptions.DuplicateError:
        text = "{name:argument} repeats a column name. Give each a distinct name."
        raise bad_value(text, name=name) from None
    if isinstance(frame, nw.LazyFrame):
        raise bad_type("{name:argument} is a lazy frame. Collect it first.", name=name)
    return frame if isinstance(frame, nw.DataFrame | nw.Series) else None


def named_columns(table: object, name: str) -> dict[str, Any] | None:
    """The columns of a dict or a frame. None for anything else."""
    if isinstance(table, Mapping):
        pairs = list(table.items())
    elif isinstance(table, _PLAIN) or (frame := in_narwhals(table, name)) is None:
        return None
    else:
        pairs = [(column.name, column.to_native()) for column in frame.iter_columns()]
    columns = {str(key): column for key, column in pairs}
    if not columns or len(columns) < len(pairs):
        text = "{name:argument} needs at least one column, and a distinct name for each."
        raise bad_value(text, name=name)
    return columns


def to_numpy(values: Any) -> Array:
    if type(values) is np.ndarray:
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        missing = np.array(None, values.dtype if values.dtype.kind in "fmM" else object)
        return np.where(values.mask, missing, values.data)  # NaN, NaT or None.
    if hasattr(values, "requires_grad"):  # A PyTorch tensor. NumPy lacks its bfloat16.
        values = values.detach().cpu()
        return np.asarray(values.float() if "bfloat16" in str(values.dtype) else values)
    arrow_type = getattr(values, "type", None) if hasattr(values, "cast") else None
    if hasattr(arrow_type, "index_type"):  # Arrow would turn a dictionary's nulls into values.
        values = values.cast(values.type.value_type)
    # Arrow and Polars would give zoned dates in UTC, and not as the local clock shows them.
    if getattr(arrow_type, "tz", None):
        return np.array(values.to_pylist(), object)
    if getattr(getattr(values, "dtype", None), "time_zone", None):
        values = values.dt.replace_time_zone(None)
    return np.asarray(values)


def declared_levels(values: Any) -> list[Any]:
    """The levels that a pandas categorical or a Polars enum states, in its order."""
    dtype: Any = getattr(values, "dtype", None)
    return list(dtype.categories) if type(dtype).__name__ in ("CategoricalDtype", "Enum") else []


def ordered_as_numbers(values: Any) -> Any:
    """Ordered labels, such as stages, as their places from 1. Anything else is left as it is."""
    dtype: Any = getattr(values, "dtype", None)
    if type(dtype).__name__ != "Enum" and not getattr(dtype, "ordered", False):
        return values
    place = {label: at for at, label in enumerate(dtype.categories, 1)}
    if all(_is_number_type(type(label)) for label in place):
        return values
    return np.array([place.get(label, np.nan) for label in to_numpy(values)], np.float64)


def as_array(values: Any, name: str, length: int | None = None, *, matrix: bool = False) -> Array:
    """One column or, with `matrix`, also a 2-D array, of the expected length."""
    if isinstance(values, range):
        limits.ROWS.check(len(values))
    try:
        array = to_numpy(values)
    except ValueError as error:
        text = "{name:argument} has rows of unequal lengths. Pass one value a row."
        raise bad_value(text, name=name) from error
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.array(values, object)  # Or numbers and NaN beside text would become text.
    if array.ndim == 0:
        text = (
            "{name:argument} must hold one value for each subject, got one {kind}. "
            "Pass the column itself: a list, an array or a series."
        )
        raise bad_type(text, name=name, kind=type(values).__name__)
    if array.ndim == 2 and array.shape[1] == 1 and not matrix:
        array = array[:, 0]
    if array.ndim > 1 + matrix:
        text = "{name:argument} has shape {shape}. Pass one column."
        raise bad_value(text, name=name, shape=array.shape)
    if array.size == 0:
        raise bad_value("{name:argument} is empty. Pass at least one value.", name=name)
    limits.ROWS.check(len(array))
    check_length(len(array), length, name)
    return array


def numbers(
    values: Any,
    name: str,
    length: int | None = None,
    *,
    matrix: bool = False,
    infinite: bool = False,
) -> Floats:
    """Float64 values, finite unless `infinite`. May share the input's memory: never write to it."""
    array = as_floats(as_array(values, name, length, matrix=matrix), name)
    if np.count_nonzero(np.isfinite(array)) < array.size:
        refuse_missing(np.isnan(array), name)
        fix = "Replace them with finite numbers, or drop those subjects from every column."
        refuse(np.isinf(array) & (not infinite), "infinite", name, fix)
    return array


def non_negative(values: Any, name: str, length: int | None = None) -> Floats:
    array = numbers(values, name, length)
    refuse(array < 0, "negative", name, _NOT_NEGATIVE)
    return array


def time_points(values: Any, name: str = "times") -> Floats:
    """One time or several, such as horizons. They belong to no subject that could be dropped."""
    array = as_floats(as_array(listed(values), name), name)
    fix = "Give finite times, in the unit of follow-up."
    refuse(~np.isfinite(array), "missing or infinite", name, fix)
    refuse(array < 0, "negative", name, _NOT_NEGATIVE)
    return array


def is_single(value: Any) -> bool:
    """Whether this is one value, right or wrong, rather than a collection of them."""
    collection = isinstance(value, Sized) and getattr(value, "ndim", 1) != 0
    return isinstance(value, str | bytes) or not collection


def listed(values: Any) -> Any:
    """For an argument that takes one value or several."""
    return [values] if is_single(values) else values


def number(value: Any, name: str) -> float:
    if not is_single(value):
        raise TypeError(_must_be("one number", name, f"a {type(value).__name__}"))
    found = float(as_floats(to_numpy(value).reshape(1), name)[0])
    if not math.isfinite(found):
        raise ValueError(_must_be("a finite number", name, brief(found)))
    return found


def share(value: Any, name: str) -> float:
    """One number strictly between 0 and 1."""
    checked = number(value, name)
    if not 0 < checked < 1:
        text = "{name:argument} must lie between 0 and 1, such as 0.95, got {got}."
        raise bad_value(text, name=name, got=brief(value))
    return checked


def whole_number(value: Any, name: str, least: int) -> int:
    if not (isinstance(value, Integral) and _is_number_type(type(value)) and int(value) >= least):
        raise ValueError(_must_be(f"a whole number, {least} or more", name, brief(value)))
    return int(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(_must_be("True or False", name, brief(value)))
    return bool(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(_must_be(f"one of {listing(choices)}", name, brief(value)))
    return value


def as_floats(array: Array, name: str) -> Floats:
    """Convert to float64 with nulls as NaN. Refuses text, dates and durations."""
    largest = 0
    if array.dtype == object:
        filled = present(array)
        is_number = np.vectorize(lambda value: _is_number_type(type(value)), otypes=[bool])
        if (strange := filled & ~is_number(array)).any():
            raise _not_numbers(array, strange, name)
        largest = max((abs(value) for value in array.flat if type(value) is int), default=0)
        array = np.where(filled, array, np.nan)
    elif array.dtype.kind not in "biuf":
        raise _not_numbers(array, np.ones(array.shape, bool), name)
    elif array.dtype.kind in "iu" and array.itemsize == 8:
        largest = max(int(array.max()), -int(array.min()))
    if largest > LARGEST_EXACT_INTEGER:
        text = (
            "{name:column} has integers beyond 2**53, which floats cannot tell apart. "
            "Rescale them, or convert them to floats yourself."
        )
        raise bad_value(text, name=name)
    return array.astype(np.float64, copy=False)


def _not_numbers(array: Array, bad: Flags, name: str) -> TypeError:
    example = array[bad][0]
    if isinstance(example, _TIMEDELTAS):
        text = (
            "{name:column} holds timedeltas, whose unit is ambiguous here. Give numbers: "
            "for days, divide by `datetime.timedelta(days=1)`."
        )
    elif isinstance(example, _DATES):
        text = "{name:column} holds dates. Subtract the start date."
    else:
        text = "{name:column} has {fault}, such as {got}. Convert the column to numbers."
    return bad_type(text, name=name, fault=at_fault(bad, "non-numeric"), got=brief(str(example)))


def kind_of(array: Array) -> str:
    """What a column holds: "numbers", even with stray text, "timedeltas", "dates" or "other"."""
    if array.dtype != object:
        return _KINDS.get(array.dtype.kind, "other")
    found = set(map(type, array[present(array)]))
    for kind, types in ("timedeltas", _TIMEDELTAS), ("dates", _DATES):
        if found and all(issubclass(each, types) for each in found):
            return kind
    return "numbers" if any(map(_is_number_type, found)) else "other"


def labels(values: Any, name: str, length: int | None = None) -> tuple[Array, list[Any]]:
    """Each row's code, and the sorted distinct values that the codes index."""
    array = as_array(values, name, length)
    if array.dtype.kind in "iu" and array.min() >= 0 and array.max() < len(array):
        counted = Factor.of_codes(array.astype(np.intp), int(array.max()) + 1)  # Needs no sort.
        return counted.codes, list(counted.levels)
    if array.dtype.kind not in "OUT":
        distinct, codes = np.unique(array, return_inverse=True)
        refuse_missing((distinct != distinct)[codes], name)
        return codes, distinct.tolist()
    cells = array.tolist()
    try:
        levels = sorted(set(cells), key=str)
    except TypeError as error:
        text = "{name:argument} must hold numbers or text, one for each subject."
        raise bad_type(text, name=name) from error
    if any(map(is_null, levels)):
        refuse_missing(~present(array), name)
    if len(levels) <= limits.ANALYSES.most:  # More are ids, whose order nobody sees.
        levels.sort(key=natural_order)
    code = {level: index for index, level in enumerate(levels)}
    return np.fromiter(map(code.__getitem__, cells), np.intp, len(array)), levels


def natural_order(label: Any) -> tuple[float, list[Any]]:
    """Numbers by their value, then text, in which "Site 2" comes before "Site 10"."""
    text = str(label)
    value = float(text) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) else math.inf
    parts = re.split("([0-9]{1,18})", text)
    return value, [int(part) if at % 2 else part for at, part in enumerate(parts)]


def present(array: Array) -> Flags:
    """False for None, NaN, NaT and pandas' NA."""
    if array.dtype != object:
        return np.asarray(array == array)
    return ~np.fromiter(map(is_null, array.flat), bool, array.size).reshape(array.shape)


def _must_be(wanted: str, name: str, got: str) -> Message:
    template = "{name:argument} must be {wanted}, got {got}."
    return Message("wrong_value", template, name=name, wanted=wanted, got=got)


def _is_number_type(kind: type) -> bool:
    return kind is not np.timedelta64 and issubclass(kind, Real | Decimal | np.bool_)


def is_null(value: Any) -> bool:
    if isinstance(value, float | Decimal | np.generic):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # Those of pandas.


@dataclass(frozen=True)
class TimeColumn:
    """The time column's pandas `index`, and whether it had `single` precision."""

    index: Any = None
    single: bool = False

    def check_order(self, values: Any, name: str) -> "TimeColumn":
        """Refuse pandas input whose row labels disagree with ours.

        Returns a copy that has the labels of `values`, if we had none.
        """
        if values is None or type(values) is np.ndarray:
            return self
        if isinstance(values, Mapping):
            known = self
            for key, column in values.items():
                known = known.check_order(column, Argument(name, str(key)))
            return known
        if (index := pandas_index(values)) is None:
            return self
        if self.index is None:
            return replace(self, index=index)
        if len(index) == len(self.index) and not index.equals(self.index):
            _refuse_disagreement(self.index, index, name)
            if _is_default(self.index):
                return replace(self, index=index)
        return self

    def comparable(self, times: Any) -> Any:
        """Times in the precision of follow-up, so that a follow-up time can equal one."""
        return in_single_precision(np.asarray(times)) if self.single else times

    def take(self, rows: Any) -> "TimeColumn":
        if self.index is None or _is_default(self.index):
            return replace(self, index=None)
        return replace(self, index=self.index[np.atleast_1d(np.arange(len(self.index))[rows])])


def pandas_index(values: Any) -> Any:
    """The row labels of a pandas object or an AnnData, or of curves that came from one."""
    if hasattr(type(values), "obs_names"):
        # An AnnData without labels has its row numbers as text.
        labels = values.obs_names
        return None if labels.tolist() == list(map(str, range(len(labels)))) else labels
    return values.index if hasattr(values, "iloc") or hasattr(values, "risk_at") else None


@np.errstate(over="ignore")
def in_single_precision(values: Floats) -> Floats:
    """The nearest float32 values. A float32 0.3 is above 0.3, but was meant to equal it."""
    return values.astype(np.float32).astype(np.float64)


def _refuse_disagreement(ours: Any, theirs: Any, name: str) -> None:
    # One file's reader may have given the id 7 as a number, and another's as text.
    alike = ours.dtype == theirs.dtype
    left, right = (each.tolist() if alike else list(map(str, each)) for each in (ours, theirs))
    if left == right:
        return
    fix = "`.reindex(time.index)` or, if its rows already match by position, pass `.to_numpy()`."
    if set(left) == set(right):
        text = "{name:argument} has the pandas index of the other columns, but in another order."
        raise bad_value(text + " Align it with " + fix, name=name)
    # pandas' own row numbers, even those left over from a filter, say nothing about ids.
    unrelated = _are_row_numbers(ours) != _are_row_numbers(theirs) and set(left).isdisjoint(right)
    numbered = ours.dtype.kind in "iu" and theirs.dtype.kind in "iu"
    if _is_default(ours) or _is_default(theirs) or (unrelated and not numbered):
        return
    row = next(at for at, (a, b) in enumerate(zip(left, right, strict=True)) if a != b)
    text = (
        "{name:argument} has other pandas labels than the other columns: {theirs} where they "
        "have {ours}. Spell the labels alike and align it with "
    )
    raise bad_value(text + fix, name=name, theirs=brief(right[row]), ours=brief(left[row]))


def _are_row_numbers(index: Any) -> bool:
    return index.dtype.kind in "iu" and index.name is None


def _is_default(index: Any) -> bool:
    return _are_row_numbers(index) and np.array_equal(index, np.arange(len(index)))
