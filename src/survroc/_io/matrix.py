"""A marker matrix joined to the outcome file's subjects, whichever way round it lies."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survroc._base.messages import listing, quoted
from survroc._base.types import Array, Flags
from survroc._io import barcodes, header, numerals
from survroc._io.cells import UNDECODED, Values, as_labels, as_text, typed_label
from survroc._io.grid import Cells, Grid, ReadOptions
from survroc._io.markers import InMemory, Markers, OnDisk, as_numbers, distinct_names
from survroc._io.named_columns import refuse_undecoded
from survroc._io.parquet import Parquet
from survroc._io.source import refuse_several

# A marker with this share of words, or with words such as B12X, is a label or a code.
_SHARE_OF_WORDS = 0.1
_CODE = r"[A-Za-z].*\d|\d.*[A-Za-z]"
_MIXED_SHOWN = 50
# Columns that describe a gene in numbers, as cBioPortal, featureCounts and BED name them.
_ANNOTATIONS = frozenset(
    {"entrez_gene_id", "entrezid", "gene_id", "geneid", "locus id", "chr", "start", "end", "length"}
)
# R and pandas write row numbers under no name, or under a made-up one.
_ROW_NUMBERS = re.compile(r"unnamed: [0-9.]+|__index_level_\d+__|index|level_0|\.\.\.1|row\.?names")


class MatrixGrid:
    """A grid that holds markers: which of its cells are words, and where its ids may be."""

    def __init__(self, grid: Grid, id_column: str | None, options: ReadOptions) -> None:
        self.grid, self._options = grid, options
        self.cells = grid.as_numbers()
        self.height, self.width = len(self.cells.places.numbers), len(grid.header)
        self._row, self._column = np.divmod(self.cells.odd, self.width)
        # Millions of cells may hold a handful of marks.
        text = self.cells.odd_text.fill_null("")
        distinct = text.unique()
        values = Values.of(distinct, "")
        codes = list(map(typed_label, options.missing))
        place = text.replace_strict(distinct, range(len(distinct)), return_dtype=pl.Int64)
        self._missing, numeric, readable, self._code = (
            flags.fill_null(False).to_numpy()[place.to_numpy().astype(np.intp)]
            for flags in (
                values.cells.is_null() | values.labels().str.to_lowercase().is_in(codes),
                numerals.look_numeric(values),
                numerals.are_numbers(values.cells),
                distinct.str.contains(_CODE),
            )
        )
        self._word, self._no_number = ~self._missing & ~numeric, ~self._missing & ~readable
        self.empty = np.bincount(self._column[self._missing], minlength=self.width) == self.height
        self.mostly_words = self._mostly_words(self._column, self.width, self.height, True)
        named = None if id_column is None else header.position(grid, id_column)
        likely = [*sorted(grid.annotations), int(self.mostly_words.argmax())]
        self.id_at = likely[0] if named is None else named
        self.across = as_labels(pl.Series(grid.header))
        self.down = self.labels(self.id_at)

    def labels(self, at: int) -> pl.Series:
        """A column as names. NA and nan are kept, since genes and subjects can be called so."""
        column, name = self.grid.column(at), self.grid.header[at]
        if column.dtype.is_numeric():
            return Values.of(column, name).labels().fill_null("")
        text = as_labels(as_text(column, name)).fill_null("")
        refuse_undecoded(text, self.cells.places, name)
        return text

    def are_labels(self, subjects: Array, *, in_rows: bool) -> Flags:
        """Which markers hold labels or codes. A single stray word is a slip, and refused later."""
        marker, subject = (self._column, self._row) if in_rows else (self._row, self._column)
        size = self.width if in_rows else self.height
        among = np.isin(subject, subjects)
        words = np.bincount(marker[self._word & among], minlength=size)
        codes = np.bincount(marker[self._word & self._code & among], minlength=size)
        several = (words > 1) & ((codes > 1) | (words >= _SHARE_OF_WORDS * len(subjects)))
        mostly = self._mostly_words(marker, size, len(subjects), among)
        # A batch such as 10.40.0 looks like a number, but no cell of its column is one.
        odd = np.bincount(marker[(self._no_number | self._missing) & among], minlength=size)
        batches = (odd == len(subjects)) & (
            np.bincount(marker[self._no_number], minlength=size) > 1
        )
        return np.asarray(batches | (several | mostly if in_rows else mostly & (words > 1)))

    def markers(self, names: list[str], rows: Array, columns: Array, in_rows: bool) -> Markers:
        """These cells, with the subjects in their rows or else in their columns."""
        grid, decimal, missing = self.grid, self._options.decimal, self._options.missing
        marks = numerals.Marks(decimal, grid.semicolons)
        if not names:
            raise ValueError(f"{grid.file} has ids but no numbers. Give a matrix of markers.")
        if UNDECODED in "".join(names):
            raise ValueError(f"The header of {grid.file} is not text. {header.ENCODING_FIX}")
        subjects, chosen = (rows, columns) if in_rows else (columns, rows)
        about = distinct_names(names), subjects, chosen
        odd = np.isin(self._row, rows) & np.isin(self._column, columns)
        if (odd & self._no_number).any():
            raise self._mixed(np.flatnonzero(odd & self._no_number), names, chosen, in_rows)
        if isinstance(grid, Parquet):
            return OnDisk(*about, grid, marks, in_rows, missing=missing)
        values = self.cells.values
        if not isinstance(values, np.ndarray):
            return InMemory(*about, (values.T if in_rows else values).tocsr(), missing=missing)
        if (odd & ~self._missing).any() or decimal == "," or (grid.semicolons and not decimal):
            read = grid.read(columns.tolist())
            cells = Cells([each.gather(rows) for each in read.columns], read.places[rows])
            exact = as_numbers(cells, [grid.header[at] for at in columns], marks, missing)
            values[np.ix_(rows, columns)] = exact.T
        return InMemory(*about, values.T if in_rows else values, missing=missing)

    def _mixed(self, stray: Array, names: list[str], chosen: Array, in_rows: bool) -> ValueError:
        """Name every marker that has one of the `stray` cells, so that one more run is enough."""
        positions = np.unique((self._column if in_rows else self._row)[stray])
        mixed = [shlex.quote(names[at]) for at in chosen.searchsorted(positions)]
        more = f" and {len(mixed) - _MIXED_SHOWN:,} more" * (len(mixed) > _MIXED_SHOWN)
        name, cell = self.grid.header[self._column[stray[0]]], self.cells.odd_text.gather(stray[:1])
        refuse_undecoded(cell, place := self.cells.places[self._row[stray[:1]]], name)
        return ValueError(
            f"Column {quoted(name)} has {quoted(cell[0])} on {place.of(0)}, "
            "which is not a number. Correct it, name it with --missing, or leave out the markers "
            f"that have such cells with --exclude {' --exclude '.join(mixed[:_MIXED_SHOWN])}{more}."
        )

    def id_column(self) -> str:
        return f"column {self.id_at + 1} ({quoted(self.grid.header[self.id_at])})"

    def _mostly_words(self, line: Array, lines: int, length: int, among: Flags | bool) -> Flags:
        words, missing = (
            np.bincount(line[flags & among], minlength=lines)
            for flags in (self._word, self._missing)
        )
        return np.asarray((words > 0) & (2 * words >= length - missing))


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
