"""What a cell's text stands for: a missing value, a number, a truth value or a label."""

from dataclasses import dataclass

import polars as pl

from survroc._base.messages import quoted

_BRACKETED = (
    *("not available", "not applicable", "not evaluated", "not reported"),
    *("unknown", "discrepancy", "pending", "completed"),
)
_MISSING = [
    *("", ".", "na", "nan", "n/a", "null", "<na>"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
    *(f"[{words}]" for words in _BRACKETED),
]
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Values:
    """Cells, as text or as stored numbers, and those that are plain numbers. Null is missing."""

    cells: pl.Series
    plain: pl.Series

    @classmethod
    def of(cls, column: pl.Series, name: str, plain: pl.Series | None = None) -> "Values":
        """`plain` is the column already cast to floats, if the caller has it."""
        if column.dtype.is_numeric():
            cells = as_written(column).fill_nan(None) if column.dtype.is_float() else column
            return cls(cells, cells.cast(pl.Float64))
        text = as_text(column, name)
        plain = text.cast(pl.Float64, strict=False) if plain is None else plain
        if plain.null_count() == text.null_count() and not plain.is_nan().any():
            return cls(text, plain)
        text = text.str.strip_chars()
        plain = text.cast(pl.Float64, strict=False)
        missing = text.str.to_lowercase().is_in(_MISSING) | plain.is_nan().fill_null(False)
        return cls(text.set(missing.fill_null(False), None), plain.fill_nan(None))

    @property
    def all_plain(self) -> bool:
        return self.plain.null_count() == self.cells.null_count()

    def labels(self) -> pl.Series:
        """Text in which 7.0 is 7, and 007 stays 007."""
        if not self.cells.dtype.is_float():
            return as_labels(self.cells.cast(pl.String))
        whole = self.cells.cast(pl.Int64, strict=False)
        is_whole = (whole == self.cells).fill_null(False)
        return whole.cast(pl.String).zip_with(is_whole, self.cells.cast(pl.String))


def as_written(numbers: pl.Series) -> pl.Series:
    """A single-precision 0.3 becomes 0.3, and not 0.30000001, which lies past a horizon of 0.3."""
    return numbers.cast(pl.String).cast(pl.Float64) if numbers.dtype == pl.Float32 else numbers


def as_labels(text: pl.Series) -> pl.Series:
    """Text that looks the same is the same, whichever spaces and accents spell it."""
    # A million rows often hold a handful of labels.
    distinct = text.drop_nulls().unique()
    tidy = distinct.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
    tidy = tidy.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "${1}")
    return text if tidy.equals(distinct) else text.replace(distinct, tidy)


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
