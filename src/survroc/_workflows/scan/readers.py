"""Each kind of wide input, read a range of columns at a time."""

import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data import columns
from survroc._data.features import is_anndata, matrix_of
from survroc._io.markers import Markers
from survroc._io.parquet import Parquet
from survroc._io.source import is_parquet

# A dense or sparse matrix of subjects × markers, or a list of columns.
Block = Any

# Each read of a file has a fixed cost, such as parsing Parquet's index of all columns.
_VALUES_PER_READ = 2_000_000
_MAPPED_ROWS_AT_ONCE, _MAPPED_BYTES_AT_ONCE = 16, 1 << 24

_NON_NUMERIC = Message(
    "non_numeric_marker", "non-numeric: convert the column to numbers, or leave it out"
)
_TOO_LARGE = Message(
    "marker_too_large", "too large: floats cannot tell integers beyond 2**53 apart; rescale them"
)


@dataclass(frozen=True)
class MarkerReader:
    """`read(start, stop)` gives those columns. `lazy` blocks are slices of a Dask array."""

    shape: tuple[int, ...]
    read: Callable[[int, int], Block]
    names: Sequence[str] | None = None
    on_disk: bool = False
    lazy: bool = False

    def blocks(self, width: int) -> Iterator[Block]:
        """The columns, `width` at a time."""
        subjects, count = self.shape
        reach = width * (max(1, _VALUES_PER_READ // (width * subjects)) if self.on_disk else 1)
        for start in range(0, count, reach):
            stop = min(start + reach, count)
            read = self.read(start, stop)
            for at in range(0, stop - start, width):
                yield _part_of(read, at, at + width)


def _part_of(block: Block, start: int, stop: int) -> Block:
    return block[start:stop] if isinstance(block, list) else block[:, start:stop]


def as_rows(block: Block) -> tuple[Floats, Array]:
    """A row of floats for each marker, and a note on each unreadable one, which is all 0."""
    if isinstance(block, np.ma.MaskedArray):
        block = np.where(np.ma.getmaskarray(block), np.nan, block.data)
    if not isinstance(block, list):
        block = np.asarray(block.toarray() if hasattr(block, "toarray") else block).T
    notes = np.full(len(block), "", object)
    if isinstance(block, np.ndarray) and block.dtype.kind in "biuf":
        with suppress(ValueError):  # Some integers are too large. The loop finds their columns.
            return columns.as_floats(block, "X"), notes
    values = np.zeros((len(block), len(block[0])))
    for k, column in enumerate(block):
        try:
            if column.ndim > 1:  # A column of structs or arrays.
                raise TypeError
            values[k] = columns.as_floats(column, "X")
        except (TypeError, ValueError) as error:
            notes[k] = _NON_NUMERIC if isinstance(error, TypeError) else _TOO_LARGE
    return values, notes


def open_markers(X: Any, subjects: int) -> MarkerReader:
    reader = _reader(X, subjects)
    shape = reader.shape
    if np.isnan(shape).any():
        raise ValueError("`X` has chunks of unknown size. Call `X.compute_chunk_sizes()` first.")
    if len(shape) != 2 or not shape[1]:
        raise ValueError(f"`X` has shape {shape}. Pass a matrix with a column for each marker.")
    if shape[0] != subjects:
        fix = "Transpose it" if shape[1] == subjects else "Pass one row for each, in the same order"
        raise ValueError(f"`X` has {shape[0]:,} rows, but there are {subjects:,} subjects. {fix}.")
    return reader


def _reader(X: Any, subjects: int) -> MarkerReader:
    if isinstance(X, str | os.PathLike):
        return _parquet(Path(X))
    if isinstance(X, Markers):
        return MarkerReader(X.shape, partial(_part_of, X), X.names, on_disk=True)
    if is_anndata(X):
        return replace(_anndata(matrix_of(X, "X"), subjects), names=list(map(str, X.var_names)))
    if hasattr(X, "iloc") and X.ndim == 2:  # narwhals refuses repeated names, such as gene symbols.
        return MarkerReader(X.shape, partial(_read_pandas, X), list(map(str, X.columns)))
    if _is_dask(X):
        return MarkerReader(X.shape, partial(_part_of, X), lazy=True)
    if hasattr(X, "tocsc"):
        return MarkerReader(X.shape, partial(_part_of, X.tocsc() if X.ndim == 2 else X))
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return MarkerReader(frame.shape, partial(_read_frame, frame), list(map(str, frame.columns)))
    if named := columns.named_columns(X, "X"):
        read = partial(_read_named, list(named.items()), subjects)
        return MarkerReader((subjects, len(named)), read, list(named))
    if not isinstance(X, np.ndarray):
        X = columns.as_array(X, "X", subjects, matrix=True)
    X = X[:, None] if X.ndim == 1 else X
    # Dropping the pages of a copy-on-write map would undo the caller's changes to it.
    if isinstance(X, np.memmap) and X.mode not in (None, "c") and hasattr(mmap, "MADV_DONTNEED"):
        return MarkerReader(X.shape, partial(_read_mapped, X), on_disk=True)
    return MarkerReader(X.shape, partial(_part_of, X))


def _is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") and hasattr(X, "rechunk")


def _anndata(matrix: Any, subjects: int) -> MarkerReader:
    if isinstance(matrix, np.ndarray) or _is_dask(matrix) or hasattr(matrix, "tocsc"):
        return _reader(matrix, subjects)
    if getattr(matrix, "format", None) == "csr":  # On disk by rows, any column takes a whole read.
        return _reader(matrix.to_memory(), subjects)
    return MarkerReader(matrix.shape, partial(_part_of, matrix), on_disk=True)


def _read_pandas(frame: Any, start: int, stop: int) -> Block:
    part = frame.iloc[:, start:stop]
    types = set(part.dtypes)
    if len(types) == 1 and types.pop().kind in "biuf":
        return np.asarray(part)
    return [columns.to_numpy(column) for _, column in part.items()]


def _read_frame(frame: nw.DataFrame[Any], start: int, stop: int) -> Block:
    part = frame[:, start:stop]
    # One conversion is far faster, but across types it would turn dates into numbers.
    one_type = len(set(getattr(part.to_native(), "dtypes", ()))) == 1
    if one_type and part[:, 0].dtype.is_numeric():
        return np.asarray(part.to_native())
    return [columns.to_numpy(column.to_native()) for column in part.iter_columns()]


def _read_named(named: list[tuple[str, Any]], subjects: int, start: int, stop: int) -> Block:
    return [columns.as_array(each, f"X[{name!r}]", subjects) for name, each in named[start:stop]]


def _parquet(path: Path) -> MarkerReader:
    if not is_parquet(path):
        found = "is not a Parquet file" if path.exists() else "does not exist"
        raise ValueError(
            f"`X` is the path {str(path)!r}, which {found}. Pass the path of one Parquet file, "
            "or read the data into an array or a frame."
        )
    file = Parquet(path.resolve(), str(path))
    # pandas stores its index among the columns.
    markers = [at for at in range(len(file.header)) if at not in file.annotations]
    names = [file.header[at] for at in markers]

    def read(start: int, stop: int) -> Block:
        return [np.asarray(column) for column in file.read(markers[start:stop])]

    return MarkerReader((file.height, len(names)), read, names, on_disk=True)


def _read_mapped(X: Any, start: int, stop: int) -> Array:
    """Copy the columns, and give the file's pages back as they are read, lest they add up."""
    mapping = X
    while not isinstance(mapping, mmap.mmap):
        mapping = mapping.base
    block = np.asarray(X)[:, start:stop]
    copy = np.empty_like(block)
    # The system maps far more than is asked for around each row, so go a few rows at a time.
    step = max(_MAPPED_ROWS_AT_ONCE, _MAPPED_BYTES_AT_ONCE // max(abs(block.strides[0]), 1))
    for row in range(0, len(block), step):
        copy[row : row + step] = block[row : row + step]
        mapping.madvise(mmap.MADV_DONTNEED)
    return copy
