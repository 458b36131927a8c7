"""A page is a list of sections of text, tables and figures. It is written as HTML or as files."""

import csv
import io
import os
import re
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree import ElementTree

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from survroc._io.output import write_atomically
from survroc._io.text import printable, spreadsheet_text
from survroc._results import figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_WORD = 16
_PIECE = re.compile(rf"[^_.]{{1,{_LONGEST_WORD}}}[_.]?|.")
_FINER_THAN_VISIBLE = re.compile(r"(\.\d)\d+")


class Text(NamedTuple):
    """A paragraph. `style` is its class in page.css, and `lead` opens it in bold."""

    text: str
    style: str = ""
    lead: str = ""


class Heading(NamedTuple):
    text: str


class TableCell(NamedTuple):
    """`details`, such as limits, follow the value in small type. `note` becomes a footnote."""

    value: str
    details: tuple[str, ...] = ()
    note: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.value, *self.details)))


class PageTable(NamedTuple):
    """`key` names its file. `parts` maps each subheading, or "" for none, to its rows.

    `part_header` says what the subheadings are. A `folded` table opens on a click.
    """

    key: str
    caption: str
    header: Sequence[str]
    parts: dict[str, list[list[TableCell]]]
    part_header: str = ""
    folded: bool = False

    @property
    def marks(self) -> dict[str, str]:
        """Each note's mark. Letters in brackets cannot be taken for digits once pasted."""
        cells = (cell for rows in self.parts.values() for row in rows for cell in row)
        notes = dict.fromkeys(cell.note for cell in cells if cell.note)
        return {
            note: f"[{ascii_lowercase[k % 26] * (1 + k // 26)}]" for k, note in enumerate(notes)
        }

    def as_csv(self) -> bytes:
        """Subheadings and footnotes become columns, so that every row stands on its own."""
        lines = [[self.part_header, *self.header, "Notes"]]
        for part, rows in self.parts.items():
            for row in rows:
                notes = dict.fromkeys(cell.note for cell in row if cell.note)
                lines.append([part, *map(str, row), " ".join(notes)])
        kept = slice(0 if self.part_header else 1, None if self.marks else -1)
        text = io.StringIO()
        csv.writer(text).writerows(map(spreadsheet_text, line[kept]) for line in lines)
        # Without the byte-order mark, Excel garbles minus signs and accents.
        return text.getvalue().encode("utf-8-sig")


class Chart(NamedTuple):
    """`key` names its files."""

    key: str
    caption: str
    figure: "Figure"


class Gallery(NamedTuple):
    """Figures side by side."""

    charts: Sequence[Chart]


class Slider(NamedTuple):
    """The threshold slider: its menus, its outputs' headings by id, and the data for page.js."""

    scores: Sequence[str]
    horizons: Sequence[str]
    first_horizon: int
    measures: dict[str, str]
    curves: list[list[dict[str, Any]]]


Block = Text | Heading | PageTable | Gallery | Slider


class Section(NamedTuple):
    """A section with no `title` is left out of the menu."""

    key: str
    title: str
    blocks: Sequence[Block]


class Page(ABC):
    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _sections(self) -> list[Section]: ...

    @abstractmethod
    def methods(self) -> str:
        """A paragraph for a paper's methods section, followed by its numbered references."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, whole or not at all: one HTML file that needs nothing else."""
        write_atomically(path, self.to_html().encode())

    def to_html(self) -> str:
        """The page that `save` writes. All that it prints is escaped, apart from our own SVG."""
        environment = Environment(
            loader=PackageLoader("survroc._workflows.report"),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=_printable,
            trim_blocks=True,
        )
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        script = _asset("page.js")
        with _default_style():
            return environment.get_template("page.html").render(
                title=self._title(),
                sections=self._sections(),
                css=_asset("page.css"),
                script=script,
                script_hash=b64encode(sha256(script.encode()).digest()).decode(),
                kind=lambda block: type(block).__name__,
                inline=_inline_svg,
                breakable=_breakable,
            )

    def export(self, directory: str | os.PathLike[str]) -> list[Path]:
        """Write each figure as SVG and PNG, each table as CSV, and the methods as text.

        The directory is made if it is missing. Files of the same names are replaced, and others
        are left alone.

        Returns
        -------
        list of Path
            The files, in the order of the page.
        """
        folder = Path(directory)
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(f"{folder} is a file. Name a directory to export into.")
        with _default_style():  # Everything is drawn first, so that a failure writes nothing.
            contents = dict(self._files())
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            write_atomically(folder / name, content)
        return [folder / name for name in contents]

    def _files(self) -> Iterator[tuple[str, bytes]]:
        for block in (block for section in self._sections() for block in section.blocks):
            if isinstance(block, PageTable):
                yield f"{block.key}.csv", block.as_csv()
            elif isinstance(block, Gallery):
                for chart in block.charts:
                    for kind in ("svg", "png"):
                        yield f"{chart.key}.{kind}", figures.to_bytes(chart.figure, kind)
        yield "methods.txt", f"{self.methods()}\n".encode()


@contextmanager
def _default_style() -> Iterator[None]:
    """The user's own matplotlib style might be dark, or call LaTeX."""
    from matplotlib import style  # It takes a while to import, and only figures need it.

    with style.context(["default", {"font.sans-serif": ["DejaVu Sans"]}]):
        yield


def _asset(name: str) -> Markup:
    return Markup(files("survroc._workflows.report").joinpath("templates", name).read_text("utf-8"))


def _printable(value: Any) -> Any:
    """Spell out control characters, which could reorder the text around a name."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _breakable(text: str) -> Markup:
    """Let a word too long for a column break after its separators, or else wherever it must."""

    def pieces(word: str) -> Markup:
        return Markup("<wbr>").join(_PIECE.findall(word) if len(word) > _LONGEST_WORD else [word])

    return Markup(" ").join(map(pieces, printable(text).split(" ")))


def _inline_svg(chart: Chart) -> Markup:
    """The figure as a compact element of the page, with ids that no other figure has."""
    root = ElementTree.fromstring(figures.to_bytes(chart.figure, "svg"))
    for parent in list(root.iter()):
        # matplotlib's one style rule would reach the whole page.
        parent[:] = [child for child in parent if _local(child.tag) != "style"]
        parent.tag, parent.tail = _local(parent.tag), None
        if len(parent):
            parent.text = None
        attributes = ((_local(name), value) for name, value in parent.attrib.items())
        parent.attrib = {
            name: _compact(name, value, chart.key)
            for name, value in attributes
            if (parent.tag, name) != ("g", "id")
        }
    root.attrib = {
        **{name: root.attrib[name] for name in ("viewBox", "width", "height")},
        "stroke-linejoin": "round",
        "role": "img",
        "aria-label": printable(chart.caption),
    }
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _compact(name: str, value: str, key: str) -> str:
    if name == "id":
        return f"{key}-{value}"
    if name in ("href", "clip-path"):
        return value.replace("#", f"#{key}-")
    if name == "d":
        return _FINER_THAN_VISIBLE.sub(r"\1", " ".join(value.split())).replace(" L ", "L")
    return value
