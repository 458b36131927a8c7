"""What a cell's text stands for: a missing value, a number, a truth value or a label."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from string import ascii_lowercase

import polars as pl

from survroc._base.messages import quoted
from survroc._base.types import Array, Flags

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
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
# The time of day that a stored date may come with.
MIDNIGHT = r"[ T]00:00:00(\.0+)?$"
# What decoding puts in place of bytes that are not text.
UNDECODED = "\ufffd"


@dataclass(frozen=True, eq=False)
class Values:
    """Cells, as text or as stored numbers, and those that are plain numbers. Null is missing.

    `meanings` are the value labels of stored numbers, and `order` the stored order of labels.
    """

    cells: pl.Series
    plain: pl.Series
    meanings: Mapping[float, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        column: pl.Series,
        name: str,
        kept: Collection[str] = (),
        meanings: Mapping[float, str] | None = None,
    ) -> "Values":
        """`kept` holds marks of missing values, in lower case, that here are labels."""
        marks = _MISSING.difference(kept)
        if column.dtype.is_numeric():
            cells = as_written(column).fill_nan(None) if column.dtype.is_float() else column
            values = cls(cells, cells.cast(pl.Float64), meanings or {})
            absent = [code for code, word in values.meanings.items() if word.lower() in marks]
            return values.without(values.plain.is_in(absent).fill_null(False)) if absent else values
        text = as_text(column, name)
        order = tuple(column.dtype.categories) if isinstance(column.dtype, pl.Enum) else ()
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count() and not plain.is_nan().any():
            return cls(text, plain, order=order)
        text = text.str.strip_chars()
        plain = text.cast(pl.Float64, strict=False)
        missing = (
            text.str.contains(f"^(?i:{'|'.join(map(pl.escape_regex, marks))})$") | plain.is_nan()
        )
        values = cls(text, plain, order=order)
        return values.without(missing.fill_null(False)) if missing.any() else values

    @property
    def all_plain(self) -> bool:
        return self.plain.null_count() == self.cells.null_count()

    def take(self, rows: Array) -> "Values":
        return replace(self, cells=self.cells.gather(rows), plain=self.plain.gather(rows))

    def without(self, rows: pl.Series | Flags) -> "Values":
        """These rows become missing."""
        keep = ~pl.Series(rows)
        cells, plain = (
            each.zip_with(keep, each.clear(len(each))) for each in (self.cells, self.plain)
        )
        return replace(self, cells=cells, plain=plain)

    def equal_to(self, typed: str) -> Flags:
        """The rows with this label or value label, but for slips, or else with this number."""
        label = folded(pl.Series([typed_label(typed)]))
        same = self.plain == label.cast(pl.Float64, strict=False)
        # Spelling out a million numbers is slow, so only the likely cells are.
        likely = self.cells.filter(same) if self.all_plain and not self.meanings else self.cells
        distinct = self.of_cells(likely.unique())
        spelt, words = folded(distinct.labels().str.replace(MIDNIGHT, "")), folded(distinct.words())
        found = distinct.cells.filter((spelt == label.item()) | (words == label.item()))
        rows = self.cells.is_in(found.implode()) if len(found) else same
        return rows.fill_null(False).to_numpy()

    def of_cells(self, cells: pl.Series) -> "Values":
        return replace(self, cells=cells, plain=cells.cast(pl.Float64, strict=False))

    def comparable(self) -> pl.Series:
        """Cells that are equal if they mean the same, as 78 and 78.0 do."""
        return self.plain if self.all_plain else self.labels()

    def labels(self) -> pl.Series:
        """Text in which 7.0 is 7, and 007 stays 007."""
        if not self.cells.dtype.is_float():
            return as_labels(self.cells.cast(pl.String))
        whole = self.cells.cast(pl.Int64, strict=False)
        is_whole = (whole == self.cells).fill_null(False)
        return whole.cast(pl.String).zip_with(is_whole, self.cells.cast(pl.String))

    def words(self) -> pl.Series:
        """Each row's value label, or null if it has none."""
        return self.plain.replace_strict(self.meanings, default=None, return_dtype=pl.String)


def as_written(numbers: pl.Series) -> pl.Series:
    """A single-precision 0.3 becomes 0.3, and not 0.30000001, which lies past a horizon of 0.3."""
    return numbers.cast(pl.String).cast(pl.Float64) if numbers.dtype == pl.Float32 else numbers


def as_labels(text: pl.Series) -> pl.Series:
    """Text that looks the same is the same, whichever spaces and accents spell it."""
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


def as_text(column: pl.Series, name: str) -> pl.Series:
    if column.dtype.is_temporal():
        return column.dt.to_string()
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise ValueError(
            f"Column {quoted(name)} holds {column.dtype} values. Store one number or label a row."
        )
    return column.cast(pl.String)


def truth_values(text: pl.Series) -> pl.Series:
    """1 for TRUE or yes, 0 for FALSE or no, and null for the rest."""
    return text.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
