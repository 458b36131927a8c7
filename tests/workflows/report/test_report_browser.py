"""The page in headless Chromium."""

import io
import os
import re
import shutil
import struct
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from PIL import Image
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
    assert {url.partition("#")[0] for url in requests if "://" in url[:8]} == {path.as_uri()}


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
        assert page.inner_text("#remark") == "Youden's cutoff"
        slider = page.locator("#threshold")
        slider.drag_to(slider, target_position={"x": 5, "y": 15})
        assert float(page.inner_text("#sensitivity")) > 0.95
        assert float(page.get_attribute("#point", "cx")) > 85
        assert page.inner_text("#remark") == ""


def shown(page):
    """What the slider's controls and figures say."""
    controls = [page.input_value(f"#{name}") for name in ("score", "horizon", "typed")]
    return [*controls, page.inner_text("#rule"), page.inner_text("#sensitivity")]


def test_a_typed_threshold_is_kept_between_horizons(browser, saved):
    with opened(browser, saved) as page:
        page.select_option("#score", "risk")
        page.fill("#typed", "0.3")
        for time in (0.5, 1):
            page.select_option("#horizon", str(time))
            sensitivity = sr.roc(Y, DATA["risk"], time).at(0.3).sensitivity
            assert shown(page) == ["risk", str(time), "0.3", "risk > 0.3", f"{sensitivity:.3f}"]
        page.fill("#typed", "0.30001")
        assert page.inner_text("#rule") == "risk > 0.3"
        assert "the same way" in page.inner_text("#remark")


def test_a_typed_threshold_goes_to_one_that_splits_the_subjects_alike(browser, saved):
    with opened(browser, saved) as page:
        page.select_option("#score", index=1)
        for typed in (3.81, 3.89, 3.9, 4.01):
            page.fill("#typed", str(typed))
            held = float(page.inner_text("#rule").removeprefix("albumin < "))
            np.testing.assert_array_equal(DATA["albumin"] < held, DATA["albumin"] < typed)


def test_after_back_the_menus_and_figures_agree(browser, saved):
    with opened(browser, saved) as page:
        page.select_option("#score", "risk")
        page.select_option("#horizon", "0.5")
        page.fill("#typed", "0.3")
        page.goto("about:blank")
        page.go_back()
        name, time, threshold, rule, sensitivity = shown(page)
        assert rule == f"{name} > {threshold}".replace("-", "−")
        expected = sr.roc(Y, DATA[name], float(time)).at(float(threshold))
        assert sensitivity == f"{expected.sensitivity:.3f}"


CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}
READ = "async (kind) => (await (await navigator.clipboard.read())[0].getType(kind)).text()"


@pytest.mark.parametrize("by_button", [True, False])
def test_a_copied_table_keeps_its_cells_and_numbers_apart(browser, saved, by_button):
    auc = sr.auc(Y, DATA["x"], 0.5)
    cell = f"{auc.estimate.item():.3f} ({auc.lower.item():.3f} to {auc.upper.item():.3f})"
    with opened(browser, saved, **CLIPBOARD) as page:
        if by_button:
            page.click("[data-name=summary] button")
            page.wait_for_selector("text=Copied")
        else:
            page.locator("[data-name=summary] tbody").first.select_text()
            page.keyboard.press("ControlOrMeta+c")
        rows = [line.split("\t") for line in page.evaluate(READ, "text/plain").splitlines()]
        first = next(row for row in rows if row[0].startswith("AUC at time 0.5"))
        assert (len(first), first[1]) == (4, cell)
        assert first[0].endswith(f"({auc.n_cases.item()} cases, {auc.n_controls.item()} controls)")
        undefined = next(row for row in rows if row[0].startswith("AUC at time 99 ("))
        assert re.fullmatch(r"– \[[a-z]\]", undefined[1])
        assert cell in re.sub(
            "<.*?>|&nbsp;", lambda m: " " * (m[0][0] == "&"), page.evaluate(READ, "text/html")
        )


@pytest.mark.parametrize("by_button", [True, False])
def test_copied_methods_keep_their_numbers_and_take_no_colours(browser, saved, by_button):
    every = "async () => Promise.all((await navigator.clipboard.read())[0].types.map(" + READ + "))"
    with opened(browser, saved, color_scheme="dark", **CLIPBOARD) as page:
        if by_button:
            page.click("#methods button")
            page.wait_for_selector("text=Copied")
        else:
            page.locator("#methods").select_text()
            page.keyboard.press("ControlOrMeta+c")
        assert re.search(r"^\[2\] Heagerty", page.evaluate(READ, "text/plain"), re.MULTILINE)
        assert "color" not in " ".join(page.evaluate(every))


def test_only_the_plain_form_of_a_copied_table_has_an_apostrophe(browser, tmp_path):
    evaluate(DATA | {"-x": DATA["x"]}, scores="-x", omit="cutoffs").save(tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html", **CLIPBOARD) as page:
        page.click("[data-name=summary] button")
        page.wait_for_selector("text=Copied")
        assert page.evaluate(READ, "text/plain").startswith("Measure\t'-x")
        assert ">-x</th>" in page.evaluate(READ, "text/html")


def test_a_figure_is_saved_and_copied_as_a_picture(browser, saved):
    with opened(browser, saved, color_scheme="dark", **CLIPBOARD) as page:
        figure, files = page.locator("[data-name=roc-1]"), {}
        for kind in ("svg", "png"):
            with page.expect_download() as download:
                figure.locator(f"a[href][download$={kind}]").click()
            files[download.value.suggested_filename] = download.value.path().read_bytes()
        root = ElementTree.fromstring(files["roc-1.svg"])
        assert root.tag == "{http://www.w3.org/2000/svg}svg"
        assert "Sensitivity" in root.itertext()
        assert struct.unpack(">I", files["roc-1.png"][16:20]) == (1260,)  # 4.2 inches at 300 dpi
        with Image.open(io.BytesIO(files["roc-1.png"])) as image:
            assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        picture = imread(io.BytesIO(files["roc-1.png"]))
        assert picture[0, 0].tolist() == [1, 1, 1, 1]
        assert picture[..., :3].min() == 0

        figure.locator("button").click()
        page.wait_for_selector("text=Copied")
        assert page.evaluate("async () => (await navigator.clipboard.read())[0].types") == [
            "image/png"
        ]
        page.locator("#roc").select_text()
        assert "specificity" not in page.evaluate("getSelection().toString()")


def test_the_dark_theme_reaches_the_figures_but_not_the_printer(browser, saved):
    colours = """() => [
        getComputedStyle(document.body).backgroundColor,
        getComputedStyle(document.querySelector("figure text")).fill,
    ].map((colour) => colour.match(/\\d+/)[0] > 128 ? "light" : "dark")"""
    with opened(browser, saved, color_scheme="dark") as page:
        assert page.evaluate(colours) == ["dark", "light"]
        page.emulate_media(media="print")
        assert page.evaluate(colours) == ["light", "dark"]


WORDS_BROKEN = """() => [...document.querySelectorAll("#summary thead th")].filter((cell) => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return range.getClientRects().length > 1;
}).length"""


def test_eight_scores_fit_a_phone_and_paper(browser, tmp_path):
    rng = np.random.default_rng(0)
    scores = {f"biomarker{k}": DATA["x"] + rng.normal(size=300) for k in range(8)}
    evaluate(DATA | scores, scores=list(scores)).save(tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html", viewport={"width": 360, "height": 700}) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate(WORDS_BROKEN) == 0
        sizes = "(all) => all.map((each) => parseFloat(getComputedStyle(each).fontSize))"
        assert min(page.eval_on_selector_all("small, sup, th, td", sizes)) >= 12

        page.set_viewport_size({"width": 672, "height": 900})  # A4, less the margins
        page.emulate_media(media="print")
        assert page.evaluate("document.documentElement.scrollWidth") == 672
        assert page.evaluate(WORDS_BROKEN) == 0
        assert page.locator("nav, footer, .tools, #explorer").locator("visible=true").count() == 0
        assert page.pdf(format="A4").startswith(b"%PDF")


def test_without_javascript_only_the_controls_are_missing(browser, saved):
    with opened(browser, saved) as page:
        page.eval_on_selector_all("#explorer, .tools", "(all) => all.forEach((e) => e.remove())")
        whole, figures = page.inner_text("main"), page.locator("figure").count()
    with opened(browser, saved, java_script_enabled=False) as page:
        assert page.inner_text("main").split() == whole.split()
        assert page.locator("figure svg:visible").count() == figures > 5
        page.click("#cutoffs summary")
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
        assert page.locator("[data-name=summary] thead th").all_text_contents()[1:] == HOSTILE
        assert HOSTILE[3] in page.text_content("#roc svg")
        assert HOSTILE[0] in page.inner_text("#answer .serious >> nth=0")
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
