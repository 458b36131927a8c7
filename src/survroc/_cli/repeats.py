"""Several rows for one subject. Counted as subjects, they would make the errors too small."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from survroc._base.messages import Message, quoted
from survroc._cli.settings import Settings
from survroc._io import barcodes, header, numerals
from survroc._io.cells import Values
from survroc._io.grid import Grid
from survroc._io.named_columns import NamedColumns

_FIX = (
    "Name the subjects' column with --id, so that each counts once, and for visits add --measured "
    "and --landmark. If each row really is a subject, give --rows-are-subjects."
)
# An id repeats subjects if this share of its repeated values keep one outcome, and chance would
# rarely give as much.
_SHARE_WITH_ONE_OUTCOME, _CHANCE = 0.9, 0.01
# Without an id, the events need this many distinct times to be evidence.
_FEWEST_TIMES = 20
# The first rows show it, even in a shuffled file.
_ROWS_EXAMINED, _IDS_EXAMINED = 100_000, 8


def one_row_each(columns: NamedColumns, settings: Settings) -> NamedColumns:
    """Rows of one id that agree count once, and rows that disagree are refused."""
    assert settings.id is not None
    apart = (settings.imputation, settings.measured, settings.entry)
    keys = _comparable(columns, [name for name in apart if name is not None])
    keys = pl.DataFrame([columns.values[settings.id].labels().alias("id"), *keys])
    if keys.n_unique() == len(keys):
        return columns
    leader = keys.with_row_index().select(pl.col("index").first().over(keys.columns)).to_series()
    for name in columns.values:
        cells = _comparable(columns, [name]).to_series()
        if len(differing := cells.ne_missing(cells.gather(leader)).arg_true()):
            row = differing[0]
            raise ValueError(
                f"The id {quoted(columns.values[settings.id].labels()[row])} has rows that differ "
                f"in {quoted(columns.headers[name])} ({columns.places.of(leader[row], row)}). Keep "
                "one row for each subject. For visits, give --measured and --landmark, and for "
                "start-stop rows, --entry."
            )
    kept = columns.take(leader.unique().sort().to_numpy())
    template = "Rows with the same {id} agree, so {rows:,} rows count as {kept:,}."
    note = Message("collapsed", template, id=quoted(settings.id), rows=len(columns), kept=len(kept))
    return kept.noting(note)


def one_sample_each(columns: NamedColumns, id_column: str) -> NamedColumns:
    """Where the ids are TCGA samples and patients have several, keep the primary tumour's."""
    labels = columns.values[id_column].labels()
    if not barcodes.sample_type(labels[0]):
        return columns
    ids = labels.unique()
    if barcodes.owners(ids).n_unique() == len(ids):
        return columns
    others = barcodes.patients(ids).is_null().arg_true()
    kept = ids.gather([*barcodes.match(ids, ids, ()), *others]).to_list()
    return columns.without(~labels.is_in(kept).to_numpy(), "being replicates or other tissue")


def refuse_repeated_subjects(
    grid: Grid, columns: NamedColumns, settings: Settings, scores: list[str], event: pl.Series
) -> None:
    """Stop if the file plainly repeats subjects. Coarse times that merely tie never do that."""
    if len(columns) > _ROWS_EXAMINED:
        columns, event = columns.take(np.arange(_ROWS_EXAMINED)), event.head(_ROWS_EXAMINED)
    apart = [name for name in (settings.imputation, settings.by) if name is not None]
    outcome = _comparable(columns, [settings.time, settings.event]).hash_rows()
    if outcome.is_unique().all():
        return
    part = _comparable(columns, apart).hash_rows() if apart else pl.lit(0)
    distinct_ids = False
    for name, ids in _id_columns(grid, columns):
        frame = pl.select(id=ids, outcome=outcome, part=part).drop_nulls()
        if subjects := _subjects_if_repeated(frame):
            raise ValueError(
                f"Column {quoted(name)} has {subjects:,} subjects on {len(frame):,} rows, "
                f"each with one outcome. {_FIX}"
            )
        distinct_ids |= not frame.select("id", "part").is_duplicated().any()
    if not (apart or distinct_ids) and _events_repeat(columns, settings.time, scores, event):
        raise ValueError(
            f"Most rows of {grid.file} that have an event repeat another row's time, far beyond "
            f"chance. {_FIX}"
        )


def _id_columns(grid: Grid, columns: NamedColumns) -> Iterator[tuple[str, pl.Series]]:
    """The unused columns that are named like ids, and the first if it is text."""
    used = set(columns.headers.values())
    named = [at for at, name in enumerate(grid.header) if header.is_like_an_id(name)]
    for at in [at for at in sorted({0, *named}) if grid.header[at] not in used][:_IDS_EXAMINED]:
        cells = grid.top(at, int(columns.places.numbers[-1]))
        column = cells.columns[0].gather(cells.places.numbers.searchsorted(columns.places.numbers))
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            continue
        ids = Values.of(column, grid.header[at])
        if at in named or not numerals.is_quantity(ids):
            patients = ids.labels().str.extract(barcodes.PATIENT).fill_null(ids.labels())
            yield grid.header[at], patients


def _subjects_if_repeated(frame: pl.DataFrame) -> int:
    groups = frame.group_by("id", "part").agg(pl.len(), pl.col("outcome").n_unique())
    repeated = groups.filter(pl.col("len") > 1)
    constant = repeated.filter(pl.col("outcome") == 1)
    if not len(repeated) or len(constant) < _SHARE_WITH_ONE_OUTCOME * len(repeated):
        return 0
    counts = frame["outcome"].unique_counts().to_numpy().astype(float)
    tie = (counts * (counts - 1)).sum() / (len(frame) * (len(frame) - 1))
    by_chance = tie ** float((constant["len"] - 1).sum())
    return len(groups) if by_chance < _CHANCE else 0


def _events_repeat(columns: NamedColumns, time: str, scores: list[str], event: pl.Series) -> bool:
    """Whether events come in runs or copies, though each run or copy has a time of its own."""
    rows = event.arg_true().to_numpy()
    frame = _comparable(columns.take(rows), [time, *scores[:1]])
    times = frame.to_series()
    if times.n_unique() < _FEWEST_TIMES:
        return False
    runs = times.rle().struct.field("value")
    copies = frame.unique().sort(frame.columns[0])
    return any(
        len(each) <= 2 * len(times) / 3
        and min(column.n_unique() for column in fine) >= 0.7 * len(each)
        and _is_unordered(each)
        for each, fine in ((runs, [runs]), (copies.to_series(-1), copies.get_columns()))
    )


def _is_unordered(values: pl.Series) -> bool:
    """Sorted times come in runs too, and so does a score that is a function of the time."""
    rises = np.diff(values.rank("dense").to_numpy().astype(np.int64)) > 0
    return bool(0.25 < rises.mean() < 0.75)


def _comparable(columns: NamedColumns, names: list[str]) -> pl.DataFrame:
    """Cells that are equal if they mean the same, as 78 and 78.0 do."""
    every = (columns.values[name] for name in names)
    return pl.DataFrame(
        {str(at): each.plain if each.all_plain else each.labels() for at, each in enumerate(every)}
    )
