"""A page is a list of sections. It is written as HTML, or exported as a set of files."""

import os
import re
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar
from xml.etree import ElementTree

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from survroc._base.messages import listing
from survroc._io.output import write_atomically
from survroc._io.text import printable
from survroc._results import plots
from survroc._workflows.report.blocks import Chart, PageTable, Section, Text
from survroc._workflows.report.wording import Wording

_LONGEST_WORD = 16
_PIECE = re.compile(rf"[^_.]{{1,{_LONGEST_WORD}}}[_.]?|.")
_NAMESPACE = re.compile(r"\{.*\}")
_FINER_THAN_VISIBLE = re.compile(r"(\.\d)\d+")
# Each file's checksum and name, which tell a later export what it may replace.
MANIFEST = "survroc-export.txt"
_HEADING = "# survroc wrote these files, and its next export into this folder replaces them."
# Each section's key and title, and the function that fills it.
Contents = list[tuple[str, str, Callable[[Section], None]]]


class Page(ABC):
    _wording: Wording
    _default_title: ClassVar[str]

    def _title(self) -> str:
        return self._wording.title or self._default_title

    @abstractmethod
    def _contents(self) -> Contents: ...

    @abstractmethod
    def _methods(self) -> list[Text]: ...

    def _sections(self) -> Iterator[Section]:
        for key, title, fill in self._contents():
            section = Section(key, title, self._wording)
            fill(section)
            if section.blocks or not title:
                yield section

    def methods(self) -> str:
        """A paragraph for a paper's methods section, followed by its numbered references."""
        paragraph, *references = map(str, self._methods())
        return "\n".join([paragraph, "", *references])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, whole or not at all: one HTML file that needs nothing else."""
        write_atomically(path, self.to_html().encode())

    def to_html(self) -> str:
        """The page that `save` writes. All that it prints is escaped, apart from our own SVG."""
        with _default_style():
            sections = list(self._sections())
            return _template().render(title=self._title(), sections=sections, inline=_inline_svg)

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
                elif isinstance(block, list):
                    for key, caption, figure in block:
                        words.append(printable(f"{key}.svg, {key}.png: {caption}"))
                        for kind in ("svg", "png"):
                            yield f"{key}.{kind}", plots.to_bytes(figure, kind)
        for name, paragraphs in texts.items():
            yield f"{name}.txt", ("\n\n".join(paragraphs) + "\n").encode()


def _default_style() -> AbstractContextManager[None]:
    """The user's own matplotlib style might be dark, or call LaTeX."""
    from matplotlib import style  # It takes a while to import, and only figures need it.

    return style.context(["default", {"font.sans-serif": ["DejaVu Sans"]}])


@cache
def _template() -> Template:
    folder = files("survroc._workflows.report") / "templates"
    html, css, js = ((folder / f"page.{end}").read_text("utf-8") for end in ("html", "css", "js"))
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_printable, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(
        css=Markup(css),
        script=Markup(js),
        script_hash=b64encode(sha256(js.encode()).digest()).decode(),
        kind=lambda block: type(block).__name__,
        breakable=_breakable,
    )
    return environment.from_string(html)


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


def write_export(folder: Path, contents: Mapping[str, bytes]) -> list[Path]:
    """Write them all, or leave the folder as it was. Returns their paths, the manifest's last."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Name a folder to export into.")
    lines = [_HEADING, *(_line(name, content) for name, content in contents.items()), ""]
    contents = {**contents, MANIFEST: "\n".join(lines).encode()}
    earlier = _earlier_export(folder)
    foreign = [name for name in contents if name not in earlier and os.path.lexists(folder / name)]
    if in_the_way := foreign + [name for name, unchanged in earlier.items() if not unchanged]:
        raise FileExistsError(
            f"Exporting into {folder} would replace {listing(in_the_way)}, which no export wrote "
            "or which changed afterwards. Name another folder, or move what is in the way."
        )
    with ExitStack() as undo:
        if not folder.exists():
            folder.mkdir(parents=True)
            undo.callback(folder.rmdir)
        with TemporaryDirectory(prefix=".survroc-", dir=folder) as scratch, ExitStack() as moved:
            for name, content in contents.items():
                Path(scratch, name).write_bytes(content)
            moves = [(folder / name, Path(scratch, f"earlier-{name}")) for name in earlier]
            for source, target in [*moves, *((Path(scratch, n), folder / n) for n in contents)]:
                source.replace(target)
                moved.callback(target.replace, source)
            moved.pop_all()
        undo.pop_all()
    return [folder / name for name in contents]


def _earlier_export(folder: Path) -> dict[str, bool]:
    """Its files that are still there, and whether each is as it was written."""
    manifest = folder / MANIFEST
    lines = manifest.read_text("utf-8", "replace").splitlines() if manifest.is_file() else []
    if lines[:1] != [_HEADING]:
        return {}
    listed = {line.partition("  ")[2] for line in lines}
    return {MANIFEST: True} | {
        path.name: path.is_file() and _line(path.name, path.read_bytes()) in lines
        for path in sorted(folder.iterdir())
        if path.name in listed
    }


def _line(name: str, content: bytes) -> str:
    return f"{sha256(content).hexdigest()}  {name}"
