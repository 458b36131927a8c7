"""A path or standard input becomes grids. The first bytes tell the format, not the file's name."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from survroc._base.messages import listing
from survroc._io import packages
from survroc._io.delimited import open_text
from survroc._io.grid import BYTES, Grid, ReadOptions, damage_reported
from survroc._io.header import ENCODING_FIX
from survroc._io.parquet import Parquet
from survroc._io.workbook import open_sheets

_CHUNK = 1 << 18
_COMPRESSED: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh[1-9]1AY&SY": bz2, rb"\xfd7zXZ\0": lzma}
_PARQUET, _HDF5, _ZIP, _XLS = b"PAR1", b"\x89HDF", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def open_grids(source: str | Path, names: Collection[str], options: ReadOptions) -> Sequence[Grid]:
    """One grid, or one for each table that the file holds. `names` help to find the header."""
    file = "standard input" if source == "-" else str(source)
    try:
        if source != "-" and is_parquet(Path(source)):
            return [Parquet(Path(source).resolve(), file)]
        data = _read(source)
    except OSError as error:
        raise ValueError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    data = _unzipped(data, file) if data.startswith(_ZIP) else data
    for signature, library in _COMPRESSED.items():
        if re.match(signature, data):
            with damage_reported(file, library.__name__):
                data = _up_to_the_limit(library.open(io.BytesIO(data)))
    BYTES.check(len(data))
    if data.startswith(_PARQUET):
        return [Parquet(data, file)]
    if data.startswith((_ZIP, _XLS)):
        return open_sheets(data, file, names, options)
    if data.startswith(_HDF5):
        return [packages.AnnDataGrid(data, file)]
    if grids := packages.open_r(data, file, options) or packages.open_readstat(data, file, options):
        return grids
    data = _as_utf8(data, file, options.encoding)
    return open_text(data, file, names)


def is_parquet(path: Path) -> bool:
    # A pipe can be read only once.
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(_PARQUET)) == _PARQUET


def _read(source: str | Path) -> bytes:
    if source == "-":
        return _up_to_the_limit(sys.stdin.buffer)
    with open(source, "rb") as stream:
        BYTES.check(size := Path(source).stat().st_size)
        return stream.read() if size else _up_to_the_limit(stream)


def _up_to_the_limit(stream: Any) -> bytes:
    """The whole stream, or enough of it to show that it is too long."""
    content = io.BytesIO()
    while content.tell() <= BYTES.most and (chunk := stream.read(_CHUNK)):
        content.write(chunk)
    return content.getvalue()


def _unzipped(data: bytes, file: str) -> bytes:
    """The one file of a zip archive. A workbook, which is a zip archive too, stays as it is."""
    with damage_reported(file, "xlsx or zip"):
        archive = zipfile.ZipFile(io.BytesIO(data))
    BYTES.check(sum(part.file_size for part in archive.infolist()))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return data
    # macOS adds hidden files of its own.
    names = [name for name in archive.namelist() if re.search(r"(^|/)[^./][^/]*$", name)]
    if len(names) != 1:
        found = listing(names) or "no file"
        raise ValueError(f"{file} holds {found}. Unpack it, and name the file that you want.")
    with damage_reported(file, "zip"):
        return archive.read(names[0])


def _as_utf8(data: bytes, file: str, encoding: str) -> bytes:
    """With one line end after each line. Stray bytes matter only if their column is used."""
    recoded = io.BytesIO()
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding, "replace")
        while chunk := text.read(_CHUNK):
            recoded.write(chunk.replace("\ufeff", "").encode())
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"--encoding {encoding!r} cannot read {file}. Common ones are utf-8, cp1252 and utf-16."
        ) from error
    data = recoded.getvalue()
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise ValueError(
            f"Line {line} of {file} is not {encoding} text. {ENCODING_FIX} "
            "If it is not text, save it as CSV, Parquet or xlsx."
        )
    return data if data.endswith(b"\n") else data + b"\n"
