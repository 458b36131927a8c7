"""One or two files become one table: the columns that options name, on the rows that they keep."""

import csv
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from survroc._base.messages import Message, listing, quoted
from survroc._base.types import Array, Flags, Floats
from survroc._cli.options import Settings
from survroc._io import barcodes, header
from survroc._io.cells import MISSING_WORDS, Column, Marks, lists_a_zero
from survroc._io.grid import FILE_ROWS, Grid, Places, ReadOptions
from survroc._io.source import open_grids


@dataclass(frozen=True)
class NamedColumns:
    """Columns by their names as the user typed them. `places` are the rows' in the first file."""

    named: dict[str, Column]
    places: Places
    notes: tuple[str, ...]
    marks: dict[str, Marks]
    # The column that numbers stacked imputed data sets.
    imputation: str | None = None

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
        numbers = self.marks[name].read(self[name], self[name].point).to_numpy()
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
        return self.numbers(name) if self[name].is_quantity() else self.labels(name)


def read_columns(
    grid: Grid,
    wanted: Iterable[str],
    decimal: str | None,
    covariates: Collection[str],
    kept: Mapping[str, Collection[str]],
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
        read = named[name] = column.with_gaps(kept.get(name, ()))
        if name in covariates and not (read.cells.count() and read.is_quantity()):
            named[name] = column.with_gaps(MISSING_WORDS.union(kept.get(name, ())))
    marks = Marks.of(decimal, grid.semicolons, named.values())
    return NamedColumns(named, grid.places, tuple(grid.notes), dict.fromkeys(named, marks))


def read_options(settings: Settings, *, second: bool) -> ReadOptions:
    sheet = (settings.second_sheet, "--second-sheet") if second else (settings.sheet, "--sheet")
    return ReadOptions(settings.encoding, settings.decimal, *sheet, _missing_codes(settings))


def open_file(
    settings: Settings, others: Sequence[str] = (), *, second: bool = False
) -> tuple[Grid, Sequence[Grid]]:
    """The table that has the named columns, and all of the file's tables."""
    names = [*settings.columns, *settings.score, *others]
    options = read_options(settings, second=second)
    grids = open_grids(settings.files[second], names, options)
    risks = re.findall("[^=,]+", ",".join([*settings.risk, *settings.survival]))
    return header.with_names(grids, [*names, *risks], options), grids


def read_table(
    grids: Sequence[Grid],
    settings: Settings,
    scores: Mapping[str, Sequence[str]],
    groupings: Sequence[str] = (),
    covariates: Sequence[str] = (),
) -> NamedColumns:
    """`scores` has each score's typed labels. The last two are the command's further columns."""
    used = [*settings.columns, *scores, *groupings, *covariates]
    covariates = [n for n in (*settings.covariate, *covariates) if n not in scores]
    conditions = [_condition(typed) for typed in settings.where]
    wanted = [*used, *(name for name, _ in conditions)]
    # Words that would be read as missing are labels in a column of groups, or where they are named.
    labels = {*settings.groupings, *groupings} - {*covariates, *scores}
    kept = {name: set(MISSING_WORDS) for name in labels}
    named = [(name, [typed]) for name, typed in conditions]
    for name, typed in [*scores.items(), *named, (settings.event, settings.codes)]:
        kept.setdefault(name, set()).update(typed, *map(items_of, typed))
    if not settings.event:  # An unknown date of death is no sign of life.
        kept[settings.time] = {"unknown"}

    def read(grid: Grid, names: list[str]) -> NamedColumns:
        columns = read_columns(grid, names, settings.decimal, covariates, kept)
        return replace(columns, imputation=settings.imputation)

    if len(grids) == 1 or settings.id is None:
        columns = read(grids[0], wanted)
    else:
        own = [[n for n in wanted if header.position(grid, n) is not None] for grid in grids]
        both = Grid(" joined with ".join(g.file for g in grids), grids[0].header + grids[1].header)
        for name in [name for name in wanted if name not in own[0] + own[1]]:
            header.required_position(both, name)
        files = [read(grid, [settings.id, *names]) for grid, names in zip(grids, own, strict=True)]
        columns = _joined(files, settings.id, settings.row_keys, conditions)
    for name, values in conditions:
        columns = _only(columns, name, values)
    columns = replace(columns, named={name: columns[name] for name in used})
    return _with_codes_missing(columns, settings)


def items_of(listed: str) -> list[str]:
    items = next(csv.reader([" ".join(listed.splitlines())], skipinitialspace=True))
    return [item.strip() for item in items]


def _condition(typed: str) -> tuple[str, str]:
    name, _, values = typed.partition("=")
    if not values.strip() or name.endswith(("<", ">", "!")):
        raise ValueError(f"--where {quoted(typed)} must list values, as in --where site=Oslo,Rome.")
    return name, values


def _rows_with(column: Column, typed: str) -> dict[str, Flags]:
    """`typed` holds one value, which may have a comma, or else several between commas."""
    if (rows := column.equal_to(typed)).any() and not lists_a_zero(typed, column.cells):
        return {typed: rows}
    return {value: column.equal_to(value) for value in items_of(typed)}


def _only(columns: NamedColumns, name: str, typed: str) -> NamedColumns:
    found = _rows_with(columns[name], typed)
    for value, rows in found.items():
        if not rows.any():
            there = columns[name].words().drop_nulls().unique(maintain_order=True)
            raise ValueError(
                f"No row that is left has {quoted(value)} in {quoted(columns[name].name)}. "
                + (f"Give --where one of {listing(there)}." if len(there) else "It is empty.")
            )
    reason = f"having {columns[name].name} other than {' or '.join(found)}"
    return columns.without(~np.any(list(found.values()), axis=0), reason)


def _missing_codes(settings: Settings, name: str | None = None) -> list[str]:
    """The codes of --missing that are for this column or, without a name, for every column."""
    given = (typed.rpartition("=") for typed in settings.missing)
    wanted = header.key(name or "")
    return [
        code for own, _, codes in given if header.key(own) == wanted for code in items_of(codes)
    ]


def _with_codes_missing(columns: NamedColumns, settings: Settings) -> NamedColumns:
    for name in {typed.rpartition("=")[0] for typed in settings.missing} - {""}:
        if header.key(name) not in map(header.key, columns.named):
            raise ValueError(f"--missing names {quoted(name)}, but no other option uses it.")
    for name, column in columns.named.items():
        general = _missing_codes(settings) if name not in (settings.id, settings.imputation) else []
        found = [column.equal_to(code) for code in general]
        if found and name in settings.clocks:
            # A code such as 98 is a real time, if other subjects were followed for longer.
            others = column.plain.filter(~np.any(found, axis=0))
            real = column.plain.is_between(0, others.max() or -1).fill_null(False).to_numpy()
            found = [rows & ~real for rows in found]
        found += map(column.equal_to, _missing_codes(settings, name))
        if np.any(found):
            rows = np.any(found, axis=0)
            note = f"Codes read as missing in {quoted(column.name)}: {rows.sum():,}."
            columns = columns.with_column(name, column.emptied(rows)).noting(note)
    return columns


def one_sample_each(columns: NamedColumns, id_column: str) -> NamedColumns:
    """Where the ids are TCGA samples and patients have several, keep the primary tumour's."""
    labels = columns[id_column].labels()
    if not any(map(barcodes.sample_type, labels.drop_nulls().head(1))):
        return columns
    ids = labels.drop_nulls().unique()
    if barcodes.owners(ids).n_unique() == len(ids):
        return columns
    spare = (barcodes.match(labels, ids) < 0) & labels.is_not_null().to_numpy()
    return columns.without(spare, "being replicates or other tissue")


def _joined(
    files: list[NamedColumns], id_column: str, keys: list[str], conditions: list[tuple[str, str]]
) -> NamedColumns:
    """Rows match on the id, and on the columns of `keys` and `conditions` that both files have."""
    keys = [*keys, *dict(conditions)]
    first, second = files = [one_sample_each(each, id_column) for each in files]
    shared = [name for name in first.named if name in second.named and name != id_column]
    ids = []
    for each in files:
        parts = [barcodes.owners(each[id_column].labels())]
        parts += [each[name].words().fill_null("") for name in shared if name in keys]
        ids.append(pl.select(id=pl.concat_str(parts, separator=", ")))
    left, right = (each.with_row_index() for each in ids)
    FILE_ROWS.check(int(left.join(right.group_by("id").len(), "id")["len"].cast(pl.Int64).sum()))
    pairs = left.join(right, "id", maintain_order="left_right")
    if pairs.is_empty():
        raise ValueError(
            f"No id of {first.places.file} ({listing(left['id'][:3])}) is in {second.places.file} "
            f"({listing(right['id'][:3])}). Spell the ids alike in both, letter case included."
        )
    matched = []
    for each, own, rows in zip(files, ids, pairs.drop("id").to_numpy().T, strict=True):
        alone, notes = np.bincount(rows, minlength=len(each)) == 0, each.notes
        for name, typed in conditions:  # A row that --where leaves out needs no partner.
            if name in each.named:
                alone &= np.any(list(_rows_with(each[name], typed).values()), axis=0)
        if alone.any():
            names = own["id"].filter(alone).unique(maintain_order=True)
            details = f", {each.places.file} ({len(names):,} ids: {listing(names)})"
            notes = each.without(alone, "an id that is in only one file", details).notes
        matched.append(replace(each.take(rows), notes=notes))
    first, second = matched
    for name in (name for name in shared if name not in keys):
        ours, theirs = first[name], second[name]
        same = (ours.labels() == theirs.labels()) | ours.plain.eq(theirs.plain).fill_null(False)
        for row in (~same).arg_true()[:1]:
            raise ValueError(
                f"{ours.point(row)}, but {quoted(str(theirs.cells[row]))} on "
                f"{second.places.of(row)}. Rename it in the file whose values you do not want."
            )
    named, marks = second.named | first.named, second.marks | first.marks
    return replace(first, named=named, marks=marks).noting(*second.notes)
