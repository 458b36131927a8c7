"""The report's numbers, words and privacy. test_report_browser.py runs the page."""

import json
import pickle
import re
from contextlib import nullcontext
from html.parser import HTMLParser
from unittest.mock import patch

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text

import survroc as sr
from survroc._base.messages import Message
from survroc._results import plots
from survroc._workflows.report import thresholds, wording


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


def words_of(chart):
    return " ".join(text.get_text() for text in chart.figure.findobj(Text))


class Page(HTMLParser):
    """The text of each section, the slider's data, and every tag and attribute.

    Laying figures out is slow, so unless they are `drawn` their words stand in for them.
    """

    def __init__(self, report, drawn=False):
        super().__init__()
        with (
            nullcontext()
            if drawn
            else patch("survroc._workflows.report.page._inline_svg", words_of)
        ):
            self.html, self.tags, self.attributes = report.to_html(), [], []
        self._parts, self._section = {}, ""
        self.feed(self.html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs
        if tag in ("section", "script", "details", "nav"):
            self._section = dict(attrs).get("id", tag)

    def handle_data(self, data):
        if not re.fullmatch(r"\[[a-z]+\]", data):  # The mark of a footnote.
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
    return Page(report, drawn=True)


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
    np.testing.assert_allclose(risks.net_benefit.estimate, benefit.estimate)


def test_the_page_states_the_results(report, page):
    (risks,) = report.risks
    shown = (report.auc, report.integrated, *report.concordance, risks.brier, risks.ipa)
    fit = sr.calibration(Y, DATA["risk"], 1)
    assert f"ICI at 1 year {float(fit.ici):.4f}" in page["summary"]
    for result in (*shown, fit.observed_expected, fit.slope):
        for estimate, lower, upper in np.c_[
            result.estimate[:, 0], result.lower[:, 0], result.upper[:, 0]
        ]:
            assert f"{estimate:.3f} ({lower:.3f} to {upper:.3f})" in page["summary"]
    difference = report.auc.contrasts("x")
    assert f"{difference.estimate[0, 1]:.3f} (".replace("-", "−") in page["summary"]
    benefit = sr.net_benefit(Y, DATA["risk"], 1, thresholds=[risks.threshold])
    assert f"a risk of {risks.threshold:.0%} {benefit.estimate[0]:.3f}" in page["summary"]
    assert "Undefined" in page["summary"]
    assert "4 rows were dropped." in page["answer"]
    assert f"{report.cutoffs.sensitivity_corrected[0]:.3f}" in page["cutoffs"]
    assert report.methods().splitlines()[0] in page["methods"]
    assert list(page._parts).index("calibration") < list(page._parts).index("cutoffs")
    assert "1 years" not in page.html.replace("and 1 years", "").replace("to 1 years", "")


def gbsg(**arguments):
    columns = {"time": "rfstime", "event": "status", "scores": "nodes", "unit": "days"}
    return sr.evaluate(sr.load_dataset("gbsg"), **columns | arguments)


def test_a_warning_comes_before_the_number_that_it_touches():
    codes = {"event_value": 2, "censored_value": 0}
    pbc = sr.load_dataset("pbc")
    report = sr.evaluate(pbc, time="time", event="status", scores="bili", times=71, **codes)
    number = f"{report.auc.estimate.item():.3f}"
    for text in (Page(report)["answer"], repr(report), report._repr_html_()):
        assert text.index("few cases") < text.index(number)


@pytest.mark.parametrize("times", [[730, 2500, 3650], [730, 3650]])
def test_the_headline_takes_a_sound_horizon_and_bears_no_others_fault(times):
    page = Page(gbsg(times=times))
    assert "At 730 days, nodes has an AUC" in page["answer"]
    assert not re.search("Serious|Caution", page["answer"])
    assert "Serious" in page["findings"]
    assert ("Includes 2500 days, where there is a caution" in page["summary"]) == (2500 in times)


def test_risk_groups_are_the_librarys_on_the_users_scale(report, page):
    groups = sr.risk_groups(Y, DATA["x"], [0.5, 1])
    np.testing.assert_allclose(report.risk_groups["x"].estimate, groups.estimate)
    assert f"{groups.hazard_ratios.estimate[1]:.2f} (" in page["risk-groups"]
    own = {"cuts": {"albumin": [4.2, 3.8]}, "censoring": sr.KaplanMeier()}
    given = evaluate(scores="albumin", lower_is_worse="albumin", **own)
    albumin, text = DATA["albumin"], Page(given)["risk-groups"]
    members = {
        "≥ 4.2": albumin >= 4.2,
        "< 4.2 to 3.8": (albumin < 4.2) & (albumin >= 3.8),
        "< 3.8": albumin < 3.8,
    }
    for name, rows in members.items():
        time, event = DATA["time"][rows], DATA["event"][rows]
        survival = np.prod([1 - 1 / (time >= t).sum() for t in time[event & (time <= 1)]])
        assert f"{name} ({rows.sum()} subjects) {1 - survival:.3f}" in text
    assert "cut albumin at 3.8 and 4.2 (given beforehand)" in given.methods()


def test_risk_groups_say_which_estimate_each_score_has_and_obey_a_chosen_model():
    frame = cohort(1500)
    leaves = np.random.default_rng(1).exponential(np.exp(-frame["x"]))
    frame |= {"time": np.minimum(frame["time"], leaves)}
    frame |= {"event": frame["event"] & (frame["time"] < leaves)}
    y = sr.Surv.right(frame["time"], frame["event"])
    report = evaluate(frame, scores=["x", "weight"], times=0.3)
    for text in report.methods(), Page(report)["risk-groups"]:
        assert re.search("For x, each group's risk was weighted [^.]* found dependence", text)
        assert "For weight, each group's risk was 1 − the Kaplan–Meier estimate, since" in text
    for model, words in (sr.KaplanMeier(), "Meier estimate."), (sr.CoxCensoring(), "Cox model"):
        report = evaluate(frame, times=0.3, censoring=model)
        expected = sr.risk_groups(y, frame["x"], 0.3, censoring=model)
        np.testing.assert_allclose(report.risk_groups["x"].estimate, expected.estimate)
        assert words in Page(report)["risk-groups"]


def test_each_check_states_its_own_verdict():
    frame = cohort(1_500)
    leaves = np.random.default_rng(1).exponential(np.exp(-frame["x"]))
    frame |= {"time": np.minimum(frame["time"], leaves)}
    frame["event"] = frame["event"] & (frame["time"] < leaves)
    default = Page(evaluate(frame, times=0.2))
    assert "the weights in use allow for that" in default["checks"]
    assert "See the finding" not in default["checks"]
    marginal = Page(evaluate(frame, times=0.2, censoring=sr.KaplanMeier()))
    assert "Use the default censoring model" in marginal["answer"]
    assert "See the finding" in marginal["checks"]
    assert not re.search("No findings|`", marginal["findings"] + marginal["checks"])


def test_no_check_clears_censoring_beneath_a_serious_finding_on_it():
    frame = cohort(1_500)
    leaves = np.where(frame["x"] > 0.4, 0.1, np.inf)
    frame |= {"time": np.minimum(frame["time"], leaves)}
    frame["event"] = frame["event"] & (frame["time"] < leaves)
    checks = Page(evaluate(frame, omit=["cutoffs", "risk-groups", "over-time"]))["checks"]
    assert "Serious." in checks
    assert not re.search("Passed|Allowed for", checks)


def test_the_cohort():
    page = Page(gbsg(times=730, left_out={"a missing value": 34}, causes="recurrence or death"))
    # R: quantile(survfit(Surv(rfstime, 1 - status) ~ 1, gbsg))
    assert "1645 days (quartiles 1100 and 1976)" in page["cohort"]
    for row in ("for a missing value 34", "analysed 686", "recurrence or death 299 (43.6%)"):
        assert row in page["cohort"]
    assert "34 rows were left out for a missing value" in page["methods"]


def test_rare_events_get_significant_digits():
    rng = np.random.default_rng(0)
    risk = rng.uniform(0.001, 0.007, 20_000)
    event = rng.random(20_000) < risk
    frame = {"time": np.where(event, 0.5, 2), "event": event, "a": risk, "b": risk[::-1]}
    report = evaluate(frame, scores=[], risks=["a", "b"], inference=sr.Bootstrap(2))
    shown = re.search(
        r"Brier score at time 1 (\S+) \(.*?\) (\S+)", Page(report)["summary"]
    ).groups()
    assert shown[0] != shown[1]
    np.testing.assert_allclose(np.array(shown, float), report.risks[0].brier.estimate[:, 0], 2e-4)


def test_the_page_never_prints_the_rows_of_a_message():
    note = Message("twins", "Labels differ only in case ({rows:rows}).", rows=[12345, 23456])
    assert "12345" in note
    assert "12345" not in Page(evaluate(notes=[note])).html


def test_numbers_at_risk(page):
    at_risk, events = (DATA["time"] > 1).sum(), (DATA["event"] & (DATA["time"] <= 1)).sum()
    assert "0 years 300 0 0" in page["over-time"]
    assert f"1 year {at_risk} {events} {300 - at_risk - events}" in page["over-time"]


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
        {"over-time": "Competing", "methods": "was relapse, with death competing"},
    ),
    "event-free controls": (
        {"event": "cause", "event_value": "death", "censored_value": ["alive"]}
        | {"controls": "event_free", "risks": "risk"},
        {"methods": "by then were left out", "summary": "Brier score"},
    ),
    "clusters": (
        {"weights": "weight", "cluster": "patient", "inference": sr.Bootstrap(20, seed=3)},
        {"methods": "20 bootstrap resamples of clusters (seed 3)"},
    ),
    "folds": ({"folds": "site"}, {"cutoffs": "share no thresholds", "methods": "each of 4 folds"}),
    "empty risk group": (
        {"cuts": {"x": [-9, 0]}},
        {"risk-groups": "(0 subjects) – – Group 2", "methods": "Cox regression"},
    ),
    "no inference": (
        {"inference": None, "scores": ["x", "weight"]},
        {"summary": "No intervals", "methods": "No confidence intervals"},
    ),
    "nothing defined": (
        {"times": 99, "risks": "risk"},
        {"answer": "no AUC", "roc": "Not shown", "calibration": "Not shown: time 99"},
    ),
    "precomputed": (
        {"censoring": PRECOMPUTED},
        {"over-time": "these horizons alone", "methods": "(censoring model: Kaplan–Meier"},
    ),
    "reversed by mistake": (
        {"lower_is_worse": "x"},
        {"answer": "take that back"},
    ),
    "constant score": (
        {"frame": DATA | {"x": np.ones(300)}},
        {"cutoffs": "No threshold does better"},
    ),
    "four subjects": (
        {"frame": {"time": [0, 1, 2, 3], "event": [1, 1, 0, 1], "x": [4, 3, 2, 1]}, "times": 0},
        {"answer": "AUC of 1.000", "checks": "too few cases"},
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_kind_of_analysis_gives_a_page_that_explains_itself(variant):
    arguments, expected = VARIANTS[variant]
    page = Page(evaluate(**arguments))
    for section, phrase in expected.items():
        assert phrase in page[section]
    assert not re.search(r"\b(nan|NaN|None)\b|SECRET", page.html)


def test_a_risk_has_one_colour_in_every_figure(report, page):
    colour = plots.COLOURS[report.auc.names.index("risk")]
    assert colour != plots.COLOURS[0]
    for name in ("calibration-1", "decision-curve-1"):
        svg = re.search(f'data-name="{name}">(.*?)</figure>', page.html, re.DOTALL)[1]
        assert {each for each in plots.COLOURS[:3] if each.lower() in svg} == {colour}


def test_single_precision_columns_read_as_their_decimals():
    rounded = {"time": DATA["time"].round(1), "x": DATA["x"].round(1)}
    single = {name: values.astype(np.float32) for name, values in rounded.items()}
    found, expected = (evaluate(DATA | each, times=0.3) for each in (single, rounded))
    assert found.auc.n_cases == expected.auc.n_cases
    assert found.cutoffs.threshold == expected.cutoffs.threshold
    steps = json.loads(Page(found)["steps"])[0][0]
    curve = sr.roc(sr.Surv.right(single["time"], DATA["event"]), single["x"], 0.3)
    assert steps["sensitivity"] == [f"{x:.3f}" for x in curve.at(steps["thresholds"]).sensitivity]


@pytest.mark.parametrize("name", ["x", "event", "weight"])
def test_a_series_in_another_order_is_refused(name):
    frame = {key: pd.Series(values) for key, values in DATA.items()}
    with pytest.raises(ValueError, match="in another order"):
        evaluate(frame | {name: frame[name].sort_values()}, weights="weight")


def test_a_survival_probability_given_as_a_risk_is_pointed_out():
    report = evaluate(DATA | {"risk": 1 - DATA["risk"]}, risks="risk")
    note = report.risks[0].brier.note.item()
    assert "surviv" in note
    assert note[1:] in Page(report)["answer"]


def test_labels_stay_out_even_where_they_cause_trouble():
    # One site has no events, and nobody in another is censored.
    site = np.where(~DATA["event"] & (DATA["x"] < -1), "SECRET-quiet", DATA["site"])
    site = np.where(DATA["event"] & (DATA["x"] > 1), "SECRET-busy", site)
    censoring = sr.CoxCensoring({"site": site}, strata=DATA["site"])
    html = Page(evaluate(folds=site, cluster=site, censoring=censoring)).html
    assert "left out for lack of cases" in html
    assert "SECRET" not in html


def test_the_page_holds_no_subjects_and_no_other_columns(page):
    assert not re.search("SECRET|patient|site", page.html)
    for column in ("x", "risk", "time"):
        assert not any(f"{abs(value):.9f}"[:-1] in page.html for value in DATA[column])
    steps = json.loads(page["steps"])[0][0]
    assert len(steps["thresholds"]) <= 300 // 5 + 2  # With the cutoff of each horizon.


def test_the_page_needs_nothing_else(page):
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    links = {value for name, value in page.attributes if name in ("href", "src")}
    assert links <= {f"#{each}" for each in ids}
    assert not re.search(r"https?:|@import|url\([^#]", page.html)


def test_the_largest_report_fits_in_an_email(monkeypatch):
    # Past a few hundred subjects, the page's curves and thresholds are at their bounds.
    monkeypatch.setattr(thresholds, "_CUTOFF_WORK", 0)
    frame, rng = cohort(3_000), np.random.default_rng(1)
    risks = {f"score {k}": frame["risk"] ** rng.uniform(0.5, 2, 3_000) for k in range(8)}
    grid = np.linspace(0.3, 2, 6)
    models = {n: sr.Curves(grid, survival=(1 - p[:, None]) ** grid) for n, p in risks.items()}
    page = Page(evaluate(frame, scores=[], risks=models, times=grid, by="site"), drawn=True)
    assert len(page.html.encode()) < 1_600_000  # Leaves room for landmarks.
    assert "correction for that is left out" in page["cutoffs"]
    assert "was not corrected" in page["methods"]
    assert "Difference from score 0" in page["summary"]


def test_the_headline_says_whether_the_lead_is_clear():
    close = DATA | {"close": DATA["x"] + 0.05 * DATA["weight"]}
    assert "x has the highest AUC" in Page(evaluate(scores=["weight", "x"]))["answer"]
    level = Page(evaluate(close, scores=["close", "x"]))["answer"]
    assert "The data cannot tell whether it differs" in level
    assert "highest" not in level


def test_methods_says_and_cites_what_was_done(report):
    paragraph, _, *references = report.methods().splitlines()
    for phrase in ("at 0.5 and 1 year", "except for albumin", "Kaplan–Meier", sr.__version__):
        assert phrase in paragraph
    assert not re.search(r"99 years|fold|cluster|competing|left out", paragraph)
    cited = dict.fromkeys(", ".join(re.findall(r"\[([\d, ]+)\]", paragraph)).split(", "))
    assert [f"[{each}]" for each in cited] == [each.split()[0] for each in references]
    assert "Vickers" in report.methods()
    assert "Vickers" not in evaluate().methods()
    assert not re.search("Youden|Brier|interval", evaluate(times=99, risks="risk").methods())


def test_methods_describes_the_default_and_only_what_gave_a_result(report, page):
    for phrase in ("7 groups of the score", "survroc's own", "Murray S", "Biom J. 2013", "x at −"):
        assert phrase in report.methods()
    marginal = sr.auc(Y, DATA["x"], 1, censoring=sr.KaplanMeier())
    assert f"Kaplan–Meier weights, the AUC is {float(marginal):.3f}" in page["answer"]
    complete = evaluate(DATA | {"event": np.ones(300, bool)}, omit="cutoffs")
    assert "Nobody was censored" in complete.methods()
    assert not re.search("a test found|Murray|weights conditional", complete.methods())
    assert "plain Kaplan–Meier" not in Page(complete).html
    codes = {"event": "cause", "event_value": "relapse", "censored_value": "alive"}
    competing = evaluate(**codes, controls="event_free", omit="cutoffs").methods()
    assert re.search("affects only the AUC.*Wolbers' form", competing)


def test_omitted_sections_take_their_sentences_with_them():
    omit = ["cutoffs", "Risk groups", "calibration", "roc", "over_time", "checks", "cohort"]
    page = Page(evaluate(risks="risk", omit=omit))
    assert {"summary", "methods"} == set(re.findall(r'href="#([a-z-]+)"', page.html))
    assert not re.search("Youden|tertile|log-rank|Brier|Vickers|calibration", page["methods"])


def test_a_flag_of_censoring_is_queried_and_the_event_is_named():
    frame = DATA | {"CNSR": 1 - DATA["event"]}
    with pytest.raises(ValueError, match="not clear which code is the event"):
        evaluate(frame, event="CNSR")
    report = evaluate(frame, event="CNSR", event_value=0, omit="cutoffs")
    assert float(report.auc) == float(sr.auc(Y, DATA["x"], 1))
    assert "The event is where CNSR = 0." in Page(report)["answer"]


def test_whole_years_read_as_years():
    page = Page(gbsg(times=[3 * 365.25], omit="cutoffs"))
    assert "At 3 years, nodes" in page["answer"]
    assert "1095.75" not in " ".join(page[key] for key in page._parts if key != "script")


def test_causes_go_by_the_users_names():
    frame = DATA | {"code": np.select([DATA["cause"] == "relapse", DATA["event"]], [2, 1])}
    codes = {"event": "code", "event_value": 2, "censored_value": 0}
    named = evaluate(frame, causes={2: "death", "1": "transplant"}, **codes).methods()
    assert "was death, with transplant competing" in named
    assert "subjects with the event coded 2" in evaluate(frame, **codes).methods()
    with pytest.raises(ValueError, match="`causes` names 3, but the events have the codes"):
        evaluate(frame, causes={3: "death"}, **codes)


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
        ({"event": "cause", "event_value": "gone"}, ValueError, "`event_value` is 'gone'"),
        ({"event_value": True, "censored_value": 7}, ValueError, "`censored_value` is 7"),
        ({"risks": "risk", "times": [1, 2]}, ValueError, "Say which"),
        ({"risks": {"risk": 2}}, ValueError, "Add that to `times`"),
        ({"risks": "x"}, ValueError, "out-of-range"),
        ({"risks": "risk", "lower_is_worse": "risk"}, ValueError, "1 minus"),
        ({"lower_is_worse": "albumin"}, ValueError, "`lower_is_worse` must be one of"),
        ({"times": range(1, 14)}, ValueError, "limit of 12"),
        ({"cuts": {"x": "best"}}, ValueError, "`cuts` are numbers"),
        ({"omit": "cutofs"}, ValueError, "can be left out are cohort, roc"),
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
    assert low <= float(wording.exact(thresholds.roundest(low, high)).replace("−", "-")) < high


def test_round_thresholds():
    cases = {(3, 4): 3, (0.4712, 0.5231): 0.5, (63.2, 66.9): 65, (-1.2371, -1.2208): -1.23}
    assert {ends: thresholds.roundest(*ends) for ends in cases} == cases


@pytest.mark.parametrize(
    ("name", "start"), [("a.SVG", b"<?xml"), ("a.pdf", b"%PDF"), ("a.png", b"\x89PNG")]
)
def test_figures(report, name, start):
    figure = plots.figure_of(report.auc.plot)
    assert plots.to_bytes(figure, plots.format_of(name)).startswith(start)
    with pytest.raises(ValueError, match="must end in"):
        plots.format_of("a.gif")


def test_ordered_labels_are_a_score_as_they_are_for_auc():
    stage = pd.cut(pd.Series(DATA["x"]), 3, labels=["low", "medium", "high"])
    report = evaluate(DATA | {"x": stage}, omit=["cutoffs", "risk-groups", "over-time"])
    assert float(report.auc) == float(sr.auc(Y, stage, 1))
