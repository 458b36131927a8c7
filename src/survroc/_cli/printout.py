"""Results as lines of text for people to read."""

from collections.abc import Iterable, Sequence
from textwrap import TextWrapper
from typing import Any

from survroc._base.messages import listing
from survroc._cli.voice import COMMAND
from survroc._io.text import Columns, printable, text_table
from survroc._results.definitions import Definitions
from survroc._results.table import Result

_PROSE = TextWrapper(80, break_long_words=False, break_on_hyphens=False)


class Printout:
    """Lines, each with the style that a terminal gives it. Users' text is never markup."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, str]] = []

    def paragraph(self, lines: Iterable[str], style: str = "", *, wrap: bool = False) -> None:
        lines = map(printable, map(COMMAND.say, lines))
        if wrap:
            lines = (part for line in lines for part in _PROSE.wrap(line))
        self._add([(line, style) for line in lines])

    def table(self, title: str, columns: Columns, most_rows: int | None = None) -> None:
        header, *rows = text_table(columns, most_rows, COMMAND).split("\n")
        heading = [(printable(title), "bold")] if title else []
        self._add([*heading, (header, "underline"), *((row, "") for row in rows)])

    def definitions(self, definitions: Definitions, reverse: Sequence[str] = ()) -> None:
        rule = [f"Reversed: positive is below the threshold for {listing(reverse)}"]
        self.paragraph([*definitions.lines(), *(rule if reverse else [])], "dim")

    def result(
        self, result: Result, title: str | None = None, most_rows: int | None = None
    ) -> None:
        """The tables that the library prints for this result."""
        for place, shown in enumerate(result._shown()):
            self.table("" if place else title or result._title(), shown, most_rows)

    def findings(self, findings: Iterable[Any]) -> None:
        for each in findings:
            text = f"{each.code}{' (serious)' * each.serious}: {COMMAND.say(each.message)}"
            self.paragraph([text], "red" if each.serious else "yellow", wrap=True)

    def extend(self, other: "Printout") -> None:
        self._add(other.lines)

    def plain(self) -> str:
        return "".join(f"{line}\n" for line, _ in self.lines)

    def show(self) -> None:
        from rich.console import Console
        from rich.text import Text

        styled = Text("\n").join(Text(line, style) for line, style in self.lines)
        # Unwrapped, so that a narrow window never cuts a number short.
        Console().print(styled, soft_wrap=True)

    def _add(self, lines: list[tuple[str, str]]) -> None:
        if self.lines and lines:
            self.lines.append(("", ""))
        self.lines += lines
