"""A path or standard input becomes grids. The first bytes tell the format, not the file's name."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from survroc._base.messages import listing
from survroc._io.delimited import Delimited
from survroc._io.grid import BYTES, Grid
from survroc._io.parquet import Parquet
from survroc._io.workbook import open_sheets

Source = str | os.PathLike[str]

_CHUNK = 1 << 24
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_grids(
    source: Source, names: Collection[str], encoding: str, decimal: str | None, sheet: str | None
) -> Sequence[Grid]:
    """One grid, or one for each sheet of a workbook. `names` help to find the header."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', got {decimal!r}.")
    file = "standard input" if source == "-" else os.fspath(source)
    content = _content(source, file)
    if isinstance(content, Path) or content.startswith(_PARQUET):
        return [Parquet(content, file)]
    if content.startswith(_WORKBOOKS):
        return open_sheets(content, file, names, decimal, sheet)
    return [Delimited(_text(content, file, encoding), file, names)]


def refuse_several(matching: Sequence[Grid]) -> None:
    if len(matching) > 1:
        sheets = listing([getattr(grid, "name", grid.file) for grid in matching])
        raise ValueError(f"Several sheets fit: {sheets}. Choose one with --sheet.")


def _content(source: Source, file: str) -> bytes | Path:
    """The bytes, unzipped. A Parquet file stays on disk, to be read in parts."""
    try:
        if source != "-" and _is_parquet(Path(source)):
            return Path(source).resolve()
        with nullcontext(sys.stdin.buffer) if source == "-" else open(source, "rb") as stream:
            BYTES.check(0 if source == "-" else os.path.getsize(source))
            data = _read_within_limit(stream)
    except OSError as error:
        raise ValueError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    try:
        return _read_within_limit(gzip.open(io.BytesIO(data))) if data.startswith(_GZIP) else data
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{file} is a damaged or truncated gzip file. Copy it again.") from error


def _read_within_limit(stream: BinaryIO | gzip.GzipFile) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(_CHUNK)):
        BYTES.check(content.tell())
    return content.getvalue()


def _is_parquet(path: Path) -> bool:
    # A pipe can be read only once.
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(_PARQUET)) == _PARQUET


def _text(data: bytes, file: str, encoding: str) -> str:
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _not_text(file, encoding, data.count(b"\n", 0, error.start)) from error
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"--encoding {encoding!r} is unknown. Common ones are utf-8, cp1252 and utf-16."
        ) from error
    if "\0" in text:
        raise _not_text(file, encoding, text.count("\n", 0, text.index("\0")))
    return text.removeprefix("\ufeff")


def _not_text(file: str, encoding: str, lines_before: int) -> ValueError:
    return ValueError(
        f"Line {lines_before + 1} of {file} is not {encoding} text. Name its encoding, such as "
        "--encoding cp1252 or --encoding utf-16, or save it as UTF-8 CSV, Parquet or xlsx."
    )
