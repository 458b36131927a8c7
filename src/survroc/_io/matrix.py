"""A marker matrix joined to the outcome file's subjects, whichever way round it lies."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survroc._base.messages import listing
from survroc._base.types import Array
from survroc._io import barcodes
from survroc._io.grid import Grid, ReadOptions
from survroc._io.markers import Markers
from survroc._io.matrix_grid import MatrixGrid
from survroc._io.source import refuse_several

# Columns that describe a gene in numbers, as cBioPortal, featureCounts and BED name them.
_ANNOTATIONS = frozenset(
    {"entrez_gene_id", "entrezid", "gene_id", "geneid", "locus id", "chr", "start", "end", "length"}
)
# R and pandas write row numbers under no name, or under a made-up one.
_ROW_NUMBERS = re.compile(r"unnamed: [0-9.]+|__index_level_\d+__|index|level_0|\.\.\.1|row\.?names")


@dataclass(frozen=True)
class JoinedMatrix:
    """Row i of `markers` belongs to row `rows[i]` of the outcome file, in that file's order.

    `other_samples` are barcodes of known patients that were not chosen, and `skipped` names the
    rows and columns that are neither markers nor subjects.
    """

    rows: Array
    markers: Markers
    subjects_in_rows: bool
    only_in_outcomes: list[str]
    only_in_matrix: list[str]
    other_samples: list[str]
    skipped: list[str]
    notes: tuple[str, ...]


def join_matrix(
    grids: Sequence[Grid],
    id_column: str | None,
    subjects: pl.Series,
    options: ReadOptions,
    *,
    excluded: Collection[str] = (),
    sample_types: Sequence[str] = (),
) -> JoinedMatrix:
    """Join a matrix to the outcome file's ids. Nothing named in `excluded` is a marker."""
    candidates = [g for g in grids if len(g.annotations) < len(g.header)] or grids
    matrices = [MatrixGrid(each, id_column, options) for each in candidates]
    matrix, in_rows = _with_ids(matrices, subjects, options)
    annotations = [] if in_rows else _annotations(matrix, subjects)
    samples = matrix.down if in_rows else matrix.across.clone().scatter(annotations, "")
    _refuse_duplicates(samples, matrix.grid.file)
    sample_at = _match(subjects, samples, sample_types)
    rows = np.flatnonzero(sample_at >= 0)
    if not len(rows):
        raise ValueError(
            f"{matrix.grid.file} has no sample of the wanted type, by default the primary tumour, "
            "for any patient. Name another with --sample-type, such as 06 for metastases."
        )
    found = sample_at[rows]
    if in_rows:
        markers, skipped = markers_beside(matrix, found, [matrix.id_at], excluded)
    else:
        markers, skipped = _markers_under(matrix, found, annotations, excluded)
    rest = samples.filter(np.bincount(found, minlength=len(samples)) == 0)
    rest = rest.replace("", "(no id)") if in_rows else rest.filter(rest != "")
    known = _are_in(barcodes.patients(rest), barcodes.patients(subjects))
    return JoinedMatrix(
        rows,
        markers,
        in_rows,
        subjects.filter(sample_at < 0).unique(maintain_order=True).to_list(),
        rest.filter(~known).to_list(),
        rest.filter(known).to_list(),
        skipped,
        matrix.cells.notes,
    )


def markers_beside(
    matrix: MatrixGrid, rows: Array, ids: list[int], excluded: Collection[str]
) -> tuple[Markers, list[str]]:
    """The markers in the columns of these rows, and the names of the rest but for the `ids`."""
    names, grid = matrix.grid.header, matrix.grid
    skip = matrix.are_labels(np.unique(rows), in_rows=True) | _are_named(names, excluded)
    skip[[*ids, *grid.annotations]] = True
    for at, name in enumerate(names):
        nameless = not name and (at == 0 or matrix.empty[at])
        numbering = _ROW_NUMBERS.fullmatch(name.lower()) or (at == 0 and _counts_rows(matrix))
        skip[at] |= bool(nameless or numbering)
    columns = np.flatnonzero(~skip)
    named = [names[at] or f"column {at + 1}" for at in columns]
    skipped = [names[at] for at in np.flatnonzero(skip) if at not in ids and names[at]]
    return matrix.markers(named, rows, columns, True), skipped


def _markers_under(
    matrix: MatrixGrid, columns: Array, annotations: list[int], excluded: Collection[str]
) -> tuple[Markers, list[str]]:
    # cBioPortal leaves some symbols empty, and there the next annotation serves.
    names = [""] * matrix.height
    for at in sorted(annotations, key=lambda at: at != matrix.id_at):
        if not all(names):
            labels = matrix.down if at == matrix.id_at else matrix.labels(at)
            names = [name or other for name, other in zip(names, labels, strict=True)]
    names = [name or f"marker {row + 1}" for row, name in enumerate(names)]
    skip = matrix.are_labels(np.unique(columns), in_rows=False) | _are_named(names, excluded)
    rows = np.flatnonzero(~skip)
    skipped = [matrix.across[at] for at in annotations if at != matrix.id_at and matrix.across[at]]
    skipped += [names[row] for row in np.flatnonzero(skip)]
    return matrix.markers([names[row] for row in rows], rows, columns, False), skipped


def _are_named(names: Sequence[str], wanted: Collection[str]) -> Array:
    """An exact spelling wins, so that an event column `os` does not remove a gene called OS."""
    exact = set(wanted).intersection(names)
    loose = {each.strip().casefold() for each in wanted if each not in exact}
    return np.array([name in exact or name.casefold() in loose for name in names], bool)


def _counts_rows(matrix: MatrixGrid) -> bool:
    """Whether the first column is R's row numbers, under the X that read.csv gives them."""
    numbers = map(str, range(1, matrix.height + 1))
    return matrix.grid.header[0] == "X" and list(matrix.labels(0)) == list(numbers)


def _annotations(matrix: MatrixGrid, subjects: pl.Series) -> list[int]:
    """The columns that describe the markers, where the subjects are in the header."""
    are_samples = _are_in(matrix.across, subjects) | barcodes.patients(matrix.across).is_not_null()

    def describes(at: int, name: str) -> bool:
        by_name = not name or name.lower() in _ANNOTATIONS or _ROW_NUMBERS.fullmatch(name.lower())
        return bool(by_name or at == matrix.id_at or matrix.mostly_words[at])

    return [
        at
        for at, (name, is_sample) in enumerate(zip(matrix.across, are_samples, strict=True))
        if at in matrix.grid.annotations or (not is_sample and describes(at, name))
    ]


def _with_ids(
    matrices: list[MatrixGrid], subjects: pl.Series, options: ReadOptions
) -> tuple[MatrixGrid, bool]:
    """The one table that holds these ids in just one place, and whether that is a column."""
    owners = barcodes.owners(subjects)

    def holds_ids(labels: pl.Series) -> bool:
        # Looking up the few among the many is quick, and the first few usually settle it.
        return any(_are_in(owners, barcodes.owners(part)).any() for part in (labels[:99], labels))

    fitting = [each for each in matrices if holds_ids(each.down) or holds_ids(each.across)]
    refuse_several([each.grid for each in fitting], options)
    matrix = (fitting or matrices)[0]
    file = matrix.grid.file
    if not matrix.height:
        raise ValueError(f"{file} has no rows under its header. Give a matrix of markers.")
    if not fitting:
        raise ValueError(
            f"No id of the outcome file ({listing(subjects[:3])}) is in the header of {file} "
            f"({listing(matrix.across[:3])}) or in its {matrix.id_column()}, which has "
            f"{listing(matrix.down[:3])}. Spell the ids and the id column alike in both files, "
            "letter case included."
        )
    in_rows = holds_ids(matrix.down)
    if in_rows and holds_ids(matrix.across):
        raise ValueError(
            f"{file} has subject ids both in its header and in {matrix.id_column()}, so either "
            "could be the subjects. Rename the markers so that they differ from the ids."
        )
    return matrix, in_rows


def _match(subjects: pl.Series, samples: pl.Series, types: Sequence[str]) -> Array:
    """Each subject's position among `samples`, or -1. A subject may be in several groups."""
    plain = barcodes.patients(samples).is_null() & (samples != "")
    places = samples.to_frame("id").with_row_index().filter(plain)
    distinct = subjects.unique(maintain_order=True)
    matched = barcodes.match(distinct, samples, types)
    ids = pl.concat([places["id"], distinct.gather(list(matched))])
    found = [*places["index"], *matched.values()]
    return subjects.replace_strict(ids, found, default=-1, return_dtype=pl.Int64).to_numpy()


def _are_in(ids: pl.Series, others: pl.Series) -> pl.Series:
    return ids.is_in(others.drop_nulls().implode()).fill_null(False)


def _refuse_duplicates(ids: pl.Series, file: str) -> None:
    if ids.n_unique() == len(ids):
        return
    repeated = ids.filter(ids.is_duplicated() & (ids != "")).unique(maintain_order=True)
    if len(repeated):
        raise ValueError(
            f"{file} repeats the subject id{'s' * (len(repeated) > 1)} {listing(repeated)}. "
            "Keep one record for each subject."
        )
