"""The report's numbers, words and privacy. test_report_browser.py runs the page."""

import json
import pickle
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import survroc as sr
from survroc._results import figures, plots
from survroc._workflows.report import charts, panels, rounding


def cohort(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, n))
    event, censoring = rng.exponential(np.exp(-x)), rng.exponential(2, n)
    seen = event <= censoring
    return {
        "time": np.minimum(event, censoring),
        "event": seen,
        "cause": np.where(seen, rng.choice(["relapse", "death"], n, p=[0.7, 0.3]), "alive"),
        "x": x,
        "albumin": np.round(4 - 0.3 * (x + noise), 1),
        "risk": 1 - np.exp(-np.exp(x)),
        "weight": rng.uniform(0.5, 2, n),
        "site": np.array([f"SECRET-site-{j}" for j in rng.integers(4, size=n)]),
        "patient": np.array([f"SECRET-patient-{j // 2}" for j in range(n)]),
    }


DATA = cohort()
Y = sr.Surv.right(DATA["time"], DATA["event"])


def evaluate(frame=DATA, **arguments):
    defaults = {"time": "time", "event": "event", "scores": "x", "times": 1}
    return sr.evaluate(frame, **defaults | arguments)


class Page(HTMLParser):
    """The text of each section, the slider's data, and every tag and attribute."""

    def __init__(self, report):
        super().__init__()
        self.html, self.tags, self.attributes = report.to_html(), [], []
        self._parts, self._section = {}, ""
        self.feed(self.html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs
        if tag in ("section", "script", "details"):
            self._section = dict(attrs).get("id", tag)

    def handle_data(self, data):
        self._parts.setdefault(self._section, []).append(data)

    def __getitem__(self, section):
        return " ".join(" ".join(self._parts[section]).split())


@pytest.fixture(scope="module")
def report():
    return evaluate(
        scores=["x", "albumin"],
        lower_is_worse="albumin",
        risks={"risk": 1},
        times=[1, 99, 0.5],
        notes="4 rows were dropped.",
        unit="years",
    )


@pytest.fixture(scope="module")
def page(report):
    return Page(report)


def test_results_are_those_of_the_public_functions(report):
    scores = {"x": DATA["x"], "albumin": -DATA["albumin"], "risk": DATA["risk"]}
    auc = sr.auc(Y, scores, [0.5, 1, 99])
    (risks,) = report.risks
    pairs = [
        (report.auc, auc),
        (report.contrasts, auc.contrasts()),
        (report.integrated, auc.integrated()),
        (report.over_time, sr.auc(Y, scores, report.over_time.times)),
        (report.concordance[0], sr.concordance(Y, scores, tau=1)),
        (report.concordance[1], sr.concordance(Y, scores, tau=1, method="harrell")),
        (risks.brier, sr.brier(Y, DATA["risk"], 1)),
        (risks.calibration.observed_expected, sr.calibration(Y, DATA["risk"], 1).observed_expected),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours.estimate, theirs.estimate, atol=1e-12)
        np.testing.assert_allclose(ours.lower, theirs.lower, atol=1e-12)
    benefit = sr.net_benefit(Y, DATA["risk"], 1, thresholds=risks.net_benefit.threshold)
    np.testing.assert_allclose(risks.net_benefit.net_benefit, benefit.net_benefit)


def test_the_page_states_the_results(report, page):
    for value in (*report.auc.estimate[:, :2].flat, *report.auc.lower[:, :2].flat):
        assert f"{value:.3f}" in page["answer"]
    assert "At 1 years, x and risk share the highest AUC" in page["answer"]
    assert "4 rows were dropped." in page["answer"]
    assert "Undefined: follow-up ends" in page["answer"]
    assert "Serious." in page["findings"]
    assert f"{report.cutoffs.sensitivity_corrected[0]:.3f}" in page["cutoffs"]
    assert f"{report.concordance[0].estimate[1, 0]:.3f}" in page["concordance"]
    assert f"{report.diagnostics.weighting.conditional[1]:.3f}" in page["diagnostics"]
    assert f"{report.risks[0].brier.estimate.item():.3f}" in page["risks"]
    assert report.methods().splitlines()[0] in page["methods"]


def test_numbers_at_risk(page):
    at_risk = page["over-time"].split("Censored")[1].split()
    assert at_risk[0] == "300"
    assert str((DATA["time"] > 1).sum()) in at_risk
    assert str((DATA["event"] & (DATA["time"] <= 1)).sum()) in at_risk


def test_a_reversed_cutoff_is_on_the_users_scale(report, page):
    cutoffs = report.cutoffs.to_frame().filter(score="albumin", time=1).row(0, named=True)
    plain = sr.roc(Y, -DATA["albumin"], 1).cutoff()
    np.testing.assert_array_equal(
        DATA["albumin"] < cutoffs["threshold"], -DATA["albumin"] > plain.threshold
    )
    assert cutoffs["threshold_lower"] <= cutoffs["threshold"] <= cutoffs["threshold_upper"]
    assert cutoffs["ppv_corrected"] == pytest.approx(plain.ppv_corrected)
    assert f"albumin < {cutoffs['threshold']:g}" in page["cutoffs"]


@pytest.mark.parametrize("inference", ["influence", sr.Bootstrap(10)])
def test_curves_share_the_censoring_model_of_all_scores(inference):
    options = {"censoring": sr.CoxCensoring(), "inference": inference}
    report = evaluate(scores=["x", "weight"], **options)
    auc = sr.auc(Y, {name: DATA[name] for name in ("x", "weight")}, 1, **options)
    curve = report.roc("weight", 1)
    assert (curve.auc, curve.auc_se) == pytest.approx((auc.estimate[1, 0], auc.se[1, 0]))
    assert curve.auc != pytest.approx(sr.roc(Y, DATA["weight"], 1, **options).auc)


def test_a_risk_is_judged_only_at_its_own_horizon():
    frame = DATA | {"early": 1 - np.exp(-0.5 * np.exp(DATA["x"]))}
    early, late = evaluate(frame, scores=[], risks={"risk": 1, "early": 0.5}, times=[0.5, 1]).risks
    assert (early.brier.names, early.brier.times.item()) == (("early",), 0.5)
    assert (late.brier.names, late.brier.times.item()) == (("risk",), 1)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(kind):
    report = evaluate(kind(DATA), weights="weight", cluster="patient")
    direct = sr.auc(Y, DATA["x"], 1, weights=DATA["weight"], cluster=DATA["patient"])
    np.testing.assert_allclose(report.auc.lower, direct.lower)


def test_event_codes():
    two = DATA | {"event": np.where(DATA["event"], 2, 1)}
    assert evaluate(two, event_value=2).auc.estimate == evaluate().auc.estimate
    competing = evaluate(event="cause", event_value="relapse", censored_value="alive")
    y = sr.Surv.competing(DATA["time"], DATA["cause"], "relapse", "alive")
    assert competing.auc.estimate == sr.auc(y, DATA["x"], 1).estimate


PRECOMPUTED = sr.CensoringProbabilities(np.exp(-DATA["time"] / 2), np.full(300, np.exp(-0.5)))
VARIANTS = {
    "incident": (
        {"cases": sr.Incident(0.4, "triangular"), "risks": "risk"},
        {"cutoffs": "do not exist for incident", "methods": "Triangular kernel, bandwidth 0.4"},
    ),
    "competing": (
        {"event": "cause", "event_value": "relapse", "censored_value": "alive"},
        {"over-time": "Competing", "methods": "Blanche", "contrasts": "only one score"},
    ),
    "event-free controls": (
        {"event": "cause", "event_value": "death", "censored_value": ["alive"]}
        | {"controls": "event_free", "risks": "risk"},
        {"methods": "are left out", "risks": "Brier score"},
    ),
    "clusters": (
        {"weights": "weight", "cluster": "patient", "inference": sr.Bootstrap(20, seed=3)},
        {"methods": "20 bootstrap resamples of clusters (seed 3)"},
    ),
    "folds": ({"folds": "site"}, {"cutoffs": "share no thresholds", "methods": "each of 4 folds"}),
    "no inference": (
        {"inference": None, "scores": ["x", "weight"]},
        {"answer": "No intervals", "methods": "No confidence intervals"},
    ),
    "nothing defined": (
        {"times": 99, "risks": "risk"},
        {"answer": "no AUC", "roc": "Not shown", "risks": "No curves"},
    ),
    "precomputed": (
        {"censoring": PRECOMPUTED},
        {"over-time": "these horizons alone", "concordance": "Kaplan–Meier weights here"},
    ),
    "reversed by mistake": (
        {"lower_is_worse": "x"},
        {"findings": "take that back", "answer": "serious finding"},
    ),
    "constant score": (
        {"frame": DATA | {"x": np.ones(300)}},
        {"cutoffs": "No threshold does better"},
    ),
    "four subjects": (
        {"frame": {"time": [0, 1, 2, 3], "event": [1, 1, 0, 1], "x": [4, 3, 2, 1]}, "times": 0},
        {"answer": "AUC of 1.000", "findings": "too few cases", "methods": "Student's t"},
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_kind_of_analysis_gives_a_page_that_explains_itself(variant):
    arguments, expected = VARIANTS[variant]
    page = Page(evaluate(**arguments))
    for section, phrase in expected.items():
        assert phrase in page[section]
    assert not re.search(r"\b(nan|NaN|None)\b|SECRET", page.html)


def test_findings_are_in_plain_words():
    # Censoring follows the score, and the study closes for everyone at one time.
    leaves = np.minimum(np.random.default_rng(1).exponential(np.exp(-DATA["x"])), 2)
    frame = DATA | {"time": np.minimum(DATA["time"], leaves), "y": -DATA["x"]}
    frame["event"] = DATA["event"] & (DATA["time"] <= leaves)
    findings = Page(evaluate(frame, scores=["x", "y"], times=[0.01, 1.9]))["findings"]
    assert "a Cox model of censoring with a common end" in findings
    assert "declare it as lower-is-worse" in findings
    assert "`" not in findings


def test_a_risk_has_one_colour_in_every_figure(report):
    colour = plots.COLOURS[report.auc.names.index("risk")]
    assert colour != plots.COLOURS[0]
    for result in (report.risks[0].calibration, report.risks[0].net_benefit):
        svg = figures.to_bytes(charts.of_risks(report, result), "svg").decode()
        assert {each for each in plots.COLOURS[:3] if each.lower() in svg} == {colour}


def test_single_precision_columns_read_as_their_decimals():
    rounded = {"time": DATA["time"].round(1), "x": DATA["x"].round(1)}
    single = {name: values.astype(np.float32) for name, values in rounded.items()}
    found, expected = (evaluate(DATA | each, times=0.3) for each in (single, rounded))
    assert found.auc.n_cases == expected.auc.n_cases
    assert found.cutoffs.threshold == expected.cutoffs.threshold
    steps = found._panels[0].steps
    curve = sr.roc(sr.Surv.right(single["time"], DATA["event"]), single["x"], 0.3)
    np.testing.assert_allclose(steps["sensitivity"], curve.at(steps["threshold"]).sensitivity)


@pytest.mark.parametrize("name", ["x", "event", "weight"])
def test_a_series_in_another_order_is_refused(name):
    frame = {key: pd.Series(values) for key, values in DATA.items()}
    with pytest.raises(ValueError, match="in another order"):
        evaluate(frame | {name: frame[name].sort_values()}, weights="weight")


def test_a_survival_probability_given_as_a_risk_is_pointed_out():
    report = evaluate(DATA | {"risk": 1 - DATA["risk"]}, risks="risk")
    note = report.risks[0].brier.note.item()
    assert "surviv" in note
    assert note[1:] in Page(report)["risks"]


def test_labels_stay_out_even_where_they_cause_trouble():
    # One site has no events, and nobody in another is censored.
    site = np.where(~DATA["event"] & (DATA["x"] < -1), "SECRET-quiet", DATA["site"])
    site = np.where(DATA["event"] & (DATA["x"] > 1), "SECRET-busy", site)
    censoring = sr.CoxCensoring({"site": site}, strata=DATA["site"])
    html = evaluate(folds=site, cluster=site, censoring=censoring).to_html()
    assert "left out for lack of cases" in html
    assert "SECRET" not in html


def test_the_page_holds_no_subjects_and_no_other_columns(page):
    assert not re.search("SECRET|patient|site", page.html)
    for column in ("x", "risk", "time"):
        assert not any(f"{abs(value):.9f}"[:-1] in page.html for value in DATA[column])
    steps = json.loads(page["steps"])[0][0]
    assert len(steps["rules"]) <= 300 // 5 + 1


def test_the_page_needs_nothing_else(page):
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    links = {value for name, value in page.attributes if name in ("href", "src")}
    assert links <= {f"#{each}" for each in ids}
    assert not re.search(r"https?:|@import|url\([^#]", page.html)


def test_the_largest_report_fits_in_an_email(monkeypatch):
    # Past a few hundred subjects, the page's curves and thresholds are at their bounds.
    monkeypatch.setattr(panels, "_CUTOFF_WORK", 0)
    frame, rng = cohort(3_000), np.random.default_rng(1)
    scores = {f"score {k}": frame["x"] + rng.normal(size=3_000) for k in range(8)}
    page = Page(evaluate(frame | scores, scores=list(scores), times=np.linspace(0.3, 2, 6)))
    assert len(page.html.encode()) < 1_200_000
    assert "correction for that is left out" in page["cutoffs"]
    assert "was not corrected" in page["methods"]
    assert "each is compared with the first" in page["contrasts"]


def test_the_headline_says_whether_the_lead_is_clear():
    close = DATA | {"close": DATA["x"] + 0.05 * DATA["weight"]}
    assert "difference excludes 0" in evaluate(scores=["weight", "x"]).to_html()
    assert "difference includes 0" in evaluate(close, scores=["close", "x"]).to_html()


def test_methods_cites_what_it_uses(report):
    paragraph, _, *references = report.methods().splitlines()
    for phrase in ("0.5, 1 and 99 years", "below it for albumin", "Kaplan–Meier", sr.__version__):
        assert phrase in paragraph
    assert re.findall(r"\[\d\]", paragraph) == [each[:3] for each in references]
    assert "Vickers" in references[-1]
    assert "Vickers" not in evaluate().methods()
    assert "Student's t" not in paragraph
    assert "Student's t" in evaluate(cases=sr.Incident()).methods()


def test_a_report_is_a_result(report, page, tmp_path):
    with pytest.raises(AttributeError):
        report.auc = None
    assert "4 rows were dropped." in repr(report)
    assert "Serious" in report._repr_html_()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        pickle.loads(pickle.dumps(report)).save(tmp_path / "report.html")
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == [page.html]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"frame": [1, 2]}, TypeError, "`frame` must be"),
        ({"scores": "albumen"}, ValueError, "Did you mean 'albumin'"),
        ({"scores": []}, ValueError, "`scores` is empty"),
        ({"scores": DATA["x"]}, TypeError, "`scores` must be text"),
        ({"scores": {"x": DATA["weight"]}}, TypeError, "takes column names"),
        ({"time": DATA["time"]}, TypeError, "`time` must be a column's name"),
        ({"scores": "site"}, TypeError, r"scores\['site'\]"),
        ({"event": "cause"}, ValueError, "`event_value`"),
        ({"event": "cause", "event_value": "relapse"}, ValueError, "`censored_value`"),
        ({"event": "cause", "event_value": "gone"}, ValueError, "must be one of them"),
        ({"event_value": True, "censored_value": 7}, ValueError, "must be among them"),
        ({"risks": "risk", "times": [1, 2]}, ValueError, "Say which"),
        ({"risks": {"risk": 2}}, ValueError, "Add that to `times`"),
        ({"risks": "x"}, ValueError, "out-of-range"),
        ({"risks": "risk", "lower_is_worse": "risk"}, ValueError, "1 minus"),
        ({"lower_is_worse": "albumin"}, ValueError, "`lower_is_worse` must be one of"),
        ({"times": range(1, 14)}, ValueError, "limit of 12"),
        ({"weigths": "weight"}, TypeError, "no argument `weigths`"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        evaluate(**arguments)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, unique=True))
def test_a_round_threshold_splits_the_scores_as_the_exact_one_does(values):
    low, high = sorted(values)[:2]
    assert low <= float(rounding.spelled(rounding.roundest(low, high))) < high


def test_round_thresholds():
    cases = {(3, 4): 3, (0.4712, 0.5231): 0.5, (63.2, 66.9): 65, (-1.2371, -1.2208): -1.23}
    assert {ends: rounding.roundest(*ends) for ends in cases} == cases


@pytest.mark.parametrize(
    ("name", "start"), [("a.SVG", b"<?xml"), ("a.pdf", b"%PDF"), ("a.png", b"\x89PNG")]
)
def test_figures(report, name, start):
    figure = figures.new_figure()
    report.auc.plot(figure.subplots())
    assert figures.to_bytes(figure, figures.format_of(name)).startswith(start)
    with pytest.raises(ValueError, match="must end in"):
        figures.format_of("a.gif")
