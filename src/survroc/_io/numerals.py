"""Text becomes numbers, whichever the decimal mark. What could mean two things is refused."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import polars as pl

from survroc._base.messages import quoted
from survroc._io.cells import Column

TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_OTHER = {".": ",", ",": "."}
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4}))([ T].*)?$"
    rf"|^\d\d?[-/. ]*{MONTH}([-/, ]*\d+.*)?$|^{MONTH}[-/ ]+\d"
)
_DURATION = r"(?i)^-?(\d+:\d\d(:\d\d)?\b|P(\d+D|T\d)|\d+([.,]\d+)? ?(day|week|month|year)s?\b)"
_NUMBER_LIKE = (
    r"(?i)^[<>≤≥]?=? ?[-+−]?([.,]?\d[\d.,'\u2019\s]*(e[-+−]?\d+)?%?|inf(inity)?)$"
    r"|^\(\d*[.,]\d+\)$|^\d*[.,]\d+-$"  # Accountants' negatives: (0.51) and 0.51-.
)


class Marks(NamedTuple):
    """The decimal mark that the user gave, and the one that the rest of the file suggests."""

    given: str | None
    usual: str | None

    @classmethod
    def of(cls, given: str | None, semicolons: bool, columns: Collection[Column] = ()) -> "Marks":
        if not semicolons and all(each.all_plain or _shown_mark(each) != "," for each in columns):
            return cls(given, ".")
        shown = set(map(_shown_mark, columns)) - {None}
        return cls(given, shown.pop() if len(shown) == 1 else None)


def numbers(column: Column, marks: Marks, point: Callable[[int], str]) -> pl.Series:
    """Float64 with null for missing, or 0 and 1 for truth values. `point` names a cell at fault."""
    text = column.cells
    if text.dtype != pl.String:
        return column.plain
    # This settles whether 1,234 or 1.234 is about one or about a thousand.
    settled = marks.given or (None if _has_thousands(column) else marks.usual)
    if column.all_plain and settled == ".":
        return column.plain
    if _reads_all(truths := _truth_values(text), text):
        return truths
    read = {mark: _read_with(text, mark) for mark in marks.given or ".,"}
    fitting = [mark for mark in read if _reads_all(read[mark], text)]
    if not fitting:
        at, problem = _fault(text, read)
        raise ValueError(f"{point(at)}, {problem}")
    if len(fitting) == 1 or read["."].equals(read[","]):
        return read[fitting[0]]
    if settled and not text.str.contains(_OTHER[settled], literal=True).any():
        return read[settled]
    at = (read["."] != read[","]).arg_true()[0]
    raise ValueError(
        f"{point(at)}, which is {read['.'][at]:g} with a decimal point but {read[','][at]:g} "
        "with a decimal comma. Say which with --decimal . or --decimal ,"
    )


def _read_with(text: pl.Series, mark: str) -> pl.Series:
    """Numbers with this decimal mark and optional groups of thousands. Null for other text."""
    text = text.str.replace_all("−", "-", literal=True)
    group = rf"[{_OTHER[mark]}\s'\u2019]"
    grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{mark}]\d*)?$")
    if grouped.any():
        text = text.str.replace_all(group, "").zip_with(grouped.fill_null(False), text)
    if mark == ",":
        text = text.str.replace_many([".", ","], ["?", "."])
    return text.cast(pl.Float64, strict=False)


def are_numbers(text: pl.Series) -> pl.Series:
    """True for cells that can be read with either decimal mark."""
    return _read_with(text, ".").is_not_null() | _read_with(text, ",").is_not_null()


def look_numeric(text: pl.Series) -> pl.Series:
    """True for cells meant as numbers, such as 5% and <0.1, even if they cannot be read."""
    return _match(text, _NUMBER_LIKE)


def is_quantity(column: Column) -> bool:
    """Whether most cells are numbers or dates, or all are truth values, so that it is no label.

    Numbers that all have value labels are categories.
    """
    text = column.cells
    if column.all_plain:
        return not (column.meanings and _reads_all(column.value_labels(), text))
    if _reads_all(_truth_values(text), text):
        return True
    numeric = look_numeric(text) | _match(text, _DATE)
    # Bounds with no number among them are classes, such as <=20, 20-50 and >50.
    exact = numeric & ~_match(text, "^[<>≤≥]")
    return exact.any() and 2 * int(numeric.sum()) > text.count()


def _has_thousands(column: Column) -> bool:
    """Whether the only points are in cells like 1.250, among whole numbers like 820."""
    if not column.all_plain or not (column.plain >= 100).any() or (column.plain >= 1000).any():
        return False
    pointed = column.cells.str.contains(".", literal=True)
    grouped = _match(column.cells.filter(pointed), r"^[1-9]\d?\.\d{3}$")
    return len(grouped) > 0 and grouped.all()


def _shown_mark(column: Column) -> str | None:
    """The only decimal mark with which the whole column reads as numbers."""
    text = column.cells
    if text.dtype != pl.String or not look_numeric(text[:100]).any():
        return None
    fitting = [mark for mark in ".," if _reads_all(_read_with(text, mark), text)]
    return fitting[0] if len(fitting) == 1 else None


def _fault(text: pl.Series, read: dict[str, pl.Series]) -> tuple[int, str]:
    """The first cell that the better of these readings leaves out, and what is wrong with it."""
    mark = min(read, key=lambda each: read[each].null_count())
    at = (text.is_not_null() & read[mark].is_null()).arg_true()[0]
    cell = text[at : at + 1]
    # Excel keeps a duration as a date counted from the end of 1899.
    if _match(cell, _DURATION + r"|^(1899-12|1900-01)-\d\d \d").item():
        problem = "a clock time or a duration. Give it as a bare number, in one unit throughout."
    elif _match(cell, _DATE).item():
        problem = (
            "a date where a number belongs. If it ends follow-up, name the start with --start."
        )
    elif _read_with(cell, _OTHER[mark]).item() is not None:
        cause = "--decimal gives" if len(read) == 1 else "other rows have"
        problem = f"but {cause} {quoted(mark)} as the decimal mark. Use one mark throughout."
    elif not any(each.count() for each in read.values()):
        problem = "which is not a number. If a score has labels, rank them with --order."
    else:
        problem = "which is not a number. Correct it, or leave the cell empty if it is missing."
    return at, problem


def _truth_values(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Float64)


def _reads_all(read: pl.Series, text: pl.Series) -> bool:
    return read.null_count() == text.null_count()


def _match(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.contains(pattern).fill_null(False)
