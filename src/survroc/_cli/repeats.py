"""Several rows for one subject. Counted as subjects, they would make the errors too small."""

import shlex
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from survroc._base.messages import quoted
from survroc._base.types import Array
from survroc._cli.options import Settings
from survroc._cli.table import NamedColumns
from survroc._io import barcodes, header
from survroc._io.cells import Column
from survroc._io.grid import Grid, has_no_text

# A column that may or may not be an id repeats subjects if this share of its repeated values keep
# one outcome, and chance would rarely give as much.
_SHARE_WITH_ONE_OUTCOME, _CHANCE = 0.9, 0.01
# Without an id, the events need this many distinct times to be evidence.
_FEWEST_TIMES = 20
_IDS_EXAMINED, _COLUMNS_EXAMINED, _ROWS_EXAMINED, _CELLS_EXAMINED = 8, 200, 100_000, 30_000_000
# A column with more values than this is no end point, model or cohort.
_MOST_KINDS = 50


def first_rows(columns: NamedColumns, settings: Settings) -> pl.Series | None:
    """For each row, the first that describes the same subject or visit. None if none repeats."""
    if settings.id is None:
        return None
    keys = _comparable(columns, settings.row_keys)
    keys = pl.DataFrame([columns[settings.id].labels().alias("id"), *keys])
    if keys.hash_rows().n_unique() == len(keys):
        return None
    row = pl.col("index")
    first = pl.when(pl.col("id").is_null()).then(row).otherwise(row.first().over(keys.columns))
    return keys.with_row_index().select(first).to_series()


def filled_in(columns: NamedColumns, first: pl.Series | None, names: Iterable[str]) -> NamedColumns:
    """A gap takes the value that another row of its subject has, as REDCap's exports need."""
    for name in names:
        if first is not None and (cells := columns[name].cells).has_nulls():
            rows = pl.DataFrame({"first": first, "known": cells.is_not_null()}).with_row_index()
            known = pl.when("known").then("index")
            source = rows.select(pl.coalesce(known, known.min().over("first"), "index")).to_series()
            columns = columns.with_column(name, columns[name].take(source.to_numpy()))
    return columns


def one_row_each(
    grids: Sequence[Grid], columns: NamedColumns, id_column: str, first: pl.Series
) -> NamedColumns:
    """Rows of one id that agree count once, and rows that disagree are refused."""
    for column in columns.named.values():
        cells = column.comparable()
        if len(differing := cells.ne_missing(cells.gather(first)).arg_true()):
            row, places = differing[0], column.places
            grid = next(each for each in grids if each.file == places.file)
            choice = _choice(grid, columns, places.numbers, first)
            raise ValueError(
                f"The id {quoted(columns[id_column].labels()[row])} has rows that differ "
                f"in {quoted(column.name)} ({places.of(first[row], row)}). "
                f"{choice or 'Keep one row for each subject. '}For visits, give --measured and "
                "--landmark, and for start-stop rows, --entry."
            )
    kept = columns.take(first.unique().sort().to_numpy())
    counts = f"{len(columns):,} rows count as {len(kept):,}"
    return kept.noting(f"Rows with the same {quoted(id_column)} agree, so {counts}.")


def refuse_repeated_subjects(
    grid: Grid, columns: NamedColumns, settings: Settings, scores: Iterable[str], status: Array
) -> None:
    """Without --id, stop if the file plainly repeats subjects. Times that merely tie never do."""
    if settings.cluster is not None and header.is_a_subjects_id(settings.cluster):
        return
    apart = [n for n in (settings.imputation, settings.by, settings.cluster) if n is not None]
    outcome = _comparable(columns, [settings.time]).with_columns(status=status).hash_rows()
    part = _comparable(columns, apart).hash_rows() if apart else pl.lit(0)
    # Under --cluster the errors allow for likeness, so only a sure id is a reason to stop.
    suspect = settings.cluster is None and not outcome.head(_ROWS_EXAMINED).is_unique().all()
    fix = (
        "If the rows are copies, visits or start-stop rows, give --id {0}, and for visits add "
        "--measured and --landmark. For two eyes or the like, give --cluster {0}. If each row "
        "really is another subject, give --rows-are-subjects."
    )
    for column in _id_columns(grid, columns, only_sure=not suspect):
        name = column.name
        if not header.is_like_an_id(name) and column.is_quantity():
            continue
        ids = barcodes.owners(column.labels())
        whose = pl.select(id=ids, part=part).hash_rows()
        known = pl.select(subject=whose, outcome=outcome).filter(ids.is_not_null())
        if (subjects := known["subject"].n_unique()) == len(known):
            suspect = False
            continue
        # A column of two values is a flag, whatever its name.
        sure = header.is_a_subjects_id(name) and ids.n_unique() > 2
        if sure or (settings.cluster is None and _keep_one_outcome(known.head(_ROWS_EXAMINED))):
            raise ValueError(
                f"Column {quoted(name)} has {subjects:,} subjects on {len(known):,} rows. "
                + _choice(grid, columns, columns.places.numbers, whose)
                + fix.format(shlex.quote(name))
            )
    if suspect and not apart and _events_repeat(columns, settings.time, scores, status):
        raise ValueError(
            f"Most rows of {grid.file} that have an event repeat another row's time, far beyond "
            f"chance. {fix.format('COL')}"
        )


def _id_columns(grid: Grid, columns: NamedColumns, *, only_sure: bool) -> list[Column]:
    """The unused columns that are named like ids, and the first."""
    names = grid.header
    sure = [at for at, name in enumerate(names) if header.is_a_subjects_id(name)]
    named = [at for at, name in enumerate(names) if header.is_like_an_id(name)]
    # CDISC's SUBJID may start again at each site, and USUBJID is the one that may not.
    chosen = [at for at in sure if header.key(names[at]) == "usubjid"]
    chosen = chosen or (sure if only_sure else list(dict.fromkeys([*sure, *named, 0])))
    return _unused(grid, columns, chosen[:_IDS_EXAMINED], columns.places.numbers)


def _choice(grid: Grid, columns: NamedColumns, places: Array, subject: pl.Series) -> str:
    """Advice that names the column, such as the end point, that tells a subject's rows apart."""
    found, most = [], min(_COLUMNS_EXAMINED, _CELLS_EXAMINED // int(places.max()))
    for column in _unused(grid, columns, range(len(grid.header))[:most], places):
        labels = column.labels()
        pairs = pl.DataFrame({"subject": subject, "label": labels, "place": places}).unique()
        few = 1 < labels.n_unique() <= _MOST_KINDS and not labels.has_nulls()
        if few and not pairs.drop("place").is_duplicated().any():
            found.append((labels.n_unique(), column.name, labels[0]))
    if not found:
        return ""
    _, name, value = min(found, key=lambda each: each[0])
    return (
        f"Column {quoted(name)} tells a subject's rows apart: choose one with --where "
        f"{shlex.quote(f'{name}={value}')}, or analyse each with --by {shlex.quote(name)}. "
    )


def _unused(grid: Grid, columns: NamedColumns, among: Sequence[int], places: Array) -> list[Column]:
    """Those of these columns that no option uses, on the rows at these places in the file."""
    used = {each.name for each in columns.named.values()}
    if not (positions := [at for at in among if grid.header[at] not in used]):
        return []
    rows = grid.places.numbers.searchsorted(places)
    return [
        Column.of(grid, at, stored).take(rows).with_gaps()
        for at, stored in zip(positions, grid.read(positions), strict=True)
        if not has_no_text(stored.dtype)
    ]


def _keep_one_outcome(frame: pl.DataFrame) -> bool:
    groups = frame.group_by("subject").agg(pl.len(), pl.col("outcome").n_unique())
    repeated = groups.filter(pl.col("len") > 1)
    constant = repeated.filter(pl.col("outcome") == 1)
    if not len(repeated) or len(constant) < _SHARE_WITH_ONE_OUTCOME * len(repeated):
        return False
    counts = frame["outcome"].unique_counts().to_numpy().astype(float)
    tie = (counts * (counts - 1)).sum() / (len(frame) * (len(frame) - 1))
    return bool(tie ** float((constant["len"] - 1).sum()) < _CHANCE)


def _events_repeat(columns: NamedColumns, time: str, scores: Iterable[str], status: Array) -> bool:
    """Whether events come in runs or copies, though each run or copy has a time of its own."""
    rows = np.flatnonzero(status[:_ROWS_EXAMINED])
    frame = _comparable(columns.take(rows), [time, *scores][:2])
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
    return pl.DataFrame({str(at): columns[n].comparable() for at, n in enumerate(names)})
