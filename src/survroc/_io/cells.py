"""What a cell's text stands for: a missing value, a plain number or a label."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from string import ascii_lowercase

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

    def with_gaps(self, kept: Collection[str] = ()) -> "Column":
        """Marks such as NA become missing, but for those that are `kept`, in lower case."""
        marks = f"^(?i:{'|'.join(map(pl.escape_regex, _MISSING.difference(kept)))})$"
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


def folded(labels: pl.Series) -> pl.Series:
    """Labels without the differences that are usually slips: letter case, width and a full stop."""
    return labels.str.normalize("NFKC").str.to_lowercase().str.replace(r"(\w)\.$", "${1}")
