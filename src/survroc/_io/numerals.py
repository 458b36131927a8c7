"""Text becomes numbers, whichever the decimal mark. What could mean two things is refused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from survroc._base.messages import quoted
from survroc._io.cells import Values, truth_values

# Names a cell by its position, as in "Column 'age' has '1,234' on line 7 of a.csv".
Pointer = Callable[[int], str]

_OTHER = {".": ",", ",": "."}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4}))([ T].*)?$"
    rf"|^\d\d?[-/. ]*{_MONTH}([-/, ]*\d+.*)?$|^{_MONTH}[-/ ]+\d"
)
_DURATION = r"(?i)^-?(\d+:\d\d(:\d\d)?\b|P(\d+D|T\d)|\d+([.,]\d+)? ?(day|week|month|year)s?\b)"
_NUMBER_LIKE = (
    r"(?i)^[<>≤≥]?=? ?[-+−]?([.,]?\d[\d.,'\u2019\s]*(e[-+−]?\d+)?%?|inf(inity)?)$"
    r"|^\(\d*[.,]\d+\)$|^\d*[.,]\d+-$"  # Accountants' negatives: (0.51) and 0.51-.
)


@dataclass(frozen=True)
class Marks:
    """What settles whether 1,234 or 1.234 is about one or about a thousand."""

    given: str | None
    semicolons: bool
    neighbours: Sequence[Values] = ()

    def confirm(self, mark: str, values: Values) -> bool:
        """Whether the user, or else the rest of the file, shows `mark` to be the decimal mark."""
        if self.given or _has_thousands(values):
            return mark == self.given
        if mark == "." and not self.semicolons:
            return all(each.all_plain or _shown_mark(each) != "," for each in self.neighbours)
        return set(map(_shown_mark, self.neighbours)) - {None} == {mark}


def numbers(values: Values, marks: Marks, point: Pointer) -> pl.Series:
    """Float64 with null for missing. A column of truth values becomes 0 and 1."""
    text = values.cells
    if text.dtype != pl.String or (values.all_plain and marks.confirm(".", values)):
        return values.plain
    if _reads_all(truths := truth_values(text), text):
        return truths
    read = {mark: read_with(text, mark) for mark in marks.given or ".,"}
    fitting = [mark for mark in read if _reads_all(read[mark], text)]
    if not fitting:
        raise _not_numbers(text, read, point)
    if len(fitting) == 1 or read["."].equals(read[","]):
        return read[fitting[0]]
    used = [mark for mark in ".," if text.str.contains(mark, literal=True).any()]
    if len(used) == 1 and marks.confirm(used[0], values):
        return read[used[0]]
    at = (read["."] != read[","]).arg_true()[0]
    raise ValueError(
        f"{point(at)}, which is {read['.'][at]:g} with a decimal point but {read[','][at]:g} "
        "with a decimal comma. Say which with --decimal . or --decimal ,"
    )


def read_with(text: pl.Series, mark: str) -> pl.Series:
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
    return read_with(text, ".").is_not_null() | read_with(text, ",").is_not_null()


def look_numeric(values: Values) -> pl.Series:
    """True for cells meant as numbers, such as 5% and <0.1, even if they cannot be read."""
    return values.plain.is_not_null() if values.all_plain else _match(values.cells, _NUMBER_LIKE)


def is_quantity(values: Values) -> bool:
    """Whether most cells are numbers or dates, or all are truth values, so that it is no label."""
    text = values.cells
    if values.all_plain or _reads_all(truth_values(text), text):
        return True
    numeric = look_numeric(values) | _match(text, _DATE)
    # Bounds with no number among them are classes, such as <=20, 20-50 and >50.
    exact = numeric & ~_match(text, "^[<>≤≥]")
    return exact.any() and 2 * int(numeric.sum()) > text.count()


def _has_thousands(values: Values) -> bool:
    """Whether the only points are in cells like 1.250, among whole numbers like 820."""
    if not values.all_plain or not (values.plain >= 100).any() or (values.plain >= 1000).any():
        return False
    pointed = values.cells.str.contains(".", literal=True)
    grouped = _match(values.cells.filter(pointed), r"^[1-9]\d?\.\d{3}$")
    return len(grouped) > 0 and grouped.all()


def _shown_mark(values: Values) -> str | None:
    """The only decimal mark with which the whole column reads as numbers."""
    text = values.cells
    if text.dtype != pl.String or not look_numeric(Values(text[:100], values.plain[:100])).any():
        return None
    fitting = [mark for mark in ".," if _reads_all(read_with(text, mark), text)]
    return fitting[0] if len(fitting) == 1 else None


def _not_numbers(text: pl.Series, read: dict[str, pl.Series], point: Pointer) -> ValueError:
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
    elif read_with(cell, _OTHER[mark]).item() is not None:
        cause = "--decimal gives" if len(read) == 1 else "other rows have"
        problem = f"but {cause} {quoted(mark)} as the decimal mark. Use one mark throughout."
    elif not any(each.count() for each in read.values()):
        problem = "which is not a number. If a score has labels, rank them with --order."
    else:
        problem = "which is not a number. Correct it, or leave the cell empty if it is missing."
    return ValueError(f"{point(at)}, {problem}")


def _reads_all(read: pl.Series, text: pl.Series) -> bool:
    return read.null_count() == text.null_count()


def _match(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.contains(pattern).fill_null(False)
