"""Results as lines of text for people to read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from textwrap import TextWrapper

from survroc._base.messages import listing
from survroc._cli.wording import in_command_terms
from survroc._io.text import Columns, printable, text_table
from survroc._results.definitions import Definitions

_FOOTNOTE = re.compile(r"\[\d+\] ")
_PROSE = TextWrapper(80, break_long_words=False, break_on_hyphens=False)


class Page:
    """Lines, each with the style that a terminal gives it. Users' text is never markup."""

    def __init__(self) -> None:
        self.lines: list[tuple[str, str]] = []

    def paragraph(self, lines: Iterable[str], style: str = "", *, wrap: bool = False) -> None:
        lines = map(printable, lines)
        if wrap:
            lines = (part for line in lines for part in _PROSE.wrap(line))
        self._add([(line, style) for line in lines])

    def table(self, title: str, columns: Columns, most_rows: int | None = None) -> None:
        header, *rows = text_table(columns, most_rows).split("\n")
        rows = [in_command_terms(row) if _FOOTNOTE.match(row) else row for row in rows]
        heading = [(printable(title), "bold")] if title else []
        self._add([*heading, (header, "underline"), *((row, "") for row in rows)])

    def definitions(self, definitions: Definitions, reverse: Sequence[str] = ()) -> None:
        if reverse:
            rule = f"above the threshold, but below it for {listing(reverse)}"
            stated = definitions.threshold_rule.replace("above the threshold", rule)
            definitions = replace(definitions, threshold_rule=stated)
        self.paragraph(definitions.lines(), "dim")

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
