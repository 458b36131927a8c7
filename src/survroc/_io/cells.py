"""What a cell stands for: a missing value, a label, or a number with either decimal mark."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import polars as pl

from survroc._base.messages import quoted
from survroc._base.types import Array, Flags, lazy
from survroc._io.grid import Grid, Places, as_text, has_no_text
from survroc._io.header import ENCODING_FIX, UNDECODED

# GDC and TCGA write these where a value is missing. In a column of groups they name a group.
MISSING_WORDS = frozenset(
    {"not available", "not applicable", "not evaluated", "not reported", "unknown", "missing"}
    | {"not allowed to collect", "unspecified"}
)
_MISSING = MISSING_WORDS | {
    *("", ".", "na", "nan", "n/a", "null", "<na>", "nat", "--", "'--", "$sysmis"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!"),
    *(f".{letter}" for letter in ascii_lowercase + "_"),  # Stata's and SAS's special values.
    *(f"[{words}]" for words in (*MISSING_WORDS, "discrepancy", "pending", "completed")),
}
# The time of day that a stored date may come with.
MIDNIGHT = r"[ T]00:00:00(\.0+)?$"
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


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells, as text or as stored numbers, and where each came from. Null is missing."""

    name: str
    cells: pl.Series
    places: Places
    # The value labels of stored numbers, and the stored order of labels.
    meanings: Mapping[float, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()

    @classmethod
    def of(cls, grid: Grid, position: int, stored: pl.Series) -> "Column":
        name = grid.header[position]
        if stored.dtype.is_numeric():
            cells = as_written(stored).fill_nan(None) if stored.dtype.is_float() else stored
            return cls(name, cells, grid.places, grid.value_labels.get(name, {}))
        if has_no_text(stored.dtype):
            fix = "Store one number or label a row."
            raise ValueError(f"Column {quoted(name)} holds {stored.dtype} values. {fix}")
        order = tuple(stored.dtype.categories) if isinstance(stored.dtype, pl.Enum) else ()
        return cls(name, as_text(stored), grid.places, order=order)

    @lazy
    def plain(self) -> pl.Series:
        """The cells that are numbers as a program writes them, and null for the rest."""
        return self.cells.cast(pl.Float64, strict=False)

    @property
    def all_plain(self) -> bool:
        return self.plain.null_count() == self.cells.null_count()

    def with_gaps(self, kept: Iterable[str] = (), codes: Iterable[str] = ()) -> "Column":
        """Marks such as NA become missing unless they are `kept`, as do `codes` among words."""
        words = _MISSING.difference(map(typed_label, kept)).union(map(typed_label, codes))
        marks = f"^(?i:{'|'.join(map(pl.escape_regex, words))})$"
        if self.meanings:
            return self.emptied(self.value_labels().str.contains(marks))
        if self.all_plain and not self.plain.is_nan().any():
            return self
        text = replace(self, cells=self.cells.str.strip_chars())
        return text.emptied(text.cells.str.contains(marks) | text.plain.is_nan())

    def emptied(self, rows: pl.Series | Flags) -> "Column":
        """These rows become missing."""
        gone = pl.Series(rows).fill_null(False)
        nulls = self.cells.clear(len(gone))
        return replace(self, cells=self.cells.zip_with(~gone, nulls)) if gone.any() else self

    def take(self, rows: Array) -> "Column":
        return replace(self, cells=self.cells.gather(rows), places=self.places[rows])

    def gaps(self) -> Flags:
        return self.cells.is_null().to_numpy()

    def labels(self) -> pl.Series:
        return as_labels(self.cells)

    def value_labels(self) -> pl.Series:
        """Each row's value label, or null if it has none."""
        return self.plain.replace_strict(self.meanings, default=None, return_dtype=pl.String)

    def words(self) -> pl.Series:
        """Each row's label, or the value label that stands for it."""
        return self.value_labels().fill_null(self.labels()) if self.meanings else self.labels()

    def comparable(self) -> pl.Series:
        """Cells that are equal if they mean the same, as 78 and 78.0 do."""
        return self.plain if self.all_plain else self.labels()

    def are_numbers(self) -> pl.Series:
        """True for cells of text that can be read with either decimal mark."""
        return _read_with(self.cells, ".").is_not_null() | _read_with(self.cells, ",").is_not_null()

    def look_numeric(self) -> pl.Series:
        """True for cells of text meant as numbers, such as 5% and <0.1, even if unreadable."""
        return _match(self.cells, _NUMBER_LIKE)

    def is_quantity(self) -> bool:
        """Whether most cells are numbers or dates, or all are truth values, and so no labels.

        Numbers that all have value labels are categories.
        """
        text = self.cells
        if self.all_plain:
            return not (self.meanings and _reads_all(self.value_labels(), text))
        if _reads_all(_truth_values(text), text):
            return True
        numeric = self.look_numeric() | _match(text, _DATE)
        # Bounds with no number among them are classes, such as <=20, 20-50 and >50.
        exact = numeric & ~_match(text, "^[<>≤≥]")
        return exact.any() and 2 * int(numeric.sum()) > text.count()

    def equal_to(self, typed: str) -> Flags:
        """The rows with this label or value label, but for slips, or else with this number."""
        label = folded(pl.Series([typed_label(typed)]))
        same = self.plain == label.cast(pl.Float64, strict=False)
        # Spelling out a million numbers is slow, so only the likely cells are.
        likely = self.cells.filter(same) if self.all_plain and not self.meanings else self.cells
        distinct = replace(self, cells=likely.unique())
        spelt = folded(distinct.labels().str.replace(MIDNIGHT, "")) == label
        found = distinct.cells.filter(spelt | (folded(distinct.value_labels()) == label))
        rows = self.cells.is_in(found.implode()) if len(found) else same
        return rows.fill_null(False).to_numpy()

    def point(self, row: int | np.intp) -> str:
        """The start of an error about one cell."""
        cell = quoted(str(self.cells[int(row)]))
        return f"Column {quoted(self.name)} has {cell} on {self.places.of(int(row))}"

    def refuse_undecoded(self) -> None:
        if not self.all_plain and len(rows := self.cells.str.contains(UNDECODED).arg_true()):
            raise ValueError(
                f"Column {quoted(self.name)} has bytes that are not text on "
                f"{self.places.of(rows[0])}. {ENCODING_FIX}"
            )


def as_written(numbers: pl.Series) -> pl.Series:
    """A single-precision 0.3 becomes 0.3, and not 0.30000001, which lies past a horizon of 0.3."""
    return numbers.cast(pl.String).cast(pl.Float64) if numbers.dtype == pl.Float32 else numbers


def as_labels(cells: pl.Series) -> pl.Series:
    """Text in which 7.0 is 7 and 007 stays 007, and what looks the same is spelt the same."""
    text = as_text(cells)
    if cells.dtype.is_float():
        whole = cells.cast(pl.Int64, strict=False)
        return whole.cast(pl.String).zip_with((whole == cells).fill_null(False), text)
    # A million rows often hold plain ids, or a handful of labels.
    distinct = text.filter(text.str.contains("[^!-~]|[.,]00?$")).unique()
    tidy = distinct.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
    tidy = tidy.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "${1}")
    return text if tidy.equals(distinct) else text.replace(distinct, tidy)


def typed_label(typed: str) -> str:
    """Typed text, tidied as a file's labels are, in lower case."""
    # A terminal in another encoding sends bytes that Polars cannot hold as text.
    text = typed.encode(errors="backslashreplace").decode()
    return str(as_labels(pl.Series([text])).item()).lower()


def lists_a_zero(typed: str, cells: pl.Series) -> bool:
    """Whether text such as 2,0 means 2 and 0. It is just 2 if the cells have decimal commas."""
    ends_in_zero = re.fullmatch("-?[0-9]+,00?", typed.strip()) is not None
    return ends_in_zero and not cells.cast(pl.String).str.contains(r"^-?\d+,\d+$").any()


def without_slips(labels: pl.Series) -> pl.Series:
    """Labels without the differences that are usually slips: width and a final full stop."""
    return labels.str.normalize("NFKC").str.replace(r"(\w)\.$", "${1}")


def folded(labels: pl.Series) -> pl.Series:
    return without_slips(labels).str.to_lowercase()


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

    def read(self, column: Column, point: Callable[[int], str]) -> pl.Series:
        """Floats, with null for missing and 0 and 1 for truth values. `point` names a bad cell."""
        text = column.cells
        if text.dtype != pl.String:
            return column.plain
        # This settles whether 1,234 or 1.234 is about one or about a thousand.
        settled = self.given or (None if _has_thousands(column) else self.usual)
        if column.all_plain and settled == ".":
            return column.plain
        if _reads_all(truths := _truth_values(text), text):
            return truths
        read = {mark: _read_with(text, mark) for mark in self.given or ".,"}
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
    if text.dtype != pl.String or not _match(text[:100], _NUMBER_LIKE).any():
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
