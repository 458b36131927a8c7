"""A command's result goes to standard output or to files, as a table, CSV or JSON."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from textwrap import TextWrapper
from typing import TYPE_CHECKING, Any

import click
import polars as pl

from survroc._base.messages import listing
from survroc._cli.paths import Destination
from survroc._cli.voice import COMMAND
from survroc._io.output import write_atomically
from survroc._io.text import Columns, printable, spreadsheet_text, text_table, to_frame
from survroc._results import plots
from survroc._results.table import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Lines that print together, each with its style in a terminal, so users' text is never markup.
# Blocks are generators, and so cost nothing where the output is CSV or JSON.
Block = Iterator[tuple[str, str]]

_BLANK = "", ""
_PROSE = TextWrapper(80, break_long_words=False, break_on_hyphens=False)
_ROWS_AT_ONCE = 200_000


def paragraph(lines: Iterable[str], style: str = "", *, wrap: bool = False) -> Block:
    for line in map(printable, map(COMMAND.say, lines)):
        yield from ((part, style) for part in (_PROSE.wrap(line) if wrap else [line]))


def table(title: str, columns: Columns, most_rows: int | None = None) -> Block:
    header, *rows = text_table(columns, most_rows, COMMAND).split("\n")
    yield (printable(title), "bold") if title else _BLANK
    yield header, "underline"
    yield from ((row, "") for row in rows)


def result(result: Result, title: str | None = None, most_rows: int | None = None) -> Block:
    """The tables that the library prints for this result."""
    for place, shown in enumerate(result._shown()):
        yield from table("" if place else title or result._title(), shown, most_rows)


def definitions(result: Result, reverse: Sequence[str] = ()) -> Block:
    rule = [f"Reversed: positive is below the threshold for {listing(reverse)}"]
    return paragraph([*result.definitions.lines(), *(rule if reverse else [])], "dim")


def finding(found: Any) -> Block:
    text = f"{found.code}{' (serious)' * found.serious}: {COMMAND.say(found.message)}"
    return paragraph([text], "red" if found.serious else "yellow", wrap=True)


def deliver(
    destination: Destination,
    blocks: Iterable[Block],
    tables: Iterable[Columns],
    notes: Sequence[str],
    draw: Callable[["Axes"], object] | None = None,
) -> None:
    """The table form shows the `blocks`. CSV and JSON hold the `tables`, one under another."""
    if destination.plot and draw:
        kind = plots.format_of(destination.plot)
        write(destination.plot, plots.to_bytes(plots.figure_of(draw), kind))
    if destination.format == "table":
        show(blocks, notes, destination.path)
    else:
        tell(notes)
        frames = (to_frame(each, "polars", COMMAND) for each in tables)
        # An empty frame has no slices, but a CSV file needs its header.
        slices = (part for each in frames for part in [*each.iter_slices(_ROWS_AT_ONCE)] or [each])
        write(destination.path, (_as_csv if destination.format == "csv" else _as_json)(slices))


def show(blocks: Iterable[Block], notes: Sequence[str] = (), path: Path | None = None) -> None:
    # The definitions under a table already name the event.
    notes = [note for note in notes if getattr(note, "code", "") != "event_source"]
    noted = paragraph((f"Note: {COMMAND.say(note)}" for note in notes), "yellow")
    filled = filter(None, map(list, chain(blocks, [noted])))
    lines = [line for block in filled for line in (_BLANK, *block)][1:]
    on_screen = path is None and sys.stdout.isatty()
    if not (on_screen and sys.stderr.isatty()):  # One screen needs them once.
        tell(notes)
    if on_screen:
        from rich.console import Console
        from rich.text import Text

        # Unwrapped, so that a narrow window never cuts a number short.
        Console().print(Text("\n").join(Text(*line) for line in lines), soft_wrap=True)
    else:
        write(path, "".join(f"{text}\n" for text, _ in lines).encode())


def tell(notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(f"Note: {printable(COMMAND.say(note))}", err=True)


def write(path: Path | None, content: bytes | Iterable[bytes]) -> None:
    try:
        if path:
            write_atomically(path, content)
        else:
            for part in [content] if isinstance(content, bytes) else content:
                click.echo(part, nl=False)
    except BrokenPipeError:
        raise
    except OSError as error:
        if path is None:
            with suppress(OSError):
                sys.stdout.close()  # Or Python tries again at exit, and complains.
        cause = error.strerror or error
        raise OSError(f"Cannot write {path or 'to standard output'}: {cause}.") from error


def _as_json(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """A list of row objects. JSON has no NaN or infinity, so those are null."""
    before = "["
    for frame in frames:
        if frame.height:
            yield (before + frame.write_json()[1:-1]).encode()
            before = ","
    yield b"[]\n" if before == "[" else b"]\n"


def _as_csv(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    for place, frame in enumerate(frames):
        safe = [
            column.replace({text: spreadsheet_text(text) for text in column.unique().drop_nulls()})
            for column in frame
            if column.dtype == pl.String
        ]
        frame.with_columns(safe).write_csv(text := io.BytesIO(), include_header=not place)
        yield text.getvalue()
