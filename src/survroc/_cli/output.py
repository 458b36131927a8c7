"""A command's result goes to standard output or to files, as a table, CSV or JSON."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
import polars as pl

from survroc._cli.page import Page
from survroc._cli.paths import Destination
from survroc._cli.wording import in_command_terms
from survroc._io.output import write_atomically
from survroc._io.text import printable, spreadsheet_text
from survroc._results import figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def deliver(
    destination: Destination,
    page: Page,
    frame: pl.DataFrame,
    notes: Sequence[str],
    draw: Callable[["Figure"], object],
) -> None:
    """`page` is the table form, and `frame` the CSV and JSON forms."""
    if destination.plot:
        write(destination.plot, render(draw, figures.format_of(destination.plot)))
    if destination.format == "table":
        show(page, notes, destination.path)
    else:
        tell(notes)
        if "note" in frame.columns:
            frame = frame.with_columns(_mapped(frame["note"].cast(pl.String), in_command_terms))
        text = as_csv(frame) if destination.format == "csv" else as_json(frame)
        write(destination.path, text.encode())


def render(draw: Callable[["Figure"], object], kind: str) -> bytes:
    figure = figures.new_figure()
    draw(figure)
    return figures.to_bytes(figure, kind)


def show(page: Page, notes: Sequence[str] = (), path: Path | None = None) -> None:
    page.paragraph((f"Note: {note}" for note in notes), "yellow")
    on_screen = path is None and sys.stdout.isatty()
    if not (on_screen and sys.stderr.isatty()):  # One screen needs them once.
        tell(notes)
    if on_screen:
        page.show()
    else:
        write(path, page.plain().encode())


def tell(notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(f"Note: {printable(note)}", err=True)


def write(path: Path | None, content: bytes) -> None:
    try:
        if path:
            write_atomically(path, content)
        else:
            click.echo(content, nl=False)
    except BrokenPipeError:
        raise
    except OSError as error:
        if path is None:
            with suppress(OSError):
                sys.stdout.close()  # Or Python tries again at exit, and complains.
        cause = error.strerror or error
        raise OSError(f"Cannot write {path or 'to standard output'}: {cause}.") from error


def as_json(frame: pl.DataFrame) -> str:
    """A list of row objects. JSON has no NaN or infinity, so those are null."""
    return frame.write_json() + "\n"


def as_csv(frame: pl.DataFrame) -> str:
    safe = [_mapped(column, spreadsheet_text) for column in frame if column.dtype == pl.String]
    return frame.with_columns(safe).write_csv()


def _mapped(texts: pl.Series, change: Callable[[str], str]) -> pl.Series:
    return texts.replace({text: change(text) for text in texts.unique().drop_nulls()})
