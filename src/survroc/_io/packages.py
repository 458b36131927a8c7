"""The files of Stata, SPSS, SAS, AnnData and R, each through its own library."""

import io
import re
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from survroc._base.types import lazy
from survroc._io.grid import MATRIX_CELLS, Grid, Numbers, ReadOptions, damage_reported

# How each file starts, whose it is, and pyreadstat's reader for it.
_READSTAT = {
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": ("Stata", "read_dta"),
    rb"\$FL[23]": ("SPSS", "read_sav"),
    rb"(?s).{40}ASCII SPSS PORT FILE": ("SPSS", "read_por"),
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS", "read_xport"),
}
# Only a column's display format says that it holds dates, and pyreadstat knows few of them.
_DATETIME_FORMAT = re.compile(r"%-?t[cC]|DT|.*(DATETIME|DATM|AMPM|8601(D[TNXZ]|LX)|EURDFDT)")
_DATE_FORMAT = re.compile(r"%-?t?d|.*(DAT[EX]|YY|8601DA|JULIAN|EURDF[DW])|(YEAR|MONNAME)\d*\.?$")
_XPORT_ROWS = re.compile(rb"HEADER RECORD\*{7}OBS.{57}")
_XPORT_RECORD = 80
_OBJECT, _WORKSPACE = b"X\n\0\0\0", (b"RDX2\n", b"RDX3\n")
# A member of an R frame: its name, its values and its attributes.
_Member = tuple[str, Any, Mapping[str, Any]]
# The readers warn of classes and attributes that they skip, which nothing here uses.
_quietly = partial(warnings.catch_warnings, action="ignore")
_SECONDS_A_DAY = 86_400
# Windows knows the local time only from 1970 to 3000.
_LOCAL_RANGE = _SECONDS_A_DAY, 3e10


class ReadStatGrid(Grid):
    """Values that the file declares missing, such as Stata's .a or a 99 in SPSS, read as null."""

    def __init__(self, data: bytes, file: str, package: str, reader: str, encoding: str) -> None:
        self.file, self._data, self._package, self._reader = file, data, package, reader
        # These files state their own encoding, though old ones may state it wrongly.
        self._options = {} if encoding == "utf-8" else {"encoding": encoding}
        self._about = about = self._load(metadataonly=True)[1]
        super().__init__(file, [name or "" for name in about.column_names])
        if reader == "read_xport" and not self._ends_with_a_whole_row():
            raise ValueError(f"{file} is a truncated or damaged SAS file. Copy it again.")
        # Some formats do not state their number of rows.
        self.height = about.number_rows or len(self.read([0])[0])
        for name, labels in about.variable_value_labels.items():
            numbered = {k: v for k, v in labels.items() if isinstance(k, int | float) and v}
            self.value_labels[name] = {float(code): word.strip() for code, word in numbered.items()}

    def read(self, positions: Sequence[int]) -> list[pl.Series]:
        names = [self.header[at] for at in positions]
        formats = {self._about.original_variable_types.get(name) or "" for name in names}
        moments = list(filter(_DATETIME_FORMAT.match, formats))
        days = list(filter(_DATE_FORMAT.match, formats.difference(moments)))
        dated = {"extra_date_formats": days, "extra_datetime_formats": moments}
        frame, about = self._load(usecols=names, **({} if self._package == "SPSS" else dated))
        single = [name for name in names if about.readstat_variable_types[name] == "float"]
        return [
            each.cast(pl.Float32) if each.name in single and each.dtype.is_float() else each
            for each in map(frame.get_column, names)
        ]

    def _ends_with_a_whole_row(self) -> bool:
        """A transport file has no count of rows, but blanks fill up its last record."""
        rows = _XPORT_ROWS.search(self._data)
        width = sum(self._about.variable_storage_width.values())
        if not (rows and width) or len(self._data) % _XPORT_RECORD:
            return False
        spare = (len(self._data) - rows.end()) % width
        return spare < _XPORT_RECORD and not self._data[len(self._data) - spare :].strip(b" \0")

    def _load(self, **options: Any) -> tuple[pl.DataFrame, Any]:
        import pyreadstat

        with damage_reported(self.file, self._package), _quietly():
            read = getattr(pyreadstat, self._reader)
            stream = io.BytesIO(self._data)
            return read(stream, output_format="polars", **self._options, **options)  # type: ignore[no-any-return]


def open_readstat(data: bytes, file: str, options: ReadOptions) -> list[Grid]:
    found = [each for start, each in _READSTAT.items() if re.match(start, data)]
    return [ReadStatGrid(data, file, *each, options.encoding) for each in found]


class AnnDataGrid(Grid):
    """The observations' names, the columns of `obs`, then the columns of `X` as the markers."""

    def __init__(self, data: bytes, file: str) -> None:
        self._read = _extra("anndata.io", file, "an HDF5", "anndata").read_elem
        with damage_reported(file, "AnnData"), _quietly():
            self._store = import_module("h5py").File(io.BytesIO(data))
            obs, var = self._read(self._store["obs"]), self._read(self._store["var"])
            columns = [_as_series(obs.index), *(_as_series(each) for _, each in obs.items())]
        markers = var.index if "X" in self._store else []
        super().__init__(file, map(str, [obs.index.name or "obs_names", *obs, *markers]), columns)
        self.annotations = range(len(columns))

    def read(self, positions: Sequence[int]) -> list[pl.Series]:
        return [self._columns[at] if at in self.annotations else self._of_x(at) for at in positions]

    def as_numbers(self) -> Numbers:
        """The columns of `obs` are never markers, so zeros hold their places."""
        from scipy import sparse

        shape, none = (self.height, len(self.annotations)), np.empty(0, np.intp)
        if sparse.issparse(self._matrix):
            values = sparse.hstack([sparse.csc_array(shape), self._matrix], "csc", np.float64)
        else:
            values = np.hstack([np.zeros(shape), self._matrix])
        return Numbers(values, none, none, pl.Series(dtype=pl.String))

    def _of_x(self, position: int) -> pl.Series:
        values = self._matrix[:, [position - len(self.annotations)]]
        return _as_series((values if isinstance(values, np.ndarray) else values.toarray())[:, 0])

    @lazy
    def _matrix(self) -> Any:
        MATRIX_CELLS.check(getattr(self._store["X"], "size", 0))  # A sparse one has none.
        with damage_reported(self.file, "AnnData"):
            return self._read(self._store["X"])


def _as_series(values: Any) -> pl.Series:
    """A NumPy or pandas column, without the PyArrow that Polars' own conversion needs."""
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
            f"Install it with: pip install {module.partition('.')[0]} (the extra survroc[{extra}])."
        ) from error


def open_r(data: bytes, file: str, options: ReadOptions) -> list[Grid]:
    """The data frames and named matrices of an RDS or RData file. Nothing for other files.

    A frame is converted column by column, since rdata's own frames keep only the last of two
    columns with one name, and lose the attributes that say what a column's numbers mean.
    """
    if not data.startswith((_OBJECT, *_WORKSPACE)):
        return []
    rdata = _extra("rdata", file, "an R", "r")
    convert = rdata.conversion.SimpleConverter({}, default_encoding=options.encoding).convert

    def attributes(node: Any) -> Any:
        return rdata.conversion.convert_attrs(node, convert)

    def tables(name: str, node: Any) -> Iterator[tuple[str, list[_Member]]]:
        while node.info.type.name == "LIST":  # A workspace is a chain of named objects.
            yield from tables(convert(node.tag), node.value[0])
            node = node.value[1]
        about = attributes(node)
        members = node.value if node.info.type.name == "VEC" else ()
        named = zip(map(str, about.get("names", ())), members, strict=False)
        if "data.frame" in about.get("class", ()):
            columns = [(title, convert(each), attributes(each)) for title, each in named]
            labels = about["row.names"]
            yield name, [("", labels, {}), *columns] if labels.dtype.kind in "OU" else columns
        elif [each is not None for each in _dimnames(about)] == [True, True]:
            yield name, [("", _dimnames(about)[0], {}), ("", convert(node), about)]
        elif not name:
            for title, each in named:
                yield from tables(title, each)

    grids: list[Grid] = []
    with damage_reported(file, "R"), _quietly():
        kind = ".rds" if data.startswith(_OBJECT) else ".rda"
        for name, members in tables("", rdata.parser.parse_data(data, extension=kind).object):
            columns = [column for member in members for column in _columns(*member)]
            if columns and (not name or options.sheet in (None, name)):
                title = f"{file} (object {name!r})" if name else file
                grid = Grid(title, [each.name for each in columns], columns)
                grid.name = name
                grid.value_labels = dict(_value_labels(own, about) for own, _, about in members)
                grids.append(grid)
    if not grids:
        raise ValueError(
            f"{file} holds no such data frame, and no matrix with row and column names. "
            "In R, save one with saveRDS(as.data.frame(x), file)."
        )
    return grids


def _columns(name: str, values: Any, about: Mapping[str, Any]) -> list[pl.Series]:
    """One member of a frame. A matrix, such as a `Surv`, gives several columns, and a list none.

    They are named as R writes them: y.time and y.status for a `Surv` y, and x for `scale(x)`.
    """
    dimensions = getattr(values, "ndim", 0)
    if dimensions == 1 or "POSIXlt" in about.get("class", ()):
        return [_vector(values, about).alias(name)]
    if dimensions != 2:
        return []
    columns = list(map(_as_series, np.ma.asarray(getattr(values, "values", values)).T))
    titles = (_dimnames(about) or [None, None])[1]
    if name and len(columns) == 1:
        return [columns[0].alias(name)]
    # The time of a left- or interval-censored `Surv` is not follow-up.
    if titles is None or about.get("type", ["right"])[0].lstrip("m") not in ("right", "counting"):
        return []
    prefix = f"{name}." if name else ""
    return [cells.alias(f"{prefix}{title}") for title, cells in zip(titles, columns, strict=True)]


def _vector(values: Any, about: Mapping[str, Any]) -> pl.Series:
    classes = set(about.get("class", ()))
    if "POSIXlt" in classes:
        year, month, day, hour, minute, second = (
            pl.lit(_as_series(values[part]))
            for part in ("year", "mon", "mday", "hour", "min", "sec")
        )
        moments = pl.datetime(year + 1900, month + 1, day, hour, minute, second.cast(int))
        return pl.select(moments).to_series()
    if "integer64" in classes:  # The integers' bits are stored as doubles, and the least is NA.
        integers = np.asarray(values, np.float64).view(np.int64)
        return pl.Series(integers).replace(np.iinfo(np.int64).min, None)
    cells = _as_series(values)
    if "factor" in classes:
        levels = _as_series(about["levels"])
        cells = levels.gather(cells - 1)
        return cells.cast(pl.Enum(levels.drop_nulls())) if "ordered" in classes else cells
    if "Date" in classes:
        return _local_clock(cells.cast(pl.Float64) * _SECONDS_A_DAY, "UTC")
    if "POSIXct" in classes:
        return _local_clock(cells, about.get("tzone", [""])[0] or "")
    # haven keeps SPSS's missing codes as attributes.
    if "na_values" in about:
        cells = cells.replace(_as_series(about["na_values"]).cast(cells.dtype).unique(), None)
    if "na_range" in about:
        cells = cells.scatter(cells.is_between(*about["na_range"]).arg_true(), None)
    return cells


def _value_labels(name: str, about: Mapping[str, Any]) -> tuple[str, Mapping[float, str]]:
    """A column's name and the words for its numbers: a `Surv`'s states, or haven's labels."""
    if "states" in about:
        states = enumerate(["censored", *about["states"]])
        return f"{name}.status", {float(code): str(word) for code, word in states}
    labels: Any = about.get("labels")
    is_numbered = hasattr(labels, "to_series") and labels.dtype.kind in "iuf"
    words = labels.to_series().dropna() if is_numbered else {}
    return name.strip(), {float(code): word for word, code in words.items()}


def _dimnames(about: Mapping[str, Any]) -> list[Any]:
    names = about.get("dimnames", ())
    return list(names.values() if isinstance(names, Mapping) else names)


def _local_clock(seconds: pl.Series, zone: str) -> pl.Series:
    """Moments as R shows them: in the column's own zone or, without one, in this computer's."""
    seconds = seconds.cast(pl.Float64).fill_nan(None)
    moments = (seconds * 1e6).cast(pl.Int64, strict=False).cast(pl.Datetime("us", "UTC"))
    if zone:
        with suppress(pl.exceptions.PolarsError):
            return moments.dt.convert_time_zone(str(zone)).dt.replace_time_zone(None)
    seconds = seconds.clip(*_LOCAL_RANGE)
    offsets = {each: time.localtime(each).tm_gmtoff for each in seconds.drop_nulls().unique()}
    shift = seconds.replace_strict(offsets, default=0, return_dtype=pl.Int64) * 10**6
    return moments.dt.replace_time_zone(None) + shift.cast(pl.Duration("us"))
