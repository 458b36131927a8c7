"""`survroc scan`."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

import survroc as sr
from survroc._base.messages import listing
from survroc._cli.dataset import one_of, open_rows, read_columns
from survroc._cli.native import muted_readers
from survroc._cli.output import deliver
from survroc._cli.page import Page
from survroc._cli.paths import Destination
from survroc._cli.settings import TOP, Settings
from survroc._io.markers import Reversed
from survroc._io.matrix import JoinedMatrix, read_matrix

_SUMMARY = re.compile(r"(?i)(grand |sub)?totals?:?|sum|mean|average|median")


def run(
    settings: Settings,
    destination: Destination,
    *,
    matrix: str,
    id: str,
    matrix_id: str | None,
    matrix_sheet: str | None,
    top: int | None,
) -> None:
    everyone = read_columns(settings, [id])
    table = everyone.complete(drop=settings.drop_missing)
    joined = _join(settings, matrix, matrix_id or id, table.labels(id).tolist(), matrix_sheet)
    markers = joined.markers
    reverse = [one_of(markers.names, name, "--lower-is-worse") for name in settings.lower_is_worse]
    if reverse:
        markers = Reversed(markers.names, markers.subjects, markers, frozenset(reverse))
    # A Parquet matrix is read as the scan goes.
    with open_rows(settings, table.take(joined.rows)) as data, muted_readers():
        result = sr.scan(data.surv, markers, settings.at, **data.options())

    columns, frame = result._columns(), result.to_frame()
    # Without p-values, the distance from chance orders the markers.
    keys = (-np.abs(columns["estimate"] - 0.5), columns.get("p_value", np.zeros(len(frame))))
    best = np.lexsort(keys)[: top or TOP]
    page = Page()
    title = f"{result.measure}: the {len(best):,} strongest of {len(frame):,} results"
    page.table(title, {name: values[best] for name, values in columns.items()})
    page.definitions(result.definitions, reverse)
    notes = [*data.notes, *table.case_notes(id), *_join_notes(joined, everyone.labels(id).tolist())]
    deliver(
        destination,
        page,
        frame[best] if top else frame,
        notes,
        lambda figure: result.plot(figure.add_subplot()),
    )


@muted_readers()
def _join(
    settings: Settings, matrix: str, column: str, ids: Sequence[str], sheet: str | None
) -> JoinedMatrix:
    try:
        return read_matrix(
            matrix, column, ids, encoding=settings.encoding, decimal=settings.decimal, sheet=sheet
        )
    except ValueError as error:
        raise ValueError(str(error).replace("--sheet", "--matrix-sheet")) from error


def _join_notes(joined: JoinedMatrix, every_id: Sequence[str]) -> Iterator[str]:
    """`every_id` includes rows dropped for missing values, which have their own note."""
    subjects, markers = joined.markers.shape
    where = "rows" if joined.subjects_in_rows else "columns"
    yield from joined.notes
    yield f"Matched {subjects:,} subjects, in the matrix's {where}, with {markers:,} markers."
    known = set(every_id)
    left_out = {
        "Unmatched ids in the outcome file": joined.only_in_outcomes,
        "Unmatched ids in the matrix": [id for id in joined.only_in_matrix if id not in known],
        "Columns that are not markers or subjects": joined.skipped,
    }
    for what, names in left_out.items():
        if names:
            yield f"{what}, left out ({len(names):,}): {listing(names)}."
    in_matrix = {id.casefold() for id in joined.only_in_matrix}
    if alike := [id for id in joined.only_in_outcomes if id.casefold() in in_matrix]:
        yield (
            f"Unmatched ids that the matrix has in another letter case ({len(alike):,}): "
            f"{listing(alike)}. If they are the same subjects, spell them alike."
        )
    if summaries := list(filter(_SUMMARY.fullmatch, joined.markers.names)):
        yield (
            f"Read as markers, though named like summaries: {listing(summaries)}. Delete any that "
            "is not a marker, since it counts towards the q-values."
        )
