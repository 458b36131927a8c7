"""The columns that the user named, read as numbers, labels or events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from survroc._base import limits
from survroc._base.messages import listing, quoted
from survroc._base.types import Array, Flags, Floats
from survroc._io import header, numerals
from survroc._io.cells import Values, truth_values
from survroc._io.grid import Grid, Places
from survroc._io.source import Source, open_grids, refuse_several


@dataclass(frozen=True)
class Table:
    """Methods take a column's name as the user typed it. `headers` gives the file's spelling."""

    headers: dict[str, str]
    notes: tuple[str, ...]
    _values: dict[str, Values]
    places: Places
    _marks: numerals.Marks

    def __len__(self) -> int:
        return len(self.places.numbers)

    def take(self, rows: Array) -> "Table":
        """The rows at these positions."""
        values = {
            name: Values(each.cells.gather(rows), each.plain.gather(rows))
            for name, each in self._values.items()
        }
        return replace(self, _values=values, places=self.places[rows])

    def missing(self) -> dict[str, int]:
        """The number of missing values in each column that has any, by the file's spelling."""
        counts = {self.headers[name]: v.cells.null_count() for name, v in self._values.items()}
        return {name: count for name, count in counts.items() if count}

    def complete(self, *, drop: bool = False) -> "Table":
        """The table without missing values: an error if it has any, unless their rows may go."""
        if not self.missing():
            return self
        gaps = np.any([each.cells.is_null().to_numpy() for each in self._values.values()], axis=0)
        counts = ", ".join(f"{count:,} in {quoted(name)}" for name, count in self.missing().items())
        if gaps.all():
            raise ValueError(
                f"Every row of {self.places.file} has a missing value: {counts}. "
                "Fill them in, or leave out the emptiest column."
            )
        if not drop:
            first = self.places.of(int(gaps.argmax()))
            raise ValueError(
                f"Values are missing: {counts} (the first on {first}). "
                f"Fill them in, or give --drop-missing to leave out {gaps.sum():,} of "
                f"{len(self):,} rows."
            )
        note = f"Dropped {gaps.sum():,} of {len(self):,} rows for missing values: {counts}."
        return replace(self.take(np.flatnonzero(~gaps)), notes=(*self.notes, note))

    def numbers(self, name: str) -> Floats:
        """Finite numbers, with NaN for missing values."""
        point = self._pointer(name)
        numbers = numerals.numbers(self._values[name], self._marks, point).to_numpy()
        if (infinite := np.isinf(numbers)).any():
            raise ValueError(
                f"{point(int(infinite.argmax()))}, which is infinite. "
                "Replace it with a finite number, or leave the cell empty."
            )
        return numbers

    def labels(self, name: str) -> Array:
        """An object array of text, with None for missing values."""
        return self._values[name].labels().to_numpy()

    def covariate(self, name: str) -> Array:
        """Numbers if most cells are numbers, so that a stray word is an error. Else labels."""
        return self.numbers(name) if self.holds_quantity(name) else self.labels(name)

    def holds_quantity(self, name: str) -> bool:
        return numerals.is_quantity(self._values[name])

    def codes(self, name: str, among: Flags | None = None) -> list[str]:
        """The distinct labels, sorted, of all rows or of some. Letter case makes no difference."""
        labels = self._values[name].labels()
        distinct = (labels if among is None else labels.filter(among)).drop_nulls().unique().sort()
        return list({code.lower(): code for code in distinct}.values())

    def case_notes(self, name: str) -> list[str]:
        """A note if labels differ in letter case alone, since they count as different groups."""
        labels = self._values[name].labels()
        distinct = labels.drop_nulls().unique(maintain_order=True)
        lower = distinct.str.to_lowercase()
        alike = lower.filter(lower.is_duplicated())
        if alike.is_empty():
            return []
        # The note gives lines, since labels may be ids, and a report shows its notes.
        rows = [(labels == each).arg_true()[0] for each in distinct.filter(lower == alike[0])[:2]]
        return [
            f"Labels in {quoted(name)} that differ only in letter case count as different, "
            f"as on {self.places.of(*rows)}."
        ]

    def events(self, name: str) -> Flags:
        """True for 1, TRUE or yes, and False for 0, FALSE or no."""
        codes = self._code_numbers(self._filled(name)).to_numpy()
        if (other := (codes != 0) & (codes != 1)).any():
            raise ValueError(
                f"{self._pointer(name)(int(other.argmax()))}, but events are 0/1, TRUE/FALSE or "
                f"yes/no. Its codes are {listing(self.codes(name))}: name the one that means "
                "an event with --event-value."
            )
        return np.asarray(codes == 1)

    def matches(self, name: str, code: str) -> Flags:
        """The rows that hold a typed code. A code that no row holds is an error."""
        # A terminal in another encoding sends bytes that Polars cannot hold as text.
        code = code.encode(errors="backslashreplace").decode()
        values, typed = self._filled(name), Values.of(pl.Series([code]), name)
        number = self._code_numbers(typed).item()
        if number is None:
            found = values.labels().str.to_lowercase() == (typed.labels().item() or "").lower()
        else:
            found = (self._code_numbers(values) == number).fill_null(False)
        if not found.any():
            raise ValueError(
                f"Column {quoted(self.headers[name])} has no code {quoted(code)}. "
                f"Its codes are {listing(self.codes(name))}."
            )
        return found.to_numpy()

    @staticmethod
    def _code_numbers(values: Values) -> pl.Series:
        if values.all_plain:
            return values.plain
        numbers = values.labels().cast(pl.Float64, strict=False)
        return numbers.fill_null(truth_values(values.cells))

    def _filled(self, name: str) -> Values:
        """A flag cannot be missing, and must not pass for censoring."""
        replace(self, _values={name: self._values[name]}).complete()
        return self._values[name]

    def _pointer(self, name: str) -> numerals.Pointer:
        cells, column = self._values[name].cells, quoted(self.headers[name])
        place = self.places.of
        return lambda row: f"Column {column} has {quoted(str(cells[row]))} on {place(row)}"


def read_table(
    source: Source,
    wanted: Iterable[str],
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read the `wanted` columns of a CSV, TSV, gzip, Parquet or xlsx file, or of "-"."""
    names = list(dict.fromkeys(wanted))
    if not names:
        raise ValueError("Name at least one column to read.")
    grid = _with_names(open_grids(source, names, encoding, decimal, sheet), names)
    positions = {name: header.required_position(grid, name) for name in names}
    distinct = sorted(set(positions.values()))
    cells = grid.read(distinct)
    if not len(cells.places.numbers):
        raise ValueError(f"{grid.file} has no rows under its header. It needs one a subject.")
    limits.ROWS.check(len(cells.places.numbers))
    read = _values(cells.columns, [grid.header[at] for at in distinct])
    return Table(
        {name: grid.header[at] for name, at in positions.items()},
        cells.notes,
        {name: read[distinct.index(at)] for name, at in positions.items()},
        cells.places,
        numerals.Marks(decimal, grid.semicolons, read),
    )


def _with_names(grids: Sequence[Grid], names: list[str]) -> Grid:
    every = header.count_named(names, names)
    refuse_several([grid for grid in grids if header.count_named(grid.header, names) == every])
    return max(grids, key=lambda grid: header.count_named(grid.header, names))


def _values(columns: list[pl.Series], names: list[str]) -> list[Values]:
    # One query casts the text columns side by side.
    text = pl.DataFrame([column for column in columns if column.dtype == pl.String])
    plain = text.cast(pl.Float64, strict=False).to_dict()
    return [
        Values.of(column, name, plain.get(column.name))
        for column, name in zip(columns, names, strict=True)
    ]
