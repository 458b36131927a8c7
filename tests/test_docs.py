"""The manual's examples run, and its reference pages are complete."""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import survroc as sr
from survroc._base.limits import Limit
from survroc._base.messages import Message

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
RESULTS = PAGES["docs/api.md"].partition("## Results")[2]
# An example, and the output that the page shows right after it, if any.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if EXAMPLE.search(text)])
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    if "from sksurv" in PAGES[page]:
        pytest.importorskip("sksurv")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for code, shown in EXAMPLE.findall(PAGES[page]):
        exec(compile(code, page, "exec"), namespace)
        printed = capsys.readouterr().out.splitlines()
        assert [line for line in shown.splitlines() if line not in [*printed, "...", ""]] == []


def test_the_api_page_lists_every_public_name():
    assert sorted(re.findall(r"^::: survroc\.(\w+)", PAGES["docs/api.md"], re.M)) == sr.__all__


def call_and_summary(name):
    """A name's line on the API page. Only results, errors and warnings have no call."""
    item = getattr(sr, name)
    summary = " ".join(inspect.getdoc(item).split("\n\n")[0].split())
    summary = re.split(r"(?<=\.) (?=[A-Z`])", summary)[0]
    if name in ("FittedModel", "CensoringModel") or f"::: survroc.{name}\n" in RESULTS:
        return f"- `{name}`: {summary}"
    parameters = inspect.signature(item).parameters.values()
    shown = [p.name + "=" * (p.default is not p.empty) for p in parameters]
    if len(shown) > 8:  # The entry beneath lists the rest.
        shown = [name for name in shown if not name.endswith("=") and name != "options"] + ["..."]
    call = ", ".join(shown).replace("options", "**options")
    return f"- `{name}({call})`: {summary}"


@pytest.mark.parametrize("name", sr.__all__)
def test_the_api_page_gives_each_name_its_call_and_summary(name):
    assert call_and_summary(name) in PAGES["docs/api.md"].splitlines()


def test_every_public_function_says_what_it_returns():
    functions = filter(inspect.isfunction, (getattr(sr, name) for name in sr.__all__))
    assert [f.__name__ for f in functions if "\nReturns\n---" not in inspect.getdoc(f)] == []


def test_the_limits_page_states_every_limit():
    names = [each.name for each in pkgutil.walk_packages(sr.__path__, "survroc.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    enforced = {v for module in modules for v in vars(module).values() if isinstance(v, Limit)}
    stated = re.findall(r"^\| (.+?) \| ([\d,]+) \|", PAGES["docs/limits.md"].lower(), re.M)
    assert set(stated) == {
        (Message("", limit.what).lower(), f"{limit.most:,}") for limit in enforced
    }
