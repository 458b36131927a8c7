"""`risk_groups` against R, against literal sums, and as users call it."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import survroc as sr
from survroc._hazards.group_tests import log_rank_at_each_cut, p_of_maximum
from survroc._inference.distributions import pooled_test
from survroc._results.plots import to_bytes
from tests.reference import brute, cohorts, models
from tests.reference.samples import assert_close, assert_same, draw, outcome
from validity.settings import CENSORING, DEPENDENT, INDEPENDENT

FROZEN = json.loads((Path(__file__).parent / "groups_in_r" / "frozen.json").read_text())

MAXSTAT = json.loads((Path(__file__).parent / "groups_in_r" / "maxstat.json").read_text())


def as_in_r(name):
    # In mgus2 and myeloma, censoring follows the score, so the default is not R's.
    plain = {"censoring": sr.KaplanMeier()}
    if name.startswith("entry"):
        d = sr.load_dataset("myeloma")
        y = sr.Surv.right(d["futime"], d["death"], d["entry"])
        within = d["id"] % 3 if name == "entry_within" else None
        return sr.risk_groups(y, d["year"], [365, 1826], cuts=[75, 85], within=within, **plain)
    if name.startswith("competing"):
        d = cohorts.load("mgus2")
        within = d["sex"] if name == "competing_within" else None
        y = outcome(d["time"], d["status"])
        return sr.risk_groups(y, d["mspike"], [60, 240], cuts=[1, 1.5], within=within, **plain)
    d = cohorts.load("gbsg")
    options = {"within": d["grade"], "weights": d["weight"], "cluster": d["pid"] % 90}
    own = {name: options[name]} if name in options else {}
    y = outcome(d["time"], d["status"])
    return sr.risk_groups(y, d["nodes"], [730, 1826], cuts=[3, 9], **own)


@pytest.mark.parametrize("name", [name for name in FROZEN if name != "pairs"])
def test_agrees_with_survival_and_cmprsk(name):
    result = as_in_r(name)
    ratios, n = result.hazard_ratios, result.to_frame()["n"].to_numpy()[::2, None]
    found = {
        "risk": result.estimate,
        "se": result.se * np.sqrt((n - 1) / n),
        "at_risk": result.n_at_risk,
        "ratios": np.c_[ratios.estimate, ratios.lower, ratios.upper],
        "p": ratios.p_value,
        "statistic": result.test.statistic,
    }
    for key, expected in FROZEN[name].items():
        assert_close(found[key], expected, 1e-7, key)


def test_several_statistics_pool_as_in_mitml():
    statistic, p = pooled_test(np.array([[7.1], [9.4], [4.2], [8]]), np.full((4, 1), 2))
    assert_close(p, [0.085629822647], 1e-9)
    assert_close(statistic, [2 * 2.585178], 1e-6)


def entering(s):
    entry = np.floor(s.time * np.random.default_rng(1).uniform(size=len(s))) * (s.weight > 2)
    return entry, sr.Surv.competing(s.time, s.status, cause=1, entry=entry)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("model", [*models.FITTED[:2], models.by_score, models.cox_by_rank, "late"])
@pytest.mark.usefixtures("uncorrected")
def test_each_group_is_the_literal_share_under_its_own_weights(model, tied):
    s = draw(56, 3, tied=tied, competing=True)
    entry, surv = entering(s) if model == "late" else (None, s.surv)
    censoring = None if model == "late" else model(s, s.weight, [3]).censoring
    result = sr.risk_groups(surv, s.a, 3, cuts=0.4, weights=s.weight, censoring=censoring)
    for g, rows in enumerate([s.a <= 0.4, s.a > 0.4]):
        own = s[rows]

        def literal(w, own=own, rows=rows):
            if model == "late":
                G = brute.delayed_entry(own.time, own.status, entry[rows], w)
            else:
                G = model(own, w, [3]).fit(w)
            return brute.event_share(own.time, own.status, w, G, 3)

        assert_close(result.estimate[g, 0], literal(own.weight))
        assert_close(
            result.se[g, 0], brute.standard_error(brute.influence(literal, own.weight)), 1e-7
        )


def test_log_rank_with_delayed_entry_is_the_literal_sum():
    s = draw(150, 4, tied=True)
    entry, high = np.floor(s.time * s.b), s.a > 0.5
    difference = variance = 0.0
    for u in np.unique(s.time[s.status == 1]):
        at_risk, fails = (entry < u) & (u <= s.time), (s.time == u) & (s.status == 1)
        y, d, share = at_risk.sum(), fails.sum(), high[at_risk].mean()
        difference += (fails & high).sum() - d * share
        variance += d * share * (1 - share) * (y - d) / (y - 1)
    result = sr.risk_groups(sr.Surv.right(s.time, s.status, entry), s.a, 3, cuts=0.5)
    assert_close(result.test.statistic, difference**2 / variance)
    assert result.n_at_risk[1] == np.sum(high & (entry < 3) & (s.time >= 3))


def test_the_robust_gray_test_approaches_the_classical_one():
    s = draw(6000, 5, competing=True)
    plain = sr.risk_groups(s.surv, s.age, 3).test
    robust = sr.risk_groups(s.surv, s.age, 3, weights=np.ones(6000)).test
    assert (plain.test, robust.test) == ("Gray", "Gray, robust")
    assert robust.statistic == pytest.approx(plain.statistic, rel=0.03)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_row_order_time_unit_and_score_scale_change_nothing(seed, tied, competing):
    s = draw(60, seed, tied=tied, competing=competing)
    t = s[np.random.default_rng(seed).permutation(60)]
    one = sr.risk_groups(s.surv, s.a, [1, 3], within=s.site)
    other = sr.risk_groups(outcome(4 * t.time, t.status), np.exp(t.a), [4, 12], within=t.site)
    assert_same(one, other)
    assert_close(one.p_value, other.p_value)
    assert_close(one.hazard_ratios.estimate, other.hazard_ratios.estimate, 1e-7)


@pytest.mark.parametrize(
    ("score", "groups", "cuts"),
    [
        (range(1, 13), None, [4, 8]),
        (range(1, 13), 4, [3, 6, 9]),
        ([0] + [1] * 11, None, [0]),
        ([0] * 10 + [1, 2], None, [0, 1]),
        ([0] * 9 + [1, 2, 3], None, [0]),
        ([0, 1, 2] + [3] * 9, None, [2]),
    ],
)
def test_quantile_cuts_keep_ties_together(score, groups, cuts):
    y = sr.Surv.right(np.arange(1, 13), np.ones(12))
    assert sr.risk_groups(y, list(score), 3, groups=groups).cuts.tolist() == cuts


def test_groups_that_are_empty_all_dead_or_without_events():
    y = sr.Surv.right([5, 6, 7, 8, 2, 3, 9, 1, 1.5, 2.5], [0, 1, 0, 1, 0, 0, 0, 1, 1, 1])
    result = sr.risk_groups(y, [1, 1, 1, 1, 2, 2, 2, 4, 4, 4], 4, cuts=[1, 2, 3])
    assert_close(result.estimate[:, 0], [0, 0, np.nan, 1])
    assert "no subject" in result.note[2, 0]
    assert result.upper[0, 0] > 0.5 > result.lower[3, 0]
    assert result.test.df == 2
    assert np.isnan(result.hazard_ratios.estimate).all()
    assert all("no events" in note for note in result.hazard_ratios.note)
    assert to_bytes(result.plot().figure, "svg")


def test_subgroups_and_landmarks_are_analyses_of_their_own():
    s = draw(400, 6, competing=True)
    result = sr.risk_groups(s.surv, s.a, 2, by=s.site, landmarks=sr.Landmarks([0, 1]))
    assert result.to_frame().columns[:4] == ["score", "subgroup", "landmark", "group"]
    own = s[(s.site == "south") & (s.time > 1)]
    alone = sr.risk_groups(outcome(own.time - 1, own.status), own.a, 2)
    assert_close(result.upper[-3:], alone.upper)
    assert_close(result.cuts[-1], alone.cuts)
    assert_close(result.p_value[-1], alone.p_value)
    assert_close(result.hazard_ratios.lower[-2:], alone.hazard_ratios.lower)
    assert result.meta_analysis().labels["risk_group"].tolist() == [1, 2, 3] * 2
    between = result.contrasts("north", between="subgroup")
    assert_close(between.estimate, result.estimate[6:] - result.estimate[:6])
    assert len(result.plot().figure.axes) == 4


def test_contrasts_bands_and_the_bootstrap():
    s = draw(500, 7)
    result = sr.risk_groups(s.surv, s.a, [1, 2, 4])
    assert_close(result.contrasts(1).estimate, result.estimate[1:] - result.estimate[0])
    assert_close(result.contrasts(1).se, np.hypot(result.se[1:], result.se[0]))
    assert (result.band().upper > result.upper).all()
    resampled = sr.risk_groups(s.surv, s.a, [1, 2, 4], inference=sr.Bootstrap(300))
    np.testing.assert_allclose(resampled.se, result.se, rtol=0.15)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_imputations_pool_the_risks_the_ratios_and_the_test():
    s = draw(300, 8)
    noise = np.random.default_rng(0).normal(0, 0.1, (4, 300))
    each = [sr.risk_groups(s.surv, s.a + own, 3, cuts=0.4) for own in noise]
    pooled = sr.pool_imputations(each)
    logs = np.log([one.hazard_ratios.estimate for one in each])
    assert_close(np.log(pooled.hazard_ratios.estimate), logs.mean(axis=0))
    assert pooled.p_value > min(one.p_value for one in each)
    curve = pooled.curves()
    assert_close(curve.estimate[(curve.group == 2) & (curve.time <= 3)][-1], pooled.estimate[1, 0])
    assert_close(sr.pool_imputations([each[0]] * 2).p_value, each[0].p_value)


def test_the_plot_shows_the_whole_curves_and_the_numbers_at_risk():
    s = draw(200, 9)
    result = sr.risk_groups(s.surv, s.a, 1, cuts=0.5)
    ax = result.plot(survival=True)
    low = s[s.a <= 0.5]
    x, y = ax.lines[0].get_data()
    events = np.sort(low.time[low.status == 1])
    assert set(x) == {0, *events, low.time.max()}
    steps = np.cumprod([1 - 1 / (low.time >= u).sum() for u in events])
    assert_close(np.unique(y.round(12)), np.unique([1, *steps]))
    texts = [text.get_text() for text in ax.texts]
    ticks = ax.get_xticks()
    assert texts[2 : 2 + len(ticks)] == [str((low.time >= tick).sum()) for tick in ticks]


def test_curves_are_read_at_the_latest_horizon():
    s = draw(100, 10)
    curves = sr.Curves(times=[1, 3], risk=np.c_[s.b * s.a, s.a])
    assert_same(sr.risk_groups(s.surv, curves, [3, 1]), sr.risk_groups(s.surv, s.a, [3, 1]))
    with pytest.raises(ValueError, match="curves end before"):
        sr.risk_groups(s.surv, curves, 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cuts": [0.5, 0.5]}, "repeats a value"),
        ({"cuts": [0.5, np.nan]}, "`cuts`"),
        ({"cuts": []}, "`cuts`"),
        ({"cuts": "median"}, "best"),
        ({"cuts": "best", "score": np.arange(50) < 3}, "nearly so"),
        ({"folds": np.arange(50)}, "one value within each fold"),
        ({"cuts": 0.5, "groups": 2}, "Give one of them"),
        ({"groups": 1}, "`groups`"),
        ({"groups": 21}, "past the limit"),
        ({"score": np.ones(50)}, "one value"),
        ({"score": draw(50).scores}, "several columns"),
        ({"cases": sr.Incident()}, "incident"),
    ],
)
def test_refusals(changes, message):
    s = draw(50)
    with pytest.raises(ValueError, match=message):
        sr.risk_groups(**{"surv": s.surv, "score": s.a, "times": 2} | changes)


def test_limits_are_the_log_log_limits_of_lifelines():
    fitter = pytest.importorskip("lifelines").KaplanMeierFitter
    s = draw(2000, 11)
    result = sr.risk_groups(s.surv, s.a, 3, cuts=0.5, censoring=sr.KaplanMeier())
    own = s[s.a > 0.5]
    limits = fitter().fit(own.time, own.status).confidence_interval_.loc[:3].to_numpy()[-1]
    # Greenwood's variance is smaller by (n − 1) / n.
    np.testing.assert_allclose([result.upper[1, 0], result.lower[1, 0]], 1 - limits, atol=3e-5)


def test_risks_are_pooled_on_the_log_log_scale():
    s = draw(300, 8)
    each = [sr.risk_groups(s.surv, s.a + k * s.b / 9, 3, cuts=0.5) for k in range(3)]
    risk, se = np.array([(one.estimate, one.se) for one in each]).swapaxes(0, 1)
    value, slope = np.log(-np.log(1 - risk)), -(1 - risk) * np.log(1 - risk)
    mean = 1 - np.exp(-np.exp(value.mean(axis=0)))
    variance = np.mean((se / slope) ** 2, axis=0) + 4 / 3 * value.var(axis=0, ddof=1)
    pooled = sr.pool_imputations(each)
    assert_close(pooled.estimate, mean)
    assert_close(pooled.se, -(1 - mean) * np.log(1 - mean) * np.sqrt(variance))


def test_a_group_whose_censoring_model_fails_has_no_curve():
    rng = np.random.default_rng(1)
    s = DEPENDENT.draw(45, rng)
    result = sr.risk_groups(s.surv, s.score, 2, censoring=sr.CoxCensoring(rng.normal(size=(45, 5))))
    assert "censoring model failed" in result.note[2, 0]
    assert set(result.curves().group) == {1, 2}


def test_scores_are_cut_within_folds_whose_variance_is_doubled():
    s, fold = draw(120, 13), np.arange(120) % 3
    high = np.zeros(120)
    for f in range(3):
        high[fold == f] = s.a[fold == f] > np.median(s.a[fold == f])
    plain = sr.risk_groups(s.surv, high, 2)
    for score in s.a * (1 + fold) + 10 * fold, high:
        result = sr.risk_groups(s.surv, score, 2, groups=2, folds=fold)
        assert_close(result.estimate, plain.estimate)
        assert_close(2 * result.test.statistic, plain.test.statistic)
        one, other = (
            np.log(r.hazard_ratios.upper / r.hazard_ratios.lower) for r in (result, plain)
        )
        assert_close(one, other * np.sqrt(2))
    given = sr.risk_groups(s.surv, s.a + fold, 2, cuts=1, folds=fold)
    assert_close(given.estimate, sr.risk_groups(s.surv, s.a + fold, 2, cuts=1).estimate)


@pytest.mark.parametrize(("tied", "late"), [(False, False), (True, False), (True, True)])
def test_the_search_has_the_log_rank_statistic_of_every_cut(tied, late):
    s = draw(40, 14, tied=tied)
    surv = sr.Surv.right(s.time, s.status, np.floor(s.time * s.b) * late)
    values, rank = np.unique(s.a.round(1), return_inverse=True)
    options = {"within": s.site, "censoring": sr.KaplanMeier()}
    each = [sr.risk_groups(surv, rank, 2, cuts=r, **options) for r in range(len(values) - 1)]
    statistics = np.array([one.test.statistic for one in each])
    cohort = each[0]._splits[0].whole.study.cohort
    assert_close(log_rank_at_each_cut(cohort, cohort.take(rank))[:-1], statistics)
    share = np.bincount(rank).cumsum()[:-1] / 40
    best = sr.risk_groups(surv, rank, 2, cuts="best", **options)
    assert best.cuts == np.argmax(statistics * ((share >= 0.1) & (share <= 0.9)))
    assert best.p_value > each[int(best.cuts[0])].p_value
    assert "optimistic" in best.hazard_ratios.note[0]


@pytest.mark.parametrize("name", MAXSTAT)
def test_the_best_cut_agrees_with_maxstat(name):
    d, frozen = cohorts.load("gbsg"), MAXSTAT[name]
    result = sr.risk_groups(outcome(d["time"], d["status"]), d[name], 1826, cuts="best")
    assert result.cuts == frozen["cut"]
    assert_close(result.test.statistic, frozen["survdiff"], 1e-7)
    # maxstat expands each step of its bound to the third order, and has a statistic of its own.
    p = p_of_maximum(stats.chi2.sf(frozen["maxstat"], 1), np.array(frozen["shares"]))
    assert p == pytest.approx(frozen["lau94"], rel=0.02)
    dense = p_of_maximum(stats.chi2.sf(frozen["maxstat"], 1), np.linspace(0.1, 0.9, 9_999))
    assert dense == pytest.approx(frozen["lau92"], rel=1e-6)


def test_mean_predicted_risks_stand_beside_the_observed():
    s = draw(100, 10)
    risks = np.c_[s.b * s.a, s.a]
    result = sr.risk_groups(s.surv, risks, [1, 3], cuts=0.5, weights=s.weight)
    means = [np.average(risks[own], 0, s.weight[own]) for own in (s.a <= 0.5, s.a > 0.5)]
    assert_close(result.predicted, means)
    assert_close(result.to_frame()["predicted"].to_numpy(), np.ravel(means))
    assert sr.risk_groups(s.surv, s.a, [1, 3]).predicted is None
    assert sr.risk_groups(s.surv, 9 * s.a, 3).predicted is None


def test_an_empty_group_leaves_the_other_hazard_ratios():
    s = draw(200, 15)
    two = sr.risk_groups(s.surv, s.a, 2, cuts=0.5).hazard_ratios
    for cuts in [-1, 0.5], [0.5, 0.5 + 1e-12], [0.5, 2]:
        ratios = sr.risk_groups(s.surv, s.a, 2, cuts=cuts).hazard_ratios
        assert_close(ratios.upper[~np.isnan(ratios.upper)], two.upper)


def test_the_order_of_imputations_makes_no_difference():
    s = draw(200, 16)
    scores = [s.a.clip(0.11), s.a, s.a + s.b / 9]  # The first leaves the lowest group empty.
    each = [sr.risk_groups(s.surv, score, 2, cuts=[0.1, 0.5]) for score in scores]
    one, other = sr.pool_imputations(each), sr.pool_imputations(each[::-1])
    assert np.isfinite(one.hazard_ratios.upper[1])
    for table in lambda r: r, lambda r: r.hazard_ratios, lambda r: r.curves():
        assert_close(table(one).upper, table(other).upper)
    assert_close(one.p_value, other.p_value)


def test_imputations_need_the_same_subjects_and_cuts():
    s, t = draw(200, 17), draw(200, 18)
    for cuts in (0.4, 0.5), ("best", 0.5), ([0.3, 0.6], None):
        each = [sr.risk_groups(s.surv, a, 2, cuts=c) for a, c in zip((s.a, s.b), cuts, strict=True)]
        with pytest.raises(ValueError, match="different cuts"):
            sr.pool_imputations(each)
    for other in s[:50], t:
        with pytest.raises(ValueError, match="different subjects"):
            sr.pool_imputations([sr.auc(each.surv, each.a, 2) for each in (s, other)])
    assert sr.pool_imputations([sr.auc(each.surv, each.a, 2) for each in (s, s[::-1])])


def leaving(dropout, size=2000, seed=0):
    sample = replace(INDEPENDENT, dropout=dropout).draw(size, np.random.default_rng(seed))
    return sample.surv, sample.score


@pytest.mark.parametrize("setting", CENSORING)
def test_the_default_is_kaplan_meier_unless_censoring_follows_the_score(setting):
    y, score = leaving(CENSORING[setting].dropout)
    default = sr.risk_groups(y, score, [1, 3])
    plain, weighted = (
        sr.risk_groups(y, score, [1, 3], censoring=model())
        for model in (sr.KaplanMeier, sr.ByScore)
    )
    independent = setting == "Independent"
    assert_same(default, plain if independent else weighted)
    assert_close(default.curves().upper, (plain if independent else weighted).curves().upper)
    assert np.abs(plain.estimate - weighted.estimate).max() > 1e-4
    assert ("no clear dependence" in default.definitions.censoring) == independent
    assert ("found dependence of censoring" in default.definitions.censoring) != independent
    assert plain.definitions.censoring == "Kaplan–Meier, for each group"


def test_one_subgroup_decides_for_the_whole_call_at_any_horizon():
    (one, low), (other, high) = leaving(INDEPENDENT.dropout), leaving(DEPENDENT.dropout, seed=1)
    y = sr.Surv.right(np.r_[one.time, other.time], np.r_[one.status, other.status])
    for horizon in 0.05, 3:
        result = sr.risk_groups(y, np.r_[low, high], horizon, by=np.repeat([0, 1], 2000))
        alone = sr.risk_groups(one, low, horizon, censoring=sr.ByScore())
        assert_close(result.estimate[:3], alone.estimate)
        assert "found dependence" in result.definitions.censoring


def test_imputations_that_differ_in_their_default_are_pooled_and_say_so():
    y, score = leaving(DEPENDENT.dropout)
    unrelated = np.random.default_rng(1).permutation(score)
    each = [sr.risk_groups(y, own, 3, cuts=0) for own in (unrelated, score, score)]
    pooled = sr.pool_imputations(each)
    for result in pooled, pooled.curves(), pooled.contrasts():
        assert "groups of the score" in result.definitions.censoring
        assert "in 2 of 3 imputations" in result.definitions.censoring
    assert sr.pool_imputations(each[1:]).definitions.censoring == each[1].definitions.censoring


def test_searched_cuts_say_so_and_how_to_pool():
    s = draw(200, 17)
    each = [sr.risk_groups(s.surv, score, 2, cuts="best") for score in (s.a, s.b)]
    assert "searched for in these data, so the groups' separation is optimistic" in each[0].caption
    assert "optimistic" not in sr.risk_groups(s.surv, s.a, 2).caption
    with pytest.raises(ValueError, match=r"each imputation chooses its own.*`cuts` as numbers"):
        sr.pool_imputations(each)
    assert_close(sr.pool_imputations([each[0]] * 2).p_value, each[0].p_value)


@pytest.mark.parametrize("competing", [False, True])
def test_three_imputations_keep_a_clear_difference_clear(competing):
    rng = np.random.default_rng(1)
    x, end = rng.normal(size=300), rng.uniform(1, 14, 300)
    time = rng.exponential(5 / np.exp(x))
    status = (time <= end) * np.where(competing & (rng.random(300) < 0.2), 2, 1)
    time = np.minimum(time, end)
    y = sr.Surv.competing(time, status, cause=1) if competing else sr.Surv.right(time, status)
    each = [sr.risk_groups(y, x + noise, 3) for noise in rng.normal(0, 0.4, (3, 300))]
    assert sr.pool_imputations(each).p_value < 1e-3


def test_two_groups_pool_their_surplus_of_events_by_rubins_rules():
    s = draw(200, 8)
    time, event = s.surv.time, s.surv.event
    scores = s.a + np.random.default_rng(0).normal(0, 0.2, (3, 200))
    at_risk = time >= time[event, None]
    shares = [(at_risk & (score > 0.5)).sum(axis=1) / at_risk.sum(axis=1) for score in scores]
    surplus = (scores[:, event] > 0.5).sum(axis=1) - np.sum(shares, axis=1)
    within, between = np.sum(shares * np.subtract(1, shares)) / 3, 4 / 3 * surplus.var(ddof=1)
    t, freedom = surplus.mean() / np.sqrt(within + between), 2 * (1 + within / between) ** 2
    pooled = sr.pool_imputations([sr.risk_groups(s.surv, score, 2, cuts=0.5) for score in scores])
    assert_close(pooled.p_value, 2 * stats.t.sf(abs(t), freedom))
