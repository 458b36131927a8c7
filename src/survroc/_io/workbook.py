"""The sheets of an Excel workbook, with each cell as the text that a CSV file would hold."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._base.messages import listing, quoted
from survroc._io import header
from survroc._io.grid import BYTES, Cells, Places

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_CELLS = Limit(
    100_000_000, "cells in a sheet", "Delete any stray cells far from the table, or save it as CSV."
)
_CORNER = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})([0-9]{1,9})"')
_HEAD_BYTES, _CHUNK = 4096, 1 << 20


class Sheet:
    semicolons = False

    def __init__(
        self, book: "ExcelReader", name: str, file: str, names: Collection[str], decimal: str | None
    ) -> None:
        self.name = name
        self.file = f"{file} (sheet {quoted(name)})"
        self._book = book
        self._decimal = decimal
        self._text = self._load("string")
        top = self._text.head(header.SEARCHED_ROWS).fill_null("").rows()
        self._header_at = header.find_header(top, names) if top else 0
        self.header = [cell.strip() for cell in top[self._header_at]] if top else []

    def read(self, positions: Sequence[int]) -> Cells:
        filled = pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != "")
        rows = np.flatnonzero(self._text.select(filled).to_series().to_numpy())
        rows = rows[rows > self._header_at]
        floats = self._load("float")
        # Only cells stored as numbers or truth values convert to booleans; text becomes null.
        stored = self._load("boolean") if self._decimal == "," else None
        columns = []
        for at in positions:
            column = _with_every_digit(self._text.to_series(at), floats.to_series(at))
            if stored is not None:
                commas = column.str.replace(".", ",", literal=True)
                column = commas.zip_with(stored.to_series(at).is_not_null(), column)
            columns.append(column.gather(rows))
        return Cells(columns, Places(self.file, "row", rows + 1))

    def _load(self, dtype: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        with _readable(self.file):
            # skip_rows=0 keeps empty rows at the top, so that row numbers are Excel's.
            sheet = self._book.load_sheet(self.name, header_row=None, skip_rows=0, dtypes=dtype)
            return sheet.to_polars() if sheet.width else pl.DataFrame()


def open_sheets(
    data: bytes, file: str, names: Collection[str], decimal: str | None, sheet: str | None
) -> list[Sheet]:
    import fastexcel

    if zipfile.is_zipfile(io.BytesIO(data)):  # Not the old xls format, whose sheets are small.
        _check_archive(data, file)
    with _readable(file):
        book = fastexcel.read_excel(data)
    chosen = book.sheet_names if sheet is None else [_choose(book.sheet_names, sheet, file)]
    sheets = [Sheet(book, name, file, names, decimal) for name in chosen]
    if not any(each.header for each in sheets):
        empty = sheets[0].file if sheets else file
        raise ValueError(f"{empty} is empty. It needs a header and rows of data.")
    return [each for each in sheets if each.header]


def _check_archive(data: bytes, file: str) -> None:
    """The reader aborts if a sheet's rectangle outgrows the memory, and skips the checksums."""
    with _readable(file):
        archive = zipfile.ZipFile(io.BytesIO(data))
    BYTES.check(sum(part.file_size for part in archive.infolist()))
    for name in archive.namelist():
        with _readable(file), archive.open(name) as part:
            corner = _CORNER.search(part.read(_HEAD_BYTES))
            while part.read(_CHUNK):  # zipfile compares the checksum at the end.
                pass
        if corner:
            width = sum((c - ord("@")) * 26**k for k, c in enumerate(reversed(corner[1])))
            _CELLS.check(width * int(corner[2]))


def _choose(names: list[str], sheet: str, file: str) -> str:
    for name in names:
        if header.key(name) == header.key(sheet):
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise ValueError(f"{file} has no sheet {quoted(sheet)}. Give --sheet one of {listing(names)}.")


def _with_every_digit(text: pl.Series, floats: pl.Series) -> pl.Series:
    """fastexcel rounds to nine decimals when it writes a number as text."""
    rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    return floats.cast(pl.String).zip_with(rounded, text)


@contextmanager
def _readable(file: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zipfile has no one kind of error for damage.
        raise ValueError(
            f"{file} is damaged, locked by a password, or not an Excel workbook. "
            "Save it again as xlsx or CSV, and unpack it if it is a zip archive."
        ) from error
