"""Whose rows are whose, and censoring within the cohorts that an outcome came from."""

import numpy as np
import pytest

import survroc as sr
from survroc._data.subjects import Subjects, in_cohorts


def visits(n=120, late=False, seed=0):
    """Rows cut every 100 days, or with `late`, at each subject's own ages."""
    rng = np.random.default_rng(seed)
    origin = rng.uniform(1, 900, n) if late else np.zeros(n)
    time, event = rng.integers(20, 600, n), rng.random(n) < 0.6
    who = np.arange(n).repeat(-(-time // 100))
    start = 100.0 * (np.arange(len(who)) - who.searchsorted(who))
    stop = np.minimum(start + 100, time[who])
    ended = event[who] & (stop == time[who])
    return start + origin[who], stop + origin[who], ended, who, rng.normal(size=len(who))


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("slip", [0, 1])
def test_the_guard_holds_with_sites_and_with_a_slip(late, slip):
    start, stop, event, who, score = visits(late=late)
    start[np.flatnonzero(np.diff(who) == 0)[0] + 1] -= slip
    for cluster in None, who % 5:
        with pytest.raises(ValueError, match="These are start–stop rows"):
            sr.auc(sr.Surv.right(stop, event, start), score, 300, cluster=cluster)


def test_overlaps_are_refused_by_row():
    start, stop, event, who, score = visits()
    row = np.flatnonzero(np.diff(who) == 0)[3]
    start[row + 1] -= 1
    named = f"overlap in time \\(rows {row}, {row + 1},"
    with pytest.raises(ValueError, match=named):
        sr.Surv.right(stop, event, start, id=who)
    with pytest.raises(ValueError, match=named):
        sr.concordance(sr.Surv.right(stop, event, start), score, cluster=who)
    with pytest.raises(ValueError, match="overlap"):
        sr.Surv.competing([3, 4, 5], [0, 1, 2], 1, id=["a", "b", "a"])


def test_ids_are_the_cluster_unless_there_is_a_larger_one():
    start, stop, event, who, score = visits()
    plain, named = (sr.Surv.right(stop, event, start, id=ids) for ids in (None, who))
    assert repr(named).startswith(f"Surv(120 subjects in {len(who)} rows")
    by_id, by_cluster = sr.concordance(named, score), sr.concordance(plain, score, cluster=who)
    assert (by_id.estimate, by_id.se) == (by_cluster.estimate, by_cluster.se)
    by_site = sr.concordance(named, score, cluster=who % 20)
    assert by_site.estimate == by_id.estimate
    assert by_site.se != by_id.se
    with pytest.raises(ValueError, match="rows of one subject differ in `cluster`"):
        sr.concordance(named, score, cluster=np.arange(len(who)) % 20)
    with pytest.raises(ValueError, match="These are start–stop rows"):
        sr.auc(named[who > 10], score[who > 10], 300, cluster=who[who > 10] % 5)


def test_d_calibration_has_the_guard():
    start, stop, event, who, _ = visits()
    curves = sr.Curves([100, 600], risk=np.tile([0.1, 0.6], (len(who), 1)))
    with pytest.raises(ValueError, match="These are start–stop rows"):
        sr.d_calibration(sr.Surv.right(stop, event, start, id=who), curves)


def test_small_strata_are_counted_in_subjects():
    start, stop, event, who, score = visits()
    result = sr.concordance(sr.Surv.right(stop, event, start, id=who), score, within=who % 6)
    assert "strata" not in result.definitions.censoring


@pytest.mark.parametrize("years", [2, 5, 20])
def test_whole_number_ages_are_not_taken_for_start_stop_rows(years):
    rng = np.random.default_rng(years)
    entry = rng.integers(40, 80, 3_000)
    surv = sr.Surv.right(entry + rng.integers(1, years + 1, 3_000), rng.random(3_000) < 0.02, entry)
    assert Subjects(surv).continues is None
    assert Subjects(surv, cluster=np.arange(3_000) // 2).continues is None


@pytest.mark.parametrize(("n", "years"), [(8, 10), (8, 1), (20, 1), (60, 0.2)])
def test_clusters_that_happen_not_to_overlap_are_not_subjects(n, years):
    rng, apart, mistaken = np.random.default_rng(n), 0, 0
    for _ in range(200):
        entry = rng.uniform(40, 80, n)
        time = entry + rng.exponential(years, n)
        surv = sr.Surv.right(time, rng.random(n) < 0.3, entry)
        apart += ((time[::2] <= entry[1::2]) | (time[1::2] <= entry[::2])).all()
        mistaken += Subjects(surv, cluster=np.arange(n) // 2).continues is not None
    assert apart > 10
    assert mistaken <= 1


def test_parents_and_children_are_not_one_subject():
    rng = np.random.default_rng(0)
    entry = np.tile([30, 60], 100) + rng.uniform(0, 10, 200)
    surv = sr.Surv.right(entry + rng.uniform(1, 10, 200), rng.random(200) < 0.2, entry)
    assert sr.auc(surv, rng.random(200), 38, cluster=np.arange(200) // 2).estimate > 0


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("form", ["whole", "two subjects", "next day", "visits left out"])
def test_clusters_of_real_start_stop_rows_are_subjects(form, late):
    start, stop, event, who, _ = visits(2 if form == "two subjects" else 120, late)
    start += 0.999 * (form == "next day")
    visit = np.arange(len(who)) - who.searchsorted(who)
    kept = visit % (2 if form == "visits left out" else 1) == 0
    subjects = Subjects(sr.Surv.right(stop, event, start)[kept], cluster=who[kept])
    assert subjects.continues.tolist() == [False, *(np.diff(who[kept]) == 0)]


def test_distinct_ids_lift_the_guard():
    start, stop, event, who, score = visits()
    rows = np.arange(len(who))
    by_id = sr.auc(sr.Surv.right(stop, event, start, id=rows), score, 300)
    by_cluster = sr.auc(sr.Surv.right(stop, event, start), score, 300, cluster=rows)
    assert by_id.estimate == by_cluster.estimate


def test_censoring_is_estimated_within_the_cohorts_that_allow_it():
    rng = np.random.default_rng(0)
    site = np.repeat(list("abcd"), [300, 200, 100, 10])
    closes = rng.uniform(0, 1, len(site)) * np.where(site == "c", 0.9, np.where(site == "a", 9, 3))
    event, score = rng.exponential(2, len(site)), rng.normal(size=len(site))
    surv = sr.Surv.right(np.minimum(event, closes), event < closes)
    # Nobody in c is followed to time 1, and d is small, so both share the estimate of a.
    expected = sr.auc(surv, score, 1, censoring=sr.ByScore(site == "b"))
    found = sr.auc(in_cohorts(surv, site, 1), score, 1)
    np.testing.assert_allclose([found.estimate, found.se], [expected.estimate, expected.se])
    apart = (sr.auc(y, score, 1, by=site).estimate for y in (surv, in_cohorts(surv, site, 1)))
    np.testing.assert_array_equal(*apart)
