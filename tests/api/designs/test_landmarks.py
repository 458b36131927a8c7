"""A landmark takes those at risk just after it, each with the last score measured by then."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import survroc as sr
from survroc._data.cohort import Cohort
from tests.api.designs.twins import CENTRES, IN_R, TWINS, each_twin
from tests.reference import brute
from tests.reference.samples import assert_close, assert_same, draw, outcome
from tests.reference.score_groups import by_score

AT, HORIZON = [0.0, 1.0, 2.0], 3.0


def literal_at(twin, s, scores):
    """`scores` has a row for each landmark, with NaN for a subject not yet measured."""

    def literal(w):
        values = []
        for at, score in zip(AT, scores, strict=True):
            rows = (s.time > at) & ~np.isnan(score)
            subset = s.time[rows] - at, s.status[rows], score[rows], w[rows]
            values.append(twin.literal(*subset, by_score(*subset), HORIZON))
        return np.array(values)

    return literal


def visits(s, seed=0):
    """Rows in no order, with visits on the landmarks, and some subjects first seen after time 0."""
    rng = np.random.default_rng(seed)
    subject, day = (each.ravel() for each in np.meshgrid(range(len(s)), [0, 0.5, 1, 1.5, 2.5]))
    rows = rng.permutation(np.flatnonzero((day < s.time[subject]) & (rng.random(len(day)) < 0.8)))
    return subject[rows], day[rows], (s.a[subject[rows]] + rng.random(len(rows))) / 2


def last_known(size, subject, day, marker):
    known = np.full((len(AT), size), np.nan)
    for row in day.argsort():
        known[day[row] <= np.array(AT), subject[row]] = marker[row]
    return known


@each_twin("auc", "incident", "uno", "brier")
def test_a_baseline_score(twin):
    s = draw(60, 2, tied=True, competing=True)
    result = twin.library(s.surv, s.a, HORIZON, landmarks=sr.Landmarks(AT), weights=s.weight)
    assert result.to_frame()["landmark"].to_list() == AT
    assert_close(result.estimate[:, 0], literal_at(twin, s, [s.a] * 3)(s.weight))
    for row, at in enumerate(AT):
        subset = s[s.time > at]
        alone = twin.library(
            outcome(subset.time - at, subset.status), subset.a, HORIZON, weights=subset.weight
        )
        assert_close(result.se[row], alone.se[0])


@each_twin("auc", "brier")
@pytest.mark.usefixtures("uncorrected")
def test_visits_and_contrasts_between_landmarks(twin):
    s = draw(70, 2, tied=True)
    subject, day, marker = visits(s)
    landmarks = sr.Landmarks(AT, id=subject, measured=day)
    result = twin.library(s[subject].surv, marker, HORIZON, landmarks=landmarks)
    known = last_known(len(s), subject, day, marker)
    literal, ones = literal_at(twin, s, known), np.ones(len(s))
    assert_close(result.estimate[:, 0], literal(ones))
    # Each landmark's variance divides by its own number of subjects, less one.
    sizes = np.sum((s.time[:, None] > AT) & ~np.isnan(known.T), axis=0)
    slopes = brute.influence(literal, ones) / len(s) * np.sqrt(sizes / (sizes - 1))
    first, second = np.triu_indices(len(AT), 1)
    change = result.contrasts(between="landmark")
    assert_close(change.estimate, result.estimate[first] - result.estimate[second])
    assert_close(
        change.se[:, 0], np.linalg.norm(slopes[:, first] - slopes[:, second], axis=0), 1e-7
    )


@pytest.mark.parametrize("seed", range(5))
def test_no_later_measurement_reaches_a_landmark(seed):
    s = draw(150, seed)
    subject, day, marker = visits(s, seed)
    y, landmarks = s[subject].surv, sr.Landmarks(1, id=subject, measured=day)
    foretelling = np.where(day > 1, -s.time[subject], marker)
    assert_same(*(sr.auc(y, x, HORIZON, landmarks=landmarks) for x in (marker, foretelling)))


def test_a_landmark_at_zero_is_the_plain_analysis():
    s = draw(100)
    assert_same(*(sr.auc(s.surv, s.scores, [2, 4], landmarks=x) for x in (None, sr.Landmarks(0))))


@pytest.mark.parametrize("unit", [0.1, 1 / 12, 1 / 365.25])
def test_a_tie_with_the_horizon_survives_the_change_of_origin(unit):
    s = draw(200, tied=True)
    expected = sr.auc(s.surv, s.a, [1, 2, 3], landmarks=sr.Landmarks([1, 2, 3]))
    grid = np.array([1, 2, 3]) * unit
    scaled = sr.auc(outcome(s.time * unit, s.status), s.a, grid, landmarks=sr.Landmarks(grid))
    assert_same(scaled, expected)


@pytest.mark.parametrize(("measure", "column"), [("auc", "a"), ("brier", "risk")])
def test_score_on_landmark_subsets_in_r(measure, column):
    entries, surv = IN_R["landmarks"], sr.Surv.right(CENTRES["time"], CENTRES["status"])
    landmarks = sr.Landmarks([entry["at"] for entry in entries])
    result = TWINS[measure].library(
        surv, CENTRES[column], 3, landmarks=landmarks, censoring=sr.KaplanMeier()
    )
    assert_close(result.estimate[:, 0], [entry[measure]["estimate"] for entry in entries])
    # Score's martingale form differs from the derivative by a term of order 1/n.
    np.testing.assert_allclose(result.se[:, 0], [entry[measure]["se"] for entry in entries], 0.005)


def test_score_on_the_last_visits_of_pbcseq_in_r():
    data, entries = sr.load_dataset("pbcseq"), IN_R["by_visit"]
    dead = data["status"] == 2
    surv = sr.Surv.right(data["futime"] + 0.5 * ~dead, dead)
    landmarks = sr.Landmarks([each["at"] for each in entries], id=data["id"], measured=data["day"])
    result = sr.auc(surv, data["bili"], 1000.25, landmarks=landmarks, censoring=sr.KaplanMeier())
    assert_close(result.estimate[:, 0], [entry["auc"]["estimate"] for entry in entries])
    np.testing.assert_allclose(result.se[:, 0], [entry["auc"]["se"] for entry in entries], 0.005)


def test_studies_that_are_built_on_demand_give_the_same_figures(monkeypatch):
    s, landmarks = draw(300, 5), sr.Landmarks([0, 0.5, 1, 99])

    def results(score):
        options = {"landmarks": landmarks, "by": s.site}
        calls = sr.auc, sr.risk_groups, sr.brier
        return [call(s.surv, score, [1, 2], **options) for call in calls]

    kept, score = results(s.a), s.a.copy()
    monkeypatch.setattr("survroc._api.prepare._ROWS_KEPT", 0)
    built = pickle.loads(pickle.dumps(results(score)))
    later = results(score)
    score[:] = 0
    for one, *others in zip(kept, built, later, strict=True):
        for other in others:
            assert repr(one) == repr(other)
            assert repr(one.contrasts(between="landmark")) == repr(
                other.contrasts(between="landmark")
            )


@pytest.mark.parametrize("call", [sr.auc, sr.risk_groups, sr.calibration, sr.net_benefit])
def test_studies_that_are_built_on_demand_are_freed_at_once(monkeypatch, call):
    """Without the garbage collector, which does not know how large arrays are."""
    monkeypatch.setattr("survroc._api.prepare._ROWS_KEPT", 0)
    built, build = weakref.WeakSet(), Cohort.__init__
    monkeypatch.setattr(Cohort, "__init__", lambda self, *a: (built.add(self), build(self, *a))[1])
    s = draw(100, 5)
    gc.disable()
    try:
        result = call(s.surv, s.a, 1, landmarks=sr.Landmarks(np.arange(6) / 10))
        assert repr(result)
        assert len(built) <= 2
    finally:
        gc.enable()
