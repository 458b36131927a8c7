"""A marker matrix joined to the outcome file's subjects, whichever way round it lies."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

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
    ids: Iterable[str],
    options: ReadOptions,
    *,
    excluded: Collection[str] = (),
    sample_types: Sequence[str] = (),
) -> JoinedMatrix:
    """Join a matrix to the outcome file's `ids`. Nothing named in `excluded` is a marker."""
    subjects = list(ids)
    _refuse_duplicates(subjects, "The outcome file")
    candidates = [g for g in grids if len(g.annotations) < len(g.header)] or grids
    matrix, in_rows = _with_ids([MatrixGrid(g, id_column) for g in candidates], subjects, options)
    annotations = [] if in_rows else _annotations(matrix, subjects)
    samples = list(matrix.down if in_rows else matrix.across)
    for at in annotations:
        samples[at] = ""
    _refuse_duplicates(samples, matrix.grid.file)
    matched = _match(subjects, samples, sample_types)
    if not matched:
        raise ValueError(
            f"{matrix.grid.file} has no sample of the wanted type, by default the primary tumour, "
            "for any patient. Name another with --sample-type, such as 06 for metastases."
        )
    rows = np.array(sorted(matched))
    found = np.array([matched[row] for row in rows])
    if in_rows:
        markers, skipped = markers_beside(matrix, found, [matrix.id_at], excluded, options.decimal)
    else:
        markers, skipped = _markers_under(matrix, found, annotations, excluded, options.decimal)
    chosen, patients = set(matched.values()), set(map(barcodes.patient_of, subjects)) - {None}
    rest = [each for at, each in enumerate(samples) if at not in chosen and (each or in_rows)]
    return JoinedMatrix(
        rows,
        markers,
        in_rows,
        [each for row, each in enumerate(subjects) if row not in matched],
        [each or "(no id)" for each in rest if barcodes.patient_of(each) not in patients],
        [each for each in rest if barcodes.patient_of(each) in patients],
        skipped,
        matrix.cells.notes,
    )


def markers_beside(
    matrix: MatrixGrid, rows: Array, ids: list[int], excluded: Collection[str], decimal: str | None
) -> tuple[Markers, list[str]]:
    """The markers in the columns of these rows, and the names of the rest but for the `ids`."""
    names, grid = matrix.grid.header, matrix.grid
    skip = matrix.are_labels(rows, in_rows=True) | _are_named(names, excluded)
    skip[[*ids, *grid.annotations]] = True
    for at, name in enumerate(names):
        nameless = not name and (at == 0 or matrix.empty[at])
        numbering = _ROW_NUMBERS.fullmatch(name.lower()) or (at == 0 and _counts_rows(matrix))
        skip[at] |= bool(nameless or numbering)
    columns = np.flatnonzero(~skip)
    named = [names[at] or f"column {at + 1}" for at in columns]
    skipped = [names[at] for at in np.flatnonzero(skip) if at not in ids and names[at]]
    return matrix.markers(named, rows, columns, True, decimal), skipped


def _markers_under(
    matrix: MatrixGrid,
    columns: Array,
    annotations: list[int],
    excluded: Collection[str],
    decimal: str | None,
) -> tuple[Markers, list[str]]:
    # cBioPortal leaves some symbols empty, and there the next annotation serves.
    names = [""] * matrix.height
    for at in sorted(annotations, key=lambda at: at != matrix.id_at):
        if not all(names):
            labels = matrix.down if at == matrix.id_at else matrix.labels(at)
            names = [name or other for name, other in zip(names, labels, strict=True)]
    names = [name or f"marker {row + 1}" for row, name in enumerate(names)]
    skip = matrix.are_labels(columns, in_rows=False) | _are_named(names, excluded)
    rows = np.flatnonzero(~skip)
    skipped = [matrix.across[at] for at in annotations if at != matrix.id_at and matrix.across[at]]
    skipped += [names[row] for row in np.flatnonzero(skip)]
    return matrix.markers([names[row] for row in rows], rows, columns, False, decimal), skipped


def _are_named(names: Sequence[str], wanted: Collection[str]) -> Array:
    """An exact spelling wins, so that an event column `os` does not remove a gene called OS."""
    exact = set(wanted).intersection(names)
    loose = {each.strip().casefold() for each in wanted if each not in exact}
    return np.array([name in exact or name.casefold() in loose for name in names], bool)


def _counts_rows(matrix: MatrixGrid) -> bool:
    """Whether the first column is R's row numbers, under the X that read.csv gives them."""
    numbers = list(map(str, range(1, matrix.height + 1)))
    return matrix.grid.header[0] == "X" and matrix.labels(0) == numbers


def _annotations(matrix: MatrixGrid, subjects: list[str]) -> list[int]:
    """The columns that describe the markers, where the subjects are in the header."""
    known = set(subjects)

    def describes(at: int, name: str) -> bool:
        by_name = not name or name.lower() in _ANNOTATIONS or _ROW_NUMBERS.fullmatch(name.lower())
        return bool(by_name or at == matrix.id_at or matrix.mostly_words[at])

    return [
        at
        for at, name in enumerate(matrix.across)
        if at in matrix.grid.annotations
        or (name not in known and not barcodes.patient_of(name) and describes(at, name))
    ]


def _with_ids(
    matrices: list[MatrixGrid], subjects: list[str], options: ReadOptions
) -> tuple[MatrixGrid, bool]:
    """The one table that holds these ids in just one place, and whether that is a column."""
    ids = {barcodes.patient_of(each) or each for each in subjects}

    def holds_ids(labels: list[str]) -> bool:
        return not ids.isdisjoint(barcodes.patient_of(each) or each for each in labels)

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
    if holds_ids(matrix.down) and holds_ids(matrix.across):
        raise ValueError(
            f"{file} has subject ids both in its header and in {matrix.id_column()}, so either "
            "could be the subjects. Rename the markers so that they differ from the ids."
        )
    return matrix, holds_ids(matrix.down)


def _match(subjects: list[str], samples: list[str], types: Sequence[str]) -> dict[int, int]:
    """The position among `samples` of each subject that has one."""
    place = {each: at for at, each in enumerate(samples) if not barcodes.patient_of(each)}
    plain = {row: place[each] for row, each in enumerate(subjects) if each in place}
    return plain | barcodes.match(subjects, samples, types)


def _refuse_duplicates(ids: Sequence[str], file: str) -> None:
    repeated = [each for each, count in Counter(ids).items() if each and count > 1]
    if repeated:
        raise ValueError(
            f"{file} repeats the subject id{'s' * (len(repeated) > 1)} {listing(repeated)}. "
            "Keep one record for each subject."
        )
