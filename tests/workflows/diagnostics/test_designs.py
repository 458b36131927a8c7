"""`diagnose` with groups, landmarks, strata and delayed entry."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import survroc as sr

TIMES = [2.0, 5.0]
TABLES = ("horizons", "influence", "censoring_fit", "dependence", "weighting")
DEPENDS = "censoring_depends_on_score"


def draw(n, *, on_score=0.0, on_other=0.0, on_site=0.0, entry=None, seed=0):
    """The first three are effects on censoring. `entry` gives entry times from the score."""
    rng = np.random.default_rng(seed)
    (score, other), site = rng.normal(size=(2, n)), rng.choice(["north", "south"], n)
    start = np.zeros(n) if entry is None else entry(score, rng)
    event = rng.exponential(8 * np.exp(-score - other / 2))
    hazard = np.exp(on_score * score + on_other * other + on_site * (site == "north")) / 8
    censoring = start + rng.exponential(1 / hazard)
    columns = {"time": np.minimum(event, censoring), "event": event <= censoring, "entry": start}
    frame = pd.DataFrame(columns | {"score": score, "other": other, "site": site})
    return frame[start < event].reset_index(drop=True)


def unrelated(score, rng):
    return rng.exponential(size=len(score)) * (rng.random(len(score)) < 0.7)


def late(frame):
    return sr.Surv.right(frame.time, frame.event, frame.entry)


def codes(result):
    return [each.code for each in result.findings]


def test_each_group_and_landmark_is_diagnosed_as_on_its_own():
    d = draw(600)
    y, landmarks = sr.Surv.right(d.time, d.event), sr.Landmarks([0, 1.5])
    whole = sr.diagnose(y, d.score, TIMES, by=d.site, landmarks=landmarks, groups=d.other > 0)
    for site in "north", "south":
        for start in landmarks.at:
            own = d[(d.site == site) & (d.time > start)]
            y = sr.Surv.right(own.time - start, own.event)
            alone = sr.diagnose(y, own.score, TIMES, groups=own.other > 0)
            for name in TABLES:
                label = "subgroup" if name == "censoring_fit" else "group"
                frame, expected = (
                    getattr(each, name).to_frame("pandas") for each in (whole, alone)
                )
                frame = frame[(frame[label] == site) & (frame.landmark == start)]
                if name == "influence":
                    expected["row"] = own.index[expected["row"]]
                same = expected.columns.difference(["lower", "upper", "verdict"])
                pd.testing.assert_frame_equal(frame.reset_index(drop=True)[same], expected[same])


def test_findings_say_in_which_group_and_from_which_landmark():
    d = draw(1500)
    y, miscoded = sr.Surv.right(d.time, d.event), np.where(d.site == "south", -d.score, d.score)
    result = sr.diagnose(y, miscoded, 2, by=d.site, landmarks=sr.Landmarks([1, 1000]))
    assert {(each.code, each.group, each.landmark) for each in result.findings} == {
        ("reversed_score", "south", 1),
        ("few_cases", "north", 1000),
        ("few_cases", "south", 1000),
    }
    assert "In group 'south', from landmark 1: 'score' ranks" in " ".join(map(str, result.findings))
    assert result.horizons.verdict.tolist() == ["passed", "few_cases"] * 2
    result.plot(Figure()).savefig(io.BytesIO(), dpi=30)


def test_a_censoring_model_that_fails_in_one_group_spares_the_others():
    d, time = draw(400), np.arange(1.0, 201) / 50
    y = sr.Surv.right([*d.time, *time], [*d.event, *np.arange(1, 201) % 2])
    by = ["sound"] * 400 + ["failing"] * 200
    result = sr.diagnose(y, [*d.score, *-time], 2, by=by, censoring=sr.CoxCensoring())
    assert [(each.code, each.group) for each in result.findings] == [("undefined", "failing")]
    assert set(result.weighting.group) == {"sound"}


def test_within_allows_for_censoring_that_differs_by_stratum():
    d = draw(1500, on_site=1.2)
    y = sr.Surv.right(d.time, d.event)
    assert codes(sr.diagnose(y, d.score, 3, groups=d.site)) == ["censoring_misfit"]
    result = sr.diagnose(y, d.score, 3, groups=d.site, within=d.site)
    assert result.findings == ()
    assert result.weighting.auc == pytest.approx(sr.auc(y, d.score, 3, within=d.site).estimate[0])


def test_a_sound_cohort_with_delayed_entry_has_no_finding():
    d = draw(2000, on_score=0.6, entry=unrelated)
    result = sr.diagnose(late(d), d.score, TIMES, groups=d.site)
    assert result.findings == ()
    assert result.horizons.smallest_g.min() > 0.05
    assert DEPENDS in codes(sr.diagnose(late(d), d.score, TIMES, censoring=sr.KaplanMeier()))
    result.plot(Figure()).savefig(io.BytesIO(), dpi=30)


def test_with_delayed_entry_other_scores_and_named_groups_are_checked():
    d = draw(2000, on_other=0.6, on_site=1, entry=unrelated)
    result = sr.diagnose(late(d), d[["score", "other"]], 3, groups=d.site)
    assert [each.code for each in result.findings] == ["censoring_misfit"]
    assert "allowed for" in result.other_scores.verdict[0].replace("_", " ")
    plain = sr.diagnose(late(d), d[["score", "other"]], 3, censoring=sr.KaplanMeier())
    assert (DEPENDS, "score") in {(each.code, each.score) for each in plain.findings}
    stratified = sr.diagnose(late(d), d.score, 3, groups=d.site, censoring=sr.ByScore(d.site))
    assert stratified.findings == ()


@pytest.mark.parametrize("stratified", [False, True])
def test_with_delayed_entry_the_tests_match_direct_sums_over_risk_sets(stratified):
    d = draw(200, on_score=0.6, entry=unrelated)
    model = sr.KaplanMeier(d.site if stratified else None)
    result = sr.diagnose(late(d), d.score, 5, censoring=model, groups=d.other > 0)
    time, entry, x = d.time.to_numpy(), d.entry.to_numpy(), stats.zscore(stats.rankdata(d.score))
    alike = np.equal.outer(*[d.site.to_numpy()] * 2) | (not stratified)
    at_exit = alike & (entry < time[:, None]) & (time[:, None] <= time)
    at_entry = alike & (entry <= entry[:, None]) & (entry[:, None] < time)
    censored, enters = ~d.event.to_numpy() & (time <= 5), (entry > 0) & (entry <= 5)
    table = result.dependence
    assert table.process.tolist() == ["censoring", "entry", "late_entry"]
    betas = table.log_hazard_ratio / [1, 1, x[entry > 0].std()]
    sets = (at_exit, censored), (at_entry, enters), (at_entry & (entry > 0), enters)
    for beta, (at_risk, fails) in zip(betas, sets, strict=True):
        risk = at_risk[fails] * np.exp(beta * x)
        assert np.sum(x[fails] - risk @ x / risk.sum(axis=1)) == pytest.approx(0, abs=1e-6)

    expected = (at_exit[censored] / at_exit[censored].sum(axis=1, keepdims=True)).sum(axis=0)
    predicted = result.censoring_fit.predicted[result.censoring_fit.group == "True"]
    assert predicted.item() == pytest.approx(expected[d.other > 0].mean())
    before_an_entry = (alike & (entry >= time[:, None]) & (entry <= 5)).any(axis=1) & d.event
    assert result.horizons.smallest_risk_set.item() == at_exit[before_an_entry].sum(axis=1).min()


@pytest.mark.parametrize(
    "entry",
    [
        lambda score, rng: unrelated(score, rng) * np.exp(0.6 * score),
        lambda score, rng: 2 * unrelated(score, rng) * (score + rng.normal(size=len(score)) > 0),
    ],
    ids=["how late", "who is late"],
)
def test_entry_that_depends_on_the_score_is_found(entry):
    d = draw(4000, entry=entry)
    assert sr.diagnose(late(d), d.score, TIMES).findings == ()  # The default allows for it.
    (found,) = sr.diagnose(late(d), d.score, TIMES, censoring=sr.KaplanMeier()).findings
    assert (found.code, found.score, found.serious) == ("entry_depends_on_score", "score", True)


def with_early_entrants(exits):
    """These few are there from time 0, and everyone else enters after time 1."""
    d = draw(1500, entry=lambda score, rng: 1 + rng.random(len(score)))
    early = {"time": exits, "event": True, "entry": 0.0, "score": 1.0, "site": "north"}
    return pd.concat([pd.DataFrame(early), d], ignore_index=True)


def test_thin_early_risk_sets_are_found_and_a_landmark_clears_them():
    d = with_early_entrants([0.4321, 3, 4])
    result = sr.diagnose(late(d), d.score, 5)
    (found,) = [each for each in result.findings if each.code == "thin_risk_sets"]
    assert found.serious
    assert "as few as 3 at risk, and under 10 until 0.44" in found.message
    assert sr.diagnose(late(d), d.score, 3, landmarks=sr.Landmarks(2)).findings == ()


def test_a_gap_is_reported():
    d = with_early_entrants([0.3, 0.5])
    result = sr.diagnose(late(d), d.score, [0.4, 3, 5])
    (found,) = [each for each in result.findings if each.code == "gap"]
    assert (found.times, found.serious) == ((3, 5), True)
    assert result.horizons.verdict[1:].tolist() == ["gap", "gap"]
    assert np.isnan(result.weighting.auc[1:]).all()


def test_the_end_of_a_start_stop_row_is_no_censoring():
    d = draw(1000)
    # High scores are seen again sooner.
    visit = np.exp(-d.score).clip(0.1, 3)
    split = d.time > visit
    first = d.assign(time=np.minimum(d.time, visit), event=d.event & ~split)
    rows = pd.concat([first, d.assign(entry=visit)[split]]).reset_index(names="id")
    result = sr.diagnose(late(rows), rows.score, 2, cluster=rows.id, cases=sr.Incident())
    assert result.findings == ()
    assert result.horizons.n_censored.item() == np.sum(~d.event & (d.time <= 2))
