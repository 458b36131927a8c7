"""Delayed entry, and start–stop rows."""

from functools import partial

import numpy as np
import polars as pl
import pytest

import survroc as sr
from tests.api.designs.twins import (
    CENTRES,
    IN_R,
    TWINS,
    assert_all_match,
    assert_matches,
    each_twin,
)
from tests.reference import brute
from tests.reference.samples import assert_close, assert_same, draw
from tests.reference.score_groups import censoring_strata, with_entry

HORIZON = 3.0


def truncated(tied, n=60, seed=3):
    """On tied times, entries fall on events, on censorings and on the horizon."""
    s, rng = draw(n, seed, tied=tied, competing=tied), np.random.default_rng(seed)
    entry = s.time * rng.random(n) * (rng.random(n) < 0.5)
    entry = np.floor(entry) if tied else entry
    if tied:
        return s, entry, sr.Surv.competing(s.time, s.status, cause=1, entry=entry)
    return s, entry, sr.Surv.right(s.time, s.status, entry)


def marginal(s, entry, w, strata=None):
    return brute.delayed_entry(s.time, s.status, entry, w, strata)


def in_groups(s, entry, w, strata=None):
    return with_entry(s.time, s.status, entry, s.a, w, strata)


MODELS = pytest.mark.parametrize(
    ("model", "fit"), [(sr.KaplanMeier, marginal), (sr.ByScore, in_groups)]
)


@MODELS
@pytest.mark.parametrize("seed", range(12))
def test_estimates(model, fit, seed):
    s, entry, surv = truncated(seed % 2, (70, 150, 250)[seed % 3], seed)
    strata = s.site if seed > 7 else None
    G, options = fit(s, entry, s.weight, strata), {"weights": s.weight, "censoring": model(strata)}
    for name, (library, literal) in TWINS.items():
        for time in 1.0, HORIZON, 5.0:
            expected = literal(s.time, s.status, s.a, s.weight, G, time)
            assert_close(library(surv, s.a, time, **options).estimate, expected, message=name)


@MODELS
@pytest.mark.parametrize(("tied", "stratified"), [(False, False), (True, False), (True, True)])
def test_errors(model, fit, tied, stratified):
    s, entry, surv = truncated(tied, 60 if tied else 40)
    strata, names = s.site if stratified else None, ["auc", "incident", "uno", "brier", "ipa"]
    twin = partial(fit, s, entry, strata=strata)
    assert_all_match(names, s, twin, HORIZON, surv, censoring=model(strata))


@each_twin("auc", "uno")
@pytest.mark.parametrize("seed", range(6))
def test_what_leaves_the_result_unchanged(twin, seed):
    s, entry, surv = truncated(seed % 2, 200, seed)
    rng = np.random.default_rng(seed)
    weight = s.weight * (rng.random(200) < 0.8)
    result = twin.library(surv, s.a, HORIZON, weights=weight)
    rows = rng.permutation(np.flatnonzero(weight))
    fewer = sr.Surv.competing(s.time[rows], s.status[rows], cause=1, entry=entry[rows])
    assert_same(result, twin.library(fewer, s.a[rows], HORIZON, weights=weight[rows]))
    beside = twin.library(surv, {"b": s.b, "a": -s.a}, HORIZON, weights=weight)
    assert_close([1 - beside.estimate[1:], beside.se[1:]], [result.estimate, result.se])


@each_twin("auc", "uno")
def test_within_strata(twin):
    s, entry, surv = truncated(tied=True, n=80)

    def literal(w):
        G = in_groups(s, entry, w, censoring_strata(s.site))
        if twin.literal is brute.concordance:
            return brute.concordance(s.time, s.status, s.a, w, G, HORIZON, within=s.site)
        return brute.within_strata(brute.auc, s.time, s.status, s.a, w, G, HORIZON, s.site)

    result = twin.library(surv, s.a, HORIZON, weights=s.weight, within=s.site)
    assert_matches(result, literal, s.weight)


def following(n, seed, effect, late=0.7, delay=0.0):
    """Entry follows a normal score, and only those who are still event-free enter."""
    rng = np.random.default_rng(seed)
    score = rng.standard_normal(n)
    entry = (delay + rng.exponential(size=n)) * np.exp(effect * score) * (rng.random(n) < late)
    event, left = rng.exponential(8 * np.exp(-score)), entry + rng.exponential(5, n)
    return (x[entry < event] for x in (score, entry, np.minimum(event, left), event <= left))


@pytest.mark.parametrize("seed", range(8))
def test_ranges_with_nobody_at_risk_pool_their_entrants(seed):
    score, entry, time, status = following(200, seed, (1.2, -1.2)[seed % 2], late=0.9)
    if seed > 3:
        score, entry, time = score.round(), np.ceil(4 * entry) / 4, np.ceil(4 * time) / 4 + 0.25
    w, strata = np.random.default_rng(seed).uniform(0.5, 2, len(time)), np.arange(len(time)) % 2
    strata, surv = strata if seed % 4 > 1 else None, sr.Surv.right(time, status, entry)
    G = with_entry(time, status, entry, score, w, strata, apart=True)
    for name in "auc", "uno":
        library, literal = TWINS[name]
        result = library(surv, {"a": score}, HORIZON, weights=w, censoring=sr.ByScore(strata))
        assert_close(result.estimate, literal(time, status, score, w, G, HORIZON))
        reverse = library(surv, -score, HORIZON, weights=w, censoring=sr.ByScore(strata))
        assert_close([1 - reverse.estimate, reverse.se], [result.estimate, result.se])


def test_a_rare_level_does_not_pool_the_levels_on_either_side():
    score, entry, time, status = following(4000, 0, 1.2)
    level = np.sign(score) * (np.arange(len(score)) > 1)
    results = (
        sr.auc(sr.Surv.right(time, status, entry), level, HORIZON, censoring=model)
        for model in (sr.ByScore(), sr.KaplanMeier(level))
    )
    assert_close(*(each.estimate for each in results), 1e-3)


@pytest.mark.parametrize(("delay", "noted"), [(0, False), (0.3, True)])
def test_high_scores_that_are_never_observed_early_are_noted(delay, noted):
    score, entry, time, status = following(3000, 0, 0.6, late=1, delay=delay)
    note = sr.auc(sr.Surv.right(time, status, entry), score, HORIZON).note.item()
    assert ("early events are missed" in note) == noted


def test_with_clusters():
    s, entry, surv = truncated(tied=True)

    def literal(w):
        return brute.auc(s.time, s.status, s.a, w, in_groups(s, entry, w), HORIZON)

    cluster = np.arange(len(s)) // 3
    assert_matches(sr.auc(surv, s.a, HORIZON, cluster=cluster), literal, np.ones(len(s)), cluster)


def test_the_observed_risk_over_the_expected():
    s, entry, surv = truncated(tied=True)

    def literal(w):
        return brute.observed_expected(s.time, s.status, s.a, w, in_groups(s, entry, w), HORIZON)

    result = sr.calibration(surv, s.a, HORIZON, groups=2, weights=s.weight)
    assert_matches(result.observed_expected, literal, s.weight)


@pytest.mark.parametrize("tied", [False, True])
def test_the_twin_without_late_entries_is_kaplan_meier(tied):
    s = draw(60, tied=tied, competing=True)
    fits = (
        brute.delayed_entry(s.time, s.status, np.zeros(60), s.weight),
        brute.kaplan_meier(s.time, s.status, s.weight),
    )
    assert_close(*(brute.ipcw(s.time, s.status, s.weight, G, HORIZON) for G in fits))


@each_twin("auc", "uno", "brier")
def test_entry_at_time_zero_is_no_delay(twin):
    s = draw(80, tied=True)
    outcomes = s.surv, sr.Surv.right(s.time, s.status, np.zeros(80))
    assert_same(*(twin.library(y, s.a, HORIZON, censoring=sr.KaplanMeier()) for y in outcomes))


def spells(s, cuts):
    """Each subject's follow-up, split at these times, and the subject of each row."""
    start, subject = (each.ravel() for each in np.meshgrid(cuts[:-1], np.arange(len(s))))
    stop = np.minimum(np.tile(cuts[1:], len(s)), s.time[subject])
    start, stop, subject = (each[start < stop] for each in (start, stop, subject))
    return start, stop, s.status[subject] * (stop == s.time[subject]), subject


@each_twin("auc", "brier")
def test_start_stop_rows_are_refused_over_a_span_of_time(twin):
    s = draw(80)
    start, stop, status, subject = spells(s, np.array([0, 1, 99]))
    surv = sr.Surv.right(stop, status, start)
    for options in {"cluster": subject}, {}, {"cluster": subject, "landmarks": sr.Landmarks(1)}:
        with pytest.raises(ValueError, match="start–stop rows"):
            twin.library(surv, s.a[subject], HORIZON, **options)


@each_twin("incident", "uno")
@pytest.mark.parametrize("adjusted", [False, True])
def test_splitting_follow_up_changes_nothing(twin, adjusted):
    s = draw(80, tied=True)
    site = s.site if adjusted else np.zeros(80)
    start, stop, status, subject = spells(s, np.array([0, 1, 2.5, 3, 99]))
    split = twin.library(
        sr.Surv.right(stop, status, start),
        s.a[subject],
        HORIZON,
        cluster=subject,
        within=site[subject],
    )
    whole = twin.library(s.surv, s.a, HORIZON, within=site, censoring=sr.KaplanMeier())
    assert_close([split.estimate, split.se], [whole.estimate, whole.se])


@each_twin("incident", "uno")
def test_a_marker_that_changes(twin):
    start, stop, status, subject = spells(draw(35, 1), np.array([0, 1.5, 3, 99]))
    marker = np.random.default_rng(0).normal(status)

    def literal(w):
        G = brute.delayed_entry(stop, status, start, w)
        return twin.literal(stop, status, marker, w, G, HORIZON)

    result = twin.library(sr.Surv.right(stop, status, start), marker, HORIZON, cluster=subject)
    assert_matches(result, literal, np.ones(len(stop)), subject)


def test_start_stop_rows_give_the_same_estimate_without_their_ids():
    s = draw(200)
    start, stop, status, subject = spells(s, np.array([0, 0.5, 1.5, 3, 99]))
    surv, marker = sr.Surv.right(stop, status, start), np.random.default_rng(0).normal(status)
    options = {"tau": 5, "within": s.site[subject]}
    assert_close(
        *(sr.concordance(surv, marker, cluster=x, **options).estimate for x in (None, subject))
    )


def test_a_gap_with_nobody_at_risk_is_undefined_from_then_on():
    entry, time = np.repeat([0, 5], 20), np.r_[np.linspace(1, 4, 20), np.linspace(6, 9, 20)]
    result = sr.auc(sr.Surv.right(time, np.arange(40) % 2 == 0, entry), np.sin(time), [3, 7])
    assert np.isnan(result.estimate).tolist() == [[False, True]]
    assert "at risk" in result.note[0, 1]


def assert_as_in_r(name, units, surv, score, **options):
    result, expected = (
        sr.concordance(surv, score, method="harrell", **options),
        IN_R["concordance"][name],
    )
    assert_close(result.estimate, expected["estimate"])
    assert_close(result.se**2 * (1 - 1 / units) / expected["variance"], 1)


def test_concordance_with_delayed_entry_in_r():
    surv = sr.Surv.right(CENTRES["time"], CENTRES["status"], CENTRES["entry"])
    assert_as_in_r("centres_entry", len(surv), surv, CENTRES["a"])
    assert_as_in_r("centres_entry_within", len(surv), surv, CENTRES["a"], within=CENTRES["centre"])


def test_myeloma_in_r():
    data = sr.load_dataset("myeloma")
    surv = sr.Surv.right(data["futime"], data["death"], data["entry"])
    assert_as_in_r("myeloma_entry", len(surv), surv, data["year"])
    times, risk = (np.array(IN_R["myeloma_risk"][name]) for name in ("times", "risk"))
    assert_close(sr.brier(surv, np.zeros(len(surv)), times).estimate[0], risk)


def test_concordance_of_start_stop_rows_in_r():
    visits = pl.DataFrame(sr.load_dataset("pbcseq")).with_columns(
        next=pl.col("day").shift(-1).over("id")
    )
    dead = visits["next"].is_null() & (visits["status"] == 2)
    surv = sr.Surv.right(visits["next"].fill_null(visits["futime"]), dead, visits["day"])
    assert_as_in_r("pbcseq_start_stop", 312, surv, visits["bili"], cluster=visits["id"])
