"""`survroc diagnose`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import polars as pl

import survroc as sr
from survroc._cli.dataset import Dataset, open_dataset
from survroc._cli.output import deliver
from survroc._cli.page import Page
from survroc._cli.paths import Destination
from survroc._cli.settings import DIAGNOSTIC_TABLES, Settings
from survroc._cli.wording import in_command_terms
from survroc._workflows.diagnostics.result import CAVEAT
from survroc._workflows.diagnostics.rules import REVERSE_IT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FINDING_COLUMNS = {"code": str, "serious": bool, "score": str, "time": float, "message": str}
_ROWS_SHOWN = 40
_FIGURE_INCHES = (12, 3.6)


def run(
    settings: Settings,
    destination: Destination,
    *,
    score: Sequence[str],
    group: Sequence[str],
    table: str | None,
) -> bool:
    """Whether any finding is serious."""
    with open_dataset(settings, score, group) as data:
        groups = {name: data.table.labels(name) for name in group} or None
        found = sr.diagnose(data.surv, data.oriented, settings.at, groups=groups, **data.options())
    tables = _tables(found, data)

    page = Page()
    if table is None:
        for place, shown in enumerate(found._shown()):
            page.table("" if place else found.horizons.title, shown, _ROWS_SHOWN)
    for name, each in tables.items():
        if name == table or (table is None and name != "horizons"):
            page.table(each.title, each._columns(), None if table else _ROWS_SHOWN)
    page.definitions(found.definitions, data.reversed)
    if table in (None, "findings"):  # Last, where a terminal leaves them in view.
        page.paragraph([found._heading()], "bold")
        add_findings(page, found.findings, data.reversed)
        page.paragraph([CAVEAT], "dim", wrap=True)

    def draw(figure: "Figure") -> None:
        width, height = _FIGURE_INCHES
        figure.set_size_inches(width, height * (3 if found.bandwidths else 2))
        found.plot(figure=figure)

    if table in tables:
        frame = tables[table].to_frame()
    else:
        rows = [asdict(_reworded(each, data.reversed)) for each in found.findings]
        frame = pl.DataFrame(rows, _FINDING_COLUMNS)
    notes = [*data.notes]
    if settings.bootstrap or settings.no_intervals:
        notes.append("The diagnostics always take their errors from influence functions.")
    deliver(destination, page, frame, notes, draw)
    return any(each.serious for each in found.findings)


def add_findings(page: Page, findings: Sequence[sr.Finding], reverse: Sequence[str]) -> None:
    for each in findings:
        text = f"{each.code}{' (serious)' * each.serious}: {_reworded(each, reverse)}"
        page.paragraph([text], "red" if each.serious else "yellow", wrap=True)


def _reworded(finding: sr.Finding, reverse: Sequence[str]) -> sr.Finding:
    message = finding.message
    if finding.score in reverse:
        message = message.replace(REVERSE_IT, "Leave it out of --lower-is-worse.")
    return replace(finding, message=in_command_terms(message))


def _tables(found: sr.Diagnostics, data: Dataset) -> dict[str, sr.Table]:
    """The tables by their names in `--table`. Influential rows get their place in the file."""
    places, influence = data.table.places, found.influence
    columns = {
        places.unit if name == "row" else name: places.numbers[values] if name == "row" else values
        for name, values in influence._data.items()
    }
    found = replace(found, influence=replace(influence, _data=columns))
    tables = {name: getattr(found, name.replace("-", "_")) for name in DIAGNOSTIC_TABLES}
    return {name: each for name, each in tables.items() if isinstance(each, sr.Table)}
