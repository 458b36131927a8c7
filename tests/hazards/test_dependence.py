"""The test of whether leaving or entering follows a variable."""

import numpy as np
import pytest
from scipy import stats

import survroc as sr
from survroc._data.cohort import Cohort
from survroc._hazards.dependence import LEVEL, DependenceTest
from tests.reference.samples import assert_close, draw
from validity.settings import CENSORING


def literal(times, rows, at_risk, rank, w):
    x = np.c_[rank, rank**2]
    terms = np.array([w[i] * (x[i] - np.average(x, 0, w * at_risk[i])) for i in rows])
    early = times[rows] <= np.quantile(times[rows], 0.5, method="lower")
    trend = terms[:, 0].sum() ** 2 / (terms[:, 0] @ terms[:, 0])
    halves = [terms[early], terms[~early]]
    every = sum(each.sum(0) @ np.linalg.solve(each.T @ each, each.sum(0)) for each in halves)
    return min(1, 2 * stats.chi2.sf(trend, 1), 2 * stats.chi2.sf(every, 4))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("late", [False, True])
def test_against_sums_over_risk_sets(tied, late):
    s = draw(150, 4, tied=tied, competing=True)
    entry = np.floor(s.time * s.a**2) * late
    cohort = Cohort.of(sr.Surv.competing(s.time, s.status, 1, entry=entry), s.weight)
    site = s.site == "north"
    rank, within, alike = cohort.take(s.b), cohort.take(site), site[:, None] == site
    time, censored = s.time, s.status == 0
    outlast = (time > time[:, None]) | (time == time[:, None]) & censored
    at_exit = alike & outlast & (entry <= time[:, None])
    expected = literal(time, np.flatnonzero(censored), at_exit, s.b, s.weight)
    assert_close(DependenceTest.of_leaving(cohort).p_value(rank, within), expected)
    if late:
        at_entry = (
            alike
            & (entry <= entry[:, None])
            & ((time > entry[:, None]) | censored & (time == entry[:, None]))
        )
        expected = literal(entry, np.flatnonzero(entry), at_entry, s.b, s.weight)
        assert_close(DependenceTest.of_entering(cohort).p_value(rank, within), expected)


def test_a_constant_or_no_censoring_leaves_nothing_to_test():
    s = draw(50)
    assert np.isnan(DependenceTest.of_leaving(Cohort.of(s.surv)).p_value(np.full(50, 0.3)))
    uncensored = Cohort.of(sr.Surv.right(s.time, s.time > 0))
    assert np.isnan(DependenceTest.of_leaving(uncensored).p_value(s.a))


@pytest.mark.parametrize("name", CENSORING)
def test_it_finds_each_pattern_of_leaving_and_spares_sound_cohorts(name):
    def fires(seed):
        sample = CENSORING[name].draw(600, np.random.default_rng(seed))
        cohort = Cohort.of(sample.surv)
        rank = cohort.take(stats.norm.cdf(sample.score))
        return DependenceTest.of_leaving(cohort).p_value(rank) < LEVEL

    if name == "Independent":
        assert np.mean([fires(seed) for seed in range(200)]) <= 0.025
    elif not name.startswith("Closing"):
        assert all(fires(seed) for seed in range(5))
