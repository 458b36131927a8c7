"""A marker matrix joined to the outcome file's subjects, whichever way round it lies."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from survroc._base.messages import listing
from survroc._base.types import Array
from survroc._io import header, markers
from survroc._io.layout import Layout, with_ids
from survroc._io.source import Source, open_grids

# Columns that describe a gene in numbers, as cBioPortal, featureCounts and BED name them.
_ANNOTATIONS = frozenset(
    {"entrez_gene_id", "entrezid", "gene_id", "geneid", "locus id", "chr", "start", "end", "length"}
)
_ROW_NUMBERS = frozenset({"", "unnamed: 0", "__index_level_0__"})


@dataclass(frozen=True)
class JoinedMatrix:
    """Row i of `markers` belongs to row `rows[i]` of the outcome file, in that file's order."""

    rows: Array
    markers: markers.Markers
    subjects_in_rows: bool
    only_in_outcomes: list[str]
    only_in_matrix: list[str]
    skipped: list[str]
    notes: tuple[str, ...]


def read_matrix(
    source: Source,
    id_column: str,
    ids: Iterable[str],
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> JoinedMatrix:
    """Join a matrix to `ids`, the outcome file's `Table.labels` of its id column."""
    subjects = list(ids)
    _refuse_duplicates(subjects, "The outcome file")
    grids = open_grids(source, [id_column], encoding, decimal, sheet)
    layout = with_ids([Layout(grid, id_column, set(subjects)) for grid in grids], subjects)
    join = _join_rows if layout.in_rows else _join_header
    return join(layout, subjects, decimal)


def _join_rows(layout: Layout, subjects: list[str], decimal: str | None) -> JoinedMatrix:
    names = layout.grid.header
    _refuse_duplicates(layout.down, layout.grid.file)
    rows, found, absent = _match(subjects, layout.down)
    others = [at for at in range(len(names)) if at != layout.id_at]
    columns = [at for at in others if not layout.words[at] and not _numbers_rows(names, at)]
    columns = [at for at in columns if names[at] or layout.cells.columns[at].count()]
    skipped = [names[at] for at in sorted(set(others) - set(columns)) if names[at]]
    named = [names[at] or f"column {at + 1}" for at in columns]
    matrix = layout.markers(named, columns, found, decimal)
    extra = [each or "(no id)" for each in _unmatched(layout.down, subjects)]
    return JoinedMatrix(rows, matrix, True, absent, extra, skipped, layout.cells.notes)


def _join_header(layout: Layout, subjects: list[str], decimal: str | None) -> JoinedMatrix:
    names, known = layout.across, set(subjects)
    annotations = [
        at
        for at, name in enumerate(names)
        if name not in known and (at == layout.id_at or layout.words[at] or _describes_genes(name))
    ]
    left_out = set(annotations)
    samples = [name for at, name in enumerate(names) if at not in left_out]
    _refuse_duplicates(samples, layout.grid.file)
    rows, found, absent = _match(subjects, names)
    matrix = layout.markers(_marker_names(layout, annotations), found.tolist(), None, decimal)
    skipped = [names[at] for at in annotations if at != layout.id_at and names[at]]
    extra = _unmatched(samples, subjects)
    return JoinedMatrix(rows, matrix, False, absent, extra, skipped, layout.cells.notes)


def _marker_names(layout: Layout, annotations: list[int]) -> list[str]:
    """Each row's name. cBioPortal leaves some symbols empty, and there the next id serves."""
    names = [""] * len(layout.down)
    for at in sorted(annotations, key=lambda at: at != layout.id_at):
        if not all(names):
            names = [name or other for name, other in zip(names, layout.labels(at), strict=True)]
    return [name or f"marker {row + 1}" for row, name in enumerate(names)]


def _numbers_rows(names: list[str], at: int) -> bool:
    """R and pandas write row numbers as a column with no name, or with a made-up one."""
    return header.key(names[at]) in _ROW_NUMBERS and (at == 0 or bool(names[at]))


def _describes_genes(name: str) -> bool:
    return header.key(name) in _ANNOTATIONS | _ROW_NUMBERS


def _match(subjects: list[str], ids: list[str]) -> tuple[Array, Array, list[str]]:
    """The matched subjects' positions, their positions among `ids`, and the other subjects."""
    place = {each: at for at, each in enumerate(ids)}
    found = np.array([place.get(each, -1) for each in subjects])
    return np.flatnonzero(found >= 0), found[found >= 0], _unmatched(subjects, ids)


def _unmatched(ids: Sequence[str], others: Sequence[str]) -> list[str]:
    known = set(others)
    return [each for each in ids if each not in known]


def _refuse_duplicates(ids: Sequence[str], file: str) -> None:
    repeated = [each for each, count in Counter(ids).items() if each and count > 1]
    if repeated:
        raise ValueError(
            f"{file} repeats the subject id{'s' * (len(repeated) > 1)} {listing(repeated)}. "
            "Keep one record for each subject."
        )
