"""Ends of the score that are never followed to the horizon."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import survroc as sr
from survroc._base.messages import by_code
from survroc._data.cohort import Cohort
from survroc._weights import tails
from tests.reference import cohorts
from tests.reference.samples import draw


def gbsg(cut_short=True):
    d = cohorts.load("gbsg")
    lost = cut_short & (d["nodes"] > 12) & (d["time"] > 365)
    return sr.Surv.right(np.where(lost, 365, d["time"]), d["status"] * ~lost), d["nodes"]


def has_note(notes):
    return np.vectorize(lambda note: "unfollowed_tail" in by_code(note))(notes).tolist()


@pytest.mark.parametrize("inference", ["influence", None])
@pytest.mark.parametrize("censoring", [None, sr.KaplanMeier()])
def test_the_auc_of_that_score_has_a_note_from_then_on(censoring, inference):
    y, nodes = gbsg()
    scores = {"nodes": nodes, "negated": -nodes, "other": np.sin(np.arange(len(y)))}
    result = sr.auc(y, scores, [1826, 300, 730], censoring=censoring, inference=inference)
    assert has_note(result.note) == [[True, False, True]] * 2 + [[False] * 3]
    assert "highest" in result.note[0, 0]
    assert "lowest" in result.note[1, 0]
    assert has_note(sr.auc(*gbsg(cut_short=False), [730, 1826]).note) == [[False, False]]


def test_accuracy_is_undefined_inside_the_tail():
    y, nodes = gbsg()
    for sign, thresholds in (1, [3, 12, 20, 99]), (-1, [-4, -13, -21, -99]):
        found = sr.roc(y, sign * nodes, 1826).at(thresholds)
        assert np.isnan(found.sensitivity).tolist() == [False, True, True, False]
        assert np.isnan(found.specificity_lower).tolist() == [False, True, True, False]
        assert "is followed this long" in found.to_frame().filter(measure="ppv")["note"][1]


def test_it_is_a_serious_finding():
    (finding,) = [each for each in sr.diagnose(*gbsg(), 1826).findings if each.code == "positivity"]
    assert (finding.serious, finding.score) == (True, "score")


def test_a_tail_that_has_all_had_the_event_is_sound():
    time = np.arange(1.0, 301)
    y = sr.Surv.right(time, (time < 100) | (time % 2 == 0))
    assert has_note(sr.auc(y, -time, 90).note) == [[False]]


@pytest.mark.parametrize("late", [False, True])
def test_the_evidence_is_the_literal_likelihood_ratio(late):
    s = draw(120, 1, tied=True)
    kind = np.digitize(s.a, np.quantile(s.a, [0.2, 0.7])).choose([0, 2, 1]).astype(np.int8)
    cut_short = (kind == 1) & (s.time > 1)
    s, status = (
        replace(s, time=np.where(cut_short, 1 + (s.b > 0.5) / 4, s.time)),
        s.status * ~cut_short,
    )
    entry = np.floor(s.time * s.b) * late
    terms = []
    for u in np.unique(s.time):
        lost = (s.time == u) & (status == 0) & (kind > 0)
        at_risk = (entry <= u) & ((s.time > u) | lost)
        tail, beside = (np.sum(at_risk & (kind == k)) for k in (1, 2))
        if tail:
            hazards = np.array([2, 2 * 30, 2 * 1_000]) * tail
            chances = [(hazards if k == 1 else beside) / (hazards + beside) for k in kind[lost]]
            likelihoods = np.log([np.ones(3), *chances]).sum(axis=0)
            terms.append(likelihoods[1:] - likelihoods[0])
    closing, abrupt = np.transpose(terms)
    spans = list(combinations(range(len(terms) + 1), 2))
    ratios = max(closing[a:].sum() for a, _ in spans), max(abrupt[a:b].sum() for a, b in spans)
    cohort = Cohort.of(sr.Surv.right(s.time, status, entry))
    steps = cohort.timeline[:3] if late else (np.empty(0, np.intp), np.empty(0), cohort.time)
    assert min(ratios) > 0
    assert tails._evidence(cohort.take(kind), cohort.status, steps) == pytest.approx(ratios)


def test_an_early_first_event_is_no_loss_of_positivity_when_all_enter_late():
    rng = np.random.default_rng(0)
    entry = np.append(0.001, rng.uniform(0.002, 1, 499))
    time = entry + rng.exponential(5, 500)
    time[0] = 0.03
    result = sr.concordance(sr.Surv.right(time, np.ones(500, bool), entry), -time, tau=3)
    assert np.isfinite(result.estimate).all()
    assert "positivity" not in result.note.item()
