"""A scan's markers: found beside the outcome or joined to it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from survroc._base.messages import SHOWN, listing, quoted
from survroc._cli.dataset import Dataset, read_dataset
from survroc._cli.options import Settings
from survroc._cli.table import open_file, read_options
from survroc._io import barcodes, header
from survroc._io.cells import as_labels
from survroc._io.grid import Grid
from survroc._io.markers import InMemory, Markers
from survroc._io.matrix import JoinedMatrix, MatrixGrid, join_matrix, markers_beside
from survroc._io.source import open_grids

_SUMMARY = re.compile(r"(?i)(grand |sub)?totals?:?|sum|mean|average|median")
_VALUES_AT_ONCE = 4_000_000


def read_markers(
    settings: Settings,
    adjust: Sequence[str],
    id_column: str | None,
    exclude: Sequence[str],
    sample_types: Sequence[str],
) -> tuple[Dataset, Markers, list[str]]:
    """The subjects that have markers, their markers, and notes on what was left out."""
    grid, grids = open_file(settings)
    apart = len(settings.files) > 1 or settings.second_sheet is not None
    beside = not apart and len(grid.annotations) < len(grid.header)
    if apart:
        _check_covariates(grid, adjust, "file" if len(settings.files) > 1 else "sheet")
    everyone = read_dataset(settings, covariates=adjust, grid=grid, every_sample=not beside)
    excluded = [*everyone.columns.headers.values(), *exclude]
    options = read_options(settings, second=True)
    if beside:
        markers, skipped = _beside(MatrixGrid(grid, None, options), everyone, excluded)
        notes = [f"Scanned {len(markers.names):,} markers.", *_on_markers(markers, skipped)]
        return everyone, markers, [*everyone.notes, *notes]

    id_column = id_column or settings.id
    if apart:
        grids = open_grids(settings.files[-1], [id_column or ""], options)
    # Without --id, the first column names the subjects, as in GEO and GCT files.
    id_cells = grid.read([header.required_position(grid, settings.id) if settings.id else 0])
    all_ids = as_labels(id_cells.columns[0].cast(str))
    rows = id_cells.places.numbers.searchsorted(everyone.columns.places.numbers)
    ids = everyone.columns.words(settings.id) if settings.id else all_ids.gather(rows)
    joined = join_matrix(
        grids, id_column, ids, options, excluded=excluded, sample_types=sample_types
    )
    if everyone.columns.notes and joined.only_in_matrix:  # Dropped rows have their own note.
        unmatched, known = pl.Series(joined.only_in_matrix), barcodes.owners(all_ids).implode()
        strangers = unmatched.filter(~barcodes.owners(unmatched).is_in(known))
        joined = replace(joined, only_in_matrix=strangers.to_list())
    notes = [*everyone.notes, *_on_joining(joined), *_on_markers(joined.markers, joined.skipped)]
    return everyone.take(joined.rows), joined.markers, notes


def _check_covariates(outcomes: Grid, adjust: Sequence[str], place: str) -> None:
    for name in adjust:
        if header.position(outcomes, name) is None:
            raise ValueError(
                f"{header.no_column(outcomes, name)} Covariates for --adjust belong in the first "
                f"{place}, with the outcome: the second holds only markers."
            )


def _beside(matrix: MatrixGrid, data: Dataset, excluded: list[str]) -> tuple[Markers, list[str]]:
    """The markers among the outcome file's own columns."""
    names, kept, places = matrix.grid.header, data.columns.places.numbers, matrix.cells.places
    used = set(data.columns.headers.values())
    own = [at for at, name in enumerate(names) if name in used]
    if data.settings.id is None:  # A numeric id would pass for a marker.
        excluded = [*excluded, *filter(header.is_like_an_id, names[:2])]
    if data.columns.merged is None:
        return markers_beside(matrix, places.numbers.searchsorted(kept), own, excluded)

    # Rows that were merged into one subject must agree in the markers too, or complete each other.
    every, first = data.columns.merged
    order = np.argsort(first, kind="stable")
    order = order[np.isin(first[order], kept)]
    rows, starts = places.numbers.searchsorted(every[order]), first[order].searchsorted(kept)
    markers, skipped = markers_beside(matrix, rows, own, excluded)
    parts, step = [], max(1, _VALUES_AT_ONCE // len(rows))
    for start in range(0, len(markers.names), step):
        block = markers[:, start : start + step]
        block = block if isinstance(block, np.ndarray) else block.toarray()
        parts.append(largest := np.fmax.reduceat(block, starts))
        for subject, at in np.argwhere(np.fmin.reduceat(block, starts) < largest)[:1]:
            raise ValueError(
                f"An id has rows that differ in {quoted(markers.names[start + at])} "
                f"({places.of(*np.split(rows, starts[1:])[subject][:SHOWN])}). Keep one row for "
                "each subject, or give --exclude if it is not a marker."
            )
    positions = np.arange(len(kept)), np.arange(len(markers.names))
    return InMemory(markers.names, *positions, np.hstack(parts).T), skipped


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
