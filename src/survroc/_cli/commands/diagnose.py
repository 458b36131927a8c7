"""`survroc diagnose`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import survroc as sr
from survroc._cli.options import EXAMPLE, RISKS, Settings, command, option, plot_option

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset
    from survroc._io.text import Columns

_SERIOUS_FINDING = 3
_TABLES = (
    "findings",
    "horizons",
    "influence",
    "censoring-fit",
    "dependence",
    "weighting",
    "other-scores",
    "bandwidths",
)
_ROWS_SHOWN = 40
_FIGURE_INCHES = (12, 3.6)


@command(
    f"diagnose {EXAMPLE} --score risk --at 365,730",
    f"diagnose {EXAMPLE} --score risk --at 365 --group site --strict",
    heading="Checks",
    without=RISKS,
)
@option("--group COL", "Also test whether censoring differs by this.", multiple=True)
@option("--strict", f"Exit with status {_SERIOUS_FINDING} if a finding is serious.")
@option(
    "--table NAME",
    f"Give one table alone: {', '.join(_TABLES)}. CSV and JSON hold the findings by default.",
    type=click.Choice(_TABLES),
)
@plot_option("the diagnostic plots")
def diagnose(group: Sequence[str], strict: bool, table: str | None, **given: Any) -> None:
    """Check whether the data can support the estimates.

    The checks cover thin follow-up, extreme weights, influential subjects, and censoring that the
    model does not explain.
    """
    settings = Settings.taken_from(given)
    if table == "bandwidths" and not settings.is_incident:
        raise click.UsageError("--table bandwidths needs --cases incident.")

    from survroc._cli import output
    from survroc._cli.dataset import in_file_terms, read_dataset
    from survroc._workflows.diagnostics.result import CAVEAT

    whole = read_dataset(settings, group)
    data, notes = whole.imputations[0], whole.notes
    if data is not whole:
        notes.append("The diagnostics are those of the first imputation.")
    if settings.bootstrap or settings.no_intervals:
        notes.append("The diagnostics always take their errors from influence functions.")
    with in_file_terms(settings, data.columns):
        groups = {name: data.columns.labels(name) for name in group} or None
        found = sr.diagnose(
            data.surv, data.oriented, data.horizons, groups=groups, **data.options()
        )
    tables = _tables(found, data)
    if table not in (None, "findings", *tables):
        raise click.UsageError(f"There is no table {table} here. It needs two or more scores.")

    if table is None:
        blocks = [output.result(found, found.horizons.title, _ROWS_SHOWN)]
        blocks += [output.result(tables[n], None, _ROWS_SHOWN) for n in tables if n != "horizons"]
    else:
        blocks = [output.result(tables[table])] if table in tables else []
    blocks.append(output.definitions(found, data.reversed))
    if table not in tables:  # The findings come last, where a terminal leaves them in view.
        blocks.append(output.paragraph([found._heading()], "bold"))
        blocks += map(output.finding, found.findings)
        blocks.append(output.paragraph([CAVEAT], "dim", wrap=True))

    def draw(ax: Any) -> None:
        figure = ax.figure
        ax.remove()
        width, height = _FIGURE_INCHES
        figure.set_size_inches(width, height * (3 if found.bandwidths else 2))
        found.plot(figure=figure)

    columns = tables[table]._columns() if table in tables else _columns(found.findings, settings)
    output.deliver(settings.destination, blocks, [columns], notes, draw)
    if strict and any(each.serious for each in found.findings):
        click.echo("At least one finding is serious.", err=True)
        raise click.exceptions.Exit(_SERIOUS_FINDING)


def _columns(findings: Sequence["sr.Finding"], settings: Settings) -> "Columns":
    import numpy as np

    fields = ("code", "serious", "score", "time", "group", "landmark", "message")
    every = {name: np.array([getattr(each, name) for each in findings], object) for name in fields}
    absent = {"group": settings.by is None, "landmark": not settings.landmark}
    return {name: column for name, column in every.items() if not absent.get(name)}


def _tables(found: "sr.Diagnostics", data: "Dataset") -> dict[str, "sr.Table"]:
    """The tables by their names in `--table`. Influential rows get their place in the file."""
    places, influence = data.columns.places, found.influence
    columns = {
        places.unit if name == "row" else name: places.numbers[values] if name == "row" else values
        for name, values in influence._data.items()
    }
    found = replace(found, influence=replace(influence, _data=columns))
    tables = {name: getattr(found, name.replace("-", "_")) for name in _TABLES[1:]}
    return {name: each for name, each in tables.items() if each is not None}
