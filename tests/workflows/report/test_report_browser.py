"""The page in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

import survroc as sr
from tests.workflows.report.test_report import DATA, Y, evaluate

MEASURES = ("sensitivity", "specificity", "ppv", "npv")
HOSTILE = [
    "</script><script>window.hit=1</script>",
    '"><img src=x onerror="window.hit=1">',
    "</text></svg><b id=hit>{{ 7*7 }}<!--",
    r"_$\frac{$ & 血清 `a`",
]
EVERY_STEP = """(slider, ids) => Array.from({length: +slider.max + 1}, (_, step) => {
    slider.value = step;
    slider.dispatchEvent(new Event("input"));
    return ids.map((id) => document.getElementById(id).textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    scores = {"scores": ["x", "albumin"], "lower_is_worse": "albumin", "risks": {"risk": 1}}
    evaluate(times=[0.5, 1, 99], **scores).save(path)
    return path


@contextmanager
def opened(browser, path, **options):
    """The page, which must write nothing to the console and ask for nothing but itself."""
    complaints, requests = [], []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
    assert complaints == []
    assert requests == [path.as_uri()]


def test_the_slider_gives_the_librarys_numbers_at_every_step(browser, saved):
    with opened(browser, saved) as page:
        for k, (name, sign) in enumerate([("x", 1), ("albumin", -1), ("risk", 1)]):
            for h, time in enumerate([0.5, 1]):
                page.select_option("#score", index=k)
                page.select_option("#horizon", index=h)
                steps = page.eval_on_selector("#threshold", EVERY_STEP, ["rule", *MEASURES])
                rules, *shown = zip(*steps, strict=True)
                start = f"{name} {'>' if sign > 0 else '<'} "
                thresholds = [float(rule.removeprefix(start).replace("−", "-")) for rule in rules]
                assert len(thresholds) > 10
                assert thresholds == sorted(set(thresholds))
                table = sr.roc(Y, sign * DATA[name], time).at([sign * t for t in thresholds])
                for measure, values in zip(MEASURES, shown, strict=True):
                    assert list(values) == [f"{value:.3f}" for value in table[measure]]


def test_the_slider_starts_at_the_cutoff_and_can_be_dragged(browser, saved):
    with opened(browser, saved) as page:
        cutoff = sr.roc(Y, DATA["x"], 1).cutoff(bootstrap=None)
        assert page.inner_text("#sensitivity") == f"{cutoff.sensitivity:.3f}"
        assert page.is_visible("#chosen")
        slider = page.locator("#threshold")
        slider.drag_to(slider, target_position={"x": 5, "y": 15})
        assert float(page.inner_text("#sensitivity")) > 0.95
        assert float(page.get_attribute("#point", "cx")) > 85
        assert not page.is_visible("#chosen")


def test_without_javascript_only_the_slider_is_missing(browser, saved):
    with opened(browser, saved) as page:
        slider, whole = page.inner_text("#explorer"), page.inner_text("main")
    with opened(browser, saved, java_script_enabled=False) as page:
        assert page.inner_text("main").split() == whole.replace(slider, "").split()
        assert page.locator("figure svg:visible").count() == 6
        page.click("summary")
        assert page.locator("details td:visible").count() > 100


def test_hostile_names_stay_text_and_fit_a_phone(browser, tmp_path):
    path = tmp_path / "report.html"
    frame = DATA | {name: DATA["risk"] ** (k + 1) for k, name in enumerate(HOSTILE)}
    frame[HOSTILE[0]] = -DATA["x"]  # A finding quotes this name.
    words = {"title": HOSTILE[0], "notes": HOSTILE, "unit": HOSTILE[1]}
    evaluate(frame, scores=HOSTILE, risks=HOSTILE[1:], **words).save(path)
    # The page's own policy would stop a script. The escaping must not depend on that.
    phone = {"viewport": {"width": 360, "height": 700}, "bypass_csp": True}
    with opened(browser, path, **phone) as page:
        assert page.title() == HOSTILE[0]
        assert page.locator("#answer thead th").all_text_contents()[1:] == HOSTILE
        assert HOSTILE[3] in page.text_content("#roc svg")
        assert HOSTILE[0] in page.inner_text("#findings")
        for k, name in enumerate(HOSTILE):
            page.select_option("#score", index=k)
            assert page.text_content("#rule").startswith(name)
        assert page.evaluate("window.hit") is None
        assert page.locator("img, b, #hit").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(
    ("options", "outputs"), [({"cases": sr.Incident()}, 2), ({"folds": "site"}, 0)]
)
def test_the_slider_offers_only_what_exists(browser, tmp_path, options, outputs):
    evaluate(**options).save(tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        assert page.locator("output:visible").count() == outputs
