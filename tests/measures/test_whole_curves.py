"""Antolini's C, the counts of pairs and D-calibration, against literal sums."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import survroc as sr
from tests.reference import brute, cohorts, models
from tests.reference.samples import assert_close, assert_same, draw, outcome

IN_R = Path(__file__).parents[1] / "api" / "groups_in_r" / "frozen.json"
GRID = np.array([0.5, 1, 2, 3, 4.5, 6])


def crossing(s, interpolate="step", grid=GRID):
    risk = 1 - np.exp(-s.a[:, None] * (grid / 3) ** (2 * s.b[:, None]))
    return sr.Curves(times=grid, risk=risk, interpolate=interpolate)


def with_entry(s, late):
    entry = np.floor(2 * s.time * s.b) / 2 * (s.weight > 1.5) * late
    if 2 in s.status:
        return entry, sr.Surv.competing(s.time, s.status, cause=1, entry=entry)
    return entry, sr.Surv.right(s.time, s.status, entry)


def literal_pairs(s, curves, w, entry=0, within=0, tau=6):
    """The weight of the concordant, discordant and tied pairs."""
    found, within = np.zeros(3), np.broadcast_to(within, len(s))
    for i in np.flatnonzero((s.status == 1) & (s.time <= tau)):
        u = s.time[i]
        outlasts = (entry < u) & ((s.time > u) | ((s.time == u) & (s.status == 0)))
        partner = (outlasts | ((s.time <= u) & (s.status == 2))) & (within == within[i])
        risk = curves.risk_at(u)[:, 0]
        found += np.array([risk[i] > risk, risk[i] < risk, risk[i] == risk]) @ (w[i] * w * partner)
    return found


def literal_antolini(*args, **options):
    pairs = literal_pairs(*args, **options)
    return pairs @ [1, 0, 0.5] / pairs.sum()


def counts(result):
    pairs = result.pairs()
    return np.array([pairs.concordant, pairs.discordant, pairs.tied])


@pytest.mark.parametrize("interpolate", ["step", "linear"])
@pytest.mark.parametrize("design", ["", "competing", "late", "within", "competing late within"])
@pytest.mark.parametrize("tied", [False, True])
def test_antolini_and_its_error(interpolate, design, tied, monkeypatch):
    monkeypatch.setattr("survroc._measures.antolini._LEAST_STEPS", 7)
    monkeypatch.setattr("survroc._measures.antolini._VALUES_AT_ONCE", 1)
    s = draw(36, 1, tied=tied, competing="competing" in design)
    curves, (entry, surv) = crossing(s, interpolate), with_entry(s, "late" in design)
    within = s.site if "within" in design else None
    result = sr.concordance(surv, curves, method="antolini", weights=s.weight, within=within)

    def literal(w):
        return literal_antolini(s, curves, w, entry, 0 if within is None else within)

    assert_close(float(result), literal(s.weight))
    assert_close(result.se.item(), brute.standard_error(brute.influence(literal, s.weight)), 1e-8)
    expected = literal_pairs(s, curves, np.ones(36), entry, 0 if within is None else within)
    assert_close(counts(result), expected, 0)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(8, 80), st.booleans(), st.booleans(), st.booleans())
def test_curves_that_keep_their_order_give_harrells_c(seed, n, tied, competing, late):
    s = draw(n, seed, tied=tied, competing=competing)
    if 1 not in s.status:
        return
    curves = sr.Curves(times=np.r_[0, GRID], risk=s.a[:, None] * np.linspace(0.1, 1, 7))
    options = {"tau": 5, "folds": s.site, "cluster": np.arange(n) % 7, "weights": s.weight}
    surv = with_entry(s, late)[1]
    antolini = sr.concordance(surv, curves, method="antolini", **options)
    harrell = sr.concordance(surv, s.a, method="harrell", **options)
    assert_close(antolini.estimate, harrell.estimate)
    assert_close(antolini.se, harrell.se, 1e-8)
    assert_close(counts(antolini), counts(harrell), 0)


@pytest.mark.parametrize("competing", [False, True])
def test_a_cox_models_lazy_curves_give_what_their_matrix_gives(competing):
    train, s = draw(150, 2, competing=competing), draw(700, 3, competing=competing)
    # Few distinct subjects, so that ties must survive being read in blocks.
    columns = [{"a": each.a.round(1), "stage": each.stage} for each in (train, s)]
    lazy = sr.CoxPH().fit(train.surv, columns[0]).predict_curves(columns[1])
    both = {"lazy": lazy, "matrix": sr.Curves(times=lazy.times, risk=lazy.risk)}
    for options in [{}] + [{"landmarks": sr.Landmarks([0.5, 2])}] * (not competing):
        result = sr.concordance(s.surv, both, method="antolini", **options)
        assert_close(result.estimate[::2], result.estimate[1::2])
        assert_close(result.se[::2], result.se[1::2])
        shares = sr.d_calibration(s.surv, both, **options).estimate.reshape(-1, 2, 10)
        assert_close(shares[:, 0], shares[:, 1])


def test_antolini_at_a_landmark_compares_the_risks_from_then():
    s = draw(120, 4)
    curves = crossing(s)
    result = sr.concordance(
        s.surv, curves, method="antolini", landmarks=sr.Landmarks([1]), by=s.site
    )
    rows = (s.time > 1) & (s.site == "south")
    own, survival = s[rows], curves.survival[rows]
    onwards = sr.Curves(times=GRID[1:] - 1, survival=survival[:, 1:] / survival[:, 1:2])
    alone = sr.concordance(outcome(own.time - 1, own.status), onwards, method="antolini")
    assert result.times.tolist() == [5]
    assert_close([result.estimate[1], result.se[1]], [alone.estimate[0], alone.se[0]])


def test_antolini_contrasts_bootstrap_pooling_and_pickles():
    s = draw(200, 5)
    scores = {"curves": crossing(s), "b": s.b}
    result = sr.concordance(s.surv, scores, method="antolini")
    assert_close(
        result.estimate[1], sr.concordance(s.surv, s.b, tau=6, method="harrell").estimate[0]
    )
    resampled = sr.concordance(s.surv, scores, method="antolini", inference=sr.Bootstrap(200))
    np.testing.assert_allclose(resampled.contrasts().se, result.contrasts().se, rtol=0.15)
    assert_same(sr.pool_imputations([result, result]), result)
    assert_close(counts(pickle.loads(pickle.dumps(result))), counts(result))


def test_antolini_says_when_it_cannot_see_the_events():
    s = draw(200, 6)
    late = sr.concordance(s.surv, crossing(s, grid=GRID[3:]), method="antolini")
    assert "while their predicted risk is 0" in late.note.item()
    past = sr.concordance(s.surv, crossing(s), method="antolini", tau=7)
    assert "curves end" in past.note.item()
    with pytest.raises(ValueError, match="must hold `Curves`"):
        sr.concordance(s.surv, s.a, method="antolini")
    with pytest.raises(ValueError, match="Antolini's C uses no `censoring`"):
        sr.concordance(s.surv, crossing(s), method="antolini", censoring=sr.ByScore())


def test_pairs_are_those_of_r():
    frozen, d, m = (
        json.loads(IN_R.read_text())["pairs"],
        cohorts.load("gbsg"),
        sr.load_dataset("myeloma"),
    )
    y = outcome(d["time"], d["status"])
    found = {
        "plain": sr.concordance(y, d["nodes"], method="harrell"),
        "within": sr.concordance(y, d["nodes"], method="harrell", within=d["grade"]),
        "tau": sr.concordance(y, d["nodes"], tau=1000),
        "entry": sr.concordance(sr.Surv.right(m["futime"], m["death"], m["entry"]), m["year"]),
    }
    assert {name: counts(each).tolist() for name, each in found.items()} == frozen


def test_pairs_are_those_of_scikit_survival():
    metrics, s = pytest.importorskip("sksurv.metrics"), draw(200, 7, tied=True)
    theirs = metrics.concordance_index_censored(s.status == 1, s.time, s.a)
    assert counts(sr.concordance(s.surv, s.a, method="harrell")).tolist() == list(theirs[1:4])


# D-calibration


def evenly(low, high, bins=5):
    """The share in each bin of a value that is uniform between these."""
    if high == low:
        return np.arange(bins) == max(np.ceil(low * bins) - 1, 0)
    return np.diff(np.clip(np.arange(bins + 1) / bins, low, high)) / (high - low)


def literal_spread(curves, i, time, event, start=0):
    grid, survival = np.r_[0, GRID], np.r_[1, curves.survival[i]]

    def risk(t):
        if curves.interpolate == "linear":
            at = curves.risk_at([start, t])[i]
            return (at[1] - at[0]) / (1 - at[0])
        at = np.exp(np.interp([start, t], grid, np.log(survival)))
        return max(1 - at[1] / at[0], 0)

    event, time, start = event and time <= 6, min(time, 6), min(start, 6)
    low = high = own = risk(time)
    if curves.interpolate == "step":
        low, high = risk(grid[grid < time].max()), risk(grid[grid >= time].min())
    chance = 1 if event else (high - own) / (1 - own)
    return chance * evenly(low, high) + (1 - chance) * evenly(high, 1)


@pytest.mark.parametrize("interpolate", ["step", "linear"])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("tied", [False, True])
def test_the_histogram_its_errors_and_its_test(interpolate, late, tied):
    s = draw(60, 8, tied=tied)
    curves, (entry, surv) = crossing(s, interpolate), with_entry(s, late)
    result = sr.d_calibration(surv, curves, bins=5, weights=s.weight)
    each = np.array(
        [literal_spread(curves, i, s.time[i], s.status[i], entry[i]) for i in range(60)]
    )

    def literal(w):
        return np.average(each, axis=0, weights=w * (entry < 6))

    influence = brute.influence(literal, s.weight)
    assert_close(result.estimate, literal(s.weight))
    assert_close(result.se, brute.standard_error(influence), 1e-8)
    squares, roots = (
        np.square(result.estimate - 0.2).sum(),
        np.linalg.eigvalsh(np.cov(influence.T) / 60),
    )
    scale = np.square(roots).sum() / roots.sum()
    assert_close(result.p_value, stats.chi2.sf(squares / scale, roots.sum() / scale), 1e-7)


@pytest.mark.parametrize("model", [models.by_score, *models.FITTED, *models.HELD_FIXED])
@pytest.mark.usefixtures("uncorrected")
def test_the_histogram_under_competing_risks_and_censoring_weights(model):
    s = draw(44, 0, competing=True)
    curves = sr.Curves(times=GRID, risk=s.a[:, None] * GRID / 6)
    censoring, fit = model(s, s.weight, [6])
    result = sr.d_calibration(s.surv, curves, bins=5, tau=6, censoring=censoring, weights=s.weight)
    event = (s.status == 1) & (s.time <= 6)
    time = np.where(event, s.time, 6)
    each = np.array([literal_spread(curves, i, time[i], event[i]) for i in range(44)])

    def literal(w):
        return np.average(each, axis=0, weights=sum(brute.ipcw(s.time, s.status, w, fit(w), 6)))

    assert_close(result.estimate, literal(s.weight))
    assert_close(result.se, brute.standard_error(brute.influence(literal, s.weight)), 1e-7)


def test_without_censoring_it_is_pearsons_test():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 3)
    time = rng.uniform(size=3000)
    curves = sr.Curves(times=grid, risk=np.tile(grid, (3000, 1)), interpolate="linear")
    result = sr.d_calibration(sr.Surv.right(time, np.ones(3000)), curves)
    pearson = stats.chisquare(np.histogram(time, 10, (0, 1))[0])
    assert_close([result.test.statistic, result.test.p_value_haider], list(pearson))
    assert result.p_value == pytest.approx(pearson.pvalue, abs=0.01)


def test_right_curves_pass_on_a_coarse_grid_and_wrong_ones_fail():
    rng = np.random.default_rng(1)
    rate, grid = np.exp(rng.normal(size=20_000)) / 8, np.arange(1.0, 6)
    event, censored = rng.exponential(1 / rate), rng.exponential(1 / np.sqrt(rate))
    y = sr.Surv.right(np.minimum(event, censored), event <= censored)
    curves = {
        name: sr.Curves(times=grid, survival=np.exp(-factor * rate[:, None] * grid))
        for name, factor in {"right": 1, "too low": 0.9}.items()
    }
    result = sr.d_calibration(y, curves)
    assert result.p_value[0] > 0.05
    assert result.p_value[1] < 1e-6
    assert result.estimate[10] > result.estimate[0]
    ax = result.plot()
    assert ax.get_legend().get_texts()[1].get_text() == "too low: p < 0.001"
    assert_close(sr.pool_imputations([result, result]).p_value, result.p_value)


def test_d_calibration_by_group_and_landmark():
    s = draw(200, 9)
    curves = crossing(s)
    result = sr.d_calibration(s.surv, curves, by=s.site, landmarks=sr.Landmarks([0, 1]))
    rows = (s.time > 1) & (s.site == "south")
    own, survival = s[rows], curves.survival[rows]
    onwards = sr.Curves(times=GRID[2:] - 1, survival=survival[:, 2:] / survival[:, 1:2])
    alone = sr.d_calibration(outcome(own.time - 1, own.status), onwards)
    assert_close(result.upper[-10:], alone.upper)
    assert_close(result.p_value[-1], alone.p_value)
    resampled = sr.d_calibration(s.surv, curves, inference=sr.Bootstrap(300))
    assert np.log(resampled.p_value) == pytest.approx(
        np.log(sr.d_calibration(s.surv, curves).p_value), rel=0.25
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"curves": draw(50).a}, "must be `Curves`"),
        ({"within": draw(50).site}, "no meaning"),
        ({"bins": 1}, "`bins`"),
        ({"bins": 101}, "past the limit"),
        ({"cases": sr.Incident()}, "incident"),
    ],
)
def test_d_calibration_refusals(changes, message):
    s = draw(50)
    with pytest.raises(ValueError, match=message):
        sr.d_calibration(**{"surv": s.surv, "curves": crossing(s)} | changes)
