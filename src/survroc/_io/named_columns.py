"""The columns that the user named, read as numbers, labels or the codes of a status."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from survroc._base.limits import Limit
from survroc._base.messages import Message, listing, quoted
from survroc._base.types import Array, Flags, Floats
from survroc._io import header, numerals
from survroc._io.cells import MISSING_WORDS, Column, lists_a_zero, typed_label
from survroc._io.grid import Grid, Places

_CODES = Limit(1_000, "codes in the event column", "Name the column that says how follow-up ended.")
# cBioPortal's 1:DECEASED, and Stata's "1. Dead".
_NUMBERED = re.compile(r"(-?[0-9]{1,9}) ?(?::|=|\. |- ) ?(\D.*)")


@dataclass(frozen=True)
class Codes:
    """`labels[index]` is each row's code, where -1 is missing. Letter case makes no difference."""

    column: Column
    labels: list[str]
    index: Array

    @classmethod
    def of(cls, column: Column) -> "Codes":
        distinct = replace(column, cells=column.cells.drop_nulls().unique())
        _CODES.check(len(distinct.cells))
        text = (distinct.labels() + ":" + distinct.value_labels()).fill_null(distinct.labels())
        spelling = {code.lower(): code for code in sorted(text)}
        recoded = [list(spelling).index(code.lower()) for code in text]
        index = column.cells.replace_strict(distinct.cells, recoded, default=-1)
        return cls(column, list(spelling.values()), index.fill_null(-1).to_numpy())

    def binary(self) -> tuple[list[str], list[str]]:
        """The codes for 1 and for 0, if there are no others."""
        ones, zeros = ([code for code in self.labels if _number(code) == n] for n in (1, 0))
        if odd := [at for at, code in enumerate(self.labels) if code not in (*ones, *zeros)]:
            raise ValueError(
                f"{self.column.point((self.index == odd[0]).argmax())}, but events are 0/1, "
                f"TRUE/FALSE or yes/no. Its codes are {listing(self.labels)}: name the one that "
                "means an event with --event-value."
            )
        return ones, zeros

    def named(self, typed: str) -> list[str]:
        """The codes that a user means. 0,1 is two, unless the column has that very code."""
        is_one = self._like(typed) and not lists_a_zero(typed, self.column.cells)
        pieces = [typed] if is_one else typed.split(",")
        for piece in pieces:
            if not self._like(piece):
                raise ValueError(
                    f"Column {quoted(self.column.name)} has no code {quoted(piece)}. "
                    f"Its codes are {listing(self.labels)}."
                )
        return [code for piece in pieces for code in self._like(piece)]

    def count(self, codes: list[str]) -> int:
        return int(np.isin(self.index, [self.labels.index(code) for code in codes]).sum())

    def _like(self, typed: str) -> list[str]:
        typed = typed_label(typed)
        exact = [code for code in self.labels if typed in (code.lower(), word_of(code).lower())]
        number = None if _NUMBERED.fullmatch(typed) else _number(typed)
        same = [code for code in self.labels if number is not None and _number(code) == number]
        return exact if exact and not set(exact) <= set(same) else same


def word_of(code: str) -> str:
    """DECEASED for 1:DECEASED, and any other code as it is."""
    numbered = _NUMBERED.fullmatch(code)
    return numbered[2] if numbered else code


def _number(code: str) -> float | None:
    numbered = _NUMBERED.fullmatch(code)
    try:
        return float(numbered[1] if numbered else numerals.TRUTH.get(code.lower(), code))
    except ValueError:
        return None


@dataclass(frozen=True)
class NamedColumns:
    """Columns by their names as the user typed them. `places` are the rows' in the first file."""

    named: dict[str, Column]
    places: Places
    notes: tuple[str, ...]
    marks: dict[str, numerals.Marks]
    # The column that numbers stacked imputed data sets.
    imputation: str | None = None
    _codes: dict[Column, Codes] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, name: str) -> Column:
        return self.named[name]

    def with_column(self, name: str, column: Column) -> "NamedColumns":
        return replace(self, named=self.named | {name: column})

    def noting(self, *notes: str) -> "NamedColumns":
        return replace(self, notes=(*self.notes, *notes))

    def take(self, rows: Array) -> "NamedColumns":
        named = {name: column.take(rows) for name, column in self.named.items()}
        return replace(self, named=named, places=self.places[rows])

    def without(self, rows: Flags, reason: str, details: str = "") -> "NamedColumns":
        """The other rows, with a note that counts these, in one imputation if there are several."""
        counted, scope = rows, ""
        if self.imputation in self.named:
            sets = self[self.imputation].comparable()
            counted = rows[sets.eq_missing(sets[int(rows.argmin())]).to_numpy()]
            scope = " of each imputation"
        template = "Dropped {count:,} of {total:,} rows" + scope + " for {reason}{details}."
        numbers = {"count": int(counted.sum()), "total": len(counted)}
        note = Message("dropped", template, **numbers, reason=reason, details=details)
        kept = self.take(np.flatnonzero(~rows))
        return kept.noting(note) if counted.any() or details else kept

    def complete(self, *, drop: bool = False, unneeded: Mapping[str, Flags] = {}) -> "NamedColumns":
        """The rows without missing values: an error if there are others, unless they may go.

        A column may be empty on the rows that are `unneeded` in it.
        """
        each = {x: x.gaps() & ~unneeded.get(name, np.False_) for name, x in self.named.items()}
        if not (gaps := np.any(list(each.values()), axis=0)).any():
            return self
        counted = [f"{rows.sum():,} in {quoted(x.name)}" for x, rows in each.items() if rows.any()]
        counts = ", ".join(dict.fromkeys(counted))
        if gaps.all():
            raise ValueError(
                f"Every row of {self.places.file} has a missing value: {counts}. "
                "Fill them in or leave out the emptiest column. If each subject's values are "
                "spread over several rows, give --id."
            )
        if not drop:
            row = int(gaps.argmax())
            first = next(column.places.of(row) for column, rows in each.items() if rows[row])
            raise ValueError(
                f"Values are missing: {counts} (the first on {first}). Fill them in, or give "
                f"--drop-missing to leave out {gaps.sum():,} of {len(self):,} rows."
            )
        return self.without(gaps, "missing values", f": {counts}")

    def numbers(self, name: str) -> Floats:
        """Finite numbers, with NaN for missing values."""
        numbers = numerals.numbers(self[name], self.marks[name], self[name].point).to_numpy()
        if (infinite := np.isinf(numbers)).any():
            raise ValueError(
                f"{self[name].point(infinite.argmax())}, which is infinite. "
                "Replace it with a finite number, or leave the cell empty."
            )
        return numbers

    def labels(self, name: str) -> Array:
        """An object array of text, with None for missing values."""
        return self[name].words().to_numpy()

    def covariate(self, name: str) -> Array:
        """Numbers if most cells are numbers, so that a stray word is an error. Else labels."""
        return self.numbers(name) if numerals.is_quantity(self[name]) else self.labels(name)

    def codes(self, name: str) -> Codes:
        if (column := self[name]) not in self._codes:
            self._codes[column] = Codes.of(column)
        return self._codes[column]


def read_columns(
    grid: Grid,
    wanted: Iterable[str],
    decimal: str | None = None,
    *,
    covariates: Collection[str] = (),
    kept: Mapping[str, Collection[str]] | None = None,
) -> NamedColumns:
    """Marks of missing values are labels if `kept` for a column, or words among categories."""
    positions = {name: header.required_position(grid, name) for name in wanted}
    if not len(grid.places):
        raise ValueError(f"{grid.file} has no rows under its header. It needs one a subject.")
    distinct, named = sorted(set(positions.values())), {}
    stored = dict(zip(distinct, grid.read(distinct), strict=True))
    for name, at in positions.items():
        column = Column.of(grid, at, stored[at])
        column.refuse_undecoded()
        labels = {typed_label(each) for each in (kept or {}).get(name, ())}
        read = named[name] = column.with_gaps(labels)
        if name in covariates and not (read.cells.count() and numerals.is_quantity(read)):
            named[name] = column.with_gaps(labels | MISSING_WORDS)
    marks = numerals.Marks.of(decimal, grid.semicolons, named.values())
    return NamedColumns(named, grid.places, tuple(grid.notes), dict.fromkeys(named, marks))
