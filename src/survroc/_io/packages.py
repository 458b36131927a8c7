"""The files of Stata, SPSS, SAS, R and AnnData, each through its own library."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from survroc._io.grid import (
    FILE_ROWS,
    MATRIX_CELLS,
    Cells,
    Grid,
    LoadedGrid,
    Places,
    ReadOptions,
    damage_reported,
)

# How each file starts, whose it is, and pyreadstat's reader for it.
_READSTAT = {
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": ("Stata", "read_dta"),
    rb"\$FL[23]": ("SPSS", "read_sav"),
    rb"(?s).{40}ASCII SPSS PORT FILE": ("SPSS", "read_por"),
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS", "read_xport"),
}
_R_OBJECT, _R_WORKSPACE = b"X\n\0\0\0", (b"RDX2\n", b"RDX3\n")


class ReadStatGrid(Grid):
    """Values that the file declares missing, such as Stata's .a or a 99 in SPSS, read as null."""

    def __init__(self, data: bytes, file: str, package: str, reader: str, encoding: str) -> None:
        self.file, self._data, self._package, self._reader = file, data, package, reader
        # These files state their own encoding, though old ones may state it wrongly.
        self._options = {} if encoding == "utf-8" else {"encoding": encoding}
        _, self._about = self._load(metadataonly=True)
        self.header = [name or "" for name in self._about.column_names]
        FILE_ROWS.check(self._about.number_rows or 0)

    def read(self, positions: Sequence[int]) -> Cells:
        names = [self.header[at] for at in positions]
        frame, about = self._load(usecols=names)
        with _reading(self.file, self._package):
            single = [name for name in names if about.readstat_variable_types[name] == "float"]
            columns = [
                each.cast(pl.Float32) if each.name in single and each.dtype.is_float() else each
                for each in map(frame.get_column, names)
            ]
        return Cells(columns, Places(self.file, "row", np.arange(frame.height) + 1))

    def value_labels(self, position: int) -> Mapping[float, str]:
        labels = self._about.variable_value_labels.get(self.header[position], {})
        numbered = {k: v for k, v in labels.items() if isinstance(k, int | float) and v}
        return {float(code): word.strip() for code, word in numbered.items()}

    def _load(self, **options: Any) -> tuple[pl.DataFrame, Any]:
        import pyreadstat

        with _reading(self.file, self._package):
            read = getattr(pyreadstat, self._reader)
            stream = io.BytesIO(self._data)
            return read(stream, output_format="polars", **self._options, **options)  # type: ignore[no-any-return]


def open_readstat(data: bytes, file: str, options: ReadOptions) -> list[Grid]:
    found = [each for start, each in _READSTAT.items() if re.match(start, data)]
    return [ReadStatGrid(data, file, *each, options.encoding) for each in found]


def open_r(data: bytes, file: str, options: ReadOptions) -> list[Grid]:
    """The data frames and named matrices of an RDS or RData file. Nothing for other files."""
    if not data.startswith((_R_OBJECT, *_R_WORKSPACE)):
        return []
    rdata = _extra("rdata", file, "an R", "r")
    with _reading(file, "R"):
        kind = ".rds" if data.startswith(_R_OBJECT) else ".rda"
        parsed = rdata.parser.parse_data(data, extension=kind)
        loaded = rdata.conversion.convert(parsed, _R_CLASSES, default_encoding=options.encoding)
        objects = loaded if isinstance(loaded, dict) else {"": loaded}
        tables = {str(name): _r_table(each) for name, each in objects.items()}
    grids: list[Grid] = []
    for name, columns in tables.items():
        if columns and (not name or options.sheet in (None, name)):
            grids.append(LoadedGrid(f"{file} (object {name!r})" if name else file, columns))
            grids[-1].name = name
    if not grids:
        raise ValueError(
            f"{file} holds no such data frame, and no matrix with row and column names. "
            "In R, save one with saveRDS(as.data.frame(x), file)."
        )
    return grids


def open_anndata(data: bytes, file: str) -> Grid:
    """The observations' names, the columns of `obs`, then the columns of `X` as the markers."""
    anndata = _extra("anndata", file, "an HDF5", "anndata")
    with _reading(file, "AnnData"):
        stored = anndata.read_h5ad(io.BytesIO(data))
        index = (stored.obs.index.name or "obs_names", _series(stored.obs.index))
        columns = [index, *((str(name), _series(each)) for name, each in stored.obs.items())]
    annotations = range(len(columns))
    if stored.X is not None:
        MATRIX_CELLS.check(stored.n_obs * stored.n_vars)
        matrix = stored.X.toarray(order="F") if hasattr(stored.X, "toarray") else stored.X
        columns += zip(map(str, stored.var_names), map(pl.Series, matrix.T), strict=True)
    return LoadedGrid(file, columns, annotations)


class _RFrame(list[tuple[str, pl.Series]]):
    """The named columns of a data frame, after its row names."""


def _r_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> _RFrame:
    row_names = attributes["row.names"]
    named = {"": row_names} if np.asarray(row_names).dtype.kind in "OU" else {}
    # A column that is a list or a matrix, such as a Surv object, has no one value for a row.
    plain = {
        name: each
        for name, each in (named | dict(columns)).items()
        if isinstance(each, pl.Series) or getattr(each, "ndim", 0) == 1
    }
    return _RFrame((str(name), _series(each)) for name, each in plain.items())


def _r_factor(codes: Any, attributes: Mapping[str, Any]) -> pl.Series:
    levels = _series(attributes["levels"])
    labels = levels.gather(_series(codes) - 1)
    return labels.cast(pl.Enum(levels.drop_nulls())) if "ordered" in attributes["class"] else labels


def _r_moment(microseconds_in_unit: int) -> Any:
    def convert(counts: Any, _: Any) -> pl.Series:
        microseconds = _series(counts).cast(pl.Float64) * microseconds_in_unit
        return microseconds.cast(pl.Int64, strict=False).cast(pl.Datetime("us"))

    return convert


_R_CLASSES = {
    "data.frame": _r_frame,
    "factor": _r_factor,
    "Date": _r_moment(86_400_000_000),
    "POSIXct": _r_moment(1_000_000),
}


def _r_table(loaded: Any) -> list[tuple[str, pl.Series]]:
    if isinstance(loaded, _RFrame):
        return loaded
    if len(getattr(loaded, "coords", ())) != 2:  # rdata gives a named matrix as a DataArray.
        return []
    down, across = (loaded.coords[each].to_numpy() for each in loaded.dims)
    columns = map(_series, loaded.to_numpy().T)
    return [("", _series(down)), *zip(map(str, across), columns, strict=True)]


def _series(values: Any) -> pl.Series:
    """A NumPy or pandas column, without the PyArrow that Polars' own conversion needs."""
    if isinstance(values, pl.Series):
        return values
    from pandas import isna

    missing = np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else isna(values)
    array, missing = np.asarray(values), np.asarray(missing)
    if array.dtype.kind in "biuf":
        series = pl.Series(array.astype(array.dtype.newbyteorder("=")))
    else:
        series = pl.Series(list(map(str, array)), dtype=pl.String)
    series = series.scatter(np.flatnonzero(missing), None)
    if series.dtype == pl.String and getattr(values.dtype, "ordered", False):
        return series.cast(pl.Enum(list(map(str, values.dtype.categories))))
    return series


def _extra(module: str, file: str, kind: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(
            f"{file} is {kind} file, whose reader is not installed. "
            f"Install it with: pip install {module} (the extra survroc[{extra}])."
        ) from error


@contextmanager
def _reading(file: str, package: str) -> Iterator[None]:
    problem = (
        f"{file} is damaged, or is a kind of {package} file that cannot be read. "
        "Copy it again, or export it as CSV."
    )
    # The readers warn of classes and attributes that they skip, which nothing here uses.
    with damage_reported(problem), warnings.catch_warnings(action="ignore"):
        yield
