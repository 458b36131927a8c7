"""The data frames and named matrices of RDS and RData files, read through the package rdata.

A frame is converted column by column, since rdata's own frames keep only the last of two columns
with one name, and lose the attributes that say what a column's numbers mean.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from survroc._io.grid import Column, Grid, LoadedGrid, ReadOptions
from survroc._io.packages import as_series, extra, reading

_OBJECT, _WORKSPACE = b"X\n\0\0\0", (b"RDX2\n", b"RDX3\n")
_SECONDS_A_DAY = 86_400
# Windows knows the local time only from 1970 to 3000.
_LOCAL_RANGE = _SECONDS_A_DAY, 3e10


def open_r(data: bytes, file: str, options: ReadOptions) -> list[Grid]:
    """Nothing for other files."""
    if not data.startswith((_OBJECT, *_WORKSPACE)):
        return []
    rdata = extra("rdata", file, "an R", "r")
    convert = rdata.conversion.SimpleConverter({}, default_encoding=options.encoding).convert

    def attributes(node: Any) -> Any:
        return rdata.conversion.convert_attrs(node, convert)

    def tables(name: str, node: Any) -> Iterator[tuple[str, list[Column]]]:
        while node.info.type.name == "LIST":  # A workspace is a chain of named objects.
            yield from tables(convert(node.tag), node.value[0])
            node = node.value[1]
        about = attributes(node)
        members = node.value if node.info.type.name == "VEC" else ()
        named = zip(map(str, about.get("names", ())), members, strict=False)
        if "data.frame" in about.get("class", ()):
            labels = about["row.names"]
            columns = [Column("", as_series(labels))] if labels.dtype.kind in "OU" else []
            for title, each in named:
                columns += _columns(title, convert(each), attributes(each))
            yield name, columns
        elif [each is not None for each in _dimnames(about)] == [True, True]:
            labels = Column("", as_series(_dimnames(about)[0]))
            yield name, [labels, *_matrix_columns("", convert(node), about)]
        elif not name:
            for title, each in named:
                yield from tables(title, each)

    with reading(file, "R"):
        kind = ".rds" if data.startswith(_OBJECT) else ".rda"
        found = list(tables("", rdata.parser.parse_data(data, extension=kind).object))
    chosen: list[Grid] = []
    for name, columns in found:
        if columns and (not name or options.sheet in (None, name)):
            chosen.append(LoadedGrid(f"{file} (object {name!r})" if name else file, columns))
            chosen[-1].name = name
    if not chosen:
        raise ValueError(
            f"{file} holds no such data frame, and no matrix with row and column names. "
            "In R, save one with saveRDS(as.data.frame(x), file)."
        )
    return chosen


def _columns(name: str, values: Any, about: Mapping[str, Any]) -> list[Column]:
    """One column of a frame. A matrix, such as a `Surv`, gives several, and a list none."""
    classes = set(about.get("class", ()))
    if "POSIXlt" in classes:
        year, month, day, hour, minute, second = (
            pl.lit(as_series(values[part]))
            for part in ("year", "mon", "mday", "hour", "min", "sec")
        )
        moments = pl.datetime(year + 1900, month + 1, day, hour, minute, second.cast(int))
        return [Column(name, pl.select(moments).to_series())]
    if getattr(values, "ndim", 0) == 2:
        return _matrix_columns(name, values, about)
    if getattr(values, "ndim", 0) != 1:
        return []
    if "integer64" in classes:  # The integers' bits are stored as doubles, and the least is NA.
        integers = np.asarray(values, np.float64).view(np.int64)
        return [Column(name, pl.Series(integers).replace(np.iinfo(np.int64).min, None))]
    cells = as_series(values)
    if "factor" in classes:
        levels = as_series(about["levels"])
        cells = levels.gather(cells - 1)
        cells = cells.cast(pl.Enum(levels.drop_nulls())) if "ordered" in classes else cells
    elif "Date" in classes:
        cells = _local_clock(cells.cast(pl.Float64) * _SECONDS_A_DAY, "UTC")
    elif "POSIXct" in classes:
        cells = _local_clock(cells, about.get("tzone", [""])[0] or "")
    # haven keeps SPSS's missing codes, and each package's value labels, as attributes.
    missing = pl.repeat(False, len(cells), eager=True)
    if "na_values" in about:
        missing |= cells.is_in(as_series(about["na_values"]).cast(cells.dtype).implode())
    if "na_range" in about:
        missing |= cells.is_between(*about["na_range"])
    cells = cells.scatter(missing.arg_true(), None) if missing.any() else cells
    labels: Any = about.get("labels")
    words = labels.to_series().dropna() if hasattr(labels, "to_series") else {}
    return [Column(name, cells, {float(code): word for word, code in words.items()})]


def _matrix_columns(name: str, values: Any, about: Mapping[str, Any]) -> list[Column]:
    """Named as R writes them: y.time and y.status for a `Surv` y, and x for `scale(x)`."""
    columns = list(map(as_series, np.ma.asarray(getattr(values, "values", values)).T))
    titles = (_dimnames(about) or [None, None])[1]
    if name and len(columns) == 1:
        return [Column(name, columns[0])]
    # The time of a left- or interval-censored `Surv` is not follow-up.
    if titles is None or about.get("type", ["right"])[0].lstrip("m") not in ("right", "counting"):
        return []
    words = ["censored", *about["states"]] if "states" in about else []
    states = {float(code): str(word) for code, word in enumerate(words)}
    return [
        Column(f"{name}.{title}" if name else title, cells, states if title == "status" else {})
        for title, cells in zip(map(str, titles), columns, strict=True)
    ]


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
