"""Notes, advice and labels stay true on every route to a figure."""

import numpy as np
import polars as pl
import pytest

import survroc as sr
from survroc._base.messages import by_code
from tests.cli.test_cli import refusal, succeed
from tests.hazards.test_split_groups import leaving

GBSG = sr.load_dataset("gbsg")
NODES, DAYS, STATUS = (np.asarray(GBSG[name]) for name in ("nodes", "rfstime", "status"))
FOLLOWED = sr.Surv(DAYS, STATUS)
# Nobody with more than 12 nodes is followed past the first year.
LOST = (NODES > 12) & (DAYS > 365)
CUT_SHORT = sr.Surv(np.where(LOST, 365, DAYS), STATUS * ~LOST)
RISKS = {
    "size": 0.4 + np.asarray(GBSG["size"]) / 300,
    "nodes": 1 - np.exp(-0.45 * np.exp(0.07 * NODES)).clip(0.01),
}
RNG = np.random.default_rng(1)
X = RNG.normal(size=(200, 2))
ONSET, END = RNG.exponential(5 / np.exp(X[:, 0])), RNG.uniform(1, 14, 200)
TIME, EVENT = np.minimum(ONSET, END), ONSET <= END
Y = sr.Surv(TIME, EVENT)


@pytest.fixture
def _cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {"id": [f"p{i}" for i in range(200)], "t": TIME, "e": EVENT * 1, "x": X[:, 1]}
    pl.DataFrame(columns | {"s": np.exp(-np.exp(X[:, 0]) * 0.6)}).write_csv("f.csv")


@pytest.mark.parametrize(("typed", "other"), [("--survival", "--risk"), ("--risk", "--survival")])
@pytest.mark.parametrize("value", ["s", "s,s,s", "s=3"])
@pytest.mark.usefixtures("_cohort")
def test_advice_names_the_option_that_was_typed(typed, other, value):
    message = refusal(f"brier f.csv --time t --event e {typed} {value} --at 2,3")
    assert typed in message
    assert other not in message


def cross_validated(y, repeats=2):
    return sr.cross_validate(sr.CoxPH(), NODES[:, None], y, 1826, repeats=repeats)


ROUTES = {
    "later risk": lambda y: sr.reclassification(y, RISKS, 1826, cuts=0.66),
    "first risk": lambda y: sr.reclassification(y, dict(reversed(RISKS.items())), 1826),
    "meta-analysis": lambda y: sr.auc(y, NODES, 1826, by=GBSG["meno"]).meta_analysis(),
    "one repeat": lambda y: cross_validated(y, repeats=1),
    "repeats": lambda y: cross_validated(y).out_of_fold,
    "concordance": lambda y: sr.concordance(y, NODES, tau=1826),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_tail_that_is_never_followed_is_noted(route):
    assert all("nobody in the highest" in note for note in ROUTES[route](CUT_SHORT).note.flat)
    assert not any("nobody in the" in note for note in ROUTES[route](FOLLOWED).note.flat)


def test_a_pair_has_the_same_notes_in_either_order():
    one, other = (ROUTES[name](CUT_SHORT).note[0] for name in ("later risk", "first risk"))
    assert by_code(one).keys() == by_code(other).keys()


@pytest.mark.parametrize("rule", ["harrell", ".632+"])
def test_each_optimism_is_named(rule):
    options = {"repeats": 1, "bootstrap": sr.Bootstrap(5), "correction": rule}
    found = sr.cross_validate(sr.CoxPH(), X, Y, 3, **options)
    apparent = found.apparent.estimate
    assert found.optimism == pytest.approx(apparent - found.estimate)
    assert found.bootstrap_optimism == pytest.approx(apparent - found.corrected.estimate)
    assert "bootstrap_optimism is apparent minus corrected" in str(found)
    page = found.report().to_html()
    assert "Cross-validation optimism" in page
    assert "Bootstrap optimism" in page


@pytest.mark.parametrize("horizon", [TIME.max(), 15])
def test_calibration_over_follow_up_needs_no_controls(horizon):
    grid = np.linspace(0.01, 15, 1500)
    curves = sr.Curves.from_baseline(X[:, 0], grid, np.exp(-grid / 10))
    found = sr.calibration(Y, curves, horizon).over_follow_up()
    ratio = EVENT.sum() / (np.exp(X[:, 0]) * TIME / 10).sum()
    slope = np.log(sr.CoxPH().fit(X[:, :1], Y).hazard_ratios.item())
    assert found.estimate == pytest.approx([ratio, slope], rel=1e-3)
    assert not any(found.note)
    assert (found.se > 0).all()


@pytest.mark.usefixtures("_cohort")
def test_a_scan_says_where_covariates_belong():
    markers = {"id": [f"p{i}" for i in range(200)], "gene": X[:, 0], "z": X[:, 1]}
    pl.DataFrame(markers).write_csv("markers.csv")
    scan = "scan f.csv markers.csv --time t --event e --id id --measure hazard-ratio --adjust"
    assert "Covariates for --adjust belong in the first file" in refusal(f"{scan} z")
    assert "Did you mean 'x'?" in refusal(f"{scan} xx")
    succeed(f"{scan} x")


def methods(y, scores, horizon):
    table = {"t": y.time, "e": y.event, **scores}
    options = {"time": "t", "event": "e", "scores": list(scores), "times": horizon}
    return " ".join(sr.evaluate(pl.DataFrame(table), **options, omit=["cutoffs"]).methods().split())


def test_methods_speak_of_weights_only_where_someone_is_censored():
    assert "allow for estimating the weights" in methods(Y, {"x": X[:, 0]}, 3)
    text = methods(sr.Surv(ONSET, ONSET > 0), {"x": X[:, 0]}, 3)
    assert "Standard errors came from influence functions; 95%" in text


def test_methods_give_split_groups_a_sentence_of_their_own():
    y, _, scores = leaving(1500)
    text = methods(y, scores, 4)
    assert text.count("also split") == 1
    assert ". Censoring was found to depend on 'true' (p < 0.01), so the groups of 'noisy'" in text
