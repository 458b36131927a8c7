"""`within=` compares subjects of one stratum only."""

import numpy as np
import pytest

import survroc as sr
from tests.api.designs.twins import CENTRES, IN_R, assert_matches, each_twin
from tests.reference import brute
from tests.reference.samples import assert_close, assert_same, draw
from tests.reference.score_groups import by_score, censoring_strata

HORIZON = 4.0
# Two strata have a censoring model of their own, and the other three share one.
SIZES = [34, 30, 10, 6, 2]


def cohort(tied):
    return draw(sum(SIZES), 4, tied=tied, competing=tied), np.repeat(list("abcde"), SIZES)


@each_twin("auc", "incident", "partial_auc", "uno")
def test_estimates_and_errors(twin):
    s, site = cohort(tied=True)

    def literal(w):
        G = by_score(s.time, s.status, s.a, w, censoring_strata(site))
        if twin.literal is brute.concordance:
            return brute.concordance(s.time, s.status, s.a, w, G, HORIZON, within=site)
        arguments = s.time, s.status, s.a, w, G, HORIZON, site
        return brute.within_strata(
            twin.literal, *arguments, **getattr(twin.literal, "keywords", {})
        )

    result = twin.library(s.surv, s.a, HORIZON, within=site, weights=s.weight)
    assert_matches(result, literal, s.weight)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("model", [sr.KaplanMeier, sr.ByScore])
def test_the_strata_of_the_censoring_model_cross_them(model, seed):
    s = draw(300, seed, tied=seed % 2)
    site = np.repeat(np.arange(5), [150, 110, 20, 12, 8])
    strata = censoring_strata(site, s.site)
    score = s.a if model is sr.ByScore else np.zeros(300)
    G = by_score(s.time, s.status, score, s.weight, strata)
    expected = brute.within_strata(brute.auc, s.time, s.status, s.a, s.weight, G, HORIZON, site)
    result = sr.auc(s.surv, s.a, HORIZON, within=site, weights=s.weight, censoring=model(s.site))
    assert_close(result.estimate, expected)


def test_the_curve_averages_the_strata():
    s, site = cohort(tied=False)
    area = sr.auc(s.surv, s.a, HORIZON, within=site).estimate.item()
    curve = sr.roc(s.surv, s.a, HORIZON, within=site)
    assert_close([curve.auc, np.trapezoid(curve.sensitivity, curve.specificity)], area)


@each_twin("auc", "uno")
def test_a_shift_between_strata_changes_nothing(twin):
    s = draw(200, 1)
    shifted = s.a + 5 * (s.site == "north")
    assert_same(*(twin.library(s.surv, x, HORIZON, within=s.site) for x in (s.a, shifted)))


@each_twin("auc", "uno")
def test_one_stratum_is_no_adjustment(twin):
    s = draw(200, 1)
    assert_same(*(twin.library(s.surv, s.a, HORIZON, within=x) for x in (None, np.ones(200))))


def test_a_stratum_of_two_counts_for_little():
    time = np.r_[np.tile([1, 9], 20), 1, 9]
    score, site = np.r_[np.zeros(40), 1, 0], np.arange(42) // 40
    result = sr.auc(sr.Surv.right(time, time < 5), score, 5, within=site)
    assert_close(result.estimate, (20 * 0.5 + 1) / 21)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("centres", ("time", "status", "a", "centre")),
        ("gbsg", ("rfstime", "status", "nodes", "grade")),
    ],
)
def test_stratified_concordance_in_r(name, columns):
    data = CENTRES if name == "centres" else sr.load_dataset(name)
    time, status, score, site = (np.asarray(data[column]) for column in columns)
    result = sr.concordance(sr.Surv.right(time, status), score, method="harrell", within=site)
    expected = IN_R["concordance"][f"{name}_within"]
    assert_close(result.estimate, expected["estimate"])
    assert_close(result.se**2 * (1 - 1 / len(time)) / expected["variance"], 1)
