"""Fill in the templates. Everything that they print is escaped, apart from our own SVG."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from survroc._io.text import printable
from survroc._workflows.diagnostics.result import CAVEAT
from survroc._workflows.report import answer, checks, explorer, methods, phrases, sheets, wording
from survroc._workflows.report.contents import Contents


def title(report: Contents) -> str:
    return report._wording.title or "Time-dependent ROC analysis"


def render(report: Contents) -> str:
    # matplotlib takes a while to import, and only the page needs it.
    from matplotlib import style

    from survroc._workflows.report import charts, svg

    keys, script = count(1), _asset("explorer.js")
    context = {
        "report": report,
        "title": title(report),
        "caveat": CAVEAT,
        "css": _asset("page.css"),
        "script": script,
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
        "inline": lambda figure, description: svg.inline(figure, f"f{next(keys)}", description),
        "answer": answer,
        "charts": charts,
        "checks": checks,
        "explorer": explorer,
        "methods": methods,
        "phrases": phrases,
        "sheets": sheets,
        "wording": wording,
    }
    environment = Environment(
        loader=PackageLoader("survroc._workflows.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
    )
    with style.context("default"):  # The user's own style might be dark, or call LaTeX.
        return environment.get_template("page.html").render(context).lstrip()


def _asset(name: str) -> Markup:
    return Markup(files("survroc._workflows.report").joinpath("templates", name).read_text("utf-8"))


def _printable(value: Any) -> Any:
    """Spell out control characters, which could reorder the text around a name."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
