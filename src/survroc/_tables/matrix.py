"""A marker matrix joined to the outcome file's subjects, whichever way round it lies."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survroc._base.types import Array
from survroc._tables import header, markers, numerals
from survroc._tables.cells import Values, as_labels, as_text
from survroc._tables.grid import Cells, Grid, listing, quoted
from survroc._tables.parquet import Parquet
from survroc._tables.source import Source, open_grids, refuse_several

# Columns that describe a gene in numbers, as cBioPortal, featureCounts and BED name them.
_ANNOTATIONS = frozenset(
    {"entrez_gene_id", "entrezid", "gene_id", "geneid", "locus id", "chr", "start", "end", "length"}
)
_ROW_NUMBERS = frozenset({"", "unnamed: 0", "__index_level_0__"})
_SAMPLED_ROWS = 1000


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


class _Layout:
    """A grid, with the two places in which it may hold ids."""

    def __init__(self, grid: Grid, id_column: str, ids: set[str]) -> None:
        self.grid = grid
        self.cells = _look(grid)
        self.height = len(self.cells.places.numbers)
        if not self.height:
            self.down, self.across, self.in_rows, self.in_header = [""], [""], False, False
            return
        self.words = markers.are_words([each.head(_SAMPLED_ROWS) for each in self.cells.columns])
        named = header.position(grid, id_column)
        self.id_at = self._likely_ids() if named is None else named
        self.down = self.labels(self.id_at)
        self.across = as_labels(pl.Series(grid.header)).to_list()
        self.in_rows = not ids.isdisjoint(self.down)
        self.in_header = not ids.isdisjoint(self.across)

    def _likely_ids(self) -> int:
        """The first column of words, or else the first column."""
        return int(self.words.argmax())

    def column(self, at: int) -> pl.Series:
        on_disk = isinstance(self.grid, Parquet)
        return self.grid.read([at]).columns[0] if on_disk else self.cells.columns[at]

    def labels(self, at: int) -> list[str]:
        """A column as names. NA and nan are kept, since genes and subjects can be called so."""
        column, name = self.column(at), self.grid.header[at]
        if column.dtype.is_numeric():
            return Values.of(column, name).labels().fill_null("").to_list()
        return as_labels(as_text(column, name)).fill_null("").to_list()

    def markers(
        self, names: list[str], columns: list[int], rows: Array | None, decimal: str | None
    ) -> markers.Markers:
        grid, marks = self.grid, numerals.Marks(decimal, self.grid.semicolons)
        if not names:
            raise ValueError(f"{grid.file} has ids but no numbers. Give a matrix of markers.")
        distinct, subjects = markers.distinct_names(names), len(columns if rows is None else rows)
        if isinstance(grid, Parquet):
            return markers.OnDisk(distinct, subjects, grid, marks, columns, rows)
        chosen = [self.cells.columns[at] for at in columns]
        cells = Cells(chosen, self.cells.places)
        if rows is not None:
            cells = Cells(pl.DataFrame(chosen)[rows].get_columns(), cells.places[rows])
        values = markers.as_numbers(cells, [grid.header[at] for at in columns], marks)
        return markers.InMemory(distinct, subjects, values if rows is None else values.T)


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
    layout = _with_ids([_Layout(grid, id_column, set(subjects)) for grid in grids], subjects)
    join = _join_rows if layout.in_rows else _join_header
    return join(layout, subjects, decimal)


def _look(grid: Grid) -> Cells:
    """Every cell, but of a Parquet file only a sample of the columns that are not numbers."""
    everything = range(len(grid.header))
    if not isinstance(grid, Parquet):
        return grid.read(everything)
    others = [at for at in everything if not grid.numeric[at]] or [0]
    sample = grid.read(others, 0, _SAMPLED_ROWS)
    read, number = dict(zip(others, sample.columns, strict=True)), pl.Series(dtype=pl.Float64)
    return Cells([read.get(at, number) for at in everything], sample.places)


def _with_ids(layouts: list[_Layout], subjects: list[str]) -> _Layout:
    fitting = [each for each in layouts if each.in_rows or each.in_header]
    refuse_several([each.grid for each in fitting])
    layout = (fitting or layouts)[0]
    file = layout.grid.file
    if not layout.height:
        raise ValueError(f"{file} has no rows under its header. Give a matrix of markers.")
    column = f"column {layout.id_at + 1} ({quoted(layout.grid.header[layout.id_at])})"
    if not fitting:
        raise ValueError(
            f"No id of the outcome file ({listing(subjects[:3])}) is in the header of {file} "
            f"({listing(layout.across[:3])}) or in its {column}, which has "
            f"{listing(layout.down[:3])}. Spell the ids and the id column alike in both files."
        )
    if layout.in_rows and layout.in_header:
        raise ValueError(
            f"{file} has subject ids both in its header and in {column}, so either could be the "
            "subjects. Rename the markers so that they differ from the ids."
        )
    return layout


def _join_rows(layout: _Layout, subjects: list[str], decimal: str | None) -> JoinedMatrix:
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


def _join_header(layout: _Layout, subjects: list[str], decimal: str | None) -> JoinedMatrix:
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


def _marker_names(layout: _Layout, annotations: list[int]) -> list[str]:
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
