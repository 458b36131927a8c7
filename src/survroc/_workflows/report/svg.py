"""A figure as an element of the page."""

import re
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib.figure import Figure

from survroc._io.text import printable
from survroc._results import figures

_FINER_THAN_VISIBLE = re.compile(r"(\.\d\d)\d+")
_FONT_FAMILY = re.compile(r"font-family: [^;]*;?")


def inline(figure: Figure, key: str, description: str) -> Markup:
    """The SVG, compact and in the page's font. `key` keeps its ids apart from other figures'."""
    root = ElementTree.fromstring(figures.to_bytes(figure, "svg"))
    for parent in list(root.iter()):
        # matplotlib's one style rule would reach the whole page.
        parent[:] = [child for child in parent if _local(child.tag) != "style"]
        parent.tag, parent.tail = _local(parent.tag), None
        if len(parent):
            parent.text = None
        attributes = ((_local(name), value) for name, value in parent.attrib.items())
        parent.attrib = {
            name: _compact(name, value, key)
            for name, value in attributes
            if (parent.tag, name) != ("g", "id")
        }
    root.attrib = {
        "viewBox": root.attrib["viewBox"],
        "role": "img",
        "aria-label": printable(description),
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
        return _FINER_THAN_VISIBLE.sub(r"\1", " ".join(value.split()))
    return _FONT_FAMILY.sub("", value) if name == "style" else value
