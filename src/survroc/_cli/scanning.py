"""A scan's markers: found beside the outcome or joined to it, and scanned despite their gaps."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import survroc as sr
from survroc._base.messages import listing, quoted
from survroc._base.types import Array
from survroc._cli.dataset import Dataset, open_file, read_dataset
from survroc._cli.settings import Settings
from survroc._io import barcodes, header
from survroc._io.grid import Grid, ReadOptions
from survroc._io.markers import Markers
from survroc._io.matrix import JoinedMatrix, join_matrix, markers_beside
from survroc._io.matrix_grid import MatrixGrid
from survroc._io.source import open_grids
from survroc._workflows.scan.significance import benjamini_hochberg

_SUMMARY = re.compile(r"(?i)(grand |sub)?totals?:?|sum|mean|average|median")
_VALUES_AT_ONCE = 4_000_000


class MatrixSource(NamedTuple):
    """`path` is None if the markers are in the outcome file."""

    path: str | None
    id_column: str | None
    sheet: str | None
    excluded: Sequence[str]
    sample_types: Sequence[str]


def read_markers(settings: Settings, source: MatrixSource) -> tuple[Dataset, Markers, list[str]]:
    """The subjects that have markers, their markers, and notes on what was left out."""
    grid, grids = open_file(settings)
    beside = (
        source.path is None and source.sheet is None and len(grid.annotations) < len(grid.header)
    )
    everyone = read_dataset(settings, grid=grid, every_sample=not beside)
    excluded = [*everyone.columns.headers.values(), *source.excluded]
    if beside:
        markers, skipped = _beside(grid, everyone, excluded)
        notes = [f"Scanned {len(markers.names):,} markers.", *_on_markers(markers, skipped)]
        return everyone, markers, [*everyone.notes, *notes]

    options = ReadOptions(settings.encoding, settings.decimal, source.sheet, "--matrix-sheet")
    id_column = source.id_column or settings.id
    if source.path is not None or source.sheet is not None:
        grids = open_grids(source.path or settings.file, [id_column or ""], options)
    # GEO and GCT files describe their samples above the markers, and name them first.
    ids_at = 0 if settings.id is None else header.required_position(grid, settings.id)
    ids = everyone.columns.words(settings.id) if settings.id else _first_column(grid, everyone)
    joined = join_matrix(
        grids, id_column, ids, options, excluded=excluded, sample_types=source.sample_types
    )
    if len(everyone.columns.notes) and joined.only_in_matrix:  # Dropped rows have their own note.
        known = barcodes.owners(grid.column(ids_at).cast(str)).implode()
        unmatched = pl.Series(joined.only_in_matrix)
        strangers = unmatched.filter(~barcodes.owners(unmatched).is_in(known))
        joined = replace(joined, only_in_matrix=strangers.to_list())
    notes = [*everyone.notes, *_on_joining(joined), *_on_markers(joined.markers, joined.skipped)]
    return everyone.take(joined.rows), joined.markers, notes


def scan_markers(
    data: Dataset, markers: Markers, measure: str, pool_groups: bool
) -> tuple["sr.Estimates", dict[str, Array], list[str]]:
    """The result, its columns and notes. With --drop-missing, each marker keeps its own rows."""

    def scan(rows: Dataset, some: Markers) -> "sr.Estimates":
        def one(part: Dataset) -> "sr.Estimates":
            own = rows.columns.places.numbers.searchsorted(part.columns.places.numbers)
            values = replace(some, subjects=some.subjects[own])
            times = part.horizons or None
            return sr.scan(part.surv, values, times, measure=measure, **part.options())

        return rows.pooled(one).meta_analysis() if pool_groups else rows.pooled(one)

    def keys(columns: Any) -> Iterator[tuple[Any, ...]]:
        names = ("score", "group", "landmark", *(["time"] if measure == "auc" else []))
        return zip(*(columns[name] for name in names if name in columns), strict=True)

    result = scan(data, markers)
    columns = {name: np.array(values) for name, values in result._columns().items()}
    patterns = _by_rows_present(markers)
    count = sum(map(len, patterns.values()))
    if not count:
        return result, columns, []
    if not data.settings.drop_missing:
        note = f"Markers with missing values have no result ({count:,}). --drop-missing gives one."
        return result, columns, [note]
    place = {key: at for at, key in enumerate(keys(columns))}
    for pattern, chosen in patterns.items():
        rows = np.flatnonzero(np.unpackbits(np.frombuffer(pattern, np.uint8)))
        try:
            own = scan(data.take(rows), markers.subset(rows, np.array(chosen)))._columns()
        except ValueError:  # Too few rows are left, so the markers keep their note.
            continue
        at = [place[key] for key in keys(own)]
        for name, values in own.items():
            columns[name][at] = values
    if "q_value" in columns:
        horizons = len(result.times)
        p_values = columns["p_value"].reshape(-1, horizons)
        columns["q_value"] = benjamini_hochberg(
            p_values, len(p_values) // len(markers.names)
        ).ravel()
    note = f"Markers with missing values use only the subjects that have them ({count:,})."
    return result, columns, [note]


def _blocks(markers: Markers) -> Iterator[tuple[int, Array]]:
    step = max(1, _VALUES_AT_ONCE // markers.shape[0])
    return ((at, markers[:, at : at + step]) for at in range(0, markers.shape[1], step))


def _by_rows_present(markers: Markers) -> dict[bytes, list[int]]:
    """The markers that have gaps, by a bitmap of the subjects that have a value."""
    patterns = defaultdict(list)
    for start, block in _blocks(markers) if markers.may_have_gaps else ():
        present = ~np.isnan(block)
        for at in np.flatnonzero(~present.all(axis=0) & present.any(axis=0)):
            patterns[np.packbits(present[:, at]).tobytes()].append(start + int(at))
    return patterns


def _beside(grid: Grid, data: Dataset, excluded: list[str]) -> tuple[Markers, list[str]]:
    matrix = MatrixGrid(grid, None)
    rows = matrix.cells.places.numbers.searchsorted(data.columns.places.numbers)
    used = set(data.columns.headers.values())
    own = [at for at, name in enumerate(grid.header) if name in used]
    # Without --id, a numeric id would pass for a marker.
    ids = [
        name for name in grid.header[:2] if data.settings.id is None and header.is_like_an_id(name)
    ]
    if "collapsed" not in (getattr(note, "code", "") for note in data.columns.notes):
        return markers_beside(matrix, rows, own, [*excluded, *ids], data.settings.decimal)
    assert data.settings.id is not None
    labels = matrix.labels(header.required_position(grid, data.settings.id)).to_list()
    if data.settings.imputation is not None:
        sets = matrix.labels(header.required_position(grid, data.settings.imputation))
        labels = [f"{label} in imputation {k}" for label, k in zip(labels, sets, strict=True)]
    kept = {labels[row]: row for row in rows}
    alike = np.array([row for row, label in enumerate(labels) if label in kept])
    markers, skipped = markers_beside(matrix, alike, own, excluded, data.settings.decimal)
    leaders = alike.searchsorted([kept[labels[row]] for row in alike])
    for start, block in _blocks(markers):
        differing = np.argwhere(~np.isnan(block) & (block != block[leaders]))
        for row, at in differing[:1]:
            raise ValueError(
                f"The id {quoted(labels[alike[row]])} has rows that differ in "
                f"{quoted(markers.names[start + at])} "
                f"({matrix.cells.places.of(alike[leaders[row]], alike[row])}). Keep one row for "
                "each subject, or give --exclude if it is not a marker."
            )
    return replace(markers, subjects=rows), skipped


def _first_column(grid: Grid, data: Dataset) -> pl.Series:
    return grid.column(0).gather(data.columns.places.numbers - 1).cast(str)


def _on_joining(joined: JoinedMatrix) -> Iterator[str]:
    subjects, markers = joined.markers.shape
    where = "rows" if joined.subjects_in_rows else "columns"
    yield from joined.notes
    yield f"Matched {subjects:,} subjects, in the matrix's {where}, with {markers:,} markers."
    left_out = {
        "Unmatched ids in the outcome file": joined.only_in_outcomes,
        "Unmatched ids in the matrix": joined.only_in_matrix,
        "Replicates and samples of other types (see --sample-type)": joined.other_samples,
    }
    for what, names in left_out.items():
        if names:
            yield f"{what}, left out ({len(names):,}): {listing(names)}."
    in_matrix = {each.casefold() for each in joined.only_in_matrix}
    if alike := [each for each in joined.only_in_outcomes if each.casefold() in in_matrix]:
        yield (
            f"Unmatched ids that the matrix has in another letter case ({len(alike):,}): "
            f"{listing(alike)}. If they are the same subjects, spell them alike."
        )


def _on_markers(markers: Markers, skipped: list[str]) -> Iterator[str]:
    if skipped:
        yield f"Not markers or subjects, left out ({len(skipped):,}): {listing(skipped)}."
    if summaries := list(filter(_SUMMARY.fullmatch, markers.names)):
        yield (
            f"Read as markers, though named like summaries: {listing(summaries)}. Give --exclude "
            "for any that is not a marker, since it counts towards the q-values."
        )
