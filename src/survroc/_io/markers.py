"""A matrix of markers: which cells they are, and whose, whichever way round it lies."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from survroc._base.messages import listing, quoted
from survroc._base.types import Array, Flags, Floats
from survroc._io import barcodes, header
from survroc._io.cells import Column, Marks, as_labels, folded
from survroc._io.grid import Grid, ReadOptions, stacked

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
_SUMMARY = re.compile(r"(?i)(grand |sub)?totals?:?|sum|mean|average|median")
# Polars loads whole row groups of the columns it reads, so fewer columns bound the memory.
_COLUMNS_AT_ONCE = 256


@dataclass(frozen=True)
class Markers:
    """`markers[:, start:stop]` is a float64 array of subjects × markers, with NaN for missing.

    `values` has a row for each marker of the file. If it is sparse, so are the blocks. `subjects`
    and `chosen` are the positions in it of the subjects and of the markers.
    """

    names: tuple[str, ...]
    subjects: Array
    chosen: Array
    values: Any
    options: ReadOptions
    negated: frozenset[str] = frozenset()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.subjects), len(self.names)

    def __getitem__(self, key: tuple[slice, slice]) -> Any:
        block = self._block(self.chosen[key[1]])
        dense = isinstance(block, np.ndarray)
        stored = block if dense else block.data
        if self.options.missing:
            codes = pl.Series(self.options.missing).cast(pl.Float64, strict=False).to_numpy()
            stored[np.isin(stored, codes)] = np.nan
        if self.negated:
            reverse = np.array([name in self.negated for name in self.names[key[1]]], bool)
            stored[reverse if dense else reverse.repeat(np.diff(block.indptr))] *= -1
        return block.T

    def _block(self, chosen: Array) -> Any:
        """A new array with a row for each of these markers."""
        return self.values[np.ix_(chosen, self.subjects)]


@dataclass(frozen=True, kw_only=True)
class _OnDisk(Markers):
    """`values` is the grid itself, with the subjects `in_rows` or else in its columns."""

    in_rows: bool

    def _block(self, chosen: Array) -> Floats:
        if self.in_rows:
            return _reread(self.values, self.subjects, chosen, self.options)
        parts = np.split(self.subjects, range(0, len(self.subjects), _COLUMNS_AT_ONCE)[1:])
        return np.vstack([_reread(self.values, chosen, at, self.options) for at in parts]).T


def _reread(grid: Grid, rows: Array, columns: Array, options: ReadOptions) -> Floats:
    """An array with a row for each of these columns of the grid. They share one decimal mark."""
    values, others, text = stacked(grid.read_rows(columns.tolist(), rows), len(rows))
    cells = Column("", text, grid.places).with_gaps(codes=options.missing)

    def point(cell: int) -> str:
        at, row = divmod(cell, len(rows))
        own = text.slice(at * len(rows), len(rows))
        return Column(grid.header[columns[others[at]]], own, grid.places[rows]).point(row)

    numbers = Marks.of(options.decimal, grid.semicolons).read(cells, point)
    values[others] = numbers.to_numpy().reshape(-1, len(rows))
    return values


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """A repeated name gets a number: TP53, TP53 (2)."""
    taken, seen, distinct = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(distinct)


class Matrix:
    """A grid that holds markers. Its *odd* cells are those that are not plain numbers.

    `across` and `down` are the two places where the subjects' ids may be: the header, and the
    column `id_at`. Nothing named in `excluded` is a marker.
    """

    def __init__(
        self, grid: Grid, options: ReadOptions, excluded: Collection[str], id_column: str | None
    ) -> None:
        self.grid, self.options, self._excluded = grid, options, excluded
        self._values, self._row, self._column, text = grid.as_numbers()
        self._text = text.fill_null("")
        # Millions of cells may hold a handful of marks, so each mark is looked at once.
        distinct = self._text.unique()
        place = self._text.cast(pl.Enum(distinct)).to_physical()

        def of_cells(flags: pl.Series) -> Flags:
            return flags.fill_null(False).gather(place).to_numpy()

        marks = Column("", distinct, grid.places).with_gaps(codes=options.missing)
        self._missing = of_cells(marks.cells.is_null())
        self._unreadable = ~self._missing & ~of_cells(marks.are_numbers())
        self._word = ~self._missing & ~of_cells(marks.look_numeric())
        self._code = self._word & of_cells(distinct.str.contains(_CODE))

        words = np.bincount(self._column[self._word], minlength=len(grid.header))
        gaps = np.bincount(self._column[self._missing], minlength=len(grid.header))
        self._empty = gaps == len(grid.places)
        self._wordy = _mostly_words(words, len(grid.places) - gaps)
        named = None if id_column is None else header.position(grid, id_column)
        likely = min(grid.annotations, default=int(self._wordy.argmax()))
        self.id_at = likely if named is None else named
        self.across = as_labels(pl.Series(grid.header))
        self.down = self._labels(self.id_at)

    def beside(self, rows: Array, ids: Collection[int]) -> tuple[Markers, list[str]]:
        """The markers of the subjects in these rows, and notes. The columns `ids` need none."""
        names = self.grid.header
        skip = self._are_no_markers(names, rows, in_rows=True)
        skip[[*ids, *self.grid.annotations]] = True
        for at, name in enumerate(names):
            nameless = not name and (at == 0 or self._empty[at])
            skip[at] |= bool(nameless or _ROW_NUMBERS.fullmatch(name.lower()))
        if names[0] == "X":  # R's row numbers, under the name that read.csv gives them.
            skip[0] |= list(self._labels(0)) == [str(at + 1) for at in range(len(self.down))]
        columns = np.flatnonzero(~skip)
        named = [names[at] or f"column {at + 1}" for at in columns]
        skipped = [names[at] for at in np.flatnonzero(skip) if at not in ids]
        return self._markers(named, rows, columns, in_rows=True), _notes(named, skipped)

    def under(self, columns: Array, annotations: list[int]) -> tuple[Markers, list[str]]:
        """The markers of the subjects in these columns, and notes."""
        others = [at for at in annotations if at != self.id_at]
        names = self.down.to_list() if self.id_at in annotations else [""] * len(self.down)
        # cBioPortal leaves some symbols empty, and there the next annotation serves.
        for at in others:
            if not all(names):
                names = [name or other for name, other in zip(names, self._labels(at), strict=True)]
        names = [name or f"marker {row + 1}" for row, name in enumerate(names)]
        skip = self._are_no_markers(names, columns, in_rows=False)
        rows = np.flatnonzero(~skip)
        named = [names[row] for row in rows]
        skipped = [self.across[at] for at in others] + [names[row] for row in np.flatnonzero(skip)]
        return self._markers(named, rows, columns, in_rows=False), _notes(named, skipped)

    def annotations(self, subjects: pl.Series) -> list[int]:
        """The columns that describe the markers, where the subjects are in the header."""
        names = self.across.str.to_lowercase()
        named = [not name or name in _ANNOTATIONS or _ROW_NUMBERS.fullmatch(name) for name in names]
        describes = np.array(named, bool) | self._wordy
        describes[self.id_at] = True
        are_samples = _are_in(self.across, subjects) | barcodes.patients(self.across).is_not_null()
        found = np.flatnonzero(describes & ~are_samples.to_numpy()).tolist()
        return sorted({*found, *self.grid.annotations})

    def _labels(self, at: int) -> pl.Series:
        """A column as names. NA and nan are kept, since genes and subjects can be called so."""
        column = Column.of(self.grid, at, *self.grid.read([at]))
        column.refuse_undecoded()
        return column.labels().fill_null("")

    def _are_no_markers(self, names: Sequence[str], subjects: Array, *, in_rows: bool) -> Flags:
        """Which are excluded, or hold labels. A single stray word is a slip, and refused later."""
        marker, subject = (self._column, self._row) if in_rows else (self._row, self._column)
        among, size = np.isin(subject, subjects), len(np.unique(subjects))
        words, codes, gaps, unreadable = (
            np.bincount(marker[cells & among], minlength=len(names))
            for cells in (self._word, self._code, self._missing, self._unreadable)
        )
        mostly = _mostly_words(words, size - gaps)
        several = (words > 1) & ((codes > 1) | (words >= _SHARE_OF_WORDS * size))
        labels = several | mostly if in_rows else mostly & (words > 1)
        # A batch such as 10.40.0 looks like a number, but no cell of its column is one.
        batches = (unreadable > 1) & (unreadable + gaps == size)
        # An exact spelling wins, so that an event column `os` does not remove a gene called OS.
        exact = set(self._excluded).intersection(names)
        loose = {each.strip().casefold() for each in self._excluded if each not in exact}
        excluded = np.array([name in exact or name.casefold() in loose for name in names], bool)
        return np.asarray(labels | batches | excluded)

    def _markers(self, names: list[str], rows: Array, columns: Array, *, in_rows: bool) -> Markers:
        """These cells, with the subjects in their rows or else in their columns."""
        grid, options, values = self.grid, self.options, self._values
        if not names:
            raise ValueError(f"{grid.file} has ids but no numbers. Give a matrix of markers.")
        if header.UNDECODED in "".join(names):
            raise ValueError(f"The header of {grid.file} is not text. {header.ENCODING_FIX}")
        subjects, chosen = (rows, columns) if in_rows else (columns, rows)
        odd = np.isin(self._row, rows) & np.isin(self._column, columns)
        if len(stray := np.flatnonzero(odd & self._unreadable)):
            mixed = np.unique((self._column if in_rows else self._row)[stray])
            raise self._stray_cell(stray[:1], [names[at] for at in chosen.searchsorted(mixed)])
        about = distinct_names(names), subjects, chosen
        if values is None:
            return _OnDisk(*about, grid, options, in_rows=in_rows)
        if not isinstance(values, np.ndarray):
            return Markers(*about, (values.T if in_rows else values).tocsr(), options)
        # Under a decimal comma, even a plain 1.234 may be another number.
        doubtful = options.decimal == "," or (grid.semicolons and not options.decimal)
        if doubtful or (odd & ~self._missing).any():
            values[np.ix_(rows, columns)] = _reread(grid, rows, columns, options).T
        return Markers(*about, values.T if in_rows else values, options)

    def _stray_cell(self, odd: Array, mixed: list[str]) -> ValueError:
        """Name every marker that has such a cell, so that one more run is enough."""
        name = self.grid.header[self._column[odd].item()]
        cell = Column(name, self._text.gather(odd), self.grid.places[self._row[odd]])
        cell.refuse_undecoded()
        listed = " ".join(f"--exclude {shlex.quote(each)}" for each in mixed[:_MIXED_SHOWN])
        more = f" and {len(mixed) - _MIXED_SHOWN:,} more" * (len(mixed) > _MIXED_SHOWN)
        return ValueError(
            f"{cell.point(0)}, which is not a number. Correct it, name it with --missing, or leave "
            f"out the markers that have such cells with {listed}{more}."
        )


def _mostly_words(words: Array, filled: Array) -> Flags:
    return np.asarray((words > 0) & (2 * words >= filled))


def _left_out(what: str, names: Collection[str]) -> list[str]:
    return [f"{what}, left out ({len(names):,}): {listing(names)}."] if len(names) else []


def _notes(markers: list[str], skipped: list[str]) -> list[str]:
    notes = _left_out("Not markers or subjects", list(filter(None, skipped)))
    if summaries := list(filter(_SUMMARY.fullmatch, markers)):
        notes.append(
            f"Read as markers, though named like summaries: {listing(summaries)}. Give --exclude "
            "for any that is not a marker, since it counts towards the q-values."
        )
    return notes


def join_matrix(
    matrices: Sequence[Matrix], subjects: pl.Series, everyone: pl.Series, types: Sequence[str] = ()
) -> tuple[Array, Markers, list[str]]:
    """The positions of the `subjects` that have markers, their markers in that order, and notes.

    `everyone` has the outcome file's dropped ids too. `types` are the wanted kinds of TCGA sample.
    """
    matrix, in_rows = _with_ids(matrices, subjects)
    annotations = [] if in_rows else matrix.annotations(subjects)
    samples = matrix.down if in_rows else matrix.across.clone().scatter(annotations, "")
    repeated = samples.filter(samples.is_duplicated() & (samples != "")).unique(maintain_order=True)
    if len(repeated):
        raise ValueError(
            f"{matrix.grid.file} repeats the subject id{'s' * (len(repeated) > 1)} "
            f"{listing(repeated)}. Keep one record for each subject."
        )
    sample_at = barcodes.match(subjects, samples, types)
    rows = np.flatnonzero(sample_at >= 0)
    if not len(rows):
        raise ValueError(
            f"{matrix.grid.file} has no sample of the wanted type, by default the primary tumour, "
            "for any patient. Name another with --sample-type, such as 06 for metastases."
        )
    found = sample_at[rows]
    markers, on_markers = (
        matrix.beside(found, [matrix.id_at]) if in_rows else matrix.under(found, annotations)
    )
    where = f"in the matrix's {'rows' if in_rows else 'columns'}"
    matched = f"Matched {len(rows):,} subjects, {where}, with {len(markers.names):,} markers."
    notes = [*matrix.grid.notes, matched]

    rest = samples.filter(np.bincount(found, minlength=len(samples)) == 0)
    rest = rest.replace("", "(no id)") if in_rows else rest.filter(rest != "")
    lacking = subjects.filter(sample_at < 0).unique(maintain_order=True)
    # Dropped rows have a note of their own.
    strangers = rest.filter(~_are_in(barcodes.owners(rest), barcodes.owners(everyone)))
    spare = rest.filter(_are_in(barcodes.patients(rest), barcodes.patients(subjects)))
    notes += _left_out("Unmatched ids in the outcome file", lacking)
    notes += _left_out("Unmatched ids in the matrix", strangers)
    notes += _left_out("Replicates and samples of other types (see --sample-type)", spare)
    if len(alike := lacking.filter(_are_in(folded(lacking), folded(strangers)))):
        notes.append(
            f"Unmatched ids that the matrix has in another letter case ({len(alike):,}): "
            f"{listing(alike)}. If they are the same subjects, spell them alike."
        )
    return rows, markers, notes + on_markers


def _with_ids(matrices: Sequence[Matrix], subjects: pl.Series) -> tuple[Matrix, bool]:
    """The one table that holds these ids in just one place, and whether that is a column."""
    owners = barcodes.owners(subjects)

    def holds_ids(labels: pl.Series) -> bool:
        return _are_in(barcodes.owners(labels), owners).any()

    fitting = [each for each in matrices if holds_ids(each.down) or holds_ids(each.across)]
    matrix = (fitting or matrices)[0]
    header.refuse_several([each.grid for each in fitting], matrix.options)
    file = matrix.grid.file
    id_column = f"column {matrix.id_at + 1} ({quoted(matrix.grid.header[matrix.id_at])})"
    if not len(matrix.down):
        raise ValueError(f"{file} has no rows under its header. Give a matrix of markers.")
    if not fitting:
        raise ValueError(
            f"No id of the outcome file ({listing(subjects[:3])}) is in the header of {file} "
            f"({listing(matrix.across[:3])}) or in its {id_column}, which has "
            f"{listing(matrix.down[:3])}. Spell the ids and the id column alike in both files, "
            "letter case included."
        )
    in_rows = holds_ids(matrix.down)
    if in_rows and holds_ids(matrix.across):
        raise ValueError(
            f"{file} has subject ids both in its header and in {id_column}, so either "
            "could be the subjects. Rename the markers so that they differ from the ids."
        )
    return matrix, in_rows


def _are_in(ids: pl.Series, others: pl.Series) -> pl.Series:
    return ids.is_in(others.drop_nulls().implode()).fill_null(False)
