"""Delayed entry, and start–stop rows."""

import numpy as np
import polars as pl
import pytest

import survroc as sr
from tests.designs.twins import CENTRES, IN_R, assert_matches, each_twin
from tests.reference import brute
from tests.reference.samples import assert_close, assert_same, draw

HORIZON = 3.0


def truncated(tied, n=60, seed=3):
    """On tied times, entries fall on events, on censorings and on the horizon."""
    s, rng = draw(n, seed, tied=tied, competing=tied), np.random.default_rng(seed)
    entry = s.time * rng.random(n) * (rng.random(n) < 0.5)
    entry = np.floor(entry) if tied else entry
    if tied:
        return s, entry, sr.Surv.competing(s.time, s.status, cause=1, entry=entry)
    return s, entry, sr.Surv.right(s.time, s.status, entry)


@each_twin()
@pytest.mark.parametrize("tied", [False, True])
def test_estimates_and_errors(twin, tied):
    s, entry, surv = truncated(tied)

    def literal(w):
        G = brute.delayed_entry(s.time, s.status, entry, w)
        return twin.literal(s.time, s.status, s.a, w, G, HORIZON)

    assert_matches(twin.library(surv, s.a, HORIZON, weights=s.weight), literal, s.weight)


@each_twin("auc", "uno", "brier")
def test_with_strata(twin):
    s, entry, surv = truncated(tied=True)

    def literal(w):
        G = brute.delayed_entry(s.time, s.status, entry, w, s.site)
        return twin.literal(s.time, s.status, s.a, w, G, HORIZON)

    result = twin.library(surv, s.a, HORIZON, weights=s.weight, censoring=sr.KaplanMeier(s.site))
    assert_matches(result, literal, s.weight)


def test_with_clusters():
    s, entry, surv = truncated(tied=False)

    def literal(w):
        G = brute.delayed_entry(s.time, s.status, entry, w)
        return brute.auc(s.time, s.status, s.a, w, G, HORIZON)

    cluster = np.arange(len(s)) // 3
    assert_matches(sr.auc(surv, s.a, HORIZON, cluster=cluster), literal, np.ones(len(s)), cluster)


def test_the_observed_risk_over_the_expected():
    s, entry, surv = truncated(tied=True)

    def literal(w):
        G = brute.delayed_entry(s.time, s.status, entry, w)
        return brute.observed_expected(s.time, s.status, s.a, w, G, HORIZON)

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
    with pytest.raises(ValueError, match="start–stop rows"):
        twin.library(sr.Surv.right(stop, status, start), s.a[subject], HORIZON, cluster=subject)


@each_twin("incident", "uno")
def test_splitting_follow_up_changes_nothing(twin):
    s = draw(80, tied=True)
    start, stop, status, subject = spells(s, np.array([0, 1, 2.5, 3, 99]))
    split = twin.library(sr.Surv.right(stop, status, start), s.a[subject], HORIZON, cluster=subject)
    whole = twin.library(s.surv, s.a, HORIZON, censoring=sr.KaplanMeier())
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
