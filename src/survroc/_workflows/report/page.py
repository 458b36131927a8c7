"""A page is a list of sections of text, tables and figures. It is written as HTML or as files."""

import csv
import io
import os
import re
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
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
from survroc._results import plots
from survroc._workflows.report.export import write_export

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# In inches: narrow enough to be read on a phone, or in a journal's column.
FIGURE_WIDTH = 4.2
_LONGEST_WORD = 16
_PIECE = re.compile(rf"[^_.]{{1,{_LONGEST_WORD}}}[_.]?|.")
_NAMESPACE = re.compile(r"\{.*\}")
_FINER_THAN_VISIBLE = re.compile(r"(\.\d)\d+")


class Text(NamedTuple):
    """A paragraph. `style` is "heading" or its class in page.css, and `lead` opens it in bold."""

    text: str
    style: str = ""
    lead: str = ""

    def __str__(self) -> str:
        return f"{self.lead} {self.text}".lstrip()


class TableCell(NamedTuple):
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
    part_header: str = ""
    folded: bool = False
    parts: dict[str, list[list[TableCell]]] = field(default_factory=dict)

    def add(self, *cells: TableCell | str, part: str = "") -> None:
        line = [TableCell(each) if isinstance(each, str) else each for each in cells]
        self.parts.setdefault(part, []).append(line)

    @property
    def marks(self) -> dict[str, str]:
        """Each note's mark. Letters in brackets cannot be taken for digits once pasted."""
        cells = (cell for rows in self.parts.values() for row in rows for cell in row)
        notes = dict.fromkeys(cell.note for cell in cells if cell.note)
        return {
            note: f"[{ascii_lowercase[k % 26] * (1 + k // 26)}]" for k, note in enumerate(notes)
        }

    def as_csv(self) -> bytes:
        """Subheadings and footnotes become columns, so that every row stands on its own.

        The caption is the last note, so that programs find the header in the first line.
        """
        lines = [[self.part_header, *self.header, "Notes"]]
        owners = ["", *(f"{name}: " for name in self.header[1:])]
        for part, rows in self.parts.items():
            for row in rows:
                notes = (
                    own + cell.note for own, cell in zip(owners, row, strict=True) if cell.note
                )
                lines.append([part, *map(str, row), " ".join(notes)])
        lines.append([*[""] * (len(self.header) + 1), self.caption])
        text, first = io.StringIO(), 0 if self.part_header else 1
        csv.writer(text).writerows(map(spreadsheet_text, line[first:]) for line in lines)
        # Without the byte-order mark, Excel garbles minus signs and accents.
        return text.getvalue().encode("utf-8-sig")


class Chart(NamedTuple):
    """`key` names its files."""

    key: str
    caption: str
    figure: "Figure"


def chart(key: str, result: Any, scores: Sequence[str] = ()) -> Chart:
    """A result's own plot and caption. Each of the page's `scores` has one colour throughout."""
    from matplotlib import rc_context, rcsetup

    own = [scores.index(name) for name in result._shown()[0]["score"]] if scores else []
    order = dict.fromkeys([*own, *range(len(plots.COLOURS))])
    with rc_context({"axes.prop_cycle": rcsetup.cycler(color=[plots.COLOURS[k] for k in order])}):
        return Chart(key, result.caption, plots.figure_of(result.plot, FIGURE_WIDTH))


class Gallery(NamedTuple):
    """Figures side by side."""

    charts: Sequence[Chart]


class Slider(NamedTuple):
    """The threshold slider. `curves` has each score's data for page.js at each of `horizons`."""

    curves: dict[str, list[dict[str, Any]]]
    horizons: Sequence[str]
    first_horizon: int
    measures: dict[str, str]


Block = Text | PageTable | Gallery | Slider
Blocks = Iterable[Block]


class Section(NamedTuple):
    """A section with no `title` is left out of the menu. Its `blocks` are made as they are read."""

    key: str
    title: str
    blocks: Blocks


def absent(reason: str) -> Text:
    return Text(f"Not shown: {reason}.", "quiet")


class Page(ABC):
    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _sections(self) -> list[Section]: ...

    @abstractmethod
    def _methods(self) -> list[Text]: ...

    def methods(self) -> str:
        """A paragraph for a paper's methods section, followed by its numbered references."""
        paragraph, *references = map(str, self._methods())
        return "\n".join([paragraph, "", *references])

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
        """Write each figure as SVG and PNG, each table as CSV, and the page's words as text.

        The directory is made if it is missing. An earlier export there is replaced, whole or not
        at all. Any other file is left alone, and one that is in the way is an error.

        Returns
        -------
        list of Path
            The files, in the order of the page, and then the list of them that the export keeps.
        """
        with _default_style():
            return write_export(Path(directory), dict(self._files()))

    def _files(self) -> Iterator[tuple[str, bytes]]:
        texts: dict[str, list[str]] = {"findings": [], "captions": []}
        for section in self._sections():
            if section.key == "methods":
                texts["methods"] = [self.methods()]
                continue
            words = texts["captions" if section.title else "findings"]
            words += [section.title.upper()] * bool(section.title)
            for block in section.blocks:
                if isinstance(block, Text):
                    words.append(printable(str(block)))
                    if block.style in ("serious", "caution") and words[-1] not in texts["findings"]:
                        texts["findings"].append(words[-1])
                elif isinstance(block, PageTable):
                    words.append(printable(f"{block.key}.csv: {block.caption}"))
                    yield f"{block.key}.csv", block.as_csv()
                elif isinstance(block, Gallery):
                    for key, caption, figure in block.charts:
                        words.append(printable(f"{key}.svg, {key}.png: {caption}"))
                        for kind in ("svg", "png"):
                            yield f"{key}.{kind}", plots.to_bytes(figure, kind)
        for name, paragraphs in texts.items():
            yield f"{name}.txt", ("\n\n".join(paragraphs) + "\n").encode()


def _default_style() -> AbstractContextManager[None]:
    """The user's own matplotlib style might be dark, or call LaTeX."""
    from matplotlib import style  # It takes a while to import, and only figures need it.

    return style.context(["default", {"font.sans-serif": ["DejaVu Sans"]}])


def _asset(name: str) -> Markup:
    return Markup(files("survroc._workflows.report").joinpath("templates", name).read_text("utf-8"))


def _printable(value: Any) -> Any:
    """Spell out control characters, which could reorder the text around a name."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _breakable(text: str) -> Markup:
    """Let a word too long for a column break after its separators, or else wherever it must."""
    return Markup(" ").join(
        Markup("<wbr>").join(_PIECE.findall(word)) if len(word) > _LONGEST_WORD else word
        for word in printable(text).split(" ")
    )


def _inline_svg(chart: Chart) -> Markup:
    """The figure as a compact element of the page, with ids that no other figure has."""
    root = ElementTree.fromstring(plots.to_bytes(chart.figure, "svg"))
    for element in list(root.iter()):
        # matplotlib's one style rule would reach the whole page.
        element[:] = [child for child in element if not child.tag.endswith("style")]
        element.tag, element.tail = _NAMESPACE.sub("", element.tag), None
        if len(element):
            element.text = None
        element.attrib = {
            _NAMESPACE.sub("", name): _compact(name, value, chart.key)
            for name, value in element.items()
            if (element.tag, name) != ("g", "id")
        }
    size = {name: root.attrib[name] for name in ("viewBox", "width", "height")}
    root.attrib = size | {"stroke-linejoin": "round", "role": "img"}
    root.set("aria-label", printable(chart.caption))
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _compact(name: str, value: str, key: str) -> str:
    if name == "id":
        return f"{key}-{value}"
    if name.endswith(("href", "clip-path")):
        return value.replace("#", f"#{key}-")
    if name == "d":
        return _FINER_THAN_VISIBLE.sub(r"\1", " ".join(value.split())).replace(" L ", "L")
    return value
