"""One or two files become one table: the columns that options name, on the rows that they keep."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from survroc._base.messages import listing, quoted
from survroc._base.types import Flags
from survroc._cli.options import Settings
from survroc._cli.predictions import ScoreColumns, items_of
from survroc._cli.repeats import one_sample_each
from survroc._io import barcodes, header
from survroc._io.cells import MISSING_WORDS, Column, lists_a_zero
from survroc._io.grid import FILE_ROWS, Grid, ReadOptions
from survroc._io.named_columns import NamedColumns, read_columns
from survroc._io.source import open_grids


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
    risks = re.split("[=,]", ",".join(settings.risk)) if settings.risk else []
    return header.with_names(grids, [*names, *risks], options), grids


def read_table(
    grids: Sequence[Grid],
    settings: Settings,
    predictions: ScoreColumns,
    groupings: Sequence[str] = (),
    covariates: Sequence[str] = (),
) -> NamedColumns:
    """`groupings` and `covariates` are the command's own further columns."""
    used = [*settings.columns, *predictions.columns, *groupings, *covariates]
    covariates = [n for n in (*settings.covariate, *covariates) if n not in predictions.columns]
    conditions = [_condition(typed) for typed in settings.where]
    wanted = [*used, *(name for name, _ in conditions)]
    # Words that would be read as missing are labels in a column of groups, or where they are named.
    labels = {*settings.groupings, *groupings} - {*covariates, *predictions.columns}
    kept = {name: set(MISSING_WORDS) for name in labels}
    named = [(name, [typed]) for name, typed in conditions]
    for name, typed in [*predictions.orders.items(), *named, (settings.event, settings.codes)]:
        kept.setdefault(name, set()).update(typed, *map(items_of, typed))
    if not settings.event:  # An unknown date of death is no sign of life.
        kept[settings.time] = {"unknown"}

    def read(grid: Grid, names: list[str]) -> NamedColumns:
        columns = read_columns(grid, names, settings.decimal, covariates=covariates, kept=kept)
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
    sizes = (
        left.group_by("id").len().join(right.group_by("id").len(), "id").drop("id").cast(pl.Float64)
    )
    FILE_ROWS.check(int((sizes["len"] * sizes["len_right"]).sum()))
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
