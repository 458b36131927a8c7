"""The sheets of an Excel workbook, with each cell as the text that a CSV file would hold."""

import io
import re
import zipfile
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._base.messages import listing, quoted
from survroc._base.types import lazy
from survroc._io import header
from survroc._io.grid import Grid, Places, ReadOptions, damage_reported, located

# The reader holds a sheet's whole rectangle, at about 100 bytes a cell, be it filled or not.
_CELLS = Limit(25_000_000, "cells in a sheet", "Save it as CSV.")
_ALWAYS_READ, _CELLS_PER_FILLED = 3_000_000, 100
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]{1,9})"[^>]*(?<!/)>')
# The reader gives up at any error value that is newer than these.
_NEW_ERROR = re.compile(rb">#(?!N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!)[A-Z_]+!?(?=</(\w+:)?v>)")
_EMPTY_SHEET = b"<worksheet><sheetData></sheetData></worksheet>"


class Worksheet(Grid):
    def __init__(
        self, book: Any, name: str, file: str, names: Collection[str], decimal: str | None
    ) -> None:
        self.name, self._book, self._decimal = name, book, decimal
        self.file = f"{file} (sheet {quoted(name)})"
        self._text = self._load("string")
        top = self._text.head(header.SEARCHED_ROWS).fill_null("").rows()
        self._header_at = header.find_header(top, names) if top else 0
        super().__init__(self.file, top[self._header_at] if top else [])

    @lazy
    def places(self) -> Places:
        filled = pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != "")
        rows = np.flatnonzero(self._text.select(filled).to_series().to_numpy())
        return Places(self.file, "row", rows[rows > self._header_at] + 1)

    def read(self, positions: Sequence[int]) -> list[pl.Series]:
        # Only cells stored as numbers or truth values convert to booleans; text becomes null.
        stored = self._load("boolean") if self._decimal == "," else None
        columns = []
        for at in positions:
            text, floats = self._text.to_series(at), self._floats.to_series(at)
            # fastexcel rounds to nine decimals when it writes a number as text.
            rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
            text = floats.cast(pl.String).zip_with(rounded, text)
            if stored is not None:
                commas = text.str.replace(".", ",", literal=True)
                text = commas.zip_with(stored.to_series(at).is_not_null(), text)
            columns.append(text.gather(self.places.numbers - 1))
        return columns

    @lazy
    def _floats(self) -> pl.DataFrame:
        return self._load("float")

    def _load(self, dtype: str) -> pl.DataFrame:
        with damage_reported(self.file, "Excel"):
            # skip_rows=0 keeps empty rows at the top, so that row numbers are Excel's.
            sheet = self._book.load_sheet(self.name, header_row=None, skip_rows=0, dtypes=dtype)
            return sheet.to_polars() if sheet.width else pl.DataFrame()


def open_sheets(data: bytes, file: str, names: Collection[str], options: ReadOptions) -> list[Grid]:
    import fastexcel

    with damage_reported(file, "Excel"):
        # The old xls format is no archive, and its sheets are small.
        data, too_large = _made_safe(data, file) if data.startswith(b"PK") else (data, [])
        book = fastexcel.read_excel(data)
    chosen = every = book.sheet_names
    if (typed := options.sheet) is not None:
        by_name = [name for name in every if header.key(name) == header.key(typed)]
        by_number = [name for number, name in enumerate(every, 1) if str(number) == typed]
        if not (chosen := by_name[:1] or by_number):
            fix = f"Give {options.sheet_option} one of {listing(every)}."
            raise ValueError(f"{file} has no sheet {quoted(typed)}. {fix}")
    sheets = [Worksheet(book, name, file, names, options.decimal) for name in chosen]
    filled: list[Grid] = [each for each in sheets if each.header]
    if too_large and len(filled) < len(sheets):
        wanted = header.count_named(list(names), names)
        if all(header.count_named(each.header, names) < wanted for each in filled):
            raise too_large[0]
        for each in filled:
            each.notes = (located("Another sheet was too large to look at", file),)
    if not filled:
        empty = sheets[0].file if sheets else file
        raise ValueError(f"{empty} is empty. It needs a header and rows of data.")
    return filled


def _made_safe(data: bytes, file: str) -> tuple[bytes, list[ValueError]]:
    """The workbook without what would stop the reader, and why any sheet had to be emptied."""
    archive, changed, too_large = zipfile.ZipFile(io.BytesIO(data)), {}, []
    for name in archive.namelist():
        part = archive.read(name)  # zipfile compares the checksums, which the reader skips.
        if "worksheets/" not in name:
            continue
        try:
            _check_extent(part, file)
            if _NEW_ERROR.search(part):
                changed[name] = _NEW_ERROR.sub(b">#N/A", part)
        except ValueError as error:
            changed[name] = _EMPTY_SHEET
            too_large.append(error)
    if not changed:
        return data, []
    repacked = io.BytesIO()
    with zipfile.ZipFile(repacked, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, changed.get(name) or archive.read(name))
    return repacked.getvalue(), too_large


def _check_extent(sheet: bytes, file: str) -> None:
    """By the cells themselves, since a sheet's stated dimension may be too large or too small."""
    columns, height, filled = {b"A"}, 0, 0
    for cell in _FILLED_CELL.finditer(sheet):
        columns.add(cell[1])
        height, filled = max(height, int(cell[2])), filled + 1
    last = max(columns, key=lambda letters: (len(letters), letters))
    cells = height * sum((c - ord("@")) * 26**k for k, c in enumerate(reversed(last)))
    if cells > max(_ALWAYS_READ, _CELLS_PER_FILLED * filled):
        raise ValueError(
            f"A sheet of {file} is nearly empty, but reaches column {last.decode()} and row "
            f"{height}. Delete the stray cells far from the table, or save it as CSV."
        )
    _CELLS.check(cells)
