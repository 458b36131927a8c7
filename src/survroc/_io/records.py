"""Every line under the header is a whole record, an empty row or a comment. Else it is an error."""

import csv
import io
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from survroc._base.types import Flags
from survroc._io.header import extent, is_comment

if TYPE_CHECKING:
    from _csv import Reader

Lines = NDArray[np.intp]

_QUOTED = re.compile(rb'"[^"\n]*"')


def reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> "Reader":
    if separator == " ":
        lines = (line.rstrip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def are_regular(body: bytes, separator: str, width: int) -> bool:
    """Whether each line has `width` fields and closes its quotes. One quick pass over the bytes."""
    mark = separator.encode()
    # Polars knows neither runs of spaces as one separator nor spaces before a quote.
    if separator == " " or (b'"' in body and b' "' in body):
        return False
    skeleton = body.translate(None, bytes(set(range(256)) - set(mark + b'"\n')))
    if b'"' in skeleton:
        skeleton = _QUOTED.sub(b"", skeleton.replace(b'""', b""))
    line = mark * (width - 1) + b"\n"
    return skeleton == line * (len(skeleton) // len(line))


def are_filled(frame: pl.DataFrame, body: bytes, separator: str) -> Flags:
    """False for rows such as `,,,`. A row that fills only unused columns is still a subject."""
    filled = np.ones(frame.height, bool)
    first = frame.to_series()
    suspects = ((first < "!") | first.is_null()).arg_true().to_list()
    if suspects:
        lines, blank = body.split(b"\n"), f'{separator} \t"'.encode()
        filled[suspects] = [bool(lines[at].strip(blank)) for at in suspects]
    return filled


def tidy(body: bytes, separator: str, width: int, file: str, first: int) -> tuple[bytes, Lines]:
    """The records as strict CSV, and the line on which each starts."""
    lines = io.StringIO(body.decode()).readlines()
    rows, tidied = reader(lines, separator), io.StringIO()
    writer = csv.writer(tidied, delimiter=separator, lineterminator="\n")
    starts: list[int] = []
    start, usual = 0, None
    for row in rows:
        at, start = start, rows.line_num
        if (start - at > 1 or start == len(lines)) and not _closes(lines[at:start], row, separator):
            raise ValueError(
                f"A quote opens on line {first + at} of {file} and does not close there. "
                "Remove the quote or, if the file is truncated, copy it again."
            )
        filled = extent(row)
        if not filled or (len(row) != width and is_comment(row)):
            continue
        # Spare separators are harmless on every row, but on one row they show shifted cells.
        usual = usual or len(row)
        if len(row) < width or filled > width or len(row) != usual:
            raise _ragged(file, first + at, len(row), width, separator, starts)
        writer.writerow(row[:width])
        starts.append(first + at)
    return tidied.getvalue().encode(), np.array(starts, np.intp)


def _closes(lines: list[str], row: list[str], separator: str) -> bool:
    """Whether line breaks in a record are a cell's text, and not rows swallowed by a quote."""
    if not any("\n" in cell for cell in row):
        return True
    try:
        next(reader(lines, separator, strict=True))
    except csv.Error:
        return False
    return len(row) == 1 or any(line.count(separator) != len(row) - 1 for line in lines)


def _ragged(
    file: str, line: int, fields: int, width: int, separator: str, earlier: list[int]
) -> ValueError:
    if fields == width:
        line, count = earlier[0], "more fields"
    else:
        count = f"{fields} field{'s' * (fields > 1)}"
    fix = f"Put quotes around any value that contains {separator!r}, and name every column."
    if fields < width:
        fix = "Complete or delete the line or, if the file is truncated, copy it again."
    return ValueError(f"Line {line} of {file} has {count}, but the header has {width}. {fix}")
