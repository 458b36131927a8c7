"""A scan's markers: found beside the outcome or joined to it."""

from collections.abc import Sequence

import numpy as np

from survroc._base.messages import SHOWN, quoted
from survroc._cli.dataset import Dataset, read_dataset
from survroc._cli.options import Settings
from survroc._cli.table import open_file, read_options
from survroc._io import header
from survroc._io.cells import as_labels
from survroc._io.markers import Markers, Matrix, join_matrix
from survroc._io.source import open_grids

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
    for name in adjust if apart else ():
        first = "first file" if len(settings.files) > 1 else "first sheet"
        advice = f"Covariates for --adjust belong in the {first}, with the outcome"
        header.required_position(grid, name, f"{advice}: the second holds only markers.")
    data = read_dataset(settings, covariates=adjust, grid=grid, every_sample=not beside)
    excluded = [*(each.name for each in data.columns.named.values()), *exclude]
    options = read_options(settings, second=True)
    if beside:
        if settings.id is None:  # A numeric id would pass for a marker.
            excluded += filter(header.is_like_an_id, grid.header[:2])
        markers, notes = _beside(Matrix(grid, options, excluded, None), data)
        return data, markers, [*data.notes, f"Scanned {len(markers.names):,} markers.", *notes]

    id_column = id_column or settings.id
    if apart:
        grids = open_grids(settings.files[-1], [id_column or ""], options)
    with_markers = [each for each in grids if len(each.annotations) < len(each.header)] or grids
    matrices = [Matrix(each, options, excluded, id_column) for each in with_markers]
    # Without --id, the first column names the subjects, as in GEO and GCT files.
    id_at = header.required_position(grid, settings.id) if settings.id else 0
    everyone = as_labels(*grid.read([id_at]))
    own = grid.places.numbers.searchsorted(data.columns.places.numbers)
    ids = data.columns[settings.id].words() if settings.id else everyone.gather(own)
    rows, markers, notes = join_matrix(matrices, ids, everyone, sample_types)
    return data.take(rows), markers, [*data.notes, *notes]


def _beside(matrix: Matrix, data: Dataset) -> tuple[Markers, list[str]]:
    """The markers among the outcome file's own columns."""
    kept, places = data.columns.places.numbers, matrix.grid.places
    used = {each.name for each in data.columns.named.values()}
    own = [at for at, name in enumerate(matrix.grid.header) if name in used]
    if data.merged is None:
        return matrix.beside(places.numbers.searchsorted(kept), own)

    # Rows that were merged into one subject must agree in the markers too, or complete each other.
    every, first = data.merged
    order = np.argsort(first, kind="stable")
    order = order[np.isin(first[order], kept)]
    rows, starts = places.numbers.searchsorted(every[order]), first[order].searchsorted(kept)
    markers, notes = matrix.beside(rows, own)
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
    return Markers(markers.names, *positions, np.hstack(parts).T, matrix.options), notes
