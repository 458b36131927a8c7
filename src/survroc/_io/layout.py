"""Which way round a marker matrix lies: with the subjects' ids in a column, or in the header."""

import polars as pl

from survroc._base.messages import listing, quoted
from survroc._base.types import Array
from survroc._io import header, markers, numerals
from survroc._io.cells import Values, as_labels, as_text
from survroc._io.grid import Cells, Grid
from survroc._io.parquet import Parquet
from survroc._io.source import refuse_several

_SAMPLED_ROWS = 1000


class Layout:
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


def with_ids(layouts: list[Layout], subjects: list[str]) -> Layout:
    """The one layout, among a workbook's sheets, that holds these ids in just one place."""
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
            f"{listing(layout.down[:3])}. Spell the ids and the id column alike in both files, "
            "letter case included."
        )
    if layout.in_rows and layout.in_header:
        raise ValueError(
            f"{file} has subject ids both in its header and in {column}, so either could be the "
            "subjects. Rename the markers so that they differ from the ids."
        )
    return layout


def _look(grid: Grid) -> Cells:
    """Every cell, but of a Parquet file only a sample of the columns that are not numbers."""
    everything = range(len(grid.header))
    if not isinstance(grid, Parquet):
        return grid.read(everything)
    others = [at for at in everything if not grid.numeric[at]] or [0]
    sample = grid.read(others, 0, _SAMPLED_ROWS)
    read, number = dict(zip(others, sample.columns, strict=True)), pl.Series(dtype=pl.Float64)
    return Cells([read.get(at, number) for at in everything], sample.places)
