"""The columns that the user named, read as numbers, labels or the codes of a status."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from survroc._base.limits import Limit
from survroc._base.messages import Message, listing, quoted
from survroc._base.types import Array, Flags, Floats
from survroc._io import header, numerals
from survroc._io.cells import (
    MISSING_WORDS,
    TRUTH,
    UNDECODED,
    Values,
    as_labels,
    folded,
    lists_a_zero,
    typed_label,
)
from survroc._io.grid import FILE_ROWS, Grid, Places, located

_CODES = Limit(1_000, "codes in the event column", "Name the column that says how follow-up ended.")
# cBioPortal's 1:DECEASED, and Stata's "1. Dead".
_NUMBERED = re.compile(r"(-?[0-9]{1,9}) ?(?::|=|\. |- ) ?(\D.*)")


@dataclass(frozen=True)
class Codes:
    """`labels[index]` is each row's code, where -1 is missing. Letter case makes no difference."""

    column: str
    labels: list[str]
    index: Array
    as_written: pl.Series

    @classmethod
    def of(cls, values: Values, column: str) -> "Codes":
        cells = values.cells.drop_nulls().unique()
        _CODES.check(len(cells))
        distinct = values.of_cells(cells)
        text = distinct.labels()
        if values.meanings:
            text = (text + ":" + distinct.words()).fill_null(text)
        spelling = {code.lower(): code for code in sorted(text)}
        recoded = [list(spelling).index(code.lower()) for code in text]
        index = values.cells.replace_strict(cells, recoded, default=-1, return_dtype=pl.Int16)
        return cls(column, list(spelling.values()), index.fill_null(-1).to_numpy(), cells)

    def binary(self, point: numerals.Pointer) -> tuple[list[str], list[str]]:
        """The codes for 1 and for 0, if there are no others."""
        ones, zeros = ([code for code in self.labels if _number(code) == n] for n in (1, 0))
        if odd := [at for at, code in enumerate(self.labels) if code not in (*ones, *zeros)]:
            raise ValueError(
                f"{point(int((self.index == odd[0]).argmax()))}, but events are 0/1, TRUE/FALSE "
                f"or yes/no. Its codes are {listing(self.labels)}: name the one that means an "
                "event with --event-value."
            )
        return ones, zeros

    def named(self, typed: str) -> list[str]:
        """The codes that a user means. 0,1 is two, unless the column has that very code."""
        is_one = self._like(typed) and not lists_a_zero(typed, self.as_written)
        pieces = [typed] if is_one else typed.split(",")
        for piece in pieces:
            if not self._like(piece):
                raise ValueError(
                    f"Column {quoted(self.column)} has no code {quoted(piece)}. "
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
        return float(numbered[1] if numbered else TRUTH.get(code.lower(), code))
    except ValueError:
        return None


@dataclass(frozen=True)
class NamedColumns:
    """Methods take a column's name as the user typed it. `headers` gives the file's spelling."""

    headers: dict[str, str]
    notes: tuple[str, ...]
    values: dict[str, Values]
    places: Places
    _marks: dict[str, numerals.Marks]
    # The column that numbers stacked imputed data sets.
    imputation: str | None = None
    # Where rows of one id were merged: the place of each, and of the row that now stands for it.
    merged: tuple[Array, Array] | None = None
    # The places of a column whose cells came from other rows, or from another file.
    _origins: dict[str, Places] = field(default_factory=dict)
    # For a column that only some rows need, the rows that do not.
    _unneeded: dict[str, Flags] = field(default_factory=dict)
    _codes: dict[Values, Codes] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places.numbers)

    def take(self, rows: Array) -> "NamedColumns":
        """The rows at these positions."""
        values = {name: each.take(rows) for name, each in self.values.items()}
        unneeded = {name: each[rows] for name, each in self._unneeded.items()}
        origins = {name: each[rows] for name, each in self._origins.items()}
        places = self.places[rows]
        return replace(self, values=values, places=places, _origins=origins, _unneeded=unneeded)

    def copying(self, name: str, rows: Array) -> "NamedColumns":
        """Each row gets its cell of this column from the row at its place in `rows`."""
        values = self.values | {name: self.values[name].take(rows)}
        origins = self._origins | {name: self.origin(name)[rows]}
        return replace(self, values=values, _origins=origins)

    def beside(self, other: "NamedColumns") -> "NamedColumns":
        """With the further columns of another file's matching rows."""
        return replace(
            self,
            headers=other.headers | self.headers,
            notes=self.notes + other.notes,
            values=other.values | self.values,
            _marks=other._marks | self._marks,
            _origins={name: other.places for name in other.values if name not in self.values},
        )

    def origin(self, name: str) -> Places:
        return self._origins.get(name, self.places)

    def ignoring(self, name: str, rows: Flags) -> "NamedColumns":
        """Whatever these rows hold in this column is neither read nor missed."""
        return replace(self.emptying(name, rows), _unneeded=self._unneeded | {name: rows})

    def emptying(self, name: str, rows: Flags) -> "NamedColumns":
        return replace(self, values=self.values | {name: self.values[name].without(rows)})

    def with_numbers(self, numbers: Mapping[str, Floats]) -> "NamedColumns":
        read = {name: Values.of(pl.Series(each), name) for name, each in numbers.items()}
        return replace(self, values=self.values | read)

    def gaps(self, name: str) -> Flags:
        missing = self.values[name].cells.is_null().to_numpy()
        return missing & ~self._unneeded[name] if name in self._unneeded else missing

    def complete(self, *, drop: bool = False) -> "NamedColumns":
        """The rows without missing values: an error if there are others, unless they may go."""
        each = {self.headers[name]: x for name in self.values if (x := self.gaps(name)).any()}
        if not each:
            return self
        gaps = np.any(list(each.values()), axis=0)
        counts = ", ".join(f"{x.sum():,} in {quoted(name)}" for name, x in each.items())
        if gaps.all():
            raise ValueError(
                f"Every row of {self.places.file} has a missing value: {counts}. "
                "Fill them in or leave out the emptiest column. If each subject's values are "
                "spread over several rows, give --id."
            )
        if not drop:
            row = int(gaps.argmax())
            first = next(self.origin(name) for name in self.values if self.gaps(name)[row]).of(row)
            raise ValueError(
                f"Values are missing: {counts} (the first on {first}). "
                f"Fill them in, or give --drop-missing to leave out {gaps.sum():,} of "
                f"{len(self):,} rows."
            )
        return self.without(gaps, "missing values", f": {counts}")

    def without(self, rows: Flags, reason: str, details: str = "") -> "NamedColumns":
        """The other rows, with a note that counts these, in one imputation if there are several."""
        counted, scope = rows, ""
        if self.imputation in self.values:
            sets = self.values[self.imputation].comparable()
            counted = rows[sets.eq_missing(sets[int(rows.argmin())]).to_numpy()]
            scope = " of each imputation"
        template = "Dropped {count:,} of {total:,} rows" + scope + " for {reason}{details}."
        numbers = {"count": int(counted.sum()), "total": len(counted)}
        note = Message("dropped", template, **numbers, reason=reason, details=details)
        kept = self.take(np.flatnonzero(~rows))
        return kept.noting(note) if counted.any() or details else kept

    def noting(self, *notes: str) -> "NamedColumns":
        return replace(self, notes=(*self.notes, *notes))

    def numbers(self, name: str) -> Floats:
        """Finite numbers, with NaN for missing values."""
        point = self.pointer(name)
        numbers = numerals.numbers(self.values[name], self._marks[name], point).to_numpy()
        if (infinite := np.isinf(numbers)).any():
            raise ValueError(
                f"{point(int(infinite.argmax()))}, which is infinite. "
                "Replace it with a finite number, or leave the cell empty."
            )
        return numbers

    def ranks(self, name: str, order: Sequence[str]) -> Floats:
        """Each label's place in `order`, from 1."""
        place = {typed_label(label): float(at) for at, label in enumerate(order, 1)}
        values = self.values[name]
        ranks, *by_word = (
            as_labels(text).str.to_lowercase().replace_strict(place, default=None)
            for text in (values.labels(), *([values.words()] if values.meanings else []))
        )
        ranks = by_word[0].fill_null(ranks) if by_word else ranks
        if len(unranked := (ranks.is_null() & values.cells.is_not_null()).arg_true()):
            absent = self.words(name).gather(unranked).unique().sort().to_list()
            raise ValueError(
                f"{self.pointer(name)(unranked[0])}, which --order does not list. "
                f"Add {listing(absent)}, or leave those cells empty."
            )
        return ranks.cast(pl.Float64).to_numpy()

    def labels(self, name: str) -> Array:
        """An object array of text, with None for missing values."""
        return self.words(name).to_numpy()

    def covariate(self, name: str) -> Array:
        """Numbers if most cells are numbers, so that a stray word is an error. Else labels."""
        return self.numbers(name) if self.holds_quantity(name) else self.labels(name)

    def holds_quantity(self, name: str) -> bool:
        return _is_quantity(self.values[name])

    def codes(self, name: str) -> Codes:
        if (values := self.values[name]) not in self._codes:
            self._codes[values] = Codes.of(values, self.headers[name])
        return self._codes[values]

    def case_notes(self, name: str) -> list[str]:
        """A note if labels seem to differ by a slip, since they count as different groups."""
        labels = self.values[name].labels()
        if not labels.str.contains(r"[^!-`]|\.$").any():  # Most ids, and quick to see.
            return []
        distinct = labels.drop_nulls().unique(maintain_order=True)
        lower = folded(distinct)
        alike = lower.filter(lower.is_duplicated())
        if alike.is_empty():
            return []
        # The note gives lines, since labels may be ids.
        rows = [(labels == each).arg_true()[0] for each in distinct.filter(lower == alike[0])[:2]]
        slips = "letter case, width or a full stop"
        what = f"Labels in {quoted(name)} that differ only in {slips} count as different"
        return [located(what, self.origin(name).of(*rows))]

    def pointer(self, name: str) -> numerals.Pointer:
        cells, column = self.values[name].cells, quoted(self.headers[name])
        place = self.origin(name).of
        return lambda row: f"Column {column} has {quoted(str(cells[row]))} on {place(row)}"

    def words(self, name: str) -> pl.Series:
        """Each row's label, or the value label that stands for it."""
        values = self.values[name]
        return values.words().fill_null(values.labels()) if values.meanings else values.labels()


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
    distinct = sorted(set(positions.values()))
    FILE_ROWS.check(getattr(grid, "height", 0))
    cells = grid.read(distinct)
    if not len(cells.places.numbers):
        raise ValueError(f"{grid.file} has no rows under its header. It needs one a subject.")
    columns, values = dict(zip(distinct, cells.columns, strict=True)), {}
    for name, at in positions.items():
        labels = {typed_label(each) for each in (kept or {}).get(name, ())}
        read = partial(Values.of, columns[at], grid.header[at], meanings=grid.value_labels(at))
        values[name] = read(labels)
        if name in covariates and not (values[name].cells.count() and _is_quantity(values[name])):
            values[name] = read(labels | MISSING_WORDS)
    headers = {name: grid.header[at] for name, at in positions.items()}
    marks = dict.fromkeys(values, numerals.Marks(decimal, grid.semicolons, list(values.values())))
    for name, each in values.items():
        if not each.all_plain:
            refuse_undecoded(each.cells, cells.places, headers[name])
    return NamedColumns(headers, cells.notes, values, cells.places, marks)


def refuse_undecoded(text: pl.Series, places: Places, name: str) -> None:
    if len(rows := text.str.contains(UNDECODED, literal=True).arg_true()):
        raise ValueError(
            f"Column {quoted(name)} has bytes that are not text on {places.of(rows[0])}. "
            f"{header.ENCODING_FIX}"
        )


def _is_quantity(values: Values) -> bool:
    """Numbers that all have value labels are categories."""
    labelled = bool(values.meanings) and values.words().null_count() == values.cells.null_count()
    return not labelled and numerals.is_quantity(values)
