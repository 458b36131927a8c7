"""A path or standard input becomes grids. The first bytes tell the format, not the file's name."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from posixpath import basename
from typing import Any

from survroc._base.messages import listing
from survroc._io import expression, packages
from survroc._io.delimited import Delimited
from survroc._io.grid import BYTES, Grid, ReadOptions, damage_reported
from survroc._io.header import ENCODING_FIX, count_named
from survroc._io.parquet import Parquet
from survroc._io.workbook import open_sheets

InputPath = str | os.PathLike[str]

_CHUNK = 1 << 24
# Past this, a compressed file is measured before it is kept.
_KEPT_UNMEASURED = 1 << 28
_COMPRESSED: dict[bytes, tuple[str, Callable[[io.BytesIO], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh[1-9]1AY&SY": ("bzip2", bz2.open),
    rb"\xfd7zXZ\x00": ("xz", lzma.open),
}
_PARQUET, _HDF5, _ZIP = b"PAR1", b"\x89HDF", b"PK\x03\x04"
_WORKBOOKS = (_ZIP, b"\xd0\xcf\x11\xe0")


def open_grids(source: InputPath, names: Collection[str], options: ReadOptions) -> Sequence[Grid]:
    """One grid, or one for each table that the file holds. `names` help to find the header."""
    file = "standard input" if source == "-" else os.fspath(source)
    try:
        if source != "-" and is_parquet(Path(source)):
            return [Parquet(Path(source).resolve(), file)]
        data = _unpacked(_unzipped(_read(source), file), file)
    except OSError as error:
        raise ValueError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    if data.startswith(_PARQUET):
        return [Parquet(data, file)]
    if data.startswith(_WORKBOOKS):
        return open_sheets(data, file, names, options)
    if data.startswith(_HDF5):
        return [packages.AnnDataGrid(data, file)]
    if grids := packages.open_r(data, file, options) or packages.open_readstat(data, file, options):
        return grids
    data = _as_utf8(data, file, options.encoding)
    return expression.open_annotated(data, file) or [Delimited(data, file, names)]


def with_names(grids: Sequence[Grid], names: Collection[str], options: ReadOptions) -> Grid:
    """The one table of a file that has the most of these columns."""
    counts = [count_named(grid.header, names) for grid in grids]
    best = [grid for grid, count in zip(grids, counts, strict=True) if count == max(counts)]
    refuse_several(best if max(counts) else [], options)
    return best[0]


def refuse_several(matching: Sequence[Grid], options: ReadOptions) -> None:
    if len(matching) > 1:
        sheets = listing([grid.name for grid in matching])
        raise ValueError(f"Several tables fit: {sheets}. Choose one with {options.sheet_option}.")


def is_parquet(path: Path) -> bool:
    # A pipe can be read only once.
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(_PARQUET)) == _PARQUET


def _read(source: InputPath) -> bytes:
    if source == "-":
        return _within_limit(sys.stdin.buffer)
    with open(source, "rb") as stream:
        BYTES.check(size := os.fstat(stream.fileno()).st_size)
        return stream.read() if size else _within_limit(stream)


def _within_limit(stream: Any) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(_CHUNK)):
        BYTES.check(content.tell())
    return content.getvalue()


def _unzipped(data: bytes, file: str) -> bytes:
    """The one file of a zip archive. A workbook, which is a zip archive too, stays as it is."""
    if not data.startswith(_ZIP):
        return data
    problem = f"{file} is a damaged or locked workbook or zip archive. Copy or save it again."
    with damage_reported(problem):
        archive = zipfile.ZipFile(io.BytesIO(data))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return data
    # macOS adds hidden files of its own.
    parts = [each for each in archive.infolist() if re.match("[^.]", basename(each.filename))]
    if len(parts) != 1:
        names = listing([each.filename for each in parts]) or "no file"
        raise ValueError(f"{file} holds {names}. Unpack it, and name the file that you want.")
    BYTES.check(parts[0].file_size)
    with damage_reported(problem):
        return archive.read(parts[0])


def _unpacked(data: bytes, file: str) -> bytes:
    found = [each for signature, each in _COMPRESSED.items() if re.match(signature, data)]
    if not found:
        return data
    kind, unpack = found[0]
    try:
        stream = unpack(io.BytesIO(data))
        content: bytes = stream.read(_KEPT_UNMEASURED)
        BYTES.check(size := len(content))
        while more := len(stream.read(_CHUNK)):
            BYTES.check(size := size + more)
        return content if size == len(content) else _within_limit(unpack(io.BytesIO(data)))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"{file} is a damaged or truncated {kind} file. Copy it again.") from error


def _as_utf8(data: bytes, file: str, encoding: str) -> bytes:
    """With one line end after each line. Stray bytes matter only if their column is used."""
    if encoding != "utf-8" or not data.isascii():
        try:
            data = data.decode(encoding, "replace").replace("\ufeff", "").encode()
        except (LookupError, UnicodeError) as error:
            raise ValueError(
                f"--encoding {encoding!r} is unknown. Common ones are utf-8, cp1252 and utf-16."
            ) from error
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise ValueError(
            f"Line {line} of {file} is not {encoding} text. {ENCODING_FIX} "
            "If it is not text, save it as CSV, Parquet or xlsx."
        )
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    whole = data.endswith(b"\n") and not data.endswith(b"\n\n")
    return data if whole else data.rstrip(b"\n") + b"\n"
