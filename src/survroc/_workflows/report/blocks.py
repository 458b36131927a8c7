"""A section of a page, and its paragraphs, tables and figures, made from the library's results."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np

from survroc._base.messages import joined, parts
from survroc._io.text import spreadsheet_text
from survroc._results import plots
from survroc._results.table import Result, rows_where
from survroc._results.wording import p_text
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.report.wording import Wording, interval, number

# In inches: narrow enough to be read on a phone, or in a journal's column.
_FIGURE_WIDTH = 4.2
# One row of a result's frame, by the names of its columns.
Row = dict[str, Any]


def rows(result: Result, **where: Any) -> list[Row]:
    """Those with these labels, as in `time=5`."""
    columns = result._columns()
    chosen = np.flatnonzero(rows_where(columns, where))
    return [{name: column[k] for name, column in columns.items()} for k in chosen]


def by_score(result: Result, **where: Any) -> dict[str, Row]:
    return {row["score"]: row for row in rows(result, **where)}


class Text(NamedTuple):
    """A paragraph. `style` is "heading" or its class in page.css, and `lead` opens it in bold."""

    text: str
    style: str = ""
    lead: str = ""

    def __str__(self) -> str:
        return f"{self.lead} {self.text}".lstrip()


class Cell(NamedTuple):
    """`details`, such as limits, follow the value in small type. `note` becomes a footnote."""

    value: str
    details: tuple[str, ...] = ()
    note: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.value, *self.details)))


@dataclass
class PageTable:
    """`key` names its file. `parts` maps each subheading, or "" for none, to its lines.

    `part_header` says what the subheadings are. A `folded` table opens on a click.
    """

    key: str
    caption: str
    header: Sequence[str]
    wording: Wording
    part_header: str = "Horizon"
    folded: bool = False
    parts: dict[str, list[list[Cell]]] = field(default_factory=dict)

    def add(self, *given: Cell | Row | str, under: str | float = "", decimals: int = 3) -> None:
        """A line `under` a subheading or a horizon. A result's row stands for its estimate."""
        part = under if isinstance(under, str) else f"At {self.wording.when(under)}"
        self.parts.setdefault(part, []).append([self.cell(each, decimals) for each in given])

    def cell(self, given: Cell | Row | str, decimals: int = 3) -> Cell:
        """A row gives such as "0.676 (0.625 to 0.723)", with any p-value and note that it has."""
        if not isinstance(given, dict):
            return Cell(given) if isinstance(given, str) else given
        limits, p = interval(given, decimals), given.get("p_value", math.nan)
        details = (limits and f"({limits})", "" if math.isnan(p) else p_text(p))
        # A difference has the cautions of both its sides, and one of each kind is enough.
        kinds: dict[str, str] = {}
        for part in parts(given["note"]):
            kinds.setdefault(getattr(part, "code", part), part)
        note = self.wording.sentence(joined(kinds.values()))
        return Cell(number(given["estimate"], decimals), details, note)

    @property
    def marks(self) -> dict[str, str]:
        """Each note's mark. Letters in brackets cannot be taken for digits once pasted."""
        cells = (cell for lines in self.parts.values() for line in lines for cell in line)
        notes = enumerate(dict.fromkeys(cell.note for cell in cells if cell.note))
        return {note: f"[{ascii_lowercase[k % 26] * (1 + k // 26)}]" for k, note in notes}

    def as_csv(self) -> bytes:
        """Subheadings and footnotes become columns, so that every line stands on its own.

        The caption is the last note, so that programs find the header in the first line.
        """
        written = [[self.part_header, *self.header, "Notes"]]
        owners = ["", *(f"{name}: " for name in self.header[1:])]
        for part, lines in self.parts.items():
            for line in lines:
                notes = (own + x.note for own, x in zip(owners, line, strict=True) if x.note)
                written.append([part, *map(str, line), " ".join(notes)])
        written.append([*[""] * (len(self.header) + 1), self.caption])
        text, first = io.StringIO(), 0 if any(self.parts) else 1
        csv.writer(text).writerows(map(spreadsheet_text, line[first:]) for line in written)
        # Without the byte-order mark, Excel garbles minus signs and accents.
        return text.getvalue().encode("utf-8-sig")


class Chart(NamedTuple):
    """`key` names its files, and `figure` is matplotlib's."""

    key: str
    caption: str
    figure: Any


class Slider(NamedTuple):
    """The threshold slider. `curves` has each score's data for page.js at each of `horizons`."""

    curves: dict[str, list[dict[str, Any]]]
    horizons: Sequence[str]
    first_horizon: int
    measures: dict[str, str]


@dataclass
class Section:
    """One with no `title` is left out of the menu. A list among its blocks is a row of figures."""

    key: str
    title: str
    wording: Wording
    blocks: list[Text | PageTable | list[Chart] | Slider] = field(default_factory=list)

    def text(self, text: str, style: str = "", lead: str = "") -> None:
        self.blocks.append(Text(text, style, lead))

    def absent(self, reason: str) -> None:
        self.text(f"Not shown: {reason}.", "quiet")

    def warning(self, text: str, serious: bool = False) -> None:
        style = "serious" if serious else "caution"
        self.text(text, style, f"{style.capitalize()}.")

    def findings(self, found: Iterable[Finding]) -> None:
        for each in found:
            self.warning(self.wording.finding(each), each.serious)

    def table(self, key: str, title: str, of: Result | None, header: Sequence[str]) -> PageTable:
        """An empty table, whose caption is completed by the result that it is `of`."""
        caption = title if of is None else self.wording.caption(title, of)
        self.blocks.append(table := PageTable(key, caption, header, self.wording))
        return table

    def figure(self, key: str, caption: str, draw: Callable[[Any], object]) -> None:
        """It goes beside any figure just before it."""
        chart = Chart(key, caption, plots.figure_of(draw, _FIGURE_WIDTH))
        if self.blocks and isinstance(self.blocks[-1], list):
            self.blocks[-1].append(chart)
        else:
            self.blocks.append([chart])

    def plot(self, key: str, result: Any, **where: Any) -> None:
        """The own plot and caption of part of a result. A score has one colour on all the page."""
        from matplotlib import rc_context, rcsetup

        part = result._where(**where) if where else result
        own = map(self.wording.scores.index, part._shown()[0]["score"])
        colours = [plots.COLOURS[k] for k in dict.fromkeys([*own, *range(len(plots.COLOURS))])]
        with rc_context({"axes.prop_cycle": rcsetup.cycler(color=colours)}):
            self.figure(key, part.caption, part.plot)
